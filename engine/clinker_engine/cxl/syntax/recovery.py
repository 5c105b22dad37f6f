"""Error recovery: reports each syntax error once, and always produces a tree."""

import re
from collections.abc import Iterator
from itertools import takewhile

from clinker_engine.base.diagnostics import find_closest_name
from clinker_engine.cxl.syntax.grammar import CxlParser
from clinker_engine.cxl.syntax.nodes import CxlSyntaxError, CxlToken, ParsedCxlChunk, SyntaxFix
from clinker_engine.cxl.syntax.token_errors import build_replacement_error, diagnose_token
from clinker_engine.cxl.syntax.tokens import (
    CLOSING_BRACKET_TYPES,
    CLOSING_TYPE_BY_OPENING_BRACKET,
    ERROR_TOKEN_TYPES,
    LITERAL_TOKEN_TYPES,
    OPERAND_END_TOKEN_TYPES,
    get_keywords,
)

# The tokens that are tried, in this order, to complete an unfinished statement, each with its description.
_DESCRIPTION_BY_INSERTABLE_TYPE = {
    "MEMBER": "a name", "ASSIGN": "`=`", "THEN": "`then`", "COLON": "`:`", "IN": "`in`", "RPAR": "`)`", "RSQB": "`]`",
    "RBRACE": "`}`", "ARROW": "`=>`", "MISSING": "a value", "LBRACE": "`{`", "NAME": "a name", "FUNCTION": "a name",
    "DOT": "`.`", "LPAR": "`(`",
}  # fmt: skip
_INSERTABLE_OPERAND_TYPES = ("MEMBER", "MISSING", "NAME")
_SEPARATOR_TEXT_BY_TYPE = {"ASSIGN": " =", "THEN": " then", "COLON": ":", "IN": " in", "COMMA": ",", "ARROW": " =>"}
_OPERAND_START_TYPES = LITERAL_TOKEN_TYPES | {
    "NAME",
    "IT",
    "SCOPE",
    "NOW",
    "FUNCTION",
    "LPAR",
    "LBRACE",
    "IF",
    "MATCH",
    "NOT",
}
_INFIX_TYPES = frozenset({"PLUS", "STAR", "SLASH", "PERCENT", "DOT", "AND", "OR", "COALESCE", "COMPARE", "THEN"})
_COMPARISON_OPERATOR_PATTERN = re.compile(r"[=!]=|[<>]")
_STATEMENT_END_TYPES = ("_NL", "$END")
_LINE_BREAK_MESSAGE = (
    "A line break ends a statement. It is allowed only before `else` and between the items of `[ ]` or `{ }`."
)


def parse_with_recovery(text: str, tokens: list[CxlToken], is_single_expression: bool) -> ParsedCxlChunk:
    return _RecoveringParser(text, tokens, is_single_expression).parse()


