"""Runs a plan from its first row to the commit of its outputs."""

import traceback
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from polars.exceptions import PanicException

from clinker_engine.base.rules import INTERNAL_ERROR
from clinker_engine.base.span import Span
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.unsupported import find_ignored_settings, find_unsupported_uses
from clinker_engine.runtime.diagnostics import collect_diagnostics
from clinker_engine.runtime.error_handling.dead_letters import DeadLetterFiles
from clinker_engine.runtime.error_handling.failures import Failure, create_error_from_first_failure
from clinker_engine.runtime.errors import RunCancelledError, RunError
from clinker_engine.runtime.execution.executor import OperatorFactory, PlanExecutor, ReaderFactory, RunObserver
from clinker_engine.runtime.execution.operator import RunContext, SourceBlock, generate_uuid
from clinker_engine.runtime.execution.registry import create_dry_run_operator, create_operator
from clinker_engine.runtime.execution.schedule import get_node_type
from clinker_engine.runtime.io.outputs import StagedOutputs
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.operators.sink import SinkOperator
from clinker_engine.runtime.operators.source import SourceOperator
from clinker_engine.runtime.report import OutputFile, RunProgress, RunReport
from clinker_engine.runtime.secrets import mask_secrets_in_failed_rows
from clinker_engine.runtime.spill import MemoryBudget
from clinker_engine.runtime.spill.file import create_spill_store

DEFAULT_MEMORY_LIMIT = 512 * 1024**2
MIN_MEMORY_LIMIT = 8 * 1024**2
"""A lower limit would save no measurable memory, and make a run very slow."""


class RunOptions(NamedTuple):
    memory_limit: int | None = None
    """In bytes. Overrides `pipeline.memory.limit`."""
    batch_id: str | None = None
    force_overwrite: bool = False
    on_commit: Callable[[], None] | None = None
    """Called when the run can no longer be cancelled."""
    is_dry_run: bool = False
    """Write no file. Each sink instead emits its rows on its main port, with its output columns but unsorted."""
    row_limit: int | None = None
    """As in `PlanExecutor`."""
    fixed_time: datetime | None = None
    """The value of `now` and of the run's start time, instead of the clock."""
    generate_id: Callable[[], str] = generate_uuid
    create_reader: ReaderFactory = SourceOperator
    create_operator: OperatorFactory | None = None
    """Replaces `create_operator`, or `create_dry_run_operator` in a dry run."""
    observers: Sequence[RunObserver] = ()
    replaced_stages: frozenset[str] = frozenset()
    """The stages that the factories replace, which may therefore use unsupported features."""
    may_use_network: bool = False


def run_plan(
    plan: ExecutionPlan,
    log: RunLog,
    options: RunOptions | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
) -> RunReport:
    """Run the plan of a pipeline that has no errors. A `KeyboardInterrupt` cancels the run, and is reported."""
    with collect_diagnostics(plan) as collector:
        report = _execute_plan(plan, log, options or RunOptions(), on_progress)
    report.diagnostics = collector.diagnostics
    for observer in options.observers if options else ():
        observer.on_finish(report)
    return report


def _execute_plan(
    plan: ExecutionPlan, log: RunLog, options: RunOptions, on_progress: Callable[[RunProgress], None] | None
) -> RunReport:
    memory_limit = max(options.memory_limit or plan.settings.memory.limit or DEFAULT_MEMORY_LIMIT, MIN_MEMORY_LIMIT)
    try:
        executed_stages = [stage for stage in plan.stages if stage.name not in options.replaced_stages]
        if unsupported_use := next(find_unsupported_uses(plan._replace(stages=executed_stages)), None):
            raise RunError(unsupported_use.message, unsupported_use.span, code="unsupported")
        for ignored_setting in find_ignored_settings(plan):
            log.write("warn", ignored_setting.message, ignored_setting.span)
        with create_confined_outputs(plan, log) as outputs:
            memory = MemoryBudget(memory_limit)
            if not options.is_dry_run:
                memory.spill_store = create_spill_store(plan)
            run = RunContext(
                plan, log, memory, outputs, options.force_overwrite, options.fixed_time, options.generate_id
            )
            run.observers_read_columns = bool(options.is_dry_run or options.create_operator) or any(
                observer.reads_columns for observer in options.observers
            )
            run.may_use_network = options.may_use_network
            run.batch_id = options.batch_id or run.batch_id
            return _Runner(run, options, on_progress).run()
    except RunError as error:
        return RunReport(error)
    except KeyboardInterrupt:
        return RunReport(RunCancelledError())
    except (Exception, PanicException) as error:
        for line in traceback.format_exc().splitlines():
            log.write("debug", line)
        message = f"Internal error, and nothing was written: {error!r}. `--log-level debug` prints the traceback."
        return RunReport(RunError(message, code=INTERNAL_ERROR.code))


