"""Reads HL7 v2 messages, with or without file and batch envelopes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from types import MappingProxyType

import polars as pl

from clinker_engine.pipeline.endpoints.data_differences import EDI_FILE_VARIATIONS
from clinker_engine.pipeline.endpoints.document_differences import ABSENT_HEADER_SECTION
from clinker_engine.pipeline.endpoints.read_options import Hl7FieldSplit
from clinker_engine.pipeline.endpoints.source_config import Hl7SourceConfig
from clinker_engine.runtime.documents import Document, DocumentDelimiters, DocumentRange, Section
from clinker_engine.runtime.formats.edi.envelope_tracking import EnvelopeSegments, EnvelopeTracker
from clinker_engine.runtime.formats.edi.escapes import DEFAULT_HL7_DELIMITERS, get_hl7_encoding, unescape_hl7
from clinker_engine.runtime.formats.edi.segment_reader import SegmentChunk, SegmentReader
from clinker_engine.runtime.formats.edi.segments import (
    PADDING_CHARACTERS,
    SegmentError,
    SegmentSyntax,
    check_trailer_count,
    get_element,
    get_element_fields,
    is_count_equal,
    split_into_element_frame,
)
from clinker_engine.runtime.formats.reading.data_file import DataFile, quote_excerpt
from clinker_engine.runtime.formats.reading.sections import convert_section
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values import flatten
from clinker_engine.runtime.values.masks import set_null_unless

_HL7_PADDING_CHARACTERS = PADDING_CHARACTERS + "\x0b\x1c"
"""With the bytes that frame a message in MLLP."""
_MLLP_START_BYTE = 0x0B
_HEADER_SEGMENT_PATTERN = re.compile(rb"(?:MSH|FHS|BHS)([^\w\s])([^\w\s]{2,5}?)(?=\1|[\r\n]|\Z)([^\r\n]*)")
_HEADER_OR_TRAILER_PATTERN = re.compile(_HEADER_SEGMENT_PATTERN.pattern + rb"|[BF]TS(?P<separator>[^\w\s])")
_NON_ASCII_HEX_ESCAPE_PATTERN = re.compile(rb"([^\w\s])X(?:[0-7][0-9A-Fa-f])*[89A-Fa-f][0-9A-Fa-f]+\1")
_MESSAGE_SECTION_NAME = "transaction_set"
_CHARACTER_SET_INDEX = 16
"""Of MSH-18, in the text after MSH-2 split at the separator."""


@dataclass(frozen=True)
class _Hl7Syntax(SegmentSyntax):
    element_separator: str
    delimiters: str
    """The separator, then the characters for components, repetitions, escapes and subcomponents."""
    terminator: str
    encoding: str

    def split_segments(self, text: str) -> pl.Series:
        segments = flatten(pl.Series([text]).str.split(self.terminator)).str.strip_chars_start(_HL7_PADDING_CHARACTERS)
        segments = segments.str.strip_chars_end("\r\x1c")
        return segments.scatter(len(segments) - 1, segments[-1].rstrip(_HL7_PADDING_CHARACTERS.replace(" ", "")))

    def get_segment_offsets(self, data: bytes) -> list[int]:
        segments = data.split(self.terminator.encode())
        end_offsets = accumulate(len(segment) + 1 for segment in segments)
        return [
            end - 1 - len(segment.lstrip(_HL7_PADDING_CHARACTERS.encode()))
            for end, segment in zip(end_offsets, segments, strict=True)
        ]

    def describe_upstream_difference(self, data: bytes) -> str | None:
        if len(self.delimiters) > len(DEFAULT_HL7_DELIMITERS):
            return "has a fifth character in MSH-2"
        if self.encoding != "utf-8" and _NON_ASCII_HEX_ESCAPE_PATTERN.search(data):
            return "has a hexadecimal escape that is not UTF-8"
        return "ends in a control character" if data.rstrip().endswith((b"\0", b"\x1a", b"\x1c")) else None

    def decode_element(self, text: str) -> str:
        escape_character = self.delimiters[3:4]
        if not escape_character or text.count(escape_character) < 2:
            return text
        try:
            return unescape_hl7(text, self.delimiters, self.encoding)
        except UnicodeDecodeError:
            raise SegmentError(
                f"A hexadecimal escape in {quote_excerpt(text)} is not {self.encoding.upper()}. "
                "Check the character set in MSH-18."
            ) from None

    def decode_column(self, column: pl.Series) -> pl.Series:
        if (escaped_texts := self.get_raw_texts_with_escapes(column)) is None:
            return column
        unique_texts, decoded_texts = escaped_texts.drop_nulls().unique(maintain_order=True), []
        for text in unique_texts:
            try:
                decoded_texts.append(self.decode_element(text))
            except SegmentError as error:
                raise SegmentError(str(error), (column == text).arg_true()[0]) from None
        return column.replace(unique_texts, pl.Series(decoded_texts))

    def get_raw_texts_with_escapes(self, segments: pl.Series) -> pl.Series | None:
        """An escape has two escape characters. MSH-2 has one."""
        if not (escape_character := self.delimiters[3:4]):
            return None
        has_escape = segments.str.count_matches(escape_character, literal=True) > 1
        return set_null_unless(segments, has_escape) if has_escape.any() else None


class _Hl7Tracker(EnvelopeTracker):
    envelope_tags = ("MSH", "FHS", "BHS", "BTS", "FTS")
    non_row_tags = envelope_tags[1:]
    message_header_tag = "MSH"
    envelope_column_names = ("set_ref", "set_type")
    header_element_number_by_column = MappingProxyType({"set_ref": 9, "set_type": 8})
    envelope_column_values: tuple[str | None, ...] = (None, None)

    def __init__(self, declaration: SourceDeclaration, file: DataFile) -> None:
        self._file = file
        self._document_usage = declaration.document_usage
        self._declared_sections = declaration.document_usage.get_used_sections(declaration.config)
        self._sections: dict[str, Section] = {}
        self._raw_headers: dict[str, list[str]] = {}
        self._batch_message_count = self._batch_count = self._batch_header_count = 0
        """`_batch_count` includes the batches that have no BHS."""
        self._is_in_batch = False
        self._reads_message_section = (
            _MESSAGE_SECTION_NAME in self._document_usage.section_names
            and _MESSAGE_SECTION_NAME not in self._declared_sections
        )

    def add_envelope_segment(self, elements: list[str], segment_number: int, syntax: SegmentSyntax) -> None:
        self.is_in_message = elements[0] == "MSH"
        match elements[0]:
            case "MSH":
                self._start_message(elements, syntax)
            case "FHS":
                fields = get_element_fields(elements, "f", syntax)
                self._sections = {
                    name: convert_section(name, section.fields, fields)
                    for name, section in self._declared_sections.items()
                }
                self._raw_headers = dict.fromkeys(self._sections, elements)
                self._batch_count, self._batch_header_count, self._is_in_batch = 0, 0, False
            case "BHS":
                self._batch_header_count += 1
                self._start_batch()
                if "batch" in self._document_usage.section_names:
                    self._sections = self._sections | {"batch": get_element_fields(elements, "f", syntax)}
            case "BTS":
                if declared_count := get_element(elements, 1, syntax):
                    check_trailer_count(declared_count, self._batch_message_count, "messages")
                self._batch_message_count, self._is_in_batch = 0, False
                if "batch" not in self._declared_sections:
                    self._sections = {name: section for name, section in self._sections.items() if name != "batch"}
            case _:
                declared_count = get_element(elements, 1, syntax)
                if declared_count and not is_count_equal(declared_count, self._batch_header_count):
                    check_trailer_count(declared_count, self._batch_count, "batches")
                    self._file.report_difference(EDI_FILE_VARIATIONS, "counts a batch that has no `BHS`")

    def get_vectorizable_segment_mask(
        self, envelope_segments: EnvelopeSegments, has_no_escapes: pl.Series, separator: str
    ) -> pl.Series:
        is_header = envelope_segments.tags == self.message_header_tag
        return is_header & has_no_escapes & is_header.shift(1) & is_header.shift(-1)

    def add_messages(self, headers: pl.Series, syntax: SegmentSyntax) -> int | None:
        self._batch_message_count += len(headers)
        if not (document_table := self._document_usage.document_table):
            return None
        template_document = Document(self._sections, self._raw_headers, DocumentDelimiters("hl7", syntax.delimiters))
        section_rows = (
            split_into_element_frame(headers, "f", syntax.element_separator) if self._reads_message_section else None
        )
        return document_table.add_range(
            DocumentRange(template_document, len(headers), _MESSAGE_SECTION_NAME, section_rows)
        )

    def check_segment_outside_message(self, tag: str) -> None:
        raise SegmentError("It is outside any message. Expected an `MSH` before it.")

    def _start_batch(self) -> None:
        self._batch_count += 1
        self._batch_message_count, self._is_in_batch = 0, True

    def _start_message(self, elements: list[str], syntax: SegmentSyntax) -> None:
        if not self._is_in_batch:
            self._start_batch()
            if self._declared_sections and not self._raw_headers:
                self._file.report_difference(ABSENT_HEADER_SECTION, "has no `FHS`")
        self._batch_message_count += 1
        self.envelope_column_values = tuple(
            get_element(elements, element_number, syntax)
            for element_number in self.header_element_number_by_column.values()
        )
        if document_table := self._document_usage.document_table:
            sections = self._sections
            if self._reads_message_section:
                sections = {_MESSAGE_SECTION_NAME: get_element_fields(elements, "f", syntax), **sections}
            self.document_id = document_table.add(
                Document(sections, self._raw_headers, DocumentDelimiters("hl7", syntax.delimiters))
            )


class Hl7Reader(SegmentReader):
    element_column_prefix = "f"
    max_elements_option_name = "max_fields"

    def __init__(self, declaration: SourceDeclaration) -> None:
        assert isinstance(declaration.config, Hl7SourceConfig)
        super().__init__(declaration, declaration.config.options.max_fields)
        self._split_by_field_name = {
            f"f{split.field_number:02}": split for split in declaration.config.options.split_fields
        }

    def _create_tracker(self, file: DataFile) -> _Hl7Tracker:
        return _Hl7Tracker(self._declaration, file)

    def _iter_chunks(self, file: DataFile) -> Iterator[SegmentChunk]:
        syntax = None
        for window, is_eof in file.iter_windows():
            if (syntax := syntax or _parse_first_header(file, window, is_eof)) is None:
                continue
            data = window if is_eof else window[: window.rfind(syntax.terminator.encode()) + 1]
            start = 0
            for offset, next_syntax in _iter_header_syntaxes(data, syntax):
                if next_syntax != syntax:
                    if next_syntax.delimiters != syntax.delimiters or not data.isascii():
                        file.report_difference(EDI_FILE_VARIATIONS, "changes its delimiters or its encoding")
                    yield SegmentChunk(syntax, data[start:offset], offset - start)
                    start, syntax = offset, next_syntax
            if syntax.encoding != "utf-8" and not data.isascii():
                file.report_difference(EDI_FILE_VARIATIONS, "is not UTF-8")
            yield SegmentChunk(syntax, data[start:], len(data) - start)

    def _decode_columns(
        self, columns: dict[str, pl.Series], segments: pl.Series, syntax: SegmentSyntax, raw_segments: pl.Series | None
    ) -> dict[str, pl.Series]:
        """Fields are split first, so that an escaped separator does not split one."""
        split_columns: dict[str, pl.Series] = {}
        for name, column in columns.items():
            if field_split := self._split_by_field_name.get(name):
                is_delimiter_field = segments.str.starts_with("MSH") & (name == "f01")
                component_columns = _split_field(
                    name, set_null_unless(column, ~is_delimiter_field), field_split, syntax.delimiters
                )
                first_name = next(iter(component_columns))
                split_columns |= component_columns | {
                    first_name: column.zip_with(is_delimiter_field, component_columns[first_name])
                }
            else:
                split_columns[name] = column
        return super()._decode_columns(split_columns, segments, syntax, raw_segments)


def _parse_first_header(file: DataFile, window: bytes, is_eof: bool) -> _Hl7Syntax | None:
    """None if `window` does not have the whole first segment. Its line end is the terminator of the file."""
    data = window.lstrip(_HL7_PADDING_CHARACTERS.encode())
    line_end = re.search(rb"[\r\n]", data)
    if not data or not (line_end or is_eof):
        return None
    if not (match := _HEADER_SEGMENT_PATTERN.match(data)):
        text = quote_excerpt(data.splitlines()[0].decode(errors="backslashreplace"))
        raise file.create_error_at(file.offset, f"Expected an `MSH`, `BHS` or `FHS` segment, but found {text}.")
    terminator = line_end[0].decode() if line_end else "\r"
    if terminator == "\n":
        file.report_difference(EDI_FILE_VARIATIONS, "has segments that end in LF")
    elif file.offset or window[0] == _MLLP_START_BYTE:
        file.report_difference(EDI_FILE_VARIATIONS, "has a byte order mark or MLLP framing")
    return _create_syntax(match, terminator)


def _create_syntax(header_match: re.Match[bytes], terminator: str) -> _Hl7Syntax:
    fields = header_match[3].split(header_match[1])
    has_character_set = len(fields) > _CHARACTER_SET_INDEX and header_match[0].startswith(b"MSH")
    character_set = fields[_CHARACTER_SET_INDEX].decode("latin-1") if has_character_set else ""
    separator, encoding_characters = header_match[1].decode("latin-1"), header_match[2].decode("latin-1")
    return _Hl7Syntax(separator, separator + encoding_characters, terminator, get_hl7_encoding(character_set))


def _iter_header_syntaxes(data: bytes, syntax: _Hl7Syntax) -> Iterator[tuple[int, _Hl7Syntax]]:
    """The offset and the syntax of each envelope segment. Yields nothing if all of them clearly have `syntax`."""
    header_prefix = b"MSH" + (syntax.delimiters + syntax.element_separator).encode("latin-1")
    has_uniform_delimiters = data.count(b"MSH") == data.count(header_prefix) and not any(
        tag in data for tag in (b"BHS", b"FHS", b"BTS", b"FTS")
    )
    if has_uniform_delimiters and syntax.encoding == "utf-8" and b"8859/" not in data:
        return
    terminator = syntax.terminator.encode()
    for match in _HEADER_OR_TRAILER_PATTERN.finditer(data):
        line_start = data.rfind(terminator, 0, match.start()) + 1
        if data[line_start : match.start()].strip(_HL7_PADDING_CHARACTERS.encode()):
            continue
        if match["separator"]:  # A trailer has the separator of its header, which may differ from the last message's.
            separator = match["separator"].decode("latin-1")
            syntax = replace(syntax, element_separator=separator, delimiters=separator + syntax.delimiters[1:])
        else:
            syntax = _create_syntax(match, syntax.terminator)
        yield line_start, syntax


def _split_field(name: str, column: pl.Series, split: Hl7FieldSplit, delimiters: str) -> dict[str, pl.Series]:
    columns_by_name = {name: column}
    levels = (
        ("r", "repetitions", split.repetitions, delimiters[2:3]),
        ("c", "components", split.components, delimiters[1:2]),
        ("s", "subcomponents", split.subcomponents, delimiters[4:5]),
    )
    for level_prefix, option_name, max_part_count, separator in levels:
        split_columns = {}
        for parent_name, parent_column in columns_by_name.items():
            *item_columns, remainder_texts = (
                parent_column.str.splitn(separator or "\r", max_part_count + 1).struct.unnest().get_columns()
            )
            if len(overlong_row_indexes := remainder_texts.is_not_null().arg_true()):
                message = (
                    f"`{name}` is {quote_excerpt(column[overlong_row_indexes[0]])}, "
                    f"which has more than {max_part_count} {option_name}."
                )
                raise SegmentError(f"{message} Increase `{option_name}` in `split_fields`.", overlong_row_indexes[0])
            for item_number, item_column in enumerate(item_columns, 1):
                item_name = (
                    f"{parent_name}_{level_prefix}{item_number}"
                    if max_part_count > 1 or level_prefix == "c"
                    else parent_name
                )
                split_columns[item_name] = set_null_unless(item_column, item_column != "")
        columns_by_name = split_columns
    return columns_by_name
