"""Splits dotted column names, in which a backslash escapes a dot, a bracket or another backslash."""

import re

from clinker_engine.runtime.formats.writing.encoder import EncodeError
from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH

_NAME_TOKEN_PATTERN = re.compile(r"\\.?|\.+|[^\\.]+", re.DOTALL)
_NAME_ESCAPE_PATTERN = re.compile(r"\\([.\[\\])")


def split_dotted_name(name: str) -> list[str]:
    """Return the keys that `name` nests. A dot that would leave an empty key is text."""
    segments, tokens = [""], _NAME_TOKEN_PATTERN.findall(name)
    for index, token in enumerate(tokens):
        if token == "." and 0 < index < len(tokens) - 1:
            segments.append("")
        elif not token.startswith("\\"):
            segments[-1] += token
        elif _NAME_ESCAPE_PATTERN.fullmatch(token):
            segments[-1] += token[1]
        else:
            escaped_name = name.replace("\\", "\\\\")
            message = f"The column name `{name}` has an invalid backslash escape."
            raise EncodeError(f"{message} Rename it to `{escaped_name}`.")
    if len(segments) > MAX_NESTING_DEPTH:
        raise EncodeError(f"The column name `{name}` is nested more than {MAX_NESTING_DEPTH} levels deep.")
    return segments


def has_empty_name_segment(name: str) -> bool:
    """Whether `split_dotted_name` reads an unescaped dot in `name` as text."""
    name_without_escapes = _NAME_ESCAPE_PATTERN.sub("_", name)
    return name_without_escapes.startswith(".") or name_without_escapes.endswith(".") or ".." in name_without_escapes


def unescape_name(name: str) -> str:
    return _NAME_ESCAPE_PATTERN.sub(r"\1", name)
