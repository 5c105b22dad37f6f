"""Finds the fields without which a Lua condition cannot be true, by evaluating it with each field missing."""

import operator
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from clinker_engine.jobs.lua.code import LuaCode, is_built_in
from clinker_engine.jobs.lua.library import EVENT_GLOBAL_NAME
from clinker_engine.jobs.lua.parser import ExpressionKind, LuaExpression, NameUse
from clinker_engine.jobs.lua.tokens import NUMBER_KIND, STRING_KIND, LuaToken


class _Value(NamedTuple):
    """`kind` is the token kind of a literal, or `<unknown>`."""

    kind: str
    literal: str | float = ""


type _Values = set[_Value]
"""The possible results of an expression. It is empty if the expression always raises an error."""

_TRUE, _FALSE = _Value("true"), _Value("false")
_MISSING_FIELD = _Value("nil", "missing field")
_UNKNOWN = _Value("<unknown>")
_COMPARATOR_BY_OPERATOR = {
    "==": operator.eq,
    "~=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_RESULT_FOR_NIL_BY_FUNCTION = {
    "is_null": _TRUE,
    "len": _Value(NUMBER_KIND, 0),
    **dict.fromkeys(("type", "tostring"), _Value(STRING_KIND, "nil")),
    **dict.fromkeys(("json", "tonumber"), _MISSING_FIELD),
}


def find_required_fields(condition: LuaCode) -> list[str]:
    """An event that lacks one of these fields makes `condition` false, or makes it raise an error."""
    if any(token.kind == "function" for token in condition.tokens):
        return []
    paths_by_name: dict[str, set[tuple[LuaToken, ...]]] = {}
    for free_name in condition.free_names:
        if free_name.use is NameUse.READ and not is_built_in(free_name):
            name = ".".join(token.text for token in free_name.path_tokens).removeprefix(f"{EVENT_GLOBAL_NAME}.")
            paths_by_name.setdefault(name, set()).add(free_name.path_tokens)
    return [
        name
        for name, paths in paths_by_name.items()
        if not any(map(_can_be_truthy, _evaluate_without_field(condition, paths)))
    ]


def _evaluate_without_field(condition: LuaCode, field_paths: set[tuple[LuaToken, ...]]) -> _Values:
    """`field_paths` has the tokens of each read of the missing field. All other names have unknown values."""
    values_by_expression: dict[LuaExpression, _Values] = {}
    dependent_expressions: set[LuaExpression] = set()  # Those that contain a read of the field.
    for expression in condition.expressions:
        operand_values = [values_by_expression[operand] for operand in expression.operands]
        dependent_values = [
            values_by_expression[operand] for operand in expression.operands if operand in dependent_expressions
        ]
        is_field = expression.kind is ExpressionKind.NAME and condition.get_tokens(expression) in field_paths
        if is_field or dependent_values:
            dependent_expressions.add(expression)
        match expression.kind:
            case ExpressionKind.NAME:
                values = {_MISSING_FIELD if is_field else _UNKNOWN}
            case ExpressionKind.LITERAL:
                values = {_parse_literal(condition.tokens[expression.first_token_index])}
            case ExpressionKind.PARENTHESIZED:
                values = operand_values[0]
            case ExpressionKind.UNARY if condition.get_operator(expression) == "not":
                values = _negate(operand_values[0])
            case ExpressionKind.UNARY | ExpressionKind.BINARY:
                values = _apply_operator(operand_values[0], condition.get_operator(expression), operand_values[-1])
            case _ if dependent_values == [{_MISSING_FIELD}] and (
                result := _find_result_for_nil(condition, expression)
            ):
                values = {result}
            case _:
                # Any other function is assumed to reject a falsy argument, which avoids a false warning.
                is_rejected = not all(any(map(_can_be_truthy, argument_values)) for argument_values in dependent_values)
                values = set() if is_rejected else {_UNKNOWN}
        values_by_expression[expression] = values
    return values_by_expression[condition.expressions[-1]]


def _find_result_for_nil(condition: LuaCode, expression: LuaExpression) -> _Value | None:
    """The result, if `expression` has the form `function(argument)` and that function accepts nil."""
    argument = expression.operands[-1]
    is_single_call = (
        expression.kind is ExpressionKind.CALL
        and argument.first_token_index == expression.first_token_index + 2
        and argument.last_token_index == expression.last_token_index - 1
    )
    return (
        _RESULT_FOR_NIL_BY_FUNCTION.get(condition.tokens[expression.first_token_index].text) if is_single_call else None
    )


def _parse_literal(token: LuaToken) -> _Value:
    if token.kind == NUMBER_KIND:
        with suppress(ValueError):
            return _Value(NUMBER_KIND, float(token.text))
    if token.kind == STRING_KIND and token.text[0] != "[" and "\\" not in token.text:
        return _Value(STRING_KIND, token.text[1:-1])
    return _Value(token.kind) if token.kind in ("nil", "true", "false") else _UNKNOWN


def _can_be_truthy(value: _Value) -> bool:
    return value.kind not in ("nil", "false")


def _can_be_falsy(value: _Value) -> bool:
    return value is _UNKNOWN or not _can_be_truthy(value)


def _negate(values: _Values) -> _Values:
    return {
        *(_FALSE for value in values if _can_be_truthy(value)),
        *(_TRUE for value in values if _can_be_falsy(value)),
    }


def _apply_operator(left_values: _Values, operator_kind: str, right_values: _Values) -> _Values:
    if operator_kind == "or":
        return {*filter(_can_be_truthy, left_values), *(right_values if any(map(_can_be_falsy, left_values)) else ())}
    if operator_kind == "and":
        falsy_values = (_FALSE if value is _UNKNOWN else value for value in filter(_can_be_falsy, left_values))
        return {*falsy_values, *(right_values if any(map(_can_be_truthy, left_values)) else ())}
    return {*_apply_to_pair(left, operator_kind, right) for left, right in product(left_values, right_values)}


def _apply_to_pair(left: _Value, operator_kind: str, right: _Value) -> _Values:
    is_equality = operator_kind in ("==", "~=")
    if not is_equality and "nil" in (left.kind, right.kind):
        return set()
    if not (compare := _COMPARATOR_BY_OPERATOR.get(operator_kind)):
        return {_UNKNOWN}
    # An unknown value is assumed to differ from the missing field, which avoids a false warning.
    if _UNKNOWN in (left, right) and _MISSING_FIELD not in (left, right):
        return {_TRUE, _FALSE}
    if left.kind != right.kind:
        return {_TRUE if operator_kind == "~=" else _FALSE}
    is_true = operator_kind == "==" if left.kind == "nil" else compare(left.literal, right.literal)
    return {_TRUE if is_true else _FALSE}
