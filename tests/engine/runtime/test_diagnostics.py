"""Warnings that operators report from the data."""

import subprocess
import sys

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace, WorkspaceOptions
from clinker_engine.pipeline.error_differences import FAIL_FAST_ERROR_ORDER
from clinker_engine.pipeline.nodes.differences import WINDOW_MIN_MAX_ORDERING
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.io.threads import BackgroundQueue, prefetch
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.operators.source import SourceOperator
from clinker_engine.runtime.preview import preview_plan
from clinker_engine.runtime.runner import run_plan
from tests.support.runs import run_pipeline, sink, source, transform, write_pipeline


@pytest.fixture
def difference_pipeline_path(tmp_path, monkeypatch):
    """A pipeline whose source reports one difference three times, from background threads."""
    original_read = SourceOperator.read

    def read_and_report(self, limit):
        span = self._config.type.span
        list(prefetch(report_difference(FAIL_FAST_ERROR_ORDER, span, detail=f"Row {row}.") or row for row in (1, 2)))
        queue = BackgroundQueue()
        queue.submit(lambda: report_difference(FAIL_FAST_ERROR_ORDER, span))
        queue.wait()
        assert not is_difference_reportable(FAIL_FAST_ERROR_ORDER, span)
        return original_read(self, limit)

    monkeypatch.setattr(SourceOperator, "read", read_and_report)
    (tmp_path / "out").mkdir()
    return write_pipeline(
        tmp_path, [source("s", "v:string", "x"), transform("t", "s", "emit n = v.to_int()"), sink("t")]
    )


def test_a_difference_is_reported_once_by_a_failed_run_and_by_a_preview(difference_pipeline_path):
    plan = analyze(Workspace(), difference_pipeline_path).plan
    report = run_plan(plan, RunLog())
    (diagnostic,) = report.diagnostics
    assert (report.exit_code, diagnostic.rule.code, diagnostic.span.text) == (3, "not-portable", "csv")
    assert diagnostic.message.startswith("Row 1. ")
    assert preview_plan(plan, RunLog(), 10).diagnostics.count(diagnostic) == 1


def test_the_portability_setting_suppresses_a_difference(difference_pipeline_path):
    report = run_plan(
        analyze(Workspace(WorkspaceOptions(checks_portability=False)), difference_pipeline_path).plan, RunLog()
    )
    assert (report.exit_code, report.diagnostics) == (3, [])


def test_an_ignore_comment_suppresses_a_difference(difference_pipeline_path):
    difference_pipeline_path.write_text(
        difference_pipeline_path.read_text().replace("type: csv", "type: csv # clinker: ignore[not-portable]")
    )
    report = run_plan(analyze(Workspace(), difference_pipeline_path).plan, RunLog())
    assert (report.exit_code, report.diagnostics) == (3, [])


@pytest.mark.parametrize("function_name", ["min", "max"])
@pytest.mark.parametrize(
    ("first_value", "second_value", "group_by", "is_reported"),
    [
        ("1", '"a"', [], True),
        ("1", '"a"', ["id"], False),
        ("1.5", '"2.5".to_decimal()', [], True),
        ("#2024-03-05#", '"2024-01-05T01:00:00".to_datetime()', [], True),
        ("[2]", "[1]", [], True),
        ("true", "false", [], True),
        ('"NaN".to_float()', "1.5", [], True),
        ("1", "2.5", [], False),
        ("1", '"2.5".to_decimal()', [], False),
        ("null", '"a"', [], False),
    ],
)
def test_window_extrema_report_values_that_upstream_does_not_compare(
    tmp_path, function_name, first_value, second_value, group_by, is_reported
):
    window_cxl = f"emit extremum = $window.{function_name}(value)\nfilter false"
    report = run_pipeline(
        tmp_path,
        source("ids", "id:int", "1 2"),
        transform("mixed", "ids", f"emit value = [{first_value}, {second_value}][id - 1]"),
        transform("windowed", "mixed", window_cxl, analytic_window={"group_by": group_by}),
        sink("windowed"),
    ).report
    subjects = [diagnostic.payload for diagnostic in report.diagnostics]
    assert (report.exit_code, WINDOW_MIN_MAX_ORDERING in subjects) == (0, is_reported)


def test_a_run_prints_the_checker_warning_and_no_library_warning(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONWARNINGS", raising=False)
    nodes = [
        source("times", "text:string", "2024-03-05T01:02:03.120450"),
        transform("parsed", "times", 'emit text = text.to_datetime("%FT%T.%f").format_date("%T%.f")'),
        sink("parsed"),
    ]
    (tmp_path / "out").mkdir()
    entry_point = "from clinker_engine.cli.main import run_process; run_process()"
    command = [sys.executable, "-c", entry_point, "run", write_pipeline(tmp_path, nodes)]
    stderr = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "bad-date-format" in stderr
    assert "ChronoFormatWarning" not in stderr
    assert (tmp_path / "out/result.csv").read_text().split() == ["text", "01:02:03.000120450"]
