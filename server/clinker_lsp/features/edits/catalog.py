"""Adds a channel, with its pipelines and their compositions, to `clinker.toml` and to the channel's manifest."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from clinker_engine.base.paths import SETTINGS_FILE_NAME
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.workspace import UnreadableFileError, Workspace
from clinker_engine.base.yaml.edits import YamlValue, append_to_list, format_yaml_value
from clinker_engine.base.yaml.tree import YamlMapping
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.overlays.file_shapes import MANIFEST_FILE_NAME
from clinker_lsp.features.actions.action import find_unused_name
from clinker_lsp.features.edits.change import RefactoringError, WorkspaceChange


class CatalogEditor:
    """Collects new catalog entries. `build_channel_change` writes them."""

    def __init__(self, workspace: Workspace, root: Path) -> None:
        self.catalog = load_catalog(workspace, root)
        self._workspace = workspace
        self._new_ids_by_table: dict[str, dict[Path, str]] = {}

    def add_pipeline(self, graph: NodeGraph) -> str:
        """Return the pipeline's id. A channel also needs an id for each composition that the pipeline calls."""
        pipeline_id = self._get_or_add_id("pipelines", graph.scope.file)
        for call in iter_calls(graph):
            self._get_or_add_id("compositions", call.callee.path)
        return pipeline_id

    def build_channel_change(
        self, channel_id: str, directory: Path, pipeline_ids: Iterable[str], style_reference_file: SourceFile
    ) -> WorkspaceChange:
        """Make `directory` the channel `channel_id` of `pipeline_ids`. Raises `RefactoringError`."""
        if channel_id not in self.catalog.entries_by_table["channels"]:
            self._new_ids_by_table["channels"] = {directory: channel_id}
        try:
            changes = (
                self._build_manifest_change(
                    channel_id, directory / MANIFEST_FILE_NAME, list(pipeline_ids), style_reference_file
                ),
                self._build_toml_change(style_reference_file.newline),
            )
        except UnreadableFileError as error:
            raise RefactoringError(str(error)) from None
        return WorkspaceChange(
            [edit for change in changes for edit in change.edits],
            {path: text for change in changes for path, text in change.created_files.items()},
        )

    def _get_or_add_id(self, table_name: str, path: Path) -> str:
        if catalog_id := self.catalog.get_id(table_name, path):
            return str(catalog_id)
        new_id_by_path = self._new_ids_by_table.setdefault(table_name, {})
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", path.name.partition(".")[0])
        return new_id_by_path.setdefault(
            path, find_unused_name(stem, {*self.catalog.entries_by_table[table_name], *new_id_by_path.values()})
        )

    def _build_manifest_change(
        self, channel_id: str, path: Path, pipeline_ids: list[str], style_reference_file: SourceFile
    ) -> WorkspaceChange:
        if not self._workspace.exists(path):
            manifest: YamlValue = {"channel": {"name": channel_id, "targets": pipeline_ids}}
            return WorkspaceChange(created_files={path: format_yaml_file(manifest, style_reference_file)})
        if not isinstance(root := self._workspace.get_document(path, substitute_variables=False).root, YamlMapping):
            raise RefactoringError(f"The `{MANIFEST_FILE_NAME}` of `{channel_id}` must have a `channel` section.")
        return WorkspaceChange([append_to_list(root, ["channel", "targets"], pipeline_ids)])

    def _build_toml_change(self, default_newline: str) -> WorkspaceChange:
        path = self.catalog.root / SETTINGS_FILE_NAME
        if not self._new_ids_by_table:
            return WorkspaceChange()
        if not self._workspace.exists(path):
            return WorkspaceChange(created_files={path: self._insert_entries("", default_newline)})
        file = self._workspace.get_file(path)
        return WorkspaceChange(
            [Edit(Span.from_offsets(file, 0, len(file.text)), self._insert_entries(file.text, file.newline))]
        )

    def _insert_entries(self, toml_text: str, newline: str) -> str:
        """Insert each entry below the header of its table, which is appended to `toml_text` if it is absent."""
        for table_name, new_id_by_path in self._new_ids_by_table.items():
            entries_text = "".join(
                f"{newline}{self._format_entry(catalog_id, path)}" for path, catalog_id in new_id_by_path.items()
            )
            if header_match := re.search(rf"^[ \t]*\[catalog\.{table_name}\][^\r\n]*", toml_text, re.MULTILINE):
                toml_text = toml_text[: header_match.end()] + entries_text + toml_text[header_match.end() :]
            else:
                table_text = f"[catalog.{table_name}]{entries_text}{newline}"
                toml_text = f"{toml_text.rstrip()}{newline * 2}{table_text}".lstrip("\r\n")
        try:
            tomllib.loads(toml_text.removeprefix("\ufeff"))
        except tomllib.TOMLDecodeError as error:
            raise RefactoringError(
                f"`{SETTINGS_FILE_NAME}` must be valid TOML and give each catalog table a header, such as "
                "`[catalog.channels]`."
            ) from error
        return toml_text

    def _format_entry(self, catalog_id: str, path: Path) -> str:
        toml_key = json.dumps(catalog_id) if "." in catalog_id else catalog_id
        relative_path = path.relative_to(self.catalog.root, walk_up=True).as_posix()
        return f"{toml_key} = {json.dumps(relative_path, ensure_ascii=False)}"


def format_yaml_file(document: YamlValue, style_reference_file: SourceFile) -> str:
    return f"{format_yaml_value(document, style_reference_file)}\n".replace("\n", style_reference_file.newline)
