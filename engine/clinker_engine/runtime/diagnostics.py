"""Warnings that only the data shows: differences from upstream, and coded warnings such as W367.

The collector of the current run is a context variable, like that of Python's `warnings`, so that a kernel or a reader
needs no reference to the run. Outside a run or a preview, reports are discarded.
"""

from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cached_property

from clinker_engine.analysis.diagnostic_postprocessing import is_suppressed, redact_diagnostic
from clinker_engine.base.compatibility import NOT_PORTABLE, Difference
from clinker_engine.base.diagnostics import Diagnostic, Fix, Rule
from clinker_engine.base.span import Span
from clinker_engine.pipeline.plan import ExecutionPlan

type _DiagnosticKey = tuple[str, int, int, str, Hashable]


class DiagnosticCollector:
    """Retains the first report of each rule, payload and location. It may be used from several threads."""

    def __init__(self, plan: ExecutionPlan) -> None:
        self._workspace = plan.workspace
        self._stages = plan.stages
        self._diagnostic_by_key: dict[_DiagnosticKey, Diagnostic] = {}
        self._is_suppressed_by_key: dict[tuple[Rule, Span, Hashable], bool] = {}

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """Redacted, and sorted by location."""
        keys = sorted(self._diagnostic_by_key, key=lambda key: (*key[:4], self._diagnostic_by_key[key].message))
        return [redact_diagnostic(self._workspace, self._diagnostic_by_key[key]) for key in keys]

    def is_reportable(self, rule: Rule, span: Span, payload: Hashable) -> bool:
        if (key := (rule, span, payload)) not in self._is_suppressed_by_key:
            self._is_suppressed_by_key[key] = self.is_report_suppressed(rule, span, payload)
        return (
            not self._is_suppressed_by_key[key]
            and _get_diagnostic_key(rule, span, payload) not in self._diagnostic_by_key
        )

    def is_report_suppressed(self, rule: Rule, span: Span, payload: Hashable) -> bool:
        return is_suppressed(self._workspace, rule, span) or self._is_reported_statically(span, payload)

    @cached_property
    def _static_difference_diagnostics(self) -> list[Diagnostic]:
        diagnostics = (*stage.checked_node.diagnostics for stage in self._stages)
        return [diagnostic for diagnostic in diagnostics if isinstance(diagnostic.payload, Difference)]

    def _is_reported_statically(self, span: Span, payload: Hashable) -> bool:
        """Whether the checker has reported the same difference within `span`."""
        return isinstance(payload, Difference) and any(
            diagnostic.payload is payload
            and diagnostic.span.file is span.file
            and span.contains_offset(diagnostic.span.start)
            for diagnostic in self._static_difference_diagnostics
        )

    def add(self, diagnostic: Diagnostic) -> None:
        rule, span, payload = diagnostic.rule, diagnostic.span, diagnostic.payload
        if self.is_reportable(rule, span, payload):
            self._diagnostic_by_key.setdefault(_get_diagnostic_key(rule, span, payload), diagnostic)

    @property
    def unredacted_diagnostics(self) -> list[Diagnostic]:
        """In order of report, so that a later preview can repeat them without running the stage."""
        return list(self._diagnostic_by_key.values())

    def activate(self) -> AbstractContextManager[object]:
        """Make this the collector of the current context."""
        return _current_collector.set(self)

    def is_reusable_in(self, plan: ExecutionPlan) -> bool:
        """Whether every report that was suppressed, and so not retained, is suppressed in `plan` too."""
        new_collector = DiagnosticCollector(plan)
        return all(
            new_collector.is_report_suppressed(*key)
            for key, was_suppressed in self._is_suppressed_by_key.items()
            if was_suppressed
        )


def _get_diagnostic_key(rule: Rule, span: Span, payload: Hashable) -> _DiagnosticKey:
    return str(span.path), span.start, span.end, rule.code, payload


_current_collector: ContextVar[DiagnosticCollector | None] = ContextVar("collector", default=None)


@contextmanager
def collect_diagnostics(plan: ExecutionPlan) -> Iterator[DiagnosticCollector]:
    collector = DiagnosticCollector(plan)
    with collector.activate():
        yield collector


def report_warning(diagnostic: Diagnostic) -> None:
    """Report a warning once per rule, span and `payload`, unless a `# clinker: ignore` comment suppresses it."""
    if collector := _current_collector.get():
        collector.add(diagnostic)


def report_difference(difference: Difference, span: Span, *fixes: Fix, detail: str = "") -> None:
    """Report `not-portable` once per difference and span. `detail` is a sentence that names the file, row or value."""
    report_warning(difference.create_diagnostic(span, *fixes, detail=detail))


def is_difference_reportable(difference: Difference, span: Span) -> bool:
    """Whether `report_difference` would have an effect. Call it first where detection scans the data."""
    collector = _current_collector.get()
    return collector is not None and collector.is_reportable(NOT_PORTABLE, span, difference)
