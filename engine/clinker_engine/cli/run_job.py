"""`clinker run` for an action job."""

import sys
from pathlib import Path

import click
import msgspec

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.job_outline import explain_job
from clinker_engine.analysis.result import OverlaySelection
from clinker_engine.base.diagnostic_text import escape_control_characters
from clinker_engine.base.diagnostics import Diagnostic, Severity, format_names
from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.text_format import format_count, format_table
from clinker_engine.base.workspace import Workspace
from clinker_engine.cli.run_console import RunConsole
from clinker_engine.cli.run_signals import ignore_cancellation_signals
from clinker_engine.jobs.connectors import FileOutput, PrintOutput
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.lua.code import parse_lua
from clinker_engine.jobs.secret_fields import find_step_secrets
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.jobs import runner
from clinker_engine.runtime.jobs.action_runner import StepMetrics
from clinker_engine.runtime.jobs.events import json_encoder
from clinker_engine.runtime.jobs.inputs import STANDARD_INPUT_PATH
from clinker_engine.runtime.jobs.runner import JobReport
from clinker_engine.runtime.jobs.session import EventQuery, JobRunOptions
from clinker_engine.runtime.jobs.trace_json import trace_to_json
from clinker_engine.runtime.jobs.trace_text import format_trace

DEFAULT_TRACE_ROW_LIMIT = 100
DEFAULT_FILTERED_TRACE_ROW_LIMIT = 10
_SUMMARY_HEADINGS = ("step", "in", "out", "dropped", "dead letters", "warnings")


def run_job(
    workspace: Workspace,
    path: Path,
    *,
    input_path: str | None,
    context_assignments: tuple[str, ...],
    is_trace: bool,
    where_condition: str | None,
    step_label: str | None,
    output_format: str | None,
    dry_run: bool,
    requested_row_limit: int | None,
    explain_format: str | None,
    quiet: bool,
    log_level: str = "info",
) -> int:
    console = RunConsole(workspace.environment.redact, log_level, quiet=quiet)
    analysis = analyze(
        workspace, path, OverlaySelection(job_context_values=tuple(map(_parse_context_assignment, context_assignments)))
    )
    job, is_check_only = analysis.value, bool(explain_format) or (dry_run and not requested_row_limit and not is_trace)
    row_limit = requested_row_limit or (
        DEFAULT_FILTERED_TRACE_ROW_LIMIT if where_condition else DEFAULT_TRACE_ROW_LIMIT if is_trace else None
    )
    if not analysis.is_valid or not isinstance(job, CheckedJob):
        console.print_diagnostics(analysis.diagnostics)
        return ExitCode.VALIDATION_ERROR
    blocking_diagnostics = job.get_run_blockers(
        uses_declared_input=input_path is None, uses_declared_output=row_limit is None
    )
    if is_check_only:  # A run stops at the first of these itself, and a trace needs none of them.
        blocking_diagnostics += job.find_unset_variables()
    blocking_spans = {diagnostic.span for diagnostic in blocking_diagnostics}
    console.print_diagnostics(
        diagnostic for diagnostic in analysis.diagnostics if diagnostic.span not in blocking_spans
    )
    for diagnostic in blocking_diagnostics:
        severity = Severity.WARNING if is_check_only else Severity.ERROR
        console.print_error(
            RunError(diagnostic.message, diagnostic.span, code=diagnostic.rule.code), severity.name.lower(), severity
        )
    if is_check_only:
        return _print_plan_or_validity(job, explain_format, console)
    if blocking_diagnostics:
        return ExitCode.VALIDATION_ERROR
    _warn_about_unused_context_keys(job, context_assignments, console)
    query = _parse_query(job, where_condition, step_label)
    may_call_models = row_limit is None or _confirm_model_calls(job, input_path)
    options = JobRunOptions(
        input_path, row_limit, may_call_models, on_commit=ignore_cancellation_signals, trace_query=query
    )
    with console.show_progress() as on_progress:
        # A progress bar would be interleaved with the printed events.
        shows_progress_bar = row_limit is None and not isinstance(job.record.output or PrintOutput(), PrintOutput)
        report = runner.run_job(
            job, console.log, options._replace(on_progress=on_progress if shows_progress_bar else None)
        )
    if output_format == "json":
        click.echo(
            workspace.environment.redact(msgspec.json.format(json_encoder.encode(trace_to_json(job, report))).decode())
        )
    elif query and not report.trace_entries_by_label.get("input"):
        console.print_note("No event was selected.")
    elif is_trace:
        click.echo(format_trace(report, workspace.environment.redact))
    elif row_limit:
        click.echo(console.sanitize(report.trace_output_text), nl=False)
    if report.error:
        console.print_error(report.error)
    elif row_limit is None:
        _print_summary(job, report, console)
    return report.exit_code if row_limit is None or report.error else ExitCode.SUCCESS


