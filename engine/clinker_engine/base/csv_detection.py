"""Parses CSV text with the standard library, and detects its delimiter and header. Pipelines and jobs share it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from clinker_engine.base.limits import MAX_RECORD_BYTES

CANDIDATE_DELIMITERS = ",;\t|"
MAX_LINES_BEFORE_HEADER = 50

csv.field_size_limit(2 * MAX_RECORD_BYTES)


class CsvDialect(NamedTuple):
    delimiter: str = ","
    quote_character: str = '"'
    encoding: str = "utf-8"


class CsvRecord(NamedTuple):
    cells: list[str]
    start_line_index: int
    """The index of the record's first line, from 0."""
    end_line_index: int


class HeaderCandidate(NamedTuple):
    """A record that may be the header, split at one delimiter."""

    dialect: CsvDialect
    cells: list[str]
    start_line_index: int
    end_line_index: int


class CsvQuoteError(Exception):
    """Text follows the closing quote of a cell."""

    def __init__(self, line_index: int, cell_text: str) -> None:
        super().__init__("text follows the closing quote of a cell")
        self.line_index = line_index
        """The line on which the cell starts."""
        self.cell_text = cell_text


def split_lines(text: str) -> list[str]:
    """Splits at LF, CRLF and CR only, and keeps the line ends."""
    return io.StringIO(text, newline="").readlines()


def parse_records(lines: list[str], dialect: CsvDialect, *, is_strict: bool = True) -> Iterator[CsvRecord]:
    """Yields each complete record, and one with no cells for a blank line. Stops before an unclosed quote.

    With `is_strict`, raises `CsvQuoteError`. A quote inside an unquoted cell is always text.
    """
    # An open quote consumes the extra line, which shows that its record is incomplete.
    reader = csv.reader(
        chain(lines, "\n"), delimiter=dialect.delimiter, quotechar=dialect.quote_character, strict=is_strict
    )
    consumed_line_count = 0
    try:
        for cells in reader:
            if reader.line_num > len(lines):
                return
            yield CsvRecord(cells, consumed_line_count, reader.line_num)
            consumed_line_count = reader.line_num
    except csv.Error:
        if reader.line_num <= len(lines):
            text = "".join(lines[consumed_line_count : reader.line_num])
            leading_cells_match = re.match(get_cell_patterns(dialect)[0], text)
            cell_start = leading_cells_match.end() if leading_cells_match else 0
            line_index = consumed_line_count + len(split_lines(text[: cell_start + 1])) - 1
            raise CsvQuoteError(line_index, text[cell_start:].rstrip("\r\n")) from None


def get_cell_patterns(dialect: CsvDialect) -> tuple[str, str]:
    """Regexes for any number of valid cells with their delimiters, and for a quoted cell without its closing quote."""
    delimiter, quote = re.escape(dialect.delimiter), re.escape(dialect.quote_character)
    unclosed_cell_pattern = f"{quote}(?:[^{quote}]++|{quote}{quote})*+"
    return (
        rf"(?:(?:{unclosed_cell_pattern}{quote}|(?!{quote})[^{delimiter}\r\n]*+){delimiter})*+",
        unclosed_cell_pattern,
    )


def find_header_candidates(
    lines: list[str], delimiters: str = CANDIDATE_DELIMITERS, quote: str = '"', encoding: str = "utf-8"
) -> list[HeaderCandidate]:
    """The first non-blank records of `lines`, in order, split at each of `delimiters`."""
    candidates = [
        HeaderCandidate(dialect, *record)
        for dialect in (CsvDialect(delimiter, quote, encoding) for delimiter in delimiters if delimiter != quote)
        for record in islice(parse_records(lines, dialect, is_strict=False), MAX_LINES_BEFORE_HEADER + 1)
        if record.cells
    ]
    return sorted(candidates, key=lambda candidate: candidate.start_line_index)


