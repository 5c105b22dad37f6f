import io
import re
from itertools import combinations_with_replacement
from pathlib import Path
from random import Random

import pytest
import yaml
from hypothesis import assume, example, given
from hypothesis import strategies as st
from ruamel.yaml import YAML, YAMLError

from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import apply_edits
from clinker_engine.base.yaml.alignment import ScalarAlignment
from clinker_engine.base.yaml.builder import YamlTreeBuilder
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.base.yaml.loader import Yaml12Loader
from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar, get_diagnostic_span, iter_children, to_plain_value

PIPELINE_YAML = (Path(__file__).parents[3] / "examples/customers/pipeline.yaml").read_text("utf-8")

pytestmark = pytest.mark.usefixtures("select_yaml_loader")


def parse_yaml(text, is_environment_complete=True, **environment_variables):
    return YamlDocument(
        SourceFile(Path("p.yaml"), text),
        EnvironmentVariables(environment_variables, is_complete=is_environment_complete),
    )


def get_diagnostics(document):
    return [(diagnostic.rule.code, diagnostic.span.text) for diagnostic in document.diagnostics]


def to_string_tree(node):
    if isinstance(node, YamlMapping):
        return {name: to_string_tree(entry.value) for name, entry in node.entries.items()}
    return node.text if isinstance(node, YamlScalar) else [to_string_tree(item) for item in node.items]


YAML_IN_EACH_SCALAR_STYLE = [
    "x: a + missing\n",
    "x: a +\n  missing\n",
    "x: 'it''s ''so''\n\n   missing'\n",
    'x: "\\"\\u00e9\\U0001F600\\t\\\n   \\ missing"\n',
    "x: |\n\n  a\n    missing\n",
    "x: |2- # missing\n     a\n   missing\n",
    "x: >\n  a\n  b\n\n  missing c\n",
    "x: |\r\n  é😀\u2028 \r\n  missing\r\n",
    "x: |\n  \ta\x0c\n\t\n  missing\n",
    "x: &name !!str missing\n",
    "\ufeffx: missing\n",
    "{ y: '😀', x: missing }",
    "x: ${LONG_NAME:-1} + $$ + ${VALUE} missing\n",
]


