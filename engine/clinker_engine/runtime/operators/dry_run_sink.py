"""The sink of a run that writes no files."""

from collections.abc import Iterator

from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.execution.operator import OperatorResult, RunContext
from clinker_engine.runtime.operators.sink import SinkPreviewOperator
from clinker_engine.runtime.spill import ExternalSorter


class DryRunSinkOperator(SinkPreviewOperator):
    """Emits and encodes each batch as it arrives, so memory is bounded and `sort_order` applies only within a batch."""

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        yield from super().push(batch, input_index)
        yield from super().finish()
        self._batches.clear()

    def finish(self) -> Iterator[OperatorResult]:
        return iter(())


class SortedDryRunSinkOperator(DryRunSinkOperator):
    """Emits the rows in the order in which a sink with a `sort_order` writes them."""

    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        super().__init__(stage, run)
        self._sorter = ExternalSorter(run.memory, self._sort_keys)

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        self._sorter.add(self._prepare_for_sort(batch))
        return iter(())

    def finish(self) -> Iterator[OperatorResult]:
        for batch in self._sorter.drain():
            yield from super().push(batch, 0)
