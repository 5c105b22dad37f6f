"""Counts how a combine's rows matched, for the run's summary and the preview."""

from collections.abc import Mapping

import polars as pl

from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.operators.joins.binary_join import BinaryJoin
from clinker_engine.runtime.operators.joins.rows import DRIVER_INDEX_COLUMN, JoinSides
from clinker_engine.runtime.report import JoinStatistics, LookupStatistics


class JoinStatisticsCollector:
    """Takes one byte for each lookup row."""

    def __init__(self, sides: JoinSides, join_by_qualifier: Mapping[str, BinaryJoin]) -> None:
        self._sides = sides
        self._join_by_qualifier = join_by_qualifier
        self._matched_driver_count = self._unmatched_driver_count = 0
        self._last_matched_driver_index = -1
        self._matched_flags_by_qualifier: dict[str, pl.Series] = {}

    def add(self, joined_rows: Batch, matches_all_inputs: pl.Series) -> None:
        """Count rows that are in driver order. `matches_all_inputs` is false for a driver row's miss."""
        driver_indexes = joined_rows.get_column(DRIVER_INDEX_COLUMN).filter(matches_all_inputs)
        self._unmatched_driver_count += joined_rows.height - len(driver_indexes)
        if not len(driver_indexes):
            return
        self._matched_driver_count += int(
            (driver_indexes != driver_indexes.shift(fill_value=self._last_matched_driver_index)).sum()
        )
        self._last_matched_driver_index = driver_indexes[-1]
        for qualifier in self._join_by_qualifier:
            lookup_indexes = self._sides.get_lookup_indexes(joined_rows, qualifier).filter(matches_all_inputs)
            self._get_matched_flags(qualifier).scatter(lookup_indexes, 1)

    def get_statistics(self) -> JoinStatistics:
        statistics_by_qualifier = {}
        for qualifier in self._sides.lookup_qualifiers:
            matched_flags, join = self._get_matched_flags(qualifier), self._join_by_qualifier[qualifier]
            duplicate_count = sum(
                int(matched_flags.gather(indexes).sum()) for indexes in join.duplicated_key_row_indexes
            )
            statistics_by_qualifier[qualifier] = LookupStatistics(
                len(matched_flags), len(matched_flags) - int(matched_flags.sum()), duplicate_count
            )
        return JoinStatistics(self._matched_driver_count, self._unmatched_driver_count, statistics_by_qualifier)

    def _get_matched_flags(self, qualifier: str) -> pl.Series:
        if qualifier not in self._matched_flags_by_qualifier:
            self._matched_flags_by_qualifier[qualifier] = pl.zeros(
                self._join_by_qualifier[qualifier].lookup_row_count, pl.UInt8, eager=True
            )
        return self._matched_flags_by_qualifier[qualifier]
