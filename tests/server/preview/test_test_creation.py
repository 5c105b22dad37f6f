"""A test created from a row passes, and fails once the logic behind that row changes."""

import re
from types import SimpleNamespace

import pytest

from clinker_engine.base.workspace import Workspace
from clinker_engine.runtime.errors import RunError
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.worker import requests
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.preview.table import build_table
from clinker_lsp.worker.testing import creation
from clinker_lsp.worker.testing.creation import create_test
from clinker_lsp.worker.testing.running import run_tests
from scripts.differential.model import GeneratorRandom
from scripts.differential.pipelines import PIPELINE_PATH, generate_pipeline
from tests.support.cursor_fixture import PIPELINE_FILE, build_transform_pipeline, write_files
from tests.support.pipelines import pipeline, sink, source, transform
from tests.support.preview import ORDERS_CSV, PREVIEW_FILES


def create_context(path):
    return TaskContext(Workspace(), path, None, 1000, lambda update: None)


def preview_node(path, node):
    return build_table(create_context(path), requests.PreviewTableRequest(node, [node], 1000))


def create_test_file_from_row(path, node, row_id):
    created_test = create_test(create_context(path), requests.TestCreationRequest(node, int(row_id)))
    test_path = path.with_name(created_test["path"].rpartition("/")[2])
    test_path.write_text(created_test["text"], encoding="utf-8")
    return test_path


def run_only_test(test_path):
    [outcome] = run_tests(create_context(test_path), requests.TestRunRequest())
    return outcome


@pytest.mark.parametrize("index", range(12))
def test_created_test_passes_and_detects_a_change(tmp_path, index):
    for name, content in generate_pipeline(7, index).content_by_path.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    path, rng = tmp_path / PIPELINE_PATH, GeneratorRandom(index)
    # A run that stops has no rows to pin.
    text = re.sub(r"(?m)^error_handling:.*\n(  .*\n)*", "", path.read_text("utf-8"))
    text += "error_handling: { strategy: continue, dlq: { path: dlq.csv } }\n"
    path.write_text(text, "utf-8")
    checked_by_name = create_context(path).analyze_file().graph.checked_node_by_name
    tables = [preview_node(path, name) for name, node in checked_by_name.items() if node.node.type != "route"]
    if any(failure["row_number"] is None for table in tables for failure in table["failures"]):
        pytest.skip("the run stops")
    tables = [table for table in tables if table["rows"]]
    emitting_tables = [
        table for table in tables if re.search(r"emit value_", checked_by_name[table["node"]].node.yaml.span.text)
    ]
    table = rng.choice(emitting_tables or tables)
    test_path = create_test_file_from_row(path, table["node"], rng.choice(table["rowIds"]))
    outcome = run_only_test(test_path)
    assert outcome["status"] == "passed", outcome["message"] + test_path.read_text("utf-8")

    if emitting_tables:
        span = checked_by_name[table["node"]].node.yaml.span
        replacement = "count(*) + 1000" if checked_by_name[table["node"]].node.type == "aggregate" else '"mutated"'
        mutated_yaml = re.sub(r"(emit value_\d+ = ).*", rf"\g<1>{replacement}", span.text, count=1)
        path.write_text(text[: span.start] + mutated_yaml + text[span.end :], "utf-8")
        assert run_only_test(test_path)["status"] != "passed"


def test_a_failed_row_becomes_an_expected_dead_letter(tmp_path):
    write_files(tmp_path, PREVIEW_FILES)
    [failure] = preview_node(tmp_path / PIPELINE_FILE, "shape")["failures"]
    test_path = create_test_file_from_row(tmp_path / PIPELINE_FILE, "shape", failure["row_id"])
    assert "{ node: shape, row: { id: 2, status: open, price: 10.0, note: n/a } }" in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


def test_secrets_are_omitted_and_the_clock_is_fixed(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    write_files(
        tmp_path,
        {
            PIPELINE_FILE: build_transform_pipeline('emit token = "${API_TOKEN}".upper()\nemit at = now'),
            "orders.csv": ORDERS_CSV,
        },
    )
    path = tmp_path / PIPELINE_FILE
    test_path = create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][0])
    assert "token" not in test_path.read_text() and "now:" in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


@pytest.mark.parametrize(
    "cxl", ["emit each item in [1] {\n  emit at = now\n}", "use clock\nemit at = clock.get_time(id)"]
)
def test_the_clock_is_fixed_if_a_block_or_a_module_reads_it(tmp_path, cxl):
    text_by_path = {PIPELINE_FILE: build_transform_pipeline(cxl), "rules/clock.cxl": "fn get_time(unused) = now\n"}
    write_files(tmp_path, text_by_path | {"orders.csv": ORDERS_CSV})
    path = tmp_path / PIPELINE_FILE
    assert "now:" in create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][0]).read_text()


def write_orders_pipeline(directory, cxl, csv_text=ORDERS_CSV):
    write_files(directory, {PIPELINE_FILE: build_transform_pipeline(cxl), "orders.csv": csv_text})
    return directory / PIPELINE_FILE


