"""The stable sort order of rows in memory.

Polars compares the keys of two rows one by one. Packing a row's keys and its index into one integer, and sorting the
integers, is about ten times as fast.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.base.limits import MAX_INT
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.grouping import build_key_frame
from clinker_engine.runtime.values.decimals import get_bounds
from clinker_engine.runtime.values.masks import make_row_indexes

_MIN_ROWS_FOR_PACKING = 4096
"""For fewer rows, the fixed cost of packing exceeds its gain."""
_MAX_PACKED_BITS = 127
_STRING_SAMPLE_ROWS = 1024


class SortKey(NamedTuple):
    column_name: str
    descending: bool = False
    nulls_last: bool = True


def compute_sort_order(batch: Batch, keys: Sequence[SortKey]) -> pl.Series:
    """The row indexes in sorted order."""
    key_frame = build_key_frame([batch.get_column(key.column_name) for key in keys])
    if (
        batch.height >= _MIN_ROWS_FOR_PACKING
        and (packed_order := _compute_packed_sort_order(key_frame, keys)) is not None
    ):
        return packed_order
    order_expression = pl.arg_sort_by(
        key_frame.columns,
        descending=[key.descending for key in keys],
        nulls_last=[key.nulls_last for key in keys],
        maintain_order=True,
        multithreaded=False,  # Polars' parallel multi-key sort takes four times the CPU time.
    )
    return key_frame.select(order_expression).to_series()


def sort_batch(batch: Batch, keys: Sequence[SortKey]) -> Batch:
    return batch.take(compute_sort_order(batch, keys)) if keys else batch


def _compute_packed_sort_order(key_frame: pl.DataFrame, keys: Sequence[SortKey]) -> pl.Series | None:
    """None if the keys do not fit in one integer."""
    keys_with_bounds: list[tuple[pl.Series, int, int]] = []
    for column in key_frame:
        if (integers := _to_ordered_integers(column)) is None:
            return None
        keys_with_bounds.append((integers, *get_bounds(integers)))
    # A rank is from 0 to the field's range. Each field has two more values, for a null at either end.
    key_radixes = [maximum - minimum + 3 for _, minimum, maximum in keys_with_bounds]
    index_radix = 1 << key_frame.height.bit_length()
    if (math.prod(key_radixes) * index_radix).bit_length() > _MAX_PACKED_BITS:
        return None
    ranks_by_key = [
        _compute_ranks(key, *key_with_bounds) for key, key_with_bounds in zip(keys, keys_with_bounds, strict=True)
    ]
    packed_keys, packed_radix = ranks_by_key[0], key_radixes[0]
    for ranks, radix in zip(
        [*ranks_by_key[1:], make_row_indexes(key_frame.height)], [*key_radixes[1:], index_radix], strict=True
    ):
        packed_radix *= radix
        dtype = _choose_dtype(packed_radix)
        packed_keys = packed_keys.cast(dtype) * pl.Series([radix], dtype=dtype) + ranks.cast(dtype)
    return (packed_keys.sort(multithreaded=False) & pl.Series([index_radix - 1], dtype=packed_keys.dtype)).cast(
        pl.UInt32
    )


def _choose_dtype(max_magnitude: int) -> pl.DataType:
    return pl.Int64() if max_magnitude <= MAX_INT else pl.Int128()


def _compute_ranks(key: SortKey, integers: pl.Series, minimum: int, maximum: int) -> pl.Series:
    """Small integers that ascend in the order of `key`."""
    dtype = _choose_dtype(max(maximum - minimum + 1, -minimum, maximum))
    minimum_value, maximum_value, null_rank = (
        pl.Series([number], dtype=dtype)
        for number in (minimum, maximum, maximum - minimum + 1 if key.nulls_last else -1)
    )
    ranks = maximum_value - integers.cast(dtype) if key.descending else integers.cast(dtype) - minimum_value
    return ranks.zip_with(ranks.is_not_null(), null_rank) if ranks.has_nulls() else ranks


def _to_ordered_integers(column: pl.Series) -> pl.Series | None:
    """Integers with the order and the nulls of `column`. None for strings that are mostly distinct."""
    if column.dtype == pl.String:
        sample = column.gather_every(len(column) // _STRING_SAMPLE_ROWS + 1)
        if sample.n_unique() * 2 > len(sample):
            return None
        column = column.cast(pl.Enum(column.unique().drop_nulls().sort()))
    if column.dtype == pl.Float64:
        # `-0.0` equals `0.0`, and all NaNs are equal and greatest.
        magnitudes = column.abs().fill_nan(math.nan).reinterpret(dtype=pl.Int64)
        return (-magnitudes).zip_with(column < 0, magnitudes)
    return column if column.dtype == pl.Int128 else column.to_physical().cast(pl.Int64)
