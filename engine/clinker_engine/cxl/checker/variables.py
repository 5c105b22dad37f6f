"""Checks the `$` scopes: declared variables, built-in variables and `$doc`."""

from typing import NamedTuple

from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.symbols import Role
from clinker_engine.cxl import differences, rules
from clinker_engine.cxl.builtins import BUILTIN_VARIABLES, DESCRIPTION_BY_SCOPE
from clinker_engine.cxl.checker.columns import GROUPED_CONTEXTS, check_per_row_read
from clinker_engine.cxl.checker.state import CxlChecker
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.syntax.nodes import CxlNode, CxlToken
from clinker_engine.cxl.syntax.tokens import get_keywords
from clinker_engine.cxl.tree import DocumentFieldRead, Expression, VariableRead
from clinker_engine.cxl.types import ANY, UNKNOWN, Kind, Type, unify_types

WRITABLE_SCOPES = ("pipeline", "source", "record")


class UndeclaredVariable(NamedTuple):
    """The payload of a diagnostic, for the fix that declares the variable."""

    scope: str
    name: str
    type: Type = UNKNOWN


def get_scope_name(scope_token: CxlNode) -> str:
    return scope_token.text[1:].strip()


def check_scope_read(checker: CxlChecker, path_nodes: list[CxlNode]) -> tuple[Expression, int]:
    """Check a path that starts with a scope other than `$window`. Return its value and the number of parts consumed."""
    scope, path_node = get_scope_name(path_nodes[0]), CxlNode("member", path_nodes)
    if scope not in DESCRIPTION_BY_SCOPE:
        _report_unknown_scope(checker, path_nodes[0])
    elif checker.context is CxlContext.LABEL_SELECTOR:
        checker.report(
            rules.MISPLACED_CXL, path_nodes[0], f"A selector reads only labels, so it cannot use `${scope}`."
        )
    elif len(path_nodes) < (3 if scope == "doc" else 2):
        expected_syntax = "$doc.SECTION.FIELD" if scope == "doc" else f"${scope}.NAME"
        checker.report(rules.SYNTAX_ERROR, path_node, f"This is a scope, not a value. Write `{expected_syntax}`.")
    elif scope == "doc":
        return _check_document_read(checker, path_nodes[:3]), 3
    elif (
        scope == "source"
        and len(path_nodes) > 2
        and _is_per_input_variable_path(checker, path_nodes[1].text, path_nodes[2].text)
    ):
        return _check_per_input_variable_read(checker, path_nodes[:3]), 3
    else:
        return _check_variable_read(checker, scope, path_nodes[:2]), 2
    return checker.build_invalid_expression(path_node), len(path_nodes)


def _report_unknown_scope(checker: CxlChecker, token: CxlNode) -> None:
    name = get_scope_name(token)
    suggestion = f"$vars.{name}" if name in checker.environment.variables.get("vars", ()) else None
    checker.report_unknown_name(
        rules.SYNTAX_ERROR,
        token,
        f"There is no scope `${name}`.",
        [f"${scope}" for scope in DESCRIPTION_BY_SCOPE],
        suggestion=suggestion,
    )


def _is_per_input_variable_path(checker: CxlChecker, input_name: str, variable_name: str) -> bool:
    environment = checker.environment
    declared_variables = environment.variables.get("source", ())
    is_input_name_a_variable = input_name in BUILTIN_VARIABLES["source"] or input_name in declared_variables
    return variable_name in environment.source_variables_by_input.get(input_name, ()) or (
        not is_input_name_a_variable and input_name in environment.source_variables_by_input
    )


def _check_variable_read(checker: CxlChecker, scope: str, path_nodes: list[CxlNode]) -> Expression:
    name_node, path_node = path_nodes[1], CxlNode("member", path_nodes)
    declared_variables = checker.environment.variables.get(scope, {})
    builtin_variables = BUILTIN_VARIABLES.get(scope, {})
    if (builtin_variable := builtin_variables.get(name_node.text)) is not None:
        return _register_variable_read(
            checker,
            path_node,
            VariableRead(builtin_variable.type, checker.get_span(path_node), scope, name_node.text, None),
        )
    if (variable := declared_variables.get(name_node.text)) is not None:
        checker.record_occurrence(name_node, variable.symbol)
        if scope == "vars" and variable.type.kind in (Kind.DATE, Kind.DATE_TIME):
            checker.report_difference(differences.DATE_VARIABLE, path_node)
        return _register_variable_read(
            checker,
            path_node,
            VariableRead(variable.type, checker.get_span(path_node), scope, name_node.text, variable.symbol),
        )
    if scope not in checker.environment.incomplete_scopes:
        payload = UndeclaredVariable(scope, name_node.text)
        checker.report_unknown_name(
            rules.UNKNOWN_NAME,
            name_node,
            f"`${scope}.{name_node.text}` is not declared.",
            [*declared_variables, *builtin_variables],
            payload,
        )
    return checker.build_invalid_expression(path_node)


