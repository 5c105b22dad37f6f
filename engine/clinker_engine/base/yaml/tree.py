"""The YAML tree. An alias is the anchored node itself, and `<<` is already merged into its mapping."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER, Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.base.source_map import SourceMap
from clinker_engine.base.span import Edit, Region, Span
from clinker_engine.base.yaml.alignment import ScalarAlignment
from clinker_engine.base.yaml.literal_alignment import LiteralBlockAlignment

type PlainValue = bool | int | float | str | list[PlainValue] | dict[str, PlainValue] | None

_NULL_SPELLINGS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEAN_BY_SPELLING = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9]{1,400}|0x[0-9a-fA-F]{1,400}|0o[0-7]{1,400}")
_FLOAT_PATTERN = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+\.?[0-9]*)(?:[eE][-+]?[0-9]+)?")
_NON_FINITE_FLOAT_PATTERN = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")
_NEEDS_QUOTES_PATTERN = re.compile(r"""^[\s\[\]{},#&*!|>'"%@`]|^[-?:](?:\s|$)|:(?:\s|$)|\s#|\s$|[\r\n]""")
_FLOW_INDICATOR_PATTERN = re.compile(r"[\[\]{},]")


class ParsedRegion(Region):
    """A region as the YAML parser received it: after substitution and, if `has_syntax_error`, after recovery."""

    __slots__ = ("has_syntax_error", "source_map")

    def __init__(self, file: SourceFile, offset: int, source_map: SourceMap) -> None:
        super().__init__(file, offset)
        self.source_map = source_map
        self.has_syntax_error = False

    def get_span(self, start: int, end: int) -> Span:
        if self.source_map.has_replacements:
            start, end = self.source_map.get_original_range(start, end)
        return tuple.__new__(Span, (self, start, end))  # Twice as fast as the constructor, which is a Python function.


class YamlScalar(Fragment):
    """`text` is the value. `style` is empty for a plain scalar, else one of `'`, `"`, `|` and `>`."""

    __slots__ = ("_alignment", "has_implicit_type", "in_flow", "region", "source_end", "source_start", "style")

    def __init__(self, text: str, style: str, region: ParsedRegion, start: int, end: int, in_flow: bool) -> None:
        self.text = text
        self.span = region.get_span(start, end)
        self.style = style
        self.region = region
        self.in_flow = in_flow
        self.has_implicit_type = not style
        self.source_start, self.source_end = start, end  # Offsets into `region.source_map.text`.
        self._alignment: ScalarAlignment | LiteralBlockAlignment | None = None

    def __repr__(self) -> str:
        return f"YamlScalar({self.text!r})"

    @property
    def diagnostic_span(self) -> Span | None:
        """The span for diagnostics about this node, or None if it has no source text."""
        return self.inner_span if self.span.relative_end > self.span.relative_start else None

    @property
    def is_null(self) -> bool:
        return self.has_implicit_type and self.text in _NULL_SPELLINGS

    @property
    def has_unset_variable(self) -> bool:
        """Whether the value contains an unset environment variable, and so is not checked."""
        return UNSET_VARIABLE_MARKER in self.text and self.region.source_map.has_replacements

    @property
    def value(self) -> bool | int | float | str | None:
        """The value with the implicit typing of YAML 1.2."""
        return parse_plain_scalar(self.text) if self.has_implicit_type else self.text

    @property
    def inner_span(self) -> Span:
        """The text without its quotes, or the quotes where there is no text."""
        return self.get_span(0, len(self.text.rstrip())) if self.style and self.text.strip() else self.span

    def get_span(self, start: int, end: int) -> Span:
        if not self.style and self.source_end - self.source_start == len(self.text):
            return self.region.get_span(self.source_start + start, self.source_start + end)
        start, end = (self._alignment or self._get_alignment()).map_range_to_source(start, end)
        return self.region.get_span(start, end)

    def get_text_index_at_offset(self, offset: int) -> int:
        return self._get_alignment().map_offset_to_value(
            self.region.source_map.get_rewritten_offset(offset - self.region.offset)
        )

    def create_edit(self, start: int, end: int, text: str) -> Edit:
        span = self.get_span(start, end)
        if self.style == '"':
            return Edit(span, to_double_quoted(text)[1:-1])
        if self.style == "|" or (self.style == ">" and "\n" not in text):
            return Edit(span, text.replace("\n", span.file.newline + self._get_indentation()))
        if self.style == ">":
            return Edit(span, text.replace("\n", span.file.newline * 2 + self._get_indentation()))
        if self.style == "'" and "\n" not in text:
            return Edit(span, text.replace("'", "''"))
        new_text = self.text[:start] + text + self.text[end:]
        if not self.style and is_safe_plain_scalar(new_text, in_flow=self.in_flow):
            return Edit(span, text)
        # Placeholders are copied from the source text, so that their values are not written to the file.
        if self.region.source_map.has_replacements:
            prefix, suffix = (self.get_span(*index_range).text for index_range in ((0, start), (end, len(self.text))))
            new_text = prefix + text + suffix
        return Edit(self.span, to_double_quoted(new_text))

    def _get_indentation(self) -> str:
        content_start = len(self.text) - len(self.text.lstrip())
        first_character_span = self.get_span(content_start, content_start + 1)
        content_indent = content_start - (self.text.rfind("\n", 0, content_start) + 1)
        return " " * (first_character_span.file.get_position(first_character_span.start).column - content_indent)

    def _get_alignment(self) -> ScalarAlignment | LiteralBlockAlignment:
        if self._alignment is None:
            rewritten_text = self.region.source_map.text
            self._alignment = (
                LiteralBlockAlignment(self.text, rewritten_text, self.source_start, self.source_end)
                if self.style == "|"
                else ScalarAlignment(self.text, self.style, rewritten_text, self.source_start, self.source_end)
            )
        return self._alignment


class YamlEntry(NamedTuple):
    key: YamlScalar
    value: YamlNode


class YamlMapping:
    """`cached_record` is the record that was read from this node. The node is replaced when its text changes."""

    __slots__ = ("cached_record", "diagnostic_span", "entries", "is_flow", "span")

    def __init__(self, span: Span, is_flow: bool = False) -> None:
        self.span = span
        self.is_flow = is_flow
        self.diagnostic_span = span  # Its first key, once it has one.
        self.entries: dict[str, YamlEntry] = {}
        self.cached_record: object = None

    def get(self, key: str) -> YamlNode | None:
        entry = self.entries.get(key)
        return entry.value if entry else None

    def get_text(self, key: str) -> str | None:
        value = self.get(key)
        return value.text if isinstance(value, YamlScalar) else None


class YamlSequence:
    __slots__ = ("is_flow", "items", "span")

    def __init__(self, span: Span, is_flow: bool = False) -> None:
        self.span = span
        self.is_flow = is_flow
        self.items: list[YamlNode] = []

    @property
    def diagnostic_span(self) -> Span:
        return get_diagnostic_span(self.items[0]) if self.items and not self.is_flow else self.span


type YamlNode = YamlScalar | YamlMapping | YamlSequence


def get_diagnostic_span(node: YamlNode) -> Span:
    return node.diagnostic_span or node.span


def has_syntax_error(node: YamlNode) -> bool:
    """Whether the node's chunk has a syntax error, so that some of its content may be missing."""
    region = node.span.region
    return isinstance(region, ParsedRegion) and region.has_syntax_error


def iter_children(node: YamlNode) -> Iterator[YamlNode]:
    if isinstance(node, YamlMapping):
        for entry in node.entries.values():
            yield from entry
    elif isinstance(node, YamlSequence):
        yield from node.items


def to_plain_value(node: YamlNode) -> PlainValue:
    if isinstance(node, YamlMapping):
        return {name: to_plain_value(entry.value) for name, entry in node.entries.items()}
    return [to_plain_value(item) for item in node.items] if isinstance(node, YamlSequence) else node.value


def parse_plain_scalar(text: str) -> bool | int | float | str | None:
    if text in _NULL_SPELLINGS:
        return None
    if text in _BOOLEAN_BY_SPELLING:
        return _BOOLEAN_BY_SPELLING[text]
    if _INTEGER_PATTERN.fullmatch(text):
        return int(text, 0 if text[:2] in ("0x", "0o") else 10)
    if _FLOAT_PATTERN.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NON_FINITE_FLOAT_PATTERN.fullmatch(text) else text


def is_safe_plain_scalar(text: str, *, in_flow: bool = False) -> bool:
    """Whether a scalar without quotes has this `text`. Its `value` may still be a number or a boolean."""
    return (
        text not in _NULL_SPELLINGS
        and not _NEEDS_QUOTES_PATTERN.search(text)
        and not (in_flow and _FLOW_INDICATOR_PATTERN.search(text))
    )


def to_double_quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def quote_unless_safe(text: str, *, in_flow: bool) -> str:
    """`text` as a plain scalar if it reads back as itself, else in double quotes."""
    return text if is_safe_plain_scalar(text, in_flow=in_flow) else to_double_quoted(text)
