"""The CXL formatter. It changes whitespace and quote style, and keeps the author's line breaks."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.cxl.syntax.nodes import CxlNode, CxlToken
from clinker_engine.cxl.syntax.parser import parse_chunk, split_chunks
from clinker_engine.cxl.syntax.tokens import CLOSING_BRACKET_TYPES, CLOSING_TYPE_BY_OPENING_BRACKET, scan_tokens

INDENT = "  "
_NO_SPACE_AFTER_TOKEN_TYPES = frozenset({"LPAR", "LSQB", "DOT"})
_NO_SPACE_BEFORE_TOKEN_TYPES = frozenset({"RPAR", "RSQB", "DOT", "COMMA", "COLON"})
_NO_SPACE_BEFORE_IN_PARENT = {("LPAR", "arguments"), ("LPAR", "parameters"), ("LSQB", "index"), ("RBRACE", "map")}
_NO_SPACE_AFTER_IN_PARENT = {("MINUS", "unary"), ("LBRACE", "map")}


class FormattedToken(NamedTuple):
    """A token or a comment after formatting. `start` and `end` are offsets in the original text."""

    leading_whitespace: str
    text: str
    start: int
    end: int


class _SourceToken(NamedTuple):
    token: CxlToken
    chunk_offset: int
    parent_type: str
    """The type of the token's parent node."""
    starts_statement: bool
    line_break_count: int
    """The number of line breaks directly before the token."""


def format_text(text: str) -> str | None:
    """Return the formatted text, or None if `text` has a syntax error."""
    formatted_tokens = format_tokens(text)
    return (
        None
        if formatted_tokens is None
        else "".join(formatted_token.leading_whitespace + formatted_token.text for formatted_token in formatted_tokens)
        + "\n" * bool(formatted_tokens)
    )


def format_tokens(text: str, *, is_block_scalar: bool = True) -> list[FormattedToken] | None:
    """Unless `is_block_scalar`, no line is added and no quote is changed, since the YAML quoting may depend on them."""
    if any(
        (chunk := parse_chunk(chunk_text, False)).errors or chunk.recovery_offset is not None
        for _, chunk_text in split_chunks(text)
    ):
        return None
    formatted_tokens: list[FormattedToken] = []
    bracket_indent_levels: list[int] = []  # For each open bracket, the indentation of its line.
    indent_level = 0
    previous_token: _SourceToken | None = None
    for source_token in _iter_source_tokens(text):
        token = source_token.token
        opening_indent_level = (
            bracket_indent_levels.pop() if token.type in CLOSING_BRACKET_TYPES and bracket_indent_levels else None
        )
        line_break_count = _count_output_line_breaks(previous_token, source_token, is_block_scalar)
        if line_break_count:
            inner_indent_level = bracket_indent_levels[-1] + 1 if bracket_indent_levels else 0
            indent_level = (
                inner_indent_level + (token.type == "ELSE") if opening_indent_level is None else opening_indent_level
            )
        leading_whitespace = (
            "\n" * line_break_count + INDENT * indent_level
            if line_break_count
            else _get_spacing(previous_token, source_token)
        )
        formatted_tokens.append(
            FormattedToken(
                leading_whitespace,
                _normalize_token_text(token, is_block_scalar),
                source_token.chunk_offset + token.start,
                source_token.chunk_offset + token.end,
            )
        )
        if token.type in CLOSING_TYPE_BY_OPENING_BRACKET:
            bracket_indent_levels.append(indent_level)
        previous_token = source_token
    return formatted_tokens


def _iter_source_tokens(text: str) -> Iterator[_SourceToken]:
    line_break_count = 0
    for chunk_offset, chunk_text in split_chunks(text):
        statements = parse_chunk(chunk_text, False).statements
        statement_starts = {statement.start for statement in statements}
        parent_type_by_offset = _index_parent_types(statements)
        for token in scan_tokens(chunk_text):
            if token.type == "_NL":
                line_break_count += 1
            else:
                yield _SourceToken(
                    token,
                    chunk_offset,
                    parent_type_by_offset.get(token.start, ""),
                    token.start in statement_starts,
                    line_break_count,
                )
                line_break_count = 0
        # `split_chunks` consumed one line break, or the LF of a CRLF.
        line_break_count += not chunk_text.endswith("\r")


def _index_parent_types(statements: list[CxlNode]) -> dict[int, str]:
    nodes = (node for statement in statements for node in statement.iter_subtree())
    return {child.start: node.type for node in nodes for child in node.children if not child.children}


def _count_output_line_breaks(
    previous_token: _SourceToken | None, source_token: _SourceToken, is_block_scalar: bool
) -> int:
    if previous_token is None:
        return 0
    allows_blank_line = (
        previous_token.token.type not in CLOSING_TYPE_BY_OPENING_BRACKET
        and source_token.token.type not in CLOSING_BRACKET_TYPES
    )
    return max(
        min(source_token.line_break_count, 1 + allows_blank_line), is_block_scalar and source_token.starts_statement
    )


def _get_spacing(previous_token: _SourceToken | None, source_token: _SourceToken) -> str:
    if previous_token is None:
        return ""
    if source_token.token.type == "COMMENT":
        return "  "
    previous_type, token_type = previous_token.token.type, source_token.token.type
    has_no_space = previous_type in _NO_SPACE_AFTER_TOKEN_TYPES or token_type in _NO_SPACE_BEFORE_TOKEN_TYPES
    return (
        ""
        if has_no_space
        or (token_type, source_token.parent_type) in _NO_SPACE_BEFORE_IN_PARENT
        or (previous_type, previous_token.parent_type) in _NO_SPACE_AFTER_IN_PARENT
        else " "
    )


def _normalize_token_text(token: CxlToken, is_block_scalar: bool) -> str:
    text = token.text
    if token.type == "SCOPE":
        return "".join(text.split())
    if token.type == "STRING" and is_block_scalar and text[0] == "'" and '"' not in text and "\\" not in text:
        return f'"{text[1:-1]}"'
    return text.rstrip(" \t") if token.type == "COMMENT" else text
