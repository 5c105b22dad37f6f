"""Formats a diff as text for a terminal, or as Markdown for a pull request."""

import re
from collections.abc import Callable, Iterator

import click

from clinker_engine.base.text_format import escape_to_single_line, format_count, format_table, truncate_text
from clinker_engine.runtime.diff.model import ColumnChange, PipelineDiff, RowExample, TableDiff

_MAX_CELL_CHARACTERS = 60
_MAX_CONTEXT_COLUMNS = 6
_COUNT_HEADINGS = ("added", "removed", "changed", "unchanged")
_SIGN_BY_CHANGE = {"added": "+", "removed": "-", "changed": "~"}
_COLOR_BY_CHANGE = {"added": "green", "removed": "red", "changed": "yellow"}

type _QuoteFunction = Callable[[str], str]


def format_text(diff: PipelineDiff) -> str:
    blocks = ["\n".join(map(escape_to_single_line, note.split("\n"))) for note in diff.notes]
    for table_diff in _get_different_tables(diff):
        lines = [
            *map(escape_to_single_line, table_diff.notes),
            *(
                _describe_column_change(column_change, escape_to_single_line)
                for column_change in table_diff.column_changes
            ),
        ]
        lines += (
            click.style(
                f"{_SIGN_BY_CHANGE[example.change]} {_describe_example(example, escape_to_single_line)}",
                _COLOR_BY_CHANGE[example.change],
            )
            for example in table_diff.examples
        )
        lines += _describe_omitted_rows(table_diff)
        blocks.append("\n  ".join([click.style(escape_to_single_line(_get_label(table_diff)), bold=True), *lines]))
    if table_diffs := [*diff.sinks, *diff.dead_letters]:
        table_rows = [(_get_label(table_diff), *_format_counts(table_diff)) for table_diff in table_diffs]
        blocks.append(format_table([("sink", *_COUNT_HEADINGS), *table_rows], left_aligned_column_count=1))
    return "\n\n".join([*blocks, _describe_result(diff)])


def format_markdown(diff: PipelineDiff) -> str:
    blocks = [
        f"**{_describe_result(diff)}**",
        *("\\\n".join(map(_quote_markdown, note.split("\n"))) for note in diff.notes),
    ]
    if table_diffs := [*diff.sinks, *diff.dead_letters]:
        table_rows = [
            ("Sink", *map(str.title, _COUNT_HEADINGS)),
            ("---", *["---:"] * len(_COUNT_HEADINGS)),
            *(
                (_quote_markdown(_get_label(table_diff)).replace("|", "\\|"), *_format_counts(table_diff))
                for table_diff in table_diffs
            ),
        ]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in table_rows))
    for table_diff in _get_different_tables(diff):
        lines = [
            *map(_quote_markdown, table_diff.notes),
            *(_describe_column_change(column_change, _quote_markdown) for column_change in table_diff.column_changes),
        ]
        lines += (
            f"{example.change.title()}: {_describe_example(example, _quote_markdown)}"
            for example in table_diff.examples
        )
        lines += _describe_omitted_rows(table_diff)
        blocks += (f"### {_quote_markdown(_get_label(table_diff))}", "\n".join(f"- {line}" for line in lines))
    return "\n\n".join(blocks)


def _get_different_tables(diff: PipelineDiff) -> list[TableDiff]:
    return [table_diff for table_diff in (*diff.sinks, *diff.dead_letters) if table_diff.is_different]


def _describe_result(diff: PipelineDiff) -> str:
    return "The outputs differ." if diff.is_different else "The outputs are the same."


def _get_label(table_diff: TableDiff) -> str:
    return f"{table_diff.node} ({table_diff.channel})" if table_diff.channel else table_diff.node


def _format_counts(table_diff: TableDiff) -> Iterator[str]:
    return (
        f"{count:,}"
        for count in (
            table_diff.added_count,
            table_diff.removed_count,
            table_diff.changed_count,
            table_diff.unchanged_count,
        )
    )


def _describe_column_change(column_change: ColumnChange, quote: _QuoteFunction) -> str:
    if column_change.change == "values":
        return f"Column {quote(column_change.name)} changes in {format_count(column_change.row_count, 'row')}."
    detail_suffix = f": {column_change.type_change_text}" if column_change.type_change_text else ""
    return f"Column {quote(column_change.name)} is {column_change.change}{detail_suffix}."


def _describe_example(example: RowExample, quote: _QuoteFunction) -> str:
    """The changed cells, then the first other cells to identify the row by."""

    def format_cell(text: str | None) -> str:
        if text is None:
            return "null"
        return quote(truncate_text(text, _MAX_CELL_CHARACTERS) or '""')

    base_row, row = example.before or {}, example.after or example.before or {}
    changed_cells = [
        f"{quote(name)}: {format_cell(base_row.get(name))} -> {format_cell(row.get(name))}"
        for name in example.changed_column_names
    ]
    other_names = [name for name in row if name not in example.changed_column_names]
    context_cells = [f"{quote(name)}: {format_cell(row[name])}" for name in other_names[:_MAX_CONTEXT_COLUMNS]]
    context_cells += ["…"] * (len(other_names) > _MAX_CONTEXT_COLUMNS)
    source_suffix = f" ({quote(example.source_row_label)})" if example.source_row_label else ""
    return " | ".join(filter(None, (", ".join(changed_cells), ", ".join(context_cells)))) + source_suffix


def _describe_omitted_rows(table_diff: TableDiff) -> list[str]:
    omitted_count = (
        table_diff.added_count + table_diff.removed_count + table_diff.changed_count - len(table_diff.examples)
    )
    return [f"… and {format_count(omitted_count, 'more row')}"] if omitted_count else []


def _quote_markdown(text: str) -> str:
    """A code span, in which `text` cannot become a link, a mention or HTML."""
    code_fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " * ("`" in text or not text)
    return f"{code_fence}{padding}{escape_to_single_line(text)}{padding}{code_fence}"
