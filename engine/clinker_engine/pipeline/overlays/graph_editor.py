"""Applies the layers' operations and source patches to a pipeline's nodes."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from clinker_engine.base.diagnostics import Rule, format_names
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions.call import CompositionNode
from clinker_engine.pipeline.endpoints.schemas import get_column_symbol
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.overlays import differences, rules
from clinker_engine.pipeline.overlays.changed_endpoints import check_changed_endpoints
from clinker_engine.pipeline.overlays.context import OverlayContext, split_member_path
from clinker_engine.pipeline.overlays.file_shapes import OverlayLayer, StructuralLayer, TargetOverlay
from clinker_engine.pipeline.overlays.operations import (
    AddOperation,
    BypassOperation,
    PatchSchemaOperation,
    RemoveOperation,
    ReplaceOperation,
    SetOperation,
)
from clinker_engine.pipeline.overlays.patches import SourcePatch
from clinker_engine.pipeline.overlays.patching import inline_schema_file, patch_source
from clinker_engine.pipeline.overlays.rewiring import rewire_node
from clinker_engine.shapes import Record, SpannedString


class GraphEditor:
    """`nodes` are the pipeline's nodes, with the changes that have been applied so far."""

    def __init__(self, workspace: Workspace, graph: NodeGraph, context: OverlayContext) -> None:
        self.nodes = list(graph.nodes)
        self._workspace = workspace
        self._scope = graph.scope
        self._context = context
        self._base_node_names = {node.name for node in graph.nodes}
        self._allows_only_base_nodes = False
        self._base_nodes = graph.nodes
        self._removal_spans: dict[str, Span] = {}
        self._stale_port_span_by_call: dict[str, Span] = {}
        """The span of the operation after which upstream's ports are stale."""

    def apply_layers(self, layers: Sequence[OverlayLayer]) -> None:
        """Source patches come first, whatever their layer, so that operations see the patched sources."""
        for layer in layers:
            for name, patch in layer.sources.items() if isinstance(layer, TargetOverlay) else ():
                self._apply_source_patch(name, patch)
        for layer in layers:
            if isinstance(layer, StructuralLayer):
                self._apply_operations(layer)
        self._context.diagnostics += check_changed_endpoints(self._base_nodes, self.nodes, self._removal_spans)
        self._context.diagnostics += map(
            differences.REWIRED_PORT.create_diagnostic, self._stale_port_span_by_call.values()
        )

    def _apply_operations(self, layer: StructuralLayer) -> None:
        self._allows_only_base_nodes = isinstance(layer, TargetOverlay)
        for operation in layer.overrides:
            match operation:
                case AddOperation():
                    self._apply_add(operation)
                case RemoveOperation():
                    self._apply_remove(operation)
                case BypassOperation():
                    self._apply_bypass(operation)
                case ReplaceOperation():
                    self._apply_replace(operation)
                case SetOperation():
                    self._apply_set(operation)
                case PatchSchemaOperation():
                    patch = SourcePatch().replace(schema=operation.schema)
                    patch.yaml = operation.yaml
                    patch.diagnostic_span = operation.diagnostic_span
                    patch.has_errors = operation.has_errors
                    self._apply_source_patch(operation.target, patch)
        self._allows_only_base_nodes = False

    def resolve_node(self, name: SpannedString, rule: Rule = rules.FAILED_OPERATION) -> NodeRecord | None:
        node = next((node for node in self.nodes if node.name == name), None)
        if node or name in self._base_node_names:
            self._add_node_reference(name)
        if node and self._allows_only_base_nodes and name not in self._base_node_names:
            self._context.report_diagnostic(
                rule, name.span, f"`{name}` is added by an overlay, so a channel's target file cannot refer to it."
            )
        elif not node and name in self._base_node_names:
            self._context.report_diagnostic(rule, name.span, f"`{name}` is already removed.")
        elif not node and name.has_explicit_value and not self._context.has_unevaluated_selector:
            names = (node.name for node in self.nodes)
            self._context.diagnostics.append(
                rule.diagnose_unknown_name(name.span, f"No node is named `{name}`.", name, names)
            )
        return node

    def replace_node(self, old_node: NodeRecord, new_node: NodeRecord, causing_value: SpannedString) -> None:
        self.nodes[self.nodes.index(old_node)] = new_node
        self._context.node_changes.append((new_node.name, causing_value.span))

    def _apply_add(self, operation: AddOperation) -> None:
        node = operation.node or _create_call_node(operation)
        anchor_name = operation.after or operation.before or operation.input
        anchor_node = (
            self.resolve_node(split_member_path(anchor_name)[0] if operation.input else anchor_name)
            if anchor_name
            else None
        )
        for input_reference in node.input_names if anchor_name and operation.node else ():
            self._add_node_reference(split_member_path(input_reference)[0])
        if any(other_node.name == node.name for other_node in self.nodes):
            self._report_error(node.name, f"Another node is already named `{node.name}`.")
        elif not node.name or (anchor_name and not anchor_node):
            return
        elif anchor_name and anchor_node:
            self._splice_node(operation, node, anchor_name, anchor_node)
        else:
            self.nodes.append(node)

    def _splice_node(
        self, operation: AddOperation, node: NodeRecord, anchor_name: SpannedString, anchor_node: NodeRecord
    ) -> None:
        new_input = self._require_single_input(anchor_node, anchor_name) if operation.before else anchor_name
        if new_input is None or (declared_input := self._require_single_input(node, node.name)) is None:
            return
        insertion_index = self.nodes.index(anchor_node) + (not operation.before)
        for consumer in [anchor_node] if operation.before else list(self.nodes) if operation.after else ():
            if new_input in consumer.input_names:
                self.replace_node(consumer, rewire_node(consumer, [new_input], node.name), operation.op)
        self.nodes.insert(insertion_index, rewire_node(node, [declared_input], new_input))
        if isinstance(node, CompositionNode) and declared_input != new_input and declared_input in node.inputs.values():
            self._stale_port_span_by_call[node.name] = anchor_name.span
        self._context.node_changes.append((node.name, node.name.span))

    def _apply_remove(self, operation: RemoveOperation) -> None:
        if (node := self.resolve_node(operation.target)) is None:
            return
        self._delete_node(node, operation.target)
        for rewire_key, new_input in operation.rewire.items():
            name, field = split_member_path(rewire_key)
            if field != "input":
                self._report_error(rewire_key, f"A `rewire` key must have the form `{name}.input`.")
            elif (consumer := self.resolve_node(name)) and new_input:
                self._rewire_consumer(
                    consumer,
                    _find_input_references(consumer, node) or consumer.input_names[:1],
                    new_input,
                    operation.target,
                )
        if (
            remaining_consumer_names := [
                consumer.name for consumer in self.nodes if _find_input_references(consumer, node)
            ]
        ) and self._context.is_valid:
            hint = f"Give each a new input: `rewire: {{ {remaining_consumer_names[0]}.input: ... }}`."
            self._report_error(
                operation.target, f"`{node.name}` is still read by {format_names(remaining_consumer_names)}. {hint}"
            )

    def _apply_bypass(self, operation: BypassOperation) -> None:
        target_name = operation.target
        if (node := self.resolve_node(target_name)) is None or (
            new_input := self._require_single_input(node, target_name)
        ) is None:
            return
        consumers = [consumer for consumer in self.nodes if _find_input_references(consumer, node)]
        if len(consumers) == 1:
            self._delete_node(node, target_name)
            self._rewire_consumer(consumers[0], _find_input_references(consumers[0], node), new_input, target_name)
        else:
            self._report_error(
                target_name,
                f"`{target_name}` has {len(consumers)} downstream nodes, not one. Use `remove` with `rewire`.",
            )

    def _rewire_consumer(
        self,
        consumer: NodeRecord,
        old_inputs: Sequence[SpannedString],
        new_input: SpannedString,
        causing_value: SpannedString,
    ) -> None:
        self._require_single_input(consumer, causing_value)
        self.replace_node(consumer, rewire_node(consumer, old_inputs, new_input), causing_value)
        if isinstance(consumer, CompositionNode) and any(
            input_reference in old_inputs and input_reference != new_input
            for input_reference in consumer.inputs.values()
        ):
            self._stale_port_span_by_call[consumer.name] = causing_value.span

    def _delete_node(self, node: NodeRecord, causing_value: SpannedString) -> None:
        self.nodes.remove(node)
        self._record_removal(node, causing_value)

    def _record_removal(self, node: NodeRecord, causing_value: SpannedString) -> None:
        self._removal_spans[node.name] = causing_value.span
        self._stale_port_span_by_call.pop(node.name, None)

    def _apply_replace(self, operation: ReplaceOperation) -> None:
        new_node = operation.node
        if (old_node := self.resolve_node(operation.target)) is None or not new_node.name:
            return
        if new_node.name != old_node.name:
            self._report_error(new_node.name, f"The new node must keep the name `{old_node.name}`.")
            return
        self.replace_node(old_node, new_node, operation.target)
        self._record_removal(old_node, operation.target)

    def _apply_set(self, operation: SetOperation) -> None:
        if (node := self.resolve_node(operation.target)) is None or operation.has_errors:
            return
        config = getattr(node, "config", None)
        if isinstance(config, Record) and "cxl" in config.keys:
            self.replace_node(node, node.replace(config=config.replace(cxl=operation.value)), operation.target)
        else:
            self._report_error(operation.target, f"A `{node.type}` node has no `config.cxl`.")

    def _apply_source_patch(self, source_reference: SpannedString, patch: SourcePatch) -> None:
        node_name, body_source_name = split_member_path(source_reference)
        node = self.resolve_node(node_name, rules.UNKNOWN_SOURCE)
        if isinstance(node, SourceNode) and not body_source_name:
            source = inline_schema_file(self._workspace, self._scope, node) if patch.changes_schema else node
            self._context.occurrences += _get_column_occurrences(self._scope.file, source, patch)
            causing_value = next(iter(patch.schema)) if len(patch.schema) == 1 else node_name
            self.replace_node(node, patch_source(source, patch, self._context.diagnostics), causing_value)
        elif isinstance(node, CompositionNode) and body_source_name:
            self.replace_node(
                node,
                node.replace(body_edits=(*node.body_edits, partial(_patch_body_source, body_source_name, patch))),
                source_reference,
            )
        elif node:
            self._context.report_diagnostic(
                rules.UNKNOWN_SOURCE,
                node_name.span,
                f"`{node_name}` is not a {'composition call' if body_source_name else 'source'}.",
            )

    def _require_single_input(self, node: NodeRecord, causing_value: SpannedString) -> SpannedString | None:
        if isinstance(node, CompositionNode):
            if node.input is not None:
                return node.input
        elif len(node.input_names) == 1 and node.type != "merge":
            return node.input_names[0]
        self._report_error(
            causing_value, f"This operation needs a node with a single `input` key, which `{node.name}` does not have."
        )
        return None

    def _add_node_reference(self, name: SpannedString) -> None:
        self._context.add_reference(name, Symbol(SymbolKind.NODE, str(name), str(self._scope.file)))

    def _report_error(self, invalid_value: SpannedString, message: str) -> None:
        self._context.report_diagnostic(rules.FAILED_OPERATION, invalid_value.span, message)


