"""PyYAML's event parser, adapted to YAML 1.2 syntax and to the line breaks that editors count."""

import re
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

import yaml
from yaml.reader import ReaderError

lazy from clinker_engine.base.yaml.loader import Yaml12Loader

# The server that is bundled in the extension has PyYAML without its C extension.
_HAS_LIBYAML = yaml.__with_libyaml__

# Noncharacters mask the characters that PyYAML would reject, or treat as line breaks as YAML 1.1 does.
_YAML_1_1_LINE_BREAKS, _LINE_BREAK_SUBSTITUTES = "\x0c\x85\u2028\u2029", "\ufdd0\ufdd1\ufdd2\ufdd3"
_QUESTION_MARK_SUBSTITUTE, _COLON_SUBSTITUTE = "\ufdd4\ufdd5"
_LINE_BREAK_MASK_TABLE = str.maketrans(_YAML_1_1_LINE_BREAKS, _LINE_BREAK_SUBSTITUTES)
_UNMASK_TABLE = str.maketrans(
    _LINE_BREAK_SUBSTITUTES + _QUESTION_MARK_SUBSTITUTE + _COLON_SUBSTITUTE, _YAML_1_1_LINE_BREAKS + "?:"
)
# A search for a literal first character is ten times faster than one for alternatives, so these patterns are separate.
_NEEDS_MASKING_PATTERNS = tuple(map(re.compile, (r"\?", r":(?<=[\s\[{,:]:)", *_YAML_1_1_LINE_BREAKS)))
# In brackets, PyYAML takes every `?`, and a leading `:`, for an indicator. Group 1 is where YAML 1.2 does too.
_QUESTION_MARK_PATTERN = re.compile(r"((?:^|[\[{,]|[-?:](?= ))[ \t]*\?(?!\S))|\?", re.MULTILINE)
_LEADING_COLON_PATTERN = re.compile(
    r"""(["'\]}](?:\s+#.*){0,4}+\s*:)|(?:(?<=[\s\[{,])|(?<=["'\]}]:)):(?=[^\s,\[\]{}])"""
)
# libyaml misreads or wrongly accepts some directives, and ends the name of an anchor at `:`, `%`, `@` or a backtick.
_LIBYAML_MISREAD_PATTERNS = (
    re.compile(r"%(?<![^\r\n]%)"),
    *(re.compile(rf"\{indicator}(?<![^\s\[{{,].)[\w-]++[:%@`]") for indicator in "&*"),
)
_VERSION_DEPENDENT_ERROR_CONTEXTS = ("an anchor", "an alias", "a tag", "parsing a quoted scalar")
_FORBIDDEN_CHARACTER_PATTERN = re.compile("[\0-\x08\x0b\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")

MAX_NESTING_DEPTH = 64


class YamlParseError(NamedTuple):
    """`offset` is where the parser failed, and `context_offset` is the start of the construct that it was parsing."""

    message: str
    offset: int
    context: str
    context_offset: int


class InvalidYamlError(Exception):
    def __init__(self, parse_error: YamlParseError) -> None:
        self.parse_error = parse_error


def parse_events(text: str) -> Iterator[yaml.Event]:
    if is_masked := _matches_any(_NEEDS_MASKING_PATTERNS, text):
        text = _QUESTION_MARK_PATTERN.sub(
            lambda match: match[1] or _QUESTION_MARK_SUBSTITUTE, text.translate(_LINE_BREAK_MASK_TABLE)
        )
        text = _LEADING_COLON_PATTERN.sub(lambda match: match[1] or _COLON_SUBSTITUTE, text)
    lacks_final_line_break = not text.endswith(("\n", "\r"))
    if not is_masked and not lacks_final_line_break:
        return _parse_with_fastest_loader(text)

    def correct_scalar_value(event: yaml.Event) -> yaml.Event:
        if isinstance(event, yaml.ScalarEvent) and event.end_mark:
            # In YAML 1.2 the end of the text terminates the last line of a block scalar.
            if lacks_final_line_break and event.style in ("|", ">") and not text[event.end_mark.index :].strip(" "):
                scalar_events = (
                    reparsed_event
                    for reparsed_event in parse_events(text + "\n")
                    if isinstance(reparsed_event, yaml.ScalarEvent)
                )
                event.value = [*scalar_events][-1].value
            if is_masked:
                event.value = event.value.translate(_UNMASK_TABLE)
        return event

    return map(correct_scalar_value, _parse_with_fastest_loader(text))


def _matches_any(patterns: tuple[re.Pattern[str], ...], text: str) -> bool:
    return any(map(re.Pattern.search, patterns, repeat(text)))


def _parse_with_fastest_loader(text: str) -> Iterator[yaml.Event]:
    """libyaml is ten times faster, but reads YAML 1.1. `Yaml12Loader` takes over where that may be why it fails."""
    if _HAS_LIBYAML and not _matches_any(_LIBYAML_MISREAD_PATTERNS, text):
        events: list[yaml.Event] = []
        try:
            events += _convert_errors(yaml.parse(text, yaml.CBaseLoader), text)
        except InvalidYamlError as error:
            if not _may_be_valid_yaml_1_2(text, error.parse_error):
                yield from events
                raise
        else:
            yield from events
            return
    yield from _convert_errors(map(_join_surrogates, yaml.parse(text, Yaml12Loader)), text)


def _may_be_valid_yaml_1_2(text: str, libyaml_error: YamlParseError) -> bool:
    """False for the usual errors in incomplete text, so that their recovery stays fast."""
    message, offset, context, _ = libyaml_error
    if (
        context.endswith(_VERSION_DEPENDENT_ERROR_CONTEXTS)
        or "unexpected ':'" in message
        or text.startswith("\t", offset)
    ):
        return True
    if "flow" not in context or not text.startswith(":", offset):
        return False
    prefix = text[:offset].rstrip(" \t")
    key_text = prefix[max(map(prefix.rfind, ",[{")) + 1 :]
    return prefix.endswith(("\r", "\n", "'", '"')) or ("\n" in key_text and ": " not in key_text)


def _convert_errors(events: Iterator[yaml.Event], text: str) -> Iterator[yaml.Event]:
    try:
        yield from events
    except yaml.MarkedYAMLError as error:
        offset = error.problem_mark.index if error.problem_mark else 0
        context_offset = error.context_mark.index if error.context_mark else offset
        raise InvalidYamlError(
            YamlParseError(error.problem or "", offset, error.context or "", context_offset)
        ) from None
    except ReaderError, ValueError, OverflowError:
        match = _FORBIDDEN_CHARACTER_PATTERN.search(text)
        offset = match.start() if match else 0
        message = f"the character U+{ord(match.group()):04X} is not allowed" if match else "an escape is out of range"
        raise InvalidYamlError(YamlParseError(message, offset, "", offset)) from None


def _join_surrogates(event: yaml.Event) -> yaml.Event:
    """The pure-Python parser decodes each `\\u` escape separately. An unpaired surrogate raises a `ValueError`."""
    if isinstance(event, yaml.ScalarEvent) and event.style == '"' and not event.value.isascii():
        event.value = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
    return event


def find_parse_error(text: str) -> YamlParseError | None:
    depth = 0
    try:
        for event in parse_events(text):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING_DEPTH:
                break  # The tree builder rejects this depth, and scanning further would take quadratic time.
    except InvalidYamlError as error:
        return error.parse_error
    return None
