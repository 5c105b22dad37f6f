"""Warnings for comparisons whose result is the same for every row."""

from collections.abc import Callable, Hashable

from clinker_engine.base.diagnostics import find_closest_name, format_names
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.cxl import rules
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import Comparison, CxlLiteral, Expression, LogicalOperation, MethodCall
from clinker_engine.cxl.types import UNORDERED_KINDS
from clinker_engine.cxl.unreachable_conditions import match_literal_comparison

_RUNTIME_TYPE_NAMES = ("null", "bool", "int", "float", "decimal", "string", "date", "datetime", "array", "map")
_STRING_FUNCTION_BY_METHOD: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "trim": lambda text: text.strip(" "),
}


def report_constant_comparison(checker: CxlChecker, node: CxlNode, comparison: Comparison) -> None:
    left, right = comparison.left, comparison.right
    if comparison.operator in ("==", "!="):
        if isinstance(right, CxlLiteral):
            report_never_equal_literal(checker, left, node.children[2], right)
        elif isinstance(left, CxlLiteral):
            report_never_equal_literal(checker, right, node.children[0], left)
    elif any(isinstance(operand, CxlLiteral) and operand.value is None for operand in (left, right)):
        checker.report(
            rules.CONSTANT_CONDITION, node, "An ordering comparison with `null` is always null. Test with `is_null()`."
        )
    elif left.type.kind in UNORDERED_KINDS and left.type.kind is right.type.kind:
        message = f"Values of type {left.type.kind.value} have no order, so this is never true."
        checker.report(rules.CONSTANT_CONDITION, node, message)


def report_never_equal_literal(
    checker: CxlChecker, compared_expression: Expression, node: CxlNode, literal: CxlLiteral
) -> None:
    """Warn if `compared_expression` can never equal the literal at `node`."""
    value = literal.value
    if not isinstance(compared_expression, MethodCall) or not isinstance(value, str) or UNSET_VARIABLE_MARKER in value:
        return
    if compared_expression.name == "type_of" and value not in _RUNTIME_TYPE_NAMES:
        suggestion = find_closest_name(value, _RUNTIME_TYPE_NAMES)
        hint = f" It gives {format_names(_RUNTIME_TYPE_NAMES)}."
    elif (
        compared_expression.name in _STRING_FUNCTION_BY_METHOD
        and _STRING_FUNCTION_BY_METHOD[compared_expression.name](value) != value
    ):
        suggestion, hint = _STRING_FUNCTION_BY_METHOD[compared_expression.name](value), ""
    else:
        return
    needs_no_escaping = suggestion and suggestion.isprintable() and not {'"', "\\"} & set(suggestion)
    fixes = (
        [checker.build_replacement_fix(f'Change to `"{suggestion}"`', node, f'"{suggestion}"')]
        if needs_no_escaping
        else []
    )
    checker.report(
        rules.CONSTANT_CONDITION, node, f"`{compared_expression.name}()` never returns this string.{hint}", *fixes
    )


def report_constant_logical_operation(checker: CxlChecker, node: CxlNode, operation: LogicalOperation) -> None:
    """Warn of `a == 1 and a == 2`, and of `a != 1 or a != 2`."""
    comparison_operator, impossible_result, suggested_operator = (
        ("==", "true", "or") if operation.operator == "and" else ("!=", "false", "and")
    )
    value_by_subject: dict[Hashable, Hashable] = {}
    for index, operand in enumerate(operation.operands):
        if isinstance(operand, Comparison) and operand.operator == comparison_operator:
            comparison = match_literal_comparison(operand)
            if (
                comparison
                and value_by_subject.setdefault(comparison.subject_fingerprint, comparison.literal_value)
                != comparison.literal_value
            ):
                operator_node = node.children[2 * index - 1]
                message = (
                    f"The compared values differ, so this is never {impossible_result}. "
                    f"Did you mean `{suggested_operator}`?"
                )
                fix = checker.build_replacement_fix(
                    f"Change to `{suggested_operator}`", operator_node, suggested_operator
                )
                # With further operands, the other precedence of the new operator would regroup them.
                fixes = [fix] if len(operation.operands) == 2 else []
                checker.report(rules.CONSTANT_CONDITION, operator_node, message, *fixes)
                return
