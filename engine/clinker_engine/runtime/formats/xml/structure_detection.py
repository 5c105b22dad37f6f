"""Finds the record elements of an XML file and the values outside them, for `clinker init --from`."""

from collections import Counter
from contextlib import suppress
from xml.parsers import expat

from clinker_engine.runtime.formats.file_structure import (
    HEAD_BYTES,
    FileStructure,
    ReadOptions,
    ValuePath,
    covers_half,
    is_within,
    list_ancestors,
    select_header_sections,
    select_largest_paths,
)
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.xml.prolog import skip_prolog

_HEADER_ATTRIBUTE_PREFIX = "_"
"""CXL cannot spell a section's field that starts with `@`."""


class _XmlPathStatistics:
    """Counts the elements and the values at each path of `text`."""

    def __init__(self, text: str, *, strips_prefixes: bool) -> None:
        self.element_counts = Counter[ValuePath]()
        self.value_counts = Counter[ValuePath]()
        """Attributes and non-blank text."""
        self.attribute_paths: dict[ValuePath, None] = {}
        self.paths_with_text: set[ValuePath] = set()
        self.paths_with_children: set[ValuePath] = set()
        self._strips_prefixes = strips_prefixes
        self._current_path: ValuePath = ()
        parser = expat.ParserCreate()
        parser.buffer_text, parser.CharacterDataHandler = True, self._add_text
        parser.StartElementHandler, parser.EndElementHandler = self._start_element, self._end_element
        with suppress(expat.ExpatError):  # The reader reports it, with its location.
            parser.Parse(text)

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        self.paths_with_children.add(self._current_path)
        self._current_path += (name.rpartition(":")[2] if self._strips_prefixes else name,)
        self.element_counts[self._current_path] += 1
        for attribute_name in attributes:
            if attribute_name.partition(":")[0] != "xmlns":
                self.value_counts[self._current_path] += 1
                self.attribute_paths[*self._current_path, _HEADER_ATTRIBUTE_PREFIX + attribute_name] = None

    def _end_element(self, _: str) -> None:
        self._current_path = self._current_path[:-1]

    def _add_text(self, text: str) -> None:
        if not text.isspace():
            self.paths_with_text.add(self._current_path)
            self.value_counts[self._current_path] += 1

    def count_record_values(self, paths: list[ValuePath]) -> dict[ValuePath, int]:
        """Omits the elements that have text of their own, which upstream drops from a record, or no values."""
        value_count_by_path = {
            path: sum(count for value_path, count in self.value_counts.items() if is_within(value_path, [path]))
            for path in paths
            if path not in self.paths_with_text
        }
        return {path: count for path, count in value_count_by_path.items() if count}

    def get_field_types(self) -> dict[ValuePath, str | None]:
        """The type of each text and attribute as a section's field. None unless its element is the only one."""
        element_counts = self.element_counts
        is_single_by_path = {
            path: element_counts[path] == element_counts[path[:-1]] == 1 and path not in self.paths_with_children
            for path in element_counts
            if path in self.paths_with_text
        }
        is_single_by_path |= {
            path: element_counts[path[:-1]] == 1
            for path in self.attribute_paths
            if not path[-1].startswith(f"{_HEADER_ATTRIBUTE_PREFIX}xsi:")
        }
        return {path: "string" if is_single else None for path, is_single in is_single_by_path.items()}


def detect_xml_structure(file: DataFile, *, exceeds_head: bool) -> FileStructure:
    """Without repeated elements that hold half of the values, the document is one record."""
    prolog = skip_prolog(file)
    text = file.read(file.offset, HEAD_BYTES).decode(prolog.encoding, "replace") if prolog else ""
    statistics = _XmlPathStatistics(text, strips_prefixes=True)
    options: ReadOptions = {}
    if any(":" in path[-1] for path in statistics.attribute_paths):  # Upstream keeps its prefix in either mode.
        statistics, options = _XmlPathStatistics(text, strips_prefixes=False), {"namespace_handling": "qualify"}
    record_paths = _select_record_paths(statistics)
    type_by_path = {
        path: type_name for path, type_name in statistics.get_field_types().items() if not is_within(path, record_paths)
    }
    sections, unread_paths = select_header_sections(type_by_path, record_paths, exceeds_head=exceeds_head)
    if any((*path, field) in statistics.attribute_paths for path, fields in sections for field in fields):
        options["attribute_prefix"] = _HEADER_ATTRIBUTE_PREFIX
    return FileStructure(
        [{"record_path": "/".join(path), **options} for path in record_paths],
        sections,
        [
            (*path[:-1], path[-1].replace(_HEADER_ATTRIBUTE_PREFIX, "@", path in statistics.attribute_paths))
            for path in unread_paths
        ],
        exceeds_head,
    )


def _select_record_paths(statistics: _XmlPathStatistics) -> list[ValuePath]:
    """The outermost repeated elements, and the siblings of those and of their ancestors."""
    element_counts = statistics.element_counts
    repeated_paths = [path for path, count in element_counts.items() if count > 1 == element_counts[path[:-1]]]
    value_count_by_path = statistics.count_record_values(repeated_paths)
    if not covers_half(value_count_by_path, statistics.value_counts.total()):
        return list(element_counts)[:1]
    ancestor_paths = set(list_ancestors(select_largest_paths(value_count_by_path)))
    sibling_paths = [path for path in element_counts if path[:-1] in ancestor_paths and path not in ancestor_paths]
    return list(select_largest_paths(statistics.count_record_values(sibling_paths)))
