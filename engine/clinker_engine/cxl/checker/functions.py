"""Checks calls of aggregate functions and `$window` functions."""

from clinker_engine.base.diagnostics import find_closest_name
from clinker_engine.base.limits import MAX_INT
from clinker_engine.cxl import differences, rules, value_differences
from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME, BuiltinFunction
from clinker_engine.cxl.checker.arguments import (
    check_argument,
    check_argument_type,
    check_required_arguments,
    get_argument_nodes,
)
from clinker_engine.cxl.checker.columns import GROUPED_CONTEXTS, check_column_read, report_unknown_name
from clinker_engine.cxl.checker.conversion_fixes import LOW_PRECEDENCE_NODE_TYPES
from clinker_engine.cxl.checker.methods import METHOD_NAME_BY_SYNONYM
from clinker_engine.cxl.checker.state import CxlChecker, NodeHandler
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import (
    AggregateCall,
    ColumnRead,
    CxlLiteral,
    Expression,
    InvalidExpression,
    LocalRead,
    UnaryOperation,
    WindowCall,
    walk_subexpressions,
)
from clinker_engine.cxl.types import ANY, DECIMAL, INT, NUMERIC, UNKNOWN, Kind, Type, make_nullable

_FOOTER_AGGREGATE_NAMES = ("count", "sum", "avg", "min", "max")


def _check_aggregate_call(checker: CxlChecker, node: CxlNode) -> Expression:
    name_node, argument_nodes = node.children[0], get_argument_nodes(node.children[1])
    function = AGGREGATE_BY_NAME.get(name_node.text)
    is_allowed_in_context = function is not None and _check_aggregate_context(checker, name_node)
    if function is None:
        _report_unknown_function(checker, node, argument_nodes)
    elif function.name == "count" and [argument.type for argument in argument_nodes] in (["STAR"], ["WILDCARD"]):
        argument_nodes = []
    arguments = _check_arguments_inside_function(checker, name_node, argument_nodes)
    if (
        function is None
        or not is_allowed_in_context
        or not _check_signature(checker, name_node, function, argument_nodes, arguments)
    ):
        return checker.build_invalid_expression(node, *arguments)
    if checker.context is CxlContext.ENVELOPE_FOOTER:
        _check_footer_aggregate(checker, name_node, argument_nodes, arguments)
    del arguments[len(function.parameters) :]
    for argument in arguments:
        _reject_loop_variables(checker, argument, "An aggregate function")
    return AggregateCall(
        _infer_aggregate_type(checker, name_node, function, arguments),
        checker.get_span(node),
        name_node.text,
        tuple(arguments),
    )


def _report_unknown_function(checker: CxlChecker, node: CxlNode, argument_nodes: list[CxlNode]) -> None:
    name_node = node.children[0]
    method_name = METHOD_NAME_BY_SYNONYM.get(name_node.text, name_node.text.lower())
    if checker.current_module and name_node.text in checker.current_module.members:
        message = f"A module cannot call its own functions. Move `{name_node.text}` to a module that this one imports."
        checker.report(rules.UNKNOWN_NAME, name_node, message)
    elif hint_and_text := _get_sql_call_hint_and_rewrite(checker, name_node.text.lower(), argument_nodes):
        hint, text = hint_and_text
        fix = checker.build_replacement_fix("Rewrite in CXL", node, text)
        checker.report(rules.UNKNOWN_NAME, name_node, f"There is no function `{name_node.text}`. {hint}", fix)
    elif name_node.text.lower() in WINDOW_FUNCTION_BY_NAME and name_node.text.lower() not in (
        *AGGREGATE_BY_NAME,
        *METHOD_BY_NAME,
    ):
        _report_unscoped_window_function(checker, node, argument_nodes)
    elif (
        method_name in METHOD_BY_NAME
        and argument_nodes
        and not (checker.context in GROUPED_CONTEXTS and find_closest_name(name_node.text, AGGREGATE_BY_NAME))
    ):
        first_argument_text, *argument_texts = (checker.get_source_text(argument) for argument in argument_nodes)
        receiver_text = (
            f"({first_argument_text})" if argument_nodes[0].type in LOW_PRECEDENCE_NODE_TYPES else first_argument_text
        )
        if method_name == "substring" and argument_texts:
            argument_texts[0] = _to_zero_based_index(argument_nodes[1], argument_texts[0])
        call_text = f"{receiver_text}.{method_name}({', '.join(argument_texts)})"
        fix = checker.build_replacement_fix(f"Call `{method_name}` as a method", node, call_text)
        checker.report(
            rules.UNKNOWN_NAME,
            name_node,
            f"`{name_node.text}` is not a function. Call it as a method: `value.{method_name}()`.",
            fix,
        )
    else:
        known_names = AGGREGATE_BY_NAME if checker.context in GROUPED_CONTEXTS else ()
        checker.report_unknown_name(
            rules.UNKNOWN_NAME, name_node, f"There is no function `{name_node.text}`.", known_names
        )


