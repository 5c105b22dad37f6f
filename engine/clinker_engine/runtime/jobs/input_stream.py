"""Splits a byte stream into records, one block at a time."""

import codecs
import io
import re
from collections.abc import Buffer, Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.span import Span
from clinker_engine.runtime.errors import InputOutputError
from clinker_engine.runtime.formats.reading.byte_sources import ByteSource, ByteSourceError, create_byte_source

BLOCK_BYTES = 64 * 1024
_MAX_BYTES_PER_CHARACTER = 4
_MULTILINE_JSON_START_PATTERN = re.compile(r"\s*(?:[{\[]\s*$|\[\s*\{)")
_C1_CONTROL_PATTERN = re.compile("[\x80-\x9f]")
_JSON_STRING_PATTERN = re.compile(r'"(?:[^"\\]|\\.)*+"')

type TextsAndLineNumbers = tuple[list[str], Sequence[int]]
"""The texts of records, and the line number at which each starts."""


class _ByteSourceReader(io.RawIOBase):
    def __init__(self, source: ByteSource) -> None:
        self._source = source
        self._offset = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._source.read(self._offset, len(view))
        view[: len(data)] = data
        self._offset += len(data)
        return len(data)

    def tell(self) -> int:
        """The offset in the stored file, which may be compressed."""
        return self._source.get_on_disk_offset(self._offset)


@contextmanager
def open_input_file(path: Path, display_path: str, span: Span | None) -> Iterator[io.BufferedReader]:
    """Reads a regular file as a pipeline does: decompressed, and in the version that was opened. A pipe is streamed."""
    try:
        if not path.is_file():
            with path.open("rb") as pipe:
                yield pipe
            return
        with closing(create_byte_source(path)) as source:
            yield io.BufferedReader(_ByteSourceReader(source))
    except ByteSourceError as error:
        raise InputOutputError(f"{display_path}: {error}", span) from None
    except OSError as error:
        raise InputOutputError(f"Cannot read `{display_path}`: {error.strerror}.", span) from None


