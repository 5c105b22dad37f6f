"""Checks the arguments of a call against the signature of a built-in function."""

from itertools import pairwise

from clinker_engine.base.diagnostics import Fix
from clinker_engine.cxl import rules
from clinker_engine.cxl.builtins import BuiltinFunction, BuiltinParameter
from clinker_engine.cxl.checker.conversion_fixes import build_conversion_fixes
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import Closure, Expression
from clinker_engine.cxl.types import ANY, Kind, unify_types


def get_argument_nodes(argument_list_node: CxlNode | None) -> list[CxlNode]:
    return argument_list_node.children[1:-1:2] if argument_list_node else []


def check_argument(checker: CxlChecker, node: CxlNode) -> Expression:
    if node.type == "closure":
        return _check_closure(checker, node)
    if node.type == "STAR":
        checker.report(rules.SYNTAX_ERROR, node, "Only `count` takes `*`.")
        return checker.build_invalid_expression(node)
    return checker.check(node)


def _check_closure(checker: CxlChecker, node: CxlNode) -> Expression:
    name_node, _, body_node = node.children
    if name_node.type != "IT":
        fixes = _build_parameter_rename_fixes(checker, node)
        checker.report(rules.SYNTAX_ERROR, name_node, "A closure's parameter must be named `it`.", *fixes)
    shadowed_local = checker.locals.get(name_node.text)
    parameter = checker.bind_local(name_node, ANY)
    checker.element_locals.add(parameter)
    checked_body = checker.check(body_node)
    checker.unbind_local(name_node.text, shadowed_local)
    return Closure(ANY, checker.get_span(node), parameter, checked_body)


def _build_parameter_rename_fixes(checker: CxlChecker, closure: CxlNode) -> list[Fix]:
    """The fix that renames the parameter to `it`, unless that changes which binding a name refers to."""
    name_node, _, body_node = closure.children
    text = checker.get_source_text(closure)
    map_key_nodes = {descendant.children[0] for descendant in closure.iter_subtree() if descendant.type == "entry"}
    references = [
        descendant
        for descendant in closure.iter_subtree()
        if descendant.type == "NAME" and descendant.text == name_node.text and descendant not in map_key_nodes
    ]
    nested_nodes: set[CxlNode] = set()  # The nodes of nested closures, and the variables of comprehensions.
    for descendant in body_node.iter_subtree():
        if descendant.type == "closure":
            nested_nodes.update(descendant.iter_subtree())
        elif descendant.type == "comprehension":
            nested_nodes.update(child for previous, child in pairwise(descendant.children) if previous.type == "FOR")
    reads_outer_element = any(node.type == "IT" and node not in nested_nodes for node in body_node.iter_subtree())
    if reads_outer_element or not nested_nodes.isdisjoint(references):
        return []
    for reference in reversed(references):
        text = f"{text[: reference.start - closure.start]}it{text[reference.end - closure.start :]}"
    return [checker.build_replacement_fix("Rename it to `it`", closure, text)]


def check_required_arguments(
    checker: CxlChecker, name_node: CxlNode, function: BuiltinFunction, argument_count: int
) -> bool:
    missing_parameters = [parameter for parameter in function.parameters[argument_count:] if not parameter.is_optional]
    if missing_parameters:
        missing_name = missing_parameters[0].name
        message = f"`{function.name}` is missing the argument `{missing_name}`: `{function.signature}`."
        checker.report(rules.TYPE_ERROR, name_node, message)
    return not missing_parameters


def check_argument_type(
    checker: CxlChecker, node: CxlNode, argument: Expression, function: BuiltinFunction, parameter: BuiltinParameter
) -> bool:
    """Return whether `argument` is valid for `parameter`, and report an error if not. Number types are
    interchangeable.
    """
    kind, expected_kind = argument.type.kind, parameter.type.kind
    if isinstance(argument, Closure):
        checker.report(
            rules.TYPE_ERROR,
            node,
            f"`{function.name}` does not accept a closure. Its signature is `{function.signature}`.",
        )
    elif unify_types(argument.type, parameter.type) or (expected_kind is Kind.NUMERIC and kind is Kind.DECIMAL):
        return True
    else:
        message = f"`{function.name}` expects `{parameter.name}` to be {parameter.type}, but this is {argument.type}."
        checker.report(rules.TYPE_ERROR, node, message, *build_conversion_fixes(checker, node, kind, expected_kind))
    return False
