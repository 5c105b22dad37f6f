"""Splits regular CSV text into cells with Polars.

Polars is fast, but it pads short rows, turns blank lines into rows and misreads a quote inside an unquoted cell. It is
therefore used only for text that is verified to be regular, and the standard library's reader parses the rest.
"""

import re

import polars as pl

from clinker_engine.base.csv_detection import CsvDialect, get_cell_patterns
from clinker_engine.runtime.formats.reading.data_file import normalize_line_ends

_SAFE_FIRST_BYTE_PATTERN = re.compile(rb'["0-9A-Za-wyz]')


def is_blank_line(cells: list[str], column_count: int) -> bool:
    """A line of only whitespace is a value in a single-column file, and blank in any other."""
    return not cells or (len(cells) == 1 < column_count and cells[0].isspace())


def has_only_empty_cells(cells: list[str]) -> bool:
    """Whether the record is only delimiters, as a spreadsheet exports an unused row."""
    return len(cells) > 1 and not any(cells)


def is_unclosed_record(data: bytes, dialect: CsvDialect) -> bool:
    """Whether `data` is one incomplete record that ends inside quotes. Unlike `parse_records`, this allocates no
    cells.
    """
    return re.fullmatch("".join(get_cell_patterns(dialect)).encode(), data) is not None


def parse_regular_records(data: bytes, dialect: CsvDialect, column_count: int) -> tuple[list[pl.Series], int] | None:
    """The columns of the leading records of `data`, and their length in bytes. None if they are irregular."""
    try:
        if dialect.encoding == "utf-8" or data.isascii():
            return _parse_regular_utf_8(data, dialect, column_count)
        utf_8_bytes = data.decode(dialect.encoding).encode()
        if (columns_and_byte_count := _parse_regular_utf_8(utf_8_bytes, dialect, column_count)) is None:
            return None
        columns, utf_8_byte_count = columns_and_byte_count
        return columns, len(utf_8_bytes[:utf_8_byte_count].decode())
    except pl.exceptions.PolarsError, UnicodeDecodeError:
        return None


def _parse_regular_utf_8(data: bytes, dialect: CsvDialect, column_count: int) -> tuple[list[pl.Series], int] | None:
    if _has_quoted_cell(data, dialect):
        regular_byte_count = _count_regular_bytes(data, dialect, column_count)
        if regular_byte_count <= len(data) // 2:
            return None
        return _parse_with_polars(data[:regular_byte_count], dialect, column_count, has_quotes=True), regular_byte_count
    lines = normalize_line_ends(data)
    columns = _parse_with_polars(lines, dialect, column_count, has_quotes=False)
    if not _has_only_full_rows(columns, lines):
        lines = re.sub(rb"\n\n+", b"\n", lines).lstrip(b"\n")
        columns = _parse_with_polars(lines, dialect, column_count, has_quotes=False)
        if not _has_only_full_rows(columns, lines):
            return None
    return columns, len(data)


def _has_quoted_cell(data: bytes, dialect: CsvDialect) -> bool:
    """If no cell starts with a quote, each quote is plain text, as in `5" disk`."""
    quote = dialect.quote_character.encode()
    cell_starts = (separator.encode() + quote for separator in (dialect.delimiter, "\n", "\r"))
    return quote in data and (data.startswith(quote) or any(cell_start in data for cell_start in cell_starts))


def _count_regular_bytes(data: bytes, dialect: CsvDialect, column_count: int) -> int:
    """The length of the leading records that have `column_count` cells, in which quotes enclose whole cells, and each
    unquoted CR precedes an LF.
    """
    delimiter, quote = (f"\\x{ord(character):02x}" for character in (dialect.delimiter, dialect.quote_character))
    unquoted_repetition = "+" if column_count == 1 else "*"  # A blank line is not a record.
    cell_pattern = rf"(?:[^{quote}{delimiter}\r\n]{unquoted_repetition}|(?:{quote}[^{quote}]*{quote})+)"
    records_pattern = rf"\A(?:{cell_pattern}(?:{delimiter}{cell_pattern}){{{column_count - 1}}}\r?\n)*"
    irregular_suffix = pl.Series([data]).cast(pl.String).str.replace(records_pattern, "")
    return len(data) - int(irregular_suffix.str.len_bytes()[0])


def _parse_with_polars(data: bytes, dialect: CsvDialect, column_count: int, *, has_quotes: bool) -> list[pl.Series]:
    # Polars detects compression or a byte order mark from leading bytes such as `x^`, and skips leading blank lines.
    needs_dummy_first_row = not _SAFE_FIRST_BYTE_PATTERN.match(data)
    frame = pl.read_csv(
        b"".join((dialect.delimiter.join("_" * column_count).encode(), b"\n", data)) if needs_dummy_first_row else data,
        has_header=False,
        separator=dialect.delimiter,
        quote_char=dialect.quote_character if has_quotes else None,
        schema=dict.fromkeys(map(str, range(column_count)), pl.String),
        empty_string_is_null=False,
    )
    return frame.slice(int(needs_dummy_first_row)).get_columns()


def _has_only_full_rows(columns: list[pl.Series], unquoted_lines: bytes) -> bool:
    """Polars rejects a long row, but pads a short or blank one, which is detected by its missing delimiters."""
    if not (columns[-1] == "").any():
        return True
    if len(columns) == 1:
        return False
    cell_byte_count = sum(pl.DataFrame(columns).select(pl.all().str.len_bytes().sum()).row(0))
    separator_count = len(columns[0]) * len(columns) - (not unquoted_lines.endswith(b"\n"))
    return bool(cell_byte_count + separator_count == len(unquoted_lines))
