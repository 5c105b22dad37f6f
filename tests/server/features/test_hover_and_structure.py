"""Hover, signature help, hints, tokens and the structure of a file."""

import pytest

from clinker_engine.base.span import Span
from clinker_lsp.features.folding import get_folding_regions
from clinker_lsp.features.hover import get_hover
from clinker_lsp.features.inlay_hints import get_inlay_hints
from clinker_lsp.features.markdown import (
    escape_markdown,
    format_code_block,
    format_code_span,
    join_paragraphs,
    strip_markdown,
)
from clinker_lsp.features.outline import get_outline, search_symbols
from clinker_lsp.features.selection_ranges import get_selection_ranges
from clinker_lsp.features.semantic_tokens import TOKEN_TYPES, iter_semantic_tokens
from clinker_lsp.features.signature_help import get_signature_help
from tests.support.cursor_fixture import (
    PIPELINE_FILE,
    SOURCE_ONLY_PIPELINE_YAML,
    CursorFixture,
    build_orders_pipeline,
    build_transform_pipeline,
)

ROUTE_YAML = """\
- type: route
  name: split
  input: orders
  config:
    conditions: { large: 'price > 1' }
    default: rest
"""


def get_hover_at_cursor(root, text_or_files, **settings):
    fixture = CursorFixture(root, text_or_files, **settings)
    return get_hover(fixture.project, fixture.analysis, fixture.offset)


def get_file_span(fixture):
    return Span.from_offsets(fixture.analysis.file, 0, len(fixture.text))


@pytest.mark.parametrize(
    ("text", "word", "expected_texts"),
    [
        (build_transform_pipeline("emit a = pr$0ice"), "price", ["price: float", "`orders`"]),
        (build_transform_pipeline("emit a$0 = id > 1"), "a", ["a: bool", "`shape`"]),
        (SOURCE_ONLY_PIPELINE_YAML.replace("name: status", "name: sta$0tus"), "status", ["status: string"]),
        (build_transform_pipeline("let net = price * 2\nemit a = n$0et"), "net", ["let net: float"]),
        (build_transform_pipeline("emit a = $vars.li$0mit"), "limit", ["$vars.limit: int", "`100`"]),
        (build_transform_pipeline("emit a = status.up$0per()"), "upper", ["upper() -> string", "gives"]),
        (build_transform_pipeline("emit a = id $0* price"), "id * price", ["float"]),
        (build_transform_pipeline("emit a = $source.r$0ow"), "row", ["$source.row: int", "number"]),
        (build_transform_pipeline("fil$0ter id > 1"), "filter", ["keeps only"]),
        (
            build_transform_pipeline("emit a = 1").replace("shape", "sh$0ape"),
            "shape",
            ["transform", "**In**", "**Out**", "a: int"],
        ),
        (
            build_orders_pipeline(ROUTE_YAML + "- type: sink\n  input: split.la$0rge\n"),
            "large",
            ["split.large", "price: float"],
        ),
        (SOURCE_ONLY_PIPELINE_YAML.replace("path:", "pa$0th:"), "path", ["The file to read"]),
        (SOURCE_ONLY_PIPELINE_YAML.replace("type: source", "type: so$0urce"), "source", ["Reads rows"]),
        (build_transform_pipeline("emit b = (\nemit a = pr$0ice"), "price", ["price: float"]),
    ],
)
def test_hover_describes_the_word_at_the_cursor(tmp_path, text, word, expected_texts):
    span, markdown = get_hover_at_cursor(tmp_path, text)
    assert span.text == word
    assert [expected_text for expected_text in expected_texts if expected_text not in markdown] == []


def test_hover_lists_the_value_under_each_channel(tmp_path):
    channel_yaml = (
        "channel:\n  name: acme\n  target: ./pipeline.yaml\nvars:\n  static:\n    limit: { type: int, default: 7 }\n"
    )
    result = get_hover_at_cursor(
        tmp_path,
        {
            PIPELINE_FILE: build_transform_pipeline("emit a = $vars.li$0mit"),
            "channels/acme/a.channel.yaml": channel_yaml,
        },
    )
    assert "`acme/a.channel.yaml`: `7`" in result.markdown


def test_hover_never_shows_the_environment(tmp_path):
    text = build_transform_pipeline("emit a = $vars.li$0mit").replace("default: 100", "default: ${LIMIT}")
    assert "Default: `${LIMIT}`" in get_hover_at_cursor(tmp_path, text, env={"LIMIT": "7"}).markdown


def test_the_hover_of_a_key_shows_a_numeric_default(tmp_path):
    text = build_transform_pipeline("emit a = 1").replace("cxl: |", "max_exp$0ansion: 5\n      cxl: |")
    assert "Default: `10000`" in get_hover_at_cursor(tmp_path, text).markdown


def test_markdown_in_names_is_escaped_in_a_hover(tmp_path):
    text = SOURCE_ONLY_PIPELINE_YAML.replace(
        "    name: orders\n    c", "    name: 'a`$0![x](y)'\n    description: '[a](b) <img>'\n    c"
    )
    markdown = get_hover_at_cursor(tmp_path, text.replace("name: id", "name: '```'")).markdown
    assert "`` a`![x](y) ``" in markdown
    assert r"\[a\](b) \<img\>" in markdown
    assert "````cxl\n```: int" in markdown


