"""The merge node."""

from functools import cached_property
from itertools import zip_longest

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.pipeline import rules
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import UNKNOWN_EDGE, EdgeInfo, join_edges
from clinker_engine.pipeline.node import INPUT_NAME_SHAPE, ConsumerNode
from clinker_engine.shapes import ChoiceShape, IntegerShape, ListOf, Record, SpannedString, Struct, key, optional

_MODE_DESCRIPTIONS = {
    "concat": "All rows of the first input, then all rows of the next.",
    "interleave": "In no guaranteed order.",
}


class MergeConfig(Record):
    """The row order of a merge."""

    mode = key(ChoiceShape(_MODE_DESCRIPTIONS), "The order of the inputs' rows.", default="concat")
    interleave_seed = key(IntegerShape(), "Makes an interleaved order the same on each run.", default=None)


class MergeNode(ConsumerNode):
    """Concatenates inputs that have the same columns."""

    inputs = key(
        ListOf(INPUT_NAME_SHAPE, non_empty=True),
        "The nodes or branches to concatenate. They need the same columns, in the same order.",
    )
    config = optional(Struct(MergeConfig), "The row order.")

    @cached_property
    def input_names(self) -> tuple[SpannedString, ...]:
        return self.inputs

    def analyze(self, checked_node: CheckedNode) -> None:
        named_edges = list(zip(self.inputs, checked_node.inputs, strict=True))
        inputs_with_complete_schema = [(name, edge) for name, edge in named_edges if not edge.schema.is_incomplete]
        for name, edge in inputs_with_complete_schema[1:]:
            if error := _check_matching_columns(*inputs_with_complete_schema[0], name, edge):
                checked_node.diagnostics.append(error)
        first_edge = checked_node.input if named_edges else UNKNOWN_EDGE
        for column in first_edge.schema:
            input_symbols = {
                input_column.symbol for _, edge in named_edges if (input_column := edge.schema.get(column.name))
            }
            if len(input_symbols) > 1:
                checked_node.equivalent_symbols[column.symbol] = input_symbols
        if checked_node.diagnostics or len(inputs_with_complete_schema) < len(named_edges) or self.has_syntax_error:
            first_edge = first_edge._replace(schema=Schema(first_edge.schema, is_incomplete=True))
        elif any(column.multiple for column in first_edge.schema):
            first_edge = first_edge._replace(
                schema=Schema(_merge_multiple_flag(column, checked_node.inputs) for column in first_edge.schema)
            )
        merged_edge = join_edges(((name.partition(".")[0], edge) for name, edge in named_edges), first_edge, "merge")
        checked_node.add_output(
            merged_edge._replace(
                emitted_columns=None,
                spans_files_or_sources=len(merged_edge.sources) > 1 or first_edge.spans_files_or_sources,
            )
        )


def _merge_multiple_flag(column: Column, edges: tuple[EdgeInfo, ...]) -> Column:
    """A merged column is `multiple` only if it is so in every input."""
    return column._replace(multiple=all(edge.schema.columns[column.name].multiple for edge in edges))


def _check_matching_columns(
    first_input_name: SpannedString, first_edge: EdgeInfo, input_name: SpannedString, edge: EdgeInfo
) -> Diagnostic | None:
    expected_names, actual_names = list(first_edge.schema.columns), list(edge.schema.columns)
    if expected_names != actual_names:
        if missing_names := [column_name for column_name in expected_names if column_name not in edge.schema]:
            mismatch_description = f"lacks {format_names(missing_names)}, which `{first_input_name}` has"
        elif extra_names := [column_name for column_name in actual_names if column_name not in first_edge.schema]:
            mismatch_description = f"has {format_names(extra_names)}, which `{first_input_name}` lacks"
        else:
            expected_name, actual_name = next(
                name_pair for name_pair in zip_longest(expected_names, actual_names) if name_pair[0] != name_pair[1]
            )
            mismatch_description = f"has `{actual_name}` where `{first_input_name}` has `{expected_name}`"
        return rules.MERGE_COLUMN_MISMATCH.create_diagnostic(
            input_name.span, f"`{input_name}` {mismatch_description}. A merge needs the same columns, in order."
        )
    if first_edge.has_source_keeping_undeclared_columns != edge.has_source_keeping_undeclared_columns:
        input_keeping_undeclared, input_dropping_undeclared = (
            (first_input_name, input_name)
            if first_edge.has_source_keeping_undeclared_columns
            else (input_name, first_input_name)
        )
        message = (
            f"`{input_keeping_undeclared}` keeps undeclared columns and `{input_dropping_undeclared}` does not. "
            "Give their sources the same `on_unmapped` mode."
        )
        return rules.MERGE_UNMAPPED_MODE_MISMATCH.create_diagnostic(input_name.span, message)
    return None
