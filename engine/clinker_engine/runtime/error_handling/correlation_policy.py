"""Rows that fail together because they have the same correlation key."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.error_differences import BAD_CELL_IN_CORRELATION_GROUP
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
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
from clinker_engine.runtime.source_row_set import SourceRowSet
from clinker_engine.runtime.spill import SpillBuffer, partition_by_key
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.text import to_text_without_trailing_zeros

_CORRELATION_STAGE_LABEL = "correlation_commit"


def compute_failure_group_keys(key_columns: Sequence[pl.Series]) -> pl.Series:
    """A text key for each row's group, or null if all of the row's `key_columns` are null or empty."""
    key_texts = list(map(_format_key, key_columns))
    has_key = reduce(pl.Series.__or__, (key_text.fill_null("") != "" for key_text in key_texts))
    if len(key_texts) == 1:
        return set_null_unless(key_texts[0], has_key)
    return set_null_unless(
        reduce(pl.Series.__add__, (values.to_json(key_text).fill_null("-") for key_text in key_texts)), has_key
    )


def _format_key(key: pl.Series) -> pl.Series:
    """Equal values get equal text: `1.50` is `1.5`, and `-0.0` is `0`."""
    text = values.to_text(key)
    for kind, numbers in values.split_by_kind(key).items():
        if kind in (Kind.FLOAT, Kind.DECIMAL):
            normalized_text = to_text_without_trailing_zeros(numbers).str.replace("^-0$", "0")
            text = normalized_text.zip_with(numbers.is_not_null(), text)
    return text


class CorrelationPolicy(GroupRejectionPolicy):
    """A row without a key is a group of its own: if it fails on one branch, no other branch writes it."""

    def __init__(self, run: RunContext) -> None:
        super().__init__(run)
        self._failed_groups_by_column: defaultdict[str, list[pl.DataFrame]] = defaultdict(list)
        """By failure group column: each `group` that has a failure, with the `id` of its first trigger."""
        self._failed_rows_by_is_derived = {is_derived: SourceRowSet(run.origins) for is_derived in (False, True)}
        self._group_row_counts = SpillBuffer(run.memory)
        self._bad_cell_trigger_ids_by_key_span: defaultdict[Span, pl.Series] = defaultdict(
            lambda: pl.Series(dtype=pl.Int64)
        )
        """By the `correlation_key` of their source."""
        self._rejected_groups_by_column: dict[str, pl.DataFrame] | None = None
        self._oversized_groups = pl.DataFrame(schema={"group": pl.String, "id": pl.Int64})
        """Each group that exceeds `max_group_buffer`, with the id that is reserved for its trigger."""
        self._unused_oversized_trigger_ids = self._oversized_groups["id"]

    def record_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> list[Failure]:
        failures = super().record_failures(stage, failures)
        if self._rejected_groups_by_column is not None:
            return failures
        trigger_batches = [failure.rows for failure in failures if failure.is_trigger]
        for group_column_name in dict.fromkeys(
            group_column_name
            for rows in trigger_batches
            for group_column_name in rows.get_hidden_names(FAILURE_GROUP_COLUMN_PREFIX)
        ):
            self._failed_groups_by_column[group_column_name].append(
                _find_first_triggers(
                    group_column_name, [rows for rows in trigger_batches if rows.has_column(group_column_name)]
                )
            )
        for rows in trigger_batches:
            self._dead_letter_rows.add(rows)
            self._failed_rows_by_is_derived[self.has_derived_input_rows(stage)].add(rows)
            self._group_row_counts.add(_count_rows_by_group(rows))
            if isinstance(node := stage.checked_node.node, SourceNode) and node.config.correlation_key:
                self._bad_cell_trigger_ids_by_key_span[node.config.get_key_span("correlation_key")].append(
                    rows.get_column(TRIGGER_ID_COLUMN)
                )
        return failures

    def defers_rate_counting(self, stage: PlanStage, failure: Failure) -> bool:
        return not isinstance(stage.checked_node.node, SourceNode)

    def finalize_rejected_groups(self) -> None:
        if self._rejected_groups_by_column is not None:
            return
        self._rejected_groups_by_column = {
            group_column_name: pl.concat(group_frames).group_by("group").min().sort("group")
            for group_column_name, group_frames in self._failed_groups_by_column.items()
        }
        max_group_size = self._run.plan.error_handling.max_group_buffer
        if self._allocated_id_count + sum(rows.height for rows in self._sink_buffers) <= max_group_size:
            return
        for batch in (*rows for rows in self._sink_buffers):
            self._group_row_counts.add(_count_rows_by_group(batch))
        oversized_key_chunks = [self._oversized_groups["group"]]
        for partition in partition_by_key(self._group_row_counts, ["group"]):
            totals = partition.drain_as_batch().frame.group_by("group").sum()
            oversized_key_chunks.append(totals["group"].filter(totals["count"] > max_group_size))
        oversized_keys = pl.concat(oversized_key_chunks).sort()
        self._unused_oversized_trigger_ids = self._allocate_dead_letter_ids(len(oversized_keys))
        self._oversized_groups = pl.DataFrame({"group": oversized_keys, "id": self._unused_oversized_trigger_ids})

    def partition_rows(self, stage: PlanStage, batch: Batch) -> AcceptedAndRejectedRows:
        if not self._allocated_id_count:
            return AcceptedAndRejectedRows(batch, [])
        group_keys = get_failure_group_keys(batch)
        rejected_groups_by_column = (self._rejected_groups_by_column or {}).items()
        trigger_id_columns = (
            look_up_trigger_ids(batch.get_column(group_column_name), rejected_groups)
            for group_column_name, rejected_groups in rejected_groups_by_column
            if batch.has_column(group_column_name)
        )
        trigger_ids = reduce(
            pl.Series.fill_null, trigger_id_columns, look_up_trigger_ids(group_keys, self._oversized_groups)
        )
        is_accepted = trigger_ids.is_null()
        if group_keys.has_nulls():
            is_accepted &= group_keys.is_not_null() | ~self._failed_rows_by_is_derived[
                self.has_derived_input_rows(stage)
            ].contains(batch)
        rejected_rows = batch.with_columns({TRIGGER_ID_COLUMN: trigger_ids}).filter(trigger_ids.is_not_null())
        failures = (
            self._create_group_failures(rejected_rows.filter(self._dead_letter_rows.add(rejected_rows)))
            if rejected_rows.height
            else []
        )
        return AcceptedAndRejectedRows(batch.filter(is_accepted), failures)

    def _create_group_failures(self, rows: Batch) -> list[Failure]:
        """The first row of an oversized group takes the id that was reserved for the group's trigger."""
        trigger_ids, unused_ids = rows.get_column(TRIGGER_ID_COLUMN), self._unused_oversized_trigger_ids
        for key_span, bad_cell_trigger_ids in self._bad_cell_trigger_ids_by_key_span.items():
            if trigger_ids.is_in(bad_cell_trigger_ids.implode()).any():
                report_difference(BAD_CELL_IN_CORRELATION_GROUP, key_span)
        is_oversized_trigger = trigger_ids.is_in(unused_ids.implode()) & trigger_ids.is_first_distinct()
        self._unused_oversized_trigger_ids = unused_ids.filter(
            ~unused_ids.is_in(trigger_ids.filter(is_oversized_trigger).implode())
        )
        error_handling = self._run.plan.error_handling
        span = (
            error_handling.get_value_span("max_group_buffer")
            if error_handling.has_valid_value("max_group_buffer")
            else None
        )
        oversized_message = f"This row's correlation group has more than {error_handling.max_group_buffer:,} entries."
        oversized_failure = Failure(
            rows.filter(is_oversized_trigger),
            span,
            oversized_message,
            category=FailureCategory.GROUP_SIZE_EXCEEDED,
            stage_label=_CORRELATION_STAGE_LABEL,
        )
        correlated_failure = Failure(
            rows.filter(~is_oversized_trigger), None, "This row's correlation group was rejected.", is_trigger=False
        )
        return [
            oversized_failure,
            correlated_failure._replace(category=FailureCategory.CORRELATED, stage_label=_CORRELATION_STAGE_LABEL),
        ]


def _find_first_triggers(group_column_name: str, trigger_batches: Sequence[Batch]) -> pl.DataFrame:
    """Each `group`, with the `id` of the trigger that has its lowest row number."""
    trigger_rows = pl.concat(
        pl.DataFrame(
            {
                "group": rows.get_column(group_column_name).cast(pl.String),
                "row": rows.get_column(ROW_NUMBER_COLUMN),
                "id": rows.get_column(TRIGGER_ID_COLUMN),
            }
        )
        for rows in trigger_batches
    )
    return trigger_rows.drop_nulls().sort("row", maintain_order=True).unique("group", keep="first").drop("row")


def _count_rows_by_group(rows: Batch) -> Batch:
    group_keys = pl.DataFrame({"group": get_failure_group_keys(rows)}).drop_nulls()
    return Batch(group_keys.group_by("group").agg(count=pl.len().cast(pl.Int64)))
