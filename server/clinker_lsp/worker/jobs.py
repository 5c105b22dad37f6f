"""The worker's tasks for an action job: a run, and the trace behind `clinker.preview`."""

import os
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

import click

from clinker_engine.analysis.preview_rules import PREVIEW_STOPS, SAMPLE_ROWS_FAIL
from clinker_engine.base.span import Span
from clinker_engine.jobs.effects import ANY_TYPE, get_json_type
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.jobs.events import Event, to_text
from clinker_engine.runtime.jobs.runner import JobReport, run_job
from clinker_engine.runtime.jobs.session import JobRunOptions
from clinker_engine.runtime.jobs.trace import TraceEntry, summarize_changes
from clinker_engine.runtime.jobs.trace_text import format_trace
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import OutputFile, RunProgress
from clinker_lsp.features.preview.results import (
    JobTrace,
    PreviewColumn,
    PreviewFailure,
    PreviewTable,
    create_unavailable_table,
)
from clinker_lsp.features.preview.serialized_diagnostics import serialize_diagnostic
from clinker_lsp.features.run_results import format_check_result
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.requests import JobTraceRequest

MAX_DISPLAYED_FAILURES = 100
_STUCK_WORKER_EXIT_DELAY_SECONDS = 0.5


def run_job_for_editor(job: CheckedJob, on_progress: Callable[[RunProgress], None]) -> JobReport:
    """The job's standard output goes to a temporary file, which is reported as its output."""
    for diagnostic in job.get_run_blockers(uses_declared_input=True, uses_declared_output=True):
        return JobReport(error=RunError(diagnostic.message, diagnostic.span))
    warning_by_span: dict[Span | None, RunError] = {}

    def record_warning(_level: str, message: str, span: Span | None) -> None:
        warning_by_span.setdefault(span, RunError(message, span))

    with tempfile.NamedTemporaryFile(prefix="clinker-printed-", suffix=".txt", delete=False) as stdout_file:
        report = run_job(
            job, RunLog("info", record_warning), JobRunOptions(print_stream=stdout_file.file, on_progress=on_progress)
        )
    if os.path.getsize(stdout_file.name) and not report.error:
        report.outputs.append(OutputFile("output", Path(stdout_file.name), report.step_metrics[-1].output_count))
    else:
        os.unlink(stdout_file.name)
    report.first_error_per_location = list(warning_by_span.values())
    return report


def trace_job(context: TaskContext, request: JobTraceRequest) -> JobTrace:
    analysis = context.analyze_file()
    if not analysis.is_valid or not isinstance(job := analysis.value, CheckedJob):
        return _create_unavailable_trace(request, format_check_result(analysis))
    for diagnostic in job.get_run_blockers(uses_declared_input=True, uses_declared_output=False):
        return _create_unavailable_trace(request, diagnostic.message)
    report = run_job(
        job, RunLog(), JobRunOptions(trace_limit=request.event_limit, may_call_models=request.may_call_models)
    )
    if report.has_stuck_thread:
        # Only exiting the process stops the Lua script. The server starts a new worker on demand.
        threading.Timer(_STUCK_WORKER_EXIT_DELAY_SECONDS, os._exit, [1]).start()
    return JobTrace(
        tables_by_node={
            step_label: _build_trace_table(context, request, job, report, step_label)
            for step_label in request.requested_step_labels
        },
        input_paths=sorted(
            {str(path) for input_path in report.input_paths for path in (input_path, input_path.parent)}
        ),
    )


def _create_unavailable_trace(request: JobTraceRequest, message: str) -> JobTrace:
    tables_by_node = {
        step_label: create_unavailable_table(step_label, request.all_step_labels, message)
        for step_label in request.requested_step_labels
    }
    return JobTrace(tables_by_node=tables_by_node, input_paths=[])


def _build_trace_table(
    context: TaskContext, request: JobTraceRequest, job: CheckedJob, report: JobReport, step_label: str
) -> PreviewTable:
    node_choices = request.all_step_labels
    event_limit = request.event_limit
    redact = context.workspace.environment.redact
    if step_label not in report.trace_entries_by_label:
        return create_unavailable_table(step_label, node_choices, redact(str(report.error)))
    trace_entries = report.trace_entries_by_label[step_label]
    span = job.steps[job.step_labels.index(step_label)].diagnostic_span
    events = [event for trace_entry in trace_entries for event in trace_entry.output_events][:event_limit]
    columns = _build_preview_columns(events, trace_entries if step_label != "input" else [])
    rows = [[event.get(column["name"]) for column in columns] for event in events]
    step_metrics = next(step_metrics for step_metrics in report.step_metrics if step_metrics.label == step_label)
    failures = [
        _build_preview_failure(event_number, trace_entry, span)
        for event_number, trace_entry in enumerate(trace_entries, 1)
        if trace_entry.error_message
    ]
    if error := report.error:
        stop_diagnostic = PREVIEW_STOPS.create_diagnostic(error.span or span, redact(error.message))
        failures.insert(0, PreviewFailure(row_number=None, diagnostic=serialize_diagnostic(stop_diagnostic), cells={}))
    return PreviewTable(
        node=step_label,
        choices=node_choices,
        summary=f"{step_metrics.input_count:,} in, {step_metrics.output_count:,} out" + " (sample)" * report.is_sampled,
        available=True,
        columns=columns,
        rows=rows,
        cells=[[None if value is None else to_text(value) for value in row] for row in rows],
        failures=failures[:MAX_DISPLAYED_FAILURES],
        sampled=report.is_sampled,
        trace=click.unstyle(format_trace(report, redact)) + (f"\nStopped: {redact(error.message)}" if error else ""),
    )


def _build_preview_columns(events: list[Event], trace_entries: list[TraceEntry]) -> list[PreviewColumn]:
    types_by_field: dict[str, set[str]] = {}
    for event in events:
        for name, value in event.items():
            types_by_field.setdefault(name, set()).add(get_json_type(value))
    change_kind_by_field = {change.field_name: change.kind for change, _ in summarize_changes(trace_entries)}
    changed_top_level_names = {field.partition(".")[0] for field in change_kind_by_field}

    def build_column(name: str, type_names: set[str]) -> PreviewColumn:
        change = (
            "new"
            if change_kind_by_field.get(name) == "added"
            else "changed"
            if name in change_kind_by_field or name in changed_top_level_names
            else None
        )
        return PreviewColumn(name=name, type=type_names.pop() if len(type_names) == 1 else ANY_TYPE, change=change)

    return [build_column(name, type_names - {"null"} or type_names) for name, type_names in types_by_field.items()]


def _build_preview_failure(event_number: int, trace_entry: TraceEntry, span: Span) -> PreviewFailure:
    serialized_diagnostic = serialize_diagnostic(
        SAMPLE_ROWS_FAIL.create_diagnostic(span, f"{trace_entry.location}: {trace_entry.error_message}")
    )
    return PreviewFailure(
        row_number=event_number,
        diagnostic=serialized_diagnostic,
        cells={name: to_text(value) for name, value in trace_entry.input_event.items()},
    )
