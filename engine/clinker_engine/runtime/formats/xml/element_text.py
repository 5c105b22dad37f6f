"""Collects and trims the text of XML elements, for rows and for sections."""

import re
from collections.abc import Callable
from xml.parsers import expat

XML_WHITESPACE_CHARACTERS = " \t\r\n"
_VERBATIM_MARKER = "\0"
"""Invalid in XML. It encloses text that must not be trimmed."""
_SEGMENT_MARKER = "\1"
"""Invalid in XML. It marks where a comment, a CDATA section or a child element divides an element's text."""
_TRIMMED_CHARACTERS = XML_WHITESPACE_CHARACTERS + _SEGMENT_MARKER
_WHITESPACE_REFERENCE_PATTERN = re.compile(rb"&#(?:0*(?:9|10|13|32)|x0*(?:9|a|d|20));", re.IGNORECASE)


class ElementTextCollector:
    """An element's text is in `chunks`, from the length that this had at the element's start."""

    def __init__(self, parser: expat.XMLParserType) -> None:
        chunks: list[str] = []
        self.chunks = chunks
        self.character_data_handler: Callable[[str], None] = self.chunks.append
        """The parser's `CharacterDataHandler` for the current input."""
        self._parser = parser
        self._input_bytes = b""
        self._input_offset = 0
        # The handlers do not refer to `self`, which would make a reference cycle.
        parser.StartCdataSectionHandler = lambda: chunks.append(_SEGMENT_MARKER + _VERBATIM_MARKER)
        parser.EndCdataSectionHandler = lambda: chunks.append(_VERBATIM_MARKER + _SEGMENT_MARKER)
        parser.CommentHandler = lambda _: chunks.append(_SEGMENT_MARKER)
        parser.ProcessingInstructionHandler = lambda *_: chunks.append(_SEGMENT_MARKER)

    def set_input(self, data: bytes, offset: int) -> None:
        """The parser gets `data` next, after `offset` bytes. `data` must not end inside a character reference."""
        self._input_bytes, self._input_offset = data, offset
        has_whitespace_references = _WHITESPACE_REFERENCE_PATTERN.search(data) is not None
        self.character_data_handler = (
            self._add_text_marking_references if has_whitespace_references else self.chunks.append
        )

    def pop_text(self, first_chunk_index: int) -> tuple[str, bool]:
        """Ends an element. Returns its trimmed text, and whether several segments of that are not blank."""
        text = "".join(self.chunks[first_chunk_index:]).strip(_TRIMMED_CHARACTERS)
        self.chunks[first_chunk_index:] = (_SEGMENT_MARKER,)
        if _VERBATIM_MARKER not in text and _SEGMENT_MARKER not in text:
            return text, False
        segments = text.replace(_VERBATIM_MARKER, "").split(_SEGMENT_MARKER)
        return "".join(segments), sum(bool(segment.strip(XML_WHITESPACE_CHARACTERS)) for segment in segments) > 1

    def _add_text_marking_references(self, text: str) -> None:
        byte_offset = self._parser.CurrentByteIndex - self._input_offset
        is_reference = self._input_bytes[byte_offset : byte_offset + 2] == b"&#"
        self.chunks.append(_VERBATIM_MARKER + text + _VERBATIM_MARKER if is_reference else text)
