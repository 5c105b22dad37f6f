"""Selects and orders the files of a source."""

import os
import stat
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import compress
from math import inf
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

import polars as pl

from clinker_engine.base.file_matching import iter_files, iter_glob_matches
from clinker_engine.base.paths import find_path_error
from clinker_engine.base.patterns.glob import get_base_directory
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.exclusion import is_excluded
from clinker_engine.pipeline.endpoints.file_types import describe_unsupported_file_type
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.runtime.errors import InputOutputError, RunError
from clinker_engine.runtime.io.outputs import STAGING_PREFIX
from clinker_engine.shapes import SpannedString

EMPTY_STAT_RESULT = os.stat_result((0,) * 10)
"""For an `InputFile` that is a test fixture or a REST source. Only the progress bar reads its size."""


class InputFile(NamedTuple):
    display_path: str
    """The path relative to the pipeline's directory, as the pipeline would spell it."""
    path: Path
    stat_result: os.stat_result
    declared_path: SpannedString


def find_files(checked_node: CheckedNode) -> list[InputFile]:
    """Raises if a file is missing or outside the workspace."""
    assert isinstance(checked_node.node, SourceNode)
    config, directory = checked_node.node.config, get_endpoint(checked_node).base_directory
    if resource_path := get_endpoint(checked_node).resource_path:
        return [_create_input_file(resource_path.name, resource_path.parent, config.name)]
    files = []
    is_allowed_directory = cache(
        lambda display_path: (
            not find_path_error(checked_node.workspace, checked_node.scope.workspace_root, directory, display_path)
        )
    )
    for display_path, declared_path in _expand_declared_paths(checked_node, config, directory):
        if not is_excluded(config.exclude, display_path):
            # Resolving a path is slow, and a file that was listed in an allowed directory can leave it only as a link.
            is_from_listing = bool(config.glob or config.regex)
            if (
                not is_from_listing
                or not is_allowed_directory(dirname(display_path))
                or os.path.islink(os.path.join(directory, display_path))
            ):
                _check_inside_workspace(checked_node, directory, display_path, declared_path)
            files.append(_create_input_file(display_path, directory, declared_path))
    files = sorted((file for file in files if _passes_filters(config, file.stat_result)), key=_get_path_sort_key)
    file_selection = config.files
    if file_selection.sort_by != "name":
        files.sort(key=_get_created_time if file_selection.sort_by == "created" else _get_modified_time_ns)
    if file_selection.sort_order == "desc":
        files.reverse()
    return (
        files[: file_selection.take_first]
        if file_selection.take_last is None
        else files[::-1][: file_selection.take_last][::-1]
    )


def _check_inside_workspace(
    checked_node: CheckedNode, base_directory: Path, display_path: str, declared_path: SpannedString
) -> None:
    if message := find_path_error(
        checked_node.workspace, checked_node.scope.workspace_root, base_directory, display_path
    ):
        raise RunError(f"Cannot read `{display_path}`. {message}", declared_path.span)


def _expand_declared_paths(
    checked_node: CheckedNode, config: SourceConfig, directory: Path
) -> list[tuple[str, SpannedString]]:
    if not (pattern := config.glob or config.regex):
        return [(str(path), path) for path in config.paths or filter(None, [config.path])]
    if config.glob:
        _check_inside_workspace(checked_node, directory, get_base_directory(pattern), pattern)
        paths = iter_glob_matches(directory, pattern)
    else:
        paths = iter_files(directory, max_depth=inf if config.files.recursive else 0)
    try:
        display_paths = [path.removeprefix("./") for path in paths if not basename(path).startswith(STAGING_PREFIX)]
    except OSError as error:
        message = f"Cannot list `{os.path.relpath(error.filename or directory, directory)}`: {error.strerror}."
        raise InputOutputError(message, pattern.span) from None
    if not config.glob:
        path_series = pl.Series(
            [display_path.encode(errors="replace").decode() for display_path in display_paths], dtype=pl.String
        )
        display_paths = list(compress(display_paths, path_series.str.contains(str(pattern))))
    return [(display_path, pattern) for display_path in display_paths]


def _create_input_file(display_path: str, directory: Path, declared_path: SpannedString) -> InputFile:
    if message := describe_unsupported_file_type(display_path):
        raise InputOutputError(f"Cannot read `{display_path}`. {message}", declared_path.span)
    try:
        stat_result = (path := directory / display_path).stat()
    except OSError as error:
        raise InputOutputError(f"Cannot read `{display_path}`: {error.strerror}.", declared_path.span) from None
    if not stat.S_ISREG(stat_result.st_mode):
        raise InputOutputError(f"Cannot read `{display_path}`: it is not a regular file.", declared_path.span)
    return InputFile(display_path, path, stat_result, declared_path)


def _passes_filters(config: SourceConfig, stat_result: os.stat_result) -> bool:
    max_bytes = inf if config.max_size is None else config.max_size
    min_timestamp = _to_timestamp(config.modified_after, -inf)
    max_timestamp = _to_timestamp(config.modified_before, inf)
    is_size_in_range = (config.min_size or 0) <= stat_result.st_size <= max_bytes
    return is_size_in_range and min_timestamp <= stat_result.st_mtime <= max_timestamp


def _to_timestamp(time_or_age: datetime | timedelta | None, default: float) -> float:
    if time_or_age is None:
        return default
    return (datetime.now(UTC) - time_or_age if isinstance(time_or_age, timedelta) else time_or_age).timestamp()


def _get_path_sort_key(file: InputFile) -> list[bytes]:
    return os.fsencode(file.path).split(os.fsencode(os.sep))


def _get_modified_time_ns(file: InputFile) -> float:
    return file.stat_result.st_mtime_ns


def _get_created_time(file: InputFile) -> float:
    """Python has no creation time on Linux, so the time of the last status change is used there."""
    return getattr(file.stat_result, "st_birthtime", file.stat_result.st_ctime)
