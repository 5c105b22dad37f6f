"""Checks the syntax of Rust regular expressions, which the runtime uses, without importing the runtime.

It reports only definite errors.
"""

import re
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

lazy from clinker_engine.base.patterns.unicode_classes import is_unicode_class

_REPETITION_COUNT_PATTERN = re.compile(r"\{\s*([0-9]{1,9})\s*(?:,\s*([0-9]{0,9})\s*)?\}")
_VERBOSE_REPETITION_COUNT_PATTERN = re.compile(r"\{(?:#.*+|[^}#])*+\}")
_GROUP_START_PATTERN = re.compile(r"\(\?(?:P?<(?P<name>[^>]*)>|(?P<flags>[^:)]*)(?P<end>[:)]))")
_LOOK_AROUND_PATTERN = re.compile(r"\(\?<?[=!]")
_GROUP_NAME_PATTERN = re.compile(r"[^\W\d][\w.\[\]]*")
_INLINE_FLAGS_PATTERN = re.compile(r"[imsUuxR]*(?:-[imsUuxR]+)?")
_CODE_POINT_ESCAPE_PATTERN = re.compile(r"[xuU]\{(\w+)\}|x(\w{2})|u(\w{4})|U(\w{8})")
_UNICODE_CLASS_PATTERN = re.compile(r"[pP](?:\{([^}]+)\}|[CLMNPSZclmnpsz])")
_BOUNDARY_ESCAPE_PATTERN = re.compile(r"b\{(?:start|end)(?:-half)?\}")
_NAMED_CLASS_PATTERN = re.compile(
    r"\[:\^?(?:alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word|xdigit):\]"
)
_VERBOSE_MODE_TRIVIA_PATTERN = re.compile(r"(?:\s+|#.*)*")
_CONTROL_CHARACTER_BY_ESCAPE = {"a": "\a", "f": "\f", "t": "\t", "n": "\n", "r": "\r", "v": "\v"}


class RegexSyntaxError(NamedTuple):
    """`message` is a sentence. `start` and `end` are offsets into the pattern."""

    message: str
    start: int
    end: int


class RegexTokenKind(Enum):
    CHARACTER = "character"  # A literal, `.`, `^`, `$` or `|`; in a class also the `-` of a range.
    ESCAPE = "escape"
    REPETITION = "repetition"  # The `?` that makes a repetition lazy is a token of its own.
    GROUP_START = "group start"  # `(`, `(?<name>` or `(?flags:`.
    GROUP_END = "group end"
    FLAGS = "flags"  # `(?flags)`.
    CLASS_START = "class start"  # `[` or `[^`.
    CLASS_END = "class end"
    NAMED_CLASS = "named class"  # Such as `[:alpha:]`.
    SET_OPERATOR = "set operator"


class RegexToken(NamedTuple):
    kind: RegexTokenKind
    text: str
    start: int
    class_depth: int
    """The number of character classes around the token. A class's own brackets are outside it."""
    name: str = ""
    """The name of a capture group or of a Unicode class."""
    flags: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_capture_group(self) -> bool:
        return self.kind is RegexTokenKind.GROUP_START and (self.text == "(" or bool(self.name))


class _RegexParseError(Exception):
    def __init__(self, error: RegexSyntaxError) -> None:
        self.error = error


@lru_cache(maxsize=1024)
def tokenize_regex(pattern: str) -> list[RegexToken] | RegexSyntaxError:
    """The tokens of `pattern`, without the whitespace and comments of `(?x)`, or its first syntax error."""
    parser = _RegexParser(pattern)
    try:
        parser.parse()
    except _RegexParseError as exception:
        return exception.error
    return parser.tokens


def find_regex_error(pattern: str) -> RegexSyntaxError | None:
    """The first syntax error in `pattern`, or None."""
    result = tokenize_regex(pattern)
    return result if isinstance(result, RegexSyntaxError) else None


