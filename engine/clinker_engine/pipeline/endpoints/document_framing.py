"""Checks sinks that write document envelopes: the EDI formats, and `reconstruct_envelope`."""

from collections.abc import Callable, Iterator, Sequence

from clinker_engine.base.diagnostics import Diagnostic, Note
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.document_differences import (
    COMPUTED_OUTPUT_SECTION,
    INTERCHANGE_SECTION_FRAME,
    ISA_PADDING,
)
from clinker_engine.pipeline.endpoints.path_templates import has_per_input_file_token
from clinker_engine.pipeline.endpoints.read_options import EnvelopeSection
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig, X12SinkConfig
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.write_options import EnvelopeWriteOptions
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode
from clinker_engine.shapes import SpannedString

ISA_ELEMENT_WIDTHS = (2, 10, 2, 10, 2, 15, 2, 15, 6, 4, 1, 5, 9, 1, 1, 1)
_DOCUMENT_MERGING_NODE_TYPES = ("combine", "aggregate", "composition")


def check_framing(
    sink: SinkNode,
    checked_node: CheckedNode,
    graph: NodeGraph,
    document_dlq_granularity: SpannedString | None,
    correlation_key: SpannedString | None,
) -> Iterator[Diagnostic]:
    """`document_dlq_granularity` and `correlation_key` are the settings of any source that has them."""
    config = sink.config
    if document_dlq_granularity and has_per_input_file_token(config.path):
        message = "One output for each input file cannot be combined with `dlq_granularity: document`."
        yield rules.PER_FILE_PATH_WITH_DOCUMENT_DLQ.create_diagnostic(
            config.path.span, message, notes=(Note(document_dlq_granularity.span, "It is set here."),)
        )
    if config.format_spec.is_segmented and (
        multi_document_node := next(
            filter(_produces_multiple_documents, _iter_ancestors(graph, sink, _merges_documents)), None
        )
    ):
        hint = "Put an `envelope` node with `strategy: concat` before this sink."
        message = (
            f"A `{config.type}` file holds one document, but `{multi_document_node.name}` produces several. {hint}"
        )
        yield rules.SEVERAL_DOCUMENTS_IN_ONE_FILE.create_diagnostic(sink.input.span, message)
    if isinstance(config, X12SinkConfig):
        yield from _check_isa_widths(config.options.interchange or ())
    if config.reconstruct_envelope:
        if conflict := _find_reconstruction_conflict(sink, graph, document_dlq_granularity, correlation_key):
            yield rules.CANNOT_RECONSTRUCT_ENVELOPE.create_diagnostic(
                config.get_key_span("reconstruct_envelope"), f"`reconstruct_envelope` cannot be used {conflict}."
            )
        if not checked_node.input.schema.is_incomplete:
            yield from _check_sections(config, list(_iter_ancestors(graph, sink, lambda _: False)))


def _check_isa_widths(elements: Sequence[SpannedString]) -> Iterator[Diagnostic]:
    """Reports only the first element that is too short."""
    for element_number, (element, width) in enumerate(zip(elements, ISA_ELEMENT_WIDTHS, strict=False), 1):
        if element.has_explicit_value and len(element) < width:
            yield ISA_PADDING.create_diagnostic(element.span, detail=f"ISA{element_number:02} has a width of {width}.")
            return


def _iter_ancestors(
    graph: NodeGraph, start_node: NodeRecord, is_boundary: Callable[[NodeRecord], bool]
) -> Iterator[NodeRecord]:
    """Yield the ancestors of `start_node`. The search stops at a node for which `is_boundary` is true."""
    pending_nodes, visited_nodes = [start_node], {start_node}
    while pending_nodes:
        for port in pending_nodes.pop().input_ports:
            if (checked_node := graph.checked_node_by_name.get(port.node)) and checked_node.node not in visited_nodes:
                visited_nodes.add(checked_node.node)
                yield checked_node.node
                if not is_boundary(checked_node.node):
                    pending_nodes.append(checked_node.node)


def _merges_documents(node: NodeRecord) -> bool:
    return node.type in _DOCUMENT_MERGING_NODE_TYPES or _is_concat_envelope(node)


def _is_concat_envelope(node: NodeRecord) -> bool:
    return isinstance(node, EnvelopeNode) and node.config.strategy == "concat"


def _produces_multiple_documents(node: NodeRecord) -> bool:
    return (
        len(node.config.paths or ()) > 1
        if isinstance(node, SourceNode)
        else node.type == "merge" and len(node.input_names) > 1
    )


def _find_reconstruction_conflict(
    sink: SinkNode,
    graph: NodeGraph,
    document_dlq_granularity: SpannedString | None,
    correlation_key: SpannedString | None,
) -> str | None:
    if sink.config.split or has_per_input_file_token(sink.config.path):
        return "on a sink that writes several files"
    if document_dlq_granularity or correlation_key:
        return f"while a source has `{'dlq_granularity: document' if document_dlq_granularity else 'correlation_key'}`"
    ancestors = _iter_ancestors(graph, sink, _is_concat_envelope)
    merging_node = next((node for node in ancestors if node.type in _DOCUMENT_MERGING_NODE_TYPES), None)
    return (
        f"after `{merging_node.name}`, whose rows belong to no document."
        " Add an `envelope` node with `strategy: concat` before this sink"
        if merging_node
        else None
    )


def _check_sections(config: SinkConfig, ancestors: list[NodeRecord]) -> Iterator[Diagnostic]:
    options = getattr(config, "options", None)
    if not isinstance(options, EnvelopeWriteOptions) or (envelope := options.envelope) is None:
        return
    extracted_sections: dict[str, EnvelopeSection] = {}
    computed_section_names: list[str] = []
    for node in ancestors:
        if isinstance(node, SourceNode) and node.config.envelope:
            extracted_sections.update(node.config.envelope.sections.items())
        elif isinstance(node, EnvelopeNode):
            computed_section_names += (*node.config.header, *node.config.footer)
    for name in (envelope.header_from_doc, envelope.footer_from_doc):
        if not name or not name.has_explicit_value or any(node.has_errors for node in ancestors):
            continue
        if name in computed_section_names:
            if name not in extracted_sections:
                yield COMPUTED_OUTPUT_SECTION.create_diagnostic(name.span)
        elif name not in extracted_sections:
            message = f"No node before this sink declares a section `{name}`."
            section_names = [*extracted_sections, *computed_section_names]
            yield rules.INVALID_OUTPUT_ENVELOPE.diagnose_unknown_name(name.span, message, name, section_names)
        elif extracted_sections[name].extract.segment in ("ISA", "UNB"):
            yield INTERCHANGE_SECTION_FRAME.create_diagnostic(name.span)
    if envelope.footer_record_count_field:
        span = envelope.get_key_span("footer_record_count_field")
        if config.format_spec.is_fixed_width:
            yield rules.INVALID_OUTPUT_ENVELOPE.create_diagnostic(
                span, "A fixed-width footer cannot hold a record count."
            )
        elif not envelope.footer_from_doc:
            yield rules.INVALID_OUTPUT_ENVELOPE.create_diagnostic(
                span, "The record count is written in the footer, so this key needs `footer_from_doc`."
            )
