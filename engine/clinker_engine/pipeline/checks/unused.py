"""Rows that reach no sink, and variables that nothing reads."""

from collections.abc import Iterable, Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.symbols import Role
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.variable_declarations import find_declaring_transforms


def check_unread_ports(graph: NodeGraph, exported_ports: Iterable[Port] = ()) -> Iterator[Diagnostic]:
    """Report each unread port, but not the nodes that feed it. A composition's `exported_ports` count as read."""
    unread_ports = set(graph.unread_ports).difference(exported_ports)
    for port in graph.unread_ports:
        if port in unread_ports and (
            diagnostic := _check_unread_port(graph.checked_node_by_name[port.node], port.port, unread_ports)
        ):
            yield diagnostic


def _check_unread_port(checked_node: CheckedNode, port: str, unread_ports: set[Port]) -> Diagnostic | None:
    node = checked_node.node
    if checked_node.body and any(
        (node.name, other_port) not in unread_ports
        for other_port, body_port in checked_node.body.body_port_by_output.items()
        if body_port == checked_node.body.body_port_by_output[port]
    ):
        return None
    if isinstance(node, TransformNode) and (node.config.phase == "init" or node.config.declares):
        return None
    if port == MAIN_PORT:
        message = f"Nothing reads `{node.name}`, so its rows reach no sink."
        return rules.UNREAD_NODE.create_diagnostic(node.name.span, message, payload=Port(node.name))
    if checked_node.body and MAIN_PORT in checked_node.outputs:
        return None
    symbol = checked_node.get_port_symbol(port)
    span = next(
        (
            occurrence.span
            for occurrence in checked_node.occurrences
            if occurrence.symbol == symbol and occurrence.role is Role.DEFINITION
        ),
        node.name.span,
    )
    message = f"Nothing reads `{node.name}.{port}`, so its rows reach no sink."
    return rules.UNREAD_BRANCH.create_diagnostic(span, message, payload=Port(node.name, port))


def check_unused_variables(pipeline_file: PipelineFile, graph: NodeGraph) -> Iterator[Diagnostic]:
    unused_name_by_key = {("vars", str(name)): name for name in pipeline_file.pipeline.vars}
    for node in find_declaring_transforms(
        checked_node.node for checked_node in graph.filter_nodes(_declares_variables)
    ):
        unused_name_by_key |= {
            (str(declaration.scope), str(declaration.name)): declaration.name for declaration in node.config.declares
        }
    for variable_key in _iter_variable_reads(graph) if unused_name_by_key else ():
        if unused_name_by_key.pop(variable_key, None) and not unused_name_by_key:
            return
    for (scope, name), declared_name in unused_name_by_key.items():
        yield rules.UNUSED_VARIABLE.create_diagnostic(declared_name.span, f"Nothing reads `${scope}.{name}`.")


def _declares_variables(checked_node: CheckedNode) -> bool:
    return checked_node.node.declares_variables


def _iter_variable_reads(graph: NodeGraph) -> Iterator[tuple[str, str]]:
    for checked_node in graph.checked_nodes:
        for program in checked_node.programs.values():
            for read in program.variable_reads:
                yield read.scope, read.name
        if checked_node.body:
            yield from _iter_variable_reads(checked_node.body.graph)
