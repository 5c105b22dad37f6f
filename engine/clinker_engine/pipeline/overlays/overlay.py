"""Checks a pipeline under a channel and its groups."""

from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.base.symbols import Occurrence
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.analysis import CheckedPipeline, check_pipeline
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.catalog.workspace_portability import find_imported_module_paths
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.overlays import differences, rules
from clinker_engine.pipeline.overlays.context import OverlayContext
from clinker_engine.pipeline.overlays.file_shapes import OverlayLayer, TargetOverlay
from clinker_engine.pipeline.overlays.graph_editor import GraphEditor
from clinker_engine.pipeline.overlays.layers import LayerStack, select_layers
from clinker_engine.pipeline.overlays.selection import OverlaySelection
from clinker_engine.pipeline.overlays.values import OverlayValues, rebind_resources, resolve_values
from clinker_engine.pipeline.plan import ExecutionPlan, build_plan


class OverlaidPipeline(NamedTuple):
    workspace: Workspace
    base_pipeline: CheckedPipeline
    effective_pipeline: CheckedPipeline
    layer_stack: LayerStack
    values: OverlayValues
    context: OverlayContext

    def iter_occurrences(self) -> Iterator[Occurrence]:
        yield from self.base_pipeline.iter_occurrences()
        yield from self.effective_pipeline.iter_occurrences()
        yield from self.context.occurrences

    def make_plan(self) -> ExecutionPlan:
        return self.values.apply_to_plan(
            build_plan(self.workspace, self.effective_pipeline), self.layer_stack.channel_name
        )


def apply_overlays(
    workspace: Workspace, base_pipeline: CheckedPipeline, selection: OverlaySelection
) -> OverlaidPipeline:
    """Apply `selection`. The result's `context` has all diagnostics, each in the layer that causes it."""
    context = OverlayContext()
    layer_stack = select_layers(workspace, base_pipeline, selection, context)
    effective_pipeline = _apply_structural_changes(workspace, base_pipeline, layer_stack.layers, selection, context)
    # If a layer could not be fully applied, further errors would only be consequences of that.
    is_fully_applied = context.is_valid and not context.has_unevaluated_selector
    values = resolve_values(layer_stack.layers, effective_pipeline.graph, context)
    if effective_pipeline is not base_pipeline:
        _check_added_composition_calls(layer_stack.layers, base_pipeline.graph, effective_pipeline.graph, context)
        _check_added_imports(base_pipeline.graph, effective_pipeline.graph, context)

    @cache
    def get_diagnostic_keys_after_layers(layer_count: int) -> set[Hashable]:
        partial_pipeline = _apply_structural_changes(
            workspace, base_pipeline, layer_stack.layers[:layer_count], (selection, layer_count), OverlayContext()
        )
        return set(map(_get_rule_and_location, partial_pipeline.diagnostics))

    for diagnostic in effective_pipeline.diagnostics:
        layer_counts = reversed(range(len(layer_stack.layers))) if diagnostic.is_error else ()
        causing_layer = next(
            (
                layer_stack.layers[layer_count]
                for layer_count in layer_counts
                if _get_rule_and_location(diagnostic) not in get_diagnostic_keys_after_layers(layer_count)
            ),
            None,
        )
        if causing_layer is None or causing_layer.diagnostic_span.file is diagnostic.span.file:
            context.diagnostics.append(diagnostic)
        elif is_fully_applied:
            context.diagnostics.append(
                _attribute_error_to_layer(diagnostic, causing_layer, effective_pipeline.graph, context)
            )
    return OverlaidPipeline(workspace, base_pipeline, effective_pipeline, layer_stack, values, context)


def _get_rule_and_location(diagnostic: Diagnostic) -> Hashable:
    return diagnostic.rule, diagnostic.span.file, diagnostic.span.start, diagnostic.span.end


def _apply_structural_changes(
    workspace: Workspace,
    base_pipeline: CheckedPipeline,
    layers: list[OverlayLayer],
    cache_variant: Hashable,
    context: OverlayContext,
) -> CheckedPipeline:
    scope = base_pipeline.graph.scope
    graph_editor = GraphEditor(workspace, base_pipeline.graph, context)
    graph_editor.apply_layers(layers)
    rebind_resources(layers, load_catalog(workspace, scope.workspace_root), graph_editor, context)
    if (nodes := tuple(graph_editor.nodes)) == base_pipeline.record.nodes:
        return base_pipeline
    return check_pipeline(workspace, scope.file, base_pipeline.record.replace(nodes=nodes), cache_variant)


def _check_added_composition_calls(
    layers: list[OverlayLayer], base_graph: NodeGraph, graph: NodeGraph, context: OverlayContext
) -> None:
    """Check the calls that `add` makes from a `composition` key."""
    target_overlay_files = {layer.diagnostic_span.file for layer in layers if isinstance(layer, TargetOverlay)}
    for call in (call for call in iter_calls(graph) if call.node.input_feeds_first_port):
        span = call.node.use.span
        if span.file in target_overlay_files and all(
            call.callee.path != base_call.callee.path for base_call in iter_calls(base_graph)
        ):
            message = "A target file may add only a composition that the pipeline already uses. Add this in a group."
            context.report_diagnostic(rules.FAILED_OPERATION, span, message)
        elif len(call.callee.signature.inputs) > 1:
            context.diagnostics.append(differences.ADDED_CALL_WITH_SEVERAL_INPUTS.create_diagnostic(span))


def _check_added_imports(base_graph: NodeGraph, graph: NodeGraph, context: OverlayContext) -> None:
    if imports := list(find_imported_module_paths(graph)):
        base_paths = {path for _, path in find_imported_module_paths(base_graph)}
        context.diagnostics += (
            differences.OVERLAY_IMPORT.create_diagnostic(span) for span, path in imports if path not in base_paths
        )


def _attribute_error_to_layer(
    diagnostic: Diagnostic, layer: OverlayLayer, graph: NodeGraph, context: OverlayContext
) -> Diagnostic:
    """Move `diagnostic` to the last change in `layer` that affects its node or a node upstream of it."""
    node_name = next(
        (checked_node.node.name for checked_node in graph.checked_nodes if diagnostic in checked_node.diagnostics), None
    )
    layer_changes = (
        change for change in reversed(context.node_changes) if change[1].file is layer.diagnostic_span.file
    )
    cause_span = next(
        (span for name, span in layer_changes if node_name in (None, name, *graph.find_downstream_names(name))),
        layer.diagnostic_span,
    )
    message = f"This change causes an error in `{node_name or diagnostic.span.path.name}`. {diagnostic.message}"
    return diagnostic.rule.create_diagnostic(
        cause_span, message, notes=(Note(diagnostic.span, "The error occurs here."),)
    )
