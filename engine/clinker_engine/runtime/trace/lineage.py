"""The backward pass: finds the source rows that the selected rows are derived from."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from clinker_engine.base.graph_traversal import find_reachable
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.failure_groups import depends_on_all_stages
from clinker_engine.pipeline.nodes.cull import CullNode
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import find_variable_dependencies, get_input_names
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.provenance import (
    PAIR_ID_COLUMN,
    ROW_ID_COLUMN,
    JoinedRows,
    Provenance,
    compute_group_row_ids,
)
from clinker_engine.runtime.spill import SpillBuffer, merge_to_working_size
from clinker_engine.runtime.trace.model import TraceQuery
from clinker_engine.runtime.trace.selection import RowSelector, SelectionCompleteError, SelectionPoint

_CHILD_ID_COLUMN, _PARENT_ID_COLUMN = "child", "parent"


def restrict_plan(plan: ExecutionPlan, stage_names: Sequence[str]) -> ExecutionPlan:
    """The plan with only the stages `stage_names`, and those whose rows or variables they depend on.

    The plan is unchanged if a failure in any stage can change their rows.
    """
    variable_writers_by_stage = find_variable_dependencies(plan)
    dependencies_by_stage = {
        stage.name: get_input_names(stage) + variable_writers_by_stage[stage.name] for stage in plan.stages
    }
    required_names = set(find_reachable(stage_names, dependencies_by_stage.__getitem__))
    if depends_on_all_stages(plan, required_names):
        return plan
    return plan._replace(stages=[stage for stage in plan.stages if stage.name in required_names])


class LineageRecorder(RunObserver, Provenance):
    """Records which ids each combine and aggregate derives from which, in buffers that spill.

    With `includes_partition_members`, a row also depends on the rest of its window partition or cull group, and on
    every row that can write a shared variable.
    """

    def __init__(
        self, point_by_port: dict[Port, SelectionPoint], query: TraceQuery, *, includes_partition_members: bool = False
    ) -> None:
        self._point_by_port = point_by_port
        self._query = query
        self._includes_partition_members = includes_partition_members
        self._edges_by_key: dict[str, SpillBuffer] = {}
        self._partitioning_consumers_by_port: dict[Port, list[tuple[PlanStage, KeyColumns]]] = {}
        self._row_ids_by_source: dict[str, SpillBuffer] = {}
        self._selected_id_chunks = [pl.Series(dtype=pl.Int64)]

    def on_start(self, run: RunContext) -> None:
        run.provenance = self
        self._run = run
        self._selector = RowSelector(run, self._point_by_port, self._query)
        variable_writer_names = {name for names in find_variable_dependencies(run.plan).values() for name in names}
        self._variable_writer_names = variable_writer_names if self._includes_partition_members else set()
        for stage in run.plan.stages if self._includes_partition_members else ():
            match stage.checked_node.node:
                case _ if not stage.inputs:
                    continue
                case _ if stage.name in self._variable_writer_names:
                    key_columns = KeyColumns(stage, run.origins, ())
                case TransformNode(config=config) if config.analytic_window:
                    key_columns = KeyColumns(stage, run.origins, config.analytic_window.group_by)
                case CullNode(config=config):
                    key_columns = KeyColumns(stage, run.origins, config.partition_by)
                case _:
                    continue
            for port in filter(None, stage.inputs):
                self._partitioning_consumers_by_port.setdefault(port, []).append((stage, key_columns))

    def on_join(self, stage: PlanStage, joined_rows: JoinedRows) -> None:
        for input_batch in (joined_rows.driver_rows, *joined_rows.lookup_rows_by_qualifier.values()):
            self._add_edges(
                stage.name, joined_rows.driver_rows.get_column(PAIR_ID_COLUMN), input_batch.get_column(ROW_ID_COLUMN)
            )

    def on_group_members(self, stage: PlanStage, rows: Batch, key_names: Sequence[str], group_ids: pl.Series) -> None:
        self._add_edges(stage.name, group_ids, rows.get_column(ROW_ID_COLUMN))

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        row_ids = batch.get_column(ROW_ID_COLUMN)
        if not stage.inputs:
            buffer = self._row_ids_by_source.setdefault(stage.name, SpillBuffer(self._run.memory))
            buffer.add(batch.select([ROW_ID_COLUMN]))
        for consumer, key_columns in self._partitioning_consumers_by_port.get(Port(stage.name, port), ()):
            self._add_edges(
                _get_partition_edge_key(consumer.name),
                compute_group_row_ids(consumer, key_columns.add_metadata_keys(batch), key_columns.group_key_names),
                row_ids,
            )
        self._selected_id_chunks.append(
            self._selector.select_rows(Port(stage.name, port), batch).get_column(ROW_ID_COLUMN)
        )
        if not self._selector.remaining_count:
            raise SelectionCompleteError()

    def _add_edges(self, edge_key: str, child_ids: pl.Series, parent_ids: pl.Series) -> None:
        edges = Batch.from_columns({_CHILD_ID_COLUMN: child_ids, _PARENT_ID_COLUMN: parent_ids}).filter(
            parent_ids.is_not_null()
        )
        self._edges_by_key.setdefault(edge_key, SpillBuffer(self._run.memory)).add(edges)

    def find_ancestor_and_source_row_ids(self) -> tuple[pl.Series, pl.Series]:
        """The ids of the selected rows and of all rows that they depend on, and those of the source rows among them."""
        ancestor_ids = pl.concat(self._selected_id_chunks).unique()
        for stage in reversed(self._run.plan.stages) if len(ancestor_ids) else ():
            ancestor_ids = pl.concat(
                [ancestor_ids, self._follow_edges(stage.name, _CHILD_ID_COLUMN, _PARENT_ID_COLUMN, ancestor_ids)]
            )
            partition_edge_key = _get_partition_edge_key(stage.name)
            is_variable_writer = stage.name in self._variable_writer_names
            partition_ids = (
                None
                if is_variable_writer
                else self._follow_edges(partition_edge_key, _PARENT_ID_COLUMN, _CHILD_ID_COLUMN, ancestor_ids)
            )
            ancestor_ids = pl.concat(
                [
                    ancestor_ids,
                    self._follow_edges(partition_edge_key, _CHILD_ID_COLUMN, _PARENT_ID_COLUMN, partition_ids),
                ]
            ).unique()
        source_id_columns = (
            batch.get_column(ROW_ID_COLUMN)
            for buffer in self._row_ids_by_source.values()
            for batch in self._merge_batches(buffer)
        )
        return ancestor_ids, pl.concat(
            [
                ancestor_ids.clear(),
                *(column.filter(column.is_in(ancestor_ids.implode())) for column in source_id_columns),
            ]
        )

    def _merge_batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Each `is_in` builds a hash set of all its ids, so it should get few, large batches."""
        return merge_to_working_size(batches, self._run.memory)

    def _follow_edges(
        self, edge_key: str, start_column: str, end_column: str, start_ids: pl.Series | None
    ) -> pl.Series:
        """The `end_column` ids of the edges whose `start_column` is in `start_ids`, or of all edges if it is None."""
        end_id_chunks = [pl.Series(dtype=pl.Int64)]
        for batch in self._merge_batches(self._edges_by_key.get(edge_key, ())):
            edges = (
                batch if start_ids is None else batch.filter(batch.get_column(start_column).is_in(start_ids.implode()))
            )
            end_id_chunks.append(edges.get_column(end_column).unique())
        return pl.concat(end_id_chunks)


def _get_partition_edge_key(stage_name: str) -> str:
    return f"{stage_name}\0partitions"
