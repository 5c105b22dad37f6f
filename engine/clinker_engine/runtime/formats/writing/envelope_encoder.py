"""Writes each document between its header and its footer, for a sink with `reconstruct_envelope`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import polars as pl

from clinker_engine.pipeline.endpoints.document_differences import ABSENT_SECTION_FIELD
from clinker_engine.pipeline.endpoints.sink_config import (
    CsvSinkConfig,
    FixedWidthSinkConfig,
    JsonSinkConfig,
    SinkConfig,
    XmlSinkConfig,
)
from clinker_engine.pipeline.endpoints.write_options import OutputEnvelope
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import Section, get_document_ids
from clinker_engine.runtime.formats.writing.encoder import (
    DelimiterCollision,
    EncodeError,
    EncoderContext,
    FormatEncoder,
    raise_on_invalid_rows,
)


class _EnvelopeSyntax(NamedTuple):
    """The text around the parts of one document. In the two templates, `%s` is the encoded section."""

    document_start: str = ""
    header_template: str = "%s"
    body_start: str = ""
    row_separator: str = ""
    body_end: str = ""
    footer_template: str = "%s"
    document_end: str = ""
    document_separator: str = ""


@dataclass
class _OpenDocument:
    canonical_id: int
    last_document_id: int
    row_count: int = 0


def get_output_envelope(config: SinkConfig) -> OutputEnvelope | None:
    """The sink's `options.envelope`, if it writes a header or a footer for each document."""
    envelope: OutputEnvelope | None = getattr(getattr(config, "options", None), "envelope", None)
    writes_envelope = (
        config.reconstruct_envelope and envelope and (envelope.header_from_doc or envelope.footer_from_doc)
    )
    return envelope if writes_envelope else None


def _get_envelope_syntax(config: SinkConfig, row_terminator: str) -> _EnvelopeSyntax:
    match config:
        case JsonSinkConfig():
            separator = ",\n" if config.options.format == "array" else "\n"
            return _EnvelopeSyntax("{", '"header":%s,', '"body":[', ",", "]", ',"footer":%s', "}", separator)
        case XmlSinkConfig():
            return _EnvelopeSyntax(
                "<Document>", "<header%s</header>", footer_template="<footer%s</footer>", document_end="</Document>"
            )
    section_line = f"%s{row_terminator}"
    return _EnvelopeSyntax(
        header_template=section_line,
        row_separator=row_terminator,
        body_end=row_terminator,
        footer_template=section_line,
    )


