"""Matches a job's patterns with RE2, in time linear in the text."""

import sys
from collections.abc import Callable
from functools import cache

import re2

from clinker_engine.base.patterns.regex import RegexToken, RegexTokenKind
from clinker_engine.jobs.patterns import JobPattern
from clinker_engine.runtime.errors import RunError

type GroupSpans = list[tuple[int, int]]

_UNANCHORED = re2._re2.RE2.Anchor.UNANCHORED
_ASCII_MEMBERS_BY_CLASS = {"s": r"\t-\r "}
_UNICODE_MEMBERS_BY_CLASS = {"d": r"\p{Nd}", "w": r"\p{L}\p{M}\p{Nd}\p{Pc}", "s": r"\t-\r\x{85}\p{Z}"}


class PatternMatcher:
    r"""RE2's `\w`, `\d` and `\s` are ASCII-only but faster, so a pattern has an ASCII and a Unicode form."""

    def __init__(self, pattern: JobPattern) -> None:
        self._match_ascii = _compile_pattern(pattern, _ASCII_MEMBERS_BY_CLASS)
        self._match_unicode = _compile_pattern(pattern, _UNICODE_MEMBERS_BY_CLASS)

    def search_groups(self, text: str) -> list[str | None] | None:
        """The first match, followed by each group. A group that did not participate is None."""
        utf_8_bytes = text.encode()
        is_ascii = len(utf_8_bytes) == len(text)
        group_spans = (self._match_ascii if is_ascii else self._match_unicode)(
            _UNANCHORED, utf_8_bytes, 0, len(utf_8_bytes)
        )
        if group_spans[0][0] < 0:
            return None
        if is_ascii:
            return [text[start:end] if start >= 0 else None for start, end in group_spans]
        return [utf_8_bytes[start:end].decode(errors="replace") if start >= 0 else None for start, end in group_spans]


def _compile_pattern(
    pattern: JobPattern, members_by_class: dict[str, str]
) -> Callable[[object, bytes, int, int], GroupSpans]:
    """The binding's match objects take nine times as long as the match itself, so this calls its private layer."""
    translated_pattern = "".join(_translate_token(token, members_by_class) for token in pattern.tokens)
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 64 * 1024**2
    compiled_pattern = re2._re2.RE2(translated_pattern.encode(), options)
    if not compiled_pattern.ok():
        raise RunError(f"This pattern cannot be used: {compiled_pattern.error().decode()}.", pattern.fragment.span)
    find_group_spans: Callable[[object, bytes, int, int], GroupSpans] = compiled_pattern.Match
    return find_group_spans


def _translate_token(token: RegexToken, members_by_class: dict[str, str]) -> str:
    if token.is_capture_group:
        return "("  # RE2 allows fewer names than Rust.
    if token.kind is RegexTokenKind.REPETITION:
        return "".join(token.text.split())
    if token.kind is not RegexTokenKind.ESCAPE:
        return token.text
    letter = token.text[1]
    if letter in "uU":
        return rf"\x{{{token.text[2:].strip('{}')}}}"
    if (members := members_by_class.get(letter.lower())) is None:
        return token.text
    if letter.islower():
        return members if token.class_depth else f"[{members}]"
    return _negate_class(members) if token.class_depth else f"[^{members}]"


@cache
def _negate_class(members: str) -> str:
    """The complement of `members` as ranges, because a class cannot contain a negated class."""
    characters = "".join(map(chr, [*range(0xD800), *range(0xE000, sys.maxunicode + 1)]))
    character_runs = re2.findall(f"[^{members}]+", characters)
    return "".join(
        rf"\x{{{ord(character_run[0]):x}}}-\x{{{ord(character_run[-1]):x}}}" for character_run in character_runs
    )
