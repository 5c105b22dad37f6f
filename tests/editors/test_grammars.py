"""Compares the TextMate and tree-sitter grammars with the Lark grammar."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from clinker_engine.cxl.syntax.grammar import load_lark_parser
from clinker_engine.cxl.syntax.tokens import get_token_type_by_text, scan_tokens
from tests.editors.cxl_examples import ALL_SYNTAX_EXAMPLE_PATH, collect_cxl_examples, list_lark_node_ranges
from tests.editors.helpers import PROJECT_ROOT, find_node_modules, find_program
from tests.editors.neovim import start_neovim

EDITOR_TESTS_DIRECTORY = Path(__file__).parent
# The accepted prefixes of a token's TextMate scope and tree-sitter capture.
KEYWORD_SCOPE_PREFIXES = ("keyword",)
SCOPE_PREFIXES_BY_TOKEN_TYPE = {
    "NAME": ("variable", "property", "module", "keyword.repeat", "keyword.control"),  # `outer` is a name to Lark.
    "MEMBER": ("variable.other.property", "entity.name.function", "property", "function", "module"),
    "FUNCTION": ("entity.name.function", "function"),
    **dict.fromkeys(("SCOPE", "IT", "WILDCARD"), ("variable.language", "variable.builtin")),
    **dict.fromkeys(("TRUE", "FALSE", "NULL", "NOW"), ("constant.language", "constant.builtin", "boolean")),
    **dict.fromkeys(("INTEGER", "FLOAT"), ("constant.numeric", "number")),
    "DATE": ("constant.other.date", "string.special"),
    "STRING": ("string",),
    "COMMENT": ("comment",),
    **dict.fromkeys(("EACH", "LEVEL", "GUARD"), KEYWORD_SCOPE_PREFIXES),
}
PUNCTUATION_SCOPE_PREFIXES = ("keyword.operator", "operator", "punctuation")
# Lark reads the two ends of a block as statements of their own.
BLOCK_DELIMITER_RULES = {"each", "block_end"}

YAML_TEXT = """\
nodes:
  - type: transform
    config:
      cxl: |

        filter a > 1

        emit b = "x" # note
      after: filter
  - cxl: >-
      let c = 2
    beside: let
  - other: |
      emit nothing
last: emit
"""
EMBEDDED_CXL_TOKENS = ["filter", "a", ">", "1", "emit", "b", "=", '"x"', "#", "note", "let", "c", "=", "2"]


def get_scope_prefixes(token):
    return SCOPE_PREFIXES_BY_TOKEN_TYPE.get(token.type) or (
        KEYWORD_SCOPE_PREFIXES if token.text.isidentifier() else PUNCTUATION_SCOPE_PREFIXES
    )


def get_tokens_without_newlines(text):
    return [token for token in scan_tokens(text) if token.type != "_NL"]


def test_the_examples_use_all_of_the_lark_grammar():
    text = ALL_SYNTAX_EXAMPLE_PATH.read_text(encoding="utf-8")
    used_node_types = {node_type for node_type, _, _ in list_lark_node_ranges(text)}
    rule_names = {
        str(rule.alias or rule.origin.name)
        for rule in load_lark_parser().rules
        if rule.alias or not rule.options.expand1
    }
    assert text in collect_cxl_examples()
    assert {rule for rule in rule_names if not rule.startswith("_")} - used_node_types == {"start"}
    assert set(get_token_type_by_text().values()) - used_node_types == set()


def tokenize_with_textmate(scope_text_pairs, yaml_grammar_paths=()):
    find_node_modules("tests/editors")
    request = json.dumps({"yaml": list(map(str, yaml_grammar_paths)), "texts": scope_text_pairs})
    command = [find_program("node"), EDITOR_TESTS_DIRECTORY / "textmate_tokens.mjs"]
    return json.loads(subprocess.run(command, input=request.encode(), capture_output=True, check=True).stdout)


def test_textmate_and_lark_produce_the_same_tokens():
    examples = collect_cxl_examples()
    for text, scoped_tokens in zip(
        examples, tokenize_with_textmate([("source.cxl", text) for text in examples]), strict=True
    ):
        scope_by_character = [(scopes[1:] or [""])[0] for token_text, scopes in scoped_tokens for _ in token_text]
        for token in get_tokens_without_newlines(text):
            start = token.start - text.count("\n", 0, token.start)
            [scope] = set(scope_by_character[start : start + len(token.text)])
            assert scope.startswith(get_scope_prefixes(token)), (text, token)


def find_builtin_yaml_grammar_paths():
    install_directory = find_program("code-server").resolve().parents[1]
    return list(next(install_directory.glob("**/lib/vscode/extensions/yaml/syntaxes")).iterdir())


def find_red_hat_yaml_grammar_paths():
    """The YAML grammar that Red Hat's extension substitutes for the built-in one."""
    return [find_node_modules("tests/editors") / "tm-grammars/grammars/yaml.json"]


