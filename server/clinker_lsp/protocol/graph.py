"""The graph and lineage commands, and the call hierarchy, in which a node's inputs are its callers."""

from collections.abc import Iterator
from functools import partial

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_lsp.features.graph import (
    GraphEdgeView,
    GraphNodeView,
    find_named_or_enclosing_node,
    get_edge_views,
    get_node_views,
)
from clinker_lsp.features.jobs.lineage import find_field_origin_at, get_field_lineage
from clinker_lsp.features.lineage import LineageEntry, find_column_at, get_column_lineage
from clinker_lsp.features.preview.annotations import get_current_preview_summary
from clinker_lsp.features.preview.results import RowCounts, format_row_counts
from clinker_lsp.protocol.commands import show_message_unless_plugin
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.job_graph import build_job_graph
from clinker_lsp.protocol.preview import get_cursor_offset, serialize_span
from clinker_lsp.protocol.server import ClinkerServer


async def handle_graph(server: ClinkerServer, invocation: CommandInvocation) -> object:
    """Includes row counts only if a preview of the current text has already finished."""
    if isinstance(job := invocation.analysis.value, CheckedJob):
        return build_job_graph(invocation, job, partial(serialize_span, server))
    analysis, graph = invocation.analysis, _require_graph(invocation)
    row_counts_by_node = get_current_preview_summary(server.project, analysis)["row_counts_by_node"]
    cached_preview = server.project.preview_by_path.get(invocation.path)
    note = cached_preview.error_message if cached_preview else ""
    if any(row_counts["is_sampled"] for row_counts in row_counts_by_node.values()):
        note = f"Counts are for a sample of {server.project.settings.preview_row_count:,} rows."
    return {
        "nodes": [
            _serialize_node(server, graph_node, row_counts_by_node.get(graph_node.checked_node.node.name))
            for graph_node in get_node_views(analysis, graph)
        ],
        "edges": [
            _serialize_edge(server, edge, row_counts_by_node.get(edge.producer_port.node))
            for edge in get_edge_views(graph)
        ],
        "note": note,
    }


async def handle_lineage(server: ClinkerServer, invocation: CommandInvocation) -> object:
    node_name = invocation.arguments.get("node")
    column_name = invocation.arguments.get("column")
    offset = get_cursor_offset(server, invocation)
    analysis = invocation.analysis
    job = analysis.value if isinstance(analysis.value, CheckedJob) else None
    if node_name is None and offset is not None:
        node_and_column = find_field_origin_at(job, offset) if job else find_column_at(analysis, offset)
        node_name, column_name = node_and_column or (None, None)
    if not isinstance(node_name, str) or not isinstance(column_name, str):
        raise JsonRpcInvalidParams("Put the cursor on a column, or name a node and a column.")
    column_lineage = (
        get_field_lineage(job, node_name, column_name)
        if job
        else get_column_lineage(_require_graph(invocation), node_name, column_name)
    )
    if column_lineage is None:
        raise JsonRpcInvalidParams(f"No node named `{node_name}` has an output column `{column_name}`.")
    upstream_text = _format_lineage_entries(column_lineage.upstream)
    downstream_text = _format_lineage_entries(column_lineage.downstream)
    show_message_unless_plugin(
        server, f"{node_name}.{column_name} comes from {upstream_text}, and feeds {downstream_text}."
    )
    return {
        "origin": _serialize_lineage_entry(server, column_lineage.selected_column),
        "upstream": list(map(partial(_serialize_lineage_entry, server), column_lineage.upstream)),
        "downstream": list(map(partial(_serialize_lineage_entry, server), column_lineage.downstream)),
    }


def handle_prepare_call_hierarchy(
    server: ClinkerServer, params: lsp.CallHierarchyPrepareParams
) -> list[lsp.CallHierarchyItem] | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    checked_node = cursor and find_named_or_enclosing_node(*cursor)
    return [_build_hierarchy_item(server, checked_node)] if checked_node and checked_node.node.name else None


def handle_incoming_calls(
    server: ClinkerServer, params: lsp.CallHierarchyIncomingCallsParams
) -> list[lsp.CallHierarchyIncomingCall]:
    item_by_producer = {
        producer: _build_hierarchy_item(server, producer)
        for producer, edge in _iter_edges(server, params.item)
        if _get_display_name(server, edge.consumer) == params.item.name
    }
    return [lsp.CallHierarchyIncomingCall(item, [item.selection_range]) for item in item_by_producer.values()]


