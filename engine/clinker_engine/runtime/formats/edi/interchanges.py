"""What X12 and EDIFACT share: terminated segments in interchanges, groups and messages."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, NamedTuple

import polars as pl

from clinker_engine.pipeline.endpoints.data_differences import EDI_FILE_VARIATIONS
from clinker_engine.runtime.documents import Document, DocumentDelimiters
from clinker_engine.runtime.formats.edi.envelope_tracking import EnvelopeSegments, EnvelopeTracker
from clinker_engine.runtime.formats.edi.segment_reader import SegmentChunk, SegmentReader
from clinker_engine.runtime.formats.edi.segments import (
    PADDING_CHARACTERS,
    SegmentError,
    SegmentSyntax,
    check_trailer_count,
    get_element,
    get_element_fields,
    split_elements,
)
from clinker_engine.runtime.formats.reading.data_file import DataFile, quote_excerpt
from clinker_engine.runtime.formats.reading.sections import convert_section
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values import flatten, is_true

INTERCHANGE_LEVEL, GROUP_LEVEL, MESSAGE_LEVEL = range(3)
HEADER_LOOKAHEAD_BYTES = 512
"""Enough for the delimiters and the encoding at the start of an interchange."""
_ENCODED_PADDING_CHARACTERS = PADDING_CHARACTERS.encode()
_LEADING_PADDING_PATTERN = re.compile(b"[%b]*" % _ENCODED_PADDING_CHARACTERS)
_PADDING_DIFFERENCE_DESCRIPTION = "has spaces or control characters after a terminator"
_LINE_WRAP_SAMPLE_BYTES = 64 * 1024


@dataclass(frozen=True)
class InterchangeSyntax(SegmentSyntax):
    element_separator: str
    terminator: str
    encoding: str
    delimiters: str

    def split_segments(self, text: str) -> pl.Series:
        padding = PADDING_CHARACTERS.replace(self.element_separator, "")
        segments = flatten(pl.Series([text]).str.split(self.terminator)).str.strip_chars_start(padding)
        if self.terminator == "\n":
            segments = segments.str.strip_suffix("\r")
        return segments.scatter(len(segments) - 1, segments[-1].rstrip(padding))

    def get_segment_offsets(self, data: bytes) -> list[int]:
        terminator = self.terminator.encode(self.encoding)
        segments = self._overwrite_escapes(data).split(terminator)
        start_offsets = accumulate((len(segment) + len(terminator) for segment in segments), initial=0)
        return [start + skip_padding(segment, 0) for start, segment in zip(start_offsets, segments, strict=False)]

    def describe_upstream_difference(self, data: bytes) -> str | None:
        terminator = self.terminator.encode(self.encoding)
        if re.search(re.escape(terminator) + rb"[\r\n]*[ \t\0\x1a]", terminator + self._overwrite_escapes(data)):
            return _PADDING_DIFFERENCE_DESCRIPTION
        is_terminated = not data.rpartition(terminator)[2].strip(b"\r\n")
        return None if is_terminated else "has no terminator after its last segment"

    def find_last_segment_end(self, data: bytes) -> int:
        """The offset after the last terminator in `data`, or 0."""
        terminator = self.terminator.encode(self.encoding)
        index = self._overwrite_escapes(data).rfind(terminator)
        return index + len(terminator) if index >= 0 else 0

    def iter_trailer_ends(self, data: bytes, start: int, tag: str) -> Iterator[int]:
        """The offset after each terminated segment of `data[start:]` that has `tag`."""
        terminator = self.terminator.encode(self.encoding)
        pattern = re.compile(
            re.escape((tag + self.element_separator).encode(self.encoding)) + b".*?" + re.escape(terminator)
        )
        padding = _ENCODED_PADDING_CHARACTERS.replace(terminator, b"")
        for match in pattern.finditer(self._overwrite_escapes(data), start):
            preceding_bytes = data[max(start, match.start() - HEADER_LOOKAHEAD_BYTES) : match.start()].rstrip(padding)
            if not preceding_bytes or preceding_bytes.endswith(terminator):
                yield match.end()

    def _overwrite_escapes(self, data: bytes) -> bytes:
        """Overwrites the escaped terminators, keeping every offset."""
        return data


class EnvelopeLevel(NamedTuple):
    header_tag: str
    trailer_tag: str
    control_number_position: int
    """Of the control number in the header. The trailer repeats it as its second element."""
    plural_name: str


@dataclass(slots=True)
class OpenEnvelope:
    level: int
    header_elements: list[str]
    control_number: str | None
    header_segment_number: int
    child_count: int = 0
    child_level: int = GROUP_LEVEL


class InterchangeTracker(EnvelopeTracker):
    levels: ClassVar[Sequence[EnvelopeLevel]]
    requires_groups: ClassVar[bool]

    def __init__(self, declaration: SourceDeclaration, file: DataFile) -> None:
        self._file = file
        self._format_name = str(declaration.config.type)
        self._document_table = declaration.document_usage.document_table
        self._declared_sections = declaration.document_usage.get_used_sections(declaration.config)
        self._level_by_header_tag = {level.header_tag: index for index, level in enumerate(self.levels)}
        self._level_by_trailer_tag = {level.trailer_tag: index for index, level in enumerate(self.levels)}
        self.envelope_tags = [*self._level_by_header_tag, *self._level_by_trailer_tag]
        self.message_header_tag = self.levels[MESSAGE_LEVEL].header_tag
        self.non_row_tags = [tag for tag in self.envelope_tags if tag != self.message_header_tag]
        self.envelope_column_values = (None,) * len(self.envelope_column_names)
        self._open_envelopes: list[OpenEnvelope] = []
        self._interchange_document_id: int | None = None
        self._has_interchange = False

    def _start_message(self, syntax: SegmentSyntax) -> None:
        """Sets `envelope_column_values` for the message at the end of `_open_envelopes`."""
        elements = self._open_envelopes[-1].header_elements
        self.envelope_column_values = tuple(
            get_element(elements, number, syntax) for number in self.header_element_number_by_column.values()
        )

    def add_envelope_segment(self, elements: list[str], segment_number: int, syntax: SegmentSyntax) -> None:
        if (level := self._level_by_header_tag.get(elements[0])) is not None:
            self._open_envelope(level, elements, segment_number, syntax)
        else:
            self._close_envelope(self._level_by_trailer_tag[elements[0]], elements, segment_number, syntax)

    def get_vectorizable_segment_mask(
        self, envelope_segments: EnvelopeSegments, has_no_escapes: pl.Series, separator: str
    ) -> pl.Series:
        level = self.levels[MESSAGE_LEVEL]
        element_columns = split_elements(envelope_segments.texts, separator, 2)
        control_numbers = element_columns[level.control_number_position - 1]
        (trailer_counts, trailer_control_numbers) = element_columns
        is_trailer = envelope_segments.tags == level.trailer_tag
        segment_index_deltas = envelope_segments.segment_indexes.diff()
        is_valid_trailer = (
            is_trailer
            & has_no_escapes
            & (trailer_counts.str.strip_chars_start("0") == (segment_index_deltas + 1).cast(pl.String))
            & (trailer_control_numbers == control_numbers.shift(1))
        )
        follows_message = is_trailer.shift(1) & (segment_index_deltas == 1)
        is_vectorizable_header = is_true(
            (envelope_segments.tags == level.header_tag) & has_no_escapes & follows_message & is_valid_trailer.shift(-1)
        )
        return is_vectorizable_header | is_vectorizable_header.shift(1)

    def add_messages(self, headers: pl.Series, syntax: SegmentSyntax) -> int | None:
        self._open_envelopes[-1].child_count += len(headers)
        return None

    def check_segment_outside_message(self, tag: str) -> None:
        level = self.levels[MESSAGE_LEVEL]
        raise SegmentError(f"It is not between `{level.header_tag}` and `{level.trailer_tag}`.")

    def get_premature_end_message(self) -> str | None:
        if not self._has_interchange:
            return f"The file has no `{self.levels[INTERCHANGE_LEVEL].header_tag}` segment."
        return f"The file ends early. {self._describe_open_envelope()}" if self._open_envelopes else None

    def _describe_open_envelope(self) -> str:
        envelope = self._open_envelopes[-1]
        level = self.levels[envelope.level]
        return f"The `{level.header_tag}` at segment {envelope.header_segment_number} has no `{level.trailer_tag}`."

    def _open_envelope(self, level: int, elements: list[str], segment_number: int, syntax: SegmentSyntax) -> None:
        parent = self._open_envelopes[-1] if self._open_envelopes else None
        parent_level = parent.level if parent else -1
        if parent_level >= level:
            raise SegmentError(self._describe_open_envelope())
        if parent_level < level - 1 and (self.requires_groups or not parent):
            raise SegmentError(f"It needs an enclosing `{self.levels[parent_level + 1].header_tag}`.")
        control_number = get_element(elements, self.levels[level].control_number_position, syntax)
        self._open_envelopes.append(OpenEnvelope(level, elements, control_number, segment_number))
        if parent:
            parent.child_count += 1
            parent.child_level = level
        if level == MESSAGE_LEVEL:
            self.is_in_message = True
            self._start_message(syntax)
        elif level == INTERCHANGE_LEVEL:
            self._start_interchange(elements, syntax)
        elif not self.requires_groups:
            self._file.report_difference(EDI_FILE_VARIATIONS, f"has a `{elements[0]}` group")

    def _start_interchange(self, elements: list[str], syntax: SegmentSyntax) -> None:
        if self._has_interchange:
            self._file.report_difference(EDI_FILE_VARIATIONS, "has several interchanges")
        self._has_interchange = True
        self.envelope_column_values = (None,) * len(self.envelope_column_names)
        if self._document_table:
            fields = get_element_fields(elements, "e", syntax)
            sections = {
                name: convert_section(name, section.fields, fields) for name, section in self._declared_sections.items()
            }
            raw_headers = dict.fromkeys(sections, tuple(map(syntax.restore_escapes, elements)))
            self.document_id = self._interchange_document_id = self._document_table.add(
                Document(sections, raw_headers, DocumentDelimiters(self._format_name, syntax.delimiters))
            )

    def _close_envelope(self, level: int, elements: list[str], segment_number: int, syntax: SegmentSyntax) -> None:
        header_tag = self.levels[level].header_tag
        if not self._open_envelopes or self._open_envelopes[-1].level != level:
            is_open = any(envelope.level == level for envelope in self._open_envelopes)
            raise SegmentError(self._describe_open_envelope() if is_open else f"It has no matching `{header_tag}`.")
        envelope = self._open_envelopes.pop()
        self.is_in_message = False
        if level == MESSAGE_LEVEL:
            check_trailer_count(
                get_element(elements, 1, syntax), segment_number - envelope.header_segment_number + 1, "segments"
            )
        else:
            child_plural_name = self.levels[max(envelope.child_level, level + 1)].plural_name
            check_trailer_count(get_element(elements, 1, syntax), envelope.child_count, child_plural_name)
        control_number, expected_control_number = get_element(elements, 2, syntax) or "", envelope.control_number or ""
        if control_number != expected_control_number and not self._is_same_control_number(
            control_number, expected_control_number
        ):
            control_number_text = quote_excerpt(control_number) if control_number else "empty"
            raise SegmentError(
                f"Its second element is {control_number_text}, but the `{header_tag}` at "
                f"segment {envelope.header_segment_number} has the control "
                f"number {quote_excerpt(expected_control_number)}."
            )

    def _is_same_control_number(self, first: str, second: str) -> bool:
        return first == second


class InterchangeReader(SegmentReader):
    trailer_tag: ClassVar[str]
    expected_header_description: ClassVar[str]

    @abstractmethod
    def _parse_syntax(self, header: bytes, file: DataFile) -> InterchangeSyntax | None:
        """None unless `header` is the start of an interchange."""

    def _iter_chunks(self, file: DataFile) -> Iterator[SegmentChunk]:
        is_line_wrapped = self._is_line_wrapped(file)
        if is_line_wrapped:
            file.report_difference(EDI_FILE_VARIATIONS, "is wrapped into lines of one length")
        if file.offset or file.read(0, 1) in (b" ", b"\t", b"\r", b"\n"):
            file.report_difference(EDI_FILE_VARIATIONS, "has a byte order mark or whitespace before its first segment")
        syntax = None
        for window, is_eof in file.iter_windows():
            data = window.translate(None, b"\r\n") if is_line_wrapped else window
            window_offset, start = file.offset, 0
            while start < len(data):
                if syntax is None:
                    header = _get_header_bytes(data, start)
                    if header and (is_eof or len(header) == HEADER_LOOKAHEAD_BYTES):
                        syntax = self._parse_syntax(header, file) or self._raise_header_error(file, header)
                    else:
                        if not header and data[start:].strip(b"\r\n"):
                            file.report_difference(EDI_FILE_VARIATIONS, _PADDING_DIFFERENCE_DESCRIPTION)
                        file.offset = file.offset if header else window_offset + len(window)
                        break
                end, has_syntax_change = self._find_syntax_change(data, start, syntax, file)
                if not has_syntax_change:
                    end = len(data) if is_eof else syntax.find_last_segment_end(data)
                if end <= start:
                    break
                end_in_window = _get_wrapped_offset(window, end) if is_line_wrapped else end
                yield SegmentChunk(syntax, data[start:end], window_offset + end_in_window - file.offset)
                start, syntax = end, None if has_syntax_change else syntax

    def _find_syntax_change(
        self, data: bytes, start: int, syntax: InterchangeSyntax, file: DataFile
    ) -> tuple[int, bool]:
        """The end of the first interchange that is not followed by one of the same syntax, and whether there is one."""
        for end in syntax.iter_trailer_ends(data, start, self.trailer_tag):
            if self._parse_syntax(_get_header_bytes(data, end), file) != syntax:
                return end, True
        return start, False

    def _raise_header_error(self, file: DataFile, header: bytes) -> InterchangeSyntax:
        text = quote_excerpt(header.splitlines()[0].decode(errors="backslashreplace"))
        raise file.create_error_at(file.offset, f"Expected {self.expected_header_description}, but found {text}.")

    def _is_line_wrapped(self, file: DataFile) -> bool:
        """Whether all full lines have one length in characters, and one of them ends inside a segment."""
        sample = file.read(file.offset, _LINE_WRAP_SAMPLE_BYTES).lstrip(_ENCODED_PADDING_CHARACTERS)
        syntax = self._parse_syntax(sample.translate(None, b"\r\n")[:HEADER_LOOKAHEAD_BYTES], file)
        if syntax is None:
            return False
        lines = [
            line.decode(syntax.encoding, "replace")
            for line in sample.rstrip(_ENCODED_PADDING_CHARACTERS).splitlines()[:-1]
        ]
        has_uniform_line_length = len(lines) >= 2 and len(set(map(len, lines))) == 1
        return has_uniform_line_length and not all(line.endswith(syntax.terminator) for line in lines)


def skip_padding(data: bytes, start: int) -> int:
    match = _LEADING_PADDING_PATTERN.match(data, start)
    return match.end() if match else start


def _get_header_bytes(data: bytes, start: int) -> bytes:
    start = skip_padding(data, start)
    return data[start : start + HEADER_LOOKAHEAD_BYTES]


def _get_wrapped_offset(window: bytes, unwrapped_length: int) -> int:
    """The length of the shortest prefix of `window` that has `unwrapped_length` bytes besides line breaks."""
    start, end = 0, unwrapped_length
    while line_break_count := window.count(b"\n", start, end) + window.count(b"\r", start, end):
        start, end = end, end + line_break_count
    return end
