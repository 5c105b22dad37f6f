"""The content of one output before the commit."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from clinker_engine.base.span import Span
from clinker_engine.pipeline.endpoints.file_types import GZIP_SUFFIX
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.io.streams import open_stream
from clinker_engine.runtime.io.threads import BackgroundQueue

_SYNC_INTERVAL_BYTES = 16 * 1024**2


class StagedFile:
    """An output file before the commit. It holds no handle between writes, so a run may have thousands."""

    def __init__(
        self, path: Path, staged_path: Path, span: Span | None, if_exists: str, suffix_digit_count: int
    ) -> None:
        self.path = path
        """With symlinks resolved. Under `unique_suffix`, the commit may change it."""
        self.staged_path = staged_path
        self.span = span
        self.if_exists = if_exists
        self.suffix_digit_count = suffix_digit_count
        self._sync_queue = BackgroundQueue()
        self._synced_byte_count = 0

    def write(self, *chunks: bytes) -> None:
        with self.open_for_append() as file:
            file.writelines(chunks)

    @contextmanager
    def open_for_append(self) -> Iterator[BinaryIO]:
        """This never creates the file, so a write that comes after a `discard` leaves nothing behind."""
        with self.translate_os_errors(), self.staged_path.open("rb+") as file:
            file.seek(0, os.SEEK_END)
            yield file
            file_size = file.seek(0, os.SEEK_END)
        if file_size - self._synced_byte_count > _SYNC_INTERVAL_BYTES and not self._sync_queue.is_busy:
            self._sync_queue.submit(self._sync_to_disk)
            self._synced_byte_count = file_size

    def sync(self) -> None:
        """Sync the file to disk. A large file is synced in the background as it grows, so the final sync is short."""
        self._sync_queue.wait()
        self._sync_to_disk()

    def _sync_to_disk(self) -> None:
        with self.translate_os_errors(), self.staged_path.open("rb+") as file:
            os.fsync(file.fileno())

    @contextmanager
    def take_previous_content(self) -> Iterator[BinaryIO]:
        """Truncate the staged file, and yield its previous content for reading."""
        self._sync_queue.wait()
        with self.translate_os_errors():
            previous_path = self.staged_path.replace(self.staged_path.with_name(f"{self.staged_path.name}.draft"))
            self.staged_path.touch()
            shutil.copymode(previous_path, self.staged_path)
            with previous_path.open("rb") as file:
                yield file
            previous_path.unlink()

    @contextmanager
    def translate_os_errors(self) -> Iterator[None]:
        """Convert an `OSError` to an `InputOutputError` that names this output."""
        try:
            yield
        except OSError as error:
            may_be_locked = isinstance(error, PermissionError) and sys.platform == "win32"
            hint = " Close any program that has it open." if may_be_locked else ""
            cause = error.strerror or error
            raise InputOutputError(f"Cannot write `{self.path}`: {cause}.{hint}", self.span) from None

    def check_destination(self) -> None:
        if not self.path.exists() or self.if_exists == "unique_suffix":
            return
        if not self.path.is_file():
            raise InputOutputError(f"Cannot write `{self.path}`: it is not a regular file.", self.span)
        if self.if_exists == "error":
            message = f"`{self.path}` already exists, and `if_exists` is `error`. Run with `--force` to replace it."
            raise InputOutputError(message, self.span)

    def prepend_existing_lines(self) -> None:
        with (
            self.take_previous_content() as new_content_file,
            self.path.open("rb") as existing_file,
            self.staged_path.open("rb+") as file,
        ):
            shutil.copyfileobj(existing_file, file)
            file.seek(max(file.tell() - 1, 0))
            if file.read(1) not in (b"", b"\n") and self.path.suffix.lower() != GZIP_SUFFIX:
                file.write(b"\n")
            shutil.copyfileobj(new_content_file, file)
        self.sync()

    def get_numbered_path(self, number: int) -> Path:
        return self.path.with_stem(f"{self.path.stem}-{number:0{self.suffix_digit_count}}")


class DescriptorOutput(StagedFile):
    """An inherited descriptor, such as standard output, that gets each write at once. It has no staged file."""

    @contextmanager
    def open_for_append(self) -> Iterator[BinaryIO]:
        yield (buffer := io.BytesIO())
        with self.translate_os_errors(), open_stream(self.path) as stream:
            stream.write(buffer.getvalue())
