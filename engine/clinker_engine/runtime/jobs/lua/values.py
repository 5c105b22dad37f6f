"""Converts JSON values to Lua and back."""

import math

from lupa import lua53

from clinker_engine.base.limits import MAX_EXACT_FLOAT_INTEGER, MAX_RECORD_BYTES
from clinker_engine.runtime.jobs.events import Event, EventError, JsonValue, VerbatimFloat

MAX_DEPTH = 64
LUA_NIL: JsonValue = sentinel("NIL")
INVALID_UTF8_MESSAGE = (
    "Lua returned a string that is not UTF-8. `string.sub` counts bytes; use `utf8.offset` to find a character."
)

_SCALAR_CLASSES = (str, int, float, bool)
_ESTIMATED_VALUE_BYTES = 32


class LuaValueConverter:
    def __init__(self, runtime: JsonValue, sandbox_api: JsonValue) -> None:
        self._runtime = runtime
        self._null = sandbox_api.NULL
        self._mark_array = sandbox_api.mark_array
        self._get_table_marker = sandbox_api.get_table_marker

    def to_lua(self, value: JsonValue) -> JsonValue:
        if type(value) is dict:
            return self._runtime.table_from(
                {key: child if type(child) in _SCALAR_CLASSES else self.to_lua(child) for key, child in value.items()}
            )
        if type(value) is list:
            return self._mark_array(self._runtime.table_from([self.to_lua(item) for item in value]))
        return self._null if value is None else float(value) if type(value) is VerbatimFloat else value

    def from_lua(self, value: JsonValue) -> JsonValue:
        """None for null, and `LUA_NIL` for nil."""
        return self._from_lua(value, [MAX_RECORD_BYTES])

    def is_truthy(self, value: JsonValue) -> bool:
        """Lua's truthiness, except that null is false too."""
        if value is None or type(value) in _SCALAR_CLASSES:
            return value is not None and value is not False
        return bool(self._get_table_marker(value) != "null")

    def _from_lua(self, value: JsonValue, remaining_bytes: list[int], depth: int = 0) -> JsonValue:
        """`remaining_bytes` is a one-element budget, because a small table with shared references can expand to a huge
        value.
        """
        remaining_bytes[0] -= len(value) if type(value) is str else _ESTIMATED_VALUE_BYTES
        if remaining_bytes[0] < 0 or depth > MAX_DEPTH:
            raise EventError("Lua returned a value that is too large, or that contains itself.")
        if type(value) is float:
            if not math.isfinite(value):
                raise EventError(f"Lua returned `{value}`, which JSON cannot represent.")
            return int(value) if value.is_integer() and abs(value) <= MAX_EXACT_FLOAT_INTEGER else value
        if value is None or type(value) in _SCALAR_CLASSES:
            return LUA_NIL if value is None else value
        if lua53.lua_type(value) != "table":
            raise EventError("Lua returned a function, which JSON cannot represent.")
        if (table_marker := self._get_table_marker(value)) == "null":
            return None
        try:
            entries = {key: self._from_lua(child, remaining_bytes, depth + 1) for key, child in value.items()}
        except UnicodeDecodeError:
            raise EventError(INVALID_UTF8_MESSAGE) from None
        array_indexes = range(1, len(entries) + 1)
        if (entries or table_marker) and all(array_index in entries for array_index in array_indexes):
            return [entries[array_index] for array_index in array_indexes]
        return {str(key): entries[key] for key in sorted(entries, key=str)}


def apply_changes(event: Event, fields_before: Event, fields_after: Event) -> None:
    """Applies to `event` the changes that Lua made, which turned `fields_before` into `fields_after`."""
    for name in fields_before.keys() - fields_after.keys():
        event.pop(name, None)
    for name, value in fields_after.items():
        old_value = fields_before.get(name, LUA_NIL)
        if (merged_value := _reuse_unchanged_parts(old_value, value)) is not old_value:
            event[name] = merged_value


def _reuse_unchanged_parts(old_value: JsonValue, new_value: JsonValue) -> JsonValue:
    """Returns `old_value` itself where Lua changed nothing, to preserve key order and big integers."""
    if type(old_value) is dict and type(new_value) is dict:
        merged_fields = {
            key: _reuse_unchanged_parts(old_value.get(key, LUA_NIL), new_value[key])
            for key in (*old_value, *new_value)
            if key in new_value
        }
        is_same = len(merged_fields) == len(old_value) and all(
            old_value.get(key, LUA_NIL) is merged_fields[key] for key in merged_fields
        )
        return old_value if is_same else merged_fields
    if type(old_value) is list and type(new_value) is list and len(old_value) == len(new_value):
        merged_items = list(map(_reuse_unchanged_parts, old_value, new_value, strict=True))
        return (
            old_value
            if all(old_item is new_item for old_item, new_item in zip(old_value, merged_items, strict=True))
            else merged_items
        )
    if type(old_value) is int and type(new_value) is float:
        return old_value if float(old_value) == new_value else new_value
    return old_value if old_value == new_value and (type(old_value) is bool) == (type(new_value) is bool) else new_value
