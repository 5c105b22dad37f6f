"""Checks a call: finds its composition, binds it, and checks the body against the caller's columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.base.rules import LIMIT_EXCEEDED, UNREADABLE_FILE
from clinker_engine.base.workspace import UnreadableFileError, Workspace
from clinker_engine.cxl.schema import Schema
from clinker_engine.pipeline.checked_node import CheckedNode, CompositionBody, GraphScope
from clinker_engine.pipeline.compositions import bindings, rules
from clinker_engine.pipeline.compositions.body import CheckedBody, check_body
from clinker_engine.pipeline.compositions.call import CompositionNode
from clinker_engine.pipeline.compositions.file import (
    COMPOSITION_FILE_SHAPE,
    CompositionFile,
    find_composition,
    reclassify_invalid_value,
)
from clinker_engine.pipeline.compositions.ports import BoundPorts, bind_ports
from clinker_engine.pipeline.compositions.signature import CompositionSignature
from clinker_engine.pipeline.compositions.undeclared_columns import check_replaced_columns
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord

MAX_CALL_DEPTH = 32
MAX_EXPANDED_NODE_COUNT = 100_000


class CompositionInfo(NamedTuple):
    """The `endpoint_or_callee` of a call's checked node."""

    path: Path
    signature: CompositionSignature
    expanded_node_count: int
    """The number of nodes in the body, including those of nested calls."""


class CompositionCall(NamedTuple):
    qualified_name: str
    """Qualified by the names of the enclosing calls: `outer.inner`."""
    checked_node: CheckedNode
    node: CompositionNode
    callee: CompositionInfo


def iter_calls(graph: NodeGraph, prefix: str = "") -> Iterator[CompositionCall]:
    """Yield the calls whose composition was loaded, including nested ones."""
    for checked_node in graph.checked_nodes:
        if (
            checked_node.body
            and isinstance(checked_node.node, CompositionNode)
            and isinstance(checked_node.endpoint_or_callee, CompositionInfo)
        ):
            yield CompositionCall(
                prefix + checked_node.node.name, checked_node, checked_node.node, checked_node.endpoint_or_callee
            )
            yield from iter_calls(checked_node.body.graph, f"{prefix}{checked_node.node.name}.")


def expand_call(checked_node: CheckedNode, call: CompositionNode) -> None:
    checked_node.has_known_ports = False
    diagnostics: list[Diagnostic] = []
    if (composition_path := find_composition(checked_node, call.use)) is None or (
        record := _load_composition(checked_node, call, composition_path, diagnostics)
    ) is None:
        return
    signature = record.signature
    if signature.has_errors or not record.has_valid_value("_compose"):
        _report_body_diagnostics(checked_node, call, record, diagnostics)
        return
    bound_ports = bind_ports(checked_node, call, composition_path, signature, record.nodes)
    setting_value_by_name = bindings.bind_settings(checked_node, call, composition_path, signature)
    bindings.check_caller_variables(checked_node, call, composition_path, signature)
    body_nodes = tuple(record.nodes)
    for apply_body_edit in call.body_edits:
        body_nodes = tuple(apply_body_edit(checked_node, body_nodes))
    resource_path_by_slot = bindings.bind_resources(checked_node, call, signature, body_nodes)
    scope = checked_node.scope._replace(
        file=composition_path,
        caller_files=(*checked_node.scope.caller_files, checked_node.scope.file),
        resource_path_by_slot=resource_path_by_slot,
    )
    body = _check_bound_body(checked_node.workspace, scope, record, body_nodes, bound_ports)
    _report_body_diagnostics(checked_node, call, record, diagnostics + body.diagnostics)
    checked_node.diagnostics += check_replaced_columns(call.use, signature, body.graph, body.body_port_by_output)
    node_count = sum(
        body_node.endpoint_or_callee.expanded_node_count
        if isinstance(body_node.endpoint_or_callee, CompositionInfo)
        else 1
        for body_node in body.graph.checked_nodes
    )
    if node_count > MAX_EXPANDED_NODE_COUNT:
        checked_node.diagnostics.append(
            LIMIT_EXCEEDED.create_diagnostic(
                call.use.span, f"This call expands to more than {MAX_EXPANDED_NODE_COUNT:,} nodes."
            )
        )
        return
    body_port_by_output = dict(body.body_port_by_output)
    if len(signature.outputs) == len(body_port_by_output) == 1:
        body_port_by_output[MAIN_PORT] = next(iter(body_port_by_output.values()))
    checked_node.endpoint_or_callee = CompositionInfo(composition_path, signature, node_count)
    checked_node.body = CompositionBody(
        body.graph, bound_ports.input_index_by_port, body_port_by_output, setting_value_by_name
    )
    checked_node.outputs = {
        name: _create_output_edge(checked_node, edge)
        for name, port in body_port_by_output.items()
        if (edge := body.graph.get_edge(port))
    }
    checked_node.has_known_ports = len(body.body_port_by_output) == len(signature.outputs)