@pytest.mark.parametrize(
    ("cxl", "method_name", "active_index"),
    [
        ("emit a = status.replace($0", "replace", 0),
        ('emit a = status.replace("a,b", $0)', "replace", 1),
        ("emit a = status.substring(id.max($0), 2)", "max", 0),
        ("emit a = status.substring(id.max(1), $0", "substring", 1),
    ],
)
def test_signature_help_has_the_method_and_the_active_parameter(tmp_path, cxl, method_name, active_index):
    fixture = CursorFixture(tmp_path, build_transform_pipeline(cxl))
    result = get_signature_help(fixture.analysis, fixture.offset)
    assert (result.label.partition("(")[0], result.active_parameter_index) == (method_name, active_index)
    assert all(parameter in result.label for parameter in result.parameter_labels)


def test_no_signature_outside_a_call(tmp_path):
    fixture = CursorFixture(tmp_path, build_transform_pipeline("emit a = status.upper()$0"))
    assert get_signature_help(fixture.analysis, fixture.offset) is None


def test_hints_give_inferred_types_and_skip_mistakes(tmp_path):
    fixture = CursorFixture(
        tmp_path, build_transform_pipeline("let net = price * 2\nemit big = net > 1\nemit bad = nothing")
    )
    result = get_inlay_hints(fixture.project, fixture.analysis, get_file_span(fixture))
    assert [fixture.text[: hint.offset].split()[-1] + hint.label for hint in result] == ["net: float", "big: bool"]


def test_tokens_cover_quoted_conditions_and_names(tmp_path):
    fixture = CursorFixture(
        tmp_path, build_orders_pipeline(ROUTE_YAML.replace("price > 1", 'status.trim() == "a" or id > $vars.limit'))
    )
    start = fixture.text.index("name: split")
    result = iter_semantic_tokens(fixture.analysis, Span.from_offsets(fixture.analysis.file, start, len(fixture.text)))
    assert " ".join(f"{fixture.text[token.start : token.end]}:{TOKEN_TYPES[token.type_index]}" for token in result) == (
        'split:class orders:class large:enumMember status:property trim:method ==:operator "a":string or:keyword '
        "id:property >:operator $vars:namespace limit:variable rest:enumMember"
    )


def test_the_outline_lists_nodes_and_their_children(tmp_path):
    entries = get_outline(CursorFixture(tmp_path, build_orders_pipeline(ROUTE_YAML)).analysis)
    assert [(entry.name, entry.detail, [child.name for child in entry.children]) for entry in entries] == [
        ("pipeline", "shop", ["limit"]),
        ("orders", "source", ["id", "status", "price"]),
        ("split", "route", ["large", "rest"]),
    ]


def test_workspace_symbols_follow_the_disk_and_gitignore(tmp_path):
    route_pipeline = build_orders_pipeline(ROUTE_YAML)
    fixture = CursorFixture(
        tmp_path,
        {
            PIPELINE_FILE: SOURCE_ONLY_PIPELINE_YAML,
            "a/b.yaml": route_pipeline,
            "build/c.yaml": route_pipeline,
            ".gitignore": "build/\n",
        },
    )

    def search_split_symbols():
        return [(span.path.name, span.text) for _, span in search_symbols(fixture.project, "spl")]

    assert search_split_symbols() == [("b.yaml", "split")]
    (tmp_path / "a/b.yaml").write_text(route_pipeline.replace("split", "splice"))
    assert search_split_symbols() == [("b.yaml", "splice")]
    (tmp_path / "a/b.yaml").unlink()
    assert search_split_symbols() == []


def test_comments_and_nested_blocks_are_folding_regions(tmp_path):
    fixture = CursorFixture(tmp_path, "# a\n# b\nnodes:\n- type: source\n  config:\n    schema: []\n\n- type: sink\n")
    assert get_folding_regions(fixture.analysis.file) == [(0, 1, True), (2, 7, False), (3, 5, False), (4, 5, False)]


def test_selection_grows_from_the_word_to_the_file(tmp_path):
    fixture = CursorFixture(tmp_path, build_transform_pipeline("emit a = 1 + pr$0ice * 2\nemit b = 2"))
    texts = [span.text for span in reversed(get_selection_ranges(fixture.analysis, fixture.offset))]
    assert texts[:4] == ["price", "price * 2", "1 + price * 2", "emit a = 1 + price * 2"]
    assert any(text.startswith("type: transform") for text in texts)
    assert texts[-1] == fixture.text


def test_an_undocumented_choice_shows_the_doc_of_its_key(tmp_path):
    assert (
        "The variable's type."
        in get_hover_at_cursor(tmp_path, SOURCE_ONLY_PIPELINE_YAML.replace("type: int, d", "type: i$0nt, d")).markdown
    )


def test_plain_text_drops_markup_except_inside_code():
    markdown = join_paragraphs(
        "**In**", escape_markdown("a_b *c*"), format_code_span("x**\\_"), format_code_block(["a**b"])
    )
    assert strip_markdown(markdown) == "In\n\na_b *c*\n\n`x**\\_`\n\na**b"


@pytest.mark.parametrize(
    ("config_yaml", "expected"),
    [
        ("schema: [{ name: a, type: int, ro$0le: measure }]", "`identifier`"),
        ("schema: [{ name: a, type: map, occurs: { fi$0ll: shift } }]", "`pad`"),
        ("type: json, max_output$0_rows_per_input: 2", "split_to_rows"),
    ],
)
def test_hover_on_roles_groups_and_limits(tmp_path, config_yaml, expected):
    _, markdown = get_hover_at_cursor(
        tmp_path, build_orders_pipeline(f"- {{ type: source, name: extra, config: {{ {config_yaml} }} }}\n")
    )
    assert expected in markdown
