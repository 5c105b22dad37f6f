"""Parsed Lua code, and the fields and functions that its names refer to."""

from collections.abc import Container, Iterator
from itertools import permutations
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.span import Span
from clinker_engine.jobs.effects import FieldEffect, ReadEffect, UnknownFieldsEffect, WriteEffect
from clinker_engine.jobs.lua.library import (
    EVENT_GLOBAL_NAME,
    LUA_HELPERS,
    MEMBERS_BY_LIBRARY,
    RESERVED_GLOBAL_NAMES,
    STANDARD_FUNCTIONS,
)
from clinker_engine.jobs.lua.parser import ExpressionKind, FreeName, LuaExpression, LuaParser, NameUse
from clinker_engine.jobs.lua.tokens import NUMBER_KIND, LuaSyntaxError, LuaToken, tokenize
from clinker_engine.jobs.rules import LUA_SYNTAX, UNKNOWN_NAME_IN_JOB

_COMPARISON_OPERATORS = frozenset(("<", "<=", ">", ">=", "==", "~="))


class LuaCode(NamedTuple):
    fragment: Fragment
    is_block: bool = False
    tokens: tuple[LuaToken, ...] = ()
    free_names: tuple[FreeName, ...] = ()
    expressions: tuple[LuaExpression, ...] = ()
    """In postorder."""

    @property
    def reads_whole_event(self) -> bool:
        """Whether the code can access fields that it does not name."""
        return any(name.path_tokens[0].text in (EVENT_GLOBAL_NAME, "_ENV") for name in self.free_names)

    @property
    def span(self) -> Span:
        return self.fragment.get_span(0, len(self.fragment.text.rstrip()))

    @property
    def assigned_names(self) -> set[str]:
        return {name.path_tokens[0].text for name in self.free_names if name.use is NameUse.ASSIGN}

    def get_tokens(self, expression: LuaExpression) -> tuple[LuaToken, ...]:
        return self.tokens[expression.first_token_index : expression.last_token_index + 1]

    def get_operator(self, operation: LuaExpression) -> str:
        return self.tokens[operation.operator_token_index].kind

    def get_effects(self) -> Iterator[FieldEffect]:
        """Writes come first, because in a loop or a function a read can execute after a write that is below it."""
        field_references = [
            free_name
            for free_name in self.free_names
            if not is_built_in(free_name) and free_name.use is not NameUse.CALL
        ]
        operator_by_path = self._find_number_comparison_operators()
        for free_name in sorted(field_references, key=lambda free_name: free_name.use is NameUse.READ):
            path_tokens = (
                free_name.path_tokens[1:]
                if free_name.path_tokens[0].text == EVENT_GLOBAL_NAME
                else free_name.path_tokens
            )
            if not path_tokens:
                yield from [UnknownFieldsEffect()] if self.is_block else []
                continue
            field_name = ".".join(token.text for token in path_tokens)
            span = self.fragment.get_span(path_tokens[0].start, path_tokens[-1].end)
            if free_name.use is NameUse.ASSIGN:
                yield WriteEffect(field_name, span)
            else:
                operator = operator_by_path.get(free_name.path_tokens)
                yield ReadEffect(field_name, span, number_comparison_operator=operator)

    def _find_number_comparison_operators(self) -> dict[tuple[LuaToken, ...], str]:
        """By the tokens of each name that is compared with a number literal, the operator of the comparison."""
        return {
            self.get_tokens(operand): self.get_operator(expression)
            for expression in self.expressions
            if expression.kind is ExpressionKind.BINARY and self.get_operator(expression) in _COMPARISON_OPERATORS
            for operand, other_operand in permutations(expression.operands)
            if operand.kind is ExpressionKind.NAME
            and other_operand.kind is ExpressionKind.LITERAL
            and self.tokens[other_operand.first_token_index].kind == NUMBER_KIND
        }

    def check_function_calls(self, external_global_names: Container[str]) -> Iterator[Diagnostic]:
        """Reports calls of functions that are not built in, defined by this code or in `external_global_names`."""
        for free_name in self.free_names:
            root_name, last_token = free_name.path_tokens[0].text, free_name.path_tokens[-1]
            if (
                free_name.use is not NameUse.CALL
                or is_built_in(free_name)
                or root_name in external_global_names
                or root_name in self.assigned_names
            ):
                continue
            function_name = ".".join(token.text for token in free_name.path_tokens)
            known_names = (
                MEMBERS_BY_LIBRARY.get(root_name, ())
                if len(free_name.path_tokens) > 1
                else (*LUA_HELPERS, *STANDARD_FUNCTIONS)
            )
            span = self.fragment.get_span(
                last_token.start if known_names else free_name.path_tokens[0].start, last_token.end
            )
            yield UNKNOWN_NAME_IN_JOB.diagnose_unknown_name(
                span, f"Unknown Lua function `{function_name}`.", last_token.text, known_names
            )


def is_built_in(free_name: FreeName) -> bool:
    root_name = free_name.path_tokens[0].text
    if len(free_name.path_tokens) > 1:
        return free_name.path_tokens[1].text in MEMBERS_BY_LIBRARY.get(root_name, ())
    return root_name in RESERVED_GLOBAL_NAMES or (
        free_name.use is NameUse.CALL and (root_name in LUA_HELPERS or root_name in STANDARD_FUNCTIONS)
    )


def parse_lua(fragment: Fragment, diagnostics: list[Diagnostic], *, is_block: bool) -> LuaCode | None:
    try:
        tokens = tokenize(fragment.text)
        parser = LuaParser(tokens)
        parser.parse(is_block=is_block)
    except LuaSyntaxError as error:
        start, end, suggestion = error.token.start, error.token.end, error.replacement
        fixes = (
            [Fix(f"Change to `{suggestion.strip()}`", (fragment.create_edit(start, end, suggestion),))]
            if suggestion
            else []
        )
        diagnostics.append(
            LUA_SYNTAX.create_diagnostic(fragment.get_span(start, end) if end else fragment.span, str(error), *fixes)
        )
        return None
    return LuaCode(fragment, is_block, tuple(tokens), tuple(parser.free_names), tuple(parser.expressions))
