"""Applies a pipeline's `error_handling` to failed rows, in the same way for a run and a preview."""

from collections.abc import Callable, Sequence

from clinker_engine.base.span import Span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline import error_differences
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.error_handling.correlation_policy import CorrelationPolicy
from clinker_engine.runtime.error_handling.document_policy import DocumentPolicy
from clinker_engine.runtime.error_handling.failure_rate_limits import FailureRateLimits
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory, create_error_from_first_failure
from clinker_engine.runtime.error_handling.rejection import GroupRejectionPolicy, RejectionPolicy
from clinker_engine.runtime.errors import EvaluationError, ExitCode, InputOutputError, RunError
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import get_node_type
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.values.decimals import get_bounds, make_int128

_NON_FATAL_CATEGORIES = {
    FailureCategory.LATE_RECORD,
    FailureCategory.MUTATION_CONFLICT,
    FailureCategory.GROUP_SIZE_EXCEEDED,
}
_CODES_THAT_EXIT_1_UPSTREAM = ("E319", "E325")
_NANOSECONDS_PER_SECOND = make_int128(10**9)


def find_fatal_error(
    plan: ExecutionPlan, node_type: str, failures: Sequence[Failure], origins: OriginTable
) -> RunError | None:
    """The error that these failures of one kind of node stop a run with, unless they all become dead letters."""
    error_handling = plan.error_handling
    fatal_failures = [
        failure for failure in failures if failure.is_trigger and failure.category not in _NON_FATAL_CATEGORIES
    ]
    if not fatal_failures or (error_handling.strategy == "continue" and (error_handling.dlq or node_type != "source")):
        return None
    earliest_failure = min(
        fatal_failures, key=lambda failure: get_bounds(failure.rows.get_column(ROW_NUMBER_COLUMN))[0]
    )
    is_io_error = node_type in ("source", "sink") and earliest_failure.category is not FailureCategory.EXPANSION_LIMIT
    error = create_error_from_first_failure(
        [earliest_failure], origins, InputOutputError if is_io_error else EvaluationError
    )
    if error_handling.strategy == "continue":
        error.message += (
            " To write failed rows to a dead-letter file and continue, add a `dlq` block to `error_handling`."
        )
        report_difference(error_differences.LIMIT_EXIT_CODE_MISMATCH, error_handling.strategy.span)
    return error


class FailureHandler:
    """Turns failures into dead letters, which it counts toward the rate limits and passes to `on_dead_letters`."""

    def __init__(self, run: RunContext, on_dead_letters: Callable[[PlanStage, Failure], None] | None = None) -> None:
        self._run = run
        self._on_dead_letters = on_dead_letters
        self.rejection_policy = _create_rejection_policy(run)
        self._seen_exit_codes: set[ExitCode] = set()
        self.failure_rate_limits = FailureRateLimits(run.plan, run.origins)

    def handle_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> RunError | None:
        """Returns the error that stops a run, if the strategy makes one of `failures` fatal."""
        node_type = get_node_type(stage)
        if error := find_fatal_error(self._run.plan, node_type, failures, self._run.origins):
            self.report_exit_code_differences(stage, error)
            return error
        for failure in failures:
            if node_type == "source" and failure.category is FailureCategory.TYPE_COERCION:
                self.failure_rate_limits.record_failures(stage, failure.rows, is_bad_cell=True)
        for failure in self.rejection_policy.record_failures(stage, failures):
            self._emit_dead_letters(stage, failure)
        return None

    def report_exit_code_differences(self, stage: PlanStage, error: RunError) -> None:
        """Report it if upstream has another exit code for `error`. Only a preview gets here more than once."""
        span, error_handling = error.span or stage.checked_node.node.name.span, self._run.plan.error_handling
        if error.code in _CODES_THAT_EXIT_1_UPSTREAM:
            report_difference(error_differences.LIMIT_EXIT_CODE_MISMATCH, span)
        elif stage.checked_node.scope.caller_files and isinstance(error, EvaluationError):
            report_difference(error_differences.ERROR_IN_COMPOSITION, span)
        elif get_node_type(stage) == "source" and error_handling.strategy == "continue" and not error_handling.dlq:
            # An earlier bad cell in the same block would have stopped upstream first.
            report_difference(error_differences.LIMIT_EXIT_CODE_MISMATCH, error_handling.strategy.span)
        self._seen_exit_codes.add(error.exit_code)
        if self._seen_exit_codes >= {ExitCode.EVALUATION_ERROR, ExitCode.IO_ERROR}:
            self._seen_exit_codes.clear()
            report_difference(error_differences.FAIL_FAST_ERROR_ORDER, span)

    def flush_deferred_failures(self) -> None:
        for stage, failure in self.rejection_policy.drain_deferred_failures():
            self._emit_dead_letters(stage, failure)

    def _emit_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        rejects_whole_groups = isinstance(self.rejection_policy, GroupRejectionPolicy)
        self.failure_rate_limits.record_failures(
            None if self.rejection_policy.defers_rate_counting(stage, failure) else stage, failure.rows
        )
        if rejects_whole_groups and failure.category is FailureCategory.MULTI_VALUE_JOIN_COLLISION and failure.span:
            report_difference(error_differences.DELIMITER_COLLISION_IN_GROUP, failure.span)
        error_handling = self._run.plan.error_handling
        if (
            (dead_letter_settings := error_handling.dlq)
            and dead_letter_settings.include_source_row
            and (dead_letter_settings.path or dead_letter_settings.per_source)
        ):
            _report_dead_letter_differences(failure.rows, error_handling.get_key_span("dlq"))
        if self._on_dead_letters:
            self._on_dead_letters(stage, failure)


def _create_rejection_policy(run: RunContext) -> RejectionPolicy:
    source_configs = get_source_configs(run.plan).values()
    if any(config.dlq_granularity == "document" for config in source_configs):
        return DocumentPolicy(run)
    edges = (*stage.checked_node.outputs.values() for stage in run.plan.stages)
    return CorrelationPolicy(run) if any(edge.correlation_keys for edge in edges) else RejectionPolicy(run)


def _report_dead_letter_differences(rows: Batch, span: Span) -> None:
    for name, column in rows.get_columns(rows.declared_names).items():
        for kind, kind_column in values.split_by_kind(column).items():
            detail = f"A dead letter has such a value in `{name}`."
            if kind in (Kind.ARRAY, Kind.MAP) and kind_column.is_not_null().any():
                report_difference(error_differences.DEAD_LETTER_COLLECTIONS, span, detail=detail)
            elif (
                kind is Kind.DATE_TIME
                and is_difference_reportable(error_differences.DEAD_LETTER_FRACTIONAL_SECONDS, span)
                and (kind_column % _NANOSECONDS_PER_SECOND != make_int128(0)).any()
            ):
                report_difference(error_differences.DEAD_LETTER_FRACTIONAL_SECONDS, span, detail=detail)
