"""Recovers from invalid YAML line by line, so that an incomplete line gives one error and the rest is still parsed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.source_map import Replacement, SourceMap
from clinker_engine.base.yaml.events import YamlParseError, find_parse_error

MAX_RECOVERY_COUNT = 6
LOOKBEHIND_LINE_COUNT = 20

_NON_EMPTY_LINE_PATTERN = re.compile(r"[^\r\n]+")
_LINE_PARTS_PATTERN = re.compile(
    r"(?P<indent>[ \t]*(?:-[ \t]+)*)(?P<key>[\w.$-]+:(?:[ \t]+|$))?(?P<value>.*?)(?:[ \t]+#.*)?[ \t]*"
)
_UNICODE_SPACE_PATTERN = re.compile("[\xa0\u2000-\u200b\u202f\u3000]")
_KEY_WITHOUT_COLON_PATTERN = re.compile(r"[\w.$-]+")
_KEY_WITHOUT_SPACE_PATTERN = re.compile(r"[\w.-]+:(?=[^\s:/])")
_QUOTE_OR_BRACKET_PATTERN = re.compile(r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|["'])|[\[\]{}]""")
_CLOSING_BRACKET_BY_OPENING = {"[": "]", "{": "}"}


class RecoveredYamlError(NamedTuple):
    """`start` and `end` are the offsets of the error in the text before substitution and recovery."""

    start: int
    end: int
    message: str


class _RecoveryCandidate(NamedTuple):
    replacement: Replacement
    error_start: int
    error_end: int
    message: str


def recover_yaml(source_map: SourceMap, parse_error: YamlParseError) -> tuple[SourceMap, list[RecoveredYamlError]]:
    """Return the closest valid YAML that was found for `source_map`, and the errors that were recovered from."""
    recovered_errors: list[RecoveredYamlError] = []
    remaining_error: YamlParseError | None = parse_error
    while (
        remaining_error
        and len(recovered_errors) < MAX_RECOVERY_COUNT
        and (best_recovery := _find_best_candidate(source_map.text, remaining_error))
    ):
        candidate, remaining_error = best_recovery
        recovered_errors.append(
            RecoveredYamlError(
                *source_map.get_original_range(candidate.error_start, candidate.error_end), candidate.message
            )
        )
        source_map = source_map.apply_replacements([candidate.replacement])
    if remaining_error:
        start, end = _get_error_range(source_map.text, remaining_error)
        recovered_errors.append(
            RecoveredYamlError(*source_map.get_original_range(start, end), _format_error(remaining_error))
        )
        source_map = _strip_to_first_key_and_name(source_map)
    return source_map, recovered_errors


def _find_best_candidate(
    text: str, parse_error: YamlParseError
) -> tuple[_RecoveryCandidate, YamlParseError | None] | None:
    """The first change that makes the text valid, or else the first that gets the parser past this line."""
    partial_result = None
    for candidate in _generate_candidates(text, parse_error):
        start, end, new_text = candidate.replacement
        recovered_text = text[:start] + new_text + text[end:]
        if (next_error := find_parse_error(recovered_text)) is None:
            return candidate, None
        line_end = _find_line_end(
            recovered_text, max(start + len(new_text), _get_error_offset(parse_error) + len(new_text) - (end - start))
        )
        if partial_result is None and _get_error_offset(next_error) > line_end:
            partial_result = candidate, next_error
    return partial_result


def _generate_candidates(text: str, parse_error: YamlParseError) -> Iterator[_RecoveryCandidate]:
    line_matches = _find_suspect_lines(text, parse_error)
    for propose_candidates in (_propose_line_repairs, _propose_value_removal, _propose_line_removal):
        for line_match in line_matches:
            yield from propose_candidates(line_match, parse_error)


def _find_suspect_lines(text: str, parse_error: YamlParseError) -> list[re.Match[str]]:
    """The lines that may have caused `parse_error`, most likely first."""
    line_matches = [
        line_match
        for line_match in _NON_EMPTY_LINE_PATTERN.finditer(text, 0, _find_line_end(text, parse_error.offset))
        if line_match.group().strip()
    ]
    line_matches = [line_match for line_match in line_matches if not line_match.group().lstrip().startswith("#")]
    error_lines = [
        line_match
        for line_match in line_matches
        if line_match.start() <= _get_error_offset(parse_error) <= line_match.end()
    ]
    unclosed_flow_lines = [
        line_match
        for line_match in line_matches[-LOOKBEHIND_LINE_COUNT:]
        if "flow" in parse_error.context and _get_missing_closing_delimiters(line_match.group())
    ]
    # An unclosed quote extends to the next quote, so the parser fails only after that.
    unclosed_quote_lines = [
        line_match
        for line_match in line_matches[-LOOKBEHIND_LINE_COUNT:]
        if _get_missing_closing_delimiters(line_match.group()).startswith(("'", '"'))
    ]
    match_by_offset = {
        line_match.start(): line_match
        for line_match in (*unclosed_quote_lines, *unclosed_flow_lines[-1:], *error_lines, *reversed(line_matches[-2:]))
    }
    return [
        parts_match
        for line_match in match_by_offset.values()
        if (parts_match := _LINE_PARTS_PATTERN.fullmatch(text, *line_match.span()))
    ]


