"""Random access to the bytes of an input: a file, a gzip file, or bytes in memory."""

import gzip
import os
import zlib
from pathlib import Path
from threading import Lock
from typing import BinaryIO, Protocol

from clinker_engine.pipeline.endpoints.file_types import is_gzip_path

_HEAD_OR_TAIL_BYTES = 4096
_LOOKBEHIND_BYTES = 1024**2


class ByteSourceError(Exception):
    """The message is a complete sentence, without the name of the input."""


class ByteSource(Protocol):
    has_slow_backward_reads: bool
    """Whether a read before the previous one may be slow."""

    def read(self, start: int, size: int) -> bytes:
        """Returns fewer than `size` bytes only at the end. It is thread-safe, and still works after `close`."""

    def get_on_disk_offset(self, offset: int) -> int:
        """About how many bytes on disk precede the offset `offset`, which has been read."""

    def close(self) -> None:
        """Releases the input. Raises `ByteSourceError` if it was rewritten while it was read."""


def create_byte_source(path: Path) -> ByteSource:
    """The file is opened by the first read."""
    return GzipByteSource(path) if is_gzip_path(path.name) else FileByteSource(path)


class MemoryByteSource:
    has_slow_backward_reads = False

    def __init__(self, data: bytes) -> None:
        self._data = data

    def read(self, start: int, size: int) -> bytes:
        return self._data[start : start + size]

    def get_on_disk_offset(self, offset: int) -> int:
        return offset

    def close(self) -> None:
        pass


class FileByteSource:
    """Reads the version of the file that was first opened, up to the size that it had then."""

    has_slow_backward_reads = False

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = Lock()
        self._file: BinaryIO | None = None
        self._initial_stat: os.stat_result | None = None
        self._initial_head_and_tail = b""
        """The first and last bytes of that version, which tell an append from a rewrite."""

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            try:
                if self._initial_stat is None:
                    self._file = self._path.open("rb", buffering=0)
                    self._initial_stat = os.fstat(self._file.fileno())
                    self._initial_head_and_tail = self._read_head_and_tail(self._file)
                if self._file:
                    return self._read_within_initial_size(self._file, start, size)
                with self._path.open("rb", buffering=0) as file:  # Line numbers are looked up after the file is closed.
                    self._check_not_rewritten(file)
                    return self._read_within_initial_size(file, start, size)
            except OSError as error:
                raise ByteSourceError(f"The file cannot be read: {error.strerror}.") from None

    def get_on_disk_offset(self, offset: int) -> int:
        return offset

    def close(self) -> None:
        with self._lock:
            if file := self._file:
                self._file = None
                with file:
                    self._check_not_rewritten(file)

    def _read_within_initial_size(self, file: BinaryIO, start: int, size: int) -> bytes:
        assert self._initial_stat
        size = max(min(size, self._initial_stat.st_size - start), 0)
        file.seek(start)
        if len(data := file.read(size)) < size:
            raise ByteSourceError("The file shrank while it was read. Run again when it is complete.")
        return data

    def _read_head_and_tail(self, file: BinaryIO) -> bytes:
        assert self._initial_stat
        sample_offsets = (0, max(self._initial_stat.st_size - _HEAD_OR_TAIL_BYTES, 0))
        return b"".join(self._read_within_initial_size(file, start, _HEAD_OR_TAIL_BYTES) for start in sample_offsets)

    def _check_not_rewritten(self, file: BinaryIO) -> None:
        assert self._initial_stat
        current_stat = os.fstat(file.fileno())
        is_unchanged = (
            os.path.samestat(current_stat, self._initial_stat)
            and current_stat.st_mtime_ns == self._initial_stat.st_mtime_ns
        )
        if not is_unchanged and self._read_head_and_tail(file) != self._initial_head_and_tail:
            raise ByteSourceError("The file was rewritten while it was read. Run again when it is complete.")


class GzipByteSource:
    """Decompresses as it is read. A read before the retained bytes restarts from the beginning of the file."""

    has_slow_backward_reads = True

    def __init__(self, path: Path) -> None:
        self._compressed_source = FileByteSource(path)
        self._lock = Lock()
        self._restart_decompression()

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            if start < self._buffer_start:
                self._restart_decompression()
            try:
                self._fill_buffer(start, start + size)
            except (gzip.BadGzipFile, zlib.error, EOFError) as error:
                self._restart_decompression()
                raise ByteSourceError(f"The file's name ends in `.gz`, but it is not valid gzip: {error}.") from None
            return bytes(memoryview(self._buffer)[start - self._buffer_start : start + size - self._buffer_start])

    def get_on_disk_offset(self, offset: int) -> int:
        return self._compressed_stream.offset

    def close(self) -> None:
        with self._lock:
            self._restart_decompression()
        self._compressed_source.close()

    def _restart_decompression(self) -> None:
        self._compressed_stream = _ByteSourceStream(self._compressed_source)
        self._decompressed_stream = gzip.GzipFile(fileobj=self._compressed_stream, mode="rb")
        self._buffer = bytearray()
        self._buffer_start = 0

    def _fill_buffer(self, start: int, end: int) -> None:
        while (missing_byte_count := end - self._buffer_start - len(self._buffer)) > 0:
            if not (data := self._decompressed_stream.read(min(missing_byte_count, _LOOKBEHIND_BYTES))):
                return
            self._buffer += data
            discarded_byte_count = min(max(start - _LOOKBEHIND_BYTES - self._buffer_start, 0), len(self._buffer))
            del self._buffer[:discarded_byte_count]
            self._buffer_start += discarded_byte_count


class _ByteSourceStream:
    """A `ByteSource` as the sequential stream that `gzip` reads."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self.offset = 0

    def read(self, size: int, /) -> bytes:
        data = self._source.read(self.offset, size)
        self.offset += len(data)
        return data

    def seek(self, offset: int, /) -> int:
        self.offset = offset
        return offset
