"""The completion and signature context at a cursor, even in text with syntax errors."""

import re
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.cxl.builtins import (
    AGGREGATE_BY_NAME,
    METHOD_BY_NAME,
    WINDOW_FUNCTION_BY_NAME,
    ArgumentForm,
    BuiltinFunction,
)
from clinker_engine.cxl.checker import imports
from clinker_engine.cxl.checker.member_access import is_window_scope
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.checker.statements import HANDLER_BY_NODE_TYPE, StatementChecker, iter_statements
from clinker_engine.cxl.completion_candidates import (
    CLOSURE_CANDIDATE,
    CompletionCandidate,
    complete_member,
    complete_word,
)
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.modules import check_module
from clinker_engine.cxl.program import CxlProgram, ModuleMember
from clinker_engine.cxl.syntax.nodes import CxlNode, CxlToken
from clinker_engine.cxl.syntax.parser import split_chunks
from clinker_engine.cxl.syntax.tokens import LITERAL_TOKEN_TYPES, scan_tokens
from clinker_engine.cxl.tree import Expression, LocalBinding, flatten_statements, walk_subexpressions
from clinker_engine.cxl.types import ANY

# Inserted at the cursor, so that a partly typed word is never a keyword and an empty position has a token.
_CURSOR_MARKER = "zqcursorqz"
_SCOPE_CHANGING_STATEMENT_TYPES = ("use", "let", "each", "block_end")
_SCOPE_CHANGE_PATTERN = re.compile("use|let|each|[{}]")
"""Matches at least the chunks that have one of `_SCOPE_CHANGING_STATEMENT_TYPES`."""
_SCOPE_PRESERVING_TOKEN_TYPES = LITERAL_TOKEN_TYPES | {
    *("NAME", "SCOPE", "DOT", "MEMBER", "FUNCTION", "LPAR", "RPAR", "COMMA", "ASSIGN", "IF", "THEN", "ELSE"),
    *("COALESCE", "OR", "AND", "NOT", "COMPARE", "PLUS", "MINUS", "STAR", "SLASH", "PERCENT"),
}


class CallAtCursor(NamedTuple):
    callee: BuiltinFunction | ModuleMember
    argument_index: int
    """Zero-based."""

    @property
    def takes_closure(self) -> bool:
        parameters = self.callee.parameters if isinstance(self.callee, BuiltinFunction) else ()
        return any(parameter.form is ArgumentForm.CLOSURE for parameter in parameters)


class CxlCursorContext(NamedTuple):
    prefix: str
    """The part of the word that is before the cursor, with its `$` if it is a scope."""
    candidates: list[CompletionCandidate]
    """The completions for the word, the most likely kinds first. Empty inside a string or a comment."""
    call: CallAtCursor | None = None
    """The innermost call whose parentheses contain the cursor."""
    module_id_parts: tuple[str, ...] | None = None
    """In a `use`, the parts of the module id before this word. The caller completes it from the workspace."""


def analyze_cursor(
    text_before: str, text_after: str, environment: TypeEnvironment, *, is_single_expression: bool = False
) -> CxlCursorContext:
    """`text_before` and `text_after` are the CXL on each side of the cursor."""
    checker = _CursorChecker(
        Fragment.from_file(SourceFile(Path(environment.file), text_before + _CURSOR_MARKER + text_after)),
        environment,
        len(text_before),
    )
    chunk_offset, chunk_text = next(
        (chunk_offset, chunk_text)
        for chunk_offset, chunk_text in reversed(split_chunks(checker.fragment.text))
        if chunk_offset <= len(text_before)
    )
    cursor_offset = len(text_before) - chunk_offset
    tokens = [token for token in scan_tokens(chunk_text) if token.start <= cursor_offset]
    word_token = tokens.pop()
    if word_token.type != "MEMBER" and _is_outside_brackets_of_first_statement(tokens):
        statement = checker.check_up_to(chunk_offset, is_single_expression)
        checker.statement_type = tokens[0].text
    else:
        statement = checker.check_up_to(len(checker.fragment.text), is_single_expression)
    node_path = _find_node_path(statement, cursor_offset) if statement else []
    cursor_context = CxlCursorContext(
        word_token.text[: cursor_offset - word_token.start], [], _find_enclosing_call(checker, node_path, cursor_offset)
    )
    if not (word_token.text.startswith("$") or word_token.text.isidentifier()) or _follows_number(tokens, word_token):
        return cursor_context._replace(prefix="")
    if (
        node_path
        and node_path[0].type == "use"
        and node_path[1:]
        and node_path[1].type != "alias"
        and tokens[-1].type in ("USE", "DOT")
    ):
        module_id_parts = [
            child.text for child in node_path[0].children[1:] if child.end < word_token.start and child.type != "DOT"
        ]
        return cursor_context._replace(module_id_parts=tuple(module_id_parts))
    if word_token.type == "MEMBER":
        return cursor_context._replace(
            candidates=complete_member(checker, node_path[-2])
            if node_path[1:] and node_path[-1].type == "MEMBER"
            else []
        )
    if cursor_context.call and cursor_context.call.takes_closure and tokens[-1].type == "LPAR":
        return cursor_context._replace(candidates=[CLOSURE_CANDIDATE])
    return cursor_context._replace(candidates=complete_word(checker, tokens, word_token, is_single_expression))


