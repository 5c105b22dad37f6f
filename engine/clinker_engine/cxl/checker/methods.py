"""Method calls."""

from clinker_engine.base.diagnostics import find_closest_name
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.patterns.regex import find_regex_error
from clinker_engine.base.patterns.strftime import find_date_format_error, find_fraction_specifier_error
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.builtins import METHOD_BY_NAME, ArgumentForm, BuiltinFunction
from clinker_engine.cxl.checker.arguments import check_argument, check_argument_type, check_required_arguments
from clinker_engine.cxl.checker.conversion_fixes import build_conversion_fixes, build_method_call_fix
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.runtime_kinds import infer_runtime_kinds, mixes_decimal_with_float
from clinker_engine.cxl.syntax.nodes import CxlNode
from clinker_engine.cxl.tree import (
    Closure,
    CxlLiteral,
    Expression,
    LocalRead,
    MethodCall,
    ModuleCall,
    VariableRead,
    WindowCall,
)
from clinker_engine.cxl.types import ANY, UNTYPED_KINDS, Kind, Type, make_nullable, may_be_null

# The CXL method for each name that other languages use.
METHOD_NAME_BY_SYNONYM = {
    "uppercase": "upper", "to_upper": "upper", "toUpperCase": "upper", "to_uppercase": "upper", "lowercase": "lower",
    "to_lower": "lower", "toLowerCase": "lower", "to_lowercase": "lower", "strip": "trim", "ltrim": "trim_start",
    "lstrip": "trim_start", "rtrim": "trim_end", "rstrip": "trim_end", "len": "length", "size": "length",
    "count": "length", "includes": "contains", "substr": "substring", "str": "to_string",
    "strftime": "format_date", "coalesce": "catch", "int": "to_int", "float": "to_float",
}  # fmt: skip
_NON_STRING_KINDS = frozenset(Kind) - UNTYPED_KINDS - {Kind.STRING}
_NULL_PRODUCING_RECEIVER_KINDS_BY_METHOD = {
    **dict.fromkeys(("hour", "minute", "second"), frozenset({Kind.DATE})),
    **dict.fromkeys(("try_date", "try_datetime"), _NON_STRING_KINDS),
    "join": frozenset({Kind.STRING}),
}
_RECEIVER_KIND_AND_DIFFERENCE_BY_METHOD = {
    **dict.fromkeys(
        ("add_months", "add_years", "diff_days", "diff_months", "diff_years"),
        (Kind.DATE_TIME, differences.DATE_TIME_CALENDAR_ARITHMETIC),
    ),
    **dict.fromkeys(("try_int", "try_float"), (Kind.DECIMAL, differences.TRY_CONVERSION_OF_DECIMAL)),
    "round_to": (Kind.INT, differences.ROUND_TO_ON_INT),
}
_PORTABLE_REPLACEMENT_BY_METHOD = {"round_to": "round", "try_int": "to_int", "try_float": "to_float"}


def check_method_call(
    checker: CxlChecker, node: CxlNode, receiver: Expression, argument_nodes: list[CxlNode]
) -> Expression:
    """`node` starts with the receiver, a dot and the method's name. `argument_nodes` are the arguments."""
    receiver_node, _, name_node = node.children[:3]
    arguments = [check_argument(checker, argument) for argument in argument_nodes]
    method = METHOD_BY_NAME.get(name_node.text)
    if method is None:
        report_unknown_method(checker, name_node, receiver.type)
        return checker.build_invalid_expression(node, receiver, *arguments)
    receiver_kind = receiver.type.kind
    if not method.receiver.accepts(receiver_kind):
        fixes = build_conversion_fixes(checker, receiver_node, receiver_kind, method.receiver.kinds[0])
        message = f"`{method.name}` works on {method.receiver.label}, but this is {receiver.type}."
        checker.report(rules.TYPE_ERROR, name_node, message, *fixes)
        return checker.build_invalid_expression(node, receiver, *arguments)
    is_find_with_closure = method.name == "find" and len(arguments) == 1 and isinstance(arguments[0], Closure)
    if is_find_with_closure or _check_signature(
        checker, name_node, method, receiver_kind, list(zip(argument_nodes, arguments, strict=True))
    ):
        _report_receiver_warnings(checker, node, receiver, is_find_with_closure)
        if arguments:
            _report_number_argument_differences(
                checker, method, receiver, list(zip(argument_nodes, arguments, strict=True))
            )
    if method.name == "find" and (is_find_with_closure or receiver_kind is Kind.ARRAY):
        result_type = ANY
    else:
        result_type = (
            Type(receiver_kind)
            if receiver_kind in method.preserved_kinds or (receiver_kind is Kind.UNKNOWN and method.preserved_kinds)
            else method.result_type
        )
    type = make_nullable(result_type, not method.accepts_null_receiver and may_be_null(receiver.type))
    return MethodCall(type, checker.get_span(node), method.name, receiver, tuple(arguments))


