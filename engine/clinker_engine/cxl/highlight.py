"""Classifies the tokens of checked CXL for semantic highlighting."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Occurrence
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.syntax.parser import split_chunks
from clinker_engine.cxl.syntax.tokens import get_keywords, scan_tokens

_CATEGORY_BY_TOKEN_TYPE = {
    **dict.fromkeys(("EACH", "LEVEL"), "keyword"),
    **dict.fromkeys(("INTEGER", "FLOAT", "DATE"), "number"),
    **dict.fromkeys(("STRING", "UNCLOSED_STRING"), "string"),
    **dict.fromkeys(
        ("COMPARE", "ASSIGN", "ARROW", "COALESCE", "PLUS", "MINUS", "STAR", "SLASH", "PERCENT"), "operator"
    ),
    "COMMENT": "comment",
    "SCOPE": "namespace",
    "FUNCTION": "function",
    "IT": "parameter",
    "NAME": "variable",
    "MEMBER": "property",
}


class HighlightedToken(NamedTuple):
    span: Span
    category: str
    """The name of an LSP semantic token type."""
    occurrence: Occurrence | None
    """Set for a resolved name. The kind of its symbol is more specific than `category`."""


def iter_highlights(program: CxlProgram, start: int = 0, end: int | None = None) -> Iterator[HighlightedToken]:
    """Yield the tokens of the statements that overlap `start` to `end` in the fragment, without punctuation."""
    fragment = program.fragment
    occurrence_by_offset = {occurrence.span.start: occurrence for occurrence in program.occurrences}
    for chunk_offset, text in split_chunks(fragment.text):
        if chunk_offset + len(text) < start or (end is not None and chunk_offset > end):
            continue
        tokens = scan_tokens(text)
        for token, next_token in zip(tokens, [*tokens[1:], None], strict=False):
            category = _CATEGORY_BY_TOKEN_TYPE.get(token.type, "keyword" if token.text in get_keywords() else None)
            if next_token and token.type == "MEMBER" and next_token.type == "LPAR":
                category = "method"
            elif next_token and token.text == "outer" and next_token.type == "LBRACE":
                category = "keyword"
            if category:
                span = fragment.get_span(chunk_offset + token.start, chunk_offset + token.end)
                yield HighlightedToken(span, category, occurrence_by_offset.get(span.start))
