"""A choice of channel and groups."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from clinker_engine.cxl.program import CxlProgram

type Labels = Mapping[str, bool | int | float | str]
type SelectorEvaluator = Callable[[CxlProgram, Labels], object]
"""Evaluates a checked expression on a channel's labels. Raises ValueError with the error message if it fails."""


class OverlaySelection(NamedTuple):
    """The channel and groups to apply to a pipeline."""

    channel: Path | str | None = None
    """An absolute path to a file, or a catalog id."""
    groups: tuple[str | Path, ...] = ()
    """Names, or absolute paths to files."""
    applies_matching_groups: bool = True
    evaluate_selector: SelectorEvaluator | None = None
    """For selectors with method calls or arithmetic. If it is None, their groups are skipped."""
    job_context_values: tuple[tuple[str, str], ...] = ()  # For a job: the values of `--set`.
