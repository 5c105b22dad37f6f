"""Outputs that cannot be replaced by a rename: standard streams, pipes and devices."""

import os
import re
import shutil
from pathlib import Path
from typing import BinaryIO

_DESCRIPTOR_PATH_PATTERN = re.compile(r"/(?:dev|proc/self)/fd/([0-9]+)")
_DESCRIPTOR_BY_PATH = {"/dev/stdout": 1, "/dev/stderr": 2}


def is_stream(path: Path) -> bool:
    return get_inherited_descriptor(path) is not None or path.is_fifo() or path.is_char_device()


def copy_to_stream(source: Path, stream_path: Path) -> None:
    with source.open("rb") as file, open_stream(stream_path) as stream:
        shutil.copyfileobj(file, stream)


def open_stream(path: Path) -> BinaryIO:
    """An inherited descriptor is written directly, which preserves the position and append mode of a redirection."""
    descriptor = get_inherited_descriptor(path)
    return open(path if descriptor is None else os.dup(descriptor), "wb")


def get_inherited_descriptor(path: Path) -> int | None:
    match = _DESCRIPTOR_PATH_PATTERN.fullmatch(path.as_posix())
    return int(match[1]) if match else _DESCRIPTOR_BY_PATH.get(path.as_posix())
