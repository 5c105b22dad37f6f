"""The merge node."""

from collections.abc import Iterable
from typing import cast

from clinker_engine.pipeline.nodes.merge import MergeNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext


class MergeOperator(Operator):
    """Interleaved rows are output in arrival order, which is deterministic and does not depend on the seed."""

    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        if cast(MergeNode, stage.checked_node.node).config.mode == "concat":
            self.sequential_input_groups = [[input_index] for input_index in range(len(stage.inputs))]

    def push(self, batch: Batch, input_index: int) -> Iterable[OperatorResult]:
        return (batch,)
