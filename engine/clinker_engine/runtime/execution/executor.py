"""Executes a plan with injected readers, operators and observers. Runs, previews, tests and traces all use it."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from clinker_engine.pipeline.failure_groups import find_retracting_aggregates
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs
from clinker_engine.pipeline.unsupported import find_unsupported_uses_in_stage
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.error_handling.handler import FailureHandler
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.loop import BatchLoop
from clinker_engine.runtime.execution.operator import Operator, RunContext, SourceBlock, SourceReader
from clinker_engine.runtime.execution.retraction_trials import RetractionTrials
from clinker_engine.runtime.execution.schedule import find_ancestors, get_lookup_input_indexes, get_node_type
from clinker_engine.runtime.operators.source_metadata import read_source_with_metadata
from clinker_engine.runtime.report import NodeMetrics, RunReport
from clinker_engine.runtime.retraction import RetractionState

MIN_LOOKUP_ROW_LIMIT = 100_000
"""The minimum row limit for a source that feeds a combine's lookup input."""

type ReaderFactory = Callable[[PlanStage, RunContext], SourceReader]
type OperatorFactory = Callable[[PlanStage, RunContext], Operator]


class RunObserver:
    """Is notified of a run's events, on the loop's thread. A `RunError` that it raises is an error of the stage."""

    reads_columns = True
    """Whether it reads the columns of the rows that it is notified of."""

    def on_start(self, run: RunContext) -> None:
        """Called before any reader or operator is created, so it may configure `run`."""

    def on_block(self, source: PlanStage, block: SourceBlock) -> None:
        """`block` has been read and propagated."""

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        """`stage` has emitted `batch` on `port`. A sink that writes files emits nothing."""

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        """Rows have failed at `stage`, whether or not that stops the run."""

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        """The rows of `failure` are dead letters. Each dead letter is reported exactly once."""

    def on_error(self, stage: PlanStage, error: RunError) -> None:
        """`stage` cannot continue."""

    def on_finish(self, report: RunReport) -> None:
        """Called once at the end of `run_plan`, also after an error."""


