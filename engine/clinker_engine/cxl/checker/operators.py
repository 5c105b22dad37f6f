"""Arithmetic, comparisons, logic and `??`."""

from clinker_engine.base.diagnostics import Fix
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker.constant_conditions import report_constant_comparison, report_constant_logical_operation
from clinker_engine.cxl.checker.conversion_fixes import (
    LOW_PRECEDENCE_NODE_TYPES,
    build_conversion_fixes,
    build_method_call_fix,
    build_operand_conversion_fixes,
    reject_decimal_with_float,
)
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.checker.upstream_limits import check_chain_length
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.runtime_kinds import mixes_decimal_with_float
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import (
    Arithmetic,
    ArithmeticStep,
    Coalesce,
    ColumnRead,
    Comparison,
    CxlLiteral,
    Expression,
    LocalRead,
    LogicalOperation,
    UnaryOperation,
)
from clinker_engine.cxl.types import (
    ANY,
    ARITHMETIC_OPERAND_KINDS,
    BOOL,
    CONTAINER_KINDS,
    LOGICAL_OPERAND_KINDS,
    NUMERIC,
    UNKNOWN,
    Kind,
    Type,
    make_nullable,
    may_be_null,
    unify_types,
)

_RUNTIME_RESOLVED_KINDS = (Kind.NUMERIC, Kind.ANY)
_MAX_KIND_INFERENCE_STEP_COUNT = 8
_DATE_KINDS = (Kind.DATE, Kind.DATE_TIME)


def _check_arithmetic(checker: CxlChecker, node: CxlNode) -> Expression:
    chain_nodes = node.children
    first_operand = checker.check(chain_nodes[0])
    chain_type = first_operand.type
    steps: list[ArithmeticStep] = []
    for index in range(1, len(chain_nodes), 2):
        operand = checker.check(chain_nodes[index + 1])
        step_operands = [(chain_nodes[0], first_operand)] * (index == 1) + [(chain_nodes[index + 1], operand)]
        result_type = _unify_operand_types(chain_type, operand.type)
        if (
            result_type is None
            or chain_type.kind not in ARITHMETIC_OPERAND_KINDS
            or operand.type.kind not in ARITHMETIC_OPERAND_KINDS
        ):
            result_type = _check_non_numeric_step(checker, chain_nodes[: index + 2], chain_type, step_operands)
        elif index == 1:
            _report_decimal_with_float(checker, chain_nodes[index], first_operand, operand)
        elif chain_type.kind in _RUNTIME_RESOLVED_KINDS or operand.type.kind in _RUNTIME_RESOLVED_KINDS:
            left = Arithmetic(chain_type, steps[-1].span, first_operand, tuple(steps[-_MAX_KIND_INFERENCE_STEP_COUNT:]))
            _report_decimal_with_float(checker, chain_nodes[index], left, operand)
        for _, step_operand in step_operands:
            _report_upstream_let_type_conflict(checker, step_operand, NUMERIC)
        chain_type = make_nullable(result_type, may_be_null(chain_type) or may_be_null(operand.type))
        steps.append(
            ArithmeticStep(
                chain_type,
                checker.get_range_span(chain_nodes[0], chain_nodes[index + 1]),
                chain_nodes[index].text,
                operand,
            )
        )
    return Arithmetic(chain_type, steps[-1].span, first_operand, tuple(steps))


def _unify_operand_types(left: Type, right: Type) -> Type | None:
    """Like `unify_types`, but a decimal with a `numeric` gives `any`: only the run shows whether that is an int."""
    return unify_types(left, right) or (ANY if {left.kind, right.kind} == {Kind.DECIMAL, Kind.NUMERIC} else None)


