"""Builds the outline of a plan for `--explain`."""

from collections.abc import Iterator

from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.pipeline.explain.outline import OutlineEdge, OutlineNode, PlanOutline
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.pipeline.unsupported import find_ignored_settings, find_unsupported_uses
from clinker_engine.pipeline.variables import VariableValue
from clinker_engine.shapes import Record, SpannedString

_OMITTED_KEYS = {"name", "schema", "_notes"}
_ALWAYS_INCLUDED_KEYS = {"mode", "match", "on_miss"}


def build_plan_outline(plan: ExecutionPlan) -> PlanOutline:
    details = {"channel": plan.channel_name} if plan.channel_name else {}
    for scope, variables in plan.variables.items():
        details |= {f"${scope}.{name}": _format_variable(value) for name, value in variables.items()}
    for source_name, variables in plan.source_variables.items():
        details |= {f"$source.{name} of {source_name}": _format_variable(value) for name, value in variables.items()}
    details["strategy"] = str(plan.error_handling.strategy)
    details |= _flatten_record(plan.error_handling)
    if unsupported_descriptions := dict.fromkeys(
        feature_use.feature.description for feature_use in find_unsupported_uses(plan)
    ):
        details["cannot run"] = "\n".join(unsupported_descriptions)
    if ignored_descriptions := dict.fromkeys(
        feature_use.feature.description for feature_use in find_ignored_settings(plan)
    ):
        details["ignored"] = "\n".join(ignored_descriptions)
    edges = [OutlineEdge(port.node, stage.name, port.port) for stage in plan.stages for port in stage.inputs if port]
    return PlanOutline("pipeline", str(plan.settings.name), details, list(map(_build_outline_node, plan.stages)), edges)


def _build_outline_node(stage: PlanStage) -> OutlineNode:
    node = stage.checked_node.node
    details = dict(_flatten_record(getattr(node, "config", Record())))
    details |= {f"$config.{name}": _format_variable(value) for name, value in stage.config_values.items()}
    edge = next(iter(stage.checked_node.outputs.values()), None)
    type_by_column = {str(column.name): str(column.type) for column in edge.schema} if edge else {}
    return OutlineNode(str(stage.name), str(node.type), details, type_by_column)


def _flatten_record(record: Record, prefix: str = "") -> Iterator[tuple[str, str]]:
    """The keys that are set, after any channel is applied, with dotted names."""
    for name, key_spec in record.keys.items():
        value = getattr(record, key_spec.attribute_name)
        if not (record.has_valid_value(name) or name in _ALWAYS_INCLUDED_KEYS) or (
            not prefix and name in _OMITTED_KEYS
        ):
            continue
        yaml_value = record.yaml.get(name)
        if isinstance(value, int | float) and isinstance(yaml_value, YamlScalar):
            value = yaml_value  # Such as `5m`, which is held in nanoseconds.
        yield from _flatten_setting(prefix + name, value)


def _flatten_setting(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, Record):
        yield from _flatten_record(value, f"{name}.")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _flatten_setting(f"{name}.{key}", item)
    elif isinstance(value, tuple | list) and not isinstance(value, YamlScalar):
        if all(isinstance(item, str) for item in value):
            yield name, f"[{', '.join(map(_format_setting, value))}]"
        else:
            for number, item in enumerate(value, 1):
                yield from _flatten_setting(f"{name}.{number}", item)
    else:
        yield name, _format_setting(value)


def _format_setting(value: object) -> str:
    """The source text of a value, with `${NAME}` not expanded."""
    if isinstance(value, YamlScalar):
        value = SpannedString.from_scalar(value)
    if isinstance(value, SpannedString):
        return value.source_text.strip()
    return str(value).lower() if isinstance(value, bool) else str(value)


def _format_variable(value: VariableValue) -> str:
    """The value in backticks, inside which even a short value from the environment is redacted."""
    return "null" if value is None else f"`{_format_setting(value)}`"
