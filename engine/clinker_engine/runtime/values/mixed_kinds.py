"""Combines values of different kinds in one column, without converting them."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values.containers import flatten, flatten_entries, get_item_counts, make_arrays, make_maps
from clinker_engine.runtime.values.layout import get_kind, make_nulls, merge_kinds, split_by_kind
from clinker_engine.runtime.values.masks import broadcast, get_common_length, is_true, make_null_like, make_row_indexes


def unify_dtypes(columns: Sequence[pl.Series]) -> list[pl.Series]:
    """Return the same columns with one common dtype."""
    dtype = columns[0].dtype
    if all(column.dtype == dtype for column in columns[1:]):
        return list(columns)
    kind_columns_per_input = [split_by_kind(column) if column.null_count() < len(column) else {} for column in columns]
    kinds = {kind for kind_columns in kind_columns_per_input for kind in kind_columns}
    unified_columns_by_kind = {
        kind: _unify_kind_dtypes(kind, [kind_columns.get(kind) for kind_columns in kind_columns_per_input], columns)
        for kind in kinds
    }
    return [
        merge_kinds({kind: kind_columns[index] for kind, kind_columns in unified_columns_by_kind.items()}, len(column))
        for index, column in enumerate(columns)
    ]


def _unify_kind_dtypes(
    kind: Kind, kind_columns: list[pl.Series | None], columns: Sequence[pl.Series]
) -> list[pl.Series]:
    present_columns = [kind_column for kind_column in kind_columns if kind_column is not None]
    if any(kind_column.dtype != present_columns[0].dtype for kind_column in present_columns):
        present_columns = (
            _unify_array_dtypes(present_columns) if kind is Kind.ARRAY else _unify_map_dtypes(present_columns)
        )
    null_column, remaining_columns = make_null_like(present_columns[0]), iter(present_columns)
    return [
        broadcast(null_column, len(column)) if kind_column is None else next(remaining_columns)
        for kind_column, column in zip(kind_columns, columns, strict=True)
    ]


def _unify_array_dtypes(columns: list[pl.Series]) -> list[pl.Series]:
    item_columns = unify_dtypes([flatten(column) for column in columns])
    return [
        make_arrays(flat_items, get_item_counts(column))
        for flat_items, column in zip(item_columns, columns, strict=True)
    ]


def _unify_map_dtypes(columns: list[pl.Series]) -> list[pl.Series]:
    key_columns, value_columns = zip(*map(flatten_entries, columns), strict=True)
    return list(map(make_maps, key_columns, unify_dtypes(value_columns), map(get_item_counts, columns), strict=True))


def concat(columns: Sequence[pl.Series]) -> pl.Series:
    return pl.concat(unify_dtypes(columns))


def interleave_columns(columns: Sequence[pl.Series], length: int) -> pl.Series:
    """The first value of each column, then the second of each, and so on."""
    if not columns:
        return make_nulls(0)
    indexes = make_row_indexes(length * len(columns))
    concatenated_column = concat([broadcast(column, length) for column in columns]).rechunk()
    return concatenated_column.gather(indexes % len(columns) * length + indexes // len(columns))


def make_maps_from_columns(columns: Mapping[str, pl.Series]) -> pl.Series:
    """One map for each row of `columns`, whose names are its keys."""
    map_count = len(next(iter(columns.values())))
    keys = pl.Series(list(columns)).gather(make_row_indexes(map_count * len(columns)) % len(columns))
    entry_counts = pl.repeat(len(columns), map_count, dtype=pl.Int64, eager=True)
    return make_maps(keys, interleave_columns(list(columns.values()), map_count), entry_counts)


def concat_frames(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate one or more frames. Columns are in order of first occurrence, and null where a frame lacks them."""
    frames = list(frames)
    names_and_dtypes = frames[0].columns, frames[0].dtypes  # Comparing a `schema` takes seven times as long.
    if all((frame.columns, frame.dtypes) == names_and_dtypes for frame in frames[1:]):
        return pl.concat(frames)
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    return pl.DataFrame({name: _concat_column(frames, name) for name in names})


def _concat_column(frames: list[pl.DataFrame], name: str) -> pl.Series:
    frame_columns = [frame[name] if name in frame else make_nulls(frame.height) for frame in frames]
    dtypes = {frame_column.dtype for frame_column in frame_columns} - {pl.Null()}
    if len(dtypes) == 1:  # This also handles the runtime's internal columns, which are not CXL values.
        return pl.concat([frame_column.cast(*dtypes) for frame_column in frame_columns])
    return concat(frame_columns)


def choose(mask: pl.Series, true_values: pl.Series, false_values: pl.Series) -> pl.Series:
    """`true_values` where the mask is true, else `false_values`. Any of the three may be a constant."""
    length, mask = get_common_length(mask, true_values, false_values), is_true(mask)
    if mask.all():
        return broadcast(true_values, length)
    if not mask.any():
        return broadcast(false_values, length)
    true_values, false_values = unify_dtypes([true_values, false_values])
    return (
        broadcast(true_values, length)
        if get_kind(true_values) is Kind.NULL
        else true_values.zip_with(mask, false_values)
    )


def coalesce(first: pl.Series, second: pl.Series) -> pl.Series:
    return choose(first.is_not_null(), first, second)
