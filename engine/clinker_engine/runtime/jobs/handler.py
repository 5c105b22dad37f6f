"""The base class of the handlers that execute actions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from clinker_engine.jobs.actions.base import JobAction
from clinker_engine.runtime.jobs.events import Disposition, Event, EventBatch
from clinker_engine.runtime.jobs.session import JobSession

type ActionResult = Sequence[Event] | None
"""The events that replace an event, or None to keep it."""

NO_EVENTS: ActionResult = ()


class ActionHandler[A: JobAction](ABC):
    needs_all_input: ClassVar[bool] = False
    """Whether `prepare_batch` must get every batch before the first event is handled."""

    default_failure_disposition: Disposition
    """The default for an event that `handle` fails on."""

    def __init__(self, action: A, session: JobSession) -> None:
        self.action = action
        self.session = session
        self.suppresses_warnings = action.suppress_warnings
        self.set_failure_disposition()
        self.start()

    def start(self) -> None:
        """Precompute everything that does not depend on the event."""

    def set_failure_disposition(self, *, has_explicit_error_handling: bool = False) -> None:
        """Makes each failed event a dead letter too, unless the job says what to do with it or silences it."""
        self.default_failure_disposition = (
            Disposition.KEEP
            if has_explicit_error_handling or self.suppresses_warnings
            else Disposition.KEEP_AND_DEAD_LETTER
        )

    def prepare_batch(self, batch: EventBatch) -> None:
        """Called with each batch before its events are handled."""

    @abstractmethod
    def handle(self, event: Event) -> ActionResult:
        """Change the event in place. May raise `EventError` or `JobStopError`."""
