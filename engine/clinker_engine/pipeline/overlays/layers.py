"""Resolves a selection of a channel and groups to its layers."""

from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.paths import resolve_real_path
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.analysis import CheckedPipeline
from clinker_engine.pipeline.catalog.catalog import Catalog, load_catalog
from clinker_engine.pipeline.catalog.differences import ROOT_ABOVE_PIPELINE
from clinker_engine.pipeline.catalog.rules import NOT_IN_CATALOG
from clinker_engine.pipeline.catalog.workspace_portability import lacks_required_base_dir
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.overlays import channels, differences, rules
from clinker_engine.pipeline.overlays.context import OverlayContext
from clinker_engine.pipeline.overlays.file_shapes import (
    GROUP_SHAPE,
    MANIFEST_FILE_NAME,
    ChannelManifest,
    GroupOverlay,
    OverlayLayer,
    PathTargetedChannel,
)
from clinker_engine.pipeline.overlays.selection import OverlaySelection
from clinker_engine.pipeline.overlays.selectors import matches_channel


class LayerStack(NamedTuple):
    channel_name: str
    layers: list[OverlayLayer]
    """From lowest to highest precedence."""


def select_layers(
    workspace: Workspace, base_pipeline: CheckedPipeline, selection: OverlaySelection, context: OverlayContext
) -> LayerStack:
    return _LayerSelector(workspace, base_pipeline, selection, context).select_stack()


