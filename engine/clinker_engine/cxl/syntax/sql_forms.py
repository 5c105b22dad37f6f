"""Recognizes SQL expressions, such as `x in (1, 2)`, and builds one error whose fix is the CXL equivalent."""

import re
from collections.abc import Callable, Iterator, Set
from itertools import pairwise

from clinker_engine.cxl.syntax.nodes import CxlSyntaxError, CxlToken, SyntaxFix
from clinker_engine.cxl.syntax.tokens import (
    CLOSING_BRACKET_TYPES,
    CLOSING_TYPE_BY_OPENING_BRACKET,
    OPERAND_END_TOKEN_TYPES,
    unescape_string,
)

type _Tokens = list[CxlToken]

_ARITHMETIC_TOKEN_TYPES = frozenset({"PLUS", "MINUS", "STAR", "SLASH", "PERCENT"})
_OPERAND_TOKEN_TYPES = (
    OPERAND_END_TOKEN_TYPES | _ARITHMETIC_TOKEN_TYPES | {*CLOSING_TYPE_BY_OPENING_BRACKET, "DOT", "SCOPE", "FUNCTION"}
)
"""The tokens that an operand of a comparison may have outside brackets."""
_OPERATORS_REQUIRING_PARENTHESES = frozenset({"and", "not", "==", "!="})
"""The operators that can take a condition, and bind more tightly than `or`."""
_CXL_SPELLING_BY_SQL_TOKEN = {"=": "==", "<>": "!=", "and": "and", "or": "or", "not": "not", "null": "null"}
_METHOD_BY_CAST_TYPE = {
    **dict.fromkeys(("int", "integer", "bigint", "smallint"), "to_int"),
    **dict.fromkeys(("float", "double", "real"), "to_float"),
    **dict.fromkeys(("decimal", "numeric"), "to_decimal"),
    **dict.fromkeys(("string", "text", "varchar", "char"), "to_string"),
    **dict.fromkeys(("bool", "boolean"), "to_bool"),
    **dict.fromkeys(("datetime", "timestamp"), "to_datetime"),
    "date": "to_date",
}
_METHOD_BY_LIKE_WILDCARDS = {("", "%"): "starts_with", ("%", ""): "ends_with", ("%", "%"): "contains"}


def diagnose_sql_form(text: str, tokens: _Tokens) -> CxlSyntaxError | None:
    """The error for the first SQL form in `tokens`, which end with `$END`."""
    finder = _SqlFormFinder(text, tokens)
    for index, lowercase_text in enumerate(finder.lowercase_texts):
        if (diagnose := _DIAGNOSER_BY_KEYWORD.get(lowercase_text)) and (error := diagnose(finder, index)):
            return error
    return None


