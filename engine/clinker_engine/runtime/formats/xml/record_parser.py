"""Converts the events of an XML parser to flat rows."""

import re
from collections.abc import Iterable
from xml.parsers import expat

from clinker_engine.pipeline.endpoints.data_differences import XML_ATTRIBUTE_PREFIXES, XML_TEXT_SEGMENTS, XML_WHITESPACE
from clinker_engine.pipeline.endpoints.read_options import XmlReadOptions
from clinker_engine.pipeline.endpoints.source_config import RowSplit
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.reading import flattening
from clinker_engine.runtime.formats.reading.data_file import quote_excerpt
from clinker_engine.runtime.formats.reading.fan_out import (
    build_row_per_occurrence,
    get_scalar_name_and_field_prefix,
    split_record,
)
from clinker_engine.runtime.formats.reading.flattening import Fields
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.xml.element_text import ElementTextCollector
from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH

RECORD_TEXT_FIELD = "#text"
"""The field for text directly inside the record element."""
_OCCURRENCES_KEY_PREFIX = "\0"
"""Invalid in XML, so the key of a split field's occurrences never equals a field name."""
_ATTRIBUTE_TAB_OR_NEWLINE_PATTERN = re.compile(rb"""=\s*(?:"[^"<\t\n\r]*+[\t\n\r]|'[^'<\t\n\r]*+[\t\n\r])""")
_TAG_PATTERN = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")


class XmlElementPath:
    """The field names shared by all elements at one path inside a record."""

    __slots__ = ("children", "depth", "field_name", "field_prefix", "path", "row_split")

    def __init__(
        self, path: str, field_name: str, field_prefix: str, depth: int, row_split: RowSplit | None = None
    ) -> None:
        self.path = path
        """Ends with a dot. Empty for the record element."""
        self.field_name = field_name
        """The field name of the element's text."""
        self.field_prefix = field_prefix
        """The prefix of the field names of its attributes and children."""
        self.depth = depth
        self.row_split = row_split
        self.children: dict[str, XmlElementPath] = {}


