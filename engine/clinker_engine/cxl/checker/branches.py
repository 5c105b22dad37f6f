"""Checks `if`, `match` and the type of a condition."""

from collections.abc import Hashable

from clinker_engine.base.diagnostics import Diagnostic, Note, Rule
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.checker.constant_conditions import report_never_equal_literal
from clinker_engine.cxl.checker.conversion_fixes import reject_decimal_with_float
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.checker.upstream_limits import check_chain_length
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import Conditional, ConditionalBranch, CxlLiteral, Expression
from clinker_engine.cxl.types import (
    ANY,
    CONTAINER_KINDS,
    NUMBER_KINDS,
    UNKNOWN,
    UNTYPED_KINDS,
    Kind,
    Type,
    make_nullable,
    unify_types,
)
from clinker_engine.cxl.unreachable_conditions import PrecedingConditions, compute_fingerprint


def require_non_nullable_bool(
    checker: CxlChecker, node: CxlNode, value: Expression, rule: Rule = rules.TYPE_ERROR
) -> None:
    """Report an error unless `value` is a non-nullable bool, as a condition that keeps or drops a row must be."""
    type = value.type
    if type.kind is not Kind.BOOL and type.kind not in UNTYPED_KINDS:
        checker.report(rule, node, f"A condition must be true or false, but this is {type}. Compare it with something.")
    elif type.nullable:
        prefix, suffix = ("(", ")") if node.type == "conditional" else ("", "")
        fix = checker.build_wrapping_fix("Add `?? false`", node, prefix, f"{suffix} ?? false")
        checker.report(rule, node, "This condition may be null. Add a fallback for null, such as `?? false`.", fix)


def report_non_bool_condition(checker: CxlChecker, node: CxlNode, condition: Expression) -> None:
    if condition.type.kind is not Kind.BOOL and condition.type.kind not in UNTYPED_KINDS:
        message = f"This is {condition.type}, not a bool, so it is never true. Compare it with something."
        checker.report(rules.CONSTANT_CONDITION, node, message)


def build_unreachable_diagnostic(condition: Expression, covering_condition: Expression) -> Diagnostic:
    message = "This condition is unreachable: an earlier condition matches all of its rows."
    return rules.UNREACHABLE_CONDITION.create_diagnostic(
        condition.span, message, notes=(Note(covering_condition.span, "The earlier condition is here."),)
    )


def _check_conditional(checker: CxlChecker, node: CxlNode) -> Expression:
    branches: list[ConditionalBranch] = []
    value_nodes: list[CxlNode] = []
    preceding_conditions = PrecedingConditions()
    next_node: CxlNode | None = node
    while next_node is not None and next_node.type == "conditional":
        _, condition_node, _, then_node, *else_nodes = next_node.children
        if condition_node.type == "coalesce":
            fix = checker.build_wrapping_fix("Add parentheses", condition_node, "(", ")")
            checker.report(
                rules.SYNTAX_ERROR, condition_node.children[1], "`??` in an `if` condition needs parentheses.", fix
            )
        is_only_branch = not branches and (not else_nodes or else_nodes[1].type != "conditional")
        branches.append(
            ConditionalBranch(
                _check_branch_condition(checker, condition_node, None if is_only_branch else preceding_conditions),
                checker.check(then_node),
            )
        )
        value_nodes.append(then_node)
        next_node = else_nodes[1] if else_nodes else None
    fallback = None if next_node is None else checker.check(next_node)
    check_chain_length(checker, node.children[0], len(branches) + 1)
    # An `else if` chain nests to the right, so each branch is unified with the type of all later branches.
    result_type = None if fallback is None else fallback.type
    later_branches = [(next_node, fallback)] if next_node and fallback else []
    for value_node, branch in zip(reversed(value_nodes), reversed(branches), strict=True):
        later_branches.append((value_node, branch.value))
        if result_type is None:
            result_type = make_nullable(branch.value.type)
        elif {result_type.kind, branch.value.type.kind} == {Kind.DECIMAL, Kind.FLOAT}:
            reject_decimal_with_float(checker, "branches of this `if`", later_branches[::-1])
            result_type = UNKNOWN
        else:
            result_type = _unify_or_any(branch.value.type, result_type)
    return Conditional(result_type or UNKNOWN, checker.get_span(node), None, tuple(branches), fallback)


def _check_branch_condition(
    checker: CxlChecker, node: CxlNode, preceding_conditions: PrecedingConditions | None
) -> Expression:
    condition = checker.check(node)
    report_non_bool_condition(checker, node, condition)
    if preceding_conditions and (covering_condition := preceding_conditions.add_condition(condition)) is not None:
        checker.add_diagnostic(build_unreachable_diagnostic(condition, covering_condition))
    return condition


