"""The X12 encoder, which writes the ISA, GS and ST envelopes around the rows."""

from clinker_engine.pipeline.endpoints.document_differences import ISA_PADDING, MESSAGE_HEADER_ROW
from clinker_engine.pipeline.endpoints.document_framing import ISA_ELEMENT_WIDTHS
from clinker_engine.pipeline.endpoints.sink_config import X12SinkConfig
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import Document
from clinker_engine.runtime.formats.edi.segment_writer import (
    MessageEnvelope,
    RowSyntax,
    SegmentEncoder,
    SegmentRow,
    get_element,
    get_interchange_elements,
    remove_trailing_empty_elements,
)
from clinker_engine.runtime.formats.edi.x12_reader import INTERCHANGE_LEVEL_TAGS
from clinker_engine.runtime.formats.writing.encoder import EncodeError, EncoderContext

_DEFAULT_DELIMITERS = "*~"
_DEFAULT_SET_CONTROL_NUMBER = "0001"
_ISA_CONTROL_ELEMENT_NUMBER, _GS_CONTROL_ELEMENT_NUMBER = 13, 6
_GENERATED_TAGS = frozenset({"ISA", "GS", "SE", "GE", "IEA"})


class X12Encoder(SegmentEncoder):
    non_element_column_names = ("seg_id", "group_ref", "set_ref", "set_type")
    group_key_column_names = ("group_ref",)
    message_envelope = MessageEnvelope("SE", "set_ref", ("set_type", "set_ref"))
    message_header_tag = "ST"
    tags_outside_messages = _GENERATED_TAGS | INTERCHANGE_LEVEL_TAGS

    def __init__(self, context: EncoderContext) -> None:
        super().__init__(context)
        assert isinstance(context.config, X12SinkConfig)
        self._options = context.config.options
        self._encoding = self._options.encoding
        self._interchange_control_number = ""
        self._group_control_number: str | None = None
        self._group_count = 0

    def open_document(self, document: Document, *, is_first: bool) -> None:
        elements, is_source_header = get_interchange_elements(
            self._options, document, "ISA", is_first_document=is_first
        )
        if not is_first:
            self.close_envelopes()
        delimiters = (
            document.delimiters.get_characters("x12", _DEFAULT_DELIMITERS) if is_source_header else _DEFAULT_DELIMITERS
        )
        separator, terminator = tuple(delimiters)
        line_end = "\n" if self._options.segment_newline and terminator != "\n" else ""
        self._row_syntax = RowSyntax(separator, terminator + line_end, delimiters)
        if not is_source_header and elements != (elements := _pad_isa(elements)) and self._options.interchange is None:
            report_difference(ISA_PADDING, self._sink_type_span)
        self._interchange_control_number, self._group_count = get_element(elements, _ISA_CONTROL_ELEMENT_NUMBER), 0
        self._write_segment("ISA", *elements)

    def add_row(self, row: SegmentRow) -> None:
        tag, group_control_number, set_control_number, set_type = row.non_element_values
        if tag in _GENERATED_TAGS:
            return
        if tag in INTERCHANGE_LEVEL_TAGS and not (self._group_count or set_control_number or self._options.interchange):
            self._write_segment(tag, *row.elements)
            return
        if self._group_control_number is None or group_control_number not in ("", self._group_control_number):
            self._open_group(group_control_number)
        if tag == "ST":
            self._open_transaction_set(set_type, set_control_number, row.elements)
            return
        if self._message_control_number is None or set_control_number not in ("", self._message_control_number):
            self._open_transaction_set(set_type, set_control_number, [])
        self._write_segment(tag, *row.elements)

    def close_envelopes(self) -> None:
        self._close_group()
        self._write_segment("IEA", str(self._group_count), self._interchange_control_number)

    def _open_group(self, control_number: str) -> None:
        if self._options.group_header is None:
            raise EncodeError("An X12 sink needs `group_header`, the elements of its GS segments.")
        self._close_group()
        self._group_count += 1
        elements = list(map(str, self._options.group_header))
        elements += [""] * (_GS_CONTROL_ELEMENT_NUMBER - len(elements))
        self._group_control_number = (
            control_number or get_element(elements, _GS_CONTROL_ELEMENT_NUMBER) or str(self._group_count)
        )
        elements[_GS_CONTROL_ELEMENT_NUMBER - 1], self._message_count = self._group_control_number, 0
        self._write_segment("GS", *elements)

    def _close_group(self) -> None:
        self._close_transaction_set()
        if self._group_control_number is not None:
            self._write_segment("GE", str(self._message_count), self._group_control_number)
        self._group_control_number = None

    def _open_transaction_set(self, set_type: str, set_control_number: str, st_elements: list[str]) -> None:
        """`set_type` and `set_control_number` are the row's columns, which take precedence over `st_elements`."""
        header_elements = [
            set_type or get_element(st_elements, 1) or self._options.set_type or "",
            set_control_number or get_element(st_elements, 2) or _DEFAULT_SET_CONTROL_NUMBER,
            *remove_trailing_empty_elements(st_elements[2:]),
        ]
        if not header_elements[0]:
            raise EncodeError("The row opens a transaction set but has no `set_type`. Set `options.set_type`.")
        upstream_header_elements = [
            set_type or self._options.set_type,
            set_control_number or _DEFAULT_SET_CONTROL_NUMBER,
        ]
        if header_elements != upstream_header_elements or header_elements[1] == self._message_control_number:
            report_difference(MESSAGE_HEADER_ROW, self._sink_type_span)
        self._close_transaction_set()
        self._message_control_number, self._message_segment_count = header_elements[1], 0
        self._message_count += 1
        self._write_segment("ST", *header_elements)

    def _close_transaction_set(self) -> None:
        if self._message_control_number is not None:
            self._write_segment("SE", str(self._message_segment_count + 1), self._message_control_number)
        self._message_control_number = None

    def _write_segment(self, tag: str, *elements: str) -> None:
        separator, terminator = tuple(self._row_syntax.reserved_characters)
        text = separator.join((tag, *elements))
        if terminator in text or text.count(separator) != len(elements):
            element_number = next(
                index for index, part in enumerate((tag, *elements)) if separator in part or terminator in part
            )
            raise EncodeError(
                f"`{f'e{element_number:02}' if element_number else 'seg_id'}` "
                f"contains the element separator {separator!r} or the"
                f" segment terminator {terminator!r}, which X12 cannot escape. Replace it in a transform."
            )
        self._message_segment_count += 1
        self._append_text(text.rstrip(separator) + self._row_syntax.segment_end)


def _pad_isa(elements: list[str]) -> list[str]:
    padded_elements = [
        element.rjust(width, "0") if number == _ISA_CONTROL_ELEMENT_NUMBER else element.ljust(width)
        for number, (element, width) in enumerate(zip(elements, ISA_ELEMENT_WIDTHS, strict=False), 1)
    ]
    return padded_elements + elements[len(ISA_ELEMENT_WIDTHS) :]
