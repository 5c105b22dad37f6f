"""Inputs and outputs. Those that use the network or run commands are checked, but a run rejects them."""

import json
from collections.abc import Iterator
from typing import ClassVar

from clinker_engine.base.limits import MAX_RECORD_BYTES
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import PlainValue
from clinker_engine.jobs.effects import (
    FieldEffect,
    UnknownFieldsEffect,
    WriteEffect,
    create_write_effect,
    get_json_type,
)
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.jobs.records import JobStep, StepShape
from clinker_engine.jobs.value_shapes import (
    ANY_VALUE_SHAPE,
    FIELD_NAME_SHAPE,
    FILE_PATH_SHAPE,
    OUTPUT_FIELD_SHAPE,
    TEMPLATE_SHAPE,
    create_choice_shape,
)
from clinker_engine.shapes import (
    BOOLEAN,
    BYTE_SIZE_SHAPE,
    TEXT,
    IntegerShape,
    ListOf,
    MapOf,
    ParsedScalarShape,
    key,
    optional,
)

MAX_TYPE_INFERENCE_EVENTS = 50
UNSUPPORTED_NOTE = "Not supported by this engine."


def _parse_encoding(name: str) -> str | None:
    try:
        "".encode(name).decode(name)
        b" ".decode(name, "ignore")
    except LookupError, ValueError:
        return None
    return name


class JobInput(JobStep):
    """A LyftData input that this engine checks but cannot run. Use `--input FILE` to replace it."""

    is_supported = False
    accepts_unknown_keys = True

    json = key(BOOLEAN, "Parse each line as a JSON object. Otherwise the line becomes the field `_raw`.", default=False)
    ignore_line_breaks = key(BOOLEAN, "Read the whole text as one event.", default=False, name="ignore-line-breaks")
    ignore_linebreaks = key(BOOLEAN, "An alias of `ignore-line-breaks`.", default=False, name="ignore-linebreaks")
    payload_mode = key(
        create_choice_shape(
            {
                "auto": "Binary if `pdf-text` or `docx-to-text` reads `_raw`. Otherwise `json` decides.",
                "json": "JSON objects.",
                "raw": "Text.",
                "binary": "A whole file is one event, with base64 in `_raw`.",
            }
        ),
        "How to read the data.",
        default="auto",
        name="payload-mode",
    )
    trigger = key(
        ANY_VALUE_SHAPE, f"When to read again: `interval`, `cron` or `message`. {UNSUPPORTED_NOTE}", default=None
    )

    @property
    def is_json(self) -> bool:
        return self.json or self.payload_mode == "json"

    @property
    def ignores_line_breaks(self) -> bool:
        return self.ignore_line_breaks or self.ignore_linebreaks

    def get_own_effects(self) -> Iterator[FieldEffect]:
        if self.is_json or not self.is_supported:
            yield UnknownFieldsEffect()
        if not self.is_json:
            yield WriteEffect(RAW_FIELD, self.diagnostic_span, "string", self.is_supported)


class SupportedInput(JobInput):
    is_supported = True
    accepts_unknown_keys = False

    interval = key(ANY_VALUE_SHAPE, f"A legacy alias of `trigger.interval`. {UNSUPPORTED_NOTE}", default=None)
    cron = key(ANY_VALUE_SHAPE, f"A legacy alias of `trigger.cron`. {UNSUPPORTED_NOTE}", default=None)


class EchoInput(SupportedInput):
    """Inline events, one on each line."""

    unsupported_keys = ("trigger", "interval", "cron")

    event = key(TEXT, "The data.")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield from super().get_own_effects()
        event_texts = [self.event] if self.ignores_line_breaks else self.event.split("\n")[:MAX_TYPE_INFERENCE_EVENTS]
        field_types_per_event = [
            dict(_get_field_types(_try_parse_json(text))) for text in event_texts if text.strip() and self.is_json
        ]
        first_type_by_field = {
            name: field_type
            for type_by_field in reversed(field_types_per_event)
            for name, field_type in type_by_field.items()
        }
        for name, field_type in first_type_by_field.items():
            yield WriteEffect(
                name,
                self.get_key_span("event"),
                field_type,
                all(type_by_field.get(name, "null") != "null" for type_by_field in field_types_per_event),
            )


