"""The EDIFACT encoder, which writes the UNB and UNH envelopes around the rows."""

from collections.abc import Sequence
from functools import partial

from clinker_engine.pipeline.endpoints.document_differences import EDIFACT_SYNTAX, MESSAGE_HEADER_ROW
from clinker_engine.pipeline.endpoints.sink_config import EdifactSinkConfig
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import Document
from clinker_engine.runtime.formats.edi.escapes import (
    DEFAULT_EDIFACT_DELIMITERS,
    EDIFACT_ASCII_SYNTAX_IDENTIFIERS,
    EDIFACT_UPSTREAM_SYNTAX_IDENTIFIERS,
    get_edifact_encoding,
    get_edifact_escape_table,
    split_edifact_segment,
    unescape_edifact,
)
from clinker_engine.runtime.formats.edi.segment_writer import (
    MessageEnvelope,
    RowSyntax,
    SegmentEncoder,
    SegmentRow,
    get_element,
    get_interchange_elements,
    remove_trailing_empty_elements,
)
from clinker_engine.runtime.formats.writing.encoder import EncodeError, EncoderContext

_DEFAULT_MESSAGE_REFERENCE = "1"
_UNB_REFERENCE_ELEMENT_NUMBER = 5
_GENERATED_TAGS = frozenset({"UNA", "UNB", "UNT", "UNZ"})


class EdifactEncoder(SegmentEncoder):
    non_element_column_names = ("seg_id", "msg_ref", "msg_type")
    message_envelope = MessageEnvelope("UNT", "msg_ref", ("msg_ref", "msg_type"))
    message_header_tag = "UNH"
    tags_outside_messages = _GENERATED_TAGS

    def __init__(self, context: EncoderContext) -> None:
        super().__init__(context)
        assert isinstance(context.config, EdifactSinkConfig)
        self._options = context.config.options
        self._delimiters = self._source_delimiters = DEFAULT_EDIFACT_DELIMITERS
        self._line_end = "\n" if self._options.segment_newline else ""
        self._escaped_interchange_reference = ""
        self._escaped_text_by_reference: dict[str, str] = {}
        """The control number of the last UNH that passed through `add_row`, and its text as written."""

    def open_document(self, document: Document, *, is_first: bool) -> None:
        elements, is_source_header = get_interchange_elements(
            self._options, document, "UNB", is_first_document=is_first
        )
        if not is_first:
            self.close_envelopes()
        self._source_delimiters = document.delimiters.get_characters("edifact", "")
        self._delimiters = (self._source_delimiters if is_source_header else "") or DEFAULT_EDIFACT_DELIMITERS
        separator, release_character, terminator = tuple(self._delimiters[1::2])
        reserved_characters = separator + terminator + release_character.strip(" ")
        self._row_syntax = RowSyntax(separator, terminator + self._line_end, reserved_characters)
        syntax_identifier = get_element(elements, 1).partition(self._delimiters[0])[0]
        declares_ascii = syntax_identifier in EDIFACT_ASCII_SYNTAX_IDENTIFIERS
        self._encoding = "ascii" if declares_ascii else get_edifact_encoding(syntax_identifier)
        has_custom_delimiters = self._delimiters != DEFAULT_EDIFACT_DELIMITERS
        if has_custom_delimiters or syntax_identifier not in EDIFACT_UPSTREAM_SYNTAX_IDENTIFIERS:
            report_difference(EDIFACT_SYNTAX, self._sink_type_span)
        if has_custom_delimiters or self._options.write_una:
            self._append_text(f"UNA{self._delimiters}{self._line_end}")
        elements = elements if is_source_header else self._escape_with_release_character(elements)
        self._escaped_interchange_reference = get_element(elements, _UNB_REFERENCE_ELEMENT_NUMBER)
        self._message_count = 0
        self._write_segment("UNB", elements)

    def add_row(self, row: SegmentRow) -> None:
        tag, reference, message_type = row.non_element_values
        if tag in _GENERATED_TAGS:
            return
        if tag == "UNH":
            self._open_message(reference, message_type, row.elements, row.raw_segment)
            return
        if self._message_control_number is None or reference not in ("", self._message_control_number):
            self._open_message(reference, message_type, [], None)
        self._write_segment(
            self._escape_with_release_character([tag])[0],
            self._escape_with_release_character(remove_trailing_empty_elements(row.elements), row.raw_segment),
        )

    def close_envelopes(self) -> None:
        self._close_message()
        self._write_segment("UNZ", [str(self._message_count), self._escaped_interchange_reference])

    def _open_message(self, reference: str, message_type: str, unh_elements: list[str], raw_unh: str | None) -> None:
        """`reference` and `message_type` are the row's columns, which take precedence over `unh_elements`."""
        reference_and_type = [
            reference or get_element(unh_elements, 1) or _DEFAULT_MESSAGE_REFERENCE,
            message_type or get_element(unh_elements, 2) or self._options.message_type or "",
        ]
        if not reference_and_type[1]:
            raise EncodeError("The row opens a message but has no `msg_type`. Set `options.message_type`.")
        upstream_reference_and_type = [
            reference or _DEFAULT_MESSAGE_REFERENCE,
            message_type or self._options.message_type,
        ]
        if reference_and_type != upstream_reference_and_type or reference_and_type[0] == self._message_control_number:
            report_difference(MESSAGE_HEADER_ROW, self._sink_type_span)
        self._close_message()
        elements = self._escape_with_release_character(
            remove_trailing_empty_elements([*reference_and_type, *unh_elements[2:]]), raw_unh
        )
        self._message_control_number, self._message_segment_count = reference_and_type[0], 0
        self._escaped_text_by_reference = {reference_and_type[0]: elements[0]}
        self._message_count += 1
        self._write_segment("UNH", elements)

    def _close_message(self) -> None:
        if (reference := self._message_control_number) is not None:
            self._write_segment(
                "UNT", [str(self._message_segment_count + 1), self._escaped_text_by_reference.get(reference, reference)]
            )
        self._message_control_number = None

    def _escape_with_release_character(self, elements: list[str], raw_segment: str | None = None) -> list[str]:
        delimiters = self._delimiters
        separator, release_character, terminator = tuple(delimiters[1::2])
        if release_character == " ":  # The UNA declares no release character.
            if any(separator in element or terminator in element for element in elements):
                raise EncodeError("An element contains a delimiter, but the UNA declares no release character.")
            return elements
        raw_elements: Sequence[str] = ()
        if raw_segment and delimiters == self._source_delimiters:
            raw_elements = split_edifact_segment(raw_segment, delimiters)[1:]
        decode = partial(unescape_edifact, delimiters=delimiters)
        return self._escape_elements(elements, get_edifact_escape_table(delimiters), raw_elements, decode)

    def _write_segment(self, tag: str, escaped_elements: list[str]) -> None:
        self._message_segment_count += 1
        self._append_text(self._delimiters[1].join((tag, *escaped_elements)) + self._row_syntax.segment_end)
