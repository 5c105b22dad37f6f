"""Runs one action over batches: its condition, error handling, metrics and trace."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from clinker_engine.jobs.actions.base import JobAction
from clinker_engine.jobs.actions.validation import AbortAction
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.jobs.actions import create_handler
from clinker_engine.runtime.jobs.events import Disposition, Event, EventBatch, EventError, JobStopError
from clinker_engine.runtime.jobs.fields import deep_copy, mask_secret_fields
from clinker_engine.runtime.jobs.session import JobSession
from clinker_engine.runtime.jobs.trace import TraceEntry

_SPILL_THRESHOLD_BYTES = 16 * 1024**2
_MESSAGE_BY_LIMIT_ERROR: dict[type[Exception], str] = {
    RecursionError: "The event is nested too deeply.",
    OverflowError: "A number is too large.",
}
_OUTCOME_TEXT_BY_DISPOSITION = {
    Disposition.KEEP: "is kept",
    Disposition.KEEP_AND_DEAD_LETTER: "is kept, and is also a dead letter",
    Disposition.DEAD_LETTER: "is a dead letter",
    Disposition.DROP: "is dropped",
}
_REDACTED_ERROR_MESSAGE = "`{}` failed. The details are hidden, because it uses a value that comes from `${{dyn|...}}`."
_EVENT_ERRORS: tuple[type[Exception], ...] = (EventError, JobStopError, *_MESSAGE_BY_LIMIT_ERROR)


@dataclass
class StepMetrics:
    """The event counts of one step."""

    label: str
    input_count: int = 0
    added_count: int = 0
    dropped_count: int = 0
    dead_letter_count: int = 0
    """The events that went no further. One that is passed on and is also a dead letter counts as a warning."""
    warning_count: int = 0

    @property
    def output_count(self) -> int:
        return self.input_count + self.added_count - self.dropped_count - self.dead_letter_count


class _EventSelection(NamedTuple):
    """The events of a batch for which an action's condition is true, and those on which it failed."""

    matching_indexes: Sequence[int]
    condition_error_indexes: Sequence[int] = ()


class _EventFailure(NamedTuple):
    message: str
    is_dead_letter: bool


