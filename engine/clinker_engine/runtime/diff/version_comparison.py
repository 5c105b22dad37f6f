"""Runs two versions of a pipeline on the same data without writing, and compares their sinks and dead letters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import count
from typing import NamedTuple

import polars as pl

from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.yaml.tree import to_plain_value
from clinker_engine.cxl.types import ANY
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.endpoints.projection import map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.diff.comparison import ComparisonOptions, compare_tables
from clinker_engine.runtime.diff.model import DEFAULT_EXAMPLE_LIMIT, PipelineDiff, TableDiff
from clinker_engine.runtime.diff.table import CapturedTable
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import Operator, RunContext, generate_uuid
from clinker_engine.runtime.execution.registry import create_dry_run_operator
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.operators.sink import SinkPreviewOperator
from clinker_engine.runtime.provenance import ROW_ID_COLUMN, Provenance
from clinker_engine.runtime.runner import DEFAULT_MEMORY_LIMIT, RunOptions, run_plan
from clinker_engine.runtime.spill.buffer import MemoryBudget

DEAD_LETTER_TABLE_NAME = "dead letters"
_UNTYPED_FORMATS = ("csv", "fixed_width")
_FILE_LAYOUT_KEYS = (
    "type",
    "options",
    "include_header",
    "preserve_nulls",
    "sort_order",
    "split",
    "join_values",
    "schema",
    "reconstruct_envelope",
)
"""The keys of a sink that change its file without changing its rows."""


class DiffOptions(NamedTuple):
    row_limit: int | None = None
    """Read only this many rows of each source."""
    example_limit: int = DEFAULT_EXAMPLE_LIMIT
    key_names_by_sink: Mapping[str, Sequence[str]] = frozendict()
    """By sink: the columns to pair its rows by, instead of their provenance."""
    extra_node_names: Sequence[str] = ()
    """Nodes or ports to compare in addition to the sinks, named as in the file. They are listed with the sinks."""
    may_use_network: bool = False


def diff_plans(base_plan: ExecutionPlan, new_plan: ExecutionPlan, options: DiffOptions) -> PipelineDiff:
    """Raises a `RunError` if either version stops, or if `options` names an unknown sink or key column."""
    check_key_option_sinks(options, {*get_sink_configs(base_plan), *get_sink_configs(new_plan)})
    memory = create_capture_memory_budget()
    run_options = RunOptions(
        is_dry_run=True,
        row_limit=options.row_limit,
        fixed_time=datetime.now().astimezone(),
        may_use_network=options.may_use_network,
    )
    generated_ids: list[str] = []
    base_capture = _RunCapture(base_plan, memory, options.extra_node_names)
    new_capture = _RunCapture(new_plan, memory, options.extra_node_names)
    for capture, version_label in ((base_capture, "The base version"), (new_capture, "This version")):
        version_run_options = run_options._replace(
            generate_id=_create_shared_id_generator(generated_ids), observers=[capture]
        )
        if capture is base_capture:
            version_run_options = version_run_options._replace(create_operator=_create_base_version_operator)
        if error := run_plan(capture.plan, RunLog(), version_run_options).error:
            error.message = f"{version_label} stops: {error.message}"
            raise error

    diff = PipelineDiff()
    for table_name in new_capture.table_by_name | base_capture.table_by_name:
        sink_configs = [
            capture.sink_configs[table_name]
            for capture in (base_capture, new_capture)
            if table_name in capture.sink_configs
        ]
        base_table, new_table = (
            capture.table_by_name.get(table_name) or CapturedTable(memory) for capture in (base_capture, new_capture)
        )
        compares_as_text = bool(sink_configs) and all(config.type in _UNTYPED_FORMATS for config in sink_configs)
        key_names = get_key_names(options, table_name, base_table, new_table)
        table_diff = compare_tables(
            table_name, base_table, new_table, ComparisonOptions(key_names, options.example_limit, compares_as_text)
        )
        if len(sink_configs) == 2:
            table_diff.notes += _describe_file_layout_changes(sink_configs[0], sink_configs[1], base_table, new_table)
        elif not (table_name in base_capture.table_by_name and table_name in new_capture.table_by_name):
            table_diff.notes.append(
                f"The {'sink' if sink_configs else 'node'} is "
                f"{'added' if table_name in new_capture.table_by_name else 'removed'}."
            )
            table_diff.column_changes.clear()
        diff.sinks.append(table_diff)
    diff.dead_letters += compare_dead_letters(
        base_capture.dead_letter_table, new_capture.dead_letter_table, ComparisonOptions(None, options.example_limit)
    )
    return diff


def _create_base_version_operator(stage: PlanStage, run: RunContext) -> Operator:
    """Only the new version is checked for rows that cannot be written."""
    if isinstance(operator := create_dry_run_operator(stage, run), SinkPreviewOperator):
        operator.simulates_write = False
    return operator


def create_capture_memory_budget() -> MemoryBudget:
    """For the captured rows, which are held in addition to those of the run."""
    return MemoryBudget(DEFAULT_MEMORY_LIMIT // 2)


def get_sink_configs(plan: ExecutionPlan) -> dict[str, SinkConfig]:
    node_by_name = {stage.name: stage.checked_node.node for stage in plan.stages}
    return {name: node.config for name, node in node_by_name.items() if isinstance(node, SinkNode)}


def check_key_option_sinks(options: DiffOptions, sink_names: set[str]) -> None:
    for name in options.key_names_by_sink.keys() - sink_names:
        raise RunError(f"--key names `{name}`, which is not a sink. The sinks are {format_names(sorted(sink_names))}.")


def get_key_names(options: DiffOptions, sink_name: str, *tables: CapturedTable) -> Sequence[str] | None:
    for key_name in options.key_names_by_sink.get(sink_name, ()):
        if any(table.dtypes_by_column and key_name not in table.dtypes_by_column for table in tables):
            raise RunError(f"--key names the column `{key_name}`, which `{sink_name}` does not have on both sides.")
    return options.key_names_by_sink.get(sink_name)


def compare_dead_letters(
    base_table: CapturedTable, new_table: CapturedTable, options: ComparisonOptions
) -> list[TableDiff]:
    return (
        [compare_tables(DEAD_LETTER_TABLE_NAME, base_table, new_table, options)]
        if base_table.rows.height or new_table.rows.height
        else []
    )


def _create_shared_id_generator(generated_ids: list[str]) -> Callable[[], str]:
    """A generator whose nth id is the same for all generators that have the same `generated_ids`."""
    indexes = count()

    def generate_id() -> str:
        if (index := next(indexes)) == len(generated_ids):
            generated_ids.append(generate_uuid())
        return generated_ids[index]

    return generate_id


def _describe_file_layout_changes(
    base_config: SinkConfig, new_config: SinkConfig, base_table: CapturedTable, new_table: CapturedTable
) -> Iterator[str]:
    def get_setting(config: SinkConfig, name: str) -> object:
        return (node := config.yaml.get(name)) and to_plain_value(node)

    if changed_keys := [
        name for name in _FILE_LAYOUT_KEYS if get_setting(base_config, name) != get_setting(new_config, name)
    ]:
        yield f"The sink's settings differ: {format_names(changed_keys)}."
    base_column_order = [name for name in base_table.type_by_column if name in new_table.type_by_column]
    if base_column_order != [name for name in new_table.type_by_column if name in base_table.type_by_column]:
        yield "The order of the columns differs."


class _RunCapture(RunObserver):
    def __init__(self, plan: ExecutionPlan, memory: MemoryBudget, extra_node_names: Sequence[str]) -> None:
        self.plan = plan
        self.sink_configs = get_sink_configs(plan)
        self.table_by_name = {
            stage.name: CapturedTable(memory, _get_column_types(stage, self.sink_configs[stage.name]))
            for stage in plan.stages
            if stage.name in self.sink_configs
        }
        self._port_by_table = {name: Port(name) for name in self.table_by_name}
        stage_by_name = {stage.name: stage for stage in plan.stages}
        for name in extra_node_names:
            if name not in self.table_by_name and (port := plan.stage_port_by_declared_port.get(Port.parse(name))):
                schema = stage_by_name[port.node].checked_node.outputs[port.port].schema
                type_by_column = {column.name: column.type.kind.value for column in schema}
                self.table_by_name[name], self._port_by_table[name] = CapturedTable(memory, type_by_column), port
        self.dead_letter_table = CapturedTable(
            memory, dict.fromkeys(("node", "category", "field", "message"), "string")
        )

    def on_start(self, run: RunContext) -> None:
        run.provenance = Provenance()
        self.dead_letter_table.origins = run.origins
        for name, table in self.table_by_name.items():
            table.origins, table.mask_by_column = run.origins, run.secrets.get_output_masks(self._port_by_table[name])

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        for name, table_port in self._port_by_table.items():
            if table_port == (stage.name, port):
                self.table_by_name[name].add(batch)

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        rows = failure.rows
        cells = {
            "node": stage.name,
            "category": str(failure.category),
            "field": failure.triggering_field,
            "message": failure.message,
        }
        columns = {
            name: cell
            if isinstance(cell, pl.Series)
            else values.broadcast(pl.Series([cell], dtype=pl.String), rows.height)
            for name, cell in cells.items()
        }
        row_ids = rows.get_column(ROW_ID_COLUMN if rows.has_column(ROW_ID_COLUMN) else ROW_NUMBER_COLUMN)
        self.dead_letter_table.add(
            Batch.from_columns(
                columns | rows.get_columns((ORIGIN_COLUMN, ROW_NUMBER_COLUMN)) | {ROW_ID_COLUMN: row_ids}
            )
        )


def _get_column_types(stage: PlanStage, config: SinkConfig) -> dict[str, str]:
    """Nullability is left out, since it changes no value by itself."""
    schema = stage.checked_node.input.schema
    input_name_by_output = map_output_to_input_columns(config, stage.checked_node.input)
    return {
        name: (column.type if (column := schema.get(input_name)) else ANY).kind.value
        for name, input_name in input_name_by_output.items()
    }
