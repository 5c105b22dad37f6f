"""The locations at which a breakpoint can be set."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram, iter_one_call_per_module_function
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.debug.watches import check_watch
from clinker_engine.runtime.errors import EvaluationError

type SpanKey = tuple[Path, int, int]

_NODE_TYPES_WITH_PER_ROW_CONDITIONS = ("route", "transform", "reshape")
"""A combine's `where` and a cull's rules are not evaluated row by row, so their lines belong to the node."""


class BreakpointLocation(NamedTuple):
    span: Span
    """Where execution stops: a statement, a condition, a function's body or a node's name."""
    enclosing_span: Span
    """A breakpoint on any line of this text moves to `span`."""
    stage: PlanStage
    names_in_scope: frozenset[str]
    """What a condition may read there."""


class Breakpoint(NamedTuple):
    span: Span
    condition: str = ""


def get_span_key(span: Span) -> SpanKey:
    return span.path, span.start, span.end


def get_line_index(span: Span, offset: int | None = None) -> int:
    """The zero-based line of `offset`, by default of the span's start."""
    return span.file.get_position(span.start if offset is None else offset).line


def find_enclosing_compositions(plan: ExecutionPlan, stage: PlanStage) -> list[CheckedNode]:
    """The composition calls that lead to `stage`, outermost first."""
    graph, calls = plan.graph, []
    for name in stage.name.split(".")[:-1]:
        calls.append(call := graph.checked_node_by_name[name])
        assert call.body is not None
        graph = call.body.graph
    return calls


def resolve_breakpoint(locations: list[BreakpointLocation], path: Path, line_index: int, condition: str) -> Breakpoint:
    """Move a breakpoint on the zero-based `line_index` to a location. Raises `EvaluationError` if it cannot be set."""
    candidates = [
        location
        for location in locations
        if location.span.path.resolve() == path.resolve()
        and get_line_index(location.enclosing_span)
        <= line_index
        <= get_line_index(location.enclosing_span, max(location.enclosing_span.end - 1, 0))
    ]
    if not candidates:
        raise EvaluationError("This line belongs to no node or function that runs.")
    # The innermost enclosing span starts last. Of several statements on one line, the first is taken.
    location = min(
        candidates,
        key=lambda candidate: (
            -get_line_index(candidate.enclosing_span),
            candidate.span != candidate.enclosing_span,
            candidate.span.start,
        ),
    )
    if condition:
        check_watch(condition, location.stage, location.names_in_scope)
    return Breakpoint(location.span, condition)


def list_breakpoint_locations(plan: ExecutionPlan) -> list[BreakpointLocation]:
    return [location for stage in plan.stages for location in _iter_stage_locations(plan, stage)]


def _iter_stage_locations(plan: ExecutionPlan, stage: PlanStage) -> Iterator[BreakpointLocation]:
    checked_node = stage.checked_node
    for node_or_enclosing_call in (*find_enclosing_compositions(plan, stage), checked_node):
        yield BreakpointLocation(
            node_or_enclosing_call.node.name.span,
            node_or_enclosing_call.node.yaml.span,
            stage,
            _get_column_names(node_or_enclosing_call),
        )
    for program in checked_node.programs.values():
        if program.expression is None or checked_node.node.type in _NODE_TYPES_WITH_PER_ROW_CONDITIONS:
            yield from _iter_program_locations(stage, program)


def _get_column_names(checked_node: CheckedNode) -> frozenset[str]:
    edges = checked_node.inputs or checked_node.outputs.values()
    qualified_names = (
        f"{qualifier}.{column.name}"
        for program in checked_node.programs.values()
        for qualifier, schema in program.environment.schema_by_qualifier.items()
        for column in schema
    )
    return frozenset((*(column.name for edge in edges for column in edge.schema), *qualified_names))


def _iter_program_locations(stage: PlanStage, program: CxlProgram) -> Iterator[BreakpointLocation]:
    names_in_scope = _get_column_names(stage.checked_node)
    for statement in tree.flatten_statements(program.statements):
        if isinstance(statement, tree.EmitEachStatement):
            names_in_scope |= {statement.local.name}
        yield BreakpointLocation(statement.span, statement.span, stage, names_in_scope)
        if isinstance(statement, tree.LetStatement):
            names_in_scope |= {statement.local.name}
    for call in iter_one_call_per_module_function(program):
        if call.parameters:
            enclosing_span = Span.from_offsets(call.body.span.file, call.parameters[0].span.start, call.body.span.end)
            yield BreakpointLocation(
                call.body.span, enclosing_span, stage, frozenset(local.name for local in call.parameters)
            )
