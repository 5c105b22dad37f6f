"""Interprocess file locks that are released when their holder exits or is killed, and leave no file behind."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RETRY_INTERVAL_SECONDS = 0.01

if sys.platform == "win32":
    import msvcrt

    def _acquire_lock(descriptor: int) -> None:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise BlockingIOError from None

    def _release_lock(descriptor: int, path: Path) -> None:
        os.close(descriptor)
        with suppress(OSError):  # Windows keeps a file that the next holder has already opened.
            path.unlink()

else:
    import fcntl

    def _acquire_lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release_lock(descriptor: int, path: Path) -> None:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)


@contextmanager
def hold_lock(path: Path, *, blocking: bool = True) -> Iterator[None]:
    """Hold the lock file at `path`. Unless `blocking`, raise `BlockingIOError` if another process holds it."""
    while (descriptor := _try_open_and_lock(path)) is None:
        if not blocking:
            raise BlockingIOError
        time.sleep(_RETRY_INTERVAL_SECONDS)
    try:
        yield
    finally:
        _release_lock(descriptor, path)


def _try_open_and_lock(path: Path) -> int | None:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
    is_acquired = False
    try:
        with suppress(BlockingIOError, FileNotFoundError):
            _acquire_lock(descriptor)
            # The previous holder may have removed the file between `open` and the lock.
            is_acquired = os.path.samestat(os.fstat(descriptor), path.stat())
    finally:
        if not is_acquired:
            os.close(descriptor)
    return descriptor if is_acquired else None
