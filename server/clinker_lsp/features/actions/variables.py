"""Actions that declare a variable, or extract a literal into one."""

import math
from collections.abc import Iterator

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue, append_to_list, set_nested_key
from clinker_engine.cxl.builtins import METHOD_BY_NAME, ArgumentForm
from clinker_engine.cxl.checker.variables import UndeclaredVariable
from clinker_engine.cxl.tree import (
    Arithmetic,
    ColumnRead,
    Comparison,
    CxlLiteral,
    DocumentFieldRead,
    EmitStatement,
    Expression,
    LetStatement,
    MapLiteral,
    MethodCall,
    Statement,
    Subscript,
    get_children,
    walk_subexpressions,
)
from clinker_engine.cxl.types import UNKNOWN, Kind
from clinker_engine.pipeline.variables import CXL_TYPE_BY_VARIABLE_TYPE
from clinker_lsp.features.actions.action import (
    ActionContext,
    ActionKind,
    CodeActionProposal,
    create_edit_action,
    find_unused_name,
    get_root_mapping,
)
from clinker_lsp.features.actions.type_inference import infer_kind_from_usage
from clinker_lsp.features.edits.cxl import find_expression_path, get_fragment_range, has_environment_placeholder

_TYPE_NAME_BY_KIND = {variable_type.kind: name for name, variable_type in CXL_TYPE_BY_VARIABLE_TYPE.items()}
_DEFAULT_BY_TYPE_NAME: dict[str, YamlValue] = {"string": "", "int": 0, "float": 0.0, "bool": False}
_DECLARATION_PATH_BY_SCOPE_AND_FILE_KIND = {
    ("vars", FileKind.PIPELINE): ("pipeline", "vars"),
    ("config", FileKind.COMPOSITION): ("_compose", "config_schema"),
}


def offer_variable_declaration(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    if not isinstance(diagnostic.payload, UndeclaredVariable):
        return
    scope, variable_name, known_type = diagnostic.payload
    kind = infer_kind_from_usage(context) if known_type == UNKNOWN else known_type.kind
    # Variables have no decimal type, and int is the only other number type that unifies with decimal.
    type_name = _TYPE_NAME_BY_KIND.get(kind, {Kind.DECIMAL: "int", Kind.NUMERIC: "float"}.get(kind, "string"))
    title = f"Declare `${scope}.{variable_name}` as `{type_name}`"
    analysis, checked_node = context.analysis, context.checked_node
    declaring_analysis = context.project.get_analysis(analysis.graph.scope.file) if analysis.graph else analysis
    if (
        declaring_analysis
        and (declaration_key_path := _DECLARATION_PATH_BY_SCOPE_AND_FILE_KIND.get((scope, declaring_analysis.kind)))
        and (root := get_root_mapping(declaring_analysis))
    ):
        declaration = FlowMapping(
            type=type_name,
            **({"default": _DEFAULT_BY_TYPE_NAME[type_name]} if type_name in _DEFAULT_BY_TYPE_NAME else {}),
        )
        yield create_edit_action(
            title, ActionKind.FIX, lambda: [set_nested_key(root, [*declaration_key_path, variable_name], declaration)]
        )
    elif checked_node and checked_node.node.type == "transform" and scope not in ("vars", "config"):
        node, declaration_entry = checked_node.node.yaml, FlowMapping(name=variable_name, scope=scope, type=type_name)
        yield create_edit_action(
            title, ActionKind.FIX, lambda: [append_to_list(node, ["config", "declares"], [declaration_entry])]
        )


def offer_variable_extraction(context: ActionContext) -> Iterator[CodeActionProposal]:
    program, root = context.program, context.root_mapping
    statement_and_path = (
        find_expression_path(program, context.span) if program and context.analysis.kind is FileKind.PIPELINE else None
    )
    if not (
        program
        and root
        and statement_and_path
        and statement_and_path[1]
        and isinstance(literal := statement_and_path[1][-1], CxlLiteral)
    ):
        return
    statement, expression_path = statement_and_path
    value = literal.value
    if not isinstance(value, bool | int | float | str) or not _can_be_variable(
        literal, expression_path[-2] if expression_path[1:] else None
    ):
        return
    variable_name = find_unused_name(
        _suggest_variable_name(statement, expression_path), program.environment.variables.get("vars", ())
    )
    declaration = FlowMapping(type=_TYPE_NAME_BY_KIND[literal.type.kind], default=value)
    replace_literal_edit = program.fragment.create_edit(
        *get_fragment_range(program.fragment, literal.span), f"$vars.{variable_name}"
    )
    title = f"Extract to `$vars.{variable_name}`"
    yield create_edit_action(
        title,
        ActionKind.EXTRACT,
        lambda: [set_nested_key(root, ["pipeline", "vars", variable_name], declaration), replace_literal_edit],
    )


def _can_be_variable(literal: CxlLiteral, parent: Expression | None) -> bool:
    """Patterns, static keys and indexes into `$doc` must be literals."""
    if (
        literal.type.kind not in _TYPE_NAME_BY_KIND
        or has_environment_placeholder(literal.span)
        or literal.value == math.inf
    ):
        return False
    match parent:
        case MethodCall():
            argument_pairs = zip(parent.arguments, METHOD_BY_NAME[parent.name].parameters, strict=False)
            return not any(
                argument is literal and parameter.form is ArgumentForm.PATTERN for argument, parameter in argument_pairs
            )
        case MapLiteral():
            return not any(key is literal for key, _ in parent.entries)
        case Subscript() if parent.key is literal:
            is_dotted = not parent.span.text.endswith("]")
            return not is_dotted and not any(
                isinstance(subexpression, DocumentFieldRead) for subexpression in walk_subexpressions(parent)
            )
    return True


def _suggest_variable_name(statement: Statement, expression_path: list[Expression]) -> str:
    parent = expression_path[-2] if expression_path[1:] else None
    if isinstance(parent, Comparison | Arithmetic):
        for column in (
            subexpression.column for subexpression in get_children(parent) if isinstance(subexpression, ColumnRead)
        ):
            is_ordering_comparison = isinstance(parent, Comparison) and parent.operator not in ("==", "!=")
            return f"{column.name.replace('.', '_')}_{'limit' if is_ordering_comparison else 'value'}"
    if isinstance(statement, EmitStatement | LetStatement):
        return f"{statement.column.name if isinstance(statement, EmitStatement) else statement.local.name}_value"
    return "value"
