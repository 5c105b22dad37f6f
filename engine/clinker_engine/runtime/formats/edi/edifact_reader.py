"""Reads EDIFACT interchanges."""

import re
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType

import polars as pl

from clinker_engine.pipeline.endpoints.data_differences import EDI_FILE_VARIATIONS
from clinker_engine.pipeline.endpoints.source_config import EdifactSourceConfig
from clinker_engine.runtime.formats.edi.escapes import (
    DEFAULT_EDIFACT_DELIMITERS,
    EDIFACT_ASCII_SYNTAX_IDENTIFIERS,
    EDIFACT_UPSTREAM_SYNTAX_IDENTIFIERS,
    get_edifact_encoding,
    unescape_edifact,
)
from clinker_engine.runtime.formats.edi.interchanges import (
    EnvelopeLevel,
    InterchangeReader,
    InterchangeSyntax,
    InterchangeTracker,
    skip_padding,
)
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.masks import set_null_unless

_UNA_LENGTH = 9
_ESCAPE_PLACEHOLDERS = "\ufdd0\ufdd1\ufdd2"
"""Unicode noncharacters. They replace an escaped release character, separator and terminator during splitting."""


@dataclass(frozen=True)
class _EdifactSyntax(InterchangeSyntax):
    declares_ascii: bool

    @cached_property
    def _escape_sequences(self) -> list[str]:
        """A space in the UNA means that there is no release character."""
        release_character = self.delimiters[3]
        if release_character == " ":
            return []
        escaped_characters = (release_character, self.element_separator, self.terminator)
        return [release_character + character for character in escaped_characters]

    def split_segments(self, text: str) -> pl.Series:
        for escape, placeholder in zip(self._escape_sequences, _ESCAPE_PLACEHOLDERS, strict=False):
            text = text.replace(escape, placeholder)
        segments = super().split_segments(text)
        return set_null_unless(segments, ~segments.str.starts_with("UNA")).fill_null("")

    def describe_upstream_difference(self, data: bytes) -> str | None:
        if self.declares_ascii and not data.isascii():
            return "has non-ASCII text under `UNOA` or `UNOB`"
        release_character, escapable_characters = self.delimiters[3], self.delimiters[:2] + self.delimiters[3:]
        invalid_release_pattern = (
            f"{re.escape(release_character)}[^{re.escape(escapable_characters.replace(' ', ''))}]".encode()
        )
        if self._escape_sequences and re.search(
            invalid_release_pattern, re.sub(rb"UNA.{6}", b"", self._overwrite_escapes(data))
        ):
            return "has a release character that precedes no delimiter"
        return super().describe_upstream_difference(data)

    def decode_element(self, text: str) -> str:
        if text.isascii() and self.delimiters[3] not in text:
            return text
        return unescape_edifact(self.restore_escapes(text), self.delimiters) if self._escape_sequences else text

    def decode_column(self, column: pl.Series) -> pl.Series:
        release_character = self.delimiters[3]
        escapes = [*_ESCAPE_PLACEHOLDERS, *(release_character + character for character in self.delimiters)]
        return column.str.replace_many(
            {escape: self.decode_element(escape) for escape in escapes if escape != release_character * 2}
        )

    def restore_escapes(self, text: str) -> str:
        for escape, placeholder in zip(self._escape_sequences, _ESCAPE_PLACEHOLDERS, strict=False):
            text = text.replace(placeholder, escape)
        return text

    def get_raw_texts_with_escapes(self, segments: pl.Series) -> pl.Series | None:
        if (
            not self._escape_sequences
            or not (has_escape := segments.str.contains_any([self.delimiters[3], *_ESCAPE_PLACEHOLDERS])).any()
        ):
            return None
        return set_null_unless(segments, has_escape).str.replace_many(
            list(_ESCAPE_PLACEHOLDERS), self._escape_sequences
        )

    def _overwrite_escapes(self, data: bytes) -> bytes:
        for escape in (text.encode(self.encoding) for text in self._escape_sequences):
            data = data.replace(escape, b"_" * len(escape))
        return data


class _EdifactTracker(InterchangeTracker):
    levels = (
        EnvelopeLevel("UNB", "UNZ", 5, "interchanges"),
        EnvelopeLevel("UNG", "UNE", 5, "groups"),
        EnvelopeLevel("UNH", "UNT", 1, "messages"),
    )
    requires_groups = False
    envelope_column_names = ("msg_ref", "msg_type")
    header_element_number_by_column = MappingProxyType({"msg_ref": 1, "msg_type": 2})


class EdifactReader(InterchangeReader):
    trailer_tag = "UNZ"
    expected_header_description = "a `UNB` segment, after an optional `UNA`"

    def __init__(self, declaration: SourceDeclaration) -> None:
        assert isinstance(declaration.config, EdifactSourceConfig)
        super().__init__(declaration, declaration.config.options.max_elements)

    def _create_tracker(self, file: DataFile) -> _EdifactTracker:
        return _EdifactTracker(self._declaration, file)

    def _postprocess_fields(self, fields: dict[str, pl.Series]) -> dict[str, pl.Series]:
        return fields | {"msg_type": set_null_unless(fields["msg_type"], fields["seg_id"] == "UNH")}

    def _parse_syntax(self, header: bytes, file: DataFile) -> InterchangeSyntax | None:
        delimiters = DEFAULT_EDIFACT_DELIMITERS
        if header.startswith(b"UNA") and len(header) > _UNA_LENGTH and header[:_UNA_LENGTH].isascii():
            delimiters, header = header[3:_UNA_LENGTH].decode(), header[skip_padding(header, _UNA_LENGTH) :]
        separator, release_character, terminator = delimiters[1], delimiters[3], delimiters[5]
        match = re.match(b"UNB" + re.escape(separator.encode()) + rb"(\w*)", header)
        if not match or len({separator, release_character, terminator}) < len(_ESCAPE_PLACEHOLDERS):
            return None
        syntax_identifier = match[1].decode()
        if syntax_identifier == "UNOX":
            raise file.create_error_at(file.offset, "The syntax identifier `UNOX` (ISO 2022) is not supported.")
        if syntax_identifier not in EDIFACT_UPSTREAM_SYNTAX_IDENTIFIERS:
            file.report_difference(EDI_FILE_VARIATIONS, f"has the syntax identifier `{syntax_identifier}`")
        return _EdifactSyntax(
            separator,
            terminator,
            get_edifact_encoding(syntax_identifier),
            delimiters,
            syntax_identifier in EDIFACT_ASCII_SYNTAX_IDENTIFIERS,
        )