class EnvelopeEncoder(FormatEncoder):
    """The rows of each document must be consecutive. All sections of a batch are encoded together."""

    def __init__(
        self,
        context: EncoderContext,
        envelope: OutputEnvelope,
        create_encoder: Callable[[EncoderContext], FormatEncoder],
    ) -> None:
        self._context = context
        self._config = config = context.config
        self._envelope = envelope
        self._create_encoder = create_encoder
        self._row_encoder = create_encoder(context)
        self.first_row_prefix = self._row_encoder.first_row_prefix
        self._syntax = _get_envelope_syntax(config, self._row_encoder.row_terminator.decode())
        self._encoding = config.options.encoding if isinstance(config, CsvSinkConfig) else "utf-8"
        self._open_document: _OpenDocument | None = None

    def prepare(self, batch: Batch) -> tuple[Batch, list[DelimiterCollision]]:
        return self._row_encoder.prepare(batch)

    def encode_prologue(self, is_first_file: bool) -> bytes:
        return b"" if isinstance(self._config, CsvSinkConfig) else self._row_encoder.encode_prologue(is_first_file)

    def encode_epilogue(self, is_empty: bool) -> bytes:
        document_ends = self._encode_document_ends([self._open_document] if self._open_document else [])
        return self._encode_text("".join(document_ends)) + self._row_encoder.encode_epilogue(is_empty)

    def write(self, batch: Batch, file: BinaryIO) -> None:
        document_table, syntax = self._context.document_table, self._syntax
        row_texts = self._row_encoder.encode_rows(batch).to_list()
        row_prefixes = [syntax.row_separator] * len(row_texts)
        opened_document_id_by_row: dict[int, int] = {}
        closed_document_by_row: dict[int, _OpenDocument] = {}
        row_index = 0
        for consecutive_row_count, document_id in get_document_ids(batch).rle().struct.unnest().rows():
            canonical_id = document_table.get_canonical_id(document_id)
            if self._open_document is None or self._open_document.canonical_id != canonical_id:
                if self._open_document:
                    closed_document_by_row[row_index] = self._open_document
                self._open_document = _OpenDocument(canonical_id, document_id)
                opened_document_id_by_row[row_index] = document_id
            self._open_document.last_document_id = document_id
            self._open_document.row_count += consecutive_row_count
            row_index += consecutive_row_count
        headers = [
            self._get_section(document_id, self._envelope.header_from_doc)
            for document_id in opened_document_id_by_row.values()
        ]
        for row_index, header in zip(
            opened_document_id_by_row, self._encode_sections(headers, syntax.header_template), strict=True
        ):
            row_prefixes[row_index] = syntax.document_start + header + syntax.body_start
        for row_index, document_end in zip(
            closed_document_by_row, self._encode_document_ends(list(closed_document_by_row.values())), strict=True
        ):
            row_prefixes[row_index] = document_end + syntax.document_separator + row_prefixes[row_index]
        file.writelines(
            self._encode_text(row_prefixes[index] + row_text, index) for index, row_text in enumerate(row_texts)
        )

    def _get_section(self, document_id: int, name: str | None) -> Section | None:
        return self._context.document_table[document_id].sections.get(name) if name else None

    def _encode_document_ends(self, documents: Sequence[_OpenDocument]) -> list[str]:
        record_count_field_name, syntax = self._envelope.footer_record_count_field, self._syntax
        footers = [
            self._get_section(document.last_document_id, self._envelope.footer_from_doc) for document in documents
        ]
        if record_count_field_name:
            footers = [
                None if footer is None else {**footer, str(record_count_field_name): document.row_count}
                for footer, document in zip(footers, documents, strict=True)
            ]
        return [
            syntax.body_end + footer + syntax.document_end
            for footer in self._encode_sections(footers, syntax.footer_template)
        ]

    def _encode_sections(self, sections: Sequence[Section | None], template: str) -> list[str]:
        """The text of each section in `template`, or an empty string for an absent one."""
        sections_by_field_names: dict[tuple[str, ...], dict[int, Section]] = defaultdict(dict)
        for index, section in enumerate(sections):
            if section:
                sections_by_field_names[tuple(section)][index] = section
        text_by_index: dict[int, str] = {}
        for field_names, section_by_index in sections_by_field_names.items():
            columns = {
                str(name): values.from_python([section[name] for section in section_by_index.values()])
                for name in field_names
            }
            try:
                text_by_index.update(zip(section_by_index, self._encode_section_fields(columns), strict=True))
            except EncodeError as error:
                raise EncodeError(f"Cannot write a document's header or footer. {error}") from None
        return [template % text_by_index[index] if index in text_by_index else "" for index in range(len(sections))]

    def _encode_section_fields(self, columns: dict[str, pl.Series]) -> pl.Series:
        config = self._config
        if isinstance(config, FixedWidthSinkConfig):
            lines = pl.select(pl.concat_str([values.to_text(column).fill_null("") for column in columns.values()]))
            if self._syntax.row_separator:
                raise_on_invalid_rows(lines.to_series().str.contains("[\r\n]"), "A field contains a line break.")
            return lines.to_series()
        if isinstance(config, CsvSinkConfig) and any(column.has_nulls() for column in columns.values()):
            report_difference(ABSENT_SECTION_FIELD, config.get_key_span("reconstruct_envelope"))
        encoder = self._create_encoder(
            self._context._replace(declared_column_names=columns, is_streamed_by_upstream=False)
        )
        texts = encoder.encode_rows(encoder.prepare(Batch.from_columns(columns))[0])
        if isinstance(config, XmlSinkConfig):
            element_name = config.options.record_element
            return texts.str.strip_prefix(f"<{element_name}").str.strip_suffix(f"</{element_name}>")
        return texts

    def _encode_text(self, text: str, row_index: int = 0) -> bytes:
        try:
            return text.encode(self._encoding)
        except UnicodeEncodeError as error:
            message = f"The document has the character U+{ord(text[error.start]):04X}, which {self._encoding} lacks."
            raise EncodeError(f"{message} Replace it in a transform, or set `encoding: utf-8`.", row_index) from None
