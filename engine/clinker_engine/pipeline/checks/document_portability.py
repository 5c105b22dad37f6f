"""Reports the uses of `$doc` and of its sections that give other results in upstream."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.cxl.tree import DocumentFieldRead, Subscript, walk_subexpressions
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints import document_differences
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.write_options import iter_doc_section_references
from clinker_engine.pipeline.nodes.envelope import EnvelopeNode


def check_document_portability(
    checked_node: CheckedNode, *, has_document_in_upstream_engine: bool
) -> Iterator[Diagnostic]:
    """Upstream's rows have no document after an aggregate or a reshape."""
    node = checked_node.node
    document_reading_programs = [program for program in checked_node.programs.values() if program.document_reads]
    for program in document_reading_programs:
        syntax_roots = [*program.statements, *filter(None, [program.expression])]
        for expression in (
            *syntax_roots,
            *(expression for syntax_root in syntax_roots for expression in walk_subexpressions(syntax_root)),
        ):
            if isinstance(expression, Subscript) and isinstance(expression.receiver, DocumentFieldRead):
                yield document_differences.DOCUMENT_FIELD_INDEX.create_diagnostic(expression.span)
    if has_document_in_upstream_engine:
        return
    if isinstance(node, EnvelopeNode) and (node.config.header or node.config.footer):
        yield document_differences.AGGREGATE_FRAMING.create_diagnostic(node.type.span)
    elif checked_node.input.upstream_state.audit_column_index is not None:
        spans = [
            document_read.span for program in document_reading_programs for document_read in program.document_reads
        ]
        if isinstance(node, SinkNode) and node.writes_envelopes:
            spans += (name.span for name in iter_doc_section_references(node.config))
        yield from map(document_differences.DOCUMENT_AFTER_RESHAPE.create_diagnostic, spans)