@pytest.mark.parametrize("find_host_grammar_paths", [find_builtin_yaml_grammar_paths, find_red_hat_yaml_grammar_paths])
def test_textmate_injects_into_cxl_blocks_and_no_further(find_host_grammar_paths):
    [scoped_tokens] = tokenize_with_textmate([("source.yaml", YAML_TEXT)], find_host_grammar_paths())
    cxl_text = "".join(
        token_text if "meta.embedded.block.cxl" in scopes else " " for token_text, scopes in scoped_tokens
    )
    key_text = "".join(token_text if "entity.name.tag.yaml" in scopes else " " for token_text, scopes in scoped_tokens)
    assert cxl_text.split() == EMBEDDED_CXL_TOKENS
    assert key_text.split() == ["nodes", "type", "config", "cxl", "after", "cxl", "beside", "other", "last"]


@pytest.fixture(scope="module")
def parse_with_tree_sitter(tmp_path_factory):
    """Builds the parser as the manual says, and parses in Neovim."""
    build_directory = tmp_path_factory.mktemp("tree-sitter")
    cxl_grammar_directory = shutil.copytree(PROJECT_ROOT / "grammars/tree-sitter-cxl", build_directory / "cxl")
    yaml_grammar_directory = find_node_modules("tests/editors") / "@tree-sitter-grammars/tree-sitter-yaml"
    for arguments in (
        ("generate", "--js-runtime", "native"),
        ("build", "-o", "parser/cxl.so"),
        ("build", "-o", "parser/yaml.so", yaml_grammar_directory),
    ):
        subprocess.run([find_program("tree-sitter"), *arguments], cwd=cxl_grammar_directory, check=True)
    with start_neovim(build_directory, cxl_grammar_directory) as editor:
        yield lambda language, text: editor.run_lua(
            (EDITOR_TESTS_DIRECTORY / "tree_sitter.lua").read_text(), language, text
        )


def test_tree_sitter_builds_the_tree_that_lark_builds(parse_with_tree_sitter):
    for text in collect_cxl_examples():
        nodes, captures = parse_with_tree_sitter("cxl", text)
        byte_offsets = [len(text[:index].encode()) for index in range(len(text) + 1)]
        rule_nodes = [
            node for node in list_lark_node_ranges(text) if node[0].islower() and node[0] not in BLOCK_DELIMITER_RULES
        ]
        assert "ERROR" not in [node_type for node_type, _, _ in nodes], text
        assert [
            rule_node
            for rule_node in rule_nodes
            if [rule_node[0], byte_offsets[rule_node[1]], byte_offsets[rule_node[2]]] not in nodes
        ] == [], text
        for token in get_tokens_without_newlines(text):
            assert dict(captures)[byte_offsets[token.start]].startswith(get_scope_prefixes(token)), (text, token)


def test_tree_sitter_injects_into_cxl_blocks_and_conditions(parse_with_tree_sitter):
    text = YAML_TEXT + "conditions:\n  big: d > 3\n"
    nodes, _ = parse_with_tree_sitter("yaml", text)
    assert "ERROR" not in [node_type for node_type, _, _ in nodes]
    program_text = " ".join(text[start:end] for node_type, start, end in nodes if node_type == "program")
    assert sorted(program_text.split()) == sorted([*EMBEDDED_CXL_TOKENS, "d", ">", "3"])
