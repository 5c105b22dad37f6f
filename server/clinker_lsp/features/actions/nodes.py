"""Actions on the graph: adding sinks and transforms, preserving output headers, and converting `type: output`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Edit
from clinker_engine.base.symbols import SymbolKind
from clinker_engine.base.yaml.edits import YamlValue, add_items
from clinker_engine.base.yaml.tree import YamlSequence
from clinker_engine.cxl.syntax.tokens import is_cxl_name
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions.file import CompositionFile
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo, Port
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord
from clinker_lsp.features.actions.action import (
    ActionContext,
    ActionKind,
    CodeActionProposal,
    create_edit_action,
    find_unused_name,
)
from clinker_lsp.features.edits.change import WorkspaceChange
from clinker_lsp.features.edits.cxl import has_environment_placeholder
from clinker_lsp.features.edits.sink_headers import build_header_edits, iter_sinks_writing_column
from clinker_lsp.features.references import SymbolGroup, collect_graphs, find_occurrence_at, iter_implicit_branch_inputs

_COLUMN_SYMBOL_KINDS = (SymbolKind.COLUMN, SymbolKind.QUALIFIER)  # A qualifier names the array of `match: collect`.


def offer_new_sink(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    port, graph, nodes_sequence = diagnostic.payload, context.analysis.graph, _get_nodes_sequence(context)
    if not (isinstance(port, Port) and graph and nodes_sequence and context.analysis.kind is FileKind.PIPELINE):
        return
    sink_paths = [node.config.path.source_text for node in graph.nodes if isinstance(node, SinkNode)]
    directory_prefix = get_sink_directory_prefix(graph.nodes)
    used_names = {
        *graph.checked_node_by_name,
        *(path.removeprefix(directory_prefix).rpartition(".")[0] for path in sink_paths),
    }
    # Upstream fails on an array or a map in a CSV sink.
    columns = graph.checked_node_by_name[port.node].outputs[port.port].schema
    file_format = "json" if any(column.type.kind in (Kind.ARRAY, Kind.MAP) for column in columns) else "csv"
    sink_name = find_unused_name(f"{port.port or port.node}_out", used_names)
    sink: YamlValue = {
        "type": "output" if context.analysis.has_legacy_sink_type else "sink",
        "name": sink_name,
        "input": str(port),
        "config": {"name": sink_name, "type": file_format, "path": f"{directory_prefix}{sink_name}.{file_format}"},
    }
    yield create_edit_action(f"Add a sink for `{port}`", ActionKind.FIX, lambda: [add_items(nodes_sequence, [sink])])


def get_sink_directory_prefix(nodes: Iterable[NodeRecord]) -> str:
    """The directory of the first sink with its slash, since upstream refuses a directory that does not exist."""
    path = next((node.config.path.source_text for node in nodes if isinstance(node, SinkNode)), "")
    return "".join(path.partition("{")[0].rpartition("/")[:2])


def offer_transform_insertion(context: ActionContext) -> Iterator[CodeActionProposal]:
    if (checked_node := context.checked_node) is None or context.program:
        return
    occurrence = find_occurrence_at(context.analysis, context.span.start)
    is_branch = occurrence is not None and occurrence.symbol == checked_node.get_port_symbol(occurrence.symbol.name)
    port = Port(checked_node.node.name, occurrence.symbol.name if occurrence and is_branch else MAIN_PORT)
    if build_edits := prepare_transform_insertion(context, port, f"after_{port.port or port.node}", {}):
        yield create_edit_action(f"Insert a transform after `{port}`", ActionKind.REWRITE, build_edits)


def prepare_transform_insertion(
    context: ActionContext, port: Port, preferred_name: str, emit_statement_by_column: dict[str, str]
) -> Callable[[], list[Edit]] | None:
    """`port` belongs to the node at the range. None if a transform cannot follow it."""
    checked_node, graph, nodes_sequence = context.checked_node, context.analysis.graph, _get_nodes_sequence(context)
    if not (checked_node and graph and nodes_sequence and port.node) or has_environment_placeholder(
        checked_node.node.name.span
    ):
        return None
    edge = checked_node.outputs.get(port.port)
    if edge is None or edge.init_node_name or _is_named_in_source_variable(graph, port.node):
        return None
    passthrough_names = _get_names_to_reemit(context, graph, port, edge, has_own_emits=bool(emit_statement_by_column))
    if not all(map(is_cxl_name, passthrough_names)):
        return None
    statement_by_column = {name: f"emit {name} = {name}" for name in passthrough_names} | emit_statement_by_column
    transform_name = find_unused_name(preferred_name, {*graph.checked_node_by_name, *graph.edge_by_input_port})
    return lambda: _build_insertion_edits(
        context, graph, nodes_sequence, checked_node, port, transform_name, statement_by_column
    )


def _build_insertion_edits(
    context: ActionContext,
    graph: NodeGraph,
    nodes_sequence: YamlSequence,
    checked_node: CheckedNode,
    port: Port,
    transform_name: str,
    statement_by_column: dict[str, str],
) -> list[Edit]:
    cxl = (
        "\n".join(statement_by_column.values()) or "# Every column passes through. Add `emit` or `filter` here."
    ) + "\n"
    transform: YamlValue = {"type": "transform", "name": transform_name, "input": str(port), "config": {"cxl": cxl}}
    input_references = [input_reference for node in graph.nodes for input_reference in node.input_names]
    if isinstance(context.analysis.value, CompositionFile):
        input_references += (output.ref for output in context.analysis.value.signature.outputs.values())
    input_references = [input_reference for input_reference in input_references if input_reference == str(port)]
    input_references += (
        input_reference
        for _, input_reference, read_port in iter_implicit_branch_inputs(graph.checked_nodes)
        if read_port == port
    )
    edit_by_scalar = {
        input_reference.scalar: input_reference.create_replacement(transform_name)
        for input_reference in input_references
    }
    return [add_items(nodes_sequence, [transform], preceding_item=checked_node.node.yaml), *edit_by_scalar.values()]


def _get_names_to_reemit(
    context: ActionContext, graph: NodeGraph, port: Port, edge: EdgeInfo, *, has_own_emits: bool
) -> Sequence[str]:
    """A sink without `include_unmapped` writes only the last transform's emits, or all columns if there are none."""
    names = edge.emitted_columns or (tuple(edge.schema.columns) if has_own_emits else ())
    has_dependent_sink = names and any(
        sink_edge.emitted_columns == edge.emitted_columns
        and sink_edge.schema.columns.keys() == edge.schema.columns.keys()
        for sink_edge in _iter_edges_to_emit_only_sinks(context, graph, port.node)
    )
    return names if has_dependent_sink else ()


