"""An index of a lookup side's keys, for equalities and ranges together."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import count
from operator import and_, is_
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.grouping import RowGroups, build_key_frame
from clinker_engine.runtime.operators.joins.intervals import IntervalIndex
from clinker_engine.runtime.values.decimals import get_bounds
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

_MAX_DENSE_SLOTS_PER_KEY = 16
_MAX_DENSE_SLOTS = 4 * 1024**2


class JoinKeyColumns(NamedTuple):
    """One side's key columns for the equality and range conditions of a join."""

    height: int
    equality_keys: Sequence[pl.Series]
    range_keys: Sequence[pl.Series]


class LookupIndex:
    """`range_operators` are oriented as in `lookup <= driver`. No key of the lookup side may be null."""

    def __init__(self, lookup_keys: JoinKeyColumns, range_operators: Sequence[str]) -> None:
        groups = RowGroups(lookup_keys.equality_keys, lookup_keys.height)
        self._group_ids = groups.group_ids.cast(pl.Int64)
        self._first_row_indexes = groups.first_row_indexes
        self._distinct_keys = [column.gather(groups.first_row_indexes) for column in lookup_keys.equality_keys]
        self._range_scorers = [
            _RangeScorer(*key_and_operator)
            for key_and_operator in zip(lookup_keys.range_keys, range_operators, strict=True)
        ]

    @cached_property
    def input_order_index(self) -> IntervalIndex:
        return self._build_interval_index([])

    @cached_property
    def range_key_order_index(self) -> IntervalIndex:
        """Sorted by the first range key, so that whole blocks can be skipped."""
        return (
            self._build_interval_index([self._range_scorers[0].scores])
            if self._range_scorers
            else self.input_order_index
        )

    def _build_interval_index(self, sort_columns: list[pl.Series]) -> IntervalIndex:
        sorted_indexes = (
            self._group_ids.to_frame()
            .select(pl.arg_sort_by([self._group_ids, *sort_columns], maintain_order=True))
            .to_series()
        )
        return IntervalIndex(
            sorted_indexes, self._group_ids, [range_scorer.scores for range_scorer in self._range_scorers]
        )

    def find_first_row_indexes(self, driver_keys: JoinKeyColumns) -> pl.Series:
        """For each driver row, the index of the first lookup row with its equality keys, or null."""
        return self._first_row_indexes.gather(self._find_group_ids(driver_keys))

    def find_duplicated_key_row_indexes(self) -> pl.Series:
        """The index of the first row of each equality key that several rows have."""
        if len(self._first_row_indexes) == len(self._group_ids):
            return self._first_row_indexes.clear()
        return self._first_row_indexes.filter(self._group_ids.unique_counts() > 1)

    def build_probes(self, driver_keys: JoinKeyColumns) -> pl.DataFrame:
        """The driver rows whose equality keys match a lookup row, in the format that `IntervalIndex` takes."""
        columns = {"left": make_row_indexes(driver_keys.height), "group": self._find_group_ids(driver_keys)}
        for index, (range_scorer, column) in enumerate(zip(self._range_scorers, driver_keys.range_keys, strict=True)):
            columns[f"threshold {index}"] = range_scorer.compute_thresholds(column)
        return pl.DataFrame(columns).drop_nulls()

    def _find_group_ids(self, keys: JoinKeyColumns) -> pl.Series:
        if not keys.equality_keys:
            return pl.zeros(keys.height, pl.Int64, eager=True)
        driver_keys, lookup_keys = zip(
            *map(values.build_join_keys, keys.equality_keys, self._distinct_keys, strict=True), strict=True
        )
        distinct_key_index = (
            self._distinct_key_index
            if all(map(is_, lookup_keys, self._distinct_keys, strict=True))
            else _HashIndex(lookup_keys)
        )
        return distinct_key_index.find_row_indexes(driver_keys).cast(pl.Int64)

    @cached_property
    def _distinct_key_index(self) -> _HashIndex | _DenseIntegerIndex:
        if len(self._distinct_keys) == 1 and (keys := self._distinct_keys[0]).dtype == pl.Int64:
            minimum, maximum = get_bounds(keys)
            if maximum - minimum < min(len(keys) * _MAX_DENSE_SLOTS_PER_KEY, _MAX_DENSE_SLOTS):
                return _DenseIntegerIndex(keys)
        return _HashIndex(self._distinct_keys)

    def iter_pairs(self, probes: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """All pairs of `left` and `right`, sorted. The pairs of one driver row are never split across frames."""
        pending_pairs = None
        for pairs in self.range_key_order_index.iter_pairs(self.range_key_order_index.find_intervals(probes)):
            if not pairs.height:
                continue
            if pending_pairs is not None:
                ready_pair_count = pending_pairs["left"].search_sorted(pairs["left"][0], "left")
                yield self._sort_pairs(pending_pairs.head(ready_pair_count))
                pairs = pl.concat([pending_pairs.slice(ready_pair_count), pairs])
            pending_pairs = pairs
        if pending_pairs is not None:
            yield self._sort_pairs(pending_pairs)

    def _sort_pairs(self, pairs: pl.DataFrame) -> pl.DataFrame:
        return pairs.sort("left", "right") if self._range_scorers else pairs


class _DenseIntegerIndex:
    """Looks up distinct integers of a small range, such as sequential ids, by their offset in that range."""

    def __init__(self, keys: pl.Series) -> None:
        self._minimum, self._maximum = get_bounds(keys)
        empty_slots = pl.repeat(None, self._maximum - self._minimum + 1, dtype=pl.UInt32, eager=True)
        self._row_indexes = empty_slots.scatter(keys - self._minimum, make_row_indexes(len(keys)))

    def find_row_indexes(self, keys: Sequence[pl.Series]) -> pl.Series:
        """The index of each row's key, or null if it is absent."""
        is_in_range = (keys[0] >= self._minimum) & (keys[0] <= self._maximum)
        return self._row_indexes.gather(set_null_unless(keys[0], is_in_range) - self._minimum)


class _HashIndex:
    """Looks up distinct keys by their sorted hashes. A Polars join would rebuild its hash table for each batch."""

    def __init__(self, keys: Sequence[pl.Series]) -> None:
        self._keys = keys
        frame = build_key_frame(keys)
        distinct_count = frame.n_unique()
        self._seed = next(seed for seed in count() if frame.hash_rows(seed).n_unique() == distinct_count)
        hashes = frame.hash_rows(self._seed)
        self._row_indexes_in_hash_order = hashes.arg_sort()
        self._sorted_hashes = hashes.gather(self._row_indexes_in_hash_order)

    def find_row_indexes(self, keys: Sequence[pl.Series]) -> pl.Series:
        """The index of each row's keys, or null if they are absent."""
        hash_indexes = self._sorted_hashes.search_sorted(build_key_frame(keys).hash_rows(self._seed), "left")
        row_indexes = self._row_indexes_in_hash_order.gather(hash_indexes, null_on_oob=True)
        return set_null_unless(
            row_indexes,
            reduce(
                and_, (lookup_key.gather(row_indexes) == key for lookup_key, key in zip(self._keys, keys, strict=True))
            ),
        )


class _RangeScorer:
    """Reduces `lookup OPERATOR driver` to `score >= threshold` on ranks, for values of any type."""

    def __init__(self, column: pl.Series, operator: str) -> None:
        key = values.build_key(column)
        first_row_indexes = key.arg_unique()
        self._distinct_values = column.gather(first_row_indexes.gather(key.gather(first_row_indexes).arg_sort()))
        self._operator = operator
        rank = key.rank("dense").cast(pl.Int64)
        self.scores = rank - 1 if operator.startswith(">") else len(self._distinct_values) - rank

    def compute_thresholds(self, column: pl.Series) -> pl.Series:
        driver_keys, lookup_keys = values.build_join_keys(column, self._distinct_values)
        preceding_lookup_key_counts = lookup_keys.search_sorted(
            driver_keys, "left" if self._operator in (">=", "<") else "right"
        ).cast(pl.Int64)
        thresholds = (
            preceding_lookup_key_counts
            if self._operator.startswith(">")
            else len(lookup_keys) - preceding_lookup_key_counts
        )
        return thresholds.set(driver_keys.is_null(), None) if driver_keys.has_nulls() else thresholds
