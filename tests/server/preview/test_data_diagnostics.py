"""Diagnostics, completions and actions that come from the data."""

from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.preview import (
    ORDERS_CSV,
    PIPELINE_YAML,
    PREVIEW_FILES,
    apply_action,
    get_insert_texts_keyed_by_label,
    get_warnings_keyed_by_text,
    start_editor_with_preview,
    wait_for_preview,
    wait_until,
)

SCHEMALESS_PIPELINE_TEMPLATE = """\
pipeline: {name: people}
nodes:
  - type: source
    name: people
    config:
      name: people
      type: FORMAT # kept
      path: people.FORMAT
"""
INPUT_TEXT_BY_FORMAT = {
    "csv": "agent,zip,age\n007,01115,41\n008,90210,\n",
    "json": '[{"agent": "007", "zip": "01115", "age": 41}, {"agent": "008", "zip": "90210", "age": null}]',
    "xml": "<all><one><agent>007</agent><zip>01115</zip><age>41</age></one>"
    "<one><agent>008</agent><zip>90210</zip><age/></one></all>",
}
INFERRED_SCHEMA_YAML = """\
      schema:
        - {name: agent, type: string}
        - {name: zip, type: string}
        - {name: age, type: {nullable: int}}
"""


def get_related_file_names_and_lines(diagnostic):
    return [
        (note.location.uri.rpartition("/")[2], note.location.range.start.line)
        for note in diagnostic.related_information
    ]


