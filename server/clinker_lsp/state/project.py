"""The server's state: open files, settings, selected channels and the workspace index."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import YAML_SUFFIXES, FileKind
from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.paths import SETTINGS_FILE_NAME, find_workspace_root
from clinker_engine.base.source import SourceFile
from clinker_engine.base.symbols import Symbol
from clinker_engine.base.workspace import Workspace, WorkspaceOptions, to_absolute_path
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.endpoints.rest_samples import RestSample
from clinker_lsp.features.preview.results import CachedPreview
from clinker_lsp.state.file_kind_tracker import FileKindTracker
from clinker_lsp.state.index import OVERLAY_KINDS, WorkspaceIndex
from clinker_lsp.state.overlay_summary import OverlaySummary
from clinker_lsp.state.saved_workspace import SavedFilesWorkspace
from clinker_lsp.state.settings import ServerSettings

_TOP_LEVEL_KEY_START_PATTERN = re.compile(r"(?m)^[^\s#-]")


class Project:
    def __init__(self) -> None:
        self.editor_workspace_directories: list[Path] = []
        self.settings = ServerSettings()
        self.open_files: dict[Path, SourceFile] = {}
        self.channel_by_pipeline: dict[Path, str] = {}
        """Each pipeline's selected channel: an absolute path, or a catalog id."""
        self.runtime_diagnostics: dict[Path, dict[str, list[Diagnostic]]] = {}
        """For each open file, the diagnostics of a run or a preview, by producer. Editing a dependency clears them."""
        self.diff_base_by_path: dict[Path, str] = {}
        """For each open pipeline whose preview is compared with an earlier version, that version."""
        self.rest_samples_by_path: dict[Path, dict[str, RestSample]] = {}
        """For each open pipeline, the pages that the user has fetched for its preview, by `get_sample_key`."""
        self.previous_name_by_column: dict[Symbol, str] = {}
        """The previous names of renamed columns, so that a sink can preserve its header."""
        self.preview_by_path: dict[Path, CachedPreview] = {}
        """The latest preview of each open pipeline, which may be stale."""
        self.workspace = self._create_workspace()
        self.index = self._create_index()
        self._kind_tracker_by_path: dict[Path, FileKindTracker] = {}
        self._options_by_path: dict[Path, WorkspaceOptions] = {}
        self._dependencies_by_open_file: dict[Path, Iterable[Path]] = {}

    def configure(self, settings: ServerSettings) -> bool:
        """Applies `settings`, and returns whether they changed."""
        previous_settings, self.settings = self.settings._replace(initial_settings=None), settings
        if has_changed := previous_settings != settings._replace(initial_settings=None):
            self._reset_workspace()
        return has_changed

    def set_editor_workspace_directories(self, directories: list[Path]) -> None:
        self.editor_workspace_directories = directories
        self._reset_workspace()

    def open_file(self, path: Path, text: str) -> None:
        self.open_files[path] = self.workspace.set_buffer(path, text)
        self._kind_tracker_by_path[path] = FileKindTracker()
        self._clear_runtime_diagnostics(path)

    def edit_file(self, path: Path, start: int, end: int, text: str) -> None:
        old_text = self.open_files[path].text
        line_prefix = old_text[old_text.rfind("\n", 0, start) + 1 : start]
        if any(
            _TOP_LEVEL_KEY_START_PATTERN.search(line_prefix + changed_text + old_text[end : end + 1])
            for changed_text in (old_text[start:end], text)
        ):
            self._kind_tracker_by_path[path].invalidate()
        self.workspace.edit_buffer(path, start, end, text)
        self._clear_runtime_diagnostics(path)

    def close_file(self, path: Path) -> None:
        self._clear_runtime_diagnostics(path)
        del self.open_files[path], self._kind_tracker_by_path[path]
        self._dependencies_by_open_file.pop(path, None)
        self.diff_base_by_path.pop(path, None)
        self.rest_samples_by_path.pop(path, None)
        self.workspace.drop_buffer(path)
        self.workspace.clear_cache(path)

    def get_file_kind(self, path: Path) -> FileKind | None:
        """None for an unsupported file."""
        if path in self.open_files:
            return self._kind_tracker_by_path[path].get_kind(self.open_files[path])
        return self.index.get_file_kind(path)

    def get_analysis(self, path: Path) -> Analysis | None:
        """Analyzes any supported file, open or not, with its selected channel."""
        return self.get_channel_analysis(path, self.channel_by_pipeline.get(path))

    def get_channel_analysis(self, path: Path, channel: str | None) -> Analysis | None:
        if (kind := self.get_file_kind(path)) is None:
            return None
        return analyze(self.get_workspace(path), path, create_overlay_selection(channel), kind)

    def find_dependents(self, path: Path, *kinds: FileKind) -> list[Path]:
        """The other files whose analysis reads `path`, restricted to `kinds` if any are given. Open files come first.

        A symbol can occur only in its own `file` and in that file's dependents.
        """
        return list(self.find_dependents_with_summaries(path, *kinds))

    def find_dependents_with_summaries(self, path: Path, *kinds: FileKind) -> dict[Path, OverlaySummary | None]:
        """Like `find_dependents`, with the summary of each closed overlay that depends on `path` through a target."""
        kinds = kinds or tuple(FileKind)
        if is_pipeline := self.get_file_kind(path) is FileKind.PIPELINE:
            # Only tests and overlays depend on a pipeline, so the other files need not be indexed yet.
            indexed_kinds = {FileKind.TEST}.intersection(kinds)
        else:
            indexed_kinds = {*kinds, FileKind.PIPELINE}
        dependencies_by_file: dict[Path, Iterable[Path]] = {
            analysis.file.path: analysis.file_dependencies for analysis in self._iter_open_analyses()
        }
        for summary in self.index.get_summaries(*indexed_kinds) if indexed_kinds else ():
            dependencies_by_file.setdefault(summary.path, summary.file_dependencies)
        # The index covers only saved text, so the unsaved dependencies of open files are added here.
        dependency_paths = {
            path,
            *(
                dependent_path
                for dependent_path in self.open_files
                if path in dependencies_by_file.get(dependent_path, ())
            ),
        }
        kind_by_dependent = {
            dependent_path: self.get_file_kind(dependent_path)
            for dependent_path, dependencies in dependencies_by_file.items()
            if dependent_path != path and not dependency_paths.isdisjoint(dependencies)
        }
        summary_by_dependent: dict[Path, OverlaySummary | None] = {
            dependent_path: None for dependent_path, kind in kind_by_dependent.items() if kind in kinds
        }
        dependent_pipeline_paths = {
            dependent_path for dependent_path, kind in kind_by_dependent.items() if kind is FileKind.PIPELINE
        }
        if overlay_kinds := [kind for kind in OVERLAY_KINDS if kind in kinds]:
            for overlay_summary in self._iter_closed_overlays(
                {path} if is_pipeline else dependent_pipeline_paths, overlay_kinds
            ):
                summary_by_dependent[overlay_summary.file.path] = overlay_summary
        return summary_by_dependent

    def _iter_closed_overlays(self, pipeline_paths: set[Path], kinds: list[FileKind]) -> Iterator[OverlaySummary]:
        """The overlays that may apply to one of `pipeline_paths`."""

        @cache
        def get_pipeline_ids(root: Path) -> set[str]:
            catalog = load_catalog(self.get_workspace(root / SETTINGS_FILE_NAME), root)
            return {
                catalog_id
                for pipeline_path in pipeline_paths
                if (catalog_id := catalog.get_id("pipelines", pipeline_path))
            }

        for overlay in self.index.get_overlay_summaries(*kinds) if pipeline_paths else ():
            pipeline_ids = get_pipeline_ids(overlay.workspace_root)
            if overlay.file.path not in self.open_files and (
                overlay.target_path in pipeline_paths
                or not pipeline_ids.isdisjoint(overlay.target_pipeline_ids)
                or (pipeline_ids and overlay.has_composition_targets)
            ):
                yield overlay

    def get_all_diagnostics(self) -> dict[Path, list[Diagnostic]]:
        """By file: each supported open file, and each dependency in which one of those reports a diagnostic."""
        diagnostics_by_file: dict[Path, dict[object, Diagnostic]] = {}
        for analysis in self._iter_open_analyses():
            path = analysis.file.path
            self._dependencies_by_open_file[path] = analysis.file_dependencies
            diagnostics_by_file.setdefault(path, {})
            for diagnostic in chain(analysis.diagnostics, *self.runtime_diagnostics.get(path, {}).values()):
                deduplication_key = diagnostic.rule, diagnostic.span.start, diagnostic.span.end, diagnostic.message
                diagnostics_by_file.setdefault(diagnostic.span.path, {}).setdefault(deduplication_key, diagnostic)
        return {path: list(unique_diagnostics.values()) for path, unique_diagnostics in diagnostics_by_file.items()}

    def get_file_diagnostics(self, path: Path) -> list[Diagnostic]:
        if path not in self.open_files and (analysis := self.get_analysis(path)):
            return [diagnostic for diagnostic in analysis.diagnostics if diagnostic.span.path == path]
        return self.get_all_diagnostics().get(path, [])

    def clear_run_failures_for_data_files(self, data_paths: Container[Path]) -> None:
        """Drops the failures of past runs that point into a data file that has changed."""
        for diagnostics_by_producer in self.runtime_diagnostics.values():
            diagnostics_by_producer["run"] = [
                diagnostic
                for diagnostic in diagnostics_by_producer.get("run", ())
                if not any(note.span.path in data_paths for note in diagnostic.notes)
            ]

    def has_open_dependents(self, paths: set[Path]) -> bool:
        return any(
            path != dependent and path in file_dependencies
            for dependent, file_dependencies in self._dependencies_by_open_file.items()
            for path in paths
        )

    def get_editor_workspace_directory(self, path: Path) -> Path:
        """The innermost workspace directory that contains `path`, or else its parent directory."""
        return next(
            (directory for directory in path.parents if directory in self.editor_workspace_directories), path.parent
        )

    def get_options(self, path: Path) -> WorkspaceOptions:
        if path not in self._options_by_path:
            self._options_by_path[path] = self.settings.get_engine_options(self.get_editor_workspace_directory(path))
        return self._options_by_path[path]

    def get_workspace(self, path: Path) -> Workspace:
        """The shared workspace, configured with the options of the workspace directory of `path`."""
        self.workspace.options = self.get_options(path)
        return self.workspace

    def get_workspace_root(self, path: Path) -> Path:
        """The workspace root: the directory inside which the file's pipeline may read and write."""
        return find_workspace_root(self.get_workspace(path), path)

    def format_path(self, path: Path) -> str:
        return self.redact(path.relative_to(self.get_editor_workspace_directory(path)).as_posix())

    def redact(self, text: str) -> str:
        """The text without the values of environment variables."""
        return self.workspace.environment.redact(text)

    def _iter_open_analyses(self) -> Iterator[Analysis]:
        return filter(None, map(self.get_analysis, self.open_files))

    def _get_indexed_roots(self) -> list[Path]:
        external_paths = (
            path
            for path in self.open_files
            if self.get_editor_workspace_directory(path) not in self.editor_workspace_directories
            and self.get_file_kind(path)
        )
        return list(dict.fromkeys([*self.editor_workspace_directories, *map(self.get_workspace_root, external_paths)]))

    def _clear_runtime_diagnostics(self, changed_path: Path) -> None:
        for path in [
            path
            for path in self.runtime_diagnostics
            if path == changed_path or changed_path in self._dependencies_by_open_file.get(path, ())
        ]:
            del self.runtime_diagnostics[path]

    def _create_index(self) -> WorkspaceIndex:
        return WorkspaceIndex(self._get_indexed_roots, self.get_options, lambda: SavedFilesWorkspace(self.workspace))

    def _create_workspace(self) -> Workspace:
        public_values = dict(self.settings.env)
        workspace = Workspace(
            None, EnvironmentVariables(os.environ | public_values, is_complete=False, public_names=public_values.keys())
        )
        workspace.checks_cxl_incrementally = True
        return workspace

    def _reset_workspace(self) -> None:
        self.workspace = self._create_workspace()
        self.open_files = {path: self.workspace.set_buffer(path, file.text) for path, file in self.open_files.items()}
        self._options_by_path.clear()
        self.runtime_diagnostics.clear()
        self.index = self._create_index()


def create_overlay_selection(channel: str | None) -> OverlaySelection:
    return OverlaySelection(to_absolute_path(channel) if channel and channel.endswith(YAML_SUFFIXES) else channel)
