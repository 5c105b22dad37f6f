"""Reads a job's events from `echo`, from `files`, or from the `--input` file."""

import base64
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import cast

from clinker_engine.base.csv_detection import CANDIDATE_DELIMITERS
from clinker_engine.base.file_matching import iter_glob_matches
from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.jobs.actions.documents import TextExtractionAction
from clinker_engine.jobs.actions.parsing import CsvAction
from clinker_engine.jobs.connectors import EchoInput, FilesInput, JobInput
from clinker_engine.jobs.effects import ReadEffect
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.runtime.errors import InputOutputError, RunError
from clinker_engine.runtime.jobs.action_runner import StepMetrics
from clinker_engine.runtime.jobs.events import (
    Event,
    EventBatch,
    EventError,
    InputBlock,
    decode_json,
    parse_json,
    to_text,
)
from clinker_engine.runtime.jobs.fields import FieldAccessor
from clinker_engine.runtime.jobs.input_stream import (
    JobInputStream,
    TextsAndLineNumbers,
    open_input_file,
    skip_blank_records,
)
from clinker_engine.runtime.jobs.session import JobSession
from clinker_engine.runtime.report import RunProgress
from clinker_engine.shapes import SpannedString

STANDARD_INPUT_PATH = "-"
_INLINE_SOURCE_NAME = "given"
_FORMATLESS_INPUT_KINDS = ("worker-channel", "internal-messages", "trigger", "windows-event-log")


