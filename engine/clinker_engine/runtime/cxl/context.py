"""The state that CXL accesses besides its row: variables, the log and a preview's samples."""

from collections.abc import Callable, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Protocol

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl.tree import DocumentFieldRead, VariableRead
from clinker_engine.pipeline.nodes.differences import SOURCE_COUNT_VARIABLE
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.upstream_plan import get_fused_source_by_transform
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import (
    ORIGIN_COLUMN,
    RECORD_VARIABLE_PREFIX,
    RECORD_VARIABLE_WRITTEN_PREFIX,
    ROW_NUMBER_COLUMN,
    Batch,
)
from clinker_engine.runtime.cxl.recorder import BatchRecorder
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, get_document_ids
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import find_driver_ancestors, find_driver_source_names, get_node_type
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.origins import MERGED_ORIGIN_LABEL
from clinker_engine.runtime.spill import MemoryBudget
from clinker_engine.runtime.values import Value


class EvaluationContext(Protocol):
    log: RunLog
    memory: MemoryBudget
    samples: SampleCollector | None

    def read_variable(self, variable_read: VariableRead, batch: Batch) -> pl.Series:
        """The variable's value on each row of the batch, or as a constant."""

    def get_storage_name(self, variable: VariableRead) -> str:
        """The name under which the run stores the variable."""

    def read_document(self, document_read: DocumentFieldRead, batch: Batch) -> pl.Series:
        """The field's value in each row's document, or as a constant. Null if the document lacks it."""

    def get_current_time(self) -> datetime:
        """The value of `now`."""

    def start_recording(self, batch: Batch, inputs: Mapping[str, Batch]) -> BatchRecorder | None:
        """The recorder for the traced rows of `batch`, if it has any."""

    def is_secret(self, span: Span) -> bool:
        """Whether the statement at `span` uses a value that is computed from a secret."""


