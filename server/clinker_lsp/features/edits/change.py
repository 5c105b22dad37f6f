"""A change to the workspace."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.span import Edit


class WorkspaceChange(NamedTuple):
    edits: Sequence[Edit] = ()
    created_files: Mapping[Path, str] = frozendict()
    moved_files: Mapping[Path, Path] = frozendict()
    """Applied after the edits."""
    notice: str = ""
    """A message to show the user after the change."""


class RefactoringError(Exception):
    """A refactoring cannot be applied. The message gives the user the reason."""
