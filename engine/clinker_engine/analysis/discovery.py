"""Finds the files under a directory that have a supported name, excluding those that Git ignores."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from clinker_engine.analysis.file_kinds import has_supported_name
from clinker_engine.base.directories import walk_directories

_IgnoreSpecs = tuple[tuple[Path, GitIgnoreSpec], ...]


def walk_candidate_files(top_directory: Path) -> Iterator[list[Path]]:
    """Yields one list per directory, so that a caller can pause in a large tree."""
    specs_by_directory: dict[Path, _IgnoreSpecs] = {}
    for directory, file_paths in walk_directories(
        top_directory,
        lambda name: has_supported_name(Path(name)),
        is_excluded_directory=lambda path: _is_ignored(path, "/", specs_by_directory[path.parent]),
    ):
        inherited_specs = specs_by_directory.get(directory.parent, ())
        ignore_specs = specs_by_directory[directory] = inherited_specs + _read_gitignore(directory)
        yield [path for path in file_paths if not _is_ignored(path, "", ignore_specs)]


def _read_gitignore(directory: Path) -> _IgnoreSpecs:
    try:
        lines = (directory / ".gitignore").read_text("utf-8-sig", errors="replace").splitlines()
    except OSError:
        return ()
    patterns = []
    for line in lines:
        with suppress(ValueError):  # Git also skips an invalid pattern.
            patterns.append(GitIgnoreSpecPattern(line))
    return ((directory, GitIgnoreSpec(patterns)),)


def _is_ignored(path: Path, trailing_slash: str, ignore_specs: _IgnoreSpecs) -> bool:
    for directory, spec in reversed(ignore_specs):
        if (is_ignored := spec.check_file(path.relative_to(directory).as_posix() + trailing_slash).include) is not None:
            return is_ignored
    return False
