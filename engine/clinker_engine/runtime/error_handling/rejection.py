"""What the policies that reject rows in groups share: dead-letter ids, and buffering a sink's rows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import polars as pl

from clinker_engine.pipeline.dead_letter_schema import DERIVED_ROW_SOURCES, trace_input_sources
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import FAILURE_GROUP_COLUMN_PREFIX, Batch
from clinker_engine.runtime.error_handling.failures import DEAD_LETTER_ID_COLUMN, TRIGGER_ID_COLUMN, Failure
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext
from clinker_engine.runtime.execution.schedule import get_lookup_input_indexes
from clinker_engine.runtime.source_row_set import SourceRowSet
from clinker_engine.runtime.spill import SpillBuffer
from clinker_engine.runtime.values.masks import set_null_unless


class AcceptedAndRejectedRows(NamedTuple):
    """The rows in neither part were dead letters already."""

    accepted_rows: Batch
    failures: list[Failure]


class RejectionPolicy:
    """Decides which rows become dead letters. In this base policy, a failure rejects only its own row."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._input_sources_by_stage = trace_input_sources(run.plan)
        self._allocated_id_count = 0

    def wrap_sink(self, stage: PlanStage, sink: Operator) -> Operator:
        """An operator that passes to `sink` only the rows that are not rejected."""
        return sink

    def record_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> list[Failure]:
        """The failures that become dead letters now, with their ids."""
        return list(map(self._assign_ids, failures))

    def drain_deferred_failures(self) -> Iterator[tuple[PlanStage, Failure]]:
        """The dead letters that were deferred. Call it once all nodes have finished, before the sinks are flushed."""
        return iter(())

    def get_rejected_document_keys(self) -> pl.Series:
        """The group key of each file that has a failure so far."""
        return pl.Series(dtype=pl.String)

    def defers_rate_counting(self, stage: PlanStage, failure: Failure) -> bool:
        """Whether upstream counts these dead letters toward a rate only after all stages have run."""
        return False

    def has_derived_input_rows(self, stage: PlanStage, *, is_trigger: bool = True) -> bool:
        """Whether the rows that fail at `stage` come from an aggregate or a combine."""
        sources_by_input, lookup_indexes = self._input_sources_by_stage[stage.name], get_lookup_input_indexes(stage)
        input_indexes = (
            [index for index in range(len(sources_by_input)) if index not in lookup_indexes]
            if is_trigger
            else lookup_indexes
        )
        return all(sources_by_input[index] == DERIVED_ROW_SOURCES for index in input_indexes or [0])

    def _allocate_dead_letter_ids(self, count: int) -> pl.Series:
        self._allocated_id_count += count
        return pl.int_range(self._allocated_id_count - count, self._allocated_id_count, eager=True)

    def _assign_ids(self, failure: Failure) -> Failure:
        """A trigger that has a `TRIGGER_ID_COLUMN` takes that reserved id as its own."""
        rows = failure.rows
        reserved_ids = rows.get_column(TRIGGER_ID_COLUMN) if rows.has_column(TRIGGER_ID_COLUMN) else None
        if failure.is_trigger:
            dead_letter_ids = trigger_ids = (
                self._allocate_dead_letter_ids(rows.height) if reserved_ids is None else reserved_ids
            )
        else:
            dead_letter_ids = self._allocate_dead_letter_ids(rows.height)
            trigger_ids = dead_letter_ids.clear(rows.height) if reserved_ids is None else reserved_ids
        return failure._replace(
            rows=rows.with_columns({DEAD_LETTER_ID_COLUMN: dead_letter_ids, TRIGGER_ID_COLUMN: trigger_ids})
        )


class GroupRejectionPolicy(RejectionPolicy):
    """A failure rejects a group of rows, so each sink's rows wait until all nodes have finished."""

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._sink_buffers: list[SpillBuffer] = []
        self._dead_letter_rows = SourceRowSet(run.origins)
        """The source rows that are dead letters. A derived row counts as the source row whose number it has."""

    def wrap_sink(self, stage: PlanStage, sink: Operator) -> Operator:
        self._sink_buffers.append(SpillBuffer(self._run.memory))
        return _BufferingSink(stage, sink, self, self._sink_buffers[-1])

    def finalize_rejected_groups(self) -> None:
        """Called before each sink is flushed, while the first call still finds all buffered rows."""

    def partition_rows(self, stage: PlanStage, batch: Batch) -> AcceptedAndRejectedRows:
        raise NotImplementedError


class _BufferingSink(Operator):
    def __init__(self, stage: PlanStage, sink: Operator, policy: GroupRejectionPolicy, rows: SpillBuffer) -> None:
        self._stage = stage
        self._sink = sink
        self._policy = policy
        self._rows = rows

    def push(self, batch: Batch, input_index: int) -> Iterable[OperatorResult]:
        self._rows.add(batch)
        return ()

    def flush_buffered_sink_rows(self) -> Iterator[OperatorResult]:
        self._policy.finalize_rejected_groups()
        already_rejected_count = 0
        for batch in self._rows.drain():
            accepted_rows, failures = self._policy.partition_rows(self._stage, batch)
            already_rejected_count += (
                batch.height - accepted_rows.height - sum(failure.rows.height for failure in failures)
            )
            yield failures
            if accepted_rows.height:
                yield from self._sink.push(accepted_rows, 0)
        yield from self._sink.finish()
        self.dropped_count = self._sink.dropped_count + already_rejected_count


def get_failure_group_keys(rows: Batch) -> pl.Series:
    """Each row's group, whichever source it belongs to, or null."""
    columns = (rows.get_column(name).cast(pl.String) for name in rows.get_hidden_names(FAILURE_GROUP_COLUMN_PREFIX))
    return reduce(pl.Series.fill_null, columns, pl.repeat(None, rows.height, dtype=pl.String, eager=True))


def look_up_trigger_ids(group_keys: pl.Series, id_table: pl.DataFrame) -> pl.Series:
    """The `id` of each of `group_keys` in `id_table`, which is sorted by `group`, or null."""
    if not id_table.height:
        return pl.repeat(None, len(group_keys), dtype=pl.Int64, eager=True)
    group_keys = group_keys.cast(pl.String)
    nearest_entries = id_table[id_table["group"].search_sorted(group_keys.fill_null("")).clip(0, id_table.height - 1)]
    return set_null_unless(nearest_entries["id"], values.is_true(nearest_entries["group"] == group_keys))
