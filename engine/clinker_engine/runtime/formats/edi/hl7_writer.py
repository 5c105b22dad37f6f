"""The HL7 encoder. All messages of a file are in one batch."""

import re
from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from clinker_engine.pipeline.endpoints.document_differences import UNDECLARED_FILE_HEADER_FIELDS
from clinker_engine.pipeline.endpoints.sink_config import Hl7SinkConfig
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import Document
from clinker_engine.runtime.formats.edi.document_encoder import get_column_texts
from clinker_engine.runtime.formats.edi.escapes import (
    DEFAULT_HL7_DELIMITERS,
    get_hl7_encoding,
    get_hl7_escape_table,
    unescape_hl7,
)
from clinker_engine.runtime.formats.edi.segment_writer import (
    RowSyntax,
    SegmentEncoder,
    SegmentRow,
    fill_missing_columns,
    get_element,
    get_raw_header_elements,
    get_section_elements,
    join_without_trailing_empty_parts,
    remove_trailing_empty_elements,
)
from clinker_engine.runtime.formats.writing.encoder import EncodeError, EncoderContext

_CHARACTER_SET_COLUMN_NUMBER = 17
"""The column number of MSH-18, because `f01` is MSH-2."""
_GENERATED_TAGS = frozenset({"FHS", "BHS", "BTS", "FTS"})
_HEADER_TAGS = frozenset({"FHS", "BHS", "MSH"})

type _ComponentPath = tuple[int, ...]
"""The 1-based numbers of a repetition, a component and a subcomponent."""


class Hl7Encoder(SegmentEncoder):
    non_element_column_names = ("seg_id", "set_ref", "set_type")
    message_header_tag = "MSH"
    tags_outside_messages = _GENERATED_TAGS
    element_name_pattern = re.compile(
        r"f0*([1-9]\d{0,2})(?:_r([1-9]\d{0,2}))?(?:_c([1-9]\d{0,2}))?(?:_s([1-9]\d{0,2}))?"
    )

    def __init__(self, context: EncoderContext) -> None:
        super().__init__(context)
        assert isinstance(context.config, Hl7SinkConfig)
        self._options = context.config.options
        self._delimiters = DEFAULT_HL7_DELIMITERS
        self._file_delimiters = self._batch_delimiters = ""
        """Empty if the file has no such envelope."""
        self._segment_end = "\r\n" if self._options.segment_newline else "\r"

    def open_document(self, document: Document, *, is_first: bool) -> None:
        source_delimiters = document.delimiters.get_characters("hl7", DEFAULT_HL7_DELIMITERS)
        # MSH-2 may omit its last characters.
        self._delimiters = source_delimiters + DEFAULT_HL7_DELIMITERS[len(source_delimiters) :]
        separator, escape_character = self._delimiters[0], self._delimiters[3]
        self._row_syntax = RowSyntax(separator, self._segment_end, f"{separator}{escape_character}\r", self._delimiters)
        if is_first:
            self._open_envelopes(document)

    def add_row(self, row: SegmentRow) -> None:
        tag, fields = row.non_element_values[0], row.elements
        if tag in _GENERATED_TAGS:
            return
        if tag == "MSH":
            self._message_count += 1
            self._encoding = get_hl7_encoding(get_element(fields, _CHARACTER_SET_COLUMN_NUMBER))
        self._write_segment(tag, fields, self._delimiters, row.raw_segment)

    def close_envelopes(self) -> None:
        if self._batch_delimiters:
            self._write_segment("BTS", [str(self._message_count)], self._batch_delimiters)
        if self._file_delimiters:
            self._write_segment("FTS", ["1" if self._batch_delimiters else "0"], self._file_delimiters)

    def _open_envelopes(self, document: Document) -> None:
        options, section_name = self._options, self._options.file_header_from_doc or ""
        if options.file_header is None and (raw_fields := get_raw_header_elements(document, section_name, "FHS")):
            self._file_delimiters = self._delimiters
            if remove_trailing_empty_elements(list(raw_fields)) != remove_trailing_empty_elements(
                get_section_elements(document, section_name)
            ):
                report_difference(UNDECLARED_FILE_HEADER_FIELDS, self._sink_type_span)
            self._append_text(self._delimiters[0].join(("FHS", *raw_fields)) + self._segment_end)
        elif fields := list(map(str, options.file_header or ())) or get_section_elements(document, section_name):
            self._file_delimiters = DEFAULT_HL7_DELIMITERS
            self._write_segment("FHS", fields, DEFAULT_HL7_DELIMITERS)
        if options.batch_header:
            self._batch_delimiters = DEFAULT_HL7_DELIMITERS
            self._write_segment("BHS", list(map(str, options.batch_header)), DEFAULT_HL7_DELIMITERS)

    def _get_element_columns(self, batch: Batch, syntax: RowSyntax) -> list[pl.Series]:
        leaves_by_field_number: dict[int, dict[_ComponentPath, pl.Series]] = defaultdict(dict)
        for match in self._match_element_names(batch):
            field_number, *component_path = (int(group or 1) for group in match.groups())
            leaves_by_field_number[field_number][tuple(component_path)] = get_column_texts(batch, match[0])
        _, component_separator, repetition_separator, _, subcomponent_separator = tuple(
            syntax.document_delimiter_characters[:5]
        )
        separators = repetition_separator + component_separator + subcomponent_separator
        columns_by_number = {
            field_number: _join_components(leaves, separators, batch.height)
            for field_number, leaves in leaves_by_field_number.items()
        }
        return fill_missing_columns(columns_by_number, batch.height)

    def _write_segment(self, tag: str, fields: list[str], delimiters: str, raw_segment: str | None = None) -> None:
        separator, fields = delimiters[0], remove_trailing_empty_elements(fields)
        # The first field of a header declares the delimiters, so it has no escapes.
        verbatim_field_count = 1 if tag in _HEADER_TAGS else 0
        verbatim_parts = [tag, *fields[:verbatim_field_count]]
        if any(separator in part or "\r" in part for part in verbatim_parts):
            raise EncodeError(f"`seg_id`, and `f01` of a header, cannot contain {separator!r} or a carriage return.")
        escaped_fields = self._escape_elements(
            fields[verbatim_field_count:],
            get_hl7_escape_table(delimiters),
            raw_segment.split(separator)[1 + verbatim_field_count :] if raw_segment else (),
            lambda raw_field: unescape_hl7(raw_field, delimiters, self._encoding, "replace"),
        )
        self._append_text(separator.join((*verbatim_parts, *escaped_fields)) + self._segment_end)


def _join_components(texts_by_path: Mapping[_ComponentPath, pl.Series], separators: str, row_count: int) -> pl.Series:
    """Join `texts_by_path` with one of `separators` for each level of the paths, without trailing empty parts."""
    if not separators:
        return texts_by_path[()]
    leaves_by_child_number: dict[int, dict[_ComponentPath, pl.Series]] = defaultdict(dict)
    for path, texts in texts_by_path.items():
        leaves_by_child_number[path[0]][path[1:]] = texts
    texts_by_number = {
        number: _join_components(child_texts_by_path, separators[1:], row_count)
        for number, child_texts_by_path in leaves_by_child_number.items()
    }
    return join_without_trailing_empty_parts(fill_missing_columns(texts_by_number, row_count), separators[0])
