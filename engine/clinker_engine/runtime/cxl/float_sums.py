"""Exact sums of floats by group, rounded once, so that a total depends on neither row order nor batch size.

Values are split into levels: columns whose values are multiples of one power of two, and small enough that Polars adds
them without rounding (Rump, Ogita and Oishi's error-free extraction). A group's level totals are then compressed into
two floats. Only what does not fit those, such as 1e300 + 1 + 1e-300, takes a Python integer.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import add
from typing import NamedTuple, cast

import polars as pl

from clinker_engine.runtime.cxl import reductions
from clinker_engine.runtime.cxl.reductions import LazyColumn, is_all_null, make_null_constant
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.values.decimals import make_int128
from clinker_engine.runtime.values.masks import broadcast, set_null_unless

_MAX_LEVELS = 6
"""Each level takes about 32 bits of the values, and one more column of memory."""
_MAX_MAGNITUDE = 2.0**960
"""The total of a level of larger values could overflow."""
_FIXED_POINT_FRACTION_BITS = 1074
"""Every finite float is a multiple of `2**-_FIXED_POINT_FRACTION_BITS`."""
_INT_SPLIT_MODULUS = 2**48


class FloatSum(NamedTuple):
    """The exact total is the sum of the three. A single value is a `high` with two null columns."""

    high: pl.Series
    """Null if there is no value. If it is not finite, it is the total."""
    low: pl.Series
    remainder: pl.Series
    """A hexadecimal integer, in units of `2**-_FIXED_POINT_FRACTION_BITS`. Null for zero."""


def merge_float_sums(sums: FloatSum, groups: RowGroups) -> list[LazyColumn]:
    """The columns of a `FloatSum` that has one row for each group."""
    if is_all_null(sums.high):
        return [make_null_constant, make_null_constant, make_null_constant]
    terms = [column.fill_null(0.0) for column in (sums.high, sums.low) if not is_all_null(column)]
    get_null_or_non_finite_total, large_terms = None, []
    is_within_max_magnitude = terms[0].abs() <= _MAX_MAGNITUDE
    if sums.high.has_nulls() or not is_within_max_magnitude.all():
        # This total is null for a group of nulls, infinite or NaN for a group that has such a value, and else zero.
        is_finite = terms[0].is_finite()
        get_null_or_non_finite_total = reductions.sum_groups((sums.high * 0.0).zip_with(is_finite, sums.high), groups)
        is_large = is_finite & ~is_within_max_magnitude
        large_terms = [set_null_unless(term, is_large) for term in terms] if is_large.any() else []
        terms = [set_null_unless(term, is_within_max_magnitude).fill_null(0.0) for term in terms]
    is_negative_zero = reductions.is_negative_zero(sums.high)
    get_all_negative_zero_mask = (
        groups.defer_reduction(is_negative_zero, pl.Expr.all) if is_negative_zero.any() else None
    )
    levels, residuals = _extract_levels(terms)
    lazy_level_totals = [groups.defer_reduction(level, pl.Expr.sum) for level in levels]

    @cache
    def compute_sums() -> FloatSum:
        high, low, rounding_errors = _compress_terms([get_total() for get_total in lazy_level_totals])
        fixed_point_by_row = _sum_as_fixed_point(rounding_errors)
        for row_index, fixed_point_value in _sum_as_fixed_point(
            [*large_terms, *residuals], sums.remainder, groups
        ).items():
            fixed_point_by_row[row_index] += fixed_point_value
        if get_null_or_non_finite_total:
            high += get_null_or_non_finite_total()
        if get_all_negative_zero_mask:
            high = high.zip_with(~get_all_negative_zero_mask(), high * -1.0)
        return FloatSum(high, low, _encode_remainders(fixed_point_by_row, len(high)))

    return [lambda: compute_sums().high, lambda: compute_sums().low, lambda: compute_sums().remainder]


def round_float_sums(sums: FloatSum, integer_totals: pl.Series) -> pl.Series:
    """The nearest float to each total plus its `Int128` from `integer_totals`. Null where the total has no float."""
    is_finite = sums.high.is_finite().fill_null(False)
    high = set_null_unless(sums.high, is_finite).fill_null(0.0)
    low, rounding_errors = broadcast(sums.low.cast(pl.Float64).fill_null(0.0), len(high)), list[pl.Series]()
    has_no_integer = integer_totals.is_null()
    if not is_all_null(integer_totals):
        integer_totals = broadcast(integer_totals.fill_null(0), len(high))
        lower_bits = integer_totals % make_int128(_INT_SPLIT_MODULUS)
        high, low, rounding_errors = _compress_terms(
            [high, low, (integer_totals - lower_bits).cast(pl.Float64), lower_bits.cast(float)]
        )
    totals = high + low
    if fixed_point_by_row := _sum_as_fixed_point(rounding_errors, sums.remainder):
        row_indexes = sorted(fixed_point_by_row)
        inexact_rows = zip(row_indexes, high.gather(row_indexes), low.gather(row_indexes), strict=True)
        totals.scatter(
            row_indexes,
            [
                _from_fixed_point(
                    fixed_point_by_row[row_index] + _to_fixed_point(high_part) + _to_fixed_point(low_part)
                )
                for row_index, high_part, low_part in inexact_rows
            ],
        )
    is_negative_zero = reductions.is_negative_zero(sums.high) & has_no_integer
    return totals.zip_with(is_finite & ~is_negative_zero, sums.high)


def _extract_levels(terms: list[pl.Series]) -> tuple[list[pl.Series], list[pl.Series]]:
    """At least one level, largest first, and what remains of `terms`. Together they add up to `terms` in each row."""
    headroom_bits = (len(terms) * len(terms[0])).bit_length() + 1
    levels: list[pl.Series] = []
    while len(levels) < _MAX_LEVELS:
        magnitude = max(max(cast(float, term.max()), -cast(float, term.min())) for term in terms)
        if levels and not magnitude:
            return levels, []
        # Adding the pivot rounds a value to a multiple of the pivot's last bit.
        pivot = math.ldexp(1.0, math.frexp(magnitude)[1] + headroom_bits)
        leading_parts = [term + pivot - pivot for term in terms]
        terms = [term - part for term, part in zip(terms, leading_parts, strict=True)]
        levels.append(reduce(add, leading_parts))
    return levels, terms


def _compress_terms(terms: Sequence[pl.Series]) -> tuple[pl.Series, pl.Series, list[pl.Series]]:
    """Two columns and some rounding errors, mostly zeros, that add up to `terms` exactly in each row."""
    high, rounding_errors = _add_with_rounding_errors(terms)
    low, rounding_errors = (
        _add_with_rounding_errors(rounding_errors) if rounding_errors else (pl.zeros(len(high), eager=True), [])
    )
    return high, low, rounding_errors


def _add_with_rounding_errors(terms: Sequence[pl.Series]) -> tuple[pl.Series, list[pl.Series]]:
    """The sum from the last term to the first, and the exact error of each addition (Knuth's two-sum)."""
    total, rounding_errors = terms[-1], []
    for term in reversed(terms[:-1]):
        rounded_total = total + term
        added_part = rounded_total - total
        rounding_errors.append((total - (rounded_total - added_part)) + (term - added_part))
        total = rounded_total
    return total, rounding_errors[::-1]


def _sum_as_fixed_point(
    columns: Iterable[pl.Series], remainders: pl.Series | None = None, groups: RowGroups | None = None
) -> defaultdict[int, int]:
    """The exact total of each row, or of each of `groups`, that has a value other than zero or null."""
    total_by_row_or_group = defaultdict[int, int](int)

    def add_fixed_point_values(row_indexes: pl.Series, fixed_point_values: Iterable[int]) -> None:
        if len(row_indexes):
            total_indexes = row_indexes if groups is None else groups.group_ids.gather(row_indexes)
            for index, fixed_point_value in zip(total_indexes.to_list(), fixed_point_values, strict=True):
                total_by_row_or_group[index] += fixed_point_value

    for column in columns:
        row_indexes = (column != 0).arg_true()
        add_fixed_point_values(row_indexes, map(_to_fixed_point, column.gather(row_indexes).to_list()))
    if remainders is not None:
        add_fixed_point_values(remainders.is_not_null().arg_true(), (int(text, 16) for text in remainders.drop_nulls()))
    return total_by_row_or_group


def _encode_remainders(fixed_point_by_row: dict[int, int], height: int) -> pl.Series:
    if not (
        row_indexes := sorted(
            row_index for row_index, fixed_point_value in fixed_point_by_row.items() if fixed_point_value
        )
    ):
        return make_null_constant()
    return pl.repeat(None, height, dtype=pl.String, eager=True).scatter(
        row_indexes, [f"{fixed_point_by_row[row_index]:x}" for row_index in row_indexes]
    )


def _to_fixed_point(number: float) -> int:
    numerator, denominator = number.as_integer_ratio()
    return numerator << (_FIXED_POINT_FRACTION_BITS + 1 - denominator.bit_length())


def _from_fixed_point(fixed_point_value: int) -> float:
    try:
        return fixed_point_value / (1 << _FIXED_POINT_FRACTION_BITS)
    except OverflowError:
        return math.inf if fixed_point_value > 0 else -math.inf
