"""Keys and checks that the aggregate, reshape and cull nodes share."""

from collections.abc import Iterator
from typing import cast

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.cxl.join_conditions import RANGE_OPERATORS
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import (
    AggregateCall,
    Arithmetic,
    Closure,
    Coalesce,
    Comparison,
    Comprehension,
    Conditional,
    CxlLiteral,
    DocumentFieldRead,
    EmitStatement,
    Expression,
    ExpressionStatement,
    LocalRead,
    LogicalOperation,
    MethodCall,
    ModuleCall,
    Now,
    Subscript,
    VariableRead,
    get_children,
)
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.value_shapes import ShorthandShape
from clinker_engine.pipeline.node import COLUMN_NAME_SHAPE, SingleInputNode
from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.sorting import GroupSortField, check_null_orders
from clinker_engine.shapes import ListOf, Record, key, optional


class GroupingConfig(Record):
    partition_by = key(ListOf(COLUMN_NAME_SHAPE), "The columns to group by. With `[]`, all rows form one group.")
    order_by = optional(ListOf(ShorthandShape(GroupSortField)), "The order of rows within a group.")

    def resolve_key_columns(self, checked_node: CheckedNode) -> bool:
        """Resolve the key columns, and return whether all of `partition_by` are valid."""
        _, has_valid_keys = checked_node.resolve_key_columns(self.partition_by)
        checked_node.resolve_key_columns(sort_key.field for sort_key in self.order_by)
        checked_node.diagnostics += check_null_orders(cast(SingleInputNode, checked_node.node), self.order_by)
        return not self.has_errors and has_valid_keys


def check_per_group_expressions(program: CxlProgram | None) -> Iterator[Diagnostic]:
    """The outermost expressions that upstream cannot evaluate outside an aggregate function."""
    pending_expressions = _get_statement_expressions(program) if program else []
    reported_spans = set()
    while pending_expressions:
        expression = pending_expressions.pop()
        if not _is_unsupported_upstream(expression):
            pending_expressions += _get_per_group_operands(expression)
        elif expression.span not in reported_spans:
            reported_spans.add(expression.span)
            yield differences.EXPRESSIONS_OVER_AGGREGATES.create_diagnostic(expression.span)


def find_null_sensitive_expressions(program: CxlProgram, *, is_condition: bool) -> Iterator[Expression]:
    """The expressions outside aggregate functions for which a null value gives another result in upstream.

    Upstream gives false for an ordering comparison with null, and null for any `and` or `or` with null.
    """
    pending_expressions = [(expression, is_condition) for expression in _get_statement_expressions(program)]
    while pending_expressions:
        expression, treats_null_as_false = pending_expressions.pop()
        match expression:
            case Comparison() if expression.operator in RANGE_OPERATORS and not treats_null_as_false:
                yield expression
            case Comprehension() | Closure():
                pass  # Their parts cannot be evaluated without the loop variable.
            case LogicalOperation():
                yield from (
                    operand for operand in expression.operands if not isinstance(operand, Comparison | LogicalOperation)
                )
                pending_expressions += ((operand, treats_null_as_false) for operand in expression.operands)
            case Coalesce(operands=(guarded_expression, CxlLiteral(value=False))):
                pending_expressions.append((guarded_expression, True))
            case Conditional():
                branch_test_ids = {id(branch.test) for branch in expression.branches}
                pending_expressions += (
                    (operand, treats_null_as_false or id(operand) in branch_test_ids)
                    for operand in _get_per_group_operands(expression)
                )
            case _:
                pending_expressions += ((operand, False) for operand in _get_per_group_operands(expression))


def _get_statement_expressions(program: CxlProgram) -> list[Expression]:
    return [
        statement.value
        for statement in program.statements
        if isinstance(statement, EmitStatement | ExpressionStatement)
    ]


def _get_per_group_operands(expression: Expression) -> list[Expression]:
    """The operands that are evaluated once for each group, including the value of a `let`."""
    if isinstance(expression, LocalRead):
        return [expression.local.value] if expression.local.value else []
    return (
        []
        if isinstance(expression, AggregateCall)
        else [child for child in get_children(expression) if child is not None]
    )


def _is_unsupported_upstream(expression: Expression) -> bool:
    match expression:
        case MethodCall() | ModuleCall() | Subscript() | VariableRead() | DocumentFieldRead() | Now():
            return True
        case Comparison():
            kinds = {expression.left.type.kind, expression.right.type.kind}
            if expression.operator in RANGE_OPERATORS:
                return Kind.BOOL in kinds
            return kinds in ({Kind.INT, Kind.FLOAT}, {Kind.INT, Kind.DECIMAL})
        case Conditional():
            return expression.span.text.startswith("match")
        case Arithmetic():
            return any(
                operation.type.kind is Kind.STRING or (operation.operator == "%" and operation.type.kind is Kind.FLOAT)
                for operation in expression.steps
            )
    return False