class _RegexParser:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.index = 0
        self.is_verbose = False
        self.open_groups: list[tuple[int, bool]] = []  # Each group's offset, and the outer `is_verbose`.
        self.group_names: set[str] = set()
        self.class_depth = 0
        self.tokens: list[RegexToken] = []

    def parse(self) -> None:
        while character := self._peek():
            start = self.index
            if character in "*+?{":
                self._parse_repetition()
            elif character == "(":
                self._parse_group_start()
            elif character == "[":
                self._parse_character_class()
            elif character == ")":
                self._consume_token(RegexTokenKind.GROUP_END)
                if not self.open_groups:
                    raise self._create_error("A `)` has no matching `(`.", start)
                self.is_verbose = self.open_groups.pop()[1]
            else:
                self._parse_character_or_escape()
        if self.open_groups:
            start = self.open_groups[-1][0]
            raise _RegexParseError(RegexSyntaxError("A `(` is not closed.", start, start + 1))

    def _add_token(self, kind: RegexTokenKind, start: int, *, name: str = "", flags: str = "") -> None:
        self.tokens.append(RegexToken(kind, self.pattern[start : self.index], start, self.class_depth, name, flags))

    def _consume_token(self, kind: RegexTokenKind, length: int = 1) -> None:
        self.index += length
        self._add_token(kind, self.index - length)

    def _peek(self) -> str:
        if self.is_verbose:
            self._consume(_VERBOSE_MODE_TRIVIA_PATTERN)
        return self.pattern[self.index : self.index + 1]

    def _consume(self, token_pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = token_pattern.match(self.pattern, self.index)
        self.index = match.end() if match else self.index
        return match

    def _create_error(self, message: str, start: int) -> _RegexParseError:
        return _RegexParseError(RegexSyntaxError(message, start, min(max(self.index, start + 1), len(self.pattern))))

    def _parse_repetition(self) -> None:
        start, operator = self.index, self.pattern[self.index]
        if not self.tokens or self.tokens[-1].text[0] in "(|":
            raise self._create_error(
                f"`{operator}` has nothing to repeat. Write `\\{operator}` for the character.", start
            )
        if operator != "{":
            self.index += 1
        elif (count_match := self._consume_repetition_count()) is None:
            raise self._create_error(
                "A count is written `{2}`, `{2,}` or `{2,5}`. Write `\\{` for the character.", start
            )
        elif count_match[2] and int(count_match[1]) > int(count_match[2]):
            raise self._create_error(f"In `{count_match[0]}`, the minimum is greater than the maximum.", start)
        self._add_token(RegexTokenKind.REPETITION, start)

    def _consume_repetition_count(self) -> re.Match[str] | None:
        if not self.is_verbose:
            return self._consume(_REPETITION_COUNT_PATTERN)
        count_match = self._consume(_VERBOSE_REPETITION_COUNT_PATTERN)
        return (
            _REPETITION_COUNT_PATTERN.fullmatch(_VERBOSE_MODE_TRIVIA_PATTERN.sub("", count_match[0]))
            if count_match
            else None
        )

    def _parse_group_start(self) -> None:
        start, was_verbose, name, flags = self.index, self.is_verbose, "", ""
        if self._consume(_LOOK_AROUND_PATTERN):
            raise self._create_error("Look-ahead and look-behind are not supported.", start)
        if not self.pattern.startswith("(?", start):
            self.index += 1
        elif (match := self._consume(_GROUP_START_PATTERN)) is None:
            raise self._create_error("A `(?` is not closed.", start)
        elif match["name"] is not None:
            name = match["name"]
            if not _GROUP_NAME_PATTERN.fullmatch(name) or name in self.group_names:
                raise self._create_error(f"`{name}` is not valid as the name of a group, or is used twice.", start)
            self.group_names.add(name)
        else:
            flags = match["flags"]
            if not _INLINE_FLAGS_PATTERN.fullmatch(flags) or len(set(flags)) < len(flags) or match[0] == "(?)":
                raise self._create_error(f"`{match[0]}` is not supported. The flags are `i m s x u U R`.", start)
            if "x" in flags:
                self.is_verbose = "x" in flags.partition("-")[0]
            if match["end"] == ")":
                self._add_token(RegexTokenKind.FLAGS, start, flags=flags)
                return
        self._add_token(RegexTokenKind.GROUP_START, start, name=name, flags=flags)
        self.open_groups.append((start, was_verbose))

    def _parse_escape(self, *, in_class: bool) -> str | None:
        """Return the character that the escape denotes, or None for a class or an assertion."""
        start = self.index
        self.index += 1
        if match := self._consume(_CODE_POINT_ESCAPE_PATTERN):
            return self._decode_code_point(match[match.lastindex or 0], start)
        if unicode_class_match := self._consume(_UNICODE_CLASS_PATTERN):
            if (name := unicode_class_match[1]) and not is_unicode_class(name):
                raise self._create_error(
                    f"`{name}` is not a Unicode class, such as `L`, `Greek` or `Alphabetic`.", start
                )
            return None
        if not in_class and self._consume(_BOUNDARY_ESCAPE_PATTERN):
            return None
        letter = self.pattern[self.index : self.index + 1]
        self.index += 1
        if not letter:
            raise self._create_error("A backslash ends the pattern.", start)
        if letter in "dDsSwW" or (letter in "AzbB<>" and not in_class) or (self.is_verbose and letter in "xuUpP"):
            return None
        if letter in _CONTROL_CHARACTER_BY_ESCAPE or (letter.isascii() and not letter.isalnum() and letter not in "<>"):
            return _CONTROL_CHARACTER_BY_ESCAPE.get(letter, letter)
        raise self._create_error(
            "Back-references are not supported."
            if letter.isdigit()
            else f"`\\{letter}` is not a valid escape sequence.",
            start,
        )

    def _decode_code_point(self, digits: str, start: int) -> str:
        code_point = int(digits, 16) if re.fullmatch("[0-9A-Fa-f]+", digits) else -1
        if not 0 <= code_point <= 0x10FFFF or 0xD800 <= code_point <= 0xDFFF:
            raise self._create_error(f"`{digits}` is not the hexadecimal code of a character.", start)
        return chr(code_point)

    def _parse_character_class(self) -> None:
        start = self.index
        while character := self._peek():
            item_start = self.index
            if self.class_depth and self._consume(_NAMED_CLASS_PATTERN):
                self._add_token(RegexTokenKind.NAMED_CLASS, item_start)
            elif character == "[":
                self._parse_class_start()
            elif character == "]":
                self.class_depth -= 1
                self._consume_token(RegexTokenKind.CLASS_END)
                if not self.class_depth:
                    return
            elif self.pattern.startswith(("--", "&&", "~~"), self.index):
                self._consume_token(RegexTokenKind.SET_OPERATOR, 2)
            else:
                self._parse_character_or_range()
        raise _RegexParseError(RegexSyntaxError("A `[` is not closed.", start, start + 1))

    def _parse_class_start(self) -> None:
        """At the start of a class, `-` and `]` are literal."""
        start = self.index
        self.index += 1
        is_negated = self._peek() == "^"
        self.index += is_negated
        self._add_token(RegexTokenKind.CLASS_START, start)
        self.class_depth += 1
        if self._peek() == "]":
            self._consume_token(RegexTokenKind.CHARACTER)
            return
        while self._peek() == "-":
            self._consume_token(RegexTokenKind.CHARACTER)

    def _parse_character_or_range(self) -> None:
        start = self.index
        low = self._parse_character_or_escape()
        if self._peek() != "-":
            return
        dash_index = self.index
        self.index += 1
        if self._peek() in ("", "]", "-"):
            self.index = dash_index
            return
        self.tokens.append(RegexToken(RegexTokenKind.CHARACTER, "-", dash_index, self.class_depth))
        high = self._parse_character_or_escape()
        if low is None or high is None or low > high:
            raise self._create_error(
                f"`{self.pattern[start : self.index]}` is not a valid range. Write `\\-` for a dash.", start
            )

    def _parse_character_or_escape(self) -> str | None:
        """Parse one character or escape, and return the character that it denotes, if any."""
        start = self.index
        if self.pattern[start] != "\\":
            self._consume_token(RegexTokenKind.CHARACTER)
            return self.pattern[start]
        character = self._parse_escape(in_class=self.class_depth > 0)
        unicode_class_match = _UNICODE_CLASS_PATTERN.match(self.pattern, start + 1)
        self._add_token(
            RegexTokenKind.ESCAPE,
            start,
            name=(unicode_class_match[1] or unicode_class_match[0][1]) if unicode_class_match else "",
        )
        return character
