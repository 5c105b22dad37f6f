"""The shapes of channel files, manifests and groups. Each is one layer over a pipeline."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar
from clinker_engine.pipeline.overlays import rules
from clinker_engine.pipeline.overlays.operations import OPERATION_SHAPE, OUTPUT_PATH_HINT
from clinker_engine.pipeline.overlays.patches import SourcePatch
from clinker_engine.pipeline.scalar_styles import create_scalar_lint
from clinker_engine.pipeline.variables import VariableSpec
from clinker_engine.shapes import (
    BOOLEAN,
    TEXT,
    AnyValue,
    CodeShape,
    IntegerShape,
    ListOf,
    MapOf,
    Record,
    ReferenceKind,
    RejectedKey,
    Shape,
    SpannedString,
    Struct,
    TextShape,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE, UNKNOWN_KEY

MANIFEST_FILE_NAME = "channel.cfg.yaml"
PIPELINE_ID_SHAPE = TextShape(ReferenceKind.PIPELINE_ID)
_PIPELINE_SETTING_HINT = (
    "A channel sets variables, under `vars.static`. For any other setting, write `${NAME}` in the pipeline and set "
    "that environment variable for each run."
)
_FIXED_KEY_DESCRIPTION = "Whether it is an error for a higher layer to override this value."


class SettingOverride(Record):
    """A new value for a composition's setting."""

    value = key(AnyValue(), "The value.")
    fixed = key(BOOLEAN, _FIXED_KEY_DESCRIPTION, default=False)


class ResourceOverride(Record):
    """Another resource for a slot."""

    value = key(TextShape(ReferenceKind.RESOURCE_ID), "An id from `[catalog.resources]`.")
    fixed = key(BOOLEAN, _FIXED_KEY_DESCRIPTION, default=False)


class SettingOverrideShape(Struct[SettingOverride]):
    """`{ value: 5 }`, or a bare `5` if `allows_scalar` is set."""

    def __init__(self, *, allows_scalar: bool = False) -> None:
        super().__init__(SettingOverride)
        self.allows_scalar = allows_scalar

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SettingOverride | None:
        if not isinstance(node, YamlScalar) or node.is_null:
            return super().read(node, diagnostics, diagnostic_span)
        if self.allows_scalar:
            return SettingOverride().replace(value=node, diagnostic_span=diagnostic_span)
        expected_text = f"{{ value: {node.span.text} }}"
        fix = Fix(f"Change to `{expected_text}`", (Edit(node.span, expected_text),))
        diagnostics.append(
            INVALID_VALUE.create_diagnostic(node.inner_span, f"An override is written `{expected_text}`.", fix)
        )
        return None


class VariableOverride(VariableSpec):
    """A variable's type, as the pipeline declares it, and its new value."""

    fixed = key(BOOLEAN, _FIXED_KEY_DESCRIPTION, default=False)

    def check(self) -> Iterator[Diagnostic]:
        return (diagnostic._replace(rule=rules.CHANGED_VARIABLE_TYPE) for diagnostic in super().check())


_VARIABLE_OVERRIDES_SHAPE = MapOf(Struct(VariableOverride), TextShape(ReferenceKind.VARIABLE))


class VariableOverrides(Record):
    """New values for variables, by scope."""

    static = optional(_VARIABLE_OVERRIDES_SHAPE, "For `$vars.name`.")
    pipeline = optional(_VARIABLE_OVERRIDES_SHAPE, "The initial value of `$pipeline.name`.")
    source = optional(
        MapOf(_VARIABLE_OVERRIDES_SHAPE, TextShape(ReferenceKind.SOURCE)),
        "The initial value of `$source.name`, by source.",
    )
    record = optional(_VARIABLE_OVERRIDES_SHAPE, "The initial value of `$record.name`.")

    def get_non_source_overrides_by_scope(self) -> dict[str, Mapping[SpannedString, VariableOverride]]:
        """By CXL scope, the overrides that are not specific to a source."""
        return {"vars": self.static, "pipeline": self.pipeline, "record": self.record}


_CONFIG_KEY_DESCRIPTION = "New values for composition settings, each by `call.setting`."


class OverlayLayer(Record):
    rejected_keys: ClassVar = {
        "fixed": RejectedKey(UNKNOWN_KEY, "Put it on the value: `{ value: 5, fixed: true }`."),
        "nodes": RejectedKey(UNKNOWN_KEY, "A catalog channel's target file or a group changes nodes with `overrides`."),
        **dict.fromkeys(("sink", "sinks", "output", "outputs"), RejectedKey(UNKNOWN_KEY, OUTPUT_PATH_HINT)),
        **dict.fromkeys(("pipeline", "error_handling", "env"), RejectedKey(UNKNOWN_KEY, _PIPELINE_SETTING_HINT)),
    }

    vars = optional(Struct(VariableOverrides), "New values for the pipeline's variables.")
    config = optional(MapOf(SettingOverrideShape(), TextShape(ReferenceKind.SETTING)), _CONFIG_KEY_DESCRIPTION)


