"""Random method calls, derived from the engine's table of methods so that a new method is covered automatically."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.cxl.builtins import METHOD_BY_NAME, ArgumentForm, BuiltinFunction, BuiltinParameter
from clinker_engine.cxl.types import Kind
from scripts.differential.expressions import ExpressionScope, GeneratedExpression
from scripts.differential.literals import ARGUMENTS_BY_PARAMETER, DISPLAY_DATE_FORMATS, LOSSLESS_DATE_FORMATS_BY_TYPE
from scripts.differential.model import DATE_TYPES, ELEMENT_TYPE_BY_ARRAY, NUMBER_TYPES, SCALAR_TYPES, Column, DataType

_KIND_BY_DATA_TYPE = {data_type: Kind[data_type.name] for data_type in (*SCALAR_TYPES, DataType.MAP)} | dict.fromkeys(
    ELEMENT_TYPE_BY_ARRAY, Kind.ARRAY
)
_DATA_TYPE_BY_KIND = {kind: data_type for data_type, kind in _KIND_BY_DATA_TYPE.items() if kind is not Kind.ARRAY}
_CONVERTIBLE_TYPES_BY_TARGET = {
    DataType.INT: (*NUMBER_TYPES, DataType.BOOL, DataType.STRING),
    DataType.FLOAT: (*NUMBER_TYPES, DataType.STRING),
    DataType.DECIMAL: (*NUMBER_TYPES, DataType.STRING),
    DataType.BOOL: (DataType.INT, DataType.STRING),
    DataType.DATE: (DataType.STRING,),
    DataType.DATE_TIME: (DataType.STRING,),
}
_NON_PORTABLE_METHODS_BY_TYPE = {
    DataType.DATE_TIME: ("add_months", "add_years", "diff_days", "diff_months", "diff_years"),
    DataType.INT: ("round_to",),
}
"""Calls that always get `not-portable`. They are drawn less often, so that most pipelines pass the gate."""


class _Overload(NamedTuple):
    method: BuiltinFunction
    receiver_type: DataType


def draw_method_call(scope: ExpressionScope, result_type: DataType, depth: int) -> GeneratedExpression:
    rng, overloads = scope.rng, _OVERLOADS_BY_RESULT_TYPE[result_type]
    available_types = {column.type for column in scope.columns}
    weights = [
        (8 if receiver_type in available_types else 1) * _get_overload_weight(method, receiver_type)
        for method, receiver_type in overloads
    ]
    method, receiver_type = rng.choices(overloads, weights)[0]
    if _is_conversion(method) and receiver_type is DataType.STRING and result_type is not DataType.STRING:
        return _draw_conversion_from_text(scope, method, result_type, depth)
    receiver = scope.draw_expression(receiver_type, depth)
    arguments = [
        _draw_argument(scope, _Overload(method, receiver_type), parameter, result_type)
        for parameter in method.parameters
        for _ in range(rng.randint(0 if parameter.is_optional else 1, 3 if parameter.is_variadic else 1))
    ]
    text = f"{receiver.operand_text}.{method.name}({', '.join(arguments)})"
    # The checker types `min`, `max` and `clamp` of a decimal as `numeric`, which does not unify with a decimal.
    if (
        method.result_type.kind is Kind.NUMERIC
        and result_type is DataType.DECIMAL
        and Kind.DECIMAL not in method.preserved_kinds
    ):
        text += ".to_decimal()"
    # The checker types `add_days` of an untyped value as a date, which does not unify with a date_time.
    elif method.result_type.kind is Kind.ANY and result_type is DataType.DATE_TIME:
        text = f"({text} ?? {scope.draw_literal(result_type).text})"
    return GeneratedExpression(text, receiver.is_nullable or method.result_type.kind is Kind.ANY)


def _is_conversion(method: BuiltinFunction) -> bool:
    return method.name.startswith(("to_", "try_"))


def _get_overload_weight(method: BuiltinFunction, receiver_type: DataType) -> float:
    """A method of every type has many overloads, so each counts for less."""
    if method.name in _NON_PORTABLE_METHODS_BY_TYPE.get(receiver_type, ()):
        return 0.1
    return 1 if method.receiver.kinds else 0.3


def _draw_conversion_from_text(
    scope: ExpressionScope, method: BuiltinFunction, result_type: DataType, depth: int
) -> GeneratedExpression:
    """Converts text that is mostly, but not always, a value of `result_type`."""
    if scope.rng.draw_boolean(0.5 if method.name.startswith("try_") else 0.1):
        string_expression = scope.draw_expression(DataType.STRING, depth)
        return GeneratedExpression(f"{string_expression.operand_text}.{method.name}()", string_expression.is_nullable)
    value = scope.draw_expression(result_type, depth)
    if result_type in DATE_TYPES and scope.rng.draw_boolean(0.9):
        date_format = scope.rng.choice(LOSSLESS_DATE_FORMATS_BY_TYPE[result_type])
        return GeneratedExpression(
            f'{value.operand_text}.format_date("{date_format}").{method.name}("{date_format}")', value.is_nullable
        )
    return GeneratedExpression(f"{value.operand_text}.to_string().{method.name}()", value.is_nullable)


def _draw_argument(
    scope: ExpressionScope, overload: _Overload, parameter: BuiltinParameter, result_type: DataType
) -> str:
    method, receiver_type = overload
    if receiver_type in ELEMENT_TYPE_BY_ARRAY and parameter.form in (ArgumentForm.CLOSURE, ArgumentForm.PATTERN):
        element = Column("it", ELEMENT_TYPE_BY_ARRAY[receiver_type], True)
        closure_scope = (
            ExpressionScope(scope.rng, (element,)) if scope.rng.draw_boolean(0.7) else scope.extend([element])
        )
        if parameter.name != "value":
            return f"it => {closure_scope.draw_condition(1)}"
        body_type = result_type if method.name == "flat_map" else ELEMENT_TYPE_BY_ARRAY[result_type]
        return f"it => {closure_scope.draw_expression(body_type, 1).text}"
    if parameter.form is ArgumentForm.DATE_FORMAT:
        return f'"{scope.rng.choice(LOSSLESS_DATE_FORMATS_BY_TYPE[receiver_type] + DISPLAY_DATE_FORMATS)}"'
    if parameter.name in ARGUMENTS_BY_PARAMETER:
        return scope.rng.choice(ARGUMENTS_BY_PARAMETER[parameter.name])
    argument_type = _DATA_TYPE_BY_KIND.get(parameter.type.kind, receiver_type)
    if method.name == "set" or (argument_type is DataType.DECIMAL and parameter.type.kind is Kind.NUMERIC):
        argument_type = DataType.INT
    return (scope.draw_literal if scope.rng.draw_boolean(0.6) else scope.draw_leaf)(argument_type).text


def _iter_result_types(method: BuiltinFunction, receiver_type: DataType) -> Iterator[DataType]:
    """The run-time types that `method` can give for `receiver_type`."""
    kind = method.result_type.kind
    if method.name == "find" and receiver_type in ELEMENT_TYPE_BY_ARRAY:
        yield ELEMENT_TYPE_BY_ARRAY[receiver_type]
    elif method.name in ("map", "flat_map"):
        yield from ELEMENT_TYPE_BY_ARRAY
    elif kind is Kind.ARRAY:
        yield receiver_type if receiver_type in ELEMENT_TYPE_BY_ARRAY else DataType.STRING_ARRAY
    elif kind in (Kind.ANY, Kind.NUMERIC) or _KIND_BY_DATA_TYPE[receiver_type] in method.preserved_kinds:
        yield receiver_type
    elif not _is_conversion(method) or receiver_type in _CONVERTIBLE_TYPES_BY_TARGET.get(
        _DATA_TYPE_BY_KIND[kind], _KIND_BY_DATA_TYPE
    ):
        yield _DATA_TYPE_BY_KIND[kind]


def _index_overloads() -> dict[DataType, list[_Overload]]:
    overloads_by_result_type = defaultdict(list)
    for method in METHOD_BY_NAME.values():
        for receiver_type, kind in _KIND_BY_DATA_TYPE.items():
            if method.receiver.accepts(kind):
                for result_type in _iter_result_types(method, receiver_type):
                    overloads_by_result_type[result_type].append(_Overload(method, receiver_type))
    return overloads_by_result_type


_OVERLOADS_BY_RESULT_TYPE = _index_overloads()
