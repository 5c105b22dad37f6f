"""The aggregate node."""

from collections.abc import Iterable, Iterator
from typing import cast

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.cxl.value_differences import WRONG_OPERAND_KIND
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.nodes.aggregate import AggregateNode, HoppingWindow
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import (
    CORRELATION_COLUMN_PREFIX,
    EVENT_TIME_COLUMN,
    FAILURE_GROUP_COLUMN_PREFIX,
    HIDDEN_PREFIX,
    ORIGIN_COLUMN,
    ROW_NUMBER_COLUMN,
    Batch,
    RowNumberer,
    concat_batches,
)
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.scope import RowErrors
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.error_handling.document_policy import create_document_rejection
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.error_handling.rejection import get_failure_group_keys
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext
from clinker_engine.runtime.execution.schedule import find_driver_source_names
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.operators.partial_aggregates import (
    ARRIVAL_INDEX_COLUMN,
    GROUP_MAX_COLUMN_PREFIX,
    PartialAggregates,
)
from clinker_engine.runtime.operators.time_windows import (
    LATENESS_CUTOFF_COLUMN,
    WINDOW_START_COLUMN,
    FixedWindows,
    Watermark,
    assign_sessions,
)
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.provenance import ROW_ID_COLUMN, compute_group_row_ids
from clinker_engine.runtime.retraction import AGGREGATE_ROW_ID_COLUMN, RetractionState
from clinker_engine.runtime.spill import BatchReader, ExternalSorter, SortKey, SpillBuffer
from clinker_engine.runtime.values.decimals import make_int128
from clinker_engine.runtime.values.text import to_text_without_trailing_zeros

_IS_RETRACTED_COLUMN = f"{HIDDEN_PREFIX}is retracted"
"""True for a placeholder, which has a retracted row's keys and no state, and for a group that has only placeholders."""
_NEGATED_ARRIVAL_INDEX_COLUMN = f"{GROUP_MAX_COLUMN_PREFIX}negated arrival"
"""A group has the maximum, which belongs to its first row, retracted or not."""
_IS_FILTERED_OUT_COLUMN = f"{HIDDEN_PREFIX}is filtered out"
"""True for the session placeholder of a row that a `filter` dropped."""