class JobInputStream(NamedTuple):
    display_path: str
    file: io.BufferedIOBase
    span: Span | None
    encoding: str
    max_record_bytes: int

    def read_bytes(self) -> bytes:
        data = self.file.read(self.max_record_bytes + 1)
        self.check_record_size(len(data), 1)
        return data

    def read_text(self) -> str:
        return "".join(self._replace(file=io.BytesIO(self.read_bytes())).read_text_blocks())

    def read_text_blocks(self) -> Iterator[str]:
        """Decoded text with LF line endings. Each block is whatever has arrived, so a pipe's lines are not delayed."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(), translate=True)
        is_latin_1 = codecs.lookup(self.encoding).name == "iso8859-1"
        line_number, data, is_first_text = 1, b".", True
        while data:
            data = self.file.read1(BLOCK_BYTES)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                line_number += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
                hint = (
                    "Save the file as UTF-8, or set `encoding` in a `files` input: Windows often writes `windows-1252`."
                )
                raise self.create_error(line_number, f"The text is not {self.encoding}. {hint}") from None
            if is_first_text and text:
                text, is_first_text = text.removeprefix("\ufeff"), False
            if is_latin_1 and (control_match := _C1_CONTROL_PATTERN.search(text)):
                message = "The text has a control character in ISO-8859-1. It is probably `encoding: windows-1252`."
                raise self.create_error(line_number + text.count("\n", 0, control_match.start()), message)
            line_number += text.count("\n")
            yield text

    def read_lines(self) -> Iterator[TextsAndLineNumbers]:
        pending_parts: list[str] = []
        line_number, pending_bytes = 1, 0
        for text_block in self.read_text_blocks():
            *lines, incomplete_line = text_block.split("\n")
            if pending_bytes + len(text_block) * _MAX_BYTES_PER_CHARACTER > self.max_record_bytes:
                for index, line in enumerate((*lines, incomplete_line)):
                    self.check_record_size(
                        self._count_bytes(line) + (0 if index else pending_bytes), line_number + index
                    )
            if lines:
                lines[0] = "".join([*pending_parts, lines[0]])
                yield lines, range(line_number, line_number + len(lines))
                line_number, pending_parts, pending_bytes = line_number + len(lines), [], 0
            pending_parts.append(incomplete_line)
            pending_bytes += self._count_bytes(incomplete_line)
        if pending_bytes:
            yield ["".join(pending_parts)], [line_number]

    def read_csv_record_texts(self, delimiters: str) -> Iterator[TextsAndLineNumbers]:
        """Lines, joined where a quoted cell contains a line break."""
        quoted_cell_pattern = re.compile(rf'(?:^|(?<=[{re.escape(delimiters)}]))"(?:[^"]|"")*+("?)')

        def is_incomplete(lines: list[str]) -> bool:
            last_line = '"' * (len(lines) > 1) + lines[-1]
            return '"' in last_line and quoted_cell_pattern.findall(last_line)[-1:] == [""]

        return self._join_multiline_records(lambda _: True, is_incomplete, "quote")

    def read_json_record_texts(self) -> Iterator[TextsAndLineNumbers]:
        """Lines, joined from a lone `{` or `[`, or from `[{`, until the brackets close.

        Any other line is a record of its own, so that a truncated line does not absorb the following ones.
        """
        bracket_depth = 0

        def is_incomplete(lines: list[str]) -> bool:
            nonlocal bracket_depth
            if len(lines) == 1:
                bracket_depth = 0
                if not _MULTILINE_JSON_START_PATTERN.match(lines[0]):
                    return False
            text_without_strings = _JSON_STRING_PATTERN.sub("", lines[-1])
            bracket_depth += (
                text_without_strings.count("{")
                + text_without_strings.count("[")
                - text_without_strings.count("}")
                - text_without_strings.count("]")
            )
            return bracket_depth > 0

        # A line that opens a multi-line value sorts before `{"`, with which every line of ordinary NDJSON starts.
        return self._join_multiline_records(lambda lines: min(lines) < '{"', is_incomplete, "bracket")

    def _join_multiline_records(
        self,
        may_start_multiline: Callable[[list[str]], bool],
        is_incomplete: Callable[[list[str]], bool],
        opening_token_noun: str,
    ) -> Iterator[TextsAndLineNumbers]:
        """`may_start_multiline` is a fast check of a whole block. `is_incomplete` takes one record's lines."""
        pending_lines: list[str] = []
        start_line_number = record_bytes = 0
        for lines, line_numbers in self.read_lines():
            if not pending_lines and not may_start_multiline(lines):
                yield lines, line_numbers
                continue
            records, start_line_numbers = [], []
            for line, line_number in zip(lines, line_numbers, strict=True):
                if pending_lines:
                    record_bytes = (record_bytes or self._count_bytes(pending_lines[0])) + self._count_bytes(
                        "\n" + line
                    )
                    self.check_record_size(record_bytes, start_line_number)
                else:
                    start_line_number, record_bytes = line_number, 0
                pending_lines.append(line)
                if not is_incomplete(pending_lines):
                    records.append("\n".join(pending_lines))
                    start_line_numbers.append(start_line_number)
                    pending_lines = []
            yield records, start_line_numbers
        if pending_lines:
            raise self.create_error(
                start_line_number, f"A {opening_token_noun} opens here and is never closed. The file may be truncated."
            )

    def _count_bytes(self, text: str) -> int:
        """The size of `text` in `encoding`, without the byte order mark that some codecs add."""
        return len(text.encode(self.encoding, "replace")) - len("".encode(self.encoding))

    def check_record_size(self, record_bytes: int, line_number: int) -> None:
        if record_bytes > self.max_record_bytes:
            raise self.create_error(line_number, f"A record exceeds the limit of {self.max_record_bytes:,} bytes.")

    def create_error(self, line_number: int, message: str) -> InputOutputError:
        return InputOutputError(f"{self.display_path}:{line_number}: {message}", self.span)


def skip_blank_records(blocks: Iterable[TextsAndLineNumbers]) -> Iterator[TextsAndLineNumbers]:
    for texts, line_numbers in blocks:
        if all(map(str.strip, texts)):
            yield texts, line_numbers
        else:
            retained_indexes = [index for index, text in enumerate(texts) if text.strip()]
            yield [texts[index] for index in retained_indexes], [line_numbers[index] for index in retained_indexes]
