"""The memory budget of a run, and a queue of batches that spills to stay within it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from threading import RLock
from weakref import WeakSet

from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.spill.file import SpillExtent, SpillStore

MAX_BATCH_ROWS = 65_536
"""The maximum height of a batch that a blocking node outputs."""


class MemoryBudget:
    """Divides a memory limit. Most of it is reserved for the process, batches in flight and Polars' temporary copies.

    Without `may_spill`, everything stays in memory and no file is written.
    """

    def __init__(self, max_bytes: int, *, may_spill: bool = True) -> None:
        self.max_bytes = max_bytes
        self.max_total_buffer_bytes = max_bytes // 6 if may_spill else 2**62
        """The maximum resident bytes of all buffers together."""
        self.max_node_bytes = self.max_total_buffer_bytes // 2
        """The maximum bytes that one node keeps in memory: an aggregate's groups, or a sorted run."""
        self.max_lookup_bytes = self.max_total_buffer_bytes
        """The maximum bytes of a join's lookup sides. They are not copied once indexed."""
        self.max_working_bytes = self.max_total_buffer_bytes // 4
        """The maximum bytes processed at once when rows do not fit in memory. Each operation makes copies."""
        self.spill_store = SpillStore()
        self.buffers: WeakSet[SpillBuffer] = WeakSet()
        self.lock = RLock()  # A source that sorts fills its buffers in its own thread.

    def spill_if_needed(self) -> None:
        buffers = sorted(self.buffers, key=lambda buffer: buffer.resident_bytes)
        if sum(buffer.resident_bytes for buffer in buffers) <= self.max_total_buffer_bytes:
            return
        # Spilling more than necessary keeps the spilled batches large when many small buffers grow alternately.
        while sum(buffer.resident_bytes for buffer in buffers) > self.max_total_buffer_bytes // 2:
            buffers.pop().spill()


class SpillBuffer:
    """A FIFO queue of batches. The largest buffers of a run are spilled to disk when the budget is exceeded."""

    def __init__(self, memory: MemoryBudget, batches: Iterable[Batch] = ()) -> None:
        self.memory = memory
        self.height = 0
        self.added_bytes = 0
        """The bytes of all rows that were added, resident or spilled."""
        self.resident_bytes = 0
        self._spilled_extents: deque[SpillExtent] = deque()
        self._resident_batches: deque[tuple[Batch, int]] = deque()
        with memory.lock:
            memory.buffers.add(self)
        for batch in batches:
            self.add(batch)

    def add(self, batch: Batch) -> None:
        if not batch.height:
            return
        batch_bytes = batch.estimated_size
        with self.memory.lock:
            self._resident_batches.append((batch, batch_bytes))
            self.height += batch.height
            self.added_bytes += batch_bytes
            self.resident_bytes += batch_bytes
            self.memory.spill_if_needed()

    def spill(self) -> None:
        self._spilled_extents.extend(
            map(self.memory.spill_store.store, merge_small_batches(self._pop_resident_batches()))
        )

    def drain(self) -> Iterator[Batch]:
        """Remove and yield each batch."""
        while True:
            with self.memory.lock:
                extents = self._spilled_extents
                batch_or_extent = extents.popleft() if extents else next(self._pop_resident_batches(), None)
            if batch_or_extent is None:
                return
            yield batch_or_extent.load() if isinstance(batch_or_extent, SpillExtent) else batch_or_extent

    def __iter__(self) -> Iterator[Batch]:
        """Yield each batch without removing it."""
        with self.memory.lock:
            extents, batches = list(self._spilled_extents), [batch for batch, _ in self._resident_batches]
        yield from map(SpillExtent.load, extents)
        yield from batches

    def drain_as_batch(self) -> Batch:
        """Drain all rows into one batch. The buffer must not be empty."""
        return concat_and_rechunk(list(self.drain()))

    def _pop_resident_batches(self) -> Iterator[Batch]:
        while self._resident_batches:
            batch, batch_bytes = self._resident_batches.popleft()
            self.resident_bytes -= batch_bytes
            yield batch


class BatchReader:
    """Reads any number of rows at a time from a sequence of batches."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = iter(batches)
        self._pending_batches: list[Batch] = []

    def take(self, row_count: int) -> Batch:
        """Return the next `row_count` rows, which must exist."""
        while sum(batch.height for batch in self._pending_batches) < row_count:
            self._pending_batches.append(next(self._batches))
        rows = concat_batches(self._pending_batches)
        self._pending_batches = [rows.slice(row_count)]
        return rows.slice(0, row_count)


def split_at_schema_changes(batches: Iterable[Batch]) -> Iterator[Iterator[Batch]]:
    """Each run of consecutive batches that have the same columns."""
    return (run for _, run in groupby(batches, key=lambda batch: batch.frame.columns))


def merge_small_batches(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Concatenate consecutive small batches that have the same columns."""
    for run in split_at_schema_changes(batches):
        yield from _merge_up_to_size(run, attrgetter("height"), MAX_BATCH_ROWS)


def merge_to_working_size(batches: Iterable[Batch], memory: MemoryBudget) -> Iterator[Batch]:
    """Concatenate consecutive batches up to `memory.max_working_bytes`."""
    return _merge_up_to_size(batches, attrgetter("estimated_size"), memory.max_working_bytes)


def _merge_up_to_size(batches: Iterable[Batch], get_size: Callable[[Batch], int], max_size: int) -> Iterator[Batch]:
    """The parts of a result are released before it is yielded."""
    pending_batches: list[Batch] = []
    pending_size = 0
    for batch in batches:
        batch_size = get_size(batch)
        if pending_batches and pending_size + batch_size > max_size:
            merged_batch, pending_batches, pending_size = concat_and_rechunk(pending_batches), [], 0
            yield merged_batch
        pending_batches.append(batch)
        pending_size += batch_size
    if pending_batches:
        merged_batch, pending_batches = concat_and_rechunk(pending_batches), []
        yield merged_batch


def concat_and_rechunk(batches: list[Batch]) -> Batch:
    batch = concat_batches(batches)
    return batch._replace(frame=batch.frame.rechunk())
