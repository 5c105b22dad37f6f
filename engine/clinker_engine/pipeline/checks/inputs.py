"""Checks node names and inputs, and sorts nodes in dependency order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from clinker_engine.base.diagnostics import Diagnostic, Fix, Note, Rule, format_names
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import MAIN_PORT
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.nodes.route import RouteNode
from clinker_engine.shapes import SpannedString


def index_nodes_by_name(nodes: Sequence[NodeRecord], diagnostics: list[Diagnostic]) -> dict[str, NodeRecord]:
    """Map each name to the first node that has it, and report duplicate and dotted names."""
    nodes_by_name: dict[str, NodeRecord] = {node.name: node for node in reversed(nodes)}
    if len(nodes_by_name) < len(nodes):
        for node in nodes:
            if node.name and (first_node := nodes_by_name[node.name]) is not node:
                note = Note(first_node.name.span, "It is first used here.")
                message = f"Another node is already named `{node.name}`."
                diagnostics.append(rules.DUPLICATE_NODE_NAME.create_diagnostic(node.name.span, message, notes=(note,)))
    nodes_by_name.pop("", None)
    for name in (name for name in nodes_by_name if "." in name):
        message = "A node name cannot contain a dot, because a dot separates a node from its port."
        fixes = _iter_dotted_name_fixes(nodes_by_name[name].name, nodes_by_name)
        diagnostics.append(rules.DOTTED_NODE_NAME.create_diagnostic(nodes_by_name[name].name.span, message, *fixes))
    return nodes_by_name


def _iter_dotted_name_fixes(node_name: SpannedString, nodes_by_name: Mapping[str, NodeRecord]) -> Iterator[Fix]:
    """Rename the node and the inputs that read it, unless another node has the new name."""
    fixed_name = node_name.replace(".", "_")
    if fixed_name in nodes_by_name:
        return
    input_edits = (
        input_name.create_replacement(fixed_name + input_name.removeprefix(node_name))
        for node in nodes_by_name.values()
        for input_name in node.input_names
        # The node `a.b` may itself read the port `a.b`.
        if node.name != node_name
        and node_name == (input_name if input_name in nodes_by_name else input_name.rpartition(".")[0])
    )
    # Inputs that are aliases of one scalar give equal edits.
    yield Fix(
        f"Change to `{fixed_name}`", tuple(dict.fromkeys((node_name.create_replacement(fixed_name), *input_edits)))
    )


def bind_implicit_branches(nodes: Sequence[NodeRecord]) -> Sequence[NodeRecord]:
    """The nodes, where one that is named like a branch and reads its route by the bare name reads that branch."""
    route_names_by_branch: dict[str, list[str]] = {}
    for route in [node for node in nodes if type(node) is RouteNode]:
        for branch in (*route.config.conditions, route.config.default):
            route_names_by_branch.setdefault(branch, []).append(route.name)
    if not route_names_by_branch:
        return nodes
    return [
        node.bind_branches(route_names) if (route_names := route_names_by_branch.get(node.name)) else node
        for node in nodes
    ]


def sort_by_dependencies(
    nodes: Sequence[NodeRecord], nodes_by_name: Mapping[str, NodeRecord], diagnostics: list[Diagnostic]
) -> Iterable[NodeRecord]:
    """Sort `nodes` topologically, in the file's order where possible. A cycle is reported and broken at one edge."""
    visited_nodes: dict[NodeRecord | None, None] = {None: None}
    for node in nodes:
        for name, _ in node.input_ports:
            if nodes_by_name.get(name) not in visited_nodes:
                _visit_dependencies(node, nodes_by_name, visited_nodes, diagnostics)
                break
        else:
            visited_nodes[node] = None
    return [node for node in visited_nodes if node is not None]


