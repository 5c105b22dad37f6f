"""The rules for file names on each platform's default file system."""

import ntpath
import sys
import unicodedata
from pathlib import Path

PLATFORM = sys.platform
_WINDOWS_RESERVED_CHARACTERS = frozenset('<>:"|?*') | frozenset(map(chr, range(0x20)))


def get_path_comparison_key(path: Path | str) -> str:
    """A key that is equal for resolved paths to the same file."""
    text = unicodedata.normalize("NFD", str(path)) if PLATFORM == "darwin" else str(path)
    return text.lower() if PLATFORM in ("win32", "darwin") else text


def describe_path_conflict(first_path: Path, second_path: Path) -> str:
    """The message for two outputs whose paths have the same key."""
    if first_path == second_path:
        return f"Two outputs of this run would both be written to `{first_path}`."
    cause = "letter case" if str(first_path).lower() == str(second_path).lower() else "Unicode normalization"
    return (
        f"The outputs `{first_path}` and `{second_path}` differ only in {cause}, so they are one file on this system. "
        "Give them distinct names, or convert the value in the path to one form."
    )


def describe_reserved_name(path: Path) -> str | None:
    """The message if this platform cannot create `path`. On Windows, a colon would name a stream of another file."""
    path_components = path.relative_to(path.anchor).parts if PLATFORM == "win32" else ()
    for name in path_components:
        if character := next((character for character in name if character in _WINDOWS_RESERVED_CHARACTERS), None):
            return f"Windows does not allow {character!r} in a name such as `{name}`."
        if ntpath.isreserved(name):
            if name.endswith((".", " ")):
                return f"Windows does not allow a dot or a space at the end of a name such as `{name}`."
            return f"Windows reserves the name `{name}` for a device."
    return None
