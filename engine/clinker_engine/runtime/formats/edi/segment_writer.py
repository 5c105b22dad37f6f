"""What the X12, EDIFACT and HL7 encoders share."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import BinaryIO, NamedTuple

import polars as pl

from clinker_engine.base.diagnostics import format_names
from clinker_engine.pipeline.endpoints.document_differences import EDI_ESCAPES
from clinker_engine.pipeline.endpoints.write_options import InterchangeWriteOptions
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import RAW_SEGMENT_COLUMN, Document, get_document_ids
from clinker_engine.runtime.formats.edi.document_encoder import (
    DocumentEncoder,
    convert_to_texts,
    get_column_texts,
    make_empty_texts,
)
from clinker_engine.runtime.formats.writing.encoder import (
    EncodeError,
    EncoderContext,
)
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.text import concat_strings


class SegmentRow(NamedTuple):
    non_element_values: tuple[str, ...]
    """One for each non-element column. A null value or an absent column is an empty string, here and in `elements`."""
    elements: list[str]
    raw_segment: str | None


class RowSyntax(NamedTuple):
    """How the rows of the current document are written."""

    element_separator: str
    segment_end: str
    reserved_characters: str
    """A row that has one of these needs an escape, or is invalid."""
    document_delimiter_characters: str = ""
    """As in `DocumentDelimiters.characters`."""


class MessageEnvelope(NamedTuple):
    """How the header and the trailer of a message, which counts its segments, are written."""

    trailer_tag: str
    control_number_column_name: str
    """The non-element column that is the message's control number."""
    header_column_names: tuple[str, ...]
    """The non-element columns that are the first elements of the header."""


class _FormattedRows(NamedTuple):
    """One batch under one `RowSyntax`."""

    segments: list[str]
    """The text of each row. It is valid only for the vectorized rows."""
    unvectorized_rows_by_index: dict[int, tuple[SegmentRow, int]]
    """By index: each row that is passed to `add_row`, and the index of the next such row."""
    vectorized_header_indexes: list[int]
    """The rows that open a message and are vectorized. Their `segments` start with the preceding trailer."""


