"""Finds comparisons with a string literal that only differs in case or spacing from the values of a preview."""

from collections.abc import Callable, Iterator

import polars as pl

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.fragment import Fragment
from clinker_engine.cxl import tree
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.rules import NEAR_MISS_LITERAL
from clinker_engine.runtime.batch import Batch


def check_near_miss_literals(stage: PlanStage, get_rows: Callable[[Port], Batch | None]) -> Iterator[Diagnostic]:
    """`get_rows` gives the rows of a port, with secrets masked."""
    node = stage.checked_node.node
    qualifiers: list[str | None] = list(node.input) if isinstance(node, CombineNode) else [None]
    for code, program in stage.checked_node.programs.items():
        for column_read, literal in _iter_literal_comparisons(program.statements):
            port = (
                stage.inputs[qualifiers.index(column_read.qualifier)] if column_read.qualifier in qualifiers else None
            )
            rows = port and get_rows(port)
            if rows and rows.has_column(column_read.column.name) and literal.span.text[1:-1] == literal.value:
                yield from _check_literal(
                    code, literal, column_read.column.name, rows.get_column(column_read.column.name)
                )


def _iter_literal_comparisons(
    statements: tuple[tree.Statement, ...],
) -> Iterator[tuple[tree.ColumnRead, tree.CxlLiteral]]:
    """Each `==`, `!=` or `match` arm between a column and a string literal."""
    for statement in tree.flatten_statements(statements):
        for syntax_node in tree.walk_subexpressions(statement):
            operand_pairs = []
            if isinstance(syntax_node, tree.Comparison) and syntax_node.operator in ("==", "!="):
                operand_pairs = [(syntax_node.left, syntax_node.right), (syntax_node.right, syntax_node.left)]
            elif isinstance(syntax_node, tree.Conditional) and syntax_node.subject is not None:
                operand_pairs = [(syntax_node.subject, branch.test) for branch in syntax_node.branches]
            for column_read, literal in operand_pairs:
                if isinstance(column_read, tree.ColumnRead) and isinstance(literal, tree.CxlLiteral):
                    yield column_read, literal


def _check_literal(
    code: Fragment, literal: tree.CxlLiteral, column_name: str, column: pl.Series
) -> Iterator[Diagnostic]:
    text = str(literal.value)
    if column.dtype != pl.String or not text.strip() or (column == text).any():
        return
    distinct_values = column.unique(maintain_order=True)
    normalized_text = _normalize_case_and_spaces(pl.Series([text])).item()
    similar_values = distinct_values.filter(_normalize_case_and_spaces(distinct_values) == normalized_text)
    if len(similar_values):
        similar_value, content_start = similar_values[0], code.get_text_index_at_offset(literal.span.start) + 1
        message = (
            f'No previewed row has `{column_name}` equal to "{text}", but some have "{similar_value}", '
            "which differs only in case or spacing."
        )
        fix = Fix(
            f'Change to "{similar_value}"', (code.create_edit(content_start, content_start + len(text), similar_value),)
        )
        fixes = [fix] if len(similar_values) == 1 and similar_value.isprintable() else []
        yield NEAR_MISS_LITERAL.create_diagnostic(literal.span, message, *fixes)


def _normalize_case_and_spaces(texts: pl.Series) -> pl.Series:
    return texts.str.to_lowercase().str.replace_all(r"\s", "")
