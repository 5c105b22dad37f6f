"""The batch loop, which pushes each source block through the graph and buffers the inputs of nodes that must wait."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Protocol

from clinker_engine.base.environment import PremaskedText
from clinker_engine.pipeline.edge import MAIN_PORT
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.upstream_plan import sort_stages_in_upstream_order
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RoutedBatch, RunContext, SourceBlock
from clinker_engine.runtime.execution.schedule import (
    compute_execution_order,
    find_variable_dependencies,
    get_input_names,
    get_node_type,
)
from clinker_engine.runtime.report import NodeMetrics
from clinker_engine.runtime.secrets import mask_error, mask_failure
from clinker_engine.runtime.spill import SpillBuffer


class LoopSupervisor(Protocol):
    """Supplies source blocks and handles failures. `PlanExecutor` implements it."""

    def read_blocks(self, source: PlanStage) -> Iterable[SourceBlock]:
        """The blocks of `source`. Each is fully propagated before the next is requested."""

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        """`stage` has emitted `batch` on `port`."""

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        """Rows have failed. Raise to stop the stage."""

    def on_error(self, stage: PlanStage, error: RunError) -> None:
        """`stage` cannot continue. Raise to stop the run, or return to continue without the stage."""


class _LoopNode:
    def __init__(self, stage: PlanStage, operator: Operator, run: RunContext) -> None:
        self.stage = stage
        self.operator = operator
        self.metrics = NodeMetrics(stage.name, get_node_type(stage))
        self.consumers_by_port: dict[str, list[tuple[_LoopNode, int]]] = {
            port: [] for port in stage.checked_node.outputs
        }
        self.variable_writers: list[_LoopNode] = []
        self.pending_rows_by_input = {input_index: SpillBuffer(run.memory) for input_index in range(len(stage.inputs))}
        """The buffered rows of each input that is not open yet."""
        self.replayed_rows_by_input: dict[int, Iterable[Batch]] = {}
        """The rows that another loop has buffered for each input."""
        self.unclosed_input_indexes = set(self.pending_rows_by_input)
        self.has_failed = False
        self.is_finished = False

    @property
    def ordered_input_indexes(self) -> list[int]:
        """In the order in which the inputs open."""
        ordered_indexes = [input_index for group in self.operator.sequential_input_groups for input_index in group]
        return [
            *ordered_indexes,
            *(input_index for input_index in range(len(self.stage.inputs)) if input_index not in ordered_indexes),
        ]

    def can_open_input(self, input_index: int) -> bool:
        sequential_input_groups = self.operator.sequential_input_groups
        group_index = next(
            (group_index for group_index, group in enumerate(sequential_input_groups) if input_index in group), 0
        )
        return all(self.unclosed_input_indexes.isdisjoint(group) for group in sequential_input_groups[:group_index])


class BatchLoop:
    """`operators` has an entry for each stage except the sources."""

    def __init__(self, run: RunContext, operators: Mapping[str, Operator], supervisor: LoopSupervisor) -> None:
        self._run = run
        self._supervisor = supervisor
        self._node_by_name = {
            stage.name: _LoopNode(stage, operators.get(stage.name, Operator()), run) for stage in run.plan.stages
        }
        for name, writer_names in find_variable_dependencies(run.plan).items():
            node = self._node_by_name[name]
            node.variable_writers = [self._node_by_name[writer_name] for writer_name in writer_names]
            for input_index, port in enumerate(node.stage.inputs):
                if port:
                    self._node_by_name[port.node].consumers_by_port[port.port].append((node, input_index))

    @property
    def metrics(self) -> list[NodeMetrics]:
        return [node.metrics for node in self._node_by_name.values()]

    def process_sources(self, deferred_stage_names: Container[str] = ()) -> None:
        """Read every source, and finish every node. Those in `deferred_stage_names` only buffer their inputs."""
        dependencies_by_stage = {name: self._get_dependencies(node) for name, node in self._node_by_name.items()}
        ordered_names = compute_execution_order(self._run.plan, dependencies_by_stage)
        nodes = [self._node_by_name[name] for name in ordered_names if name not in deferred_stage_names]
        self._advance_ready_nodes(nodes)
        for node in nodes:
            if node.metrics.node_type == "source" and not node.is_finished:
                self._propagate_results(node, self._read_source(node))
                node.is_finished = True
                self._advance_ready_nodes(nodes)

    def replay_deferred_nodes(
        self, run: RunContext, operators: Mapping[str, Operator], supervisor: LoopSupervisor
    ) -> None:
        """Run the deferred nodes in another loop, with `operators`. This loop keeps their buffered inputs."""
        loop = BatchLoop(run, operators, supervisor)
        for name, node in loop._node_by_name.items():
            node.is_finished = self._node_by_name[name].is_finished
            node.replayed_rows_by_input.update(self._node_by_name[name].pending_rows_by_input)
        loop.process_sources()

    def flush_buffered_sink_rows(self) -> None:
        for stage in sort_stages_in_upstream_order(self._run.plan):
            node = self._node_by_name[stage.name]
            self._propagate_results(node, node.operator.flush_buffered_sink_rows())

    def _get_dependencies(self, node: _LoopNode) -> list[str]:
        ports = (node.stage.inputs[input_index] for input_index in node.ordered_input_indexes)
        return [*(writer.stage.name for writer in node.variable_writers), *(port.node for port in ports if port)]

    def _read_source(self, source: _LoopNode) -> Iterator[OperatorResult]:
        for block in self._supervisor.read_blocks(source.stage):
            source.metrics.input_count += block.input_row_count + block.empty_row_count
            row_counts = self._run.source_row_counts
            row_counts[source.stage.name] = row_counts.get(source.stage.name, 0) + block.input_row_count
            source.operator.dropped_count += block.empty_row_count
            batch, failures = block.batch, block.failures
            if provenance := self._run.provenance:
                assign_row_ids = partial(provenance.assign_source_row_ids, source.stage)
                batch = assign_row_ids(batch) if batch.height else batch
                failures = [failure._replace(rows=assign_row_ids(failure.rows)) for failure in failures]
            yield failures
            yield batch

    def _advance_ready_nodes(self, nodes: list[_LoopNode]) -> None:
        """Open, close and finish every node that is ready. `nodes` is in dependency order, so one pass suffices."""
        for node in nodes:
            if (
                node.is_finished
                or node.metrics.node_type == "source"
                or not all(writer.is_finished for writer in node.variable_writers)
            ):
                continue
            for input_index in node.ordered_input_indexes:
                if input_index in node.unclosed_input_indexes and node.can_open_input(input_index):
                    self._advance_input(node, input_index)
            if not node.unclosed_input_indexes:
                self._propagate_results(node, _finish_lazily(node.operator))
                node.is_finished = True
                if not self._run.truncated_stages.isdisjoint(get_input_names(node.stage)):
                    self._run.truncated_stages.add(node.stage.name)

    def _advance_input(self, node: _LoopNode, input_index: int) -> None:
        if input_index in node.pending_rows_by_input:
            buffered_batches = node.pending_rows_by_input.pop(input_index).drain()
            for batch in chain(node.replayed_rows_by_input.pop(input_index, ()), buffered_batches):
                self._propagate_results(node, _push_lazily(node, batch, input_index))
        port = node.stage.inputs[input_index]
        if port is None or self._node_by_name[port.node].is_finished:
            self._propagate_results(node, node.operator.close_input(input_index))
            node.unclosed_input_indexes.remove(input_index)

    def _propagate_results(self, node: _LoopNode, results: Iterable[OperatorResult]) -> None:
        """Propagate each result to the end of the graph before requesting the next, without recursion."""
        stack = [self._distribute_results(node, results)]
        while stack:
            if (consumer_and_results := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(self._distribute_results(*consumer_and_results))

    def _distribute_results(
        self, node: _LoopNode, results: Iterable[OperatorResult]
    ) -> Iterator[tuple[_LoopNode, Iterable[OperatorResult]]]:
        try:
            for result in () if node.has_failed else results:
                if isinstance(result, Batch | RoutedBatch):
                    port, batch = result if isinstance(result, RoutedBatch) else (MAIN_PORT, result)
                    yield from self._forward_batch(node, port, batch)
                elif failures := [failure for failure in result if failure.rows.height]:
                    node.metrics.failed_count += sum(failure.rows.height for failure in failures)
                    if secrets := self._run.secrets:
                        failures = [mask_failure(secrets, node.stage, failure) for failure in failures]
                    self._supervisor.on_failures(node.stage, failures)
        except RunError as error:
            if self._run.secrets and not isinstance(error.message, PremaskedText):
                mask_error(self._run.secrets, node.stage, error)
            node.has_failed = True
            self._run.truncated_stages.add(node.stage.name)
            self._supervisor.on_error(node.stage, error)
        node.metrics.filtered_count = node.operator.dropped_count
        node.metrics.join_statistics = node.operator.join_statistics

    def _forward_batch(
        self, node: _LoopNode, port: str, batch: Batch
    ) -> Iterator[tuple[_LoopNode, Iterable[OperatorResult]]]:
        if not batch.height:
            return
        node.metrics.output_counts[port] += batch.height
        self._supervisor.on_output(node.stage, port, batch)
        if node.consumers_by_port.get(port) == []:
            node.metrics.unconsumed_row_count += batch.height
        for consumer, input_index in node.consumers_by_port.get(port, ()):
            if input_index in consumer.pending_rows_by_input:
                consumer.pending_rows_by_input[input_index].add(batch)
            else:
                yield consumer, _push_lazily(consumer, batch, input_index)


# These are generators, so that the operator is called inside the `try` that catches its errors.


def _push_lazily(node: _LoopNode, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
    node.metrics.input_count += batch.height
    yield from node.operator.push(batch, input_index)


def _finish_lazily(operator: Operator) -> Iterator[OperatorResult]:
    yield from operator.finish()
