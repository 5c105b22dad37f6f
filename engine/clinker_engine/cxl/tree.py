"""The typed tree, which the runtime evaluates: every name is resolved, and every expression has a type and a span.

Chains of operators and of `else if` are flat, and nesting is capped at `MAX_NESTING_DEPTH`, so traversals recurse.
Parentheses have no node. Types follow the static rules: an `if` of type float may still give an int on one row, and
`try_int()` is not nullable. Nodes are tuples for speed, so compare them by class or identity, not by `==`.
"""

import sys
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.base.symbols import Symbol
from clinker_engine.cxl.schema import Column
from clinker_engine.cxl.types import Type

MAX_NESTING_DEPTH = 200
MAX_METHOD_CHAIN_LENGTH = 2000
"""A method chain is exempt from `MAX_NESTING_DEPTH`, but each call contains its receiver, so it has its own limit."""
# A traversal uses several stack frames per level, which exceeds Python's default limit of 1,000.
sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_NESTING_DEPTH * 20 + MAX_METHOD_CHAIN_LENGTH * 8))

type LiteralValue = bool | int | float | str | date | None


class LocalBinding:
    """One binding of a name: a `let`, a loop variable, `it` or a parameter. Rebinding the name creates another."""

    __slots__ = ("is_read", "name", "span", "symbol", "type", "value")

    def __init__(self, name: str, type: Type, span: Span, symbol: Symbol, value: Expression | None = None) -> None:
        self.name = name
        self.type = type
        self.span = span
        self.symbol = symbol
        self.value = value  # Only a `let` has one.
        self.is_read = False

    def __repr__(self) -> str:
        return f"LocalBinding({self.name}: {self.type})"


class CxlLiteral(NamedTuple):
    type: Type
    span: Span
    value: LiteralValue


class Now(NamedTuple):
    type: Type
    span: Span


class ColumnRead(NamedTuple):
    """In a combine, `qualifier` is set even if the source text omits it; `is_unqualified` is then true."""

    type: Type
    span: Span
    column: Column
    qualifier: str | None = None
    is_unqualified: bool = False


class LocalRead(NamedTuple):
    type: Type
    span: Span
    local: LocalBinding


class VariableRead(NamedTuple):
    """`$scope.name`, or `$source.input.name`. A built-in variable, such as `$source.row`, has no symbol."""

    type: Type
    span: Span
    scope: str
    name: str
    symbol: Symbol | None
    input_name: str | None = None


class DocumentFieldRead(NamedTuple):
    type: Type
    span: Span
    section: str
    field: str


class UnaryOperation(NamedTuple):
    """`operator` is `-` or `not`."""

    type: Type
    span: Span
    operator: str
    operand: Expression


class ArithmeticStep(NamedTuple):
    """One of `+ - * / %` and its right operand. The type and span cover the chain up to this step."""

    type: Type
    span: Span
    operator: str
    operand: Expression


class Arithmetic(NamedTuple):
    """`first_operand`, then each step in turn, left to right."""

    type: Type
    span: Span
    first_operand: Expression
    steps: tuple[ArithmeticStep, ...]


class Comparison(NamedTuple):
    type: Type
    span: Span
    operator: str
    left: Expression
    right: Expression


class LogicalOperation(NamedTuple):
    """`operator` is `and` or `or`."""

    type: Type
    span: Span
    operator: str
    operands: tuple[Expression, ...]


class Coalesce(NamedTuple):
    type: Type
    span: Span
    operands: tuple[Expression, ...]


class ConditionalBranch(NamedTuple):
    test: Expression
    value: Expression


class Conditional(NamedTuple):
    """An `if` chain or a `match`: the first branch whose test is true, or equals `subject` if there is one.

    `otherwise` is the `else` or the `_` arm. Arms after `_` are omitted.
    """

    type: Type
    span: Span
    subject: Expression | None
    branches: tuple[ConditionalBranch, ...]
    otherwise: Expression | None


class MethodCall(NamedTuple):
    """`name` is a key of `builtins.METHOD_BY_NAME`. A closure is always the only argument."""

    type: Type
    span: Span
    name: str
    receiver: Expression
    arguments: tuple[Expression, ...]


class Closure(NamedTuple):
    type: Type
    span: Span
    parameter: LocalBinding
    body: Expression


class Subscript(NamedTuple):
    """`receiver[key]`. A dotted path into a map is the same, with a literal key."""

    type: Type
    span: Span
    receiver: Expression
    key: Expression


class ArrayLiteral(NamedTuple):
    type: Type
    span: Span
    items: tuple[Expression, ...]


class MapLiteral(NamedTuple):
    """Pairs of a key and a value. A static key is a string `CxlLiteral`."""

    type: Type
    span: Span
    entries: tuple[tuple[Expression, Expression], ...]


class Comprehension(NamedTuple):
    type: Type
    span: Span
    item: Expression
    loop_variable: LocalBinding
    iterable: Expression
    condition: Expression | None


class AggregateCall(NamedTuple):
    """`name` is a key of `builtins.AGGREGATE_BY_NAME`. `count(*)` has no arguments."""

    type: Type
    span: Span
    name: str
    arguments: tuple[Expression, ...]


