"""The task for `clinker.preview`: the output rows of one node or branch."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

import polars as pl

from clinker_engine.analysis.preview_rules import PREVIEW_STOPS, SAMPLE_ROWS_FAIL
from clinker_engine.base.text_format import format_count
from clinker_engine.base.yaml.tree import PlainValue
from clinker_engine.cxl.schema import NO_COLUMNS, Column, Schema
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch, concat_batches
from clinker_engine.runtime.data_diagnostics import DataDiagnostic, get_data_line
from clinker_engine.runtime.error_handling.failures import get_row_location
from clinker_engine.runtime.execution.schedule import find_ancestors
from clinker_engine.runtime.provenance import ROW_ID_COLUMN
from clinker_lsp.features.lineage import get_output_schemas
from clinker_lsp.features.preview.results import (
    PreviewColumn,
    PreviewFailure,
    PreviewTable,
    append_sample_marker,
    create_unavailable_table,
    format_row_counts,
)
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.diagnostics import serialize_data_diagnostic, serialize_run_error
from clinker_lsp.worker.preview.column_profiles import ProfileCache
from clinker_lsp.worker.preview.filtering import FilterError, FilterScan, compile_filter_condition, sort_and_limit_rows
from clinker_lsp.worker.preview.session import PreviewSession, get_session
from clinker_lsp.worker.requests import PreviewTableRequest
lazy from clinker_lsp.worker.preview.diff import compute_row_changes

MAX_DISPLAYED_FAILED_ROWS = 100

Redactor = Callable[[str], str]


def build_table(context: TaskContext, request: PreviewTableRequest) -> PreviewTable:
    node_name, node_choices, row_limit = request.node_name, request.node_choices, request.row_limit
    port, session = Port.parse(node_name), get_session(context)
    for call_name in request.enclosing_call_names:
        session = session and session.create_callee_session(call_name)
    checked_node = session and session.graph.checked_node_by_name.get(port.node)
    if not session or not checked_node or not (row_counts := session.get_row_counts(checked_node)):
        return create_unavailable_table(
            node_name, node_choices, "This node or one before it has an error, so there are no rows to show."
        )
    schema_by_port, redact = get_output_schemas(checked_node), context.workspace.environment.redact
    port_names = (
        [port.port]
        if port.port in schema_by_port
        else list(schema_by_port)[: None if checked_node.node.type == "route" else 1]
    )
    schema = schema_by_port.get(port_names[0] if port_names else MAIN_PORT, NO_COLUMNS)
    batches = [batch for port_name in port_names if (batch := session.get_rows(Port(port.node, port_name)))]
    total_row_count = sum(batch.height for batch in batches)
    summary = (
        format_count(total_row_count, "row") if port.port else format_row_counts(row_counts, checked_node.node.type)
    )
    summary = append_sample_marker(summary, row_counts)
    if request.filter_condition:
        stage_ports = [
            *filter(None, (session.resolve_stage_port(Port(port.node, port_name)) for port_name in port_names))
        ]
        try:
            condition = compile_filter_condition(request.filter_condition, checked_node, schema, batches)
            scan = FilterScan(session, stage_ports, condition, row_limit, request.sort_order)
            scan.execute()
        except FilterError as error:
            return create_unavailable_table(node_name, node_choices, redact(str(error))) | {
                "filterError": redact(str(error))
            }
        batches, total_row_count, summary = scan.matching_batches, scan.match_count, scan.format_summary()
    all_rows = concat_batches(batches) if batches else None
    displayed_rows = all_rows and sort_and_limit_rows(all_rows, row_limit, request.sort_order)
    profile_cache = context.workspace.get_or_create(context.path, ProfileCache, ProfileCache)
    columns = _describe_columns(checked_node, schema, all_rows, profile_cache)
    displayed_columns = [displayed_rows.get_column(column["name"]) for column in columns] if displayed_rows else []
    cell_texts_by_column = [_format_cells(column) for column in displayed_columns]
    json_values_by_column = [
        _convert_to_json_values(column, cells)
        for column, cells in zip(displayed_columns, cell_texts_by_column, strict=True)
    ]
    table = PreviewTable(
        node=node_name,
        choices=node_choices,
        summary=summary + (f". The first {row_limit:,} are shown." if total_row_count > row_limit else ""),
        available=True,
        columns=[column | {"name": redact(column["name"])} for column in columns],
        rows=[list(row) for row in zip(*json_values_by_column, strict=True)],
        cells=[list(row) for row in zip(*cell_texts_by_column, strict=True)],
        failures=[
            *_iter_stage_errors(session, checked_node),
            *islice(_iter_failed_rows(session, checked_node, redact), MAX_DISPLAYED_FAILED_ROWS),
        ],
        sampled=row_counts["is_sampled"] and not request.filter_condition,
        rowIds=_format_row_ids(displayed_rows) if displayed_rows else [],
    )
    if request.diff_base and not request.filter_condition:
        table["diff"] = compute_row_changes(
            context, request.diff_base, table, _format_row_ids(all_rows) if all_rows else []
        )
    return table


def _describe_columns(
    checked_node: CheckedNode, schema: Schema, rows: Batch | None, profile_cache: ProfileCache
) -> list[PreviewColumn]:
    """Includes the undeclared columns of `rows`."""

    def describe_column(name: str) -> PreviewColumn:
        if column := schema.get(name):
            return PreviewColumn(name=name, type=str(column.type), change=_classify_change(checked_node, column))
        kind = rows and values.get_kind(rows.get_column(name))
        return PreviewColumn(name=name, type=kind.value if kind else "any", change=None)

    if rows is None:
        return list(map(describe_column, schema.columns))
    profile_by_name = profile_cache.get_profiles(rows.get_columns(rows.visible_names))
    return [describe_column(name) | {"profile": profile} for name, profile in profile_by_name.items()]


def _format_row_ids(rows: Batch) -> list[str]:
    return rows.get_column(ROW_ID_COLUMN).cast(pl.String).to_list() if rows.has_column(ROW_ID_COLUMN) else []


def _classify_change(checked_node: CheckedNode, column: Column) -> str | None:
    input_symbols = [
        input_column.symbol for edge in checked_node.inputs if (input_column := edge.schema.get(column.name))
    ]
    if not checked_node.inputs or (column.symbol in input_symbols and column.symbol not in checked_node.lineage):
        return None
    return "changed" if input_symbols else "new"


def _format_cells(column: pl.Series) -> list[str | None]:
    return values.to_text(column, "T").to_list()


def _convert_to_json_values(column: pl.Series, texts: list[str | None]) -> Sequence[PlainValue]:
    """Decimals, dates and non-finite floats remain strings, which loses no precision."""
    if column.dtype == pl.String:
        return texts
    get_json_texts = cache(lambda: values.to_json(column))
    return [
        value
        if isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
        else json.loads(get_json_texts()[row_index])
        if isinstance(value, list | dict)
        else texts[row_index]
        for row_index, value in enumerate(values.to_python(column))
    ]


def _iter_stage_errors(session: PreviewSession, checked_node: CheckedNode) -> Iterator[PreviewFailure]:
    """Yield the errors that stopped this node or an ancestor, and so explain missing rows."""
    ancestor_names = find_ancestors(
        session.plan, (stage.metrics.name for stage in session.get_stage_previews(checked_node))
    )
    for stage in session.plan.stages:
        if stage.name in ancestor_names and (error := session.preview.preview_by_stage[stage.name].error):
            serialized_diagnostic = serialize_run_error(
                session.context, PREVIEW_STOPS, error, stage.checked_node.node.name.span
            )
            yield PreviewFailure(row_number=None, diagnostic=serialized_diagnostic, cells={})


def _iter_failed_rows(session: PreviewSession, checked_node: CheckedNode, redact: Redactor) -> Iterator[PreviewFailure]:
    for failure in (
        failure for stage_preview in session.get_stage_previews(checked_node) for failure in stage_preview.failures
    ):
        rows = failure.rows.slice(0, MAX_DISPLAYED_FAILED_ROWS)
        cells_by_column = {redact(name): _format_cells(rows.get_column(name)) for name in rows.visible_names}
        row_ids = _format_row_ids(rows)
        for row_index, row_number in enumerate(rows.get_column(ROW_NUMBER_COLUMN)):
            diagnostic = SAMPLE_ROWS_FAIL.create_diagnostic(
                failure.span or checked_node.node.name.span, redact(failure.get_message(row_index))
            )
            serialized_diagnostic = serialize_data_diagnostic(
                session.context,
                DataDiagnostic(
                    diagnostic,
                    get_data_line(
                        session.plan, get_row_location(rows, row_index, session.preview.origins), failure.span
                    ),
                ),
            )
            failed_row = PreviewFailure(
                row_number=row_number,
                diagnostic=serialized_diagnostic,
                cells={name: texts[row_index] for name, texts in cells_by_column.items()},
            )
            yield (failed_row | {"row_id": row_ids[row_index]}) if row_ids else failed_row
