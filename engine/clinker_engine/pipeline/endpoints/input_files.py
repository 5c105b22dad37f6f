"""Checks the keys that select a source's files."""

import os
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.file_matching import iter_glob_matches, scan_directory
from clinker_engine.base.limits import MAX_DIRECTORY_ENTRIES_PER_CHECK
from clinker_engine.base.paths import OUTSIDE_WORKSPACE, find_path_error, resolve_real_path
from clinker_engine.base.patterns.glob import GlobError, compile_glob, get_base_directory
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions.rules import INVALID_BINDING
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.file_types import check_file_type
from clinker_engine.pipeline.endpoints.source_config import FILE_SELECTOR_KEYS, SourceConfig
from clinker_engine.pipeline.file_references import resolve_file_reference
from clinker_engine.shapes import SpannedString
lazy from clinker_engine.base.patterns.regex import find_regex_error

MAX_DIRECTORIES_SEARCHED = 20


class _SearchAbortedError(Exception):
    pass


def check_file_selectors(config: SourceConfig, resource_slots: Collection[str] | None) -> Iterator[Diagnostic]:
    """`resource_slots` are the resource slots of the enclosing composition, or None outside a composition."""
    selector_keys = [key_name for key_name in FILE_SELECTOR_KEYS if config.has_valid_value(key_name)]
    if resource_slots is not None:
        yield from _check_resource_slot(config, selector_keys, resource_slots)
    elif config.resource is not None:
        yield INVALID_BINDING.create_diagnostic(
            config.get_key_span("resource"), "Only a source in a composition reads a `resource`."
        )
    elif config.is_rest:
        for key_name in selector_keys:
            yield rules.REST_WITH_FILES.create_diagnostic(
                config.get_key_span(key_name), f"A REST source reads its `url`, not a `{key_name}`."
            )
        if config.has_valid_value("type") and not config.format_spec.has_nested_records:
            yield rules.UNSUPPORTED_REST_FORMAT.create_diagnostic(
                config.type.span, "A REST source reads `json` or `xml`."
            )
    elif len(selector_keys) > 1:
        yield rules.SEVERAL_FILE_SELECTORS.create_diagnostic(
            config.get_key_span(selector_keys[-1]), f"A source can have only one of {format_names(selector_keys)}."
        )
    elif not selector_keys and not config.has_errors:
        yield rules.NO_FILE_SELECTOR.create_diagnostic(
            config.diagnostic_span, f"A source needs one of {format_names(FILE_SELECTOR_KEYS)} to select its files."
        )
    for path in filter(None, (config.path, config.glob, *(config.paths or ()))):
        yield from check_file_type(path)
    if config.files.take_first is not None and config.files.take_last is not None:
        yield rules.TAKE_FIRST_AND_LAST.create_diagnostic(
            config.files.get_key_span("take_last"), "Use `take_first` or `take_last`, not both."
        )
    for glob in (*filter(None, [config.glob]), *config.exclude):
        try:
            compile_glob(glob)
        except GlobError as error:
            yield rules.INVALID_GLOB.create_diagnostic(glob.scalar.get_span(error.start, error.end), str(error))
    if config.regex and (regex_error := find_regex_error(config.regex)):
        yield rules.INVALID_FILE_REGEX.create_diagnostic(
            config.regex.scalar.get_span(regex_error.start, regex_error.end), regex_error.message
        )


def _check_resource_slot(
    config: SourceConfig, selector_keys: list[str], resource_slots: Collection[str]
) -> Iterator[Diagnostic]:
    hint = "Declare a slot under `resources_schema`, and name it with `resource`."
    for key_name in (*selector_keys, *["transport"] * config.is_rest):
        yield INVALID_BINDING.create_diagnostic(
            config.get_key_span(key_name), f"A source in a composition cannot select its own input. {hint}"
        )
    if (slot := config.resource) is None:
        if not selector_keys and not config.is_rest and not config.has_errors:
            yield INVALID_BINDING.create_diagnostic(
                config.diagnostic_span, f"This source has no `resource` to read. {hint}"
            )
    elif slot not in resource_slots:
        yield INVALID_BINDING.diagnose_unknown_name(
            slot.span, f"`resources_schema` has no slot `{slot}`.", slot, resource_slots
        )


def resolve_input_files(
    checked_node: CheckedNode, config: SourceConfig, directory: Path
) -> tuple[tuple[str, SpannedString], ...]:
    """The real path of each file under `path` or `paths`. Reports paths that are missing or outside the workspace."""
    files = []
    for path_text in (config.path or SpannedString(), *(config.paths or ())):
        if path := resolve_file_reference(checked_node, path_text, directory, allow_parent_segments=False):
            files.append((resolve_real_path(path), path_text))
            _check_input_exists(checked_node, config, path_text, path, f"The file `{path_text}` does not exist.")
    if (glob := config.glob) and not glob.scalar.has_unset_variable:
        if message := find_path_error(checked_node.workspace, checked_node.scope.workspace_root, directory, glob):
            checked_node.diagnostics.append(OUTSIDE_WORKSPACE.create_diagnostic(glob.span, message))
        elif (base_directory := get_base_directory(glob)) and not checked_node.workspace.exists(
            directory / base_directory
        ):
            _check_input_exists(
                checked_node,
                config,
                glob,
                directory / base_directory,
                f"The directory `{base_directory}` does not exist, so no file can match.",
            )
        elif config.files.on_no_match == "error" and _has_no_match(checked_node.workspace, directory, glob):
            checked_node.diagnostics.append(
                rules.MISSING_INPUT_FILE.create_diagnostic(glob.span, f"No file matches `{glob}`.")
            )
    return tuple(files)


def _has_no_match(workspace: Workspace, directory: Path, glob: str) -> bool:
    """Whether `glob` certainly matches no file. The search runs on each keystroke, so it returns False at a size
    limit, and at a symlink, which could lead out of the workspace.
    """
    entry_counter, directory_counter = count(), count()

    def scan_within_limits(path: Path) -> Iterator[os.DirEntry[str]]:
        workspace.get_version(path)
        if next(directory_counter) >= MAX_DIRECTORIES_SEARCHED:
            raise _SearchAbortedError
        for entry in scan_directory(path):
            if next(entry_counter) > MAX_DIRECTORY_ENTRIES_PER_CHECK or entry.is_symlink():
                raise _SearchAbortedError
            yield entry

    try:
        return next(iter_glob_matches(directory, glob, scan=scan_within_limits), None) is None
    except _SearchAbortedError, GlobError, OSError, ValueError:
        return False


def _check_input_exists(
    checked_node: CheckedNode, config: SourceConfig, path_text: SpannedString, path: Path, message: str
) -> None:
    if config.files.on_no_match == "error" and not checked_node.workspace.exists(path):
        checked_node.diagnostics.append(
            rules.MISSING_INPUT_FILE.create_diagnostic(path_text.span, message, payload=path)
        )