def _to_zero_based_index(node: CxlNode, text: str) -> str:
    """SQL's `substring` counts from 1. `text` is the source text of `node`."""
    if node.type == "INTEGER" and len(text) < len(str(MAX_INT)):
        return str(max(int(text) - 1, 0))
    return f"({text}) - 1" if _needs_parentheses(node, is_compared=True) else f"{text} - 1"


def _get_sql_call_hint_and_rewrite(
    checker: CxlChecker, name: str, argument_nodes: list[CxlNode]
) -> tuple[str, str] | None:
    """A hint and the CXL equivalent, for a SQL function that is an operator in CXL."""
    argument_texts = [checker.get_source_text(node) for node in argument_nodes]
    operand_texts = [
        f"({text})" if _needs_parentheses(node, is_compared=name == "nullif") else text
        for node, text in zip(argument_nodes, argument_texts, strict=True)
    ]
    if name in ("coalesce", "ifnull", "isnull", "nvl") and len(argument_texts) > 1:
        hint, text = "Write `a ?? b`.", " ?? ".join(operand_texts)
    elif name in ("iif", "iff") and len(argument_texts) == 3:
        hint = "Write `if a then b else c`."
        text = f"if {operand_texts[0]} then {operand_texts[1]} else {argument_texts[2]}"
    elif name == "nullif" and len(argument_texts) == 2:
        hint = "Write `if a == b then null else a`."
        text = f"if {operand_texts[0]} == {operand_texts[1]} then null else {argument_texts[0]}"
    else:
        return None
    return hint, f"({text})" if checker.nesting_depth > 1 else text


def _needs_parentheses(node: CxlNode, *, is_compared: bool) -> bool:
    """Whether `node` would absorb the `??`, `else` or, if `is_compared`, the `==` that follows it."""
    while node.type in LOW_PRECEDENCE_NODE_TYPES:
        is_boolean = node.type in ("logic", "comparison") or node.children[0].type == "NOT"
        if node.type in ("conditional", "coalesce") or (is_compared and is_boolean):
            return True
        node = node.children[-1]
    return False


def _report_unscoped_window_function(checker: CxlChecker, node: CxlNode, argument_nodes: list[CxlNode]) -> None:
    """SQL's `lag(qty, 2)` is `$window.lag(2).qty`."""
    name = node.children[0].text.lower()
    argument_texts = [checker.get_source_text(argument) for argument in argument_nodes]
    if name in ("lag", "lead") and 0 < len(argument_texts) <= 2 and argument_nodes[0].type == "NAME":
        call_text = f"$window.{name}({argument_texts[1] if argument_texts[1:] else 1}).{argument_texts[0]}"
    else:
        call_text = f"$window.{name}({', '.join(argument_texts)})"
    hint = "" if checker.context is CxlContext.WINDOWED_TRANSFORM else ", in a transform that has an `analytic_window`"
    message = f"`{name}` is a window function. Write `{call_text}`{hint}."
    checker.report(
        rules.UNKNOWN_NAME, node.children[0], message, checker.build_replacement_fix("Rewrite in CXL", node, call_text)
    )


