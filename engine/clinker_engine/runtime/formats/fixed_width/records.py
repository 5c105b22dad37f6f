"""Slicing the text of fixed-width fields out of records."""

from collections.abc import Callable, Sequence

import polars as pl

from clinker_engine.cxl.types import NUMBER_KINDS
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.data_differences import ALL_ZERO_PADDED_NUMBER
from clinker_engine.pipeline.endpoints.layouts import FieldRange
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.reading.data_file import DataError, DataFile, quote_excerpt
from clinker_engine.runtime.values.masks import set_null_unless


class FixedWidthRecords:
    """Byte strings that share a layout: the lines of a block, or the occurrences of a repeating group in them."""

    def __init__(
        self,
        file: DataFile,
        byte_strings: pl.Series,
        get_line_numbers: Callable[[], Sequence[int]],
        record_noun: str = "line",
    ) -> None:
        self.byte_strings = byte_strings
        self.byte_counts = byte_strings.bin.size().cast(pl.Int64)
        self._file = file
        self._get_line_numbers = get_line_numbers
        self._record_noun = record_noun
        self._distinct_byte_counts = self.byte_counts.unique()

    def slice(self, start: int | pl.Series, width: int | None = None) -> FixedWidthRecords:
        """The bytes of each record from `start` on."""
        return FixedWidthRecords(
            self._file, _slice_bytes(self.byte_strings, start, width), self._get_line_numbers, self._record_noun
        )

    def gather_occurrences(self, row_indexes: pl.Series, start_offsets: pl.Series, width: int) -> FixedWidthRecords:
        """One record for each pair of an index in `row_indexes` and an offset in `start_offsets`."""
        byte_strings = _slice_bytes(self.byte_strings.gather(row_indexes), start_offsets, width)
        return FixedWidthRecords(
            self._file,
            byte_strings,
            lambda: pl.Series(self._get_line_numbers()).gather(row_indexes).to_list(),
            "occurrence",
        )

    def read_unpadded_text(self, field: FieldRange) -> pl.Series:
        """The text without its padding. Null if that is empty, or if the record ends before the field."""
        column = field.column
        texts = self.read_padded_text(field)
        if column.trim is not False:
            texts = (_strip_pad(texts, column, str(column.pad)) if column.pad else texts).str.strip_chars()
        return set_null_unless(texts, texts != "")

    def read_padded_text(self, field: FieldRange) -> pl.Series:
        if truncated_record_sizes := [size for size in self._distinct_byte_counts if field.start < size < field.end]:
            row_index = self.byte_counts.is_in(truncated_record_sizes).arg_true()[0]
            partial_field_byte_count = self.byte_counts[row_index] - field.start
            message = f"The {self._record_noun} ends {partial_field_byte_count} bytes into {_describe_field(field)}."
            raise self.create_error(message, row_index, field.column)
        field_bytes = self.byte_strings.bin.slice(field.start, field.end - field.start)
        try:
            return field_bytes.cast(pl.String)
        except pl.exceptions.PolarsError:
            row_index = next(
                row_index
                for row_index, value in enumerate(field_bytes)
                if value.decode(errors="ignore").encode() != value
            )
            text = quote_excerpt(field_bytes[row_index].decode(errors="backslashreplace"))
            message = f"{text} in {_describe_field(field)} is not UTF-8. Positions count bytes."
            raise self.create_error(message, row_index, field.column) from None

    def create_error(self, message: str, row_index: int, column: ScalarColumn) -> DataError:
        return self._file.create_error(message, self._get_line_numbers()[row_index], column.name.span)


def _slice_bytes(byte_strings: pl.Series, start: int | pl.Series, width: int | None) -> pl.Series:
    return pl.select(pl.lit(byte_strings).bin.slice(pl.lit(start), width)).to_series()


def _describe_field(field: FieldRange) -> str:
    return f"`{field.column.name}`, which is {field.end - field.start} bytes wide"


def _strip_pad(texts: pl.Series, column: ScalarColumn, pad_character: str) -> pl.Series:
    is_zero_padded = pad_character == "0" and column.type.kind in NUMBER_KINDS
    is_right_justified = column.justify == "right" or (is_zero_padded and column.justify is None)
    stripped_texts = (
        texts.str.strip_chars_start(pad_character) if is_right_justified else texts.str.strip_chars_end(pad_character)
    )
    if not is_zero_padded:
        return stripped_texts
    if ((stripped_texts == "") & (texts != "")).any():
        report_difference(ALL_ZERO_PADDED_NUMBER, column.get_key_span("pad"))
    return texts.str.head(1).zip_with(stripped_texts == "", stripped_texts)
