"""Keys by which Polars can group, join, sort and partition any column.

Numbers are equal by value whatever their kind or scale, arrays and maps by content, and other kinds never. All NaNs
are one key, above every number. In a mixed column the kinds sort in the order of `_SORT_RANK_BY_KIND`.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_INTEGER
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values import decimals
from clinker_engine.runtime.values.containers import flatten, flatten_entries, get_item_counts, sum_by_row
from clinker_engine.runtime.values.layout import get_kind, make_nulls, split_by_kind
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.mixed_kinds import coalesce, concat
from clinker_engine.runtime.values.numbers import RUNTIME_NUMBER_KINDS, as_decimal, as_float
from clinker_engine.runtime.values.python import to_python

_NATIVE_KEY_KINDS = {Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING, Kind.DATE, Kind.DATE_TIME}
_SORT_RANK_BY_KIND = {
    **dict.fromkeys(RUNTIME_NUMBER_KINDS, 2),
    Kind.BOOL: 1,
    Kind.STRING: 4,
    Kind.DATE: 5,
    Kind.DATE_TIME: 6,
    Kind.ARRAY: 7,
    Kind.MAP: 8,
}
_NULL_RANK, _NAN_RANK = 0, 3


def build_key(column: pl.Series) -> pl.Series:
    """Return a native column with the same equality, order and nulls. Keys from separate calls are not comparable."""
    if get_kind(column) in _NATIVE_KEY_KINDS:
        return column
    columns_by_kind = split_by_kind(column)
    if not columns_by_kind:
        return make_nulls(len(column), Kind.BOOL)
    if len(columns_by_kind) == 1 and columns_by_kind.keys() <= _NATIVE_KEY_KINDS:
        return next(iter(columns_by_kind.values()))
    if (
        columns_by_kind.keys() == {Kind.INT, Kind.FLOAT}
        and decimals.get_max_magnitude(columns_by_kind[Kind.INT]) <= MAX_EXACT_FLOAT_INTEGER
    ):
        return reduce(coalesce, map(as_float, columns_by_kind.values()))
    if columns_by_kind.keys() <= {Kind.INT, Kind.DECIMAL}:
        decimal_values = reduce(coalesce, map(as_decimal, columns_by_kind.values()))
        aligned_coefficients = decimals.rescale_coefficients(decimal_values, decimals.get_max_scale(decimal_values))
        if aligned_coefficients is not None:
            return aligned_coefficients
    comparables = _to_comparables(column)
    rank_by_value = {value: dense_rank for dense_rank, value in enumerate(sorted(set(comparables)))}
    return set_null_unless(
        pl.Series([rank_by_value[value] for value in comparables], dtype=pl.Int64), column.is_not_null()
    )


def get_value_change_mask(column: pl.Series) -> pl.Series:
    """A mask of the first row and of each row whose value differs from the previous one."""
    keys = build_key(column)
    return pl.concat([pl.Series([True]), keys.slice(1).ne_missing(keys.head(-1))])


def build_join_keys(left: pl.Series, right: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Keys for two columns that can be compared with each other."""
    if left.dtype == right.dtype and get_kind(left) in _NATIVE_KEY_KINDS:
        return left, right
    combined_keys = build_key(concat([left, right]))
    return combined_keys.head(len(left)), combined_keys.slice(len(left))


def compute_stable_hash(columns: Sequence[pl.Series], seed: int = 0) -> pl.Series:
    """A `UInt64` for each row of one or more columns. Equal rows hash alike in every batch of a run."""
    hashes = [_hash_column(column, seed + index) for index, column in enumerate(columns)]
    return reduce(pl.Series.__xor__, hashes)


def _hash_column(column: pl.Series, seed: int) -> pl.Series:
    hashes = pl.Series([0], dtype=pl.UInt64).new_from_index(0, len(column))
    for kind, kind_column in split_by_kind(column).items():
        hashable_values = (
            as_float(kind_column)
            if kind in RUNTIME_NUMBER_KINDS
            else _HASHER_BY_CONTAINER_KIND[kind](kind_column)
            if kind in _HASHER_BY_CONTAINER_KIND
            else kind_column
        )
        hashes = hashable_values.hash(seed).zip_with(kind_column.is_not_null(), hashes)
    return hashes


_HASHER_BY_CONTAINER_KIND: Mapping[Kind, Callable[[pl.Series], pl.Series]] = {
    Kind.ARRAY: lambda arrays: sum_by_row(compute_stable_hash([flatten(arrays)]), get_item_counts(arrays)),
    Kind.MAP: lambda maps: sum_by_row(compute_stable_hash(flatten_entries(maps)), get_item_counts(maps)),
}

_Comparable = tuple[int, object]


def _to_comparables(column: pl.Series) -> list[_Comparable]:
    """Python values that are equal and ordered as the column's are."""
    comparables: list[_Comparable] = [(_NULL_RANK, 0)] * len(column)
    for kind, kind_column in split_by_kind(column).items():
        kind_rank = _SORT_RANK_BY_KIND[kind]
        for row_index, value in enumerate(_to_sortable_values(kind, kind_column)):
            if value is not None:
                comparables[row_index] = (kind_rank, value) if value == value else (_NAN_RANK, 0)
    return comparables


def _to_sortable_values(kind: Kind, column: pl.Series) -> Sequence[object]:
    if kind is Kind.ARRAY:
        return _rebuild_containers(_to_comparables(flatten(column)), column, tuple)
    if kind is Kind.MAP:
        keys, values = flatten_entries(column)
        return _rebuild_containers(
            list(zip(keys, _to_comparables(values), strict=True)), column, lambda pairs: tuple(sorted(pairs))
        )
    return to_python(column) if kind in RUNTIME_NUMBER_KINDS else column.to_physical().to_list()


def _rebuild_containers(
    items: Sequence[tuple[object, object]],
    containers: pl.Series,
    build_container: Callable[[Sequence[tuple[object, object]]], object],
) -> list[object]:
    item_counts = get_item_counts(containers)
    return [
        None if end_index is None else build_container(items[end_index - item_count : end_index])
        for item_count, end_index in zip(item_counts, item_counts.cum_sum(), strict=True)
    ]