class _RecoveringParser:
    def __init__(self, text: str, tokens: list[CxlToken], is_single_expression: bool) -> None:
        self.text = text
        self.pending_tokens = tokens[::-1]
        self.is_single_expression = is_single_expression
        self.parser = CxlParser()
        self.errors: list[CxlSyntaxError] = []
        self.recovery_offset: int | None = None
        self.previous_token = CxlToken("_NL", "", 0, 0)
        self.is_line_start = True
        self.open_brackets: list[CxlToken] = []
        self.is_in_each_header = False
        self.is_in_trace_guard = False
        self.match_opening_braces: list[CxlToken] = []
        self.illegal_line_breaks: list[tuple[CxlToken, CxlToken, CxlToken]] = []  # Underlined, previous, next token.

    def parse(self) -> ParsedCxlChunk:
        while self.pending_tokens:
            if self.is_line_start and not self.open_brackets and not self.is_single_expression:
                self._recover_statement_keyword()
            token = self.pending_tokens.pop()
            if self._is_in_match() and self._recover_match_arm(token):
                continue
            if token.text == "||" and self._is_sql_concatenation():
                self._report_error(build_replacement_error(self.text, token, "CXL joins strings with `+`.", "+"))
                self.pending_tokens.append(_retype_token(token, "PLUS", "+"))
            elif token.type in ERROR_TOKEN_TYPES:
                self._recover_invalid_token(token)
            elif token.type == "_NL" and self.pending_tokens[-1].type in _INFIX_TYPES:
                self.illegal_line_breaks.append((self.pending_tokens[-1], self.previous_token, self.pending_tokens[-1]))
            elif token.type == "NOW" and self._peek_types(2) == ["LPAR", "RPAR"]:
                start, end = self.pending_tokens.pop().start, self.pending_tokens.pop().end
                self._report_error(
                    build_replacement_error(
                        self.text, CxlToken("", "()", start, end), "`now` takes no parentheses.", ""
                    )
                )
                self._feed_token(token)
            elif not self._feed_token(token) and not self._recover_common_error(token):
                self._recover_unexpected_token(token)
        if self.illegal_line_breaks and self.recovery_offset is None:
            self.errors.append(self._build_line_break_error())
        return ParsedCxlChunk(self.parser.statements, tuple(self.errors), self.recovery_offset)

    def _peek_types(self, token_count: int) -> list[str]:
        return [token.type for token in self.pending_tokens[: -token_count - 1 : -1]]

    def _iter_line_token_types(self) -> Iterator[str]:
        """The types of the pending tokens, up to the next line break."""
        token_types = (token.type for token in reversed(self.pending_tokens))
        return takewhile(lambda token_type: token_type not in _STATEMENT_END_TYPES, token_types)

    def _is_in_match(self) -> bool:
        """Whether the innermost open bracket holds the arms of a `match`."""
        return bool(self.open_brackets) and self.open_brackets[-1] in self.match_opening_braces

    def _is_sql_concatenation(self) -> bool:
        """Whether the current `||` has a string operand, in a statement without a comparison."""
        has_string_operand = "STRING" in (self.previous_token.type, *self._peek_types(1))
        return has_string_operand and not _COMPARISON_OPERATOR_PATTERN.search(self.text)

    def _recover_match_arm(self, token: CxlToken) -> bool:
        """Recover from another language's spelling of `=>` or `_` at `token`, and return whether there was one."""
        if token.type == "ELSE" and self._peek_types(1) == ["ARROW"]:
            self._report_error(build_replacement_error(self.text, token, "The last arm of a `match` is `_`.", "_"))
            return self._feed_as_type("WILDCARD", token)
        is_thin_arrow = self.text.startswith("->", token.start)
        if (
            not (is_thin_arrow or token.type in ("ASSIGN", "COLON", "THEN"))
            or ("ARROW" in self._iter_line_token_types() and self._peek_types(1) != ["COMMA"])
            or "ARROW" not in self.parser.get_next_token_types()
            or (token.type == "THEN" and "THEN" in self.parser.get_next_token_types())
        ):
            return False
        if is_thin_arrow:
            token = CxlToken("ARROW", "->", token.start, self.pending_tokens.pop().end)
        replacement = " " * (token.start == self.previous_token.end) + "=>"
        error = build_replacement_error(self.text, token, "An arm is written `pattern => value`.", replacement)
        self._report_error(
            error, is_recovery_reliable=self.pending_tokens[-1].type not in (*_STATEMENT_END_TYPES, "RBRACE", "COMMA")
        )
        return self._feed_as_type("ARROW", token)

    def _feed_token(self, token: CxlToken) -> bool:
        if not self.parser.feed_tokens(token):
            return False
        token_type = token.type
        if (
            token_type == "LBRACE"
            and self.is_in_each_header
            and not self.open_brackets
            and self.previous_token.type in OPERAND_END_TOKEN_TYPES
        ):
            self.is_in_each_header = False
        elif token_type in CLOSING_TYPE_BY_OPENING_BRACKET:
            self.open_brackets.append(token)
            if token_type == "ARMS" or (token_type == "LBRACE" and self.previous_token.type in OPERAND_END_TOKEN_TYPES):
                self.match_opening_braces.append(token)
        elif token_type in CLOSING_BRACKET_TYPES and self.open_brackets:
            self.open_brackets.pop()
        self.is_in_each_header |= token_type == "EACH"
        self.is_in_trace_guard |= token_type == "GUARD"
        self.is_line_start = token_type == "_NL"
        self.previous_token = self.previous_token if self.is_line_start else token
        return True

    def _feed_as_type(self, token_type: str, token: CxlToken) -> bool:
        return self._feed_token(_retype_token(token, token_type, token.text))

    def _insert_first_accepted_token(self, token_types: tuple[str, ...] | dict[str, str]) -> str | None:
        """Insert the first of `token_types` that the parser accepts, and return it."""
        offset = self.previous_token.end
        for token_type in token_types:
            if self.parser.may_accept(token_type) and self._feed_token(CxlToken(token_type, "", offset, offset)):
                return token_type
        return None

    def _report_error(self, error: CxlSyntaxError, *, is_recovery_reliable: bool = True) -> None:
        if self.recovery_offset is not None:
            return
        if not is_recovery_reliable and self.illegal_line_breaks:
            # Joining the lines did not resolve the error, so the earlier line was incomplete.
            error_token = self.illegal_line_breaks[0][0]
            error = CxlSyntaxError(
                error_token.start, error_token.end, f"This line is incomplete at `{error_token.text}`."
            )
        self.errors.append(error)
        if not is_recovery_reliable:
            self.recovery_offset = error.start

    def _recover_invalid_token(self, token: CxlToken) -> None:
        diagnosis = diagnose_token(self.text, token)
        self._report_error(diagnosis.error, is_recovery_reliable=diagnosis.is_recovery_reliable)
        if diagnosis.substitute_token_type == "DOT" and self.pending_tokens[-1].type in ("NAME", "FUNCTION"):
            self.pending_tokens[-1].type = "MEMBER"
        if diagnosis.substitute_token_type:
            text = (
                diagnosis.error.fix.replacement_text.strip()
                if diagnosis.is_recovery_reliable and diagnosis.error.fix
                else token.text
            )
            self.pending_tokens.append(CxlToken(diagnosis.substitute_token_type, text, token.start, token.end))
        elif self.is_line_start and self.pending_tokens[-1].type == "_NL":
            self.pending_tokens.pop()

    def _recover_statement_keyword(self) -> None:
        """Recover `total = 1` and `emti total = 1` as `emit total = 1`."""
        next_types, first_token = self._peek_types(4), self.pending_tokens[-1]
        if next_types[:2] == ["NAME", "ASSIGN"] or next_types == ["SCOPE", "DOT", "MEMBER", "ASSIGN"]:
            fix = SyntaxFix("Add `emit`", first_token.start, first_token.start, "emit ")
            self._report_error(
                CxlSyntaxError(first_token.start, first_token.end, "An assignment begins with `emit` or `let`.", fix)
            )
            self.pending_tokens.append(CxlToken("EMIT", "emit", first_token.start, first_token.start))
        elif next_types[:3] == ["NAME", "NAME", "ASSIGN"]:
            is_let = (
                first_token.text in ("var", "const", "lte")
                or find_closest_name(first_token.text, ("emit", "let")) == "let"
            )
            keyword = "let" if is_let else "emit"
            self._report_error(
                build_replacement_error(
                    self.text,
                    first_token,
                    f"`{first_token.text}` is not a statement keyword. Did you mean `{keyword}`?",
                    keyword,
                )
            )
            self.pending_tokens[-1] = CxlToken(keyword.upper(), keyword, first_token.start, first_token.end)

    def _recover_common_error(self, token: CxlToken) -> bool:
        """Recover from a common error at `token`, and return whether there was one."""
        previous_token = self.previous_token
        if token.type == "_NL" and self._is_next_line_continuation():
            self.illegal_line_breaks.append((previous_token, previous_token, self.pending_tokens[-1]))
        elif (
            token.type == "ASSIGN"
            and previous_token.type in OPERAND_END_TOKEN_TYPES
            and self._feed_token(_retype_token(token, "COMPARE", "=="))
        ):
            self._report_error(build_replacement_error(self.text, token, "Use `==` to compare.", "=="))
        elif token.text in ("==", ":") and previous_token.type == "NAME" and self._feed_as_type("ASSIGN", token):
            self._report_error(
                build_replacement_error(
                    self.text, token, "Use `=` to assign a value.", "=" if token.text == "==" else " ="
                )
            )
        elif token.type == "THEN" and self.is_in_trace_guard and previous_token.type in OPERAND_END_TOKEN_TYPES:
            self._report_error(
                build_replacement_error(self.text, token, "The condition of a `trace` has no `then`.", "")
            )
        elif token.text in get_keywords() and self._expects_name(previous_token) and self._feed_as_type("NAME", token):
            self._report_error(
                CxlSyntaxError(token.start, token.end, f"`{token.text}` is a keyword, and cannot be a name here.")
            )
        else:
            return False
        return True

    def _expects_name(self, previous_token: CxlToken) -> bool:
        return previous_token.type in ("EMIT", "LET", "FOR", "AS", "BY") or self._peek_types(1) == ["COLON"]

    def _is_next_line_continuation(self) -> bool:
        """Whether the next line looks like the rest of this one."""
        next_type = self.pending_tokens[-1].type
        if self._is_in_match() and _is_match_arm(self._iter_line_token_types()):
            return False
        if next_type in CLOSING_BRACKET_TYPES:
            return (
                bool(self.open_brackets)
                and CLOSING_TYPE_BY_OPENING_BRACKET[self.open_brackets[-1].type] == next_type != "RBRACE"
            )
        return next_type == "LBRACE" or next_type == "COMMA" or self.previous_token.type not in OPERAND_END_TOKEN_TYPES

    def _recover_unexpected_token(self, token: CxlToken) -> None:
        closes_bracket = any(
            CLOSING_TYPE_BY_OPENING_BRACKET[bracket.type] == token.type for bracket in reversed(self.open_brackets)
        )
        if token.type in _STATEMENT_END_TYPES or closes_bracket:
            self._recover_unfinished_construct(token)
            return
        previous_token = self.previous_token
        if previous_token.type not in OPERAND_END_TOKEN_TYPES:
            inserted_type = self._insert_first_accepted_token(_INSERTABLE_OPERAND_TYPES)
        else:
            inserted_type = (
                self._insert_first_accepted_token(_SEPARATOR_TEXT_BY_TYPE)
                if token.type in _OPERAND_START_TYPES
                else None
            )
        error = CxlSyntaxError(token.start, token.end, f"Unexpected `{token.text}`.")
        if inserted_type in _SEPARATOR_TEXT_BY_TYPE:
            token_text = _SEPARATOR_TEXT_BY_TYPE[inserted_type]
            fix = SyntaxFix(f"Add `{token_text.strip()}`", previous_token.end, previous_token.end, token_text)
            error = error._replace(message=f"Expected `{token_text.strip()}` before `{token.text}`.", fix=fix)
        elif inserted_type:
            error = error._replace(
                message=f"Expected {_DESCRIPTION_BY_INSERTABLE_TYPE[inserted_type]} before `{token.text}`."
            )
        self._report_error(error, is_recovery_reliable=False)
        if inserted_type:
            self._feed_token(token)

    def _recover_unfinished_construct(self, token: CxlToken) -> None:
        while True:
            previous_token = self.previous_token
            opening_bracket = self.open_brackets[-1] if self.open_brackets else None
            inserted_type = self._insert_first_accepted_token(_DESCRIPTION_BY_INSERTABLE_TYPE)
            if opening_bracket and inserted_type in CLOSING_BRACKET_TYPES:
                token_text = _DESCRIPTION_BY_INSERTABLE_TYPE[inserted_type]
                fix = SyntaxFix(f"Add {token_text}", previous_token.end, previous_token.end, token_text.strip("`"))
                error = CxlSyntaxError(
                    opening_bracket.start, opening_bracket.end, f"This `{opening_bracket.text}` is not closed.", fix
                )
            else:
                expected_description = _DESCRIPTION_BY_INSERTABLE_TYPE[inserted_type] if inserted_type else "more"
                error = CxlSyntaxError(
                    previous_token.start,
                    previous_token.end,
                    f"Expected {expected_description} after `{previous_token.text}`.",
                )
            self._report_error(error, is_recovery_reliable=False)
            if (
                self._feed_token(token)
                or inserted_type is None
                or (token.type not in _STATEMENT_END_TYPES and not self.open_brackets)
            ):
                return

    def _build_line_break_error(self) -> CxlSyntaxError:
        """Build one error for all illegal line breaks. Its fix joins the lines, unless that would delete a comment."""
        error_token = self.illegal_line_breaks[0][0]
        start = offset = self.illegal_line_breaks[0][1].end
        joined_text = ""
        for _, previous_token, next_token in self.illegal_line_breaks:
            if self.text[previous_token.end : next_token.start].strip():
                return CxlSyntaxError(error_token.start, error_token.end, _LINE_BREAK_MESSAGE)
            allows_space_after = previous_token.type not in ("LPAR", "LSQB", "DOT")
            allows_space_before = next_token.type not in ("DOT", "RPAR", "RSQB", "COMMA")
            joined_text += self.text[offset : previous_token.end] + " " * (allows_space_after and allows_space_before)
            offset = next_token.start
        return CxlSyntaxError(
            error_token.start,
            error_token.end,
            _LINE_BREAK_MESSAGE,
            SyntaxFix("Join the lines", start, offset, joined_text),
        )


def _is_match_arm(token_types: Iterator[str]) -> bool:
    """Whether a line with these tokens has `=>` outside parentheses."""
    depth = 0
    for token_type in token_types:
        depth += (token_type == "LPAR") - (token_type == "RPAR")
        if token_type == "ARROW" and not depth:
            return True
    return False


def _retype_token(token: CxlToken, token_type: str, text: str) -> CxlToken:
    return CxlToken(token_type, text, token.start, token.end)
