"""Adds the event time, correlation keys and failure group to a source's rows."""

from collections.abc import Iterator

import polars as pl

from clinker_engine.pipeline.dead_letter_schema import SOURCE_RECORD_COLUMN, trace_input_sources
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.error_differences import CORRELATION_OUTPUT_ORDER
from clinker_engine.pipeline.failure_groups import has_failure_groups
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.upstream_plan import has_upstream_correlation_sort
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import (
    CORRELATION_COLUMN_PREFIX,
    EVENT_TIME_COLUMN,
    FAILURE_GROUP_COLUMN_PREFIX,
    ORIGIN_COLUMN,
    ROW_NUMBER_COLUMN,
    Batch,
    concat_batches,
)
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.error_handling.correlation_policy import compute_failure_group_keys
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.execution.operator import SourceBlock, SourceReader
from clinker_engine.runtime.execution.schedule import find_ancestors, get_node_type
from clinker_engine.runtime.spill import SortKey, compute_sort_order
from clinker_engine.runtime.values import datetimes
from clinker_engine.runtime.values.decimals import make_int128


def read_source_with_metadata(
    plan: ExecutionPlan,
    stage: PlanStage,
    config: SourceConfig,
    reader: SourceReader,
    row_limit: int | None = None,
    *,
    splits_at_first_failure: bool = True,
) -> Iterator[SourceBlock]:
    """With `splits_at_first_failure`, the rows before a file's first bad cell precede that failure.

    Which failure stops a run, or rejects a file, then does not depend on the block size.
    """
    failed_origin_ids: set[int] = set()
    unsorted_key_detector = (
        _UnsortedKeyDetector(config)
        if has_upstream_correlation_sort(config) and _reaches_unsorted_sink(plan, stage)
        else None
    )
    if config.correlation_key and _may_reorder_before_split_sink(plan, stage):
        report_difference(CORRELATION_OUTPUT_ORDER, config.get_key_span("correlation_key"))
    for batch, failures, byte_count, empty_row_count in reader.read(row_limit):
        if batch.height:
            if unsorted_key_detector:
                unsorted_key_detector.inspect_batch(batch)
            batch = batch.with_columns(
                _compute_event_time_column(config, batch) | _compute_correlation_columns(stage, config, batch)
            )
        failures = [_prepare_dead_letter_rows(stage, config, failure) for failure in failures if failure.rows.height]
        if (
            splits_at_first_failure
            and failures
            and (origin_id := failures[0].rows.get_column(ORIGIN_COLUMN)[0]) not in failed_origin_ids
        ):
            failed_origin_ids.add(origin_id)
            is_before_failure = batch.get_column(ROW_NUMBER_COLUMN) < min(
                failure.rows.get_column(ROW_NUMBER_COLUMN)[0] for failure in failures
            )
            yield SourceBlock(batch.filter(is_before_failure), (), 0)
            batch = batch.filter(~is_before_failure)
        yield SourceBlock(batch, failures, byte_count, empty_row_count)


class _UnsortedKeyDetector:
    """Reports a source whose rows are not in the order of its correlation key."""

    def __init__(self, config: SourceConfig) -> None:
        self._key_names = list(map(str, config.correlation_key))
        self._span = config.get_key_span("correlation_key")
        self._last_row: list[Batch] = []

    def inspect_batch(self, batch: Batch) -> None:
        if is_difference_reportable(CORRELATION_OUTPUT_ORDER, self._span):
            key_columns = concat_batches([*self._last_row, batch.select(self._key_names)])
            self._last_row = [key_columns.slice(-1)]
            if not compute_sort_order(key_columns, list(map(SortKey, self._key_names))).is_sorted():
                report_difference(CORRELATION_OUTPUT_ORDER, self._span)


def _reaches_unsorted_sink(plan: ExecutionPlan, source: PlanStage) -> bool:
    input_sources = trace_input_sources(plan)
    return any(
        isinstance(node := stage.checked_node.node, SinkNode) and not node.config.sort_order
        for stage in plan.stages
        if source.name in input_sources[stage.name][0]
    )


