"""Holds each partition's `$window.collect` or `$window.distinct` array once, instead of once for each row."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.spill import MemoryBudget
from clinker_engine.runtime.spill.file import SpillExtent
from clinker_engine.runtime.values.containers import get_item_counts

_MAX_EXPANDED_SLICE_BYTES = 16 * 1024**2
_ARRAYS_COLUMN = "arrays"


class CollectionStore:
    """Rows refer to their partition's array by an index, which `expand_references` replaces in bounded slices."""

    def __init__(self, memory: MemoryBudget) -> None:
        self._memory = memory
        self._chunks: list[Batch | SpillExtent] = []
        self._chunk_starts = [0]
        self._total_bytes = 0

    def add(self, arrays: pl.Series) -> pl.Series:
        """Store `arrays`, and return a reference to each: a struct of its index and its approximate size in bytes."""
        chunk, start = Batch.from_columns({_ARRAYS_COLUMN: arrays}), self._chunk_starts[-1]
        self._total_bytes += chunk.estimated_size
        self._chunks.append(
            chunk if self._total_bytes <= self._memory.max_node_bytes else self._memory.spill_store.store(chunk)
        )
        self._chunk_starts.append(start + len(arrays))
        item_counts = get_item_counts(arrays).fill_null(0)
        bytes_per_item = chunk.estimated_size // max(int(item_counts.sum()), 1) + 16
        indexes = pl.int_range(start, start + len(arrays), eager=True)
        return pl.DataFrame({"index": indexes, "size": item_counts * bytes_per_item}).to_struct()

    def expand_references(self, batch: Batch, column_names: Sequence[str]) -> Iterator[Batch]:
        """Yield `batch` in slices, with the references in `column_names` replaced by their arrays."""
        if not column_names:
            yield batch
            return
        row_byte_counts = pl.select(
            pl.sum_horizontal(batch.get_column(name).struct.field("size") for name in column_names)
        )
        slice_ids = row_byte_counts.to_series().cum_sum() // min(
            self._memory.max_working_bytes, _MAX_EXPANDED_SLICE_BYTES
        )
        start = 0
        for height in slice_ids.rle().struct.field("len"):
            rows = batch.slice(start, height)
            yield rows.with_columns(
                {name: self._gather_arrays(rows.get_column(name).struct.field("index")) for name in column_names}
            )
            start += height

    def _gather_arrays(self, indexes: pl.Series) -> pl.Series:
        unique_indexes, arrays = indexes.unique().sort(), []
        remaining_indexes = unique_indexes
        while len(remaining_indexes):
            chunk_index = bisect_right(self._chunk_starts, remaining_indexes[0]) - 1
            start, end = self._chunk_starts[chunk_index : chunk_index + 2]
            index_count, chunk = remaining_indexes.search_sorted(end, "left"), self._chunks[chunk_index]
            rows = chunk if isinstance(chunk, Batch) else chunk.load()
            arrays.append(rows.get_column(_ARRAYS_COLUMN).gather(remaining_indexes.head(index_count) - start))
            remaining_indexes = remaining_indexes.slice(index_count)
        return values.concat(arrays).rechunk().gather(unique_indexes.search_sorted(indexes))