@pytest.mark.parametrize("text", YAML_IN_EACH_SCALAR_STYLE)
def test_a_word_in_a_scalar_maps_to_that_word_in_the_file_and_back(text):
    scalar = parse_yaml(text, VALUE="a longer value").root.get("x")
    index = scalar.text.index("missing")
    span = scalar.get_span(index, index + len("missing"))
    assert (span.start, span.text) == (text.rindex("missing"), "missing")
    assert (scalar.get_text_index_at_offset(span.start), scalar.get_text_index_at_offset(span.end)) == (
        index,
        index + len("missing"),
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("header", ["|", "|-", "|+", "|2 # comment"])
def test_a_literal_scalar_is_aligned_like_any_other(header, newline):
    text = newline.join([f"x: {header}", "  a b", "", "    c ", "  ", "     ", "  \td", "  # e", "y: 1", ""])
    scalar = parse_yaml(text).root.get("x")
    alignment = ScalarAlignment(scalar.text, "|", text, scalar.source_start, scalar.source_end)
    for start, end in combinations_with_replacement(range(len(scalar.text) + 1), 2):
        span = scalar.get_span(start, end)
        assert (span.start, span.end) == alignment.map_range_to_source(start, end)
    for offset in range(text.index("a b"), len(text)):
        if not text.startswith("\r\n", offset - 1):
            assert scalar.get_text_index_at_offset(offset) == alignment.map_offset_to_value(offset)


@pytest.mark.parametrize("new_text", ["found", "it's", '"quoted": # text', "a\\b", "one\ntwo", "[a, b]"])
@pytest.mark.parametrize("text", YAML_IN_EACH_SCALAR_STYLE)
def test_an_edit_reads_back_in_any_style(text, new_text):
    scalar = parse_yaml(text, VALUE="secret").root.get("x")
    index = scalar.text.index("missing")
    edited_text = apply_edits(text, [scalar.create_edit(index, index + len("missing"), new_text)])
    assert parse_yaml(edited_text, VALUE="secret").root.get("x").text == scalar.text.replace("missing", new_text)
    assert "secret" not in edited_text


def test_scalars_follow_yaml_1_2():
    assert to_plain_value(parse_yaml("on: no\nb: 0o17\nc: 1e3\nd: ~\ne: 1_000\nf: '1'").root) == {
        "on": "no",
        "b": 15,
        "c": 1000.0,
        "d": None,
        "e": "1_000",
        "f": "1",
    }


def test_aliases_and_merges_resolve_across_chunks_after_edits():
    document = parse_yaml("a: &a { k: 1, j: 1 }\nnodes:\n  - <<: [{ j: 2 }, *a]\n    i: 3\n")
    assert to_plain_value(document.root)["nodes"] == [{"j": 2, "k": 1, "i": 3}]
    document.file.replace(document.file.text.replace("k: 1", "k: 5"))
    document.refresh()
    assert to_plain_value(document.root)["nodes"] == [{"j": 2, "k": 5, "i": 3}]


def test_an_edit_keeps_the_other_nodes_and_moves_their_spans():
    document = parse_yaml(PIPELINE_YAML)
    old_items = list(document.root.get("nodes").items)
    document.file.replace(PIPELINE_YAML.replace("emit value", "emit a_longer_name"))
    document.refresh()
    new_items = document.root.get("nodes").items
    assert [old is new for old, new in zip(old_items, new_items, strict=True)] == [
        True,
        False,
        True,
        True,
        True,
        True,
        True,
    ]
    assert new_items[-1].get("name").span.text == "summary"


LITERAL_ITEMS_YAML = """\
nodes:
  - a: !!str 1
    cxl: | # header
      emit a = 1

        b
      # c
     # comment
    d: [e, { f: "g" }]
    <<: { h: }
  - - |2-
        i
      j
    - >
      k
    - |+
      l m"""


def describe_node(node):
    spans = [(span.start, span.end) for span in (node.span, get_diagnostic_span(node))]
    if isinstance(node, YamlScalar):
        return spans, node.text, node.style, node.has_implicit_type, node.in_flow
    return spans, node.is_flow, [describe_node(child) for child in iter_children(node)]


@pytest.mark.parametrize(
    ("inserted_text", "newline"), [("", "\r\n"), *((text, "\n") for text in (": ?é", " ", "\t", "$$"))]
)
def test_an_edit_at_any_offset_gives_the_tree_of_a_new_parse(inserted_text, newline):
    text = LITERAL_ITEMS_YAML.replace("\n", newline)
    for offset in range(text.index("-"), len(text) + 1):
        document = parse_yaml(text)
        document.file.edit(offset, min(offset + (not inserted_text), len(text)), inserted_text)
        document.refresh()
        expected_document = parse_yaml(document.file.text)
        assert describe_node(document.root) == describe_node(expected_document.root)
        assert get_diagnostics(document) == get_diagnostics(expected_document)


def test_an_edit_within_a_line_of_a_literal_scalar_is_not_parsed(monkeypatch):
    document = parse_yaml(LITERAL_ITEMS_YAML)
    monkeypatch.delattr(YamlTreeBuilder, "build")
    document.file.replace(LITERAL_ITEMS_YAML.replace("a = 1", "a = 12"))
    document.refresh()
    assert document.root.get("nodes").items[0].get_text("cxl").startswith("emit a = 12\n")


# ruamel.yaml omits the quotes that a leading colon needs in a flow collection.
NESTED_VALUE_STRATEGY = st.recursive(
    st.text(" \n\"'#:-ab{[,é", max_size=14).filter(lambda text: not text.startswith(":")),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["nodes", "a", "b c"]), inner),
    max_leaves=8,
)


