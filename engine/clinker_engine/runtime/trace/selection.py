"""Resolves a query to the ports where rows are selected, and selects them."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.cxl.check import check_expression
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import Expression
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.provenance import ROW_ID_COLUMN
from clinker_engine.runtime.trace.model import TraceQuery

_PARSEABLE_KINDS = (Kind.INT, Kind.FLOAT, Kind.DECIMAL, Kind.BOOL, Kind.DATE, Kind.DATE_TIME)


class SelectionCompleteError(RunError):
    """Stops a run that has found all the rows that it needs."""

    def __init__(self) -> None:
        super().__init__("All selected rows have been found.")


class SelectionPoint(NamedTuple):
    stage: PlanStage
    condition: Expression | None


def resolve_selection_points(plan: ExecutionPlan, query: TraceQuery) -> dict[Port, SelectionPoint]:
    """Raises `RunError` if `query.node` is unknown, or if `query.where` is valid for none of the candidate ports."""
    stage_by_name = {stage.name: stage for stage in plan.stages}
    ports = (
        [_find_port(plan, query.node)]
        if query.node
        else [Port(stage.name) for stage in plan.stages if not stage.inputs]
    )
    if not query.where:
        return {port: SelectionPoint(stage_by_name[port.node], None) for port in ports}
    fragment = Fragment.from_file(SourceFile(Path("--where").absolute(), query.where))
    program_by_port = {port: _check_condition(fragment, stage_by_name[port.node], port) for port in ports}
    errors_by_port = {
        port: [diagnostic for diagnostic in program.diagnostics if diagnostic.is_error]
        for port, program in program_by_port.items()
    }
    if all(errors_by_port.values()):
        error = min(errors_by_port.values(), key=len)[0]
        raise RunError(error.message, error.span, code=error.rule.code)
    point_by_port = {
        port: SelectionPoint(stage_by_name[port.node], program_by_port[port].expression)
        for port in ports
        if not errors_by_port[port]
    }
    for _, condition in point_by_port.values():
        if condition and condition.type.kind not in (Kind.BOOL, Kind.ANY):
            raise RunError(f"The condition must be a bool, not {condition.type}.", condition.span)
    return point_by_port


def _find_port(plan: ExecutionPlan, name: str) -> Port:
    """A sink, and a route without a branch, stand for their input."""
    port_by_name = {str(port): resolved_port for port, resolved_port in plan.stage_port_by_declared_port.items()}
    for stage in plan.stages:
        port_by_name |= {str(Port(stage.name, port)): Port(stage.name, port) for port in stage.checked_node.outputs}
        if MAIN_PORT not in stage.checked_node.outputs:
            port_by_name[stage.name] = stage.inputs[0]
    if port := port_by_name.get(name):
        return port
    raise RunError(
        f"No node or port is named `{name}`. Choose from {format_names(filter(port_by_name.get, port_by_name))}."
    )


def _check_condition(fragment: Fragment, stage: PlanStage, port: Port) -> CxlProgram:
    """Unlike a `filter`, the condition may be nullable. A null selects nothing."""
    checked_node = stage.checked_node
    return check_expression(
        fragment, checked_node.build_environment(CxlContext.CONDITION, checked_node.outputs[port.port])
    )


class RowSelector:
    """Selects the first `query.row_limit` rows that match, over all ports."""

    def __init__(self, run: RunContext, point_by_port: dict[Port, SelectionPoint], query: TraceQuery) -> None:
        self._run = run
        self._point_by_port = point_by_port
        self._row_ids = pl.Series(query.row_ids, dtype=pl.Int64) if query.row_ids else None
        self.remaining_count = min(query.row_limit, len(query.row_ids) or query.row_limit)

    def select_rows(self, port: Port, batch: Batch) -> Batch:
        """The rows of `batch` that are selected. A row on which the condition fails is not."""
        if not self.remaining_count or not (point := self._point_by_port.get(port)):
            return batch.slice(0, 0)
        if self._row_ids is not None:
            batch = batch.filter(batch.get_column(ROW_ID_COLUMN).is_in(self._row_ids.implode()))
        if point.condition and batch.height:
            batch = batch.filter(Evaluator(point.stage, self._run).evaluate_expression(point.condition, batch).is_true)
        batch = batch.slice(0, self.remaining_count)
        self.remaining_count -= batch.height
        return batch

    def select_invalid_rows(self, stage: PlanStage, rows: Batch) -> Batch:
        """Like `select_rows`, for source rows that have a bad cell and are therefore text. Other cells are parsed."""
        if not self.remaining_count:
            return rows.slice(0, 0)
        parsed_columns = {}
        for column in stage.checked_node.outputs[MAIN_PORT].schema:
            raw_values = rows.get_column(column.name) if rows.has_column(column.name) else None
            if raw_values is not None and raw_values.dtype == pl.String and column.type.kind in _PARSEABLE_KINDS:
                parsed_columns[column.name] = values.coalesce(values.parse(raw_values, column.type.kind), raw_values)
        selected_rows = self.select_rows(Port(stage.name), rows.with_columns(parsed_columns))
        return rows.filter(
            rows.get_column(ROW_NUMBER_COLUMN).is_in(selected_rows.get_column(ROW_NUMBER_COLUMN).implode())
        )