def _check_aggregate_context(checker: CxlChecker, name_node: CxlNode) -> bool:
    rule, message_prefix = rules.TYPE_ERROR, f"`{name_node.text}` aggregates a group of rows"
    if checker.context is CxlContext.MODULE:
        return False  # The context is checked at each call of the module's function.
    if checker.context not in GROUPED_CONTEXTS:
        hint = (
            f"Use `$window.{name_node.text}`."
            if checker.context is CxlContext.WINDOWED_TRANSFORM
            else "Use an aggregate node."
        )
        hint += f" For two numbers, write `a.{name_node.text}(b)`." * (name_node.text in METHOD_BY_NAME)
        message = f"{message_prefix}, which {checker.context.value} does not have. {hint}"
    elif checker.enclosing_function_name:
        message = (
            f"`{name_node.text}` cannot be nested inside `{checker.enclosing_function_name}`. Use two aggregate nodes."
        )
    elif checker.statement_type == "filter":
        message = f"{message_prefix}, but a `filter` runs before the rows are grouped. Filter in the next node."
    elif checker.statement_type not in ("emit", "evaluate"):
        rule, message = rules.MISPLACED_CXL, f"{message_prefix}, so it is allowed only in an `emit`."
    else:
        return True
    checker.report(rule, name_node, message)
    return False


def _check_arguments_inside_function(
    checker: CxlChecker, name_node: CxlNode, argument_nodes: list[CxlNode]
) -> list[Expression]:
    outer_function_name, checker.enclosing_function_name = checker.enclosing_function_name, name_node.text
    arguments = [check_argument(checker, node) for node in argument_nodes]
    checker.enclosing_function_name = outer_function_name
    return arguments


def _check_signature(
    checker: CxlChecker,
    name_node: CxlNode,
    function: BuiltinFunction,
    argument_nodes: list[CxlNode],
    arguments: list[Expression],
) -> bool:
    for extra_node in argument_nodes[len(function.parameters) :][:1]:
        checker.report(
            rules.NO_EFFECT, extra_node, f"This extra argument is ignored. The signature is `{function.signature}`."
        )
    argument_triples = zip(argument_nodes, arguments, function.parameters, strict=False)
    argument_validities = [
        check_argument_type(checker, node, argument, function, parameter)
        for node, argument, parameter in argument_triples
    ]
    return check_required_arguments(checker, name_node, function, len(arguments)) and all(argument_validities)


def _check_footer_aggregate(
    checker: CxlChecker, name_node: CxlNode, argument_nodes: list[CxlNode], arguments: list[Expression]
) -> None:
    if name_node.text not in _FOOTER_AGGREGATE_NAMES:
        checker.report_unknown_name(
            rules.UNSUPPORTED_FOOTER_AGGREGATE,
            name_node,
            f"A footer cannot compute `{name_node.text}`.",
            _FOOTER_AGGREGATE_NAMES,
        )
    elif arguments and not isinstance(arguments[0], ColumnRead) and arguments[0].type != UNKNOWN:
        checker.report(
            rules.UNSUPPORTED_FOOTER_AGGREGATE,
            argument_nodes[0],
            f"In a footer, the argument of `{name_node.text}` must be a column name.",
        )


def _infer_aggregate_type(
    checker: CxlChecker, name_node: CxlNode, function: BuiltinFunction, arguments: list[Expression]
) -> Type:
    argument_kinds = [argument.type.kind for argument in arguments]
    if function.name in ("min", "max"):
        return arguments[0].type
    if Kind.UNKNOWN in argument_kinds and function.preserved_kinds:
        return UNKNOWN
    if function.preserved_kinds and (Kind.NULL in argument_kinds or {Kind.DECIMAL, Kind.FLOAT} <= set(argument_kinds)):
        kind_names = " and ".join(kind.value for kind in argument_kinds)
        checker.report(
            rules.TYPE_ERROR, name_node, f"`{function.name}` does not accept {kind_names}. Convert the argument first."
        )
        return UNKNOWN
    if function.name == "sum":
        return NUMERIC if argument_kinds[0] is Kind.ANY else Type(argument_kinds[0])
    return DECIMAL if function.preserved_kinds and Kind.DECIMAL in argument_kinds else function.result_type


