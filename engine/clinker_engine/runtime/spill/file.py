"""Batches in temporary files."""

import os
import tempfile
import weakref
from io import IOBase
from pathlib import Path
from threading import Lock
from typing import NamedTuple, cast
lazy from compression import zstd

import polars as pl

from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.errors import InputOutputError, RunError

MAX_FILE_BYTES = 256 * 1024**2
"""Above this size a new file is started, so that disk space is released as batches are consumed while few files are
open.
"""


class _SpillFile:
    """An anonymous file, which even a killed process does not leave behind. It is closed when unreferenced."""

    def __init__(self, directory: Path | None) -> None:
        self.handle = tempfile.TemporaryFile(prefix="clinker-", dir=directory, buffering=0)  # noqa: SIM115
        self.lock = Lock()
        self.byte_count = 0
        weakref.finalize(self, self.handle.close)


class SpillExtent(NamedTuple):
    """The location of one spilled batch."""

    file: _SpillFile
    offset: int
    byte_count: int
    undeclared_names: tuple[str, ...]
    is_compressed: bool

    def load(self) -> Batch:
        with self.file.lock:
            self.file.handle.seek(self.offset)
            serialized_bytes = self.file.handle.read(self.byte_count)
        return Batch(
            pl.DataFrame.deserialize(zstd.decompress(serialized_bytes) if self.is_compressed else serialized_bytes),
            self.undeclared_names,
        )


class SpillStore:
    def __init__(
        self, directory: Path | None = None, max_total_bytes: int | None = None, *, should_compress: bool = False
    ) -> None:
        self._directory = directory
        self._max_total_bytes = max_total_bytes
        self._should_compress = should_compress
        self._current_file: _SpillFile | None = None
        self._live_files: weakref.WeakSet[_SpillFile] = weakref.WeakSet()
        # Small files release their space sooner, so that consumed batches take little of `max_total_bytes`.
        self._max_file_bytes = MAX_FILE_BYTES if max_total_bytes is None else min(MAX_FILE_BYTES, max_total_bytes // 16)

    def store(self, batch: Batch) -> SpillExtent:
        try:
            file = self._current_file
            if not file or file.byte_count >= self._max_file_bytes:
                file = self._current_file = _SpillFile(self._directory)
                self._live_files.add(file)
            with file.lock:
                offset = file.handle.seek(file.byte_count)
                if self._should_compress:
                    unwritten_bytes = memoryview(zstd.compress(batch.frame.serialize(), level=1))
                    while unwritten_bytes:
                        unwritten_bytes = unwritten_bytes[file.handle.write(unwritten_bytes) :]
                else:
                    batch.frame.serialize(cast(IOBase, file.handle))
                file.byte_count = file.handle.tell()
                extent = SpillExtent(
                    file, offset, file.byte_count - offset, batch.undeclared_names, self._should_compress
                )
        except OSError as error:
            raise _build_spill_error(error, "storage.spill.dir" if self._directory else "TMPDIR") from error
        if (
            self._max_total_bytes is not None
            and sum(file.byte_count for file in self._live_files) > self._max_total_bytes
        ):
            message = f"The spill files exceed `storage.spill.disk_cap_bytes`, which is {self._max_total_bytes:,}."
            raise InputOutputError(f"{message} Increase it, or `--memory-limit`.", code="E320")
        return extent


def create_spill_store(plan: ExecutionPlan) -> SpillStore:
    """Applies the workspace's `[storage.spill]`."""
    settings = load_catalog(plan.workspace, plan.workspace_root).settings.storage.spill
    directory = None if settings.dir is None else plan.workspace_root / settings.dir
    if directory and not os.path.isdir(directory):
        raise RunError(f"The spill directory `{settings.dir}` does not exist.", settings.get_value_span("dir"))
    return SpillStore(directory, settings.disk_cap_bytes, should_compress=settings.compress == "on")


def _build_spill_error(error: OSError, setting_name: str) -> InputOutputError:
    return InputOutputError(
        f"Cannot spill rows to the temporary directory: {error.strerror or error}. "
        f"Set `{setting_name}` to a directory with more free space, or increase `--memory-limit`."
    )
