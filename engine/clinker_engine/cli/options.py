"""The workspace options that `check` and `run` share."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from clinker_engine.analysis.file_kinds import YAML_SUFFIXES
from clinker_engine.base.workspace import Workspace, WorkspaceOptions, to_absolute_path

_DIRECTORY_PARAMETER_TYPE = click.Path(exists=True, file_okay=False, path_type=Path)


def add_workspace_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add these options to `command`, which receives them as one argument, `workspace`."""

    @click.option(
        "--base-dir",
        type=_DIRECTORY_PARAMETER_TYPE,
        help="The workspace root, and the base directory of sink and dead-letter paths.",
    )
    @click.option(
        "--rules-path", type=click.Path(path_type=Path), help="The directory in which `use` finds CXL modules."
    )
    @click.option("--allow-absolute-paths", is_flag=True, help="Allow reading and writing files outside the workspace.")
    @click.option("--no-portability", is_flag=True, help="Do not warn about differences from upstream Clinker.")
    @wraps(command)
    def wrapper(
        base_dir: Path | None, rules_path: Path | None, allow_absolute_paths: bool, no_portability: bool, **kwargs: Any
    ) -> int:
        options = WorkspaceOptions(
            base_dir and to_absolute_path(base_dir), rules_path, allow_absolute_paths, not no_portability
        )
        return command(workspace=Workspace(options), **kwargs)

    return wrapper


def parse_channel(text: str | None, base_directory: Path = Path()) -> Path | str | None:
    """The value of `--channel`: the path of a channel file from `base_directory`, or a catalog id."""
    return to_absolute_path(base_directory / text) if text and text.endswith(YAML_SUFFIXES) else text