def _check_non_numeric_step(
    checker: CxlChecker, chain_nodes: list[CxlNode], left_type: Type, operands: list[tuple[CxlNode, Expression]]
) -> Type:
    """Return the type of the last step of `chain_nodes`, which has a non-numeric or mismatched operand."""
    operator_node, right_type = chain_nodes[-2], operands[-1][1].type
    left_node = chain_nodes[0] if len(chain_nodes) == 3 else CxlNode("arithmetic", chain_nodes[:-2])
    result_type = _unify_operand_types(left_type, right_type)
    if result_type is None:
        fixes = build_operand_conversion_fixes(
            checker, (left_node, left_type.kind), (chain_nodes[-1], right_type.kind), operator_node.text
        )
        hint = " Use `add_days`." if left_type.kind in _DATE_KINDS and right_type.kind is Kind.INT else ""
        checker.report(
            rules.TYPE_ERROR,
            operator_node,
            f"`{operator_node.text}` cannot combine {left_type} and {right_type}.{hint}",
            *fixes,
        )
        return UNKNOWN
    non_numeric_column_reads = [
        (node, operand)
        for node, operand in operands
        if _is_unqualified_column_read(node, operand) and operand.type.kind not in ARITHMETIC_OPERAND_KINDS
    ]
    if result_type.kind is Kind.STRING and operator_node.text == "+":
        for node, _ in non_numeric_column_reads:
            checker.report_difference(
                differences.STRING_COLUMN_PLUS, node, build_method_call_fix(checker, node, "to_string()")
            )
    elif non_numeric_column_reads and result_type.kind is not Kind.UNKNOWN:
        node, column_read = non_numeric_column_reads[0]
        fixes = _build_diff_days_fixes(checker, left_node, operator_node, chain_nodes[-1], right_type)
        fixes += build_conversion_fixes(checker, node, column_read.type.kind, Kind.FLOAT)
        message = f"`{operator_node.text}` needs numbers, but `{node.unparenthesized.text}` is {column_read.type}."
        checker.report(rules.TYPE_ERROR, node, message, *fixes)
        return UNKNOWN
    elif result_type.kind not in ARITHMETIC_OPERAND_KINDS or any(
        isinstance(operand, CxlLiteral) and operand.value is None for _, operand in operands
    ):
        fixes = _build_diff_days_fixes(checker, left_node, operator_node, chain_nodes[-1], right_type)
        checker.report(
            rules.ALWAYS_NULL,
            operator_node,
            f"`{operator_node.text}` on {left_type} and {right_type} always gives null.",
            *fixes,
        )
    return result_type


def _build_diff_days_fixes(
    checker: CxlChecker, left_node: CxlNode, operator_node: CxlNode, right_node: CxlNode, right_type: Type
) -> list[Fix]:
    if operator_node.text != "-" or right_type.kind is not Kind.DATE or left_node.type in LOW_PRECEDENCE_NODE_TYPES:
        return []
    return [
        checker.build_fix(
            "Use `diff_days`",
            left_node.end,
            right_node.end,
            f".diff_days({checker.get_source_text(right_node.unparenthesized)})",
        )
    ]


def _is_unqualified_column_read(node: CxlNode, expression: Expression) -> bool:
    return isinstance(expression, ColumnRead) and node.unparenthesized.type == "NAME"


def _report_decimal_with_float(
    checker: CxlChecker, operator_node: CxlNode, left: Expression, right: Expression
) -> None:
    """The static types hide such a mix only if one of them is `numeric` or `any`."""
    if (
        left.type.kind in _RUNTIME_RESOLVED_KINDS or right.type.kind in _RUNTIME_RESOLVED_KINDS
    ) and mixes_decimal_with_float(left, right):
        checker.report_difference(differences.DECIMAL_WITH_FLOAT, operator_node)


def _report_upstream_let_type_conflict(checker: CxlChecker, operand: Expression, usage_type: Type) -> None:
    """Warn where upstream, which infers a `let`'s type from its uses, would report a false type conflict."""
    if not isinstance(operand, LocalRead) or operand.local in checker.element_locals or checker.current_module:
        return
    if usage_type == ANY:
        return
    name = operand.local.name
    if not checker.environment.schema_by_qualifier and (column := checker.environment.schema.get(name)):
        has_conflict = _has_upstream_type_conflict(column.type, usage_type)
    else:
        has_conflict = unify_types(checker.upstream_let_types.setdefault(name, usage_type), usage_type) is None
    if has_conflict:
        checker.add_diagnostic(differences.LET_TYPE_INFERENCE.create_diagnostic(operand.span))


def _has_upstream_type_conflict(declared_type: Type, usage_type: Type) -> bool:
    is_decimal_used_as_numeric = declared_type.kind is Kind.DECIMAL and usage_type == NUMERIC
    return unify_types(declared_type, usage_type) is None and not is_decimal_used_as_numeric


