"""The scanner. It uses the grammar's terminals, and turns invalid text into error tokens."""

import re
import unicodedata
from functools import cache
from sys import intern

from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME
from clinker_engine.cxl.syntax.grammar import load_lark_parser
from clinker_engine.cxl.syntax.nodes import CxlToken

TRACE_LEVELS = ("debug", "info", "warn", "error")
STATEMENT_KEYWORDS = ("emit", "let", "filter", "distinct", "trace", "use", "fn")
LITERAL_TOKEN_TYPES = frozenset({"INTEGER", "FLOAT", "STRING", "DATE", "TRUE", "FALSE", "NULL"})
OPERAND_END_TOKEN_TYPES = LITERAL_TOKEN_TYPES | {
    "NAME",
    "IT",
    "MEMBER",
    "NOW",
    "WILDCARD",
    "MISSING",
    "RPAR",
    "RSQB",
    "RBRACE",
}
CLOSING_TYPE_BY_OPENING_BRACKET = {"LPAR": "RPAR", "LSQB": "RSQB", "LBRACE": "RBRACE", "ARMS": "RBRACE"}
CLOSING_BRACKET_TYPES = frozenset(CLOSING_TYPE_BY_OPENING_BRACKET.values())
CHARACTER_BY_ESCAPE = {"\\": "\\", '"': '"', "'": "'", "n": "\n", "t": "\t", "r": "\r"}

_ESCAPE_SEQUENCE_PATTERN = re.compile(r"\\(.)")
# Error tokens that start like a terminal are matched before the terminals, and the others after them.
_HIGH_PRIORITY_ERROR_PATTERNS = {
    "NON_ASCII_NAME": r"[A-Za-z0-9_]*+[^\W\x00-\x7f]\w*",
    "FOREIGN_SPELLING": r"[=!]==|<>|::|&&?|\|\|?|!(?!=)|;",
    "FOREIGN_COMMENT": r"//[^\r\n]*",
}
_LOW_PRIORITY_ERROR_PATTERNS = {
    "UNCLOSED_STRING": r"""["'][^\r\n]*""",
    "CURLY_QUOTED_STRING": r"[“‘][^”’\r\n]*[”’]",
    "BAD_DATE": r"#[0-9][-/.:0-9T ]*#|#[0-9]+[-/][-/0-9]*",
    "DIGIT_COMMENT": r"#[^\r\n]*",
    "INVALID_CHARACTER": r"[^ \t]",
}
ERROR_TOKEN_TYPES = frozenset(_HIGH_PRIORITY_ERROR_PATTERNS | _LOW_PRIORITY_ERROR_PATTERNS)
_TYPE_BY_PREVIOUS_TYPE_AND_TEXT = {
    ("EMIT", "each"): "EACH",
    ("MATCH", "{"): "ARMS",
    ("TRACE", "if"): "GUARD",
    ("LEVEL", "if"): "GUARD",
} | {("TRACE", level): "LEVEL" for level in TRACE_LEVELS}
_TYPES_BEFORE_CONTEXTUAL_TOKENS = frozenset(previous_type for previous_type, _ in _TYPE_BY_PREVIOUS_TYPE_AND_TEXT)


@cache
def get_token_type_by_text() -> dict[str, str]:
    """Map the text of each keyword and operator to its token type."""
    return {
        terminal.pattern.value: intern(str(terminal.name))
        for terminal in load_lark_parser().terminals
        if terminal.pattern.type == "str"
    }


@cache
def get_keywords() -> frozenset[str]:
    return frozenset(text for text in get_token_type_by_text() if text.isidentifier())


def is_cxl_name(text: str) -> bool:
    """Whether CXL can use the text as the name of a column or a `let`."""
    return text.isascii() and text.isidentifier() and text not in get_keywords()


def to_cxl_name(text: str) -> str:
    """A CXL name for a column's name: `unit_price` for `Unit Price`. Empty if `text` has no ASCII letter or digit."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = "_".join(re.findall("[a-z0-9]+", ascii_text.lower()))
    return name if is_cxl_name(name) or not name else f"_{name}" if name[0].isdigit() else f"{name}_"


@cache
def _compile_token_pattern() -> re.Pattern[str]:
    terminals = sorted(load_lark_parser().terminals, key=lambda terminal: -terminal.priority)
    pattern_by_terminal = {
        terminal.name: terminal.pattern.value for terminal in terminals if terminal.pattern.type == "re"
    }
    operator_texts = sorted(get_token_type_by_text().keys() - get_keywords(), key=len, reverse=True)
    pattern_by_group_name = (
        _HIGH_PRIORITY_ERROR_PATTERNS
        | pattern_by_terminal
        | {"SYMBOL": "|".join(map(re.escape, operator_texts))}
        | _LOW_PRIORITY_ERROR_PATTERNS
    )
    return re.compile(
        r"[ \t]*+(?:"
        + "|".join(f"(?P<{name}>{group_pattern})" for name, group_pattern in pattern_by_group_name.items())
        + r"|\Z)"
    )


def scan_tokens(text: str) -> list[CxlToken]:
    """Return all tokens, including comments and line breaks."""
    token_type_by_text = get_token_type_by_text()
    tokens: list[CxlToken] = []
    previous_type = ""
    for match in _compile_token_pattern().finditer(text):
        if (token_type := match.lastgroup) is None:
            break
        token_text = match[token_type]
        start, end = match.span(token_type)
        if previous_type == "DOT" and token_type == "NAME":
            token_type = "MEMBER"
        elif token_type in ("NAME", "SYMBOL"):
            token_type = token_type_by_text.get(token_text, token_type)
            if previous_type in _TYPES_BEFORE_CONTEXTUAL_TOKENS:
                token_type = _TYPE_BY_PREVIOUS_TYPE_AND_TEXT.get((previous_type, token_text), token_type)
            elif previous_type == "FN" and token_type == "NAME":
                token_type = "FUNCTION"
            elif (
                previous_type == "NAME"
                and token_type == "LPAR"
                and (tokens[-1].end == start or tokens[-1].text in AGGREGATE_BY_NAME)
            ):
                tokens[-1].type = "FUNCTION"
        tokens.append(CxlToken(token_type, token_text, start, end))
        previous_type = token_type
    return tokens


def filter_significant_tokens(tokens: list[CxlToken]) -> list[CxlToken]:
    """Return the parser's input: no comments, consecutive line breaks merged, none before `else` or at either end, and
    a final `$END`.
    """
    significant_tokens: list[CxlToken] = []
    line_break = None
    for token in tokens:
        if token.type == "_NL":
            line_break = line_break or token
        elif token.type != "COMMENT":
            if line_break and significant_tokens and token.type != "ELSE":
                significant_tokens.append(line_break)
            line_break = None
            significant_tokens.append(token)
    end = significant_tokens[-1].end if significant_tokens else 0
    return [*significant_tokens, CxlToken("$END", "", end, end)]


def unescape_string(literal: str) -> str:
    r"""Return the value of a quoted string. An unknown escape keeps its backslash, so that `\d` works in a pattern."""
    content = literal[1:-1]
    return (
        _ESCAPE_SEQUENCE_PATTERN.sub(lambda match: CHARACTER_BY_ESCAPE.get(match[1], match[0]), content)
        if "\\" in content
        else content
    )
