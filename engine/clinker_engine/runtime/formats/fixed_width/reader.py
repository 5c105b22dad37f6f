"""Reads a fixed-width file as blocks of unpadded text fields."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl

from clinker_engine.pipeline.endpoints.columns import SchemaColumn
from clinker_engine.pipeline.endpoints.data_differences import (
    CR_LINE_ENDINGS,
    EMPTY_ROWS,
    LENIENT_FIXED_WIDTH_PARSING,
    WIDTHS_IN_CHARACTERS,
)
from clinker_engine.pipeline.endpoints.layouts import FieldRange, get_field_ranges, sort_by_start
from clinker_engine.pipeline.endpoints.read_options import FixedWidthReadOptions
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.fixed_width.records import FixedWidthRecords
from clinker_engine.runtime.formats.fixed_width.repeating_groups import RepeatingGroupReader
from clinker_engine.runtime.formats.reading.data_file import (
    DataFile,
    RawBlock,
    normalize_line_ends,
    split_into_lines,
    take_complete_lines,
)
from clinker_engine.runtime.formats.reading.small_files import (
    MAX_SMALL_FILE_BYTES,
    MergedFiles,
    concat_file_blocks,
    read_concatenated_files,
)
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.masks import set_null_unless

_INNER_LONE_CR_PATTERN = re.compile(rb"\r[^\n]")


class FixedWidthReader:
    def __init__(self, options: FixedWidthReadOptions, declaration: SourceDeclaration) -> None:
        self._declaration = declaration
        self._field_reader = FixedWidthFieldReader(declaration.columns, declaration)
        self._has_line_separator = options.line_separator != "none"
        field_ranges = self._field_reader.field_ranges
        self._line_reader = FixedWidthLineReader(
            options, max((field.end for field in field_ranges), default=1), field_ranges
        )

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        file.seek_to_start()
        return self._read_blocks(file)

    def read_small_files(self, files: Sequence[DataFile]) -> MergedFiles | None:
        for file in files:
            file.seek_to_start()
        # A carriage return can be a difference from upstream, whose message names the file.
        can_concatenate = self._has_line_separator and not any(
            b"\r" in file.read(0, MAX_SMALL_FILE_BYTES) for file in files
        )
        merged_files = read_concatenated_files(files, self._read_blocks) if can_concatenate else None
        return merged_files or concat_file_blocks(map(self._read_blocks, files))

    def _read_blocks(self, file: DataFile) -> Iterator[RawBlock]:
        for records, get_line_numbers in self._line_reader.iter_records(file):
            fields = self._field_reader.read(FixedWidthRecords(file, records, get_line_numbers))
            yield RawBlock(
                {name: fields[name] for name in self._declaration.column_by_field},
                len(records),
                file.offset,
                get_line_numbers,
            )


class FixedWidthFieldReader:
    """Reads the fields of one layout."""

    def __init__(self, columns: Sequence[SchemaColumn], declaration: SourceDeclaration) -> None:
        self._declaration = declaration
        self.field_ranges = sort_by_start(get_field_ranges(columns))

    def read(self, records: FixedWidthRecords) -> dict[str, pl.Series]:
        """The text of each scalar column, and the typed arrays of each repeating group."""
        fields = {}
        records_start_offset = 0  # The declared position of the first byte of `records`.
        for field in self.field_ranges:
            name, start = str(field.column.physical_name), field.start - records_start_offset
            if field.group is None:
                fields[name] = records.read_unpadded_text(
                    FieldRange(start, field.end - records_start_offset, field.column)
                )
                continue
            fields[name], group_byte_counts = RepeatingGroupReader(field.column, field.group, self._declaration).read(
                records.slice(start)
            )
            if field.group.occurs.fill == "shift":
                records, records_start_offset = records.slice(group_byte_counts + start), field.end
        return fields


class FixedWidthLineReader:
    """Splits a file into records. `field_ranges` is empty unless all records have the same fields."""

    def __init__(
        self, options: FixedWidthReadOptions, record_width: int, field_ranges: Sequence[FieldRange] = ()
    ) -> None:
        self._field_ranges = field_ranges
        self._record_width = record_width
        self._line_separator = options.line_separator
        self._has_line_separator = options.line_separator != "none"

    def iter_records(self, file: DataFile) -> Iterator[tuple[pl.Series, Callable[[], Sequence[int]]]]:
        """Yields the records of each window, with a getter of their line numbers."""
        for window, is_eof in file.iter_windows():
            start_offset = file.offset
            data = (
                take_complete_lines(window, is_eof)
                if self._has_line_separator
                else self._take_complete_records(file, window, is_eof)
            )
            if not data:
                continue
            records = self._read_lines(file, data) if self._has_line_separator else self._split_records(data)
            file.offset += len(data)
            get_line_numbers = partial(self._get_line_numbers, file, start_offset, len(data))
            if self._has_line_separator and not data.isascii():
                reject_character_padded_lines(file, records, self._record_width, get_line_numbers)
            yield records, get_line_numbers

    def _read_lines(self, file: DataFile, data: bytes) -> pl.Series:
        lines = _split_lines(data)
        if (is_blank := self._get_blank_line_mask(lines)).any():
            if self._field_ranges:  # Upstream skips the blank lines of a multi-record file too.
                file.report_difference(EMPTY_ROWS, "has a blank line")
            lines = lines.filter(~is_blank)
        if b"\r" in data:
            self._report_line_end_differences(file, data, lines)
        return lines

    def _get_blank_line_mask(self, lines: pl.Series) -> pl.Series:
        """In a file of one layout, a full-width line of spaces is not blank: a sink writes a row of nulls so."""
        byte_counts = lines.bin.size()
        is_candidate = (byte_counts < self._record_width) | (not self._field_ranges)
        if not is_candidate.any():
            return is_candidate
        may_be_blank = is_candidate & ((byte_counts == 0) | lines.bin.starts_with(b" ") | lines.bin.starts_with(b"\t"))
        if not may_be_blank.any():
            return may_be_blank
        return values.is_true(
            may_be_blank & (set_null_unless(lines, may_be_blank).cast(pl.String, strict=False).str.strip_chars() == "")
        )

    def _report_line_end_differences(self, file: DataFile, data: bytes, records: pl.Series) -> None:
        """Upstream ends a line only at LF. Under `line_separator: lf` the CR before it is the line's last byte."""
        if file.is_difference_reportable(CR_LINE_ENDINGS) and _INNER_LONE_CR_PATTERN.search(data):
            file.report_difference(CR_LINE_ENDINGS, "has lines that end in CR alone")
        elif self._line_separator == "lf" and file.is_difference_reportable(LENIENT_FIXED_WIDTH_PARSING):
            line_byte_counts = set(records.bin.size().unique())
            for start, end, column, _ in self._field_ranges:
                if start in line_byte_counts and (end - start > 1 or column.trim is False):
                    file.report_difference(
                        LENIENT_FIXED_WIDTH_PARSING, f"has a line with CRLF at the start of `{column.name}`"
                    )

    def _take_complete_records(self, file: DataFile, window: bytes, is_eof: bool) -> bytes:
        if (extra_byte_count := len(window) % self._record_width) and is_eof:
            raise file.create_error(
                f"The file ends {extra_byte_count} bytes into a record of {self._record_width}. "
                "If its records are lines, set `line_separator: lf` under `options`."
            )
        return window[: len(window) - extra_byte_count]

    def _split_records(self, data: bytes) -> pl.Series:
        record_offsets = pl.int_range(0, len(data), self._record_width, eager=True)
        return pl.select(pl.lit(data).bin.slice(pl.lit(record_offsets), self._record_width)).to_series()

    def _get_line_numbers(self, file: DataFile, start_offset: int, byte_count: int) -> Sequence[int]:
        """Under `line_separator: none`, record numbers serve as line numbers."""
        if not self._has_line_separator:
            return range(start_offset // self._record_width + 1, (start_offset + byte_count) // self._record_width + 1)
        is_blank = self._get_blank_line_mask(_split_lines(file.read(start_offset, byte_count)))
        return ((~is_blank).arg_true().cast(pl.Int64) + file.get_line_number(start_offset)).to_list()


def reject_character_padded_lines(
    file: DataFile, lines: pl.Series, layout_width: int, get_line_numbers: Callable[[], Sequence[int]]
) -> None:
    """Raise for the first of `lines` that exceeds `layout_width` in bytes but not in characters. Nulls are skipped."""
    byte_counts = lines.bin.size()
    if (is_long := byte_counts > layout_width).any():
        character_counts = set_null_unless(lines, is_long).cast(pl.String, strict=False).str.len_chars()
        if len(row_indexes := (character_counts <= layout_width).arg_true()):
            file.report_difference(WIDTHS_IN_CHARACTERS, "is padded in characters")
            message = (
                f"The line has {character_counts[row_indexes[0]]} characters "
                f"but {byte_counts[row_indexes[0]]} bytes, "
                f"and its layout has {layout_width}. `start` and `width` count bytes, "
                "so each field must be padded in bytes."
            )
            raise file.create_error(message, get_line_numbers()[row_indexes[0]])


def _split_lines(data: bytes) -> pl.Series:
    data = normalize_line_ends(data)
    try:
        return split_into_lines(data).cast(pl.Binary)
    except pl.exceptions.PolarsError:  # Bytes outside every field need not be valid UTF-8.
        return pl.Series(data.removesuffix(b"\n").split(b"\n"))
