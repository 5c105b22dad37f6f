"""The forward pass: records what each stage does with the traced rows and with the rows derived from them."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.secrets import MaskByColumn
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.cxl.recorder import StatementRecord, StatementRecorder
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.error_handling.handler import find_fatal_error
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import get_node_type
from clinker_engine.runtime.operators.time_windows import WINDOW_START_COLUMN
from clinker_engine.runtime.origins import RowLocation
from clinker_engine.runtime.provenance import PAIR_ID_COLUMN, ROW_ID_COLUMN, JoinedRows, Provenance
from clinker_engine.runtime.secrets import mask_secrets_in_failed_rows
from clinker_engine.runtime.trace.masking import mask_statement, mask_value
from clinker_engine.runtime.trace.model import MatchedRow, Row, TraceQuery
from clinker_engine.runtime.trace.selection import RowSelector, SelectionPoint

MAX_DERIVED_ROWS_PER_ROW = 20
"""The maximum number of rows that are followed from one row at one stage."""
MAX_TRACED_IDS = 100_000
"""Above this, a lookup row's pairs are only counted."""


class OutputEvent(NamedTuple):
    port: str
    row: Row
    output_row_number: int
    """Among all output rows of the stage, counted from 1."""


class FailureEvent(NamedTuple):
    span: Span | None
    message: str
    row: Row


class Derivation(NamedTuple):
    """A combine or an aggregate has used a row to produce the row `child_id`."""

    child_id: int
    group_or_join_key: Row | None
    """The group's key, or the join key if there was no match."""
    matches: Sequence[MatchedRow] = ()


@dataclass
class RowEvents:
    """All that happened to the rows of one id at one stage."""

    outputs: list[OutputEvent] = field(default_factory=list)
    failures: list[FailureEvent] = field(default_factory=list)
    statements: list[StatementRecord] = field(default_factory=list)
    derivations: list[Derivation] = field(default_factory=list)
    untraced_row_count: int = 0
    is_retracted: bool = False