def handle_outgoing_calls(
    server: ClinkerServer, params: lsp.CallHierarchyOutgoingCallsParams
) -> list[lsp.CallHierarchyOutgoingCall]:
    consumers = dict.fromkeys(
        edge.consumer
        for producer, edge in _iter_edges(server, params.item)
        if _get_display_name(server, producer) == params.item.name
    )
    return [
        lsp.CallHierarchyOutgoingCall(_build_hierarchy_item(server, consumer), [params.item.selection_range])
        for consumer in consumers
    ]


def _require_graph(invocation: CommandInvocation) -> NodeGraph:
    if (graph := invocation.analysis.graph) is None:
        raise JsonRpcInvalidParams(f"{invocation.path.name} has no nodes.")
    return graph


def _serialize_node(
    server: ClinkerServer, graph_node: GraphNodeView, row_counts: RowCounts | None
) -> dict[str, object]:
    node, redact = graph_node.checked_node.node, server.project.redact
    return serialize_span(server, node.name.span) | {
        "name": _get_display_name(server, graph_node.checked_node),
        "type": str(node.type),
        "columns": [{"name": redact(column.name), "type": str(column.type)} for column in graph_node.output_columns],
        "errors": graph_node.error_count,
        "flow": row_counts and format_row_counts(row_counts, node.type),
        "failed": row_counts["failed_count"] if row_counts else 0,
    }


def _serialize_edge(server: ClinkerServer, edge: GraphEdgeView, row_counts: RowCounts | None) -> dict[str, object]:
    producer_name, port = map(server.project.redact, edge.producer_port)
    row_count = row_counts and row_counts["output_counts"].get(
        edge.producer_port.port, sum(row_counts["output_counts"].values())
    )
    return {
        "from": producer_name,
        "to": _get_display_name(server, edge.consumer),
        "port": port or None,
        "rows": row_count,
    }


def _serialize_lineage_entry(server: ClinkerServer, entry: LineageEntry) -> dict[str, object]:
    return serialize_span(server, entry.span) | {
        "node": server.project.redact(entry.node_name),
        "column": server.project.redact(entry.column_name),
    }


def _format_lineage_entries(entries: list[LineageEntry]) -> str:
    return ", ".join(f"{entry.node_name}.{entry.column_name}" for entry in entries) or "no other column"


def _iter_edges(server: ClinkerServer, item: lsp.CallHierarchyItem) -> Iterator[tuple[CheckedNode, GraphEdgeView]]:
    """Yield each edge of the item's graph, with the node that it starts from."""
    analysis = server.get_analysis(lsp.TextDocumentIdentifier(item.uri))
    if analysis and (graph := analysis.graph):
        yield from ((graph.checked_node_by_name[edge.producer_port.node], edge) for edge in get_edge_views(graph))


def _build_hierarchy_item(server: ClinkerServer, checked_node: CheckedNode) -> lsp.CallHierarchyItem:
    node, documents = checked_node.node, server.documents
    node_range, name_range = documents.to_range(node.yaml.span), documents.to_range(node.name.span)
    uri = documents.get_uri(node.name.span.path)
    return lsp.CallHierarchyItem(
        _get_display_name(server, checked_node),
        lsp.SymbolKind.Class,
        uri,
        node_range,
        name_range,
        detail=str(node.type),
    )


def _get_display_name(server: ClinkerServer, checked_node: CheckedNode) -> str:
    return server.project.redact(str(checked_node.node.name))


def register(server: ClinkerServer) -> None:
    server.add_command("clinker.graph", partial(handle_graph, server))
    server.add_command("clinker.lineage", partial(handle_lineage, server))
    server.add_feature(lsp.TEXT_DOCUMENT_PREPARE_CALL_HIERARCHY, partial(handle_prepare_call_hierarchy, server))
    server.add_feature(lsp.CALL_HIERARCHY_INCOMING_CALLS, partial(handle_incoming_calls, server))
    server.add_feature(lsp.CALL_HIERARCHY_OUTGOING_CALLS, partial(handle_outgoing_calls, server))
