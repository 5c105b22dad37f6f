"""Binds a call's settings, resources and variables to the declarations of its composition."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from clinker_engine.base.diagnostics import find_closest_name
from clinker_engine.base.symbols import Occurrence, Role
from clinker_engine.base.yaml.tree import get_diagnostic_span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions import rules
from clinker_engine.pipeline.compositions.body import create_caller_variable_symbol, create_setting_symbol
from clinker_engine.pipeline.compositions.call import CompositionNode
from clinker_engine.pipeline.compositions.signature import CompositionSignature
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.file_references import make_file_occurrence
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.variables import CXL_TYPE_BY_VARIABLE_TYPE, VariableValue
from clinker_engine.shapes import SpannedString


def bind_settings(
    checked_node: CheckedNode, call: CompositionNode, composition_path: Path, signature: CompositionSignature
) -> dict[str, VariableValue]:
    declared_settings = signature.config_schema
    suggested_names = report_undeclared_names(checked_node, call.config, declared_settings, "setting")
    checked_node.occurrences += (
        Occurrence(name.span, create_setting_symbol(composition_path, name), Role.WRITE)
        for name in call.config
        if name in declared_settings
    )
    value_by_setting: dict[str, VariableValue] = {}
    for name, setting in declared_settings.items():
        value_node = call.config.get(name, setting.default)
        if value_node is None and setting.required and name not in suggested_names and not call.has_errors:
            span = call.get_key_span("config") if call.has_valid_value("config") else call.use.span
            checked_node.diagnostics.append(
                rules.MISSING_BINDING.create_diagnostic(span, f"The setting `{name}` needs a value.")
            )
        try:
            value_by_setting[str(name)] = setting.parse_value(value_node)
            checked_node.diagnostics += setting.check_quoting(call.config.get(name))
        except ValueError as error:
            assert value_node is not None
            checked_node.diagnostics.append(
                rules.INVALID_BINDING.create_diagnostic(
                    get_diagnostic_span(value_node), f"Invalid value for the setting `{name}`. {error}"
                )
            )
    return value_by_setting


def bind_resources(
    checked_node: CheckedNode, call: CompositionNode, signature: CompositionSignature, body_nodes: Sequence[NodeRecord]
) -> dict[str, Path | None]:
    slots = signature.resources_schema
    suggested_names = report_undeclared_names(checked_node, call.resources, slots, "slot")
    used_slots = {node.config.resource for node in body_nodes if isinstance(node, SourceNode)}
    file_by_slot: dict[str, Path | None] = dict.fromkeys(map(str, slots))
    for name, slot in slots.items():
        if name in call.resources:
            file_by_slot[name] = _resolve_resource(checked_node, call.resources[name])
        elif (slot.required or name in used_slots) and name not in suggested_names and not call.has_errors:
            message = (
                f"The resource slot `{name}` is not bound. Give it an id from `[catalog.resources]`, under `resources`."
            )
            checked_node.diagnostics.append(rules.INVALID_BINDING.create_diagnostic(call.use.span, message))
    return file_by_slot


def _resolve_resource(checked_node: CheckedNode, resource_id: SpannedString) -> Path | None:
    if resource_id.scalar.has_unset_variable:
        return None
    catalog = load_catalog(checked_node.workspace, checked_node.scope.workspace_root)
    checked_node.diagnostics += catalog.check_id("resources", resource_id, rules.INVALID_BINDING)
    if path := catalog.get_path("resources", resource_id):
        checked_node.occurrences.append(make_file_occurrence(resource_id.span, path))
        if catalog.settings.catalog.resources[resource_id].access == "write":
            checked_node.diagnostics.append(
                rules.INVALID_BINDING.create_diagnostic(
                    resource_id.span, f"The resource `{resource_id}` is write-only."
                )
            )
    return path


def check_caller_variables(
    checked_node: CheckedNode, call: CompositionNode, composition_path: Path, signature: CompositionSignature
) -> None:
    for scope, listed_variables in signature.scoped_vars.group_by_scope().items():
        for name, listed_variable in listed_variables.items():
            caller_variable = checked_node.scope.variables.get(scope, {}).get(name)
            if caller_variable:
                checked_node.equivalent_symbols[caller_variable.symbol] = {
                    caller_variable.symbol,
                    create_caller_variable_symbol(composition_path, scope, name),
                }
            is_compatible = caller_variable and (
                caller_variable.type == CXL_TYPE_BY_VARIABLE_TYPE[listed_variable.type]
                or caller_variable.type.kind is Kind.UNKNOWN
            )
            if not is_compatible and scope not in checked_node.scope.incomplete_variable_scopes:
                actual_description = (
                    f"it is declared as `{caller_variable.type}`" if caller_variable else "no transform declares it"
                )
                message = (
                    f"The composition reads `${scope}.{name}` as "
                    f"`{listed_variable.type}`, but {actual_description} here."
                )
                checked_node.diagnostics.append(rules.VARIABLE_MISMATCH.create_diagnostic(call.use.span, message))


def report_undeclared_names(
    checked_node: CheckedNode, names: Iterable[SpannedString], declared_names: Collection[str], noun: str
) -> set[str | None]:
    """Report each of `names` that is not in `declared_names`, and return the closest declared name for each."""
    undeclared_names = [name for name in names if name not in declared_names and not name.scalar.has_unset_variable]
    for name in undeclared_names:
        message = f"The composition has no {noun} named `{name}`."
        checked_node.diagnostics.append(
            rules.INVALID_BINDING.diagnose_unknown_name(name.span, message, name, declared_names)
        )
    return {find_closest_name(name, declared_names) for name in undeclared_names}
