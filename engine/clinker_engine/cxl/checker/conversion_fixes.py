"""Quick fixes that resolve a type error by adding a conversion."""

import re

from clinker_engine.base.diagnostics import Fix
from clinker_engine.cxl import rules
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.syntax.tokens import unescape_string
from clinker_engine.cxl.tree import Expression
from clinker_engine.cxl.types import NUMBER_KINDS, Kind

LOW_PRECEDENCE_NODE_TYPES = frozenset({"coalesce", "logic", "comparison", "arithmetic", "unary", "conditional"})
"""The node types that need parentheses before a method can be called on them."""

_NUMBER_ONLY_OPERATORS = ("-", "*", "/", "%")
_CONVERSION_CALL_BY_KIND = {
    Kind.INT: "to_int()",
    Kind.FLOAT: "to_float()",
    Kind.NUMERIC: "to_float()",
    Kind.DECIMAL: "to_decimal()",
    Kind.BOOL: "to_bool()",
    Kind.DATE: "to_date()",
    Kind.DATE_TIME: "to_datetime()",
}
_DATE_CONVERSION_CALL_BY_KINDS = {
    (Kind.DATE_TIME, Kind.DATE): 'format_date("%F").to_date()',
    (Kind.DATE, Kind.DATE_TIME): 'format_date("%FT00:00:00").to_datetime()',
}
_LITERAL_PATTERN_AND_TEMPLATE_BY_KIND = {
    Kind.INT: (r"-?[0-9]{1,18}", "{}"),
    Kind.FLOAT: (r"-?[0-9]{1,18}(\.[0-9]+)?", "{}"),
    Kind.BOOL: ("true|false", "{}"),
    Kind.DATE: (r"[0-9]{4}-[0-9]{2}-[0-9]{2}", "#{}#"),
}


def build_method_call_fix(checker: CxlChecker, node: CxlNode, call_text: str) -> Fix:
    prefix, suffix = ("(", ")") if node.type in LOW_PRECEDENCE_NODE_TYPES else ("", "")
    return checker.build_wrapping_fix(f"Add `.{call_text}`", node, prefix, f"{suffix}.{call_text}")


def build_conversion_fixes(checker: CxlChecker, node: CxlNode, source_kind: Kind, target_kind: Kind) -> list[Fix]:
    """Build the fix that converts an expression from `source_kind` to `target_kind`, if there is one."""
    if (literal_text := _convert_literal(node, target_kind)) is not None:
        return [checker.build_replacement_fix(f"Change to `{literal_text}`", node, literal_text)]
    if target_kind is Kind.STRING:
        call_text: str | None = "to_string()"
    elif source_kind is Kind.STRING or (source_kind in NUMBER_KINDS and target_kind in NUMBER_KINDS):
        call_text = (
            None
            if node.type == "STRING" and target_kind is not Kind.DECIMAL
            else _CONVERSION_CALL_BY_KIND.get(target_kind)
        )
    else:
        call_text = _DATE_CONVERSION_CALL_BY_KINDS.get((source_kind, target_kind))
    return [build_method_call_fix(checker, node, call_text)] if call_text else []


def build_operand_conversion_fixes(
    checker: CxlChecker,
    left_node_and_kind: tuple[CxlNode, Kind],
    right_node_and_kind: tuple[CxlNode, Kind],
    operator: str,
) -> list[Fix]:
    """Build fixes that convert either operand to the type of the other, the more likely fix first."""

    def get_conversion_rank(operand: tuple[CxlNode, Kind]) -> int:
        if operand[1] is Kind.STRING:
            return 3 if operator == "+" and operand[0].type == "STRING" else 0
        return 1 if operand[1] in (Kind.FLOAT, Kind.DATE_TIME) else 2

    preferred_operand, other_operand = sorted((left_node_and_kind, right_node_and_kind), key=get_conversion_rank)
    conversions = ((preferred_operand, other_operand[1]), (other_operand, preferred_operand[1]))
    valid_conversions = (
        (operand, target_kind)
        for operand, target_kind in conversions
        if target_kind in NUMBER_KINDS or operator not in _NUMBER_ONLY_OPERATORS
    )
    return [
        fix
        for operand, target_kind in valid_conversions
        for fix in build_conversion_fixes(checker, *operand, target_kind)
    ]


def reject_decimal_with_float(
    checker: CxlChecker, alternatives_label: str, alternatives: list[tuple[CxlNode, Expression]]
) -> bool:
    """Report E200 if one of `alternatives` is a decimal and another a float, and return whether it was reported."""
    decimal_nodes = [node for node, value in alternatives if value.type.kind is Kind.DECIMAL]
    float_nodes = [node for node, value in alternatives if value.type.kind is Kind.FLOAT]
    if not decimal_nodes or not float_nodes:
        return False
    fixes = build_operand_conversion_fixes(checker, (decimal_nodes[0], Kind.DECIMAL), (float_nodes[0], Kind.FLOAT), "")
    message = f"The {alternatives_label} mix a decimal and a float. Convert one with `to_decimal()` or `to_float()`."
    checker.report(rules.TYPE_ERROR, float_nodes[0], message, *fixes)
    return True


def _convert_literal(node: CxlNode, target_kind: Kind) -> str | None:
    if node.type in ("INTEGER", "FLOAT") and target_kind in (Kind.STRING, Kind.DECIMAL):
        return f'"{node.text}"' + ".to_decimal()" * (target_kind is Kind.DECIMAL)
    if node.type == "STRING" and target_kind in _LITERAL_PATTERN_AND_TEMPLATE_BY_KIND:
        pattern, template = _LITERAL_PATTERN_AND_TEMPLATE_BY_KIND[target_kind]
        value = unescape_string(node.text)
        return template.format(value) if re.fullmatch(pattern, value) else None
    return None
