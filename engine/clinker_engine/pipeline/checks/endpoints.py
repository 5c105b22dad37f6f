"""Checks across sources and sinks: colliding paths and mutually exclusive settings."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.base.paths import OUTSIDE_WORKSPACE, find_path_error, resolve_real_path
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.document_framing import check_framing
from clinker_engine.pipeline.endpoints.endpoint import Endpoint, get_endpoint
from clinker_engine.pipeline.endpoints.outputs_as_inputs import (
    OutputPattern,
    check_outputs_selected_as_input,
    get_output_patterns,
)
from clinker_engine.pipeline.endpoints.path_templates import find_token_ranges
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_differences import check_sort_under_correlation
from clinker_engine.pipeline.endpoints.sink_rules import TOKEN_IN_DEAD_LETTER_PATH
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_differences import check_encoded_dots
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.settings import ErrorHandlingSettings
from clinker_engine.shapes import SpannedString

SourceEndpoints = list[tuple[SourceNode, Endpoint]]
SinksWithGraphs = list[tuple[SinkNode, CheckedNode, NodeGraph]]


def check_endpoints(graph: NodeGraph, error_handling: ErrorHandlingSettings) -> list[Diagnostic]:
    sources: SourceEndpoints = []
    sinks: SinksWithGraphs = []
    _collect_endpoints(graph, sources, sinks)
    diagnostics: list[Diagnostic] = []
    sink_paths_and_texts = [file for _, checked_node, _ in sinks for file in get_endpoint(checked_node).declared_paths]
    dead_letter_paths_and_texts = (
        list(_resolve_dead_letter_paths(graph.checked_nodes[0].workspace, graph, error_handling, diagnostics))
        if graph.checked_nodes
        else []
    )
    diagnostics += _check_path_collisions(sources, dead_letter_paths_and_texts + sink_paths_and_texts)
    if pattern_sources := [
        (node, source_endpoint) for node, source_endpoint in sources if node.config.glob or node.config.regex
    ]:
        output_patterns = [OutputPattern(path, path_text) for path, path_text in dead_letter_paths_and_texts]
        for sink, checked_node, _ in sinks:
            output_patterns += (
                pattern
                for path, _ in get_endpoint(checked_node).declared_paths
                for pattern in get_output_patterns(sink.config, path)
            )
        for source, source_endpoint in pattern_sources:
            diagnostics += check_outputs_selected_as_input(
                graph.checked_nodes[0].workspace, source.config, source_endpoint.base_directory, output_patterns
            )
    document_dlq_granularity = next(
        (node.config.dlq_granularity for node, _ in sources if node.config.dlq_granularity == "document"), None
    )
    correlation_key = next((node.config.correlation_key[0] for node, _ in sources if node.config.correlation_key), None)
    if document_dlq_granularity and correlation_key:
        note = Note(correlation_key.span, "The `correlation_key` is set here.")
        message = "A pipeline with a `correlation_key` cannot also dead-letter whole documents."
        diagnostics.append(
            rules.DOCUMENT_DLQ_WITH_CORRELATION.create_diagnostic(document_dlq_granularity.span, message, notes=(note,))
        )
    for node, checked_node, owner_graph in sinks:
        if correlation_key and node.config.sort_order:
            diagnostics += check_sort_under_correlation(
                node.config, get_endpoint(checked_node).schema, checked_node.input
            )
        if document_dlq_granularity or node.writes_envelopes:
            diagnostics += check_framing(node, checked_node, owner_graph, document_dlq_granularity, correlation_key)
    return diagnostics


def _is_endpoint_or_call(checked_node: CheckedNode) -> bool:
    return checked_node.endpoint_or_callee is not None


def _collect_endpoints(graph: NodeGraph, sources: SourceEndpoints, sinks: SinksWithGraphs) -> None:
    for checked_node in graph.filter_nodes(_is_endpoint_or_call):
        if checked_node.body:
            _collect_endpoints(checked_node.body.graph, sources, sinks)
        elif isinstance(checked_node.node, SourceNode):
            sources.append((checked_node.node, get_endpoint(checked_node)))
        elif isinstance(checked_node.node, SinkNode):
            sinks.append((checked_node.node, checked_node, graph))


def _resolve_dead_letter_paths(
    workspace: Workspace, graph: NodeGraph, error_handling: ErrorHandlingSettings, diagnostics: list[Diagnostic]
) -> Iterator[tuple[str, SpannedString]]:
    directory = workspace.options.base_dir or graph.scope.file.parent
    destinations = (error_handling.dlq, *error_handling.dlq.per_source.values()) if error_handling.dlq else ()
    for path_text in (
        destination.path for destination in destinations if destination.path and destination.path.has_explicit_value
    ):
        diagnostics += check_encoded_dots(path_text)
        for start, end in find_token_ranges(path_text):
            hint = "Tokens are not replaced in a dead-letter path, so this becomes part of the file name."
            diagnostics.append(TOKEN_IN_DEAD_LETTER_PATH.create_diagnostic(path_text.scalar.get_span(start, end), hint))
        if message := find_path_error(workspace, graph.scope.workspace_root, directory, path_text):
            diagnostics.append(OUTSIDE_WORKSPACE.create_diagnostic(path_text.span, message))
        else:
            yield resolve_real_path(directory / path_text), path_text


def _check_path_collisions(
    sources: SourceEndpoints, output_paths_and_texts: list[tuple[str, SpannedString]]
) -> Iterator[Diagnostic]:
    output_declaration_by_path: dict[str, SpannedString] = {}
    for path, path_text in output_paths_and_texts:
        if first_declaration := output_declaration_by_path.get(path):
            note = Note(first_declaration.span, "It is also written here.")
            yield rules.DUPLICATE_OUTPUT_PATH.create_diagnostic(
                path_text.span, "Another output has the same path.", notes=(note,)
            )
        output_declaration_by_path.setdefault(path, path_text)
    for node, source_endpoint in sources:
        for path, path_text in source_endpoint.declared_paths:
            if path in output_declaration_by_path:
                message = f"`{node.name}` reads this file, so a run would replace its own input."
                yield rules.OUTPUT_IS_INPUT.create_diagnostic(
                    output_declaration_by_path[path].span, message, notes=(Note(path_text.span, "It is read here."),)
                )
