"""`filter`, `assert`, `abort` and `message`."""

from collections.abc import Callable, Iterable

from clinker_engine.jobs.actions.validation import (
    ABORT_BEHAVIOUR,
    DROP_BEHAVIOUR,
    AbortAction,
    AssertAction,
    AssertBehaviour,
    FilterAction,
    FilterCriteria,
    MessageAction,
)
from clinker_engine.jobs.patterns import JobPattern
from clinker_engine.runtime.jobs.events import Disposition, Event, EventError, JobStopError, to_text
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor, mask_secret_fields
from clinker_engine.runtime.jobs.handler import NO_EVENTS, ActionHandler, ActionResult
from clinker_engine.runtime.jobs.regex import PatternMatcher
from clinker_engine.runtime.jobs.templates import compile_masked_text
from clinker_engine.shapes import SpannedString
lazy from clinker_engine.runtime.jobs.json_schema import compile_validator


class FilterHandler(ActionHandler[FilterAction]):
    def start(self) -> None:
        self._should_keep_event = self._create_predicate(self.action.how or FilterCriteria())
        self._keeps_remaining_events = False
        self.default_failure_disposition = Disposition.DEAD_LETTER

    def handle(self, event: Event) -> ActionResult:
        if not (self._keeps_remaining_events or self._should_keep_event(event)):
            return NO_EVENTS
        self._keeps_remaining_events = self.action.discard_until
        return None

    def _create_predicate(self, criteria: FilterCriteria) -> Callable[[Event], bool]:
        if code := self.action.keep_condition:
            return self.session.lua.compile_condition(code, self.action)
        if criteria.schema:
            fields = list(map(FieldAccessor, criteria.schema))
            return lambda event: _try_project_fields(fields, event)
        if criteria.empty:
            return lambda event: any(value not in ("", [], {}, None) for value in event.values())
        required_predicates = _create_pattern_predicates(criteria.patterns)
        excluding_predicates = _create_pattern_predicates(criteria.exclude)
        return lambda event: (
            all(predicate(event) for predicate in required_predicates)
            and not any(predicate(event) for predicate in excluding_predicates)
        )


def _create_pattern_predicates(
    field_patterns: Iterable[tuple[SpannedString, JobPattern]],
) -> list[Callable[[Event], bool]]:
    def create_predicate(field: FieldAccessor, pattern: PatternMatcher) -> Callable[[Event], bool]:
        return lambda event: (
            (value := field.get(event)) not in (None, MISSING_FIELD) and bool(pattern.search_groups(to_text(value)))
        )

    return [create_predicate(FieldAccessor(name), PatternMatcher(pattern)) for name, pattern in field_patterns]


def _try_project_fields(fields: list[FieldAccessor], event: Event) -> bool:
    if any(field.get(event) is MISSING_FIELD for field in fields):
        return False
    retained_event: Event = {}
    for field in fields:
        field.copy(event, retained_event)
    event.clear()
    event.update(retained_event)
    return True


class AssertHandler(ActionHandler[AssertAction]):
    def start(self) -> None:
        schema_source, behaviour = self.action.schema, self.action.behaviour
        self._validate_event = compile_validator(
            schema_source.inline_schema or self.session.job.json_schema_by_path_text[schema_source.schema_file or ""]
        )
        self.suppresses_warnings = self.suppresses_warnings or (
            isinstance(behaviour, AssertBehaviour) and bool(behaviour.silent_behaviour)
        )
        self.default_failure_disposition = Disposition.DEAD_LETTER  # For an event that cannot be validated at all.

    def handle(self, event: Event) -> None:
        if error_message := self._validate_event(event):
            message = f"The event does not match the schema: {error_message}."
            on_failure = self.action.failure_behaviour
            if on_failure == ABORT_BEHAVIOUR:
                raise JobStopError(message)
            raise EventError(message, Disposition.DROP if on_failure == DROP_BEHAVIOUR else Disposition.KEEP)


class AbortHandler(ActionHandler[AbortAction]):
    def start(self) -> None:
        self._render_message = (
            compile_masked_text(self.session, self.action.message, self.action) if self.action.message else None
        )

    def handle(self, event: Event) -> None:
        try:
            reason = f": {self._render_message(event)}" if self._render_message else "."
        except EventError as error:
            reason = f". {error}"
        raise JobStopError(f"The job is aborted{reason}")


class MessageHandler(ActionHandler[MessageAction]):
    def start(self) -> None:
        self._render_content = compile_masked_text(self.session, self.action.content, self.action)
        self.set_failure_disposition(has_explicit_error_handling=True)  # The event is not affected.
        self._secret_fields = self.session.get_step_secrets(self.action).input_secret_fields

    def handle(self, event: Event) -> None:
        action = self.action
        tag = f"[{action.tag}] " if action.tag else ""
        event_text = f" {to_text(mask_secret_fields(event, self._secret_fields))}" if action.log_event else ""
        level = "warn" if action.notification_type == "alert" else "info"
        self.session.log.write(level, f"{tag}{self._render_content(event)}{event_text}", action.diagnostic_span)
