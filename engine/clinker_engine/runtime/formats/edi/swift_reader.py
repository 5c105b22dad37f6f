"""Reads SWIFT MT messages, and bank statement files that have their fields without blocks."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from clinker_engine.pipeline.endpoints.data_differences import EDI_FILE_VARIATIONS
from clinker_engine.pipeline.endpoints.document_differences import ABSENT_HEADER_SECTION
from clinker_engine.pipeline.endpoints.source_config import SwiftSourceConfig
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, Document
from clinker_engine.runtime.formats.reading.data_file import DataFile, RawBlock, quote_excerpt
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration

_BLOCK_ID_BY_NAME = {"basic_header": "1", "app_header": "2", "user_header": "3", "trailer": "5"}
_MESSAGE_SEPARATOR_PATTERN = re.compile(rb"(?:[\x00-\x20!$;}]|\{(?=[\r\n]))*")
"""Also the stray punctuation that some exports leave after a message. It cannot start a block or a field."""
_BLOCK_START_PATTERN = re.compile(rb"\{([1-5S]):")
_NESTED_BODY_PATTERN = re.compile(rb"((?:[^{}]++|\{[^{}]*+\})*+)\}")
_TEXT_BODY_PATTERN = re.compile(rb"(|.*?[\r\n])-\}", re.DOTALL)
_FIELD_START_PATTERN = re.compile(rb"(?:\A|\r?\n):([0-9A-Za-z]+):")
_BRACED_FIELD_PATTERN = re.compile(rb"\{([^{}:]+):([^{}]*)\}")
_STATEMENT_START_PATTERN = re.compile(rb"^[\x00-\x09\x0b-\x1f]*(:20:)", re.MULTILINE)
_STATEMENT_END_PATTERN = re.compile(
    rb"\r?\n[\x00-\x09\x0b-\x1f]*(?:-(?:XXX)?[\x00-\x09\x0b-\x20]*$|(?=:20:))", re.MULTILINE
)
_SAMPLE_BYTES = 64 * 1024


class _Field(NamedTuple):
    offset: int
    tag: bytes
    value: bytes


class _Message(NamedTuple):
    body_by_block_id: dict[str, bytes]
    fields: list[_Field]
    end_offset: int


class _MessageError(Exception):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


class SwiftReader:
    def __init__(self, declaration: SourceDeclaration) -> None:
        assert isinstance(declaration.config, SwiftSourceConfig)
        self._max_fields = declaration.config.options.max_fields
        self._document_table = declaration.document_usage.document_table
        self._block_id_by_section = {
            name: _BLOCK_ID_BY_NAME.get(block_id := str(section.extract.segment), block_id)
            for name, section in declaration.document_usage.get_used_sections(declaration.config).items()
        }

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        file.seek_to_start()
        sample = file.read(file.offset, _SAMPLE_BYTES)
        has_swift_blocks = bool(
            _BLOCK_START_PATTERN.match(sample, _skip_separators(sample, 0))
        ) or not _STATEMENT_START_PATTERN.search(sample)
        if file.offset or not has_swift_blocks:
            file.report_difference(EDI_FILE_VARIATIONS, "does not start with a block")
        message_count = 0
        for window, is_eof in file.iter_windows():
            window_offset = file.offset
            try:
                messages = list(_iter_messages(window, is_eof, has_swift_blocks=has_swift_blocks))
            except _MessageError as error:
                raise file.create_error_at(window_offset + error.offset, str(error)) from None
            if not messages:
                continue
            message_count += len(messages)
            if message_count > 1 or any("S" in message.body_by_block_id for message in messages):
                file.report_difference(EDI_FILE_VARIATIONS, "has several messages, or an `S` block")
            elif window[messages[-1].end_offset :].strip() or b"{4:{" in window:
                file.report_difference(EDI_FILE_VARIATIONS, "has text after its message, or pairs in block 4")
            file.decode(window[: messages[-1].end_offset], window_offset)
            file.offset += messages[-1].end_offset
            get_line_numbers = partial(
                _get_line_numbers, file, window_offset, messages[-1].end_offset, has_swift_blocks=has_swift_blocks
            )
            yield self._create_raw_block(file, window_offset, messages, get_line_numbers)
        if not message_count:
            raise file.create_error("The file has no SWIFT message.")

    def _create_raw_block(
        self, file: DataFile, window_offset: int, messages: list[_Message], get_line_numbers: partial[Sequence[int]]
    ) -> RawBlock:
        for message in messages:
            if len(message.fields) > self._max_fields:
                error_message = f"The message has {len(message.fields)} fields, but `max_fields` is {self._max_fields}."
                raise file.create_error_at(window_offset + message.fields[self._max_fields].offset, error_message)
        fields = [field for message in messages for field in message.fields]
        columns = {
            "block": pl.Series(["4"] * len(fields), dtype=pl.String),
            "tag": pl.Series([field.tag.decode() for field in fields], dtype=pl.String),
            "value": pl.Series([field.value.decode() or None for field in fields], dtype=pl.String),
        }
        hidden_columns = {}
        if self._document_table:
            document_ids = []
            for message in messages:
                sections = {
                    name: {"body": message.body_by_block_id[block_id].decode()}
                    for name, block_id in self._block_id_by_section.items()
                    if block_id in message.body_by_block_id
                }
                if absent_section_name := next(
                    (name for name in self._block_id_by_section if name not in sections), None
                ):
                    file.report_difference(
                        ABSENT_HEADER_SECTION, f"has no block {self._block_id_by_section[absent_section_name]}"
                    )
                document_ids += [self._document_table.add(Document(sections))] * len(message.fields)
            hidden_columns[DOCUMENT_ID_COLUMN] = pl.Series(document_ids, dtype=pl.Int64)
        return RawBlock(columns, len(fields), file.offset, get_line_numbers, hidden_columns=hidden_columns)


def _get_line_numbers(file: DataFile, start_offset: int, byte_count: int, *, has_swift_blocks: bool) -> Sequence[int]:
    data = file.read(start_offset, byte_count)
    messages = _iter_messages(data, is_eof=True, has_swift_blocks=has_swift_blocks)
    return file.get_line_numbers(start_offset, (field.offset for message in messages for field in message.fields), data)


def _skip_separators(data: bytes, start: int) -> int:
    match = _MESSAGE_SEPARATOR_PATTERN.match(data, start)
    return match.end() if match else start


def _iter_messages(data: bytes, is_eof: bool, *, has_swift_blocks: bool) -> Iterator[_Message]:
    """The complete messages of `data`."""
    offset = 0
    while message := (_parse_block_message if has_swift_blocks else _parse_bank_statement)(data, offset, is_eof):
        yield message
        offset = message.end_offset


def _parse_block_message(data: bytes, offset: int, is_eof: bool) -> _Message | None:
    """A message ends before a block 1, or before a block that it already has."""
    body_by_block_id: dict[str, bytes] = {}
    fields: list[_Field] = []
    while (block_start := _skip_separators(data, offset)) < len(data):
        if not (opening_match := _BLOCK_START_PATTERN.match(data, block_start)):
            if not is_eof and len(data) - block_start < len("{1:"):
                return None
            text = quote_excerpt(data[block_start:].splitlines()[0].decode(errors="backslashreplace"))
            raise _MessageError(f"Expected a block such as `{{1:`, but found {text}.", block_start)
        block_id = opening_match[1].decode()
        if body_by_block_id and (block_id == "1" or block_id in body_by_block_id):
            return _Message(body_by_block_id, fields, offset)
        is_text_block = block_id == "4" and not data.startswith((b"{", b"}"), opening_match.end())
        if not (
            body_match := (_TEXT_BODY_PATTERN if is_text_block else _NESTED_BODY_PATTERN).match(
                data, opening_match.end()
            )
        ):
            if not is_eof:
                return None
            raise _MessageError(f"Block {block_id} has no closing `{'-}' if is_text_block else '}'}`.", block_start)
        if is_text_block:
            fields = _parse_fields(body_match[1], body_match.start())
        elif block_id == "4":
            fields = [
                _Field(field_match.start(), field_match[1], field_match[2])
                for field_match in _BRACED_FIELD_PATTERN.finditer(data, *body_match.span())
            ]
        body_by_block_id[block_id], offset = body_match[1], body_match.end()
    return _Message(body_by_block_id, fields, offset) if body_by_block_id and is_eof else None


def _parse_bank_statement(data: bytes, offset: int, is_eof: bool) -> _Message | None:
    if not (opening_match := _STATEMENT_START_PATTERN.search(data, offset)):
        return None
    closing_match = _STATEMENT_END_PATTERN.search(data, opening_match.end())
    if not is_eof and (not closing_match or closing_match.end() == len(data)):
        return None
    body = (
        data[opening_match.start(1) : closing_match.start()]
        if closing_match
        else data[opening_match.start(1) :].rstrip(b"\0\x03\x1a\r\n")
    )
    return _Message(
        {}, _parse_fields(body, opening_match.start(1)), closing_match.start() if closing_match else len(data)
    )


def _parse_fields(body: bytes, offset: int) -> list[_Field]:
    field_start_matches = list(_FIELD_START_PATTERN.finditer(body))
    if leading_text := body[: field_start_matches[0].start() if field_start_matches else None].strip():
        line = quote_excerpt(leading_text.splitlines()[0].decode(errors="backslashreplace"))
        raise _MessageError(f"Expected a field such as `:20:` in block 4, but found {line}.", offset)
    field_ends = [
        *(match.start() for match in field_start_matches[1:]),
        len(body.removesuffix(b"\n").removesuffix(b"\r")),
    ]
    return [
        _Field(offset + match.start(1), match[1], body[match.end() : end])
        for match, end in zip(field_start_matches, field_ends, strict=False)
    ]
