"""Closures and comprehensions: flatten the arrays, evaluate the body on all their items at once, and regroup."""

from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.dispatch import CallSite, flatten_items, get_true_mask, select_kind
from clinker_engine.runtime.cxl.kernels.collections import build_array, filter_items
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.values import broadcast, flatten, make_arrays
from clinker_engine.runtime.values.containers import (
    count_true_by_row,
    find_first_true_index_by_row,
    get_item_counts,
    get_item_row_indexes,
    sum_by_row,
)
from clinker_engine.runtime.values.layout import unwrap_single_kind
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

EvaluateFunction = Callable[[tree.Expression, RowScope], pl.Series]


_MAX_SLICE_ITEMS = 2**18
"""How many items are evaluated at once. A constant array has all of its items on every row."""
_MIN_SCAN_ROWS = 2048
"""From this many rows on, one pass over the rows for each item of a constant array costs less than flattening."""
_ROW_DEPENDENT_NODE_CLASSES = (
    tree.ColumnRead,
    tree.VariableRead,
    tree.DocumentFieldRead,
    tree.AggregateCall,
    tree.WindowCall,
    tree.ModuleCall,
)
_HASHABLE_KINDS = (Kind.STRING, Kind.INT, Kind.DATE, Kind.BOOL)


def call_closure_method(
    evaluate: EvaluateFunction, site: CallSite, method_name: str, receiver: pl.Series, closure: tree.Closure
) -> pl.Series:
    scope = site.scope
    arrays = site.expect_operand_kind(receiver, Kind.ARRAY, f"`{method_name}` needs an array, not {{0}}.")

    def apply_to_rows(row_scope: RowScope, arrays: pl.Series) -> pl.Series:
        return _apply_closure(evaluate, row_scope, method_name, arrays, closure)

    is_row_independent = len(arrays) == 1 and _is_row_independent([closure.body], closure.parameter, scope)
    if (
        len(arrays) == 1 < scope.length
        and method_name in ("any", "find")
        and not is_row_independent
        and get_item_counts(arrays)[0]
    ):
        items = flatten_items(arrays)
        item_indexes = _find_items_by_hash(evaluate, scope, items, closure)
        if item_indexes is None and scope.length >= _MIN_SCAN_ROWS:
            item_indexes = _find_items_by_scan(evaluate, scope, items, closure)
        if item_indexes is not None:
            return (
                item_indexes.is_not_null() if method_name == "any" else unwrap_single_kind(items.gather(item_indexes))
            )
    return _apply_in_slices(apply_to_rows, scope, arrays, is_row_independent=is_row_independent)


def _is_row_independent(expressions: Iterable[tree.Expression], variable: tree.LocalBinding, scope: RowScope) -> bool:
    """Whether `expressions` read only `variable`, literals, and locals that are constant in `scope`."""
    for subexpression in (
        subexpression
        for expression in expressions
        for subexpression in (expression, *tree.walk_subexpressions(expression))
    ):
        if isinstance(subexpression, tree.LocalRead) and subexpression.local is not variable:
            if (column := scope.find_binding(subexpression.local)) is None or len(column) != 1:
                return False
        elif isinstance(subexpression, _ROW_DEPENDENT_NODE_CLASSES):
            return False
    return True


def _find_items_by_hash(
    evaluate: EvaluateFunction, scope: RowScope, items: pl.Series, closure: tree.Closure
) -> pl.Series | None:
    """For `it => it == value`, return the index of each row's first equal item by hashing. Else return None."""
    match closure.body:
        case tree.Comparison(operator="==", left=tree.LocalRead(local=closure.parameter), right=search_expression):
            pass
        case tree.Comparison(operator="==", right=tree.LocalRead(local=closure.parameter), left=search_expression):
            pass
        case _:
            return None
    subexpressions = (search_expression, *tree.walk_subexpressions(search_expression))
    reads_item = any(
        isinstance(subexpression, tree.LocalRead) and subexpression.local is closure.parameter
        for subexpression in subexpressions
    )
    if reads_item or values.get_kind(items) not in _HASHABLE_KINDS:
        return None
    if (search_values := evaluate(search_expression, scope)).dtype != items.dtype:
        return None
    item_indexes = items.arg_unique()
    return search_values.replace_strict(items.gather(item_indexes), item_indexes, default=None, return_dtype=pl.UInt32)


def _find_items_by_scan(
    evaluate: EvaluateFunction, scope: RowScope, items: pl.Series, closure: tree.Closure
) -> pl.Series:
    """Return the index of each row's first matching item, evaluating the closure once per item on all rows."""
    item_scope = scope.create_child(make_row_indexes(scope.length))
    item_indexes = pl.repeat(None, scope.length, dtype=pl.UInt32, eager=True)
    for index in range(len(items)):
        item_scope.bindings[closure.parameter] = unwrap_single_kind(items.slice(index, 1))
        if (is_match := get_true_mask(evaluate(closure.body, item_scope)) & item_scope.remaining_row_mask).any():
            item_indexes = pl.Series([index], dtype=pl.UInt32).zip_with(is_match, item_indexes)
            item_scope.drop(is_match)
            if not item_scope.remaining_row_mask.any():
                break
    scope.merge_errors(item_scope)
    return item_indexes


