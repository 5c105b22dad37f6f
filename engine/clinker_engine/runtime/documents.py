"""The document that each row belongs to, and its `$doc` sections."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from threading import Lock
from typing import NamedTuple
lazy import pickle

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ORIGIN_COLUMN, Batch
from clinker_engine.runtime.spill import MemoryBudget
from clinker_engine.runtime.spill.file import SpillExtent
from clinker_engine.runtime.values import Value

DOCUMENT_ID_COLUMN = f"{HIDDEN_PREFIX}document"
"""`Int64`, an id from `DocumentTable`. Where it is absent or null, the row's file is its document, without sections."""
RAW_SEGMENT_COLUMN = f"{HIDDEN_PREFIX}raw segment"
"""An EDIFACT or HL7 segment as read, without its terminator. It may be absent or null if the segment has no escape."""

_DOCUMENTS_PER_PAGE = 1024
_ESTIMATED_DOCUMENT_BYTES = 1024
_CACHED_PAGE_COUNT = 8

type Section = Mapping[str, Value]


class DocumentDelimiters(NamedTuple):
    format_name: str = ""
    characters: str = ""
    """X12: the element separator and the terminator. EDIFACT: the 6 characters of a UNA. HL7: MSH-1 and MSH-2."""

    def get_characters(self, format_name: str, default: str) -> str:
        """`default` if the document was not read as `format_name`."""
        return self.characters if self.format_name == format_name else default


class Document(NamedTuple):
    sections: Mapping[str, Section] = {}
    """The values of `$doc`, with each section's fields in declared order. An absent section has no entry."""
    raw_elements_by_section: Mapping[str, Sequence[str]] = {}
    """For each section extracted from an ISA, UNB or FHS: the tag and all elements, with their escapes and padding.

    The first element of an FHS is its encoding characters.
    """
    delimiters: DocumentDelimiters = DocumentDelimiters()
    canonical_id: int | None = None
    """Set if this is another view of an existing document, such as one X12 set of an interchange."""


class DocumentRange(NamedTuple):
    """Documents with consecutive ids, which are `template` and at most one section of their own."""

    template: Document
    document_count: int
    section_name: str = ""
    section_rows: pl.DataFrame | None = None
    """One row of text fields for each document."""

    def get_document(self, index: int) -> Document:
        if self.section_rows is None:
            return self.template
        section = {name: text for name, text in self.section_rows.row(index, named=True).items() if text is not None}
        return self.template._replace(sections={self.section_name: section, **self.template.sections})


type _Page = list[Document] | DocumentRange