class PlanExecutor:
    """With a `row_limit`, only that many rows of each source are read, or `MIN_LOOKUP_ROW_LIMIT` for a lookup input.

    With `continues_on_error`, an error stops only its stage, and failed rows and rate limits stop nothing.
    """

    def __init__(
        self,
        run: RunContext,
        create_reader: ReaderFactory,
        create_operator: OperatorFactory,
        observers: Sequence[RunObserver],
        *,
        row_limit: int | None = None,
        continues_on_error: bool = False,
    ) -> None:
        self._run = run
        self._observers = observers
        self._continues_on_error = continues_on_error
        self._source_configs = get_source_configs(run.plan)
        self._row_limit_by_source = {} if row_limit is None else _get_row_limits(run.plan, row_limit)
        for observer in observers:
            observer.on_start(run)
        self.failure_handler = FailureHandler(run, self._notify_dead_letters)
        self._create_operator = create_operator
        self._retraction_trials: RetractionTrials | None = None
        if aggregate_names := find_retracting_aggregates(run.plan):
            run.retraction = RetractionState(aggregate_names, run.origins, run.memory)
            self._retraction_trials = RetractionTrials(
                run, run.retraction, self.failure_handler.rejection_policy, self._report_failures, self.on_error
            )
        self.readers: dict[str, SourceReader] = {}
        self.operators: dict[str, Operator] = {}
        # Readers come first, since a sink with a file per source needs their origins.
        for stage in sorted(run.plan.stages, key=lambda stage: stage.name not in self._source_configs):
            try:
                self._start_stage(stage, create_reader, create_operator)
            except RunError as error:
                run.truncated_stages.add(stage.name)
                self.on_error(stage, error)

    def _start_stage(self, stage: PlanStage, create_reader: ReaderFactory, create_operator: OperatorFactory) -> None:
        is_previewed = self._continues_on_error and get_node_type(stage) != "sink"
        if is_previewed and (unsupported_use := next(find_unsupported_uses_in_stage(stage), None)):
            raise RunError(unsupported_use.message, unsupported_use.span, code="unsupported")
        if stage.name in self._source_configs:
            self.readers[stage.name] = create_reader(stage, self._run)
        else:
            self.operators[stage.name] = create_operator(stage, self._run)

    def execute(self) -> list[NodeMetrics]:
        wrapped_sinks = {
            stage.name: self.failure_handler.rejection_policy.wrap_sink(stage, self.operators[stage.name])
            for stage in self._run.plan.stages
            if get_node_type(stage) == "sink" and stage.name in self.operators
        }
        loop = BatchLoop(self._run, self.operators | wrapped_sinks, self)
        if self._retraction_trials:
            loop.process_sources(self._retraction_trials.deferred_stage_names)
            self._retraction_trials.run_trials(loop, self._create_trial_operator)
        loop.process_sources()
        if self._retraction_trials:
            self._retraction_trials.add_failures_to_metrics(loop.metrics)
        self.failure_handler.flush_deferred_failures()
        loop.flush_buffered_sink_rows()
        self.failure_handler.failure_rate_limits.check_after_last_row()
        self._raise_if_failure_rate_exceeded()
        return loop.metrics

    def _create_trial_operator(self, stage: PlanStage, run: RunContext) -> Operator:
        is_executed = stage.name in self.operators and get_node_type(stage) != "sink"
        return self._create_operator(stage, run) if is_executed else Operator()

    def read_blocks(self, source: PlanStage) -> Iterator[SourceBlock]:
        if not (reader := self.readers.get(source.name)):
            return
        failure_rate_limits = self.failure_handler.failure_rate_limits
        row_limit = self._row_limit_by_source.get(source.name)
        row_count = 0
        failure_rate_limits.check_pending_failures()
        self._raise_if_failure_rate_exceeded()
        # Reading one extra row shows whether the source has more.
        read_limit = None if row_limit is None else row_limit + 1
        for block in read_source_with_metadata(
            self._run.plan,
            source,
            self._source_configs[source.name],
            reader,
            read_limit,
            splits_at_first_failure=not self._continues_on_error,
        ):
            row_count += block.input_row_count
            if row_limit is not None and row_count > row_limit:
                self._run.truncated_stages.add(source.name)
                block = _truncate_block(block, row_limit)
            yield block
            failure_rate_limits.check_pending_failures(source.name, block.input_row_count)
            self._raise_if_failure_rate_exceeded()
            for observer in self._observers:
                observer.on_block(source, block)

    def _raise_if_failure_rate_exceeded(self) -> None:
        if (error := self.failure_handler.failure_rate_limits.error) and not self._continues_on_error:
            self.failure_handler.failure_rate_limits.report_early_stop_difference()
            raise error

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        for observer in self._observers:
            observer.on_output(stage, port, batch)

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        if self._retraction_trials:
            failures = self._retraction_trials.record_and_deduplicate_failures(stage, failures)
        if failures:
            self._report_failures(stage, failures)

    def _report_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        for observer in self._observers:
            observer.on_failures(stage, failures)
        if (error := self.failure_handler.handle_failures(stage, failures)) and not self._continues_on_error:
            raise error

    def _notify_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        for observer in self._observers:
            observer.on_dead_letters(stage, failure)

    def on_error(self, stage: PlanStage, error: RunError) -> None:
        self.failure_handler.report_exit_code_differences(stage, error)
        for observer in self._observers:
            observer.on_error(stage, error)
        if not self._continues_on_error:
            raise error


def _get_row_limits(plan: ExecutionPlan, row_limit: int) -> Mapping[str, int]:
    lookup_ports = (stage.inputs[index] for stage in plan.stages for index in get_lookup_input_indexes(stage))
    lookup_limits = dict.fromkeys(
        find_ancestors(plan, (port.node for port in lookup_ports if port)), max(row_limit, MIN_LOOKUP_ROW_LIMIT)
    )
    return {stage.name: row_limit for stage in plan.stages} | lookup_limits


def _truncate_block(block: SourceBlock, last_row_number: int) -> SourceBlock:
    failures = [
        failure.filter(failure.rows.get_column(ROW_NUMBER_COLUMN) <= last_row_number) for failure in block.failures
    ]
    return block._replace(
        batch=block.batch.filter(block.batch.get_column(ROW_NUMBER_COLUMN) <= last_row_number), failures=failures
    )
