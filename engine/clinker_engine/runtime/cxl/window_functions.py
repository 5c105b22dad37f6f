"""The `$window` functions, on rows that are sorted by partition and then in the window's order."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import or_

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl import reductions
from clinker_engine.runtime.cxl.accumulators import (
    ACCUMULATOR_BY_FUNCTION,
    Accumulator,
    AccumulatorState,
    make_extremum_accumulator,
)
from clinker_engine.runtime.cxl.dispatch import CallSite, select_kind
from clinker_engine.runtime.cxl.kernels.collections import build_array, filter_items
from clinker_engine.runtime.cxl.reductions import LazyColumn
from clinker_engine.runtime.grouping import RowGroups, find_first_equal_row_indexes
from clinker_engine.runtime.values import flatten
from clinker_engine.runtime.values.containers import get_item_counts, get_item_row_indexes
from clinker_engine.runtime.values.keys import get_value_change_mask
from clinker_engine.runtime.values.layout import unwrap_single_kind
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless
from clinker_engine.runtime.values.numbers import RUNTIME_NUMBER_KINDS, as_decimal, as_float


class PartitionView(RowGroups):
    """Complete partitions, or a chunk that starts at `row_offset` of a partition that does not fit in memory."""

    def __init__(self, partition_ids: pl.Series, order_columns: Sequence[pl.Series] = (), row_offset: int = 0) -> None:
        super().__init__([partition_ids.set_sorted()], len(partition_ids))
        self.group_ids = partition_ids
        self._order_columns = order_columns
        self.row_offset = row_offset
        self.row_indexes = make_row_indexes(len(partition_ids)).cast(pl.Int64)

    @cached_property
    def partition_start_indexes(self) -> pl.Series:
        """For each row, the index of the first row of its partition."""
        return get_value_change_mask(self.group_ids).arg_true().gather(self.group_ids).cast(pl.Int64)

    @cached_property
    def is_peer_group_start(self) -> pl.Series:
        return reduce(or_, map(get_value_change_mask, self._order_columns), get_value_change_mask(self.group_ids))


def _compute_rank(view: PartitionView, first_row_result: pl.Series | None) -> pl.Series:
    ranks = (
        set_null_unless(view.row_indexes, view.is_peer_group_start).forward_fill() - view.partition_start_indexes + 1
    )
    return ranks if first_row_result is None else values.choose(ranks == 1, first_row_result, ranks + view.row_offset)


def _compute_dense_rank(view: PartitionView, first_row_result: pl.Series | None) -> pl.Series:
    peer_group_numbers = view.is_peer_group_start.cum_sum().cast(pl.Int64)
    return (
        peer_group_numbers
        - peer_group_numbers.gather(view.partition_start_indexes)
        + (1 if first_row_result is None else first_row_result)
    )


def _compute_mixed_kind_running_sums(column: pl.Series, group_ids: pl.Series) -> pl.Series:
    """A running sum is a decimal if it includes a decimal and otherwise only whole numbers. Any other is a float.

    A whole float counts as an int, because the sum of ints that a previous chunk carries over is a float.
    """
    numbers_by_kind = {
        kind: kind_column for kind, kind_column in values.split_by_kind(column).items() if kind in RUNTIME_NUMBER_KINDS
    }
    if numbers_by_kind.keys() == {Kind.DECIMAL}:
        return reductions.compute_running_sums(numbers_by_kind[Kind.DECIMAL], group_ids)
    floats = reduce(
        values.coalesce, map(as_float, numbers_by_kind.values()), values.make_nulls(len(column), Kind.FLOAT)
    )
    float_sums = reductions.compute_running_sums(floats, group_ids)
    if (decimal_values := numbers_by_kind.get(Kind.DECIMAL)) is None:
        return float_sums
    whole_floats = set_null_unless(floats, floats == floats.floor()).cast(pl.Int64, strict=False)
    ints = values.coalesce(select_kind(column, Kind.INT), whole_floats).cast(pl.Int64)
    exact_numbers = values.coalesce(decimal_values, as_decimal(ints))
    decimal_counts, inexact_counts = (
        reductions.compute_running_sums(mask.cast(pl.Int64), group_ids)
        for mask in (decimal_values.is_not_null(), floats.is_not_null() & exact_numbers.is_null())
    )
    decimal_sums = reductions.compute_running_sums(exact_numbers, group_ids)
    return unwrap_single_kind(values.choose((decimal_counts > 0) & (inexact_counts == 0), decimal_sums, float_sums))


def _compute_cumulative_sum(view: PartitionView, first_row_result: pl.Series | None, column: pl.Series) -> pl.Series:
    return _compute_mixed_kind_running_sums(
        column if first_row_result is None else values.concat([first_row_result, column.slice(1)]), view.group_ids
    )


CUMULATIVE_FUNCTION_BY_NAME: dict[str, Callable[..., pl.Series]] = {
    "row_number": lambda view, first_row_result: (
        view.row_indexes - view.partition_start_indexes + (view.row_offset + 1)
    ),
    "rank": _compute_rank,
    "dense_rank": _compute_dense_rank,
    "cumulative_sum": _compute_cumulative_sum,
}
"""Each takes a view, the result for its first row if the previous chunk computed it, and the arguments."""

OFFSET_SIGN_BY_FUNCTION = {"lag": -1, "lead": 1}


def gather_at_offsets(view: PartitionView, offsets: pl.Series, column: pl.Series) -> pl.Series:
    target_indexes = view.row_indexes + offsets
    target_indexes = set_null_unless(target_indexes, (target_indexes >= 0) & (target_indexes < len(column)))
    return column.gather(set_null_unless(target_indexes, view.group_ids.gather(target_indexes) == view.group_ids))


def _make_row_selecting_merge(
    select_index: Callable[[pl.Expr], pl.Expr],
) -> Callable[[AccumulatorState, RowGroups], list[LazyColumn]]:
    def merge_states(state: AccumulatorState, groups: RowGroups) -> list[LazyColumn]:
        get_row_indexes = groups.defer_reduction(make_row_indexes(len(state[0])), select_index)
        return [lambda: state[0].gather(get_row_indexes())]

    return merge_states


def _merge_sums(state: AccumulatorState, groups: RowGroups) -> list[LazyColumn]:
    """Unlike an aggregate's, this sum is not exact: it is the last of the running totals."""
    return [
        *_LAST_ACCUMULATOR.merge_states([_compute_mixed_kind_running_sums(state[0], groups.group_ids)], groups),
        reductions.sum_groups(state[1], groups),
    ]


