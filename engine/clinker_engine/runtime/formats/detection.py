"""Detects the format of a data file, and the read options for each set of records in it, for `clinker init --from`."""

import re
from itertools import pairwise
from pathlib import Path

from clinker_engine.base.csv_detection import guess_header_without_schema
from clinker_engine.pipeline.endpoints.encodings import UTF_8
from clinker_engine.pipeline.endpoints.read_options import CsvReadOptions
from clinker_engine.runtime.formats.csv.header import read_header_candidates
from clinker_engine.runtime.formats.file_structure import HEAD_BYTES, FileStructure, ReadOptions
from clinker_engine.runtime.formats.json.structure_detection import detect_json_structure
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.xml.structure_detection import detect_xml_structure

_NUMBER_PATTERN = re.compile(r"\s*[-+]?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?\s*")
_NUMBER_WITH_COMMA_PATTERN = re.compile(r"\s*[-+]?[0-9][0-9.]*(?:,[0-9]+)+(?:\.[0-9]+)?\s*")
_LEADING_DATE_PATTERN = re.compile(r"\s*[0-9]{1,4}([-./])[0-9]{1,2}\1[0-9]{2,4}(?:$|[\sT][0-9])")
_YEAR_PATTERN = re.compile(r"(?:1[7-9]|2[01])[0-9]{2}")


def detect_format(path: Path, encoding: str) -> tuple[str, FileStructure]:
    """The format's name and the structure of the first `HEAD_BYTES`. `encoding` applies to CSV."""
    with DataFile(path, path.name) as file:
        exceeds_head = bool(file.read(HEAD_BYTES, 1))
        match format_name := detect_format_name(file):
            case "xml":
                return format_name, detect_xml_structure(file, exceeds_head=exceeds_head)
            case "json":
                head_text = read_head(file).decode(errors="replace")
                return format_name, detect_json_structure(head_text, exceeds_head=exceeds_head)
            case _:
                return format_name, FileStructure([_detect_csv_options(file, encoding)])


def detect_format_name(file: DataFile) -> str:
    suffixes, head = {suffix.lower() for suffix in file.path.suffixes}, read_head(file)
    if suffixes.isdisjoint((".csv", ".tsv")):
        if ".xml" in suffixes or head.startswith(b"<"):
            return "xml"
        if not suffixes.isdisjoint((".json", ".jsonl", ".ndjson")) or head.startswith((b"{", b"[")):
            return "json"
    return "csv"


def read_head(file: DataFile) -> bytes:
    file.seek_to_start()
    return file.read(file.offset, HEAD_BYTES).lstrip()


def _detect_csv_options(file: DataFile, encoding: str) -> ReadOptions:
    options: ReadOptions = {} if encoding == UTF_8 else {"encoding": encoding}
    if candidates := read_header_candidates(file, CsvReadOptions().replace(encoding=encoding))[1]:
        header = guess_header_without_schema(candidates)
        if header.dialect.delimiter != ",":
            options["delimiter"] = header.dialect.delimiter
        if header.start_line_index == candidates[0].start_line_index and _is_data_row(header.cells):
            options["has_header"] = False
    return options


def _is_data_row(cells: list[str]) -> bool:
    """A usable header repeats no name, and has no numbers apart from years and consecutive column numbers.

    It has dates only as a series of columns after the first.
    """
    if len(names := list(filter(None, cells))) > len(set(names)):
        return True
    date_indexes = [index for index, cell in enumerate(cells) if _LEADING_DATE_PATTERN.match(cell)]
    if len(date_indexes) == 1 or 0 in date_indexes or any(map(_NUMBER_WITH_COMMA_PATTERN.fullmatch, cells)):
        return True
    numbers = [cell.strip() for cell in cells if _NUMBER_PATTERN.fullmatch(cell)]
    are_consecutive = len(numbers) > 1 and all(float(right) - float(left) == 1 for left, right in pairwise(numbers))
    return not are_consecutive and not all(map(_YEAR_PATTERN.fullmatch, numbers))