def _iter_edges_to_emit_only_sinks(context: ActionContext, graph: NodeGraph, node_name: str) -> Iterator[EdgeInfo]:
    """Downstream of `node_name`. It includes a composition's outputs, which a caller may pass to such a sink."""
    record = context.analysis.value
    outputs = record.signature.outputs.values() if isinstance(record, CompositionFile) else ()
    output_node_names = {Port.parse(output.ref).node for output in outputs}
    node_names = (node_name, *graph.find_downstream_names(node_name))
    for checked_node in filter(None, map(graph.checked_node_by_name.get, node_names)):
        node = checked_node.node
        if isinstance(node, SinkNode) and not (node.config.include_unmapped or node.config.mapping):
            yield from checked_node.inputs
        elif node.name in output_node_names:
            yield from checked_node.outputs.values()


def _is_named_in_source_variable(graph: NodeGraph, node_name: str) -> bool:
    """Whether some `$source.INPUT.KEY` relies on this node feeding a merge directly."""
    programs = (program for checked_node in graph.checked_nodes for program in checked_node.programs.values())
    return any(read.input_name == node_name for program in programs for read in program.variable_reads)


def offer_header_preservation(context: ActionContext) -> Iterator[CodeActionProposal]:
    """Before a rename, pins the current header. After a rename, restores the previous header."""
    occurrence = find_occurrence_at(context.analysis, context.span.start)
    if (
        occurrence is None
        or occurrence.symbol.kind not in _COLUMN_SYMBOL_KINDS
        or has_environment_placeholder(occurrence.span)
    ):
        return
    column_name = occurrence.symbol.name
    header_name = context.project.previous_name_by_column.get(occurrence.symbol, column_name)

    def iter_edits() -> Iterator[Edit]:
        symbol_group = SymbolGroup(context.analysis, occurrence.symbol, context.project)
        # The mapping is computed for the base pipeline, without the columns that a channel adds.
        pipeline_paths = (
            analysis.file.path for analysis in symbol_group.analyses if analysis.kind is FileKind.PIPELINE
        )
        pipeline_analyses = filter(None, (context.project.get_channel_analysis(path, None) for path in pipeline_paths))
        checked_nodes = (
            checked_node
            for pipeline_analysis in pipeline_analyses
            for graph in collect_graphs(pipeline_analysis)
            for checked_node in graph.checked_nodes
        )
        # Sinks may share a `mapping` through a YAML alias.
        yield from {
            (edit.span.path, edit.span.start, edit.text): edit
            for checked_node, config in iter_sinks_writing_column(checked_nodes, column_name, symbol_group.symbols)
            for edit in build_header_edits(checked_node, config, column_name, header_name)
        }.values()

    single_file_symbol_group = SymbolGroup(context.analysis, occurrence.symbol)
    is_written_by_sink = context.analysis.kind is FileKind.PIPELINE and any(
        iter_sinks_writing_column(single_file_symbol_group.checked_nodes, column_name, single_file_symbol_group.symbols)
    )
    if is_written_by_sink or (header_name != column_name and context.analysis.kind is not FileKind.PIPELINE):
        yield create_edit_action(f"Keep the header `{header_name}` through `mapping`", ActionKind.REWRITE, iter_edits)


def offer_sink_type_conversion(context: ActionContext) -> Iterator[CodeActionProposal]:
    graph = context.analysis.graph
    nodes = [node for node in graph.nodes if node.type.span.file is context.analysis.file] if graph else []
    for old_type, new_type in (("output", "sink"), ("sink", "output")):
        if type_value_by_scalar := {node.type.scalar: node.type for node in nodes if node.type == old_type}:
            edits = [type_value.create_replacement(new_type) for type_value in type_value_by_scalar.values()]
            yield CodeActionProposal(
                f"Convert `type: {old_type}` to `type: {new_type}`",
                ActionKind.SOURCE,
                partial(WorkspaceChange, edits),
            )


def _get_nodes_sequence(context: ActionContext) -> YamlSequence | None:
    nodes = context.root_mapping.get("nodes") if context.root_mapping else None
    return nodes if isinstance(nodes, YamlSequence) else None
