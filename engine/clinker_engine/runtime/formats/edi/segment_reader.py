"""Reads the formats that have one row per segment. Polars splits the segments and their elements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from clinker_engine.pipeline.endpoints.data_differences import EDI_FILE_VARIATIONS
from clinker_engine.pipeline.endpoints.schemas import get_element_names
from clinker_engine.runtime import values
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, RAW_SEGMENT_COLUMN
from clinker_engine.runtime.formats.edi.envelope_tracking import ChunkEnvelopeScanner, EnvelopeTracker
from clinker_engine.runtime.formats.edi.segment_locations import get_segment_line_numbers
from clinker_engine.runtime.formats.edi.segments import SegmentError, SegmentSyntax, TrailerCountError, split_elements
from clinker_engine.runtime.formats.reading.data_file import DataError, DataFile, RawBlock, StructureError
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.origins import SegmentLineNumber


class SegmentChunk(NamedTuple):
    """The complete segments at `DataFile.offset` that share a syntax."""

    syntax: SegmentSyntax
    data: bytes
    stored_byte_count: int
    """Its size in the file, where `data` may be wrapped into lines."""


class SegmentReader(ABC):
    element_column_prefix = "e"
    max_elements_option_name = "max_elements"

    def __init__(self, declaration: SourceDeclaration, max_elements: int) -> None:
        self._declaration = declaration
        self._element_column_names = get_element_names(self.element_column_prefix, max_elements)

    @abstractmethod
    def _create_tracker(self, file: DataFile) -> EnvelopeTracker: ...

    @abstractmethod
    def _iter_chunks(self, file: DataFile) -> Iterator[SegmentChunk]:
        """The caller advances `file.offset` past each chunk."""

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        file.seek_to_start()
        tracker, segment_count = self._create_tracker(file), 0
        for syntax, data, stored_byte_count in self._iter_chunks(file):
            chunk_offset = file.offset
            text = file.decode(
                data, chunk_offset, syntax.encoding, "Check the encoding that the source or the file declares."
            )
            if file.is_difference_reportable(EDI_FILE_VARIATIONS) and (
                variation := syntax.describe_upstream_difference(data)
            ):
                file.report_difference(EDI_FILE_VARIATIONS, variation)
            segments = syntax.split_segments(text)
            segments = segments.filter(segments != "")
            get_line_numbers = partial(
                get_segment_line_numbers,
                file,
                syntax,
                range(chunk_offset, chunk_offset + stored_byte_count),
                segment_count,
            )
            file.offset += stored_byte_count
            if segments.is_empty():
                continue
            try:
                yield from self._read_segments(segments, segment_count, syntax, tracker, file.offset, get_line_numbers)
            except SegmentError as error:
                line_numbers = get_line_numbers(())
                error_class = StructureError if isinstance(error, TrailerCountError) else DataError
                raise error_class(
                    file, line_numbers[min(error.segment_index, len(line_numbers) - 1)], str(error), None
                ) from None
            segment_count += len(segments)
        if truncation_message := tracker.get_premature_end_message():
            raise file.create_error_at(max(file.offset - 1, 0), truncation_message)

    def _read_segments(
        self,
        segments: pl.Series,
        preceding_segment_count: int,
        syntax: SegmentSyntax,
        tracker: EnvelopeTracker,
        end_offset: int,
        get_line_numbers: partial[list[SegmentLineNumber]],
    ) -> Iterator[RawBlock]:
        """Yields the rows before an invalid segment, and then raises its error."""
        tags = segments.str.splitn(syntax.element_separator, 2).struct.field("field_0")
        scanner = ChunkEnvelopeScanner(segments, tags, syntax, tracker)
        error = scanner.scan(preceding_segment_count)
        row_segment_indexes = (
            (~tags.is_in(tracker.non_row_tags)).head(error.segment_index if error else len(tags)).arg_true()
        )
        if len(row_segment_indexes):
            envelope_columns = scanner.get_envelope_columns(row_segment_indexes)
            fields = {"seg_id": tags.gather(row_segment_indexes)} | {
                name: envelope_columns[name] for name in tracker.envelope_column_names
            }
            row_segments = segments.gather(row_segment_indexes)
            raw_segments = syntax.get_raw_texts_with_escapes(row_segments)
            try:
                fields |= self._split_elements(row_segments, syntax, raw_segments)
            except SegmentError as element_error:
                raise SegmentError(str(element_error), row_segment_indexes[element_error.segment_index]) from None
            hidden_columns = {}
            if self._declaration.document_usage.document_table:
                hidden_columns[DOCUMENT_ID_COLUMN] = envelope_columns[DOCUMENT_ID_COLUMN]
                hidden_columns |= {} if raw_segments is None else {RAW_SEGMENT_COLUMN: raw_segments}
            get_row_line_numbers = partial(get_line_numbers, tracker.non_row_tags)
            yield RawBlock(
                self._postprocess_fields(fields),
                len(row_segment_indexes),
                end_offset,
                get_row_line_numbers,
                hidden_columns=hidden_columns,
            )
        if error:
            raise error

    def _postprocess_fields(self, fields: dict[str, pl.Series]) -> dict[str, pl.Series]:
        return fields

    def _split_elements(
        self, segments: pl.Series, syntax: SegmentSyntax, raw_segments: pl.Series | None
    ) -> dict[str, pl.Series]:
        element_names = self._element_column_names
        element_counts = segments.str.count_matches(syntax.element_separator, literal=True)
        max_element_count = element_counts[element_counts.arg_max() or 0]
        if max_element_count > len(element_names):
            overlong_segment_index = (element_counts > len(element_names)).arg_true()[0]
            message = (
                f"It has {element_counts[overlong_segment_index]} elements, but "
                f"`{self.max_elements_option_name}` is {len(element_names)}."
            )
            raise SegmentError(f"{message} Increase that under `options`.", overlong_segment_index)
        columns = split_elements(segments, syntax.element_separator, max_element_count)
        columns += [values.broadcast(pl.Series([None], dtype=pl.String), len(segments))] * (
            len(element_names) - max_element_count
        )
        return self._decode_columns(dict(zip(element_names, columns, strict=True)), segments, syntax, raw_segments)

    def _decode_columns(
        self,
        columns: dict[str, pl.Series],
        segments: pl.Series,
        syntax: SegmentSyntax,
        raw_segments: pl.Series | None,
    ) -> dict[str, pl.Series]:
        if raw_segments is None:
            return columns
        row_indexes = raw_segments.is_not_null().arg_true()
        return {name: _decode_rows(column, row_indexes, syntax) for name, column in columns.items()}


def _decode_rows(column: pl.Series, row_indexes: pl.Series, syntax: SegmentSyntax) -> pl.Series:
    if column.null_count() == len(column):
        return column
    texts = column.gather(row_indexes)
    try:
        decoded_texts = syntax.decode_column(texts)
    except SegmentError as error:
        raise SegmentError(str(error), row_indexes[error.segment_index]) from None
    return column if decoded_texts.equals(texts) else column.clone().scatter(row_indexes, decoded_texts)