def _create_call_node(operation: AddOperation) -> NodeRecord:
    if operation.composition is None or not operation.alias:
        return NodeRecord()
    return CompositionNode().replace(
        type=SpannedString("composition"),
        name=operation.alias,
        input=operation.alias,
        use=operation.composition,
        config=operation.config,
        input_feeds_first_port=True,
        yaml=operation.yaml,
        diagnostic_span=operation.diagnostic_span,
    )


def _find_input_references(consumer: NodeRecord, node: NodeRecord) -> list[SpannedString]:
    return [
        input_reference
        for input_reference, port in zip(consumer.input_names, consumer.input_ports, strict=True)
        if port.node == node.name
    ]


def _get_column_occurrences(file: Path, node: SourceNode, patch: SourcePatch) -> list[Occurrence]:
    schema = node.config.schema
    column_by_name = {column.name: column for column in schema} if isinstance(schema, tuple) else {}
    changed_names = (name for name in patch.schema if name in column_by_name)
    return [
        Occurrence(name.span, get_column_symbol(column_by_name[name], file, node.name), Role.WRITE)
        for name in changed_names
    ]


def _patch_body_source(
    source_name: SpannedString, patch: SourcePatch, checked_node: CheckedNode, body_nodes: Sequence[NodeRecord]
) -> list[NodeRecord]:
    source_by_name = {node.name: node for node in body_nodes if isinstance(node, SourceNode)}
    if (source := source_by_name.get(source_name)) is None:
        message = f"The composition has no source named `{source_name}`."
        checked_node.diagnostics.append(
            rules.UNKNOWN_SOURCE.diagnose_unknown_name(source_name.span, message, source_name, source_by_name)
        )
        return list(body_nodes)
    checked_node.occurrences.append(
        Occurrence(source_name.span, Symbol(SymbolKind.NODE, str(source_name), str(source.name.span.path)))
    )
    scope = checked_node.scope._replace(file=source.name.span.path)
    inlined_source = inline_schema_file(checked_node.workspace, scope, source) if patch.changes_schema else source
    return [
        patch_source(inlined_source, patch, checked_node.diagnostics) if node is source else node for node in body_nodes
    ]
