"""Buffers the rows of a reshape or a cull until their groups are complete, and outputs them group by group."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch, RowNumberer
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.operators.partial_aggregates import ARRIVAL_INDEX_COLUMN, PartialAggregates
from clinker_engine.runtime.spill import ExternalSorter, SortKey, SpillBuffer, merge_to_working_size, partition_by_key

GROUP_BUFFER_COLUMN_PREFIX = f"{HIDDEN_PREFIX}grouped "
"""The prefix of the columns that are internal to the node."""
_GROUP_ARRIVAL_INDEX_COLUMN = f"{GROUP_BUFFER_COLUMN_PREFIX}group"
_SYNTHESIZING_RULE_INDEX_COLUMN = f"{GROUP_BUFFER_COLUMN_PREFIX}added"


class GroupBuffer:
    """Groups are output in order of first arrival.

    Within a group, rows follow `order_by`, and synthesized rows come last, by rule.
    """

    def __init__(
        self, run: RunContext, key_names: list[str], order_by: list[SortKey], aggregation: Aggregation
    ) -> None:
        self._order_by = order_by
        self._key_names = key_names
        self._input_rows = SpillBuffer(run.memory)
        self._add_arrival_index = RowNumberer(ARRIVAL_INDEX_COLUMN)
        self.partial_aggregates = PartialAggregates(run, key_names, aggregation)
        self._internal_sort_keys = [
            key._replace(column_name=f"{GROUP_BUFFER_COLUMN_PREFIX}order {index}") for index, key in enumerate(order_by)
        ]
        self._output_sorter = ExternalSorter(
            run.memory,
            [
                SortKey(_GROUP_ARRIVAL_INDEX_COLUMN),
                SortKey(_SYNTHESIZING_RULE_INDEX_COLUMN),
                *self._internal_sort_keys,
                SortKey(ARRIVAL_INDEX_COLUMN),
            ],
        )

    def add_input(self, batch: Batch) -> None:
        self._input_rows.add(self._add_arrival_index(batch))

    def iter_partitions(
        self, to_state_rows: Callable[[Batch], Batch]
    ) -> Iterator[tuple[Batch, Iterable[tuple[Batch, pl.Series]]]]:
        """For each hash partition: the groups' partial aggregates, and batches of rows with their group indexes."""
        for partition in partition_by_key(self._input_rows, self._key_names):
            group_batch = self.partial_aggregates.merge_batches(
                map(to_state_rows, merge_to_working_size(partition, partition.memory))
            )
            yield (
                group_batch,
                (
                    self._attach_sort_keys(group_batch, rows)
                    for rows in merge_to_working_size(partition.drain(), partition.memory)
                ),
            )

    def _attach_sort_keys(self, group_batch: Batch, rows: Batch) -> tuple[Batch, pl.Series]:
        group_indexes = self.partial_aggregates.find_group_indexes(group_batch, rows)
        sort_columns = {
            internal_key.column_name: rows.get_column(key.column_name)
            for key, internal_key in zip(self._order_by, self._internal_sort_keys, strict=True)
        }
        return rows.with_columns(
            {
                _GROUP_ARRIVAL_INDEX_COLUMN: group_batch.get_column(ARRIVAL_INDEX_COLUMN).gather(group_indexes),
                **sort_columns,
            }
        ), group_indexes

    def add_output(self, rows: Batch, *, rule_index: int = -1) -> None:
        """`rule_index` identifies the rule that synthesized `rows`, and is -1 for input rows."""
        self._output_sorter.add(
            rows.with_columns(
                {_SYNTHESIZING_RULE_INDEX_COLUMN: pl.repeat(rule_index, rows.height, dtype=pl.Int64, eager=True)}
            )
        )

    def drain(self) -> Iterator[Batch]:
        for batch in self._output_sorter.drain():
            yield batch.drop(ARRIVAL_INDEX_COLUMN, *batch.get_hidden_names(GROUP_BUFFER_COLUMN_PREFIX))
