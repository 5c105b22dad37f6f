"""Exact reductions of a column: to one value for each group, or to a running total.

A reduction by group returns a `LazyColumn`, so that several reductions can share one pass over the rows.
"""

from collections.abc import Callable
from functools import cache, reduce
from itertools import accumulate, groupby
from operator import itemgetter

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_INTEGER, MAX_INT, MIN_INT
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.values import decimal_scalars, decimals
from clinker_engine.runtime.values.decimal_scalars import MAX_COEFFICIENT, MAX_SCALE
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

LazyColumn = Callable[[], pl.Series]

CARRY_UNIT = 2**32
_ROW_INDEX_LIMIT = 2**32
_VALUE_COLUMN = pl.col("value")
_NATIVELY_ORDERED_KINDS = (Kind.INT, Kind.STRING, Kind.DATE, Kind.DATE_TIME, Kind.BOOL)


def is_all_null(column: pl.Series) -> bool:
    return column.null_count() == len(column)


def make_null_constant() -> pl.Series:
    return values.make_nulls(1)


def sum_groups(numbers: pl.Series, groups: RowGroups) -> LazyColumn:
    """The Polars sum of each group, but null if all its values are null."""
    if is_all_null(numbers):
        return make_null_constant
    if numbers.has_nulls():
        return groups.defer_reduction(numbers, lambda column: pl.when(column.count() > 0).then(column.sum()))
    return groups.defer_reduction(numbers, pl.Expr.sum)


def sum_ints(numbers: pl.Series, carries: pl.Series, groups: RowGroups) -> tuple[LazyColumn, LazyColumn]:
    """An overflow-free sum, as a remainder and a multiple of `CARRY_UNIT`. The multiple is null until it is needed."""
    if decimals.get_max_magnitude(numbers) * len(numbers) <= MAX_INT:
        return sum_groups(numbers, groups), sum_groups(carries, groups)
    return sum_groups(numbers % CARRY_UNIT, groups), sum_groups(
        numbers // CARRY_UNIT + carries.cast(pl.Int64).fill_null(0), groups
    )


