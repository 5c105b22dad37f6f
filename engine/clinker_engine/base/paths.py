"""Finds the workspace root, and checks that paths stay inside it."""

import os
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from clinker_engine.base.diagnostics import Rule
from clinker_engine.base.workspace import Workspace

SETTINGS_FILE_NAME = "clinker.toml"

OUTSIDE_WORKSPACE = Rule(
    "outside-workspace",
    "A path is outside the workspace",
    (
        "Files are read and written only inside the workspace root, after symlinks are resolved. The root is "
        "`--base-dir`, else the nearest directory with a `clinker.toml`, else the file's own directory. An absolute "
        "path needs `--allow-absolute-paths`, and the path of a source or a sink cannot contain `..`."
    ),
)


def find_workspace_root(workspace: Workspace, file: Path) -> Path:
    """`--base-dir`; else the nearest directory with a `clinker.toml` within the repository; else that of `file`."""
    if workspace.options.base_dir:
        return workspace.options.base_dir
    for directory, settings_path, git_path in _list_root_candidates(file):
        if workspace.exists(settings_path):
            return directory
        if os.path.lexists(git_path):
            break
    return _list_root_candidates(file)[0][0]


@lru_cache(maxsize=256)
def get_settings_path(directory: Path) -> Path:
    """Cached, because creating and hashing a `Path` is a measurable part of a keystroke."""
    return directory / SETTINGS_FILE_NAME


@lru_cache(maxsize=256)
def _list_root_candidates(file: Path) -> list[tuple[Path, Path, str]]:
    """Each ancestor of `file`, with the paths of its settings and of its `.git`."""
    directories = file.parents or [file.parent]
    return [(directory, get_settings_path(directory), str(directory / ".git")) for directory in directories]


def resolve_real_path(path: Path) -> str:
    """The canonical form of `path`, which need not exist."""
    return os.path.normcase(os.path.realpath(str(path).replace("\0", "")))


def is_inside(path: Path, directory: Path) -> bool:
    """Whether `path` is in `directory` after symlinks are resolved."""
    return (resolve_real_path(path) + os.sep).startswith(resolve_real_path(directory).rstrip(os.sep) + os.sep)


def find_path_error(
    workspace: Workspace, root: Path, directory: Path, path_text: str, *, allow_parent_segments: bool = False
) -> str | None:
    """The error message if `path_text`, relative to `directory`, is invalid. `allow_parent_segments` permits `..`."""
    if "\0" in path_text:
        return "A path cannot contain a NUL character."
    if not allow_parent_segments and ".." in Path(path_text).parts:
        return "This path cannot contain `..`. Move the file, or run with `--base-dir`."
    if workspace.options.allow_absolute_paths:
        return None
    if Path(path_text).anchor or PureWindowsPath(path_text).is_absolute():
        return "This path is absolute. Make it relative, or allow it with `--allow-absolute-paths`."
    # With `--base-dir` the file that names the path may itself lie outside the root.
    if is_inside(directory / path_text, root) or (
        not directory.is_relative_to(root) and is_inside(directory / path_text, directory)
    ):
        return None
    return "This path is outside the workspace. To allow that, pass `--allow-absolute-paths`."
