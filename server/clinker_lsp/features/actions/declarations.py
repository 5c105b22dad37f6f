"""Quick fixes that add a missing column to a schema, or a missing key to a mapping."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.yaml.edits import YamlValue, add_entries, add_items
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, get_diagnostic_span
from clinker_engine.cxl.checker.columns import NonIdentifierColumn, UnknownColumn
from clinker_engine.cxl.rules import UNKNOWN_NAME
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.endpoints.endpoint import Endpoint
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.shapes import (
    BOOLEAN,
    AnyValue,
    ChoiceShape,
    CodeShape,
    Either,
    IntegerShape,
    ListOf,
    MapOf,
    ReferenceKind,
    Shape,
    Struct,
    TextShape,
    Variant,
)
from clinker_engine.shapes.records import MissingKey
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.actions.type_inference import infer_kind_from_usage
from clinker_lsp.features.edits.cxl import has_environment_placeholder
from clinker_lsp.features.rename import rename_symbol
from clinker_lsp.features.yaml_sites import get_yaml_path

_PROJECTING_NODE_TYPES = ("aggregate", "combine", "composition")
_TYPE_NAME_BY_PYTHON_TYPE: dict[type, str] = {bool: "bool", int: "int", float: "float"}


def offer_column_declaration(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    checked_node, payload = context.checked_node, diagnostic.payload
    if isinstance(payload, UnknownColumn):
        column_name, sibling_column_symbol = payload
    elif diagnostic.rule is UNKNOWN_NAME and context.program is None and not has_environment_placeholder(context.span):
        column_name, sibling_column_symbol = context.span.text, None
    else:
        return
    if checked_node is None:
        return
    candidate_ports = [
        port
        for port, edge in zip(checked_node.node.input_ports, checked_node.inputs, strict=True)
        if (
            sibling_column_symbol in (column.symbol for column in edge.schema)
            if sibling_column_symbol
            else not edge.schema.columns
        )
    ] or list(checked_node.node.input_ports)
    schema_by_source = _find_source_schemas(
        context, candidate_ports[0] if candidate_ports else Port(checked_node.node.name)
    )
    schema_sequences = list(
        dict.fromkeys(schema for schema in schema_by_source.values() if isinstance(schema, YamlSequence))
    )
    if schema_sequences and all(isinstance(schema, YamlSequence) for schema in schema_by_source.values()):
        column_entry: YamlValue = {"name": column_name, "type": infer_kind_from_usage(context).value}
        title = f"Add `{column_name}` to the schema of {format_names(schema_by_source)}"
        yield create_edit_action(
            title, ActionKind.FIX, lambda: [add_items(schema, [column_entry]) for schema in schema_sequences]
        )


def offer_column_alias(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    """Renames a column that CXL cannot spell, which adds its `source_name`."""
    if isinstance(diagnostic.payload, NonIdentifierColumn):
        symbol, new_name = diagnostic.payload
        build_change = partial(rename_symbol, context.project, context.analysis, symbol, new_name)
        title = f"Read `{symbol.name}` as `{new_name}`"
        yield CodeActionProposal(title, ActionKind.FIX, build_change, is_preferred=True)


def _find_source_schemas(context: ActionContext, port: Port) -> dict[str, YamlNode | None]:
    """The schema node of each source or input port whose columns all reach `port`. None if it cannot be extended."""
    graph = context.analysis.graph
    assert graph is not None
    schema_by_source: dict[str, YamlNode | None] = {}
    node_names = [port.node]
    for node_name in node_names:
        if (checked_node := graph.checked_node_by_name.get(node_name)) is None:
            node: YamlNode | None = context.root_mapping
            for key in ("_compose", "inputs", node_name, "schema"):
                node = node.get(key) if isinstance(node, YamlMapping) else None
            schema_by_source[node_name] = node
        elif isinstance(checked_node.node, SourceNode):
            schema_by_source[node_name] = (
                None if checked_node.node.config.type == "fixed_width" else _get_schema_yaml(context, checked_node)
            )
        elif checked_node.node.type in _PROJECTING_NODE_TYPES:
            schema_by_source[node_name] = None
        else:
            input_ports = (
                checked_node.node.input_ports
                if checked_node.node.type == "merge"
                else checked_node.node.input_ports[:1]
            )
            node_names += (input_port.node for input_port in input_ports if input_port.node not in node_names)
    return schema_by_source


def _get_schema_yaml(context: ActionContext, checked_node: CheckedNode) -> YamlNode | None:
    config = checked_node.node.yaml.get("config")
    inline_schema = config.get("schema") if isinstance(config, YamlMapping) else None
    columns = (
        checked_node.endpoint_or_callee.schema.columns if isinstance(checked_node.endpoint_or_callee, Endpoint) else ()
    )
    if (
        isinstance(inline_schema, YamlSequence)
        or not columns
        or columns[0].name.span.path in (checked_node.scope.file, Path())
    ):
        return inline_schema
    return context.project.workspace.get_document(columns[0].name.span.path, substitute_variables=False).root


def offer_missing_key(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    if isinstance(diagnostic.payload, MissingKey):
        mapping, key = diagnostic.payload
        if mapping.entries or mapping.is_flow:
            new_entry = {
                key.name: _infer_key_value(context, mapping, key.name)
                or _create_placeholder_value(context, key.name, key.shape)
            }
            yield create_edit_action(f"Add `{key.name}`", ActionKind.FIX, lambda: [add_entries(mapping, new_entry)])


def _infer_key_value(context: ActionContext, mapping: YamlMapping, key_name: str) -> str | None:
    """The value implied by the mapping's other keys: the variant that they match, or the type of their `default`."""
    document = context.analysis.document
    yaml_path = get_yaml_path(document, context.analysis.shape, get_diagnostic_span(mapping).start) if document else []
    shape = next((path_entry.shape for path_entry in yaml_path if path_entry.node is mapping), None)
    if isinstance(shape, Variant) and shape.tag_key == key_name:
        return min(shape.variant_by_tag, key=lambda tag: _count_key_mismatches(shape.variant_by_tag[tag], mapping))
    if key_name == "type" and isinstance(default := mapping.get("default"), YamlScalar):
        return _TYPE_NAME_BY_PYTHON_TYPE.get(type(default.value))
    return None