def _visit_dependencies(
    start_node: NodeRecord,
    nodes_by_name: Mapping[str, NodeRecord],
    visited_nodes: dict[NodeRecord | None, None],
    diagnostics: list[Diagnostic],
) -> None:
    pending_inputs_by_node = {} if start_node in visited_nodes else {start_node: iter(start_node.input_names)}
    while pending_inputs_by_node:
        node = next(reversed(pending_inputs_by_node))
        input_name = next(pending_inputs_by_node[node], None)
        if input_name is None:
            visited_nodes[pending_inputs_by_node.popitem()[0]] = None
        elif (dependency := nodes_by_name.get(input_name.partition(".")[0])) is node:
            diagnostics.append(
                rules.READS_ITSELF.create_diagnostic(input_name.span, f"`{node.name}` cannot read itself.")
            )
        elif dependency in pending_inputs_by_node:
            path_nodes = list(pending_inputs_by_node)
            cycle_text = " → ".join(
                cycle_node.name for cycle_node in (dependency, *reversed(path_nodes[path_nodes.index(dependency) :]))
            )
            diagnostics.append(
                rules.NODE_CYCLE.create_diagnostic(input_name.span, f"These nodes form a cycle: {cycle_text}.")
            )
        elif dependency and dependency not in visited_nodes:
            pending_inputs_by_node[dependency] = iter(dependency.input_names)


def diagnose_unknown_node(
    input_name: SpannedString,
    consumer: NodeRecord,
    nodes: Sequence[NodeRecord],
    composition_input_names: Iterable[str],
    rule: Rule,
) -> Iterator[Diagnostic]:
    if not all(node.name.has_explicit_value for node in nodes):
        return  # The input may refer to a node whose missing name is already reported.
    name = input_name.partition(".")[0]
    candidate_names = [
        *composition_input_names,
        *(node.name for node in nodes if node is not consumer and not node.is_sink),
    ]
    yield rule.diagnose_unknown_name(
        input_name.scalar.get_span(0, len(name)) if name else input_name.span,
        f"No node is named `{name}`.",
        name,
        candidate_names,
        create_edit=lambda suggestion: input_name.scalar.create_edit(0, len(name), suggestion),
    )


def diagnose_unknown_port(input_name: SpannedString, checked_producer: CheckedNode) -> Diagnostic:
    producer_name, _, port = input_name.partition(".")
    port_names = [port_name for port_name in checked_producer.outputs if port_name != MAIN_PORT]
    if not checked_producer.outputs and not checked_producer.node.is_sink:
        return rules.UNKNOWN_BRANCH.create_diagnostic(
            input_name.span, f"`{producer_name}` has no output, because its composition declares no `outputs`."
        )
    if not checked_producer.outputs:
        return rules.READS_SINK.create_diagnostic(
            input_name.span, f"`{producer_name}` is a sink and has no output. Read its input instead."
        )
    if port_names and not port:
        fixes = (
            Fix(f"Read `{producer_name}.{port_name}`", (input_name.create_replacement(f"{producer_name}.{port_name}"),))
            for port_name in port_names
        )
        noun = "branches" if checked_producer.node.type == "route" else "outputs"
        port_list_text = format_names(f"{producer_name}.{port_name}" for port_name in port_names)
        message = f"`{producer_name}` must be read through one of its {noun}: {port_list_text}."
        return rules.READ_WITHOUT_BRANCH.create_diagnostic(input_name.span, message, *fixes)
    span = input_name.scalar.get_span(len(producer_name) + bool(port), len(input_name))
    if not port_names:
        fix = Fix(f"Read `{producer_name}`", (input_name.create_replacement(producer_name),))
        return rules.UNKNOWN_BRANCH.create_diagnostic(
            span, f"`{producer_name}` has no branches. Use its name without a suffix.", fix
        )
    message_prefix = (
        f"`{producer_name}` has no {'branch' if checked_producer.node.type == 'route' else 'port'} named `{port}`."
    )
    return rules.UNKNOWN_BRANCH.diagnose_unknown_name(
        span,
        message_prefix,
        port,
        port_names,
        create_edit=lambda suggestion: input_name.create_replacement(f"{producer_name}.{suggestion}"),
    )
