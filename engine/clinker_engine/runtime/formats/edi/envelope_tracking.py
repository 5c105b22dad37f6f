"""Follows the envelopes of a file, and gives each segment the columns of its group, message and document.

Envelope segments pass through Python one at a time, except for long runs of messages that Polars finds to be valid.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN
from clinker_engine.runtime.formats.edi.segments import SegmentError, SegmentSyntax, split_elements
from clinker_engine.runtime.formats.reading.sections import SectionError

MIN_VECTORIZED_SEGMENTS = 32
"""A shorter run of envelope segments is faster in Python."""


class EnvelopeSegments(NamedTuple):
    """The envelope segments of a chunk."""

    texts: pl.Series
    tags: pl.Series
    segment_indexes: pl.Series
    """Among all segments of the chunk."""


class EnvelopeTracker(ABC):
    """Checks the nesting and the trailers of one file's envelopes."""

    envelope_tags: Sequence[str]
    non_row_tags: Sequence[str]
    """The envelope segments that are not rows."""
    message_header_tag: str
    envelope_column_names: Sequence[str]
    envelope_column_values: tuple[str | None, ...]
    """The values of `envelope_column_names` for the current segment."""
    header_element_number_by_column: Mapping[str, int]
    """For the `envelope_column_names` that a message's header provides, the number of the element."""
    document_id: int | None = None
    is_in_message = False

    @abstractmethod
    def add_envelope_segment(self, elements: list[str], segment_number: int, syntax: SegmentSyntax) -> None:
        """`elements` starts with the tag, and is not decoded. `segment_number` counts the file's segments from 1."""

    @abstractmethod
    def get_vectorizable_segment_mask(
        self, envelope_segments: EnvelopeSegments, has_no_escapes: pl.Series, separator: str
    ) -> pl.Series:
        """Marks the segments of valid, complete messages that directly follow another, for `add_messages`."""

    @abstractmethod
    def add_messages(self, headers: pl.Series, syntax: SegmentSyntax) -> int | None:
        """Adds consecutive messages. Returns the first of their document ids, or None if they have `document_id`."""

    @abstractmethod
    def check_segment_outside_message(self, tag: str) -> None:
        """Called for a data segment that is outside any message."""

    def get_premature_end_message(self) -> str | None:
        """Why the file cannot end here."""
        return None


class ChunkEnvelopeScanner:
    """Passes one chunk's envelope segments to `tracker`, up to the first error."""

    def __init__(self, segments: pl.Series, tags: pl.Series, syntax: SegmentSyntax, tracker: EnvelopeTracker) -> None:
        self._tags, self._syntax, self._tracker = tags, syntax, tracker
        self._is_envelope = is_envelope = tags.is_in(tracker.envelope_tags)
        self._envelope_segments = EnvelopeSegments(
            segments.filter(is_envelope), tags.filter(is_envelope), is_envelope.arg_true()
        )
        self._pending_envelope_rows: list[tuple[object, ...]] = []
        """The envelope columns and the document id at the start, and after each segment that is not vectorized."""
        self._envelope_frames: list[pl.DataFrame] = []
        """The flushed rows: one for each envelope segment."""
        self._envelope_schema = pl.Schema(
            [*((name, pl.String) for name in tracker.envelope_column_names), (DOCUMENT_ID_COLUMN, pl.Int64)]
        )
        self._next_segment_index = 0

    def scan(self, preceding_segment_count: int) -> SegmentError | None:
        self._pending_envelope_rows.append(self._get_envelope_row())
        try:
            run_start = 0
            for run_length, is_vectorizable in self._find_runs():
                run = EnvelopeSegments(*(column.slice(run_start, run_length) for column in self._envelope_segments))
                if is_vectorizable:
                    self._add_vectorized_run(run)
                else:
                    self._add_each_segment(run, preceding_segment_count)
                run_start += run_length
            self._advance_to(len(self._tags))
        except SectionError as error:
            return SegmentError(str(error), self._next_segment_index)
        except SegmentError as error:
            error.segment_index = self._next_segment_index
            return error
        return None

    def get_envelope_columns(self, segment_indexes: pl.Series) -> pl.DataFrame:
        """The tracker's `envelope_column_names` and `DOCUMENT_ID_COLUMN`, for segments that `scan` has passed."""
        self._flush_envelope_rows()
        return pl.concat(self._envelope_frames, rechunk=True)[self._is_envelope.cum_sum().gather(segment_indexes)]

    def _find_runs(self) -> list[tuple[int, bool]]:
        """The length of each run of envelope segments, and whether it is vectorized."""
        texts = self._envelope_segments.texts
        if len(texts) < MIN_VECTORIZED_SEGMENTS:
            return [(len(texts), False)]
        escaped_texts = self._syntax.get_raw_texts_with_escapes(texts)
        has_no_escapes = texts.is_not_null() if escaped_texts is None else escaped_texts.is_null()
        is_vectorizable = values.is_true(
            self._tracker.get_vectorizable_segment_mask(
                self._envelope_segments, has_no_escapes, self._syntax.element_separator
            )
        )
        is_vectorizable &= (
            is_vectorizable.rle().struct.field("len").gather(is_vectorizable.rle_id()) >= MIN_VECTORIZED_SEGMENTS
        )
        return is_vectorizable.rle().struct.unnest().rows()

    def _add_each_segment(self, run: EnvelopeSegments, preceding_segment_count: int) -> None:
        syntax = self._syntax
        for index, text in zip(run.segment_indexes.to_list(), run.texts.to_list(), strict=True):
            self._advance_to(index)
            self._tracker.add_envelope_segment(
                text.split(syntax.element_separator), preceding_segment_count + index + 1, syntax
            )
            self._pending_envelope_rows.append(self._get_envelope_row())
            self._next_segment_index += 1

    def _add_vectorized_run(self, run: EnvelopeSegments) -> None:
        tracker, is_header = self._tracker, run.tags == self._tracker.message_header_tag
        headers = run.texts.filter(is_header)
        first_document_id = tracker.add_messages(headers, self._syntax)
        self._next_segment_index = run.segment_indexes[-1] + 1
        self._flush_envelope_rows()
        columns = {
            name: values.broadcast(pl.Series([value], dtype=dtype), len(is_header))
            for (name, dtype), value in zip(self._envelope_schema.items(), self._get_envelope_row(), strict=True)
        }
        message_indexes = is_header.cum_sum() - 1
        element_columns = split_elements(
            headers, self._syntax.element_separator, max(tracker.header_element_number_by_column.values())
        )
        for name, element_number in tracker.header_element_number_by_column.items():
            columns[name] = element_columns[element_number - 1].gather(message_indexes)
        if first_document_id is not None:
            columns[DOCUMENT_ID_COLUMN] = message_indexes.cast(pl.Int64) + first_document_id
        self._envelope_frames.append(pl.DataFrame(columns))

    def _advance_to(self, index: int) -> None:
        while self._next_segment_index < index and not self._tracker.is_in_message:
            self._tracker.check_segment_outside_message(self._tags[self._next_segment_index])
            self._next_segment_index += 1
        self._next_segment_index = index

    def _get_envelope_row(self) -> tuple[object, ...]:
        return *self._tracker.envelope_column_values, self._tracker.document_id

    def _flush_envelope_rows(self) -> None:
        self._envelope_frames.append(pl.DataFrame(self._pending_envelope_rows, self._envelope_schema, orient="row"))
        self._pending_envelope_rows = []