class AggregateOperator(Operator):
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        self._run, self._stage = run, stage
        self._node = cast(AggregateNode, stage.checked_node.node)
        self._config = config = self._node.config
        self._program = stage.checked_node.programs[config.cxl]
        self._aggregation = Aggregation(Evaluator(stage, run), [self._program])
        self._key_columns = KeyColumns(stage, run.origins, config.group_by)
        self._key_names = self._key_columns.group_key_names
        self._window_column_names = [WINDOW_START_COLUMN] if config.time_window else []
        self._key_and_window_names = [*self._key_names, *self._window_column_names]
        self._partial_aggregates = PartialAggregates(
            run, self._key_and_window_names, self._aggregation, uses_lowest_row_number=True
        )
        self._add_arrival_index = RowNumberer(ARRIVAL_INDEX_COLUMN)
        input_edge = stage.checked_node.input
        self._keeps_correlation_groups = self._node.groups_by_all_correlation_keys(input_edge)
        is_retracting = run.retraction and stage.name in run.retraction.aggregate_names
        self._retraction = run.retraction if is_retracting else None
        self._keeps_failure_groups = self._keeps_correlation_groups and (
            not is_retracting or "$source.file" in config.group_by
        )
        self._retracted_placeholder_rows = SpillBuffer(run.memory)
        self._uses_retraction_placeholders = (
            bool(is_retracting) and not self._keeps_correlation_groups and not config.time_window
        )
        """Placeholders for retracted rows preserve the index of each group."""
        self._correlation_column_names = [
            CORRELATION_COLUMN_PREFIX + name for name in input_edge.correlation_keys if self._keeps_correlation_groups
        ]
        self._is_continue_strategy = run.plan.error_handling.strategy == "continue"
        sort_key_names = (
            [] if self._node.keeps_input_order(input_edge) or not self._keeps_correlation_groups else self._key_names
        )
        self._key_name_by_sort_column = {
            f"{HIDDEN_PREFIX}group key {index}": name for index, name in enumerate(sort_key_names)
        }
        """A hidden copy of each key, because an emit may replace the key itself."""
        self._watermark = Watermark(find_driver_source_names(run.plan, stage), run.origins)
        self._writes_empty_windows = not self._key_names and not is_retracting
        """Without keys, a window whose rows are all filtered out still has a row."""
        self._possibly_empty_window_starts = pl.Series(dtype=pl.Int128)
        self._possibly_late_rows = SpillBuffer(run.memory)
        """Rows that are late unless their session extends past their own time."""
        self._session_event_times = SpillBuffer(run.memory)
        self._session_state_sorter = ExternalSorter(
            run.memory, [SortKey(name) for name in (*self._key_names, EVENT_TIME_COLUMN)]
        )

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        batch = self._add_arrival_index(self._key_columns.add_metadata_keys(batch))
        if not (window := self._config.time_window):
            state_rows, _, failures = self._create_state_rows(batch)
            yield failures
            self._add_to_groups(state_rows)
            return
        event_times = (
            batch.get_column(EVENT_TIME_COLUMN)
            if batch.has_column(EVENT_TIME_COLUMN)
            else values.make_nulls(batch.height, Kind.DATE_TIME)
        )
        origin_ids, allowed_lateness = batch.get_column(ORIGIN_COLUMN), make_int128(self._config.allowed_lateness)

        def advance_watermark(times: pl.Series) -> pl.Series:
            return self._watermark.advance_over_rows(times, origin_ids) - allowed_lateness

        if window.session:
            lateness_cutoffs = advance_watermark(event_times)
            is_possibly_late = lateness_cutoffs >= event_times + make_int128(window.session.gap)
            batch = batch.with_columns({EVENT_TIME_COLUMN: event_times, LATENESS_CUTOFF_COLUMN: lateness_cutoffs})
            failures = self._add_session_rows(batch.filter(~is_possibly_late))
            yield [self._build_late_failure(batch.filter(event_times.is_null())), *failures]
            self._possibly_late_rows.add(batch.filter(is_possibly_late))
            keys_and_event_times = batch.select(
                [*self._key_names, EVENT_TIME_COLUMN, LATENESS_CUTOFF_COLUMN, ARRIVAL_INDEX_COLUMN]
            )
            self._session_event_times.add(keys_and_event_times.filter(event_times.is_not_null()))
        elif fixed_window := window.hopping or window.tumbling:
            windows = FixedWindows(
                event_times,
                advance_watermark,
                fixed_window.size,
                fixed_window.slide if isinstance(fixed_window, HoppingWindow) else fixed_window.size,
            )
            is_on_time = ~windows.is_late & ~windows.is_between_windows
            on_time_rows = batch.filter(is_on_time)
            state_rows, is_retained, failures = self._create_state_rows(on_time_rows)
            yield [self._build_late_failure(batch.filter(windows.is_late)), *failures]
            self.dropped_count += int(windows.is_between_windows.sum())
            on_time_indexes = is_on_time.arg_true()
            for window_rows in self._assign_windows(windows, state_rows, on_time_indexes.filter(is_retained)):
                self._add_to_groups(window_rows)
            if self._writes_empty_windows and not is_retained.all():
                row_indexes = on_time_indexes.filter(~is_retained & ~_get_failed_mask(on_time_rows, failures))
                for window_rows in windows.expand_rows(batch.select([ORIGIN_COLUMN]).take(row_indexes), row_indexes):
                    self._add_possibly_empty_windows(window_rows)

    def _add_possibly_empty_windows(self, rows: Batch) -> None:
        self._possibly_empty_window_starts.append(rows.get_column(WINDOW_START_COLUMN).unique())

    def _assign_windows(self, windows: FixedWindows, state_rows: Batch, row_indexes: pl.Series) -> Iterator[Batch]:
        needs_group_members = self._run.provenance or self._retraction
        if (
            needs_group_members
            or not windows.has_many_windows_per_row
            or self._aggregation.is_order_sensitive(state_rows.get_columns())
        ):
            return windows.expand_rows(state_rows, row_indexes)
        return windows.expand_and_merge_rows(
            state_rows,
            row_indexes,
            lambda rows, names: self._partial_aggregates.merge_by_group(rows, [*self._key_names, *names]),
        )

    def _add_to_groups(self, state_rows: Batch) -> None:
        if self._retraction:
            self._retraction.add_group_members(self._stage, state_rows, self._key_and_window_names)
        self._partial_aggregates.add(self._assign_group_row_ids(state_rows))

    def _assign_group_row_ids(self, rows: Batch) -> Batch:
        if not self._run.provenance or not rows.height:
            return rows
        return self._run.provenance.assign_group_ids(self._stage, rows, self._key_and_window_names)

    def _create_state_rows(self, batch: Batch) -> tuple[Batch, pl.Series, list[Failure]]:
        """Return the partial aggregate of each retained row, the mask of those rows, and the failures."""
        row_states = self._aggregation.init_row_states(batch)
        self.dropped_count += row_states.dropped_count
        metadata_names = [
            ORIGIN_COLUMN,
            ROW_NUMBER_COLUMN,
            ARRIVAL_INDEX_COLUMN,
            *batch.get_hidden_names(EVENT_TIME_COLUMN, ROW_ID_COLUMN, AGGREGATE_ROW_ID_COLUMN),
            *filter(batch.has_column, self._correlation_column_names),
        ]
        rows = batch.select(
            [
                *self._key_names,
                *metadata_names,
                *(batch.get_hidden_names(FAILURE_GROUP_COLUMN_PREFIX) if self._keeps_failure_groups else ()),
            ]
        )
        state_rows = rows.filter(row_states.is_retained).with_columns(row_states.states)
        self._report_row_differences(batch, state_rows, row_states.errors)
        is_retained, failures = row_states.is_retained, _to_failures(row_states.errors, batch)
        if self._retraction and state_rows.height:
            is_retracted, rejected_rows = self._find_retracted_rows(self._retraction, batch.filter(is_retained))
            state_rows = self._remove_retracted_rows(state_rows, is_retracted)
            is_retained = is_retained.clone().scatter(is_retained.arg_true().filter(is_retracted), False)
            failures.append(create_document_rejection(rejected_rows))
            self.dropped_count -= rejected_rows.height
        return state_rows, is_retained, failures

    def _find_retracted_rows(self, retraction: RetractionState, rows: Batch) -> tuple[pl.Series, Batch]:
        """A mask of the retracted rows, and those of them that are dead letters because their file is rejected."""
        is_retracted = retraction.retracted_rows.contains(rows)
        if not len(retraction.rejected_document_keys):
            return is_retracted, rows.slice(0, 0)
        is_rejected = values.is_true(get_failure_group_keys(rows).is_in(retraction.rejected_document_keys.implode()))
        return is_retracted | is_rejected, rows.slice(0, 0) if retraction.is_trial else rows.filter(is_rejected)

    def _remove_retracted_rows(self, state_rows: Batch, is_retracted: pl.Series) -> Batch:
        if self._uses_retraction_placeholders:
            negated_arrival_indexes = -state_rows.get_column(ARRIVAL_INDEX_COLUMN)
            state_rows = state_rows.with_columns(
                {_IS_RETRACTED_COLUMN: is_retracted, _NEGATED_ARRIVAL_INDEX_COLUMN: negated_arrival_indexes}
            )
        if (retracted_rows := state_rows.filter(is_retracted)).height:
            self.dropped_count += retracted_rows.height
            if self._run.provenance:
                self._run.provenance.on_retracted_rows(self._stage, retracted_rows)
            if self._uses_retraction_placeholders and self._key_names:
                self._retracted_placeholder_rows.add(retracted_rows.drop(*self._aggregation.create_empty_states()))
        return state_rows.filter(~is_retracted)

    def _report_row_differences(self, batch: Batch, state_rows: Batch, errors: Iterable[RowErrors]) -> None:
        for row_errors in errors:
            if self._aggregation.is_aggregate_function_error(row_errors):
                report_difference(WRONG_OPERAND_KIND, row_errors.span)
            elif self._is_continue_strategy and is_difference_reportable(
                differences.FAILURES_IN_AGGREGATES, row_errors.span
            ):
                state_and_failed_rows = concat_batches(
                    [state_rows, batch.take(row_errors.row_indexes).select([*self._key_names, ROW_NUMBER_COLUMN])]
                )
                is_group_lost = _count_groups(state_and_failed_rows, self._key_names) > _count_groups(
                    state_rows, self._key_names
                )
                # The rows have no window yet, so any failure may be the only row of its group.
                may_lose_group = is_group_lost or self._config.time_window
                if may_lose_group or not self._aggregation.is_error_before_accumulation(row_errors):
                    report_difference(differences.FAILURES_IN_AGGREGATES, row_errors.span)
        correlation_column_names = [name for name in self._correlation_column_names if state_rows.has_column(name)]
        is_correlation_key_rewritten = not all(
            state_rows.get_column(correlation_column_name).equals(
                state_rows.get_column(correlation_column_name.removeprefix(CORRELATION_COLUMN_PREFIX))
            )
            for correlation_column_name in correlation_column_names
        )
        span = self._config.get_key_span("group_by")
        if (
            is_correlation_key_rewritten
            and is_difference_reportable(differences.REWRITTEN_CORRELATION_KEY, span)
            and _count_groups(state_rows, [*self._key_names, *correlation_column_names])
            > _count_groups(state_rows, self._key_names)
        ):
            report_difference(differences.REWRITTEN_CORRELATION_KEY, span)

    def _build_late_failure(self, rows: Batch) -> Failure:
        message = "This row arrived after its window had closed. To keep such rows, increase `allowed_lateness`."
        span = self._config.get_key_span("time_window")
        return Failure(
            rows, span, message, category=FailureCategory.LATE_RECORD, stage_label=f"time_window:{self._node.name}"
        )

    def finish(self) -> Iterator[OperatorResult]:
        if self._config.time_window and (session := self._config.time_window.session):
            yield from self._resolve_possibly_late_rows(session.gap)
            self._add_session_groups(session.gap)
        sorter = ExternalSorter(self._run.memory, self._get_output_sort_keys())
        retracted_arrival_indexes = [pl.Series(dtype=pl.Int64)]
        for group_batch in self._drain_group_batches():
            if group_batch.has_column(_IS_RETRACTED_COLUMN):
                is_retracted = group_batch.get_column(_IS_RETRACTED_COLUMN)
                arrival_indexes = -group_batch.get_column(_NEGATED_ARRIVAL_INDEX_COLUMN)
                retracted_arrival_indexes.append(arrival_indexes.filter(is_retracted))
                group_batch = group_batch.with_columns({ARRIVAL_INDEX_COLUMN: arrival_indexes}).filter(~is_retracted)
                if not (group_batch := group_batch.drop(_IS_RETRACTED_COLUMN, _NEGATED_ARRIVAL_INDEX_COLUMN)).height:
                    continue
            if self._run.retraction:
                aggregate_row_ids = compute_group_row_ids(self._stage, group_batch, self._key_and_window_names)
                group_batch = group_batch.with_columns({AGGREGATE_ROW_ID_COLUMN: aggregate_row_ids})
            key_names = [*self._key_names, *group_batch.get_hidden_names(CORRELATION_COLUMN_PREFIX)]
            group_batch = group_batch.with_columns(
                {name: _normalize_key(group_batch.get_column(name)) for name in key_names}
            )
            result = self._aggregation.evaluate_emits(self._program, group_batch)
            self._aggregation.report_differences(group_batch, result.errors)
            for row_errors in filter(
                self._aggregation.is_aggregate_function_error, result.errors if self._is_continue_strategy else ()
            ):
                report_difference(differences.FAILURES_IN_AGGREGATES, row_errors.span)
            yield _to_failures(result.errors, group_batch)
            group_batch = group_batch.with_columns(
                {
                    sort_column_name: group_batch.get_column(name)
                    for sort_column_name, name in self._key_name_by_sort_column.items()
                }
            )
            correlation_columns = {
                name: group_batch.get_column(name).gather(result.input_row_indexes)
                for name in sorted(group_batch.get_hidden_names(CORRELATION_COLUMN_PREFIX))
            }
            sorter.add(
                result.apply_to(
                    group_batch.drop(*self._aggregation.create_empty_states(), *correlation_columns)
                ).with_columns(correlation_columns)
            )
        batches = sorter.drain()
        for batch in (
            batches
            if self._keeps_correlation_groups
            else self._add_group_indexes(batches, pl.concat(retracted_arrival_indexes))
        ):
            yield batch.drop(WINDOW_START_COLUMN, ARRIVAL_INDEX_COLUMN, *self._key_name_by_sort_column)

    def _add_group_indexes(self, batches: Iterable[Batch], retracted_arrival_indexes: pl.Series) -> Iterator[Batch]:
        """Add each group's index. A group whose rows are all retracted leaves a gap."""
        index_column_name = CORRELATION_COLUMN_PREFIX + self._node.synthetic_correlation_key
        retracted_arrival_indexes = retracted_arrival_indexes.sort()
        for batch in map(RowNumberer(index_column_name), batches):
            earlier_retracted_counts = retracted_arrival_indexes.search_sorted(batch.get_column(ARRIVAL_INDEX_COLUMN))
            yield batch.with_columns(
                {index_column_name: batch.get_column(index_column_name) + earlier_retracted_counts}
            )

    def _get_output_sort_keys(self) -> list[SortKey]:
        """Fixed windows are written window by window, and sessions key by key. Arrival keeps a declared order."""
        group_sort_keys = [SortKey(name, nulls_last=False) for name in self._key_name_by_sort_column]
        window_sort_keys = list(map(SortKey, self._window_column_names))
        if self._config.time_window and self._config.time_window.session:
            return [*group_sort_keys, *window_sort_keys, SortKey(ARRIVAL_INDEX_COLUMN)]
        return [*window_sort_keys, *(group_sort_keys or [SortKey(ARRIVAL_INDEX_COLUMN)])]

    def _resolve_possibly_late_rows(self, gap_nanoseconds: int) -> Iterator[OperatorResult]:
        """Such a row is late if its session, formed from all rows, had already closed when the row arrived."""
        if not self._possibly_late_rows.height:
            return
        descending_time_sorter = ExternalSorter(
            self._run.memory, [*map(SortKey, self._key_names), SortKey(EVENT_TIME_COLUMN, descending=True)]
        )
        for batch in self._session_event_times.drain():
            descending_time_sorter.add(batch)
        # In descending time order, `WINDOW_START_COLUMN` holds the session's latest event time.
        session_end_sorter = ExternalSorter(self._run.memory, [SortKey(ARRIVAL_INDEX_COLUMN)])
        for batch in assign_sessions(descending_time_sorter.drain(), self._key_names, gap_nanoseconds):
            is_possibly_late = batch.get_column(LATENESS_CUTOFF_COLUMN) >= batch.get_column(
                EVENT_TIME_COLUMN
            ) + make_int128(gap_nanoseconds)
            session_end_sorter.add(batch.select([ARRIVAL_INDEX_COLUMN, WINDOW_START_COLUMN]).filter(is_possibly_late))
        session_end_reader = BatchReader(session_end_sorter.drain())
        for batch in self._possibly_late_rows.drain():
            is_late = batch.get_column(LATENESS_CUTOFF_COLUMN) >= session_end_reader.take(batch.height).get_column(
                WINDOW_START_COLUMN
            ) + make_int128(gap_nanoseconds)
            failures = self._add_session_rows(batch.filter(~is_late))
            yield [self._build_late_failure(batch.filter(is_late)), *failures]
            self._add_session_placeholders(batch.filter(is_late))

    def _add_session_rows(self, batch: Batch) -> list[Failure]:
        state_rows, is_retained, failures = self._create_state_rows(batch)
        self._session_state_sorter.add(state_rows)
        if self._writes_empty_windows:
            batch = batch.with_columns({_IS_FILTERED_OUT_COLUMN: ~is_retained & ~_get_failed_mask(batch, failures)})
        self._add_session_placeholders(batch.filter(~is_retained))
        return failures

    def _add_session_placeholders(self, rows: Batch) -> None:
        """A row that is not aggregated still extends its session. Its placeholder has no arrival index."""
        if rows.height and not self._retraction:
            self._session_state_sorter.add(
                rows.select([*self._key_names, *rows.get_hidden_names(EVENT_TIME_COLUMN, _IS_FILTERED_OUT_COLUMN)])
            )

    def _add_session_groups(self, gap_nanoseconds: int) -> None:
        """Sort by time to assign sessions, then restore the arrival order, which `collect` preserves."""
        arrival_sorter = ExternalSorter(self._run.memory, [SortKey(ARRIVAL_INDEX_COLUMN)])
        for batch in assign_sessions(self._session_state_sorter.drain(), self._key_names, gap_nanoseconds):
            if batch.has_column(_IS_FILTERED_OUT_COLUMN):
                self._add_possibly_empty_windows(
                    batch.filter(values.is_true(batch.get_column(_IS_FILTERED_OUT_COLUMN)))
                )
            if batch.has_column(ARRIVAL_INDEX_COLUMN):
                is_aggregated = batch.get_column(ARRIVAL_INDEX_COLUMN).is_not_null()
                arrival_sorter.add(batch.drop(_IS_FILTERED_OUT_COLUMN).filter(is_aggregated))
        for batch in arrival_sorter.drain():
            self._add_to_groups(batch)

    def _drain_group_batches(self) -> Iterator[Batch]:
        empty_states = self._aggregation.create_empty_states()
        # They are added last, because a group takes `_IS_RETRACTED_COLUMN` from its first row.
        for rows in self._retracted_placeholder_rows.drain():
            null_states = dict.fromkeys(empty_states, values.make_nulls(rows.height))
            self._partial_aggregates.add(
                rows.with_columns(
                    {**null_states, ROW_NUMBER_COLUMN: rows.get_column(ROW_NUMBER_COLUMN).clear(rows.height)}
                )
            )
        group_batch, empty_window_starts = None, self._possibly_empty_window_starts.unique().sort()
        for group_batch in self._partial_aggregates.drain():
            if len(empty_window_starts):
                has_rows = empty_window_starts.is_in(group_batch.get_column(WINDOW_START_COLUMN).implode())
                empty_window_starts = empty_window_starts.filter(~has_rows)
            yield group_batch
        unknown_origin_columns = {
            ORIGIN_COLUMN: pl.Series([OriginTable.UNKNOWN_ID], dtype=pl.UInt32),
            ROW_NUMBER_COLUMN: pl.Series([0]),
        }
        empty_group = Batch.from_columns(unknown_origin_columns | empty_states)
        if len(empty_window_starts):
            empty_windows = empty_group.take(pl.zeros(len(empty_window_starts), pl.UInt32, eager=True)).with_columns(
                {WINDOW_START_COLUMN: empty_window_starts, EVENT_TIME_COLUMN: empty_window_starts}
            )
            yield self._assign_group_row_ids(self._add_arrival_index(empty_windows))
        elif not (group_batch or self._key_and_window_names or self._is_global_group_retracted(empty_group)):
            yield self._assign_group_row_ids(self._add_arrival_index(empty_group))

    def _is_global_group_retracted(self, empty_group: Batch) -> bool:
        """Whether the only group is empty because it failed in a later node, and so is a dead letter."""
        aggregate_row_ids = compute_group_row_ids(self._stage, empty_group, ())
        return (
            self._retraction is not None
            and self._retraction.retracted_rows.contains_aggregate_rows(aggregate_row_ids).any()
        )


