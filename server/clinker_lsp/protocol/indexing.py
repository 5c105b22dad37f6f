"""Imports the features and builds the workspace index incrementally, between requests."""

import asyncio
import pkgutil
import time
from collections.abc import Iterator
from importlib import import_module
from itertools import chain
from pathlib import Path

from clinker_lsp import features
from clinker_lsp.protocol.server import ClinkerServer

TIME_SLICE_SECONDS = 0.005
PAUSE_AFTER_CHANGE_SECONDS = 0.25
# Not zero, because reading an edit and publishing its diagnostics take two iterations of the event loop.
PAUSE_BETWEEN_SLICES_SECONDS = 0.001


async def wait_for_workspace_scan(server: ClinkerServer) -> None:
    """Finish the scan of the workspace directories, so that the next query of the index does not block on it."""
    await _run_in_time_slices(server.project.index.iter_scan_steps())


async def _run_in_time_slices(steps: Iterator[None]) -> None:
    deadline = time.monotonic() + TIME_SLICE_SECONDS
    for _ in steps:
        if time.monotonic() > deadline:
            await asyncio.sleep(PAUSE_BETWEEN_SLICES_SECONDS)
            deadline = time.monotonic() + TIME_SLICE_SECONDS


def _iter_feature_import_steps() -> Iterator[None]:
    """Start-up defers these imports, and the first request for a feature should not wait for them."""
    for module in pkgutil.walk_packages(features.__path__, f"{features.__name__}."):
        import_module(module.name)
        yield


class BackgroundIndexer:
    """Pauses indexing after each change, since more keystrokes and requests are likely to follow."""

    def __init__(self, server: ClinkerServer) -> None:
        self._server = server
        self._import_steps = _iter_feature_import_steps()
        self._pending_work: asyncio.TimerHandle | asyncio.Task[None] | None = None

    def postpone_indexing(self, changed_paths: set[Path]) -> None:
        if self._pending_work:
            self._pending_work.cancel()
        self._pending_work = asyncio.get_running_loop().call_later(PAUSE_AFTER_CHANGE_SECONDS, self._resume_indexing)

    def _resume_indexing(self) -> None:
        steps = chain(self._import_steps, self._server.project.index.background_indexing_steps)
        self._pending_work = asyncio.create_task(_run_in_time_slices(steps))
