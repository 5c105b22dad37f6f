"""Distributes a combine's `where` over a chain of binary joins, each of which adds one input."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from clinker_engine.cxl.join_conditions import CrossInputComparison, get_read_qualifiers, split_where
from clinker_engine.cxl.tree import (
    Coalesce,
    ColumnRead,
    Comparison,
    CxlLiteral,
    DocumentFieldRead,
    Expression,
    LogicalOperation,
    Statement,
    VariableRead,
    walk_subexpressions,
)

_MIRRORED_OPERATORS = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}

type QualifiedColumn = tuple[str | None, str]
"""The qualifier of an input, and the name of one of its columns."""


class JoinKey(NamedTuple):
    """`lookup_expression OPERATOR driver_expression`. The latter reads an input that is earlier in the chain."""

    lookup_expression: Expression
    operator: str
    driver_expression: Expression


class JoinConditions(NamedTuple):
    """The conjuncts of `where` that can be evaluated once the input `lookup_qualifier` is joined."""

    lookup_qualifier: str
    equalities: list[JoinKey]
    range_comparisons: list[JoinKey]
    residual_conditions: list[Expression]

    @property
    def keys(self) -> list[JoinKey]:
        return [*self.equalities, *self.range_comparisons]

    @property
    def key_expressions(self) -> list[Expression]:
        return [expression for key in self.keys for expression in (key.lookup_expression, key.driver_expression)]

    def reads_earlier_input(self, earlier_qualifier: str) -> bool:
        return any(
            earlier_qualifier in get_read_qualifiers(expression)
            for expression in (*(key.driver_expression for key in self.keys), *self.residual_conditions)
        )


def find_read_columns(nodes: Iterable[Expression | Statement]) -> set[QualifiedColumn]:
    return {
        (subexpression.qualifier, subexpression.column.name)
        for node in nodes
        for subexpression in (node, *walk_subexpressions(node))
        if isinstance(subexpression, ColumnRead)
    }


def get_required_qualifiers(condition: Expression, driver_qualifier: str) -> set[str]:
    """The inputs that `condition` needs. A pair takes `$source`, `$record` and `$doc` from its driver row."""
    reads_row_metadata = any(
        isinstance(expression, DocumentFieldRead)
        or (isinstance(expression, VariableRead) and expression.scope in ("source", "record"))
        for expression in (condition, *walk_subexpressions(condition))
    )
    return get_read_qualifiers(condition) | ({driver_qualifier} if reads_row_metadata else set())


def can_fail(condition: Expression) -> bool:
    """False only if `condition` merely compares columns and literals."""
    return not all(
        isinstance(expression, ColumnRead | CxlLiteral | Comparison | LogicalOperation | Coalesce)
        for expression in (condition, *walk_subexpressions(condition))
    )


def plan_join_chain(
    where_expression: Expression, driver_qualifier: str, lookup_qualifiers: Sequence[str]
) -> list[JoinConditions]:
    """Inputs with an equality condition are joined first, because they produce the fewest pairs."""
    conjuncts = split_where(where_expression)
    joined_qualifiers, residuals = {driver_qualifier}, conjuncts.residual_predicates
    joins: list[JoinConditions] = []
    while remaining_qualifiers := [qualifier for qualifier in lookup_qualifiers if qualifier not in joined_qualifiers]:
        candidates = [
            JoinConditions(
                candidate_qualifier,
                _find_join_keys(conjuncts.equalities, candidate_qualifier, joined_qualifiers),
                _find_join_keys(conjuncts.range_comparisons, candidate_qualifier, joined_qualifiers),
                [],
            )
            for candidate_qualifier in remaining_qualifiers
        ]
        join = max(candidates, key=lambda join: (bool(join.equalities), bool(join.range_comparisons)))
        joined_qualifiers.add(join.lookup_qualifier)
        joins.append(
            join._replace(
                residual_conditions=[
                    condition for condition in residuals if get_read_qualifiers(condition) <= joined_qualifiers
                ]
            )
        )
        residuals = [condition for condition in residuals if not get_read_qualifiers(condition) <= joined_qualifiers]
    return joins


def _find_join_keys(
    comparisons: Sequence[CrossInputComparison], qualifier: str, joined_qualifiers: set[str]
) -> list[JoinKey]:
    keys = []
    for comparison, left_qualifier, right_qualifier in comparisons:
        if left_qualifier == qualifier and right_qualifier in joined_qualifiers:
            keys.append(JoinKey(comparison.left, comparison.operator, comparison.right))
        elif right_qualifier == qualifier and left_qualifier in joined_qualifiers:
            keys.append(JoinKey(comparison.right, _MIRRORED_OPERATORS[comparison.operator], comparison.left))
    return keys
