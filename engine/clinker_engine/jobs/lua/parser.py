"""Validates Lua 5.3 syntax, and collects the free names and the expressions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from clinker_engine.jobs.lua.tokens import EOF_KIND, NAME_KIND, NUMBER_KIND, STRING_KIND, LuaSyntaxError, LuaToken

MAX_NESTING_DEPTH = 100

_UNARY_OPERATORS = frozenset(("not", "-", "#", "~"))
_UNARY_PRECEDENCE = 12
_PRECEDENCE_BY_BINARY_OPERATOR = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(("<", ">", "<=", ">=", "~=", "=="), 3),
    "|": 4,
    "~": 5,
    "&": 6,
    **dict.fromkeys(("<<", ">>"), 7),
    "..": 9,
    **dict.fromkeys(("+", "-"), 10),
    **dict.fromkeys(("*", "/", "//", "%"), 11),
    "^": 14,
}
_RIGHT_ASSOCIATIVE_OPERATORS = frozenset(("..", "^"))
_LITERAL_TOKEN_KINDS = frozenset((NUMBER_KIND, STRING_KIND, "nil", "true", "false", "..."))
_BLOCK_END_KINDS = frozenset((EOF_KIND, "end", "else", "elseif", "until"))
_ARGUMENT_START_KINDS = frozenset(("(", "{", STRING_KIND))
_LUA_SPELLING_BY_FOREIGN_SPELLING = {"!=": "~=", "!": "not ", "=": "==", "AND": "and", "OR": "or"}


class NameUse(Enum):
    READ = "read"
    CALL = "call"
    ASSIGN = "assign"


class FreeName(NamedTuple):
    """A name that is not local, followed by the keys read from it: `user.address.city`."""

    path_tokens: tuple[LuaToken, ...]
    use: NameUse


class ExpressionKind(Enum):
    LITERAL = auto()
    FUNCTION = auto()
    TABLE = auto()
    NAME = auto()
    """A name and the dotted keys that follow it."""
    PARENTHESIZED = auto()
    INDEX = auto()
    """A chain of keys and calls that ends in a key. Its operands are its base, and each key and argument."""
    CALL = auto()
    """Like `INDEX`, but the chain ends in a call."""
    UNARY = auto()
    BINARY = auto()


@dataclass(eq=False, slots=True)
class LuaExpression:
    kind: ExpressionKind
    first_token_index: int
    last_token_index: int
    operands: Sequence[LuaExpression]

    @property
    def operator_token_index(self) -> int:
        """For a unary or a binary operation."""
        return self.operands[-1].first_token_index - 1


class _PendingOperation(NamedTuple):
    """An operation whose right operand is being parsed. It ends at an operator of at most `precedence`."""

    kind: ExpressionKind
    precedence: int
    first_token_index: int
    left_operands: tuple[LuaExpression, ...] = ()


class LuaParser:
    def __init__(self, tokens: list[LuaToken]) -> None:
        self.free_names: list[FreeName] = []
        self.expressions: list[LuaExpression] = []
        """In postorder: each expression follows its operands."""
        self._tokens = tokens
        self._token_index = 0
        self._depth = 0
        self._is_in_loop = False
        self._local_names: list[str] = []
        self._statement_parser_by_keyword: dict[str, Callable[[], object]] = {
            ";": lambda: None,
            "::": lambda: (self._expect_token(NAME_KIND), self._expect_token("::")),
            "goto": lambda: self._expect_token(NAME_KIND),
            "break": self._parse_break,
            "do": self._parse_block_and_end_keyword,
            "while": self._parse_while,
            "repeat": self._parse_repeat,
            "if": self._parse_if,
            "for": self._parse_for,
            "function": self._parse_function,
            "local": self._parse_local,
        }

    def parse(self, *, is_block: bool) -> None:
        if is_block:
            self._parse_block()
        else:
            self._parse_expression()
        if self._token_kind != EOF_KIND:
            raise self._create_syntax_error("a statement" if is_block else "an operator")

    @property
    def _token_kind(self) -> str:
        return self._tokens[self._token_index].kind

    def _accept_token(self, kind: str) -> bool:
        is_match = self._token_kind == kind
        self._token_index += is_match
        return is_match

    def _expect_token(self, kind: str) -> LuaToken:
        if not self._accept_token(kind):
            raise self._create_syntax_error("a name" if kind == NAME_KIND else f"`{kind}`")
        return self._tokens[self._token_index - 1]

    def _create_syntax_error(self, expected_description: str) -> LuaSyntaxError:
        token = self._tokens[self._token_index]
        if token.kind == EOF_KIND:
            last_token = self._tokens[self._token_index - 1]
            return LuaSyntaxError(
                f"Expected {expected_description}" + (f" after `{last_token.text}`." if last_token.text else "."),
                last_token,
            )
        if suggestion := _LUA_SPELLING_BY_FOREIGN_SPELLING.get(token.text):
            return LuaSyntaxError(f"In Lua, write `{suggestion.strip()}` instead of `{token.text}`.", token, suggestion)
        return LuaSyntaxError(f"Expected {expected_description}, but found `{token.text}`.", token)

    @contextmanager
    def _enter_scope(self, *local_names: str, is_in_loop: bool | None = None) -> Iterator[None]:
        if self._depth == MAX_NESTING_DEPTH:
            raise LuaSyntaxError(
                f"Lua code cannot be nested more than {MAX_NESTING_DEPTH} levels deep.",
                self._tokens[self._token_index - 1],
            )
        outer_local_count, was_in_loop = len(self._local_names), self._is_in_loop
        self._local_names += local_names
        self._is_in_loop = self._is_in_loop if is_in_loop is None else is_in_loop
        self._depth += 1
        yield
        self._depth -= 1
        del self._local_names[outer_local_count:]
        self._is_in_loop = was_in_loop

    def _parse_block(self) -> None:
        while self._token_kind not in _BLOCK_END_KINDS:
            if self._accept_token("return"):
                if self._token_kind not in _BLOCK_END_KINDS and self._token_kind != ";":
                    self._parse_expressions()
                self._accept_token(";")
                return
            if parse_statement := self._statement_parser_by_keyword.get(self._token_kind):
                self._token_index += 1
                parse_statement()
            else:
                self._parse_assignment_or_call()

    def _parse_block_and_end_keyword(self, *local_names: str, is_in_loop: bool | None = None) -> None:
        with self._enter_scope(*local_names, is_in_loop=is_in_loop):
            self._parse_block()
        self._expect_token("end")

    def _parse_break(self) -> None:
        if not self._is_in_loop:
            raise LuaSyntaxError("`break` is outside a loop.", self._tokens[self._token_index - 1])

    def _parse_while(self) -> None:
        self._parse_expression()
        self._expect_token("do")
        self._parse_block_and_end_keyword(is_in_loop=True)

    def _parse_repeat(self) -> None:
        with self._enter_scope(is_in_loop=True):
            self._parse_block()
            self._expect_token("until")
            self._parse_expression()

    def _parse_if(self) -> None:
        while True:
            self._parse_expression()
            self._expect_token("then")
            with self._enter_scope():
                self._parse_block()
            if not self._accept_token("elseif"):
                break
        if self._accept_token("else"):
            self._parse_block_and_end_keyword()
        else:
            self._expect_token("end")

    def _parse_for(self) -> None:
        names = self._parse_names()
        if len(names) == 1 and self._accept_token("="):
            self._parse_expression()
            self._expect_token(",")
            self._parse_expression()
            if self._accept_token(","):
                self._parse_expression()
        else:
            self._expect_token("in")
            self._parse_expressions()
        self._expect_token("do")
        self._parse_block_and_end_keyword(*names, is_in_loop=True)

    def _parse_function(self) -> None:
        self._record_name_if_free(self._parse_dotted_name(), NameUse.ASSIGN)
        if self._accept_token(":"):
            self._expect_token(NAME_KIND)
            self._parse_function_body("self")
        else:
            self._parse_function_body()

    def _parse_local(self) -> None:
        if self._accept_token("function"):
            self._local_names.append(self._expect_token(NAME_KIND).text)
            self._parse_function_body()
            return
        names = self._parse_names()
        if self._accept_token("="):
            self._parse_expressions()
        self._local_names += names

    def _parse_function_body(self, *parameter_names: str) -> None:
        self._expect_token("(")
        has_next_parameter = self._token_kind != ")"
        while has_next_parameter and not self._accept_token("..."):
            parameter_names += (self._expect_token(NAME_KIND).text,)
            has_next_parameter = self._accept_token(",")
        self._expect_token(")")
        self._parse_block_and_end_keyword(*parameter_names, is_in_loop=False)

    def _parse_assignment_or_call(self) -> None:
        if self._token_kind not in (NAME_KIND, "("):
            raise self._create_syntax_error("a statement")
        target = self._parse_suffixed_expression(may_be_assignment_target=True)
        if target.kind is ExpressionKind.CALL:
            return
        while target.kind in (ExpressionKind.NAME, ExpressionKind.INDEX) and self._accept_token(","):
            target = self._parse_suffixed_expression(may_be_assignment_target=True)
        if target.kind in (ExpressionKind.CALL, ExpressionKind.PARENTHESIZED):
            description = "A call" if target.kind is ExpressionKind.CALL else "An expression in parentheses"
            raise LuaSyntaxError(f"{description} cannot be assigned to.", self._tokens[target.last_token_index])
        self._expect_token("=")
        self._parse_expressions()

    def _parse_names(self) -> list[str]:
        names = [self._expect_token(NAME_KIND).text]
        while self._accept_token(","):
            names.append(self._expect_token(NAME_KIND).text)
        return names

    def _parse_expressions(self) -> list[LuaExpression]:
        expressions = [self._parse_expression()]
        while self._accept_token(","):
            expressions.append(self._parse_expression())
        return expressions

    def _parse_expression(self) -> LuaExpression:
        """Operators are kept on a stack, so that only brackets and functions recurse."""
        pending_operations: list[_PendingOperation] = []
        with self._enter_scope():
            while True:
                while self._token_kind in _UNARY_OPERATORS:
                    pending_operations.append(
                        _PendingOperation(ExpressionKind.UNARY, _UNARY_PRECEDENCE, self._token_index)
                    )
                    self._token_index += 1
                expression = self._parse_operand()
                precedence = _PRECEDENCE_BY_BINARY_OPERATOR.get(self._token_kind, 0)
                while pending_operations and pending_operations[-1].precedence >= precedence:
                    kind, _, first_index, left_operands = pending_operations.pop()
                    expression = self._record_expression(kind, first_index, (*left_operands, expression))
                if not precedence:
                    return expression
                precedence -= self._token_kind in _RIGHT_ASSOCIATIVE_OPERATORS
                pending_operations.append(
                    _PendingOperation(ExpressionKind.BINARY, precedence, expression.first_token_index, (expression,))
                )
                self._token_index += 1

    def _parse_operand(self) -> LuaExpression:
        first_index = self._token_index
        if self._token_kind in _LITERAL_TOKEN_KINDS:
            self._token_index += 1
            return self._record_expression(ExpressionKind.LITERAL, first_index)
        if self._accept_token("function"):
            self._parse_function_body()
            return self._record_expression(ExpressionKind.FUNCTION, first_index)
        return self._parse_table() if self._token_kind == "{" else self._parse_suffixed_expression()

    def _parse_suffixed_expression(self, *, may_be_assignment_target: bool = False) -> LuaExpression:
        """Parses a name or a parenthesised expression with its keys and calls."""
        first_index = self._token_index
        if self._accept_token("("):
            inner_expression = self._parse_expression()
            self._expect_token(")")
            base = self._record_expression(ExpressionKind.PARENTHESIZED, first_index, (inner_expression,))
        elif self._token_kind == NAME_KIND:
            path = self._parse_dotted_name()
            if self._token_kind in _ARGUMENT_START_KINDS:
                use = NameUse.CALL
            elif may_be_assignment_target and self._token_kind in ("=", ","):
                use = NameUse.ASSIGN
            else:
                use = NameUse.READ
            self._record_name_if_free(path, use)
            base = self._record_expression(ExpressionKind.NAME, first_index)
        else:
            raise self._create_syntax_error("a value")
        kind, operands = None, [base]
        while self._token_kind in _ARGUMENT_START_KINDS or self._token_kind in (".", "[", ":"):
            kind = ExpressionKind.INDEX if self._token_kind in (".", "[") else ExpressionKind.CALL
            operands += self._parse_suffix()
        return self._record_expression(kind, first_index, operands) if kind else base

    def _parse_suffix(self) -> list[LuaExpression]:
        """Parses one key or call, and returns the expressions in its brackets."""
        if self._accept_token("."):
            self._expect_token(NAME_KIND)
            return []
        if self._accept_token("["):
            key = self._parse_expression()
            self._expect_token("]")
            return [key]
        if self._accept_token(":"):
            self._expect_token(NAME_KIND)
        if self._token_kind in ("{", STRING_KIND):
            return [self._parse_operand()]
        self._expect_token("(")
        arguments = [] if self._token_kind == ")" else self._parse_expressions()
        self._expect_token(")")
        return arguments

    def _parse_table(self) -> LuaExpression:
        first_index, operands = self._token_index, []
        self._expect_token("{")
        while self._token_kind != "}":
            if self._accept_token("["):
                operands.append(self._parse_expression())
                self._expect_token("]")
                self._expect_token("=")
            elif self._token_kind == NAME_KIND and self._tokens[self._token_index + 1].kind == "=":
                self._token_index += 2
            operands.append(self._parse_expression())
            if not (self._accept_token(",") or self._accept_token(";")):
                break
        self._expect_token("}")
        return self._record_expression(ExpressionKind.TABLE, first_index, operands)

    def _record_expression(
        self, kind: ExpressionKind, first_token_index: int, operands: Sequence[LuaExpression] = ()
    ) -> LuaExpression:
        """Records the expression that ends at the last consumed token."""
        self.expressions.append(LuaExpression(kind, first_token_index, self._token_index - 1, operands))
        return self.expressions[-1]

    def _parse_dotted_name(self) -> tuple[LuaToken, ...]:
        path = [self._expect_token(NAME_KIND)]
        while self._accept_token("."):
            path.append(self._expect_token(NAME_KIND))
        return tuple(path)

    def _record_name_if_free(self, path: tuple[LuaToken, ...], use: NameUse) -> None:
        if path[0].text not in self._local_names:
            self.free_names.append(FreeName(path, use))
