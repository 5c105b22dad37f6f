"""Checks the nodes of a composition, either for one call or without a caller."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.workspace import Workspace
from clinker_engine.base.yaml import tree
from clinker_engine.cxl.environment import DeclaredVariable
from clinker_engine.cxl.schema import Schema
from clinker_engine.cxl.types import UNKNOWN
from clinker_engine.pipeline.checked_node import GraphScope
from clinker_engine.pipeline.checks.inputs import diagnose_unknown_port
from clinker_engine.pipeline.compositions import differences, rules
from clinker_engine.pipeline.compositions.file import COMPOSITION_SUFFIX, CompositionFile
from clinker_engine.pipeline.compositions.signature import CompositionSignature, InputPort
from clinker_engine.pipeline.compositions.undeclared_columns import reclassify_unknown_column
from clinker_engine.pipeline.edge import EdgeInfo, Port
from clinker_engine.pipeline.endpoints.schemas import to_edge_column
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.rules import NODE_CYCLE, READS_ITSELF, UNKNOWN_INPUT
from clinker_engine.pipeline.variable_declarations import add_variable_declarations, find_declaring_transforms
from clinker_engine.pipeline.variables import CXL_TYPE_BY_VARIABLE_TYPE, VARIABLE_SCOPES


class CheckedBody(NamedTuple):
    graph: NodeGraph
    body_port_by_output: dict[str, Port]
    """For each output port, the port of the body that it refers to."""
    diagnostics: list[Diagnostic]


def check_body(
    workspace: Workspace,
    call_scope: GraphScope,
    record: CompositionFile,
    nodes: Sequence[NodeRecord],
    input_edges: Mapping[str, EdgeInfo],
) -> CheckedBody:
    """`call_scope` has the composition's `file`, `caller_files` and `resource_path_by_slot`."""
    signature, diagnostics = record.signature, list[Diagnostic]()
    scope = add_variable_declarations(_create_body_scope(call_scope, signature), nodes, diagnostics)
    cached_graphs: dict[Hashable, NodeGraph] = workspace.get_or_create(scope.file, check_body, dict)
    cache_variant = scope.caller_files, scope.uses_caller_types
    graph = cached_graphs[cache_variant] = NodeGraph(
        workspace, scope, nodes, cached_graphs.get(cache_variant), input_edges
    )
    may_lack_ports = signature.has_errors or not record.has_valid_value("_compose")
    diagnostics += (
        _reclassify_error(workspace, diagnostic, signature, graph)
        for diagnostic in graph.diagnostics
        if not (may_lack_ports and diagnostic.rule is UNKNOWN_INPUT)
    )
    if not (nodes or record.has_errors or workspace.get_document(scope.file, substitute_variables=False).diagnostics):
        diagnostics.append(
            rules.EMPTY_BODY.create_diagnostic(record.get_key_span("nodes"), "A composition needs at least one node.")
        )
    body_port_by_output = {str(name): Port.parse(port.ref) for name, port in signature.outputs.items()}
    diagnostics += (
        *_check_output_ports(signature, graph),
        *_check_unlisted_variable_reads(signature, graph, call_scope),
    )
    diagnostics += (differences.BODY_SINK.create_diagnostic(node.type.span) for node in nodes if node.is_sink)
    diagnostics += _check_body_declared_variables(graph)
    return CheckedBody(
        graph, {name: port for name, port in body_port_by_output.items() if graph.get_edge(port)}, diagnostics
    )


def _reclassify_error(
    workspace: Workspace, diagnostic: Diagnostic, signature: CompositionSignature, graph: NodeGraph
) -> Diagnostic:
    """Cycles, unknown inputs and unknown columns have codes of their own inside a body."""
    if diagnostic.rule in (NODE_CYCLE, READS_ITSELF):
        return diagnostic._replace(rule=rules.BODY_CYCLE)
    if diagnostic.rule is UNKNOWN_INPUT and (name := diagnostic.span.text) in _iter_caller_node_names(
        workspace, graph.scope
    ):
        message = f"`{name}` is a node of the caller. Declare an input port for it, and read the port."
        return rules.READS_CALLER_NODE.create_diagnostic(diagnostic.span, message)
    return reclassify_unknown_column(diagnostic, signature, graph)


def _iter_caller_node_names(workspace: Workspace, scope: GraphScope) -> Iterator[str | None]:
    """A `GraphScope` omits these names, so that renaming a node does not invalidate the check of every other."""
    for path in scope.caller_files:
        root = workspace.get_document(path, substitute_variables=not path.name.endswith(COMPOSITION_SUFFIX)).root
        nodes = root.get("nodes") if isinstance(root, tree.YamlMapping) else None
        for node in nodes.items if isinstance(nodes, tree.YamlSequence) else ():
            if isinstance(node, tree.YamlMapping):
                yield node.get_text("name")


def create_port_edge(file: Path, name: str, port: InputPort) -> EdgeInfo:
    """The edge of an input port, with only the columns that the port declares."""
    columns = [
        to_edge_column(column, Symbol(SymbolKind.COLUMN, str(column.name), str(file), str(name)))
        for column in port.schema
        if column.name
    ]
    return EdgeInfo(Schema(columns, is_incomplete=port.has_errors), keeps_undeclared=True)


