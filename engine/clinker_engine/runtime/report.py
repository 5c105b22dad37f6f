"""The result of a run, as plain data."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.text_format import format_count
from clinker_engine.runtime.errors import ExitCode, RunError


class LookupStatistics(NamedTuple):
    row_count: int
    unused_count: int
    """The rows that are in no output pair."""
    duplicate_key_count: int
    """The matched keys that several rows have, of which `match: first` took one. Counted for equality joins only."""


class JoinStatistics(NamedTuple):
    """The counts of driver rows exclude those whose `where` failed."""

    matched_count: int
    unmatched_count: int
    lookup_statistics_by_qualifier: dict[str, LookupStatistics]

    def describe(self) -> str:
        """One line, such as `98 matched, 2 unmatched; rates: 5 of 40 rows unused, 1 duplicate key`."""
        clauses = [f"{self.matched_count:,} matched, {self.unmatched_count:,} unmatched"]
        for qualifier, (row_count, unused_count, duplicate_count) in self.lookup_statistics_by_qualifier.items():
            duplicates_text = f", {format_count(duplicate_count, 'duplicate key')}" if duplicate_count else ""
            clauses.append(f"{qualifier}: {unused_count:,} of {format_count(row_count, 'row')} unused{duplicates_text}")
        return "; ".join(clauses)


@dataclass
class NodeMetrics:
    """The row counts of one stage. A source's input is the rows that it reads."""

    name: str
    node_type: str
    input_count: int = 0
    output_counts: Counter[str] = field(default_factory=Counter)
    """By port."""
    filtered_count: int = 0
    failed_count: int = 0
    unconsumed_row_count: int = 0
    """Rows emitted on a port that no node reads."""
    join_statistics: JoinStatistics | None = None


class OutputFile(NamedTuple):
    sink_name: str
    """Empty for a dead-letter file."""
    path: Path
    row_count: int


class RunProgress(NamedTuple):
    row_count: int
    """Read so far, from all sources."""
    bytes_read: int
    total_bytes: int


@dataclass
class RunReport:
    """If there is an `error`, nothing was written."""

    error: RunError | None = None
    metrics: list[NodeMetrics] = field(default_factory=list)
    outputs: list[OutputFile] = field(default_factory=list)
    dead_letter_count: int = 0
    dead_letter_files: list[OutputFile] = field(default_factory=list)
    first_error_per_location: list[RunError] = field(default_factory=list)
    """The first dead letter of each failing location in the pipeline."""
    diagnostics: list[Diagnostic] = field(default_factory=list)
    """The warnings that the data caused, also if the run then failed."""

    @property
    def exit_code(self) -> ExitCode:
        if self.error:
            return self.error.exit_code
        return ExitCode.DEAD_LETTERS if self.dead_letter_count else ExitCode.SUCCESS
