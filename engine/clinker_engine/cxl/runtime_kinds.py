"""The kinds that an expression's values may have at run time, where its static type is wider or narrower.

`price ?? 0` has the type float, but is an int on some rows. `fee.max(0)` has the type numeric, but may be a decimal.
"""

from clinker_engine.cxl.tree import Arithmetic, Coalesce, Conditional, Expression, LocalRead, MethodCall, UnaryOperation
from clinker_engine.cxl.types import NUMBER_KINDS, UNTYPED_KINDS, Kind

_MAX_INFERENCE_DEPTH = 6
_INEXACT_STATIC_KINDS = NUMBER_KINDS | UNTYPED_KINDS
_KIND_PRESERVING_METHODS = frozenset({"abs", "round", "round_to", "debug"})
_OPERAND_SELECTING_METHODS = frozenset({"min", "max", "clamp", "catch"})


def infer_runtime_kinds(expression: Expression, remaining_depth: int = _MAX_INFERENCE_DEPTH) -> set[Kind]:
    """Look through `remaining_depth` levels of `let`s, branches and methods that return an operand."""
    if remaining_depth == 0 or expression.type.kind not in _INEXACT_STATIC_KINDS:
        return {expression.type.kind}
    operands: list[Expression]
    match expression:
        case LocalRead(local=local) if local.value is not None:
            operands = [local.value]
        case UnaryOperation(operand=operand):
            operands = [operand]
        case Coalesce():
            operands = list(expression.operands)
        case Conditional(branches=branches, otherwise=otherwise):
            operands = [branch.value for branch in branches] + ([otherwise] if otherwise else [])
        case MethodCall(name=name, receiver=receiver) if name in _KIND_PRESERVING_METHODS:
            operands = [receiver]
        case MethodCall(name=name, receiver=receiver) if name in _OPERAND_SELECTING_METHODS:
            operands = [receiver, *expression.arguments]
        case Arithmetic(first_operand=first_operand, steps=steps):
            kinds_by_operand = [
                infer_runtime_kinds(operand, remaining_depth - 1)
                for operand in (first_operand, *(step.operand for step in steps))
            ]
            excluded_kinds = set() if all(Kind.INT in kinds for kinds in kinds_by_operand) else {Kind.INT}
            return set().union(*kinds_by_operand) - excluded_kinds
        case _:
            return {expression.type.kind}
    return set().union(*(infer_runtime_kinds(operand, remaining_depth - 1) for operand in operands))


def mixes_decimal_with_float(left: Expression, right: Expression) -> bool:
    """Whether one operand may be a decimal while the other is a float."""
    left_kinds, right_kinds = infer_runtime_kinds(left), infer_runtime_kinds(right)
    return (Kind.DECIMAL in left_kinds and Kind.FLOAT in right_kinds) or (
        Kind.FLOAT in left_kinds and Kind.DECIMAL in right_kinds
    )