def _apply_in_slices(
    apply_to_rows: Callable[[RowScope, pl.Series], pl.Series],
    scope: RowScope,
    arrays: pl.Series,
    *,
    is_row_independent: bool,
) -> pl.Series:
    """Call `apply_to_rows` on slices of `scope`, so that a constant array is never repeated for many rows."""
    if len(arrays) == 1 < scope.length and is_row_independent and scope.active_row_mask.any():
        single_row_scope = scope.create_child(scope.active_row_mask.arg_true().head(1))
        result = apply_to_rows(single_row_scope, arrays)
        if not single_row_scope.errors:
            return result
    slice_length = max(_MAX_SLICE_ITEMS // (get_item_counts(arrays)[0] or 1), 1) if len(arrays) == 1 else scope.length
    if slice_length >= scope.length:
        return apply_to_rows(scope, broadcast(arrays, scope.length))
    results = []
    for start in range(0, scope.length, slice_length):
        slice_scope = scope.create_child(make_row_indexes(min(slice_length, scope.length - start)) + start)
        results.append(broadcast(apply_to_rows(slice_scope, broadcast(arrays, slice_scope.length)), slice_scope.length))
        scope.merge_errors(slice_scope)
    return values.concat(results)


def _apply_closure(
    evaluate: EvaluateFunction, scope: RowScope, method_name: str, arrays: pl.Series, closure: tree.Closure
) -> pl.Series:
    item_scope = _create_item_scope(scope, arrays, closure.parameter)
    results = (
        broadcast(evaluate(closure.body, item_scope), item_scope.length) if item_scope.length else values.make_nulls(0)
    )
    scope.merge_errors(
        item_scope,
        _get_mask_through_first_match(results, arrays, item_scope) if method_name in ("find", "any") else None,
    )
    return RESULT_BUILDER_BY_CLOSURE_METHOD[method_name](arrays, results)


def evaluate_comprehension(evaluate: EvaluateFunction, node: tree.Comprehension, scope: RowScope) -> pl.Series:
    source = evaluate(node.iterable, scope)
    arrays = CallSite(scope, node.iterable.span).expect_kind(
        source, Kind.ARRAY, "`for` needs an array, not {0}.", nullable=False
    )
    expressions = [node.item, node.condition] if node.condition else [node.item]
    return _apply_in_slices(
        partial(_apply_comprehension, evaluate, node),
        scope,
        arrays,
        is_row_independent=len(arrays) == 1 and _is_row_independent(expressions, node.loop_variable, scope),
    )


def _apply_comprehension(
    evaluate: EvaluateFunction, node: tree.Comprehension, scope: RowScope, arrays: pl.Series
) -> pl.Series:
    item_scope = _create_item_scope(scope, arrays, node.loop_variable)
    if not item_scope.length:
        return arrays
    if node.condition is not None:
        site, condition_values = CallSite(item_scope, node.condition.span), evaluate(node.condition, item_scope)
        item_scope.drop(
            ~get_true_mask(
                site.expect_kind(
                    condition_values, Kind.BOOL, "The condition must be true or false, not {0}.", nullable=False
                )
            )
        )
    items = broadcast(evaluate(node.item, item_scope), item_scope.length)
    scope.merge_errors(item_scope)
    return make_arrays(
        items.filter(item_scope.remaining_row_mask),
        count_true_by_row(item_scope.remaining_row_mask, get_item_counts(arrays)),
    )


def _create_item_scope(scope: RowScope, arrays: pl.Series, item_binding: tree.LocalBinding) -> RowScope:
    item_scope = scope.create_child(get_item_row_indexes(get_item_counts(arrays)))
    item_scope.bindings[item_binding] = flatten_items(arrays)
    return item_scope


def _get_mask_through_first_match(results: pl.Series, arrays: pl.Series, item_scope: RowScope) -> pl.Series | None:
    if not item_scope.errors:
        return None
    first_match_indexes = find_first_true_index_by_row(
        get_true_mask(results) & item_scope.remaining_row_mask, get_item_counts(arrays)
    )
    return ~values.is_true(make_row_indexes(item_scope.length) > first_match_indexes.gather(item_scope.parent_indexes))


def _flat_map(arrays: pl.Series, results: pl.Series) -> pl.Series:
    subarrays = select_kind(results, Kind.ARRAY)
    if subarrays.null_count() > results.null_count():
        scalars = set_null_unless(results, subarrays.is_null())
        subarrays = values.coalesce(
            subarrays, set_null_unless(build_array([unwrap_single_kind(scalars)]), scalars.is_not_null())
        )
    return make_arrays(flatten(subarrays), sum_by_row(get_item_counts(subarrays).fill_null(0), get_item_counts(arrays)))


RESULT_BUILDER_BY_CLOSURE_METHOD: dict[str, Callable[[pl.Series, pl.Series], pl.Series]] = {
    "map": lambda arrays, results: make_arrays(results, get_item_counts(arrays)),
    "flat_map": _flat_map,
    "filter": lambda arrays, results: filter_items(arrays, get_true_mask(results)),
    "any": lambda arrays, results: count_true_by_row(get_true_mask(results), get_item_counts(arrays)) > 0,
    "find": lambda arrays, results: unwrap_single_kind(
        flatten(arrays).gather(find_first_true_index_by_row(get_true_mask(results), get_item_counts(arrays)))
    ),
}
"""Each function takes the arrays, and the closure's result for each of their items."""
