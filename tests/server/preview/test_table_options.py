"""The table's sort order, a source's failed rows, and the preview of a composition through its caller."""

from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.preview import ORDERS_CSV, PIPELINE_YAML, PREVIEW_FILES, start_editor_with_preview

COMPOSITION_TEMPLATE = """\
_compose:
  name: {name}
  inputs:
    rows: {{ schema: [{{ name: price, type: float }}] }}
  outputs:
    result: last
nodes:
  - {{ {node}, name: last }}
"""
INNER_COMPOSITION = COMPOSITION_TEMPLATE.format(
    name="inner", node="type: transform, input: rows, config: { cxl: filter price > 5 }"
)
OUTER_COMPOSITION = COMPOSITION_TEMPLATE.format(
    name="outer", node="type: composition, input: rows, use: inner.comp.yaml, inputs: { rows: rows }"
)
COMPOSITION_CALL_YAML = (
    "  - { type: composition, name: call, input: orders, use: outer.comp.yaml, inputs: { rows: orders } }\n"
)


async def test_the_whole_sample_is_sorted_before_the_limit(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:

        async def get_top_two_ids(column, **arguments):
            sort = {"column": column, "descending": True}
            table = await editor.execute_command("clinker.preview", node="orders", limit=2, sort=sort, **arguments)
            return [row[0] for row in table["rows"]]

        assert await get_top_two_ids("price") == [2, 4]
        assert await get_top_two_ids("price", filter="id > 2") == [4, 6]
        assert await get_top_two_ids("no such column") == [1, 2]


async def test_the_events_of_a_job_are_sorted_with_nulls_last(tmp_path):
    job_yaml = "input: {files: {path: events.jsonl, json: true}}\nactions:\n  - add: {output-fields: {seen: true}}\n"
    files = {PIPELINE_FILE: job_yaml, "events.jsonl": '{"n": 9}\n{"n": null}\n{"n": 10}\n'}
    async with start_editor_with_preview(tmp_path, files) as editor:
        table = await editor.execute_command("clinker.preview", sort={"column": "n", "descending": True})
        assert [row[0] for row in table["cells"]] == ["10", "9", None]


async def test_a_failed_source_row_shows_a_renamed_column_by_its_declared_name(tmp_path):
    text = PIPELINE_YAML.replace("name: price,", "name: price, source_name: Unit Price,")
    files = {PIPELINE_FILE: text, "orders.csv": ORDERS_CSV.replace("price", "Unit Price").replace("2.5", "free")}
    async with start_editor_with_preview(tmp_path, files) as editor:
        [error] = (await editor.execute_command("clinker.preview", node="orders"))["errors"]
        assert error["cells"] == {"id": "1", "status": "open", "price": "free", "note": "12"}


async def test_a_composition_is_previewed_through_a_caller(tmp_path):
    caller_yaml = PIPELINE_YAML.replace("error_handling", COMPOSITION_CALL_YAML + "error_handling")
    files = PREVIEW_FILES | {
        PIPELINE_FILE: caller_yaml,
        "inner.comp.yaml": INNER_COMPOSITION,
        "outer.comp.yaml": OUTER_COMPOSITION,
        "unused.comp.yaml": INNER_COMPOSITION,
    }
    async with start_editor_with_preview(tmp_path, files) as editor:
        editor.close()
        editor.open("inner.comp.yaml")
        table = await editor.execute_command("clinker.preview", "inner.comp.yaml", node="last")
        assert table["summary"] == f"Through `call.last` in {PIPELINE_FILE}: 6 in, 3 out"
        editor.replace("> 5", "> 9", "inner.comp.yaml")
        table = await editor.execute_command("clinker.preview", "outer.comp.yaml", node="last")
        assert table["summary"].endswith("6 in, 1 out") and len(table["rows"]) == 1
        table = await editor.execute_command("clinker.preview", "unused.comp.yaml")
        assert not table["available"] and "No pipeline calls" in table["summary"]
