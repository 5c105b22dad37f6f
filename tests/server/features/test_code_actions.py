"""Quick fixes and refactorings, asserted on the resulting text."""

import pytest

from clinker_lsp.features.preview.inferred_schema import build_missing_schema_entries
from tests.support.cursor_fixture import PIPELINE_FILE, CursorFixture, build_orders_pipeline, build_transform_pipeline
from tests.support.refactoring import apply_action, apply_change, get_actions_keyed_by_title, get_error_messages
from tests.support.shop import SHOP_FILES, create_fixture_at

LIMIT_VARIABLE_LINE = "    limit: { type: int, default: 100 }\n"
PRICE_COLUMN_LINE = "        - { name: price, type: float }\n"
ROUTE_TEMPLATE = """
- type: route
  name: split
  input: orders
  config:
    conditions:
      big: {}
    default: rest
"""


def remove_cursor(text):
    return text.replace("$0", "")


@pytest.mark.parametrize(
    ("original_cxl", "title", "expected_cxl"),
    [
        ("emit a = $0prcie", "Change to `price`", "emit a = price"),
        ("filter id > 1 $0&& id < 9", "Change to `and`", "filter id > 1 and id < 9"),
        ("filter status $0> 1", "Add `.to_int()`", "filter status.to_int() > 1"),
        ("let $0spare = 1\nemit a = 1", "Remove this `let`", "emit a = 1"),
        ("emit a = 1\nlet $0spare = 1", "Remove this `let`", "emit a = 1"),
        ("$0emit a = 1  # why\nemit a = 2", "Remove this `emit`", "# why\nemit a = 2"),
        ("$0emit id = 1\nemit b = 2\nemit id = 3", "Remove this `emit`", "emit b = 2\nemit id = 3"),
        ("let $0spare = 1", "Silence `unused-let` on this line", "let spare = 1  # clinker: ignore[unused-let]"),
        ("emit a = (price $0* id).abs()", "Extract to `let value`", "let value = price * id\nemit a = value.abs()"),
        (
            "emit each t in [1] {\n  emit a = if id > 1 then status.$0trim() else t\n}",
            "Extract to `let value`",
            "emit each t in [1] {\n  let value = status.trim()\n  emit a = if id > 1 then value else t\n}",
        ),
        ("let $0n = id + 1\nemit a = n * n\nemit b = n", "Inline `n`", "emit a = (id + 1) * (id + 1)\nemit b = id + 1"),
        (
            "let $0n = id * 2\nemit a = n + 1.max(n) - n.abs()",
            "Inline `n`",
            "emit a = id * 2 + 1.max(id * 2) - (id * 2).abs()",
        ),
        ("let n = status.trim()\nemit a = $0n.length()", "Inline `n`", "emit a = status.trim().length()"),
        (
            "let $0n = price * if id > 1 then 2 else 3\nemit a = n + 1",
            "Inline `n`",
            "emit a = (price * if id > 1 then 2 else 3) + 1",
        ),
        (
            "let $0n = price * (if id > 1 then 2 else 3)\nemit a = n + 1",
            "Inline `n`",
            "emit a = price * (if id > 1 then 2 else 3) + 1",
        ),
        ("let $0n = 1\n\nemit a = n", "Inline `n`", "emit a = 1"),
        ("let $0spare = 1\n\n  emit a = 1\nemit b = 2", "Remove this `let`", "emit a = 1\nemit b = 2"),
        (
            "emit each t in [1] {\n  let $0spare = 1\n  emit a = t\n}",
            "Remove this `let`",
            "emit each t in [1] {\n  emit a = t\n}",
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_code_action_rewrites_cxl(tmp_path, original_cxl, title, expected_cxl, newline):
    assert apply_action(
        tmp_path, build_transform_pipeline(original_cxl).replace("\n", newline), title
    ) == build_transform_pipeline(expected_cxl).replace("\n", newline)


@pytest.mark.parametrize(
    ("cxl", "title_prefix"),
    [
        ("emit a = if id != 0 then 10 $0/ id else 0", "Extract to `let"),
        ("emit a = [1].map(it => it.$0abs())", "Extract to `let"),
        ("emit a = status $0* id", "Add `.to_string"),
        ("emit a = price $0* ${RATE:-2}", "Extract to `let"),
        ('filter status.matches("$0a+")', "Extract to `$vars"),
        ("let $0n = id\nlet id = 5\nemit a = n + id", "Inline"),
        ("let $0n = status.to_int()\nfilter id > 1\nemit a = n", "Inline"),
        ("$0emit a = 1\nemit b = 2\nemit a = 3", "Remove"),
        ("let $0spare = status.to_int()\nemit a = 1", "Remove"),
        ("$0emit a = 10 / id\nemit a = 1", "Remove"),
        ("let $0n = id + 1\ndistinct by n", "Inline"),
        ("let $0n = status.to_int()\nemit each t in [1].filter(it => it > id) {\n  emit a = n\n}", "Inline"),
        ("let x = 0\nlet $0n = x + 1\nemit each t in [1, 2] {\n  emit a = n\n  let x = x + 1\n}", "Inline"),
        ("let $0n = 0\nemit each t in [1] {\n  let n = n + t\n  emit a = n\n}", "Inline"),
    ],
)
def test_a_refactoring_that_would_change_results_is_not_offered(tmp_path, cxl, title_prefix):
    assert [
        title
        for title in get_actions_keyed_by_title(CursorFixture(tmp_path, build_transform_pipeline(cxl)))
        if title.startswith(title_prefix)
    ] == []


def test_a_plain_scalar_gets_quotes_when_it_needs_them(tmp_path):
    node_template = "- {{ type: transform, name: t, input: orders, config: {{ cxl: {} }} }}\n"
    text = apply_action(
        tmp_path, build_orders_pipeline(node_template.format("emit a = price $0* 2 + 1")), "Extract to `let value`"
    )
    assert text == build_orders_pipeline(node_template.format('"let value = price * 2\\nemit a = value + 1"'))


@pytest.mark.parametrize(
    ("cxl", "title", "preceding_text", "inserted_text"),
    [
        (
            "filter price > $vars.$0cap",
            "Declare `$vars.cap` as `float`",
            LIMIT_VARIABLE_LINE,
            "    cap: { type: float, default: 0.0 }\n",
        ),
        (
            "emit a = $0rebate + id",
            "Add `rebate` to the schema of `orders`",
            PRICE_COLUMN_LINE,
            "        - { name: rebate, type: int }\n",
        ),
        (
            "emit $record.$0rank = id",
            "Declare `$record.rank` as `int`",
            "emit $record.rank = id\n",
            "      declares:\n        - { name: rank, scope: record, type: int }\n",
        ),
    ],
)
def test_an_undeclared_name_can_be_declared(tmp_path, cxl, title, preceding_text, inserted_text):
    assert apply_action(tmp_path, build_transform_pipeline(cxl), title) == remove_cursor(
        build_transform_pipeline(cxl)
    ).replace(preceding_text, preceding_text + inserted_text)


def test_a_column_is_added_to_a_schema_file(tmp_path):
    fixture = create_fixture_at(
        tmp_path,
        "* $0weight",
        files=SHOP_FILES | {PIPELINE_FILE: SHOP_FILES[PIPELINE_FILE].replace("* qty", "* weight")},
    )
    text_by_path = apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Add `weight` to the schema of `orders`"].build_change()
    )
    assert text_by_path == {
        "orders.schema.yaml": SHOP_FILES["orders.schema.yaml"] + "- { name: weight, type: float }\n"
    }


def test_a_column_is_added_to_a_schema_with_an_anchor(tmp_path):
    text = build_transform_pipeline("emit a = $0city").replace("schema:", "schema: &columns  # shared")
    assert apply_action(tmp_path, text, "Add `city` to the schema of `orders`") == remove_cursor(text).replace(
        PRICE_COLUMN_LINE, PRICE_COLUMN_LINE + "        - { name: city, type: string }\n"
    )


def test_a_column_is_not_added_past_an_aggregate(tmp_path):
    nodes = """
        - { type: aggregate, name: sums, input: orders, config: { group_by: [id], cxl: emit n = count(*) } }
        - { type: transform, name: t, input: sums, config: { cxl: emit a = $0weight } }
    """
    assert not any(
        "schema" in title for title in get_actions_keyed_by_title(CursorFixture(tmp_path, build_orders_pipeline(nodes)))
    )


@pytest.mark.parametrize(
    ("vars_yaml", "expected"),
    [
        ("", "  vars:\n    price_limit: { type: float, default: 9.5 }\n"),
        ("  vars:\n", "  vars:\n    price_limit: { type: float, default: 9.5 }\n"),
        ("  vars: {}  # none\n", "  vars: {price_limit: { type: float, default: 9.5 }}  # none\n"),
    ],
)
def test_an_extracted_variable_is_declared_under_vars(tmp_path, vars_yaml, expected):
    def build_pipeline_text(declarations_yaml, condition):
        return build_orders_pipeline(ROUTE_TEMPLATE.format(condition)).replace(
            "  vars:\n" + LIMIT_VARIABLE_LINE, declarations_yaml
        )

    edited_text = apply_action(
        tmp_path, build_pipeline_text(vars_yaml, "price > $09.5"), "Extract to `$vars.price_limit`"
    )
    assert edited_text == build_pipeline_text(expected, "price > $vars.price_limit")


def test_an_extracted_string_stays_a_string(tmp_path):
    text = apply_action(
        tmp_path, build_transform_pipeline('filter status == "$0no"'), "Extract to `$vars.status_value`"
    )
    assert '    status_value: { type: string, default: "no" }\n' in text


@pytest.mark.parametrize(
    ("node_yaml", "title", "added_line"),
    [
        ("- $0type: transform\n  name: t\n  config: { cxl: '' }\n", "Add `input`", "  input: orders\n"),
        ("- $0name: t\n  input: orders\n  config: { cxl: '' }\n", "Add `type`", "  type: transform\n"),
        ("- $0name: t\n  input: orders\n  config: { group_by: [], cxl: '' }\n", "Add `type`", "  type: aggregate\n"),
        ("- $0name: t\n  inputs: [orders]\n", "Add `type`", "  type: merge\n"),
        (
            "- type: sink\n  name: t\n  input: orders\n  $0config:\n    name: t\n    type: csv\n",
            "Add `path`",
            "    path: t.csv\n",
        ),
    ],
)
def test_a_missing_key_is_added_with_an_inferred_value(tmp_path, node_yaml, title, added_line):
    assert apply_action(tmp_path, build_orders_pipeline(node_yaml), title) == build_orders_pipeline(
        remove_cursor(node_yaml) + added_line
    )


def test_adding_a_sink_follows_the_style_of_the_file(tmp_path):
    text = (
        "pipeline:\n    name: p\nnodes:\n"
        "- type: source\n  name: a\n  config: { name: a, type: csv, path: a.csv, schema: [] }\n\n"
        "- type: route\n  name: r\n  input: a\n  config:\n      conditions: { $0big: true }\n      default: rest\n\n"
        "- type: output\n  name: o\n  input: r.rest\n  config: { name: o, type: csv, path: done/o.csv }\n"
    )
    sink_yaml = "\n- type: output\n  name: big_out\n  input: r.big\n"
    sink_yaml += "  config:\n      name: big_out\n      type: csv\n      path: done/big_out.csv\n"
    assert (
        apply_action(tmp_path, text + "# end\n", "Add a sink for `r.big`")
        == remove_cursor(text) + sink_yaml + "# end\n"
    )


def test_a_yaml_warning_is_silenced_by_a_comment_above_it(tmp_path):
    fixture = CursorFixture(
        tmp_path, build_orders_pipeline(ROUTE_TEMPLATE.format("price > $vars.limit").replace("big", "$0big"))
    )
    text = apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Silence `unread-branch` on this line"].build_change()
    )[PIPELINE_FILE]
    assert "      conditions:\n        # clinker: ignore[unread-branch]\n        big:" in text
    assert "big" not in [diagnostic.span.text for diagnostic in fixture.analysis.diagnostics]


def test_a_transform_inserted_before_the_output_of_a_composition_repeats_the_emits(tmp_path):
    composition_yaml = (
        "_compose:\n  name: fees\n  inputs:\n    rows: { schema: [{ name: id, type: int }] }\n"
        "  outputs: { out: calc }\n"
        "nodes:\n  - { type: transform, name: $0calc, input: rows, config: { cxl: emit fee = id } }\n"
    )
    fixture = CursorFixture(tmp_path, {"fees.comp.yaml": composition_yaml})
    change = get_actions_keyed_by_title(fixture)["Insert a transform after `calc`"].build_change()
    assert "emit fee = fee" in apply_change(fixture, change)["fees.comp.yaml"]
    assert get_error_messages(fixture) == []


def test_inserting_a_transform_rewires_the_readers(tmp_path):
    fixture = create_fixture_at(tmp_path, "name: $0located")
    text = apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Insert a transform after `located`"].build_change()
    )[PIPELINE_FILE]
    inserted_yaml = (
        "  - type: transform\n    name: after_located\n    input: located\n    config:\n      cxl: |\n"
        "        # Every column passes through. Add `emit` or `filter` here.\n"
        "  - type: aggregate\n"
    )
    assert text == SHOP_FILES[PIPELINE_FILE].replace("input: located", "input: after_located").replace(
        "  - type: aggregate\n", inserted_yaml
    )


