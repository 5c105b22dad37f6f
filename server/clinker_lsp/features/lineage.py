"""The upstream and downstream lineage of a column, through all node types and compositions."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Role, Symbol, SymbolKind
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.tree import ColumnRead, flatten_statements, walk_subexpressions
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.endpoints.projection import map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_lsp.features.yaml_sites import find_checked_node_at


class LineageEntry(NamedTuple):
    """An output column of a node. Inside a composition, `node_name` has the form `call.node`."""

    node_name: str
    column_name: str
    span: Span


class ColumnLineage(NamedTuple):
    """Both lists are in data-flow order."""

    selected_column: LineageEntry
    upstream: list[LineageEntry]
    downstream: list[LineageEntry]


class _ColumnVertex(NamedTuple):
    port: Port
    column_name: str


def get_output_schemas(checked_node: CheckedNode) -> dict[str, Schema]:
    """The schema of each output port. A sink's output is the columns that it writes."""
    if not isinstance(checked_node.node, SinkNode):
        return {port: edge.schema for port, edge in checked_node.outputs.items()}
    columns = (
        column
        if output_name == input_name
        else Column(output_name, column.type, checked_node.make_symbol(SymbolKind.COLUMN, output_name))
        for output_name, input_name in map_output_to_input_columns(checked_node.node.config, checked_node.input).items()
        if (column := checked_node.input.schema.get(input_name))
    )
    return {MAIN_PORT: Schema(columns)}


def get_column_lineage(graph: NodeGraph, node_name: str, column_name: str) -> ColumnLineage | None:
    """`node_name` may also be `route.branch`. Returns None if it has no output column named `column_name`."""
    lineage_graph = _LineageGraph(graph)
    start_vertices = [
        vertex
        for vertex in lineage_graph.dependencies_by_vertex
        if vertex.column_name == column_name and node_name in (vertex.port.node, str(vertex.port))
    ]
    if not start_vertices:
        return None
    consumers_by_vertex: dict[_ColumnVertex, list[_ColumnVertex]] = {}
    for vertex, dependencies in lineage_graph.dependencies_by_vertex.items():
        for dependency in dependencies:
            consumers_by_vertex.setdefault(dependency, []).append(vertex)
    return ColumnLineage(
        lineage_graph.get_entries(set(start_vertices))[0],
        lineage_graph.get_entries(find_reachable(start_vertices, lineage_graph.dependencies_by_vertex)),
        lineage_graph.get_entries(find_reachable(start_vertices, consumers_by_vertex)),
    )


def find_column_at(analysis: Analysis, offset: int) -> tuple[str, str] | None:
    """The producing node and the name of the column at `offset`. For a read, the node is the input that provides it."""
    if (checked_node := find_checked_node_at(analysis, offset)) is None:
        return None
    output_schemas = [
        (Port(checked_node.node.name, port), schema) for port, schema in get_output_schemas(checked_node).items()
    ]
    input_schemas = [
        (port, edge.schema) for port, edge in zip(checked_node.node.input_ports, checked_node.inputs, strict=True)
    ]
    occurrences = (
        occurrence
        for occurrence in analysis.occurrences
        if occurrence.span.contains_offset(offset) and occurrence.span.file is analysis.file
    )
    for occurrence in occurrences:
        for port, schema in input_schemas + output_schemas if occurrence.role is Role.READ else output_schemas:
            if (column := schema.get(occurrence.symbol.name)) and column.symbol == occurrence.symbol:
                return str(port), column.name
    return None