@given(
    st.dictionaries(
        st.sampled_from(["nodes", "actions", "a"]), st.lists(NESTED_VALUE_STRATEGY, max_size=3), min_size=1
    ),
    st.data(),
)
def test_dumped_yaml_round_trips(value, data):
    dumper = YAML(typ="safe", pure=True)
    dumper.default_flow_style = data.draw(st.sampled_from([False, None]))
    dumper.default_style = data.draw(st.sampled_from([None, '"', "'"]))
    dumper.representer.ignore_aliases = lambda _: True
    stream = io.StringIO()
    dumper.dump(value, stream)
    document = parse_yaml(stream.getvalue())
    assert (to_string_tree(document.root), document.diagnostics) == (value, [])


YAML_LINE_SAMPLES = [
    "nodes:",
    "  - a",
    '  - "x',
    'y"',
    "  - [1,",
    "  - 2]",
    "b: {",
    "c: 1 }",
    "- z",
    "d: |",
    "  t",
    "",
    "# c",
    "...",
]


@given(st.lists(st.sampled_from(YAML_LINE_SAMPLES), min_size=1, max_size=6))
@example(["nodes:", '  - "x', "  - a", 'y"', "  - a"])
@example(["b: {", "c: 1 }", "nodes:", "- z"])
def test_chunked_parsing_equals_whole_file_parsing(lines):
    text = "\n".join(lines) + "\n"
    document = parse_yaml(text)
    errors = [diagnostic for diagnostic in document.diagnostics if diagnostic.rule.code == "yaml-syntax"]
    try:
        expected = yaml.load(text, Yaml12Loader)
    except yaml.YAMLError:
        assert errors
    else:
        assume(isinstance(expected, dict))  # Every kind of file has a mapping or a list at the top.
        assert not errors
        assert document.diagnostics or (document.root and to_string_tree(document.root)) == expected


@pytest.mark.parametrize(
    ("old_text", "new_text", "marked_text"),
    [
        ("    input: customers", "    inp", "inp"),
        ("    input: customers", "    input:customers", "input:"),
        ("    input: customers", "   input: customers", "input: customers"),
        ("    input: customers", "     input: customers", "input: customers"),
        ("    input: customers", "\tinput: customers", "\tinput: customers"),
        ("      group_by: [tier]", "      group_by: [tier", "[tier"),
        ("      group_by: [tier]", "      group_by: [{a: b,\n      c:\n      - d", "[{a: b,"),
        ("      conditions:", "      mo\n      conditions:", "mo"),
        ('gold: tier == "gold"', 'gold: "tier == ', '"tier =='),
        ('gold: tier == "gold"', 'gold: tier == "a: b"', 'tier == "a: b"'),
        ('gold: tier == "gold"', 'gold: "gold" == tier', '"gold" == tier'),
        ("{ name: status, type: string }", "{ name: status, type: ", "{ name: status, type:"),
        ("error_handling:", "err\nerror_handling:", "err"),
    ],
)
def test_an_incomplete_line_is_one_error_and_keeps_every_node(old_text, new_text, marked_text):
    document = parse_yaml(PIPELINE_YAML.replace(old_text, new_text, 1))
    assert get_diagnostics(document) == [("yaml-syntax", marked_text)]
    assert [node.get_text("name") for node in document.root.get("nodes").items] == re.findall(
        r"\n    name: (\w+)", PIPELINE_YAML
    )


@pytest.mark.parametrize(("text", "cause"), [("a:\n  b:\xa01\n  c: 2\n", "U+00A0"), ("```yaml\na: 1\n", "Markdown")])
def test_the_error_for_pasted_text_names_its_cause(text, cause):
    assert [cause in diagnostic.message for diagnostic in parse_yaml(text).diagnostics] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 100_000,
        "a: " + "[" * 65 + "]" * 65,
        "a: &a " + "[" * 40 + "]" * 40 + "\nb: " + "[" * 40 + "*a" + "]" * 40,
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(9)),
    ],
    ids=["unclosed", "deep", "deep through an alias", "expanding"],
)
def test_exceeding_a_limit_is_an_error(text):
    assert "limit" in dict(get_diagnostics(parse_yaml(text)))