def create_confined_outputs(plan: ExecutionPlan, log: RunLog | None = None) -> StagedOutputs:
    outputs = StagedOutputs(None if plan.workspace.options.allow_absolute_paths else plan.workspace_root, log)
    outputs.protect_inputs(plan.workspace.get_loaded_paths())
    return outputs


def _format_dead_letter_stage_label(stage: PlanStage) -> str:
    """The default `_cxl_dlq_stage`. In a composition, upstream qualifies only a transform or a combine by its call."""
    match node_type := get_node_type(stage):
        case "source":
            return node_type
        case "transform" | "combine":
            return f"{node_type}:{stage.name}"
    return f"{node_type}:{stage.checked_node.node.name}"


class _Runner(RunObserver):
    """Builds the report, writes the dead letters and commits the outputs."""

    def __init__(self, run: RunContext, options: RunOptions, on_progress: Callable[[RunProgress], None] | None) -> None:
        self._run = run
        self._options = options
        self._on_progress = on_progress
        self._report = RunReport()
        self._failure_locations: set[tuple[str, Span | None]] = set()
        dead_letter_settings = run.plan.error_handling.dlq
        self._dead_letter_files = (
            DeadLetterFiles(dead_letter_settings, run) if dead_letter_settings and not options.is_dry_run else None
        )
        operator_factory = options.create_operator or (
            create_dry_run_operator if options.is_dry_run else create_operator
        )
        self._executor = PlanExecutor(
            run, options.create_reader, operator_factory, [self, *options.observers], row_limit=options.row_limit
        )
        self._progress = RunProgress(0, 0, sum(reader.total_bytes for reader in self._executor.readers.values()))

    def run(self) -> RunReport:
        report = self._report
        report.metrics = self._executor.execute()
        report.dead_letter_files = list(self._dead_letter_files.write()) if self._dead_letter_files else []
        self._run.outputs.commit(self._options.on_commit)
        for name, operator in self._executor.operators.items():
            if isinstance(operator, SinkOperator):
                report.outputs += (
                    OutputFile(name, path, row_count) for path, row_count in operator.output_paths_and_row_counts
                )
        return report

    def on_block(self, source: PlanStage, block: SourceBlock) -> None:
        row_count, bytes_read, total_bytes = self._progress
        self._progress = RunProgress(row_count + block.input_row_count, bytes_read + block.byte_count, total_bytes)
        if self._on_progress:
            self._on_progress(self._progress)

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        self._report.dead_letter_count += failure.rows.height
        if dead_letter_files := self._dead_letter_files:
            failure = failure._replace(rows=mask_secrets_in_failed_rows(self._run.secrets, stage, failure.rows))
            has_derived_rows = self._executor.failure_handler.rejection_policy.has_derived_input_rows(
                stage, is_trigger=failure.is_trigger
            )
            dead_letter_files.add(
                failure,
                stage.name,
                failure.stage_label or _format_dead_letter_stage_label(stage),
                has_derived_rows=has_derived_rows,
            )
        if failure.is_trigger and (stage.name, failure.span) not in self._failure_locations:
            self._failure_locations.add((stage.name, failure.span))
            self._report.first_error_per_location.append(
                create_error_from_first_failure([failure], self._run.origins, RunError)
            )