def _parse_context_assignment(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not (key and separator):
        raise click.UsageError(f"--set takes KEY=VALUE, but was given `{key}`.")
    return key, value


def _parse_query(job: CheckedJob, where_condition: str | None, step_label: str | None) -> EventQuery | None:
    step_labels = list(dict.fromkeys(["input", *job.step_labels, "output"]))
    if step_label and step_label not in step_labels:
        raise click.UsageError(f"--node takes one of the job's steps: {format_names(step_labels)}.")
    if not (where_condition or step_label):
        return None
    diagnostics: list[Diagnostic] = []
    code = parse_lua(Fragment(where_condition or "true", job.record.diagnostic_span), diagnostics, is_block=False)
    diagnostics += code.check_function_calls(job.lua_global_names) if code else ()
    if diagnostics or not code:
        raise click.UsageError(f"For a job, --where takes a Lua condition. {diagnostics[0].message}")
    return EventQuery(code, step_label)


def _print_plan_or_validity(job: CheckedJob, explain_format: str | None, console: RunConsole) -> int:
    if explain_format:
        click.echo(explain_job(job, explain_format))
    else:
        console.print_validity_note(job.name, format_count(len(job.record.actions), "action"))
    return ExitCode.SUCCESS


def _warn_about_unused_context_keys(job: CheckedJob, context_assignments: tuple[str, ...], console: RunConsole) -> None:
    if unused_keys := [
        key for key, _ in map(_parse_context_assignment, context_assignments) if key not in job.context.used_keys
    ]:
        console.log.write("warn", f"The job does not use {format_names(unused_keys)}, so `--set` has no effect on it.")


def _confirm_model_calls(job: CheckedJob, input_path: str | None) -> bool:
    if not job.all_model_settings or input_path == STANDARD_INPUT_PATH or not (sys.stdin and sys.stdin.isatty()):
        return False
    return click.confirm(
        f"This trace would send events to {escape_control_characters(', '.join(job.get_model_hosts()))}. Send them?",
        err=True,
    )


def _print_summary(job: CheckedJob, report: JobReport, console: RunConsole) -> None:
    rows = [_SUMMARY_HEADINGS, *map(_format_metrics_row, report.step_metrics)]
    output, files = job.record.output, report.outputs
    if isinstance(output, FileOutput) and find_step_secrets(job)[output].uses_secret:
        files = [file._replace(path=job.output_directory / output.path.fragment.text) for file in files]
    console.print_summary(format_table(rows, left_aligned_column_count=1), [*report.dead_letter_files, *files], "line")


def _format_metrics_row(metrics: StepMetrics) -> tuple[str, ...]:
    counts_hidden_if_zero = (metrics.dropped_count, metrics.dead_letter_count, metrics.warning_count)
    return (
        *(metrics.label, f"{metrics.input_count:,}", f"{metrics.output_count:,}"),
        *(f"{count:,}" if count else "" for count in counts_hidden_if_zero),
    )
