"""The command that shows the rows of one node."""

from dataclasses import replace
from functools import partial

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.span import Span
from clinker_engine.pipeline.edge import Port
from clinker_lsp.features.graph import find_named_or_enclosing_node
from clinker_lsp.features.preview.callers import find_caller
from clinker_lsp.features.preview.rest_sources import iter_rest_source_states
from clinker_lsp.features.preview.results import (
    PreviewFailure,
    PreviewRevision,
    PreviewTable,
    RestSampleOffer,
    SortOrder,
    create_unavailable_table,
)
from clinker_lsp.features.preview.serialized_diagnostics import get_row_span, resolve_file_range
from clinker_lsp.features.preview.text_table import format_preview_table
from clinker_lsp.protocol.commands import show_result_unless_plugin
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.isolated_tasks import run_isolated_task
from clinker_lsp.protocol.job_trace import JobTracer, sort_job_table
from clinker_lsp.protocol.preview_scheduler import PreviewScheduler
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.requests import PreviewTableRequest


async def handle_preview(
    server: ClinkerServer, scheduler: PreviewScheduler, tracer: JobTracer, invocation: CommandInvocation
) -> object:
    while True:
        analysis, workspace = invocation.analysis, server.project.workspace
        if analysis.kind in (FileKind.PIPELINE, FileKind.COMPOSITION):
            table = await _build_pipeline_table(server, scheduler, invocation)
        elif analysis.kind is FileKind.JOB:
            cursor_offset = get_cursor_offset(server, invocation)
            row_limit = invocation.get_row_limit(server.project.settings.preview_row_count)
            table = await tracer.build_table(invocation, cursor_offset, row_limit)
            table = sort_job_table(table, _get_sort_order(invocation))
        else:
            message = f"Only pipelines, compositions and jobs have a preview, and this is a {analysis.kind.value} file."
            raise JsonRpcInvalidParams(message)
        # A table for an earlier revision is discarded, since its ranges would be wrong.
        current_revision = PreviewRevision.from_analysis(server.project.workspace, invocation.analysis)
        if current_revision == PreviewRevision.from_analysis(workspace, analysis):
            break
    text = table.get("trace") or format_preview_table(table | {"node": server.project.redact(table["node"])})
    show_result_unless_plugin(server, f"{invocation.path.stem}.preview.txt", text)
    response = {"rowIds": [], "filterError": None, "sampleOffers": []} | {
        name: value for name, value in table.items() if name != "failures"
    }
    return response | {"errors": [_serialize_failure(server, failure) for failure in table["failures"]], "text": text}


def get_cursor_offset(server: ClinkerServer, invocation: CommandInvocation) -> int | None:
    """Return the offset of the optional `position` argument, which clients pass instead of a node name."""
    match invocation.arguments.get("position"):
        case {"line": int(line), "character": int(character)} if line >= 0 and character >= 0:
            return server.documents.to_offset(invocation.analysis.file, lsp.Position(line, character))
    return None


async def _build_pipeline_table(
    server: ClinkerServer, scheduler: PreviewScheduler, invocation: CommandInvocation
) -> PreviewTable:
    analysis, offset = invocation.analysis, get_cursor_offset(server, invocation)
    checked_nodes = analysis.graph.checked_node_by_name.values() if analysis.graph else ()
    node_choices = [
        str(Port(checked_node.node.name, port))
        for checked_node in checked_nodes
        for port in dict.fromkeys(("", *checked_node.outputs))
    ]
    node_at_cursor = find_named_or_enclosing_node(analysis, offset) if offset is not None else None
    node_name = str(
        invocation.arguments.get("node")
        or (node_at_cursor.node.name if node_at_cursor else next(iter(node_choices), ""))
    )
    if node_name not in node_choices:
        message = f"There is no node or branch `{node_name}`. Choose from {format_names(node_choices)}."
        return create_unavailable_table(
            node_name, node_choices, message if node_choices else "This pipeline has no nodes yet."
        )
    filter_condition = (invocation.get_string_argument("filter") or "").strip()
    row_limit = invocation.get_row_limit(server.project.settings.preview_row_count)
    diff_base = server.project.diff_base_by_path.get(invocation.path)
    request = PreviewTableRequest(
        node_name, node_choices, row_limit, filter_condition, diff_base, _get_sort_order(invocation)
    )
    if analysis.kind is FileKind.COMPOSITION:
        return await _request_table_through_caller(server, scheduler, invocation, request)
    sample_offers = [
        RestSampleOffer(node=str(source_state.checked_node.node.name), host=source_state.host)
        for source_state in iter_rest_source_states(server.project, analysis)
        if not source_state.has_sample
    ]
    return await _request_table(server, scheduler, invocation, request) | {"sampleOffers": sample_offers}


async def _request_table_through_caller(
    server: ClinkerServer, scheduler: PreviewScheduler, invocation: CommandInvocation, request: PreviewTableRequest
) -> PreviewTable:
    """The table has no row ids, since a trace or a new test would be of the caller."""
    if (caller := find_caller(server.project, invocation.path)) is None:
        message = "No pipeline calls this composition, so it has no rows. Call it from a pipeline to preview it."
        return create_unavailable_table(request.node_name, request.node_choices, message)
    path = caller.pipeline_path
    invocation = invocation._replace(path=path, channel=server.project.channel_by_pipeline.get(path))
    request = replace(request, enclosing_call_names=tuple(caller.call_name.split(".")))
    table = await _request_table(server, scheduler, invocation, request)
    for failure in table["failures"]:
        failure.pop("row_id", None)
    summary = server.project.redact(f"Through `{caller.call_name}` in {path.name}: ") + table["summary"]
    return table | {"summary": summary, "rowIds": []}


async def _request_table(
    server: ClinkerServer, scheduler: PreviewScheduler, invocation: CommandInvocation, request: PreviewTableRequest
) -> PreviewTable:
    try:
        if request.filter_condition:
            return await run_isolated_task(server, invocation, f"Filtering {request.node_name}", request)
        return await scheduler.run_task(request, invocation.path, invocation.channel)
    except WorkerError as error:
        return create_unavailable_table(request.node_name, request.node_choices, str(error))


def _get_sort_order(invocation: CommandInvocation) -> SortOrder | None:
    match invocation.arguments.get("sort"):
        case None:
            return None
        case {"column": str(column_name), **options}:
            return SortOrder(column_name, options.get("descending") is True)
    raise JsonRpcInvalidParams("`sort` must be an object with a `column`, and optionally `descending`.")


def _serialize_failure(server: ClinkerServer, failure: PreviewFailure) -> dict[str, object]:
    serialized_diagnostic, row_link = failure["diagnostic"], failure["diagnostic"]["data_row"]
    data_row_location = row_link and serialize_span(server, get_row_span(row_link)) | {
        "label": server.project.redact(row_link["label"])
    }
    location = serialize_span(server, resolve_file_range(server.project.workspace, serialized_diagnostic["file_range"]))
    return location | {
        "row": failure["row_number"],
        "rowId": failure.get("row_id"),
        "message": serialized_diagnostic["message"],
        "source": data_row_location,
        "cells": failure["cells"],
    }


def serialize_span(server: ClinkerServer, span: Span) -> dict[str, object]:
    return {"uri": server.documents.get_uri(span.path), "range": server.documents.to_range(span)}


def register(server: ClinkerServer, scheduler: PreviewScheduler) -> None:
    server.add_command("clinker.preview", partial(handle_preview, server, scheduler, JobTracer(server, scheduler)))
