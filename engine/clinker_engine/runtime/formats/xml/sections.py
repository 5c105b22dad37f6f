"""Extracts the `$doc` sections of an XML file."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple
from xml.parsers import expat

from clinker_engine.pipeline.endpoints.data_differences import XML_EMPTY_SECTION_FIELD, XML_TEXT_SEGMENTS
from clinker_engine.pipeline.endpoints.read_options import EnvelopeSection, XmlReadOptions
from clinker_engine.pipeline.endpoints.source_config import XmlSourceConfig
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.xml.element_text import ElementTextCollector
from clinker_engine.runtime.formats.xml.prolog import skip_prolog
from clinker_engine.runtime.formats.xml.record_parser import RECORD_TEXT_FIELD


def extract_xml_sections(
    file: DataFile, sections: Mapping[str, EnvelopeSection], declaration: SourceDeclaration
) -> dict[str, Mapping[str, object]]:
    assert isinstance(declaration.config, XmlSourceConfig)
    if not (prolog := skip_prolog(file)):
        return {}
    parser, start_offset = expat.ParserCreate(prolog.encoding), file.offset
    text_collector = ElementTextCollector(parser)

    def is_after_self_closing_tag() -> bool:
        return file.read(start_offset + parser.CurrentByteIndex - len(b"/>"), len(b"/>")) == b"/>"

    collector = _SectionCollector(sections, declaration.config.options, text_collector, is_after_self_closing_tag)
    parser.StartElementHandler, parser.EndElementHandler = collector.start_element, collector.end_element
    with suppress(expat.ExpatError):  # The reader of the rows reports it, with its line.
        for window, _ in file.iter_windows():
            data = window[: window.rfind(b">") + 1]
            text_collector.set_input(data, file.offset - start_offset)
            parser.CharacterDataHandler = text_collector.character_data_handler
            parser.Parse(data)
            file.offset += len(data)
    return dict(collector.extracted_sections)


class _OpenElement(NamedTuple):
    first_chunk_index: int
    field_by_section: dict[str, str]
    """The declared fields that its text is the value of."""


class _SectionCollector:
    """Keeps only the declared fields. The last element on a section's path counts, and the first value of a field."""

    def __init__(
        self,
        sections: Mapping[str, EnvelopeSection],
        options: XmlReadOptions,
        text_collector: ElementTextCollector,
        is_after_self_closing_tag: Callable[[], bool],
    ) -> None:
        self.extracted_sections: dict[str, dict[str, object]] = {}
        self._declared_sections = sections
        self._options = options
        self._text_collector = text_collector
        self._is_after_self_closing_tag = is_after_self_closing_tag
        self._path_by_section = {
            name: (section.extract.xml_path or "").strip("/").split("/") for name, section in sections.items()
        }
        self._open_element_names: list[str] = []
        self._open_elements: list[_OpenElement] = []
        self._open_section_names: list[str] = []

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        self._open_element_names.append(self._apply_namespace_handling(name))
        for section_name, path in self._path_by_section.items():
            if path == self._open_element_names:
                self._open_section_names.append(section_name)
                self.extracted_sections[section_name] = {}
        self._open_elements.append(_OpenElement(len(self._text_collector.chunks), self._find_declared_fields()))
        for attribute, text in attributes.items():
            attribute_key = self._options.attribute_prefix + self._apply_namespace_handling(attribute)
            self._set_fields(self._find_declared_fields(attribute_key), text)

    def end_element(self, _: str) -> None:
        first_chunk_index, field_by_section = self._open_elements.pop()
        if field_by_section:
            is_self_closing = (
                first_chunk_index == len(self._text_collector.chunks) and self._is_after_self_closing_tag()
            )
            text, has_several_segments = self._text_collector.pop_text(first_chunk_index)
            if text or is_self_closing:
                self._set_fields(field_by_section, text, has_several_segments=has_several_segments)
        elif self._open_elements and self._open_elements[-1].field_by_section:
            self._text_collector.pop_text(first_chunk_index)
        elif self._open_elements:
            # The parent's own text is dropped too, since the parent may enclose the whole file.
            del self._text_collector.chunks[self._open_elements[-1].first_chunk_index :]
        self._open_section_names = [
            name for name in self._open_section_names if self._path_by_section[name] != self._open_element_names
        ]
        self._open_element_names.pop()

    def _find_declared_fields(self, *attribute_keys: str) -> dict[str, str]:
        """The name of the innermost open element, or of its attribute, in each open section that declares it."""
        field_by_section = {}
        for section_name in self._open_section_names:
            element_names = self._open_element_names[len(self._path_by_section[section_name]) :]
            field_name = ".".join((*element_names, *attribute_keys)) or RECORD_TEXT_FIELD
            if field_name in self._declared_sections[section_name].fields:
                field_by_section[section_name] = field_name
        return field_by_section

    def _set_fields(
        self, field_by_section: Mapping[str, str], text: str, *, has_several_segments: bool = False
    ) -> None:
        """Empty `text` is null, which a later occurrence replaces."""
        for section_name, field_name in field_by_section.items():
            fields = self.extracted_sections[section_name]
            if fields.get(field_name) is not None:
                continue
            span = self._declared_sections[section_name].get_key_span("fields")
            if text and field_name in fields:
                detail = f"The first occurrence of `{field_name}` is empty."
                report_difference(XML_EMPTY_SECTION_FIELD, span, detail=detail)
            elif has_several_segments:
                report_difference(XML_TEXT_SEGMENTS, span, detail=f"The text of `{field_name}` is in several segments.")
            fields[field_name] = text or None

    def _apply_namespace_handling(self, name: str) -> str:
        return name if self._options.namespace_handling == "qualify" else name.rpartition(":")[2]
