"""Definition, references, highlights and links."""

import pytest

from clinker_lsp.features.definition import find_definitions, iter_document_links
from clinker_lsp.features.references import find_document_highlights, find_references
from tests.support.cursor_fixture import CursorFixture, build_orders_pipeline, build_transform_pipeline
from tests.support.shop import SHOP_FILES, create_fixture_at


def get_file_names_and_line_texts(spans):
    return [(span.path.name, span.file.get_line(span.file.get_position(span.start).line).strip()) for span in spans]


@pytest.mark.parametrize(
    ("cursor_text", "file_name", "line_text"),
    [
        ("input: $0orders", "pipeline.yaml", "name: orders"),
        ("input: split.$0big", "pipeline.yaml", "big: total > $vars.floor"),
        ("big: $0total", "pipeline.yaml", "emit total = net + money.tax(net)"),
        ("let net = $0price", "orders.schema.yaml", "- { name: price, type: float }"),
        ("money.tax($0net)", "pipeline.yaml", "let net = price * qty"),
        ("$vars.$0floor", "pipeline.yaml", "floor: { type: int, default: 10 }"),
        ("money.$0tax", "money.cxl", "fn tax(amount) = amount * rate"),
        ("inputs: { $0rows", "fee.comp.yaml", "rows:"),
        ("config: { $0flat", "fee.comp.yaml", "flat: { type: int, default: 1 }"),
        ("- Due: $0due", "fee.comp.yaml", "emit due = total + $config.flat"),
        ("== $0c.id", "pipeline.yaml", "input: { o: priced, c: clients }"),
    ],
)
def test_definition_is_the_declaration_of_the_symbol(tmp_path, cursor_text, file_name, line_text):
    fixture = create_fixture_at(tmp_path, cursor_text)
    assert get_file_names_and_line_texts(find_definitions(fixture.project, fixture.analysis, fixture.offset)) == [
        (file_name, line_text)
    ]


@pytest.mark.parametrize(("cursor_text", "file_name"), [("use: $0fee", "fee.comp.yaml"), ("use $0money", "money.cxl")])
def test_definition_of_a_use_is_its_file(tmp_path, cursor_text, file_name):
    fixture = create_fixture_at(tmp_path, cursor_text)
    assert [span.path.name for span in find_definitions(fixture.project, fixture.analysis, fixture.offset)] == [
        file_name
    ]


def test_below_a_merge_a_column_has_a_definition_in_each_input(tmp_path):
    nodes_yaml = """
        - { type: transform, name: a, input: orders, config: { cxl: emit tag = 1 } }
        - { type: transform, name: b, input: orders, config: { cxl: emit tag = 2 } }
        - { type: merge, name: both, inputs: [a, b] }
        - { type: transform, name: c, input: both, config: { cxl: emit copy = $0tag } }
    """
    fixture = CursorFixture(tmp_path, build_orders_pipeline(nodes_yaml))
    definition_lines = get_file_names_and_line_texts(
        find_definitions(fixture.project, fixture.analysis, fixture.offset)
    )
    assert [line[-5] for _, line in definition_lines] == ["1", "2"]


def test_references_reach_a_channel(tmp_path):
    fixture = create_fixture_at(tmp_path, "$vars.$0floor")
    assert get_file_names_and_line_texts(
        occurrence.span for occurrence in find_references(fixture.project, fixture.analysis, fixture.offset)
    ) == [
        ("pipeline.channel.yaml", "floor: { type: int, default: 50 }"),
        ("pipeline.yaml", "floor: { type: int, default: 10 }"),
        ("pipeline.yaml", "big: total > $vars.floor"),
    ]


def test_references_from_a_module_reach_its_users(tmp_path):
    fixture = create_fixture_at(tmp_path, "fn $0tax", "rules/money.cxl")
    occurrences = find_references(fixture.project, fixture.analysis, fixture.offset)
    assert [occurrence.span.path.name for occurrence in occurrences] == ["pipeline.yaml", "money.cxl"]


def test_highlights_tell_bindings_apart_on_broken_text(tmp_path):
    fixture = CursorFixture(tmp_path, build_transform_pipeline("let n = 1\nemit a = $0n +\nlet n = n\nemit b = n"))
    occurrences = find_document_highlights(fixture.analysis, fixture.offset)
    assert [line for _, line in get_file_names_and_line_texts(occurrence.span for occurrence in occurrences)] == [
        "let n = 1",
        "emit a = n +",
        "let n = n",
    ]


def test_links_lead_to_files_that_exist(tmp_path):
    fixture = CursorFixture(tmp_path, SHOP_FILES)
    assert {span.text: path.name for span, path in iter_document_links(fixture.project, fixture.analysis)} == {
        "orders.csv": "orders.csv",
        "orders.schema.yaml": "orders.schema.yaml",
        "clients.csv": "clients.csv",
        "money": "money.cxl",
        "fee.comp.yaml": "fee.comp.yaml",
    }
