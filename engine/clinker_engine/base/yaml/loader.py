"""PyYAML's pure-Python loader, extended with the YAML 1.2 syntax that upstream accepts."""

# PyYAML's stubs leave the scanner's methods untyped.
# mypy: allow-untyped-calls

import re
from typing import Any, override

import yaml
from yaml.scanner import ScannerError

from clinker_engine.base.source import LINE_BREAK_PATTERN

_INLINE_WHITESPACE_PATTERN = re.compile(r"[ \t]*")
_WHITESPACE_PATTERN = re.compile(r"[ \t\r\n]*")
_TRAILING_WHITESPACE_PATTERN = re.compile(r"[ \t]*(?![^\r\n])")
_DOCUMENT_MARKER_PATTERN = re.compile(r"(?:---|\.\.\.)(?!\S)")
_SEQUENCE_INDICATOR_PATTERN = re.compile(r"-(?!\S)")
_ANCHOR_OR_ALIAS_PATTERN = re.compile(r"[&*]([^ \t\r\n,\[\]{}]+)")
_SHORTHAND_TAG_PATTERN = re.compile(r"(![\w-]*!|!)([\w#;/?:@&=+$.~*'()%-]+)|!", re.ASCII)
_HEADER_BEFORE_TAB_OR_COMMENT_PATTERN = re.compile(r"([-+]?)([1-9]?)([-+]?)(?=[\t#])")


class Yaml12Loader(yaml.BaseLoader):
    """Accepts all that libyaml accepts, so that a file has the same diagnostics with and without the C extension."""

    def __init__(self, text: str) -> None:
        self._text = text
        super().__init__(text)

    @override
    def scan_to_next_token(self) -> None:
        """A tab may separate tokens, but may not indent a key or a list item."""
        super().scan_to_next_token()
        while self.peek() == "\t":
            end = self.index + len(self._peek_pattern(_INLINE_WHITESPACE_PATTERN))
            if not self.flow_level and self._text[end : end + 1] not in "#\r\n":
                is_indentation = not self._text[self.index - self.column : self.index].strip(" ")
                if (is_indentation and self.column <= self.indent) or _SEQUENCE_INDICATOR_PATTERN.match(
                    self._text, end
                ):
                    return
                self.allow_simple_key &= not is_indentation
            self.forward(end - self.index)
            super().scan_to_next_token()

    @override
    def scan_plain_spaces(self, indent: int, start_mark: yaml.Mark) -> Any:
        """Whitespace inside a plain scalar may contain tabs, except as the first `indent` characters of a line."""
        whitespace = self._peek_pattern(_WHITESPACE_PATTERN)
        if "\t" not in whitespace:
            return super().scan_plain_spaces(indent, start_mark)
        *ended_lines, indentation = LINE_BREAK_PATTERN.split(whitespace)
        if ended_lines:
            is_underindented = not self.flow_level and not indentation.startswith(" " * indent)
            if is_underindented or (
                not indentation and _DOCUMENT_MARKER_PATTERN.match(self._text, self.index + len(whitespace))
            ):
                return []
            self.allow_simple_key = not indentation.strip(" ")
        self.forward(len(whitespace))
        return ["\n" * (len(ended_lines) - 1) or " "] if ended_lines else [whitespace]

    @override
    def scan_block_scalar_indicators(self, start_mark: yaml.Mark) -> Any:
        """A tab or a comment may directly follow the header."""
        header_match = _HEADER_BEFORE_TAB_OR_COMMENT_PATTERN.match(self._text, self.index)
        if header_match and not (header_match[1] and header_match[3]):
            self.forward(len(header_match[0]))
            indicators = (
                {"+": True, "-": False}.get(header_match[1] or header_match[3]),
                int(header_match[2]) if header_match[2] else None,
            )
        else:
            indicators = super().scan_block_scalar_indicators(start_mark)
        self.forward(len(self._peek_pattern(_INLINE_WHITESPACE_PATTERN)))
        return indicators

    @override
    def scan_block_scalar_breaks(self, indent: int) -> Any:
        """The indentation of a blank line may contain tabs."""
        line_breaks, end_mark = super().scan_block_scalar_breaks(indent)
        while self.column < indent and (blank_text := self._peek_pattern(_TRAILING_WHITESPACE_PATTERN)):
            self.forward(len(blank_text))
            later_line_breaks, end_mark = super().scan_block_scalar_breaks(indent)
            line_breaks += later_line_breaks
        return line_breaks, end_mark

    @override
    def scan_anchor(self, TokenClass: Any) -> Any:
        """A name may contain any character except whitespace and flow indicators."""
        if not (anchor := self._peek_pattern(_ANCHOR_OR_ALIAS_PATTERN)):
            return super().scan_anchor(TokenClass)
        start_mark = self.get_mark()
        self.forward(len(anchor))
        return TokenClass(anchor[1:], start_mark, self.get_mark())

    @override
    def scan_tag(self) -> Any:
        """A tab or a flow indicator ends a tag."""
        tag_match = _SHORTHAND_TAG_PATTERN.match(self._text, self.index)
        if not tag_match or not self._text.startswith(("\t", ",", "]", "}"), tag_match.end()):
            return super().scan_tag()
        start_mark = self.get_mark()
        self.forward(len(tag_match[0]))
        if not self.flow_level and self.peek() != "\t":
            raise ScannerError("while scanning a tag", start_mark, "expected a space", self.get_mark())
        return yaml.TagToken((tag_match[1], tag_match[2]) if tag_match[1] else (None, "!"), start_mark, self.get_mark())

    @override
    def scan_yaml_directive_value(self, start_mark: yaml.Mark) -> Any:
        self.forward(len(self._peek_pattern(_INLINE_WHITESPACE_PATTERN)))
        return super().scan_yaml_directive_value(start_mark)

    @override
    def stale_possible_simple_keys(self) -> None:
        """A key in a flow collection may span lines."""
        if self.flow_level and (key := self.possible_simple_keys.get(self.flow_level)):
            key.line = self.line
        super().stale_possible_simple_keys()

    def _peek_pattern(self, pattern: re.Pattern[str]) -> str:
        """The text that `pattern` matches at the current index, or an empty string."""
        match = pattern.match(self._text, self.index)
        return match[0] if match else ""
