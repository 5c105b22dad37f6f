"""Warnings for the columns of a two-input combine that upstream reads as null."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.cxl import differences
from clinker_engine.cxl.join_conditions import split_where
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import (
    Closure,
    ColumnRead,
    Expression,
    Statement,
    Subscript,
    flatten_statements,
    get_children,
    walk_subexpressions,
)


class _CombineRead(NamedTuple):
    program: CxlProgram
    expression: ColumnRead
    is_in_closure_or_subscript: bool

    @property
    def qualified_name(self) -> str:
        return f"{self.expression.qualifier}.{self.expression.column.name}"


def check_combine_reads(where_program: CxlProgram | None, body_program: CxlProgram | None) -> Iterator[Diagnostic]:
    """Upstream has a column's value only if `where` or `body` reads it qualified, and not nested, at least once.

    The keys of the join are exempt, and so is a combine of more than two inputs.
    """
    if (
        where_program is None
        or where_program.expression is None
        or len(where_program.environment.schema_by_qualifier) != 2
    ):
        return
    reads = [read for program in (where_program, body_program) if program for read in _find_reads(program)]
    upstream_readable_names = {
        read.qualified_name
        for read in reads
        if not read.is_in_closure_or_subscript and not read.expression.is_unqualified
    }
    join_key_expression_ids = {
        id(subexpression)
        for comparison in _get_join_comparisons(where_program.expression)
        for subexpression in walk_subexpressions(comparison)
    }
    for read in reads:
        if read.qualified_name in upstream_readable_names or id(read.expression) in join_key_expression_ids:
            continue
        if read.is_in_closure_or_subscript:
            yield differences.COMBINE_READ_IN_INDEX_OR_CLOSURE.create_diagnostic(
                read.expression.span, *_build_add_let_fixes(read, body_program)
            )
        else:
            fragment = read.program.fragment
            fragment_offset = fragment.get_text_index_at_offset(read.expression.span.start)
            edit = fragment.create_edit(fragment_offset, fragment_offset, f"{read.expression.qualifier}.")
            fix = Fix(f"Change to `{read.qualified_name}`", (edit,))
            yield differences.UNQUALIFIED_COLUMN.create_diagnostic(read.expression.span, fix)


def _get_join_comparisons(where_condition: Expression) -> list[Expression]:
    equalities, range_comparisons, residual_predicates = split_where(where_condition)
    is_range_join = not equalities and not residual_predicates and len(range_comparisons) <= 2
    return [cross_comparison.comparison for cross_comparison in (range_comparisons if is_range_join else equalities)]


def _find_reads(program: CxlProgram) -> Iterator[_CombineRead]:
    pending_nodes: list[tuple[Expression | Statement | None, bool]] = [
        (statement, False) for statement in flatten_statements(program.statements)
    ]
    while pending_nodes:
        node, is_in_closure_or_subscript = pending_nodes.pop()
        if isinstance(node, ColumnRead):
            yield _CombineRead(program, node, is_in_closure_or_subscript)
        elif node is not None:
            pending_nodes += [
                (child, is_in_closure_or_subscript or isinstance(node, Subscript | Closure))
                for child in get_children(node)
            ]


def _build_add_let_fixes(read: _CombineRead, body_program: CxlProgram | None) -> list[Fix]:
    """The leading underscore exempts the new `let` from `unused-let`."""
    if body_program is None or not body_program.statements:
        return []
    let_text = f"let _{read.qualified_name.replace('.', '_')} = {read.qualified_name}"
    fragment_offset = body_program.fragment.get_text_index_at_offset(body_program.statements[0].span.start)
    return [
        Fix(
            f"Add `{let_text}`", (body_program.fragment.create_edit(fragment_offset, fragment_offset, f"{let_text}\n"),)
        )
    ]