def _may_reorder_before_split_sink(plan: ExecutionPlan, source: PlanStage) -> bool:
    """Whether a node may reorder the rows before an unsorted `split` sink, where upstream restores the key order."""
    stage_by_name = {stage.name: stage for stage in plan.stages}
    for stage in plan.stages:
        if isinstance(node := stage.checked_node.node, SinkNode) and node.config.split and not node.config.sort_order:
            ancestor_names = find_ancestors(plan, [stage.name])
            node_types = {get_node_type(stage_by_name[name]) for name in ancestor_names}
            if source.name in ancestor_names and not node_types <= {"source", "transform", "route", "sink"}:
                return True
    return False


def restore_source_metadata(plan: ExecutionPlan, stage: PlanStage, port: str, rows: Batch) -> Batch:
    """Add the event time and correlation keys that `rows` would have at a later node, from the columns that remain."""
    edge = stage.checked_node.outputs[port]
    source_names = {source.name for source in edge.sources}
    for node in plan.graph.nodes:
        if isinstance(node, SourceNode) and node.name in source_names:
            config = node.config
            if config.watermark and rows.has_column(config.watermark.column):
                rows = rows.with_columns(_compute_event_time_column(config, rows))
            key_names = list(map(str, config.correlation_key))
            if key_names and set(key_names) <= set(edge.correlation_keys) and all(map(rows.has_column, key_names)):
                rows = rows.with_columns(_compute_correlation_columns(stage, config, rows))
    return rows


def _compute_event_time_column(config: SourceConfig, rows: Batch) -> dict[str, pl.Series]:
    if not config.watermark:
        return {}
    event_times = rows.get_column(config.watermark.column)
    event_times = (
        datetimes.from_polars_temporal(event_times) if event_times.dtype == pl.Date else event_times.cast(pl.Int128)
    )
    return {EVENT_TIME_COLUMN: event_times - make_int128(config.watermark.delay)}


def _compute_correlation_columns(stage: PlanStage, config: SourceConfig, rows: Batch) -> dict[str, pl.Series]:
    key_columns = {CORRELATION_COLUMN_PREFIX + name: rows.get_column(name) for name in config.correlation_key}
    return key_columns | _compute_failure_group_column(stage, config, rows, list(key_columns.values()))


def _prepare_dead_letter_rows(stage: PlanStage, config: SourceConfig, failure: Failure) -> Failure:
    """A record that could not be split into fields has no correlation key."""
    rows, key_names = failure.rows, [CORRELATION_COLUMN_PREFIX + name for name in config.correlation_key]
    key_columns = [
        rows.get_column(name) if rows.has_column(name) else values.make_nulls(rows.height) for name in key_names
    ]
    rows = rows.drop(*key_names).with_columns(_compute_failure_group_column(stage, config, rows, key_columns))
    return failure._replace(rows=_project_declared_columns(stage, config, rows))


def _project_declared_columns(stage: PlanStage, config: SourceConfig, rows: Batch) -> Batch:
    """A rejected record has the reader's field names. Its dead letter shows the declared columns, by their names."""
    schema = get_endpoint(stage.checked_node).schema
    ignores_source_names = config.format_spec.is_fixed_width or schema.multi_record_schema
    declared_columns = {
        str(column.name): rows.get_column(field_name)
        for column in schema.columns
        if rows.has_column(field_name := column.name if ignores_source_names else column.physical_name)
    }
    return Batch.from_columns(
        declared_columns
        | rows.get_columns([*filter(rows.has_column, [SOURCE_RECORD_COLUMN]), *rows.get_hidden_names()])
    )


def _compute_failure_group_column(
    stage: PlanStage, config: SourceConfig, rows: Batch, key_columns: list[pl.Series]
) -> dict[str, pl.Series]:
    if not has_failure_groups(config):
        return {}
    return {
        FAILURE_GROUP_COLUMN_PREFIX + stage.name: compute_failure_group_keys(
            key_columns or [rows.get_column(ORIGIN_COLUMN).cast(pl.String)]
        )
    }
