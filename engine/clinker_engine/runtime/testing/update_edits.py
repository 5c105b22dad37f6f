"""The edits of `clinker test --update`. Rows and cells that already agree keep their text and comments."""

import math
import re
from collections.abc import Iterator
from datetime import date
from decimal import Decimal

from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue, add_items, format_yaml_value, set_nested_key
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence
from clinker_engine.jobs.edits import get_item_lines_span
from clinker_engine.runtime import values
from clinker_engine.runtime.testing.comparison import RowComparison
from clinker_engine.runtime.testing.matching import RowPair

_ANCHOR_OR_ALIAS_PATTERN = re.compile(r"(?:^|[:,\[-]\s*)[&*][\w.-]+(?:[\s,}\]]|$)", re.MULTILINE)


def to_yaml_value(value: object) -> YamlValue:
    """`value` as a test file spells it. Dates become text, which is read back as the column's type."""
    match value:
        case None | bool() | int() | str() | Decimal():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case date():
            return value.isoformat()
        case list() | tuple():
            return list(map(to_yaml_value, value))
        case dict():
            return FlowMapping({name: to_yaml_value(item) for name, item in value.items()})
    return str(values.to_text(values.make_constant(value), "T").item())


def create_row_edits(expectation_yaml: YamlMapping, comparison: RowComparison) -> list[Edit]:
    """No edits if the rows have an anchor or an alias, which other tests may share, or if a secret would be written."""
    rows_key, rows_node = expectation_yaml.entries["rows"]
    mismatches = [pair for pair in comparison.pairs if not pair.is_match]
    rows_entry_text = rows_key.span.file.text[rows_key.span.start : max(rows_key.span.end, rows_node.span.end)]
    has_anchor_or_alias = rows_node.span.start < rows_key.span.start or _ANCHOR_OR_ALIAS_PATTERN.search(rows_entry_text)
    if (
        not mismatches
        or has_anchor_or_alias
        or any(comparison.mask_by_column.keys() & pair.different_columns for pair in mismatches)
    ):
        return []
    replacement_rows = [
        _build_actual_row_yaml(comparison, pair) for pair in comparison.pairs if pair.actual_index is not None
    ]
    adds_or_removes_rows = any(None in (pair.expected_index, pair.actual_index) for pair in mismatches)
    if not isinstance(rows_node, YamlSequence) or (
        adds_or_removes_rows and (rows_node.is_flow or not replacement_rows)
    ):
        return [set_nested_key(expectation_yaml, ["rows"], replacement_rows)]
    edits = [*_iter_item_edits(comparison, pair) for pair in mismatches]
    if added_rows := [_build_actual_row_yaml(comparison, pair) for pair in mismatches if pair.expected_index is None]:
        edits.append(add_items(rows_node, added_rows))
    return edits


def _build_actual_row_yaml(comparison: RowComparison, pair: RowPair) -> YamlValue:
    assert pair.actual_index is not None
    column_names = (
        comparison.column_names if pair.expected_index is None else comparison.expected_rows[pair.expected_index]
    )
    row = comparison.actual_rows[pair.actual_index]
    return FlowMapping(
        {name: to_yaml_value(row.get(name)) for name in column_names if name not in comparison.mask_by_column}
    )


def _iter_item_edits(comparison: RowComparison, pair: RowPair) -> Iterator[Edit]:
    if pair.expected_index is None:
        return
    node = comparison.expected_yaml_nodes[pair.expected_index]
    if pair.actual_index is None:
        yield _create_deletion_edit(node)
    elif isinstance(node, YamlMapping):
        for name in pair.different_columns:
            yield _create_value_edit(node, name, to_yaml_value(comparison.actual_rows[pair.actual_index].get(name)))
    else:
        yield Edit(node.span, _format_inline(_build_actual_row_yaml(comparison, pair), node.span))


def _create_deletion_edit(node: YamlNode) -> Edit:
    item_span = get_item_lines_span(node)
    newline_length = 2 if item_span.file.text.endswith("\r\n", 0, item_span.start) else 1
    return Edit(Span.from_offsets(item_span.file, item_span.start - newline_length, item_span.end), "")


def _create_value_edit(row: YamlMapping, name: str, value: YamlValue) -> Edit:
    node = row.entries[name].value
    if isinstance(node, YamlScalar) and node.diagnostic_span and node.style not in ("|", ">"):
        return Edit(node.span, _format_inline(value, node.span))
    return set_nested_key(row, [name], value)


def _format_inline(value: YamlValue, span: Span) -> str:
    return format_yaml_value([value], span.file, is_flow=True)[1:-1]