class SegmentEncoder(DocumentEncoder):
    """Polars formats most rows. A row passes through `add_row` only if it has a reserved character, or may open or
    close an envelope other than that of a message that follows another.
    """

    non_element_column_names: tuple[str, ...] = ()
    """The columns that are not elements. The first is the tag."""
    group_key_column_names: tuple[str, ...] = ()
    """The `non_element_column_names` in which a change may open a group of messages."""
    message_header_tag = ""
    """The tag of a message's first segment."""
    message_envelope: MessageEnvelope | None = None
    tags_outside_messages: frozenset[str] = frozenset()
    """The tags of rows that may be outside any message, or are not written."""
    element_name_pattern = re.compile(r"e0*([1-9]\d{0,2})")
    """Matches the name of an element's column. Group 1 is the element's number."""

    def __init__(self, context: EncoderContext) -> None:
        super().__init__(context)
        self._row_syntax = RowSyntax("", "", "")
        """Set by `open_document`."""
        self._message_segment_count = 0
        """The number of segments written in the open message."""
        self._message_count = 0
        """The number of messages in the innermost envelope that counts them."""
        self._message_control_number: str | None = None
        """The control number of the open message."""

    def add_row(self, row: SegmentRow) -> None:
        raise NotImplementedError

    def write(self, batch: Batch, file: BinaryIO) -> None:
        document_ids = get_document_ids(batch)
        non_element_columns = {name: get_column_texts(batch, name) for name in self.non_element_column_names}
        is_boundary = self._get_envelope_boundary_mask(non_element_columns, document_ids)
        format_rows = cache(partial(self._format_rows, batch, non_element_columns, is_boundary))
        document_id_list, row_index = document_ids.to_list(), 0
        while row_index < batch.height:
            self._switch_to_document(document_id_list[row_index], row_index)
            segments, unvectorized_rows_by_index, header_indexes = format_rows(self._row_syntax)
            row, next_unvectorized_index = unvectorized_rows_by_index[row_index]
            try:
                self.add_row(row)
                row_index += 1
                self._append_segments(segments[row_index:next_unvectorized_index])
            except EncodeError as error:
                error.row_index += row_index
                raise
            first_header_position, end_header_position = (
                bisect_left(header_indexes, index) for index in (row_index, next_unvectorized_index)
            )
            if self.message_envelope and end_header_position > first_header_position:
                last_header_index = header_indexes[end_header_position - 1]
                self._message_count += end_header_position - first_header_position
                self._message_control_number = non_element_columns[self.message_envelope.control_number_column_name][
                    last_header_index
                ]
                self._message_segment_count = next_unvectorized_index - last_header_index
            row_index = next_unvectorized_index
        file.write(self._drain_chunks())

    def _get_envelope_boundary_mask(
        self, non_element_columns: dict[str, pl.Series], document_ids: pl.Series
    ) -> pl.Series:
        """Marks the first row, and each row that may open or close an envelope outside that of a message."""
        tags = non_element_columns[self.non_element_column_names[0]]
        is_outside_messages = tags.is_in(list(self.tags_outside_messages))
        is_boundary = is_outside_messages | is_outside_messages.shift(1, fill_value=True)
        for column in (document_ids, *(non_element_columns[name] for name in self.group_key_column_names)):
            is_boundary |= column.ne_missing(column.shift(1))
        return is_boundary

    def _format_rows(
        self, batch: Batch, non_element_columns: dict[str, pl.Series], is_boundary: pl.Series, syntax: RowSyntax
    ) -> _FormattedRows:
        tags = non_element_columns[self.non_element_column_names[0]]
        element_columns = self._get_element_columns(batch, syntax)
        segments = (
            join_without_trailing_empty_parts([tags, *element_columns], syntax.element_separator) + syntax.segment_end
        )
        needs_escapes = concat_strings(tags, *element_columns).str.contains_any(list(syntax.reserved_characters))
        raw_segments = (
            batch.get_column(RAW_SEGMENT_COLUMN)
            if batch.has_column(RAW_SEGMENT_COLUMN)
            else values.make_nulls(batch.height)
        )
        needs_escapes |= raw_segments.is_not_null()
        is_unvectorized, header_indexes = is_boundary | needs_escapes | (tags == self.message_header_tag), []
        if envelope := self.message_envelope:
            control_numbers = non_element_columns[envelope.control_number_column_name]
            is_unvectorized |= control_numbers.ne_missing(control_numbers.shift(1))
            trailers = self._format_preceding_trailers(
                envelope, non_element_columns, element_columns, is_boundary, needs_escapes
            )
            is_unvectorized &= trailers.is_null()
            segments, header_indexes = trailers.fill_null("") + segments, trailers.is_not_null().arg_true().to_list()
        unvectorized_indexes = is_unvectorized.arg_true()
        non_element_rows, element_rows = (
            _gather_tuples(columns, unvectorized_indexes)
            for columns in (list(non_element_columns.values()), element_columns)
        )
        segment_rows = map(
            SegmentRow,
            non_element_rows,
            map(list, element_rows),
            raw_segments.gather(unvectorized_indexes).to_list(),
            strict=True,
        )
        unvectorized_index_list = unvectorized_indexes.to_list()
        unvectorized_rows_by_index = dict(
            zip(
                unvectorized_index_list,
                zip(segment_rows, [*unvectorized_index_list[1:], batch.height], strict=True),
                strict=True,
            )
        )
        return _FormattedRows(segments.to_list(), unvectorized_rows_by_index, header_indexes)

    def _format_preceding_trailers(
        self,
        envelope: MessageEnvelope,
        non_element_columns: dict[str, pl.Series],
        element_columns: list[pl.Series],
        is_boundary: pl.Series,
        needs_escapes: pl.Series,
    ) -> pl.Series:
        """At each header that equals its `header_column_names` and follows another such: the preceding trailer."""
        is_header = non_element_columns[self.non_element_column_names[0]] == self.message_header_tag
        control_numbers = non_element_columns[envelope.control_number_column_name]
        is_vectorizable_header = (
            is_header & ~needs_escapes & (len(element_columns) >= len(envelope.header_column_names))
        )
        for name, element_column in zip(envelope.header_column_names, element_columns, strict=False):
            is_vectorizable_header &= (non_element_columns[name] == element_column) & (element_column != "")
        has_new_control_number = control_numbers.ne_missing(control_numbers.shift(1))
        may_open_message = is_boundary | is_header | has_new_control_number
        start_indexes = may_open_message.arg_true()
        ends_vectorized_message = is_vectorizable_header.gather(start_indexes).shift(1)
        ends_vectorized_message &= (is_vectorizable_header & has_new_control_number & ~is_boundary).gather(
            start_indexes
        )
        separator, segment_end, *_ = self._row_syntax
        trailers = concat_strings(
            envelope.trailer_tag + separator,
            (start_indexes.diff() + 1).cast(pl.String),
            separator,
            control_numbers.gather(start_indexes).shift(1),
            segment_end,
        )
        return values.scatter_by_mask(set_null_unless(trailers, ends_vectorized_message), may_open_message)

    def _get_element_columns(self, batch: Batch, syntax: RowSyntax) -> list[pl.Series]:
        matches = self._match_element_names(batch)
        return fill_missing_columns(
            {int(match[1]): get_column_texts(batch, match[0]) for match in matches}, batch.height
        )

    def _match_element_names(self, batch: Batch) -> Iterator[re.Match[str]]:
        """Omits the columns that are null in every row."""
        for name in batch.visible_names:
            if match := self.element_name_pattern.fullmatch(name):
                if batch.get_column(name).null_count() < batch.height:
                    yield match
            elif name not in self.non_element_column_names and not name.startswith("$"):
                raise EncodeError(
                    f"The column `{name}` is neither a numbered element nor "
                    f"one of {format_names(self.non_element_column_names)}."
                    " Rename it with `mapping`, or add it to `exclude`."
                )

    def _escape_elements(
        self,
        elements: list[str],
        translation_table: dict[int, str],
        raw_elements: Sequence[str],
        decode_element: Callable[[str], str],
    ) -> list[str]:
        """Escape `elements`, but keep the entry of `raw_elements` for each value that is unchanged."""
        escaped_elements = [element and element.translate(translation_table) for element in elements]
        for index, (element, raw_element) in enumerate(zip(elements, raw_elements, strict=False)):
            if raw_element != escaped_elements[index] and decode_element(raw_element) == element:
                escaped_elements[index] = raw_element
                report_difference(EDI_ESCAPES, self._sink_type_span)
        return escaped_elements

    def _append_segments(self, segments: list[str]) -> None:
        """The `row_index` of an error is an index in `segments`."""
        self._message_segment_count += len(segments)
        try:
            self._append_text("".join(segments))
        except EncodeError as error:
            error.row_index = next(
                index
                for index, text in enumerate(segments)
                if text.encode(self._encoding, "ignore").decode(self._encoding) != text
            )
            raise


