"""Buffering, sorting and hash partitioning of any number of rows in bounded memory."""

from clinker_engine.runtime.spill.buffer import BatchReader, MemoryBudget, SpillBuffer, merge_to_working_size
from clinker_engine.runtime.spill.partitions import (
    HashPartitions,
    partition_by_key,
    split_by_hash,
    split_hash_collisions,
)
from clinker_engine.runtime.spill.sort_order import SortKey, compute_sort_order, sort_batch
from clinker_engine.runtime.spill.sorting import ExternalSorter

__all__ = [
    "BatchReader",
    "ExternalSorter",
    "HashPartitions",
    "MemoryBudget",
    "SortKey",
    "SpillBuffer",
    "compute_sort_order",
    "merge_to_working_size",
    "partition_by_key",
    "sort_batch",
    "split_by_hash",
    "split_hash_collisions",
]
