"""A job's regular expressions. They use Rust's syntax, as in CXL, and are matched by RE2 in linear time."""

import re
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.patterns.regex import RegexSyntaxError, RegexToken, RegexTokenKind, tokenize_regex
from clinker_engine.base.span import Span
from clinker_engine.jobs.re2_unicode_classes import RE2_UNICODE_CLASSES
from clinker_engine.jobs.rules import INVALID_PATTERN

MAX_REPETITION_COUNT = 1000


class CaptureGroup(NamedTuple):
    """A capture group. `name` is empty for an unnamed group."""

    name: str
    span: Span


class JobPattern(NamedTuple):
    fragment: Fragment
    tokens: tuple[RegexToken, ...]
    capture_groups: tuple[CaptureGroup, ...]


def parse_pattern(fragment: Fragment, diagnostics: list[Diagnostic]) -> JobPattern | None:
    tokens = tokenize_regex(fragment.text)
    if isinstance(tokens, RegexSyntaxError):
        span = fragment.get_span(tokens.start, tokens.end)
        diagnostics.append(INVALID_PATTERN.create_diagnostic(span, tokens.message))
        return None
    excessive_repetition = _find_excessive_repetition(tokens)
    for index, token in enumerate(tokens):
        unsupported_feature = _find_unsupported_syntax(token, tokens[max(index - 2, 0) : index])
        if token is excessive_repetition:
            unsupported_feature = (
                f"repetition counts above {MAX_REPETITION_COUNT}, including the product of nested counts"
            )
        if unsupported_feature:
            message = f"A job's patterns do not support {unsupported_feature}."
            diagnostics.append(INVALID_PATTERN.create_diagnostic(fragment.get_span(token.start, token.end), message))
            return None
    groups = (
        CaptureGroup(token.name, fragment.get_span(token.end - 1 - len(token.name), token.end - bool(token.name)))
        for token in tokens
        if token.is_capture_group
    )
    return JobPattern(fragment, tuple(tokens), tuple(groups))


def _find_excessive_repetition(tokens: list[RegexToken]) -> RegexToken | None:
    """RE2 limits the product of nested counts, such as those of `(?:a{100}){20}`."""
    max_product_per_open_group = [1]
    repetition_product = 1
    for token in tokens:
        if token.kind is RegexTokenKind.REPETITION:
            repetition_product *= max([1, *map(int, re.findall("[0-9]+", token.text))])
        elif token.kind is RegexTokenKind.GROUP_END:
            repetition_product = max_product_per_open_group.pop()
        else:
            repetition_product = 1
        if token.kind is RegexTokenKind.GROUP_START:
            max_product_per_open_group.append(1)
        if repetition_product > MAX_REPETITION_COUNT:
            return token
        max_product_per_open_group[-1] = max(max_product_per_open_group[-1], repetition_product)
    return None


def _find_unsupported_syntax(token: RegexToken, previous_tokens: list[RegexToken]) -> str:
    if token.kind is RegexTokenKind.ESCAPE and token.name and token.name not in RE2_UNICODE_CLASSES:
        return r"this Unicode class. Use a short category or a script's full name, as in `\p{Lu}` and `\p{Greek}`"
    if token.class_depth and token.kind in (RegexTokenKind.CLASS_START, RegexTokenKind.SET_OPERATOR):
        return "nested character classes or set operations on classes"
    if token.text in (r"\<", r"\>") or token.text.startswith(r"\b{"):
        return r"one-sided word boundaries. Use `\b`"
    if not set(token.flags) <= set("imsU-"):
        return "flags other than `i`, `m`, `s` and `U`"
    previous_quantifier_mask = [previous_token.kind is RegexTokenKind.REPETITION for previous_token in previous_tokens]
    if (
        token.kind is RegexTokenKind.REPETITION
        and previous_quantifier_mask[-1:] == [True]
        and (token.text != "?" or all(previous_quantifier_mask))
    ):
        return "a quantifier directly after another. Put the first one in `(?:...)`"
    return ""
