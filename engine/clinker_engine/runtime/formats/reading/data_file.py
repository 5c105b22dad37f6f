"""Reads an input file in windows of bytes, and defines the blocks of raw fields that each reader produces."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.base.span import Span
from clinker_engine.base.text_format import truncate_text
from clinker_engine.pipeline.endpoints.data_differences import LATIN_1_CONTROLS
from clinker_engine.pipeline.endpoints.encodings import ISO_8859_1
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.formats.reading.byte_sources import ByteSource, ByteSourceError, create_byte_source
from clinker_engine.runtime.origins import SegmentLineNumber
lazy from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration

BLOCK_BYTES = 4 * 1024**2
MAX_BLOCK_CELLS = 1_000_000
"""An approximate limit. A cell takes 16 bytes of memory even if it is empty."""
_MIN_LINE_ALIGNED_BYTES = 256 * 1024
_WINDOW_TAIL_BYTES = 16 * 1024
MAX_EXCERPT_CHARACTERS = 60
_DECODE_ERROR_CONTEXT_BYTES = 20
SAVE_AS_UTF_8_HINT = "Save the file as UTF-8."
_LATIN_1_CONTROL_PATTERN = re.compile(rb"[\x80-\x9f]")
_LONE_CR_PATTERN = re.compile(rb"\r(?!\n)")

type LineNumberGetter = Callable[[], Sequence[int]]


class RawBlock(NamedTuple):
    """Consecutive records of a file, before type conversion."""

    fields: dict[str, pl.Series]
    """Text or decoded JSON values, by field name. Null where a record lacks the field."""
    row_count: int
    end_offset: int
    """The offset of the first byte after the block."""
    get_line_numbers: LineNumberGetter
    """Returns the first line of each record. It rereads the file, so a retained getter takes little memory."""
    key_orders: pl.Series | None = None
    """The `KEY_ORDER_COLUMN` of each record. None if every record has all fields, in order."""
    rejected_records: pl.Series | None = None
    """The original record at each row that `max_output_rows_per_input` or `ragged_rows` rejects, and null elsewhere."""
    empty_row_count: int = 0
    """The number of empty records that were skipped. They are not part of `row_count`."""
    hidden_columns: Mapping[str, pl.Series] = {}
    """Columns that the rows carry unchanged, such as `DOCUMENT_ID_COLUMN`."""
    layout_rows: Sequence[LayoutRows] = ()
    """Replaces `fields` in a multi-record file."""

    def head(self, max_row_count: int) -> RawBlock:
        if max_row_count >= self.row_count:
            return self
        fields = {name: field.head(max_row_count) for name, field in self.fields.items()}
        key_orders = None if self.key_orders is None else self.key_orders.head(max_row_count)
        rejected_records = None if self.rejected_records is None else self.rejected_records.head(max_row_count)
        return self._replace(
            fields=fields,
            row_count=max_row_count,
            key_orders=key_orders,
            rejected_records=rejected_records,
            hidden_columns={name: column.head(max_row_count) for name, column in self.hidden_columns.items()},
            layout_rows=[
                layout_rows.head(layout_row_count)
                for layout_rows in self.layout_rows
                if (layout_row_count := int((layout_rows.row_indexes < max_row_count).sum()))
            ],
        )


class LayoutRows(NamedTuple):
    """The records of a block that have one layout, or those whose tags no layout has."""

    row_indexes: pl.Series
    """Their indexes in the enclosing block."""
    block: RawBlock
    declaration: SourceDeclaration | None
    error_messages: pl.Series = pl.Series(dtype=pl.String)
    """If there is no `declaration`, the error of each record."""

    def head(self, max_row_count: int) -> LayoutRows:
        return LayoutRows(
            self.row_indexes.head(max_row_count),
            self.block.head(max_row_count),
            self.declaration,
            self.error_messages.head(max_row_count),
        )


class DataError(InputOutputError):
    """A file cannot be read as declared. `hint` is advice that applies only to an existing source."""

    def __init__(
        self, file: DataFile, line_number: int | None, message: str, span: Span | None, hint: str = ""
    ) -> None:
        if isinstance(line_number, SegmentLineNumber):
            message = f"Segment {line_number.segment_number}, `{line_number.tag}`: {message}"
        self.message_without_hint = f"{file.display_path}{f':{line_number}' if line_number else ''}: {message}"
        super().__init__(
            f"{self.message_without_hint} {hint}" if hint else self.message_without_hint, span or file.span
        )
        self.path = file.path
        self.line_number = line_number


class EncodingError(DataError):
    """The bytes of a file are not text in the expected encoding."""


class StructureError(DataError):
    """A wrong count or an unknown tag. Under `dlq_granularity: document` it rejects the file instead of the run."""


class DataFile:
    """A cursor over the bytes of one input, with messages that locate an error in it. Use it in a `with` block.

    `display_path` is shown in messages, and `span` is the YAML value that selects the file. `byte_source`
    replaces the bytes at `path`.
    """

    def __init__(
        self,
        path: Path,
        display_path: str,
        span: Span | None = None,
        block_bytes: int = BLOCK_BYTES,
        byte_source: ByteSource | None = None,
    ) -> None:
        self.path = path
        self.display_path = display_path
        self.span = span
        self.block_bytes = block_bytes
        self.byte_source = byte_source or create_byte_source(path)
        self.offset = 0
        """The first byte that is not yet consumed."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            self.byte_source.close()
        except ByteSourceError as error:
            if error_type is not GeneratorExit:
                raise self.create_error(str(error)) from None

    def read(self, start: int, size: int) -> bytes:
        try:
            return self.byte_source.read(start, size)
        except ByteSourceError as error:
            raise self.create_error(str(error)) from None

    def seek_to_start(self) -> None:
        """Moves `offset` to the start of the text, after any byte order mark."""
        head = self.read(0, len(codecs.BOM_UTF8))
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self.create_error(f"The file is UTF-16, which is not supported. {SAVE_AS_UTF_8_HINT}", 1)
        self.offset = len(head) if head == codecs.BOM_UTF8 else 0

    def iter_windows(self, window_bytes: int | None = None) -> Iterator[tuple[bytes, bool]]:
        """Yields the bytes from `offset` on, and whether they reach the end of the file. The caller advances `offset`.

        If it does not, the window had no complete record, and the next window is larger.
        """
        default_size = window_size = window_bytes or self.block_bytes
        while True:
            window_offset = self.offset
            read_size = self._shorten_to_line_end(window_size) if window_size == default_size else window_size
            if not (window := self.read(window_offset, read_size)):
                return
            is_eof = len(window) < read_size
            yield window, is_eof
            if self.offset > window_offset:
                window_size = default_size
            elif is_eof:
                return
            elif window_size > MAX_RECORD_BYTES:
                raise self.create_record_size_error(window_offset)
            else:
                window_size = min(window_size * 4, MAX_RECORD_BYTES + 2)

    def _shorten_to_line_end(self, window_size: int) -> int:
        """A large window that ends with a line feed need not be copied by `take_complete_lines`."""
        if window_size < _MIN_LINE_ALIGNED_BYTES or self.byte_source.has_slow_backward_reads:
            return window_size
        tail_start = window_size - _WINDOW_TAIL_BYTES
        tail = self.read(self.offset + tail_start, _WINDOW_TAIL_BYTES)
        has_line_end = len(tail) == _WINDOW_TAIL_BYTES and b"\n" in tail
        return tail_start + tail.rindex(b"\n") + 1 if has_line_end else window_size

    def get_line_number(self, offset: int) -> int:
        line_number, scanned_offset = 1, 0
        while scanned_offset < offset and (
            data := self.read(scanned_offset, min(BLOCK_BYTES, offset - scanned_offset))
        ):
            scanned_offset += len(data)
            line_number += count_line_ends(data) - (data.endswith(b"\r") and self.read(scanned_offset, 1) == b"\n")
        return line_number

    def get_line_numbers(self, start_offset: int, offsets: Iterable[int], data: bytes) -> list[int]:
        """The line numbers of ascending `offsets` into `data`, which is at `start_offset` in the file."""
        line_number, previous_offset, line_numbers = self.get_line_number(start_offset), 0, []
        for offset in offsets:
            line_number += count_line_ends(data[previous_offset:offset])
            line_numbers.append(line_number)
            previous_offset = offset
        return line_numbers

    def decode(self, data: bytes, start_offset: int, encoding: str = "utf-8", hint: str = SAVE_AS_UTF_8_HINT) -> str:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            preceding_bytes = data[max(error.start - _DECODE_ERROR_CONTEXT_BYTES, 0) : error.start]
            excerpt = preceding_bytes.rpartition(b"\n")[2] + data[error.start : error.end]
            message = f"{quote_excerpt(excerpt.decode(errors='backslashreplace'))} is not {encoding.upper()}."
            raise EncodingError(self, self.get_line_number(start_offset + error.start), message, None, hint) from None

    def reject_latin_1_controls(self, data: bytes, start_offset: int, encoding: str, hint: str) -> None:
        """The bytes that are control characters in ISO-8859-1 are printable in Windows-1252."""
        if encoding == ISO_8859_1 and not data.isascii() and (match := _LATIN_1_CONTROL_PATTERN.search(data)):
            self.report_difference(LATIN_1_CONTROLS, f"has the byte 0x{match[0].hex().upper()}")
            message = f"The byte 0x{match[0].hex().upper()} is a control character in ISO-8859-1."
            raise EncodingError(self, self.get_line_number(start_offset + match.start()), message, None, hint)

    def report_difference(self, difference: Difference, description: str) -> None:
        """Report that upstream reads this file differently. `description` follows the file's name in the message."""
        if self.span:
            report_difference(difference, self.span, detail=f"`{self.display_path}` {description}.")

    def is_difference_reportable(self, difference: Difference) -> bool:
        return self.span is not None and is_difference_reportable(difference, self.span)

    def create_error(self, message: str, line_number: int | None = None, span: Span | None = None) -> DataError:
        return DataError(self, line_number, message, span)

    def create_error_at(self, offset: int, message: str, hint: str = "") -> DataError:
        return DataError(self, self.get_line_number(offset), message, None, hint)

    def create_record_size_error(self, offset: int) -> DataError:
        message = f"The record that starts here exceeds the limit of {MAX_RECORD_BYTES >> 20} MB."
        return self.create_error_at(offset, f"{message} A closing quote, bracket or tag may be missing.")