@pytest.mark.parametrize("text", ["a: \x00", "a: \ud800", 'a: "\\UFFFFFFFF"', "a: &a [*a]", "a: 1\n---\nb: 2"])
def test_malformed_input_is_a_syntax_error(text):
    assert [code for code, _ in get_diagnostics(parse_yaml(text))] == ["yaml-syntax"]


def test_an_unset_variable_is_an_error_in_a_run_and_a_hint_in_the_editor_but_not_in_a_comment():
    text = "b: { c: ${B} } # ${C}\n"
    assert get_diagnostics(parse_yaml(text)) == [("unset-variable", "${B}"), ("not-portable", "${C}")]
    assert get_diagnostics(parse_yaml(text, is_environment_complete=False))[0] == ("unknown-environment", "${B}")


def test_substituted_values_are_redacted():
    document = parse_yaml("a: ${TOKEN}\nb: ${N}", TOKEN="hunter22", N="2")
    assert document.environment.redact("xhunter22x, 2 rows, `2`") == "x${TOKEN}x, 2 rows, `${N}`"
    assert document.environment.redact("`hunte…` is cut, unlike hunte") == "`${TOKEN}…` is cut, unlike hunte"


def test_a_value_is_redacted_in_its_escaped_form_too():
    environment = parse_yaml("a: '${TOKEN}'", TOKEN='hun\\ter"2').environment
    assert environment.redact(r'"hun\\ter\"2" is no int') == '"${TOKEN}" is no int'


@pytest.mark.parametrize("line", ['a: "open', "a: 'open", 'a: { b: "open'])
def test_an_unclosed_quote_is_reported_at_its_start(line):
    document = parse_yaml(f"top:\n  {line}\n  next: \"x > 1\"\n  last: 'y > 1'\n")
    assert get_diagnostics(document) == [("yaml-syntax", line.removeprefix("a: "))]
    assert to_string_tree(document.root)["top"].keys() == {"a", "next", "last"}


@pytest.mark.parametrize("comment", ["\t# note", "  \t# note"])
def test_a_comment_may_follow_a_tab(comment):
    document = parse_yaml(f"top:\n  a: 1\n{comment}\n  b: 2\n{comment}\nend: 3\n")
    assert (get_diagnostics(document), to_plain_value(document.root)) == ([], {"top": {"a": 1, "b": 2}, "end": 3})


