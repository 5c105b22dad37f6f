"""Reads a multi-record CSV file, whose cells bind to a layout's columns by position."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import polars as pl

from clinker_engine.base.csv_detection import CsvDialect, CsvQuoteError, CsvRecord, parse_records, split_lines
from clinker_engine.pipeline.endpoints.columns import SchemaMapping
from clinker_engine.pipeline.endpoints.data_differences import MULTI_RECORD_VARIATIONS
from clinker_engine.pipeline.endpoints.read_options import CsvReadOptions
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.csv.conversion import CsvConversionRules
from clinker_engine.runtime.formats.csv.header import ENCODING_HINT, UNCLOSED_QUOTE_MESSAGE, create_quote_error
from clinker_engine.runtime.formats.multi_record.reader import MultiRecordReader, TaggedRecords
from clinker_engine.runtime.formats.reading.data_file import (
    DataFile,
    normalize_line_ends,
    quote_excerpt,
    split_into_lines,
    take_complete_lines,
)
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

_WINDOW_BYTES = 1024**2


class _MultiRecordConversionRules(CsvConversionRules):
    treats_null_as_absent = True
    stops_on_type_error = True


class MultiRecordCsvReader(MultiRecordReader):
    def __init__(self, options: CsvReadOptions, declaration: SourceDeclaration, schema: SchemaMapping) -> None:
        super().__init__(declaration, schema, _MultiRecordConversionRules())
        self._dialect = CsvDialect(str(options.delimiter or ","), str(options.quote_char), str(options.encoding))
        self._has_header = options.has_header
        self._tag_column_index = [str(column.name) for column in schema.records[0].columns].index(
            str(schema.discriminator.field)
        )

    def _iter_records(self, file: DataFile) -> Iterator[TaggedRecords]:
        is_header_pending = self._has_header
        for window, is_eof in file.iter_windows(min(file.block_bytes, _WINDOW_BYTES)):
            data, start_offset = take_complete_lines(window, is_eof), file.offset
            cell_lists, _, byte_count = self._parse_records(file, data, start_offset)
            file.offset += byte_count
            tags = cell_lists.list.get(self._tag_column_index, null_on_oob=True).str.strip_chars().fill_null("")
            records = TaggedRecords(cell_lists, tags, partial(self._get_line_numbers, file, start_offset, byte_count))
            if (tags == "").any():
                records = records.filter(cell_lists.list.join("").str.strip_chars() != "")
            if is_header_pending and len(records.tags):
                is_header_pending = False
                if records.tags[0] in self._layout_by_tag:
                    file.report_difference(
                        MULTI_RECORD_VARIATIONS,
                        "starts with a record instead of a header, although `has_header` is true",
                    )
                else:
                    records = records.filter(pl.int_range(len(records.tags), eager=True) > 0)
            yield records
            if is_eof and byte_count < len(data):
                raise file.create_error_at(file.offset, UNCLOSED_QUOTE_MESSAGE)

    def _parse_records(self, file: DataFile, data: bytes, start_offset: int) -> tuple[pl.Series, Sequence[int], int]:
        """The cells of each complete record, the index of its first line, and the length of all in bytes."""
        dialect = self._dialect
        file.reject_latin_1_controls(data, start_offset, dialect.encoding, ENCODING_HINT)
        text = file.decode(data, start_offset, dialect.encoding, ENCODING_HINT)
        if (cell_lists := _parse_single_line_records(text, dialect)) is not None:
            return cell_lists, range(len(cell_lists)), len(data)
        lines = split_lines(text)
        try:
            records = list(parse_records(lines, dialect))
        except CsvQuoteError as error:
            raise create_quote_error(file, error, file.get_line_number(start_offset)) from None
        unparsed_text = "".join(lines[records[-1].end_line_index if records else 0 :])
        cell_lists = _create_cell_lists(records)
        return (
            cell_lists,
            [record.start_line_index for record in records],
            len(data) - len(unparsed_text.encode(dialect.encoding)),
        )

    def _get_line_numbers(self, file: DataFile, start_offset: int, byte_count: int) -> Sequence[int]:
        first_line_number = file.get_line_number(start_offset)
        return [
            first_line_number + index
            for index in self._parse_records(file, file.read(start_offset, byte_count), start_offset)[1]
        ]

    def _read_fields(self, file: DataFile, records: TaggedRecords, tag: str) -> dict[str, pl.Series]:
        layout = self._layout_by_tag[tag]
        column_count = len(layout.columns)
        if (records.raw_records.list.len() > column_count).any():
            extra_texts = records.raw_records.list.slice(column_count).list.join("").str.strip_chars()
            if len(overlong_row_indexes := (extra_texts != "").arg_true()):
                file.report_difference(MULTI_RECORD_VARIATIONS, "has a cell past the last column of its layout")
                extra_value = quote_excerpt(extra_texts[overlong_row_indexes[0]])
                message = f"`{layout.id}` has {column_count} columns, but {extra_value} follows them."
                raise file.create_error(message, records.get_line_numbers()[overlong_row_indexes[0]], layout.id.span)
        fields = {}
        for index, column in enumerate(layout.columns):
            cells = records.raw_records.list.get(index, null_on_oob=True)
            cells = cells if column.trim is False else cells.str.strip_chars()
            fields[str(column.name)] = set_null_unless(cells, cells != "")
        return fields

    def _format_records(self, raw_records: pl.Series) -> pl.Series:
        return pl.Series([msgspec.json.encode(cells).decode() for cells in raw_records.to_list()])


def _parse_single_line_records(text: str, dialect: CsvDialect) -> pl.Series | None:
    """The cells of each line, or None unless each line is a valid record. Python parses only lines with quotes."""
    lines = split_into_lines(normalize_line_ends(text.encode()))
    cell_lists = lines.str.split(dialect.delimiter)
    if dialect.quote_character not in text:
        return cell_lists
    has_quote = lines.str.contains(dialect.quote_character, literal=True)
    lines_with_quotes = (lines.filter(has_quote) + "\n").to_list()
    try:
        records = list(parse_records(lines_with_quotes, dialect))
    except CsvQuoteError:
        return None
    if len(records) < len(lines_with_quotes):
        return None
    gather_indexes = (has_quote.cum_sum() + (len(lines) - 1)).zip_with(has_quote, make_row_indexes(len(lines)))
    return pl.concat([cell_lists, _create_cell_lists(records)], rechunk=True).gather(gather_indexes)


def _create_cell_lists(records: Sequence[CsvRecord]) -> pl.Series:
    cells = pl.Series([cell for record in records for cell in record.cells], dtype=pl.String)
    return values.make_arrays(cells, pl.Series([len(record.cells) for record in records], dtype=pl.UInt32))