class TraceRecorder(RunObserver, Provenance):
    """Traces the source rows that `query` selects at the ports of `point_by_port`.

    `ancestor_ids` are the rows that a backward pass found. At `ancestor_stage_names`, only those pairs are followed.
    """

    def __init__(
        self,
        point_by_port: dict[Port, SelectionPoint],
        query: TraceQuery,
        ancestor_ids: pl.Series | None = None,
        ancestor_stage_names: Container[str] = (),
    ) -> None:
        self._ancestor_stage_names = ancestor_stage_names
        self._point_by_port = point_by_port
        self._query = query
        self._ancestor_ids = pl.Series(dtype=pl.Int64) if ancestor_ids is None else ancestor_ids
        self.location_by_row_id: dict[int, RowLocation] = {}
        self._events_by_stage_row: defaultdict[tuple[str, int], RowEvents] = defaultdict(RowEvents)
        self._traced_ids = pl.Series(dtype=pl.Int64)
        self._last_ids_and_traced_indexes: tuple[pl.Series, pl.Series] | None = None
        """The argument and the result of `_find_traced_indexes`."""
        self._output_row_count_by_stage = Counter[str]()
        self.statement_recorder = self._statement_recorder = StatementRecorder(self._find_traced_indexes_and_ids)

    def on_start(self, run: RunContext) -> None:
        run.provenance = self
        self._run = run
        self._selector = RowSelector(run, self._point_by_port, self._query)

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        for failure in () if stage.inputs else failures:
            self._add_source_rows(self._selector.select_invalid_rows(stage, failure.rows))
        if find_fatal_error(self._run.plan, get_node_type(stage), failures, self._run.origins):
            for failure in failures:
                self.on_dead_letters(stage, failure)

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        if not stage.inputs:
            self._add_source_rows(self._selector.select_rows(Port(stage.name), batch))
        row_indexes = self._find_traced_indexes(batch.get_column(ROW_ID_COLUMN))
        row_indexes = self._limit_derived_rows(stage, batch.get_column(ROW_ID_COLUMN), row_indexes)
        masks = self._run.secrets.get_output_masks(Port(stage.name, port))
        for index, (row_id, row) in zip(row_indexes, _iter_ids_and_masked_rows(batch, row_indexes, masks), strict=True):
            events = self._events_by_stage_row[stage.name, row_id]
            if len(events.outputs) < MAX_DERIVED_ROWS_PER_ROW:
                events.outputs.append(OutputEvent(port, row, self._output_row_count_by_stage[stage.name] + index + 1))
            else:
                events.untraced_row_count += 1
        self._output_row_count_by_stage[stage.name] += batch.height

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        if failure.rows.has_column(ROW_ID_COLUMN):
            row_indexes = self._find_traced_indexes(failure.rows.get_column(ROW_ID_COLUMN))
            row_indexes = self._limit_derived_rows(stage, failure.rows.get_column(ROW_ID_COLUMN), row_indexes)
            rows = mask_secrets_in_failed_rows(self._run.secrets, stage, failure.rows)
            for index, (row_id, row) in zip(row_indexes, _iter_ids_and_masked_rows(rows, row_indexes, {}), strict=True):
                failures = self._events_by_stage_row[stage.name, row_id].failures
                failures.append(FailureEvent(failure.span, failure.get_message(index), row))
                del failures[MAX_DERIVED_ROWS_PER_ROW:]

    def on_group_members(self, stage: PlanStage, rows: Batch, key_names: Sequence[str], group_ids: pl.Series) -> None:
        row_indexes = self._find_traced_indexes(rows.get_column(ROW_ID_COLUMN))
        row_indexes = self._limit_derived_rows(stage, rows.get_column(ROW_ID_COLUMN), row_indexes)
        keys = {_get_key_label(name): rows.get_column(name) for name in key_names}
        masks = {name: mask for name in keys if (mask := self._get_key_secret_mask(stage, name))}
        members = _iter_ids_and_masked_rows(
            Batch.from_columns({**keys, ROW_ID_COLUMN: rows.get_column(ROW_ID_COLUMN)}), row_indexes, masks
        )
        for (row_id, key), group_id in zip(members, group_ids.gather(row_indexes), strict=True):
            self._add_derivation(stage, row_id, Derivation(group_id, key))
        self._add_traced_ids(group_ids.gather(row_indexes))

    def on_retracted_rows(self, stage: PlanStage, rows: Batch) -> None:
        row_ids = rows.get_column(ROW_ID_COLUMN)
        for row_id in row_ids.gather(self._find_traced_indexes(row_ids)).unique():
            self._events_by_stage_row[stage.name, row_id].is_retracted = True

    def _get_key_secret_mask(self, stage: PlanStage, label: str) -> str | None:
        scope, _, name = label.removeprefix("$").partition(".")
        secrets = self._run.secrets
        return secrets.get_input_masks(stage.name).get(label) or secrets.variable_masks.get((scope, name))

    def on_join(self, stage: PlanStage, joined_rows: JoinedRows) -> None:
        pair_ids = joined_rows.driver_rows.get_column(PAIR_ID_COLUMN)
        batch_by_qualifier = {
            joined_rows.driver_qualifier: joined_rows.driver_rows,
            **joined_rows.lookup_rows_by_qualifier,
        }
        traced_pair_ids = []
        for qualifier, input_batch in batch_by_qualifier.items():
            row_ids = input_batch.get_column(ROW_ID_COLUMN)
            row_indexes = self._select_traced_pair_indexes(stage, row_ids, pair_ids, self._find_traced_indexes(row_ids))
            if len(row_indexes):
                other_batches = {
                    name: other_batch for name, other_batch in batch_by_qualifier.items() if name != qualifier
                }
                derivations = self._iter_pair_derivations(stage, joined_rows, other_batches, row_indexes)
                for row_id, derivation in zip(row_ids.gather(row_indexes), derivations, strict=True):
                    self._add_derivation(stage, row_id, derivation)
                traced_pair_ids.append(pair_ids.gather(row_indexes))
        if traced_pair_ids:
            self._add_traced_ids(pl.concat(traced_pair_ids))

    def _select_traced_pair_indexes(
        self, stage: PlanStage, row_ids: pl.Series, pair_ids: pl.Series, row_indexes: pl.Series
    ) -> pl.Series:
        """The pairs among `row_indexes` that are followed. The others are counted."""
        if not len(row_indexes):
            return row_indexes
        if stage.name in self._ancestor_stage_names:
            is_ancestor = pair_ids.gather(row_indexes).is_in(self._ancestor_ids.implode())
            other_indexes, row_indexes = row_indexes.filter(~is_ancestor), row_indexes.filter(is_ancestor)
            self._record_untraced_rows(stage, row_ids.gather(other_indexes))
        limit_by_row_id = {
            row_id: self._get_remaining_derivation_quota(stage, row_id)
            for row_id in row_ids.gather(row_indexes).unique()
        }
        return (
            self._limit_derived_rows(stage, row_ids, row_indexes, limit_by_row_id) if limit_by_row_id else row_indexes
        )

    def _get_remaining_derivation_quota(self, stage: PlanStage, row_id: int) -> int:
        limit = MAX_DERIVED_ROWS_PER_ROW if len(self._traced_ids) < MAX_TRACED_IDS else 1
        return limit - len(self._events_by_stage_row[stage.name, row_id].derivations)

    def _iter_pair_derivations(
        self, stage: PlanStage, joined_rows: JoinedRows, other_batches: dict[str, Batch], row_indexes: pl.Series
    ) -> Iterator[Derivation]:
        secrets = self._run.secrets
        matches_by_pair: list[list[MatchedRow]] = [[] for _ in row_indexes]
        for qualifier, input_batch in other_batches.items():
            is_present = input_batch.get_column(ROW_ID_COLUMN).gather(row_indexes).is_not_null()
            present_indexes = row_indexes.filter(is_present)
            rows = _iter_ids_and_masked_rows(input_batch, present_indexes, secrets.get_input_masks(stage.name))
            for pair_index, index, (_, row) in zip(is_present.arg_true(), present_indexes, rows, strict=True):
                source_name = self._run.origins[input_batch.get_column(ORIGIN_COLUMN)[index]].source_name
                matches_by_pair[pair_index].append(
                    MatchedRow(
                        qualifier,
                        secrets.environment.redact(source_name),
                        input_batch.get_column(ROW_NUMBER_COLUMN)[index],
                        row,
                    )
                )
        has_miss = any(len(pair_matches) < len(other_batches) for pair_matches in matches_by_pair)
        key_values_by_span = (
            {span: values.to_python(key) for span, key in joined_rows.evaluate_join_keys(row_indexes).items()}
            if has_miss
            else {}
        )
        for pair_index, pair_id in enumerate(joined_rows.driver_rows.get_column(PAIR_ID_COLUMN).gather(row_indexes)):
            is_miss = len(matches_by_pair[pair_index]) < len(other_batches)
            key = (
                {
                    span.text: mask_value(column[pair_index], secrets.get_span_mask(span))
                    for span, column in key_values_by_span.items()
                }
                if is_miss
                else None
            )
            yield Derivation(pair_id, key, matches_by_pair[pair_index])

    def _find_traced_indexes_and_ids(self, batch: Batch) -> tuple[pl.Series, pl.Series]:
        """The indexes and ids of the traced rows in a batch that CXL evaluates."""
        id_column_name = PAIR_ID_COLUMN if batch.has_column(PAIR_ID_COLUMN) else ROW_ID_COLUMN
        row_ids = batch.get_column(id_column_name) if batch.has_column(id_column_name) else self._traced_ids.clear()
        row_indexes = self._find_traced_indexes(row_ids)
        if len(row_indexes) > MAX_DERIVED_ROWS_PER_ROW:
            row_indexes = row_indexes.filter(_rank_within_ids(row_ids.gather(row_indexes)) < MAX_DERIVED_ROWS_PER_ROW)
        return row_indexes, row_ids.gather(row_indexes)

    def get_events(self, stage_name: str, row_id: int) -> RowEvents:
        events = self._events_by_stage_row.get((stage_name, row_id)) or RowEvents()
        events.statements = self._statement_recorder.get_records(stage_name, row_id)
        if secrets := self._run.secrets:
            events.statements = [mask_statement(secrets, stage_name, record) for record in events.statements]
        return events

    def _add_source_rows(self, rows: Batch) -> None:
        for row_id, origin_id, row_number in zip(
            *rows.get_columns((ROW_ID_COLUMN, ORIGIN_COLUMN, ROW_NUMBER_COLUMN)).values(), strict=True
        ):
            self.location_by_row_id[row_id] = RowLocation(self._run.origins[origin_id], row_number)
        self._add_traced_ids(rows.get_column(ROW_ID_COLUMN))

    def _add_derivation(self, stage: PlanStage, row_id: int, derivation: Derivation) -> None:
        self._events_by_stage_row[stage.name, row_id].derivations.append(derivation)

    def _add_traced_ids(self, row_ids: pl.Series) -> None:
        if len(row_ids):
            self._traced_ids = pl.concat([self._traced_ids, row_ids]).unique()
            self._last_ids_and_traced_indexes = None

    def _find_traced_indexes(self, row_ids: pl.Series) -> pl.Series:
        """Consecutive events often have the same rows, and comparing ids is much faster than searching them."""
        if self._last_ids_and_traced_indexes is None or not row_ids.equals(self._last_ids_and_traced_indexes[0]):
            self._last_ids_and_traced_indexes = row_ids, row_ids.is_in(self._traced_ids.implode()).arg_true()
        return self._last_ids_and_traced_indexes[1]

    def _limit_derived_rows(
        self,
        stage: PlanStage,
        row_ids: pl.Series,
        row_indexes: pl.Series,
        limit_by_row_id: dict[int, int] | None = None,
    ) -> pl.Series:
        """Each id's first `row_indexes`, up to `limit_by_row_id` or the default limit. The rest are counted."""
        if limit_by_row_id is None and len(row_indexes) <= MAX_DERIVED_ROWS_PER_ROW:
            return row_indexes
        selected_ids = row_ids.gather(row_indexes)
        limit = (
            MAX_DERIVED_ROWS_PER_ROW
            if limit_by_row_id is None
            else selected_ids.replace_strict(limit_by_row_id, return_dtype=pl.Int64)
        )
        is_retained = _rank_within_ids(selected_ids) < limit
        self._record_untraced_rows(stage, selected_ids.filter(~is_retained))
        return row_indexes.filter(is_retained)

    def _record_untraced_rows(self, stage: PlanStage, row_ids: pl.Series) -> None:
        for row_id, count in row_ids.alias("id").value_counts().iter_rows():
            self._events_by_stage_row[stage.name, row_id].untraced_row_count += count


def _iter_ids_and_masked_rows(batch: Batch, row_indexes: pl.Series, masks: MaskByColumn) -> Iterator[tuple[int, Row]]:
    """The id and the visible values of the rows at `row_indexes`."""
    if not len(row_indexes):
        return
    columns = {name: values.to_python(batch.get_column(name).gather(row_indexes)) for name in batch.visible_names}
    for row_index, row_id in enumerate(batch.get_column(ROW_ID_COLUMN).gather(row_indexes)):
        yield row_id, {name: mask_value(column[row_index], masks.get(name)) for name, column in columns.items()}


def _rank_within_ids(ids: pl.Series) -> pl.Series:
    """For each row, the number of earlier rows with the same id."""
    return ids.to_frame("id").select(pl.int_range(pl.len()).over("id")).to_series()


def _get_key_label(column_name: str) -> str:
    return "window start" if column_name == WINDOW_START_COLUMN else column_name.removeprefix(HIDDEN_PREFIX)
