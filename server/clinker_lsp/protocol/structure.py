"""The structure of a file: folding, selection ranges and symbols."""

from collections.abc import Iterator
from functools import partial

from lsprotocol import types as lsp

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.symbols import SymbolKind
from clinker_lsp.features.folding import get_folding_regions
from clinker_lsp.features.outline import OutlineEntry, get_outline, search_symbols
from clinker_lsp.features.selection_ranges import get_selection_ranges
from clinker_lsp.protocol.server import ClinkerServer

_LSP_KIND_BY_SYMBOL_KIND = {
    None: lsp.SymbolKind.Namespace,
    SymbolKind.NODE: lsp.SymbolKind.Class,
    SymbolKind.PORT: lsp.SymbolKind.Interface,
    SymbolKind.COLUMN: lsp.SymbolKind.Field,
    SymbolKind.VARIABLE: lsp.SymbolKind.Variable,
    SymbolKind.COMPOSITION_SETTING: lsp.SymbolKind.Property,
    SymbolKind.MODULE: lsp.SymbolKind.Module,
    SymbolKind.MODULE_MEMBER: lsp.SymbolKind.Function,
}


def handle_folding_ranges(server: ClinkerServer, params: lsp.FoldingRangeParams) -> list[dict[str, object]] | None:
    """The response is plain JSON, because cattrs would delay an edit while it serializes thousands of ranges."""
    if (analysis := server.get_analysis(params.text_document)) is None:
        return None
    return [
        {
            "startLine": first_line,
            "endLine": last_line,
            **({"kind": lsp.FoldingRangeKind.Comment} if is_comment else {}),
        }
        for first_line, last_line, is_comment in iter_cancellable(get_folding_regions(analysis.file))
    ]


def handle_selection_ranges(
    server: ClinkerServer, params: lsp.SelectionRangeParams
) -> list[lsp.SelectionRange | None] | None:
    analysis = server.get_analysis(params.text_document)
    return [_build_selection_range(server, analysis, position) for position in params.positions] if analysis else None


def _build_selection_range(
    server: ClinkerServer, analysis: Analysis, position: lsp.Position
) -> lsp.SelectionRange | None:
    selection_range = None
    for span in get_selection_ranges(analysis, server.documents.to_offset(analysis.file, position)):
        selection_range = lsp.SelectionRange(server.documents.to_range(span), selection_range)
    return selection_range


def handle_document_symbols(
    server: ClinkerServer, params: lsp.DocumentSymbolParams
) -> list[lsp.DocumentSymbol] | list[lsp.SymbolInformation] | None:
    if (analysis := server.get_analysis(params.text_document)) is None:
        return None
    if server.get_client_capability("text_document.document_symbol.hierarchical_document_symbol_support"):
        return [_build_document_symbol(server, entry) for entry in get_outline(analysis)]
    return list(_flatten_symbols(server, get_outline(analysis), None))


def _build_document_symbol(server: ClinkerServer, entry: OutlineEntry) -> lsp.DocumentSymbol:
    redact, documents = server.project.redact, server.documents
    lsp_range = documents.to_range(entry.span)
    return lsp.DocumentSymbol(
        redact(entry.name),
        _LSP_KIND_BY_SYMBOL_KIND[entry.kind],
        lsp_range,
        lsp_range if entry.diagnostic_span is entry.span else documents.to_range(entry.diagnostic_span),
        redact(entry.detail) or None,
        children=[_build_document_symbol(server, child) for child in entry.children] or None,
    )


def _flatten_symbols(
    server: ClinkerServer, entries: list[OutlineEntry], container_name: str | None
) -> Iterator[lsp.SymbolInformation]:
    for entry in entries:
        name = server.project.redact(entry.name)
        location = server.documents.to_location(entry.span)
        yield lsp.SymbolInformation(location, name, _LSP_KIND_BY_SYMBOL_KIND[entry.kind], container_name=container_name)
        yield from _flatten_symbols(server, entry.children, name)


def handle_workspace_symbols(server: ClinkerServer, params: lsp.WorkspaceSymbolParams) -> list[lsp.SymbolInformation]:
    # Names come from the source text, so they contain no environment values.
    return [
        lsp.SymbolInformation(
            server.documents.to_location(span),
            span.text,
            _LSP_KIND_BY_SYMBOL_KIND[symbol.kind],
            container_name=server.project.redact(symbol.owner) or span.path.name,
        )
        for symbol, span in search_symbols(server.project, params.query)
    ]


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.TEXT_DOCUMENT_FOLDING_RANGE, partial(handle_folding_ranges, server))
    server.add_feature(lsp.TEXT_DOCUMENT_SELECTION_RANGE, partial(handle_selection_ranges, server))
    server.add_feature(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, partial(handle_document_symbols, server))
    server.add_feature(lsp.WORKSPACE_SYMBOL, partial(handle_workspace_symbols, server))
