"""Replaces sources and nodes with the `given` rows of a test."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count
from uuid import UUID

import polars as pl

from clinker_engine.analysis.test_files.model import CheckedTest, GivenInput
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.operator import (
    Operator,
    OperatorResult,
    RoutedBatch,
    RunContext,
    SourceBlock,
    SourceReader,
)
from clinker_engine.runtime.execution.schedule import get_node_type
from clinker_engine.runtime.formats.sort_order import get_sort_keys
from clinker_engine.runtime.io.file_selection import EMPTY_STAT_RESULT, InputFile
from clinker_engine.runtime.operators.source import SourceOperator
from clinker_engine.runtime.operators.source_metadata import restore_source_metadata
from clinker_engine.runtime.origins import RowOrigin
from clinker_engine.runtime.preview_cache import create_preview_operator
from clinker_engine.runtime.runner import RunOptions
from clinker_engine.runtime.spill import sort_batch
from clinker_engine.shapes import SpannedString


def create_sequential_id_generator() -> Callable[[], str]:
    id_numbers = count(1)
    return lambda: str(UUID(int=next(id_numbers)))


def create_run_options(test: CheckedTest) -> RunOptions:
    """The options for `run_plan(test.plan, ...)`. Ids are sequential, so that a test is repeatable."""
    assert test.plan is not None

    def create_reader(stage: PlanStage, run: RunContext) -> SourceReader:
        given_input = test.input_by_port[Port(stage.name)]
        if given_input.rows is not None:
            return _GivenRowsReader(stage, run, given_input)
        return _create_file_or_text_reader(stage, run, given_input)

    def create_operator(stage: PlanStage, run: RunContext) -> Operator:
        given_by_port = {
            port.port: given_input for port, given_input in test.input_by_port.items() if port.node == stage.name
        }
        # A composition's optional port has no rows unless they are given.
        is_replaced = given_by_port or not stage.inputs
        return _GivenRowsOperator(stage, run, given_by_port) if is_replaced else create_preview_operator(stage, run)

    sink_names = (stage.name for stage in test.plan.stages if get_node_type(stage) == "sink")
    return RunOptions(
        is_dry_run=True,
        fixed_time=test.now,
        generate_id=create_sequential_id_generator(),
        create_reader=create_reader,
        create_operator=create_operator,
        replaced_stages=frozenset(
            (
                *sink_names,
                *(port.node for port, given_input in test.input_by_port.items() if given_input.rows is not None),
            )
        ),
    )


def _create_file_or_text_reader(stage: PlanStage, run: RunContext, given_input: GivenInput) -> SourceOperator:
    if given_input.path and given_input.record.file:
        return SourceOperator(
            stage,
            run,
            InputFile(str(given_input.record.file), given_input.path, EMPTY_STAT_RESULT, given_input.record.file),
        )
    text = given_input.record.text
    assert text is not None
    return SourceOperator(
        stage,
        run,
        InputFile(_get_display_path(stage), text.span.path, EMPTY_STAT_RESULT, text),
        _encode_text(stage, text),
    )


def get_source_encoding(stage: PlanStage) -> str:
    node = stage.checked_node.node
    assert isinstance(node, SourceNode)
    return getattr(getattr(node.config, "options", None), "encoding", "utf-8")


def _encode_text(stage: PlanStage, text: SpannedString) -> bytes:
    """In the encoding that the source `stage` reads."""
    encoding = get_source_encoding(stage)
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        message = f"`{stage.name}` reads {encoding}, which cannot represent `{text[error.start]}`."
        raise RunError(message, text.span) from None


def _get_display_path(stage: PlanStage) -> str:
    """The value of `$source.file` for inline rows or text."""
    node = stage.checked_node.node
    return str(node.config.path) if isinstance(node, SourceNode) and node.config.path else stage.name


def _build_batch(given_input: GivenInput, origin_id: int, first_row_number: int = 1) -> Batch:
    rows = given_input.rows or []
    columns = {name: values.from_python([row.get(name) for row in rows]) for name in given_input.schema.columns}
    origin_ids = pl.repeat(origin_id, len(rows), dtype=pl.UInt32, eager=True)
    return Batch.from_columns(
        columns
        | {
            ORIGIN_COLUMN: origin_ids,
            ROW_NUMBER_COLUMN: pl.int_range(first_row_number, first_row_number + len(rows), eager=True),
        }
    )


class _GivenRowsReader:
    total_bytes = 0

    def __init__(self, stage: PlanStage, run: RunContext, given_input: GivenInput) -> None:
        node = stage.checked_node.node
        assert isinstance(node, SourceNode)
        batch = _build_batch(given_input, run.origins.add(RowOrigin(stage.name, _get_display_path(stage))))
        self._batch = sort_batch(batch, get_sort_keys(node.config.sort_order)) if batch.height else batch

    def read(self, row_limit: int | None) -> Iterable[SourceBlock]:
        return [SourceBlock(self._batch.slice(0, row_limit), (), 0)]


class _GivenRowsOperator(Operator):
    """Emits the given rows of each port of a node that is not a source."""

    def __init__(self, stage: PlanStage, run: RunContext, given_by_port: Mapping[str, GivenInput]) -> None:
        self._stage = stage
        self._run = run
        self._given_by_port = given_by_port
        self._origin_id = run.origins.add(RowOrigin(stage.name, stage.name))

    def finish(self) -> Iterator[OperatorResult]:
        first_row_number = 1
        for port, given_input in self._given_by_port.items():
            if (batch := _build_batch(given_input, self._origin_id, first_row_number)).height:
                first_row_number += batch.height
                batch = restore_source_metadata(self._run.plan, self._stage, port, batch)
                if provenance := self._run.provenance:
                    batch = provenance.assign_source_row_ids(self._stage, batch)
                yield batch if port == MAIN_PORT else RoutedBatch(port, batch)