class FilesInput(SupportedInput):
    """Reads the files that match a pattern, once."""

    unsupported_keys = (
        *EchoInput.unsupported_keys,
        "remove-after",
        "max-read-size",
        "data-dir",
        "fingerprinting",
        "glob-minimum-cooldown",
    )

    path = key(
        FILE_PATH_SHAPE, "A file or a glob pattern, relative to the job's directory. A `.gz` file is decompressed."
    )
    include = optional(ListOf(FILE_PATH_SHAPE, allows_scalar=True), "More files or patterns.")
    exclude = optional(ListOf(FILE_PATH_SHAPE, allows_scalar=True), "Files or patterns to skip.")
    raw = key(BOOLEAN, "A legacy alias of `json`.", default=False)
    oldest_first = key(BOOLEAN, "Read the oldest file first, not the newest.", default=False, name="oldest-first")
    file_path_field = key(
        OUTPUT_FIELD_SHAPE, "The field to write the file's path to.", default=None, name="file-path-field"
    )
    file_basename = key(
        BOOLEAN, "Remove the directory and the extension from that path.", default=False, name="file-basename"
    )
    encoding = key(
        ParsedScalarShape("an encoding such as `windows-1252`", _parse_encoding, ""),
        "The text encoding of the files.",
        default="UTF-8",
    )
    ignore_older_than = key(
        IntegerShape(),
        "Skip files last modified before this Unix time, in seconds.",
        default=0,
        name="ignore-older-than",
    )
    max_line_size = key(
        BYTE_SIZE_SHAPE,
        "The maximum size of a line. A longer line stops the run.",
        default=MAX_RECORD_BYTES,
        name="max-line-size",
    )
    stop_reading_after = key(
        BOOLEAN,
        "Stop after the existing files, instead of waiting for new ones.",
        default=True,
        name="stop-reading-after",
    )
    start_at_beginning = key(
        BOOLEAN, "Read each file from its start. This engine always does.", default=True, name="start-at-beginning"
    )
    remove_after = key(
        IntegerShape(),
        f"Delete a file this many seconds after reading it. {UNSUPPORTED_NOTE}",
        default=None,
        name="remove-after",
    )
    max_read_size = key(
        ANY_VALUE_SHAPE, f"The maximum size of one read. {UNSUPPORTED_NOTE}", default=None, name="max-read-size"
    )
    data_dir = key(TEXT, f"The directory for checkpoints. {UNSUPPORTED_NOTE}", default=None, name="data-dir")
    fingerprinting = key(ANY_VALUE_SHAPE, f"How files are identified. {UNSUPPORTED_NOTE}", default=None)
    glob_minimum_cooldown = key(
        ANY_VALUE_SHAPE,
        f"The minimum interval between directory scans. {UNSUPPORTED_NOTE}",
        default=None,
        name="glob-minimum-cooldown",
    )

    @property
    def is_json(self) -> bool:
        return super().is_json or self.raw

    def find_unsupported_options(self) -> Iterator[tuple[Span, str]]:
        yield from super().find_unsupported_options()
        if not self.stop_reading_after:
            yield self.get_key_span("stop-reading-after"), "`stop-reading-after: false`"

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield from super().get_own_effects()
        if self.file_path_field:
            yield create_write_effect(self.file_path_field, self.diagnostic_span, "string", is_always_present=True)


class ExecInput(JobInput):
    """Reads the output of a command. Not supported by this engine: use `--input FILE` to replace it."""

    command = key(TEXT, "The command, run by the system shell.")
    no_strip_linefeeds = key(BOOLEAN, "Keep line breaks in the command.", default=False, name="no-strip-linefeeds")
    result = key(ANY_VALUE_SHAPE, "The fields for standard output, standard error and the exit status.", default=None)
    env = key(ANY_VALUE_SHAPE, "Environment variables for the command.", default=None)
    timeout = key(TEXT, "The timeout of the command.", default=None)


