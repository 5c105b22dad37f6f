"""Finds workspace files by suffix."""

import os
from itertools import islice
from pathlib import Path

from clinker_engine.base.directories import walk_directories
from clinker_engine.base.paths import SETTINGS_FILE_NAME, find_workspace_root
from clinker_engine.base.workspace import Workspace

MAX_DIRECTORY_COUNT = 5000
MAX_ROOT_SEARCH_DEPTH = 4
_NON_PIPELINE_SUFFIXES = (".comp.yaml", ".schema.yaml", ".channel.yaml", ".group.yaml", ".cfg.yaml")


def list_files(
    workspace: Workspace, directory: Path, suffix: str | tuple[str, ...], *, include_hidden: bool = False
) -> list[Path]:
    """Sorted by name. A symlink is included only if its target is under `directory`."""
    return _collect_files(workspace, directory, suffix, include_hidden, 1)


def find_files_recursively(
    workspace: Workspace, top_directory: Path, suffix: str | tuple[str, ...], *, include_hidden: bool = False
) -> list[Path]:
    """Breadth first. Hidden entries and package managers' directories are included only with `include_hidden`."""
    return workspace.memoize(
        top_directory,
        (find_files_recursively, suffix, include_hidden),
        lambda: _collect_files(workspace, top_directory, suffix, include_hidden, MAX_DIRECTORY_COUNT),
    )


def infer_workspace_root(workspace: Workspace, file: Path) -> Path:
    """The workspace root for a composition, schema or module that is checked without a pipeline.

    Without a `clinker.toml` a pipeline's directory is its root, so this is the nearest directory that may have a
    pipeline.
    """
    root = find_workspace_root(workspace, file)
    if workspace.options.base_dir or workspace.exists(root / SETTINGS_FILE_NAME):
        return root
    for directory in file.parents[:MAX_ROOT_SEARCH_DEPTH]:
        if any(not path.name.endswith(_NON_PIPELINE_SUFFIXES) for path in list_files(workspace, directory, ".yaml")):
            return directory
        if os.path.lexists(directory / ".git"):
            break
    return root


def _collect_files(
    workspace: Workspace,
    top_directory: Path,
    suffix: str | tuple[str, ...],
    include_hidden: bool,
    max_directory_count: int,
) -> list[Path]:
    def is_matching_name(name: str) -> bool:
        return name.endswith(suffix) and (include_hidden or not name.startswith("."))

    def belongs_in_listing(path: Path) -> bool:
        is_in_scope = path.parent == top_directory or (max_directory_count > 1 and path.is_relative_to(top_directory))
        return is_in_scope and is_matching_name(path.name)

    paths = []
    directory_listings = walk_directories(top_directory, is_matching_name, include_hidden_and_skipped=include_hidden)
    for directory, files in islice(directory_listings, max_directory_count):
        workspace.get_version(directory)
        paths += files
    return workspace.adjust_file_listing(paths, belongs_in_listing)
