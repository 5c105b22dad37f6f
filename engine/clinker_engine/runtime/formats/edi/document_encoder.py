"""What the X12, EDIFACT, HL7 and SWIFT encoders share."""

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.document_differences import SEVERAL_OUTPUT_DOCUMENTS
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import Document
from clinker_engine.runtime.formats.writing.encoder import (
    EncodeError,
    EncoderContext,
    FormatEncoder,
    raise_on_invalid_rows,
)


class DocumentEncoder(FormatEncoder):
    """Writes each document between its headers and its trailers. A sink without rows is an empty file."""

    def __init__(self, context: EncoderContext) -> None:
        self._document_table = context.document_table
        self._sink_type_span = context.config.type.span
        self._encoding = "utf-8"
        self._pending_chunks: list[bytes] = []
        self._open_canonical_document_id: int | None = None
        self._has_several_documents = False

    def open_document(self, document: Document, *, is_first: bool) -> None:
        """Called before the first row of each document."""
        raise NotImplementedError

    def close_envelopes(self) -> None:
        """Write the trailers of all open envelopes."""
        raise NotImplementedError

    def encode_epilogue(self, is_empty: bool) -> bytes:
        if not is_empty:
            self.close_envelopes()
        return self._drain_chunks()

    def _switch_to_document(self, document_id: int, row_index: int) -> None:
        if (canonical_id := self._document_table.get_canonical_id(document_id)) == self._open_canonical_document_id:
            return
        try:
            self.open_document(self._document_table[document_id], is_first=self._open_canonical_document_id is None)
        except EncodeError as error:
            error.row_index = row_index
            raise
        if self._open_canonical_document_id is not None and not self._has_several_documents:
            self._has_several_documents = True
            report_difference(SEVERAL_OUTPUT_DOCUMENTS, self._sink_type_span)
        self._open_canonical_document_id = canonical_id

    def _append_text(self, text: str) -> None:
        try:
            self._pending_chunks.append(text.encode(self._encoding))
        except UnicodeEncodeError as error:
            code_point = ord(text[error.start])
            message = f"The segment has the character U+{code_point:04X}, which {self._encoding} lacks."
            raise EncodeError(f"{message} Replace it in a transform, or declare another character set.") from None

    def _drain_chunks(self) -> bytes:
        chunks, self._pending_chunks = self._pending_chunks, []
        return b"".join(chunks)


def get_column_texts(batch: Batch, name: str) -> pl.Series:
    """The text of each value of the column `name`. It is empty for a null, and if there is no such column."""
    return convert_to_texts(batch.get_column(name), name) if batch.has_column(name) else make_empty_texts(batch.height)


def make_empty_texts(row_count: int) -> pl.Series:
    return values.broadcast(pl.Series([""]), row_count)


def convert_to_texts(column: pl.Series, column_name: str) -> pl.Series:
    for kind, kind_values in values.split_by_kind(column).items():
        if kind in (Kind.ARRAY, Kind.MAP):
            raise_on_invalid_rows(
                kind_values.is_not_null(), f"`{column_name}` holds an array or a map, which a segment cannot represent."
            )
    return values.to_text(column).fill_null("")
