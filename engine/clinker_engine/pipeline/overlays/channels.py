"""Finds and reads the files of channels and groups."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.paths import (
    OUTSIDE_WORKSPACE,
    SETTINGS_FILE_NAME,
    find_path_error,
    find_workspace_root,
    is_inside,
    resolve_real_path,
)
from clinker_engine.base.rules import UNREADABLE_FILE
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.pipeline.catalog.catalog import Catalog, load_catalog
from clinker_engine.pipeline.catalog.listing import find_files_recursively, infer_workspace_root, list_files
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates
from clinker_engine.pipeline.file_references import make_file_occurrence
from clinker_engine.pipeline.overlays import rules
from clinker_engine.pipeline.overlays.context import OverlayContext
from clinker_engine.pipeline.overlays.file_shapes import (
    GROUP_SHAPE,
    MANIFEST_FILE_NAME,
    MANIFEST_SHAPE,
    ChannelManifest,
    GroupOverlay,
    PathTargetedChannel,
    TargetOverlay,
    get_channel_shape,
)
from clinker_engine.shapes import Shape, SpannedString


class CatalogChannel(NamedTuple):
    """A channel of the catalog: its manifest, and the file for each of its targets."""

    manifest: ChannelManifest
    overlay_by_target: dict[str, TargetOverlay]


class ChannelChoice(NamedTuple):
    name: str
    option_value: Path | str
    """The value to pass as `--channel`."""
    file: Path


def read_overlay_file[T](
    workspace: Workspace, path: Path, shape: Shape[T], context: OverlayContext, *, substitute_variables: bool = False
) -> T:
    try:
        return shape.read_document(
            workspace.get_document(path, substitute_variables=substitute_variables), context.diagnostics
        )
    except UnreadableFileError as error:
        context.report_diagnostic(UNREADABLE_FILE, _create_file_span(path), str(error))
        return shape.fallback


def read_channel_file(workspace: Workspace, path: Path, context: OverlayContext) -> PathTargetedChannel | TargetOverlay:
    try:
        root = workspace.get_document(path, substitute_variables=False).root
    except UnreadableFileError:
        root = None
    return read_overlay_file(workspace, path, get_channel_shape(root), context)


def read_catalog_channel(
    workspace: Workspace, catalog: Catalog, directory: Path, context: OverlayContext
) -> CatalogChannel:
    manifest = _read_manifest(workspace, catalog, directory, context)
    name, targets = manifest.channel.name, manifest.channel.targets
    if name and name != (catalog_id := catalog.get_id("channels", directory) or name):
        context.report_diagnostic(
            rules.INVALID_CHANNEL_TARGET, name.span, f"This channel's id in the catalog is `{catalog_id}`."
        )
    for target in find_duplicates(targets):
        context.report_diagnostic(rules.INVALID_CHANNEL_TARGET, target.span, f"`{target}` is already listed.")
    overlay_by_target: dict[str, TargetOverlay] = {}
    for path in (
        path
        for path in list_files(workspace, directory, ".yaml", include_hidden=True)
        if path.name != MANIFEST_FILE_NAME
    ):
        overlay = read_channel_file(workspace, path, context)
        target = overlay.channel.target
        if target and (target not in targets or isinstance(overlay, PathTargetedChannel)) and not manifest.has_errors:
            message = f"`{MANIFEST_FILE_NAME}` does not list `{target}` under `targets`."
            context.diagnostics.append(
                rules.INVALID_CHANNEL_TARGET.diagnose_unknown_name(target.span, message, target, targets)
            )
        elif (
            target
            and isinstance(overlay, TargetOverlay)
            and overlay_by_target.setdefault(target, overlay) is not overlay
        ):
            context.report_diagnostic(
                rules.INVALID_CHANNEL_TARGET,
                target.span,
                f"Another file in this directory already has `target: {target}`.",
            )
    for target in targets:
        if (
            resolve_catalog_reference(catalog, "pipelines", target, context)
            and target not in overlay_by_target
            and context.is_valid
        ):
            context.report_diagnostic(
                rules.INVALID_CHANNEL_TARGET, target.span, f"No file in this directory has `target: {target}`."
            )
    return CatalogChannel(manifest, overlay_by_target)


def _read_manifest(workspace: Workspace, catalog: Catalog, directory: Path, context: OverlayContext) -> ChannelManifest:
    path = directory / MANIFEST_FILE_NAME
    if path.is_symlink() and not is_inside(path, catalog.root):
        context.report_diagnostic(
            OUTSIDE_WORKSPACE, _create_file_span(path), "This symlink points outside the workspace."
        )
        return MANIFEST_SHAPE.fallback
    return read_overlay_file(workspace, path, MANIFEST_SHAPE, context)


def _create_file_span(path: Path) -> Span:
    return Span.from_offsets(SourceFile(path, ""), 0, 0)


def read_groups(workspace: Workspace, catalog: Catalog, context: OverlayContext) -> list[GroupOverlay]:
    """Return the groups from lowest to highest precedence."""
    group_directory = catalog.settings.group.root
    if path_error := find_path_error(
        workspace, catalog.root, catalog.root, group_directory, allow_parent_segments=True
    ):
        context.report_diagnostic(rules.UNKNOWN_OR_DUPLICATE_GROUP, group_directory.span, path_error)
        return []
    files = find_files_recursively(
        workspace, to_absolute_path(catalog.root / group_directory), ".group.yaml", include_hidden=True
    )
    groups = [read_overlay_file(workspace, path, GROUP_SHAPE, context) for path in files]
    for name in find_duplicates(group.group.name for group in groups):
        context.report_diagnostic(
            rules.UNKNOWN_OR_DUPLICATE_GROUP, name.span, f"Another group is already named `{name}`."
        )
    for group in groups:
        resolve_group_targets(catalog, group, context)
    return sorted(groups, key=get_precedence)


def get_precedence(group: GroupOverlay) -> tuple[int, str]:
    return group.group.priority, group.group.name


def resolve_group_targets(catalog: Catalog, group: GroupOverlay, context: OverlayContext) -> set[Path]:
    targets = group.group.targets
    ids_by_table = ("pipelines", targets.pipelines), ("compositions", targets.compositions)
    return {
        path
        for table_name, catalog_ids in ids_by_table
        for catalog_id in catalog_ids
        if (path := resolve_catalog_reference(catalog, table_name, catalog_id, context))
    }


def resolve_catalog_reference(
    catalog: Catalog, table_name: str, catalog_id: SpannedString, context: OverlayContext
) -> Path | None:
    context.diagnostics += catalog.check_id(table_name, catalog_id)
    if path := catalog.get_path(table_name, catalog_id):
        context.occurrences.append(make_file_occurrence(catalog_id.span, path))
    return path


def resolve_target_path(
    workspace: Workspace, channel_path: Path, target: SpannedString, context: OverlayContext
) -> Path | None:
    """Resolve a `target` path: the nearest match from the channel's directory up to the project's root."""
    has_parent_segment = ".." in Path(target).parts
    for directory in channel_path.parents if target and not Path(target).anchor and "\0" not in target else ():
        path = to_absolute_path(directory / target)
        if is_inside(
            path, infer_workspace_root(workspace, channel_path) if has_parent_segment else directory
        ) and workspace.exists(path):
            context.occurrences.append(make_file_occurrence(target.span, path))
            return path
        if (
            has_parent_segment
            or workspace.exists(directory / SETTINGS_FILE_NAME)
            or os.path.lexists(directory / ".git")
        ):
            break
    if target:
        message = f"There is no `{target}` in this channel's directory, or in a parent directory within the workspace."
        context.report_diagnostic(rules.INVALID_CHANNEL_TARGET, target.span, message)
    return None


def iter_manifests(workspace: Workspace, catalog: Catalog) -> Iterator[tuple[str, Path, ChannelManifest]]:
    """Yield each channel's id, directory and manifest. Errors in a manifest are not reported here."""
    for catalog_id, entry in iter_cancellable(catalog.entries_by_table["channels"].items()):
        if entry.path:
            yield catalog_id, entry.path, _read_manifest(workspace, catalog, entry.path, OverlayContext())


def list_channels(workspace: Workspace, pipeline_path: Path) -> list[ChannelChoice]:
    """The channels that can be applied to a pipeline: those of the catalog, then files that name it by path."""
    catalog = load_catalog(workspace, find_workspace_root(workspace, pipeline_path))
    catalog_id = catalog.get_id("pipelines", pipeline_path)
    choices = [
        ChannelChoice(str(name), str(name), directory / MANIFEST_FILE_NAME)
        for name, directory, manifest in (iter_manifests(workspace, catalog) if catalog_id else ())
        if catalog_id in manifest.channel.targets
    ]
    for path in iter_cancellable(find_files_recursively(workspace, catalog.root, (".channel.yaml", ".channel.yml"))):
        channel = read_channel_file(workspace, path, OverlayContext())
        target_path = isinstance(channel, PathTargetedChannel) and resolve_target_path(
            workspace, path, channel.channel.target, OverlayContext()
        )
        if (
            isinstance(channel, PathTargetedChannel)
            and target_path
            and resolve_real_path(target_path) == resolve_real_path(pipeline_path)
        ):
            choices.append(ChannelChoice(str(channel.channel.name or path.parent.name), path, path))
    return choices
