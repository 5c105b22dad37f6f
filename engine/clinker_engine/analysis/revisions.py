"""A workspace whose pipelines, compositions, modules and channels are those of a git revision."""

import os
import subprocess
from collections.abc import Callable
from itertools import batched
from pathlib import Path

from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.source import SourceFile
from clinker_engine.base.workspace import (
    FileVersion,
    UnreadableFileError,
    Workspace,
    WorkspaceOptions,
    to_absolute_path,
)

DEFINITION_FILE_SUFFIXES = (".yaml", ".yml", ".toml", ".cxl")
_REVISION_ONLY_VERSION = (0,)
"""The version of a path that is in the revision and not in the working tree."""


class RevisionError(Exception):
    """The message is a sentence that says why the revision cannot be read."""


class RevisionWorkspace(Workspace):
    """Paths stay those of the working tree, so data files are the current ones. Nothing is checked out."""

    def __init__(
        self,
        file: Path,
        revision: str,
        options: WorkspaceOptions | None = None,
        environment: EnvironmentVariables | None = None,
    ) -> None:
        """`file` selects the repository, and must exist in `revision`."""
        super().__init__(options, environment)
        relative_root_output = _run_git(
            file.parent, "rev-parse", "--show-cdup", error_message=f"`{file.name}` is not in a git repository."
        )
        relative_root = os.fsdecode(relative_root_output).strip()
        self._real_repository_root = (file.parent / relative_root).resolve()
        self._repository_root = to_absolute_path(file.parent / relative_root)
        if self._repository_root.resolve() != self._real_repository_root:  # `..` follows a symlink.
            self._repository_root = self._real_repository_root
        self._commit_hash = (
            _run_git(
                self._repository_root,
                *("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"),
                error_message=f"`{revision}` is neither a git revision nor a file.",
            )
            .decode()
            .strip()
        )
        diff_fields = self._read_nul_separated_output(
            "diff", "--name-status", "--no-renames", "-z", self._commit_hash, "--"
        )
        status_by_relative_path = dict.fromkeys(
            self._read_nul_separated_output("ls-files", "--others", "--exclude-standard", "-z"), "A"
        )
        status_by_relative_path |= {name: status for status, name in batched(diff_fields, 2, strict=True)}
        status_by_path = {
            self._repository_root / name: status
            for name, status in status_by_relative_path.items()
            if name.endswith(DEFINITION_FILE_SUFFIXES)
        }
        self._added_paths = {path for path, status in status_by_path.items() if status == "A"}
        self._modified_or_deleted_paths = status_by_path.keys() - self._added_paths
        self._changed_path_ancestors = {
            directory for path in self._modified_or_deleted_paths for directory in path.parents
        }
        self._read_blob(file, error_message=f"`{file.name}` is not in the revision `{revision}`.")

    def get_version(self, path: Path) -> FileVersion:
        if (tracked_path := self._get_tracked_path(path)) in self._added_paths:
            return None
        is_in_revision = tracked_path in self._modified_or_deleted_paths or tracked_path in self._changed_path_ancestors
        return super().get_version(path) or (_REVISION_ONLY_VERSION if is_in_revision else None)

    def get_file(self, path: Path) -> SourceFile:
        if (tracked_path := self._get_tracked_path(path)) in self._added_paths:
            raise UnreadableFileError(f"`{path.name}` is not in the base revision.")
        if tracked_path in self._modified_or_deleted_paths and path not in self.get_buffer_text_by_path():
            try:
                self.set_buffer(
                    path, self._read_blob(path, error_message=f"Git cannot read `{path.name}`.").decode("utf-8-sig")
                )
            except (RevisionError, UnicodeDecodeError) as error:
                raise UnreadableFileError(f"Cannot read `{path.name}` in the base revision: {error}") from None
        return super().get_file(path)

    def adjust_file_listing(self, paths: list[Path], belongs_in_listing: Callable[[Path], bool]) -> list[Path]:
        listed_paths = {*paths, *filter(belongs_in_listing, self._modified_or_deleted_paths)} - self._added_paths
        return sorted(listed_paths, key=lambda path: (len(path.parts), path))

    def _get_tracked_path(self, path: Path) -> Path:
        """The path under which git records the content of `path`, which differs if `path` leads through a symlink."""
        if path in self._added_paths or path in self._modified_or_deleted_paths or "\0" in str(path):
            return path
        real_path = path.resolve()
        if not real_path.is_relative_to(self._real_repository_root):
            return path
        return self._repository_root / real_path.relative_to(self._real_repository_root)

    def _read_nul_separated_output(self, *arguments: str) -> list[str]:
        output = _run_git(self._repository_root, *arguments, error_message="Git cannot list the changed files.")
        return os.fsdecode(output).split("\0")[:-1]

    def _read_blob(self, path: Path, *, error_message: str) -> bytes:
        relative_path = Path(os.path.relpath(self._get_tracked_path(path), self._repository_root)).as_posix()
        return _run_git(
            self._repository_root,
            "cat-file",
            "blob",
            f"{self._commit_hash}:{relative_path}",
            error_message=error_message,
        )


def _run_git(directory: Path, *arguments: str, error_message: str) -> bytes:
    """Returns the standard output. Raises a `RevisionError` with `error_message` if the command fails."""
    # A repository's `core.fsmonitor` setting could otherwise run a command.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(directory), *arguments]
    try:
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as os_error:
        raise RevisionError(f"Cannot run `git`: {os_error.strerror}.") from None
    if process.returncode:
        raise RevisionError(error_message)
    return process.stdout
