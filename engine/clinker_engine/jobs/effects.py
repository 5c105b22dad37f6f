"""The statically known effects of a job's step on the fields of an event."""

from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.shapes import SpannedString

ANY_TYPE = "any"
ALL_FIELDS_WILDCARD = "*"


class ReadEffect(NamedTuple):
    """`is_optional` is true if the read has a fallback, or only tests whether the field exists."""

    name: str
    span: Span
    is_optional: bool = False
    number_comparison_operator: str | None = None
    """The Lua operator, such as `>=`, if the field is directly compared with a number."""


class WriteEffect(NamedTuple):
    """`is_always_present` is true if every event has the field afterwards."""

    name: str
    span: Span
    type: str = ANY_TYPE
    is_always_present: bool = False


class RetypeEffect(NamedTuple):
    """`name` may be `ALL_FIELDS_WILDCARD`."""

    name: str
    type: str


class MoveEffect(NamedTuple):
    """A rename, or a copy if `keeps_source` is true."""

    name: str
    span: Span
    target_write: WriteEffect
    keeps_source: bool


class RemoveEffect(NamedTuple):
    name: str
    span: Span


class KeepOnlyEffect(NamedTuple):
    names: tuple[str, ...]
    span: Span


class FlattenEffect(NamedTuple):
    """`flattened_names` lists the flattened fields, and is empty if all are flattened."""

    separator: str
    flattened_names: tuple[str, ...]


class RequireEffect(NamedTuple):
    """Events that lack the field are dropped."""

    name: str


class UnknownFieldsEffect(NamedTuple):
    """The step may add fields whose names depend on the data."""


type FieldEffect = (
    ReadEffect
    | WriteEffect
    | RetypeEffect
    | MoveEffect
    | RemoveEffect
    | KeepOnlyEffect
    | FlattenEffect
    | RequireEffect
    | UnknownFieldsEffect
)


def create_read_effect(name: SpannedString, fallback_span: Span) -> ReadEffect:
    """The read of the field `name`. A default value has no span, so `fallback_span` is used for it."""
    return ReadEffect(normalize_field_name(name), name.span if name.scalar.text else fallback_span)


def create_write_effect(
    name: SpannedString, fallback_span: Span, field_type: str = ANY_TYPE, *, is_always_present: bool = False
) -> WriteEffect:
    return WriteEffect(
        normalize_field_name(name), name.span if name.scalar.text else fallback_span, field_type, is_always_present
    )


def get_json_type(value: object) -> str:
    return "number" if isinstance(value, float) else _JSON_TYPE_BY_CLASS.get(type(value), ANY_TYPE)


_JSON_TYPE_BY_CLASS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    str: "string",
    list: "array",
    dict: "object",
}