def report_unknown_method(checker: CxlChecker, name_node: CxlNode, receiver_type: Type) -> None:
    applicable_names = [
        method.name for method in METHOD_BY_NAME.values() if method.receiver.accepts(receiver_type.kind)
    ]
    suggestion = (
        cxl_method_name
        if (cxl_method_name := METHOD_NAME_BY_SYNONYM.get(name_node.text)) in applicable_names
        else find_closest_name(name_node.text, applicable_names)
    )
    checker.report_unknown_name(
        rules.UNKNOWN_METHOD, name_node, f"There is no method `{name_node.text}`.", (), suggestion=suggestion
    )


def _check_signature(
    checker: CxlChecker,
    name_node: CxlNode,
    method: BuiltinFunction,
    receiver_kind: Kind,
    nodes_and_arguments: list[tuple[CxlNode, Expression]],
) -> bool:
    parameters = method.parameters
    is_valid = check_required_arguments(checker, name_node, method, len(nodes_and_arguments))
    for index, (node, argument) in enumerate(nodes_and_arguments):
        if index >= len(parameters) and not (parameters and parameters[-1].is_variadic):
            checker.report(rules.TYPE_ERROR, node, f"Too many arguments. The signature is `{method.signature}`.")
            return False
        parameter = parameters[min(index, len(parameters) - 1)]
        if parameter.form is ArgumentForm.CLOSURE:
            is_valid &= _check_closure_argument(checker, node, argument, method)
        elif not check_argument_type(checker, node, argument, method, parameter):
            is_valid = False
        elif parameter.form is ArgumentForm.PATTERN:
            _check_regex_argument(checker, node, argument)
        elif parameter.form is ArgumentForm.DATE_FORMAT:
            _check_date_format(checker, node, argument, method, receiver_kind)
    return is_valid


def _check_closure_argument(checker: CxlChecker, node: CxlNode, argument: Expression, method: BuiltinFunction) -> bool:
    if not isinstance(argument, Closure) and argument.type.kind is not Kind.UNKNOWN:
        checker.report(rules.TYPE_ERROR, node, f"`{method.name}` needs a closure, as in `{method.example}`.")
    return isinstance(argument, Closure)


def _check_regex_argument(checker: CxlChecker, node: CxlNode, pattern: Expression) -> None:
    if not isinstance(pattern, CxlLiteral):
        if pattern.type.kind is not Kind.UNKNOWN and not _is_portable_pattern(checker, node, pattern):
            checker.report_difference(differences.COMPUTED_REGEX, node)
    elif isinstance(pattern.value, str) and UNSET_VARIABLE_MARKER not in pattern.value:
        error = find_regex_error(pattern.value)
        if error:
            checker.report(rules.TYPE_ERROR, node, f"Invalid regular expression: {error.message}")


def _is_portable_pattern(checker: CxlChecker, node: CxlNode, pattern: Expression) -> bool:
    """Upstream accepts as a pattern a module's own constant, a `$config` value, and a literal `let` of an aggregate."""
    match pattern:
        case ModuleCall(body=CxlLiteral()):
            return node.unparenthesized.type == "NAME"
        case LocalRead(local=local):
            return checker.context is CxlContext.AGGREGATE and isinstance(local.value, CxlLiteral)
    return isinstance(pattern, VariableRead) and pattern.scope == "config"


