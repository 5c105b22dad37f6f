"""Extracts and inlines a `let`, if that changes neither the values nor the set of failing rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from clinker_engine.base.compatibility import NOT_PORTABLE
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.cxl import tree
from clinker_engine.cxl.check import check_program
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import Expression, Statement, flatten_statements, walk_subexpressions
from clinker_engine.cxl.types import UNTYPED_KINDS
from clinker_lsp.features.actions.action import (
    ActionContext,
    ActionKind,
    CodeActionProposal,
    create_edit_action,
    find_unused_name,
)
from clinker_lsp.features.edits.cxl import (
    FragmentSplice,
    apply_splices,
    convert_splices_to_edits,
    create_removal_splice,
    find_expression_path,
    get_decoded_text,
    get_fragment_range,
    get_indentation,
    has_environment_placeholder,
    requires_parentheses,
)
from clinker_lsp.features.references import find_occurrence_at

_LEAF_EXPRESSION_TYPES = (
    tree.CxlLiteral,
    tree.ColumnRead,
    tree.LocalRead,
    tree.VariableRead,
    tree.DocumentFieldRead,
    tree.Now,
)
_NON_HOISTABLE_EXPRESSION_TYPES = (tree.AggregateCall, tree.InvalidExpression)
_FALLIBLE_METHOD_PATTERN = re.compile(r"to_(?!string)\w+|repeat|pad_\w+|add_\w+|format_date|matches|find|capture")
_MEMBER_ACCESS_PATTERN = re.compile(r"\)*\s*\.\s*\w++(?!\s*\()")


def offer_statement_removal(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    statement, program = diagnostic.payload, context.program
    if (
        program
        and isinstance(statement, tree.LetStatement | tree.EmitStatement)
        and not _can_fail(statement.value)
        and _list_added_column_names(program, statement) == _list_added_column_names(program, None)
    ):
        title = f"Remove this `{'let' if isinstance(statement, tree.LetStatement) else 'emit'}`"
        yield create_edit_action(
            title,
            ActionKind.FIX,
            lambda: convert_splices_to_edits(program.fragment, [create_removal_splice(program.fragment, statement)]),
        )


def _list_added_column_names(program: CxlProgram, omitted_statement: Statement | None) -> list[str]:
    """In output order, which the first `emit` of each column decides. A transform overwrites an input in place."""
    environment = program.environment
    names = dict.fromkeys(
        statement.column.name
        for statement in flatten_statements(program.statements)
        if isinstance(statement, tree.EmitStatement)
        and not (omitted_statement and statement.span.start == omitted_statement.span.start)
    )
    is_transform = environment.context in (CxlContext.TRANSFORM, CxlContext.WINDOWED_TRANSFORM)
    return [name for name in names if not (is_transform and name in environment.schema)]


def offer_let_extraction(context: ActionContext) -> Iterator[CodeActionProposal]:
    program = context.program
    statement_and_path = (
        find_expression_path(program, _strip_span_whitespace(context.span))
        if program and _is_let_allowed(program)
        else None
    )
    if not (program and statement_and_path):
        return
    statement, expression_path = statement_and_path
    while expression_path and isinstance(expression_path[-1], (*_LEAF_EXPRESSION_TYPES, tree.Closure)):
        expression_path.pop()
    if (
        not expression_path
        or has_environment_placeholder(statement.span)
        or not _can_be_hoisted(program, statement, expression_path)
    ):
        return
    fragment = program.fragment
    start, end = get_fragment_range(fragment, expression_path[-1].span)
    statement_start = fragment.get_text_index_at_offset(statement.span.start)
    let_name = find_unused_name("value", {*re.findall(r"\w+", fragment.text), *program.environment.schema.columns})
    let_splice = FragmentSplice(
        statement_start,
        statement_start,
        f"let {let_name} = {fragment.text[start:end]}\n{get_indentation(fragment, statement_start)}",
    )
    is_parenthesized = (
        re.search(r"(?<![\w)\]])\(\Z", fragment.text[statement_start:start]) and fragment.text[end : end + 1] == ")"
    )
    read_splice = (
        FragmentSplice(start - 1, end + 1, let_name) if is_parenthesized else FragmentSplice(start, end, let_name)
    )
    if (
        start > statement_start
        and not _MEMBER_ACCESS_PATTERN.match(fragment.text, end)
        and _is_valid_after_splices(context, program, [let_splice, read_splice])
    ):
        yield create_edit_action(
            f"Extract to `let {let_name}`",
            ActionKind.EXTRACT,
            lambda: convert_splices_to_edits(fragment, [let_splice, read_splice]),
        )


def _is_let_allowed(program: CxlProgram) -> bool:
    return program.expression is None and program.environment.context is not CxlContext.MODULE


def _strip_span_whitespace(span: Span) -> Span:
    text = span.text
    start = span.relative_start + len(text) - len(text.lstrip())
    return span._replace(relative_start=start, relative_end=start + len(text.strip()))


def _can_be_hoisted(program: CxlProgram, statement: Statement, expression_path: list[Expression]) -> bool:
    """Whether the last of `expression_path` evaluates the same immediately before `statement`."""
    subexpressions = [expression_path[-1], *walk_subexpressions(expression_path[-1])]
    loop_variables = {
        outer_expression.parameter if isinstance(outer_expression, tree.Closure) else outer_expression.loop_variable
        for outer_expression in _select_loops(expression_path[:-1])
    }
    if any(
        isinstance(node, _NON_HOISTABLE_EXPRESSION_TYPES)
        or (isinstance(node, tree.LocalRead) and node.local in loop_variables)
        for node in subexpressions
    ):
        return False
    if any(isinstance(outer_expression, tree.WindowCall) for outer_expression in expression_path[:-1]):
        return False
    # An aggregate computes its emits once for each group, but a `let` for each row.
    is_in_aggregate = program.environment.context is CxlContext.AGGREGATE
    return not _can_fail(expression_path[-1]) or not (
        is_in_aggregate or _is_conditionally_evaluated(statement, expression_path)
    )


def _select_loops(expression_path: Sequence[Expression]) -> list[tree.Closure | tree.Comprehension]:
    return [
        outer_expression
        for outer_expression in expression_path
        if isinstance(outer_expression, tree.Closure | tree.Comprehension)
    ]


def _is_conditionally_evaluated(statement: Statement, expression_path: list[Expression]) -> bool:
    """Whether the last of `expression_path` is evaluated for only some of the rows that reach `statement`."""
    if (
        isinstance(statement, tree.TraceStatement)
        and statement.guard is not None
        and expression_path[0] is statement.message
    ):
        return True
    short_circuit_types = (tree.Conditional, tree.LogicalOperation, tree.Coalesce, tree.Subscript)
    return bool(_select_loops(expression_path[:-1])) or any(
        isinstance(outer_expression, short_circuit_types)
        and inner_expression is not next(node for node in tree.get_children(outer_expression) if node is not None)
        for outer_expression, inner_expression in pairwise(expression_path)
    )


def _can_fail(expression: Expression) -> bool:
    """Ignores overflow."""
    for node in (expression, *walk_subexpressions(expression)):
        if isinstance(node, tree.Comprehension | tree.ModuleCall | tree.MapLiteral) or node.type.kind in UNTYPED_KINDS:
            return True
        if isinstance(node, tree.MethodCall) and _FALLIBLE_METHOD_PATTERN.fullmatch(node.name):
            return True
        divisors = (
            [step.operand for step in node.steps if step.operator in "/%"] if isinstance(node, tree.Arithmetic) else []
        )
        if not all(isinstance(divisor, tree.CxlLiteral) and divisor.value for divisor in divisors):
            return True
    return False


def offer_let_inlining(context: ActionContext) -> Iterator[CodeActionProposal]:
    program, occurrence = context.program, find_occurrence_at(context.analysis, context.span.start)
    statements = list(flatten_statements(program.statements)) if program and occurrence else []
    matching_lets = [
        statement
        for statement in statements
        if isinstance(statement, tree.LetStatement) and occurrence and statement.local.symbol == occurrence.symbol
    ]
    if not (program and matching_lets):
        return
    let_statement, fragment = matching_lets[0], program.fragment
    let_index = next(index for index, statement in enumerate(statements) if statement is let_statement)
    later_statements = statements[let_index + 1 :]
    local_reads = [
        node
        for statement in later_statements
        for node in walk_subexpressions(statement)
        if isinstance(node, tree.LocalRead) and node.local is let_statement.local
    ]
    if (
        not local_reads
        or has_environment_placeholder(let_statement.span)
        or not _can_be_inlined(program, let_statement, later_statements, local_reads)
    ):
        return
    value_text = get_decoded_text(fragment, let_statement.span).partition("=")[2].strip()
    is_unparenthesized = value_text == get_decoded_text(fragment, let_statement.value.span)
    splices = [create_removal_splice(fragment, let_statement)]
    for read in local_reads:
        needs_parentheses = is_unparenthesized and requires_parentheses(
            let_statement.value, find_expression_path(program, read.span)
        )
        splices.append(
            FragmentSplice(
                *get_fragment_range(fragment, read.span), f"({value_text})" if needs_parentheses else value_text
            )
        )
    has_member_access = any(_MEMBER_ACCESS_PATTERN.match(fragment.text, splice.end) for splice in splices[1:])
    if not has_member_access and _is_valid_after_splices(context, program, splices):
        yield create_edit_action(
            f"Inline `{let_statement.local.name}`",
            ActionKind.INLINE,
            lambda: convert_splices_to_edits(fragment, splices),
        )


def _can_be_inlined(
    program: CxlProgram,
    let_statement: tree.LetStatement,
    later_statements: list[Statement],
    local_reads: list[tree.LocalRead],
) -> bool:
    if let_statement.loop_carried_local or any(
        isinstance(statement, tree.LetStatement) and statement.loop_carried_local is let_statement.local
        for statement in later_statements
    ):
        return False
    intervening_statements = [
        statement for statement in later_statements if statement.span.start < local_reads[-1].span.start
    ]
    subexpressions = list(walk_subexpressions(let_statement))
    read_names = {node.column.name for node in subexpressions if isinstance(node, tree.ColumnRead)}
    read_names |= {node.local.name for node in subexpressions if isinstance(node, tree.LocalRead)}
    rebound_locals = [
        statement.local
        for statement in intervening_statements
        if isinstance(statement, tree.LetStatement | tree.EmitEachStatement)
    ]
    rebound_locals += (
        statement.local
        for statement in later_statements
        if isinstance(statement, tree.LetStatement) and statement.loop_carried_local
    )
    rebound_locals += (
        loop.parameter if isinstance(loop, tree.Closure) else loop.loop_variable
        for read in local_reads
        for loop in _select_loops((find_expression_path(program, read.span) or (let_statement, []))[1])
    )
    is_volatile = any(
        isinstance(node, tree.Now | tree.WindowCall | tree.ModuleCall | tree.VariableRead) for node in subexpressions
    )
    if any(local.name in read_names for local in rebound_locals) or (is_volatile and program.variable_writes):
        return False
    first_read_path = find_expression_path(program, local_reads[0].span)
    return not _can_fail(let_statement.value) or (
        first_read_path is not None
        and all(
            isinstance(statement, tree.LetStatement | tree.EmitStatement)
            for statement in intervening_statements
            if statement.span.start < first_read_path[0].span.start
        )
        and not _is_conditionally_evaluated(*first_read_path)
    )


def _is_valid_after_splices(context: ActionContext, program: CxlProgram, splices: list[FragmentSplice]) -> bool:
    """Whether the edited program has no errors and, if portability is checked, no new `not-portable` warning."""
    path, text = context.span.path, apply_splices(program.fragment.text, splices)
    changed_program = check_program(Fragment.from_file(SourceFile(path, text)), program.environment)
    new_differences = _collect_upstream_differences(changed_program) - _collect_upstream_differences(program)
    if context.project.get_options(path).checks_portability and new_differences:
        return False
    return not any(diagnostic.is_error for diagnostic in (*program.diagnostics, *changed_program.diagnostics))


def _collect_upstream_differences(program: CxlProgram) -> set[object]:
    return {diagnostic.payload for diagnostic in program.diagnostics if diagnostic.rule is NOT_PORTABLE}
