"""Turns the trace of one source row into the frames that a debugger steps through."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

from clinker_engine.base.span import Span
from clinker_engine.cxl.tree import LetStatement
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.cxl.recorder import StatementRecord
from clinker_engine.runtime.debug.breakpoints import find_enclosing_compositions
from clinker_engine.runtime.trace.model import Outcome, Row, RowTrace, TraceStep
from clinker_engine.runtime.values import Value


@dataclass(frozen=True, eq=False)
class DebugFrame:
    """The state just before a node, a statement or a function runs, or just after the row is dropped or has failed."""

    kind: Literal["node", "statement", "call", "filtered", "failed"]
    name: str
    span: Span
    stage: PlanStage
    trace: RowTrace
    input_row: Row
    """The node's input. A combine's columns are named `QUALIFIER.column`."""
    caller: DebugFrame | None = None
    """The statement that calls this function, or the call of the composition around this node."""
    locals: Row = field(default_factory=dict)
    emitted_values: Row = field(default_factory=dict)
    variables: Row = field(default_factory=dict)
    """Keyed like `$vars.limit`."""
    outcome_details: Row = field(default_factory=dict)
    """What the node, or the function, goes on to do with the row."""
    message: str = ""

    @property
    def stack(self) -> list[DebugFrame]:
        """This frame, then its callers."""
        return [self, *self.caller.stack] if self.caller else [self]

    @property
    def values_in_scope(self) -> Row:
        """What a name means in a watch. A combine's column also has its unqualified name."""
        if self.kind == "call":
            return self.locals
        is_combine = isinstance(self.stage.checked_node.node, CombineNode)
        unqualified_values = (
            {name.partition(".")[2]: value for name, value in self.input_row.items()} if is_combine else {}
        )
        return {**unqualified_values, **self.input_row, **self.locals}


def build_frames(plan: ExecutionPlan, trace: RowTrace, static_variables_by_stage: dict[str, Row]) -> list[DebugFrame]:
    """`static_variables_by_stage` has each stage's `$vars` and `$config`."""
    stage_by_name = {stage.name: stage for stage in plan.stages}
    frames: list[DebugFrame] = []
    frame_by_call_path: dict[tuple[str, ...], DebugFrame] = {}
    # The steps of one evaluation share its statements: one step for each row of `emit each`, and one for a failure.
    for _, step_group in groupby(
        trace.steps, lambda step: (step.stage_name, step.input_row, step.statements or step.matches)
    ):
        steps = list(step_group)
        stage = stage_by_name[steps[0].stage_name]
        variables = {
            **static_variables_by_stage[stage.name],
            "$source.name": trace.source,
            "$source.row": trace.row_number,
        }
        frame = DebugFrame(
            "node", "", steps[0].span, stage, trace, _get_input_row(stage, steps[0]), variables=variables
        )
        for depth, composition_call in enumerate(find_enclosing_compositions(plan, stage), 1):
            if (call_path := tuple(stage.name.split(".")[:depth])) not in frame_by_call_path:
                frame_by_call_path[call_path] = replace(
                    frame, name=".".join(call_path), span=composition_call.node.name.span
                )
                frames.append(frame_by_call_path[call_path])
            frame = replace(frame, caller=frame_by_call_path[call_path])
        frame = replace(
            frame,
            name=stage.name,
            span=stage.checked_node.node.name.span,
            outcome_details=_build_outcome_details(steps),
        )
        frames += [frame, *_iter_step_frames(frame, steps)]
    return frames


