"""The task that runs after each edit: row counts, sample values, data diagnostics and completion values."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Symbol
from clinker_engine.cxl.tree import EmitStatement, EmitVariableStatement, LetStatement, flatten_statements
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.data_diagnostics import MAX_DISPLAYED_CHARACTERS, diagnose_sample, inspect_sources
from clinker_engine.runtime.formats.schema_proposals import propose_source_schemas
from clinker_lsp.features.preview.annotations import MAX_HINT_VALUES
from clinker_lsp.features.preview.results import (
    DataFileSummary,
    PreviewSummary,
    SchemaProposal,
    ValueCounts,
    create_empty_summary,
)
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.diagnostics import serialize_data_diagnostic
from clinker_lsp.worker.preview.session import PreviewSession, get_session
from clinker_lsp.worker.preview.value_samples import to_hover_sample
lazy from clinker_lsp.worker.preview.diff import summarize_sink_changes

MAX_COMPLETION_VALUES = 50


def summarize_preview(context: TaskContext, diff_base: str | None) -> PreviewSummary:
    if (session := get_session(context)) is None:
        return create_empty_summary()
    inspection_by_source = inspect_sources(session.graph, session.preview, context.preview_row_count)
    checked_by_name = session.graph.checked_node_by_name
    row_counts_by_node = {
        name: row_counts for name, node in checked_by_name.items() if (row_counts := session.get_row_counts(node))
    }
    for name, diff_summary in summarize_sink_changes(context, diff_base).items() if diff_base else ():
        if name in row_counts_by_node:
            row_counts_by_node[name]["diff_summary"] = diff_summary
    return PreviewSummary(
        row_counts_by_node=row_counts_by_node,
        sample_hints=list(dict(_iter_sample_hints(session)).items()),
        diagnostics=[
            serialize_data_diagnostic(session.context, data_diagnostic)
            for data_diagnostic in diagnose_sample(
                session.analysis, session.plan, session.preview, inspection_by_source
            )
        ],
        frequent_values=_collect_frequent_values(session),
        files_by_source={
            name: DataFileSummary(
                name=inspection.path.name,
                schema_entries=inspection.profile.get_schema(),
                first_value_by_field={
                    field.name: field.example_text for field in inspection.profile.field_profiles.values()
                },
                conversions=inspection.profile.get_text_conversions(),
                delimiter=inspection.profile.delimiter,
            )
            for name, inspection in inspection_by_source.items()
        },
        schema_proposals={
            name: [
                SchemaProposal(file_name=path.name, schema=schema, options=dict(options))
                for path, schema, options in propose_source_schemas(checked_node)
            ]
            for name, checked_node in checked_by_name.items()
            if isinstance(checked_node.node, SourceNode)
        },
        input_paths=sorted(
            map(
                str,
                session.input_files_and_directories | {inspection.path for inspection in inspection_by_source.values()},
            )
        ),
    )


def _iter_sample_hints(session: PreviewSession) -> Iterator[tuple[int, list[str]]]:
    for stage in session.plan.stages:
        list_hints = partial(_list_stage_hints, session, stage)
        for span, values in session.preview.preview_by_stage[stage.name].memoize(_list_stage_hints, list_hints):
            yield span.end, values


def _list_stage_hints(session: PreviewSession, stage: PlanStage) -> list[tuple[Span, list[str]]]:
    hints = []
    for program in stage.checked_node.programs.values():
        for statement in flatten_statements(program.statements):
            span = statement.span
            if (
                isinstance(statement, EmitStatement | EmitVariableStatement | LetStatement)
                and span in session.sample_collector.spans
                and span.file is session.analysis.file
            ):
                sample = to_hover_sample(session.sample_collector.get_sample(span, MAX_HINT_VALUES + 1))
                if sample["row_count"]:
                    hints.append((span, sample["values"]))
    return hints


def _collect_frequent_values(session: PreviewSession) -> dict[str, dict[str, ValueCounts]]:
    """Return the most frequent values of each string column, at the node that defines it."""
    values_by_node: dict[str, dict[str, ValueCounts]] = {}
    for stage in session.plan.stages:
        count_values = partial(_count_new_column_values, session, stage)
        for symbol, value_counts in session.preview.preview_by_stage[stage.name].memoize(
            _count_new_column_values, count_values
        ):
            values_by_node.setdefault(symbol.owner, {}).setdefault(symbol.name, value_counts)
    return values_by_node


def _count_new_column_values(session: PreviewSession, stage: PlanStage) -> list[tuple[Symbol, ValueCounts]]:
    seen_symbols = {column.symbol for edge in stage.checked_node.inputs for column in edge.schema}
    symbol_counts_pairs: list[tuple[Symbol, ValueCounts]] = []
    for port, edge in stage.checked_node.outputs.items():
        new_columns = [column for column in edge.schema if column.symbol not in seen_symbols]
        if new_columns and (rows := session.preview.get_rows(Port(stage.name, port))):
            seen_symbols |= {column.symbol for column in new_columns}
            symbol_counts_pairs += (
                (column.symbol, _count_frequent_values(texts[: session.context.preview_row_count]))
                for column in new_columns
                if (texts := rows.get_column(column.name)).dtype == pl.String
            )
    return symbol_counts_pairs


def _count_frequent_values(texts: pl.Series) -> ValueCounts:
    value_counts = Counter(texts.to_list()).most_common()
    displayable_counts = [
        (text, count) for text, count in value_counts if text and len(text) <= MAX_DISPLAYED_CHARACTERS
    ]
    return displayable_counts[:MAX_COMPLETION_VALUES]
