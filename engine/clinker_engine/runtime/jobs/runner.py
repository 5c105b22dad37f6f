"""Runs a checked job from its input to its output, or traces the first events through it."""

from dataclasses import dataclass, field
from pathlib import Path

from clinker_engine.jobs.actions.infer import InferAction
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.runtime.errors import InputOutputError, RunCancelledError, RunError
from clinker_engine.runtime.io.outputs import StagedOutputs
from clinker_engine.runtime.jobs.action_runner import ActionRunner, StepMetrics
from clinker_engine.runtime.jobs.events import EventBatch, LuaTimeoutError
from clinker_engine.runtime.jobs.fields import deep_copy
from clinker_engine.runtime.jobs.inputs import EventReader
from clinker_engine.runtime.jobs.outputs import LineOutputFiles, create_event_writer, write_dead_letters
from clinker_engine.runtime.jobs.record_selection import RecordSelector
from clinker_engine.runtime.jobs.session import JobRunOptions, JobSession
from clinker_engine.runtime.jobs.trace import TraceEntry
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import RunReport


@dataclass
class JobReport(RunReport):
    step_metrics: list[StepMetrics] = field(default_factory=list)
    """For the input, each action and the output."""
    trace_entries_by_label: dict[str, list[TraceEntry]] = field(default_factory=dict)
    """In a trace, the entries of each step, by label."""
    trace_output_text: str = ""
    """In a trace, what the output would have written."""
    input_paths: list[Path] = field(default_factory=list)
    is_sampled: bool = False
    """In a trace, whether the input has more events than were read."""

    @property
    def has_stuck_thread(self) -> bool:
        return isinstance(self.error, LuaTimeoutError)


def run_job(job: CheckedJob, log: RunLog, options: JobRunOptions) -> JobReport:
    """`job` must have no errors and no run blockers."""
    report = JobReport()
    try:
        with StagedOutputs(None if job.workspace.options.allow_absolute_paths else job.workspace_root, log) as outputs:
            job_run = _JobRun(JobSession(job, options, log, outputs), report)
            try:
                job_run.run()
            finally:
                job_run.finish_trace()
    except RunError as error:
        report.error = error
    except KeyboardInterrupt:
        report.error = RunCancelledError()
    except RecursionError:
        report.error = InputOutputError("An event is nested too deeply to be written.")
    except UnicodeEncodeError:
        report.error = RunError("A `--set` value or an environment variable is not valid UTF-8.")
    except OSError as error:
        report.error = InputOutputError(f"The job failed: {error.strerror}.")
    return report


class _JobRun:
    def __init__(self, session: JobSession, report: JobReport) -> None:
        job = session.job
        self._session = session
        self._report = report
        self._reader = EventReader(session)
        self._selector = RecordSelector(session, session.options.trace_query) if session.options.trace_query else None
        session.outputs.protect_inputs(job.workspace.get_loaded_paths())
        labelled_actions = zip(job.record.actions, job.step_labels[bool(job.record.input) :], strict=False)
        self._action_runners = [ActionRunner(action, label, session) for action, label in labelled_actions]
        self._writer = create_event_writer(session)
        self._dead_letter_files = LineOutputFiles(session, "", None)
        report.step_metrics = [
            self._reader.metrics,
            *(action_runner.metrics for action_runner in self._action_runners),
            self._writer.metrics,
        ]
        report.trace_entries_by_label = {
            "input": [],
            **{action_runner.metrics.label: action_runner.trace_entries for action_runner in self._action_runners},
            "output": [],
        }

    def run(self) -> None:
        selector = self._selector
        # An action that needs all input emits its events at the end, so until then any record can be selected.
        is_streaming = not any(action_runner.needs_all_input for action_runner in self._action_runners)
        for batch in self._reader.read_batches():
            self._trace_input(batch)
            self._process_batch(batch, 0)
            if selector and is_streaming:
                selector.discard_unselected_entries(self._report.trace_entries_by_label.values())
                if selector.has_reached_limit:
                    break
        for next_action_index, action_runner in enumerate(self._action_runners, 1):
            for batch in action_runner.finish():
                self._update_selection(action_runner.metrics.label, batch)
                self._process_batch(batch, next_action_index)
        self._session.outputs.commit(self._session.options.on_commit)
        report = self._report
        report.outputs, report.dead_letter_files = self._writer.output_files, self._dead_letter_files.output_files
        report.dead_letter_count = self._session.dead_letter_count

    def finish_trace(self) -> None:
        """Also called after an error, so that the trace shows the events up to it."""
        report = self._report
        report.input_paths = self._session.outputs.input_paths
        report.is_sampled = self._reader.is_truncated
        if self._selector:
            self._selector.discard_unselected_entries(report.trace_entries_by_label.values())
        events = [event for entry in report.trace_entries_by_label["output"] for event in entry.output_events]
        report.trace_output_text = (self._writer.csv_header + self._writer.encode(events)).decode()

    def _update_selection(self, step_label: str, batch: EventBatch) -> None:
        if self._selector:
            self._selector.update_selection(step_label, batch)

    def _process_batch(self, batch: EventBatch, first_action_index: int) -> None:
        for action_runner in self._action_runners[first_action_index:]:
            if self._selector and isinstance(action_runner.action, InferAction):
                batch = self._selector.filter_batch(batch)  # A search must not send the whole input to a model.
            if batch.events:
                batch = action_runner.process(batch)
                self._update_selection(action_runner.metrics.label, batch)
        write_dead_letters(self._session, self._dead_letter_files)
        self._writer.write(batch)
        self._trace_output(batch)

    def _trace_input(self, batch: EventBatch) -> None:
        self._update_selection("input", batch)
        for index, event in enumerate(batch.events) if self._session.is_trace else ():
            parse_error = batch.block.parse_error_by_record_index.get(batch.record_indexes[index])
            location, record_number = batch.get_location(index), batch.get_record_number(index)
            entry = TraceEntry(
                location, record_number, {}, [deep_copy(event)], parse_error, is_dead_letter=parse_error is not None
            )
            self._report.trace_entries_by_label["input"].append(entry)

    def _trace_output(self, batch: EventBatch) -> None:
        self._update_selection("output", batch)
        for index, event in enumerate(batch.events) if self._session.is_trace else ():
            written_events = [event] * self._writer.produces_line(event)
            entry = TraceEntry(batch.get_location(index), batch.get_record_number(index), event, written_events)
            self._report.trace_entries_by_label["output"].append(entry)
