"""Field name syntax: `user.name`, `/user/name` (JSON Pointer) or `$.user.name`, with `tags[0]` for an array item."""

import re

from clinker_engine.base.json_values import parse_json_pointer

_MIN_NAME_LENGTH_FOR_SWAP = 4
_MIN_NAME_LENGTH_FOR_OMISSION = 5
"""A shorter name with one letter more or less is often another word."""
RAW_FIELD = "_raw"
"""The field that holds a line of text."""

_ARRAY_INDEX_PATTERN = re.compile(r"\[([0-9]+)\]")


def split_field_name(name: str) -> list[str]:
    """The keys on the path to a field."""
    if name.startswith("/"):
        return parse_json_pointer(name)
    return _ARRAY_INDEX_PATTERN.sub(r".\1", name.removeprefix("$.")).split(".")


def normalize_field_name(name: str) -> str:
    """The canonical, dotted name of a field, which is also its key after `flatten`."""
    return name if name.isidentifier() else ".".join(split_field_name(name))


def is_overlapping(name: str, other_name: str) -> bool:
    """Whether two dotted names are equal, or one is a descendant of the other."""
    return name == other_name or name.startswith(other_name + ".") or other_name.startswith(name + ".")


def is_typo(name: str, known_name: str) -> bool:
    """Whether one letter is missing or extra, or two are swapped. The first and last often mark another field."""
    if abs(len(name) - len(known_name)) > 1 or len(known_name) < _MIN_NAME_LENGTH_FOR_SWAP or name == known_name:
        return False
    character_pairs = zip(name, known_name, strict=False)
    mismatch_index = next((index for index, (left, right) in enumerate(character_pairs) if left != right), 0)
    shorter_suffix, longer_suffix = sorted((name[mismatch_index:], known_name[mismatch_index:]), key=len)
    is_swap = shorter_suffix == longer_suffix[1::-1] + longer_suffix[2:]
    is_omission = len(known_name) >= _MIN_NAME_LENGTH_FOR_OMISSION and shorter_suffix == longer_suffix[1:]
    return mismatch_index > 0 and longer_suffix[0].isalpha() and (is_swap or is_omission)
