"""Compares output files, ignoring layout and the values that vary between runs."""

import csv
import difflib
import io
import json
import re
from collections.abc import Mapping, Set
from itertools import islice
from xml.etree import ElementTree

_VOLATILE_COLUMNS = frozenset({"_cxl_dlq_id", "_cxl_dlq_trigger_id", "_cxl_dlq_timestamp", "_cxl_dlq_error_detail"})
_ORIGIN_COLUMNS = frozenset({"_cxl_dlq_source_file", "_cxl_dlq_source_name"})
_VOLATILE_JOB_DEAD_LETTER_KEYS = frozenset({"error", "source"})
_MAX_DIFF_LINES = 40


def compare_files(expected: Mapping[str, bytes], actual: Mapping[str, bytes], *, is_ordered: bool = True) -> list[str]:
    """A message for each file that is unexpected, missing or different. With `is_ordered`, row order matters."""
    mismatches = [f"wrote {name}, which is not expected" for name in actual if name not in expected]
    for name, content in expected.items():
        if name not in actual:
            mismatches.append(f"did not write {name}")
        elif not is_same_content(name, content, actual[name], is_ordered=is_ordered):
            mismatches.append(_format_diff(name, content, actual[name]))
    return mismatches


def is_same_content(name: str, expected: bytes, actual: bytes, *, is_ordered: bool = True) -> bool:
    """Whether two versions of the file `name` hold the same records. The suffix of `name` selects the format."""
    if expected == actual:
        return True
    try:
        if is_dead_letter_file(expected):
            masked_columns = _VOLATILE_COLUMNS | _ORIGIN_COLUMNS if b"<merged>" in expected else _VOLATILE_COLUMNS
            return normalize_dead_letters(expected, masked_columns) == normalize_dead_letters(actual, masked_columns)
        expected_header, expected_records = _split_header_and_records(name, expected)
        actual_header, actual_records = _split_header_and_records(name, actual)
    except ValueError, ElementTree.ParseError, csv.Error:
        return False
    if not is_ordered:
        expected_records, actual_records = sorted(expected_records), sorted(actual_records)
    return (expected_header, expected_records) == (actual_header, actual_records)


def is_dead_letter_file(content: bytes) -> bool:
    return content.startswith(b"_cxl_dlq_")


def is_job_dead_letter_file(name: str) -> bool:
    return bool(re.search(r"(^|/)dlq/[^/]+\.jsonl$", name))


def normalize_dead_letters(content: bytes, masked_columns: Set[str] = _VOLATILE_COLUMNS) -> bytes:
    """A dead-letter file with sorted rows, `*` for each non-empty cell of `masked_columns`, and bare file names."""

    def mask_cell(column: str, cell: str) -> str:
        if column in masked_columns and cell:
            return "*"
        return cell.rpartition("/")[2] if column == "_cxl_dlq_source_file" else cell

    header, *rows = csv.reader(io.StringIO(content.decode(), newline=""))
    masked_rows = sorted(list(map(mask_cell, header, row, strict=False)) for row in rows)
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows([header, *masked_rows])
    return output.getvalue().encode()


def _split_header_and_records(name: str, content: bytes) -> tuple[str, list[str]]:
    """What precedes the records, and a canonical text for each record."""
    if is_job_dead_letter_file(name):
        return "lines", [repr(_mask_job_dead_letter(line)) for line in content.splitlines()]
    has_object_per_line = name.endswith(".json") and content.startswith(b"{") and b"}\n{" in content
    if name.endswith((".ndjson", ".jsonl")) or has_object_per_line:
        return "lines", [repr(_parse_json_losslessly(line)) for line in content.splitlines()]
    if name.endswith(".json"):
        value = _parse_json_losslessly(content)
        return ("array", list(map(repr, value))) if isinstance(value, list) else ("object", [repr(value)])
    if name.endswith(".xml"):
        root = ElementTree.fromstring(re.sub(rb">\s*\n\s*<", b"><", content))
        return f"{root.tag} {root.attrib}", [ElementTree.tostring(child, encoding="unicode") for child in root]
    header, _, body_text = content.decode("latin-1").partition("\n")
    return header, body_text.split("\n")


def _mask_job_dead_letter(line: bytes) -> list[tuple[str, object]]:
    pairs = _parse_json_losslessly(line)
    if not isinstance(pairs, tuple):
        raise ValueError(f"a dead letter must be a JSON object, got {line!r}")
    return [(key, "*" if key in _VOLATILE_JOB_DEAD_LETTER_KEYS and value else value) for key, value in pairs]


def _parse_json_losslessly(content: bytes) -> object:
    """Preserves key order, duplicate keys and the spelling of floats. An object becomes a tuple of pairs."""
    return json.loads(content, object_pairs_hook=tuple, parse_float=lambda digits: {"float": digits})


def _format_diff(name: str, expected: bytes, actual: bytes) -> str:
    def split_lines(content: bytes) -> list[str]:
        content = normalize_dead_letters(content) if is_dead_letter_file(content) else content
        return content.decode(errors="backslashreplace").replace("\r", "\\r").split("\n")

    labels = (f"expected {name}", f"actual {name}")
    lines = difflib.unified_diff(split_lines(expected), split_lines(actual), *labels, n=1, lineterm="")
    return "\n".join(islice(lines, _MAX_DIFF_LINES))