def _check_comparison(checker: CxlChecker, node: CxlNode) -> Expression:
    left_node, operator_node, right_node, *chained_nodes = node.children
    if chained_nodes or left_node.unparenthesized.type == "comparison":
        return _reject_chained_comparison(checker, node)
    left, right = checker.check(left_node), checker.check(right_node)
    is_equality = operator_node.text in ("==", "!=")
    type = make_nullable(BOOL, not is_equality and (may_be_null(left.type) or may_be_null(right.type)))
    comparison = Comparison(type, checker.get_span(node), operator_node.text, left, right)
    if _unify_operand_types(left.type, right.type) is None:
        fixes = build_operand_conversion_fixes(
            checker, (left_node, left.type.kind), (right_node, right.type.kind), operator_node.text
        )
        checker.report(
            rules.TYPE_ERROR,
            operator_node,
            f"`{operator_node.text}` cannot compare {left.type} with {right.type}.",
            *fixes,
        )
        return comparison._replace(type=BOOL)
    if is_equality and left.type.kind in CONTAINER_KINDS and right.type.kind is not Kind.NULL:
        checker.report_difference(differences.CONTAINER_EQUALITY, operator_node)
    _report_upstream_let_type_conflict(checker, left, right.type)
    _report_upstream_let_type_conflict(checker, right, left.type)
    _report_decimal_with_float(checker, operator_node, left, right)
    for operand_node, operand, other_operand in ((left_node, left, right), (right_node, right, left)):
        if _is_unqualified_column_read(operand_node, operand) and _has_upstream_type_conflict(
            operand.type, other_operand.type
        ):
            checker.report_difference(
                differences.DECIMAL_NUMERIC_COMPARISON,
                operand_node,
                build_method_call_fix(checker, operand_node, "to_decimal()"),
            )
    report_constant_comparison(checker, node, comparison)
    return comparison


def _reject_chained_comparison(checker: CxlChecker, node: CxlNode) -> Expression:
    children = node.children
    fixes = []
    if len(children) > 3:
        fixes.append(
            checker.build_replacement_fix(
                "Split with `and`", children[2], " and ".join([checker.get_source_text(children[2])] * 2)
            )
        )
    message = "Comparisons cannot be chained. Join them with `and`."
    checker.report(rules.SYNTAX_ERROR, children[3 if len(children) > 3 else 1], message, *fixes)
    return checker.build_invalid_expression(node, *[checker.check(operand_node) for operand_node in children[::2]])


def _check_logical_operation(checker: CxlChecker, node: CxlNode) -> Expression:
    operator = node.children[1].text
    is_join_conjunct = checker.context is CxlContext.COMBINE_WHERE and operator == "and" and checker.nesting_depth == 1
    operands = []
    for operand_node in node.children[::2]:
        operand = checker.check(operand_node)
        _report_upstream_let_type_conflict(checker, operand, BOOL)
        if operand.type.kind not in LOGICAL_OPERAND_KINDS:
            message = f"`{operator}` needs true or false, but this is {operand.type}"
            if _is_unqualified_column_read(operand_node, operand) or is_join_conjunct:
                checker.report(rules.TYPE_ERROR, operand_node, f"{message}. Compare it with something.")
            else:
                checker.report(rules.ALWAYS_NULL, operand_node, f"{message}, which is treated as null.")
        operands.append(operand)
    type = make_nullable(BOOL, any(may_be_null(operand.type) for operand in operands))
    operation = LogicalOperation(type, checker.get_span(node), operator, tuple(operands))
    report_constant_logical_operation(checker, node, operation)
    return operation


def _check_coalesce(checker: CxlChecker, node: CxlNode) -> Expression:
    operands = [checker.check(operand_node) for operand_node in node.children[::2]]
    check_chain_length(checker, node.children[1], len(operands) - 1)
    result_type = operands[-1].type
    for index in reversed(range(len(operands) - 1)):
        kind = operands[index].type.kind
        if {kind, result_type.kind} == {Kind.DECIMAL, Kind.FLOAT}:
            operand_pairs = list(zip(node.children[::2], operands, strict=True))
            reject_decimal_with_float(checker, "sides of this `??`", operand_pairs[index:])
            result_type = UNKNOWN
        else:
            result_type = unify_types(Type(kind), result_type) or result_type
    return Coalesce(result_type, checker.get_span(node), tuple(operands))


def _check_unary(checker: CxlChecker, node: CxlNode) -> Expression:
    operator_node, operand_node = node.children
    operand = checker.check(operand_node)
    is_logical_not = operator_node.type == "NOT"
    if operand.type.kind not in (LOGICAL_OPERAND_KINDS if is_logical_not else ARITHMETIC_OPERAND_KINDS):
        checker.report(rules.ALWAYS_NULL, operator_node, f"`{operator_node.text}` on {operand.type} always gives null.")
    type = make_nullable(BOOL, may_be_null(operand.type)) if is_logical_not else operand.type
    return UnaryOperation(type, checker.get_span(node), operator_node.text, operand)


HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {
    "arithmetic": _check_arithmetic,
    "comparison": _check_comparison,
    "logic": _check_logical_operation,
    "coalesce": _check_coalesce,
    "unary": _check_unary,
}
