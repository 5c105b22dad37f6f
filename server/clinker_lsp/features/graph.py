"""A file's nodes and the edges between them, for the graph panel and the call hierarchy."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import SymbolKind
from clinker_engine.cxl.schema import Column
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.graph import NodeGraph
from clinker_lsp.features.lineage import get_output_schemas
from clinker_lsp.features.yaml_sites import find_checked_node_at


class GraphNodeView(NamedTuple):
    checked_node: CheckedNode
    output_columns: list[Column]
    error_count: int


class GraphEdgeView(NamedTuple):
    producer_port: Port
    consumer: CheckedNode


def get_node_views(analysis: Analysis, graph: NodeGraph) -> list[GraphNodeView]:
    error_locations = sorted(
        (str(diagnostic.span.path), diagnostic.span.start) for diagnostic in analysis.diagnostics if diagnostic.is_error
    )

    def count_errors(span: Span) -> int:
        return bisect_right(error_locations, (str(span.path), span.end)) - bisect_left(
            error_locations, (str(span.path), span.start)
        )

    return [
        GraphNodeView(
            checked_node,
            list(next(iter(get_output_schemas(checked_node).values()), ())),
            count_errors(checked_node.node.yaml.span),
        )
        for checked_node in graph.checked_node_by_name.values()
    ]


def get_edge_views(graph: NodeGraph) -> list[GraphEdgeView]:
    """A composition call that names an input in both `input` and `inputs` has one edge for it."""
    return [
        GraphEdgeView(port, checked_node)
        for checked_node in graph.checked_node_by_name.values()
        for port in dict.fromkeys(checked_node.node.input_ports)
        if port.node in graph.checked_node_by_name
    ]


def find_named_or_enclosing_node(analysis: Analysis, offset: int) -> CheckedNode | None:
    """The node whose name is at `offset`, or else the node whose text contains it."""
    for span, symbol, _ in analysis.occurrences:
        if (
            analysis.graph
            and symbol.kind is SymbolKind.NODE
            and span.file is analysis.file
            and span.contains_offset(offset)
        ):
            return analysis.graph.checked_node_by_name.get(symbol.name)
    return find_checked_node_at(analysis, offset)
