"""Writes a job's events and its dead letters. Files change only when the run commits."""

import gzip
import os
import sys
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import cast

from clinker_engine.base.paths import is_inside, resolve_real_path
from clinker_engine.base.span import Span
from clinker_engine.jobs.connectors import FileOutput, JobOutput, PrintOutput
from clinker_engine.pipeline.endpoints.file_types import GZIP_COMPRESSION_LEVEL, GZIP_SUFFIX
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.io.staged_file import StagedFile
from clinker_engine.runtime.jobs.action_runner import StepMetrics
from clinker_engine.runtime.jobs.csv import create_row_formatter
from clinker_engine.runtime.jobs.events import Event, EventBatch, EventError, json_encoder, quote_value, to_text
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor
from clinker_engine.runtime.jobs.session import JobSession
from clinker_engine.runtime.jobs.templates import compile_template_parts
from clinker_engine.runtime.report import OutputFile

DEAD_LETTER_DIRECTORY = "dlq"

_SECRET_PATH_MESSAGE = (
    "The output's `path` cannot be built from this event: a field that it uses is missing, or is not allowed in a "
    "file name. The value is not shown, because it may be secret."
)


class LineOutputFiles:
    """The files that a run appends lines to. `node_name` is empty for dead letters."""

    def __init__(
        self,
        session: JobSession,
        node_name: str,
        span: Span | None,
        *,
        should_replace: bool = False,
        header: bytes = b"",
    ) -> None:
        """`header` starts each file, unless the run appends to one that already has lines."""
        self._header = header
        self._staged_outputs = session.outputs
        self._node_name = node_name
        self._span = span
        self._if_exists = "overwrite" if should_replace else "append"
        self._staged_file_by_real_path: dict[str, StagedFile] = {}
        self._line_count_by_file: Counter[StagedFile] = Counter()

    @property
    def output_files(self) -> list[OutputFile]:
        return [
            OutputFile(self._node_name, staged_file.path, self._line_count_by_file[staged_file])
            for staged_file in self._staged_file_by_real_path.values()
        ]

    def get_or_stage_file(self, path: Path) -> StagedFile:
        if (resolved_path := resolve_real_path(path)) not in self._staged_file_by_real_path:
            staged_file = self._staged_outputs.stage(path, self._span, if_exists=self._if_exists)
            self._staged_file_by_real_path[resolved_path] = staged_file
            has_lines = self._if_exists == "append" and path.is_file() and path.stat().st_size
            if self._header and not has_lines:
                self.write(staged_file, self._header, 0)
        return self._staged_file_by_real_path[resolved_path]

    def write(self, staged_file: StagedFile, data: bytes, line_count: int, *, should_truncate: bool = False) -> None:
        if should_truncate:
            self._line_count_by_file[staged_file], data = 0, self._header + data
            with staged_file.translate_os_errors():
                staged_file.staged_path.write_bytes(b"")
        # Concatenated gzip members are one valid file, so appending works too.
        is_compressed = staged_file.path.suffix.lower() == GZIP_SUFFIX
        staged_file.write(gzip.compress(data, GZIP_COMPRESSION_LEVEL, mtime=0) if is_compressed else data)
        self._line_count_by_file[staged_file] += line_count


class EventWriter:
    """Counts events without writing them, as `discard` and a trace do. Subclasses write them."""

    def __init__(self, output: JobOutput, session: JobSession) -> None:
        self.metrics = StepMetrics("output")
        self._input_field = FieldAccessor(output.input_field) if output.input_field else None
        self._session = session
        header_action = session.job.get_csv_header_action()
        self.csv_header = (
            f"{create_row_formatter(header_action.delim)(header_action.fields)}\n".encode() if header_action else b""
        )

    @property
    def output_files(self) -> list[OutputFile]:
        return []

    def write(self, batch: EventBatch) -> None:
        self.metrics.input_count += len(batch.events)
        written_indexes = (
            [index for index, event in enumerate(batch.events) if self.produces_line(event)]
            if self._input_field or not all(batch.events)
            else None
        )
        if written_indexes is not None:
            self.metrics.dropped_count += len(batch.events) - len(written_indexes)
            batch = batch.select(written_indexes)
        if batch.events:
            self._write_batch(batch)

    def produces_line(self, event: Event) -> bool:
        """False for an empty event, and for a missing or null `input-field`. An empty string gives a blank line."""
        return bool(event) and not (
            self._input_field and ((value := self._input_field.get(event)) is None or value is MISSING_FIELD)
        )

    def encode(self, events: Sequence[Event]) -> bytes:
        if field := self._input_field:
            return "".join([to_text(field.get(event)) + "\n" for event in events]).encode()
        return json_encoder.encode_lines(events)

    def _write_batch(self, batch: EventBatch) -> None:
        pass


