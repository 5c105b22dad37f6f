"""A run's output on standard error: its log, a progress bar, and an error or a summary."""

import os
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import click

from clinker_engine.analysis.diagnostic_postprocessing import get_deduplication_key
from clinker_engine.base.diagnostic_text import (
    escape_control_characters,
    format_location,
    format_path,
    render_diagnostic,
    render_message,
)
from clinker_engine.base.diagnostics import Diagnostic, Severity
from clinker_engine.base.span import Span
from clinker_engine.base.text_format import escape_to_single_line, format_count, format_table
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.pipeline.unsupported import find_ignored_settings, find_unsupported_uses
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import NodeMetrics, OutputFile, RunProgress, RunReport

MAX_PRINTED_DEAD_LETTERS = 5
MAX_PRINTED_FILES = 20
_PROGRESS_BAR_STEPS = 1000
_CLEAR_LINE_SEQUENCE = "\r\x1b[K"
_COLOR_BY_LEVEL = {"warn": "yellow", "error": "red"}
_SUMMARY_HEADINGS = ("node", "type", "in", "out", "filtered", "failed", "unread")


class RunConsole:
    def __init__(self, redact: Callable[[str], str], log_level: str, *, quiet: bool) -> None:
        self.log = RunLog(log_level, self._print_log_message)
        self._redact = redact
        self._format_location = cache(lambda span: f" ({format_location(span)})")  # A message may be logged per row.
        self._is_quiet = quiet
        self._start_time = time.monotonic()
        self._is_bar_visible = False
        self._printed_diagnostic_keys: set[Hashable] = set()

    def should_print(self, diagnostic: Diagnostic, min_severity: Severity = Severity.WARNING) -> bool:
        return diagnostic.is_error or (diagnostic.rule.severity <= min_severity and self.log.is_enabled("warn"))

    def print_diagnostics(self, diagnostics: Iterable[Diagnostic], min_severity: Severity = Severity.WARNING) -> None:
        """A diagnostic of the checker that the run reports again is printed once."""
        for diagnostic in diagnostics:
            if (
                self.should_print(diagnostic, min_severity)
                and get_deduplication_key(diagnostic) not in self._printed_diagnostic_keys
            ):
                self._printed_diagnostic_keys.add(get_deduplication_key(diagnostic))
                _print_to_stderr(
                    render_diagnostic(diagnostic._replace(message=escape_to_single_line(diagnostic.message))) + "\n"
                )

    def sanitize(self, text: str) -> str:
        return escape_control_characters(self._redact(text))

    def _sanitize_line(self, text: str) -> str:
        return escape_to_single_line(self._redact(text))

    def print_note(self, text: str) -> None:
        if not self._is_quiet:
            _print_to_stderr(text)

    def print_error(self, error: RunError, label: str = "error", severity: Severity = Severity.ERROR) -> None:
        label += f"[{error.code}]" if error.code else ""
        _print_to_stderr(render_message(label, self._sanitize_line(error.message), error.span, severity))
        if error.location:
            _print_to_stderr(f"  = at {self._sanitize_line(str(error.location))}")

    def _print_log_message(self, level: str, message: str, span: Span | None) -> None:
        label = click.style(level, fg=_COLOR_BY_LEVEL.get(level, "blue"))
        text = self._sanitize_line(message) + (self._sanitize_line(self._format_location(span)) if span else "")
        _print_to_stderr(f"{_CLEAR_LINE_SEQUENCE * self._is_bar_visible}{label}: {text}")

    @contextmanager
    def show_progress(self) -> Iterator[Callable[[RunProgress], None] | None]:
        """A progress bar of the input bytes read, only on a terminal."""
        if self._is_quiet or not (sys.stderr and sys.stderr.isatty()):
            yield None
            return

        def update_bar(progress: RunProgress) -> None:
            steps = _PROGRESS_BAR_STEPS * progress.bytes_read // max(progress.total_bytes, 1)
            bar.label = f"{progress.row_count:,} rows read"
            bar.update(max(steps - bar.pos, 1))
            self._is_bar_visible = True

        bar = click.progressbar(length=_PROGRESS_BAR_STEPS, file=sys.stderr, fill_char="=", empty_char=" ")
        try:
            yield update_bar
        finally:
            if self._is_bar_visible:
                bar.render_finish()
            self._is_bar_visible = False

    def print_dry_run_result(self, plan: ExecutionPlan) -> None:
        for notice in find_unsupported_uses(plan):
            self.print_note(render_message("note", notice.message, notice.span, Severity.INFORMATION))
        for notice in find_ignored_settings(plan):
            self.log.write("warn", notice.message, notice.span)
        self.print_validity_note(plan.settings.name, format_count(len(plan.stages), "node"))

    def print_validity_note(self, name: str, step_count_text: str) -> None:
        self.print_note(f"`{self._sanitize_line(name)}` is valid: {step_count_text}. Nothing was run.")

    def print_report(self, report: RunReport) -> None:
        self.print_diagnostics(report.diagnostics)
        if report.error:
            self.print_error(report.error)
            return
        if not self._is_quiet:
            self.print_dead_letter_errors(report.first_error_per_location)
        if discarded_count := report.dead_letter_count - sum(file.row_count for file in report.dead_letter_files):
            count_text = format_count(discarded_count, "dead letter")
            self.log.write("warn", f"{count_text} not kept: set `error_handling.dlq.path`.")
        self.print_summary(self.format_metrics(report.metrics), [*report.outputs, *report.dead_letter_files], "row")

    def print_summary(self, metrics_table: str, files: Sequence[OutputFile], row_noun: str) -> None:
        """The end of a successful pipeline or job: `metrics_table`, the files written, and the elapsed time."""
        self.print_note(metrics_table + "\n")
        for node_name, path, row_count in files[:MAX_PRINTED_FILES]:
            count_text = format_count(row_count, row_noun if node_name else "dead letter")
            self.print_note(f"Wrote {count_text} to {self._sanitize_line(format_path(path))}")
        if len(files) > MAX_PRINTED_FILES:
            self.print_note(f"Wrote {format_count(len(files) - MAX_PRINTED_FILES, 'more file')}")
        self.print_note(f"Done in {time.monotonic() - self._start_time:.2f} s.")

    def print_dead_letter_errors(self, errors: Sequence[RunError]) -> None:
        for error in errors[:MAX_PRINTED_DEAD_LETTERS]:
            self.print_error(error, "dead letter", Severity.WARNING)
            _print_to_stderr("")

    def format_metrics(self, all_metrics: Sequence[NodeMetrics]) -> str:
        rows = [
            _SUMMARY_HEADINGS,
            *(tuple(map(self.sanitize, row)) for metrics in all_metrics for row in _format_metric_rows(metrics)),
        ]
        join_statistics_lines = [
            f"\n{self._sanitize_line(f'{metrics.name}: {metrics.join_statistics.describe()}')}"
            for metrics in all_metrics
            if metrics.join_statistics
        ]
        return (
            format_table(rows, left_aligned_column_count=2)
            + "\n" * bool(join_statistics_lines)
            + "".join(join_statistics_lines)
        )


def _print_to_stderr(text: str) -> None:
    """If standard error is closed or full, the run continues and keeps its own exit code."""
    try:
        click.echo(text, err=True)
    except OSError:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), sys.stderr.fileno())


def _format_metric_rows(metrics: NodeMetrics) -> Iterator[tuple[str, ...]]:
    output_count = (
        metrics.input_count - metrics.failed_count - metrics.filtered_count
        if metrics.node_type == "sink"
        else metrics.output_counts.total()
    )
    other_counts = (
        f"{count:,}" if count else ""
        for count in (metrics.filtered_count, metrics.failed_count, metrics.unconsumed_row_count)
    )
    yield (metrics.name, metrics.node_type, f"{metrics.input_count:,}", f"{output_count:,}", *other_counts)
    for port, count in metrics.output_counts.items():
        if port:
            yield (f"  .{port}", "", "", f"{count:,}", "", "", "")