def _check_per_input_variable_read(checker: CxlChecker, path_nodes: list[CxlNode]) -> Expression:
    _, input_name_node, variable_name_node = path_nodes
    path_node = CxlNode("member", path_nodes)
    declared_variables = checker.environment.source_variables_by_input[input_name_node.text]
    if (variable := declared_variables.get(variable_name_node.text)) is None:
        if "source" not in checker.environment.incomplete_scopes:
            checker.report_unknown_name(
                rules.UNKNOWN_NAME,
                variable_name_node,
                f"The input `{input_name_node.text}` has no variable `{variable_name_node.text}`.",
                declared_variables,
            )
        return checker.build_invalid_expression(path_node)
    checker.record_occurrence(variable_name_node, variable.symbol)
    read = VariableRead(
        variable.type,
        checker.get_span(path_node),
        "source",
        variable_name_node.text,
        variable.symbol,
        input_name_node.text,
    )
    return _register_variable_read(checker, path_node, read)


def _register_variable_read(checker: CxlChecker, node: CxlNode, read: VariableRead) -> Expression:
    checker.variable_reads.append(read)
    if read.scope == "record" and checker.context in (CxlContext.COMBINE_WHERE, CxlContext.COMBINE_BODY):
        checker.report_difference(differences.RECORD_VARIABLE_IN_COMBINE, node)
    elif (read.scope, read.name) == ("pipeline", "total_count"):
        checker.report_difference(differences.PIPELINE_TOTAL_COUNT, node)
    if read.name in get_keywords():
        checker.report_difference(differences.KEYWORD_AS_MEMBER_NAME, node)
    if (
        checker.context in GROUPED_CONTEXTS
        and checker.context is not CxlContext.ENVELOPE_FOOTER
        and read.scope in ("source", "record")
    ):
        check_per_row_read(checker, node, f"`${read.scope}.{read.name}`")
    return read


def _check_document_read(checker: CxlChecker, path_nodes: list[CxlNode]) -> Expression:
    _, section_node, field_node = path_nodes
    read = DocumentFieldRead(ANY, checker.get_span(CxlNode("member", path_nodes)), section_node.text, field_node.text)
    checker.document_reads.append(read)
    for document_schema in checker.environment.document_schemas:
        if section_node.text not in document_schema.sections:
            message = f"The source `{document_schema.source_name}` has no envelope section `{section_node.text}`."
            checker.report_unknown_name(
                document_schema.unknown_name_rule, section_node, message, document_schema.sections
            )
            break
        type_by_field = document_schema.sections[section_node.text]
        if type_by_field is not None and field_node.text not in type_by_field:
            message = (
                f"The section `{section_node.text}` of the source "
                f"`{document_schema.source_name}` has no field `{field_node.text}`."
            )
            checker.report_unknown_name(document_schema.unknown_name_rule, field_node, message, type_by_field)
            break
    return read


def check_write_target(
    checker: CxlChecker, scope_token: CxlNode, name_node: CxlNode, value: Expression
) -> VariableRead | None:
    """Return the variable that `emit $scope.name` writes, or None if the target is invalid."""
    scope, path_node = get_scope_name(scope_token), CxlToken("member", "", scope_token.start, name_node.end)
    declared_variables = checker.environment.variables.get(scope, {})
    if scope not in WRITABLE_SCOPES:
        checker.report(
            rules.SYNTAX_ERROR, scope_token, "Only `$pipeline`, `$source` and `$record` variables can be written."
        )
    elif checker.context is CxlContext.AGGREGATE:
        checker.report(
            rules.MISPLACED_CXL, path_node, "An aggregate cannot write a variable. Write it in the next transform."
        )
    elif (variable := declared_variables.get(name_node.text)) is not None:
        checker.record_occurrence(name_node, variable.symbol, Role.WRITE)
        if unify_types(variable.type, value.type) is None:
            message = f"`${scope}.{name_node.text}` is declared as {variable.type}, but this is {value.type}."
            checker.add_diagnostic(rules.VARIABLE_TYPE_MISMATCH.create_diagnostic(value.span, message))
        written_variable = VariableRead(
            variable.type, checker.get_span(path_node), scope, name_node.text, variable.symbol
        )
        checker.variable_writes.append(written_variable)
        return written_variable
    elif name_node.text in BUILTIN_VARIABLES.get(scope, ()):
        checker.report(
            rules.NO_EFFECT, name_node, f"`${scope}.{name_node.text}` is built in, so writing it has no effect."
        )
    elif scope not in checker.environment.incomplete_scopes and UNSET_VARIABLE_MARKER not in name_node.text:
        undeclared_message = f"`${scope}.{name_node.text}` is not in any `declares`, so nothing can read it."
        checker.report_unknown_name(
            rules.NO_EFFECT,
            name_node,
            undeclared_message,
            declared_variables,
            UndeclaredVariable(scope, name_node.text, value.type),
        )
    return None
