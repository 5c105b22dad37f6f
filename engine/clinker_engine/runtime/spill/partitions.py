"""Hash partitioning of rows by key."""

from collections.abc import Iterator, Sequence

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch, concat_batches
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.spill.buffer import (
    MemoryBudget,
    SpillBuffer,
    merge_small_batches,
    merge_to_working_size,
    split_at_schema_changes,
)
from clinker_engine.runtime.spill.sort_order import SortKey
from clinker_engine.runtime.spill.sorting import ExternalSorter

MAX_PARTITIONS = 96
"""With more partitions, the spilled batches would be too small."""
_PARTITION_ID_COLUMN = f"{HIDDEN_PREFIX}part"


def partition_by_key(rows: SpillBuffer, key_names: Sequence[str], recursion_depth: int = 0) -> Iterator[SpillBuffer]:
    """Drain `rows` into non-empty partitions that preserve row order and share no key.

    A partition is no larger than `MemoryBudget.max_working_bytes`, unless all of its keys have the same hash.
    """
    if rows.added_bytes <= rows.memory.max_working_bytes or not key_names:
        if rows.height:
            yield rows
        return
    # The most common key of the first batch gets its own partition, so that a skewed key is not repartitioned
    # repeatedly.
    partition_count = choose_partition_count(rows)
    most_common_hash = _hash_keys(next(iter(rows)), key_names, recursion_depth).mode()[0]
    partitions = [SpillBuffer(rows.memory) for _ in range(partition_count + 1)]
    # Each batch is cut into many parts, and small parts take several times their estimated size.
    for batch in (
        batch for run in split_at_schema_changes(rows.drain()) for batch in merge_to_working_size(run, rows.memory)
    ):
        hashes = _hash_keys(batch, key_names, recursion_depth)
        _distribute_rows(batch, (hashes % partition_count).set(hashes == most_common_hash, partition_count), partitions)
    yield partitions.pop()
    while partitions:
        yield from partition_by_key(partitions.pop(), key_names, recursion_depth + 1)


def split_hash_collisions(partition: SpillBuffer, key_names: Sequence[str]) -> Iterator[Batch | SpillBuffer]:
    """Split a result of `partition_by_key`, so that a buffer larger than `max_working_bytes` has only one key.

    Numbers that round to one float have the same hash, as do arrays that differ only in order. The parts are non-empty,
    share no key, and preserve the row order of each key.
    """
    if not key_names or partition.added_bytes <= partition.memory.max_working_bytes:
        yield partition
        return
    first_key = next(iter(partition)).select(key_names).slice(0, 1)
    if all(_compute_key_ids(first_key, batch).max() == 0 for batch in partition):
        yield partition
        return
    sorter = ExternalSorter(partition.memory, list(map(SortKey, key_names)))
    for batch in partition.drain():
        sorter.add(batch)
    last_key, last_key_rows = first_key, SpillBuffer(partition.memory)
    for batch in sorter.drain():
        key_ids = _compute_key_ids(last_key, batch)
        continues_last_key = (key_ids == 0) & bool(last_key_rows.height)
        last_key_rows.add(batch.filter(continues_last_key))
        if not continues_last_key.all():
            has_last_key = key_ids == key_ids[-1]
            complete_rows = batch.filter(~continues_last_key & ~has_last_key)
            yield from (rows for rows in (last_key_rows, complete_rows) if rows.height)
            last_key = batch.select(key_names).slice(-1)
            last_key_rows = SpillBuffer(partition.memory, [batch.filter(has_last_key)])
    yield last_key_rows


def _compute_key_ids(key: Batch, rows: Batch) -> pl.Series:
    """An id for the key of each of `rows`. It is 0 for `key`, which is one row of the key columns."""
    keys = concat_batches([key, rows.select(key.frame.columns)])
    return RowGroups(list(keys.get_columns().values()), keys.height).group_ids.slice(1)


def choose_partition_count(rows: SpillBuffer) -> int:
    """Enough partitions that each fits the working limit even if the split is uneven."""
    return min(rows.added_bytes * 5 // (rows.memory.max_working_bytes * 4) + 2, MAX_PARTITIONS)


class HashPartitions:
    """A key maps to the same partition in all instances with the same `partition_count`."""

    def __init__(self, memory: MemoryBudget, key_names: Sequence[str], partition_count: int) -> None:
        self._key_names = key_names
        self.buffers = [SpillBuffer(memory) for _ in range(partition_count if key_names else 1)]

    def add(self, batch: Batch) -> None:
        if self._key_names:
            _distribute_rows(batch, _hash_keys(batch, self._key_names, 0) % len(self.buffers), self.buffers)
        else:
            self.buffers[0].add(batch)


def split_by_hash(rows: SpillBuffer, key_names: Sequence[str], partition_count: int) -> list[SpillBuffer]:
    """Drain `rows` into `HashPartitions`."""
    partitions = HashPartitions(rows.memory, key_names, partition_count)
    for batch in merge_small_batches(rows.drain()):
        partitions.add(batch)
    return partitions.buffers


def _distribute_rows(batch: Batch, partition_ids: pl.Series, partitions: Sequence[SpillBuffer]) -> None:
    frame = batch.frame.with_columns(partition_ids.alias(_PARTITION_ID_COLUMN))
    for (partition_id,), rows in frame.partition_by(_PARTITION_ID_COLUMN, as_dict=True, include_key=False).items():
        partitions[partition_id].add(batch._replace(frame=rows))


def _hash_keys(batch: Batch, key_names: Sequence[str], recursion_depth: int) -> pl.Series:
    return values.compute_stable_hash([batch.get_column(key_name) for key_name in key_names]).hash(recursion_depth + 1)
