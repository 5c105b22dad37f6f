"""The Lua tokenizer."""

import re
from typing import NamedTuple

KEYWORDS = frozenset(
    (
        *("and", "break", "do", "else", "elseif", "end", "false", "for", "function", "goto", "if", "in"),
        *("local", "nil", "not", "or", "repeat", "return", "then", "true", "until", "while"),
    )
)
KEYWORD_BY_LEGACY_OPERATOR = {"&&": "and", "||": "or"}
NAME_KIND, NUMBER_KIND, STRING_KIND, EOF_KIND = "<name>", "<number>", "<string>", "<end>"

_LUA_TOKEN_PATTERN = re.compile(
    r"""(?P<space>[ \t\r\n\f\v]+|--\[(?P<comment>=*)\[.*?\](?P=comment)\]|--(?!\[=*\[)[^\r\n]*)
    |(?P<name>[A-Za-z_]\w*)
    |(?P<number>0[xX](?:[pP][-+]?|[\w.])*|\.?[0-9](?:[eE][-+]?|[\w.])*)
    |(?P<long_string>\[(?P<level>=*)\[.*?\](?P=level)\])
    |(?P<string>"(?:[^"\\\r\n]|\\z\s*+|\\.)*+"|'(?:[^'\\\r\n]|\\z\s*+|\\.)*+')
    |(?P<unclosed>(?:--)?\[=*\[|["'][^\r\n]*)
    |(?P<symbol>\.\.\.?|[=~<>!]=|<<|>>|//|::|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_NUMBER_PATTERN = re.compile(
    r"0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(?:p[-+]?[0-9]+)?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?", re.I
)
_ESCAPE_PATTERN = re.compile(
    r"""\\(?:[abfnrtvz\\"'\r\n]|x[0-9a-fA-F]{2}|u\{[0-9a-fA-F]+\}|(?!25[6-9]|2[6-9][0-9]|[3-9][0-9]{2})[0-9]|(.))"""
)


class LuaToken(NamedTuple):
    """The `kind` of a keyword or a symbol is its text."""

    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class LuaSyntaxError(Exception):
    """`replacement` is the suggested text for `token`, if there is one."""

    def __init__(self, message: str, token: LuaToken, replacement: str | None = None) -> None:
        super().__init__(message)
        self.token = token
        self.replacement = replacement


def tokenize(text: str) -> list[LuaToken]:
    tokens = []
    for match in _LUA_TOKEN_PATTERN.finditer(text):
        if match.lastgroup != "space":
            tokens.append(_classify_token(match.lastgroup, LuaToken(match.group(), match.group(), match.start())))
    return [*tokens, LuaToken(EOF_KIND, "", len(text))]


def _classify_token(group_name: str | None, token: LuaToken) -> LuaToken:
    if group_name == "unclosed":
        description = "comment" if token.text.startswith("--") else "string"
        raise LuaSyntaxError(f"This {description} is never closed.", token)
    if group_name == "number" and not _NUMBER_PATTERN.fullmatch(token.text):
        raise LuaSyntaxError(f"`{token.text}` is not a number.", token)
    if group_name == "string":
        _check_escapes(token)
    kind_by_group = {
        "name": token.text if token.text in KEYWORDS else NAME_KIND,
        "number": NUMBER_KIND,
        "string": STRING_KIND,
        "long_string": STRING_KIND,
    }
    return token._replace(
        kind=kind_by_group.get(group_name or "") or KEYWORD_BY_LEGACY_OPERATOR.get(token.text, token.text)
    )


def _check_escapes(token: LuaToken) -> None:
    for escape_match in _ESCAPE_PATTERN.finditer(token.text):
        if escape_match[1]:
            message = f"`{escape_match[0]}` is not an escape in Lua. Lua's patterns use `%`, as in `%d`."
            raise LuaSyntaxError(message, LuaToken(STRING_KIND, escape_match[0], token.start + escape_match.start()))