def create_setting_symbol(file: Path, name: str) -> Symbol:
    return Symbol(SymbolKind.COMPOSITION_SETTING, str(name), str(file), "config")


def create_caller_variable_symbol(file: Path, scope: str, name: str) -> Symbol:
    return Symbol(SymbolKind.VARIABLE, str(name), str(file), scope)


def iter_signature_occurrences(signature: CompositionSignature, graph: NodeGraph) -> Iterator[Occurrence]:
    file = graph.scope.file
    for name in (*signature.inputs, *signature.outputs):
        yield Occurrence(name.span, Symbol(SymbolKind.PORT, str(name), str(file)), Role.DEFINITION)
    for name, port in signature.inputs.items():
        schema = create_port_edge(file, name, port).schema
        for column in (column for column in port.schema if column.name):
            yield Occurrence(column.name.span, schema.columns[column.name].symbol, Role.DEFINITION)
    for output in signature.outputs.values():
        yield from graph.iter_input_name_occurrences(output.ref)
    for name in signature.config_schema:
        yield Occurrence(name.span, create_setting_symbol(file, name), Role.DEFINITION)
    for scope, caller_variables in signature.scoped_vars.group_by_scope().items():
        yield from (
            Occurrence(name.span, create_caller_variable_symbol(file, scope, name), Role.DEFINITION)
            for name in caller_variables
        )


def _create_body_scope(call_scope: GraphScope, signature: CompositionSignature) -> GraphScope:
    """The caller's scoped variables stay in scope, so that reading an unlisted one gives E173 instead of E203."""
    variables_by_scope = {scope: dict(call_scope.variables.get(scope, {})) for scope in VARIABLE_SCOPES}
    for scope, caller_variables in signature.scoped_vars.group_by_scope().items():
        for name, caller_variable in caller_variables.items():
            variable_type = CXL_TYPE_BY_VARIABLE_TYPE.get(caller_variable.type, UNKNOWN)
            variables_by_scope[scope][str(name)] = DeclaredVariable(
                variable_type, create_caller_variable_symbol(call_scope.file, scope, name)
            )
    caller_variable_keys = frozenset((scope, name) for scope, names in variables_by_scope.items() for name in names)
    variables_by_scope["config"] = {
        str(name): DeclaredVariable(setting.value_type, create_setting_symbol(call_scope.file, name))
        for name, setting in signature.config_schema.items()
    }
    incomplete_scopes = frozenset(
        (*VARIABLE_SCOPES, "config") if signature.has_errors or not signature.has_valid_value("name") else ()
    )
    return call_scope._replace(
        variables=variables_by_scope,
        preinitialized_variables=caller_variable_keys,
        incomplete_variable_scopes=incomplete_scopes,
    )


def _check_output_ports(signature: CompositionSignature, graph: NodeGraph) -> Iterator[Diagnostic]:
    output_references = [output.ref for output in signature.outputs.values()]
    if differing_port_name := next(
        (name for name, output in signature.outputs.items() if output.ref != output_references[0]), None
    ):
        yield differences.SEVERAL_OUTPUTS.create_diagnostic(differing_port_name.span)
    for output in signature.outputs.values():
        port = Port.parse(output.ref)
        checked_node = graph.checked_node_by_name.get(port.node)
        if graph.get_edge(port):
            if checked_node and checked_node.node.type == "route":
                yield differences.BRANCH_AS_OUTPUT.create_diagnostic(output.ref.span)
        elif checked_node and checked_node.has_known_ports:
            yield diagnose_unknown_port(output.ref, checked_node)
        elif output.ref and not checked_node and graph.nodes and all(node.name for node in graph.nodes):
            yield rules.PORT_MISMATCH.diagnose_unknown_name(
                output.ref.span, f"No node is named `{port.node}`.", port.node, graph.checked_node_by_name
            )


def _check_body_declared_variables(graph: NodeGraph) -> Iterator[Diagnostic]:
    for node in find_declaring_transforms(graph.nodes):
        declared_variables = {(variable.scope, variable.name) for variable in node.config.declares}
        reads = (
            read
            for checked_node in graph.checked_nodes
            for program in checked_node.programs.values()
            for read in program.variable_reads
        )
        if any((read.scope, read.name) in declared_variables for read in reads):
            yield differences.BODY_VARIABLES.create_diagnostic(node.config.get_key_span("declares"))


def _check_unlisted_variable_reads(
    signature: CompositionSignature, graph: NodeGraph, call_scope: GraphScope
) -> Iterator[Diagnostic]:
    """A variable that the caller declares is the caller's, even if the body declares it too."""
    unlisted_variable_keys = {
        (scope, name)
        for scope, listed_variables in signature.scoped_vars.group_by_scope().items()
        for name in call_scope.variables.get(scope, {})
        if name not in listed_variables
    }
    for program in (program for checked_node in graph.checked_nodes for program in checked_node.programs.values()):
        for read in program.variable_reads:
            if (read.scope, read.name) in unlisted_variable_keys and not signature.has_errors:
                message = f"To read the caller's `${read.scope}.{read.name}`, list it under `_compose.scoped_vars`."
                yield rules.UNLISTED_VARIABLE.create_diagnostic(read.span, message)
