"""The rows that a preview shows, and the counts and samples beside the text."""

import asyncio
import csv

from tests.support.cursor_fixture import PIPELINE_FILE, build_orders_pipeline, build_transform_pipeline
from tests.support.preview import (
    PREVIEW_FILES,
    get_hover_text,
    get_preview_lens_title_by_node,
    get_sample_hints_keyed_by_statement,
    start_editor_with_preview,
    wait_for_preview,
)

CHANNEL_YAML = (
    "channel: { name: low, target: ./pipeline.yaml }\nvars: { static: { limit: { type: int, default: 1 } } }\n"
)
JOIN_PIPELINE = build_orders_pipeline("""
    - type: source
      name: labels
      config:
        name: labels
        type: csv
        path: labels.csv
        schema: [{ name: key, type: int }, { name: label, type: string }]
    - type: combine
      name: labelled
      input: { order: orders, known: labels }
      config:
        where: order.id == known.key
        drive: order
        on_miss: error
        propagate_ck: driver
        cxl: |
          emit id = order.id
          emit label = known.label
""")


async def test_a_table_has_types_changes_nulls_and_failed_rows(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        table = await editor.execute_command("clinker.preview", node="shape", limit=2)
        assert [(column["name"], column["type"], column["change"]) for column in table["columns"]] == [
            ("id", "int", None),
            ("status", "string", None),
            ("price", "float", "changed"),
            ("note", "string", None),
            ("units", "int", "new"),
            ("bulk", "string?", "new"),
        ]
        assert table["rows"] == [[1, "open", 5.0, "12", 12, None], [4, "open", 16.0, "30", 30, "yes"]]
        assert table["summary"] == "6 in, 3 out, 1 failed. The first 2 are shown."
        assert "  1 │ open   │" in table["text"] and not table["sampled"]
        [error] = table["errors"]
        assert (error["row"], error["source"]["label"], error["cells"]["note"]) == (2, "orders.csv:3", "n/a")

        branch_table = await editor.execute_command("clinker.preview", node="by_size.small")
        assert [row[0] for row in branch_table["rows"]] == [6]
        unknown_branch_table = await editor.execute_command("clinker.preview", node="by_size.huge")
        assert not unknown_branch_table["available"] and "`by_size.large`" in unknown_branch_table["summary"]


async def test_the_rows_are_those_of_a_real_run_of_the_unsaved_text_under_the_channel(tmp_path):
    async with start_editor_with_preview(tmp_path, PREVIEW_FILES | {"low.channel.yaml": CHANNEL_YAML}) as editor:
        editor.replace("price * 2", "price / 3")
        await editor.execute_command("clinker.selectChannel", channel="low.channel.yaml")
        assert (await wait_for_preview(editor))["by_size.large"] == "large: 3"
        table_by_sink = {
            name: await editor.execute_command("clinker.preview", node=name) for name in ("large", "small")
        }
        assert (await editor.execute_command("clinker.run"))["exitCode"] == 2
    for name, table in table_by_sink.items():
        header, *rows = csv.reader((tmp_path / f"out/{name}.csv").read_text().splitlines())
        assert [column["name"] for column in table["columns"]] == header
        assert [[cell or "" for cell in row] for row in table["cells"]] == rows


async def test_lenses_hints_and_hovers_follow_the_text_and_the_data(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        assert await wait_for_preview(editor) == {
            "orders": "6 read",
            "shape": "6 in, 3 out, 1 failed",
            "by_size": "3 in, 3 out",
            "by_size.large": "large: 2",
            "by_size.small": "small: 1",
            "large": "2 to write",
            "small": "1 to write",
        }
        hint_by_statement = await get_sample_hints_keyed_by_statement(editor)
        assert hint_by_statement["let count = note.to_int()"] == "→ 12, 30, 9"
        assert hint_by_statement['emit bulk = if count > 20 then "yes" else null'] == '→ null, "yes"'
        assert (await get_hover_text(editor, "emit b$0ulk")).endswith(
            '`null`, `"yes"`\n\nIn the preview: 3 values, 2 null (66.7%).'
        )
        assert "`5.0`, `16.0`, `12.5`" in await get_hover_text(editor, "price $0* 2")
        assert '`"open"`, `"closed"`, `"void"`' in await get_hover_text(editor, "name: sta$0tus")

        editor.replace('"open"', '"closed"')
        assert (await get_preview_lens_title_by_node(editor))["shape"] == "Preview"
        assert not await get_sample_hints_keyed_by_statement(editor)
        assert (await wait_for_preview(editor))["shape"] == "6 in, 1 out"

        (tmp_path / "orders.csv").write_text("id,status,price,note\n1,closed,1,1\n")
        assert (await editor.execute_command("clinker.preview", node="shape"))["summary"] == "1 in, 1 out"


async def test_an_invalid_pipeline_is_previewed_up_to_the_error(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        for invalid_condition in ("unit >", "units > ${CLINKER_TEST_UNSET} +"):
            editor.replace("units >", invalid_condition)
            lens_title_by_node = await wait_for_preview(editor)
            assert (lens_title_by_node["shape"], lens_title_by_node["by_size"], lens_title_by_node["large"]) == (
                "6 in, 3 out, 1 failed",
                "Preview",
                "Preview",
            )
            assert not (await editor.execute_command("clinker.preview", node="large"))["available"]
            editor.replace(invalid_condition, "units >")


async def test_a_sample_is_labelled_and_a_lookup_input_is_read_in_full(tmp_path):
    files = {
        PIPELINE_FILE: JOIN_PIPELINE,
        "orders.csv": "id,status,price\n" + "".join(f"{number},open,1\n" for number in range(50)),
        "labels.csv": "key,label\n" + "".join(f"{number},n{number}\n" for number in reversed(range(50))),
    }
    async with start_editor_with_preview(tmp_path, files, rows=3) as editor:
        assert await wait_for_preview(editor) == {
            "orders": "3 read (sample)",
            "labels": "50 read",
            "labelled": "3 matched, 0 unmatched; known: 47 of 50 rows unused (sample)",
        }
        table = await editor.execute_command("clinker.preview", node="labelled")
        assert (table["rows"], table["errors"], table["sampled"]) == ([[0, "n0"], [1, "n1"], [2, "n2"]], [], True)
        assert "sample of 3 rows" in (await editor.execute_command("clinker.graph"))["note"]


async def test_no_miss_is_reported_from_a_lookup_side_that_is_over_the_budget(tmp_path):
    files = {
        PIPELINE_FILE: JOIN_PIPELINE,
        "orders.csv": "id,status,price\n1,open,1\n150000,open,1\n",
        "labels.csv": "key,label\n" + "".join(f"{number},x\n" for number in range(150_001)),
    }
    async with start_editor_with_preview(tmp_path, files) as editor:
        table = await editor.execute_command("clinker.preview", node="labelled")
        assert (table["rows"][0], table["errors"], table["sampled"]) == ([1, "x"], [], True)


async def test_a_file_that_is_still_being_written_is_previewed(tmp_path):
    async def append_rows():
        while True:
            with (tmp_path / "orders.csv").open("a") as file:
                file.write("7,open,1,1\n")
            await asyncio.sleep(0.002)

    async with start_editor_with_preview(tmp_path, rows=2) as editor:
        writer_task = asyncio.create_task(append_rows())
        assert (await wait_for_preview(editor))["orders"] == "2 read (sample)"
        assert len((await editor.execute_command("clinker.preview", node="orders"))["rows"]) == 2
        writer_task.cancel()


async def test_arrays_and_maps_come_as_json(tmp_path):
    text = build_transform_pipeline(
        'emit parts = [status, null, #2026-01-31#]\nemit all = {id: id, inner: {key: "${KEY}"}}'
    )
    async with start_editor_with_preview(
        tmp_path, PREVIEW_FILES | {PIPELINE_FILE: text}, initialization_options={"env": {"KEY": "eu"}}
    ) as editor:
        table = await editor.execute_command("clinker.preview", node="shape", limit=1)
        row = dict(zip((column["name"] for column in table["columns"]), table["rows"][0], strict=True))
        assert row["parts"] == ["open", None, "2026-01-31"]
        assert row["all"] == {"id": 1, "inner": {"key": "eu"}}
