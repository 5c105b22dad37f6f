"""The options and the shared state of one run of a job."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.jobs.expansion import Expansion
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.lua.code import LuaCode
from clinker_engine.jobs.records import JobStep
from clinker_engine.jobs.secret_fields import StepSecrets, find_step_secrets
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.io.outputs import StagedOutputs
from clinker_engine.runtime.jobs.events import Event, EventBatch, JsonValue
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import RunProgress
lazy from clinker_engine.runtime.jobs.lua.sandbox import LuaSandbox

MAX_WARNINGS_PER_SPAN = 5


class EventQuery(NamedTuple):
    """Selects the input records that give an event for which `condition` is true."""

    condition: LuaCode
    step_label: str | None = None
    """The label of the step whose output is tested. By default, each step whose event has the condition's fields."""


class JobRunOptions(NamedTuple):
    input_path: str | None = None
    """A file, or `-` for standard input, that replaces the job's input."""
    trace_limit: int | None = None
    """If set, the run is a trace of this many events. A trace writes nothing."""
    may_call_models: bool = True
    print_stream: IO[bytes] | None = None
    """Receives the output of `print` instead of standard output or standard error."""
    on_progress: Callable[[RunProgress], None] | None = None
    on_commit: Callable[[], None] | None = None
    """Called when the run can no longer be cancelled."""
    trace_query: EventQuery | None = None
    """In a trace, selects the `trace_limit` records anywhere in the input."""
    input_records: str | Sequence[str | Event] | None = None
    """Replaces the job's input: the text of a file, or lines and events."""
    fixed_time: datetime | None = None
    """Replaces the clock."""
    trace_dyn_values: Mapping[str, str] = frozendict()
    """The values of `${dyn|NAME}` that a trace has instead of placeholders."""
    model_responses: Mapping[str, Iterator[JsonValue]] | None = None
    """By the label of an `infer`, the responses to use instead of calling its model."""


class JobSession:
    def __init__(self, job: CheckedJob, options: JobRunOptions, log: RunLog, outputs: StagedOutputs) -> None:
        self.job = job
        self.options = options
        self.log = log
        self.outputs = outputs
        self.start_time = self.get_current_time()
        self.warning_count_by_span: Counter[Span | None] = Counter()
        self.pending_dead_letters: list[tuple[str, Event]] = []
        """Pending dead letters, each with the name of its queue."""
        self.dead_letter_count = 0
        # A trace has placeholders instead of secrets.
        self._secrets_by_step = {} if self.is_trace else find_step_secrets(job)

    @property
    def is_trace(self) -> bool:
        return self.options.trace_limit is not None

    @cached_property
    def lua(self) -> LuaSandbox:
        return LuaSandbox(self.job.lua_code_by_path_text.values(), self.get_current_time)

    def get_current_time(self) -> datetime:
        return self.options.fixed_time or datetime.now(UTC)

    def report_warning(self, span: Span | None, message: str, *, is_suppressed: bool = False) -> None:
        """Counts a warning about one event. Only the first `MAX_WARNINGS_PER_SPAN` are logged."""
        self.warning_count_by_span[span] += 1
        if (
            not (is_suppressed or self.options.trace_query)
            and self.warning_count_by_span[span] <= MAX_WARNINGS_PER_SPAN
        ):
            suffix = " Further warnings from this step are only counted." * (
                self.warning_count_by_span[span] == MAX_WARNINGS_PER_SPAN
            )
            self.log.write("warn", message + suffix, span)

    def get_environment_variable(self, expansion: Expansion, *, registers_for_redaction: bool = False) -> str:
        """With `registers_for_redaction`, `redact` hides the value in the text of paths and URLs."""
        environment = self.job.workspace.environment
        value = (
            environment.get_value_and_register_secret(expansion.name)
            if registers_for_redaction
            else environment.values.get(expansion.name)
        )
        if value is None and (value := expansion.fallback) is None:
            raise RunError(f"The environment variable `{expansion.name}` is not set.", expansion.name_span)
        return value

    def get_step_secrets(self, step: JobStep) -> StepSecrets:
        return self._secrets_by_step.get(step) or StepSecrets()

    def reject_input_record(self, batch: EventBatch, index: int, message: str) -> None:
        """Queues the input record of the event at `index` for `dlq/JOB.jsonl`, once for each record."""
        block, record_index = batch.block, batch.record_indexes[index]
        if record_index not in block.dead_lettered_indexes:
            block.dead_lettered_indexes.add(record_index)
            self.enqueue_dead_letter(
                self.job.path.stem, batch.get_location(index), message, block.get_original_event(record_index)
            )

    def enqueue_dead_letter(self, queue_name: str, location: str, message: str, event: JsonValue) -> None:
        self.pending_dead_letters.append((queue_name, {"error": message, "source": location, "event": event}))
        self.dead_letter_count += 1

    def register_input_file(self, name: str) -> Path:
        """Returns the path of the input file `name`, and protects it from being written."""
        self.outputs.protect_inputs([path := self.job.directory / name])
        return path
