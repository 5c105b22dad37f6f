"""Loads a workspace's `clinker.toml`, and finds files by their ids."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
lazy from difflib import SequenceMatcher

from clinker_engine.base.diagnostics import Diagnostic, Note, Rule
from clinker_engine.base.differences import QUOTED_NUMBER
from clinker_engine.base.paths import SETTINGS_FILE_NAME, get_settings_path, is_inside, resolve_real_path
from clinker_engine.base.rules import UNREADABLE_FILE
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, get_diagnostic_span
from clinker_engine.pipeline.catalog import rules
from clinker_engine.pipeline.catalog.settings import WORKSPACE_SETTINGS_SHAPE, WorkspaceSettings
from clinker_engine.pipeline.endpoints.value_shapes import iter_strings
from clinker_engine.pipeline.scalar_styles import check_scalar_styles
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.rules import INVALID_VALUE, UNKNOWN_KEY
lazy from clinker_engine.pipeline.catalog.toml import read_toml

_ID_PATTERN = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")


class CatalogEntry(NamedTuple):
    catalog_id: SpannedString
    path_text: SpannedString
    path: Path | None
    """None if the path is invalid, which is reported."""


class Catalog:
    """`entries_by_table` is keyed by the table's name, then by id. Without a `clinker.toml` all are empty."""

    def __init__(self, workspace: Workspace, root: Path) -> None:
        self.root = root
        self.diagnostics: list[Diagnostic] = []
        self.settings = _read_settings(workspace, root / SETTINGS_FILE_NAME, self.diagnostics)
        self._table_and_entry_by_path: dict[str, tuple[str, CatalogEntry]] = {}
        catalog_tables = self.settings.catalog
        paths_by_table = {
            "rules": catalog_tables.rules,
            "schemas": catalog_tables.schemas,
            "compositions": catalog_tables.compositions,
            "pipelines": catalog_tables.pipelines,
            "channels": catalog_tables.channels,
            "resources": {catalog_id: resource.path for catalog_id, resource in catalog_tables.resources.items()},
        }
        self.entries_by_table: dict[str, dict[str, CatalogEntry]] = {
            table_name: {
                catalog_id: self._create_entry(workspace, table_name, catalog_id, path)
                for catalog_id, path in path_by_id.items()
            }
            for table_name, path_by_id in paths_by_table.items()
        }

    def get_path(self, table_name: str, catalog_id: str) -> Path | None:
        entry = self.entries_by_table[table_name].get(catalog_id)
        return entry.path if entry else None

    def get_id(self, table_name: str, path: Path) -> str | None:
        table_and_entry = self._table_and_entry_by_path.get(resolve_real_path(path))
        return table_and_entry[1].catalog_id if table_and_entry and table_and_entry[0] == table_name else None

    def check_id(
        self, table_name: str, catalog_id: SpannedString, rule: Rule = rules.NOT_IN_CATALOG
    ) -> Iterator[Diagnostic]:
        """Report an id that `table_name` lacks, unless `clinker.toml` has errors that may hide it."""
        if (
            catalog_id.has_explicit_value
            and catalog_id not in self.entries_by_table[table_name]
            and not self.settings.has_errors
        ):
            error_message = f"`[catalog.{table_name}]` in `{SETTINGS_FILE_NAME}` has no `{catalog_id}`."
            yield rule.diagnose_unknown_name(
                catalog_id.span, error_message, catalog_id, self.entries_by_table[table_name]
            )

    def _create_entry(
        self, workspace: Workspace, table_name: str, catalog_id: SpannedString, path_text: SpannedString
    ) -> CatalogEntry:
        if not _ID_PATTERN.fullmatch(catalog_id):
            message = "An id consists of letters, digits, `_` and `-`, with dots between its parts."
            self.diagnostics.append(rules.INVALID_CATALOG_ENTRY.create_diagnostic(catalog_id.span, message))
        path = to_absolute_path(self.root / path_text.replace("\0", ""))
        if ".." in Path(path_text).parts or not is_inside(path, self.root):
            error_message = "This path must be inside the workspace, and cannot contain `..`."
        else:
            # Depending on the directory instead of each entry keeps a large catalog cheap to revalidate.
            workspace.get_version(path.parent)
            error_message = "" if path_text and os.path.exists(path) else f"`{path_text}` does not exist."
        entry = CatalogEntry(catalog_id, path_text, None if error_message else path)
        if error_message:
            if path_text.has_explicit_value:
                self.diagnostics.append(rules.INVALID_CATALOG_ENTRY.create_diagnostic(path_text.span, error_message))
            return entry
        _, first_entry = self._table_and_entry_by_path.setdefault(resolve_real_path(path), (table_name, entry))
        if first_entry is not entry:
            note = Note(first_entry.path_text.span, "It is first listed here.")
            message = f"This file already has the id `{first_entry.catalog_id}`."
            self.diagnostics.append(
                rules.INVALID_CATALOG_ENTRY.create_diagnostic(path_text.span, message, notes=(note,))
            )
        return entry


def load_catalog(workspace: Workspace, root: Path) -> Catalog:
    return workspace.memoize(get_settings_path(root), Catalog, lambda: Catalog(workspace, root))


def _read_settings(workspace: Workspace, path: Path, diagnostics: list[Diagnostic]) -> WorkspaceSettings:
    if not workspace.exists(path):
        return WorkspaceSettings()

    try:
        root_table = read_toml(workspace.get_file(path), diagnostics)
    except UnreadableFileError as error:
        diagnostics.append(UNREADABLE_FILE.create_diagnostic(Span.from_offsets(SourceFile(path, ""), 0, 0), str(error)))
        root_table = None
    settings = (
        WORKSPACE_SETTINGS_SHAPE.read(root_table, diagnostics, get_diagnostic_span(root_table)) if root_table else None
    )
    misspelled_spans = (
        {key.span for key, value in root_table.entries.values() if _is_misspelled_table(key.text, value)}
        if root_table
        else ()
    )
    diagnostics[:] = (
        diagnostic._replace(rule=UNKNOWN_KEY) if diagnostic.span in misspelled_spans else diagnostic
        for diagnostic in diagnostics
    )
    for string in (
        string for string in iter_strings(settings) if string.has_explicit_value and string.scalar.has_implicit_type
    ):
        diagnostics.append(INVALID_VALUE.create_diagnostic(string.span, "Expected a string in quotes."))
    if root_table and settings and not settings.has_errors:
        style_diagnostics = check_scalar_styles(WORKSPACE_SETTINGS_SHAPE, root_table, "settings")
        diagnostics += (diagnostic for diagnostic in style_diagnostics if diagnostic.payload is QUOTED_NUMBER)
    if settings is None:
        settings = WorkspaceSettings()
        settings.has_errors = True
    return settings


def _is_misspelled_table(name: str, value: YamlNode) -> bool:
    """Other tools may add tables, so an unknown one is an error only if it is one or two edits from a known name."""

    def get_edit_distance(table_name: str) -> int:
        opcodes = SequenceMatcher(None, name.lower(), table_name).get_opcodes()
        return sum(
            max(end - start, other_end - other_start)
            for operation, start, end, other_start, other_end in opcodes
            if operation != "equal"
        )

    if name in WorkspaceSettings.keys or not isinstance(value, YamlMapping):
        return False
    return any(
        get_edit_distance(table_name) <= 1 + len(table_name) // 10
        for table_name in WorkspaceSettings.keys
        if table_name != "workspace"
    )