@pytest.mark.parametrize(
    ("value_yaml", "marked_texts"),
    [
        ("  a: [x,\n  y]", ["y"]),
        ("  - { x: 1,\n  y: 2 }", ["y:"]),
        ("- [x,\ny]", ["y"]),
        ('  a: "x\r\n  y"', ["y"]),
        ('  a: "x\n   y"', ["y"]),
        ('  a: "x\n  #y"', ["#y"]),
        ('  a: [\n  "x"]', ['"x"']),
        ("  a: [x,\n  {y: 1}]", []),
        ('  a: ["x\n  y"]', []),
        ('  - "x\n   y"', []),
        ("  a: [x,\n   y]", []),
        ("- [x,\n y]", []),
        ("  a: [\n    x,\n  # note\n  ]", []),
    ],
)
def test_an_under_indented_continuation_line_is_not_portable(value_yaml, marked_texts):
    text = f"top:\n{value_yaml}\n"
    document = parse_yaml(text)
    assert get_diagnostics(document) == [("not-portable", word) for word in marked_texts]
    fixed_document = parse_yaml(
        apply_edits(text, [edit for diagnostic in document.diagnostics for edit in diagnostic.fixes[0].edits])
    )
    assert (get_diagnostics(fixed_document), to_plain_value(fixed_document.root)) == ([], to_plain_value(document.root))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: &x.y 1\nb: &x_y 2\nc: [*x.y, *x_y]\n", {"a": "1", "b": "2", "c": ["1", "2"]}),
        ("a: [&注文 1, &顧客 {k: 2}, *注文, *顧客]\n", {"a": ["1", {"k": "2"}, "1", {"k": "2"}]}),
        ("a: [\"\\ud83d\\uDE00!\", '\\ud83d\\ude00']\n", {"a": ["😀!", "\\ud83d\\ude00"]}),
        ("a:\n  -\tx\n  - \t\tk: y\n", {"a": ["x", {"k": "y"}]}),
        ("a: &x:y 1\nb: *x:y\n", {"a": "1", "b": "1"}),
        ('a: {"b"\n  : 1, c\n  d: 2, "e" # note\n  :3, "f"::4}\n', {"a": {"b": "1", "c d": "2", "e": "3", "f": ":4"}}),
        ("a: [!!str, !!str\tb]\n", {"a": ["", "b"]}),
        ("%YAML \t1.3\n%OTHER x\n---\na: b\n", {"a": "b"}),
        ("a: x\ty\n \tz\n\t\n  w\n", {"a": "x\ty z\nw"}),
        ("a:\n \tb\nc: [x,\n \ty]\n", {"a": "b", "c": ["x", "y"]}),
        ("a: |\t\n  x\n  \t\n  \t# y\n", {"a": "x\n\t\n\t# y\n"}),
        ("a: >\n  \tx\n  y\n", {"a": "\tx\ny\n"}),
        ("a: [" + "x,\t" * 500 + "]\n", {"a": ["x"] * 500}),
    ],
)
def test_syntax_that_only_yaml_1_2_allows_is_accepted(text, value):
    document = parse_yaml(text)
    assert (to_string_tree(document.root), document.diagnostics) == (value, [])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a:\tb", "a: b"),
        ("a: {b:\t1}", "a: {b: 1}"),
        ('a: "b"# c', 'a: "b" # c'),
        ("a: [b]# c", "a: [b] # c"),
        ("a: |# c\n  b", "a: | # c\n  b"),
        ("a: |\n\t\nb: 1", "a: |\n\nb: 1"),
        ("a: |2\r\n \t\r\nb: 1", "a: |2\r\n\r\nb: 1"),
        ("a: >\n \n   \n # c\n", "a: >\n\n\n # c\n"),
        ("a: [b, -]", 'a: [b, "-"]'),
        ("a: |\n  b\n\t\n  c", "a: |\n  b\n\n  c"),
    ],
)
def test_spacing_that_upstream_rejects_is_not_portable_and_has_a_fix(text, expected):
    [diagnostic] = parse_yaml(text).diagnostics
    assert diagnostic.rule.code == "not-portable"
    assert apply_edits(text, list(diagnostic.fixes[0].edits)) == expected


@pytest.mark.parametrize(
    "text",
    ['a:\t"b"', "a: \tb", 'a: "b:\tc ]# d"', "a: b]# c", "a: b # c:\td ]# e", "a: |\n  [b -]\n  \t\n  c", "a: [b-]"],
)
def test_whitespace_that_upstream_accepts_has_no_warning(text):
    assert get_diagnostics(parse_yaml(text)) == []


@pytest.mark.parametrize("entry", ["? b\n: 2", "&x b: 2", "!!str b: 2", "<<: {b: 2}"])
def test_a_top_level_key_need_not_be_simple(entry):
    document = parse_yaml(f"a: 1\nnodes:\n  - x\n{entry}\nc: 3\n")
    assert (get_diagnostics(document), to_plain_value(document.root)) == ([], {"a": 1, "nodes": ["x"], "b": 2, "c": 3})


@pytest.mark.parametrize(
    ("anchor_count", "alias_count", "expected"), [(1, 99, []), (10, 100, []), (10, 101, [("not-portable", "top")])]
)
def test_upstream_limits_the_aliases_per_anchor(anchor_count, alias_count, expected):
    anchors_yaml = ", ".join(f"&a{index} 1" for index in range(anchor_count))
    assert get_diagnostics(parse_yaml(f"top: [{anchors_yaml}]\nnodes:\n" + "  - *a0\n" * alias_count)) == expected