def _check_match(checker: CxlChecker, node: CxlNode) -> Expression:
    subject = None if node.children[1].type == "ARMS" else checker.check(node.children[1])
    branches = []
    arms: list[tuple[CxlNode, Expression]] = []
    fallback = result_type = None
    preceding_conditions = PrecedingConditions()
    pattern_by_fingerprint: dict[Hashable, Expression] = {}
    initial_diagnostic_count = len(checker.diagnostics)
    for arm in node.children[2:]:
        if arm.type != "arm":
            continue
        test_node, _, value_node = arm.children
        if test_node.unparenthesized.type == "WILDCARD":
            arm_test = None
        elif _is_mistaken_for_wildcard(checker, test_node):
            fix = checker.build_replacement_fix("Change to `_`", test_node, "_")
            checker.report(rules.UNKNOWN_NAME, test_node, "The last arm of a `match` is `_`.", fix)
            arm_test = None
        elif subject is None:
            arm_test = _check_branch_condition(checker, test_node, preceding_conditions)
        else:
            arm_test = _check_match_pattern(checker, test_node, subject, pattern_by_fingerprint)
        value = checker.check(value_node)
        arms.append((value_node, value))
        result_type = value.type if result_type is None else _unify_or_any(result_type, value.type)
        if fallback is not None:
            checker.report(rules.UNREACHABLE_CONDITION, arm, "This arm is unreachable, because `_` comes before it.")
        elif arm_test is None:
            fallback = value
        else:
            branches.append(ConditionalBranch(arm_test, value))
    # A last arm with an error is probably still being typed.
    if fallback is None and not (
        arms and arms[-1][1].type == UNKNOWN and checker.diagnostics[initial_diagnostic_count:]
    ):
        _report_missing_wildcard(checker, node)
    if reject_decimal_with_float(checker, "arms of this `match`", arms):
        result_type = UNKNOWN
    return Conditional(result_type or UNKNOWN, checker.get_span(node), subject, tuple(branches), fallback)


def _is_mistaken_for_wildcard(checker: CxlChecker, node: CxlNode) -> bool:
    schemas = (checker.environment.schema, *checker.environment.schema_by_qualifier.values())
    return (
        node.text in ("default", "otherwise")
        and checker.current_module is None
        and node.text not in checker.locals
        and not any(node.text in schema or schema.is_incomplete for schema in schemas)
    )


def _check_match_pattern(
    checker: CxlChecker, node: CxlNode, subject: Expression, pattern_by_fingerprint: dict[Hashable, Expression]
) -> Expression:
    pattern = checker.check(node)
    fingerprint = compute_fingerprint(pattern)
    are_numbers = subject.type.kind in NUMBER_KINDS and pattern.type.kind in NUMBER_KINDS
    if fingerprint is not None and pattern_by_fingerprint.setdefault(fingerprint, pattern) is not pattern:
        checker.add_diagnostic(build_unreachable_diagnostic(pattern, pattern_by_fingerprint[fingerprint]))
    elif not are_numbers and unify_types(subject.type, pattern.type) is None:
        message = f"This arm is unreachable: its pattern is {pattern.type}, but the matched value is {subject.type}."
        checker.report(rules.UNREACHABLE_CONDITION, node, message)
    elif pattern.type.kind in CONTAINER_KINDS:
        checker.report_difference(differences.CONTAINER_EQUALITY, node)
    elif isinstance(pattern, CxlLiteral):
        report_never_equal_literal(checker, subject, node, pattern)
    return pattern


def _report_missing_wildcard(checker: CxlChecker, node: CxlNode) -> None:
    last_node, closing_brace = node.children[-2:]
    text_before_brace = checker.fragment.text[
        checker.chunk_offset + last_node.end : checker.chunk_offset + closing_brace.start
    ]
    if "\n" in text_before_brace and not text_before_brace.strip():
        lines = checker.get_source_text(node).splitlines()
        separator = "\n" + " " * (len(lines[-2]) - len(lines[-2].lstrip()))
    else:
        separator = " "
    fix = checker.build_fix(
        "Add a `_` arm", last_node.end, last_node.end, f"{',' * (last_node.type == 'arm')}{separator}_ => null"
    )
    checker.report(
        rules.TYPE_ERROR, node.children[0], "A `match` needs a final arm `_ => value` for all other rows.", fix
    )


def _unify_or_any(left_type: Type, right_type: Type) -> Type:
    return unify_types(left_type, right_type) or ANY


HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {"conditional": _check_conditional, "match": _check_match}