def fill_missing_columns(columns_by_number: dict[int, pl.Series], row_count: int) -> list[pl.Series]:
    """The columns from number 1 to the highest, with empty text for an absent one."""
    empty_texts = make_empty_texts(row_count)
    return [columns_by_number.get(number, empty_texts) for number in range(1, max(columns_by_number, default=0) + 1)]


def join_without_trailing_empty_parts(parts: Sequence[pl.Series], separator: str) -> pl.Series:
    """Joins the texts of each row, without the trailing empty ones."""
    first_part, *other_parts = parts
    if not other_parts:
        return first_part
    retained_parts, is_retained = [], pl.Series([False])
    for part in reversed(other_parts):
        is_retained = is_retained | (part != "")
        retained_parts.append(set_null_unless(part, is_retained))
    columns = map(pl.lit, (first_part, *reversed(retained_parts)))
    return pl.select(pl.concat_str(columns, separator=separator, ignore_nulls=True)).to_series()


def _gather_tuples(columns: list[pl.Series], row_indexes: pl.Series) -> Iterable[tuple[str, ...]]:
    text_columns = [column.gather(row_indexes).to_list() for column in columns]
    return zip(*text_columns, strict=True) if text_columns else [()] * len(row_indexes)


def remove_trailing_empty_elements(elements: list[str]) -> list[str]:
    """Remove the trailing empty elements, in place."""
    while elements and not elements[-1]:
        elements.pop()
    return elements


def get_element(elements: Sequence[str], element_number: int) -> str:
    """The element with the 1-based `element_number`, or an empty string."""
    return elements[element_number - 1] if element_number <= len(elements) else ""


def get_section_elements(document: Document, section_name: str) -> list[str]:
    """The elements of a header that an envelope node computed, from fields such as `e01` or `f01`."""
    section = document.sections.get(section_name) or {}
    texts = convert_to_texts(values.from_python(list(section.values())), section_name)
    text_by_number = {
        int(name[1:]): text for name, text in zip(section, texts, strict=True) if re.fullmatch(r"[ef]\d\d?", name)
    }
    return [text_by_number.get(number, "") for number in range(1, max(text_by_number, default=0) + 1)]


def get_raw_header_elements(document: Document, section_name: str, expected_tag: str) -> list[str]:
    """The elements of the header that the section was extracted from. Empty for a computed or absent section."""
    tag, *elements = document.raw_elements_by_section.get(section_name, [expected_tag])
    if tag != expected_tag:
        raise EncodeError(
            f"The section `{section_name}` was read from the segment `{tag}`, but this sink's header is "
            f"`{expected_tag}`. List its elements in the sink's options, or compute them in an `envelope` node."
        )
    return elements


def get_interchange_elements(
    options: InterchangeWriteOptions, document: Document, header_tag: str, *, is_first_document: bool
) -> tuple[list[str], bool]:
    """The elements of `header_tag`, ISA or UNB, for `document`, and whether they are its raw header."""
    if options.interchange is not None:
        if not is_first_document:
            raise EncodeError(
                "A second document reached this sink, whose `interchange` is the header of one interchange."
                " Use `interchange_from_doc`, or put an `envelope` node with `strategy: concat` before the sink."
            )
        return list(map(str, options.interchange)), False
    if (section_name := options.interchange_from_doc) is None:
        raise EncodeError("This sink needs an interchange header. Set `interchange` or `interchange_from_doc`.")
    if raw_elements := get_raw_header_elements(document, section_name, header_tag):
        return raw_elements, True
    if elements := get_section_elements(document, section_name):
        return elements, False
    raise EncodeError(f"The row's document has no section `{section_name}` with the elements of an interchange header.")
