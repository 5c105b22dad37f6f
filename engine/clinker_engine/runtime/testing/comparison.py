"""Compares actual rows with a test's expected rows, and describes the differences."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.base.text_format import align_cells, escape_to_single_line, format_count, truncate_text
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, get_diagnostic_span
from clinker_engine.runtime import values
from clinker_engine.runtime.testing.matching import Row, RowPair, pair_rows
from clinker_engine.runtime.testing.result import MismatchedRowsText, TestProblem

MAX_PROBLEMS_PER_CHECK = 10
MAX_TABLE_ROWS = 20
MAX_DISPLAYED_VALUE_LENGTH = 60


class RowComparison(NamedTuple):
    node_label: str
    """The node, as messages name it."""
    rows_key_span: Span
    """The key under which the expected rows are listed."""
    expected_yaml_nodes: Sequence[YamlNode]
    """The YAML of each expected row."""
    expected_rows: Sequence[Row]
    actual_rows: Sequence[Row]
    pairs: list[RowPair]
    mask_by_column: Mapping[str, str]
    """For each column that derives from a secret, the text to show instead of its actual values."""

    @property
    def column_names(self) -> list[str]:
        """The columns that the expected rows name, or all columns if they name none."""
        return list(dict.fromkeys([*row for row in self.expected_rows] or [*row for row in self.actual_rows]))

    def format_actual_value(self, row_index: int, column_name: str) -> str:
        return self.mask_by_column.get(column_name) or format_value(self.actual_rows[row_index].get(column_name))


def compare_rows(
    node_label: str,
    rows_key_span: Span,
    expected_yaml_nodes: Sequence[YamlNode],
    expected_rows: Sequence[Row],
    actual_rows: Sequence[Row],
    mask_by_column: Mapping[str, str],
    *,
    is_ordered: bool = False,
) -> RowComparison:
    return RowComparison(
        node_label,
        rows_key_span,
        expected_yaml_nodes,
        expected_rows,
        actual_rows,
        pair_rows(expected_rows, actual_rows, is_ordered=is_ordered),
        mask_by_column,
    )


def describe_mismatches(comparison: RowComparison) -> list[TestProblem]:
    mismatches = [pair for pair in comparison.pairs if not pair.is_match]
    if not mismatches:
        return []
    all_problems = (*_iter_pair_problems(comparison, pair) for pair in mismatches[:MAX_PROBLEMS_PER_CHECK])
    problems = list(islice(all_problems, MAX_PROBLEMS_PER_CHECK))
    if unexpected_count := sum(pair.expected_index is None for pair in mismatches):
        message = f"`{comparison.node_label}` has {format_count(unexpected_count, 'unexpected row')}."
        problems.append(TestProblem(comparison.rows_key_span, message))
    mismatched_rows = MismatchedRowsText(
        _format_side_by_side(comparison, mismatches),
        *_format_as_yaml_sequences(comparison, mismatches[:MAX_TABLE_ROWS]),
    )
    return [*problems[:-1], problems[-1]._replace(mismatched_rows=mismatched_rows)]


def _format_as_yaml_sequences(comparison: RowComparison, pairs: Sequence[RowPair]) -> tuple[str, str]:
    """The expected and the actual rows of `pairs` in YAML's block style, with the columns that were compared."""
    expected_rows, actual_rows = [], []
    for expected_index, actual_index, _ in pairs:
        expected_row = {} if expected_index is None else comparison.expected_rows[expected_index]
        if expected_index is not None:
            expected_rows.append([f"{name}: {format_value(value)}" for name, value in expected_row.items()])
        if actual_index is not None:
            column_names = expected_row or comparison.column_names
            actual_rows.append(
                [f"{name}: {comparison.format_actual_value(actual_index, name)}" for name in column_names]
            )
    expected_text, actual_text = (
        "".join("- " + "\n  ".join(map(escape_to_single_line, cells)) + "\n" for cells in rows)
        for rows in (expected_rows, actual_rows)
    )
    return expected_text, actual_text


def _iter_pair_problems(comparison: RowComparison, pair: RowPair) -> Iterator[TestProblem]:
    if pair.expected_index is None:
        return
    row_yaml = comparison.expected_yaml_nodes[pair.expected_index]
    if pair.actual_index is None:
        yield TestProblem(get_diagnostic_span(row_yaml), f"`{comparison.node_label}` has no such row.")
        return
    for name in pair.different_columns:
        value_yaml = row_yaml.get(name) if isinstance(row_yaml, YamlMapping) else None
        expected_text = format_value(comparison.expected_rows[pair.expected_index][name])
        message = (
            f"Expected {expected_text} in `{name}`, but got {comparison.format_actual_value(pair.actual_index, name)}."
        )
        yield TestProblem(get_diagnostic_span(value_yaml or row_yaml), message)


def _format_side_by_side(comparison: RowComparison, mismatches: Sequence[RowPair]) -> str:
    """Each line starts with `-` for a missing row, `+` for an unexpected row, or `!` for different values."""
    column_names = comparison.column_names
    pairs = comparison.pairs if len(comparison.pairs) <= MAX_TABLE_ROWS else mismatches[:MAX_TABLE_ROWS]
    padding = [""] * (len(column_names) - 1)
    rows = [
        ["", "expected", *padding, "|", "actual", *padding],
        ["", *(column_names or [""]), "|", *(column_names or [""])],
    ]
    for pair in pairs:
        expected_index, actual_index, _ = pair
        expected_row = {} if expected_index is None else comparison.expected_rows[expected_index]
        expected_cells = [format_value(expected_row[name]) if name in expected_row else "" for name in column_names]
        actual_cells = [
            "" if actual_index is None else comparison.format_actual_value(actual_index, name) for name in column_names
        ]
        marker = "+" if expected_index is None else "-" if actual_index is None else "" if pair.is_match else "!"
        rows.append([marker, *(expected_cells or [""]), "|", *(actual_cells or [""])])
    aligned_rows = align_cells([list(map(escape_to_single_line, row)) for row in rows], [False] * len(rows[0]))
    lines = ["  ".join(row).rstrip() for row in aligned_rows]
    if (omitted_count := len(mismatches) - MAX_TABLE_ROWS) > 0:
        lines.append(f"and {format_count(omitted_count, 'more row')}")
    return "\n".join(lines)


def format_value(value: object) -> str:
    """As JSON, so that `"1"` differs from `1`, and null from empty text."""
    column = values.make_constant(value)
    text = (values.to_text if isinstance(value, float) else values.to_json)(column).item() or "null"
    return truncate_text(text, MAX_DISPLAYED_VALUE_LENGTH)


def format_row(row: Row, mask_by_column: Mapping[str, str]) -> str:
    return (
        "{ "
        + ", ".join(f"{name}: {mask_by_column.get(name) or format_value(value)}" for name, value in row.items())
        + " }"
    )
