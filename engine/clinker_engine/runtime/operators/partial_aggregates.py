"""Reduces rows to one for each group incrementally, so that neither many groups nor one huge group exhausts memory."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from clinker_engine.runtime.batch import (
    FAILURE_GROUP_COLUMN_PREFIX,
    HIDDEN_PREFIX,
    ORIGIN_COLUMN,
    ROW_NUMBER_COLUMN,
    Batch,
    concat_batches,
)
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.spill import SpillBuffer, merge_to_working_size, partition_by_key
from clinker_engine.runtime.values.masks import make_row_indexes

ARRIVAL_INDEX_COLUMN = f"{HIDDEN_PREFIX}arrival"
"""The sequence number of a node's input row. A group has that of its first row."""
GROUP_MAX_COLUMN_PREFIX = f"{HIDDEN_PREFIX}group max "
"""For a column with this prefix, a group has the maximum of its rows."""
GROUP_ANY_FLAG_COLUMN = f"{GROUP_MAX_COLUMN_PREFIX}flag"
"""True for a group if it is true for any of its rows."""


class PartialAggregates:
    """A partial aggregate is a row with a group's keys and accumulator states. Its other columns come from the first
    row, except that with `uses_lowest_row_number` its `ROW_NUMBER_COLUMN` is the minimum.
    """

    def __init__(
        self,
        run: RunContext,
        key_names: Sequence[str],
        aggregation: Aggregation,
        *,
        uses_lowest_row_number: bool = False,
    ) -> None:
        self._uses_lowest_row_number = uses_lowest_row_number
        self._run = run
        self._key_names = key_names
        self._aggregation = aggregation
        self._buffer = SpillBuffer(run.memory)
        self._merged_bytes = 0

    def add(self, state_rows: Batch) -> None:
        """While the groups fit in memory, new rows are merged into them when they reach several times their size."""
        self._buffer.add(state_rows)
        unmerged_bytes = self._buffer.added_bytes - self._merged_bytes
        if self._fits_in_memory and unmerged_bytes > min(4 * self._merged_bytes, self._run.memory.max_node_bytes):
            self._buffer = SpillBuffer(self._run.memory, [self._merge_buffer()])
            self._merged_bytes = self._buffer.added_bytes

    def _merge_buffer(self) -> Batch:
        return self.merge_by_group(concat_batches(list(self._buffer.drain())))

    @property
    def _fits_in_memory(self) -> bool:
        return self._merged_bytes <= self._run.memory.max_node_bytes

    def drain(self) -> Iterator[Batch]:
        """One partial aggregate for each group, in no particular order."""
        if not self._fits_in_memory:
            yield from (
                self.merge_batches(merge_to_working_size(partition.drain(), partition.memory))
                for partition in partition_by_key(self._buffer, self._key_names)
            )
        elif self._buffer.height:
            yield self._merge_buffer()

    def merge_batches(self, batches: Iterable[Batch]) -> Batch:
        """One partial aggregate for each group of one or more batches, in order of first appearance."""
        merged_batches: list[Batch] = []
        for batch in batches:
            merged_batches = [self.merge_by_group(concat_batches([*merged_batches, batch]))]
        return merged_batches[0]

    def merge_by_group(self, state_rows: Batch, key_names: Sequence[str] | None = None) -> Batch:
        """One partial aggregate for each group. `key_names` overrides the keys that the constructor received."""
        groups = RowGroups(list(state_rows.get_columns(key_names or self._key_names).values()), state_rows.height)
        get_first_row_indexes = groups.defer_reduction(make_row_indexes(state_rows.height), pl.Expr.min)
        extremum_getter_by_column = {
            name: groups.defer_reduction(state_rows.get_column(name), pl.Expr.max)
            for name in state_rows.get_hidden_names(FAILURE_GROUP_COLUMN_PREFIX, GROUP_MAX_COLUMN_PREFIX)
        }
        if self._uses_lowest_row_number and not state_rows.get_column(ROW_NUMBER_COLUMN).is_sorted():
            extremum_getter_by_column[ROW_NUMBER_COLUMN] = groups.defer_reduction(
                state_rows.get_column(ROW_NUMBER_COLUMN), pl.Expr.min
            )
        origin_ids = state_rows.get_column(ORIGIN_COLUMN)
        origin_bound_getters = [
            groups.defer_reduction(origin_ids, reducer)
            for reducer in (pl.Expr.min, pl.Expr.max)
            if origin_ids.min() != origin_ids.max()
        ]
        columns = self._aggregation.merge_states(state_rows.get_columns(), groups)
        columns |= {name: get_column() for name, get_column in extremum_getter_by_column.items()}
        if origin_bound_getters:
            columns[ORIGIN_COLUMN] = self._run.origins.merge_origins(
                *(get_bound() for get_bound in origin_bound_getters)
            )
        return state_rows.drop(*columns).take(get_first_row_indexes()).with_columns(columns)

    def find_group_indexes(self, group_batch: Batch, rows: Batch) -> pl.Series:
        """For each of `rows`, the index of its group in `group_batch`."""
        if not self._key_names:
            return pl.zeros(rows.height, pl.UInt32, eager=True)
        all_keys = concat_batches([group_batch.select(self._key_names), rows.select(self._key_names)])
        return RowGroups(all_keys.frame.get_columns(), all_keys.height).group_ids.tail(rows.height)
