"""Semantic tokens."""

from functools import partial

from lsprotocol import types as lsp

from clinker_engine.base.span import Span
from clinker_lsp.features.semantic_tokens import TOKEN_MODIFIERS, TOKEN_TYPES, iter_semantic_tokens
from clinker_lsp.protocol.server import ClinkerServer

TOKEN_LEGEND = lsp.SemanticTokensLegend(TOKEN_TYPES, TOKEN_MODIFIERS)


def handle_full_semantic_tokens(server: ClinkerServer, params: lsp.SemanticTokensParams) -> dict[str, list[int]] | None:
    return _encode_tokens(server, params.text_document, None)


def handle_range_semantic_tokens(
    server: ClinkerServer, params: lsp.SemanticTokensRangeParams
) -> dict[str, list[int]] | None:
    return _encode_tokens(server, params.text_document, params.range)


def _encode_tokens(
    server: ClinkerServer, document: lsp.TextDocumentIdentifier, lsp_range: lsp.Range | None
) -> dict[str, list[int]] | None:
    """Return plain JSON, so that cattrs does not visit each number."""
    if (analysis := server.get_analysis(document)) is None:
        return None
    file, to_line_and_column = analysis.file, server.documents.to_line_and_column
    span = server.documents.to_span(file, lsp_range) if lsp_range else Span.from_offsets(file, 0, len(file.text))
    encoded_tokens: list[int] = []
    previous_line = previous_column = 0
    for start, end, type_index, modifier_bits in iter_semantic_tokens(analysis, span):
        line, column = to_line_and_column(file, start)
        token_length = end - start if file.text[start:end].isascii() else to_line_and_column(file, end)[1] - column
        encoded_tokens += (
            line - previous_line,
            column - previous_column * (line == previous_line),
            token_length,
            type_index,
            modifier_bits,
        )
        previous_line, previous_column = line, column
    return {"data": encoded_tokens}


def register(server: ClinkerServer) -> None:
    server.add_feature(
        lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, partial(handle_full_semantic_tokens, server), TOKEN_LEGEND
    )
    server.add_feature(
        lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE, partial(handle_range_semantic_tokens, server), TOKEN_LEGEND
    )
