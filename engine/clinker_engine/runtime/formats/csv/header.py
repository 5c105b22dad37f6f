"""Reads the header row of a CSV source's file."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from clinker_engine.base import csv_detection
from clinker_engine.base.csv_detection import CsvDialect, CsvQuoteError, HeaderCandidate
from clinker_engine.pipeline.endpoints.data_differences import IO_ERROR_EXIT_CODE, MALFORMED_FILES
from clinker_engine.pipeline.endpoints.encodings import UTF_8
from clinker_engine.pipeline.endpoints.read_options import CsvReadOptions
from clinker_engine.runtime.formats.reading.data_file import (
    DataError,
    DataFile,
    count_line_ends,
    quote_excerpt,
    take_complete_lines,
)

ENCODING_HINT = "Set the file's `encoding` under `options`: a Windows export is `windows-1252`. Or save it as UTF-8."
UNCLOSED_QUOTE_MESSAGE = "A quote opens in this row and is never closed. The file may be truncated."
_HEADER_WINDOW_BYTES = 32 * 1024


class CsvHeader(NamedTuple):
    dialect: CsvDialect
    cells: list[str]
    """The names as the file spells them. In a file with no header, `col_0` and so on."""
    field_names: list[str]
    """`cells`, with each declared field spelled as in the schema."""
    line_number: int
    has_title_rows: bool
    """Whether non-blank lines precede the header."""
    should_dead_letter_ragged_rows: bool
    """Whether a row with another number of cells fails alone, instead of stopping the run."""


def read_header(file: DataFile, options: CsvReadOptions, declared_names: Collection[str]) -> CsvHeader | None:
    """Moves `file.offset` to the first data row. Returns None for an empty file under `has_header: false`."""
    lines, candidates = read_header_candidates(file, options)
    if not candidates:
        if options.has_header:
            file.report_difference(IO_ERROR_EXIT_CODE, "is empty")
            raise file.create_error("The file is empty. Expected a header row.")
        return None
    if not options.has_header:
        return _create_positional_header(file, options, candidates, declared_names)
    header = csv_detection.choose_header_by_declared_names(candidates, declared_names)
    title_bytes, header_bytes = (
        "".join(part_lines).encode(options.encoding, "surrogateescape")
        for part_lines in (lines[: header.start_line_index], lines[header.start_line_index : header.end_line_index])
    )
    header_offset, header_line_number = file.offset + len(title_bytes), header.start_line_index + 1
    file.reject_latin_1_controls(header_bytes, header_offset, options.encoding, ENCODING_HINT)
    header_text = file.decode(header_bytes, header_offset, options.encoding, ENCODING_HINT)
    try:
        next(csv_detection.parse_records(csv_detection.split_lines(header_text), header.dialect))
    except CsvQuoteError as error:
        raise create_quote_error(file, error, header_line_number) from None
    field_names = csv_detection.apply_declared_spelling(header.cells, declared_names)
    _check_unique_names(file, header.cells, field_names, header_line_number)
    file.offset = header_offset + len(header_bytes)
    return CsvHeader(
        header.dialect,
        header.cells,
        field_names,
        header_line_number,
        header.start_line_index > candidates[0].start_line_index,
        options.ragged_rows == "reject",
    )


def read_header_candidates(file: DataFile, options: CsvReadOptions) -> tuple[list[str], list[HeaderCandidate]]:
    """The first lines of the file, and their non-blank records under each delimiter that `options` allows."""
    file.seek_to_start()
    if file.offset and options.encoding != UTF_8:
        message = (
            f"The file starts with a UTF-8 byte order mark, but `encoding` is `{options.encoding}`. Remove that key."
        )
        raise file.create_error(message, 1)
    delimiters = options.delimiter or csv_detection.CANDIDATE_DELIMITERS
    for window, is_eof in file.iter_windows(_HEADER_WINDOW_BYTES):
        lines = csv_detection.split_lines(
            take_complete_lines(window, is_eof).decode(options.encoding, "surrogateescape")
        )
        if candidates := csv_detection.find_header_candidates(lines, delimiters, options.quote_char, options.encoding):
            return lines, candidates
        if is_eof and window.strip():
            raise file.create_error(
                UNCLOSED_QUOTE_MESSAGE, count_line_ends(window[: len(window) - len(window.lstrip())]) + 1
            )
    return [], []


def create_quote_error(file: DataFile, error: CsvQuoteError, first_line_number: int) -> DataError:
    """`first_line_number` is that of the first line that was parsed."""
    file.report_difference(MALFORMED_FILES, "has text after a closing quote")
    message = (
        f"The quoted cell that starts at {quote_excerpt(error.cell_text)} has text after its closing quote. "
        "Double each quote inside the cell, or add its missing closing quote."
    )
    return file.create_error(message, first_line_number + error.line_index)


def _check_unique_names(file: DataFile, cells: list[str], names: list[str], line_number: int) -> None:
    """Several columns may have no name, as after trailing delimiters. The reader checks that they are empty."""
    if duplicate_names := [name for name, count in Counter(names).items() if count > 1 and name]:
        if len(set(cells)) < len(cells):
            file.report_difference(MALFORMED_FILES, "repeats a name in its header")
        message = (
            f"The header has the column {quote_excerpt(duplicate_names[0])} twice. Give each column a unique name."
        )
        raise file.create_error(message, line_number)


def _create_positional_header(
    file: DataFile, options: CsvReadOptions, candidates: list[HeaderCandidate], declared_names: Collection[str]
) -> CsvHeader:
    first_candidate = candidates[0]
    line_number = first_candidate.start_line_index + 1
    first_line_candidates = (
        candidate for candidate in candidates if candidate.start_line_index == first_candidate.start_line_index
    )
    widest_candidate = max(first_line_candidates, key=lambda candidate: len(candidate.cells))
    if len(first_candidate.cells) < len(declared_names) <= len(widest_candidate.cells):
        delimiter = widest_candidate.dialect.delimiter.replace("\t", "\\t")
        message = f'The cells are not separated by commas. Set `delimiter: "{delimiter}"` in `options`.'
        raise file.create_error(message, line_number)
    cells = [f"col_{index}" for index in range(len(first_candidate.cells))]
    leading_field_names = (
        [] if any(name in cells for name in declared_names) else list(map(str, declared_names))[: len(cells)]
    )
    return CsvHeader(
        first_candidate.dialect,
        cells,
        leading_field_names + cells[len(leading_field_names) :],
        line_number,
        has_title_rows=False,
        should_dead_letter_ragged_rows=options.ragged_rows == "reject",
    )