@pytest.mark.parametrize(
    ("original_yaml", "expected_template"),
    [
        ("", "error_handling:\n  strategy: continue\n  dlq:\n    path: {}\n"),
        (
            "error_handling:\n  strategy: fail_fast  # for now\n",
            "error_handling:\n  strategy: continue  # for now\n  dlq:\n    path: {}\n",
        ),
        (
            "_notes: &mode fail_fast\nerror_handling:\n  strategy: *mode\n",
            "_notes: &mode fail_fast\nerror_handling:\n  strategy: continue\n  dlq:\n    path: {}\n",
        ),
        ("error_handling: { strategy: continue }\n", "error_handling: {{ strategy: continue, dlq: {{ path: {} }} }}\n"),
    ],
)
def test_a_dead_letter_queue_is_added_to_any_error_handling(tmp_path, original_yaml, expected_template):
    text = build_transform_pipeline("emit a = 1")
    assert apply_action(
        tmp_path, "$0" + text + original_yaml, "Add a dead-letter queue"
    ) == text + expected_template.format("pipeline_dead_letters.csv")


def test_sinks_convert_to_type_output_and_back(tmp_path):
    fixture = create_fixture_at(tmp_path, "$0nodes:")
    converted_text = apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Convert `type: sink` to `type: output`"].build_change()
    )[PIPELINE_FILE]
    assert converted_text == SHOP_FILES[PIPELINE_FILE].replace("type: sink", "type: output")
    assert apply_change(
        fixture, get_actions_keyed_by_title(fixture)["Convert `type: output` to `type: sink`"].build_change()
    ) == {PIPELINE_FILE: SHOP_FILES[PIPELINE_FILE]}
    assert get_error_messages(fixture) == []


