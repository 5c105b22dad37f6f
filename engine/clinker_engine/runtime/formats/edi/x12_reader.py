"""Reads X12 interchanges."""

from collections.abc import Mapping
from types import MappingProxyType

import polars as pl

from clinker_engine.pipeline.endpoints.data_differences import EDI_FILE_VARIATIONS
from clinker_engine.pipeline.endpoints.source_config import X12SourceConfig
from clinker_engine.runtime.documents import Document, DocumentRange, Section
from clinker_engine.runtime.formats.edi.envelope_tracking import EnvelopeSegments
from clinker_engine.runtime.formats.edi.interchanges import (
    GROUP_LEVEL,
    MESSAGE_LEVEL,
    EnvelopeLevel,
    InterchangeReader,
    InterchangeSyntax,
    InterchangeTracker,
)
from clinker_engine.runtime.formats.edi.segments import SegmentSyntax, get_element_fields, split_into_element_frame
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.reading.sections import convert_section
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration

_ISA_ELEMENT_COUNT = 16
_ISA_LENGTH = 106
INTERCHANGE_LEVEL_TAGS = frozenset({"TA1", "ISB", "ISE"})


class _X12Tracker(InterchangeTracker):
    levels = (
        EnvelopeLevel("ISA", "IEA", 13, "interchanges"),
        EnvelopeLevel("GS", "GE", 6, "functional groups"),
        EnvelopeLevel("ST", "SE", 2, "transaction sets"),
    )
    requires_groups = True
    envelope_column_names = ("group_ref", "set_ref", "set_type")
    header_element_number_by_column = MappingProxyType({"set_ref": 2, "set_type": 1})

    def __init__(self, declaration: SourceDeclaration, file: DataFile) -> None:
        super().__init__(declaration, file)
        assert isinstance(declaration.config, X12SourceConfig)
        options = declaration.config.options
        inner_levels = (
            (GROUP_LEVEL, "functional_group", options.group_section),
            (MESSAGE_LEVEL, "transaction_set", options.set_section),
        )
        self._section_spec_by_level = {
            level: (name, declared_section.fields if declared_section else None)
            for level, default_name, declared_section in inner_levels
            if (name := str(declared_section.name) if declared_section else default_name)
            in declaration.document_usage.section_names
            and name not in self._declared_sections
        }
        """By level: the name and the declared field types of each section that is read."""

    def get_vectorizable_segment_mask(
        self, envelope_segments: EnvelopeSegments, has_no_escapes: pl.Series, separator: str
    ) -> pl.Series:
        """The fields of a declared `set_section` are converted one set at a time."""
        has_typed_section = (
            MESSAGE_LEVEL in self._section_spec_by_level and self._section_spec_by_level[MESSAGE_LEVEL][1] is not None
        )
        is_vectorizable = super().get_vectorizable_segment_mask(envelope_segments, has_no_escapes, separator)
        return is_vectorizable & (not has_typed_section)

    def add_messages(self, headers: pl.Series, syntax: SegmentSyntax) -> int | None:
        super().add_messages(headers, syntax)
        if not self._document_table or MESSAGE_LEVEL not in self._section_spec_by_level:
            return None
        section_name, _ = self._section_spec_by_level[MESSAGE_LEVEL]
        section_rows = split_into_element_frame(headers, "e", syntax.element_separator)
        return self._document_table.add_range(
            DocumentRange(self._create_transaction_set_document(syntax), len(headers), section_name, section_rows)
        )

    def check_segment_outside_message(self, tag: str) -> None:
        is_before_groups = len(self._open_envelopes) == 1 and not self._open_envelopes[0].child_count
        if tag not in INTERCHANGE_LEVEL_TAGS or not is_before_groups:
            super().check_segment_outside_message(tag)
        self._file.report_difference(EDI_FILE_VARIATIONS, f"has a `{tag}` segment")

    def _start_message(self, syntax: SegmentSyntax) -> None:
        super()._start_message(syntax)
        self.envelope_column_values = self._open_envelopes[GROUP_LEVEL].control_number, *self.envelope_column_values
        if self._document_table and self._section_spec_by_level:
            self.document_id = self._document_table.add(self._create_transaction_set_document(syntax))

    def _create_transaction_set_document(self, syntax: SegmentSyntax) -> Document:
        """The interchange, with the sections of the open group and set."""
        assert self._document_table and self._interchange_document_id is not None
        interchange = self._document_table[self._interchange_document_id]
        sections: dict[str, Section] = {}
        for envelope in self._open_envelopes:
            if envelope.level in self._section_spec_by_level:
                name, field_types = self._section_spec_by_level[envelope.level]
                fields: Mapping[str, str] = get_element_fields(envelope.header_elements, "e", syntax)
                sections[name] = fields if field_types is None else convert_section(name, field_types, fields)
        return interchange._replace(
            sections={**sections, **interchange.sections}, canonical_id=self._interchange_document_id
        )

    def _is_same_control_number(self, first: str, second: str) -> bool:
        if first.strip() == second.strip():
            return True
        if is_same := first.strip().lstrip("0") == second.strip().lstrip("0"):
            self._file.report_difference(EDI_FILE_VARIATIONS, "has control numbers that differ in leading zeros")
        return is_same


class X12Reader(InterchangeReader):
    trailer_tag = "IEA"
    expected_header_description = f"an `ISA` segment of {_ISA_ELEMENT_COUNT} elements"

    def __init__(self, declaration: SourceDeclaration) -> None:
        assert isinstance(declaration.config, X12SourceConfig)
        super().__init__(declaration, declaration.config.options.max_elements)
        self._encoding = str(declaration.config.options.encoding)

    def _create_tracker(self, file: DataFile) -> _X12Tracker:
        return _X12Tracker(self._declaration, file)

    def _parse_syntax(self, header: bytes, file: DataFile) -> InterchangeSyntax | None:
        """The terminator follows the one character of ISA16."""
        text = header.decode(self._encoding, "replace")
        if not text.startswith("ISA") or not (separator := text[3:4]):
            return None
        *elements, text_from_isa16 = text.split(separator, _ISA_ELEMENT_COUNT)
        terminator = text_from_isa16[1:2]
        has_undecodable_delimiter = "\ufffd" in (separator, terminator)
        is_valid_terminator = terminator not in ("", separator) and not terminator.isalnum()
        if len(elements) < _ISA_ELEMENT_COUNT or has_undecodable_delimiter or not is_valid_terminator:
            return None
        if len(text[: len(text) - len(text_from_isa16) + 2].encode(self._encoding, "replace")) != _ISA_LENGTH:
            file.report_difference(EDI_FILE_VARIATIONS, f"has an `ISA` that is not {_ISA_LENGTH} bytes long")
        return InterchangeSyntax(separator, terminator, self._encoding, separator + terminator)
