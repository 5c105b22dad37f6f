"""Evaluates a type-checked expression, one whole column per step."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import polars as pl

from clinker_engine.base.environment import SECRET_MASK, PremaskedText
from clinker_engine.cxl import differences, tree
from clinker_engine.cxl.types import ARITHMETIC_OPERAND_KINDS, LOGICAL_OPERAND_KINDS, UNORDERED_KINDS, Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch
from clinker_engine.runtime.cxl import closures
from clinker_engine.runtime.cxl.constant_folding import fold_container
from clinker_engine.runtime.cxl.context import EvaluationContext
from clinker_engine.runtime.cxl.dispatch import CallSite, get_all_non_null_mask, get_true_mask, select_kind
from clinker_engine.runtime.cxl.kernels import collections
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.values.masks import get_common_length, set_null_unless

_NULL_CONSTANT, _TRUE_CONSTANT = values.make_nulls(1), values.make_constant(True)
ARRAY_RETURNING_WINDOW_FUNCTIONS = ("collect", "distinct")
_ALWAYS_NULL_METHOD_RECEIVER_PAIRS = {("join", Kind.STRING), ("find", Kind.ARRAY)}
_make_cached_constant = lru_cache(maxsize=4096, typed=True)(values.make_constant)


def get_binding_key(variable_read: tree.VariableRead) -> tuple[str, str, str | None]:
    """The key of a variable in `RowScope.bindings`."""
    return variable_read.scope, variable_read.name, variable_read.input_name


class ExpressionEvaluator:
    """Evaluates on one batch. In a combine, `inputs` has the aligned rows of each input, by qualifier.

    The result of an aggregate or window call is looked up in the scope, under the call's `id`.
    With `skips_side_effects`, nothing is logged, sampled or recorded.
    """

    def __init__(
        self,
        context: EvaluationContext,
        batch: Batch,
        inputs: Mapping[str, Batch] | None = None,
        *,
        skips_side_effects: bool = False,
    ) -> None:
        self.context = context
        self.batch = batch
        self.inputs = inputs or {}
        self.skips_side_effects = skips_side_effects
        self.samples = None if skips_side_effects else context.samples
        self.recorder = None if skips_side_effects else context.start_recording(batch, self.inputs)

    def evaluate(self, node: tree.Expression, scope: RowScope) -> pl.Series:
        """One value for each row of `scope`, or a constant. The values of inactive rows are unspecified."""
        column = _HANDLER_BY_NODE_CLASS[type(node)](self, node, scope)
        if self.samples is not None:
            self.samples.add(node.span, column, scope.active_row_mask)
        return column

    def evaluate_where(self, mask: pl.Series, node: tree.Expression, scope: RowScope) -> pl.Series:
        with scope.restrict_to(mask) as is_reached:
            return self.evaluate(node, scope) if is_reached else _NULL_CONSTANT

    def evaluate_standalone(self, node: tree.Expression, scope: RowScope) -> pl.Series:
        """Evaluate an expression that belongs to no statement, such as the condition of a route."""
        if self.recorder is None:
            return self.evaluate_where(scope.remaining_row_mask, node, scope)
        pending_recording = self.recorder.begin(scope, tree.ExpressionStatement(node.span, node))
        column = self.evaluate_where(scope.remaining_row_mask, node, scope)
        self.recorder.finish(pending_recording, column)
        return column

    def log_messages(self, level: str, get_messages: Callable[[], pl.Series], site: CallSite) -> None:
        """Log one message for each active row, if `level` is enabled."""
        log, scope = self.context.log, site.scope
        if not self.skips_side_effects and log.is_enabled(level):
            is_secret = self.context.is_secret(site.span)
            for message in values.broadcast(get_messages().fill_null("null"), scope.length).filter(
                scope.active_row_mask
            ):
                log.write(level, PremaskedText(SECRET_MASK if is_secret else message), site.span)

    def _get_or_load_binding(
        self, binding_key: object, scope: RowScope, load_column: Callable[[], pl.Series]
    ) -> pl.Series:
        if (column := scope.find_binding(binding_key)) is None:
            scope.root.bindings[binding_key] = load_column()
            return self._get_or_load_binding(binding_key, scope, load_column)
        return column

    def _evaluate_column(self, node: tree.ColumnRead, scope: RowScope) -> pl.Series:
        batch = self.batch if node.qualifier is None else self.inputs[node.qualifier]
        name = node.column.name
        return self._get_or_load_binding(
            (node.qualifier, name), scope, lambda: batch.frame.get_column(name, default=_NULL_CONSTANT)
        )

    def _evaluate_variable(self, node: tree.VariableRead, scope: RowScope) -> pl.Series:
        return self._get_or_load_binding(
            get_binding_key(node), scope, lambda: self.context.read_variable(node, self.batch)
        )

    def _evaluate_document_field(self, node: tree.DocumentFieldRead, scope: RowScope) -> pl.Series:
        key = "doc", node.section, node.field
        return self._get_or_load_binding(key, scope, lambda: self.context.read_document(node, self.batch))

    def _evaluate_local(self, node: tree.LocalRead, scope: RowScope) -> pl.Series:
        """Window arguments and aggregate emits are evaluated without their `let` statements, so those run here on
        demand.
        """
        if (column := scope.find_binding(node.local)) is not None:
            return column
        saved_branch_mask, scope.branch_mask = scope.branch_mask, None
        for local in find_local_dependencies(node):
            if scope.find_binding(local) is None and local.value is not None:
                scope.bindings[local] = self.evaluate(local.value, scope)
        scope.branch_mask = saved_branch_mask
        if node.local not in scope.bindings:
            raise RunError(f"A window function cannot use `{node.local.name}`, which is not part of a row.", node.span)
        return scope.bindings[node.local]

    def _evaluate_aggregate(self, node: tree.AggregateCall, scope: RowScope) -> pl.Series:
        return _NULL_CONSTANT if (column := scope.find_binding(id(node))) is None else column

    def _evaluate_window(self, node: tree.WindowCall, scope: RowScope) -> pl.Series:
        for argument in node.arguments:  # Fails each active row whose own argument fails.
            self.evaluate(argument, scope)
        return self._get_or_load_binding(id(node), scope, lambda: self.batch.get_column(get_window_column_name(node)))

    def _evaluate_unary(self, node: tree.UnaryOperation, scope: RowScope) -> pl.Series:
        operand, kind = self.evaluate(node.operand, scope), node.operand.type.kind
        if node.operator == "not":
            site = CallSite(scope, node.span, kind_mismatch_gives_null=kind not in LOGICAL_OPERAND_KINDS)
            return ~site.expect_operand_kind(operand, Kind.BOOL, "`not` needs true or false, not {0}.")
        return CallSite(scope, node.span, kind_mismatch_gives_null=kind not in ARITHMETIC_OPERAND_KINDS).apply(
            "-", operand
        )

    def _evaluate_arithmetic(self, node: tree.Arithmetic, scope: RowScope) -> pl.Series:
        result = self.evaluate(node.first_operand, scope)
        for step in node.steps:
            is_concatenation = step.type.kind is Kind.STRING and step.operator == "+"
            is_operator_defined = step.type.kind in ARITHMETIC_OPERAND_KINDS or is_concatenation
            site = CallSite(scope, step.span, kind_mismatch_gives_null=not is_operator_defined)
            result = site.apply(step.operator, result, self.evaluate(step.operand, scope))
        return result

    def _evaluate_comparison(self, node: tree.Comparison, scope: RowScope) -> pl.Series:
        left, right = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
        is_unordered = node.left.type.kind in UNORDERED_KINDS and node.left.type.kind is node.right.type.kind
        result = CallSite(scope, node.span, kind_mismatch_gives_null=is_unordered).apply(node.operator, left, right)
        return (
            set_null_unless(get_true_mask(result), get_all_non_null_mask([left, right]))
            if is_unordered and node.operator[0] in "<>"
            else result
        )

    def _evaluate_logic(self, node: tree.LogicalOperation, scope: RowScope) -> pl.Series:
        short_circuit_value = node.operator == "or"
        result = _make_cached_constant(not short_circuit_value)
        for operand in node.operands:
            with scope.restrict_to(result.ne_missing(short_circuit_value)) as is_reached:
                column = self.evaluate(operand, scope) if is_reached else _NULL_CONSTANT
                bool_values = select_kind(column, Kind.BOOL)
                if bool_values.null_count() > column.null_count():
                    _report_non_bool(CallSite(scope, operand.span), column)
            result = result | bool_values if short_circuit_value else result & bool_values
        return result

    def _evaluate_coalesce(self, node: tree.Coalesce, scope: RowScope) -> pl.Series:
        result = self.evaluate(node.operands[0], scope)
        for operand in node.operands[1:]:
            if result.has_nulls():
                fallback = self.evaluate_where(result.is_null(), operand, scope)
                if len(result) > 1:
                    scope.check_broadcast_size(fallback)
                result = values.coalesce(result, fallback)
        return result

    def _evaluate_conditional(self, node: tree.Conditional, scope: RowScope) -> pl.Series:
        subject = None if node.subject is None else self.evaluate(node.subject, scope)
        is_undecided, branch_results = _TRUE_CONSTANT, []
        for test_expression, branch_expression in node.branches:
            test_value = self.evaluate_where(is_undecided, test_expression, scope)
            is_selected = is_undecided & get_true_mask(
                test_value
                if subject is None
                else CallSite(scope, test_expression.span).apply("==", subject, test_value)
            )
            branch_results.append((is_selected, self.evaluate_where(is_selected, branch_expression, scope)))
            is_undecided = is_undecided & ~is_selected
        result = _NULL_CONSTANT if node.otherwise is None else self.evaluate_where(is_undecided, node.otherwise, scope)
        for is_selected, column in branch_results:
            if len(is_selected) > 1:
                scope.check_broadcast_size(column, result)
            result = values.choose(is_selected, column, result)
        return result

    def _evaluate_method(self, node: tree.MethodCall, scope: RowScope) -> pl.Series:
        if isinstance(node.receiver, tree.WindowCall) and is_precomputed_per_partition(node):
            return self._evaluate_window(node.receiver, scope)
        receiver, kind = self.evaluate(node.receiver, scope), node.receiver.type.kind
        if node.arguments and isinstance(closure := node.arguments[0], tree.Closure):
            site = CallSite(scope, node.span, kind_mismatch_gives_null=kind is Kind.STRING)
            return closures.call_closure_method(self.evaluate, site, node.name, receiver, closure)
        site = CallSite(
            scope, node.span, kind_mismatch_gives_null=(node.name, kind) in _ALWAYS_NULL_METHOD_RECEIVER_PAIRS
        )
        arguments = [self.evaluate(argument, scope) for argument in node.arguments]
        if node.name == "debug":
            self.log_messages(
                "trace", lambda: values.to_text(arguments[0]) + ": " + values.to_json(receiver).fill_null("null"), site
            )
            return receiver
        return site.apply(node.name, receiver, *arguments)

    def _evaluate_subscript(self, node: tree.Subscript, scope: RowScope) -> pl.Series:
        receiver = self.evaluate(node.receiver, scope)
        return CallSite(scope, node.span).apply(
            "[]", receiver, self.evaluate_where(receiver.is_not_null(), node.key, scope)
        )

    def _evaluate_array(self, node: tree.ArrayLiteral, scope: RowScope) -> pl.Series:
        if (constant := fold_container(node)) is not None:
            return values.make_constant(constant)
        return collections.build_array(self._evaluate_items(node.items, CallSite(scope, node.span)))

    def _evaluate_map(self, node: tree.MapLiteral, scope: RowScope) -> pl.Series:
        if (constant := fold_container(node)) is not None:
            return values.make_constant(constant)
        site = CallSite(scope, node.span)
        keys_and_values = self._evaluate_items([key_or_value for entry in node.entries for key_or_value in entry], site)
        return collections.build_map(site, keys_and_values[::2], keys_and_values[1::2])

    def _evaluate_items(self, nodes: Sequence[tree.Expression], site: CallSite) -> list[pl.Series]:
        items = [self.evaluate(node, site.scope) for node in nodes]
        for item in items:
            collections.check_nesting_depth(site, item)
        if get_common_length(*items) > 1:
            site.scope.check_broadcast_size(*items)
        return items

    def _evaluate_module_call(self, node: tree.ModuleCall, scope: RowScope) -> pl.Series:
        arguments = [self.evaluate(argument, scope) for argument in node.arguments]
        scope.bindings.update(zip(node.parameters, arguments, strict=True))
        if self.recorder is None or not node.parameters:
            return self.evaluate(node.body, scope)
        pending_recording = self.recorder.begin(scope, node)
        self.recorder.call_depth += 1
        column = self.evaluate(node.body, scope)
        self.recorder.finish(pending_recording, column)
        self.recorder.call_depth -= 1
        return column

    def _raise_unsupported(self, node: tree.InvalidExpression, scope: RowScope) -> pl.Series:
        raise RunError(f"This engine cannot evaluate `{node.span.text}`.", node.span)


def _report_non_bool(site: CallSite, operand: pl.Series) -> None:
    is_bool = select_kind(operand, Kind.BOOL).is_not_null()
    site.report_difference(differences.NON_BOOL_OPERAND, lambda: operand.is_not_null() & ~is_bool)


def find_local_dependencies(node: tree.Expression) -> list[tree.LocalBinding]:
    """The locals that `node` reads, directly or through `let` statements, in source order."""
    dependencies: set[tree.LocalBinding] = set()
    pending_nodes = [node]
    while pending_nodes:
        expression = pending_nodes.pop()
        for subexpression in (expression, *tree.walk_subexpressions(expression)):
            if isinstance(subexpression, tree.LocalRead) and subexpression.local not in dependencies:
                dependencies.add(subexpression.local)
                pending_nodes += [subexpression.local.value] if subexpression.local.value else []
    return sorted(dependencies, key=lambda local: local.span.start)


def is_precomputed_per_partition(call: tree.MethodCall) -> bool:
    """Whether the window applies `call` to its partition's array once, and puts the result in the receiver's column."""
    return (
        isinstance(call.receiver, tree.WindowCall)
        and call.receiver.name in ARRAY_RETURNING_WINDOW_FUNCTIONS
        and call.name in ("length", "is_empty", "join", "to_string")
        and all(isinstance(argument, tree.CxlLiteral) for argument in call.arguments)
    )


def get_window_column_name(call: tree.WindowCall) -> str:
    """The hidden column that holds a window call's result."""
    return f"{HIDDEN_PREFIX}window {id(call)}"


