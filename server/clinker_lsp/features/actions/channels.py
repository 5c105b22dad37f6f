"""The actions that create a catalog channel, from a pipeline or from a channel whose `target` is a path."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue, format_yaml_value
from clinker_engine.base.yaml.tree import YamlMapping, YamlScalar
from clinker_engine.pipeline.catalog.listing import list_files
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.overlays.differences import PATH_TARGETED_CHANNEL
from clinker_engine.pipeline.overlays.file_shapes import CatalogLayer, PathTargetedChannel
from clinker_engine.shapes.rules import UNKNOWN_KEY
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, EditorCommand
from clinker_lsp.features.actions.variable_overrides import format_flow_scalar
from clinker_lsp.features.channels import list_selectable_channels
from clinker_lsp.features.edits.catalog import CatalogEditor, format_yaml_file
from clinker_lsp.features.edits.change import RefactoringError, WorkspaceChange
from clinker_lsp.features.edits.cxl import has_environment_placeholder
from clinker_lsp.features.outline import trim_span_end
from clinker_lsp.state.project import Project

_CHANNELS_DIRECTORY = "channels"
_CHANNEL_ID_PATTERN = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")
NEW_CHANNEL_COMMENT_PREFIX = "# new channel: "
"""LSP has no text prompt, so in an editor with no plugin the user types a channel's name in this comment."""
_NEW_CHANNEL_COMMENT_PATTERN = re.compile(
    rf"(?m)^{NEW_CHANNEL_COMMENT_PREFIX}({_CHANNEL_ID_PATTERN.pattern})[ \t]*(?:\r?\n|\Z)"
)
_CATALOG_ONLY_KEYS = ("overrides", "sources", *CatalogLayer.keys)


class ChannelChange(NamedTuple):
    workspace_change: WorkspaceChange
    channel_id: str
    overlay_path: Path
    """The file with the channel's overrides for the pipeline, once `workspace_change` is applied."""


class _PathTargetedChannelFile(NamedTuple):
    path: Path
    record: PathTargetedChannel
    graph: NodeGraph
    """The graph of the channel's target pipeline."""

    @property
    def name(self) -> str:
        return str(self.record.channel.name or self.path.parent.name)


def offer_channel_creation(context: ActionContext) -> Iterator[CodeActionProposal]:
    if not isinstance(context.analysis.value, PipelineFile):
        return
    file = context.analysis.file
    if name_comment := _NEW_CHANNEL_COMMENT_PATTERN.fullmatch(
        file.get_line(file.get_position(context.span.start).line)
    ):
        channel_id = name_comment[1]
        yield CodeActionProposal(
            f"Create the channel `{channel_id}`",
            ActionKind.REWRITE,
            lambda: build_channel_creation_change(context.project, context.analysis, channel_id).workspace_change,
            creates_files=True,
            command=EditorCommand("clinker.createChannel", {"name": channel_id}),
        )
    elif context.top_level_key == "pipeline":
        yield CodeActionProposal(
            "Create a channel file",
            ActionKind.REWRITE,
            lambda: build_channel_creation_change(context.project, context.analysis).workspace_change,
            creates_files=True,
            command=EditorCommand("clinker.createChannel"),
        )


def offer_channel_conversion(context: ActionContext) -> Iterator[CodeActionProposal]:
    if context.top_level_key == "channel":
        yield from _iter_conversion_actions(context)


