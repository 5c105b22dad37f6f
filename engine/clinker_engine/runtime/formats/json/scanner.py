"""Decodes the records of a JSON file one window at a time, so that the document need not fit in memory."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, cast

import msgspec
import polars as pl

from clinker_engine.base.diagnostics import format_names
from clinker_engine.pipeline.endpoints.data_differences import CR_LINE_ENDINGS, MALFORMED_FILES
from clinker_engine.runtime.formats.json.numbers import decode_number
from clinker_engine.runtime.formats.json.record_shape import JsonRecordShape
from clinker_engine.runtime.formats.json.syntax_errors import describe_invalid_json, find_lone_surrogate
from clinker_engine.runtime.formats.reading.data_file import (
    DataError,
    DataFile,
    normalize_line_ends,
    take_complete_lines,
)

_WHITESPACE_PATTERN = re.compile(r"[ \t\r\n]*")
_FIRST_KEY_PATTERN = re.compile(rb'\s*\{\s*"[^"]*"')
_ARRAY_END_PATTERN = re.compile(rb"\s*\]\s*")
_CR_BETWEEN_RECORDS_PATTERN = re.compile(rb"\}[ \t]*\r[ \t\r]*\{")
_PEEK_BYTES = 4096
_TRUNCATED_MESSAGE = "The file ends in the middle of a JSON value. It may be truncated."
_NDJSON_HINT = (
    " Each line must be a complete object. For an array inside an object, set `record_path`."
    " For an object that is one row, set `format: document`."
)
_DECODE_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_scan_value = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


class LocatedJsonRecord(NamedTuple):
    line_number: int
    text: bytes


class JsonChunk(NamedTuple):
    records: list[object]
    end_offset: int
    locate_records: Callable[[], list[LocatedJsonRecord]]
    """Rereads the records, to get their line numbers and text."""
    text: bytes
    """The JSON of `records`."""
    fields: dict[str, pl.Series] | None = None
    """Replaces `records` if all of them had the scanner's `expected_record_shape`."""


