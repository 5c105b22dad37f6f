"""The aggregate functions as mergeable states. A single row is the state of a group of one."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl

from clinker_engine.base.limits import MAX_INT
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl import reductions
from clinker_engine.runtime.cxl.dispatch import CallSite, select_kind
from clinker_engine.runtime.cxl.float_sums import FloatSum, merge_float_sums, round_float_sums
from clinker_engine.runtime.cxl.kernels.collections import build_array
from clinker_engine.runtime.cxl.reductions import CARRY_UNIT, LazyColumn, is_all_null
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.values import JSON_NUMBER_TEXT_KIND, decimals, flatten, make_arrays
from clinker_engine.runtime.values.containers import get_item_counts
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.numbers import RUNTIME_NUMBER_KINDS, as_float

AccumulatorState = Sequence[pl.Series]


class Accumulator(NamedTuple):
    state_column_count: int
    """All state columns are null for a group with no rows."""
    init_row_states: Callable[..., AccumulatorState]
    """Takes the call site and the argument columns, and returns the state of each row."""
    merge_states: Callable[[AccumulatorState, RowGroups], Sequence[LazyColumn]]
    """Merges the states of each group. An all-null column may be returned with length 1."""
    finish_states: Callable[[CallSite, AccumulatorState], pl.Series]


def collect_state_columns(lazy_columns: Sequence[LazyColumn], groups: RowGroups) -> AccumulatorState:
    """Evaluate `lazy_columns`, and broadcast each to the number of groups."""
    columns = [get_column() for get_column in lazy_columns]
    length = (
        len(groups) if all(len(column) == 1 and is_all_null(column) for column in columns) else max(map(len, columns))
    )
    return [values.broadcast(column, length) for column in columns]


def _init_count_states(site: CallSite, *arguments: pl.Series) -> AccumulatorState:
    return [arguments[0].is_not_null().cast(pl.Int64) if arguments else values.make_constant(1)]


def _merge_counts(state: AccumulatorState, groups: RowGroups) -> list[LazyColumn]:
    return [reductions.sum_groups(state[0], groups)]


class _SumState(NamedTuple):
    """One total for each kind of number. An unused total is a null column, which takes no memory."""

    int_totals: pl.Series
    int_carries: pl.Series
    float_high_parts: pl.Series
    float_low_parts: pl.Series
    float_remainders: pl.Series
    decimal_totals: pl.Series
    decimal_overflow_flags: pl.Series

    @property
    def float_sum(self) -> FloatSum:
        return FloatSum(self.float_high_parts, self.float_low_parts, self.float_remainders)

    @property
    def int128_totals(self) -> pl.Series:
        return self.int_totals.cast(pl.Int128) + self.int_carries.cast(pl.Int128).fill_null(0) * decimals.make_int128(
            CARRY_UNIT
        )


_SUM_STATE_COLUMN_COUNT = len(_SumState._fields)


def _init_sum_states(site: CallSite, numbers: pl.Series) -> _SumState:
    numbers_by_kind, null_column = values.split_by_kind(numbers), values.make_nulls(1)
    for kind in numbers_by_kind.keys() - RUNTIME_NUMBER_KINDS:
        site.fail(numbers_by_kind[kind].is_not_null(), "Only numbers can be summed, not {0}.", numbers)
    floats = reduce(
        values.coalesce,
        (as_float(numbers_by_kind[kind]) for kind in numbers_by_kind.keys() & {Kind.FLOAT, JSON_NUMBER_TEXT_KIND}),
        null_column,
    )
    return _SumState(
        numbers_by_kind.get(Kind.INT, null_column),
        null_column,
        floats,
        null_column,
        null_column,
        numbers_by_kind.get(Kind.DECIMAL, null_column),
        null_column,
    )


def _merge_sums(state: AccumulatorState, groups: RowGroups) -> list[LazyColumn]:
    sums = _SumState(*state)
    get_decimal_totals = reductions.sum_decimals(sums.decimal_totals, groups)

    def get_overflow_flags() -> pl.Series:
        flags = sums.decimal_overflow_flags
        if get_decimal_totals().has_nulls() and not is_all_null(sums.decimal_totals):
            is_overflow = sums.decimal_totals.is_not_null() & get_decimal_totals().is_null().gather(groups.group_ids)
            flags = values.coalesce(set_null_unless(is_overflow, is_overflow), flags)
        return reductions.find_extremes(flags, groups, is_max=True)()

    return [
        *reductions.sum_ints(sums.int_totals, sums.int_carries, groups),
        *merge_float_sums(sums.float_sum, groups),
        get_decimal_totals,
        get_overflow_flags,
    ]


def _finish_sum(site: CallSite, state: AccumulatorState, *, ints_as_floats: bool = True) -> pl.Series:
    """The total of each group. Ints are added to the group's decimals if it has any, otherwise to its floats."""
    sums = _SumState(*state)
    site.fail(sums.decimal_overflow_flags.is_not_null(), "The sum overflows: it is too large for a decimal.")
    ints, decimal_totals = sums.int128_totals, select_kind(sums.decimal_totals, Kind.DECIMAL)
    total = ints.cast(pl.Float64 if ints_as_floats else pl.Int64, strict=False)
    if not is_all_null(decimal_totals):
        total = reduce(
            values.coalesce, (site.apply("+", decimals.make_decimals(ints, 0), decimal_totals), decimal_totals, total)
        )
    if not is_all_null(sums.float_high_parts):
        site.fail(
            sums.float_high_parts.is_not_null() & decimal_totals.is_not_null(), "A sum cannot mix floats and decimals."
        )
        total = values.coalesce(round_float_sums(sums.float_sum, ints), total)
    site.fail(total.is_null() & ints.is_not_null(), "The sum overflows: it is too large for an int.")
    return total


