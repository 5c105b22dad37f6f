"""The preview of message formats, multi-record files, `$doc` and retraction, on the examples."""

from pathlib import Path

import pytest

from clinker_engine.base.span import apply_edits
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.edge import Port
from clinker_engine.runtime.formats.edi import segment_locations
from clinker_lsp.features.actions.registry import get_code_actions
from clinker_lsp.features.preview.results import CachedPreview, PreviewRevision
from clinker_lsp.state.project import Project
from clinker_lsp.worker import requests
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.preview.session import get_session
from clinker_lsp.worker.preview.summary import summarize_preview
from clinker_lsp.worker.preview.table import build_table
from clinker_lsp.worker.requests import PreviewTableRequest
from clinker_lsp.worker.testing.running import run_tests
from tests.support.cursor_fixture import PIPELINE_FILE, write_files
from tests.support.preview import (
    get_hover_text,
    get_insert_texts_keyed_by_label,
    get_warnings_keyed_by_text,
    start_editor_with_preview,
    wait_until,
)

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "examples/documents"
X12_PIPELINE = (EXAMPLES_DIRECTORY / "x12.yaml").read_text("utf-8")
ONE_LINE_X12 = (EXAMPLES_DIRECTORY / "data/orders.x12").read_text("utf-8").replace("\n", "")
PIPELINE_TEMPLATE = """\
pipeline:
  name: inferred
nodes:
  - type: source
    name: rows
    config:
      name: rows
      type: {format_name}
      path: input.dat
{extra_entries_yaml}\
  - {{ type: sink, name: out, input: rows, config: {{ name: out, type: json, path: out.json }} }}
"""


def create_context(path):
    return TaskContext(Workspace(), path, None, 1000, print)


@pytest.mark.parametrize("example_name", ["x12", "edifact", "hl7", "swift", "multi-record", "retraction"])
def test_every_node_of_an_example_has_rows(example_name):
    context = create_context(EXAMPLES_DIRECTORY / f"{example_name}.yaml")
    summary = summarize_preview(context, None)
    assert {diagnostic["code"] for diagnostic in summary["diagnostics"]} <= {"sample-rows-fail"}
    for node_name in get_session(context).graph.checked_node_by_name:
        assert build_table(context, PreviewTableRequest(node_name, [node_name], 10))["rows"], node_name


async def test_segments_are_completed_sampled_and_linked(tmp_path):
    input_text = ONE_LINE_X12.replace("PO1*2*6*", "PO1*2*six*")
    async with start_editor_with_preview(
        tmp_path, {PIPELINE_FILE: X12_PIPELINE, "data/orders.x12": input_text}
    ) as editor:
        warning = (await wait_until(lambda: get_warnings_keyed_by_text(editor)))["e02.to_int()"]
        assert "orders.x12:1 (segment 6, `PO1`, element `e02`)" in warning.message
        [error] = (await editor.execute_command("clinker.preview", node="order_lines"))["errors"]
        assert get_linked_text(input_text, error) == "six"
        assert '`"CLAY-WHITE"`, `"GLAZE-CELADON"`, `"SHELF-40"`\n' in await get_hover_text(editor, "= e$007")
        editor.replace('"PO1"', '"$0')
        assert list(await get_insert_texts_keyed_by_label(editor)) == ["PO1", "ST", "BEG", "CTT"]


def get_linked_text(input_text, error):
    link_range = error["source"]["range"]
    line = input_text.splitlines()[link_range["start"]["line"]]
    return line[link_range["start"]["character"] : link_range["end"]["character"]]


@pytest.mark.parametrize(
    ("format_name", "input_text", "element_name", "expected_label", "expected"),
    [
        ("x12", ONE_LINE_X12, "e01", "input.dat:1 (segment 4, `BEG`, element `e01`)", "00"),
        ("x12", ONE_LINE_X12.replace("SE*6", "SE*7"), "e09", "input.dat:1 (segment 8, `SE`)", "SE*7*0001"),
        (
            "edifact",
            "UNB+UNOY:3+Å+B+1:1+7'\nUNH+1+X'FTX+a?+b+c+oops'UNT+3+1'UNZ+1+7'",
            "e03",
            "input.dat:2 (segment 3, `FTX`, element `e03`)",
            "oops",
        ),
        (
            "edifact",
            "UNB+UNOY:3+Å+B+1:1+7'UNH+1+X'FTX+a+c+oops'UNT+3+1'UNZ+1+7'",
            "e03",
            "input.dat:1 (segment 3, `FTX`, element `e03`)",
            "oops",
        ),
        ("hl7", "MSH|^~\\&\rPID|1||Zoë|oops\r", "f04", "input.dat:2 (segment 2, `PID`, element `f04`)", "oops"),
    ],
    ids=["x12 element", "x12 trailer", "edifact escape", "edifact in one line", "hl7 field"],
)
def test_a_data_error_links_to_its_segment_and_element(
    tmp_path, monkeypatch, format_name, input_text, element_name, expected_label, expected
):
    monkeypatch.setattr(segment_locations, "BLOCK_BYTES", 1)  # Splits each multi-byte character.
    schema_yaml = (
        f'      schema: [{{ name: code, source_name: {element_name}, type: {{ nullable: string }}, enum: ["850"] }}]\n'
    )
    pipeline_yaml = PIPELINE_TEMPLATE.format(format_name=format_name, extra_entries_yaml=schema_yaml)
    write_files(tmp_path, {PIPELINE_FILE: pipeline_yaml, "input.dat": input_text})
    failure = build_table(create_context(tmp_path / PIPELINE_FILE), PreviewTableRequest("rows", ["rows"], 10))[
        "failures"
    ][0]
    link = failure["diagnostic"]["data_row"]
    assert (link["label"], input_text.splitlines()[link["line"] - 1][slice(*link["character_range"])]) == (
        expected_label,
        expected,
    )