class XmlRecordParser:
    """An incremental parser: `feed` appends to `rows` and `line_numbers`, which the caller consumes."""

    def __init__(
        self,
        options: XmlReadOptions,
        declaration: SourceDeclaration,
        record_path: list[str] | None,
        encoding: str = "utf-8",
    ) -> None:
        self.rows: list[Fields] = []
        self.line_numbers: list[int] = []
        self.fed_byte_count = 0
        self.open_record_offset: int | None = None
        """The offset of the open record, counted in fed bytes."""
        self.last_record_end_tag_offset = -1
        """The offset of the last tag of the last complete record."""
        self.root_name: str | None = None
        self.first_record_offset: int | None = None
        self.case_mismatched_path: str | None = None
        """The path of an element that `record_path` matches except for letter case."""
        self._record_line_number = 0
        self._options = options
        self._declaration = declaration
        self._row_split_by_field = {str(split.field): split for split in declaration.config.split_to_rows}
        fields_with_default = {
            name for name, column in declaration.column_by_field.items() if column.default is not None
        }
        self._fields_keeping_empty_elements = declaration.multi_valued_field_names | fields_with_default
        """The fields for which an empty element differs from a missing one."""
        self._record_path = record_path
        self._record_element_path = XmlElementPath("", RECORD_TEXT_FIELD, "", 0)
        self._outer_element_names: list[str] = []
        self._open_elements: list[tuple[XmlElementPath, int, Fields]] = []
        self._is_after_end_tag = False
        """Whether the last tag inside a record ended an element."""
        self._current_input_bytes = b""
        self._has_attribute_tab_or_newline = False
        self.first_row_field_names: list[str] | None = None
        """Followed by its empty elements, as in upstream's comparison of files."""
        self._first_row_empty_field_names: list[str] = []
        self._schema_span = declaration.config.get_key_span("schema")
        self._field_texts_for_dead_letter: list[dict[str, str]] | None = None
        """The open record's texts in document order, which only a dead letter of the fan-out limit needs."""
        self.expat_parser = expat.ParserCreate(encoding)
        self._text_collector = ElementTextCollector(self.expat_parser)
        self._set_handlers_outside_record()

    def feed(self, data: bytes, is_eof: bool) -> None:
        """`data` must not end inside a character reference."""
        self._current_input_bytes = data
        self._text_collector.set_input(data, self.fed_byte_count)
        self._has_attribute_tab_or_newline = _ATTRIBUTE_TAB_OR_NEWLINE_PATTERN.search(data) is not None
        if self._open_elements:
            self._set_handlers_inside_record()
        self.expat_parser.Parse(data, is_eof)
        self.fed_byte_count += len(data)
        if is_eof:  # Without this reference cycle, the parsers of thousands of small files are freed at once.
            self.expat_parser.StartElementHandler = self.expat_parser.EndElementHandler = None

    def _set_handlers_outside_record(self) -> None:
        expat_parser = self.expat_parser
        expat_parser.StartElementHandler = self._start_outer_element
        expat_parser.EndElementHandler = lambda _: self._outer_element_names.pop()
        expat_parser.CharacterDataHandler = None

    def _set_handlers_inside_record(self) -> None:
        expat_parser = self.expat_parser
        expat_parser.StartElementHandler, expat_parser.EndElementHandler = self._start_element, self._end_element
        expat_parser.CharacterDataHandler = self._text_collector.character_data_handler

    def _strip_namespace(self, name: str) -> str:
        keeps_prefix = self._options.namespace_handling == "qualify" or name.startswith("xmlns:")
        return name if keeps_prefix else name.rpartition(":")[2]

    def _start_outer_element(self, name: str, attributes: dict[str, str]) -> None:
        self._outer_element_names.append(self._strip_namespace(name))
        self.root_name = self._outer_element_names[0]
        if self._record_path not in (None, self._outer_element_names):
            self._report_case_mismatched_path()
        else:
            self._outer_element_names.pop()
            if self.first_record_offset is None:
                self.first_record_offset = self.expat_parser.CurrentByteIndex
            self.open_record_offset = self.expat_parser.CurrentByteIndex
            self._record_line_number = self.expat_parser.CurrentLineNumber
            self._text_collector.chunks.clear()
            self._field_texts_for_dead_letter = [] if self._declaration.config.max_output_rows_per_input else None
            fields: Fields = {}
            self._open_elements.append((self._record_element_path, 0, fields))
            self._add_attributes(self._record_element_path, attributes, fields)
            self._set_handlers_inside_record()

    def _report_case_mismatched_path(self) -> None:
        if (
            self.first_record_offset is None
            and self._record_path
            and len(self._outer_element_names) == len(self._record_path)
        ):
            path = "/".join(self._outer_element_names)
            if path.casefold() == "/".join(self._record_path).casefold():
                self.case_mismatched_path = path

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        parent, _, fields = self._open_elements[-1]
        self._is_after_end_tag = False
        element = parent.children.get(name) or self._add_child_path(parent, name)
        if element.row_split:
            occurrences = fields.setdefault(_OCCURRENCES_KEY_PREFIX + element.row_split.field, [])
            assert isinstance(occurrences, list)
            occurrences.append(fields := {})
        self._open_elements.append((element, len(self._text_collector.chunks), fields))
        if attributes:
            self._add_attributes(element, attributes, fields)

    def _end_element(self, _: str) -> None:
        element, first_chunk_index, fields = self._open_elements.pop()
        text, has_several_segments = self._text_collector.pop_text(first_chunk_index)
        has_children, self._is_after_end_tag = self._is_after_end_tag, True
        field_name = element.field_name
        if element is self._record_element_path:
            if text:
                fields = {field_name: text, **fields} if element.children else {**fields, field_name: text}
            self._end_record(fields)
            return
        if has_children and not text:
            return
        if has_several_segments:  # Upstream takes each for an occurrence of the element.
            detail = f"The text of {quote_excerpt(field_name)} is in several segments."
            report_difference(XML_TEXT_SEGMENTS, self._schema_span, detail=detail)
        if text and self._field_texts_for_dead_letter is not None:
            self._field_texts_for_dead_letter.append({"field": element.path[:-1], "value": text})
        if text and field_name not in fields and field_name not in self._declaration.multi_valued_field_names:
            fields[field_name] = text
        elif text or (field_name in self._fields_keeping_empty_elements and not element.row_split):
            self._add_field(fields, field_name, text)
        elif self.first_row_field_names is None:
            self._first_row_empty_field_names.append(field_name)

    def _add_child_path(self, parent: XmlElementPath, name: str) -> XmlElementPath:
        if parent.depth >= MAX_NESTING_DEPTH:
            raise flattening.FlatteningError(flattening.TOO_DEEP_MESSAGE)
        local_name = self._strip_namespace(name)
        split = self._row_split_by_field.get(parent.path + local_name)
        field_name = self._declaration.get_flattened_name(parent.field_prefix, local_name)
        field_name, prefix = get_scalar_name_and_field_prefix(split) if split else (field_name, f"{field_name}.")
        element = parent.children[name] = XmlElementPath(
            f"{parent.path}{local_name}.", field_name, prefix, parent.depth + 1, split
        )
        return element

    def _add_attributes(self, element: XmlElementPath, attributes: dict[str, str], fields: Fields) -> None:
        for name, text in attributes.items():
            attribute_key = self._options.attribute_prefix + self._strip_namespace(name)
            field_name = (
                self._declaration.get_flattened_name(element.field_prefix, attribute_key)
                if "." in name
                else element.field_prefix + attribute_key
            )
            if field_name in fields and field_name not in self._declaration.multi_valued_field_names:
                raise flattening.RepeatedFieldError(field_name)
            self._add_field(fields, field_name, text)
            if self._field_texts_for_dead_letter is not None:
                self._field_texts_for_dead_letter.append({"field": element.path + attribute_key, "value": text})
            if ":" in name or self._has_attribute_tab_or_newline:
                self._report_attribute_differences(element, name, text)

    def _report_attribute_differences(self, element: XmlElementPath, name: str, text: str) -> None:
        prefix, local_name = element.field_prefix + self._options.attribute_prefix, self._strip_namespace(name)
        declaration = self._declaration
        is_declared = prefix + name in declaration.column_by_field or prefix + local_name in declaration.column_by_field
        if declaration.config.unmapped_mode == "drop" and not is_declared:
            return
        if local_name != name:
            report_difference(
                XML_ATTRIBUTE_PREFIXES, self._schema_span, detail=f"The file has the attribute {quote_excerpt(name)}."
            )
        if self._has_attribute_tab_or_newline and " " in text:
            tag = _TAG_PATTERN.match(
                self._current_input_bytes, max(self.expat_parser.CurrentByteIndex - self.fed_byte_count, 0)
            )
            if tag and _ATTRIBUTE_TAB_OR_NEWLINE_PATTERN.search(tag[0]):
                detail = f"The attribute {quote_excerpt(name)} has a line break or a tab."
                report_difference(XML_WHITESPACE, self._schema_span, detail=detail)

    def _add_field(self, fields: Fields, name: str, text: str) -> None:
        """Empty text is null. An empty element counts as a repetition only in a `multiple` column."""
        multi_valued_field_names = self._declaration.multi_valued_field_names
        if name in multi_valued_field_names:
            fields.setdefault(name, flattening.RepeatedValues())
            flattening.add_field(fields, name, text or None, multi_valued_field_names)
        elif fields.get(name) is None:
            fields[name] = text or None
        elif text:
            flattening.add_field(fields, name, text, multi_valued_field_names)

    def _end_record(self, fields: Fields) -> None:
        config = self._declaration.config
        rows = (
            split_record(fields, config, _split_row, self._field_texts_for_dead_letter)
            if self._row_split_by_field
            else [fields]
        )
        if self.first_row_field_names is None:
            self.first_row_field_names = (
                list(rows[0] | dict.fromkeys(self._first_row_empty_field_names)) if rows else None
            )
            self._first_row_empty_field_names.clear()
        self.rows += rows
        self.line_numbers += [self._record_line_number] * len(rows)
        self.open_record_offset, self.last_record_end_tag_offset = None, self.expat_parser.CurrentByteIndex
        self._set_handlers_outside_record()


def _split_row(row: Fields, split: RowSplit) -> Iterable[Fields]:
    """An occurrence's fields take the position of the first occurrence among the record's fields."""
    occurrences_key = _OCCURRENCES_KEY_PREFIX + split.field
    occurrences = row.get(occurrences_key)
    if not isinstance(occurrences, list):
        return build_row_per_occurrence(row, [], {}, split)
    row_items, occurrences_index = list(row.items()), list(row).index(occurrences_key)
    return build_row_per_occurrence(
        dict(row_items[:occurrences_index]),
        [dict(occurrence) for occurrence in occurrences],
        dict(row_items[occurrences_index + 1 :]),
        split,
    )
