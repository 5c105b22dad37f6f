"""The changes that an action made to the events of a trace."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clinker_engine.jobs.effects import get_json_type
from clinker_engine.runtime.jobs.events import Event, JsonValue

CHANGE_KINDS = ("added", "changed", "retyped", "removed")


class FieldChange(NamedTuple):
    """`kind` is one of `CHANGE_KINDS`. `old_value` or `new_value` is None if the field is absent there."""

    kind: str
    field_name: str
    old_value: JsonValue
    new_value: JsonValue


class TraceEntry(NamedTuple):
    """One input event of an action, and its output events."""

    location: str
    record_number: int
    """The number of the input record that the event comes from."""
    input_event: Event
    output_events: list[Event]
    error_message: str | None = None
    is_dead_letter: bool = False

    def get_changes(self) -> Iterator[FieldChange]:
        for event in self.output_events:
            yield from diff_events(self.input_event, event)


def diff_events(old_event: Event, new_event: Event, name_prefix: str = "") -> Iterator[FieldChange]:
    for name, new_value in new_event.items():
        old_value = old_event.get(name)
        if name not in old_event:
            yield FieldChange("added", name_prefix + name, None, new_value)
        elif get_json_type(old_value) != get_json_type(new_value):
            yield FieldChange("retyped", name_prefix + name, old_value, new_value)
        elif isinstance(old_value, dict):
            yield from diff_events(old_value, new_value, f"{name_prefix}{name}.")
        elif old_value != new_value:
            yield FieldChange("changed", name_prefix + name, old_value, new_value)
    yield from (
        FieldChange("removed", name_prefix + name, old_value, None)
        for name, old_value in old_event.items()
        if name not in new_event
    )


def summarize_changes(trace_entries: Iterable[TraceEntry]) -> list[tuple[FieldChange, int]]:
    """The first change for each kind and field, with the number of events that had such a change."""
    changes_by_key: dict[tuple[str, str], list[FieldChange]] = {}
    for entry in trace_entries:
        for change in entry.get_changes():
            changes_by_key.setdefault((change.kind, change.field_name), []).append(change)
    return sorted(
        ((changes[0], len(changes)) for changes in changes_by_key.values()),
        key=lambda pair: CHANGE_KINDS.index(pair[0].kind),
    )
