"""Checks many files, in parallel if there are enough to justify starting processes."""

import atexit
import gc
import os
import signal
from collections.abc import Sequence
from functools import cache, partial
from itertools import batched
from pathlib import Path
lazy from concurrent.futures import ProcessPoolExecutor
lazy from multiprocessing import get_context

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.diagnostic_postprocessing import get_deduplication_key
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.workspace import Workspace, WorkspaceOptions

MIN_FILES_PER_PROCESS = 100
_FILES_PER_TASK = 20

type FilesWithKinds = Sequence[tuple[Path, FileKind]]


def diagnose_files(workspace: Workspace, files: FilesWithKinds) -> list[Diagnostic]:
    """In file order and without duplicates, since several files may report the same error in a shared file."""
    process_count = min(os.process_cpu_count() or 1, len(files) // MIN_FILES_PER_PROCESS)
    if process_count < 2:
        diagnostics = _diagnose_serially(workspace, files)
    else:
        with ProcessPoolExecutor(process_count, get_context("spawn"), _initialize_child) as pool:
            file_batches = batched(files, _FILES_PER_TASK, strict=False)
            diagnostics = [
                *task_diagnostics
                for task_diagnostics in pool.map(partial(_diagnose_in_child, workspace.options), file_batches)
            ]
    return list({get_deduplication_key(diagnostic): diagnostic for diagnostic in diagnostics}.values())


def _diagnose_serially(workspace: Workspace, files: FilesWithKinds) -> list[Diagnostic]:
    return [*analyze(workspace, path, kind=kind).diagnostics for path, kind in files]


def _initialize_child() -> None:
    gc.disable()
    atexit.register(gc.freeze)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.


_get_child_workspace = cache(Workspace)


def _diagnose_in_child(options: WorkspaceOptions, files: FilesWithKinds) -> list[Diagnostic]:
    """Drops each `payload`: only editor fixes use it, and pickling it would send the whole analysis to the parent."""
    return [
        diagnostic._replace(payload=None) for diagnostic in _diagnose_serially(_get_child_workspace(options), files)
    ]
