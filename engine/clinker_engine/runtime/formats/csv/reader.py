"""Reads a CSV file as blocks of text fields."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from clinker_engine.base.csv_detection import (
    CsvQuoteError,
    CsvRecord,
    find_name_ignoring_case_and_punctuation,
    normalize_header_name,
    parse_records,
    split_lines,
)
from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.text_format import format_count
from clinker_engine.pipeline.endpoints.data_differences import (
    EMPTY_ROWS,
    INEXACT_HEADER,
    MALFORMED_FILES,
    MISSPELLED_COLUMN,
    WHITESPACE_LINES,
)
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig
from clinker_engine.runtime.diagnostics import report_difference, report_warning
from clinker_engine.runtime.formats.coercion import allows_null
from clinker_engine.runtime.formats.csv.header import (
    ENCODING_HINT,
    UNCLOSED_QUOTE_MESSAGE,
    CsvHeader,
    create_quote_error,
    read_header,
)
from clinker_engine.runtime.formats.csv.header_differences import diagnose_header_differences
from clinker_engine.runtime.formats.csv.parser import (
    has_only_empty_cells,
    is_blank_line,
    is_unclosed_record,
    parse_regular_records,
)
from clinker_engine.runtime.formats.error_messages import describe_missing_field
from clinker_engine.runtime.formats.reading.data_file import (
    BLOCK_BYTES,
    MAX_BLOCK_CELLS,
    DataError,
    DataFile,
    RawBlock,
    count_line_ends,
    quote_excerpt,
    take_complete_lines,
)
from clinker_engine.runtime.formats.reading.missing_fields import check_missing_columns, create_source_name_fix
from clinker_engine.runtime.formats.reading.small_files import MergedFiles, concat_file_blocks, read_concatenated_files
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration

_SHORT_ROW_HINT = (
    " If it is a totals or footer row, remove it from the file,"
    " or pad it with delimiters and drop it with `filter` in a transform."
)
_DELIMITER_HINT = "If another character separates the cells, set `delimiter` under `options`."
_RAGGED_ROWS_HINT = "To dead-letter such rows, set `ragged_rows: reject` under `options`."
_SAMPLE_BYTES = 64 * 1024
_UNCOUNTED_CELLS_PER_ROW = 3
"""An estimate of the cells that no delimiter counts: the last one, and those of hidden columns."""
_CSV_MODULE_WINDOW_BYTES = 512 * 1024
"""The window size for the standard library's reader, whose lists take twenty times the memory of their text."""


class CsvReader:
    def __init__(self, config: CsvSourceConfig, declaration: SourceDeclaration) -> None:
        self._config = config
        self._declaration = declaration
        self._first_path_and_header: tuple[str, CsvHeader] | None = None

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        if header := self._read_header(file):
            yield from read_rows(file, header)

    def read_small_files(self, files: Sequence[DataFile]) -> MergedFiles | None:
        """A file that starts with the same bytes as the previous one has the same header."""
        if self._config.options.ragged_rows == "reject":  # Merged blocks have no `rejected_records`.
            return None
        headers: list[CsvHeader] = []
        previous_raw_header = b""
        for file in files:
            if previous_raw_header.endswith(b"\n") and file.read(0, len(previous_raw_header)) == previous_raw_header:
                file.offset = len(previous_raw_header)
                headers.append(headers[-1])
            elif header := self._read_header(file):
                previous_raw_header = file.read(0, file.offset)
                headers.append(header)
            else:
                return None
        if all(header.dialect == headers[0].dialect for header in headers) and (
            merged_files := read_concatenated_files(files, partial(read_rows, header=headers[0]))
        ):
            return merged_files
        return concat_file_blocks(map(read_rows, files, headers, strict=True))

    def _read_header(self, file: DataFile) -> CsvHeader | None:
        if not (header := read_header(file, self._config.options, self._declaration.column_by_field)):
            return None
        for diagnostic in diagnose_header_differences(file, header, self._config, self._declaration):
            report_warning(diagnostic)
        self._check_absent_optional_columns(file, header)
        return header._replace(field_names=self._reconcile_with_first_header(file, header))

    def _check_absent_optional_columns(self, file: DataFile, header: CsvHeader) -> None:
        """A column that accepts null would otherwise hide that the header lacks it."""
        declaration = self._declaration
        optional_columns = [column for column in declaration.columns if allows_null(column) and not column.required]
        undeclared_names = [name for name in header.field_names if name not in declaration.column_by_field]
        for column in (column for column in optional_columns if column.physical_name not in header.field_names):
            if column.default is None and (
                similar_name := find_name_ignoring_case_and_punctuation(column.physical_name, undeclared_names)
            ):
                fix = create_source_name_fix(column, similar_name)
                report_difference(MISSPELLED_COLUMN, column.physical_name.span, fix)
                raise file.create_error(
                    describe_missing_field(column, [similar_name], suggestion=similar_name),
                    header.line_number,
                    column.physical_name.span,
                )
        for diagnostic in check_missing_columns(optional_columns, header.field_names, declaration):
            report_warning(diagnostic)

    def _reconcile_with_first_header(self, file: DataFile, header: CsvHeader) -> list[str]:
        """Checks `header` against that of the source's first file, and returns the first file's names."""
        first_file_path, first_header = self._first_path_and_header = self._first_path_and_header or (
            file.display_path,
            header,
        )
        if list(map(normalize_header_name, first_header.field_names)) != list(
            map(normalize_header_name, header.field_names)
        ):
            names_text, expected_names_text = format_names(header.field_names), format_names(first_header.field_names)
            message = f"The columns are {names_text}, but those of {first_file_path} are {expected_names_text}."
            raise file.create_error(f"{message} The files of one source need the same header.", header.line_number)
        if first_header.field_names != header.field_names:
            file.report_difference(INEXACT_HEADER, f"spells its header differently from `{first_file_path}`")
        return first_header.field_names


