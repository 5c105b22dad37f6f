"""Detects a condition that is unreachable because an earlier one matches all of its rows."""

from collections.abc import Hashable
from datetime import date
from typing import NamedTuple

from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.limits import MAX_EXACT_FLOAT_INTEGER
from clinker_engine.cxl.tree import (
    ColumnRead,
    Comparison,
    CxlLiteral,
    Expression,
    LocalRead,
    LogicalOperation,
    MethodCall,
    UnaryOperation,
    VariableRead,
)

_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class LiteralComparison(NamedTuple):
    """A comparison with a literal, normalized so that the literal is on the right."""

    subject_fingerprint: Hashable
    operator: str
    literal_value: Hashable


def compute_fingerprint(expression: Expression) -> Hashable:
    """Return a key that is equal for two expressions only if their values always are, or None if that is unknown."""
    match expression:
        case ColumnRead():
            return "column", expression.qualifier, expression.column.name
        case CxlLiteral(value=value):
            is_unknown = isinstance(value, str) and UNSET_VARIABLE_MARKER in value
            return None if is_unknown else ("literal", expression.type, value)
        case LocalRead():
            return expression.local
        case VariableRead():
            return "variable", expression.scope, expression.input_name, expression.name
        case MethodCall():
            return _compute_compound_fingerprint(expression.name, expression.receiver, *expression.arguments)
        case Comparison():
            return _compute_compound_fingerprint(expression.operator, expression.left, expression.right)
        case UnaryOperation():
            return _compute_compound_fingerprint(expression.operator, expression.operand)
        case LogicalOperation():
            return _compute_compound_fingerprint(expression.operator, *expression.operands)
    return None


def _compute_compound_fingerprint(operation: str, *operands: Expression) -> Hashable:
    operand_fingerprints = [compute_fingerprint(operand) for operand in operands]
    return None if None in operand_fingerprints else (operation, *operand_fingerprints)


def match_literal_comparison(expression: Expression) -> LiteralComparison | None:
    if not isinstance(expression, Comparison):
        return None
    subject, operator, literal = expression.left, expression.operator, expression.right
    if isinstance(subject, CxlLiteral):
        subject, operator, literal = literal, _MIRRORED_OPERATORS[operator], subject
    # A comparison of two literals is probably a switch that an environment variable sets.
    if not isinstance(literal, CxlLiteral) or isinstance(subject, CxlLiteral) or compute_fingerprint(literal) is None:
        return None
    fingerprint = compute_fingerprint(subject)
    return None if fingerprint is None else LiteralComparison(fingerprint, operator, literal.value)


class PrecedingConditions:
    """The rows that the conditions added so far are certain to match."""

    def __init__(self) -> None:
        self._condition_by_fingerprint: dict[Hashable, Expression] = {}
        self._widest_bounds: dict[Hashable, tuple[tuple[float, bool], Expression]] = {}

    def add_condition(self, condition: Expression) -> Expression | None:
        """Add the next condition. If it can never be the first to match, return an earlier condition that covers it."""
        covering_condition = self._find_covering_condition(condition)
        self._record_condition(condition)
        return covering_condition

    def _find_covering_condition(self, condition: Expression) -> Expression | None:
        if (identical_condition := self._condition_by_fingerprint.get(compute_fingerprint(condition))) is not None:
            return identical_condition
        if isinstance(condition, LogicalOperation):
            covering_conditions = [
                covering_condition
                for operand in condition.operands
                if (covering_condition := self._find_covering_condition(operand)) is not None
            ]
            required_count = 1 if condition.operator == "and" else len(condition.operands)
            return covering_conditions[0] if len(covering_conditions) >= required_count else None
        for bound_key, bound in _get_bounds(condition):
            widest_bound = self._widest_bounds.get(bound_key)
            if widest_bound and widest_bound[0] <= bound:
                return widest_bound[1]
        return None

    def _record_condition(self, condition: Expression) -> None:
        if not isinstance(condition, CxlLiteral) and (fingerprint := compute_fingerprint(condition)) is not None:
            self._condition_by_fingerprint.setdefault(fingerprint, condition)
        if isinstance(condition, LogicalOperation) and condition.operator == "or":
            for operand in condition.operands:
                self._record_condition(operand)
        elif len(bounds := _get_bounds(condition)) == 1:
            bound_key, bound = bounds[0]
            if bound_key not in self._widest_bounds or bound < self._widest_bounds[bound_key][0]:
                self._widest_bounds[bound_key] = bound, condition


def _get_bounds(condition: Expression) -> list[tuple[Hashable, tuple[float, bool]]]:
    """Return the bounds that `condition` puts on its subject, signed so that a smaller bound admits more values."""
    comparison = match_literal_comparison(condition)
    if comparison is None or isinstance(comparison.literal_value, bool):
        return []
    value = (
        comparison.literal_value.toordinal() if isinstance(comparison.literal_value, date) else comparison.literal_value
    )
    if not isinstance(value, int | float) or abs(value) > MAX_EXACT_FLOAT_INTEGER:
        return []
    is_strict = comparison.operator in ("<", ">")
    signs = {">": (1,), ">=": (1,), "<": (-1,), "<=": (-1,), "==": (1, -1), "!=": ()}[comparison.operator]
    return [
        ((comparison.subject_fingerprint, isinstance(comparison.literal_value, date), sign), (sign * value, is_strict))
        for sign in signs
    ]
