"""The sort keys of sources, sinks, windows, reshapes and culls."""

import json
import re
from collections.abc import Iterator, Sequence

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlNode, YamlScalar
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE, SingleInputNode
from clinker_engine.shapes import ChoiceShape, Record, SpannedString, key

NULL_ORDERS = {
    "first": "Before all values.",
    "last": "After all values.",
    "drop": "Omit rows in which the column is null.",
}


class SortField(Record):
    """One column to sort by."""

    field = key(COLUMN_NAME_SHAPE, "The column.")
    order = key(ChoiceShape({"asc": "Smallest first.", "desc": "Largest first."}), "The direction.", default="asc")
    null_order = key(ChoiceShape(NULL_ORDERS), "Where rows with a null are placed.", default=None)


class _GroupNullOrderShape(ChoiceShape):
    """Reads `drop` without offering it. `check_null_orders` reports it, because its fix needs the whole node."""

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        return (
            SpannedString.from_scalar(node)
            if isinstance(node, YamlScalar) and node.text == "drop"
            else super().read(node, diagnostics, diagnostic_span)
        )


class GroupSortField(SortField):
    """One column to sort a group or a partition by."""

    null_order = key(
        _GroupNullOrderShape({position: NULL_ORDERS[position] for position in ("first", "last")}),
        "Where rows with a null are placed. The default is `last`, in both directions.",
        default=None,
    )


def check_null_orders(node: SingleInputNode, sort_fields: Sequence[SortField]) -> Iterator[Diagnostic]:
    """Report each `null_order: drop` among the sort keys of a node that is not a sink."""
    drop_field_by_span = {field.null_order.span: field for field in sort_fields if field.null_order == "drop"}
    for span, field in drop_field_by_span.items():
        message = (
            "`null_order: drop` is valid only in a sink's `sort_order`. To remove these rows, add a transform with "
            f"`filter not {field.field}.is_null()` before this node."
        )
        yield rules.NULL_ORDER_DROP_OUTSIDE_SINK.create_diagnostic(
            span, message, *_build_null_filter_fix(node, drop_field_by_span)
        )


def _build_null_filter_fix(node: SingleInputNode, drop_field_by_span: dict[Span, SortField]) -> Iterator[Fix]:
    """Insert the filter as a list item before `node`. There is no fix if `nodes` is a flow sequence."""
    region, relative_start, _ = node_span = node.yaml.span
    text = node_span.file.text
    item_prefix = text[text.rfind("\n", 0, node_span.start) + 1 : node_span.start]
    column_names = [field.field for field in drop_field_by_span.values()]
    if not re.fullmatch(r" *- +", item_prefix) or not all(
        name.isidentifier() and name.isascii() for name in column_names
    ):
        return
    name = f"{node.name}_non_null"
    condition = " and ".join(f"not {column_name}.is_null()" for column_name in column_names)
    lines = [
        "type: transform",
        f"name: {name if name.isidentifier() else json.dumps(name)}",
        f"input: {node.input.scalar.span.text}",
        "config:",
        f"  cxl: filter {condition}",
    ]
    newline = node_span.file.newline
    item_text = (newline + " " * len(item_prefix)).join(lines) + newline + item_prefix
    edits = [
        Edit(Span(region, relative_start, relative_start), item_text),
        node.input.create_replacement(name),
        *(Edit(span, "last") for span in drop_field_by_span),
    ]
    yield Fix("Filter out the null rows in a new transform", tuple(edits))
