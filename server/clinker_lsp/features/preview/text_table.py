"""A preview as plain text, for editors that have no panel."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from clinker_engine.base.diagnostic_text import get_display_width
from clinker_engine.base.text_format import align_cells, escape_to_single_line, truncate_text
from clinker_lsp.features.preview.results import PreviewColumn, PreviewTable

NULL_SYMBOL = "∅"
MAX_CELL_WIDTH = 40
_NUMERIC_TYPES = ("int", "float", "decimal", "numeric", "number")


def format_preview_table(table: PreviewTable) -> str:
    lines = [f"{table['node']}: {table['summary']}" if table["node"] else table["summary"]]
    if diff := table.get("diff"):
        lines.append(f"Compared with {diff['base']}: {diff['summary']}")
    for failure in table["failures"]:
        row_link = failure["diagnostic"]["data_row"]
        lines.append(f"✕ {row_link['label'] + ': ' if row_link else ''}{failure['diagnostic']['message']}")
    if table["columns"]:
        lines += ["", *_format_grid(table["columns"], list(_iter_rows_with_cell_diffs(table)))]
    return "\n".join(escape_to_single_line(line).rstrip() for line in lines)


def _iter_rows_with_cell_diffs(table: PreviewTable) -> Iterator[list[str | None]]:
    """Shows a changed cell as `old → new`."""
    changes = table["diff"]["rows"] if "diff" in table else []
    for cells, change in zip_longest(table["cells"], changes):
        previous_cells = change["previous"] if change else {}
        yield [
            f"{_format_cell(previous_cells[column['name']])} → {_format_cell(cell)}"
            if column["name"] in previous_cells
            else cell
            for column, cell in zip(table["columns"], cells, strict=True)
        ]


def _format_grid(columns: Sequence[PreviewColumn], cell_rows: Sequence[Sequence[str | None]]) -> list[str]:
    column_names = [column["name"] for column in columns]
    type_labels = [column["type"] + (f" ({column['change']})" if column["change"] else "") for column in columns]
    rows = [list(map(_format_cell, row)) for row in (column_names, type_labels, *cell_rows)]
    numeric_flags = [column["type"].rstrip("?") in _NUMERIC_TYPES for column in columns]
    aligned_rows = align_cells(rows, numeric_flags)
    lines = [" │ ".join(row) for row in aligned_rows]
    return [*lines[:2], "─┼─".join("─" * get_display_width(cell) for cell in aligned_rows[0]), *lines[2:]]


def _format_cell(value: str | None) -> str:
    text = NULL_SYMBOL if value is None else escape_to_single_line(value[: MAX_CELL_WIDTH + 1])
    return truncate_text(text, MAX_CELL_WIDTH)