def choose_header_by_declared_names(
    candidates: list[HeaderCandidate], declared_names: Collection[str]
) -> HeaderCandidate:
    """The first record that matches more than half as many of `declared_names` as the best record does."""
    expected_names = set(map(normalize_header_name, declared_names))

    def count_matches(candidate: HeaderCandidate) -> int:
        return len(expected_names.intersection(map(normalize_header_name, candidate.cells)))

    max_match_count, header = max(map(count_matches, candidates)), candidates[0]
    # A single match may be a data value, unless the first line has too few cells to be a header.
    if max_match_count > 1 or _count_filled_cells(header) < 2:
        header = next((candidate for candidate in candidates if 2 * count_matches(candidate) > max_match_count), header)
    if max_match_count < len(expected_names):
        # Data values may equal column names, so skipping a full line that also has a match could lose rows.
        header_layout = header.dialect, len(header.cells)
        earlier_candidates = (
            candidate for candidate in candidates if candidate.start_line_index < header.start_line_index
        )
        same_layout_candidates = (
            candidate for candidate in earlier_candidates if (candidate.dialect, len(candidate.cells)) == header_layout
        )
        header = next(
            (
                same_layout_candidate
                for same_layout_candidate in same_layout_candidates
                if count_matches(same_layout_candidate) and all(map(str.strip, same_layout_candidate.cells))
            ),
            header,
        )
    return max(
        (candidate for candidate in candidates if candidate.start_line_index == header.start_line_index),
        key=count_matches,
    )


def guess_header_without_schema(candidates: list[HeaderCandidate]) -> HeaderCandidate:
    """For a file with no schema: the first well-filled record, under the delimiter that gives the steadiest width."""
    layout_counts = Counter((candidate.dialect, len(candidate.cells)) for candidate in candidates)
    # A delimiter that splits only a few records is text inside the cells of a single column.
    minimum_record_count = min(Counter(candidate.dialect for candidate in candidates).values()) / 4
    # Commas that all lie between digits may be decimal commas, so an equally steady delimiter is preferred.
    non_decimal_dialects = {candidate.dialect for candidate in candidates if not _has_only_decimal_commas(candidate)}
    layout = max(
        layout_counts,
        key=lambda layout: (
            layout[1] > 1 and layout_counts[layout] >= minimum_record_count,
            layout_counts[layout],
            layout[0] in non_decimal_dialects,
            layout[1],
        ),
    )
    dialect, cell_count = layout
    records = [candidate for candidate in candidates if (candidate.dialect, len(candidate.cells)) == layout]
    # Two well-filled records of one width are a table and not a title, so skipping them would lose rows.
    earlier_records = [
        candidate for candidate in candidates[: candidates.index(records[0])] if candidate.dialect == dialect
    ]
    for record, next_record in pairwise(earlier_records):
        if len(record.cells) == len(next_record.cells) and min(map(_count_filled_cells, (record, next_record))) > 2:
            return record
    # A mostly filled record directly above them is their header, with another width. Skipping it would lose a row.
    for record in earlier_records[-1:]:
        is_adjacent = record.end_line_index == records[0].start_line_index
        if is_adjacent and _count_filled_cells(record) > max(cell_count / 2, 1):
            return record
    filled_counts = list(map(_count_filled_cells, records))
    # The first record is a title only if it is almost empty, since a header may leave some columns unnamed.
    minimum_filled_count = min(max(filled_counts), max(1 + (cell_count > 2), max(filled_counts) // 3))
    return next(
        record
        for record, filled_count in zip(records, filled_counts, strict=True)
        if filled_count >= minimum_filled_count
    )


def _has_only_decimal_commas(candidate: HeaderCandidate) -> bool:
    return candidate.dialect.delimiter == "," and all(
        left_cell[-1:].isdigit() and right_cell[:1].isdigit() for left_cell, right_cell in pairwise(candidate.cells)
    )


def _count_filled_cells(candidate: HeaderCandidate) -> int:
    return sum(bool(cell.strip()) for cell in candidate.cells)


def apply_declared_spelling(cells: list[str], declared_names: Collection[str]) -> list[str]:
    """`cells`, with the declared spelling for each that differs from a declared name only in case or padding."""
    unmatched_name_by_normalized_name = {
        normalize_header_name(name): name for name in declared_names if name not in cells
    }
    names = [
        cell if cell in declared_names else unmatched_name_by_normalized_name.get(normalize_header_name(cell), cell)
        for cell in cells
    ]
    has_padded_names = any(name != cell != cell.strip() for name, cell in zip(names, cells, strict=True))
    return [str(name) if name in declared_names or not has_padded_names else name.strip() for name in names]


def find_name_ignoring_case_and_punctuation(name: str, candidate_names: Collection[str]) -> str | None:
    """The first of `candidate_names` that equals `name` except for case, spaces and punctuation."""
    folded_name = _fold_to_alphanumeric(name)
    return next(
        (
            candidate_name
            for candidate_name in candidate_names
            if folded_name and _fold_to_alphanumeric(candidate_name) == folded_name
        ),
        None,
    )


def normalize_header_name(name: str) -> str:
    return name.strip().casefold()


def _fold_to_alphanumeric(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
