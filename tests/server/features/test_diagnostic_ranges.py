"""Diagnostic ranges in quoted, aliased and substituted YAML, where tools for embedded code often fail."""

import pytest

from tests.support.cursor_fixture import PIPELINE_FILE, SOURCE_ONLY_PIPELINE_YAML, CursorFixture, build_orders_pipeline

VARIABLES_YAML = SOURCE_ONLY_PIPELINE_YAML[
    SOURCE_ONLY_PIPELINE_YAML.index("  vars:") : SOURCE_ONLY_PIPELINE_YAML.index("nodes:")
]
SINK_YAML = "- type: sink\n  name: out\n  input: shape\n  config: { name: out, type: csv, path: out.csv }\n"


def get_severities_and_span_texts(root, text, data_text_by_path=None):
    data_text_by_path = {"orders.csv": "id,status,price\n"} if data_text_by_path is None else data_text_by_path
    fixture = CursorFixture(
        root, {PIPELINE_FILE: text.replace(VARIABLES_YAML, ""), **data_text_by_path}, checks_portability=False
    )
    return [
        (diagnostic.rule.severity.name, diagnostic.span.text)
        for diagnostic in fixture.project.get_all_diagnostics()[fixture.path]
    ]


def build_cxl_pipeline(cxl_scalar_yaml):
    cxl_scalar_yaml = cxl_scalar_yaml.replace("\n", "\n      ")
    return build_orders_pipeline(
        f"- type: transform\n  name: shape\n  input: orders\n  config:\n    cxl: {cxl_scalar_yaml}\n{SINK_YAML}"
    )


@pytest.mark.parametrize(
    "cxl_scalar_yaml", ["""'filter status == "gold"'""", "'filter status == ''x'''", r'"filter status == \"x\""']
)
def test_quoting_is_not_read_as_cxl(tmp_path, cxl_scalar_yaml):
    assert get_severities_and_span_texts(tmp_path, build_cxl_pipeline(cxl_scalar_yaml)) == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "cxl_scalar_yaml",
    [
        "|\nemit a = 1\nemit b = missing",
        "|-\nemit a = 1\nemit b = missing",
        "|2\n  emit a = 1\nemit b = missing",
        "|\n\nemit b = missing",
        ">\nemit a = 1 +\nmissing",
        "emit a = 1 +\n2 + missing",
        "'emit a = ''😀'' + missing'",
        r'"emit a = \"\u00e9\"\nemit b = missing"',
    ],
)
def test_the_exact_word_is_underlined_in_any_scalar_style(tmp_path, cxl_scalar_yaml, newline):
    assert get_severities_and_span_texts(tmp_path, build_cxl_pipeline(cxl_scalar_yaml).replace("\n", newline)) == [
        ("ERROR", "missing")
    ]


def test_errors_are_located_in_a_schema_shared_through_an_anchor(tmp_path):
    second_source = (
        "- type: source\n  name: more\n  config: { name: more, type: csv, path: orders.csv, schema: *cols }\n"
    )
    text = (
        build_cxl_pipeline("emit a = price.upper()")
        .replace("input: orders", "input: more")
        .replace("schema:", "schema: &cols")
    )
    text += build_orders_pipeline(second_source).removeprefix(SOURCE_ONLY_PIPELINE_YAML)
    error_span_texts = [word for severity, word in get_severities_and_span_texts(tmp_path, text) if severity == "ERROR"]
    assert error_span_texts == ["upper"]
    error_span_texts = [
        word
        for severity, word in get_severities_and_span_texts(tmp_path, text.replace("float", "dollars"))
        if severity == "ERROR"
    ]
    assert error_span_texts == ["dollars"]


def test_environment_variables_shift_nothing(tmp_path):
    text = build_cxl_pipeline("emit a = missing").replace(
        "path: orders.csv", "path: ${NO_SUCH_DIR:-.}/orders.csv # ${HOST_UNSET}"
    )
    assert get_severities_and_span_texts(tmp_path, text) == [("ERROR", "missing")]


def test_an_unset_variable_is_only_a_hint(tmp_path):
    assert get_severities_and_span_texts(tmp_path, build_cxl_pipeline("filter price > ${NO_SUCH_LIMIT}")) == [
        ("HINT", "${NO_SUCH_LIMIT}")
    ]


def test_cxl_is_checked_without_the_data_file(tmp_path):
    assert get_severities_and_span_texts(tmp_path, build_cxl_pipeline("emit a = missing"), {}) == [
        ("WARNING", "orders.csv"),
        ("ERROR", "missing"),
    ]