def _init_weighted_average_states(site: CallSite, numbers: pl.Series, weights: pl.Series) -> AccumulatorState:
    int_numbers, int_weights = select_kind(numbers, Kind.INT), select_kind(weights, Kind.INT)
    rounding_errors = values.make_nulls(1)
    if decimals.get_max_magnitude(int_numbers) * decimals.get_max_magnitude(int_weights) > MAX_INT:
        # A product that does not fit an int is held as the nearest float and its error.
        int128_products = int_numbers.cast(pl.Int128) * int_weights.cast(pl.Int128)
        is_overflow = values.is_true(int128_products.abs() > decimals.make_int128(MAX_INT))
        rounded_products = set_null_unless(int128_products.cast(pl.Float64), is_overflow)
        rounding_errors = (int128_products - rounded_products.cast(pl.Int128)).cast(pl.Float64)
        products = values.coalesce(rounded_products, site.apply("*", set_null_unless(numbers, ~is_overflow), weights))
    else:
        products = site.apply("*", numbers, weights)
    product_sums = _init_sum_states(site, products)._replace(float_low_parts=rounding_errors)
    return [*product_sums, *_init_sum_states(site, set_null_unless(weights, products.is_not_null()))]


def _finish_weighted_average(site: CallSite, state: AccumulatorState) -> pl.Series:
    product_totals = _finish_sum(site, state[:_SUM_STATE_COLUMN_COUNT])
    weight_totals = _finish_sum(site, state[_SUM_STATE_COLUMN_COUNT:])
    decimal_weights = decimals.make_decimals(_SumState(*state[_SUM_STATE_COLUMN_COUNT:]).int128_totals, 0)
    needs_decimal_weights = (
        select_kind(product_totals, Kind.DECIMAL).is_not_null() & select_kind(weight_totals, Kind.DECIMAL).is_null()
    )
    weight_totals = values.choose(needs_decimal_weights, decimal_weights, weight_totals)
    is_zero = values.is_true(site.apply("==", weight_totals, values.make_constant(0)))
    site.fail(is_zero, "The weights of this group add up to zero, so `weighted_avg` has no value.")
    return site.apply("/", product_totals, set_null_unless(weight_totals, ~is_zero))


def _merge_arrays(state: AccumulatorState, groups: RowGroups) -> list[LazyColumn]:
    arrays = select_kind(state[0], Kind.ARRAY)
    get_merged_counts = reductions.sum_groups(get_item_counts(arrays), groups)
    return [lambda: make_arrays(flatten(arrays.gather(groups.group_ids.arg_sort())), get_merged_counts())]


def make_extremum_accumulator(*, is_max: bool, first_wins_ties: bool = False) -> Accumulator:
    return Accumulator(
        1,
        lambda site, column: [column],
        lambda state, groups: [
            reductions.find_extremes(state[0], groups, is_max=is_max, first_wins_ties=first_wins_ties)
        ],
        lambda site, state: state[0],
    )


ACCUMULATOR_BY_FUNCTION = {
    "count": Accumulator(
        1,
        _init_count_states,
        _merge_counts,
        lambda site, state: values.coalesce(state[0], values.make_constant(0)),
    ),
    "sum": Accumulator(
        _SUM_STATE_COLUMN_COUNT,
        _init_sum_states,
        _merge_sums,
        lambda site, state: _finish_sum(site, state, ints_as_floats=False),
    ),
    "avg": Accumulator(
        1 + _SUM_STATE_COLUMN_COUNT,
        lambda site, numbers: [*_init_count_states(site, numbers), *_init_sum_states(site, numbers)],
        lambda state, groups: [*_merge_counts(state, groups), *_merge_sums(state[1:], groups)],
        lambda site, state: site.apply("/", _finish_sum(site, state[1:]), state[0]),
    ),
    "min": make_extremum_accumulator(is_max=False),
    "max": make_extremum_accumulator(is_max=True),
    "collect": Accumulator(
        1,
        lambda site, column: [build_array([column])],
        _merge_arrays,
        lambda site, state: values.coalesce(state[0], values.make_constant([])),
    ),
    "weighted_avg": Accumulator(
        2 * _SUM_STATE_COLUMN_COUNT,
        _init_weighted_average_states,
        lambda state, groups: [
            *_merge_sums(state[:_SUM_STATE_COLUMN_COUNT], groups),
            *_merge_sums(state[_SUM_STATE_COLUMN_COUNT:], groups),
        ],
        _finish_weighted_average,
    ),
}
