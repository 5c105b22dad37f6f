"""Selects the fields of an event that Lua code can access, and writes its changes back."""

from clinker_engine.jobs.lua.code import LuaCode, is_built_in
from clinker_engine.runtime.jobs.events import Event, JsonValue
from clinker_engine.runtime.jobs.lua.values import LUA_NIL, apply_changes


class LuaFieldSelector:
    """Copying all fields to Lua would dominate the run time. A flat key such as `user.name` is nested for Lua."""

    def __init__(self, code: LuaCode, has_script_files: bool) -> None:
        field_paths = [[token.text for token in name.path_tokens] for name in code.free_names if not is_built_in(name)]
        self._top_level_names = {path[0] for path in field_paths}
        self._path_by_dotted_name = {".".join(path): path for path in field_paths if len(path) > 1}
        self._needs_all_fields = has_script_files or code.reads_whole_event

    def select_fields(self, event: Event) -> Event:
        fields = (
            dict(event)
            if self._needs_all_fields
            else {name: event[name] for name in self._top_level_names if name in event}
        )
        for flat_key in self._find_flat_keys(event) if self._path_by_dotted_name else ():
            *parent_keys, last_key = self._path_by_dotted_name[flat_key]
            parent = fields
            for name in parent_keys:
                parent[name] = parent = dict(parent[name]) if type(parent.get(name)) is dict else {}
            parent[last_key] = event[flat_key]
        return fields

    def write_changes(self, event: Event, fields_before: Event, fields_after: Event) -> None:
        """`fields_before` is the result of `select_fields(event)`, which Lua turned into `fields_after`."""
        flat_fields_before: Event = {}
        flat_fields_after: Event = {}
        for flat_key in self._find_flat_keys(event):
            root_key, *child_keys = self._path_by_dotted_name[flat_key]
            for fields, flat_fields in ((fields_before, flat_fields_before), (fields_after, flat_fields_after)):
                if (value := _pop_nested_value(fields.get(root_key), child_keys)) is not LUA_NIL:
                    flat_fields[flat_key] = value
                if root_key not in event and fields.get(root_key) == {}:
                    del fields[root_key]
        apply_changes(event, fields_before, fields_after)
        apply_changes(event, flat_fields_before, flat_fields_after)

    def _find_flat_keys(self, event: Event) -> list[str]:
        return [name for name, path in self._path_by_dotted_name.items() if name in event and _is_unused(event, path)]


def _is_unused(parent: JsonValue, path: list[str]) -> bool:
    """Whether a value can be put at `path` without replacing another."""
    return bool(path) and type(parent) is dict and (path[0] not in parent or _is_unused(parent[path[0]], path[1:]))


def _pop_nested_value(parent: JsonValue, path: list[str]) -> JsonValue:
    """Also removes the objects inside `parent` that become empty. Returns `LUA_NIL` if there is no value."""
    if type(parent) is not dict or path[0] not in parent:
        return LUA_NIL
    if len(path) == 1:
        return parent.pop(path[0])
    value = _pop_nested_value(parent[path[0]], path[1:])
    if parent[path[0]] == {}:
        del parent[path[0]]
    return value
