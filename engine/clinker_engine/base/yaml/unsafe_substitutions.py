"""Finds environment values that YAML would read as a tag, an anchor, an alias or a comment, and so drop or leak."""

import re
from contextlib import suppress

import yaml

from clinker_engine.base import rules
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.environment import PLACEHOLDER_PATTERN
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.source_map import Replacement, SourceMap
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.events import InvalidYamlError, parse_events

_LEADING_INDICATOR_PATTERN = re.compile(r"\s*[!&*#]")
_COMMENT_START_PATTERN = re.compile(r"\s#")


def find_unsafe_replacements(text: str, replacements: list[Replacement]) -> list[Replacement]:
    """Only a value in a plain scalar is unsafe, so `text` is parsed with neutral values to find those."""
    candidates = [
        replacement
        for replacement in replacements
        if (_LEADING_INDICATOR_PATTERN.match(replacement.text) or _COMMENT_START_PATTERN.search(replacement.text))
        and not text.endswith(f":-{replacement.text}}}", replacement.start, replacement.end)
    ]
    if not candidates:
        return []
    source_map = SourceMap(
        text,
        [
            replacement._replace(text=UNSET_VARIABLE_MARKER) if replacement in candidates else replacement
            for replacement in replacements
        ],
    )
    unsafe_replacements: list[Replacement] = []
    with suppress(InvalidYamlError):
        for event in parse_events(source_map.text):
            if isinstance(event, yaml.ScalarEvent) and not event.style and event.start_mark and event.end_mark:
                start, end = source_map.get_original_range(event.start_mark.index, event.end_mark.index)
                unsafe_replacements += (
                    candidate
                    for candidate in candidates
                    if start <= candidate.start < end
                    and _is_unsafe_value(text[start : candidate.start], candidate.text)
                )
    return unsafe_replacements


def _is_unsafe_value(prefix: str, value: str) -> bool:
    """`prefix` is the source text of the plain scalar before the value."""
    return bool(
        _COMMENT_START_PATTERN.search(prefix[-1:] + value) or (not prefix and _LEADING_INDICATOR_PATTERN.match(value))
    )


def diagnose_unsafe_value(placeholder_span: Span) -> Diagnostic:
    name = match["name"] if (match := PLACEHOLDER_PATTERN.match(placeholder_span.text)) else ""
    message = f"YAML would read the value of `{name}` as a tag, an anchor, an alias or a comment. Quote it here."
    return rules.UNSAFE_VARIABLE.create_diagnostic(placeholder_span, message)
