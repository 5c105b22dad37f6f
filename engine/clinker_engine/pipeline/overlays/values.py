"""Resolves the layers' values: variables, composition settings and resources."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from clinker_engine.base.diagnostics import Fix, Note, format_names
from clinker_engine.base.symbols import Role, Symbol, SymbolKind
from clinker_engine.base.yaml.tree import get_diagnostic_span
from clinker_engine.cxl.builtins import BUILTIN_VARIABLES
from clinker_engine.cxl.checker.variables import UndeclaredVariable
from clinker_engine.cxl.types import UNKNOWN
from clinker_engine.pipeline.catalog.catalog import Catalog
from clinker_engine.pipeline.compositions.body import create_setting_symbol
from clinker_engine.pipeline.compositions.call import CompositionNode
from clinker_engine.pipeline.compositions.expansion import CompositionCall, iter_calls
from clinker_engine.pipeline.compositions.rules import INVALID_BINDING
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.overlays import differences, rules
from clinker_engine.pipeline.overlays.context import OverlayContext, split_member_path
from clinker_engine.pipeline.overlays.file_shapes import (
    CatalogLayer,
    OverlayLayer,
    PathTargetedChannel,
    ResourceOverride,
    SettingOverride,
    VariableOverride,
)
from clinker_engine.pipeline.overlays.graph_editor import GraphEditor
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.pipeline.variables import CXL_TYPE_BY_VARIABLE_TYPE, VariableValue
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.rules import IGNORED_KEY

NamedValuesByOwner = dict[str, dict[str, VariableValue]]


class OverlayValues(NamedTuple):
    variables_by_scope: NamedValuesByOwner
    variables_by_source: NamedValuesByOwner
    settings_by_call: NamedValuesByOwner
    """By the call's full name, such as `outer.inner`."""

    def apply_to_plan(self, plan: ExecutionPlan, channel_name: str) -> ExecutionPlan:
        stages = [
            stage._replace(
                config_values={**stage.config_values, **self.settings_by_call.get(stage.name.rpartition(".")[0], {})}
            )
            for stage in plan.stages
        ]
        variables_by_scope = {
            scope: {**values, **self.variables_by_scope.get(scope, {})} for scope, values in plan.variables.items()
        }
        return plan._replace(
            stages=stages,
            variables=variables_by_scope,
            source_variables=self.variables_by_source,
            channel_name=channel_name,
        )


class _FixedValueTracker:
    """The values that lower layers have `fixed`."""

    def __init__(self, context: OverlayContext) -> None:
        self._context = context
        self._fixed_name_by_key: dict[Hashable, SpannedString] = {}

    def accept_override(
        self, value_key: Hashable, name: SpannedString, override: SettingOverride | ResourceOverride | VariableOverride
    ) -> bool:
        if fixed_name := self._fixed_name_by_key.get(value_key):
            message = f"`{name}` is fixed by `{fixed_name.span.path.name}`, so this layer cannot set it."
            note = Note(fixed_name.span, "It is fixed here.")
            self._context.diagnostics.append(INVALID_BINDING.create_diagnostic(name.span, message, notes=(note,)))
        elif override.fixed:
            self._fixed_name_by_key[value_key] = name
        return fixed_name is None and not override.has_errors


def rebind_resources(
    layers: Iterable[OverlayLayer], catalog: Catalog, editor: GraphEditor, context: OverlayContext
) -> None:
    fixed_value_tracker = _FixedValueTracker(context)
    for override_key, override in (
        override_entry
        for layer in layers
        if isinstance(layer, CatalogLayer)
        for override_entry in layer.resources.items()
    ):
        call_name, slot = split_member_path(override_key)
        call = editor.resolve_node(call_name, INVALID_BINDING)
        resource_id = override.value
        if call and not (slot and isinstance(call, CompositionNode)):
            context.report_diagnostic(
                INVALID_BINDING,
                override_key.span,
                (
                    "A key under `resources` has the form `call.slot`, where `call` is a composition node of the "
                    "pipeline."
                ),
            )
        elif (
            isinstance(call, CompositionNode)
            and resource_id
            and fixed_value_tracker.accept_override(str(override_key), override_key, override)
        ):
            context.diagnostics += catalog.check_id("resources", resource_id, INVALID_BINDING)
            editor.replace_node(call, call.replace(resources=call.resources | {slot: resource_id}), override_key)


def resolve_values(layers: Sequence[OverlayLayer], graph: NodeGraph, context: OverlayContext) -> OverlayValues:
    values, fixed_value_tracker = OverlayValues({}, {}, {}), _FixedValueTracker(context)
    calls = list(iter_calls(graph)) if any(layer.config for layer in layers) else []
    for layer in layers:
        for scope, source_name, name, override in _iter_variable_overrides(layer, graph, context):
            matches_declaration = _check_override_matches_declaration(layer, scope, name, override, graph, context)
            if (
                fixed_value_tracker.accept_override((scope, source_name, str(name)), name, override)
                and matches_declaration
                and override.default is not None
            ):
                values_by_name = (
                    values.variables_by_source.setdefault(source_name, {})
                    if source_name
                    else values.variables_by_scope.setdefault(scope, {})
                )
                with suppress(ValueError):  # Reported when the file was read.
                    values_by_name[str(name)] = override.parsed_default
        for override_key, setting_override in layer.config.items():
            if (
                call := _find_call_declaring_setting(override_key, calls, graph, context)
            ) and fixed_value_tracker.accept_override(str(override_key), override_key, setting_override):
                values.settings_by_call.setdefault(call.qualified_name, {}).update(
                    _parse_setting_override(override_key, setting_override, call, context)
                )
    return values


