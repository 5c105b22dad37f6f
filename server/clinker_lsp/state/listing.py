"""The supported files of the workspace directories, and the kind of each."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind, has_supported_name
from clinker_engine.base.cancellation import check_cancelled
from clinker_engine.base.workspace import FileVersion, UnreadableFileError, Workspace, get_disk_version
lazy from clinker_engine.analysis.discovery import walk_candidate_files

MAX_RESCANNED_ENTRIES = 500
"""A tree with more directories and candidate files than this is too slow to scan for each request."""


class FileListing:
    """A small tree is scanned on each use. In a large one, a new file appears only after `invalidate_listing`."""

    def __init__(self, get_roots: Callable[[], list[Path]]) -> None:
        self._get_roots = get_roots
        self._version_and_kind_by_path: dict[Path, tuple[FileVersion, FileKind | None]] = {}
        self._listed_kind_by_path: dict[Path, FileKind | None] = {}
        self._scanned_roots: list[Path] = []
        self._restart_scan()

    def invalidate_listing(self) -> None:
        """Records that files may have been created or deleted."""
        self._restart_scan()

    def refresh_file(self, path: Path) -> None:
        """Records that the content of `path` has changed on disk, and so perhaps its kind."""
        if path in self._listed_kind_by_path:
            self._listed_kind_by_path[path] = self.get_file_kind(path)

    def get_file_kind(self, path: Path) -> FileKind | None:
        return self._get_version_and_kind(path)[1]

    def iter_paths(self, *kinds: FileKind) -> Iterator[Path]:
        """The supported files, restricted to `kinds` if any are given."""
        return (path for path, _, _ in self._iter_versioned_files(kinds))

    def iter_scan_steps(self) -> Iterator[None]:
        """Finishes the pending scan, if any, yielding after each directory and file. Callers share its progress."""
        while next(self._pending_scan, False):
            yield

    def _iter_versioned_files(self, kinds: tuple[FileKind, ...]) -> Iterator[tuple[Path, FileVersion, FileKind]]:
        if not self._is_tree_large or self._scanned_roots != self._get_roots():
            self._restart_scan()
        for _ in self.iter_scan_steps():
            check_cancelled()
        kinds = kinds or tuple(FileKind)
        for path in [path for path, listed_kind in self._listed_kind_by_path.items() if listed_kind in kinds]:
            check_cancelled()
            version, kind = self._get_version_and_kind(path)
            if kind and kind in kinds:
                yield path, version, kind

    def _get_version_and_kind(self, path: Path) -> tuple[FileVersion, FileKind | None]:
        version, version_and_kind = get_disk_version(path), self._version_and_kind_by_path.get(path)
        if version_and_kind is None or version_and_kind[0] != version:
            kind = None
            with suppress(UnreadableFileError):
                kind = detect_file_kind(path, Workspace().get_file(path).text) if has_supported_name(path) else None
            version_and_kind = self._version_and_kind_by_path[path] = version, kind
        return version_and_kind

    def _restart_scan(self) -> None:
        self._is_tree_large = False
        self._pending_scan = self._scan_roots()

    def _scan_roots(self) -> Iterator[bool]:
        self._scanned_roots, kind_by_path = self._get_roots(), dict[Path, FileKind | None]()
        directory_listings = chain.from_iterable(map(walk_candidate_files, self._scanned_roots))
        for directory_count, paths in enumerate(directory_listings, 1):
            self._is_tree_large = directory_count + len(kind_by_path) + len(paths) > MAX_RESCANNED_ENTRIES
            yield True
            for path in paths:
                kind_by_path[path] = self.get_file_kind(path)
                yield True
        self._listed_kind_by_path = kind_by_path
