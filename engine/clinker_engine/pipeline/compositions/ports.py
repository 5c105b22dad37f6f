"""Binds the input ports of a composition to the caller's nodes, and checks their columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.symbols import Occurrence, Symbol, SymbolKind
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.types import UNTYPED_KINDS, Kind, Type, make_nullable
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions import rules
from clinker_engine.pipeline.compositions.bindings import report_undeclared_names
from clinker_engine.pipeline.compositions.body import create_port_edge
from clinker_engine.pipeline.compositions.call import CompositionNode
from clinker_engine.pipeline.compositions.signature import CompositionSignature
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.shapes import SpannedString


class BoundPorts(NamedTuple):
    """Each mapping is keyed by port name. The two edges of a port differ only in their column types."""

    edges_with_port_types: dict[str, EdgeInfo]
    edges_with_caller_types: dict[str, EdgeInfo]
    input_index_by_port: dict[str, int]
    """For each bound port, the index of its node in the call's `input_names`."""


def bind_ports(
    checked_node: CheckedNode,
    call: CompositionNode,
    composition_path: Path,
    signature: CompositionSignature,
    body_nodes: Sequence[NodeRecord],
) -> BoundPorts:
    """`body_nodes` are the nodes of the file at `composition_path`. Diagnostics are added to `checked_node`."""
    ports = signature.inputs
    first_binding_index = len(call.input_names) - len(call.inputs)
    input_index_by_port = {
        str(name): index for index, name in enumerate(call.inputs, first_binding_index) if name in ports
    }
    if call.input_feeds_first_port and ports:
        input_index_by_port[str(next(iter(ports)))] = 0
    suggested_names = report_undeclared_names(checked_node, call.inputs, ports, "input port")
    checked_node.occurrences += (
        Occurrence(name.span, Symbol(SymbolKind.PORT, str(name), str(composition_path)))
        for name in call.inputs
        if name in ports
    )

    bound_ports = BoundPorts({}, {}, input_index_by_port)
    for name, port in ports.items():
        edge_with_port_types = edge_with_caller_types = create_port_edge(composition_path, name, port)
        if (index := input_index_by_port.get(name)) is not None:
            edge_with_port_types, edge_with_caller_types = _bind_port(
                checked_node, name, edge_with_port_types.schema, call.input_names[index], checked_node.inputs[index]
            )
        elif (
            name not in suggested_names
            and not call.has_errors
            and (reason := _explain_required_port(name, signature, body_nodes))
        ):
            message = f"The port `{name}` needs a node under `inputs`, because {reason}."
            checked_node.diagnostics.append(
                rules.MISSING_BINDING.create_diagnostic(call.get_key_span("inputs"), message)
            )
        bound_ports.edges_with_port_types[str(name)], bound_ports.edges_with_caller_types[str(name)] = (
            edge_with_port_types,
            edge_with_caller_types,
        )

    if (
        not checked_node.diagnostics
        and not call.has_errors
        and (diagnostic := _check_input_key(call, signature, input_index_by_port))
    ):
        checked_node.diagnostics.append(diagnostic)
    return bound_ports


def _explain_required_port(
    port_name: SpannedString, signature: CompositionSignature, body_nodes: Sequence[NodeRecord]
) -> str | None:
    """Why a call must bind the port, or None if it need not."""
    if signature.inputs[port_name].required:
        return "it is `required`"
    if any(node.name == port_name for node in body_nodes):
        return None  # The name refers to that node.
    reasons = (
        *(f"`{node.name}` reads it" for node in body_nodes if port_name in node.input_names),
        *(f"the output `{name}` names it" for name, output in signature.outputs.items() if output.ref == port_name),
    )
    return reasons[0] if reasons else None


def _check_input_key(
    call: CompositionNode, signature: CompositionSignature, input_index_by_port: dict[str, int]
) -> Diagnostic | None:
    if call.input is None:
        return None
    if not signature.inputs:
        return rules.INVALID_BINDING.create_diagnostic(
            call.input.span, "The composition has no input port. Remove `input`."
        )
    unbound_names = [name for name in signature.inputs if name not in input_index_by_port]
    if unbound_names and all(call.input_names[index] != call.input for index in input_index_by_port.values()):
        binding_example = f"`inputs: {{ {unbound_names[0]}: {call.input} }}`"
        return rules.UNBOUND_INPUT.create_diagnostic(
            call.input.span, f"The rows of `{call.input}` reach no port. Bind one: {binding_example}."
        )
    return None


def _bind_port(
    checked_node: CheckedNode, port_name: str, port_schema: Schema, input_reference: SpannedString, edge: EdgeInfo
) -> tuple[EdgeInfo, EdgeInfo]:
    """`edge` as the body sees it, with the port's types and with the caller's. Undeclared columns are hidden."""
    is_incomplete = edge.schema.is_incomplete
    errors = [] if is_incomplete else list(_check_columns(port_name, port_schema, input_reference, edge.schema))
    checked_node.diagnostics += errors
    if "." in input_reference and not is_incomplete:
        message = "A port cannot be bound to a branch. Put a transform between the two."
        checked_node.diagnostics.append(rules.PORT_MISMATCH.create_diagnostic(input_reference.span, message))

    columns_with_port_types: list[Column] = []
    columns_with_caller_types: list[Column] = []
    for column in edge.schema:
        port_column = None if column.undeclared_port_depth else port_schema.get(column.name)
        if port_column:
            checked_node.equivalent_symbols.setdefault(column.symbol, {column.symbol}).add(port_column.symbol)
        else:
            column = column._replace(undeclared_port_depth=column.undeclared_port_depth + 1)
        columns_with_caller_types.append(column)
        has_port_type = port_column and port_column.type.kind is not Kind.ANY
        columns_with_port_types.append(
            column._replace(type=port_column.type) if port_column and has_port_type else column
        )

    def create_edge(columns: list[Column]) -> EdgeInfo:
        # After an error, the port's own columns keep the body from reporting it again.
        schema = Schema(columns).with_columns(
            port_schema if errors or is_incomplete else (), is_incomplete=is_incomplete
        )
        return edge._replace(schema=schema, variables_by_joined_input=())

    return create_edge(columns_with_port_types), create_edge(columns_with_caller_types)


def _check_columns(
    port_name: str, port_schema: Schema, input_reference: SpannedString, caller_schema: Schema
) -> Iterator[Diagnostic]:
    for expected_column in port_schema:
        column = caller_schema.get(expected_column.name)
        requirement = f"The port `{port_name}` needs the column `{expected_column.name}`"
        if column is None:
            yield rules.PORT_MISMATCH.create_diagnostic(
                input_reference.span, f"{requirement}, which `{input_reference}` lacks."
            )
        elif column.undeclared_port_depth:
            message = f"{requirement}, which this composition's own input port does not declare."
            yield rules.UNDECLARED_COLUMN.create_diagnostic(input_reference.span, message)
        elif not _is_assignable(column.type, expected_column.type):
            message = f"{requirement} as `{expected_column.type}`, but `{input_reference}` has `{column.type}`."
            yield rules.PORT_MISMATCH.create_diagnostic(input_reference.span, message)


def _is_assignable(actual_type: Type, declared_type: Type) -> bool:
    return (
        declared_type.kind in UNTYPED_KINDS
        or actual_type.kind is Kind.UNKNOWN
        or declared_type in (actual_type, make_nullable(actual_type))
    )
