"""Checks statements and `emit each` blocks."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinker_engine.base.diagnostics import Note
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.rules import LIMIT_EXCEEDED
from clinker_engine.base.symbols import Occurrence, Role, Symbol, SymbolKind
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker import branches, columns, functions, imports, literals, member_access, operators
from clinker_engine.cxl.checker.emit_each_differences import report_emit_each_differences
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.checker.upstream_limits import check_block_depth, check_text_size
from clinker_engine.cxl.checker.variables import check_write_target
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.syntax.parser import parse_chunk, split_chunks
from clinker_engine.cxl.tree import (
    MAX_NESTING_DEPTH,
    ColumnRead,
    DistinctStatement,
    EmitEachStatement,
    EmitStatement,
    EmitVariableStatement,
    Expression,
    ExpressionStatement,
    FilterStatement,
    LetStatement,
    LocalBinding,
    LocalRead,
    Statement,
    TraceStatement,
)
from clinker_engine.cxl.types import ANY, UNKNOWN

HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {
    type: handler
    for module in (literals, columns, member_access, operators, branches, functions)
    for type, handler in module.HANDLER_BY_NODE_TYPE.items()
}


def iter_statements(
    checker: CxlChecker, chunks: Iterable[tuple[int, str]] = (), *, is_single_expression: bool = False
) -> Iterator[CxlNode]:
    """Yield each statement, after positioning `checker` at it and reporting its syntax errors.

    `chunks` restricts that to some of the results of `split_chunks`.
    """
    fragment = checker.fragment
    for checker.chunk_offset, text in chunks or split_chunks(fragment.text):
        chunk = parse_chunk(text, is_single_expression)
        checker.is_recovering = False
        for start, end, message, syntax_fix in chunk.errors:
            span = fragment.get_span(checker.chunk_offset + start, checker.chunk_offset + end)
            checker.add_diagnostic(
                rules.SYNTAX_ERROR.create_diagnostic(
                    span, message, *([checker.build_fix(*syntax_fix)] if syntax_fix else [])
                )
            )
        recovery_line_start = (
            len(text) + 1 if chunk.recovery_offset is None else text.rfind("\n", 0, chunk.recovery_offset) + 1
        )
        checker.has_used_error_recovery |= chunk.recovery_offset is not None
        for node in chunk.statements:
            checker.statement_type = node.type
            checker.is_recovering = node.end >= recovery_line_start or node.start == node.end
            yield node
    checker.is_recovering = False


class _OpenBlock(NamedTuple):
    """The top level, or an `emit each` that is still open."""

    statements: list[Statement]
    unread_emits: dict[str, EmitStatement]
    each_statement: EmitEachStatement | None = None
    outer_locals: dict[str, LocalBinding] | None = None


class StatementChecker:
    """Checks the statements of a program in order."""

    def __init__(self, checker: CxlChecker) -> None:
        self.checker = checker
        self.open_blocks = [_OpenBlock([], {})]
        self.emitted_columns: dict[str, Column] = {}
        self.let_statements: list[LetStatement] = []
        self.has_distinct = False

    def check_program_statements(self) -> tuple[Statement, ...]:
        checker = self.checker
        checker.program_id = 0  # A node has one program of statements, whose locals stay equal when it moves.
        self.check_chunks()
        while (each_statement := self.open_blocks[-1].each_statement) is not None:
            if not checker.has_used_error_recovery:
                checker.add_diagnostic(
                    rules.SYNTAX_ERROR.create_diagnostic(each_statement.span, "This block has no closing `}`.")
                )
            self._close_block(each_statement)
        if not checker.has_used_error_recovery and not any(diagnostic.is_error for diagnostic in checker.diagnostics):
            self._report_unused_lets()
            report_emit_each_differences(checker, self.open_blocks[0].statements)
            check_text_size(checker)
        return tuple(self.open_blocks[0].statements)

    def check_chunks(self) -> None:
        for node in iter_statements(self.checker):
            self.check_statement(node)

    def check_statement(self, node: CxlNode) -> None:
        if (statement := _HANDLER_BY_STATEMENT_TYPE[node.type](self, node)) is not None:
            self.open_blocks[-1].statements.append(statement)

    def check_use_statement(self, node: CxlNode) -> None:
        if self.open_blocks[0].statements or self.open_blocks[1:]:
            self.checker.report(rules.SYNTAX_ERROR, node.children[0], "`use` must come before all other statements.")
        imports.check_use_statement(self.checker, node)

    def reject_function_declaration(self, node: CxlNode) -> None:
        message = "A function can be called only from a module. Move it to a `.cxl` file, and import that with `use`."
        self.checker.report(rules.NO_EFFECT, node.children[1], message)

    def check_let(self, node: CxlNode) -> Statement:
        checker = self.checker
        _, name_node, _, value_node = node.children
        checker.has_per_row_read = False
        value = checker.check(value_node)
        outer_locals = self.open_blocks[-1].outer_locals
        loop_carried_local = outer_locals.get(name_node.text) if outer_locals else None
        local = checker.bind_local(name_node, UNKNOWN if checker.is_recovering else value.type, value)
        if checker.has_per_row_read and value.type != UNKNOWN:
            checker.per_row_locals.add(local)
        self.let_statements.append(LetStatement(checker.get_span(node), local, value, loop_carried_local))
        return self.let_statements[-1]

    def check_emit(self, node: CxlNode) -> Statement | None:
        checker = self.checker
        _, name_node, _, value_node = node.children
        name, value = name_node.text, checker.check(value_node)
        if not name or UNSET_VARIABLE_MARKER in name:
            checker.is_incomplete = True
            return ExpressionStatement(checker.get_span(node), value)
        span = checker.get_span(name_node)
        symbol = Symbol(SymbolKind.COLUMN, name, checker.environment.file, checker.environment.node_name)
        checker.occurrences.append(Occurrence(span, symbol, Role.DEFINITION))
        copied_column = value.column if isinstance(value, ColumnRead) else None
        column = Column(
            name, UNKNOWN if checker.is_recovering else value.type, symbol, _copies_multi_value_column(value)
        )
        self.emitted_columns[name] = column
        checker.emit_span_by_column[name] = None if copied_column and copied_column.name == name else span
        checker.emit_offset_and_node_by_column[name] = checker.chunk_offset, node
        emit = EmitStatement(checker.get_span(node), column, value, span)
        unread_emits = self.open_blocks[-1].unread_emits
        if (previous_emit := unread_emits.get(name)) is not None:
            message = f"A later `emit` replaces this `{name}` before anything reads it."
            checker.add_diagnostic(
                rules.OVERWRITTEN_EMIT.create_diagnostic(
                    previous_emit.span, message, notes=(Note(span, "It is replaced here."),), payload=previous_emit
                )
            )
        unread_emits[name] = emit
        return emit

    def check_emit_variable(self, node: CxlNode) -> Statement:
        _, scope_node, _, name_node, _, value_node = node.children
        value, span = self.checker.check(value_node), self.checker.get_span(node)
        written_variable = check_write_target(self.checker, scope_node, name_node, value)
        return (
            EmitVariableStatement(span, written_variable, value)
            if written_variable
            else ExpressionStatement(span, value)
        )

    def open_block(self, node: CxlNode) -> None:
        checker = self.checker
        keyword, each_keyword, name_node, _, array_node, *modifiers, _ = node.children
        self._require_transform_context(CxlNode("each", [keyword, each_keyword]), "emit each")
        for modifier in modifiers:
            if modifier.text != "outer":
                checker.report_unknown_name(rules.SYNTAX_ERROR, modifier, "Expected `{`.", ["outer"])
        if len(self.open_blocks) > MAX_NESTING_DEPTH:
            checker.report(LIMIT_EXCEEDED, each_keyword, f"This CXL nests more than {MAX_NESTING_DEPTH} deep.")
            checker.has_used_error_recovery = True
            return
        check_block_depth(checker, each_keyword, len(self.open_blocks))
        checked_array = literals.check_iterated_array(checker, array_node, accepts_null=bool(modifiers))
        self.open_blocks[-1].unread_emits.clear()
        outer_locals = dict(checker.locals)
        each_statement = EmitEachStatement(
            checker.get_span(node), checker.bind_local(name_node, ANY), checked_array, bool(modifiers), ()
        )
        self.open_blocks.append(_OpenBlock([], {}, each_statement, outer_locals))

    def check_block_end(self, node: CxlNode) -> None:
        if (each_statement := self.open_blocks[-1].each_statement) is not None:
            self._close_block(
                each_statement._replace(
                    span=each_statement.span._replace(relative_end=self.checker.get_span(node).relative_end)
                )
            )
        elif not self.checker.has_used_error_recovery:
            self.checker.report(rules.SYNTAX_ERROR, node, "This `}` has no matching `{`.")

    def _close_block(self, each_statement: EmitEachStatement) -> None:
        block = self.open_blocks.pop()
        self.checker.locals = block.outer_locals or {}
        self.open_blocks[-1].statements.append(each_statement._replace(body=tuple(block.statements)))

    def check_filter(self, node: CxlNode) -> Statement:
        keyword, condition_node = node.children
        self._require_top_level(keyword)
        value = self.checker.check(condition_node)
        branches.require_non_nullable_bool(self.checker, condition_node, value)
        return FilterStatement(self.checker.get_span(node), value)

    def check_distinct(self, node: CxlNode) -> Statement:
        keyword, *by_clause = node.children
        self._require_transform_context(keyword, "distinct")
        self._require_top_level(keyword)
        if self.has_distinct:
            self.checker.report_difference(differences.MULTIPLE_DISTINCT_STATEMENTS, keyword)
        self.has_distinct = True
        return DistinctStatement(self.checker.get_span(node), self.checker.check(by_clause[1]) if by_clause else None)

    def check_trace(self, node: CxlNode) -> Statement:
        level_node, guard_node = node.find_child("LEVEL"), node.find_child("guard")
        condition = self.checker.check(guard_node.children[1]) if guard_node else None
        message = self.checker.check(node.children[-1])
        return TraceStatement(
            self.checker.get_span(node), level_node.text if level_node else "trace", condition, message
        )

    def check_bare_expression(self, node: CxlNode) -> Statement:
        checker = self.checker
        checker.is_incomplete |= checker.is_recovering
        return check_expression_statement(checker, node)

    def _require_transform_context(self, node: CxlNode, keyword_text: str) -> None:
        if self.checker.context not in columns.TRANSFORM_CONTEXTS:
            message = f"`{keyword_text}` is not allowed in {self.checker.context.value}. Move it to a transform."
            self.checker.report(rules.MISPLACED_CXL, node, message)

    def _require_top_level(self, keyword: CxlNode) -> None:
        if self.open_blocks[1:] and not self.checker.has_used_error_recovery:
            message = (
                f"`{keyword.text}` is not allowed inside `emit each`. Filter the array, or move it to the next node."
            )
            self.checker.report(rules.MISPLACED_CXL, keyword, message)

    def _report_unused_lets(self) -> None:
        for let_statement in self.let_statements:
            local = let_statement.local
            if not local.is_read and let_statement.loop_carried_local is None and not local.name.startswith("_"):
                self.checker.add_diagnostic(
                    rules.UNUSED_LET.create_diagnostic(
                        local.span, f"`{local.name}` is never read.", payload=let_statement
                    )
                )


def _copies_multi_value_column(value: Expression) -> bool:
    """Whether `value` is a column declared `multiple`, directly or through `let`s."""
    while isinstance(value, LocalRead) and value.local.value is not None:
        value = value.local.value
    return isinstance(value, ColumnRead) and value.column.multiple


def check_expression_statement(checker: CxlChecker, node: CxlNode) -> ExpressionStatement:
    """Check an expression statement, and warn that its value is discarded."""
    value = checker.check(node.children[0])
    span = checker.get_span(node)
    if value.type != UNKNOWN and not any(diagnostic.is_error for diagnostic in checker.diagnostics):
        checker.add_diagnostic(
            rules.NO_EFFECT.create_diagnostic(
                span, "This expression is a separate statement, and its value is discarded."
            )
        )
    return ExpressionStatement(span, value)


_HANDLER_BY_STATEMENT_TYPE: dict[str, Callable[[StatementChecker, CxlNode], Statement | None]] = {
    "use": StatementChecker.check_use_statement,
    "function": StatementChecker.reject_function_declaration,
    "let": StatementChecker.check_let,
    "emit": StatementChecker.check_emit,
    "emit_variable": StatementChecker.check_emit_variable,
    "each": StatementChecker.open_block,
    "block_end": StatementChecker.check_block_end,
    "filter": StatementChecker.check_filter,
    "distinct": StatementChecker.check_distinct,
    "trace": StatementChecker.check_trace,
    "evaluate": StatementChecker.check_bare_expression,
}