_HANDLER_BY_NODE_CLASS: dict[type, Callable[[ExpressionEvaluator, Any, RowScope], pl.Series]] = {
    tree.CxlLiteral: lambda _, node, scope: _make_cached_constant(node.value),
    tree.Now: lambda evaluator, node, scope: values.make_constant(evaluator.context.get_current_time()),
    tree.ColumnRead: ExpressionEvaluator._evaluate_column,
    tree.LocalRead: ExpressionEvaluator._evaluate_local,
    tree.VariableRead: ExpressionEvaluator._evaluate_variable,
    tree.UnaryOperation: ExpressionEvaluator._evaluate_unary,
    tree.Arithmetic: ExpressionEvaluator._evaluate_arithmetic,
    tree.Comparison: ExpressionEvaluator._evaluate_comparison,
    tree.LogicalOperation: ExpressionEvaluator._evaluate_logic,
    tree.Coalesce: ExpressionEvaluator._evaluate_coalesce,
    tree.Conditional: ExpressionEvaluator._evaluate_conditional,
    tree.MethodCall: ExpressionEvaluator._evaluate_method,
    tree.Subscript: ExpressionEvaluator._evaluate_subscript,
    tree.ArrayLiteral: ExpressionEvaluator._evaluate_array,
    tree.MapLiteral: ExpressionEvaluator._evaluate_map,
    tree.Comprehension: lambda evaluator, node, scope: closures.evaluate_comprehension(evaluator.evaluate, node, scope),
    tree.AggregateCall: ExpressionEvaluator._evaluate_aggregate,
    tree.WindowCall: ExpressionEvaluator._evaluate_window,
    tree.ModuleCall: ExpressionEvaluator._evaluate_module_call,
    tree.DocumentFieldRead: ExpressionEvaluator._evaluate_document_field,
    tree.InvalidExpression: ExpressionEvaluator._raise_unsupported,
}
