"""The channels that can be applied to a pipeline."""

from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import YAML_SUFFIXES
from clinker_engine.base.workspace import to_absolute_path
from clinker_engine.pipeline.overlays.channels import list_channels
from clinker_lsp.state.project import Project


class SelectableChannel(NamedTuple):
    """`channel` is an absolute path or a catalog id."""

    channel: str
    label: str


def list_selectable_channels(project: Project, pipeline_path: Path) -> list[SelectableChannel]:
    choices = (
        str(choice.option_value) for choice in list_channels(project.get_workspace(pipeline_path), pipeline_path)
    )
    return [SelectableChannel(choice, format_channel_label(choice)) for choice in choices]


def format_channel_label(channel: str) -> str:
    path = Path(channel)
    return f"{path.parent.name}/{path.name}" if channel.endswith(YAML_SUFFIXES) else channel


def resolve_channel(project: Project, pipeline_path: Path, channel: str) -> str:
    """Resolves a relative path from the pipeline's directory, or else from the workspace directory."""
    if not channel.endswith(YAML_SUFFIXES):
        return channel
    candidate_paths = [
        to_absolute_path(directory / channel)
        for directory in (pipeline_path.parent, project.get_editor_workspace_directory(pipeline_path))
    ]
    return str(next((path for path in candidate_paths if project.workspace.exists(path)), candidate_paths[0]))