def check_window_call(checker: CxlChecker, function_node: CxlNode, column_node: CxlNode | None) -> Expression:
    """`function_node` is `$window.name` with any arguments. `column_node` follows a row selector such as `lag(1)`."""
    scope_node, _, name_node = function_node.children[:3]
    argument_nodes = get_argument_nodes(function_node.find_child("arguments"))
    call_node = CxlNode("member", [function_node, column_node]) if column_node else function_node
    function = WINDOW_FUNCTION_BY_NAME.get(name_node.text)
    is_allowed_in_context = _check_window_context(checker, scope_node)
    arguments = _check_arguments_inside_function(checker, name_node, argument_nodes)
    if function is None:
        checker.report_unknown_name(
            rules.TYPE_ERROR, name_node, f"There is no window function `{name_node.text}`.", WINDOW_FUNCTION_BY_NAME
        )
    if (
        function is None
        or not is_allowed_in_context
        or not _check_signature(checker, name_node, function, argument_nodes, arguments)
    ):
        return checker.build_invalid_expression(call_node, *arguments)
    del arguments[len(function.parameters) :]
    if arguments and not function.returns_row:
        _check_window_argument(checker, argument_nodes[0], arguments[0], function)
    elif arguments and _is_unportable_offset(arguments[0]):
        checker.report_difference(value_differences.WINDOW_NULLS_AND_OFFSETS, argument_nodes[0])
    if function.parameters and not arguments:  # The offset of `lag()` and `lead()` defaults to 1.
        arguments.append(CxlLiteral(INT, checker.get_span(name_node), 1))
    if function.name == "distinct":
        checker.report_difference(differences.WINDOW_DISTINCT, name_node)
    window_call = WindowCall(function.result_type, checker.get_span(call_node), name_node.text, tuple(arguments))
    return (
        _check_row_selector_column(checker, call_node, window_call, column_node)
        if function.returns_row
        else _record_window_call(checker, window_call)
    )


def _is_unportable_offset(offset: Expression) -> bool:
    is_negative = isinstance(offset, UnaryOperation) and isinstance(offset.operand, CxlLiteral)
    return is_negative or offset.type.kind in (Kind.FLOAT, Kind.DECIMAL)


def _check_window_argument(checker: CxlChecker, node: CxlNode, value: Expression, function: BuiltinFunction) -> None:
    if value.type.kind is Kind.NULL and function.parameters[0].type == NUMERIC:
        checker.report(rules.TYPE_ERROR, node, f"`{function.name}` needs a number, but this is null.")
    elif function.parameters[0].name == "value" and not isinstance(value, ColumnRead | InvalidExpression):
        checker.report_difference(differences.WINDOW_EXPRESSION_ARGUMENT, node)
    _reject_loop_variables(checker, value, "A window function")


def _reject_loop_variables(checker: CxlChecker, value: Expression, function_label: str) -> None:
    for expression in (value, *walk_subexpressions(value)):
        if (
            isinstance(expression, LocalRead)
            and expression.local.value is None
            and checker.locals.get(expression.local.name) is expression.local
        ):
            message = (
                f"{function_label} reads other rows, so it cannot use the loop variable `{expression.local.name}`."
            )
            checker.add_diagnostic(rules.MISPLACED_CXL.create_diagnostic(expression.span, message))


def _check_row_selector_column(
    checker: CxlChecker, call_node: CxlNode, call: WindowCall, name_node: CxlNode | None
) -> Expression:
    if name_node is None:
        message = (
            f"This selects a row, and is null unless a column follows: `{checker.get_source_text(call_node)}.COLUMN`."
        )
        checker.report(rules.ALWAYS_NULL, call_node, message)
        return CxlLiteral(ANY, call.span, None)
    column = checker.environment.schema.get(name_node.text)
    if column is None:
        report_unknown_name(checker, name_node)
        return checker.build_invalid_expression(call_node, *call.arguments)
    checker.enclosing_function_name = call.name
    column_read = check_column_read(checker, name_node, column)
    checker.enclosing_function_name = None
    return _record_window_call(checker, call._replace(type=make_nullable(column.type), result_column_read=column_read))


def _record_window_call(checker: CxlChecker, call: WindowCall) -> WindowCall:
    checker.window_calls.append(call)
    return call


def _check_window_context(checker: CxlChecker, scope_node: CxlNode) -> bool:
    if checker.context is CxlContext.WINDOWED_TRANSFORM and checker.enclosing_function_name is None:
        return True
    if checker.context is CxlContext.WINDOWED_TRANSFORM:
        checker.report(
            rules.TYPE_ERROR,
            scope_node,
            f"A window function cannot be nested inside `$window.{checker.enclosing_function_name}`.",
        )
    elif checker.context is not CxlContext.MODULE:
        checker.report(
            rules.MISPLACED_CXL, scope_node, "`$window` needs a transform with an `analytic_window` in its `config`."
        )
    return False


HANDLER_BY_NODE_TYPE: dict[str, NodeHandler] = {"call": _check_aggregate_call}
