"""Matches paths against a source's `exclude`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from clinker_engine.base.patterns.glob import compile_glob


def is_excluded(patterns: Iterable[str], path: str) -> bool:
    """Whether a pattern matches `path`, which is relative to the pipeline's directory, or its file name."""
    path_spellings = (f"./{path.removeprefix('./')}", path.removeprefix("./"), path.rpartition("/")[2])
    return any(
        fnmatchcase(path_spelling, glob) or compile_glob(glob).fullmatch(path_spelling)
        for glob in patterns
        for path_spelling in path_spellings
    )