def sum_decimals(column: pl.Series, groups: RowGroups) -> LazyColumn:
    """The sum at each group's largest scale. Null if all values are null, or if the sum overflows."""
    if is_all_null(column):
        return make_null_constant
    max_scale = decimals.get_max_scale(column)
    if (coefficients := decimals.rescale_coefficients(column, max_scale, MAX_COEFFICIENT // len(column))) is None:
        get_row_indexes = groups.defer_reduction(make_row_indexes(len(column)), lambda row_indexes: row_indexes)
        return cache(lambda: _sum_decimals_exactly(column, get_row_indexes().to_list()))
    get_totals = sum_groups(coefficients, groups)
    get_scales = groups.defer_reduction(decimals.get_coefficients_and_scales(column)[1], pl.Expr.max)
    return cache(
        lambda: decimals.make_decimals(
            get_totals() // decimals.get_powers_of_ten(max_scale - get_scales()), get_scales()
        )
    )


def _sum_decimals_exactly(column: pl.Series, row_indexes_by_group: list[list[int]]) -> pl.Series:
    scaled_values = decimals.to_scaled_integers(column)
    sums = (
        reduce(_add_exactly, (scaled_values[row_index] for row_index in group_row_indexes))
        for group_row_indexes in row_indexes_by_group
    )
    return decimals.from_scaled_integers(exact_sum and decimal_scalars.round_to_fit(*exact_sum) for exact_sum in sums)


def _add_exactly(
    left: decimal_scalars.ScaledInteger | None, right: decimal_scalars.ScaledInteger | None
) -> decimal_scalars.ScaledInteger | None:
    """Add with unlimited precision, skipping None."""
    if left is None or right is None:
        return left or right
    left_coefficient, right_coefficient, scale = decimal_scalars.align_scales(left, right)
    return left_coefficient + right_coefficient, scale


def find_extremes(column: pl.Series, groups: RowGroups, *, is_max: bool, first_wins_ties: bool = False) -> LazyColumn:
    """Each group's least or greatest value by the order of values.

    Equal numbers are ranked by type and scale, so the order of rows does not matter, unless `first_wins_ties`.
    """
    if is_all_null(column):
        return make_null_constant
    kind, reduction = values.get_kind(column), pl.Expr.max if is_max else pl.Expr.min
    if kind is Kind.FLOAT and not is_negative_zero(column).any():
        return groups.defer_reduction(column, pl.Expr.nan_max if is_max else reduction)
    if kind in _NATIVELY_ORDERED_KINDS:
        return groups.defer_reduction(column, reduction)
    keys = values.build_key(column)
    get_extreme_keys = groups.defer_reduction(
        keys, pl.Expr.nan_max if is_max and keys.dtype == pl.Float64 else reduction
    )

    def select_extreme_values() -> pl.Series:
        # The rank is in the high bits and the row index in the low bits, so one reduction finds the row.
        ranks = make_row_indexes(len(column)).cast(pl.Int64)
        if not first_wins_ties:
            ranks += _rank_equal_numbers(column) * (-_ROW_INDEX_LIMIT if is_max else _ROW_INDEX_LIMIT)
        best_ranks = groups.defer_reduction(
            set_null_unless(ranks, keys.eq_missing(get_extreme_keys().gather(groups.group_ids))), pl.Expr.min
        )()
        return column.gather(best_ranks % _ROW_INDEX_LIMIT)

    return select_extreme_values


def _rank_equal_numbers(column: pl.Series) -> pl.Series:
    """Among equal numbers: an int, decimals by ascending scale, `-0.0`, any other float."""
    ranks, numbers_by_kind = pl.zeros(len(column), pl.Int64, eager=True), values.split_by_kind(column)
    if Kind.DECIMAL in numbers_by_kind:
        ranks += (decimals.get_coefficients_and_scales(numbers_by_kind[Kind.DECIMAL])[1] + 1).fill_null(0)
    if Kind.FLOAT in numbers_by_kind:
        ranks += (MAX_SCALE + 3 - is_negative_zero(numbers_by_kind[Kind.FLOAT]).cast(pl.Int64)).fill_null(0)
    return ranks


def is_negative_zero(floats: pl.Series) -> pl.Series:
    return floats.reinterpret(dtype=pl.Int64) == MIN_INT


def _evaluate_cumulative_by_group(column: pl.Series, group_ids: pl.Series, cumulative_expression: pl.Expr) -> pl.Series:
    frame = pl.DataFrame({"group": group_ids.set_sorted(), "value": column})
    return frame.select(
        (cumulative_expression.forward_fill() if column.has_nulls() else cumulative_expression).over("group")
    ).to_series()


def _is_exactly_summable(numbers: pl.Series) -> bool:
    """Whether `numbers` are whole and so small that no order of adding them rounds."""
    if numbers.has_nulls() or numbers.dtype != pl.Float64:
        return not numbers.has_nulls()
    is_whole = (numbers == numbers.floor()).all()
    return is_whole and numbers.abs().sum() < MAX_EXACT_FLOAT_INTEGER and not is_negative_zero(numbers).any()


def _compute_running_sums_in_one_pass(numbers: pl.Series, group_ids: pl.Series) -> pl.Series:
    """One running sum over all groups, which avoids the cost that Polars has for each group."""
    totals = numbers.cum_sum()
    return totals - set_null_unless(totals - numbers, group_ids.ne_missing(group_ids.shift())).forward_fill()


def compute_running_sums(numbers: pl.Series, group_ids: pl.Series) -> pl.Series:
    """The running sum of one kind of number within each group, skipping nulls. `group_ids` must be ascending.

    Floats are added sequentially. An int may wrap, and a decimal that overflows is null.
    """
    if values.get_kind(numbers) is not Kind.DECIMAL:
        if _is_exactly_summable(numbers):
            return _compute_running_sums_in_one_pass(numbers, group_ids)
        return _evaluate_cumulative_by_group(numbers, group_ids, _VALUE_COLUMN.cum_sum())
    max_scale = decimals.get_max_scale(numbers)
    if (coefficients := decimals.rescale_coefficients(numbers, max_scale, MAX_COEFFICIENT // len(numbers))) is not None:
        scales = _evaluate_cumulative_by_group(
            decimals.get_coefficients_and_scales(numbers)[1], group_ids, _VALUE_COLUMN.cum_max()
        )
        totals = _evaluate_cumulative_by_group(
            coefficients, group_ids, _VALUE_COLUMN.cum_sum()
        ) // decimals.get_powers_of_ten(max_scale - scales)
        return decimals.make_decimals(totals, scales)
    sums: list[decimal_scalars.ScaledInteger | None] = []
    for _, rows in groupby(zip(group_ids, decimals.to_scaled_integers(numbers), strict=True), key=itemgetter(0)):
        sums += [
            exact_sum and decimal_scalars.round_to_fit(*exact_sum)
            for exact_sum in accumulate(map(itemgetter(1), rows), _add_exactly)
        ]
    return decimals.from_scaled_integers(sums)
