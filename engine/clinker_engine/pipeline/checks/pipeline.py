"""Checks that span several nodes. They run on every keystroke, so the work for each node must stay small."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.catalog.workspace_portability import check_workspace_portability
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.checks.endpoints import check_endpoints
from clinker_engine.pipeline.checks.unused import check_unread_ports, check_unused_variables
from clinker_engine.pipeline.compositions.sinks import check_body_sinks
from clinker_engine.pipeline.endpoints.data_differences import DATE_FORMATS
from clinker_engine.pipeline.endpoints.date_formats import check_fraction_specifier
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.nodes.aggregate import AggregateNode
from clinker_engine.pipeline.nodes.differences import WINDOW_ON_CORRELATED_SOURCE
from clinker_engine.pipeline.nodes.log_events import LogEvent
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.shapes import SpannedString


def check_across_nodes(record: PipelineFile, graph: NodeGraph, *, is_valid: bool) -> Iterator[Diagnostic]:
    """Unused nodes and variables are reported only if `is_valid`, because an error can make them look unused."""
    source_names = [checked_node.node.name for checked_node in graph.filter_nodes(_may_be_source)]
    if not source_names and not record.has_errors:
        yield rules.NO_SOURCE.create_diagnostic(
            record.get_key_span("nodes"), "A pipeline needs at least one node of `type: source`."
        )
    if record.pipeline.date_formats:
        yield DATE_FORMATS.create_diagnostic(record.pipeline.get_key_span("date_formats"))
    for date_format in record.pipeline.date_formats:
        yield from check_fraction_specifier(date_format)
    if source_names:
        yield from _check_dead_letter_settings(record, source_names)
    yield from _check_transforms(graph, {})
    yield from check_endpoints(graph, record.error_handling)
    yield from check_body_sinks(graph)
    if is_valid and not record.has_errors and not graph.filter_nodes(_has_invalid_record):
        yield from check_unread_ports(graph)
        yield from check_unused_variables(record, graph)
        yield from check_workspace_portability(graph)


def _may_be_source(checked_node: CheckedNode) -> bool:
    return checked_node.node.type in ("source", "")


def _has_invalid_record(checked_node: CheckedNode) -> bool:
    return checked_node.node.has_errors


def _is_call_or_transform_with_options(checked_node: CheckedNode) -> bool:
    """Whether the node is a call, or a transform with a key besides `cxl`."""
    node = checked_node.node
    return checked_node.body is not None or (type(node) is TransformNode and len(node.config.yaml.entries) > 1)


def _check_dead_letter_settings(record: PipelineFile, source_names: list[SpannedString]) -> Iterator[Diagnostic]:
    error_handling = record.error_handling
    for name in error_handling.dlq.per_source if error_handling.dlq else ():
        if name not in source_names and all(source_name.has_explicit_value for source_name in (name, *source_names)):
            yield rules.UNKNOWN_DLQ_SOURCE.diagnose_unknown_name(
                name.span, f"No source is named `{name}`.", name, source_names
            )
    if error_handling.strategy == "continue" and not error_handling.has_errors:
        settings_by_source = error_handling.dlq.per_source if error_handling.dlq else {}
        has_dead_letter_path = (error_handling.dlq and error_handling.dlq.path) or all(
            name in settings_by_source and settings_by_source[name].path for name in source_names
        )
        if not has_dead_letter_path:
            message = "Failed rows will be counted and then discarded. To keep them, add `dlq: { path: ... }`."
            yield rules.NO_DEAD_LETTER_FILE.create_diagnostic(error_handling.strategy.span, message)


def _check_transforms(graph: NodeGraph, first_event_by_name: dict[str, LogEvent]) -> Iterator[Diagnostic]:
    for checked_node in graph.filter_nodes(_is_call_or_transform_with_options):
        node = checked_node.node
        if checked_node.body:
            yield from _check_transforms(checked_node.body.graph, first_event_by_name)
        elif isinstance(node, TransformNode):
            if checked_node.input.correlation_keys and checked_node.input.producer_type == "source":
                yield from _check_correlated_window(graph, node, checked_node.input.correlation_keys)
            for event in node.config.log:
                first_event = first_event_by_name.setdefault(event.name, event)
                if set(first_event.fields) != set(event.fields) and not (first_event.has_errors or event.has_errors):
                    note = Note(first_event.name.span, "It is also declared here.")
                    message = (
                        f"The event `{event.name}` is declared elsewhere with different `fields`. Use the same "
                        "fields, or rename one."
                    )
                    yield rules.CONFLICTING_LOG_FIELDS.create_diagnostic(event.name.span, message, notes=(note,))


def _check_correlated_window(
    graph: NodeGraph, node: TransformNode, correlation_keys: tuple[str, ...]
) -> Iterator[Diagnostic]:
    """Upstream accepts the window only if both it and some aggregate omit a correlation key."""
    if not (window := node.config.analytic_window):
        return
    aggregate_and_input_pairs = (
        (checked_node.node, checked_node.input)
        for checked_node in graph.checked_nodes
        if isinstance(checked_node.node, AggregateNode)
    )
    if set(window.group_by).issuperset(correlation_keys) or all(
        aggregate.groups_by_all_correlation_keys(input_edge) for aggregate, input_edge in aggregate_and_input_pairs
    ):
        yield WINDOW_ON_CORRELATED_SOURCE.create_diagnostic(node.config.get_key_span("analytic_window"))
