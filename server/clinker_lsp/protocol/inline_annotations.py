"""Code lenses and inlay hints."""

from functools import partial

from lsprotocol import types as lsp

from clinker_lsp.features.inlay_hints import get_inlay_hints
from clinker_lsp.features.lenses import DEBUG_TEST_COMMAND, get_code_lenses
from clinker_lsp.protocol.server import ClinkerServer


def handle_code_lenses(server: ClinkerServer, params: lsp.CodeLensParams) -> list[lsp.CodeLens] | None:
    if (analysis := server.get_analysis(params.text_document)) is None:
        return None
    documents = server.documents
    return [
        lsp.CodeLens(
            documents.to_range(span),
            lsp.Command(
                server.project.redact(title), command, arguments=[{"uri": documents.get_uri(target_path), **arguments}]
            ),
        )
        for span, title, command, target_path, arguments in get_code_lenses(server.project, analysis)
        if server.has_editor_plugin or command != DEBUG_TEST_COMMAND
    ]


def handle_inlay_hints(server: ClinkerServer, params: lsp.InlayHintParams) -> list[lsp.InlayHint] | None:
    if (analysis := server.get_analysis(params.text_document)) is None:
        return None
    return [
        lsp.InlayHint(
            server.documents.to_position(analysis.file, offset),
            label,
            lsp.InlayHintKind.Type if is_type else None,
            padding_left=None if is_type else True,
        )
        for offset, label, is_type in get_inlay_hints(
            server.project, analysis, server.documents.to_span(analysis.file, params.range)
        )
    ]


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.TEXT_DOCUMENT_CODE_LENS, partial(handle_code_lenses, server))
    server.add_feature(lsp.TEXT_DOCUMENT_INLAY_HINT, partial(handle_inlay_hints, server))
