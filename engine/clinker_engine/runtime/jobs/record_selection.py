"""Selects the input records of a trace by a Lua condition."""

from collections.abc import Iterable
from contextlib import suppress

from clinker_engine.jobs.effects import ReadEffect
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.jobs.events import Event, EventBatch, EventError, JobStopError
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor
from clinker_engine.runtime.jobs.session import EventQuery, JobSession
from clinker_engine.runtime.jobs.trace import TraceEntry


class RecordSelector:
    """Keeps the first `trace_limit` records that `query` selects. A condition that fails is false."""

    def __init__(self, session: JobSession, query: EventQuery) -> None:
        self._session = session
        self._query = query
        self._record_limit = session.options.trace_limit or 0
        self._evaluate_condition = session.lua.compile_condition(query.condition, query.condition.span)
        read_effects = (effect for effect in query.condition.get_effects() if isinstance(effect, ReadEffect))
        self._required_fields = [] if query.step_label else [FieldAccessor(effect.name) for effect in read_effects]
        self._selected_record_numbers: set[int] = set()

    @property
    def has_reached_limit(self) -> bool:
        return len(self._selected_record_numbers) == self._record_limit

    def update_selection(self, step_label: str, batch: EventBatch) -> None:
        """`batch` is the output of the step `step_label`."""
        if self._query.step_label in (None, step_label):
            record_numbers = self._session.lua.run_with_watchdog(
                lambda: self._find_matching_record_numbers(batch), self._query.condition.span
            )
            self._selected_record_numbers = set(
                sorted(self._selected_record_numbers | record_numbers)[: self._record_limit]
            )

    def filter_batch(self, batch: EventBatch) -> EventBatch:
        return batch.select(
            [
                index
                for index in range(len(batch.events))
                if batch.get_record_number(index) in self._selected_record_numbers
            ]
        )

    def discard_unselected_entries(self, entry_lists: Iterable[list[TraceEntry]]) -> None:
        for entries in entry_lists:
            entries[:] = [entry for entry in entries if entry.record_number in self._selected_record_numbers]

    def _find_matching_record_numbers(self, batch: EventBatch) -> set[int]:
        try:
            return {
                batch.get_record_number(index)
                for index, event in enumerate(batch.events)
                if self._matches_condition(event)
            }
        except JobStopError as error:
            raise EvaluationError(str(error), self._query.condition.span) from None

    def _matches_condition(self, event: Event) -> bool:
        with suppress(EventError):
            return all(
                field.get(event) is not MISSING_FIELD for field in self._required_fields
            ) and self._evaluate_condition(event)
        return False
