"""Tracks the fields of an event through the chain of actions."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from clinker_engine.base.diagnostics import Diagnostic, Fix, Note
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER
from clinker_engine.base.span import Edit, Span
from clinker_engine.jobs.effects import (
    ALL_FIELDS_WILDCARD,
    ANY_TYPE,
    FieldEffect,
    FlattenEffect,
    KeepOnlyEffect,
    MoveEffect,
    ReadEffect,
    RemoveEffect,
    RequireEffect,
    RetypeEffect,
    UnknownFieldsEffect,
    WriteEffect,
)
from clinker_engine.jobs.field_names import is_overlapping, is_typo
from clinker_engine.jobs.rules import LIKELY_FIELD_TYPO, MISSING_FIELD, STRING_COMPARED_WITH_NUMBER


class KnownField(NamedTuple):
    """`origin_span` is where the field is written or, for a field from the data, where it is first read."""

    type: str
    origin_span: Span
    is_always_present: bool


class FieldRemoval(NamedTuple):
    span: Span
    renamed_to: str | None = None


class EventFields:
    """The fields at one point of a job, by dotted name. With `has_unknown_fields`, events may have others too."""

    def __init__(self, *, has_unknown_fields: bool, lua_global_names: Container[str] = ()) -> None:
        """`lua_global_names` are defined by loaded files. Lua reads them with the same syntax as fields."""
        self._lua_global_names = lua_global_names
        self.field_by_name: dict[str, KnownField] = {}
        self.has_unknown_fields = has_unknown_fields
        self.diagnostics: list[Diagnostic] = []
        self._removal_by_name: dict[str, FieldRemoval] = {}
        self._removed_descendants_by_name: dict[str, set[str]] = {}
        self._descendants_by_name: dict[str, set[str]] = {}
        self._required_names: set[str] = set()
        self._written_names: set[str] = set()
        self._possibly_retyped_names: set[str] = set()
        """The fields that existed before a step whose fields depend on the data, and so may have another type."""

    def is_always_present(self, name: str) -> bool:
        return name in self._required_names or (
            name in self.field_by_name and self.field_by_name[name].is_always_present
        )

    def apply_effects(self, effects: Iterable[FieldEffect], *, is_unconditional: bool = True) -> None:
        """`is_unconditional` is false for an action that has a `condition`."""
        for effect in effects:
            match effect:
                case ReadEffect():
                    self.check_read(effect)
                    self._check_number_comparison(effect)
                case WriteEffect(name, span, field_type, is_always_written):
                    self._write_field(
                        name,
                        KnownField(
                            field_type, span, (is_always_written and is_unconditional) or self.is_always_present(name)
                        ),
                    )
                case RetypeEffect(name) if name == ALL_FIELDS_WILDCARD:
                    self.field_by_name = {
                        name: field._replace(type=ANY_TYPE) if field.type == "string" else field
                        for name, field in self.field_by_name.items()
                    }
                case RetypeEffect(name, field_type) if name in self.field_by_name:
                    self.field_by_name[name] = self.field_by_name[name]._replace(
                        type=field_type if is_unconditional else ANY_TYPE
                    )
                case MoveEffect():
                    self._move_field(effect, is_unconditional)
                case RemoveEffect(name, span):
                    self._remove_field(name, FieldRemoval(span), is_unconditional)
                case KeepOnlyEffect(names, span):
                    for name in [
                        name
                        for name in self.field_by_name
                        if not any(is_overlapping(name, retained_name) for retained_name in names)
                    ]:
                        self._remove_field(name, FieldRemoval(span), is_unconditional)
                    self.has_unknown_fields &= not is_unconditional
                case FlattenEffect():
                    self._flatten_fields(effect, is_unconditional)
                case RequireEffect(name) if is_unconditional:
                    self._required_names.add(name)
                case UnknownFieldsEffect():
                    self._allow_unknown_fields()

    def check_read(self, read: ReadEffect) -> bool:
        """Whether an event can have the field. If none can, adds a diagnostic."""
        name = read.name
        if name in self.field_by_name or self._descendants_by_name.get(name) or UNSET_VARIABLE_MARKER in name:
            return True
        if name.partition(".")[0] in self._lua_global_names:
            return True
        enclosing_name = next(
            (
                enclosing_name
                for enclosing_name in (name, *_get_ancestors(name))
                if enclosing_name in self.field_by_name or enclosing_name in self._removal_by_name
            ),
            "",
        )
        if enclosing_name in self._removal_by_name:
            self.diagnostics.append(
                _create_removal_warning(read, enclosing_name, self._removal_by_name[enclosing_name])
            )
        elif enclosing_name or self.has_unknown_fields:
            self._check_similar_names(read)
            self._add_field(name, KnownField(ANY_TYPE, read.span, False))
            return True
        elif not read.is_optional:
            message = f"No event has a field `{name}` at this point."
            known_names = self.field_by_name if read.span.text == name else ()
            self.diagnostics.append(MISSING_FIELD.diagnose_unknown_name(read.span, message, name, known_names))
        return False

    def _check_similar_names(self, read: ReadEffect) -> None:
        """The data may have any field, so only a likely typo of a field that a step writes is reported."""
        similar_names = (name for name in sorted(self._written_names) if is_typo(read.name, name))
        if read.span.text == read.name and (name := next(filter(self.field_by_name.__contains__, similar_names), None)):
            message = f"No step creates `{read.name}`."
            self.diagnostics.append(
                LIKELY_FIELD_TYPO.diagnose_unknown_name(read.span, message, read.name, (), suggestion=name)
            )

    def _check_number_comparison(self, read: ReadEffect) -> None:
        field, operator = self.field_by_name.get(read.name), read.number_comparison_operator
        if not (operator and field and field.type == "string") or read.name in self._possibly_retyped_names:
            return
        is_equality = operator in ("==", "~=")
        if is_equality and self.has_unknown_fields:  # The string may be only a default for a field of the data.
            return
        consequence = "never equals a number" if is_equality else f"fails when `{operator}` compares it with a number"
        fix = Fix(f"Change to `tonumber({read.name})`", (Edit(read.span, f"tonumber({read.name})"),))
        self.diagnostics.append(
            STRING_COMPARED_WITH_NUMBER.create_diagnostic(
                read.span,
                f"`{read.name}` is a string, so it {consequence}.",
                *[fix] if read.span.text == read.name else [],
                notes=(Note(field.origin_span, f"`{read.name}` is written here."),),
            )
        )

    def _allow_unknown_fields(self) -> None:
        self.has_unknown_fields = True
        self._possibly_retyped_names = set(self.field_by_name)
        self._removal_by_name.clear()

    def _add_field(self, name: str, field: KnownField) -> None:
        self.field_by_name[name] = field
        for ancestor in _get_ancestors(name):
            self._descendants_by_name.setdefault(ancestor, set()).add(name)

    def _write_field(self, name: str, field: KnownField) -> None:
        if UNSET_VARIABLE_MARKER in name:
            self._allow_unknown_fields()
            return
        for field_name in (name, *self._removed_descendants_by_name.pop(name, ())):
            self._removal_by_name.pop(field_name, None)
        self._written_names.add(name)
        self._possibly_retyped_names.discard(name)
        self._add_field(name, field)

    def _get_subtree(self, name: str) -> dict[str, KnownField]:
        """The field `name` and its known descendants."""
        return {
            field_name: self.field_by_name[field_name]
            for field_name in (name, *sorted(self._descendants_by_name.get(name, ())))
            if field_name in self.field_by_name
        }

    def _remove_field(self, name: str, removal: FieldRemoval, is_unconditional: bool) -> None:
        self._required_names.discard(name)
        for field_name, field in self._get_subtree(name).items():
            self._required_names.discard(field_name)
            self.field_by_name[field_name] = field._replace(is_always_present=False)
            if is_unconditional:
                del self.field_by_name[field_name]
                for ancestor in _get_ancestors(field_name):
                    self._descendants_by_name[ancestor].discard(field_name)
        if is_unconditional:
            self._removal_by_name[name] = removal
            for ancestor in _get_ancestors(name):
                self._removed_descendants_by_name.setdefault(ancestor, set()).add(name)

    def _move_field(self, move: MoveEffect, is_unconditional: bool) -> None:
        self.check_read(ReadEffect(move.name, move.span))
        moved_fields = {move.name: KnownField(ANY_TYPE, move.span, False)} | self._get_subtree(move.name)
        always_present_names = {
            source_name for source_name in moved_fields if is_unconditional and self.is_always_present(source_name)
        }
        if not move.keeps_source:
            self._remove_field(move.name, FieldRemoval(move.span, move.target_write.name), is_unconditional)
        for source_name, field in moved_fields.items():
            name = move.target_write.name + source_name.removeprefix(move.name)
            self._write_field(
                name,
                KnownField(
                    field.type,
                    move.target_write.span,
                    source_name in always_present_names or self.is_always_present(name),
                ),
            )

    def _flatten_fields(self, flatten: FlattenEffect, is_unconditional: bool) -> None:
        """Dotted names stay valid. Any other separator creates names that depend on the data."""
        self.has_unknown_fields |= flatten.separator != "."
        for name, field in list(self.field_by_name.items()):
            if flatten.flattened_names and not any(
                is_overlapping(name, selected_name) for selected_name in flatten.flattened_names
            ):
                continue
            if field.type == "object" and is_unconditional and self._descendants_by_name.get(name):
                del self.field_by_name[name]
            elif "." in name and flatten.separator != ".":
                self._write_field(
                    name.replace(".", flatten.separator),
                    field._replace(is_always_present=field.is_always_present and is_unconditional),
                )
                if is_unconditional:
                    del self.field_by_name[name]


def _get_ancestors(name: str) -> list[str]:
    """The ancestors of the field `name`, nearest first."""
    return [name[:index] for index in range(len(name) - 1, 0, -1) if name[index] == "."] if "." in name else []


def _create_removal_warning(read: ReadEffect, removed_name: str, removal: FieldRemoval) -> Diagnostic:
    if removal.renamed_to is None:
        note = Note(removal.span, f"`{removed_name}` is removed here.")
        return MISSING_FIELD.create_diagnostic(
            read.span, f"`{removed_name}` was removed by an earlier action.", notes=(note,)
        )
    new_name = removal.renamed_to + read.name.removeprefix(removed_name)
    can_fix = read.span.text == read.name and new_name.replace(".", "_").isidentifier()
    fixes = [Fix(f"Change to `{new_name}`", (Edit(read.span, new_name),))] if can_fix else []
    message = f"`{removed_name}` was renamed to `{removal.renamed_to}` by an earlier action."
    return MISSING_FIELD.create_diagnostic(
        read.span, message, *fixes, notes=(Note(removal.span, f"`{removed_name}` is renamed here."),)
    )
