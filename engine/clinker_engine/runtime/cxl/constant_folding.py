"""Folds array and map literals whose items are all literals, which is far cheaper than building them item by item."""

from clinker_engine.cxl import tree
from clinker_engine.runtime.values import Value

_MAX_FOLD_DEPTH = 8


class _NotConstantError(Exception):
    pass


def fold_container(node: tree.ArrayLiteral | tree.MapLiteral) -> Value:
    """Return the value of `node`, or None if it is not constant."""
    try:
        return _fold_expression(node, _MAX_FOLD_DEPTH)
    except _NotConstantError:
        return None


def _fold_expression(node: tree.Expression, remaining_depth: int) -> Value:
    match node:
        case tree.CxlLiteral():
            return node.value
        case tree.UnaryOperation(operator="-", operand=tree.CxlLiteral(value=int() | float() as number)):
            if not isinstance(number, bool):
                return -number
        case tree.ArrayLiteral() if remaining_depth:
            return [_fold_expression(item, remaining_depth - 1) for item in node.items]
        case tree.MapLiteral() if remaining_depth:
            entries = {_fold_key(key): _fold_expression(value, remaining_depth - 1) for key, value in node.entries}
            if len(entries) == len(node.entries):  # A duplicate in a computed key fails the row.
                return entries
    raise _NotConstantError


def _fold_key(key: tree.Expression) -> str:
    """A key with a leading backslash is validated when the map is built."""
    if isinstance(key, tree.CxlLiteral) and isinstance(key.value, str) and not key.value.startswith("\\"):
        return key.value
    raise _NotConstantError