def count_line_ends(data: bytes) -> int:
    line_feed_count = len(data) - len(data.replace(b"\n", b""))  # Up to ten times as fast as `count`.
    return line_feed_count + (data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0)


def normalize_line_ends(data: bytes) -> bytes:
    if b"\r" not in data:
        return data
    if _LONE_CR_PATTERN.search(data):
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.replace(b"\r", b"")  # Deleting one byte is five times as fast as replacing two.


def split_into_lines(data: bytes) -> pl.Series:
    """The lines of `data`, which has no CR. Raises a `PolarsError` unless the bytes are UTF-8."""
    # Polars detects compression from leading bytes such as `x^`, so an empty line comes first.
    return pl.read_lines(b"\n" + data).to_series().slice(1).rechunk()


def take_complete_lines(data: bytes, is_last_window: bool) -> bytes:
    """`data` up to its last line end. A final CR may be half of a CRLF, so it is left for the next window."""
    last_line_feed_offset = data.rfind(b"\n")
    return (
        data
        if is_last_window
        else data[: max(last_line_feed_offset, data.rfind(b"\r", last_line_feed_offset + 1, -1)) + 1]
    )


def quote_excerpt(text: str) -> str:
    """Quotes and truncates `text` for a message."""
    return f"`{truncate_text(text, MAX_EXCERPT_CHARACTERS)}`"
