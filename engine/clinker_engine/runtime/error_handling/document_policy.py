"""Rows that fail together because they are in the same file, under `dlq_granularity: document`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.error_differences import DERIVED_DOCUMENT_ROWS, DOCUMENT_OUTPUT_ORDER, DOCUMENT_SORT_ORDER
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.upstream_plan import get_fused_source_by_transform, sort_stages_in_upstream_order
from clinker_engine.runtime.batch import FAILURE_GROUP_COLUMN_PREFIX, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.error_handling.failures import TRIGGER_ID_COLUMN, Failure, FailureCategory
from clinker_engine.runtime.error_handling.rejection import (
    AcceptedAndRejectedRows,
    GroupRejectionPolicy,
    get_failure_group_keys,
    look_up_trigger_ids,
)
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import get_input_names, get_node_type
from clinker_engine.runtime.spill import SpillBuffer


class _DocumentTrigger(NamedTuple):
    stage_index: int
    """In plan order. A transform that is fused with its source has the index of the source."""
    row_number: int
    stage: PlanStage
    failure: Failure
    """The failure of only that row."""


def create_document_rejection(rows: Batch) -> Failure:
    message = "Another row of this file failed."
    return Failure(
        rows, None, message, category=FailureCategory.DOCUMENT_REJECTED, stage_label="document_dlq", is_trigger=False
    )


class DocumentPolicy(GroupRejectionPolicy):
    """A file has one trigger: its first row to fail in the first stage, in plan order, at which any of its rows fails.

    Its other rows are dead letters once each. So failures are deferred, and the size of a block changes nothing.
    """

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._stages = sort_stages_in_upstream_order(run.plan)
        self._index_by_stage = {stage.name: index for index, stage in enumerate(self._stages)}
        self._source_by_fused_stage = get_fused_source_by_transform(run.plan)
        self._upstream_origin_loss_by_stage = _find_upstream_origin_losses(run.plan.stages)
        self._trigger_by_document: dict[str, _DocumentTrigger] = {}
        self._document_keys_by_sorted_sink: dict[str, set[str | None]] = {}
        self._run_keys_by_unsorted_sink: dict[str, dict[str | None, None]] = {}
        """The document key of each run of rows so far, in order. A key that returns has been reported."""
        self._failed_rows_by_stage_index = [SpillBuffer(run.memory) for _ in self._stages]
        self._trigger_ids_by_document: pl.DataFrame | None = None

    def record_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> list[Failure]:
        if self._trigger_ids_by_document is not None:
            return super().record_failures(stage, failures)
        immediate_failures = []
        for failure in failures:
            if failure.category is FailureCategory.DOCUMENT_REJECTED:
                self._failed_rows_by_stage_index[self._index_by_stage[stage.name]].add(failure.rows)
                continue
            is_trigger_candidate = get_failure_group_keys(failure.rows).is_not_null() & failure.is_trigger
            if is_trigger_candidate.any():
                self._defer_failure(stage, failure.filter(is_trigger_candidate))
            if not is_trigger_candidate.all():
                immediate_failures.append(failure.filter(~is_trigger_candidate))
        return super().record_failures(stage, immediate_failures)

    def _defer_failure(self, stage: PlanStage, failure: Failure) -> None:
        document_keys, row_numbers = get_failure_group_keys(failure.rows), failure.rows.get_column(ROW_NUMBER_COLUMN)
        self._report_derived_rows_difference(stage)
        self._failed_rows_by_stage_index[self._index_by_stage[stage.name]].add(failure.rows)
        stage_index = self._index_by_stage[self._source_by_fused_stage.get(stage.name, stage.name)]
        for document_key, row_number in (
            pl.DataFrame({"group": document_keys, "row": row_numbers}).group_by("group").min().iter_rows()
        ):
            if (
                document_key not in self._trigger_by_document
                or (stage_index, row_number) < self._trigger_by_document[document_key][:2]
            ):
                is_trigger_row = (document_keys == document_key) & (row_numbers == row_number)
                self._trigger_by_document[document_key] = _DocumentTrigger(
                    stage_index, row_number, stage, failure.filter(is_trigger_row & is_trigger_row.is_first_distinct())
                )

    def get_rejected_document_keys(self) -> pl.Series:
        return pl.Series(list(self._trigger_by_document), dtype=pl.String)

    def drain_deferred_failures(self) -> Iterator[tuple[PlanStage, Failure]]:
        document_keys_and_trigger_ids = []
        for document_key, (_, _, stage, failure) in sorted(
            self._trigger_by_document.items(), key=lambda keyed_trigger: keyed_trigger[1][:2]
        ):
            trigger = self._assign_ids(failure)
            document_keys_and_trigger_ids.append((document_key, trigger.rows.get_column(TRIGGER_ID_COLUMN)[0]))
            self._dead_letter_rows.add(failure.rows)
            yield stage, trigger
        self._trigger_ids_by_document = pl.DataFrame(
            document_keys_and_trigger_ids, {"group": pl.String, "id": pl.Int64}, orient="row"
        ).sort("group")
        for stage, rows in zip(self._stages, self._failed_rows_by_stage_index, strict=True):
            for batch in rows.drain():
                yield from (
                    (stage, self._assign_ids(failure)) for failure in self.partition_rows(stage, batch).failures
                )

    def partition_rows(self, stage: PlanStage, batch: Batch) -> AcceptedAndRejectedRows:
        assert self._trigger_ids_by_document is not None, "`drain_deferred_failures` must be called first"
        document_keys = get_failure_group_keys(batch)
        self._report_row_order_differences(stage, document_keys)
        trigger_ids = look_up_trigger_ids(document_keys, self._trigger_ids_by_document)
        if trigger_ids.null_count() == batch.height:
            return AcceptedAndRejectedRows(batch, [])
        self._report_derived_rows_difference(stage)
        rejected_rows = batch.with_columns({TRIGGER_ID_COLUMN: trigger_ids}).filter(trigger_ids.is_not_null())
        rejected_rows = rejected_rows.filter(self._dead_letter_rows.add(rejected_rows))
        failure = create_document_rejection(rejected_rows)
        return AcceptedAndRejectedRows(batch.filter(trigger_ids.is_null()), [failure] if rejected_rows.height else [])

    def _report_row_order_differences(self, stage: PlanStage, document_keys: pl.Series) -> None:
        """Upstream writes the rows that are in no document first, and then one document at a time."""
        if not isinstance(node := stage.checked_node.node, SinkNode):
            return
        if node.config.sort_order:
            seen_document_keys = self._document_keys_by_sorted_sink.setdefault(stage.name, set())
            seen_document_keys.update(document_keys.unique())
            if (
                len(seen_document_keys) > 1
                or None in seen_document_keys
                or stage.name in self._upstream_origin_loss_by_stage
            ):
                report_difference(DOCUMENT_SORT_ORDER, node.config.get_key_span("sort_order"))
        else:
            run_keys = self._run_keys_by_unsorted_sink.setdefault(stage.name, {})
            for document_key in document_keys.rle().struct.field("value"):
                is_new_run = bool(run_keys) and document_key != next(reversed(run_keys))
                if is_new_run and (document_key is None or document_key in run_keys):
                    report_difference(DOCUMENT_OUTPUT_ORDER, node.name.span)
                    return
                run_keys[document_key] = None

    def defers_rate_counting(self, stage: PlanStage, failure: Failure) -> bool:
        return bool(failure.rows.get_hidden_names(FAILURE_GROUP_COLUMN_PREFIX))

    def _report_derived_rows_difference(self, stage: PlanStage) -> None:
        if ancestor := self._upstream_origin_loss_by_stage.get(stage.name):
            report_difference(DERIVED_DOCUMENT_ROWS, ancestor.checked_node.node.name.span)


def _find_upstream_origin_losses(stages: Sequence[PlanStage]) -> dict[str, PlanStage]:
    """The stages at which upstream no longer knows a row's file, each with the stage that loses it."""
    ancestor_by_stage: dict[str, PlanStage] = {}
    for stage in stages:
        input_ancestor = next(
            (ancestor_by_stage[name] for name in get_input_names(stage) if name in ancestor_by_stage), None
        )
        if ancestor := input_ancestor or (
            stage if get_node_type(stage) in ("aggregate", "combine", "reshape") else None
        ):
            ancestor_by_stage[stage.name] = ancestor
    return ancestor_by_stage