def _propose_line_repairs(line_match: re.Match[str], parse_error: YamlParseError) -> Iterator[_RecoveryCandidate]:
    value_text, (start, end) = line_match["value"], line_match.span("value")
    if "\t" in line_match["indent"]:
        replacement = Replacement(*line_match.span("indent"), line_match["indent"].expandtabs(2))
        yield _RecoveryCandidate(
            replacement,
            line_match.start(),
            max(end, line_match.end("indent")),
            "YAML is indented with spaces, never tabs.",
        )
    if space_match := _UNICODE_SPACE_PATTERN.search(line_match.string, *line_match.span()):
        replacement = Replacement(*line_match.span(), _UNICODE_SPACE_PATTERN.sub(" ", line_match.group()))
        message = f"This line has a special space, U+{ord(space_match.group()):04X}, where YAML needs an ordinary one."
        yield _RecoveryCandidate(replacement, line_match.start(), line_match.end(), message)
    if value_text.startswith("```"):
        yield _RecoveryCandidate(
            Replacement(*line_match.span(), ""), start, end, "Remove this Markdown fence. It is not YAML."
        )
    if not line_match["key"] and _KEY_WITHOUT_COLON_PATTERN.fullmatch(value_text):
        yield _RecoveryCandidate(Replacement(end, end, ":"), start, end, f"`{value_text}` needs a `:` and a value.")
    elif not line_match["key"] and (key_match := _KEY_WITHOUT_SPACE_PATTERN.match(value_text)):
        colon_end = start + key_match.end()
        yield _RecoveryCandidate(
            Replacement(colon_end, colon_end, " "), start, colon_end, "A key's `:` needs a space after it."
        )
    elif value_text[:1] in tuple("\"'[{") and (closing_delimiters := _get_missing_closing_delimiters(value_text)):
        replacement = Replacement(end, end, " " * value_text.endswith(":") + closing_delimiters)
        yield _RecoveryCandidate(replacement, start, end, f"This needs a closing `{closing_delimiters[0]}`.")


def _propose_value_removal(line_match: re.Match[str], parse_error: YamlParseError) -> Iterator[_RecoveryCandidate]:
    start, end = line_match.span("value")
    if line_match["key"] and line_match["value"] and start <= parse_error.offset <= end:
        hint = " Put the whole value in quotes, or in a `|` block." if line_match["value"][0] not in "[{|>" else ""
        cause = (
            "This `: ` would start another key."
            if "mapping values" in parse_error.message
            else _format_error(parse_error)
        )
        yield _RecoveryCandidate(Replacement(start, line_match.end(), ""), start, end, cause + hint)


def _propose_line_removal(line_match: re.Match[str], parse_error: YamlParseError) -> Iterator[_RecoveryCandidate]:
    start = line_match.start() + len(line_match.group()) - len(line_match.group().lstrip(" "))
    end = max(line_match.end("value"), start + 1)
    is_misindented = (
        "block" in parse_error.context
        or "mapping values" in parse_error.message
        or "document start" in parse_error.message
    )
    message = (
        "The indentation of this line does not match the lines around it."
        if is_misindented
        else _format_error(parse_error)
    )
    if "-" in line_match["indent"]:
        yield _RecoveryCandidate(Replacement(line_match.end("indent"), line_match.end(), ""), start, end, message)
    yield _RecoveryCandidate(Replacement(*line_match.span(), ""), start, end, message)


def _get_missing_closing_delimiters(text: str) -> str:
    """The delimiters that would close the unclosed quotes and brackets of `text`."""
    expected_delimiters: list[str] = []
    for token in _QUOTE_OR_BRACKET_PATTERN.findall(text):
        if token in ("'", '"'):
            expected_delimiters.append(token)
            break
        if token in _CLOSING_BRACKET_BY_OPENING:
            expected_delimiters.append(_CLOSING_BRACKET_BY_OPENING[token])
        elif expected_delimiters and token == expected_delimiters[-1]:
            expected_delimiters.pop()
    return "".join(reversed(expected_delimiters))


def _strip_to_first_key_and_name(source_map: SourceMap) -> SourceMap:
    """The last resort: keep only the first key, and a list item's `name`, so that references to it stay valid."""
    first_entry_match = re.search(r"(?m)^(?: *- +|[\w-]+:)", source_map.text)
    if not first_entry_match:
        return source_map.apply_replacements([Replacement(0, len(source_map.text), "")])
    replacements = [
        Replacement(0, first_entry_match.start(), ""),
        Replacement(first_entry_match.end(), len(source_map.text), ""),
    ]
    name_match = re.compile(rf"(?m)^[ -]{{{len(first_entry_match.group())}}}(name: +[\w-]+)").search(
        source_map.text, first_entry_match.start()
    )
    if name_match and first_entry_match.group().endswith(" "):
        replacements[1:] = [
            Replacement(first_entry_match.end(), name_match.start(1), ""),
            Replacement(name_match.end(), len(source_map.text), ""),
        ]
    return source_map.apply_replacements(replacements)


def _get_error_offset(parse_error: YamlParseError) -> int:
    """The start of an unterminated token or flow collection; for any other error, where the parser failed."""
    return parse_error.offset if "block" in parse_error.context else parse_error.context_offset


def _get_error_range(text: str, parse_error: YamlParseError) -> tuple[int, int]:
    start = min(_get_error_offset(parse_error), max(len(text.rstrip()) - 1, 0))
    return start, max(_find_line_end(text, start), start + 1)


def _format_error(parse_error: YamlParseError) -> str:
    return f"Invalid YAML: {parse_error.message} {parse_error.context}".rstrip() + "."


def _find_line_end(text: str, offset: int) -> int:
    line_match = _NON_EMPTY_LINE_PATTERN.match(text, offset)
    return line_match.end() if line_match else offset