class DocumentTable:
    """Assigns an id to each document of a run. A negative id, `-1 - ORIGIN`, is a file that has no entry.

    Documents are stored in pages of consecutive ids. The oldest pages are spilled when `memory` is exceeded.
    """

    def __init__(self, memory: MemoryBudget) -> None:
        self._memory = memory
        self._lock = Lock()  # Each source reads in its own thread.
        self._pages: list[_Page | SpillExtent] = []
        self._page_first_ids: list[int] = []
        self._next_id = 0
        self._open_page: list[Document] = []
        self._open_page_index: int | None = None
        self._resident_page_sizes: deque[tuple[int, int]] = deque()
        """The index and the size in bytes of each complete page that is in memory."""
        self._resident_bytes = 0
        self._load_page = lru_cache(_CACHED_PAGE_COUNT)(_load_page)

    def add(self, document: Document) -> int:
        with self._lock:
            if self._open_page_index is None or len(self._open_page) == _DOCUMENTS_PER_PAGE:
                if self._open_page_index is not None:
                    self._complete_page(self._open_page_index, _DOCUMENTS_PER_PAGE * _ESTIMATED_DOCUMENT_BYTES)
                self._open_page = []
                self._open_page_index = self._append_page(self._open_page, _DOCUMENTS_PER_PAGE)
            self._open_page.append(document)
            return self._page_first_ids[self._open_page_index] + len(self._open_page) - 1

    def add_range(self, document_range: DocumentRange) -> int:
        """Returns the id of the first document of `document_range`."""
        section_rows = document_range.section_rows
        byte_count = _ESTIMATED_DOCUMENT_BYTES + (0 if section_rows is None else Batch(section_rows).estimated_size)
        with self._lock:
            page_index = self._append_page(document_range, document_range.document_count)
            self._complete_page(page_index, byte_count)
            return self._page_first_ids[page_index]

    def __getitem__(self, document_id: int) -> Document:
        page, index = self._find_page(document_id)
        return page[index] if isinstance(page, list) else page.get_document(index)

    def get_canonical_id(self, document_id: int) -> int:
        """The id that all views of one document share."""
        page, index = self._find_page(document_id)
        canonical_id = (page[index] if isinstance(page, list) else page.template).canonical_id
        return document_id if canonical_id is None else canonical_id

    def get_canonical_ids(self, document_ids: pl.Series) -> pl.Series:
        def get_range_canonical_ids(document_range: DocumentRange, indexes: pl.Series) -> pl.Series:
            return values.make_constant(document_range.template.canonical_id)

        canonical_ids = self._map_documents(
            document_ids, lambda document: document.canonical_id, get_range_canonical_ids
        )
        return values.broadcast(canonical_ids, len(document_ids)).cast(pl.Int64).fill_null(document_ids)

    def get_field_values(self, document_ids: pl.Series, section_name: str, field_name: str) -> pl.Series:
        """The value of a `$doc` field for each of `document_ids`, or a constant if they are all equal."""

        def get_value(document: Document) -> Value:
            return document.sections.get(section_name, {}).get(field_name)

        def get_range_values(document_range: DocumentRange, indexes: pl.Series) -> pl.Series:
            section_rows = document_range.section_rows
            if (
                section_rows is None
                or section_name != document_range.section_name
                or field_name not in section_rows.columns
            ):
                return values.make_constant(get_value(document_range.template))
            return section_rows.get_column(field_name).gather(indexes)

        return self._map_documents(document_ids, get_value, get_range_values)

    def _map_documents(
        self,
        document_ids: pl.Series,
        get_value: Callable[[Document], Value],
        get_range_values: Callable[[DocumentRange, pl.Series], pl.Series],
    ) -> pl.Series:
        """Visits each distinct id once, and each page once."""
        unique_ids = document_ids.unique().sort()
        id_list, columns, start = unique_ids.to_list(), [], 0
        while start < len(id_list):
            page, index = self._find_page(id_list[start])
            first_id = id_list[start] - index
            document_count = len(page) if isinstance(page, list) else page.document_count
            end = bisect_right(id_list, first_id + document_count - 1, start)
            if isinstance(page, list):
                column = values.from_python(
                    [get_value(page[document_id - first_id]) for document_id in id_list[start:end]]
                )
            else:
                column = get_range_values(page, unique_ids.slice(start, end - start) - first_id)
            columns.append(values.broadcast(column, end - start))
            start = end
        column = values.concat(columns) if columns else values.make_nulls(0)
        return column if len(id_list) <= 1 else column.rechunk().gather(unique_ids.search_sorted(document_ids))

    def _find_page(self, document_id: int) -> tuple[_Page, int]:
        """The page of `document_id`, and the document's index in it."""
        if document_id < 0:
            return [Document()], 0
        page_index = bisect_right(self._page_first_ids, document_id) - 1
        page, index = self._pages[page_index], document_id - self._page_first_ids[page_index]
        return self._load_page(page) if isinstance(page, SpillExtent) else page, index

    def _append_page(self, page: _Page, id_count: int) -> int:
        self._pages.append(page)
        self._page_first_ids.append(self._next_id)
        self._next_id += id_count
        return len(self._pages) - 1

    def _complete_page(self, page_index: int, byte_count: int) -> None:
        self._resident_page_sizes.append((page_index, byte_count))
        self._resident_bytes += byte_count
        while self._resident_bytes > self._memory.max_working_bytes:
            oldest_index, oldest_bytes = self._resident_page_sizes.popleft()
            self._resident_bytes -= oldest_bytes
            pickled_page = pl.Series([pickle.dumps(self._pages[oldest_index])])
            with self._memory.lock:
                self._pages[oldest_index] = self._memory.spill_store.store(Batch(pickled_page.to_frame()))


def _load_page(extent: SpillExtent) -> _Page:
    page: _Page = pickle.loads(extent.load().frame.item())  # Only this process can open a spill file.
    return page


def get_document_ids(batch: Batch) -> pl.Series:
    """The id of each row's document, which is never null."""
    file_document_ids = -1 - batch.get_column(ORIGIN_COLUMN).cast(pl.Int64)
    return (
        batch.get_column(DOCUMENT_ID_COLUMN).cast(pl.Int64).fill_null(file_document_ids)
        if batch.has_column(DOCUMENT_ID_COLUMN)
        else file_document_ids
    )
