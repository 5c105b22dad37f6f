"""Reads written files back into tables, with the engine's own source readers."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace, WorkspaceOptions
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.layouts import get_field_ranges
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import (
    CsvSinkConfig,
    FixedWidthSinkConfig,
    JsonSinkConfig,
    XmlSinkConfig,
)
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diff.table import CapturedTable
from clinker_engine.runtime.error_handling.dead_letters import DEAD_LETTER_COLUMN_PREFIX
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.runner import RunOptions, run_plan
from clinker_engine.runtime.spill.buffer import MemoryBudget

_COMPARED_DEAD_LETTER_COLUMNS = tuple(
    DEAD_LETTER_COLUMN_PREFIX + name
    for name in ("source_row", "stage", "error_category", "triggering_field", "trigger")
)
"""The other columns hold ids, times and wording, or values that may be secret."""


def read_sink_files(
    stage: PlanStage, root: Path, relative_paths: Sequence[Path], memory: MemoryBudget
) -> CapturedTable:
    """The rows that the sink `stage` wrote to `relative_paths` under `root`. A missing or empty file has none."""
    table = CapturedTable(memory)
    _read_files(_create_source_config(stage), root, relative_paths, table.add)
    return table


def read_dead_letter_files(root: Path, relative_paths: Sequence[Path], memory: MemoryBudget) -> CapturedTable:
    table = CapturedTable(memory)

    def add_rows(batch: Batch) -> None:
        columns = batch.get_columns(filter(batch.has_column, _COMPARED_DEAD_LETTER_COLUMNS))
        unprefixed_columns = {name.removeprefix(DEAD_LETTER_COLUMN_PREFIX): column for name, column in columns.items()}
        table.add(Batch.from_columns(unprefixed_columns))

    _read_files({"type": "csv", "schema": []}, root, relative_paths, add_rows)
    return table


def _create_source_config(stage: PlanStage) -> dict[str, object]:
    """The `config` of a source that reads what the sink `stage` writes, with every column undeclared if possible."""
    assert isinstance(stage.checked_node.node, SinkNode)
    schema: list[object] = []
    options: dict[str, object]
    match config := stage.checked_node.node.config:
        case CsvSinkConfig(options=sink_options):
            options = {
                "delimiter": sink_options.delimiter,
                "encoding": sink_options.encoding,
                "has_header": config.include_header,
            }
        case JsonSinkConfig(options=json_options):
            options = {"format": json_options.format}
        case XmlSinkConfig(options=xml_options):
            options = {"record_path": f"{xml_options.root_element}/{xml_options.record_element}"}
        case FixedWidthSinkConfig(options=fixed_width_options):
            options = {"line_separator": fixed_width_options.line_separator}
            schema += (
                {
                    "name": field.column.name,
                    "type": {"nullable": "string"},
                    "start": field.start,
                    "end": field.end,
                    "trim": False,
                }
                for field in get_field_ranges(get_endpoint(stage.checked_node).schema.columns)
            )
        case _:
            # A message format has the columns of its segments, and its reader checks the trailers.
            return {"type": config.type, "schema": {"generated": {}}}
    return {"type": config.type, "options": options, "schema": schema}


def _read_files(
    source_config: dict[str, object], root: Path, relative_paths: Sequence[Path], add_rows: Callable[[Batch], None]
) -> None:
    class RowForwarder(RunObserver):
        def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
            add_rows(batch)

    nonempty_paths = [
        relative_path.as_posix()
        for relative_path in relative_paths
        if (root / relative_path).is_file() and (root / relative_path).stat().st_size
    ]
    if not nonempty_paths:
        return
    source_node = {
        "type": "source",
        "name": "rows",
        "config": source_config | {"name": "rows", "paths": nonempty_paths},
    }
    workspace = Workspace(WorkspaceOptions(base_dir=root, checks_portability=False))
    pipeline_path = root / ".read-back.yaml"
    workspace.set_buffer(
        pipeline_path, json.dumps({"pipeline": {"name": "read_back"}, "nodes": [source_node]}).replace("$", "$$")
    )
    analysis = analyze(workspace, pipeline_path)
    error_messages = [diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.is_error]
    if not error_messages and analysis.plan:
        error = run_plan(analysis.plan, RunLog(), RunOptions(is_dry_run=True, observers=[RowForwarder()])).error
        error_messages += [error.message] if error else []
    if error_messages:
        raise RunError(f"Cannot read the written file `{nonempty_paths[0]}` back. {error_messages[0]}")
