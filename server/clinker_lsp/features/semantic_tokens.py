"""Semantic tokens: all of the CXL, and the names in the YAML around it."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence, Role, SymbolKind
from clinker_engine.cxl.highlight import iter_highlights
from clinker_lsp.features.cxl_programs import iter_programs_in

TOKEN_TYPES = (
    *("namespace", "class", "enumMember", "property", "variable", "parameter", "function", "method"),
    *("keyword", "operator", "string", "number", "comment"),
)
TOKEN_MODIFIERS = ("declaration", "modification", "readonly")

_TOKEN_TYPE_BY_SYMBOL_KIND = {
    SymbolKind.NODE: "class",
    SymbolKind.PORT: "enumMember",
    SymbolKind.COLUMN: "property",
    SymbolKind.QUALIFIER: "namespace",
    SymbolKind.LOCAL: "variable",
    SymbolKind.VARIABLE: "variable",
    SymbolKind.COMPOSITION_SETTING: "variable",
    SymbolKind.MODULE: "namespace",
    SymbolKind.MODULE_MEMBER: "function",
}
_MODIFIER_BITS_BY_ROLE = {Role.READ: 0, Role.DEFINITION: 1, Role.WRITE: 2}
_READONLY_MODIFIER_BIT = 4
_INDEX_BY_TOKEN_TYPE = {name: index for index, name in enumerate(TOKEN_TYPES)}


class SemanticToken(NamedTuple):
    """`type_index` is an index into `TOKEN_TYPES`, and `modifier_bits` a bit set over `TOKEN_MODIFIERS`."""

    start: int
    end: int
    type_index: int
    modifier_bits: int


def iter_semantic_tokens(analysis: Analysis, visible_span: Span) -> Iterator[SemanticToken]:
    """In order. None overlaps another or runs past the end of its line."""
    text, previous_end, range_end = analysis.file.text, visible_span.start, visible_span.end
    for token in sorted(iter_cancellable(_iter_unsorted_tokens(analysis, visible_span))):
        if (
            token.end > previous_end
            and token.start < range_end
            and (token.start >= previous_end or previous_end == visible_span.start)
        ):
            token_text = text[token.start : token.end]
            if "\n" in token_text or "\r" in token_text:
                token = token._replace(end=token.start + len(token_text.replace("\r", "\n").partition("\n")[0]))
            if token.end > token.start:
                previous_end = token.end
                yield token


def _iter_unsorted_tokens(analysis: Analysis, visible_span: Span) -> Iterator[SemanticToken]:
    for program in iter_programs_in(analysis, visible_span):
        fragment = program.fragment
        is_partial = fragment.span.start < visible_span.start or fragment.span.end > visible_span.end
        index_range = (
            (fragment.get_text_index_at_offset(visible_span.start), fragment.get_text_index_at_offset(visible_span.end))
            if is_partial
            else ()
        )
        for span, category, occurrence in iter_highlights(program, *index_range):
            if occurrence is None:
                yield SemanticToken(span.start, span.end, _INDEX_BY_TOKEN_TYPE[category], 0)
    for occurrence in analysis.occurrences:
        if occurrence.symbol.kind in _TOKEN_TYPE_BY_SYMBOL_KIND and occurrence.span.file is analysis.file:
            yield _create_symbol_token(occurrence)


def _create_symbol_token(occurrence: Occurrence) -> SemanticToken:
    span, symbol, role = occurrence
    is_constant = symbol.kind is SymbolKind.COMPOSITION_SETTING or (
        symbol.kind is SymbolKind.VARIABLE and symbol.owner == "vars"
    )
    return SemanticToken(
        span.start,
        span.end,
        _INDEX_BY_TOKEN_TYPE[_TOKEN_TYPE_BY_SYMBOL_KIND[symbol.kind]],
        _MODIFIER_BITS_BY_ROLE[role] | _READONLY_MODIFIER_BIT * is_constant,
    )
