"""Definition, references, highlights and links."""

from functools import partial

from lsprotocol import types as lsp

from clinker_engine.base.symbols import Role
from clinker_lsp.features.definition import find_definitions, iter_document_links
from clinker_lsp.features.references import find_document_highlights, find_references
from clinker_lsp.protocol.server import ClinkerServer


def handle_definition(server: ClinkerServer, params: lsp.DefinitionParams) -> list[lsp.Location] | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    return cursor and [server.documents.to_location(span) for span in find_definitions(server.project, *cursor)]


def handle_references(server: ClinkerServer, params: lsp.ReferenceParams) -> list[lsp.Location] | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    return cursor and [
        server.documents.to_location(occurrence.span)
        for occurrence in find_references(server.project, *cursor)
        if params.context.include_declaration or occurrence.role is not Role.DEFINITION
    ]


def handle_document_highlight(
    server: ClinkerServer, params: lsp.DocumentHighlightParams
) -> list[lsp.DocumentHighlight] | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    return cursor and [
        lsp.DocumentHighlight(
            server.documents.to_range(span),
            lsp.DocumentHighlightKind.Read if role is Role.READ else lsp.DocumentHighlightKind.Write,
        )
        for span, _, role in find_document_highlights(*cursor)
    ]


def handle_document_links(server: ClinkerServer, params: lsp.DocumentLinkParams) -> list[lsp.DocumentLink] | None:
    analysis, documents = server.get_analysis(params.text_document), server.documents
    if analysis is None:
        return None
    return [
        lsp.DocumentLink(documents.to_range(span), documents.get_uri(path))
        for span, path in iter_document_links(server.project, analysis)
    ]


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.TEXT_DOCUMENT_DEFINITION, partial(handle_definition, server))
    server.add_feature(lsp.TEXT_DOCUMENT_REFERENCES, partial(handle_references, server))
    server.add_feature(lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT, partial(handle_document_highlight, server))
    server.add_feature(lsp.TEXT_DOCUMENT_DOCUMENT_LINK, partial(handle_document_links, server))