def offer_channel_conversion_fix(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    needs_catalog = (
        diagnostic.rule is UNKNOWN_KEY and diagnostic.span.text == context.top_level_key in _CATALOG_ONLY_KEYS
    )
    if diagnostic.payload is PATH_TARGETED_CHANNEL or needs_catalog:
        yield from _iter_conversion_actions(context)


def _iter_conversion_actions(context: ActionContext) -> Iterator[CodeActionProposal]:
    if _get_path_targeted_channel(context.analysis):
        yield CodeActionProposal(
            "Convert to a catalog channel",
            ActionKind.REWRITE,
            lambda: build_catalog_conversion_change(context.project, context.analysis).workspace_change,
            is_preferred=True,
            creates_files=True,
            command=EditorCommand("clinker.convertChannel"),
        )


def build_channel_creation_change(project: Project, analysis: Analysis, channel_id: str | None = None) -> ChannelChange:
    """If `channel_id` is a channel of other pipelines, this pipeline is added to it. Raises `RefactoringError`."""
    pipeline_record, file, graph = analysis.value, analysis.file, analysis.graph
    if not isinstance(pipeline_record, PipelineFile) or graph is None:
        raise RefactoringError(f"{file.path.name} is not a pipeline, so it has no channels.")
    catalog_editor = CatalogEditor(project.get_workspace(file.path), graph.scope.workspace_root)
    if channel_id is None:
        candidate_ids = ("new" if number == 1 else f"new_{number}" for number in count(1))
        channel_id = next(
            candidate_id
            for candidate_id in candidate_ids
            if candidate_id not in catalog_editor.catalog.entries_by_table["channels"]
            and not project.workspace.exists(file.path.parent / _CHANNELS_DIRECTORY / candidate_id)
        )
    overlay_path = _choose_overlay_path(project, catalog_editor, graph, channel_id)
    pipeline_id = catalog_editor.add_pipeline(graph)
    overlay: dict[str, YamlValue] = {"channel": {"target": pipeline_id}}
    if variable_defaults := dict(_iter_variable_defaults(pipeline_record)):
        overlay["vars"] = {"static": variable_defaults}
    change = catalog_editor.build_channel_change(channel_id, overlay_path.parent, [pipeline_id], file)
    created_files = {overlay_path: format_yaml_file(overlay, file), **change.created_files}
    comment_edits = (
        Edit(Span.from_offsets(file, *name_comment.span()), "")
        for name_comment in _NEW_CHANNEL_COMMENT_PATTERN.finditer(file.text)
        if name_comment[1] == channel_id
    )
    change = change._replace(created_files=created_files, edits=[*change.edits, *comment_edits])
    return ChannelChange(change, channel_id, overlay_path)


def build_new_channel_comment_change(file: SourceFile) -> WorkspaceChange:
    """Inserts the comment, with no name yet, as the first line."""
    return WorkspaceChange([Edit(Span.from_offsets(file, 0, 0), NEW_CHANNEL_COMMENT_PREFIX + file.newline)])


def build_catalog_conversion_change(project: Project, analysis: Analysis) -> ChannelChange:
    """Convert a channel whose `target` is a path, keeping its name and values. Raises `RefactoringError`.

    A catalog channel owns every YAML file in its directory. If they are all of this channel, they are converted
    together. Otherwise this file moves to a directory of its own.
    """
    if (channel := _get_path_targeted_channel(analysis)) is None:
        raise RefactoringError(f"{analysis.file.path.name} is not a channel whose `target` is a pipeline's path.")
    catalog_editor = CatalogEditor(project.get_workspace(channel.path), channel.graph.scope.workspace_root)
    _check_channel_id(channel.name)
    is_new_id = channel.name not in catalog_editor.catalog.entries_by_table["channels"]
    if is_new_id and (channels := _collect_directory_channels(project, channel)):
        overlay_path = channel.path
    else:
        channels = [channel]
        overlay_path = _choose_overlay_path(project, catalog_editor, channel.graph, channel.name, channel.path)
    pipeline_ids = [catalog_editor.add_pipeline(converted_channel.graph) for converted_channel in channels]
    change = catalog_editor.build_channel_change(channel.name, overlay_path.parent, pipeline_ids, analysis.file)
    edits = [
        edit
        for channel_and_pipeline_id in zip(channels, pipeline_ids, strict=True)
        for edit in _iter_conversion_edits(*channel_and_pipeline_id)
    ]
    moved_files = {channel.path: overlay_path} if overlay_path != channel.path else {}
    return ChannelChange(
        change._replace(edits=[*edits, *change.edits], moved_files=moved_files), channel.name, overlay_path
    )


def _get_path_targeted_channel(analysis: Analysis | None) -> _PathTargetedChannelFile | None:
    if analysis and analysis.graph and isinstance(analysis.value, PathTargetedChannel):
        return _PathTargetedChannelFile(analysis.file.path, analysis.value, analysis.graph)
    return None


def _collect_directory_channels(project: Project, channel: _PathTargetedChannelFile) -> list[_PathTargetedChannelFile]:
    """The YAML files in the directory of `channel`, if each is that channel's only file for a pipeline of one root."""
    directory, root = channel.path.parent, channel.graph.scope.workspace_root
    paths = list_files(project.workspace, directory, ".yaml", include_hidden=True)
    channel_by_pipeline = {
        sibling.graph.scope.file: sibling
        for path in paths
        if (sibling := _get_path_targeted_channel(project.get_analysis(path)))
        and (sibling.name, sibling.graph.scope.workspace_root) == (channel.name, root)
    }
    is_whole_directory = root in directory.parents and channel.path in paths and len(channel_by_pipeline) == len(paths)
    return list(channel_by_pipeline.values()) if is_whole_directory else []


def _check_channel_id(channel_id: str) -> None:
    if not _CHANNEL_ID_PATTERN.fullmatch(channel_id):
        raise RefactoringError(
            "A channel's name can contain only ASCII letters, digits, `_` and `-`, with dots between its parts."
        )


def _choose_overlay_path(
    project: Project, catalog_editor: CatalogEditor, graph: NodeGraph, channel_id: str, current_path: Path | None = None
) -> Path:
    """The path of the pipeline's file in the channel's directory. `current_path` is that file, if it exists."""
    _check_channel_id(channel_id)
    pipeline_path, registered_directory = graph.scope.file, catalog_editor.catalog.get_path("channels", channel_id)
    directory = registered_directory or pipeline_path.parent / _CHANNELS_DIRECTORY / channel_id
    overlay_path = directory / f"{pipeline_path.stem}.channel.yaml"
    existing_paths = set(list_files(project.workspace, directory, ".yaml", include_hidden=True)) - {current_path}
    if any(selectable.channel == channel_id for selectable in list_selectable_channels(project, pipeline_path)):
        raise RefactoringError(f"{pipeline_path.name} already has a channel named `{channel_id}`.")
    if overlay_path in existing_paths or (existing_paths and not registered_directory):
        conflicting_path = overlay_path if registered_directory else directory
        raise RefactoringError(f"{project.format_path(conflicting_path)} already exists. Choose another name.")
    if channel_id in catalog_editor.catalog.entries_by_table["channels"] and not registered_directory:
        raise RefactoringError(f"`[catalog.channels]` already has `{channel_id}`, and its path is invalid.")
    return overlay_path


def _iter_conversion_edits(channel: _PathTargetedChannelFile, pipeline_id: str) -> Iterator[Edit]:
    header, file = channel.record.channel.yaml, channel.record.yaml.span.file
    header_text = format_yaml_value({"target": pipeline_id}, file, is_flow=header.is_flow)
    yield Edit(trim_span_end(header.span), header_text)
    # Only a channel by path takes a bare value for a setting.
    config_section = channel.record.yaml.get("config")
    for _, value in config_section.entries.values() if isinstance(config_section, YamlMapping) else ():
        if isinstance(value, YamlScalar) and not value.is_null:
            yield Edit(trim_span_end(value.span), f"{{ value: {format_flow_scalar(value)} }}")


def _iter_variable_defaults(pipeline_record: PipelineFile) -> Iterator[tuple[str, YamlValue]]:
    for name, declaration in pipeline_record.pipeline.vars.items():
        default = declaration.default
        if isinstance(default, YamlScalar) and not (
            declaration.has_errors or any(declaration.check()) or has_environment_placeholder(default.span)
        ):
            value = (
                declaration.parsed_default
                if isinstance(declaration.parsed_default, bool | int | float)
                else default.text
            )
            yield str(name), FlowMapping(type=str(declaration.type), default=value)
