"""Decides whether a group's `match` holds for a channel's labels."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from clinker_engine.base.compatibility import NOT_PORTABLE
from clinker_engine.base.diagnostics import Note, find_first_error
from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.cxl import types
from clinker_engine.cxl.check import check_condition
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.tree import ColumnRead, Comparison, CxlLiteral, Expression, LogicalOperation, UnaryOperation
from clinker_engine.pipeline.overlays import rules
from clinker_engine.pipeline.overlays.context import OverlayContext
from clinker_engine.pipeline.overlays.file_shapes import ChannelManifest, GroupOverlay
from clinker_engine.pipeline.overlays.selection import Labels, SelectorEvaluator
from clinker_engine.shapes.scalars import infer_value

_CXL_TYPE_BY_PYTHON_TYPE = {bool: types.BOOL, int: types.INT, float: types.FLOAT, str: types.STRING}
_FUNCTION_BY_OPERATOR: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class _RuntimeEvaluationRequiredError(Exception):
    """The selector has a method call or arithmetic, which only the runtime can evaluate."""


def get_labels(manifest: ChannelManifest) -> Labels:
    label_pairs = (
        (str(name), infer_value(node)) for name, node in manifest.labels.items() if isinstance(node, YamlScalar)
    )
    return {name: value for name, value in label_pairs if value is not None}


def check_selector(
    selector: YamlScalar, labels_of_channels: Iterable[Labels], *, may_have_other_labels: bool = False
) -> CxlProgram:
    """Check `selector` against the union of all labels. A label whose type differs between channels is `any`."""
    type_by_label: dict[str, types.Type] = {}
    for name, value in (label for channel_labels in labels_of_channels for label in channel_labels.items()):
        label_type = _CXL_TYPE_BY_PYTHON_TYPE[type(value)]
        type_by_label[name] = label_type if type_by_label.get(name, label_type) == label_type else types.ANY
    columns = (
        Column(name, label_type, Symbol(SymbolKind.COLUMN, name, "", "labels"))
        for name, label_type in type_by_label.items()
    )
    schema = Schema(columns, is_incomplete=may_have_other_labels)
    return check_condition(selector, TypeEnvironment(str(selector.span.path), "", CxlContext.LABEL_SELECTOR, schema))


def matches_channel(
    group: GroupOverlay, manifest: ChannelManifest, evaluate_selector: SelectorEvaluator | None, context: OverlayContext
) -> bool:
    if (selector := group.group.match) is None:
        return False
    labels = get_labels(manifest)
    program = check_selector(selector, [labels])
    context.diagnostics += (diagnostic for diagnostic in program.diagnostics if diagnostic.rule is NOT_PORTABLE)
    first_error = find_first_error(program.diagnostics)
    error_note = Note(first_error.span, first_error.message) if first_error else None
    try:
        if program.expression and not error_note:
            return _evaluate_selector(program, program.expression, labels, evaluate_selector, context)
    except ValueError as error:
        error_note = Note(selector.inner_span, str(error))
    if error_note and not manifest.has_errors:
        message = f"The `match` condition of the group `{group.group.name}` fails on these labels. {error_note.message}"
        context.diagnostics.append(
            rules.FAILED_SELECTOR.create_diagnostic(manifest.get_key_span("labels"), message, notes=(error_note,))
        )
    return False


def _evaluate_selector(
    program: CxlProgram,
    expression: Expression,
    labels: Labels,
    evaluate_with_runtime: SelectorEvaluator | None,
    context: OverlayContext,
) -> bool:
    try:
        return _evaluate_without_runtime(expression, labels) is True
    except _RuntimeEvaluationRequiredError:
        context.has_unevaluated_selector |= evaluate_with_runtime is None
        return evaluate_with_runtime is not None and evaluate_with_runtime(program, labels) is True


def _evaluate_without_runtime(expression: Expression, labels: Labels) -> object:
    """Labels are never null, so two-valued logic is sufficient."""
    match expression:
        case CxlLiteral() if expression.value is not None:
            return expression.value
        case ColumnRead():
            return labels[expression.column.name]
        case Comparison() if expression.left.type.kind is not types.Kind.BOOL or expression.operator in ("==", "!="):
            return _FUNCTION_BY_OPERATOR[expression.operator](
                _evaluate_without_runtime(expression.left, labels), _evaluate_without_runtime(expression.right, labels)
            )
        case LogicalOperation() if all(operand.type == types.BOOL for operand in expression.operands):
            reduce_operands = all if expression.operator == "and" else any
            return reduce_operands(_evaluate_without_runtime(operand, labels) for operand in expression.operands)
        case UnaryOperation(operator="not") if expression.operand.type == types.BOOL:
            return not _evaluate_without_runtime(expression.operand, labels)
    raise _RuntimeEvaluationRequiredError
