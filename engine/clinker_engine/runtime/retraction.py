"""The rows that an aggregate must leave out because they failed elsewhere. `retraction_trials.py` finds them."""

from collections.abc import Iterator, Sequence

import polars as pl

from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.provenance import compute_group_row_ids
from clinker_engine.runtime.source_row_set import SourceRowSet
from clinker_engine.runtime.spill import MemoryBudget, SpillBuffer

AGGREGATE_ROW_ID_COLUMN = f"{HIDDEN_PREFIX}aggregate row id"
"""`Int64`, in a run that retracts: the group that an aggregate computed this row from. Absent or null on other rows."""


def get_aggregate_row_ids(rows: Batch) -> pl.Series:
    if rows.has_column(AGGREGATE_ROW_ID_COLUMN):
        return rows.get_column(AGGREGATE_ROW_ID_COLUMN).cast(pl.Int64)
    return pl.repeat(None, rows.height, dtype=pl.Int64, eager=True)


def _select_identity_columns(rows: Batch) -> Batch:
    return rows.select([ORIGIN_COLUMN, ROW_NUMBER_COLUMN, *rows.get_hidden_names(AGGREGATE_ROW_ID_COLUMN)])


class RowIdentitySet:
    """Source rows and aggregate rows. A joined row counts as its driver row, and a copy as its original.

    `contains` ignores added rows until `commit`, so that no result depends on the size of a batch.
    """

    def __init__(self, origins: OriginTable, memory: MemoryBudget) -> None:
        self._source_rows = SourceRowSet(origins)
        self._aggregate_row_ids = pl.Series(dtype=pl.Int64)
        self._uncommitted_rows = SpillBuffer(memory)
        self._has_source_rows = False

    def add(self, rows: Batch) -> None:
        self._uncommitted_rows.add(_select_identity_columns(rows))

    def commit(self) -> bool:
        """Returns whether any added row was new."""
        has_new_rows, id_chunks = False, [self._aggregate_row_ids]
        for rows in self._uncommitted_rows.drain():
            aggregate_row_ids = get_aggregate_row_ids(rows)
            id_chunks.append(aggregate_row_ids.drop_nulls())
            has_new_rows |= self._source_rows.add(rows.filter(aggregate_row_ids.is_null())).any()
        self._has_source_rows |= has_new_rows
        previous_count, self._aggregate_row_ids = len(self._aggregate_row_ids), pl.concat(id_chunks).unique().sort()
        return has_new_rows or len(self._aggregate_row_ids) > previous_count

    def contains(self, rows: Batch) -> pl.Series:
        aggregate_row_ids = get_aggregate_row_ids(rows)
        is_member = self.contains_aggregate_rows(aggregate_row_ids)
        if self._has_source_rows and aggregate_row_ids.has_nulls():
            is_member |= aggregate_row_ids.is_null() & self._source_rows.contains(rows)
        return is_member

    def contains_aggregate_rows(self, aggregate_row_ids: pl.Series) -> pl.Series:
        if not len(self._aggregate_row_ids):
            return pl.repeat(False, len(aggregate_row_ids), eager=True)
        indexes = self._aggregate_row_ids.search_sorted(aggregate_row_ids.fill_null(0)).clip(
            0, len(self._aggregate_row_ids) - 1
        )
        return (self._aggregate_row_ids.gather(indexes) == aggregate_row_ids).fill_null(False)


class RetractionState:
    """What the aggregates of one run share."""

    def __init__(self, aggregate_names: Sequence[str], origins: OriginTable, memory: MemoryBudget) -> None:
        self.aggregate_names = aggregate_names
        """The aggregates that leave out retracted rows."""
        self.retracted_rows = RowIdentitySet(origins, memory)
        self.rejected_document_keys = pl.Series(dtype=pl.String)
        """The group key of each file whose rows are all retracted."""
        self.is_trial = False
        self._memory = memory
        self._member_rows_by_aggregate: dict[str, tuple[Sequence[str], SpillBuffer]] = {}

    def add_group_members(self, stage: PlanStage, rows: Batch, key_names: Sequence[str]) -> None:
        """The aggregate `stage` has grouped `rows` by `key_names`. Keys are hashed only if an output row fails."""
        if self.is_trial and rows.height:
            _, member_rows = self._member_rows_by_aggregate.setdefault(
                stage.name, (key_names, SpillBuffer(self._memory))
            )
            member_rows.add(_select_identity_columns(rows).with_columns(rows.get_columns(key_names)))

    def retract_group_members(self, stages: Sequence[PlanStage]) -> None:
        """Retract the members of each retracted aggregate row, transitively. `stages` is in topological order."""
        for stage in reversed(stages):
            for member_batch in self._find_retracted_group_members(stage):
                self.retracted_rows.add(member_batch)
            self.retracted_rows.commit()

    def _find_retracted_group_members(self, stage: PlanStage) -> Iterator[Batch]:
        key_names, member_rows = self._member_rows_by_aggregate.get(stage.name, ((), ()))
        for member_batch in member_rows:
            yield member_batch.filter(
                self.retracted_rows.contains_aggregate_rows(compute_group_row_ids(stage, member_batch, key_names))
            )

    def clear_group_members(self) -> None:
        self._member_rows_by_aggregate.clear()
