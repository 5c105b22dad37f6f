"""Finds the arrays of records in a JSON file and the values outside them, for `clinker init --from`."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import msgspec

from clinker_engine.runtime.formats.file_structure import (
    FileStructure,
    ReadOptions,
    ValuePath,
    covers_half,
    is_within,
    select_header_sections,
    select_largest_paths,
)

_MAX_PATH_DEPTH = 8
_MIN_KEYED_RECORD_COUNT = 3
_MAX_FLATTENED_RECORD_COUNT = 20
_MEMBER_KEY_PATTERN = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_NON_EMPTY_ARRAY_PATTERN = re.compile(r"\[\s*[^\s\]]")
_CONTINUED_OBJECT_PATTERN = re.compile(r"[{\[,]\s*?[\r\n]")
_SAME_LINE_TEXT_PATTERN = re.compile(r"[ \t]*\S")
_INVALID_VALUE = object()


class _JsonMember(NamedTuple):
    path: ValuePath
    offsets: range
    value: object


def detect_json_structure(text: str, *, exceeds_head: bool) -> FileStructure:
    """Each top-level object is a record, unless there is only one and its arrays are most of it."""
    if not text.startswith("{"):
        return FileStructure([{}])
    root_object, object_end = _decode_value(text, 0)
    is_ndjson = not (
        "\n" in text[:object_end].rstrip()
        or _SAME_LINE_TEXT_PATTERN.match(text, object_end)
        or _CONTINUED_OBJECT_PATTERN.search(text)
    )
    object_options: ReadOptions = {"format": "ndjson" if is_ndjson else "document"}
    if text[object_end:].strip():
        return FileStructure([object_options])
    members = list(_iter_members(text, 0, ()))
    id_count_by_path = dict(_iter_keyed_objects(root_object, ()))
    keyed_object_paths = list(id_count_by_path)
    has_many_ids = max(id_count_by_path.values(), default=0) > _MAX_FLATTENED_RECORD_COUNT
    array_size_by_path = {
        path: len(offsets)
        for path, offsets, _ in members
        # `record_path` cannot spell an empty key or a key with a dot.
        if _NON_EMPTY_ARRAY_PATTERN.match(text, offsets.start) and all(key and "." not in key for key in path)
    }
    if not covers_half(array_size_by_path, len(text)):
        return FileStructure([object_options], keyed_object_paths=keyed_object_paths, has_many_ids=has_many_ids)
    record_paths = select_largest_paths(array_size_by_path)
    type_by_path = {
        path: None if is_within(path, keyed_object_paths) else _get_field_type(value)
        for path, _, value in members
        if path not in record_paths and value != []
    }
    return FileStructure(
        [{"record_path": ".".join(path)} for path in record_paths],
        *select_header_sections(type_by_path, record_paths, exceeds_head=exceeds_head),
        exceeds_head,
        keyed_object_paths,
        has_many_ids,
    )


def _decode_value(text: str, start: int) -> tuple[object, int]:
    """The value and its end. A value that is invalid, or that continues past the head, ends with `text`."""
    try:
        return json.JSONDecoder(parse_float=Decimal).raw_decode(text, start)
    except ValueError, ArithmeticError, RecursionError:
        return _INVALID_VALUE, len(text)


def _iter_members(text: str, offset: int, object_path: ValuePath) -> Iterator[_JsonMember]:
    """The arrays and the scalars that keys alone reach from the object at `offset`."""
    while member_match := _MEMBER_KEY_PATTERN.match(text, offset):
        key, start = member_match[1], member_match.end()
        with suppress(ValueError):
            key = json.loads(key)
        value, offset = _decode_value(text, start)
        if text.startswith("{", start) and len(object_path) + 1 < _MAX_PATH_DEPTH:
            yield from _iter_members(text, start, (*object_path, key))
        else:
            yield _JsonMember((*object_path, key), range(start, offset), value)


def _iter_keyed_objects(value: object, path: ValuePath) -> Iterator[tuple[ValuePath, int]]:
    """The path and the size of each outermost object whose members are objects that are numerous or alike."""
    if not isinstance(value, dict) or len(path) >= _MAX_PATH_DEPTH:
        return
    key_sets = [set(member) for member in value.values() if isinstance(member, dict) and member]
    if len(value) == len(key_sets) >= _MIN_KEYED_RECORD_COUNT and (
        len(value) > _MAX_FLATTENED_RECORD_COUNT or 2 * len(set.intersection(*key_sets)) >= len(set.union(*key_sets))
    ):
        yield path, len(value)
    else:
        for key, member in value.items():
            yield from _iter_keyed_objects(member, (*path, key))


def convert_objects_to_arrays(json_bytes: bytes, object_paths: Sequence[ValuePath]) -> bytes:
    """Each member of the objects at `object_paths` becomes `{"key": ..., "value": ...}`. Values keep their text."""
    members = msgspec.json.decode(json_bytes, type=dict[str, msgspec.Raw])
    if () in object_paths:
        items = (msgspec.json.encode({"key": key, "value": value}) for key, value in members.items())
        return b"[\n%b\n]" % b",\n".join(items)
    for key in {path[0] for path in object_paths}:
        member_paths = [path[1:] for path in object_paths if path[0] == key]
        members[key] = msgspec.Raw(convert_objects_to_arrays(bytes(members[key]), member_paths))
    return msgspec.json.encode(members)


def _get_field_type(value: object) -> str | None:
    """The type of a section's field that preserves `value`."""
    match value:
        case bool():
            return "bool"
        case int() if value.bit_length() < 64:
            return "int"
        case Decimal() if Decimal(str(float(value))) == value:
            return "float"
        case str() | None:
            return "string"
    return None