def apply_write_schema_action(directory, format_name, input_text, extra_entries_yaml=""):
    """Applies the first schema action. Returns its title, and the rows that the source then gives."""
    path, project = directory / PIPELINE_FILE, Project()
    text = PIPELINE_TEMPLATE.format(format_name=format_name, extra_entries_yaml=extra_entries_yaml)
    write_files(directory, {PIPELINE_FILE: text, "input.dat": input_text})
    project.open_file(path, text)
    analysis, summary = project.get_analysis(path), summarize_preview(create_context(path), None)
    project.preview_by_path[path] = CachedPreview(
        PreviewRevision.from_analysis(project.workspace, analysis), {}, summary
    )
    actions = get_code_actions(project, analysis, analysis.graph.checked_node_by_name["rows"].node.config.type.span)
    action = next(action for action in actions if action.title.startswith("Write the schema from"))
    path.write_text(apply_edits(text, action.build_change().edits), "utf-8")
    context = create_context(path)
    session = get_session(context)
    assert (session.analysis.diagnostics, summarize_preview(context, None)["diagnostics"]) == ([], [])
    rows = session.get_rows(Port("rows"))
    declared_rows = zip(*(rows.get_column(name) for name in rows.declared_names), strict=True)
    return action.title, [[value for value in row if value is not None] for row in declared_rows]


@pytest.mark.parametrize(
    ("format_name", "file_name"),
    [("x12", "orders.x12"), ("edifact", "dispatch.edi"), ("hl7", "results.hl7"), ("swift", "transfer-1.fin")],
)
def test_the_schema_of_a_message_file_declares_every_element_in_use(tmp_path, format_name, file_name):
    input_text = (EXAMPLES_DIRECTORY / "data" / file_name).read_bytes().decode()
    title, rows = apply_write_schema_action(tmp_path, format_name, input_text)
    assert title == "Write the schema from input.dat"
    (tmp_path / PIPELINE_FILE).write_text(
        PIPELINE_TEMPLATE.format(format_name=format_name, extra_entries_yaml="      schema: { generated: {} }\n")
    )
    table = build_table(create_context(tmp_path / PIPELINE_FILE), PreviewTableRequest("rows", ["rows"], 1000))
    assert rows == [[value for value in row if value is not None] for row in table["rows"]]


@pytest.mark.parametrize(
    ("format_name", "input_text", "extra_entries_yaml", "expected"),
    [
        (
            "csv",
            "H;B-7\nD;007;12\nD;008;\nT;2\n",
            "",
            [["record_h", "H", "B-7"], ["record_d", "D", "007", 12], ["record_d", "D", "008"], ["record_t", "T", 2]],
        ),
        ("csv", "kind,a,b\nH,x\nD,y,1\n", "", [["record_h", "H", "x"], ["record_d", "D", "y", 1]]),
        (
            "fixed_width",
            "HMARCH 27\nDAnn       12EUR\nDBo Li    345USD\nDCy         6EUR\nT3\n",
            "",
            [
                ["record_h", "MARCH 27"],
                ["record_d", "Ann", 12, "EUR"],
                ["record_d", "Bo Li", 345, "USD"],
                ["record_d", "Cy", 6, "EUR"],
                ["record_t", 3],
            ],
        ),
        (
            "fixed_width",
            "10north\n10south\n11total\n",
            "      schema: { discriminator: { start: 0, width: 2 } }\n",
            [["record_10", "north"], ["record_10", "south"], ["record_11", "total"]],
        ),
        ("fixed_width", "Ann    12\nAl    345\n", "", [["Ann", 12], ["Al", 345]]),
    ],
    ids=["csv", "csv with a header", "fixed width", "declared discriminator", "one layout"],
)
def test_layouts_are_inferred(tmp_path, format_name, input_text, extra_entries_yaml, expected):
    assert apply_write_schema_action(tmp_path, format_name, input_text, extra_entries_yaml)[1] == expected


def test_the_trailer_of_a_long_file_gets_a_layout(tmp_path):
    title, _ = apply_write_schema_action(tmp_path, "csv", "H,1\n" + "D,2,3\n" * 50_000 + "T,50000\n")
    assert title == "Write the schema from input.dat, with 3 record layouts"


def test_an_ordinary_csv_file_gets_no_layouts(tmp_path):
    assert (
        apply_write_schema_action(tmp_path, "csv", "kind,note\nA,x\nB,\nA,y\n")[0] == "Write the schema from input.dat"
    )


def test_a_failed_test_has_its_mismatched_rows_with_one_cell_on_each_line(tmp_path):
    test_text = """\
target: ./x12.yaml
tests:
  - name: lists the lines
    given: { segments: { file: orders.x12 } }
    expect:
      order_lines:
        rows:
          - { item: CLAY-WHITE, quantity: 40 }
          - { item: GLAZE-CELADON, quantity: 7 }
          - { item: SHELF-40, quantity: 2 }
"""
    write_files(tmp_path, {"x12.yaml": X12_PIPELINE, "orders.x12": ONE_LINE_X12, "x12.test.yaml": test_text})
    [outcome] = run_tests(create_context(tmp_path / "x12.test.yaml"), requests.TestRunRequest())
    expected = tuple(f'- item: "GLAZE-CELADON"\n  quantity: {quantity}\n' for quantity in (7, 6))
    assert outcome["failures"][-1]["diff"] == expected
