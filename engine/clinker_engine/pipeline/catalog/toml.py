"""Parses TOML into YAML nodes, so that the same shapes check it.

`tomllib` validates the text and decodes the values. It reports no positions, so valid text is scanned for them.
"""

import re
import tomllib

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.rules import LIMIT_EXCEEDED
from clinker_engine.base.source import SourceFile
from clinker_engine.base.source_map import SourceMap
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import ParsedRegion, YamlEntry, YamlMapping, YamlNode, YamlScalar, YamlSequence
from clinker_engine.pipeline.catalog.differences import TOML_1_1_SYNTAX
from clinker_engine.pipeline.catalog.rules import TOML_SYNTAX

_WHITESPACE_AND_COMMENTS = re.compile(r"(?:\s|\ufeff|#.*)*+")
_STRING_PATTERN = r'''"""(?:\\[\s\S]|[^\\])*?"{3,5}|\'\'\'[\s\S]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
_KEY_PATTERN = re.compile(rf"{_STRING_PATTERN}|[\w-]+")
_VALUE_PATTERN = re.compile(rf"{_STRING_PATTERN}|[^\s,\]}}#]+(?: [0-9][^\s,\]}}#]*)?")
_INTEGER_PATTERN = re.compile(r"[-+]?[0-9_]{1,400}|0[xob]\w{1,400}")
_LINE_END = re.compile(r"[ \t]*[#\r\n]")
_TOML_1_1_SCALAR = re.compile(r'"(?:[^\\]|\\[^ex])*+\\[ex]|(?:[0-9-]{10}[Tt ])?[0-9]{2}:[0-9]{2}(?!:)')
_ERROR_LOCATION = re.compile(r" \(at (?:line (\d+), column (\d+)|end of document)\)$")


class _TomlScalar(YamlScalar):
    """Its span excludes the quotes."""

    __slots__ = ()

    def get_span(self, start: int, end: int) -> Span:
        span = self.span
        return (
            Span(span.region, span.relative_start + start, span.relative_start + end)
            if span.relative_end - span.relative_start == len(self.text)
            else span
        )

    def get_text_index_at_offset(self, offset: int) -> int:
        return min(max(offset - self.span.start, 0), len(self.text))

    def create_edit(self, start: int, end: int, text: str) -> Edit:
        return Edit(self.span, self.text[:start] + text + self.text[end:])


def read_toml(file: SourceFile, diagnostics: list[Diagnostic]) -> YamlMapping | None:
    try:
        tomllib.loads(file.text.removeprefix("\ufeff"))
        return _TomlScanner(file, diagnostics).parse_document()
    except RecursionError:
        diagnostics.append(
            LIMIT_EXCEEDED.create_diagnostic(Span.from_offsets(file, 0, 1), "This file is nested too deeply.")
        )
    except ValueError as error:
        location_match = _ERROR_LOCATION.search(str(error))
        line_index = int(location_match[1]) - 1 if location_match and location_match[1] else len(file.line_starts) - 1
        span = Span.from_offsets(file, file.get_offset(line_index, 0), file.get_offset(line_index, len(file.text)))
        diagnostics.append(TOML_SYNTAX.create_diagnostic(span, f"{_ERROR_LOCATION.sub('', str(error))}."))
    return None


class _TomlScanner:
    def __init__(self, file: SourceFile, diagnostics: list[Diagnostic]) -> None:
        self._diagnostics = diagnostics
        self.text = file.text
        self.region = ParsedRegion(file, 0, SourceMap(file.text))
        self.offset = 0

    def parse_document(self) -> YamlMapping:
        table = root = YamlMapping(self.region.get_span(0, len(self.text)))
        while self._skip_trivia() < len(self.text):
            if self._consume_token("[["):
                *parent_keys, last_key = self._parse_dotted_key()
                array_of_tables = (
                    _get_or_create_table(root, parent_keys)
                    .entries.setdefault(last_key.text, YamlEntry(last_key, YamlSequence(last_key.span)))
                    .value
                )
                assert isinstance(array_of_tables, YamlSequence)
                array_of_tables.items.append(table := YamlMapping(last_key.span))
                self._consume_token("]]")
            elif self._consume_token("["):
                table = _get_or_create_table(root, self._parse_dotted_key())
                self._consume_token("]")
            else:
                self._parse_key_value_pair(table)
        return root

    def _parse_key_value_pair(self, table: YamlMapping) -> None:
        *parent_keys, last_key = self._parse_dotted_key()
        self._consume_token("=")
        _get_or_create_table(table, parent_keys).entries[last_key.text] = YamlEntry(last_key, self._parse_value())

    def _parse_dotted_key(self) -> list[YamlScalar]:
        key_segments = [self._parse_scalar(_KEY_PATTERN)]
        while self._consume_token("."):
            key_segments.append(self._parse_scalar(_KEY_PATTERN))
        return key_segments

    def _parse_value(self) -> YamlNode:
        start = self._skip_trivia()
        node: YamlMapping | YamlSequence
        if self._consume_token("["):
            node = YamlSequence(self.region.get_span(start, start), is_flow=True)
            while not self._consume_token("]"):
                node.items.append(self._parse_value())
                self._consume_token(",")
        elif self._consume_token("{"):
            node = YamlMapping(self.region.get_span(start, start), is_flow=True)
            needs_toml_1_1 = has_trailing_comma = False
            while True:
                needs_toml_1_1 |= self._is_at_line_end()
                if self._consume_token("}"):
                    break
                self._parse_key_value_pair(node)
                needs_toml_1_1 |= self._is_at_line_end()
                has_trailing_comma = self._consume_token(",")
            if needs_toml_1_1 or has_trailing_comma:
                self._diagnostics.append(TOML_1_1_SYNTAX.create_diagnostic(self.region.get_span(start, start + 1)))
        else:
            return self._parse_scalar(_VALUE_PATTERN)
        node.span = self.region.get_span(start, self.offset)
        return node

    def _parse_scalar(self, pattern: re.Pattern[str]) -> YamlScalar:
        match = pattern.match(self.text, self._skip_trivia())
        assert match, "the text is valid TOML"
        source_text, self.offset = match[0], match.end()
        is_quoted = source_text[0] in "\"'"
        if _TOML_1_1_SCALAR.match(source_text):
            self._diagnostics.append(TOML_1_1_SYNTAX.create_diagnostic(self.region.get_span(*match.span())))
        is_integer = pattern is _VALUE_PATTERN and _INTEGER_PATTERN.fullmatch(source_text)
        text = str(tomllib.loads(f"value = {source_text}")["value"]) if is_quoted or is_integer else source_text
        quote_length = int(is_quoted and bool(text))
        scalar = _TomlScalar(text, "", self.region, match.start() + quote_length, match.end() - quote_length, False)
        scalar.has_implicit_type = pattern is _VALUE_PATTERN and not is_quoted
        return scalar

    def _is_at_line_end(self) -> bool:
        return _LINE_END.match(self.text, self.offset) is not None

    def _consume_token(self, token: str) -> bool:
        is_present = self.text.startswith(token, self._skip_trivia())
        self.offset += len(token) * is_present
        return is_present

    def _skip_trivia(self) -> int:
        trivia = _WHITESPACE_AND_COMMENTS.match(self.text, self.offset)
        self.offset = trivia.end() if trivia else self.offset
        return self.offset


def _get_or_create_table(table: YamlMapping, keys: list[YamlScalar]) -> YamlMapping:
    for key in keys:
        child = table.entries.setdefault(key.text, YamlEntry(key, YamlMapping(key.span))).value
        child = child.items[-1] if isinstance(child, YamlSequence) else child
        assert isinstance(child, YamlMapping)
        table = child
    return table