class EventReader:
    """The options of the job's `input` apply even if `--input` replaces its data."""

    def __init__(self, session: JobSession) -> None:
        job_record = session.job.record
        self.metrics = StepMetrics("input")
        self._session = session
        self._job_input = job_input = job_record.input or JobInput()
        self._input_span = job_input.diagnostic_span if job_record.input else None
        actions_reading_raw_field = [
            action
            for action in job_record.actions
            if any(isinstance(effect, ReadEffect) and effect.name == RAW_FIELD for effect in action.effects)
        ]
        self._raw_field_csv_action = (
            actions_reading_raw_field[0]
            if actions_reading_raw_field and isinstance(actions_reading_raw_field[0], CsvAction)
            else None
        )
        reads_binary_documents = (
            any(isinstance(action, TextExtractionAction) for action in actions_reading_raw_field)
            and not job_input.is_json
        )
        self._is_binary = job_input.payload_mode == "binary" or (
            job_input.payload_mode == "auto" and reads_binary_documents
        )
        outputs_raw_field = job_record.output is not None and job_record.output.input_field == RAW_FIELD
        # If no input declares a format, a line is text if the job reads `_raw`, and otherwise JSON.
        has_no_format = not job_record.input or job_input.kind in _FORMATLESS_INPUT_KINDS
        self._is_json = job_input.is_json or (has_no_format and not (actions_reading_raw_field or outputs_raw_field))
        self._paths = self._find_paths()
        self._finished_file_bytes = 0
        self.is_truncated = False
        """Whether the input is known to have more events than `trace_limit`."""

    def read_batches(self) -> Iterator[EventBatch]:
        remaining_event_count = None if self._session.options.trace_query else self._session.options.trace_limit
        batches = self._read_all_batches()
        for batch in batches:
            batch.block.first_record_number = self.metrics.input_count + 1
            if remaining_event_count is not None:
                self.is_truncated = len(batch.events) > remaining_event_count
                batch = batch.select(range(min(remaining_event_count, len(batch.events))))
                remaining_event_count -= len(batch.events)
            self.metrics.input_count += len(batch.events)
            yield batch
            if remaining_event_count == 0:
                # Reading ahead in a pipe could block.
                self.is_truncated = self.is_truncated or (self._reads_only_files() and _has_more_events(batches))
                return

    def _reads_only_files(self) -> bool:
        return self._session.options.input_path != STANDARD_INPUT_PATH and all(map(Path.is_file, self._paths))

    def _find_paths(self) -> list[Path]:
        input_path = self._session.options.input_path
        if self._session.options.input_records is not None:
            return []
        if input_path == STANDARD_INPUT_PATH or (input_path is None and isinstance(self._job_input, EchoInput)):
            return []
        if input_path is None and not isinstance(self._job_input, FilesInput):
            raise RunError("This job has no `input`. Add one, or run with `--input FILE`.")
        paths = (
            self._select_files(self._job_input)
            if input_path is None and isinstance(self._job_input, FilesInput)
            else [Path(input_path or "")]
        )
        self._session.outputs.protect_inputs(paths)
        return paths

    def _select_files(self, files_input: FilesInput) -> list[Path]:
        excluded_paths = {path for pattern in files_input.exclude for path in self._expand_pattern(pattern)}
        pattern_by_path = {
            path: pattern
            for pattern in (files_input.path, *files_input.include)
            for path in self._expand_pattern(pattern)
        }
        if not pattern_by_path:
            raise InputOutputError(f"No file matches `{files_input.path}`.", files_input.path.span)
        job = self._session.job
        for path in pattern_by_path.keys() - excluded_paths:
            if job.find_path_error(job.directory, self._get_display_path(path)):
                hint = "To allow that, pass `--allow-absolute-paths`."
                message = f"`{self._get_display_path(path)}` is outside the workspace. {hint}"
                raise RunError(message, pattern_by_path[path].span)
        modified_time_by_path = {path: path.stat().st_mtime for path in sorted(pattern_by_path.keys() - excluded_paths)}
        recent_paths = [
            path
            for path, modified_time in modified_time_by_path.items()
            if modified_time >= files_input.ignore_older_than
        ]
        return sorted(recent_paths, key=modified_time_by_path.__getitem__, reverse=not files_input.oldest_first)

    def _expand_pattern(self, pattern: SpannedString) -> list[Path]:
        directory = self._session.job.directory
        if os.path.isfile(directory / pattern):
            return [directory / pattern]
        return [directory / name for name in iter_glob_matches(directory, pattern, includes_hidden=False)]

    def _get_display_path(self, path: Path) -> str:
        directory = self._session.job.directory
        return (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()

    def _read_all_batches(self) -> Iterator[EventBatch]:
        if (records := self._session.options.input_records) is not None:
            yield from self._read_inline_records(records)
        elif self._session.options.input_path == STANDARD_INPUT_PATH:
            if sys.stdin is None:
                raise InputOutputError("`--input -` reads standard input, which is closed.", None)
            yield from self._read_file("<stdin>", cast(io.BufferedIOBase, sys.stdin.buffer))
        elif self._session.options.input_path is None and isinstance(self._job_input, EchoInput):
            yield from self._read_file("echo", io.BytesIO(self._job_input.event.encode()))
        for path in self._paths:
            display_path = self._get_display_path(path)
            with open_input_file(path, display_path, self._input_span) as file:
                for batch in self._read_file(display_path, file):
                    yield batch
                    self._report_progress(file.raw.tell() if path.is_file() else 0)
                self._finished_file_bytes += file.raw.tell() if path.is_file() else 0

    def _read_inline_records(self, records: str | Sequence[str | Event]) -> Iterator[EventBatch]:
        """A line is parsed as the job's input would parse it. An event is taken as it is."""
        if isinstance(records, str):
            yield from self._read_file(_INLINE_SOURCE_NAME, io.BytesIO(records.encode()), encoding="UTF-8")
            return
        for line_number, record in enumerate(records, 1):
            text = to_text(record)
            yield self._create_batch(
                _INLINE_SOURCE_NAME, [text], [line_number], is_json=self._is_json or isinstance(record, dict)
            )

    def _report_progress(self, file_offset: int) -> None:
        if on_progress := self._session.options.on_progress:
            on_progress(
                RunProgress(self.metrics.input_count, self._finished_file_bytes + file_offset, self._total_bytes)
            )

    @cached_property
    def _total_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._paths)

    def _read_file(
        self, source_name: str, file: io.BufferedIOBase, encoding: str | None = None
    ) -> Iterator[EventBatch]:
        """`encoding` overrides that of the job's input."""
        files_input = self._job_input if isinstance(self._job_input, FilesInput) else FilesInput()
        stream = JobInputStream(
            source_name,
            file,
            self._input_span,
            encoding or files_input.encoding,
            min(files_input.max_line_size, MAX_RECORD_BYTES),
        )
        path_field = FieldAccessor(files_input.file_path_field) if files_input.file_path_field else None
        path_value = os.fsencode(Path(source_name).stem if files_input.file_basename else source_name).decode(
            errors="replace"
        )
        for texts, line_numbers in skip_blank_records(self._split_records(stream)):
            batch = self._create_batch(source_name, texts, line_numbers, is_json=self._is_json)
            if path_field:
                for event in batch.events:
                    path_field.set(event, path_value)
            yield batch

    def _create_batch(
        self, source_name: str, texts: list[str], line_numbers: Sequence[int], *, is_json: bool
    ) -> EventBatch:
        if is_json:
            return self._parse_json_records(source_name, texts, line_numbers)
        return EventBatch(
            InputBlock(source_name, texts, line_numbers, False),
            [{RAW_FIELD: text} for text in texts],
            range(len(texts)),
        )

    def _split_records(self, stream: JobInputStream) -> Iterable[TextsAndLineNumbers]:
        if self._is_binary:
            # An empty file is still an event, so that it is reported.
            return [([base64.b64encode(stream.read_bytes()).decode() or "="], [1])]
        if self._job_input.ignores_line_breaks:
            return [([stream.read_text()], [1])]
        if self._is_json:
            return stream.read_json_record_texts()
        return (
            stream.read_csv_record_texts(self._raw_field_csv_action.delim or CANDIDATE_DELIMITERS)
            if self._raw_field_csv_action
            else stream.read_lines()
        )

    def _parse_json_records(self, source_name: str, texts: list[str], line_numbers: Sequence[int]) -> EventBatch:
        with suppress(ValueError, RecursionError):
            events = list(map(decode_json, texts))
            if set(map(type, events)) == {dict}:
                return EventBatch(InputBlock(source_name, texts, line_numbers, True), events, range(len(events)))
        events, event_line_numbers, error_message_by_index = [], [], {}
        for text, line_number in zip(texts, line_numbers, strict=True):
            try:
                line_events = _parse_events(text)
            except EventError as error:
                line_events, error_message_by_index[len(events)] = [{RAW_FIELD: text}], str(error)
            events += line_events
            event_line_numbers += [line_number] * len(line_events)
        batch = EventBatch(
            InputBlock(source_name, list(map(to_text, events)), event_line_numbers, True), events, range(len(events))
        )
        batch.block.parse_error_by_record_index = error_message_by_index
        for index, message in error_message_by_index.items():
            self._session.reject_input_record(batch, index, message)
            outcome_text = f"It is kept as `{RAW_FIELD}`, and is also a dead letter."
            self._session.report_warning(self._input_span, f"{batch.get_location(index)}: {message} {outcome_text}")
            self.metrics.warning_count += 1
        return batch


def _parse_events(text: str) -> list[Event]:
    """An array of objects gives one event for each object."""
    value = parse_json(text)
    events = value if type(value) is list else [value]
    if not all(type(event) is dict for event in events):
        raise EventError("The JSON is not an object.")
    return events


def _has_more_events(batches: Iterator[EventBatch]) -> bool:
    try:
        return any(batch.events for batch in batches)
    except RunError:  # An error after the traced events must not stop the trace.
        return True
