"""Stores each pipeline's selected channel in the user's state directory, so that it outlives the server."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

lazy from platformdirs import user_state_path

from clinker_lsp.state.project import Project


def save_channel_selection(pipeline_path: Path, channel: str | None) -> None:
    """Raises `OSError`. There is one file for each pipeline, so that concurrent servers do not lose updates."""
    state_path = _get_state_path(pipeline_path)
    if channel is None:
        state_path.unlink(missing_ok=True)
        return
    state_path.parent.mkdir(parents=True, exist_ok=True)
    staged_path = state_path.with_suffix(f".{os.getpid()}")
    staged_path.write_text(json.dumps({"pipeline": str(pipeline_path), "channel": channel}), "utf-8")
    staged_path.replace(state_path)


def restore_channel_selection(project: Project, pipeline_path: Path) -> None:
    """Select the stored channel of `pipeline_path`, unless this server has already selected one."""
    if pipeline_path not in project.channel_by_pipeline:
        with suppress(OSError, ValueError):
            match json.loads(_get_state_path(pipeline_path).read_text("utf-8")):
                case {"channel": str(channel)}:
                    project.channel_by_pipeline[pipeline_path] = channel


def _get_state_path(pipeline_path: Path) -> Path:
    digest = hashlib.sha256(os.fsencode(os.path.normcase(pipeline_path))).hexdigest()
    return user_state_path("clinker-lsp", appauthor=False) / "channels" / f"{digest}.json"
