"""Mask and index operations on columns of any dtype. A column of length 1 may represent a constant of any length."""

import polars as pl

NULL_INDEX = pl.Series([None], dtype=pl.UInt32)


def get_common_length(*columns: pl.Series) -> int:
    return next((len(column) for column in columns if len(column) != 1), 1)


def broadcast(column: pl.Series, length: int) -> pl.Series:
    """Return `column`, with a constant repeated `length` times."""
    return column if len(column) == length else column.new_from_index(0, length)


def make_row_indexes(length: int) -> pl.Series:
    return pl.int_range(length, dtype=pl.UInt32, eager=True)


def make_mask(row_indexes: pl.Series, length: int) -> pl.Series:
    """Return a mask of `length` rows that is true at `row_indexes`."""
    return pl.Series([False]).new_from_index(0, length).scatter(row_indexes, True)


def gather_rows(column: pl.Series, row_indexes: pl.Series) -> pl.Series:
    """Return the values at `row_indexes`. A constant is returned unchanged."""
    return column if len(column) == 1 else column.gather(row_indexes)


def is_true(mask: pl.Series) -> pl.Series:
    """A boolean column with false for null."""
    return mask.eq_missing(True) if mask.has_nulls() else mask


def make_null_like(column: pl.Series) -> pl.Series:
    """A null constant with the dtype of `column`. `column.clear(1)` takes ten times as long."""
    return column.clear()[NULL_INDEX]


def set_null_unless(column: pl.Series, mask: pl.Series) -> pl.Series:
    """The column's values where the mask is true, and null elsewhere."""
    column = broadcast(column, get_common_length(column, mask))
    if mask.all() and not mask.has_nulls():
        return column
    return column.zip_with(mask, make_null_like(column))


def scatter_by_mask(values: pl.Series, mask: pl.Series) -> pl.Series:
    """The inverse of `filter`: the values in the rows where the mask is true, and null in the others."""
    if len(values) == len(mask) and mask.all():
        return values
    if len(values) == 1:
        return set_null_unless(values, mask)
    return values.gather(set_null_unless(mask.cum_sum() - 1, mask))
