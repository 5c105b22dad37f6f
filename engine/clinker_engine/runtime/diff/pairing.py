"""Pairs the rows of two tables by their digests, in bounded memory.

A digest has a row's pairing key, its index in its table, the hash of its content, and the hash of each column.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.spill.buffer import MAX_BATCH_ROWS, MemoryBudget, SpillBuffer
from clinker_engine.runtime.spill.partitions import choose_partition_count, split_by_hash

PAIRING_KEY_COLUMN, ROW_INDEX_COLUMN, CONTENT_HASH_COLUMN = "pairing key", "row index", "content hash"
BASE_COLUMN_SUFFIX = " in base"
_OCCURRENCE_INDEX_COLUMN = "occurrence"


class PairingResult(NamedTuple):
    """The outcome for some of the rows."""

    unchanged_count: int
    changed_digests: pl.DataFrame
    """The digests of the pairs that differ. The base's columns have `BASE_COLUMN_SUFFIX`."""
    removed_digests: pl.DataFrame
    added_digests: pl.DataFrame


def pair_aligned_rows(
    digest_pairs: Iterable[tuple[pl.DataFrame, pl.DataFrame]], empty_digests: pl.DataFrame, memory: MemoryBudget
) -> Iterator[PairingResult]:
    """For two tables with the same sequence of keys, in chunks of equal height."""
    out_of_order_buffers = SpillBuffer(memory), SpillBuffer(memory)
    for base_digests, new_digests in digest_pairs:
        yield _pair_aligned_chunk(base_digests, new_digests, out_of_order_buffers)
    yield from _pair_out_of_order_rows(out_of_order_buffers, empty_digests, memory)


def _pair_aligned_chunk(
    base_digests: pl.DataFrame, new_digests: pl.DataFrame, out_of_order_buffers: Sequence[SpillBuffer]
) -> PairingResult:
    """Rows that share a key may only have swapped, so those that differ are added to `out_of_order_buffers`."""
    is_different = base_digests[CONTENT_HASH_COLUMN] != new_digests[CONTENT_HASH_COLUMN]
    base_rows, new_rows = base_digests.filter(is_different), new_digests.filter(is_different)
    keys = new_rows[PAIRING_KEY_COLUMN]
    boundary_keys = new_digests[PAIRING_KEY_COLUMN].gather([0, -1])  # These can continue in an adjacent chunk.
    may_share_key = keys.is_duplicated() | keys.is_in(boundary_keys.implode())
    for buffer, rows in zip(out_of_order_buffers, (base_rows, new_rows), strict=True):
        buffer.add(Batch(rows.filter(may_share_key)))
    changed_digests = new_rows.hstack(base_rows.select(pl.all().name.suffix(BASE_COLUMN_SUFFIX))).filter(~may_share_key)
    return PairingResult(
        new_digests.height - new_rows.height, changed_digests, base_digests.clear(), new_digests.clear()
    )


def pair_rows(
    base_digests: Iterable[pl.DataFrame],
    new_digests: Iterable[pl.DataFrame],
    empty_digests: pl.DataFrame,
    memory: MemoryBudget,
    *,
    is_keyed_by_row_id: bool,
) -> Iterator[PairingResult]:
    """Pairs equal rows of one key, then the other rows of one key in order, then equal rows of different keys.

    The last step keeps a row unchanged if only its id changed, as after a node is renamed.
    `empty_digests` has the schema.
    """
    out_of_order_buffers = SpillBuffer(memory), SpillBuffer(memory)
    yield from _pair_ordered_rows(
        (iter(base_digests), iter(new_digests)), out_of_order_buffers, empty_digests, is_keyed_by_row_id
    )
    yield from _pair_out_of_order_rows(out_of_order_buffers, empty_digests, memory)


def _pair_out_of_order_rows(
    out_of_order_buffers: tuple[SpillBuffer, SpillBuffer], empty_digests: pl.DataFrame, memory: MemoryBudget
) -> Iterator[PairingResult]:
    unpaired_buffers = SpillBuffer(memory), SpillBuffer(memory)
    for base_rows, new_rows in _partition_digests(*out_of_order_buffers, PAIRING_KEY_COLUMN, empty_digests):
        equal_pairs, *remaining_rows = _join_digests(base_rows, new_rows, [PAIRING_KEY_COLUMN, CONTENT_HASH_COLUMN])
        changed_digests, *remaining_rows = _join_digests(remaining_rows[0], remaining_rows[1], [PAIRING_KEY_COLUMN])
        for buffer, rows in zip(unpaired_buffers, remaining_rows, strict=True):
            buffer.add(Batch(rows.select(ROW_INDEX_COLUMN, CONTENT_HASH_COLUMN)))
        yield PairingResult(equal_pairs.height, changed_digests, empty_digests, empty_digests)
    for base_rows, new_rows in _partition_digests(
        *unpaired_buffers, CONTENT_HASH_COLUMN, empty_digests.select(ROW_INDEX_COLUMN, CONTENT_HASH_COLUMN)
    ):
        equal_pairs, removed_digests, added_digests = _join_digests(base_rows, new_rows, [CONTENT_HASH_COLUMN])
        yield PairingResult(equal_pairs.height, equal_pairs.clear(), removed_digests, added_digests)