def _get_input_row(stage: PlanStage, step: TraceStep) -> Row:
    node = stage.checked_node.node
    if not isinstance(node, CombineNode):
        return step.input_row or step.shown_values
    schema_by_qualifier = {
        str(name): edge.schema for name, edge in zip(node.input, stage.checked_node.inputs, strict=True)
    }
    row_by_qualifier = {match.qualifier: match.values for match in step.matches}
    driver_qualifier_candidates = (
        qualifier
        for qualifier in (str(node.driver_qualifier), *schema_by_qualifier)
        if qualifier not in row_by_qualifier
        and all(column.name in step.input_row for column in schema_by_qualifier[qualifier])
    )
    row_by_qualifier[next(driver_qualifier_candidates, "")] = step.input_row
    return {
        f"{qualifier}.{column.name}": row_by_qualifier.get(qualifier, {}).get(column.name)
        for qualifier, schema in schema_by_qualifier.items()
        for column in schema
    }


def _build_outcome_details(steps: list[TraceStep]) -> Row:
    last_step = steps[-1]
    output_rows = [step.output_row for step in steps if step.output_row is not None]
    details: dict[str, Value] = {
        "outcome": str(last_step.outcome),
        "branch": ", ".join(step.branch for step in steps if step.branch),
        "message": last_step.message,
        "key": last_step.group_or_join_key,
        "sink_row": last_step.sink_row_number,
        "output": output_rows[0] if len(output_rows) == 1 else output_rows,
    }
    return {name: value for name, value in details.items() if value}


def _iter_step_frames(node_frame: DebugFrame, steps: list[TraceStep]) -> Iterator[DebugFrame]:
    statement_frame = replace(node_frame, kind="statement")
    block_start_frames: list[DebugFrame] = []  # One for each open `emit each`.
    call_stack: list[DebugFrame] = []
    is_combine = isinstance(node_frame.stage.checked_node.node, CombineNode)
    for record in steps[0].statements:
        if is_combine and record.kind == "expression":  # A part of `where`, evaluated before the row has a match.
            call_stack = []
            continue
        if record.kind == "call":
            del call_stack[record.call_depth :]
            if call_stack:
                call_stack.append(_build_call_frame(call_stack[-1], record))
                yield call_stack[-1]
            continue
        outer_depth = record.block_depth - (record.kind == "element")
        if len(block_start_frames) > outer_depth:
            statement_frame = block_start_frames[outer_depth]
            del block_start_frames[outer_depth:]
        if record.kind == "element":
            block_start_frames.append(statement_frame)
            statement_frame = replace(statement_frame, locals={**statement_frame.locals, record.name: record.value})
        # A record has the variables as its statement leaves them, so the one that it writes is added afterwards.
        variables = {name: value for name, value in record.variables.items() if name != record.name}
        statement_frame = replace(
            statement_frame, span=record.span, variables={**statement_frame.variables, **variables}
        )
        call_stack = [statement_frame]
        yield statement_frame
        statement_frame = _apply_record(statement_frame, record)
        if isinstance(record.syntax_node, LetStatement) and record.syntax_node.loop_carried_local:
            block_start_frames[-1] = _apply_record(block_start_frames[-1], record)
    for step in steps:
        if step.outcome in (Outcome.FILTERED, Outcome.FAILED):
            kind: Literal["filtered", "failed"] = "failed" if step.outcome is Outcome.FAILED else "filtered"
            yield replace(statement_frame, kind=kind, span=step.span, message=step.message)


def _build_call_frame(caller: DebugFrame, record: StatementRecord) -> DebugFrame:
    outcome_details = {"message": record.error_message} if record.outcome == "failed" else {"returns": record.value}
    return replace(
        caller,
        kind="call",
        name=record.name,
        span=record.span,
        caller=caller,
        locals=record.variables,
        outcome_details=outcome_details,
    )


def _apply_record(statement_frame: DebugFrame, record: StatementRecord) -> DebugFrame:
    assignment = {record.name: record.value}
    match record.kind, record.outcome:
        case "let", "passed":
            return replace(statement_frame, locals={**statement_frame.locals, **assignment})
        case "emit", "passed":
            return replace(statement_frame, emitted_values={**statement_frame.emitted_values, **assignment})
        case "variable", "passed":
            return replace(statement_frame, variables={**statement_frame.variables, **assignment})
    return statement_frame