def _check_bound_body(
    workspace: Workspace,
    scope: GraphScope,
    record: CompositionFile,
    nodes: Sequence[NodeRecord],
    bound_ports: BoundPorts,
) -> CheckedBody:
    """The diagnostics are those under the ports' types, and the graph is the one under the caller's."""
    if scope.uses_caller_types:
        return check_body(workspace, scope, record, nodes, bound_ports.edges_with_caller_types)
    body_with_port_types = check_body(workspace, scope, record, nodes, bound_ports.edges_with_port_types)
    if bound_ports.edges_with_port_types == bound_ports.edges_with_caller_types or any(
        diagnostic.is_error for diagnostic in body_with_port_types.diagnostics
    ):
        return body_with_port_types
    body_with_caller_types = check_body(
        workspace, scope._replace(uses_caller_types=True), record, nodes, bound_ports.edges_with_caller_types
    )
    errors = [diagnostic for diagnostic in body_with_caller_types.diagnostics if diagnostic.is_error]
    return body_with_caller_types._replace(diagnostics=body_with_port_types.diagnostics + errors)


def _load_composition(
    checked_node: CheckedNode, call: CompositionNode, path: Path, diagnostics: list[Diagnostic]
) -> CompositionFile | None:
    call_stack = (*checked_node.scope.caller_files, checked_node.scope.file)
    if path in call_stack:
        cycle_text = " → ".join(file.name for file in (*call_stack[call_stack.index(path) :], path))
        checked_node.diagnostics.append(
            rules.RECURSIVE_CALL.create_diagnostic(call.use.span, f"These files call each other: {cycle_text}.")
        )
    elif len(call_stack) > MAX_CALL_DEPTH:
        checked_node.diagnostics.append(
            LIMIT_EXCEEDED.create_diagnostic(
                call.use.span, f"Composition calls are nested more than {MAX_CALL_DEPTH} levels deep."
            )
        )
    else:
        try:
            return COMPOSITION_FILE_SHAPE.read_document(
                checked_node.workspace.get_document(path, substitute_variables=False), diagnostics
            )
        except UnreadableFileError as error:
            checked_node.diagnostics.append(UNREADABLE_FILE.create_diagnostic(call.use.span, str(error)))
    return None


def _report_body_diagnostics(
    checked_node: CheckedNode, call: CompositionNode, record: CompositionFile, diagnostics: list[Diagnostic]
) -> None:
    """Each error stays where the mistake is, and gets a note that locates the call."""
    document = checked_node.workspace.get_document(record.yaml.span.path, substitute_variables=False)
    call_note = Note(call.use.span, f"`{document.file.path.name}` is called here.")
    unique_diagnostics = {
        (diagnostic.span, diagnostic.message): reclassify_invalid_value(diagnostic, record)
        for diagnostic in diagnostics
        if not (diagnostic.span.file is document.file and document.is_caused_by_syntax_error(diagnostic))
    }
    checked_node.diagnostics += (
        diagnostic._replace(notes=(*diagnostic.notes, call_note)) if diagnostic.is_error else diagnostic
        for diagnostic in unique_diagnostics.values()
    )


def _create_output_edge(checked_node: CheckedNode, edge: EdgeInfo) -> EdgeInfo:
    """The edge of an output port in the caller's scope, without the body's own variables."""
    columns = (
        column._replace(undeclared_port_depth=column.undeclared_port_depth - 1)
        if column.undeclared_port_depth
        else column
        for column in edge.schema
    )
    return edge._replace(
        schema=Schema(columns, is_incomplete=edge.schema.is_incomplete),
        declared_variables=frozenset().union(*(input_edge.declared_variables for input_edge in checked_node.inputs)),
        variables_by_joined_input=checked_node.input.variables_by_joined_input if checked_node.inputs else (),
    )