class StageContext:
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        self.run, self._stage = run, stage
        self.log, self.memory, self.samples = run.log, run.memory, run.samples
        self._config_values, self.stage_name = stage.config_values, stage.name

    def get_current_time(self) -> datetime:
        return (self.run.fixed_time or datetime.now()).replace(tzinfo=None)

    def start_recording(self, batch: Batch, inputs: Mapping[str, Batch]) -> BatchRecorder | None:
        recorder = self.run.provenance and self.run.provenance.statement_recorder
        return recorder.start_batch(self.stage_name, batch, inputs) if recorder else None

    def is_secret(self, span: Span) -> bool:
        return self.run.secrets.is_in_secret_code(span)

    def get_storage_name(self, variable: VariableRead) -> str:
        return self._stage.get_variable_storage_name(variable.scope, variable.name)

    def read_variable(self, variable_read: VariableRead, batch: Batch) -> pl.Series:
        if variable_read.symbol is None and variable_read.scope in ("source", "pipeline"):
            return self._read_builtin_member(variable_read, batch)
        if variable_read.scope == "source":
            return _map_origin_ids(batch, lambda origin_id: self._get_source_variable_value(variable_read, origin_id))
        storage_name = self.get_storage_name(variable_read)
        if variable_read.scope == "record" and batch.has_column(RECORD_VARIABLE_PREFIX + storage_name):
            is_set = batch.get_column(RECORD_VARIABLE_WRITTEN_PREFIX + storage_name).is_not_null()
            return values.choose(
                is_set,
                batch.get_column(RECORD_VARIABLE_PREFIX + storage_name),
                values.make_constant(self.get_initial_value(variable_read)),
            )
        return values.make_constant(self.get_current_value(variable_read))

    def read_document(self, document_read: DocumentFieldRead, batch: Batch) -> pl.Series:
        if not batch.has_column(DOCUMENT_ID_COLUMN):
            return values.make_nulls(1)
        return self.run.documents.get_field_values(get_document_ids(batch), document_read.section, document_read.field)

    def get_current_value(self, variable_read: VariableRead, origin_id: int | None = None) -> Value:
        """The current value of a declared variable. A `$source` variable has one for each origin."""
        return self.run.variable_values.get(
            (variable_read.scope, self.get_storage_name(variable_read), origin_id),
            self.get_initial_value(variable_read, origin_id),
        )

    def get_initial_value(self, variable_read: VariableRead, origin_id: int | None = None) -> Value:
        plan = self.run.plan
        defaults = (
            self._config_values if variable_read.scope == "config" else plan.variables.get(variable_read.scope, {})
        )
        overrides = {} if origin_id is None else plan.source_variables.get(self.run.origins[origin_id].source_name, {})
        storage_name = self.get_storage_name(variable_read)
        return overrides.get(storage_name, defaults.get(storage_name))

    def _get_source_variable_value(self, variable_read: VariableRead, origin_id: int) -> Value:
        """`$source.INPUT.KEY` on a row from another input is the value in that input's last file."""
        variable_values, storage_name = self.run.variable_values, self.get_storage_name(variable_read)
        if variable_read.input_name is None or ("source", storage_name, origin_id) in variable_values:
            return self.get_current_value(variable_read, origin_id)
        assigned_values = [
            value for (scope, name, _), value in variable_values.items() if (scope, name) == ("source", storage_name)
        ]
        return assigned_values[-1] if assigned_values else self.get_initial_value(variable_read, origin_id)

    def _read_builtin_member(self, variable_read: VariableRead, batch: Batch) -> pl.Series:
        run = self.run
        match variable_read.scope, variable_read.name:
            case "source", "row":
                return batch.get_column(ROW_NUMBER_COLUMN)
            case "source", "count":
                return self._read_source_count(variable_read, batch)
            case "pipeline", "total_count":
                row_offset_by_source = dict(
                    zip(run.source_row_counts, accumulate(run.source_row_counts.values(), initial=0), strict=False)
                )
                return batch.get_column(ROW_NUMBER_COLUMN) + _map_origin_ids(
                    batch, lambda origin_id: row_offset_by_source.get(run.origins[origin_id].source_name, 0)
                )
            case "source", "name":
                return _map_origin_ids(batch, lambda origin_id: run.origins[origin_id].source_name)
            case "source", "file" | "path":
                return _map_origin_ids(batch, lambda origin_id: run.origins[origin_id].display_path)
            case "source", "batch":
                return _map_origin_ids(batch, self._get_or_create_source_batch_id)
            case _, "ingestion_timestamp" | "start_time":
                return values.make_constant(run.start_time)
        value_by_member = {"name": run.plan.settings.name, "execution_id": run.execution_id, "batch_id": run.batch_id}
        return values.make_constant(str(value_by_member[variable_read.name]))

    def _get_or_create_source_batch_id(self, origin_id: int) -> Value:
        if (key := ("source", "batch", origin_id)) not in self.run.variable_values:
            self.run.variable_values[key] = self.run.generate_id()
        return self.run.variable_values[key]

    def _read_source_count(self, variable_read: VariableRead, batch: Batch) -> pl.Series:
        run, checked_node = self.run, self._stage.checked_node
        row_counts = _map_origin_ids(
            batch, lambda origin_id: self._count_source_rows(run.origins[origin_id].source_name)
        )
        if is_difference_reportable(SOURCE_COUNT_VARIABLE, variable_read.span):
            has_source_metadata_columns = checked_node.input.upstream_state.has_source_metadata_columns
            equals_run_row_count = (row_counts == sum(run.source_row_counts.values())).all()
            if self.stage_name in get_fused_source_by_transform(run.plan) or not (
                has_source_metadata_columns or equals_run_row_count
            ):
                report_difference(SOURCE_COUNT_VARIABLE, variable_read.span)
        return row_counts

    def _count_source_rows(self, source_name: str) -> int:
        """After an aggregate, the rows of all sources that it reads."""
        plan, source_names = self.run.plan, {source_name}
        for stage in find_driver_ancestors(plan, self._stage):
            if get_node_type(stage) == "aggregate":
                aggregated_source_names = find_driver_source_names(plan, stage)
                source_names.update(
                    aggregated_source_names if source_name in (MERGED_ORIGIN_LABEL, *aggregated_source_names) else ()
                )
        if source_names == {MERGED_ORIGIN_LABEL}:
            source_names.update(find_driver_source_names(plan, self._stage))
        return sum(self.run.source_row_counts.get(name, 0) for name in source_names)


def _map_origin_ids(batch: Batch, get_value: Callable[[int], Value]) -> pl.Series:
    origin_ids = batch.get_column(ORIGIN_COLUMN)
    unique_origin_ids = origin_ids.unique().sort()
    column = values.from_python([get_value(origin_id) for origin_id in unique_origin_ids])
    return column if len(unique_origin_ids) == 1 else column.gather(unique_origin_ids.search_sorted(origin_ids))
