"""Finds the header of an `enrich` lookup table, for the checker and for the run."""

from collections.abc import Sequence
from pathlib import Path

from clinker_engine.base.csv_detection import (
    CANDIDATE_DELIMITERS,
    HeaderCandidate,
    apply_declared_spelling,
    find_header_candidates,
    split_lines,
)
from clinker_engine.jobs.actions.enrichment import EnrichAction

_MAX_HEADER_BYTES = 64 * 1024


def find_lookup_header(lines: list[str], action: EnrichAction) -> HeaderCandidate | None:
    """The first record with the most of the columns that `action` uses, its cells spelt as `action` spells them."""
    expected_names = [str(column) for column in action.used_lookup_columns]
    candidates = [
        candidate._replace(cells=[name.strip() for name in apply_declared_spelling(candidate.cells, expected_names)])
        for candidate in find_header_candidates(lines, action.delim or CANDIDATE_DELIMITERS)
    ]
    return max(
        candidates,
        key=lambda candidate: (
            len(set(expected_names) & set(candidate.cells)),
            -candidate.start_line_index,
            len(candidate.cells),
        ),
        default=None,
    )


def read_lookup_columns(path: Path, action: EnrichAction) -> Sequence[str] | None:
    """The column names in the first bytes of the file, or None if they cannot be read. A run reports why."""
    try:
        with path.open("rb") as file:
            leading_bytes = file.read(_MAX_HEADER_BYTES)
        whole_line_bytes = (
            leading_bytes if len(leading_bytes) < _MAX_HEADER_BYTES else leading_bytes[: leading_bytes.rfind(b"\n") + 1]
        )
        header = find_lookup_header(split_lines(whole_line_bytes.decode("utf-8-sig")), action)
    except OSError, UnicodeDecodeError:
        return None
    return header and header.cells
