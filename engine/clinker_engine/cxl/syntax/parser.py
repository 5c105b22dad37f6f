"""Parses one statement at a time, so that a keystroke reparses one statement and a syntax error stays local."""

import re
from functools import lru_cache
from itertools import accumulate

from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.cxl.syntax.grammar import parse_tokens
from clinker_engine.cxl.syntax.nodes import ParsedCxlChunk
from clinker_engine.cxl.syntax.recovery import parse_with_recovery
from clinker_engine.cxl.syntax.sql_forms import diagnose_sql_form
from clinker_engine.cxl.syntax.tokens import STATEMENT_KEYWORDS, filter_significant_tokens, scan_tokens

# No string spans lines and no expression contains these keywords, so this boundary is never inside a statement.
_STATEMENT_LOOKAHEAD = rf"(?=[ \t]*(?:{'|'.join(STATEMENT_KEYWORDS)})\b(?![ \t]*:))"
_CHUNK_BOUNDARY_PATTERN = re.compile(rf"[\r\n]{_STATEMENT_LOOKAHEAD}")
_LINE_FEED_BOUNDARY_PATTERN = re.compile(rf"\n{_STATEMENT_LOOKAHEAD}")
"""For text without a carriage return. Its literal first character makes the search more than twice as fast."""
_DOTTED_PATH_PATTERN = re.compile(r"\w+(?:\s*\.\s*\w+)*")


@lru_cache(maxsize=1024)
def find_mentioned_names(text: str) -> frozenset[str]:
    """Every word and every prefix of a dotted path: a superset of the columns that `text` refers to."""
    names: set[str] = set()
    for path in _DOTTED_PATH_PATTERN.findall(text):
        segments = [segment.strip() for segment in path.split(".")]
        names.update(segments, accumulate(segments, "{}.{}".format))
    return frozenset(names)


@lru_cache(maxsize=16)
def split_chunks(text: str) -> tuple[tuple[int, str], ...]:
    """The offset and the text of each chunk."""
    chunk_texts = (_CHUNK_BOUNDARY_PATTERN if "\r" in text else _LINE_FEED_BOUNDARY_PATTERN).split(text)
    offsets = accumulate([len(chunk_text) + 1 for chunk_text in chunk_texts], initial=0)
    return tuple(zip(offsets, chunk_texts, strict=False))


@lru_cache(maxsize=8192)
def parse_chunk(text: str, is_single_expression: bool = False) -> ParsedCxlChunk:
    """`is_single_expression` affects only error recovery."""
    tokens = filter_significant_tokens(scan_tokens(text))
    statements = parse_tokens(tokens)
    chunk = (
        parse_with_recovery(text, tokens, is_single_expression) if statements is None else ParsedCxlChunk(statements)
    )
    # The value of an unset environment variable may be any text: an operator, a date, or whole statements.
    if UNSET_VARIABLE_MARKER in text and (chunk.errors or len(chunk.statements) > 1):
        return ParsedCxlChunk(chunk.statements, recovery_offset=0)
    # Most SQL forms parse, as several statements on one line.
    if (chunk.errors or len(chunk.statements) > 1) and (error := diagnose_sql_form(text, tokens)):
        line_start = text.rfind("\n", 0, error.start) + 1
        earlier_errors = (syntax_error for syntax_error in chunk.errors if syntax_error.end < line_start)
        if chunk.recovery_offset is None or chunk.recovery_offset >= line_start:
            return ParsedCxlChunk(chunk.statements, (*earlier_errors, error), error.start)
    return chunk
