"""Warnings for `emit each` blocks that upstream runs differently."""

from collections.abc import Iterator, Sequence

from clinker_engine.cxl import differences
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.tree import (
    ColumnRead,
    EmitEachStatement,
    EmitStatement,
    LetStatement,
    Statement,
    flatten_statements,
    walk_subexpressions,
)


def report_emit_each_differences(checker: CxlChecker, statements: Sequence[Statement]) -> None:
    block_indexes = [index for index, statement in enumerate(statements) if isinstance(statement, EmitEachStatement)]
    if not block_indexes:
        return
    schema = checker.environment.schema
    always_emitted_names = set.intersection(*_iter_emitted_names_per_block(statements, set()))
    for emit_statement in flatten_statements(statements):
        if isinstance(emit_statement, EmitStatement) and not schema.is_incomplete:
            name = emit_statement.column.name
            if name not in always_emitted_names and name not in schema:
                checker.add_diagnostic(
                    differences.COLUMN_MISSING_FROM_EMIT_EACH.create_diagnostic(emit_statement.name_span)
                )
    for index in block_indexes:
        _, *later_statements = flatten_statements(statements[index:])
        later_expressions = (
            subexpression for statement in later_statements for subexpression in walk_subexpressions(statement)
        )
        read_column_names = {
            expression.column.name for expression in later_expressions if isinstance(expression, ColumnRead)
        }
        for let_statement in flatten_statements(statements[index : index + 1]):
            if (
                isinstance(let_statement, LetStatement)
                and let_statement.local.name in read_column_names
                and let_statement.loop_carried_local is None
            ):
                checker.add_diagnostic(
                    differences.SHADOWING_LET_IN_EMIT_EACH.create_diagnostic(let_statement.local.span)
                )


def _iter_emitted_names_per_block(statements: Sequence[Statement], earlier_names: set[str]) -> Iterator[set[str]]:
    """For each innermost block, the columns that have been emitted when it outputs a row."""
    names, has_blocks = set(earlier_names), False
    for statement in statements:
        if isinstance(statement, EmitStatement):
            names.add(statement.column.name)
        elif isinstance(statement, EmitEachStatement):
            has_blocks = True
            yield from _iter_emitted_names_per_block(statement.body, names)
    if not has_blocks:
        yield names
