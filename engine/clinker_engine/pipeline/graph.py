"""Connects nodes and checks them in dependency order, reusing each result whose node and inputs are unchanged."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from clinker_engine.base.diagnostics import Diagnostic, Rule
from clinker_engine.base.rules import INTERNAL_ERROR
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.workspace import FileVersions, Workspace
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode, GraphScope
from clinker_engine.pipeline.checks.correlation import check_correlation_keys
from clinker_engine.pipeline.checks.inputs import (
    bind_implicit_branches,
    diagnose_unknown_node,
    diagnose_unknown_port,
    index_nodes_by_name,
    sort_by_dependencies,
)
from clinker_engine.pipeline.checks.portability import check_portability
from clinker_engine.pipeline.checks.variable_scope import check_phase_and_variables
from clinker_engine.pipeline.edge import MAIN_PORT, UNKNOWN_EDGE, EdgeInfo, Port
from clinker_engine.pipeline.node import ConsumerNode, NodeRecord
from clinker_engine.pipeline.node_filters import NodeFilterCache, NodePredicate, find_replaced_indexes
from clinker_engine.shapes import SpannedString


class NodeGraph:
    """`checked_nodes` has every node in dependency order. Only a composition body has `edge_by_input_port`.

    Pass the graph from before an edit as `previous_graph` to reuse its results.
    """

    def __init__(
        self,
        workspace: Workspace,
        scope: GraphScope,
        nodes: Sequence[NodeRecord],
        previous_graph: NodeGraph | None = None,
        edge_by_input_port: Mapping[str, EdgeInfo] | None = None,
        unknown_input_rule: Rule = rules.UNKNOWN_INPUT,
    ) -> None:
        self.scope: GraphScope = previous_graph.scope if previous_graph and previous_graph.scope == scope else scope
        self.edge_by_input_port = edge_by_input_port or {}
        self.checked_nodes: list[CheckedNode] = []
        self.checked_node_by_name: dict[str, CheckedNode] = {}
        self.diagnostics: list[Diagnostic] = []
        self._workspace = workspace
        self._unknown_input_rule = unknown_input_rule
        self._nodes_before_branch_binding = nodes
        self._unread_ports: list[Port] | None = None
        previous_graph = previous_graph if previous_graph and previous_graph.scope is self.scope else None
        edited_result = self._check_edited_node(previous_graph) if previous_graph else None
        if not self.checked_nodes:
            self.nodes: Sequence[NodeRecord] = bind_implicit_branches(nodes)
            self._node_by_name: dict[str, NodeRecord] = index_nodes_by_name(self.nodes, self.diagnostics)
            self._has_valid_names_and_inputs: bool = len(self._node_by_name) == len(nodes)
            """Whether all node names are unique and every input resolves to another node's port."""
            self._check_nodes(previous_graph, edited_result)
        self._has_wiring_errors: bool = bool(self.diagnostics) or not self._has_valid_names_and_inputs
        self._filter_cache: NodeFilterCache = NodeFilterCache(
            self.checked_nodes, previous_graph._filter_cache if previous_graph else None
        )
        for checked_node in self.filter_nodes(_get_diagnostics):
            self.diagnostics += checked_node.diagnostics

    def filter_nodes(self, predicate: NodePredicate) -> list[CheckedNode]:
        """In dependency order. A check that runs on every keystroke uses this instead of visiting each node."""
        return self._filter_cache.filter_nodes(predicate)

    @property
    def unread_ports(self) -> list[Port]:
        """The output ports that no node of this graph reads."""
        if self._unread_ports is None:
            read_ports = {port for node in self.nodes for port in node.input_ports}
            self._unread_ports = [
                Port(name, port)
                for name, checked_node in self.checked_node_by_name.items()
                for port in checked_node.outputs
                if (name, port) not in read_ports
            ]
        return self._unread_ports

    @cached_property
    def consumers_by_port(self) -> dict[Port, list[CheckedNode]]:
        consumers_by_port: dict[Port, list[CheckedNode]] = {}
        for checked_node in self.checked_nodes:
            for port in checked_node.node.input_ports:
                consumers_by_port.setdefault(port, []).append(checked_node)
        return consumers_by_port

    def find_downstream_names(self, name: str) -> set[str]:
        """The names of the nodes that are reachable from the node `name`."""
        reachable_names = {name}
        for _ in range(2):  # The second pass follows an edge that closes a cycle.
            for checked_node in self.checked_nodes:
                if any(port.node in reachable_names for port in checked_node.node.input_ports):
                    reachable_names.add(checked_node.node.name)
        return reachable_names - {name}

    def get_edge(self, port: Port) -> EdgeInfo | None:
        if checked_node := self.checked_node_by_name.get(port.node):
            return checked_node.outputs.get(port.port)
        return self.edge_by_input_port.get(port.node) if port.port == MAIN_PORT else None

    def get_node_symbol(self, name: str) -> Symbol:
        is_input_port = name in self.edge_by_input_port and name not in self.checked_node_by_name
        return Symbol(SymbolKind.PORT if is_input_port else SymbolKind.NODE, str(name), str(self.scope.file))

    def iter_input_name_occurrences(self, input_name: SpannedString) -> Iterator[Occurrence]:
        """The occurrences of the node, and of the port if there is one, in a `node.port` reference."""
        name, _, port_name = input_name.partition(".")
        if name in self.checked_node_by_name or name in self.edge_by_input_port:
            yield Occurrence(input_name.scalar.get_span(0, len(name)), self.get_node_symbol(name))
        if (checked_node := self.checked_node_by_name.get(name)) and port_name and port_name in checked_node.outputs:
            yield Occurrence(
                input_name.scalar.get_span(len(name) + 1, len(input_name)), checked_node.get_port_symbol(port_name)
            )

    def iter_occurrences(self) -> Iterator[Occurrence]:
        """The occurrences in this graph's nodes, excluding the bodies of the compositions that they call."""
        for checked_node in self.checked_nodes:
            if checked_node.node.name:
                yield Occurrence(
                    checked_node.node.name.span, self.get_node_symbol(checked_node.node.name), Role.DEFINITION
                )
            for input_name in checked_node.node.input_names:
                yield from self.iter_input_name_occurrences(input_name)
            yield from checked_node.occurrences
            for program in checked_node.programs.values():
                yield from program.occurrences

    def _check_edited_node(self, previous_graph: NodeGraph) -> CheckedNode | None:
        """Check the only node that has changed, if its name and inputs have not. Most keystrokes are such edits.

        If its outputs have not changed either, this completes the graph from the other results of `previous_graph`.
        """
        old_nodes, new_nodes = previous_graph._nodes_before_branch_binding, self._nodes_before_branch_binding
        if previous_graph._has_wiring_errors or len(old_nodes) != len(new_nodes):
            return None
        if len(replaced_indexes := find_replaced_indexes(old_nodes, new_nodes)) != 1:
            return None
        old_node, new_node = previous_graph.nodes[replaced_indexes[0]], new_nodes[replaced_indexes[0]]
        if (
            old_node is not old_nodes[replaced_indexes[0]]  # It reads a branch implicitly.
            or (new_node.name, new_node.type, new_node.input_ports)
            != (old_node.name, old_node.type, old_node.input_ports)
        ):
            return None
        old_result = previous_graph.checked_node_by_name[new_node.name]
        if not all(
            self._workspace.is_unchanged(checked_node.file_dependencies)
            for checked_node in previous_graph.filter_nodes(_get_file_dependencies)
            if checked_node is not old_result
        ):
            return None
        new_result = self._check_node(new_node, old_result.inputs, old_result, has_unique_name=True)
        if new_result.outputs is old_result.outputs:
            self.nodes = _replace_item(previous_graph.nodes, replaced_indexes[0], new_node)
            old_results = previous_graph.checked_nodes
            self.checked_nodes = _replace_item(old_results, old_results.index(old_result), new_result)
            self.checked_node_by_name = previous_graph.checked_node_by_name | {new_node.name: new_result}
            self._node_by_name = previous_graph._node_by_name | {new_node.name: new_node}
            self._has_valid_names_and_inputs, self._unread_ports = True, previous_graph._unread_ports
        return new_result

    def _check_nodes(self, previous_graph: NodeGraph | None, edited_result: CheckedNode | None) -> None:
        previous_result_by_node = (
            {checked_node.node: checked_node for checked_node in previous_graph.checked_nodes} if previous_graph else {}
        )
        if edited_result:
            previous_result_by_node[edited_result.node] = edited_result
        has_unique_names = len(self._node_by_name) == len(self.nodes)
        checked_node_by_name = self.checked_node_by_name
        node_by_name = self._node_by_name
        diagnostics = self.diagnostics
        # While all earlier nodes keep their names and outputs, an unchanged node keeps its inputs.
        aligned_previous_results = iter(
            previous_graph.checked_nodes
            if previous_graph and previous_graph._has_valid_names_and_inputs and self._has_valid_names_and_inputs
            else ()
        )
        for node in sort_by_dependencies(self.nodes, node_by_name, diagnostics):
            checked_node = previous_result = next(aligned_previous_results, None)
            if checked_node is None or checked_node.node is not node or checked_node.file_dependencies:
                checked_node, inputs = previous_result_by_node.get(node), self._get_input_edges(node)
                if (
                    checked_node is None
                    or checked_node.inputs != inputs
                    or (
                        checked_node.file_dependencies
                        and not self._workspace.is_unchanged(checked_node.file_dependencies)
                    )
                ):
                    checked_node = self._check_node(
                        node,
                        inputs,
                        previous_graph.checked_node_by_name.get(node.name) if previous_graph else None,
                        has_unique_name=has_unique_names,
                    )
                if previous_result and (
                    checked_node.outputs is not previous_result.outputs or node.name != previous_result.node.name
                ):
                    aligned_previous_results = iter(())
            self.checked_nodes.append(checked_node)
            if node_by_name.get(node.name) is node:
                checked_node_by_name[node.name] = checked_node

    def _get_input_edges(self, node: NodeRecord) -> tuple[EdgeInfo, ...]:
        try:
            return tuple([self.checked_node_by_name[name].outputs[port] for name, port in node.input_ports])
        except KeyError:
            self._has_valid_names_and_inputs = False
            return tuple(
                self._resolve_input(node, input_name, port)
                for input_name, port in zip(node.input_names, node.input_ports, strict=True)
            )

    def _resolve_input(self, node: NodeRecord, input_name: SpannedString, port: Port) -> EdgeInfo:
        if edge := self.get_edge(port):
            return edge
        if checked_node := self.checked_node_by_name.get(port.node.removesuffix(".")):
            if checked_node.has_known_ports:
                self.diagnostics.append(diagnose_unknown_port(input_name, checked_node))
        elif (
            input_name.has_explicit_value
            and port.node not in self._node_by_name
            and input_name not in self._node_by_name
        ):
            rule = node.get_unknown_input_rule(input_name, self._unknown_input_rule)
            self.diagnostics += diagnose_unknown_node(input_name, node, self.nodes, self.edge_by_input_port, rule)
        return UNKNOWN_EDGE

    def _check_node(
        self,
        node: NodeRecord,
        inputs: tuple[EdgeInfo, ...],
        previous_result: CheckedNode | None,
        *,
        has_unique_name: bool,
    ) -> CheckedNode:
        checked_node = CheckedNode(self._workspace, self.scope, node, inputs)
        checked_node.previous_programs = previous_result.programs if previous_result else {}
        # With duplicate names, `previous_result` may belong to another node, which still uses its segments.
        if previous_result and has_unique_name:
            checked_node.previous_segment_cache = previous_result.segment_cache
        with self._workspace.track_dependencies() as checked_node.file_dependencies:
            try:
                node.analyze(checked_node)
                if isinstance(node, ConsumerNode) and node.field_roles:
                    checked_node.occurrences += _iter_field_role_occurrences(node, checked_node)
                checked_node.diagnostics += check_phase_and_variables(checked_node)
                checked_node.diagnostics += check_correlation_keys(checked_node)
                check_portability(checked_node)
            except Exception as error:
                logging.getLogger(__name__).debug("Checking a node raised an exception", exc_info=True)
                checked_node.diagnostics.append(
                    INTERNAL_ERROR.create_diagnostic(node.diagnostic_span, f"This node could not be checked: {error!r}")
                )
                checked_node.has_known_ports = False
        checked_node.previous_programs, checked_node.previous_segment_cache = {}, None
        # Reuse equal outputs, so that downstream nodes can compare their inputs by identity.
        if previous_result and list(previous_result.outputs.items()) == list(checked_node.outputs.items()):
            checked_node.outputs = previous_result.outputs
        return checked_node


def _get_diagnostics(checked_node: CheckedNode) -> list[Diagnostic]:
    return checked_node.diagnostics


def _get_file_dependencies(checked_node: CheckedNode) -> FileVersions:
    return checked_node.file_dependencies


def _replace_item[T](items: Sequence[T], index: int, item: T) -> list[T]:
    new_items = list(items)
    new_items[index] = item
    return new_items


def _iter_field_role_occurrences(node: ConsumerNode, checked_node: CheckedNode) -> Iterator[Occurrence]:
    """The columns that `field_roles` names, so that a rename updates them. An unknown name is valid."""
    schemas = [edge.schema for edge in (*checked_node.outputs.values(), *checked_node.inputs)]
    for column_name in node.field_roles:
        if column := next((schema.get(column_name) for schema in schemas if column_name in schema), None):
            yield Occurrence(column_name.span, column.symbol)
