"""Assigns group ids to the rows of a batch, and reduces columns by group."""

from collections.abc import Callable, Sequence
from functools import cached_property

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.values.masks import make_row_indexes

_STREAMING_ENGINE_MIN_ROWS = 131_072
"""On this many rows, Polars' streaming engine is faster even though the groups must then be sorted."""

type Reduction = Callable[[pl.Expr], pl.Expr]


class RowGroups:
    """Rows are in one group if all their keys are equal, nulls included. Ids count from 0 in order of first
    appearance.
    """

    def __init__(self, keys: Sequence[pl.Series], row_count: int) -> None:
        self._keys = keys or [pl.zeros(row_count, pl.UInt32, eager=True)]
        self._row_count = row_count
        self._pending_reductions: dict[str, tuple[pl.Series, Reduction]] = {}
        self._result_by_name: dict[str, pl.Series] = {}

    def __len__(self) -> int:
        return len(self.first_row_indexes)

    @cached_property
    def group_ids(self) -> pl.Series:
        """The group id of each row."""
        return (self._is_first_of_group.cum_sum() - 1).gather(self._first_equal_row_indexes)

    @cached_property
    def first_row_indexes(self) -> pl.Series:
        """The index of the first row of each group."""
        return self._is_first_of_group.arg_true()

    @cached_property
    def _first_equal_row_indexes(self) -> pl.Series:
        return find_first_equal_row_indexes(self._keys, self._row_count)

    @cached_property
    def _is_first_of_group(self) -> pl.Series:
        return self._first_equal_row_indexes == make_row_indexes(self._row_count)

    def defer_reduction(self, column: pl.Series, reduction: Reduction) -> Callable[[], pl.Series]:
        """Return a function that gives one value for each group.

        Grouping is most of the cost, so all reductions that were requested before the first call share one pass.
        """
        name = self._add_reduction(column, reduction)
        return lambda: self._get_result(name)

    def _add_reduction(self, column: pl.Series, reduction: Reduction) -> str:
        """Return the name of its result. Equal reductions, such as those of a `sum` and an `avg`, share one."""
        for name, (other_column, other_reduction) in self._pending_reductions.items():
            may_share_result = other_reduction is reduction and column.dtype.is_integer()
            if (
                may_share_result
                and column.head(1).equals(other_column.head(1))
                and column.equals(other_column, check_dtypes=True)
            ):
                return name
        name = f"value {len(self._pending_reductions) + len(self._result_by_name)}"
        self._pending_reductions[name] = column, reduction
        return name

    def _get_result(self, name: str) -> pl.Series:
        if name in self._pending_reductions:
            if self._row_count < _STREAMING_ENGINE_MIN_ROWS or self._keys[0].flags["SORTED_ASC"]:
                results = self._run_pending_reductions(uses_streaming_engine=False)
            else:
                first_row_index_column = self._add_reduction(make_row_indexes(self._row_count), pl.Expr.min)
                results = self._run_pending_reductions(uses_streaming_engine=True).rechunk()
                results = results[results[first_row_index_column].arg_sort()]
            self._result_by_name |= results.to_dict()
        return self._result_by_name[name]

    def _run_pending_reductions(self, *, uses_streaming_engine: bool) -> pl.DataFrame:
        """One row for each group: in any order if `uses_streaming_engine`, else in order of first appearance."""
        pending_reductions, self._pending_reductions = self._pending_reductions, {}
        key_frame = build_key_frame(self._keys)
        frame = key_frame.with_columns(column.alias(name) for name, (column, _) in pending_reductions.items())
        groups = frame.lazy().group_by(key_frame.columns, maintain_order=not uses_streaming_engine)
        query = groups.agg(reduction(pl.col(name)) for name, (_, reduction) in pending_reductions.items())
        results = query.collect(
            engine="streaming" if uses_streaming_engine else "in-memory", optimizations=pl.QueryOptFlags.none()
        )
        return results.drop(key_frame.columns)


def find_first_equal_row_indexes(keys: Sequence[pl.Series], row_count: int) -> pl.Series:
    """For each row, the index of the first row with the same keys."""
    if not keys:
        return pl.zeros(row_count, pl.UInt32, eager=True)
    frame = build_key_frame(keys)
    return frame.with_row_index("row index").select(pl.col("row index").first().over(frame.columns)).to_series()


def build_key_frame(keys: Sequence[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame({str(index): values.build_key(key) for index, key in enumerate(keys)})