@pytest.mark.parametrize(
    ("block_scalar_yaml", "expected"),
    [("|\n  x", "x\n"), (">\n  x", "x\n"), ("|-\n  x", "x"), ("|\n  x?\n   ", "x?\n \n")],
)
def test_the_end_of_the_file_terminates_the_last_line_of_a_block_scalar(block_scalar_yaml, expected):
    assert parse_yaml(f"a: {block_scalar_yaml}").root.get_text("a") == expected


@pytest.mark.parametrize(
    "text", ["a:\n\tb\n", "a:\n \tb: 1\n", "a: x\n\ty\n", "-\t- a\n", "- !!str, a\n", "%YAML 1.2#\n---\n"]
)
def test_syntax_that_upstream_rejects_is_an_error(text):
    assert [code for code, _ in get_diagnostics(parse_yaml(text))] == ["yaml-syntax"]


def test_a_duplicate_key_is_an_error():
    assert get_diagnostics(parse_yaml("a: 1\nb: {c: 1, c: 2}\na: 2\n")) == [
        ("duplicate-key", "c"),
        ("duplicate-key", "a"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{a: :ID, b: ?city}", {"a": ":ID", "b": "?city"}),
        ("[?a, :b, c?]", ["?a", ":b", "c?"]),
        ("{cxl: emit q = quantity ?? 0}", {"cxl": "emit q = quantity ?? 0"}),
        ("[http://a/b?c=1]", ["http://a/b?c=1"]),
        ('{? a: 1, "b" :2}', {"a": 1, "b": 2}),
        ("{a:, b: [1], c:}", {"a": None, "b": [1], "c": None}),
        ('\t"b"\t# note', "b"),
        ("b\t", "b"),
        (r'"\ud83d\ude00"', "😀"),
    ],
)
def test_flow_scalars_tabs_and_surrogates_follow_yaml_1_2(text, expected):
    document = parse_yaml(f"top: {text}\n")
    assert (get_diagnostics(document), to_plain_value(document.root)) == ([], {"top": expected})


@pytest.mark.parametrize(
    ("template", "value", "is_unsafe"),
    [
        ("${A}", "!x", True),
        ("[${A}]", "*x", True),
        ("${A}", "&x", True),
        ("${A}", "x #y", True),
        ("x ${A}", "#y", True),
        ("x${A}", "*y", False),
        ("'${A}'", "*x #y", False),
        ("x # ${A}", "*x", False),
    ],
)
def test_an_environment_value_that_would_become_yaml_syntax_is_an_error(template, value, is_unsafe):
    assert get_diagnostics(parse_yaml(f"a: {template}\n", A=value)) == [("unsafe-variable", "${A}")] * is_unsafe


# Without `?`, because ruamel rejects `{a: ?b}`, which YAML 1.2 allows.
INSERTED_TEXTS = [*"-:#[]{},\"'|> \n", ": ", "- ", "x", ""]


@pytest.mark.parametrize("seed", range(40))
def test_a_mutated_pipeline_is_parsed_as_ruamel_parses_it_or_recovered_with_an_error(seed):
    random, text = Random(seed), PIPELINE_YAML
    for _ in range(2):
        start = random.randrange(len(text))
        text = text[:start] + random.choice(INSERTED_TEXTS) + text[start + random.randrange(4) :]
    document = parse_yaml(text)
    errors = [diagnostic for diagnostic in document.diagnostics if diagnostic.is_error]
    assert all(0 <= error.span.start <= error.span.end <= len(text) for error in errors)
    try:
        expected = YAML(typ="base", pure=True).load(text)
    except YAMLError:
        assert errors
    else:
        # A key that is not a scalar is valid YAML, but an error here.
        if not any("A key must be" in error.message for error in errors):
            assert (errors, to_string_tree(document.root)) == ([], expected)


@pytest.mark.parametrize("text", ["a: |\n\n\t\nb: 1", "a: >\n   \n# c\nb: 1", "a: >2\n   \n # c\nb: 1"])
def test_an_empty_block_scalar_that_upstream_accepts_has_no_warning(text):
    assert get_diagnostics(parse_yaml(text)) == []
