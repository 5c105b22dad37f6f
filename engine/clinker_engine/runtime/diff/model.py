"""The result of a diff, as plain data."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

DEFAULT_EXAMPLE_LIMIT = 5

type CellTextByColumn = dict[str, str | None]
"""The text of each cell, with secrets masked."""


class ColumnChange(NamedTuple):
    name: str
    change: Literal["added", "removed", "retyped", "values"]
    row_count: int
    """The number of rows whose value changed, or for another kind of change, all rows that have the column."""
    type_change_text: str = ""


class RowExample(NamedTuple):
    change: Literal["added", "removed", "changed"]
    row_id: int | None
    """The row's `ROW_ID_COLUMN`: in the base for a removed row, and otherwise in the new version."""
    row_index: int
    """Its index among the rows of that version, which tells apart rows with the same id."""
    source_row_label: str
    """Where the row came from, or an empty string if that is not known."""
    before: CellTextByColumn | None
    after: CellTextByColumn | None
    changed_column_names: list[str]
    """The columns whose value changed."""


@dataclass
class TableDiff:
    """The differences in one sink, or in the dead letters. Rows are compared on the columns that both sides have."""

    node: str
    channel: str | None = None
    added_count: int = 0
    removed_count: int = 0
    changed_count: int = 0
    unchanged_count: int = 0
    column_changes: list[ColumnChange] = field(default_factory=list)
    examples: list[RowExample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Differences other than those of rows and columns, such as another format."""

    @property
    def is_different(self) -> bool:
        return bool(self.added_count or self.removed_count or self.changed_count or self.column_changes or self.notes)


@dataclass
class PipelineDiff:
    sinks: list[TableDiff] = field(default_factory=list)
    dead_letters: list[TableDiff] = field(default_factory=list)
    """One for each channel in which either side has dead letters."""
    notes: list[str] = field(default_factory=list)
    """Differences of a whole run, such as a pipeline that upstream rejects."""

    @property
    def is_different(self) -> bool:
        return bool(self.notes) or any(table_diff.is_different for table_diff in (*self.sinks, *self.dead_letters))

    def extend(self, other: PipelineDiff, channel: str | None) -> None:
        """Adds the results of `other`, which is the diff under `channel`."""
        for table_diff in (*other.sinks, *other.dead_letters):
            table_diff.channel = channel
        self.sinks += other.sinks
        self.dead_letters += other.dead_letters
        self.notes += (f"Channel {channel}: {note}" if channel else note for note in other.notes)


def diff_to_json(diff: PipelineDiff) -> dict[str, object]:
    return {
        "sinks": list(map(_table_to_json, diff.sinks)),
        "deadLetters": list(map(_table_to_json, diff.dead_letters)),
        "notes": diff.notes,
    }


def _table_to_json(table_diff: TableDiff) -> dict[str, object]:
    return {
        "node": table_diff.node,
        "channel": table_diff.channel,
        "added": table_diff.added_count,
        "removed": table_diff.removed_count,
        "changed": table_diff.changed_count,
        "unchanged": table_diff.unchanged_count,
        "columns": [
            {"name": name, "change": change, "rows": row_count}
            for name, change, row_count, _ in table_diff.column_changes
        ],
        "examples": list(map(_example_to_json, table_diff.examples)),
        "notes": table_diff.notes,
    }


def _example_to_json(example: RowExample) -> dict[str, object]:
    return {
        "change": example.change,
        "source": example.source_row_label,
        "before": example.before,
        "after": example.after,
        "columns": example.changed_column_names,
    }
