"""Evaluates `${...}` expansions."""

from collections.abc import Callable
from datetime import timedelta
from itertools import count

from clinker_engine.base.environment import SECRET_MASK
from clinker_engine.jobs.expansion import (
    ENVIRONMENT_EXPANSION_SOURCE,
    FIELD_EXPANSION_SOURCE,
    Expansion,
    TextTemplate,
    parse_time_expansion,
)
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.jobs.records import JobStep
from clinker_engine.jobs.value_shapes import JobLiteral
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.jobs.datetimes import create_time_formatter
from clinker_engine.runtime.jobs.events import Event, EventError, JsonValue, to_text
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor, deep_copy
from clinker_engine.runtime.jobs.session import JobSession

type ValueGetter = Callable[[Event], JsonValue]


def compile_template_parts(
    session: JobSession, template: TextTemplate, *, registers_for_redaction: bool = False
) -> list[str | ValueGetter]:
    """A part that is the same for every event becomes a string."""
    return [
        part if isinstance(part, str) else _compile_expansion(session, part, registers_for_redaction)
        for part in template.parts
    ]


def compile_text(session: JobSession, template: TextTemplate) -> Callable[[Event], str]:
    parts = compile_template_parts(session, template)
    return lambda event: "".join([part if isinstance(part, str) else to_text(part(event)) for part in parts])


def compile_masked_text(session: JobSession, template: TextTemplate, step: JobStep) -> Callable[[Event], str]:
    """Like `compile_text`, but a `${dyn|...}` stays a placeholder, and a field computed from one becomes `***`."""
    secret_fields = session.get_step_secrets(step).input_secret_fields

    def mask_part(part: str | Expansion) -> str | Expansion:
        if isinstance(part, Expansion) and part.source == ENVIRONMENT_EXPANSION_SOURCE:
            return part.placeholder_text
        is_field = isinstance(part, Expansion) and part.source == FIELD_EXPANSION_SOURCE
        return (
            SECRET_MASK
            if isinstance(part, Expansion)
            and is_field
            and secret_fields.overlaps_field(normalize_field_name(part.name))
            else part
        )

    return compile_text(session, template._replace(parts=tuple(map(mask_part, template.parts))))


def compile_literal(session: JobSession, literal: JobLiteral) -> ValueGetter:
    """A `${field}` that is the whole string keeps the field's type."""
    if isinstance(literal, TextTemplate):
        parts = compile_template_parts(session, literal)
        if len(parts) == 1 and callable(only_getter := parts[0]):
            return lambda event: deep_copy(only_getter(event))
        return compile_text(session, literal)
    if isinstance(literal, dict):
        getter_by_key = {key: compile_literal(session, child) for key, child in literal.items()}
        return lambda event: {key: get_value(event) for key, get_value in getter_by_key.items()}
    if isinstance(literal, list):
        item_getters = [compile_literal(session, item) for item in literal]
        return lambda event: [get_value(event) for get_value in item_getters]
    return lambda _: literal


def _compile_expansion(session: JobSession, expansion: Expansion, registers_for_redaction: bool) -> str | ValueGetter:
    if expansion.source == FIELD_EXPANSION_SOURCE:
        return _compile_field(expansion)
    if expansion.source == ENVIRONMENT_EXPANSION_SOURCE:
        if session.is_trace:
            # A trace never gets the secret, so no action can reveal it in a transformed form.
            return session.options.trace_dyn_values.get(expansion.name, expansion.placeholder_text)
        return session.get_environment_variable(expansion, registers_for_redaction=registers_for_redaction)
    if expansion.source == "time":
        time_expansion = parse_time_expansion(expansion.name)
        try:
            return to_text(
                create_time_formatter(time_expansion.format)(
                    session.start_time + timedelta(seconds=time_expansion.offset_seconds)
                )
            )
        except OverflowError:
            raise RunError("This offset gives a date outside the years 1 to 9999.", expansion.name_span) from None
    if expansion.name == "_BATCH_NUMBER" and expansion.source == "stat":
        batch_numbers = count(1)
        return lambda _: next(batch_numbers)
    if expansion.fallback is None:
        raise RunError(
            f"A local run has no value for `{expansion.placeholder_text}`. Give it a `||fallback`.", expansion.name_span
        )
    return expansion.fallback


def _compile_field(expansion: Expansion) -> ValueGetter:
    field, fallback = FieldAccessor(expansion.name), expansion.fallback

    def get_field_value(event: Event) -> JsonValue:
        value = field.get(event)
        if fallback is not None and (value is MISSING_FIELD or value is None):
            return fallback
        if value is MISSING_FIELD:
            raise EventError(f"`{field.name}` is missing, and `{expansion.placeholder_text}` has no `||fallback`.")
        return value

    return get_field_value