class _SqlFormFinder:
    """Each `diagnose_` method takes the index of a form's keyword. Ranges of tokens exclude their end."""

    def __init__(self, text: str, tokens: _Tokens) -> None:
        self._text = text
        self._tokens = tokens
        self.lowercase_texts = [token.text.lower() if token.type != "MEMBER" else "" for token in tokens]

    def diagnose_is_null(self, keyword_index: int) -> CxlSyntaxError | None:
        is_negated = self.lowercase_texts[keyword_index + 1] == "not"
        null_index = keyword_index + 1 + is_negated
        if (
            self.lowercase_texts[null_index] != "null"
            or self._tokens[keyword_index - 1].type not in OPERAND_END_TOKEN_TYPES
        ):
            return None
        replacement = "!= null" if is_negated else "== null"
        return self._build_error(
            keyword_index, null_index + 1, f"CXL has no `is null`. Write `{replacement}`.", replacement
        )

    def diagnose_in(self, keyword_index: int) -> CxlSyntaxError | None:
        if {"for", "each"} & {*self.lowercase_texts[max(keyword_index - 3, 0) : keyword_index]} or not (
            left_operand := self._find_left_operand(keyword_index)
        ):
            return None
        start_index, operand_text, is_negated = left_operand
        message = "CXL has no `in` operator. Compare with each value, or write `values.any(it => it == value)`."
        end_index = self._find_operand_end(keyword_index + 1)
        item_texts = (
            self._translate_list_items(keyword_index + 2, end_index - 1)
            if self.lowercase_texts[keyword_index + 1] in ("(", "[")
            else []
        )
        if not item_texts or not all(item_texts) or self._find_closing_bracket(keyword_index + 1) != end_index - 1:
            return self._build_error(keyword_index, keyword_index + 1, message, None)
        operator, logical_operator = ("!=", " and ") if is_negated else ("==", " or ")
        replacement = logical_operator.join(f"{operand_text} {operator} {item_text}" for item_text in item_texts)
        if len(item_texts) > 1:
            replacement = self._parenthesize_condition(start_index, end_index, replacement)
        return self._build_error(start_index, end_index, message, replacement)

    def diagnose_between(self, keyword_index: int) -> CxlSyntaxError | None:
        left_operand, and_index = self._find_left_operand(keyword_index), self._find_operand_end(keyword_index + 1)
        if not left_operand or self.lowercase_texts[and_index] != "and" or and_index == keyword_index + 1:
            return None
        if (end_index := self._find_operand_end(and_index + 1)) == and_index + 1:
            return None
        start_index, operand_text, is_negated = left_operand
        lower_bound = self._translate_tokens(keyword_index + 1, and_index)
        upper_bound = self._translate_tokens(and_index + 1, end_index)
        replacement = (
            f"{operand_text} < {lower_bound} or {operand_text} > {upper_bound}"
            if is_negated
            else f"{operand_text} >= {lower_bound} and {operand_text} <= {upper_bound}"
        )
        message = "CXL has no `between`. Write two comparisons."
        return self._build_error(
            start_index, end_index, message, self._parenthesize_condition(start_index, end_index, replacement)
        )

    def diagnose_like(self, keyword_index: int) -> CxlSyntaxError | None:
        if self._tokens[keyword_index + 1].type != "STRING" or not (
            left_operand := self._find_left_operand(keyword_index)
        ):
            return None
        start_index, _, is_negated = left_operand
        receiver_text = self._translate_receiver(start_index, keyword_index - is_negated)
        replacement = (
            f"{'not ' * is_negated}{receiver_text}{_translate_like_pattern(self._tokens[keyword_index + 1].text)}"
        )
        message = "CXL has no `like`. Use `starts_with`, `ends_with`, `contains` or `matches`."
        has_escaped_wildcard = re.search(r"\\[%_]", self._tokens[keyword_index + 1].text)  # SQL dialects differ on it.
        return self._build_error(start_index, keyword_index + 2, message, None if has_escaped_wildcard else replacement)

    def diagnose_cast(self, keyword_index: int) -> CxlSyntaxError | None:
        if (
            self.lowercase_texts[keyword_index + 1] != "("
            or (closing_index := self._find_closing_bracket(keyword_index + 1)) is None
        ):
            return None
        as_index = next(
            (
                index
                for index in self._iter_top_level_indexes(keyword_index + 2, closing_index)
                if self.lowercase_texts[index] == "as"
            ),
            None,
        )
        if as_index is None:
            return None
        method = _METHOD_BY_CAST_TYPE.get(self.lowercase_texts[as_index + 1])
        replacement = method and f"{self._translate_receiver(keyword_index + 2, as_index)}.{method}()"
        message = f"CXL has no `cast`. Call a method, such as `value.{method or 'to_int'}()`."
        return self._build_error(keyword_index, closing_index + 1, message, replacement)

    def diagnose_case(self, case_index: int) -> CxlSyntaxError | None:
        keyword_indexes, depth = [case_index], 0
        for token_index in self._iter_top_level_indexes(case_index + 1, len(self.lowercase_texts)):
            lowercase_text = self.lowercase_texts[token_index]
            if not depth and lowercase_text in ("when", "then", "else", "end"):
                keyword_indexes.append(token_index)
            if (depth := depth + (lowercase_text == "case") - (lowercase_text == "end")) < 0:
                break
        keyword_sequence = " ".join(self.lowercase_texts[keyword_index] for keyword_index in keyword_indexes)
        if not keyword_sequence.startswith("case when"):
            return None
        message = "CXL has no `case`. Write `if a then b else c`, or a `match`."
        has_subject = keyword_indexes[1] > case_index + 1
        subject_text, *clause_texts = (
            self._translate_operand(start_index + 1, end_index)
            if has_subject and self.lowercase_texts[start_index] in ("case", "when")
            else self._translate_tokens(start_index + 1, end_index)
            for start_index, end_index in pairwise(keyword_indexes)
        )
        if not re.fullmatch(r"case( when then)+( else)? end", keyword_sequence) or not all(clause_texts):
            return self._build_error(case_index, case_index + 1, message, None)
        comparison_prefix = f"{subject_text} == " if subject_text else ""
        arm_texts = [
            f"if {comparison_prefix}{test} then {value}"
            for test, value in zip(clause_texts[::2], clause_texts[1::2], strict=False)
        ]
        replacement = " else ".join([*arm_texts, *clause_texts[len(arm_texts) * 2 :]])
        end_index = keyword_indexes[-1] + 1
        if (
            self.lowercase_texts[end_index] not in ("", "\n", ")", "]", "}", ",")
            or self._tokens[case_index - 1].type in _ARITHMETIC_TOKEN_TYPES
        ):
            replacement = f"({replacement})"
        return self._build_error(case_index, end_index, message, replacement)

    def _build_error(self, start_index: int, end_index: int, message: str, replacement: str | None) -> CxlSyntaxError:
        """A fix that would delete a comment is omitted."""
        start_offset, end_offset = self._tokens[start_index].start, self._tokens[end_index - 1].end
        has_comment = any(
            "#" in self._text[previous_token.end : next_token.start]
            for previous_token, next_token in pairwise(self._tokens[start_index:end_index])
        )
        fix = (
            SyntaxFix("Rewrite in CXL", start_offset, end_offset, replacement)
            if replacement and not has_comment
            else None
        )
        return CxlSyntaxError(start_offset, end_offset, message, fix)

    def _iter_top_level_indexes(self, start_index: int, end_index: int) -> Iterator[int]:
        """The indexes outside brackets, outermost brackets included, up to the first unmatched closing bracket."""
        depth = 0
        for index in range(start_index, end_index):
            token_type = self._tokens[index].type
            if (depth := depth - (token_type in CLOSING_BRACKET_TYPES)) < 0:
                return
            if not depth:
                yield index
            depth += token_type in CLOSING_TYPE_BY_OPENING_BRACKET

    def _find_closing_bracket(self, opening_index: int) -> int | None:
        return next(
            (
                index
                for index in self._iter_top_level_indexes(opening_index, len(self.lowercase_texts))
                if index > opening_index
            ),
            None,
        )

    def _find_operand_end(self, start_index: int) -> int:
        end_index = start_index
        for index in self._iter_top_level_indexes(start_index, len(self.lowercase_texts)):
            if self._tokens[index].type not in _OPERAND_TOKEN_TYPES or self.lowercase_texts[index] in (
                "and",
                "or",
            ):
                break
            end_index = index + 1
        return end_index

    def _find_left_operand(self, keyword_index: int) -> tuple[int, str, bool] | None:
        """The start and the text of the operand before `keyword_index`, and whether `not` is between them."""
        is_negated = self.lowercase_texts[keyword_index - 1] == "not"
        start_index = end_index = keyword_index - is_negated
        if self._tokens[end_index - 1].type not in OPERAND_END_TOKEN_TYPES:
            return None
        depth = 0
        while start_index:
            token_type = self._tokens[start_index - 1].type
            depth += (token_type in CLOSING_BRACKET_TYPES) - (token_type in CLOSING_TYPE_BY_OPENING_BRACKET)
            is_boundary = token_type not in _OPERAND_TOKEN_TYPES or self.lowercase_texts[start_index - 1] in (
                "and",
                "or",
                "not",
            )
            if depth < 0 or (not depth and is_boundary):
                break
            start_index -= 1
        return start_index, self._translate_tokens(start_index, end_index), is_negated

    def _translate_list_items(self, start_index: int, end_index: int) -> list[str]:
        comma_indexes = (
            index
            for index in self._iter_top_level_indexes(start_index, end_index)
            if self.lowercase_texts[index] == ","
        )
        return [
            self._translate_operand(separator_index + 1, next_separator_index)
            for separator_index, next_separator_index in pairwise((start_index - 1, *comma_indexes, end_index))
        ]

    def _parenthesize_condition(self, start_index: int, end_index: int, condition: str) -> str:
        neighbor_texts = {self.lowercase_texts[start_index - 1], self.lowercase_texts[end_index]}
        return condition if neighbor_texts.isdisjoint(_OPERATORS_REQUIRING_PARENTHESES) else f"({condition})"

    def _translate_receiver(self, start_index: int, end_index: int) -> str:
        return self._translate_operand(start_index, end_index, _OPERAND_TOKEN_TYPES - _ARITHMETIC_TOKEN_TYPES)

    def _translate_operand(
        self, start_index: int, end_index: int, allowed_types: Set[str] = _OPERAND_TOKEN_TYPES
    ) -> str:
        """In parentheses if a token outside brackets is not of `allowed_types`."""
        token_types = {self._tokens[index].type for index in self._iter_top_level_indexes(start_index, end_index)}
        text = self._translate_tokens(start_index, end_index)
        return text if token_types - {"_NL"} <= allowed_types else f"({text})"

    def _translate_tokens(self, start_index: int, end_index: int) -> str:
        """The tokens on one line, with SQL's operators and upper-case keywords in CXL's spelling."""
        text_parts, previous_end = [], self._tokens[start_index].start
        for token, lowercase_text in zip(
            self._tokens[start_index:end_index], self.lowercase_texts[start_index:end_index], strict=True
        ):
            if token.type != "_NL":
                text_parts += [
                    " " * (token.start > previous_end),
                    _CXL_SPELLING_BY_SQL_TOKEN.get(lowercase_text, token.text),
                ]
                previous_end = token.end
        return "".join(text_parts).strip()


def _translate_like_pattern(literal: str) -> str:
    """The text that follows the receiver, for the quoted pattern `literal`."""
    quote = literal[0]
    if (match := re.fullmatch(r"(%?)([^%_]*)(%?)", literal[1:-1])) is not None:
        method = _METHOD_BY_LIKE_WILDCARDS.get((match[1], match[3]))
        return f".{method}({quote}{match[2]}{quote})" if method else f" == {literal}"
    escaped_text = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", unescape_string(literal))
    pattern = escaped_text.replace("%", ".*").replace("_", ".").replace("\\", "\\\\").replace('"', '\\"')
    return f'.matches("^{pattern}$")'


_DIAGNOSER_BY_KEYWORD: dict[str, Callable[[_SqlFormFinder, int], CxlSyntaxError | None]] = {
    "is": _SqlFormFinder.diagnose_is_null,
    "in": _SqlFormFinder.diagnose_in,
    "between": _SqlFormFinder.diagnose_between,
    "like": _SqlFormFinder.diagnose_like,
    "cast": _SqlFormFinder.diagnose_cast,
    "case": _SqlFormFinder.diagnose_case,
}