def read_rows(file: DataFile, header: CsvHeader) -> Iterator[RawBlock]:
    for window, is_eof in file.iter_windows(_choose_window_size(file, header)):
        if not (data := take_complete_lines(window, is_eof)):
            continue
        file.reject_latin_1_controls(data, file.offset, header.dialect.encoding, ENCODING_HINT)
        if columns_and_byte_count := parse_regular_records(data, header.dialect, len(header.field_names)):
            yield _consume_block(file, header, *columns_and_byte_count)
        elif len(data) > 2 * _CSV_MODULE_WINDOW_BYTES:
            yield from _read_range_with_csv_module(file, header, file.offset + len(data))
        else:
            yield from _read_records_with_csv_module(file, header, data, is_eof)


def _choose_window_size(file: DataFile, header: CsvHeader) -> int:
    sample = file.read(file.offset, min(file.block_bytes, _SAMPLE_BYTES))
    extra_cell_count = _UNCOUNTED_CELLS_PER_ROW * count_line_ends(sample)
    cell_count = sample.count(header.dialect.delimiter.encode()) + extra_cell_count
    max_cell_count = MAX_BLOCK_CELLS * max(file.block_bytes // BLOCK_BYTES, 1)
    return min(file.block_bytes, max_cell_count * (len(sample) + 1) // (cell_count + 1))


def _read_range_with_csv_module(file: DataFile, header: CsvHeader, end_offset: int) -> Iterator[RawBlock]:
    for window, is_eof in file.iter_windows(_CSV_MODULE_WINDOW_BYTES):
        yield from _read_records_with_csv_module(file, header, take_complete_lines(window, is_eof), is_eof)
        if file.offset >= end_offset:
            return


def _read_records_with_csv_module(file: DataFile, header: CsvHeader, data: bytes, is_eof: bool) -> Iterator[RawBlock]:
    """Yields the rows before an error first, since a row limit or an earlier invalid cell may end the read there."""
    if is_unclosed_record(data, header.dialect):
        if is_eof:
            raise _create_unclosed_quote_error(file)
        return
    lines = _decode_lines(file, header, data, file.offset)
    column_count, consumed_line_count, ragged_record = len(header.field_names), 0, None
    rows: list[Sequence[str | None]] = []
    rejected_text_by_index: dict[int, str] = {}
    quote_error, empty_row_count = None, 0
    try:
        for record in parse_records(lines, header.dialect):
            if len(record.cells) == column_count:
                rows.append(record.cells)
            elif has_only_empty_cells(record.cells):
                empty_row_count += 1
            elif not is_blank_line(record.cells, column_count):
                if not header.should_dead_letter_ragged_rows:
                    ragged_record = record
                    break
                record_lines = lines[record.start_line_index : record.end_line_index]
                rejected_text_by_index[len(rows)] = "".join(record_lines).rstrip("\r\n")
                rows.append([None] * column_count)
            elif record.cells:
                file.report_difference(WHITESPACE_LINES, "has a line of only spaces")
            consumed_line_count = record.end_line_index
    except CsvQuoteError as error:
        quote_error = create_quote_error(file, error, file.get_line_number(file.offset))
    if consumed_line_count:
        columns = [pl.Series([row[index] for row in rows], dtype=pl.String) for index in range(column_count)]
        unread_byte_count = len("".join(lines[consumed_line_count:]).encode(header.dialect.encoding))
        rejected_records = (
            pl.Series(map(rejected_text_by_index.get, range(len(rows))), dtype=pl.String)
            if rejected_text_by_index
            else None
        )
        yield _consume_block(file, header, columns, len(data) - unread_byte_count, empty_row_count, rejected_records)
    if quote_error:
        raise quote_error
    if ragged_record:
        hint = f"{_DELIMITER_HINT} {_RAGGED_ROWS_HINT}" if column_count == 1 else _RAGGED_ROWS_HINT
        raise file.create_error_at(file.offset, _describe_ragged_row(ragged_record, lines, header), hint)
    if is_eof and consumed_line_count < len(lines):
        raise _create_unclosed_quote_error(file)


def _create_unclosed_quote_error(file: DataFile) -> DataError:
    file.report_difference(MALFORMED_FILES, "ends inside quotes")
    return file.create_error_at(file.offset, UNCLOSED_QUOTE_MESSAGE)


def _describe_ragged_row(record: CsvRecord, lines: list[str], header: CsvHeader) -> str:
    cell_count, column_count = len(record.cells), len(header.field_names)
    hint = " A cell that contains the delimiter must be quoted." if cell_count > column_count else _SHORT_ROW_HINT
    cell_count_text = format_count(cell_count, "cell")
    row_text = quote_excerpt(lines[record.start_line_index].rstrip("\r\n"))
    return f"The row {row_text} has {cell_count_text}, but line {header.line_number} has {column_count}.{hint}"


def _decode_lines(file: DataFile, header: CsvHeader, data: bytes, start_offset: int) -> list[str]:
    file.reject_latin_1_controls(data, start_offset, header.dialect.encoding, ENCODING_HINT)
    return split_lines(file.decode(data, start_offset, header.dialect.encoding, ENCODING_HINT))


def _consume_block(
    file: DataFile,
    header: CsvHeader,
    columns: list[pl.Series],
    byte_count: int,
    empty_row_count: int = 0,
    rejected_records: pl.Series | None = None,
) -> RawBlock:
    """Consumes `byte_count` bytes. `empty_row_count` counts the empty rows that are not in `columns`."""
    if (is_empty := _get_empty_row_mask(columns)) is not None:
        empty_row_count += int(is_empty.sum())
        columns = [column.filter(~is_empty) for column in columns]
        rejected_records = None if rejected_records is None else rejected_records.filter(~is_empty)
    if empty_row_count:
        file.report_difference(EMPTY_ROWS, "has a row of only empty cells")
    get_line_numbers = partial(_get_line_numbers, file, header, file.offset, byte_count, len(columns[0]))
    if header.field_names.count("") > 1:
        _check_unnamed_columns(file, header, columns)
    file.offset += byte_count
    fields = dict(zip(header.field_names, columns, strict=True))
    return RawBlock(
        fields,
        len(columns[0]),
        file.offset,
        get_line_numbers,
        rejected_records=rejected_records,
        empty_row_count=empty_row_count,
    )


def _check_unnamed_columns(file: DataFile, header: CsvHeader, columns: list[pl.Series]) -> None:
    """They are read as one field, which would lose a value."""
    for column_number, (name, column) in enumerate(zip(header.field_names, columns, strict=True), 1):
        if not name and (column.str.strip_chars(" ") != "").any():
            file.report_difference(MALFORMED_FILES, "repeats a name in its header")
            message = f"The header has several columns with no name, and column {column_number} has values."
            raise file.create_error(f"{message} Give each column a unique name.", header.line_number)


def _get_empty_row_mask(columns: list[pl.Series]) -> pl.Series | None:
    """None if there is none, which the first column usually shows. A rejected row has nulls, and is not empty."""
    is_empty = pl.Series([len(columns) > 1])
    for column in columns:
        if not (is_empty := is_empty & column.eq_missing("")).any():
            return None
    return is_empty


def _get_line_numbers(
    file: DataFile, header: CsvHeader, start_offset: int, byte_count: int, row_count: int
) -> Sequence[int]:
    first_line_number, data = file.get_line_number(start_offset), file.read(start_offset, byte_count)
    if count_line_ends(data) + (not data.endswith((b"\n", b"\r"))) == row_count:
        return range(first_line_number, first_line_number + row_count)
    return [
        first_line_number + line_index
        for cells, line_index, _ in parse_records(_decode_lines(file, header, data, start_offset), header.dialect)
        if not is_blank_line(cells, len(header.field_names)) and not has_only_empty_cells(cells)
    ]