@pytest.mark.parametrize(
    ("cxl", "expected_text"),
    [
        ("filter id == 4\nemit position = $source.row", "position: 4"),
        ("filter $source.row == 4\nemit is_kept = true", "is_kept: true"),
        ("filter id == 4\nemit total = $source.count", "total: 6"),
        ("filter id == 4\nemit share = 8 / ($source.row - 1)", "share: 2"),
    ],
)
@pytest.mark.parametrize("csv_text", [ORDERS_CSV, "\ufeff" + ORDERS_CSV.replace("\n", "\r\n")], ids=["lf", "bom-crlf"])
def test_a_row_that_depends_on_its_file_is_given_the_file_text(tmp_path, cxl, expected_text, csv_text):
    path = write_orders_pipeline(tmp_path, cxl, csv_text)
    test_path = create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][0])
    (tmp_path / "orders.csv").unlink()
    assert expected_text in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


def test_a_failure_that_depends_on_the_row_number_is_expected(tmp_path):
    path = write_orders_pipeline(tmp_path, "emit share = 8 / ($source.row - 4)")
    [failure] = preview_node(path, "shape")["failures"]
    test_path = create_test_file_from_row(path, "shape", failure["row_id"])
    assert "by zero" in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


def test_a_row_that_reads_a_document_section_is_given_the_file_text(tmp_path):
    pipeline_yaml = """\
pipeline: { name: shop }
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: json
      path: orders.json
      options: { record_path: rows }
      envelope:
        sections:
          head: { extract: { json_pointer: /head }, fields: { batch: string } }
      schema: [{ name: id, type: int }]
  - { type: transform, name: shape, input: orders, config: { cxl: emit batch = $doc.head.batch } }
  - { type: sink, name: out, input: shape, config: { name: out, type: csv, path: out.csv } }
"""
    write_files(
        tmp_path, {PIPELINE_FILE: pipeline_yaml, "orders.json": '{"head": {"batch": "B7"}, "rows": [{"id": 1}]}'}
    )
    path = tmp_path / PIPELINE_FILE
    test_path = create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][0])
    assert "{ id: 1, batch: B7 }" in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


def test_a_row_that_depends_on_a_large_file_is_refused(tmp_path):
    path = write_orders_pipeline(tmp_path, "emit position = $source.row", ORDERS_CSV + "7,open,1,x\n" * 7000)
    with pytest.raises(RefactoringError, match=r"`\$source\.row`.*`given\.orders\.file`"):
        create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][3])


def test_run_ids_do_not_require_the_file_text(tmp_path):
    path = write_orders_pipeline(
        tmp_path, "emit run = $pipeline.execution_id\nemit batch = $source.batch\nemit at = now"
    )
    test_path = create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][3])
    assert "text:" not in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


@pytest.mark.parametrize("fraction", ["123", "123456", "123456789"])
def test_a_datetime_keeps_its_fractional_seconds(tmp_path, fraction):
    cxl = 'let time = status.to_datetime("%+")\nemit at = time\nemit times = [time]'
    path = write_orders_pipeline(tmp_path, cxl, f"id,status,price\n1,2026-01-31T08:30:00.{fraction}Z,2\n")
    test_path = create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][0])
    assert re.search(rf'at: "?2026-01-31T08:30:00\.{fraction}', test_path.read_text())
    assert run_only_test(test_path)["status"] == "passed"


def test_a_given_datetime_keeps_its_nanoseconds(tmp_path):
    path = write_orders_pipeline(
        tmp_path, 'emit digits = status.format_date("%f")', "id,status,price\n1,2026-01-31T08:30:00.123456789,2\n"
    )
    path.write_text(path.read_text().replace("status, type: string", "status, type: date_time"))
    test_path = create_test_file_from_row(path, "shape", preview_node(path, "shape")["rowIds"][0])
    assert 'digits: "123456789"' in test_path.read_text() and "text:" not in test_path.read_text()
    assert run_only_test(test_path)["status"] == "passed"


def test_an_unknown_row_is_refused(tmp_path):
    write_files(tmp_path, PREVIEW_FILES)
    with pytest.raises(RefactoringError, match="Refresh the preview"):
        create_test_file_from_row(tmp_path / PIPELINE_FILE, "shape", "1")


def test_the_expected_error_has_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "made-up-token")
    report = SimpleNamespace(error=RunError("`made-up-token` is not valid."))
    monkeypatch.setattr(creation, "run_plan", lambda *_: report)
    path = tmp_path / "pipeline.yaml"
    path.write_text(pipeline(source(), transform("step", "orders", 'emit auth = "${API_TOKEN}"'), sink("step")))
    context = SimpleNamespace(workspace=Workspace(), path=path)
    test_yaml = {"name": "stops", "given": {"orders": {"rows": []}}}
    previewed_row = SimpleNamespace(port=None, has_failed=False, copies=[])
    expectations = creation._record_expectations(
        context, tmp_path / "pipeline.test.yaml", test_yaml, "step", previewed_row
    )
    assert expectations["error"] == "`${API_TOKEN}` is not valid."