def _init_sum_states(site: CallSite, column: pl.Series) -> AccumulatorState:
    """The sum skips a value that is not a number, so the count does too."""
    number_masks = (
        kind_column.is_not_null()
        for kind, kind_column in values.split_by_kind(column).items()
        if kind in RUNTIME_NUMBER_KINDS
    )
    return [column, reduce(or_, number_masks, pl.repeat(False, len(column), eager=True)).cast(pl.Int64)]


def _make_quantifier_accumulator(*, is_every: bool, is_negated: bool = False) -> Accumulator:
    """With the order false < null < true, `any` is the maximum and `every` the minimum."""
    return Accumulator(
        1,
        lambda site, column: [(select_kind(column, Kind.BOOL).cast(pl.Int64) * 2).fill_null(1)],
        lambda state, groups: [reductions.find_extremes(state[0], groups, is_max=not is_every)],
        lambda site, state: set_null_unless(state[0] == (0 if is_negated else 2), state[0] != 1),
    )


def _init_collect_states(site: CallSite, column: pl.Series) -> AccumulatorState:
    return [filter_items(build_array([column]), column.is_not_null())]


def _merge_distinct(state: AccumulatorState, groups: RowGroups) -> list[LazyColumn]:
    arrays = _COLLECT_ACCUMULATOR.merge_states(state, groups)[0]()
    items = flatten(arrays)
    return [
        lambda: filter_items(
            arrays,
            find_first_equal_row_indexes([get_item_row_indexes(get_item_counts(arrays)), items], len(items))
            == make_row_indexes(len(items)),
        )
    ]


_FIRST_ACCUMULATOR = ACCUMULATOR_BY_FUNCTION["min"]._replace(merge_states=_make_row_selecting_merge(pl.Expr.first))
_LAST_ACCUMULATOR = ACCUMULATOR_BY_FUNCTION["min"]._replace(merge_states=_make_row_selecting_merge(pl.Expr.last))
_COLLECT_ACCUMULATOR = ACCUMULATOR_BY_FUNCTION["collect"]._replace(init_row_states=_init_collect_states)

PARTITION_ACCUMULATOR_BY_FUNCTION: dict[str, Accumulator] = {
    "count": ACCUMULATOR_BY_FUNCTION["count"],
    "min": make_extremum_accumulator(is_max=False, first_wins_ties=True),
    "max": make_extremum_accumulator(is_max=True, first_wins_ties=True),
    "sum": Accumulator(2, _init_sum_states, _merge_sums, lambda site, state: state[0]),
    "avg": Accumulator(2, _init_sum_states, _merge_sums, lambda site, state: site.apply("/", *state)),
    "first": _FIRST_ACCUMULATOR,
    "first_value": _FIRST_ACCUMULATOR,
    "last": _LAST_ACCUMULATOR,
    "last_value": _LAST_ACCUMULATOR,
    "any": _make_quantifier_accumulator(is_every=False),
    "exists": _make_quantifier_accumulator(is_every=False),
    "not_exists": _make_quantifier_accumulator(is_every=False, is_negated=True),
    "every": _make_quantifier_accumulator(is_every=True),
    "collect": _COLLECT_ACCUMULATOR,
    "distinct": _COLLECT_ACCUMULATOR._replace(merge_states=_merge_distinct),
}
"""The functions that have one value for a whole partition."""
