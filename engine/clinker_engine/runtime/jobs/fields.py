"""Reads and writes a named field of an event."""

from clinker_engine.base.environment import SECRET_MASK
from clinker_engine.jobs.effects import get_json_type
from clinker_engine.jobs.field_names import normalize_field_name, split_field_name
from clinker_engine.jobs.secret_fields import SecretFields
from clinker_engine.runtime.jobs.events import Event, EventError, JsonValue

MISSING_FIELD: JsonValue = sentinel("MISSING")


class FieldAccessor:
    """`a.b` is the key `a.b` if the event has one, as it does after `flatten`, and otherwise `b` inside `a`."""

    __slots__ = ("_last_key", "_parent_keys", "name")

    def __init__(self, name: str) -> None:
        self.name = str(normalize_field_name(name))
        *self._parent_keys, self._last_key = split_field_name(str(name))

    def get(self, event: Event) -> JsonValue:
        value = event.get(self.name, MISSING_FIELD)
        return (
            _get_child(self._get_parent(event), self._last_key)
            if value is MISSING_FIELD and self._parent_keys
            else value
        )

    def get_required(self, event: Event) -> JsonValue:
        value = self.get(event)
        if value is MISSING_FIELD or value is None:
            raise EventError(f"`{self.name}` is {'null' if value is None else 'missing'}.")
        return value

    def get_text(self, event: Event) -> str:
        value = event.get(self.name)
        if type(value) is not str and type(value := self.get_required(event)) is not str:
            raise EventError(f"`{self.name}` is of type {get_json_type(value)}, not text.")
        return value

    def set(self, event: Event, value: JsonValue) -> None:
        if not self._parent_keys or self.name in event:
            event[self.name] = value
            return
        parent: JsonValue = event
        for key in self._parent_keys:
            parent = parent.setdefault(key, {}) if type(parent) is dict else _get_child(parent, key)
        if type(parent) is dict:
            parent[self._last_key] = value
        elif _get_child(parent, self._last_key) is not MISSING_FIELD:
            parent[int(self._last_key)] = value
        else:
            event[self.name] = value  # An ancestor is not an object, and must not be overwritten.

    def copy(self, source_event: Event, target_event: Event) -> None:
        """The field must exist in `source_event`. An array item keeps its index, with null for each absent item."""
        keys = [self.name] if self.name in source_event else [*self._parent_keys, self._last_key]
        _copy_path(source_event, target_event, keys)

    def pop(self, event: Event) -> JsonValue:
        value = event.pop(self.name, MISSING_FIELD)
        if value is MISSING_FIELD and self._parent_keys:
            parent = self._get_parent(event)
            if (value := _get_child(parent, self._last_key)) is not MISSING_FIELD:
                del parent[self._last_key if type(parent) is dict else int(self._last_key)]
        return value

    def _get_parent(self, event: Event) -> JsonValue:
        parent = event
        for key in self._parent_keys:
            parent = _get_child(parent, key)
        return parent


def _get_child(parent: JsonValue, key: str) -> JsonValue:
    if type(parent) is dict:
        return parent.get(key, MISSING_FIELD)
    return parent[int(key)] if type(parent) is list and key.isdecimal() and int(key) < len(parent) else MISSING_FIELD


def _copy_path(source: JsonValue, target: JsonValue, keys: list[str]) -> JsonValue:
    """Returns `target` with the value that `source` has at `keys`. If `target` is None, it is created."""
    if not keys:
        return source
    if type(source) is dict:
        key, target = keys[0], {} if target is None else target
        target[key] = _copy_path(source[key], target.get(key), keys[1:])
    else:
        index, target = int(keys[0]), [] if target is None else target
        target += [None] * (index + 1 - len(target))
        target[index] = _copy_path(source[index], target[index], keys[1:])
    return target


def deep_copy(value: JsonValue) -> JsonValue:
    """Needed because actions mutate events in place."""
    if type(value) is dict:
        return {key: deep_copy(child) for key, child in value.items()}
    return [deep_copy(item) for item in value] if type(value) is list else value


def mask_secret_fields(event: Event, secret_fields: SecretFields) -> JsonValue:
    """A copy of `event` with `***` for each secret field, or `***` alone if their names are not known."""
    if secret_fields.includes_all_fields:
        return SECRET_MASK
    return _mask_object(event, "", secret_fields)


def _mask_object(value: JsonValue, name_prefix: str, secret_fields: SecretFields) -> JsonValue:
    masked_object = {}
    for key, child in value.items():
        if not secret_fields.overlaps_field(name := name_prefix + key):
            masked_object[key] = deep_copy(child)
        elif type(child) is dict and name not in secret_fields.names:
            masked_object[key] = _mask_object(child, f"{name}.", secret_fields)
        else:
            masked_object[key] = SECRET_MASK
    return masked_object
