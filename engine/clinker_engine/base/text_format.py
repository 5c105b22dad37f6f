"""Formats counts and tables as plain text."""

from collections.abc import Sequence

import click

from clinker_engine.base.diagnostic_text import escape_control_characters, get_display_width
from clinker_engine.base.environment import ELLIPSIS


def format_count(count: int, noun: str) -> str:
    """Such as `1 row` or `1,000 rows`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def truncate_text(text: str, max_length: int) -> str:
    """At most `max_length` characters, and an ellipsis if there were more."""
    return text if len(text) <= max_length else text[:max_length] + ELLIPSIS


def escape_to_single_line(text: str) -> str:
    """Escape control characters and line breaks, so that data in `text` cannot start a line of the output."""
    return escape_control_characters(text).replace("\n", "\\n")


def align_cells(rows: Sequence[Sequence[str]], right_alignment_flags: Sequence[bool]) -> list[list[str]]:
    """Pad each cell to the display width of its column. `right_alignment_flags` has a flag for each column."""
    widths = [max(map(get_display_width, column)) for column in zip(*rows, strict=True)]

    def pad_cell(cell: str, width: int, is_right_aligned: bool) -> str:
        padding = " " * (width - get_display_width(cell))
        return padding + cell if is_right_aligned else cell + padding

    return [list(map(pad_cell, row, widths, right_alignment_flags, strict=True)) for row in rows]


def format_table(rows: Sequence[Sequence[str]], left_aligned_column_count: int) -> str:
    """The first row is bold. Columns after the first `left_aligned_column_count` are right-aligned."""
    escaped_rows = [list(map(escape_to_single_line, row)) for row in rows]
    right_alignment_flags = [index >= left_aligned_column_count for index in range(len(rows[0]))]
    header, *lines = ("  ".join(cells).rstrip() for cells in align_cells(escaped_rows, right_alignment_flags))
    return "\n".join([click.style(header, bold=True), *lines])
