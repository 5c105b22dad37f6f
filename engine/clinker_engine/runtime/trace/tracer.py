"""The entry points of tracing. Neither writes a file."""

from collections.abc import Callable
from datetime import datetime

import polars as pl

from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import Operator, RunContext
from clinker_engine.runtime.execution.registry import create_dry_run_operator
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.operators.dry_run_sink import SortedDryRunSinkOperator
from clinker_engine.runtime.provenance import ROW_ID_COLUMN, Provenance
from clinker_engine.runtime.report import RunProgress
from clinker_engine.runtime.runner import RunOptions, run_plan
from clinker_engine.runtime.trace.lineage import LineageRecorder, restrict_plan
from clinker_engine.runtime.trace.model import RowTrace, TraceQuery, TraceResult
from clinker_engine.runtime.trace.recorder import TraceRecorder
from clinker_engine.runtime.trace.selection import SelectionCompleteError, resolve_selection_points
from clinker_engine.runtime.trace.source_cache import SourceCache
from clinker_engine.runtime.trace.steps import build_steps

MAX_REQUIRED_SOURCE_ROWS = 1000


def trace_rows(
    plan: ExecutionPlan,
    log: RunLog,
    query: TraceQuery,
    options: RunOptions | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
) -> TraceResult:
    """Trace the rows that `query` selects. Raises `RunError` if the query is invalid.

    Rows that are selected at a source take one pass over the input. For a later node, a first pass over the stages
    before it finds the source rows.
    """
    options = options or RunOptions()
    # Both passes must see the same `now`.
    options = options._replace(fixed_time=options.fixed_time or datetime.now().astimezone())
    point_by_port, ancestor_row_ids, untraced_row_count = resolve_selection_points(plan, query), None, 0
    ancestor_stage_names = set()
    if any(point.stage.inputs for point in point_by_port.values()):
        lineage_recorder = LineageRecorder(point_by_port, query)
        partial_plan = restrict_plan(plan, [port.node for port in point_by_port])
        cache = SourceCache(plan, log, options.create_reader)
        first_pass_options = options._replace(create_reader=cache.create_first_pass_reader)
        error = _dry_run_with_observer(partial_plan, RunLog(), lineage_recorder, first_pass_options, on_progress)
        options = options._replace(create_reader=cache.create_second_pass_reader)
        ancestor_row_ids, source_row_ids = lineage_recorder.find_ancestor_and_source_row_ids()
        ancestor_stage_names = {stage.name for stage in partial_plan.stages}
        if not len(source_row_ids):
            return TraceResult([], error)
        traced_row_ids = tuple(source_row_ids.head(max(query.row_limit, query.source_row_limit)))
        query = TraceQuery(row_limit=len(traced_row_ids), row_ids=traced_row_ids)
        untraced_row_count = len(source_row_ids) - len(traced_row_ids)
        point_by_port = resolve_selection_points(plan, query)
    recorder = TraceRecorder(point_by_port, query, ancestor_row_ids, ancestor_stage_names)
    error = _dry_run_with_observer(plan, log, recorder, options, on_progress)
    row_traces = [
        RowTrace(
            str(location.origin.source_name),
            location.row_number,
            plan.workspace.environment.redact(location.origin.display_path),
            location.line_number,
            build_steps(plan, recorder, location.origin.source_name, row_id, is_run_complete=error is None),
        )
        for row_id, location in recorder.location_by_row_id.items()
    ]
    index_by_stage = {stage.name: index for index, stage in enumerate(plan.stages)}
    return TraceResult(
        sorted(row_traces, key=lambda row_trace: (index_by_stage[row_trace.source], row_trace.row_number)),
        error,
        untraced_row_count,
    )


def find_required_source_rows(
    plan: ExecutionPlan,
    log: RunLog,
    query: TraceQuery,
    max_rows: int = MAX_REQUIRED_SOURCE_ROWS,
    options: RunOptions | None = None,
) -> dict[str, Batch]:
    """By source: the rows that suffice to reproduce the selected rows. The values are not masked.

    Raises `RunError` if the query is invalid, the run stops, or more than `max_rows` rows are required.
    """
    point_by_port = resolve_selection_points(plan, query)
    partial_plan = restrict_plan(plan, [port.node for port in point_by_port])
    lineage_recorder = LineageRecorder(point_by_port, query, includes_partition_members=True)
    if error := _dry_run_with_observer(partial_plan, log, lineage_recorder, options):
        raise error
    _, source_row_ids = lineage_recorder.find_ancestor_and_source_row_ids()
    if len(source_row_ids) > max_rows:
        raise RunError(
            f"The row depends on {len(source_row_ids):,} source rows, which exceeds the limit of {max_rows:,}."
        )
    collector = _SourceRowCollector(source_row_ids)
    source_plan = plan._replace(stages=[stage for stage in partial_plan.stages if not stage.inputs])
    if len(source_row_ids) and (error := _dry_run_with_observer(source_plan, log, collector, options)):
        raise error
    return {source: concat_batches(batches) for source, batches in collector.batches_by_source.items()}


def _dry_run_with_observer(
    plan: ExecutionPlan,
    log: RunLog,
    observer: RunObserver,
    options: RunOptions | None = None,
    on_progress: Callable[[RunProgress], None] | None = None,
) -> RunError | None:
    """Returns the error that would stop a run."""
    options = options or RunOptions()
    options = options._replace(
        is_dry_run=True,
        observers=[*options.observers, observer],
        create_operator=options.create_operator or _create_sort_aware_dry_run_operator,
    )
    error = run_plan(plan, log, options, on_progress).error
    return None if isinstance(error, SelectionCompleteError) else error


def _create_sort_aware_dry_run_operator(stage: PlanStage, run: RunContext) -> Operator:
    node = stage.checked_node.node
    is_sorted = isinstance(node, SinkNode) and node.config.sort_order
    return SortedDryRunSinkOperator(stage, run) if is_sorted else create_dry_run_operator(stage, run)


class _SourceRowCollector(RunObserver):
    def __init__(self, row_ids: pl.Series) -> None:
        self._row_ids = row_ids
        self._remaining_count = len(row_ids)
        self.batches_by_source: dict[str, list[Batch]] = {}

    def on_start(self, run: RunContext) -> None:
        run.provenance = Provenance()

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        if (rows := batch.filter(batch.get_column(ROW_ID_COLUMN).is_in(self._row_ids.implode()))).height:
            self.batches_by_source.setdefault(str(stage.name), []).append(rows)
            self._remaining_count -= rows.height
        if not self._remaining_count:
            raise SelectionCompleteError()