class HttpPollInput(JobInput):
    """Reads the response to an HTTP request. Not supported by this engine: use `--input FILE` to replace it."""

    url = key(TEMPLATE_SHAPE, "The URL to request.", default=None)
    method = key(TEXT, "The HTTP method.", default="get")
    headers = optional(MapOf(TEMPLATE_SHAPE), "Headers of the request.")
    query = optional(MapOf(TEMPLATE_SHAPE), "Query parameters.")
    body = key(TEMPLATE_SHAPE, "The request body.", default=None)
    events_field = key(TEXT, "The array in the response whose items become events.", default=None, name="events-field")
    timeout = key(TEXT, "The timeout of one request.", default=None)


class JobOutput(JobStep):
    """A LyftData output that this engine checks but cannot run."""

    is_supported = False
    accepts_unknown_keys = True

    input_field = key(
        FIELD_NAME_SHAPE,
        "Write this field instead of the whole event. If it is missing or null, nothing is written.",
        default=None,
        name="input-field",
    )


class SupportedOutput(JobOutput):
    is_supported = True
    accepts_unknown_keys = False
    unsupported_keys: ClassVar[tuple[str, ...]] = ("batch",)

    batch = key(ANY_VALUE_SHAPE, f"Write events in batches. {UNSUPPORTED_NOTE}", default=None)


class FileOutput(SupportedOutput):
    """Appends one line to a file for each event. The file changes only if the run succeeds."""

    unsupported_keys = ("batch", "compress-after")

    path = key(
        TEMPLATE_SHAPE,
        ("The file, relative to the job's directory. A `${field}` in it cannot escape the directory that precedes it."),
    )
    truncate = key(BOOLEAN, "Replace the file's existing content instead of appending.", default=False)
    file_per_event = key(BOOLEAN, "Each event overwrites its file.", default=False, name="file-per-event")
    compress_after = key(
        BOOLEAN, f"Compress each finished file. {UNSUPPORTED_NOTE}", default=False, name="compress-after"
    )


class PrintOutput(SupportedOutput):
    """Prints a line for each event."""

    shorthand_key = "output"

    output = key(create_choice_shape(("stdout", "stderr", "STDOUT", "STDERR")), "Where to print.", default="stdout")


class DiscardOutput(SupportedOutput):
    """Discards the events."""


_UNSUPPORTED_INPUT_KINDS = (
    *("azure-blob", "file-store", "gcs", "http-server", "internal-messages", "s3", "trigger", "windows-event-log"),
    *("worker-channel", "tcp", "udp"),
)
_UNSUPPORTED_OUTPUT_KINDS = (
    *("azure-blob", "file-store", "gcs", "http-get", "http-post", "message", "s3", "splunk-hec", "web-dav-store"),
    *("worker-channel", "write", "exec", "amqp", "tcp", "http-server"),
)
INPUT_SHAPE = StepShape(
    "input",
    {
        "echo": EchoInput,
        "files": FilesInput,
        "exec": ExecInput,
        "http-poll": HttpPollInput,
        **dict.fromkeys(_UNSUPPORTED_INPUT_KINDS, JobInput),
    },
    JobInput,
)
OUTPUT_SHAPE = StepShape(
    "output",
    {
        "file": FileOutput,
        "print": PrintOutput,
        "discard": DiscardOutput,
        **dict.fromkeys(_UNSUPPORTED_OUTPUT_KINDS, JobOutput),
    },
    JobOutput,
)


def _try_parse_json(text: str) -> PlainValue:
    try:
        value: PlainValue = json.loads(text)
    except ValueError, RecursionError:
        return None
    return value


def _get_field_types(value: PlainValue, prefix: str = "", remaining_depth: int = 4) -> Iterator[tuple[str, str]]:
    """The dotted name and the JSON type of each field of `value`, down to `remaining_depth` levels."""
    for name, child in value.items() if isinstance(value, dict) and remaining_depth else ():
        yield prefix + name, get_json_type(child)
        yield from _get_field_types(child, f"{prefix}{name}.", remaining_depth - 1)