def find_expression_at(program: CxlProgram, offset: int) -> Expression | None:
    """Return the innermost expression at `offset` in the file."""
    innermost_expression = None
    for statement in flatten_statements(program.statements):
        if statement.span.contains_offset(offset):
            for expression in walk_subexpressions(statement):
                ends_at_innermost_start = (
                    innermost_expression is not None
                    and expression.span.end == offset
                    and innermost_expression.span.start == offset
                )
                if expression.span.contains_offset(offset) and not ends_at_innermost_start:
                    innermost_expression = expression
    return innermost_expression


class _CursorChecker(CxlChecker):
    """Checks only the statements that determine the scope at the cursor, and ends in that scope."""

    def __init__(self, fragment: Fragment, environment: TypeEnvironment, cursor_offset: int) -> None:
        super().__init__(fragment, environment, HANDLER_BY_NODE_TYPE)
        self._cursor_offset = cursor_offset
        self._scope_at_cursor: tuple[dict[str, LocalBinding], str | None] | None = None

    def check(self, node: CxlNode) -> Expression:
        if node.start <= self._cursor_offset - self.chunk_offset < node.end:
            self._scope_at_cursor = dict(self.locals), self.enclosing_function_name
        return super().check(node)

    def check_up_to(self, end_offset: int, is_single_expression: bool) -> CxlNode | None:
        """Return the statement at the cursor, unless its chunk starts at or after `end_offset`."""
        if self.context is CxlContext.MODULE:
            self.current_module = check_module(self.fragment, self.environment.find_module)
        statement_checker = StatementChecker(self)
        chunks = (
            (offset, text)
            for offset, text in split_chunks(self.fragment.text)
            if offset < end_offset and (offset + len(text) > self._cursor_offset or _SCOPE_CHANGE_PATTERN.search(text))
        )
        for node in iter_statements(self, chunks, is_single_expression=is_single_expression):
            self.is_recovering = False
            if self.chunk_offset + node.end > self._cursor_offset:
                self._check_cursor_statement(statement_checker, node)
                return node if self.chunk_offset + node.start <= self._cursor_offset else None
            if node.type == "use":
                imports.check_use_statement(self, node)
            elif node.type in _SCOPE_CHANGING_STATEMENT_TYPES and not self.current_module:
                statement_checker.check_statement(node)
        return None

    def _check_cursor_statement(self, statement_checker: StatementChecker, node: CxlNode) -> None:
        self._scope_at_cursor = dict(self.locals), None
        self.is_recovering = True
        if parameter_list_node := node.find_child("parameters"):
            for name_node in parameter_list_node.children[1:-1:2]:
                self.bind_local(name_node, ANY)
            self.check(node.children[-1])
        elif node.type != "use":
            statement_checker.check_statement(node)
        self.locals, self.enclosing_function_name = self._scope_at_cursor


def _is_outside_brackets_of_first_statement(preceding_tokens: list[CxlToken]) -> bool:
    """Whether the cursor's chunk cannot affect the scope or enclose the cursor in a call, and so need not be parsed."""
    token_types = [token.type for token in preceding_tokens]
    return (
        token_types[:1] in (["EMIT"], ["LET"], ["FILTER"])
        and (token_types[0] == "FILTER" or token_types[1:3] == ["NAME", "ASSIGN"])
        and _SCOPE_PRESERVING_TOKEN_TYPES.issuperset(token_types[1:])
        and token_types.count("LPAR") == token_types.count("RPAR")
    )


def _find_node_path(statement: CxlNode, cursor_offset: int) -> list[CxlNode]:
    node_path = [statement]
    while enclosing_child := next(
        (child for child in node_path[-1].children if child.start <= cursor_offset < child.end), None
    ):
        node_path.append(enclosing_child)
    return node_path


def _follows_number(tokens: list[CxlToken], word_token: CxlToken) -> bool:
    return bool(tokens) and tokens[-1].end == word_token.start and tokens[-1].type in ("INTEGER", "FLOAT")


def _find_enclosing_call(checker: CxlChecker, node_path: list[CxlNode], cursor_offset: int) -> CallAtCursor | None:
    for node in reversed(node_path):
        argument_list_node = node.find_child("arguments")
        if (
            argument_list_node
            and cursor_offset >= argument_list_node.children[0].end
            and (callee := _resolve_callee(checker, node))
        ):
            return CallAtCursor(
                callee, sum(child.text == "," and child.start < cursor_offset for child in argument_list_node.children)
            )
    return None


def _resolve_callee(checker: CxlChecker, call_node: CxlNode) -> BuiltinFunction | ModuleMember | None:
    if call_node.type == "call":
        return AGGREGATE_BY_NAME.get(call_node.children[0].text)
    receiver, _, name_node = call_node.children[:3]
    if module := checker.module_by_alias.get(receiver.text):
        return module.members.get(name_node.text)
    return (WINDOW_FUNCTION_BY_NAME if is_window_scope(receiver) else METHOD_BY_NAME).get(name_node.text)