class ActionRunner:
    def __init__(self, action: JobAction, label: str, session: JobSession) -> None:
        self.action = action
        self.metrics = StepMetrics(label)
        self.trace_entries: list[TraceEntry] = []
        """In a trace, the result for each event."""
        self._session = session
        self._secrets = session.get_step_secrets(action)
        self._handler = create_handler(action, session)
        self._evaluate_condition = session.lua.compile_condition(action.guard, action) if action.guard else None
        self._failure_by_index: dict[int, _EventFailure] = {}
        self._buffered_batches: _SpooledQueue[tuple[EventBatch, _EventSelection, dict[int, _EventFailure]]] | None = (
            None
        )

    @property
    def needs_all_input(self) -> bool:
        return self._handler.needs_all_input

    def process(self, batch: EventBatch) -> EventBatch:
        selection = self._call_with_watchdog(self._select_events, batch)
        if self.needs_all_input:
            self._buffered_batches = self._buffered_batches or _SpooledQueue()
            self._buffered_batches.add((batch, selection, self._failure_by_index))
            return batch.select(())
        return self._call_with_watchdog(self._apply_action, batch, selection)

    def finish(self) -> Iterator[EventBatch]:
        """Processes the batches that were buffered until the end of the input."""
        for batch, selection, failure_by_index in self._buffered_batches.drain() if self._buffered_batches else ():
            self._failure_by_index = failure_by_index
            yield self._call_with_watchdog(self._apply_action, batch, selection)

    def _call_with_watchdog[**P, T](self, function: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
        call = partial(function, *arguments, **keywords)
        return (
            self._session.lua.run_with_watchdog(call, self.action.diagnostic_span)
            if self.action.lua_snippets
            else call()
        )

    def _select_events(self, batch: EventBatch) -> _EventSelection:
        self._failure_by_index = {}
        if self._evaluate_condition is None:
            self._handler.prepare_batch(batch)
            return _EventSelection(range(len(batch.events)))
        matching_indexes, condition_error_indexes = [], []
        for index, event in enumerate(batch.events):
            try:
                if self._evaluate_condition(event):
                    matching_indexes.append(index)
            except _EVENT_ERRORS as error:
                self._handle_failure(batch, index, error, Disposition.DEAD_LETTER)
                condition_error_indexes.append(index)
        self._handler.prepare_batch(batch.select(matching_indexes))
        return _EventSelection(matching_indexes, condition_error_indexes)

    def _apply_action(self, batch: EventBatch, selection: _EventSelection) -> EventBatch:
        events, handle_event = batch.events, self._handler.handle
        events_before: list[Event] = deep_copy(events) if self._session.is_trace else []
        replacements_by_index: dict[int, Sequence[Event]] = dict.fromkeys(selection.condition_error_indexes, ())
        dead_letter_count = len(replacements_by_index)
        for index in selection.matching_indexes:
            try:
                if (replacement_events := handle_event(events[index])) is not None:
                    replacements_by_index[index] = replacement_events
            except _EVENT_ERRORS as error:
                disposition = self._handle_failure(batch, index, error, self._handler.default_failure_disposition)
                if disposition in (Disposition.DEAD_LETTER, Disposition.DROP):
                    replacements_by_index[index] = ()
                dead_letter_count += disposition is Disposition.DEAD_LETTER
        self._update_metrics(len(events), replacements_by_index.values(), dead_letter_count)
        for index, event_before in enumerate(events_before):
            events_after = deep_copy(list(replacements_by_index.get(index, [events[index]])))
            message, is_dead_letter = self._failure_by_index.get(index, (None, False))
            self.trace_entries.append(
                TraceEntry(
                    batch.get_location(index),
                    batch.get_record_number(index),
                    event_before,
                    events_after,
                    message,
                    is_dead_letter,
                )
            )
        return _replace_events(batch, replacements_by_index) if replacements_by_index else batch

    def _handle_failure(
        self, batch: EventBatch, index: int, error: Exception, default_disposition: Disposition
    ) -> Disposition:
        location, message = batch.get_location(index), _MESSAGE_BY_LIMIT_ERROR.get(type(error)) or str(error)
        # The message of `abort` is the job's own, with its secrets already masked.
        if self._secrets.uses_secret and not (isinstance(self.action, AbortAction) and isinstance(error, JobStopError)):
            message = _REDACTED_ERROR_MESSAGE.format(self.action.kind)
        if isinstance(error, JobStopError):
            raise EvaluationError(f"{location}: {message}", self.action.diagnostic_span) from None
        event_error = error if isinstance(error, EventError) else EventError(message)
        disposition = (
            Disposition.DEAD_LETTER if event_error.dead_letter_queue else event_error.disposition or default_disposition
        )
        is_dead_letter = disposition in (Disposition.DEAD_LETTER, Disposition.KEEP_AND_DEAD_LETTER)
        if event_error.dead_letter_queue:
            self._session.enqueue_dead_letter(
                event_error.dead_letter_queue,
                location,
                message,
                mask_secret_fields(batch.events[index], self._secrets.input_secret_fields),
            )
        elif is_dead_letter:
            self._session.reject_input_record(batch, index, message)
        outcome_text = (
            f"goes to the queue `{event_error.dead_letter_queue}`"
            if event_error.dead_letter_queue
            else _OUTCOME_TEXT_BY_DISPOSITION[disposition]
        )
        full_message = f"{message} The event {outcome_text}."
        self._failure_by_index[index] = _EventFailure(full_message, is_dead_letter)
        self._session.report_warning(
            self.action.diagnostic_span, f"{location}: {full_message}", is_suppressed=self._handler.suppresses_warnings
        )
        self.metrics.warning_count += 1
        return disposition

    def _update_metrics(
        self, input_count: int, replacement_lists: Iterable[Sequence[Event]], dead_letter_count: int
    ) -> None:
        replacement_counts = list(map(len, replacement_lists))
        self.metrics.input_count += input_count
        self.metrics.dead_letter_count += dead_letter_count
        self.metrics.dropped_count += replacement_counts.count(0) - dead_letter_count
        self.metrics.added_count += sum(replacement_counts) - len(replacement_counts) + replacement_counts.count(0)


def _replace_events(batch: EventBatch, replacements_by_index: dict[int, Sequence[Event]]) -> EventBatch:
    events: list[Event] = []
    record_indexes: list[int] = []
    for index, event in enumerate(batch.events):
        replacements = replacements_by_index.get(index, (event,))
        events += replacements
        record_indexes += [batch.record_indexes[index]] * len(replacements)
    return EventBatch(batch.block, events, record_indexes)


class _SpooledQueue[T]:
    """A FIFO queue that spills to an anonymous temporary file."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_SPILL_THRESHOLD_BYTES)  # noqa: SIM115
        self._item_count = 0

    def add(self, item: T) -> None:
        pickle.dump(item, self._file)
        self._item_count += 1

    def drain(self) -> Iterator[T]:
        with self._file as file:
            file.seek(0)
            for _ in range(self._item_count):
                yield pickle.load(file)
