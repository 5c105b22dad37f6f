"""The directory walk that finds the files of a workspace."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from clinker_engine.base.paths import is_inside

SKIPPED_DIRECTORIES = frozenset({"node_modules", "__pycache__", "site-packages", "venv"})


def walk_directories(
    top_directory: Path,
    is_candidate_name: Callable[[str], bool],
    *,
    include_hidden_and_skipped: bool = False,
    is_excluded_directory: Callable[[Path], bool] | None = None,
) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory, breadth first, with its files whose name satisfies `is_candidate_name`, sorted by name.

    Hidden and `SKIPPED_DIRECTORIES` are entered only with `include_hidden_and_skipped`, and `.git` never is.
    `is_excluded_directory` prunes further directories. A symlink is included only if its target is a file under
    `top_directory`.
    """
    pending_directories = deque([top_directory])
    while pending_directories:
        directory, files, subdirectories = pending_directories.popleft(), [], []
        for entry in _list_entries(directory):
            name = entry.name
            if entry.is_dir(follow_symlinks=False):
                if name != ".git" and (
                    include_hidden_and_skipped or not (name.startswith(".") or name in SKIPPED_DIRECTORIES)
                ):
                    subdirectories.append(directory / name)
            elif is_candidate_name(name) and _is_contained_file(entry, top_directory):
                files.append(directory / name)
        yield directory, files
        pending_directories += (
            path for path in subdirectories if not (is_excluded_directory and is_excluded_directory(path))
        )


def _list_entries(directory: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(directory) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except OSError, ValueError:
        return []


def _is_contained_file(entry: os.DirEntry[str], top_directory: Path) -> bool:
    return os.path.isfile(entry) and (not entry.is_symlink() or is_inside(Path(entry), top_directory))
