"""The entry points of the checker. Each returns a program even for text with syntax errors."""

from collections.abc import Iterable

from clinker_engine.base.fragment import Fragment
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker.branches import report_non_bool_condition, require_non_nullable_bool
from clinker_engine.cxl.checker.segments import MIN_LINE_COUNT_FOR_SEGMENTATION, SegmentCache, SegmentedStatementChecker
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.checker.statements import (
    HANDLER_BY_NODE_TYPE,
    StatementChecker,
    check_expression_statement,
    iter_statements,
)
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import Expression, ExpressionStatement, InvalidExpression, Statement
from clinker_engine.cxl.types import UNKNOWN

# Contexts in which upstream evaluates the first expression and ignores any others.
_MULTI_EXPRESSION_CONTEXTS = (CxlContext.CONDITION, CxlContext.COMBINE_WHERE)


def check_program(fragment: Fragment, environment: TypeEnvironment) -> CxlProgram:
    """Check statements, such as the `cxl` of a transform."""
    return _check_statements(StatementChecker(CxlChecker(fragment, environment, HANDLER_BY_NODE_TYPE)))


def check_program_incrementally(
    fragment: Fragment, environment: TypeEnvironment, previous_cache: SegmentCache | None
) -> tuple[CxlProgram, SegmentCache]:
    """Like `check_program`, but reuses parts of the program's previous version, which becomes invalid.

    Recording segments takes time, so a short program has them only while its node is being edited.
    """
    cache = SegmentCache(fragment, {})
    is_edited = previous_cache is not None and previous_cache.fragment is not fragment
    if not is_edited and fragment.text.count("\n") < MIN_LINE_COUNT_FOR_SEGMENTATION:
        return check_program(fragment, environment), cache
    checker = CxlChecker(fragment, environment, HANDLER_BY_NODE_TYPE)
    return _check_statements(SegmentedStatementChecker(checker, previous_cache, cache)), cache


def _check_statements(statement_checker: StatementChecker) -> CxlProgram:
    statements = statement_checker.check_program_statements()
    return _build_program(statement_checker.checker, statements, None, statement_checker.emitted_columns.values())


def check_expression(fragment: Fragment, environment: TypeEnvironment) -> CxlProgram:
    """Check one expression of any type."""
    return _check_single_expression(CxlChecker(fragment, environment, HANDLER_BY_NODE_TYPE), is_condition=False)


def check_condition(fragment: Fragment, environment: TypeEnvironment) -> CxlProgram:
    """Check one expression that must be true or false: E303 in a combine's `where`, else E200."""
    return _check_single_expression(CxlChecker(fragment, environment, HANDLER_BY_NODE_TYPE), is_condition=True)


def _check_single_expression(checker: CxlChecker, *, is_condition: bool) -> CxlProgram:
    expression: Expression | None = None
    for statement in iter_statements(checker, is_single_expression=True):
        node = statement if statement.type == "evaluate" else _reject_statement(checker, statement)
        if node is None:
            continue
        if expression is None:
            expression = _check_root_expression(checker, node.children[0], is_condition)
        elif checker.context in _MULTI_EXPRESSION_CONTEXTS:
            check_expression_statement(checker, node)
        else:
            checker.report(rules.SYNTAX_ERROR, node, "Only one expression is allowed here.")
    if expression is None:
        expression = InvalidExpression(UNKNOWN, checker.fragment.span)
        if not checker.diagnostics and not checker.has_used_error_recovery:
            checker.add_diagnostic(rules.SYNTAX_ERROR.create_diagnostic(expression.span, "Expected an expression."))
    return _build_program(checker, (ExpressionStatement(expression.span, expression),), expression, ())


def _reject_statement(checker: CxlChecker, node: CxlNode) -> CxlNode | None:
    """Report a statement where only an expression is allowed. For a `filter`, return its condition to check instead."""
    keyword = node.children[0]
    message = f"Only an expression is allowed here, not a `{keyword.text}` statement."
    if node.type != "filter":
        hint = " Compute the value in a transform before this node." * (node.type != "block_end")
        checker.report(rules.SYNTAX_ERROR, keyword, message + hint)
        checker.is_incomplete = True
        return None
    condition = node.children[1]
    checker.report(
        rules.SYNTAX_ERROR, keyword, message, checker.build_fix("Remove `filter`", keyword.start, condition.start, "")
    )
    return CxlNode("evaluate", [condition])


def _check_root_expression(checker: CxlChecker, node: CxlNode, is_condition: bool) -> Expression:
    expression = checker.check(node)
    if checker.context is CxlContext.CULL_RULE:  # A cull rule that is not true keeps its group.
        report_non_bool_condition(checker, node, expression)
    elif is_condition:
        is_combine_where = checker.context is CxlContext.COMBINE_WHERE
        require_non_nullable_bool(
            checker, node, expression, rules.WHERE_NOT_BOOL if is_combine_where else rules.TYPE_ERROR
        )
    if (
        "\n" in checker.fragment.text[: checker.chunk_offset + node.start]
        and checker.context is not CxlContext.LABEL_SELECTOR
    ):
        checker.report_difference(differences.LEADING_BLANK_LINE, node)
    return expression


def _build_program(
    checker: CxlChecker,
    statements: tuple[Statement, ...],
    expression: Expression | None,
    emitted_columns: Iterable[Column],
) -> CxlProgram:
    return CxlProgram(
        checker.fragment,
        checker.environment,
        statements,
        expression,
        tuple(emitted_columns),
        checker.is_incomplete,
        tuple(checker.variable_reads),
        tuple(checker.variable_writes),
        tuple(checker.document_reads),
        tuple(checker.window_calls),
        {alias: module for alias, module in checker.module_by_alias.items() if module is not None},
        tuple(checker.diagnostics),
        tuple(checker.occurrences),
    )