def _iter_variable_overrides(
    layer: OverlayLayer, graph: NodeGraph, context: OverlayContext
) -> Iterator[tuple[str, str, SpannedString, VariableOverride]]:
    """Yield the CXL scope, the source (or an empty string), the name and the value of each override."""
    layer_variables = layer.vars
    for scope, overrides in layer_variables.get_non_source_overrides_by_scope().items():
        yield from ((scope, "", name, override) for name, override in overrides.items())
    for source_name, overrides in layer_variables.source.items():
        source_names = [node.name for node in graph.nodes if node.type == "source"]
        if source_name in source_names:
            context.add_reference(source_name, graph.get_node_symbol(source_name))
            yield from (("source", str(source_name), name, override) for name, override in overrides.items())
        else:
            message = f"No source is named `{source_name}`."
            context.diagnostics.append(
                rules.VARIABLES_FOR_UNKNOWN_SOURCE.diagnose_unknown_name(
                    source_name.span, message, source_name, source_names
                )
            )


def _check_override_matches_declaration(
    layer: OverlayLayer,
    scope: str,
    name: SpannedString,
    override: VariableOverride,
    graph: NodeGraph,
    context: OverlayContext,
) -> bool:
    declared_variable_by_name = graph.scope.variables.get(scope, {})
    if variable := declared_variable_by_name.get(name):
        context.add_reference(name, variable.symbol, Role.WRITE)
        if (
            variable.type == CXL_TYPE_BY_VARIABLE_TYPE.get(override.type)
            or variable.type == UNKNOWN
            or not override.type
        ):
            return True
        expected_type = next(
            type_name
            for type_name, variable_type in CXL_TYPE_BY_VARIABLE_TYPE.items()
            if variable_type == variable.type
        )
        message = f"`{name}` is declared as `{expected_type}`, and an overlay cannot change its type."
        fix = Fix(f"Change to `{expected_type}`", (override.type.create_replacement(expected_type),))
        context.diagnostics.append(rules.CHANGED_VARIABLE_TYPE.create_diagnostic(override.type.span, message, fix))
    elif name in BUILTIN_VARIABLES.get(scope, ()):
        context.report_diagnostic(rules.RESERVED_VARIABLE, name.span, f"`${scope}.{name}` is built in.")
    elif scope not in graph.scope.incomplete_variable_scopes and not context.has_unevaluated_selector:
        # A catalog layer may serve several pipelines, not all of which declare the variable.
        rule = rules.UNDECLARED_VARIABLE if isinstance(layer, PathTargetedChannel) else IGNORED_KEY
        payload = UndeclaredVariable(scope, str(name), CXL_TYPE_BY_VARIABLE_TYPE.get(override.type, UNKNOWN))
        undeclared_message = (
            f"`{graph.scope.file.name}` does not declare `${scope}.{name}`, so this override has no effect on it."
        )
        context.diagnostics.append(
            rule.diagnose_unknown_name(name.span, undeclared_message, name, declared_variable_by_name, payload=payload)
        )
    return False


def _find_call_declaring_setting(
    override_key: SpannedString, calls: list[CompositionCall], graph: NodeGraph, context: OverlayContext
) -> CompositionCall | None:
    call_name, overridden_setting_name = split_member_path(override_key)
    matching_calls = [call for call in calls if call.node.name == call_name]
    for call in matching_calls:
        context.add_reference(call_name, Symbol(SymbolKind.NODE, str(call_name), str(call.checked_node.scope.file)))
    declaring_calls = [
        call for call in matching_calls if overridden_setting_name in call.callee.signature.config_schema
    ]
    if len(declaring_calls) == 1:
        return declaring_calls[0]
    has_unreadable_call = any(
        checked_node.node.type == "composition" and not checked_node.body for checked_node in graph.checked_nodes
    )
    if declaring_calls:
        call_list_text = format_names(call.qualified_name for call in declaring_calls)
        message = f"Several calls are named `{call_name}`: {call_list_text}. Rename all but one."
        context.report_diagnostic(rules.UNKNOWN_SETTING, call_name.span, message)
    elif matching_calls or not (has_unreadable_call or context.has_unevaluated_selector):
        valid_keys = (
            f"{call.node.name}.{setting_name}" for call in calls for setting_name in call.callee.signature.config_schema
        )
        context.diagnostics.append(
            rules.UNKNOWN_SETTING.diagnose_unknown_name(
                override_key.span, f"No call has the setting `{override_key}`.", override_key, valid_keys
            )
        )
    return None


def _parse_setting_override(
    override_key: SpannedString, override: SettingOverride, call: CompositionCall, context: OverlayContext
) -> dict[str, VariableValue]:
    setting_name = split_member_path(override_key)[1]
    setting = call.callee.signature.config_schema[setting_name]
    context.add_reference(setting_name, create_setting_symbol(call.callee.path, setting_name), Role.WRITE)
    if setting.default is None and setting_name not in call.node.config:
        context.diagnostics.append(differences.OVERRIDE_OF_UNSET_SETTING.create_diagnostic(override_key.span))
    try:
        value = setting.parse_value(override.value)
    except ValueError as error:
        context.report_diagnostic(
            INVALID_BINDING,
            get_diagnostic_span(override.value),
            f"Invalid value for the setting `{override_key}`. {error}",
        )
        return {}
    context.diagnostics += setting.check_quoting(override.value)
    return {str(setting_name): value}
