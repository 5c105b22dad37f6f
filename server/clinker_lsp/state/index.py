"""The dependencies and definitions of each saved workspace file. Only summaries are stored, to bound memory."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.cancellation import iter_cancellable
from clinker_engine.base.symbols import Role, Symbol, SymbolKind
from clinker_engine.base.workspace import (
    FileVersion,
    FileVersions,
    UnreadableFileError,
    Workspace,
    WorkspaceOptions,
    get_disk_version,
)
from clinker_lsp.state.listing import FileListing
from clinker_lsp.state.overlay_summary import OverlaySummary, summarize_overlay

MAX_BACKGROUND_INDEXED_FILE_BYTES = 30_000
"""Indexing a larger file would delay a keystroke, so it is indexed when a request needs it."""
MAX_LOADED_FILES = 20
"""Consecutive analyses share the files that they read, up to this many."""
OVERLAY_KINDS = (FileKind.CHANNEL, FileKind.MANIFEST, FileKind.GROUP)
SEARCHABLE_SYMBOL_KINDS = frozenset(SymbolKind) - {SymbolKind.LOCAL, SymbolKind.QUALIFIER, SymbolKind.FILE}

type _VersionReader = Callable[[Path], FileVersion]


class SymbolDefinition(NamedTuple):
    symbol: Symbol
    start: int
    end: int


class FileSummary(NamedTuple):
    path: Path
    file_dependencies: FileVersions
    definitions: list[SymbolDefinition]


def get_searchable_definitions(analysis: Analysis) -> list[SymbolDefinition]:
    """The definitions that workspace symbol search covers."""
    return [
        SymbolDefinition(symbol, span.start, span.end)
        for span, symbol, role in iter_cancellable(analysis.occurrences)
        if role is Role.DEFINITION and symbol.kind in SEARCHABLE_SYMBOL_KINDS and span.file is analysis.file
    ]


class WorkspaceIndex(FileListing):
    """Each summary is validated against the disk. `create_workspace` returns a workspace without buffers."""

    def __init__(
        self,
        get_roots: Callable[[], list[Path]],
        get_options: Callable[[Path], WorkspaceOptions],
        create_workspace: Callable[[], Workspace],
    ) -> None:
        super().__init__(get_roots)
        self._get_options = get_options
        self._create_workspace = create_workspace
        self._workspace = create_workspace()
        self._interned_paths: dict[Path, Path] = {}  # Comparing equal paths is slow unless they are identical.
        self._summary_by_path: dict[Path, FileSummary] = {}
        self._overlay_summary_by_path: dict[Path, OverlaySummary] = {}
        self.background_indexing_steps = self._iter_background_steps()
        """Each step does a small part of the indexing."""

    def invalidate_listing(self) -> None:
        super().invalidate_listing()
        self.background_indexing_steps = self._iter_background_steps()

    def get_summaries(self, *kinds: FileKind) -> list[FileSummary]:
        """Omits the overlays that change no node: they define nothing, and depend only on their targets."""
        read_version = cache(get_disk_version)
        return [
            self._get_summary(path, kind, read_version)
            for path, version, kind in self._iter_versioned_files(kinds)
            if kind not in OVERLAY_KINDS
            or (
                (overlay_summary := self._get_overlay_summary(path, version, kind, read_version))
                and overlay_summary.may_change_nodes
            )
        ]

    def get_overlay_summaries(self, *kinds: FileKind) -> list[OverlaySummary]:
        """`kinds` are among `OVERLAY_KINDS`."""
        read_version = cache(get_disk_version)
        return [
            summary
            for path, version, kind in self._iter_versioned_files(kinds)
            if (summary := self._get_overlay_summary(path, version, kind, read_version))
        ]

    def _get_summary(self, path: Path, kind: FileKind, read_version: _VersionReader) -> FileSummary:
        summary = self._summary_by_path.get(path)
        if summary and all(
            read_version(dependency) == version for dependency, version in summary.file_dependencies.items()
        ):
            return summary
        if len(self._workspace.get_loaded_paths()) > MAX_LOADED_FILES:
            self._workspace = self._create_workspace()
        self._workspace.options = self._get_options(path)
        analysis = analyze(self._workspace, path, kind=kind)
        file_dependencies = self._intern_keys(analysis.file_dependencies)
        summary = self._summary_by_path[path] = FileSummary(
            path, file_dependencies, get_searchable_definitions(analysis)
        )
        return summary

    def _get_overlay_summary(
        self, path: Path, version: FileVersion, kind: FileKind, read_version: _VersionReader
    ) -> OverlaySummary | None:
        summary = self._overlay_summary_by_path.get(path)
        if (
            summary
            and summary.version == version
            and all(
                bool(read_version(probed_path)) == exists
                for probed_path, exists in summary.existence_by_probed_path.items()
            )
        ):
            return summary
        try:
            summary = summarize_overlay(self._get_options(path), path, version, kind)
        except UnreadableFileError:
            return None
        summary = self._overlay_summary_by_path[path] = summary._replace(
            existence_by_probed_path=self._intern_keys(summary.existence_by_probed_path),
            workspace_root=self._interned_paths.setdefault(summary.workspace_root, summary.workspace_root),
        )
        return summary

    def _intern_keys[T](self, value_by_path: dict[Path, T]) -> dict[Path, T]:
        return {self._interned_paths.setdefault(path, path): value for path, value in value_by_path.items()}

    def _iter_background_steps(self) -> Iterator[None]:
        yield from self.iter_scan_steps()
        for path in list(self._listed_kind_by_path):
            version, kind = self._get_version_and_kind(path)
            with suppress(OSError):
                if kind and path.stat().st_size <= MAX_BACKGROUND_INDEXED_FILE_BYTES:
                    if kind in OVERLAY_KINDS:
                        self._get_overlay_summary(path, version, kind, get_disk_version)
                    else:
                        self._get_summary(path, kind, get_disk_version)
            yield
