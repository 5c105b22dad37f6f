"""Resolves a dot: a method, a module member, a `$` variable, a qualified or dotted column, or a map key."""

from clinker_engine.base.diagnostics import find_closest_name
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.builtins import METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME
from clinker_engine.cxl.checker.arguments import get_argument_nodes
from clinker_engine.cxl.checker.columns import check_column_read, check_qualified_column, join_dotted_path
from clinker_engine.cxl.checker.functions import check_window_call
from clinker_engine.cxl.checker.imports import check_imported_member
from clinker_engine.cxl.checker.methods import check_method_call, report_unknown_method
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.checker.variables import check_scope_read, get_scope_name
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import MAX_METHOD_CHAIN_LENGTH, MAX_NESTING_DEPTH, CxlLiteral, Expression, Subscript
from clinker_engine.cxl.types import ANY, STRING, Kind


def _check_method_chain(checker: CxlChecker, node: CxlNode) -> Expression:
    receiver_node, _, _, argument_list_node = node.children
    if is_window_scope(receiver_node):
        return check_window_call(checker, node, None)
    if receiver_node.type == "NAME" and receiver_node.text in checker.module_by_alias:
        return check_imported_member(checker, node, get_argument_nodes(argument_list_node))
    if receiver_node.type != "method":
        checked_receiver = checker.check(receiver_node)
    elif checker.method_chain_length + 1 < MAX_METHOD_CHAIN_LENGTH:
        checker.method_chain_length += 1
        checked_receiver = _check_method_chain(checker, receiver_node)
        checker.method_chain_length -= 1
    else:
        return checker.report_limit_exceeded(
            node, node.children[2], f"This chain has more than {MAX_METHOD_CHAIN_LENGTH:,} methods."
        )
    return check_method_call(checker, node, checked_receiver, get_argument_nodes(argument_list_node))


def _check_member_chain(checker: CxlChecker, node: CxlNode) -> Expression:
    """Check a sequence of `.name` accesses, and the expression that precedes them."""
    member_nodes = [node]
    while (
        member_nodes[-1].children[0].unparenthesized.type == "member"
        and len(member_nodes) < MAX_NESTING_DEPTH - checker.nesting_depth
    ):
        member_nodes.append(member_nodes[-1].children[0].unparenthesized)
    member_nodes.reverse()
    root = member_nodes[0].children[0].unparenthesized
    value, consumed_member_count = _check_path_head(checker, root, member_nodes)
    # A method call may omit its parentheses, except directly after a name.
    starts_with_name = root.type in ("NAME", "IT")
    for member_node in member_nodes[consumed_member_count:]:
        is_method = not starts_with_name and member_node.children[2].text in METHOD_BY_NAME
        value = (
            check_method_call(checker, member_node, value, [])
            if is_method
            else _check_dot_key_access(checker, member_node, value)
        )
    return value


def _check_path_head(checker: CxlChecker, root: CxlNode, member_nodes: list[CxlNode]) -> tuple[Expression, int]:
    """Return the value that a path starts with, and how many of `member_nodes` it consumes."""
    path_nodes = [root, *(member_node.children[2] for member_node in member_nodes)]
    if is_window_scope(root):
        has_column = len(member_nodes) > 1 and is_row_selector(member_nodes[0])
        return check_window_call(checker, member_nodes[0], path_nodes[2] if has_column else None), 1 + has_column
    if root.type == "method" and is_window_scope(root.children[0]) and is_row_selector(root):
        return check_window_call(checker, root, path_nodes[1]), 1
    if root.type == "SCOPE":
        value, consumed_part_count = check_scope_read(checker, path_nodes)
        return value, consumed_part_count - 1
    if root.type != "NAME":
        return checker.check(root), 0
    if root.text in checker.module_by_alias:
        return check_imported_member(checker, member_nodes[0], None), 1
    schema_by_qualifier = checker.environment.schema_by_qualifier
    if root.text in schema_by_qualifier or (schema_by_qualifier and not _may_hold_map(checker, root.text)):
        return check_qualified_column(checker, path_nodes), len(member_nodes)
    return _check_dotted_column(checker, path_nodes) or (checker.check(root), 0)


def _may_hold_map(checker: CxlChecker, name: str) -> bool:
    """In a combine, whether `name` is a local variable or a column that may hold a map."""
    columns = [schema.columns[name] for schema in checker.environment.schema_by_qualifier.values() if name in schema]
    return name in checker.locals or any(column.type.kind in (Kind.MAP, Kind.ANY) for column in columns)


def _check_dotted_column(checker: CxlChecker, path_nodes: list[CxlNode]) -> tuple[Expression, int] | None:
    schema = checker.environment.schema
    if path_nodes[0].text in checker.locals:
        return None
    for segment_count in range(len(path_nodes), 1, -1):
        name_node = join_dotted_path(path_nodes[:segment_count])
        if (column := schema.get(name_node.text)) is not None:
            checker.report_difference(differences.DOTTED_PATH, name_node)
            return check_column_read(checker, name_node, column), segment_count - 1
    same_prefix_names = [column for column in schema.columns if column.startswith(f"{path_nodes[0].text}.")]
    if path_nodes[0].text in schema or not same_prefix_names or schema.is_incomplete:
        return None
    name_node = join_dotted_path(path_nodes)
    checker.report_unknown_name(
        rules.UNKNOWN_NAME, name_node, f"No column named `{name_node.text}` reaches this node.", same_prefix_names
    )
    return checker.build_invalid_expression(name_node), len(path_nodes) - 1


def _check_dot_key_access(checker: CxlChecker, member_node: CxlNode, receiver: Expression) -> Expression:
    _, dot_node, name_node = member_node.children
    kind, method = receiver.type.kind, METHOD_BY_NAME.get(name_node.text)
    if kind is Kind.UNKNOWN or not name_node.text:
        return checker.build_invalid_expression(member_node, receiver)
    fixes = (
        [checker.build_wrapping_fix("Add `()`", name_node, "", "()")]
        if method and method.receiver.accepts(kind)
        else []
    )
    if kind in (Kind.MAP, Kind.ANY):
        fixes.append(
            checker.build_fix(
                f'Change to `["{name_node.text}"]`', dot_node.start, name_node.end, f'["{name_node.text}"]'
            )
        )
        checker.report_difference(differences.DOTTED_PATH, name_node, *fixes)
    elif method:
        checker.report(
            rules.ALWAYS_NULL,
            name_node,
            f"`{name_node.text}` without `()` is not a method call, and gives null.",
            *fixes,
        )
    elif find_closest_name(name_node.text, METHOD_BY_NAME):
        report_unknown_method(checker, name_node, receiver.type)
        return checker.build_invalid_expression(member_node, receiver)
    else:
        checker.report(
            rules.TYPE_ERROR, name_node, f"Only a map has keys such as `{name_node.text}`, but this is {receiver.type}."
        )
        return checker.build_invalid_expression(member_node, receiver)
    return Subscript(
        ANY, checker.get_span(member_node), receiver, CxlLiteral(STRING, checker.get_span(name_node), name_node.text)
    )


def _check_scope_without_member(checker: CxlChecker, node: CxlNode) -> Expression:
    return check_scope_read(checker, [node])[0]


def is_window_scope(node: CxlNode) -> bool:
    return node.type == "SCOPE" and get_scope_name(node) == "window"


def is_row_selector(call_node: CxlNode) -> bool:
    function = WINDOW_FUNCTION_BY_NAME.get(call_node.children[2].text)
    return function is not None and function.returns_row


HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {
    "method": _check_method_chain,
    "member": _check_member_chain,
    "SCOPE": _check_scope_without_member,
}
