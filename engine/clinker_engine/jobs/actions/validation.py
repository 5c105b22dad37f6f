"""Actions that filter or validate events, abort the job, or emit a message."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.jobs.actions.base import ActionStage, JobAction
from clinker_engine.jobs.effects import FieldEffect, KeepOnlyEffect, ReadEffect, RequireEffect, create_read_effect
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.jobs.lua.code import LuaCode
from clinker_engine.jobs.lua.required_fields import find_required_fields
from clinker_engine.jobs.records import JobRecordShape, SingleKeyRecord
from clinker_engine.jobs.value_shapes import (
    FIELD_NAME_SHAPE,
    FILE_PATH_SHAPE,
    JSON_SCHEMA_SHAPE,
    LUA_EXPRESSION_SHAPE,
    REGEX_SHAPE,
    TEMPLATE_SHAPE,
    PairsShape,
    create_choice_shape,
)
from clinker_engine.shapes import BOOLEAN, NO_ALTERNATIVE, TEXT, Either, ListOf, key, optional

DROP_BEHAVIOUR, ABORT_BEHAVIOUR = "drop-onfailure", "abort-on-failure"

_FAILURE_BEHAVIOUR_SHAPE = create_choice_shape(
    {DROP_BEHAVIOUR: "Drop the event.", ABORT_BEHAVIOUR: "Stop the job."},
    {"drop-on-failure": DROP_BEHAVIOUR, "abort-onfailure": ABORT_BEHAVIOUR},
)


class FilterCriteria(SingleKeyRecord):
    expression = key(LUA_EXPRESSION_SHAPE, "A Lua expression. Keep the events for which it is true.", default=None)
    patterns = optional(
        PairsShape(FIELD_NAME_SHAPE, REGEX_SHAPE),
        "Pairs of `field: pattern`. Keep the events in which every field matches.",
    )
    exclude = optional(
        PairsShape(FIELD_NAME_SHAPE, REGEX_SHAPE),
        "Pairs of `field: pattern`. Drop the events in which any field matches.",
    )
    schema = optional(
        ListOf(FIELD_NAME_SHAPE), "Keep the events that have all these fields, and remove their other fields."
    )
    empty = key(BOOLEAN, "Drop events that have no fields, or only empty values.", default=False)


class FilterAction(JobAction):
    """Keeps some events and drops the rest."""

    stage = ActionStage.VALIDATE

    condition = key(
        LUA_EXPRESSION_SHAPE,
        ("A Lua expression. Without `how`, it selects the events to keep. With `how`, it selects the events to test."),
        default=None,
    )
    how = key(JobRecordShape(FilterCriteria), "The test that an event must pass.", default=None)
    discard_until = key(
        BOOLEAN, "After the first event that passes, keep all later events.", default=False, name="discard-until"
    )

    @property
    def guard(self) -> LuaCode | None:
        return self.condition if self.how else None

    @property
    def keep_condition(self) -> LuaCode | None:
        return self.how.expression if self.how else self.condition

    def check(self) -> Iterator[Diagnostic]:
        return self.require_any_key("condition", "how")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        criteria = self.how or FilterCriteria()
        required_names = [*(name for name, _ in criteria.patterns), *criteria.schema]
        if self.keep_condition:
            yield from self.keep_condition.get_effects()
        yield from (create_read_effect(name, self.diagnostic_span) for name, _ in criteria.exclude)
        yield from (create_read_effect(name, self.diagnostic_span) for name in required_names)
        if self.discard_until:  # The events after the first match are passed on untested and unchanged.
            return
        if self.keep_condition:
            yield from map(RequireEffect, find_required_fields(self.keep_condition))
        yield from (RequireEffect(normalize_field_name(name)) for name in required_names)
        if criteria.schema:
            yield KeepOnlyEffect(tuple(map(normalize_field_name, criteria.schema)), criteria.get_key_span("schema"))


class AssertSchema(SingleKeyRecord):
    inline_schema = key(JSON_SCHEMA_SHAPE, "The schema, as JSON text.", default=None, name="schema-string")
    schema_file = key(
        FILE_PATH_SHAPE, "A JSON file, relative to the job's directory.", default=None, name="schema-file"
    )


class AssertBehaviour(SingleKeyRecord):
    drop_on_failure = key(
        BOOLEAN, "Drop the event. With `false`, keep it and log a warning.", default=False, name=DROP_BEHAVIOUR
    )
    abort_on_failure = key(
        BOOLEAN, "Stop the job. With `false`, keep the event and log a warning.", default=False, name=ABORT_BEHAVIOUR
    )
    silent_behaviour = key(
        _FAILURE_BEHAVIOUR_SHAPE, "Apply this behaviour without logging a warning.", default=None, name="no-warnings"
    )


class AssertAction(JobAction):
    """Validates the whole event against a JSON Schema, of draft 7 unless its `$schema` names another."""

    stage = ActionStage.VALIDATE

    schema = key(JobRecordShape(AssertSchema), "The schema.")
    behaviour = key(
        Either(scalar=_FAILURE_BEHAVIOUR_SHAPE, sequence=NO_ALTERNATIVE, mapping=JobRecordShape(AssertBehaviour)),
        "What to do when an event fails.",
    )

    @property
    def failure_behaviour(self) -> str | None:
        """`DROP_BEHAVIOUR`, `ABORT_BEHAVIOUR`, or None to keep the event."""
        behaviour = self.behaviour
        if not isinstance(behaviour, AssertBehaviour):
            return behaviour
        return (
            DROP_BEHAVIOUR
            if behaviour.drop_on_failure
            else ABORT_BEHAVIOUR
            if behaviour.abort_on_failure
            else behaviour.silent_behaviour
        )

    def get_own_effects(self) -> Iterator[FieldEffect]:
        if schema := self.schema.inline_schema:
            for name in schema.required_property_names:
                yield ReadEffect(name, schema.get_required_property_span(name))
                yield from [RequireEffect(name)] if self.failure_behaviour else []


class AbortAction(JobAction):
    """Stops the job. No output file is changed."""

    stage = ActionStage.VALIDATE

    message = key(TEMPLATE_SHAPE, "The reason to print. It may contain `${...}`.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        return self.require_any_key("condition")


class MessageAction(JobAction):
    """Emits a message, which a local run prints to standard error. The event is passed on unchanged."""

    stage = ActionStage.SIGNAL

    content = key(TEMPLATE_SHAPE, "The message text. It may contain `${...}`.", name="message-content")
    notification_type = key(
        create_choice_shape(("alert", "info")), "The severity of the message.", default="info", name="notification-type"
    )
    tag = key(TEXT, "A label by which other jobs select messages.", default=None)
    log_event = key(BOOLEAN, "Print the event too.", default=False, name="log-event")