def _normalize_key(key: pl.Series) -> pl.Series:
    """Give equal keys one representation: `1.50` becomes `1.5`, and `-0.0` becomes `0`."""
    if values.get_kind(key) is Kind.FLOAT:
        return values.choose(key == 0, values.make_constant(0.0), key)
    if values.get_kind(key) is Kind.DECIMAL:
        return values.parse(to_text_without_trailing_zeros(key), Kind.DECIMAL)
    return key


def _count_groups(rows: Batch, key_names: Iterable[str]) -> int:
    return len(RowGroups(list(rows.get_columns(key_names).values()), rows.height)) if rows.height else 0


def _get_failed_mask(rows: Batch, failures: Iterable[Failure]) -> pl.Series:
    failed_arrival_indexes = pl.concat(
        [pl.Series(dtype=pl.Int64), *(failure.rows.get_column(ARRIVAL_INDEX_COLUMN) for failure in failures)]
    )
    return rows.get_column(ARRIVAL_INDEX_COLUMN).is_in(failed_arrival_indexes.implode())


def _to_failures(errors: Iterable[RowErrors], batch: Batch) -> list[Failure]:
    return [
        row_errors.to_failure(batch)._replace(
            category=FailureCategory.AGGREGATE_FINALIZE, triggering_field=None, triggering_values=None
        )
        for row_errors in errors
    ]