class WindowCall(NamedTuple):
    """`name` is a key of `builtins.WINDOW_FUNCTION_BY_NAME`.

    `result_column_read` is the `amount` of `$window.lag(1).amount`.
    """

    type: Type
    span: Span
    name: str
    arguments: tuple[Expression, ...]
    result_column_read: ColumnRead | None = None


class ModuleCall(NamedTuple):
    """A module's function, or its constant with no arguments: bind each parameter to its argument, then run `body`.

    The body is typed for these arguments, and its spans are in the module's file. Calls may share one body.
    """

    type: Type
    span: Span
    symbol: Symbol
    parameters: tuple[LocalBinding, ...]
    arguments: tuple[Expression, ...]
    body: Expression


class InvalidExpression(NamedTuple):
    """An expression with an error or an unresolvable name. It holds its valid subexpressions, and never runs."""

    type: Type
    span: Span
    subexpressions: tuple[Expression, ...] = ()


type Expression = (
    CxlLiteral
    | Now
    | ColumnRead
    | LocalRead
    | VariableRead
    | DocumentFieldRead
    | UnaryOperation
    | Arithmetic
    | Comparison
    | LogicalOperation
    | Coalesce
    | Conditional
    | MethodCall
    | Closure
    | Subscript
    | ArrayLiteral
    | MapLiteral
    | Comprehension
    | AggregateCall
    | WindowCall
    | ModuleCall
    | InvalidExpression
)


class LetStatement(NamedTuple):
    """Inside `emit each`, a `let` that rebinds an outer name sets `loop_carried_local` for the next element."""

    span: Span
    local: LocalBinding
    value: Expression
    loop_carried_local: LocalBinding | None = None


class EmitStatement(NamedTuple):
    span: Span
    column: Column
    value: Expression
    name_span: Span


class EmitVariableStatement(NamedTuple):
    """`emit $scope.name = value`."""

    span: Span
    target: VariableRead
    value: Expression


class EmitEachStatement(NamedTuple):
    span: Span
    local: LocalBinding
    iterable: Expression
    is_outer: bool
    body: tuple[Statement, ...]


class FilterStatement(NamedTuple):
    span: Span
    value: Expression


class DistinctStatement(NamedTuple):
    """With no `key`, the whole input row is the key."""

    span: Span
    key: Expression | None


class TraceStatement(NamedTuple):
    """`level` is `trace`, `debug`, `info`, `warn` or `error`."""

    span: Span
    level: str
    guard: Expression | None
    message: Expression


class ExpressionStatement(NamedTuple):
    """An expression whose value is discarded. It can still fail the row."""

    span: Span
    value: Expression


type Statement = (
    LetStatement
    | EmitStatement
    | EmitVariableStatement
    | EmitEachStatement
    | FilterStatement
    | DistinctStatement
    | TraceStatement
    | ExpressionStatement
)


def get_children(node: Expression | Statement) -> Iterable[Expression | None]:
    """Return the direct subexpressions of `node`, with None for an omitted optional part."""
    match node:
        case CxlLiteral() | ColumnRead() | LocalRead() | VariableRead() | DocumentFieldRead() | Now():
            return ()
        case MethodCall():
            return (node.receiver, *node.arguments)
        case LetStatement() | EmitStatement() | FilterStatement() | ExpressionStatement():
            return (node.value,)
        case Arithmetic():
            return (node.first_operand, *(step.operand for step in node.steps))
        case Comparison():
            return (node.left, node.right)
        case LogicalOperation() | Coalesce():
            return node.operands
        case Conditional():
            return (
                node.subject,
                *(subexpression for branch in node.branches for subexpression in branch),
                node.otherwise,
            )
        case UnaryOperation():
            return (node.operand,)
        case Closure():
            return (node.body,)
        case Subscript():
            return (node.receiver, node.key)
        case ArrayLiteral():
            return node.items
        case MapLiteral():
            return [subexpression for entry in node.entries for subexpression in entry]
        case Comprehension():
            return (node.item, node.iterable, node.condition)
        case AggregateCall() | ModuleCall():
            return node.arguments
        case WindowCall():
            return (*node.arguments, node.result_column_read)
        case InvalidExpression():
            return node.subexpressions
        case EmitVariableStatement():
            return (node.target, node.value)
        case EmitEachStatement():
            return (node.iterable,)
        case DistinctStatement():
            return (node.key,)
        case TraceStatement():
            return (node.guard, node.message)


def walk_subexpressions(node: Expression | Statement) -> Iterator[Expression]:
    """Yield the subexpressions of `node` in preorder. Blocks and module bodies are not entered."""
    pending_expressions = [*get_children(node)][::-1]
    while pending_expressions:
        if (expression := pending_expressions.pop()) is not None:
            yield expression
            pending_expressions += [*get_children(expression)][::-1]


def flatten_statements(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Yield the statements in source order, including those inside `emit each` blocks."""
    for statement in statements:
        yield statement
        if isinstance(statement, EmitEachStatement):
            yield from flatten_statements(statement.body)