def _pair_ordered_rows(
    digest_iterators: Sequence[Iterator[pl.DataFrame]],
    out_of_order_buffers: Sequence[SpillBuffer],
    empty_digests: pl.DataFrame,
    is_keyed_by_row_id: bool,
) -> Iterator[PairingResult]:
    """Pairs the rows that both sides have in the same order, and adds all other rows to `out_of_order_buffers`.

    It compares a sliding window of each side, so that most rows of a typical edit are never partitioned.
    """
    windows = [empty_digests, empty_digests]
    while True:
        windows = [_fill_window(window, iterator) for window, iterator in zip(windows, digest_iterators, strict=True)]
        if not any(window.height for window in windows):
            return
        # Rows can share any other key, so those pair here only if they are equal.
        base_match_keys, new_match_keys = (
            window[PAIRING_KEY_COLUMN]
            if is_keyed_by_row_id
            else window[PAIRING_KEY_COLUMN] * 3 + window[CONTENT_HASH_COLUMN]
            for window in windows
        )
        is_shared_by_side = [
            base_match_keys.is_in(new_match_keys.implode()),
            new_match_keys.is_in(base_match_keys.implode()),
        ]
        if has_same_order := is_shared_by_side[0].any() and base_match_keys.filter(is_shared_by_side[0]).equals(
            new_match_keys.filter(is_shared_by_side[1])
        ):
            yield _pair_aligned_chunk(
                windows[0].filter(is_shared_by_side[0]), windows[1].filter(is_shared_by_side[1]), out_of_order_buffers
            )
        for side_index, (window, is_shared) in enumerate(zip(windows, is_shared_by_side, strict=True)):
            # The rows after the last pair can still have a partner in the other side's next window.
            consumed_count = is_shared.arg_true()[-1] + 1 if has_same_order else window.height
            out_of_order_buffers[side_index].add(
                Batch(window.head(consumed_count).filter(~is_shared.head(consumed_count)) if has_same_order else window)
            )
            windows[side_index] = window.slice(consumed_count)


def _fill_window(window: pl.DataFrame, digests: Iterator[pl.DataFrame]) -> pl.DataFrame:
    while window.height < MAX_BATCH_ROWS and (digest_frame := next(digests, None)) is not None:
        window = pl.concat([window, digest_frame]) if window.height else digest_frame
    return window


def _partition_digests(
    base_buffer: SpillBuffer, new_buffer: SpillBuffer, key_name: str, empty_digests: pl.DataFrame
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    larger_buffer = max(base_buffer, new_buffer, key=lambda buffer: buffer.added_bytes)
    partitions = [(base_buffer, new_buffer)]
    if larger_buffer.added_bytes > base_buffer.memory.max_working_bytes:
        partition_count = choose_partition_count(larger_buffer)
        partitions = list(
            zip(
                split_by_hash(base_buffer, [key_name], partition_count),
                split_by_hash(new_buffer, [key_name], partition_count),
                strict=True,
            )
        )
    for buffer_pair in partitions:
        base_rows, new_rows = (
            buffer.drain_as_batch().frame if buffer.height else empty_digests for buffer in buffer_pair
        )
        yield base_rows, new_rows


def _join_digests(
    base_digests: pl.DataFrame, new_digests: pl.DataFrame, key_names: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The pairs, and the unpaired rows of each side. Rows with equal keys pair in order."""
    base_keys, new_keys = (rows.select(key_names).with_row_index() for rows in (base_digests, new_digests))
    if any(rows[key_names[0]].n_unique() < rows.height for rows in (base_digests, new_digests)):
        occurrence_index = pl.int_range(pl.len()).over(key_names).alias(_OCCURRENCE_INDEX_COLUMN)
        base_keys, new_keys = base_keys.with_columns(occurrence_index), new_keys.with_columns(occurrence_index)
        key_names = [*key_names, _OCCURRENCE_INDEX_COLUMN]
    index_pairs = new_keys.join(base_keys, on=key_names, suffix=BASE_COLUMN_SUFFIX)
    base_indexes, new_indexes = index_pairs[f"index{BASE_COLUMN_SUFFIX}"], index_pairs["index"]
    pairs = new_digests[new_indexes].hstack(base_digests[base_indexes].select(pl.all().name.suffix(BASE_COLUMN_SUFFIX)))
    return pairs, _remove_rows(base_digests, base_indexes), _remove_rows(new_digests, new_indexes)


def _remove_rows(rows: pl.DataFrame, indexes: pl.Series) -> pl.DataFrame:
    return rows.filter(pl.repeat(True, rows.height, eager=True).scatter(indexes, False)) if len(indexes) else rows