def test_no_fix_copies_the_value_of_an_environment_variable(tmp_path):
    fixture = CursorFixture(tmp_path, build_transform_pipeline("emit a = $0round(price * ${RATE})"), env={"RATE": "7"})
    assert get_error_messages(fixture)
    assert not any(
        "7" in edit.text
        for action in get_actions_keyed_by_title(fixture).values()
        for edit in action.build_change().edits
    )


def test_a_variables_missing_type_is_that_of_its_default(tmp_path):
    text = build_transform_pipeline("emit a = 1").replace("limit: { type: int, ", "$0limit: { ")
    assert "limit: { default: 100, type: int }" in apply_action(tmp_path, text, "Add `type`")


@pytest.mark.parametrize("column_reference", ["unit price", "unit_price"])
def test_a_column_name_that_is_not_an_identifier_gets_an_alias(tmp_path, column_reference):
    def build_text(column_yaml, name):
        return build_transform_pipeline(f"emit a = $0{name} * 2").replace(
            PRICE_COLUMN_LINE, f"        - {{ {column_yaml}, type: float }}\n"
        )

    actual = apply_action(
        tmp_path, build_text("name: unit price", column_reference), "Read `unit price` as `unit_price`"
    )
    assert actual == remove_cursor(build_text("name: unit_price, source_name: unit price", "unit_price"))


def test_a_field_name_that_is_not_an_identifier_gets_an_alias():
    field_names = ["id", "Unit Price (€)", "unit_price", "2026", "if", "名前", "Année"]
    inspected_file = {
        "name": "a.csv",
        "schema_entries": [{"name": field, "type": "int"} for field in field_names],
        "examples": {},
    }
    schema_entry_by_field = build_missing_schema_entries(inspected_file, None)
    expected_names = ["id", "unit_price_2", "unit_price", "_2026", "if_", "column_6", "annee"]
    assert [column["name"] for column in schema_entry_by_field.values()] == expected_names
    assert [column.get("source_name", column["name"]) for column in schema_entry_by_field.values()] == field_names
