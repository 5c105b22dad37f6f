"""Detects changes to data files. An editor's file watcher misses most extensions, and Neovim on Linux has none."""

import asyncio
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from pathlib import Path

from clinker_engine.base.workspace import FileVersions
from clinker_lsp.state.project import Project

POLL_INTERVAL_SECONDS = 1
MAX_POLLED_PATHS = 200
"""For each watch, so that a source of thousands of files does not delay keystrokes."""


class DataFilePoller:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._watch_by_key: dict[tuple[Path, Hashable], tuple[FileVersions, Callable[[], None]]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def watch_paths(
        self, open_file_path: Path, purpose: Hashable, data_paths: Iterable[Path], on_change: Callable[[], None]
    ) -> None:
        """Call `on_change` once if one of `data_paths` changes before `open_file_path` is closed.

        It replaces the previous watch of the same `open_file_path` and `purpose`.
        """
        versions = {path: self._project.workspace.get_version(path) for path in islice(data_paths, MAX_POLLED_PATHS)}
        self._watch_by_key[open_file_path, purpose] = versions, on_change
        self._schedule_poll()

    def _schedule_poll(self) -> None:
        if self._watch_by_key and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(POLL_INTERVAL_SECONDS, self._poll_paths)

    def _poll_paths(self) -> None:
        # Scheduled first, so that an exception in `on_change` does not end the polling.
        self._timer = None
        self._schedule_poll()
        for key, (versions, on_change) in list(self._watch_by_key.items()):
            open_file_path, _ = key
            if not versions or open_file_path not in self._project.open_files:
                del self._watch_by_key[key]
            elif not self._project.workspace.is_unchanged(versions):
                del self._watch_by_key[key]
                on_change()
