"""The previewed row that a new test must reproduce, and the inputs that the test can give for it."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.yaml.edits import YamlValue
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.secrets import SecretFlow
from clinker_engine.runtime.batch import ORIGIN_COLUMN, Batch
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.provenance import ROW_ID_COLUMN
from clinker_engine.runtime.runner import RunOptions
from clinker_engine.runtime.testing.given_inputs import create_sequential_id_generator, get_source_encoding
from clinker_engine.runtime.testing.matching import Row
from clinker_engine.runtime.testing.runner import batch_to_rows
from clinker_engine.runtime.testing.update_edits import to_yaml_value
from clinker_engine.runtime.trace.lineage import restrict_plan
from clinker_engine.runtime.trace.selection import resolve_selection_points
from clinker_engine.runtime.trace.tracer import find_required_source_rows
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.requests import TestCreationRequest
from clinker_lsp.worker.trace import build_previewed_row_query

MAX_INLINE_FILE_KIB = 64


class PreviewedRow(NamedTuple):
    port: Port
    """The port that emits the row. For a sink or a failed row, it is the node's input."""
    has_failed: bool
    copies: list[Row]
    """The rows with its id, of which `emit each` makes several."""
    node_plan: ExecutionPlan
    """The stages that the row's node needs."""
    required_rows_by_source: dict[str, list[Row]]
    """Has each source of `node_plan`, with an empty list if none of its rows is required."""
    file_text_by_source: dict[str, str]
    """For the sources whose required rows are from one text file of at most `MAX_INLINE_FILE_KIB`."""

    def iter_given_sections(self) -> Iterator[dict[str, YamlValue]]:
        """The required rows alone, then with the file of one source, then with the files of all sources."""
        rows_section: dict[str, YamlValue] = {
            name: {"rows": to_yaml_value(rows)} for name, rows in self.required_rows_by_source.items()
        }
        text_section: dict[str, YamlValue] = {name: {"text": text} for name, text in self.file_text_by_source.items()}
        yield rows_section
        yield from (rows_section | {name: given_input} for name, given_input in text_section.items())
        if len(text_section) > 1:
            yield rows_section | text_section


def find_previewed_row(
    context: TaskContext, plan: ExecutionPlan, request: TestCreationRequest, fixed_time: datetime
) -> PreviewedRow:
    """Computes the row from the real sources, with the clock and the ids of a test. Raises `RefactoringError`."""
    query = build_previewed_row_query(context, request.node_name, request.row_id)
    try:
        [port] = resolve_selection_points(plan, query)
        recorder = _RowRecorder(port, request.row_id)
        options = RunOptions(fixed_time=fixed_time, generate_id=create_sequential_id_generator(), observers=[recorder])
        batch_by_source = find_required_source_rows(plan, RunLog(), query, options=options)
    except RunError as error:
        raise RefactoringError(f"The source rows of this row could not be found. {error}") from None
    if not batch_by_source:
        raise RefactoringError("This row has no valid source row. Refresh the preview, or choose a row that was read.")
    node_name = request.node_name.partition(".")[0]
    node_plan = restrict_plan(plan, [stage.name for stage in plan.stages if stage.name.partition(".")[0] == node_name])
    source_by_name = {str(stage.name): stage for stage in node_plan.stages if not stage.inputs}
    secret_flow = SecretFlow(plan)
    file_text_by_source = {}
    for name, batch in batch_by_source.items():
        paths = {recorder.run.origins[origin_id].path for origin_id in batch.get_column(ORIGIN_COLUMN).unique()}
        if len(paths) == 1 and (text := _read_small_file(paths.pop(), source_by_name[name])):
            file_text_by_source[name] = text
    return PreviewedRow(
        port,
        query.node != request.node_name,
        get_unmasked_rows(recorder.rows, secret_flow.get_output_masks(port)),
        node_plan,
        {
            name: get_unmasked_rows(batch_by_source.get(name), secret_flow.get_output_masks(Port(name)))
            for name in source_by_name
        },
        file_text_by_source,
    )


def get_unmasked_rows(batch: Batch | None, mask_by_column: Mapping[str, str]) -> list[Row]:
    """The declared columns, without those that are computed from a secret."""
    if batch is None:
        return []
    return batch_to_rows(batch, [name for name in batch.declared_names if name not in mask_by_column])


def _read_small_file(path: Path | None, source: PlanStage) -> str | None:
    """None if `path` is not a text file in the encoding of `source`, or exceeds `MAX_INLINE_FILE_KIB`."""
    try:
        if path and path.is_file() and path.stat().st_size <= MAX_INLINE_FILE_KIB * 1024:
            return path.read_bytes().decode(get_source_encoding(source))
    except OSError, UnicodeDecodeError:
        pass
    return None


class _RowRecorder(RunObserver):
    run: RunContext

    def __init__(self, port: Port, row_id: int) -> None:
        self._port = port
        self._row_id = row_id
        self.rows: Batch | None = None

    def on_start(self, run: RunContext) -> None:
        self.run = run

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        if Port(stage.name, port) == self._port and self.rows is None:
            rows = batch.filter(batch.get_column(ROW_ID_COLUMN) == self._row_id)
            self.rows = rows if rows.height else None