class PrintEventWriter(EventWriter):
    def __init__(self, output: PrintOutput, session: JobSession) -> None:
        super().__init__(output, session)
        stream = sys.stderr if output.output.lower() == "stderr" else sys.stdout
        self._byte_stream = session.options.print_stream or stream.buffer
        self._byte_stream.write(self.csv_header)

    def _write_batch(self, batch: EventBatch) -> None:
        self._byte_stream.write(self.encode(batch.events))
        self._byte_stream.flush()


class FileEventWriter(EventWriter):
    def __init__(self, output: FileOutput, session: JobSession) -> None:
        super().__init__(output, session)
        self._output = output
        self._span = output.get_value_span("path")
        should_replace = output.truncate or output.file_per_event
        self._files = LineOutputFiles(
            session, "output", self._span, should_replace=should_replace, header=self.csv_header
        )
        self._path_template_parts = compile_template_parts(session, output.path, registers_for_redaction=True)
        static_prefix = "".join(
            takewhile(lambda part: isinstance(part, str), cast(list[str], self._path_template_parts))
        )
        self._confinement_directory = session.job.output_directory / os.path.dirname(static_prefix)
        self._file_by_rendered_path: dict[str, StagedFile] = {}
        is_static_path = all(isinstance(part, str) for part in self._path_template_parts)
        self._static_path_file = (
            self._files.get_or_stage_file(session.job.output_directory / static_prefix) if is_static_path else None
        )

    @property
    def output_files(self) -> list[OutputFile]:
        return self._files.output_files

    def _write_batch(self, batch: EventBatch) -> None:
        events_by_file: dict[StagedFile, list[Event]] = (
            {self._static_path_file: batch.events} if self._static_path_file else {}
        )
        for index, event in enumerate(batch.events) if not self._static_path_file else ():
            try:
                events_by_file.setdefault(self._get_or_stage_event_file(event), []).append(event)
            except EventError as error:
                uses_secret = self._session.get_step_secrets(self._output).uses_secret
                message = _SECRET_PATH_MESSAGE if uses_secret else error
                raise EvaluationError(f"{batch.get_location(index)}: {message}", self._span) from None
        should_truncate = self._output.file_per_event
        for staged_file, events in events_by_file.items():
            written_events = events[-1:] if should_truncate else events
            self._files.write(
                staged_file, self.encode(written_events), len(written_events), should_truncate=should_truncate
            )
        if should_truncate:
            self.metrics.dropped_count = self.metrics.input_count - len(self._file_by_rendered_path or events_by_file)

    def _get_or_stage_event_file(self, event: Event) -> StagedFile:
        rendered_path = "".join(
            [
                part if isinstance(part, str) else self._validate_expanded_text(to_text(part(event)))
                for part in self._path_template_parts
            ]
        )
        if (staged_file := self._file_by_rendered_path.get(rendered_path)) is None:
            path = self._session.job.output_directory / rendered_path
            if not is_inside(path, self._confinement_directory):
                raise EventError(
                    f"The path {quote_value(rendered_path)} is outside the directory in the output's `path`."
                )
            staged_file = self._file_by_rendered_path[rendered_path] = self._files.get_or_stage_file(path)
        return staged_file

    def _validate_expanded_text(self, text: str) -> str:
        if text in (".", "..") or "/" in text or "\\" in text or "\0" in text:
            raise EventError(f"{quote_value(text)} is not allowed in a file name.")
        return text


def create_event_writer(session: JobSession) -> EventWriter:
    output = session.job.record.output or PrintOutput()
    if isinstance(output, FileOutput) and not session.is_trace:
        return FileEventWriter(output, session)
    return (
        PrintEventWriter(output, session)
        if isinstance(output, PrintOutput) and not session.is_trace
        else EventWriter(output, session)
    )


def write_dead_letters(session: JobSession, files: LineOutputFiles) -> None:
    dead_letters_by_queue: dict[str, list[Event]] = {}
    for queue_name, dead_letter in session.pending_dead_letters:
        dead_letters_by_queue.setdefault(queue_name, []).append(dead_letter)
    session.pending_dead_letters.clear()
    for queue_name, dead_letters in dead_letters_by_queue.items() if not session.is_trace else ():
        staged_file = files.get_or_stage_file(
            session.job.output_directory / DEAD_LETTER_DIRECTORY / f"{queue_name}.jsonl"
        )
        files.write(staged_file, json_encoder.encode_lines(dead_letters), len(dead_letters))
