"""Checks the sinks of composition bodies against the whole pipeline."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions import rules
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.node_filters import has_composition_body


def check_body_sinks(graph: NodeGraph) -> Iterator[Diagnostic]:
    """E378 on each call whose body has a sink, if any source has `dlq_granularity: document`."""
    call_sink_pairs = [
        (call, node)
        for call in graph.filter_nodes(has_composition_body)
        for node in _walk_nodes([call])
        if node.is_sink
    ]
    sources = (
        (node for node in _walk_nodes(graph.checked_nodes) if isinstance(node, SourceNode)) if call_sink_pairs else ()
    )
    if source := next((node for node in sources if node.config.dlq_granularity == "document"), None):
        for call, sink in call_sink_pairs:
            message = (
                f"`{source.name}` has `dlq_granularity: document`, so the sink `{sink.name}` cannot be inside a "
                "composition. Move it to the pipeline."
            )
            note = Note(sink.name.span, "The sink is declared here.")
            yield rules.BODY_SINK_WITH_DOCUMENT_DLQ.create_diagnostic(
                call.node.get_value_span("use"), message, notes=(note,)
            )


def _walk_nodes(checked_nodes: list[CheckedNode]) -> Iterator[NodeRecord]:
    for checked_node in checked_nodes:
        yield checked_node.node
        if checked_node.body:
            yield from _walk_nodes(checked_node.body.graph.checked_nodes)
