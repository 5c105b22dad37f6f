"""Diagnostics for a body that reads or replaces a column of the caller that its input port does not declare."""

from collections.abc import Iterator, Mapping

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml import tree
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.compositions import rules
from clinker_engine.pipeline.compositions.signature import CompositionSignature
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.shapes import SpannedString


def reclassify_unknown_column(diagnostic: Diagnostic, signature: CompositionSignature, graph: NodeGraph) -> Diagnostic:
    """E169 if `diagnostic` reports an unknown column that reaches its node hidden; else `diagnostic` itself."""
    if not diagnostic.is_error or diagnostic.span.path != graph.scope.file or "column" not in diagnostic.message:
        return diagnostic
    name = diagnostic.span.text
    for checked_node in graph.checked_nodes:
        if diagnostic not in checked_node.diagnostics:
            continue
        for column in (edge.schema.get(name) for edge in checked_node.inputs):
            if column and column.undeclared_port_depth and (port_name := _find_entry_port(column, signature, graph)):
                message = f"The caller has the column `{name}`, but the port `{port_name}` does not declare it."
                fixes = _create_declaration_fixes(signature, port_name, column)
                return rules.UNDECLARED_COLUMN.create_diagnostic(diagnostic.span, message, *fixes)
    return diagnostic


def check_replaced_columns(
    use_path: SpannedString, signature: CompositionSignature, graph: NodeGraph, output_ports: Mapping[str, Port]
) -> Iterator[Diagnostic]:
    """W101, at the call's `use`, for each undeclared column whose name an output gives to a column of the body."""
    replaced_columns: dict[tuple[SpannedString, str], Column] = {}
    for output_port in output_ports.values():
        if not (output_edge := graph.get_edge(output_port)):
            continue
        input_columns = [
            (port_name, column)
            for port_name in signature.inputs
            if output_port.node in graph.find_downstream_names(port_name)
            for column in graph.edge_by_input_port[port_name].schema
        ]
        declared_names = {column.name for _, column in input_columns if not column.undeclared_port_depth}
        for port_name, column in input_columns:
            output_column = output_edge.schema.get(column.name)
            # A column that an enclosing composition also hides is reported at the call of that one.
            if (
                output_column
                and not output_column.undeclared_port_depth
                and column.undeclared_port_depth == 1
                and column.name not in declared_names
            ):
                replaced_columns[port_name, column.name] = column
    for (port_name, name), column in replaced_columns.items():
        message = f"The composition replaces the column `{name}`, which its port `{port_name}` does not declare."
        yield rules.REPLACED_COLUMN.create_diagnostic(
            use_path.span, message, *_create_declaration_fixes(signature, port_name, column)
        )


def _find_entry_port(column: Column, signature: CompositionSignature, graph: NodeGraph) -> SpannedString | None:
    """The input port through which the hidden `column` entered the body."""
    for port_name in signature.inputs:
        input_column = graph.edge_by_input_port[port_name].schema.get(column.name)
        if input_column and input_column.undeclared_port_depth and input_column.symbol == column.symbol:
            return port_name
    return None


def _create_declaration_fixes(signature: CompositionSignature, port_name: SpannedString, column: Column) -> list[Fix]:
    """The fix that adds `column` to the port's `schema`, if its type is known and the YAML has a position for it."""
    if column.type.kind is Kind.UNKNOWN:
        return []
    name = tree.quote_unless_safe(column.name, in_flow=True)
    type_text = f"{{ nullable: {column.type.kind.value} }}" if column.type.nullable else column.type.kind.value
    edit = _create_schema_item_edit(signature.inputs[port_name].yaml, f"{{ name: {name}, type: {type_text} }}")
    return [Fix(f"Declare `{column.name}` on the port `{port_name}`", (edit,))] if edit else []


def _create_schema_item_edit(port_mapping: tree.YamlMapping, item_text: str) -> Edit | None:
    schema_node = port_mapping.get("schema")
    if isinstance(schema_node, tree.YamlSequence):
        if not schema_node.items:
            return Edit(schema_node.span, f"[{item_text}]")
        last_item_span = schema_node.items[-1].span
        if schema_node.is_flow:
            return _create_insertion_edit(last_item_span, last_item_span.end, f", {item_text}")
        file = last_item_span.file
        line_end = last_item_span.end + len(file.text[last_item_span.end :].partition("\n")[0].removesuffix("\r"))
        indentation = " " * file.get_position(file.text.rindex("-", 0, last_item_span.start)).column
        return _create_insertion_edit(last_item_span, line_end, f"{file.newline}{indentation}- {item_text}")
    if schema_node is not None:
        return None
    if not port_mapping.entries:
        return Edit(port_mapping.span, f"{{ schema: [{item_text}] }}") if port_mapping.is_flow else None
    first_key_span = next(iter(port_mapping.entries.values())).key.span
    separator = (
        ", "
        if port_mapping.is_flow
        else first_key_span.file.newline + " " * first_key_span.file.get_position(first_key_span.start).column
    )
    return _create_insertion_edit(first_key_span, first_key_span.start, f"schema: [{item_text}]{separator}")


def _create_insertion_edit(anchor_span: Span, offset: int, text: str) -> Edit:
    """An insertion at `offset`, counted from the start of the file that `anchor_span` is in."""
    relative_offset = offset - anchor_span.region.offset
    return Edit(Span(anchor_span.region, relative_offset, relative_offset), text)
