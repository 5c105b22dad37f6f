"""A stable sort of any number of rows."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch, RowNumberer
from clinker_engine.runtime.spill.buffer import MAX_BATCH_ROWS, MemoryBudget, SpillBuffer, concat_and_rechunk
from clinker_engine.runtime.spill.file import SpillExtent
from clinker_engine.runtime.spill.sort_order import SortKey, compute_sort_order
from clinker_engine.runtime.values import Value

MAX_MERGED_RUNS = 128
"""The maximum number of sorted runs merged at once. The merge holds up to one chunk of each."""
MIN_CHUNK_ROWS = 256
_ARRIVAL_INDEX_COLUMN = f"{HIDDEN_PREFIX}arrival in sort"


class _SortedRunChunk(NamedTuple):
    """Part of a sorted run."""

    extent: SpillExtent
    byte_count: int
    first_row_keys: tuple[Value, ...]
    """The keys of its first row, the last of which is the arrival number."""


class ExternalSorter:
    """Add batches, then drain them in order. Ties keep the order in which they were added."""

    def __init__(self, memory: MemoryBudget, keys: Sequence[SortKey]) -> None:
        self._memory = memory
        self._keys = keys
        self._keys_with_arrival = [*keys, SortKey(_ARRIVAL_INDEX_COLUMN)]
        self._unsorted_rows = SpillBuffer(memory)
        self._sorted_runs: list[list[_SortedRunChunk]] = []
        self._add_arrival_index = RowNumberer(_ARRIVAL_INDEX_COLUMN)

    def add(self, batch: Batch) -> None:
        self._unsorted_rows.add(batch)
        if self._unsorted_rows.added_bytes > self._memory.max_node_bytes:
            self._flush_sorted_run()

    def drain(self) -> Iterator[Batch]:
        if not self._sorted_runs:
            if self._unsorted_rows.height:
                yield from _iter_sorted_batches(self._unsorted_rows.drain_as_batch(), self._keys)
            return
        self._flush_sorted_run()
        while (excess_run_count := len(self._sorted_runs) - MAX_MERGED_RUNS) > 0:
            merged_run_count = min(excess_run_count + 1, MAX_MERGED_RUNS)
            self._store_sorted_run(self._merge_sorted_runs(self._sorted_runs[:merged_run_count]))
            del self._sorted_runs[:merged_run_count]
        runs, self._sorted_runs = self._sorted_runs, []
        for batch in self._merge_sorted_runs(runs):
            yield batch.drop(_ARRIVAL_INDEX_COLUMN)

    def _flush_sorted_run(self) -> None:
        if self._unsorted_rows.height:
            rows, self._unsorted_rows = self._unsorted_rows.drain_as_batch(), SpillBuffer(self._memory)
            self._store_sorted_run(_iter_sorted_batches(self._add_arrival_index(rows), self._keys))

    def _store_sorted_run(self, batches: Iterable[Batch]) -> None:
        chunks = []
        for batch in batches:
            row_bytes = batch.estimated_size // batch.height + 1
            chunk_row_count = max(self._memory.max_node_bytes // MAX_MERGED_RUNS // row_bytes, MIN_CHUNK_ROWS)
            first_row_key_columns = (
                batch.get_column(key.column_name).gather_every(chunk_row_count) for key in self._keys_with_arrival
            )
            # Copy to Python values, because a string column could keep the buffers of the whole run alive.
            first_row_keys_by_chunk = zip(*map(values.to_python, first_row_key_columns), strict=True)
            for chunk, first_row_keys in zip(batch.iter_slices(chunk_row_count), first_row_keys_by_chunk, strict=True):
                chunks.append(
                    _SortedRunChunk(self._memory.spill_store.store(chunk), chunk.height * row_bytes, first_row_keys)
                )
        self._sorted_runs.append(chunks)

    def _merge_sorted_runs(self, runs: list[list[_SortedRunChunk]]) -> Iterator[Batch]:
        """Load chunks in order of their first keys. All rows before the last loaded first key are then final."""
        chunks = [chunk for run in runs for chunk in run]
        columns = map(values.from_python, zip(*(chunk.first_row_keys for chunk in chunks), strict=True))
        first_rows = Batch.from_columns(
            dict(zip((key.column_name for key in self._keys_with_arrival), columns, strict=True))
        )
        loaded_batches: list[Batch] = []
        loaded_bytes = 0
        for index in compute_sort_order(first_rows, self._keys_with_arrival):
            chunk = chunks[index]
            loaded_batches.append(chunk.extent.load())
            loaded_bytes += chunk.byte_count
            if loaded_bytes > self._memory.max_working_bytes:
                rows, loaded_batches, loaded_bytes = concat_and_rechunk(loaded_batches), [], 0
                sorted_indexes = compute_sort_order(rows, self._keys_with_arrival)
                emittable_row_count = (
                    rows.get_column(_ARRIVAL_INDEX_COLUMN).gather(sorted_indexes).index_of(chunk.first_row_keys[-1])
                    or 0
                )
                yield from _iter_batches_at_indexes(rows, sorted_indexes.head(emittable_row_count))
                loaded_batches.append(rows.take(sorted_indexes.slice(emittable_row_count)))
        yield from _iter_sorted_batches(concat_and_rechunk(loaded_batches), self._keys_with_arrival)


def _iter_sorted_batches(rows: Batch, keys: Sequence[SortKey]) -> Iterator[Batch]:
    return _iter_batches_at_indexes(rows, compute_sort_order(rows, keys))


def _iter_batches_at_indexes(rows: Batch, sorted_indexes: pl.Series) -> Iterator[Batch]:
    return (
        rows.take(sorted_indexes.slice(start, MAX_BATCH_ROWS))
        for start in range(0, len(sorted_indexes), MAX_BATCH_ROWS)
    )
