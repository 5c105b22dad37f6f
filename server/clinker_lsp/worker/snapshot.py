"""The editor state that is sent to a worker with each request."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.workspace import WorkspaceOptions
from clinker_engine.pipeline.endpoints.rest_samples import RestSample
from clinker_lsp.state.project import Project


class EditorSnapshot(NamedTuple):
    path: Path
    channel: str | None
    buffer_text_by_path: dict[Path, str]
    env: dict[str, str]
    options: WorkspaceOptions
    preview_row_count: int
    rest_samples: Mapping[str, RestSample]


def take_snapshot(
    project: Project, path: Path, channel: str | None, *, forbids_absolute_paths: bool = False
) -> EditorSnapshot:
    """`forbids_absolute_paths` overrides `allowAbsolutePaths`, since background reads must stay in the workspace."""
    options = project.get_options(path)
    return EditorSnapshot(
        path,
        channel,
        {open_path: file.text for open_path, file in project.open_files.items()},
        dict(project.settings.env),
        options._replace(allow_absolute_paths=False) if forbids_absolute_paths else options,
        project.settings.preview_row_count,
        dict(project.rest_samples_by_path.get(path, {})),
    )
