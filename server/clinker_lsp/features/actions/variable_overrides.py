"""The quick fix for a channel's variable overrides that are written without their scope or their type."""

import re
from collections.abc import Iterator, Mapping

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar, to_double_quoted
from clinker_engine.pipeline.variables import CXL_TYPE_BY_VARIABLE_TYPE
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.completion.yaml_structure import detect_indent_unit
from clinker_lsp.features.outline import trim_span_end
from clinker_lsp.state.index import OVERLAY_KINDS

_NAME_BY_TYPE = {variable_type: name for name, variable_type in CXL_TYPE_BY_VARIABLE_TYPE.items()}
_FLOW_INDICATOR_PATTERN = re.compile(r"[,\[\]{}\n]")


def offer_variable_override_fix(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    """Rewrites `vars: { limit: 5 }` as `vars: { static: { limit: { type: int, default: 5 } } }`."""
    graph, vars_section = context.analysis.graph, context.root_mapping and context.root_mapping.get("vars")
    is_in_vars = context.analysis.kind in OVERLAY_KINDS and context.top_level_key == "vars"
    if not (graph and is_in_vars and diagnostic.is_error and isinstance(vars_section, YamlMapping)):
        return
    type_name_by_variable = {
        name: _NAME_BY_TYPE[variable.type]
        for name, variable in graph.scope.variables.get("vars", {}).items()
        if variable.type in _NAME_BY_TYPE
    }
    if isinstance(overrides := vars_section.get("static"), YamlMapping):
        title, edits = "Add the variable's type", list(_iter_add_type_edits(overrides, type_name_by_variable))
        edits = [edit for edit in edits if edit.span.contains_offset(context.span.start)]
    elif vars_section.entries and vars_section.entries.keys() <= type_name_by_variable.keys():
        title = "Move the variables under `static`"
        edits = [_build_move_under_static_edit(vars_section, type_name_by_variable)]
    else:
        return
    if edits:
        yield create_edit_action(title, ActionKind.FIX, lambda: edits)._replace(is_preferred=True)


def format_flow_scalar(scalar: YamlScalar) -> str:
    """The scalar's source text, in quotes if a flow mapping would read it differently."""
    is_flow_safe = scalar.style in ("'", '"') or not _FLOW_INDICATOR_PATTERN.search(scalar.span.text)
    return scalar.span.text if is_flow_safe else to_double_quoted(scalar.text)


def _iter_add_type_edits(overrides: YamlMapping, type_name_by_variable: Mapping[str, str]) -> Iterator[Edit]:
    for name, (_, value) in overrides.entries.items():
        if isinstance(value, YamlScalar) and not value.is_null and name in type_name_by_variable:
            yield Edit(
                trim_span_end(value.span),
                f"{{ type: {type_name_by_variable[name]}, default: {format_flow_scalar(value)} }}",
            )


def _build_move_under_static_edit(vars_section: YamlMapping, type_name_by_variable: Mapping[str, str]) -> Edit:
    span: Span = trim_span_end(vars_section.span)
    text, file = span.text, span.file
    for edit in reversed(list(_iter_add_type_edits(vars_section, type_name_by_variable))):
        text = text[: edit.span.start - span.start] + edit.text + text[edit.span.end - span.start :]
    if vars_section.is_flow:
        return Edit(span, f"{{ static: {text} }}")
    indentation = " " * file.get_position(span.start).column
    return Edit(span, f"static:{file.newline}{indentation}{text}".replace("\n", "\n" + detect_indent_unit(file.text)))
