"""Infers the type of an undeclared name from its usage."""

from clinker_engine.cxl.builtins import METHOD_BY_NAME
from clinker_engine.cxl.tree import (
    AggregateCall,
    Arithmetic,
    Coalesce,
    Comparison,
    Expression,
    FilterStatement,
    LogicalOperation,
    MethodCall,
    UnaryOperation,
    get_children,
)
from clinker_engine.cxl.types import UNTYPED_KINDS, Kind
from clinker_lsp.features.actions.action import ActionContext
from clinker_lsp.features.edits.cxl import find_expression_path


def infer_kind_from_usage(context: ActionContext) -> Kind:
    """A string, unless the enclosing expression implies another type."""
    statement_and_path = find_expression_path(context.program, context.span) if context.program else None
    if statement_and_path is None or not statement_and_path[1]:
        return Kind.STRING
    statement, expression_path = statement_and_path
    if len(expression_path) == 1:
        return Kind.BOOL if isinstance(statement, FilterStatement) else Kind.STRING
    kind = _get_expected_kind(expression_path[-2], expression_path[-1])
    return Kind.FLOAT if kind is Kind.NUMERIC else Kind.STRING if kind in UNTYPED_KINDS else kind


def _get_expected_kind(parent: Expression, operand: Expression) -> Kind:
    match parent:
        case Comparison() | Arithmetic() | Coalesce():
            kinds = (child.type.kind for child in get_children(parent) if child)
            known_kinds = (kind for kind in kinds if kind not in UNTYPED_KINDS and kind is not Kind.NULL)
            return next(known_kinds, Kind.FLOAT if isinstance(parent, Arithmetic) else Kind.STRING)
        case LogicalOperation() | UnaryOperation(operator="not"):
            return Kind.BOOL
        case UnaryOperation() | AggregateCall(name="sum" | "avg" | "weighted_avg"):
            return Kind.FLOAT
        case MethodCall() if parent.receiver is operand:
            receiver_kinds = METHOD_BY_NAME[parent.name].receiver.kinds
            return Kind.FLOAT if Kind.FLOAT in receiver_kinds else next(iter(receiver_kinds), Kind.STRING)
        case MethodCall():
            argument_pairs = zip(parent.arguments, METHOD_BY_NAME[parent.name].parameters, strict=False)
            return next(
                (parameter.type.kind for argument, parameter in argument_pairs if argument is operand), Kind.STRING
            )
    return Kind.STRING
