"""Lists the files below a directory, and those that match a glob. Pipelines and jobs share it."""

import os
from collections.abc import Callable, Iterable, Iterator
from math import inf
from pathlib import Path

from clinker_engine.base.patterns.glob import compile_glob, get_base_directory

type DirectoryScanner = Callable[[Path], Iterable[os.DirEntry[str]]]


def scan_directory(directory: Path) -> Iterator[os.DirEntry[str]]:
    """A missing directory has no entries. Any other `OSError` propagates."""
    try:
        with os.scandir(directory) as entries:
            yield from entries
    except FileNotFoundError, NotADirectoryError:
        return


def iter_glob_matches(
    directory: Path, glob: str, *, includes_hidden: bool = True, scan: DirectoryScanner = scan_directory
) -> Iterator[str]:
    """The matching files, in no particular order, as `/`-separated paths that start as `glob` does.

    Without `includes_hidden`, a name that starts with a dot is matched only by a segment of `glob` that does too.
    """
    pattern, base_directory = compile_glob(glob), get_base_directory(glob)
    prefix = base_directory and f"{base_directory.rstrip('/')}/"
    max_depth = inf if "**" in glob else glob.count("/") - prefix.count("/")
    hidden_patterns = [compile_glob(segment) for segment in glob[len(prefix) :].split("/") if segment.startswith(".")]
    for path in filter(pattern.fullmatch, iter_files(directory, prefix, max_depth, scan)):
        hidden_names = (name for name in path[len(prefix) :].split("/") if name.startswith("."))
        if includes_hidden or all(
            any(hidden_pattern.fullmatch(name) for hidden_pattern in hidden_patterns) for name in hidden_names
        ):
            yield path


def iter_files(
    directory: Path, prefix: str = "", max_depth: float = inf, scan: DirectoryScanner = scan_directory
) -> Iterator[str]:
    """The files at most `max_depth` directories below `directory / prefix`. A symlink cycle is not followed."""
    pending_prefixes: list[tuple[str, tuple[str, ...]]] = [(prefix, ())]
    while pending_prefixes:
        current_prefix, ancestor_real_paths = pending_prefixes.pop()
        if (real_directory := os.path.realpath(directory / current_prefix)) in ancestor_real_paths:
            continue
        for entry in scan(directory / current_prefix):
            if entry.is_file():
                yield current_prefix + entry.name
            elif len(ancestor_real_paths) < max_depth and entry.is_dir():
                pending_prefixes.append((f"{current_prefix}{entry.name}/", (*ancestor_real_paths, real_directory)))
