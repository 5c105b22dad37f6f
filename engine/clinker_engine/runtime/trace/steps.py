"""Builds the steps of one source row from the events of a recorded run."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from clinker_engine.base.span import Span
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.nodes.cull import CullNode
from clinker_engine.pipeline.nodes.route import RouteNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.cxl.recorder import StatementRecord
from clinker_engine.runtime.execution.schedule import get_lookup_input_indexes, get_node_type
from clinker_engine.runtime.trace.model import Outcome, Row, TraceStep
from clinker_engine.runtime.trace.recorder import Derivation, OutputEvent, RowEvents, TraceRecorder

_DROP_MESSAGE_BY_NODE_TYPE = {
    "aggregate": "The row's event time is in no window.",
    "sink": "The row has a null sort key under `null_order: drop`, or is already a dead letter.",
    "transform": "`emit each` produced no row.",
}


def build_steps(
    plan: ExecutionPlan, recorder: TraceRecorder, source_name: str, row_id: int, *, is_run_complete: bool
) -> list[TraceStep]:
    """If the run stopped early, `is_run_complete` is false, and nothing is inferred from the absence of an event."""
    rows_by_port: dict[Port | None, dict[int, Row]] = {}
    steps = []
    for stage in plan.stages:
        input_row_by_id: dict[int, Row] = {row_id: {}} if stage.name == source_name else {}
        for port in stage.inputs:
            input_row_by_id |= rows_by_port.get(port, {})
        builder = _StageStepBuilder(stage, recorder)
        for input_row_id, input_row in input_row_by_id.items():
            row_steps = list(builder.iter_steps(input_row_id))
            if not row_steps and is_run_complete:
                row_steps = [builder.build_step_without_events(input_row_id, rows_by_port)]
            steps += [replace(step, input_row=input_row) for step in row_steps]
        rows_by_port |= builder.output_rows_by_port
    return steps


class _StageStepBuilder:
    def __init__(self, stage: PlanStage, recorder: TraceRecorder) -> None:
        self._stage = stage
        self._node = stage.checked_node.node
        self._node_type = get_node_type(stage)
        self._recorder = recorder
        self.output_rows_by_port: dict[Port | None, dict[int, Row]] = {}

    def iter_steps(self, row_id: int) -> Iterator[TraceStep]:
        events = self._get_events(row_id)
        steps = [step for derivation in events.derivations for step in self._iter_derived_steps(derivation, events)]
        steps += (self._build_output_step(row_id, output, events) for output in events.outputs)
        if events.untraced_row_count and not steps and not events.failures:
            steps.append(self._create_step(Outcome.PASSED))
        if steps:
            steps[-1].untraced_row_count = events.untraced_row_count
        yield from steps
        yield from self._iter_filtered_and_failed_steps(events)

    def build_step_without_events(
        self, row_id: int, rows_by_port: Mapping[Port | None, Mapping[int, Row]]
    ) -> TraceStep:
        """The step of a row that reached the stage and caused no event there."""
        if not isinstance(self._node, CombineNode):
            return self._create_step(Outcome.FILTERED, message=_DROP_MESSAGE_BY_NODE_TYPE.get(self._node_type, ""))
        lookup_ports = (self._stage.inputs[index] for index in get_lookup_input_indexes(self._stage))
        if any(row_id in rows_by_port.get(port, ()) for port in lookup_ports):
            return self._create_step(Outcome.MISSED, self._node.config.where.inner_span, "No driver row used this row.")
        return self._create_step(Outcome.FILTERED)

    def _iter_derived_steps(self, derivation: Derivation, parent_events: RowEvents) -> Iterator[TraceStep]:
        events = self._get_events(derivation.child_id)
        if isinstance(self._node, CombineNode):
            outcome = Outcome.MATCHED if derivation.group_or_join_key is None else Outcome.MISSED
            step = self._create_step(outcome, self._node.config.where.inner_span)
            step.matches = list(derivation.matches)
        else:
            step = self._create_step(Outcome.GROUPED)
        step.statements = parent_events.statements + events.statements
        step.group_or_join_key, step.shown_values = derivation.group_or_join_key, _get_assigned_values(step.statements)
        if events.outputs:
            step.output_row = self._record_output(derivation.child_id, events.outputs[0])
        elif miss_message := self._describe_skipped_miss(derivation):
            step.message = miss_message
        yield step
        yield from self._iter_filtered_and_failed_steps(events)

    def _describe_skipped_miss(self, derivation: Derivation) -> str:
        skips_misses = isinstance(self._node, CombineNode) and self._node.config.on_miss == "skip"
        return "`on_miss: skip` drops the row." if skips_misses and derivation.group_or_join_key is not None else ""

    def _build_output_step(self, row_id: int, output: OutputEvent, events: RowEvents) -> TraceStep:
        step = self._create_step(Outcome.PASSED)
        step.output_row, step.statements = self._record_output(row_id, output), events.statements
        if self._node_type == "source":
            step.outcome, step.shown_values = Outcome.READ, output.row
        elif self._node_type == "sink":
            step.outcome, step.shown_values, step.sink_row_number = (
                Outcome.WRITTEN,
                output.row,
                output.output_row_number,
            )
        elif output.port != MAIN_PORT:
            step.outcome, step.branch, step.span = Outcome.ROUTED, output.port, self._get_port_span(output.port)
        elif self._node_type == "reshape":
            step.shown_values = output.row
        else:
            # Under `emit each`, each output row has its own values for the emitted columns.
            emitted_names = self._stage.checked_node.outputs[MAIN_PORT].emitted_columns or ()
            assigned_values = _get_assigned_values(events.statements)
            step.shown_values = {
                name: output.row[name] if name in emitted_names else value for name, value in assigned_values.items()
            }
        return step

    def _iter_filtered_and_failed_steps(self, events: RowEvents) -> Iterator[TraceStep]:
        assigned_values = _get_assigned_values(events.statements)
        for statement in events.statements:
            if statement.outcome == "filtered" and statement.kind in ("filter", "distinct"):
                step = self._create_step(Outcome.FILTERED, statement.span)
                yield replace(step, shown_values=assigned_values, statements=events.statements)
        if events.is_retracted and not events.failures:
            message = (
                "The row is retracted from this aggregate: the row, or a result computed from it, failed elsewhere."
            )
            yield self._create_step(Outcome.FILTERED, message=message)
        for failure in events.failures:
            step = self._create_step(Outcome.FAILED, failure.span, failure.message)
            shown_values = failure.row if self._node_type == "source" else assigned_values
            yield replace(step, shown_values=shown_values, statements=events.statements)

    def _record_output(self, row_id: int, output: OutputEvent) -> Row:
        self.output_rows_by_port.setdefault(Port(self._stage.name, output.port), {})[row_id] = output.row
        return output.row

    def _get_port_span(self, port: str) -> Span:
        match self._node:
            case RouteNode(config=config):
                return next((name for name in config.conditions if name == port), config.default).span
            case CullNode(config=config):
                return config.removed_to.span
        return self._node.name.span

    def _get_events(self, row_id: int) -> RowEvents:
        return self._recorder.get_events(self._stage.name, row_id)

    def _create_step(self, outcome: Outcome, span: Span | None = None, message: str = "") -> TraceStep:
        return TraceStep(str(self._stage.name), outcome, span or self._node.name.span, message=message)


def _get_assigned_values(statements: list[StatementRecord]) -> Row:
    return {
        statement.name: statement.value
        for statement in statements
        if statement.kind in ("let", "emit", "variable") and statement.outcome == "passed"
    }
