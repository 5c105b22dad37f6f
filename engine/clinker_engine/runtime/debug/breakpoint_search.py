"""Searches the whole input for the source rows that hit a breakpoint or fail, a batch at a time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ORIGIN_COLUMN, Batch
from clinker_engine.runtime.cxl.context import StageContext
from clinker_engine.runtime.cxl.recorder import BatchRecorder, PendingRecord, StatementRecorder, get_kind_name_and_span
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.debug.breakpoints import Breakpoint, SpanKey, find_enclosing_compositions, get_span_key
from clinker_engine.runtime.debug.watches import check_watch, evaluate_condition
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.provenance import ROW_ID_COLUMN, Provenance
from clinker_engine.runtime.trace.selection import SelectionCompleteError

type _ColumnsByName = dict[str, pl.Series]


class BreakpointSearch(RunObserver, StatementRecorder):
    """Collects in `hit_row_ids` up to `row_limit` source rows outside `excluded_row_ids`, then stops the run."""

    def __init__(
        self,
        plan: ExecutionPlan,
        breakpoints: Mapping[SpanKey, Breakpoint],
        excluded_row_ids: Collection[int],
        row_limit: int,
        *,
        includes_failures: bool,
    ) -> None:
        self._stage_by_name = {stage.name: stage for stage in plan.stages}
        self._breakpoints = breakpoints
        self._excluded_row_ids = list(excluded_row_ids)
        self._row_limit = row_limit
        self._includes_failures = includes_failures
        self._breakpoints_by_port = _index_node_breakpoints(plan, breakpoints)
        self.hit_row_ids: dict[int, None] = {}

    def on_start(self, run: RunContext) -> None:
        self._run = run
        run.provenance = self._provenance = Provenance()
        run.provenance.statement_recorder = self

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        for consumer, qualifier, breakpoint in self._breakpoints_by_port.get(Port(stage.name, port), ()):
            columns = batch.get_columns() | (_qualify_columns(qualifier, batch) if qualifier else {})
            self._add_hit_rows(batch.filter(self._compute_hit_mask(breakpoint, consumer, columns, batch.height)))

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        if self._includes_failures:
            for failure in failures:
                self._add_hit_rows(failure.rows)

    def start_batch(self, stage_name: str, batch: Batch, inputs: Mapping[str, Batch]) -> BatchRecorder:
        def check_breakpoint(scope: RowScope, node: tree.Statement | tree.Expression) -> None:
            if breakpoint := self._breakpoints.get(get_span_key(get_kind_name_and_span(node)[2])):
                input_row_indexes = scope.input_row_indexes
                columns = _get_columns_in_scope(scope, node, batch.take(input_row_indexes), inputs)
                is_hit = self._compute_hit_mask(breakpoint, self._stage_by_name[stage_name], columns, scope.length)
                self._add_hit_rows(batch.take(input_row_indexes.filter(is_hit & scope.active_row_mask)))

        return _BreakpointCheckingRecorder(check_breakpoint)

    def _compute_hit_mask(
        self, breakpoint: Breakpoint, stage: PlanStage, columns: _ColumnsByName, row_count: int
    ) -> pl.Series:
        """A row on which the condition fails, or that lacks one of its names, is not a hit."""
        if breakpoint.condition:
            with suppress(EvaluationError):
                condition = check_watch(breakpoint.condition, stage, columns)
                return evaluate_condition(condition, StageContext(stage, self._run), columns, row_count)
        return pl.repeat(not breakpoint.condition, row_count, eager=True)

    def _add_hit_rows(self, rows: Batch) -> None:
        """A joined row stands for its driver row, and a group for one of its rows."""
        for origin_id in rows.get_column(ORIGIN_COLUMN).unique(maintain_order=True) if rows.height else ():
            if source_stage := self._stage_by_name.get(self._run.origins[origin_id].source_name):
                source_rows = self._provenance.assign_source_row_ids(
                    source_stage, rows.filter(rows.get_column(ORIGIN_COLUMN) == origin_id)
                )
                hit_row_ids = source_rows.get_column(ROW_ID_COLUMN).unique(maintain_order=True)
                self.hit_row_ids |= dict.fromkeys(
                    hit_row_ids.filter(~hit_row_ids.is_in(self._excluded_row_ids)).head(self._row_limit)
                )
        if len(self.hit_row_ids) >= self._row_limit:
            raise SelectionCompleteError()


class _BreakpointCheckingRecorder(BatchRecorder):
    """Calls `check_breakpoint` before each statement, and records nothing."""

    def __init__(self, check_breakpoint: Callable[[RowScope, tree.Statement | tree.Expression], None]) -> None:
        super().__init__({}, int)
        self._check_breakpoint = check_breakpoint

    def begin(self, scope: RowScope, node: tree.Statement | tree.Expression) -> PendingRecord:
        self._check_breakpoint(scope, node)
        return PendingRecord(node, scope, pl.Series(dtype=pl.UInt32), 0, 0)


def _index_node_breakpoints(
    plan: ExecutionPlan, breakpoints: Mapping[SpanKey, Breakpoint]
) -> dict[Port, list[tuple[PlanStage, str, Breakpoint]]]:
    """By port: each stage with a breakpoint that the port's rows reach, and a combine's qualifier for them."""
    breakpoints_by_port: dict[Port, list[tuple[PlanStage, str, Breakpoint]]] = {}
    for stage in plan.stages:
        node = stage.checked_node.node
        ports = stage.inputs or [Port(stage.name, port) for port in stage.checked_node.outputs]
        qualifiers = list(node.input) if isinstance(node, CombineNode) and stage.inputs else [""] * len(ports)
        for node_or_enclosing_call in (*find_enclosing_compositions(plan, stage), stage.checked_node):
            if breakpoint := breakpoints.get(get_span_key(node_or_enclosing_call.node.name.span)):
                for port, qualifier in zip(ports, qualifiers, strict=True):
                    if port:
                        breakpoints_by_port.setdefault(port, []).append((stage, str(qualifier), breakpoint))
    return breakpoints_by_port


def _qualify_columns(qualifier: str, batch: Batch) -> _ColumnsByName:
    return {f"{qualifier}.{name}": batch.get_column(name) for name in batch.visible_names}


def _get_columns_in_scope(
    scope: RowScope, node: tree.Statement | tree.Expression, rows: Batch, inputs: Mapping[str, Batch]
) -> _ColumnsByName:
    """What a condition at `node` can read, for the rows of `scope`. The hidden columns are for `$` variables."""
    columns = rows.get_columns()
    if isinstance(node, tree.ModuleCall):
        hidden_columns = {name: column for name, column in columns.items() if name.startswith(HIDDEN_PREFIX)}
        return hidden_columns | {parameter.name: scope.bindings[parameter] for parameter in node.parameters}
    for qualifier, input_batch in inputs.items():
        input_rows = input_batch.take(scope.input_row_indexes)
        columns |= input_rows.get_columns(input_batch.visible_names) | _qualify_columns(qualifier, input_rows)
    for local in _list_locals(scope):
        # The parameters of earlier calls are still bound, but are declared in a module.
        if local.span.path == node.span.path and (column := scope.find_binding(local)) is not None:
            columns[local.name] = column
    return columns


def _list_locals(scope: RowScope | None) -> list[tree.LocalBinding]:
    """In order of declaration, so that a later one shadows an earlier one."""
    bindings: set[tree.LocalBinding] = set()
    while scope:
        bindings.update(key for key in scope.bindings if isinstance(key, tree.LocalBinding))
        scope = scope.parent
    return sorted(bindings, key=lambda local: local.span.start)