class _LineageGraph:
    """Maps each column of each port to the columns that it is derived from."""

    def __init__(self, graph: NodeGraph) -> None:
        self.dependencies_by_vertex: dict[_ColumnVertex, list[_ColumnVertex]] = {}
        self._node_and_schema_by_port: dict[Port, tuple[CheckedNode, Schema]] = {}
        self._add_graph(graph, "", {})

    def get_entries(self, vertices: set[_ColumnVertex]) -> list[LineageEntry]:
        entries = (self._create_entry(vertex) for vertex in self.dependencies_by_vertex if vertex in vertices)
        return list({(entry.node_name, entry.column_name): entry for entry in entries}.values())

    def _create_entry(self, vertex: _ColumnVertex) -> LineageEntry:
        checked_node, schema = self._node_and_schema_by_port[vertex.port]
        symbol = schema.columns[vertex.column_name].symbol
        occurrences = [
            *checked_node.occurrences,
            *(occurrence for program in checked_node.programs.values() for occurrence in program.occurrences),
        ]
        definition_spans = (
            occurrence.span
            for occurrence in occurrences
            if occurrence.symbol == symbol and occurrence.role is not Role.READ
        )
        return LineageEntry(vertex.port.node, vertex.column_name, next(definition_spans, checked_node.node.name.span))

    def _add_graph(self, graph: NodeGraph, name_prefix: str, caller_port_by_body_port: Mapping[Port, Port]) -> None:
        def resolve_port(port: Port) -> Port:
            return caller_port_by_body_port.get(port) or Port(name_prefix + port.node, port.port)

        for checked_node in graph.checked_node_by_name.values():
            qualified_name = name_prefix + checked_node.node.name
            input_ports = [resolve_port(port) for port in checked_node.node.input_ports]
            if body := checked_node.body:
                self._add_graph(
                    body.graph,
                    f"{qualified_name}.",
                    {
                        Port(body_port_name): input_ports[input_index]
                        for body_port_name, input_index in body.input_index_by_port.items()
                    },
                )
            node_lineage = _NodeLineage(checked_node, input_ports)
            for port, schema in get_output_schemas(checked_node).items():
                self._node_and_schema_by_port[Port(qualified_name, port)] = checked_node, schema
                for column in schema:
                    if body:
                        body_port = body.body_port_by_output[port]
                        qualified_port = Port(f"{qualified_name}.{body_port.node}", body_port.port)
                        dependencies = [_ColumnVertex(qualified_port, column.name)]
                    else:
                        dependencies = list(node_lineage.iter_dependencies(column))
                    self.dependencies_by_vertex[_ColumnVertex(Port(qualified_name, port), column.name)] = dependencies


class _NodeLineage:
    """The input columns from which each output column of one node is derived."""

    def __init__(self, checked_node: CheckedNode, input_ports: list[Port]) -> None:
        self._checked_node = checked_node
        self._input_symbols_by_emit = {
            name: input_symbols
            for program in checked_node.programs.values()
            for name, input_symbols in program.compute_lineage().items()
        }
        self._input_vertices_by_symbol: dict[Symbol, list[_ColumnVertex]] = {}
        for port, columns in zip(input_ports, _get_lineage_columns_per_input(checked_node), strict=True):
            for column in columns:
                self._input_vertices_by_symbol.setdefault(column.symbol, []).append(_ColumnVertex(port, column.name))

    def iter_dependencies(self, column: Column) -> Iterator[_ColumnVertex]:
        checked_node, symbol = self._checked_node, column.symbol
        passthrough_symbols = {
            symbol,
            *checked_node.lineage.get(symbol, ()),
            *checked_node.equivalent_symbols.get(symbol, ()),
        }
        for input_symbol in self._input_symbols_by_emit.get(column.name, passthrough_symbols):
            yield from self._input_vertices_by_symbol.get(input_symbol, ())


def _get_lineage_columns_per_input(checked_node: CheckedNode) -> list[Iterable[Column]]:
    """The columns of each input. A combine's inputs may share a column, so only those that its CXL reads count."""
    if not isinstance(node := checked_node.node, CombineNode) or node.config.match == "collect":
        return [edge.schema for edge in checked_node.inputs]
    statements = (
        flatten_statements(program.statements) if (program := checked_node.programs.get(node.config.cxl)) else ()
    )
    reads = [
        read for statement in statements for read in walk_subexpressions(statement) if isinstance(read, ColumnRead)
    ]
    return [{read.column for read in reads if read.qualifier == qualifier} for qualifier in node.input]


def find_reachable[Vertex](
    start_vertices: list[Vertex], neighbors_by_vertex: Mapping[Vertex, list[Vertex]]
) -> set[Vertex]:
    reached_vertices, pending_vertices = set(start_vertices), list(start_vertices)
    while pending_vertices:
        new_vertices = set(neighbors_by_vertex.get(pending_vertices.pop(), ())) - reached_vertices
        reached_vertices |= new_vertices
        pending_vertices += new_vertices
    return reached_vertices - set(start_vertices)
