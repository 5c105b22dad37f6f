"""What a trace asks for, and what it returns. Values are Python values, with secrets masked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.runtime.errors import RunError
lazy from clinker_engine.runtime.cxl.recorder import StatementRecord
lazy from clinker_engine.runtime.values import Value

type Row = Mapping[str, Value]

DEFAULT_ROW_LIMIT = 10
DEFAULT_SOURCE_ROW_LIMIT = 100


class TraceQuery(NamedTuple):
    where: str = ""
    """A CXL condition. Without it and without `row_ids`, every row is selected."""
    node: str | None = None
    """The `node` or `node.port` whose output rows are selected. By default, each source that `where` is valid for."""
    row_limit: int = DEFAULT_ROW_LIMIT
    """The maximum number of selected rows."""
    row_ids: tuple[int, ...] = ()
    """Select only the rows that have one of these as their `ROW_ID_COLUMN`."""
    source_row_limit: int = DEFAULT_SOURCE_ROW_LIMIT
    """The maximum number of source rows that are traced for rows selected at a later node, if above `row_limit`."""


class Outcome(StrEnum):
    READ = "read"
    PASSED = "passed"
    FILTERED = "filtered"
    FAILED = "failed"
    ROUTED = "routed"
    MATCHED = "matched"
    MISSED = "missed"
    GROUPED = "grouped"
    WRITTEN = "written"


class MatchedRow(NamedTuple):
    """The row on the other side of a combine's pair."""

    qualifier: str
    source: str
    row_number: int
    values: Row


@dataclass
class TraceStep:
    stage_name: str
    """The name of the node, or `call.node` inside a composition."""
    outcome: Outcome
    span: Span
    """The statement or condition that decided the outcome, or else the node's name."""
    shown_values: Row = field(default_factory=dict)
    """The row that a source reads or a sink writes. At other nodes, the value of each `let` and `emit`."""
    input_row: Row = field(default_factory=dict)
    output_row: Row | None = None
    statements: list[StatementRecord] = field(default_factory=list)
    branch: str | None = None
    message: str = ""
    matches: list[MatchedRow] = field(default_factory=list)
    group_or_join_key: Row | None = None
    """The group's key, or the join key that had no match."""
    sink_row_number: int | None = None
    """The row's number among all rows of the sink, counted from 1."""
    untraced_row_count: int = 0
    """The number of further rows that this node produced from the same row, and that are not traced."""

    @property
    def line_number(self) -> int:
        """The line of `span`, counted from 1."""
        return self.span.file.get_position(self.span.start).line + 1


class RowTrace(NamedTuple):
    source: str
    row_number: int
    """Counted from 1, across all files of the source."""
    file: str
    file_line_number: int | None
    steps: list[TraceStep]
    """In the order of the plan's stages."""


class TraceResult(NamedTuple):
    row_traces: list[RowTrace]
    error: RunError | None = None
    """The error that would stop a run. The traces end where it occurred."""
    untraced_row_count: int = 0
    """The number of source rows that contributed to the selected rows, but are not traced."""