def _check_date_format(
    checker: CxlChecker, node: CxlNode, format_argument: Expression, method: BuiltinFunction, receiver_kind: Kind
) -> None:
    if (
        not isinstance(format_argument, CxlLiteral)
        or not isinstance(format_argument.value, str)
        or UNSET_VARIABLE_MARKER in format_argument.value
    ):
        return
    is_parsing = method.name != "format_date"
    has_time = method.result_type.kind is Kind.DATE_TIME if is_parsing else receiver_kind is not Kind.DATE
    error = find_date_format_error(format_argument.value, is_parsing=is_parsing, has_time=has_time)
    if not error and is_parsing and has_time:
        error = find_fraction_specifier_error(format_argument.value)
    if error:
        corrected_literal = error.corrected_format and f"{node.text[:1]}{error.corrected_format}{node.text[:1]}"
        is_verbatim = node.text[1:-1] == format_argument.value
        fixes = (
            [checker.build_replacement_fix(f"Change to `{corrected_literal}`", node, corrected_literal)]
            if corrected_literal and is_verbatim
            else []
        )
        checker.report(rules.BAD_DATE_FORMAT, node, error.message, *fixes)


def _report_receiver_warnings(
    checker: CxlChecker, node: CxlNode, receiver: Expression, is_find_with_closure: bool
) -> None:
    receiver_node, _, name_node = node.children[:3]
    kind = receiver.type.kind
    is_find_receiver_mismatch = name_node.text == "find" and kind is (
        Kind.STRING if is_find_with_closure else Kind.ARRAY
    )
    if is_find_receiver_mismatch or kind in _NULL_PRODUCING_RECEIVER_KINDS_BY_METHOD.get(name_node.text, ()):
        checker.report(rules.ALWAYS_NULL, name_node, f"This `{name_node.text}` always gives null on {kind.value}.")
    elif name_node.text in _RECEIVER_KIND_AND_DIFFERENCE_BY_METHOD:
        differing_kind, difference = _RECEIVER_KIND_AND_DIFFERENCE_BY_METHOD[name_node.text]
        if differing_kind in infer_runtime_kinds(receiver):
            portable_method_name = _PORTABLE_REPLACEMENT_BY_METHOD.get(name_node.text)
            fixes = (
                [checker.build_replacement_fix(f"Change to `{portable_method_name}`", name_node, portable_method_name)]
                if portable_method_name
                else []
            )
            checker.report_difference(difference, name_node, *fixes)
    if isinstance(receiver, WindowCall):
        checker.report_difference(differences.METHOD_ON_WINDOW_RESULT, name_node)
    elif _is_source_variable_read(receiver) and receiver_node.type != "group":
        checker.report_difference(
            differences.METHOD_ON_SOURCE_VARIABLE,
            name_node,
            checker.build_wrapping_fix("Add parentheses", receiver_node, "(", ")"),
        )


def _report_number_argument_differences(
    checker: CxlChecker,
    method: BuiltinFunction,
    receiver: Expression,
    nodes_and_arguments: list[tuple[CxlNode, Expression]],
) -> None:
    for parameter, (node, argument) in zip(method.parameters, nodes_and_arguments, strict=False):
        if parameter.type.kind is Kind.NUMERIC and mixes_decimal_with_float(receiver, argument):
            target_kind = Kind.FLOAT if argument.type.kind is Kind.DECIMAL else Kind.DECIMAL
            checker.report_difference(
                differences.DECIMAL_WITH_FLOAT, node, *build_conversion_fixes(checker, node, Kind.NUMERIC, target_kind)
            )
        elif parameter.type.kind is Kind.INT and argument.type.kind is not Kind.INT:
            runtime_kinds = infer_runtime_kinds(argument)
            if Kind.DECIMAL in runtime_kinds or (Kind.FLOAT in runtime_kinds and method.name == "remove"):
                checker.report_difference(
                    differences.NON_INT_COUNT_ARGUMENT, node, build_method_call_fix(checker, node, "to_int()")
                )


def _is_source_variable_read(expression: Expression) -> bool:
    return isinstance(expression, VariableRead) and expression.scope == "source" and expression.input_name is None
