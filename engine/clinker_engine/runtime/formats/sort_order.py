"""Converts a `sort_order` to sort keys, and checks a file against the order that its source declares."""

from collections.abc import Iterable, Iterator

from clinker_engine.pipeline.sorting import SortField
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch, concat_batches
from clinker_engine.runtime.spill import ExternalSorter, MemoryBudget, SortKey, SpillBuffer, compute_sort_order


def get_sort_keys(fields: Iterable[SortField]) -> list[SortKey]:
    return [SortKey(str(field.field), field.order == "desc", field.null_order != "first") for field in fields]


class SortOrderEnforcer:
    """Buffers the rows of one file, and sorts them if they are out of order."""

    def __init__(self, memory_budget: MemoryBudget, sort_keys: list[SortKey]) -> None:
        self.first_unsorted_row_number: int | None = None
        """The `ROW_NUMBER_COLUMN` of the first row that sorts before its predecessor."""
        self._memory_budget = memory_budget
        self._sort_keys = sort_keys
        self._row_buffer = SpillBuffer(memory_budget)
        self._last_key_row: list[Batch] = []

    def add(self, batch: Batch) -> None:
        self._row_buffer.add(batch)
        if self.first_unsorted_row_number is not None or not batch.height:
            return
        key_rows = concat_batches(
            [*self._last_key_row, batch.select([*(key.column_name for key in self._sort_keys), ROW_NUMBER_COLUMN])]
        )
        ranks = compute_sort_order(key_rows, self._sort_keys).arg_sort().cast(int)
        if len(out_of_order_indexes := (ranks.diff() < 0).arg_true()):
            self.first_unsorted_row_number = key_rows.get_column(ROW_NUMBER_COLUMN)[out_of_order_indexes[0]]
        self._last_key_row = [key_rows.slice(-1)]

    def drain(self) -> Iterator[Batch]:
        if self.first_unsorted_row_number is None:
            return self._row_buffer.drain()
        sorter = ExternalSorter(self._memory_budget, self._sort_keys)
        for batch in self._row_buffer.drain():
            sorter.add(batch)
        return sorter.drain()
