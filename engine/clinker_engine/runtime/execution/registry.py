"""Maps each node type to its operator."""

from collections.abc import Callable

from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.execution.operator import Operator, RunContext
from clinker_engine.runtime.execution.schedule import get_node_type
lazy from clinker_engine.runtime.operators.aggregate import AggregateOperator
lazy from clinker_engine.runtime.operators.combine import CombineOperator
lazy from clinker_engine.runtime.operators.cull import CullOperator
lazy from clinker_engine.runtime.operators.dry_run_sink import DryRunSinkOperator
lazy from clinker_engine.runtime.operators.envelope import EnvelopeOperator
lazy from clinker_engine.runtime.operators.merge import MergeOperator
lazy from clinker_engine.runtime.operators.reshape import ReshapeOperator
lazy from clinker_engine.runtime.operators.route import RouteOperator
lazy from clinker_engine.runtime.operators.sink import SinkOperator
lazy from clinker_engine.runtime.operators.transform import TransformOperator

# Each class is behind a lambda, so that a run imports only the operators that it uses.
_CLASS_LOADER_BY_NODE_TYPE: dict[str, Callable[[], Callable[[PlanStage, RunContext], Operator]]] = {
    "aggregate": lambda: AggregateOperator,
    "combine": lambda: CombineOperator,
    "cull": lambda: CullOperator,
    "envelope": lambda: EnvelopeOperator,
    "merge": lambda: MergeOperator,
    "reshape": lambda: ReshapeOperator,
    "route": lambda: RouteOperator,
    "sink": lambda: SinkOperator,
    "transform": lambda: TransformOperator,
}


def create_operator(stage: PlanStage, run: RunContext) -> Operator:
    return _CLASS_LOADER_BY_NODE_TYPE[get_node_type(stage)]()(stage, run)


def create_dry_run_operator(stage: PlanStage, run: RunContext) -> Operator:
    return DryRunSinkOperator(stage, run) if get_node_type(stage) == "sink" else create_operator(stage, run)