class _LayerSelector:
    def __init__(
        self, workspace: Workspace, base_pipeline: CheckedPipeline, selection: OverlaySelection, context: OverlayContext
    ) -> None:
        self.workspace = workspace
        self.base_pipeline = base_pipeline
        self.selection = selection
        self.context = context
        self.pipeline_path = base_pipeline.graph.scope.file
        self.catalog: Catalog = load_catalog(workspace, base_pipeline.graph.scope.workspace_root)
        # An error in a command-line option has no span, so it is reported on the pipeline's name.
        has_name = base_pipeline.record.pipeline.has_valid_value("name")
        self.pipeline_name_span = (
            base_pipeline.record.pipeline.name.span
            if has_name
            else Span.from_offsets(workspace.get_file(self.pipeline_path), 0, 0)
        )

    def select_stack(self) -> LayerStack:
        channel = self.selection.channel
        channel_name, layers = "", list[OverlayLayer]()
        if isinstance(channel, Path):
            channel_name, layers = self._select_channel_by_path(channel)
            if layers and not isinstance(layers[-1], PathTargetedChannel):
                self.context.diagnostics.append(
                    differences.CATALOG_CHANNEL_SELECTED_BY_PATH.create_diagnostic(self.pipeline_name_span)
                )
        elif channel:
            channel_name, layers = self._select_channel_by_id(channel)
        manifest = next((layer for layer in layers if isinstance(layer, ChannelManifest)), None)
        if manifest or self.selection.groups:
            layers[:0] = self._select_groups(manifest)
            if lacks_required_base_dir(self.workspace, self.base_pipeline.graph.scope):
                self.context.diagnostics.append(ROOT_ABOVE_PIPELINE.create_diagnostic(self.pipeline_name_span))
        return LayerStack(channel_name, layers)

    def _select_channel_by_id(self, catalog_id: str) -> LayerStack:
        if directory := self.catalog.get_path("channels", catalog_id):
            return self._select_from_directory(directory)
        if catalog_id not in (channel_entry_by_id := self.catalog.entries_by_table["channels"]):
            message = (
                f"`--channel` takes a `.yaml` file or an id from `[catalog.channels]`, which has no `{catalog_id}`."
            )
            self.context.diagnostics.append(
                NOT_IN_CATALOG.diagnose_unknown_name(
                    self.pipeline_name_span, message, catalog_id, channel_entry_by_id
                )._replace(fixes=())
            )
        return LayerStack(catalog_id, [])

    def _select_channel_by_path(self, path: Path) -> LayerStack:
        if path.name == MANIFEST_FILE_NAME or path.is_dir():
            return self._select_from_directory(path if path.is_dir() else path.parent)
        layer = channels.read_channel_file(self.workspace, path, self.context)
        target, channel_name = layer.channel.target, path.parent.name
        if isinstance(layer, PathTargetedChannel):
            target_path = channels.resolve_target_path(self.workspace, path, target, self.context)
            channel_name = layer.channel.name or channel_name
            if target_path:
                self.context.diagnostics.append(differences.PATH_TARGETED_CHANNEL.create_diagnostic(target.span))
        else:
            target_path = channels.resolve_catalog_reference(self.catalog, "pipelines", target, self.context)
        if target_path and resolve_real_path(target_path) != resolve_real_path(self.pipeline_path):
            message = f"This channel is for `{target}`, not for `{self.pipeline_path.name}`."
            self.context.report_diagnostic(rules.INVALID_CHANNEL_TARGET, target.span, message)
        elif (
            target_path
            and not isinstance(layer, PathTargetedChannel)
            and self.workspace.exists(path.parent / MANIFEST_FILE_NAME)
        ):
            stack = self._select_from_directory(path.parent)
            return LayerStack(stack.channel_name, [*stack.layers[:1], layer])
        elif target_path:
            return LayerStack(str(channel_name), [layer])
        return LayerStack(str(channel_name), [])

    def _select_from_directory(self, directory: Path) -> LayerStack:
        manifest, overlay_by_target = channels.read_catalog_channel(
            self.workspace, self.catalog, directory, self.context
        )
        channel_name, pipeline_id = str(manifest.channel.name), self.catalog.get_id("pipelines", self.pipeline_path)
        if pipeline_id and pipeline_id not in manifest.channel.targets:
            if self.context.is_valid:
                message = f"The channel `{channel_name}` does not target `{pipeline_id}`. Add it to `targets`."
                self.context.report_diagnostic(
                    rules.INVALID_CHANNEL_TARGET, manifest.channel.get_key_span("targets"), message
                )
            return LayerStack(channel_name, [])
        return LayerStack(
            channel_name,
            [manifest, *([overlay_by_target[pipeline_id]] if pipeline_id and pipeline_id in overlay_by_target else [])],
        )

    def _select_groups(self, manifest: ChannelManifest | None) -> list[GroupOverlay]:
        used_paths, requested_group_names = self._collect_and_check_used_paths(), self.selection.groups
        groups = channels.read_groups(self.workspace, self.catalog, self.context)
        applied_groups = {group for name in requested_group_names if (group := self._find_group(name, groups))}
        for group in groups:
            matching_targets = used_paths.intersection(
                map(resolve_real_path, channels.resolve_group_targets(self.catalog, group, OverlayContext()))
            )
            if group in applied_groups and not matching_targets and not group.has_errors:
                message = (
                    f"The group `{group.group.name}` does not target `{self.pipeline_path.name}`. Add it to `targets`."
                )
                self.context.report_diagnostic(
                    rules.INVALID_CHANNEL_TARGET, group.group.get_key_span("targets"), message
                )
                applied_groups.remove(group)
            elif (
                matching_targets
                and manifest
                and self.selection.applies_matching_groups
                and matches_channel(group, manifest, self.selection.evaluate_selector, self.context)
            ):
                applied_groups.add(group)
        return sorted(applied_groups, key=channels.get_precedence)

    def _find_group(self, name_or_path: str | Path, groups: list[GroupOverlay]) -> GroupOverlay | None:
        if isinstance(name_or_path, Path):
            return channels.read_overlay_file(self.workspace, name_or_path, GROUP_SHAPE, self.context)
        group_by_name: dict[str, GroupOverlay] = {group.group.name: group for group in groups}
        if name_or_path not in group_by_name:
            diagnostic = rules.UNKNOWN_OR_DUPLICATE_GROUP.diagnose_unknown_name(
                self.pipeline_name_span, f"No group is named `{name_or_path}`.", name_or_path, group_by_name
            )
            self.context.diagnostics.append(diagnostic._replace(fixes=()))
        return group_by_name.get(name_or_path)

    def _collect_and_check_used_paths(self) -> set[str]:
        """The real paths of the pipeline and of its compositions, all of which the catalog must list."""
        table_and_span_by_path = {self.pipeline_path: ("pipelines", self.pipeline_name_span)}
        for call in iter_calls(self.base_pipeline.graph):
            table_and_span_by_path.setdefault(call.callee.path, ("compositions", call.node.use.span))
        for path, (table_name, span) in table_and_span_by_path.items():
            if not self.catalog.get_id(table_name, path) and not self.catalog.settings.has_errors:
                message = (
                    f"To be used with a channel or a group, `{path.name}` needs an id under `[catalog.{table_name}]`."
                )
                self.context.report_diagnostic(NOT_IN_CATALOG, span, message)
        return set(map(resolve_real_path, table_and_span_by_path))
