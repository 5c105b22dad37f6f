"""Splits a combine's `where` into join conditions and remaining filters."""

from typing import NamedTuple

from clinker_engine.cxl.tree import (
    Coalesce,
    ColumnRead,
    Comparison,
    CxlLiteral,
    Expression,
    InvalidExpression,
    LogicalOperation,
    walk_subexpressions,
)

RANGE_OPERATORS = frozenset({"<", "<=", ">", ">="})


class CrossInputComparison(NamedTuple):
    """A comparison whose left side reads exactly one input, and whose right side reads exactly one other."""

    comparison: Comparison
    left_qualifier: str
    right_qualifier: str

    @property
    def reads_of_unqualified_operands(self) -> list[ColumnRead]:
        """The column reads of each side that has no qualified read. If there are any, this is not a join condition."""
        reads_by_operand = _find_column_reads(self.comparison.left), _find_column_reads(self.comparison.right)
        return [read for reads in reads_by_operand if all(read.is_unqualified for read in reads) for read in reads]


class Conjuncts(NamedTuple):
    """The `and` operands of a `where`."""

    equalities: list[CrossInputComparison]
    range_comparisons: list[CrossInputComparison]
    residual_predicates: list[Expression]

    @property
    def has_invalid_predicate(self) -> bool:
        """Whether a residual predicate has an error, and so may have been intended as a join condition."""
        return any(
            isinstance(expression, InvalidExpression)
            for conjunct in self.residual_predicates
            for expression in (conjunct, *walk_subexpressions(conjunct))
        )


def split_where(where_condition: Expression) -> Conjuncts:
    """A trailing `?? false`, which nullable keys require, is dropped: a null key never matches."""
    match where_condition:
        case Coalesce(operands=(condition, CxlLiteral(value=False))):
            where_condition = condition
    conjuncts = Conjuncts([], [], [])
    for conjunct in _split_conjuncts(where_condition):
        cross_comparison = _match_cross_input_comparison(conjunct)
        if cross_comparison and cross_comparison.comparison.operator == "==":
            conjuncts.equalities.append(cross_comparison)
        elif cross_comparison and cross_comparison.comparison.operator in RANGE_OPERATORS:
            conjuncts.range_comparisons.append(cross_comparison)
        else:
            conjuncts.residual_predicates.append(conjunct)
    return conjuncts


def get_read_qualifiers(expression: Expression) -> set[str]:
    """Return the qualifiers of the columns that `expression` reads."""
    return {read.qualifier for read in _find_column_reads(expression) if read.qualifier is not None}


def _find_column_reads(expression: Expression) -> list[ColumnRead]:
    return [
        subexpression
        for subexpression in (expression, *walk_subexpressions(expression))
        if isinstance(subexpression, ColumnRead)
    ]


def _split_conjuncts(expression: Expression) -> list[Expression]:
    if isinstance(expression, LogicalOperation) and expression.operator == "and":
        return [conjunct for operand in expression.operands for conjunct in _split_conjuncts(operand)]
    return [expression]


def _match_cross_input_comparison(expression: Expression) -> CrossInputComparison | None:
    if not isinstance(expression, Comparison):
        return None
    left_qualifiers, right_qualifiers = get_read_qualifiers(expression.left), get_read_qualifiers(expression.right)
    if len(left_qualifiers) == len(right_qualifiers) == 1 and left_qualifiers != right_qualifiers:
        return CrossInputComparison(expression, *left_qualifiers, *right_qualifiers)
    return None