async def test_a_failing_conversion_links_to_its_row_and_is_fixed_by_the_lenient_one(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        await wait_for_preview(editor)
        [(text, diagnostic)] = (await get_warnings_keyed_by_text(editor)).items()
        assert (text, diagnostic.message) == (
            "note.to_int()",
            '`.to_int()` fails on 1 of 6 rows, first "n/a" at orders.csv:3.',
        )
        assert get_related_file_names_and_lines(diagnostic) == [("orders.csv", 2)]

        await apply_action(editor, "note.to_$0int", "Change to `try_int()`")
        assert "let count = note.try_int()\n" in editor.text_by_name[PIPELINE_FILE]
        assert (await wait_for_preview(editor))["shape"] == "6 in, 4 out" and not await get_warnings_keyed_by_text(
            editor
        )

        editor.replace("try_int()", "to_int() # clinker: ignore[sample-rows-fail]")
        assert "1 failed" in (await wait_for_preview(editor))["shape"] and not await get_warnings_keyed_by_text(editor)


async def test_a_failed_run_is_reported_like_a_failed_preview(tmp_path):
    files = PREVIEW_FILES | {PIPELINE_FILE: PIPELINE_YAML.partition("error_handling")[0]}
    async with start_editor_with_preview(tmp_path, files, rows=1) as editor:
        (tmp_path / "out").mkdir()
        assert (await editor.execute_command("clinker.run"))["exitCode"] == 3
        assert await editor.get_underlined_texts() == ["note.to_int()"]
        [diagnostic] = editor.client.diagnostics[editor.get_uri()]
        assert get_related_file_names_and_lines(diagnostic) == [("orders.csv", 2)]
        await apply_action(editor, "note.to_$0int", "Change to `try_int()`")
        assert await editor.get_underlined_texts() == []


async def test_a_file_that_differs_from_its_declaration_gets_warnings(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:

        async def get_warnings_for(csv_text):
            (tmp_path / "orders.csv").write_text(csv_text.replace("n/a", "1"))
            editor.replace("shop", "shop")
            await wait_for_preview(editor)
            return await get_warnings_keyed_by_text(editor)

        warning_by_text = await get_warnings_for(ORDERS_CSV.replace("6.25", "six"))
        assert list(warning_by_text) == ["price"] and get_related_file_names_and_lines(warning_by_text["price"]) == [
            ("orders.csv", 6)
        ]
        assert "1 of 6 rows, first at orders.csv:7. `six` in `price` is not valid" in warning_by_text["price"].message

        warning_by_text = await get_warnings_for(ORDERS_CSV.replace("status", "state"))
        assert list(warning_by_text) == [
            "status",
            "out/large.csv",
            "out/small.csv",
        ]  # Every row fails, so the sinks are empty.
        assert "`status`" in warning_by_text["status"].message and warning_by_text["status"].code == "file-mismatch"

        warning_by_text = await get_warnings_for(ORDERS_CSV + "7,open\n")
        assert list(warning_by_text) == ["orders.csv"] and get_related_file_names_and_lines(
            warning_by_text["orders.csv"]
        ) == [("orders.csv", 7)]

        assert list(await get_warnings_for(ORDERS_CSV.replace(",", ";"))) == ["csv"]
        await apply_action(editor, "type: c$0sv", "Set the delimiter")
        await wait_for_preview(editor)
        assert 'delimiter: ";"' in editor.text_by_name[PIPELINE_FILE] and not await get_warnings_keyed_by_text(editor)


async def test_real_values_are_completed_in_every_kind_of_scalar(tmp_path):
    async with start_editor_with_preview(
        tmp_path, PREVIEW_FILES | {"orders.csv": ORDERS_CSV + '7,"it\'s ""x""",1,1\n'}
    ) as editor:
        await wait_for_preview(editor)
        editor.replace('"open"', '"$0')
        assert list((await get_insert_texts_keyed_by_label(editor)).items())[:2] == [
            ("open", 'open"'),
            ("closed", 'closed"'),
        ]
        editor.replace('== "', '== "op$0en"')
        assert (await get_insert_texts_keyed_by_label(editor))['it\'s "x"'] == r'''it's \\"x\\"'''

        editor.replace("units > $vars.limit", "'status != \"$0\"'")
        assert (await get_insert_texts_keyed_by_label(editor))['it\'s "x"'].startswith("it''s")
        await wait_for_preview(editor)
        editor.replace("'status != \"\"'", 'bulk == "$0')
        assert await get_insert_texts_keyed_by_label(editor) == {"yes": 'yes"'}


async def test_a_schema_is_completed_from_the_header(tmp_path):
    files = PREVIEW_FILES | {"orders.csv": "id,status,price,note,placed on\n1,open,2,3,2024-03-15\n"}
    async with start_editor_with_preview(tmp_path, files) as editor:
        await wait_for_preview(editor)
        last_column_yaml = "- { name: note, type: string }\n"
        editor.replace(last_column_yaml, last_column_yaml + "        - { name: pl$0 }\n")
        assert await get_insert_texts_keyed_by_label(editor) == {"placed on": "placed on"}
        editor.replace("- { name: pl }", "- $0")
        assert "type: date" in (await get_insert_texts_keyed_by_label(editor))["placed on"]

        editor.replace("        - \n", "")
        await apply_action(editor, "sch$0ema", "Add the 1 missing column of orders.csv")
        assert (await editor.execute_command("clinker.preview", node="orders"))["rows"] == [
            [1, "open", 2, "3", "2024-03-15"]
        ]


async def test_a_schema_is_written_from_a_file_of_each_format(tmp_path):
    files = {PIPELINE_FILE: ""} | {f"people.{format_name}": text for format_name, text in INPUT_TEXT_BY_FORMAT.items()}
    async with start_editor_with_preview(tmp_path, files) as editor:
        for format_name in INPUT_TEXT_BY_FORMAT:
            text = SCHEMALESS_PIPELINE_TEMPLATE.replace(
                "FORMAT", format_name
            ) + "      options: {record_path: all/one}\n" * (format_name == "xml")
            editor.edit(0, len(editor.text_by_name[PIPELINE_FILE]), text)
            await apply_action(editor, "con$0fig", f"Write the schema from people.{format_name}")
            assert editor.text_by_name[PIPELINE_FILE] == text + INFERRED_SCHEMA_YAML
            table = await wait_until(lambda: editor.execute_command("clinker.preview", node="people"))
            assert table["rows"] == [["007", "01115", 41], ["008", "90210", None]]


async def test_a_placeholder_is_replaced_and_the_delimiter_is_declared(tmp_path):
    pipeline_yaml = SCHEMALESS_PIPELINE_TEMPLATE.replace("FORMAT", "csv")
    files = {
        PIPELINE_FILE: pipeline_yaml + "      schema:\n        - {name: id, type: string}\n",
        "people.csv": ";;;\nunit price;code;;\n1.5;765629939811020802;;\n2;7.02608E+17;;\n",
    }
    async with start_editor_with_preview(tmp_path, files) as editor:
        await apply_action(editor, "con$0fig", "Write the schema from people.csv")
        assert editor.text_by_name[PIPELINE_FILE] == pipeline_yaml + (
            "      schema:\n"
            "        - {name: unit_price, type: float, source_name: unit price}\n"
            "        - {name: code, type: string}\n"
            '      options: {delimiter: ";"}\n'
        )


async def test_a_cleaning_transform_keeps_the_columns_of_a_sink_without_include_unmapped(tmp_path):
    text = SCHEMALESS_PIPELINE_TEMPLATE.replace("FORMAT", "csv") + (
        "      schema:\n        - {name: city, type: string}\n        - {name: age, type: int}\n"
        "  - {type: sink, name: out, input: people,\n"
        "     config: {name: out, type: csv, path: out.csv, include_unmapped: false}}\n"
    )
    files = {PIPELINE_FILE: text, "people.csv": "city,age\nRiga,41\nBari,NA\n"}
    async with start_editor_with_preview(tmp_path, files) as editor:
        await apply_action(editor, "na$0me: age", "Convert `age` in a cleaning transform")
        table = await wait_until(lambda: editor.execute_command("clinker.preview", node="out"))
        assert table["rows"] == [["Riga", 41], ["Bari", None]]


async def test_a_cleaning_transform_converts_numbers_written_as_text(tmp_path):
    text = SCHEMALESS_PIPELINE_TEMPLATE.replace("FORMAT", "csv") + (
        "      schema:\n        - {name: age, type: int}\n        - {name: pay, type: string}\n"
        "  - {type: sink, name: out, input: people, config: {name: out, type: csv, path: out.csv}}\n"
    )
    files = {PIPELINE_FILE: text, "people.csv": 'age,pay\n41,"1,234.50"\nNA,-\n'}
    async with start_editor_with_preview(tmp_path, files) as editor:
        await apply_action(editor, "na$0me: age", "Convert `age`, `pay` in a cleaning transform")
        table = await wait_until(lambda: editor.execute_command("clinker.preview", node="out"))
        assert table["rows"] == [[41, "1234.50"], [None, None]]