class PathTargetedChannelHeader(Record):
    """The channel's name, and its pipeline."""

    name = key(
        TEXT,
        "The channel's name, which is the value of `{channel}`. By default, the name of its directory.",
        default=None,
    )
    target = key(TextShape(ReferenceKind.FILE), "The pipeline's file, searched for from this directory upward.")


class PathTargetedChannel(OverlayLayer):
    """New values for one pipeline. `--channel` takes this file's path."""

    rejected_keys: ClassVar = OverlayLayer.rejected_keys | dict.fromkeys(
        ("overrides", "sources", "resources"),
        RejectedKey(
            UNKNOWN_KEY,
            "A channel whose `target` is a path can override only variables and settings. Use a catalog channel.",
        ),
    )

    channel = key(Struct(PathTargetedChannelHeader), "The channel's name, and its pipeline.")
    config = optional(
        MapOf(SettingOverrideShape(allows_scalar=True), TextShape(ReferenceKind.SETTING)), _CONFIG_KEY_DESCRIPTION
    )


class CatalogLayer(OverlayLayer):
    resources = optional(
        MapOf(Struct(ResourceOverride), TextShape(ReferenceKind.RESOURCE_SLOT)),
        "Other ids from `[catalog.resources]`, each by `call.slot`.",
    )


class ManifestHeader(Record):
    """The channel's id, and its pipelines."""

    name = key(TEXT, "The channel's id in `[catalog.channels]`.")
    targets = key(
        ListOf(PIPELINE_ID_SHAPE, non_empty=True),
        "Ids from `[catalog.pipelines]`. Each needs a target file in this directory.",
    )


class ChannelManifest(CatalogLayer):
    """A channel's id, and values for all of its pipelines."""

    rejected_keys: ClassVar = OverlayLayer.rejected_keys | dict.fromkeys(
        ("overrides", "sources"), RejectedKey(UNKNOWN_KEY, "Move it to the file of the target that it changes.")
    )

    channel = key(Struct(ManifestHeader), "The channel's id, and its pipelines.")
    labels = optional(MapOf(AnyValue()), "Attributes of the channel, which the `match` condition of a group can read.")


class StructuralLayer(CatalogLayer):
    overrides = optional(ListOf(OPERATION_SHAPE), "Changes to the nodes, applied in order.")


class TargetHeader(Record):
    """The pipeline that this file is for."""

    target = key(
        PIPELINE_ID_SHAPE,
        "An id from `[catalog.pipelines]`. One that ends in `.yaml` is a path, which needs no catalog.",
    )


class TargetOverlay(StructuralLayer):
    """What one channel changes in one pipeline. It is the highest layer."""

    channel = key(Struct(TargetHeader), "The pipeline that this file is for.")
    sources = optional(
        MapOf(Struct(SourcePatch), TextShape(ReferenceKind.PATCHED_SOURCE)), "Changes to sources, or to `call.source`."
    )


class GroupTargets(Record):
    """What a group may apply to."""

    pipelines = optional(ListOf(PIPELINE_ID_SHAPE), "Ids from `[catalog.pipelines]`.")
    compositions = optional(
        ListOf(TextShape(ReferenceKind.COMPOSITION_ID)),
        "Ids from `[catalog.compositions]`, for every pipeline that calls one.",
    )

    def check(self) -> Iterator[Diagnostic]:
        if not self.pipelines and not self.compositions:
            yield INVALID_VALUE.create_diagnostic(
                self.diagnostic_span, "A group needs at least one of `pipelines` or `compositions`."
            )


class GroupHeader(Record):
    """The group's name, and where it applies."""

    name = key(TEXT, "The name that `--group` takes.")
    targets = key(Struct(GroupTargets), "What the group may apply to.")
    match = key(
        CodeShape("CXL"), "A condition on a channel's labels. Without one, only `--group` applies it.", default=None
    )
    priority = key(
        IntegerShape(None),
        "The group with the higher priority takes precedence. In a tie, the alphabetically later name does.",
        default=0,
    )


class GroupOverlay(StructuralLayer):
    """Values and changes that several channels share."""

    group = key(Struct(GroupHeader), "The group's name, and where it applies.")


_LAYER_LINT = create_scalar_lint("layer")
MANIFEST_SHAPE = Struct(ChannelManifest, lint=_LAYER_LINT)
GROUP_SHAPE = Struct(GroupOverlay, lint=_LAYER_LINT)
_PATH_CHANNEL_SHAPE = Struct(PathTargetedChannel)
_TARGET_OVERLAY_SHAPE = Struct(TargetOverlay, lint=_LAYER_LINT)


def get_channel_shape(root: YamlNode | None) -> Shape[PathTargetedChannel | TargetOverlay]:
    """Select the shape by `target`. While `target` is empty, a `name` key selects the path form."""
    header = root.get("channel") if isinstance(root, YamlMapping) else None
    if not isinstance(header, YamlMapping):
        return _PATH_CHANNEL_SHAPE
    target = header.get_text("target") or ""
    is_path = target.endswith((".yaml", ".yml")) or "/" in target or (not target and "name" in header.entries)
    return _PATH_CHANNEL_SHAPE if is_path else _TARGET_OVERLAY_SHAPE
