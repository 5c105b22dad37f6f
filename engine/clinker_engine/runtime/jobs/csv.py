"""CSV rows and headers, for the actions `csv` and `enrich`."""

import csv
from collections.abc import Callable, Collection, Iterable
from types import SimpleNamespace

from clinker_engine.base.csv_detection import (
    CsvDialect,
    CsvQuoteError,
    apply_declared_spelling,
    find_header_candidates,
    parse_records,
    split_lines,
)
from clinker_engine.runtime.jobs.events import EventError, quote_value


def parse_csv_rows(text: str, delimiter: str) -> list[list[str]]:
    """Empty rows are omitted."""
    if '"' not in text and "\n" not in text and "\r" not in text:
        return [text.split(delimiter)] if text.strip(delimiter + " ") else []
    lines = split_lines(text)
    try:
        records = list(parse_records(lines, CsvDialect(delimiter)))
    except CsvQuoteError as error:
        raise EventError(f"Text follows the closing quote of the CSV cell {quote_value(error.cell_text)}.") from None
    if not records or records[-1].end_line_index < len(lines):
        raise EventError("A quote in the CSV text is never closed.")
    return [record.cells for record in records if any(record.cells)]


def detect_delimiter(text: str, expected_names: Collection[str]) -> str:
    """The delimiter that gives the first row the most of `expected_names` or, on a tie, the most cells."""
    candidates = find_header_candidates(split_lines(text.lstrip("\r\n")))
    header = max(
        (candidate for candidate in candidates if candidate.start_line_index == 0),
        key=lambda candidate: (
            len(set(normalize_header(candidate.cells, expected_names)) & set(expected_names)),
            len(candidate.cells),
        ),
        default=None,
    )
    return header.dialect.delimiter if header else ","


def normalize_header(cells: list[str], expected_names: Collection[str]) -> list[str]:
    """The stripped header cells. One that matches any of `expected_names` case-insensitively gets that spelling."""
    return [name.strip() for name in apply_declared_spelling(cells, expected_names)]


def has_space_after_delimiters(header_cells: list[str]) -> bool:
    """Whether the header is written as `a, b, c`, so that data cells are padded too."""
    return len(header_cells) > 1 and all(cell.startswith(" ") for cell in header_cells[1:])


def create_row_formatter(delimiter: str) -> Callable[[Iterable[str]], str]:
    """The formatter returns one row, without a line end."""
    # `writerow` returns what `write` returns. The default line end is kept, since it decides which cells are quoted.
    writer = csv.writer(SimpleNamespace(write=lambda line: line[:-2]), delimiter=delimiter)
    return writer.writerow