def _count_key_mismatches(shape: Shape[object] | None, node: YamlNode) -> int:
    """The number of unknown or missing keys, at any depth."""
    if not (shape and isinstance(node, YamlMapping)):
        return 0
    if not isinstance(struct := shape.resolve_alternative(node), Struct):
        return not isinstance(struct, MapOf | AnyValue)
    keys = struct.record_type.keys
    unknown_keys = node.entries.keys() - keys.keys()
    missing_keys = {name for name, key in keys.items() if key.is_required} - node.entries.keys()
    return len(unknown_keys | missing_keys) + sum(
        _count_key_mismatches(struct.get_child_shape(name), entry.value) for name, entry in node.entries.items()
    )


def _create_placeholder_value(context: ActionContext, key_name: str, shape: Shape[object]) -> YamlValue:
    """An initial value that is valid for `shape`."""
    node_name = str(context.checked_node.node.name) if context.checked_node else ""
    match shape:
        case Either():
            alternative_index = 1 if key_name == "schema" else 0
            return _create_placeholder_value(context, key_name, shape.alternatives[alternative_index])
        case ChoiceShape():
            return "string" if "string" in shape.choices else next(iter(shape.choices))
        case Struct():
            required_keys = (key for key in shape.record_type.keys.values() if key.is_required)
            return {key.name: _create_placeholder_value(context, key.name, key.shape) for key in required_keys}
        case ListOf():
            return []
        case MapOf():
            return {}
        case CodeShape():
            return "" if shape.has_statements else "true"
        case IntegerShape():
            return 1
        case TextShape(reference_kind=ReferenceKind.INPUT):
            return _get_previous_node_name(context)
    if shape is BOOLEAN:
        return False
    default_name = node_name or context.analysis.file.path.name.partition(".")[0]
    return {"name": default_name, "path": f"{default_name}.csv", "default": "other"}.get(key_name, "")


def _get_previous_node_name(context: ActionContext) -> str:
    nodes = context.analysis.graph.nodes if context.analysis.graph else ()
    preceding_nodes = [node for node in nodes if node.yaml.span.end <= context.span.start and not node.is_sink]
    return str(preceding_nodes[-1].name) if preceding_nodes else ""
