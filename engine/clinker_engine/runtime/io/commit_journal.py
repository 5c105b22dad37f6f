"""Records the renames of a commit, so that a later run can complete the commit of a killed one."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Rename(NamedTuple):
    source: Path
    target: Path


def write_journal(path: Path, renames: Sequence[Rename]) -> None:
    path.write_text(json.dumps([list(map(str, rename)) for rename in renames]), "utf-8")


def complete_interrupted_commit(journal_path: Path, allowed_root: Path | None) -> list[Rename]:
    """Perform and return the journal's remaining renames, if the killed run had started them.

    A run writes a journal to each of its staging directories before the first rename, so an incomplete journal means
    that nothing was renamed. A journal with a path outside `allowed_root` is ignored.
    """
    try:
        renames = [Rename(Path(source), Path(target)) for source, target in json.loads(journal_path.read_bytes())]
        paths = [Path(os.path.realpath(path)) for rename in renames for path in rename]
    except OSError, ValueError, TypeError:
        return []
    if (
        not renames
        or renames[0].source.exists()
        or (allowed_root and not all(path.is_relative_to(allowed_root) for path in paths))
    ):
        return []
    completed_renames = []
    for rename in renames:
        with suppress(FileNotFoundError):
            rename.source.replace(rename.target)
            completed_renames.append(rename)
    return completed_renames