class JsonScanner:
    """With `preserves_number_text`, a number that a float would respell is decoded as the bytes of its text."""

    def __init__(self, file: DataFile, *, preserves_number_text: bool = False) -> None:
        self.expected_record_shape: JsonRecordShape | None = None
        """The expected shape of the next records."""
        self._file = file
        self._is_past_records = False
        self._item_separator = ","
        self._decoder = msgspec.json.Decoder(float_hook=decode_number if preserves_number_text else None)
        file.seek_to_start()

    def read_chunks(self, json_format: str | None, record_path: str | None) -> Iterator[JsonChunk]:
        try:
            with self._convert_recursion_error():
                yield from self._read_by_format(json_format, record_path)
        except DataError:
            if self._is_past_records:
                self._file.report_difference(MALFORMED_FILES, "is invalid after the array at `record_path`")
            raise

    def read_pruned_value(self, paths: Sequence[Sequence[str]]) -> object:
        """The first value of the file, without the object members that are on none of `paths`."""
        with self._convert_recursion_error():
            return self._read_pruned_value(paths) if self._peek_character() else {}

    @contextmanager
    def _convert_recursion_error(self) -> Iterator[None]:
        try:
            yield
        except RecursionError:
            raise self._create_error("The JSON is nested too deeply.") from None

    def _read_pruned_value(self, paths: Sequence[Sequence[str]]) -> object:
        opening_character = self._peek_character()
        if all(paths) and opening_character == "[" and not any(path[0].isdigit() for path in paths):
            self._skip_value()
            return []
        if not all(paths) or opening_character != "{":
            return self._read_value()
        members = {}
        for key in self._iter_keys():
            if member_paths := [path[1:] for path in paths if path[0] == key]:
                members[key] = self._read_pruned_value(member_paths)
            else:
                self._skip_value()
        return members

    def _read_by_format(self, json_format: str | None, record_path: str | None) -> Iterator[JsonChunk]:
        if record_path is not None:
            yield from self._read_array_at_path(record_path.split("."), record_path)
        elif json_format == "object":
            raise self._file.create_error("`format: object` needs a `record_path` to the array of rows.")
        elif not self._peek_character():
            return
        elif json_format == "document":
            self._item_separator = ""
            yield from self._read_items()
        elif json_format == "array" or (json_format is None and self._peek_character() == "["):
            yield from self._read_array("The file is not a JSON array. For one object per line, set `format: ndjson`.")
        elif json_format is None and self._peek_character() != "{":
            raise self._create_syntax_error("The file is not a JSON array or NDJSON, which start with `[` or `{`")
        else:
            yield from self._read_ndjson()
        if self._peek_character():
            raise self._create_syntax_error("There is more text after the end of the JSON")

    def _read_ndjson(self) -> Iterator[JsonChunk]:
        file = self._file
        for window, is_eof in file.iter_windows():
            data, start_offset = take_complete_lines(window, is_eof), file.offset
            fields = self.expected_record_shape.read_matching_lines(data) if self.expected_record_shape else None
            records = [] if fields else self._decode_lines(data)
            if records and b"\r" in data and _CR_BETWEEN_RECORDS_PATTERN.search(data):
                file.report_difference(CR_LINE_ENDINGS, "has lines that end in CR alone")
            file.offset += len(data)
            if records or fields:
                yield JsonChunk(
                    records,
                    file.offset,
                    partial(_locate_ndjson_records, file, start_offset, len(data)),
                    data if records else b"",
                    fields,
                )

    def _decode_lines(self, data: bytes) -> list[object]:
        with suppress(*_DECODE_ERRORS):
            return list(map(self._decoder.decode, filter(bytes.strip, io.BytesIO(normalize_line_ends(data)))))
        records, offset = [], self._file.offset
        for line in data.splitlines(keepends=True):
            if text := line.rstrip():
                records.append(
                    self._decode_value(text, offset, _NDJSON_HINT if text.endswith((b"{", b"[", b",")) else "")
                )
            offset += len(line)
        return records

    def _read_array_at_path(self, remaining_keys: list[str], record_path: str) -> Iterator[JsonChunk]:
        if not remaining_keys:
            yield from self._read_array(f"The value at `record_path: {record_path}` is not an array.")
            self._is_past_records = True
            return
        seen_keys = []
        for key in self._iter_keys() if self._peek_character() == "{" else ():
            if key == remaining_keys[0] and key in seen_keys:
                raise self._create_error(f"The key `{key}` of `record_path` occurs twice in its object.")
            seen_keys.append(key)
            if key == remaining_keys[0]:
                yield from self._read_array_at_path(remaining_keys[1:], record_path)
            else:
                self._skip_value()
        if remaining_keys[0] not in seen_keys:
            available_keys_text = f" The keys there are {format_names(seen_keys)}." if seen_keys else ""
            raise self._file.create_error(
                f"`record_path: {record_path}` needs a key `{remaining_keys[0]}` "
                f"that the file lacks.{available_keys_text}"
            )

    def _iter_keys(self) -> Iterator[str]:
        """The keys of an object. The caller consumes each value."""
        self._consume_character("{")
        if self._peek_character() == "}":
            self._consume_character("}")
            return
        while True:
            if self._peek_character() != '"':
                self._consume_character('"')
            key = str(self._read_value())
            self._consume_character(":")
            yield key
            if self._consume_character(",}") == "}":
                return

    def _skip_value(self) -> None:
        if (opening_character := self._peek_character()) == "{":
            for _ in self._iter_keys():
                self._skip_value()
        elif opening_character == "[":
            for _ in self._read_array(""):
                pass
        else:
            self._read_value()

    def _read_value(self) -> object:
        file = self._file
        for window, is_eof in file.iter_windows(_PEEK_BYTES):
            if (byte_count := self._find_value_end(window.decode("latin-1"), 0, is_eof)) is not None:
                file.offset += byte_count
                return self._decode_value(window[:byte_count], file.offset - byte_count)
        raise self._create_error(_TRUNCATED_MESSAGE)

    def _read_array(self, not_array_message: str) -> Iterator[JsonChunk]:
        if self._peek_character() != "[":
            raise self._create_error(not_array_message)
        self._consume_character("[")
        if self._peek_character() == "]":
            self._consume_character("]")
            return
        for chunk in self._read_items():
            yield chunk
            if self._consume_character(",]") == "]":
                return
        raise self._create_error(_TRUNCATED_MESSAGE)

    def _read_items(self) -> Iterator[JsonChunk]:
        """The items of an array, or top-level values. The caller consumes the separator after each chunk."""
        file = self._file
        for window, is_eof in file.iter_windows():
            start_offset = file.offset
            data = self._take_probable_items(window, is_eof)
            fields = (
                self.expected_record_shape.read_matching_items(data) if self.expected_record_shape and data else None
            )
            records = [] if fields else self._decode_items_in_bulk(data)
            if not (records or fields):
                records, byte_count = self._decode_items_individually(window, is_eof)
                data = window[:byte_count]
            if records or fields:
                file.offset += len(data)
                locate_records = partial(self._locate_items, start_offset, len(data))
                yield JsonChunk(records, file.offset, locate_records, data if records else b"", fields)

    def _take_probable_items(self, window: bytes, is_eof: bool) -> bytes:
        """The bytes before a `]` that ends the file, or else before the last object that starts like the first.

        They are whole items if they are valid JSON.
        """
        if not self._item_separator or not (first_key_match := _FIRST_KEY_PATTERN.match(window)):
            return b""
        if is_eof and _ARRAY_END_PATTERN.fullmatch(window, end_offset := window.rfind(b"}") + 1):
            return window[:end_offset]
        last_item_offset = max(window.rfind(first_key_match[0].lstrip()), 0)
        end_offset = window.rfind(b"},", 0, last_item_offset) + 1
        return window[:end_offset] if not window[end_offset + 1 : last_item_offset].strip() else b""

    def _decode_items_in_bulk(self, data: bytes) -> list[object]:
        """Empty if `data` is invalid."""
        try:
            return cast(list[object], self._decoder.decode(b"[%b]" % data))
        except _DECODE_ERRORS:
            return []

    def _decode_items_individually(self, window: bytes, is_eof: bool) -> tuple[list[object], int]:
        spans = list(self._iter_item_spans(window, is_eof))
        records = [self._decode_value(window[start:end], self._file.offset + start) for start, end in spans]
        return records, spans[-1][1] if spans else 0

    def _iter_item_spans(self, data: bytes, is_eof: bool) -> Iterator[tuple[int, int]]:
        text = data.decode("latin-1")  # One character per byte keeps character offsets equal to byte offsets.
        start = _skip_whitespace(text, 0)
        while (self._item_separator or start < len(text)) and (end := self._find_value_end(text, start, is_eof)):
            yield start, end
            separator_offset = _skip_whitespace(text, end)
            if not text.startswith(self._item_separator, separator_offset):
                return
            start = _skip_whitespace(text, separator_offset + len(self._item_separator))

    def _find_value_end(self, text: str, start: int, is_eof: bool) -> int | None:
        """The offset after the value at `start`. None if the value may continue past the end of `text`."""
        try:
            end = _scan_value(text, start)[1]
        except json.JSONDecodeError as error:
            is_in_string = error.msg.startswith("Unterminated")
            if not is_eof and (is_in_string or error.pos > len(text) - len(r"\ud83d\ude00")):
                return None
            is_truncated = is_in_string or error.pos >= len(text)
            message = (
                _TRUNCATED_MESSAGE
                if is_truncated
                else describe_invalid_json(error.msg, text[error.pos :].encode("latin-1"))
            )
            raise self._file.create_error_at(self._file.offset + error.pos, message) from None
        return end if is_eof or end < len(text) - len("e+") else None

    def _locate_items(self, start_offset: int, byte_count: int) -> list[LocatedJsonRecord]:
        data = self._file.read(start_offset, byte_count)
        spans = list(self._iter_item_spans(data, is_eof=True))
        line_numbers = self._file.get_line_numbers(start_offset, (item_start for item_start, _ in spans), data)
        return [
            LocatedJsonRecord(line_number, data[item_start:item_end])
            for line_number, (item_start, item_end) in zip(line_numbers, spans, strict=True)
        ]

    def _decode_value(self, data: bytes, offset: int, hint: str = "") -> object:
        try:
            return self._decoder.decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            self._file.decode(data, offset)
            cause, _, error_offset_text = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
            error_offset = int(error_offset_text.rstrip(")")) if error_offset_text else 0
            # msgspec reports a lone surrogate in the last bytes of `data` as truncation.
            if ("truncated" in cause or "surrogate" in cause) and (surrogate_offset := find_lone_surrogate(data)):
                cause, error_offset = "Unpaired UTF-16 surrogate", surrogate_offset
            cause = "The value is incomplete" if "truncated" in cause else cause.partition(" - at ")[0]
            raise self._file.create_error_at(
                offset + error_offset, describe_invalid_json(cause, data[error_offset:]) + hint
            ) from None

    def _peek_character(self) -> str:
        """The next character after any white space, which is consumed. Empty at the end of the file."""
        for window, _ in self._file.iter_windows(_PEEK_BYTES):
            remaining_bytes = window.lstrip(b" \t\r\n")
            self._file.offset += len(window) - len(remaining_bytes)
            if remaining_bytes:
                return chr(remaining_bytes[0])
        return ""

    def _consume_character(self, allowed_characters: str) -> str:
        if not (character := self._peek_character()):
            raise self._create_error(_TRUNCATED_MESSAGE)
        if character not in allowed_characters:
            cause = "Expecting " + " or ".join(f"`{allowed_character}`" for allowed_character in allowed_characters)
            raise self._create_syntax_error(cause)
        self._file.offset += 1
        return character

    def _create_syntax_error(self, cause: str) -> Exception:
        return self._create_error(describe_invalid_json(cause, self._file.read(self._file.offset, _PEEK_BYTES)))

    def _create_error(self, message: str) -> Exception:
        return self._file.create_error_at(self._file.offset, message)


def _skip_whitespace(text: str, start: int) -> int:
    match = _WHITESPACE_PATTERN.match(text, start)
    return match.end() if match else start


def _locate_ndjson_records(file: DataFile, start_offset: int, byte_count: int) -> list[LocatedJsonRecord]:
    numbered_lines = enumerate(file.read(start_offset, byte_count).splitlines(), file.get_line_number(start_offset))
    return [LocatedJsonRecord(line_number, line) for line_number, line in numbered_lines if line.strip()]
