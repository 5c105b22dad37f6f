"""`copy`, `rename`, `remove` and `flatten`."""

from collections.abc import Iterable
from itertools import count

from clinker_engine.jobs.actions.restructuring import CopyAction, FlattenAction, RemoveAction
from clinker_engine.runtime.jobs.events import Event, EventError, JsonValue
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor, deep_copy
from clinker_engine.runtime.jobs.handler import ActionHandler


class CopyHandler(ActionHandler[CopyAction]):
    keeps_source_field = True

    def start(self) -> None:
        field_pairs = [(FieldAccessor(source), FieldAccessor(target)) for source, target in self.action.fields]
        self._field_pairs = [(source, target) for source, target in field_pairs if source.name != target.name]
        self._overwrites = self.action.overwrite

    def handle(self, event: Event) -> None:
        existing_target = None
        for source, target in self._field_pairs:
            if not self._overwrites and target.get(event) is not MISSING_FIELD:
                existing_target = existing_target if source.get(event) is MISSING_FIELD else target
            elif (
                value := deep_copy(source.get(event)) if self.keeps_source_field else source.pop(event)
            ) is not MISSING_FIELD:
                target.set(event, value)
        if existing_target:
            raise EventError(f"`{existing_target.name}` already exists. To replace it, set `overwrite: true`.")


class RenameHandler(CopyHandler):
    keeps_source_field = False


class RemoveHandler(ActionHandler[RemoveAction]):
    def start(self) -> None:
        # Higher array indexes are removed first, so that the lower ones stay valid.
        self._fields = sorted(
            map(FieldAccessor, self.action.fields), key=lambda field: (len(field.name), field.name), reverse=True
        )
        self._warns_if_missing = self.action.warn_if_missing
        self.set_failure_disposition(has_explicit_error_handling=True)

    def handle(self, event: Event) -> None:
        missing_field = None
        for field in self._fields:
            if field.pop(event) is MISSING_FIELD:
                missing_field = field
        if missing_field and self._warns_if_missing:
            raise EventError(f"`{missing_field.name}` is missing.")


class FlattenHandler(ActionHandler[FlattenAction]):
    def start(self) -> None:
        action = self.action
        self._separator = str(action.separator)
        self._preserves_empty_by_type = {list: action.preserve_empty_arrays, dict: action.preserve_empty_objects}
        self._selected_fields = list(map(FieldAccessor, action.fields.subset))
        self._flattens_all = action.fields.all_fields and not self._selected_fields

    def handle(self, event: Event) -> None:
        flat_fields: Event = {}
        if self._flattens_all:
            self._raise_unless_distinct(self._flatten_entries("", event.items(), flat_fields) == len(flat_fields))
            event.clear()
        else:
            fields_and_values = ((field, field.get(event)) for field in self._selected_fields)
            containers_to_flatten = [
                (field, value)
                for field, value in fields_and_values
                if type(value) in self._preserves_empty_by_type and value
            ]
            named_values = [(field.name.replace(".", self._separator), value) for field, value in containers_to_flatten]
            self._raise_unless_distinct(
                self._flatten_entries("", named_values, flat_fields) == len(flat_fields)
                and flat_fields.keys().isdisjoint(event)
            )
            for field, _ in containers_to_flatten:
                field.pop(event)
        event.update(flat_fields)

    def _flatten_entries(self, name_prefix: str, entries: Iterable[tuple[str, JsonValue]], flat_fields: Event) -> int:
        """Returns the number of values written. That exceeds the growth of `flat_fields` if two names collide."""
        value_count = 0
        for key, value in entries:
            value_type = type(value)
            if (value_type is not dict and value_type is not list) or (
                not value and self._preserves_empty_by_type[value_type]
            ):
                flat_fields[name_prefix + key] = value
                value_count += 1
            else:
                children = value.items() if value_type is dict else zip(map(str, count()), value, strict=False)
                value_count += self._flatten_entries(f"{name_prefix}{key}{self._separator}", children, flat_fields)
        return value_count

    def _raise_unless_distinct(self, has_distinct_names: bool) -> None:
        if not has_distinct_names:
            raise EventError("Two fields would get the same name. Choose another `separator`.")
