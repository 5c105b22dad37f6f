"""The SWIFT MT encoder, which writes one message for each document."""

import re
from itertools import accumulate
from typing import BinaryIO

from clinker_engine.pipeline.endpoints.sink_config import SwiftSinkConfig
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.documents import Document, get_document_ids
from clinker_engine.runtime.formats.edi.document_encoder import DocumentEncoder, convert_to_texts, get_column_texts
from clinker_engine.runtime.formats.writing.encoder import (
    EncodeError,
    EncoderContext,
    raise_on_invalid_rows,
)
from clinker_engine.runtime.values.text import concat_strings


class SwiftEncoder(DocumentEncoder):
    """Columns other than `block`, `tag` and `value` are ignored, as upstream ignores them."""

    def __init__(self, context: EncoderContext) -> None:
        super().__init__(context)
        assert isinstance(context.config, SwiftSinkConfig)
        self._options = context.config.options
        self._trailer_block = ""

    def open_document(self, document: Document, *, is_first: bool) -> None:
        if not is_first:
            self.close_envelopes()
            self._append_text("\r\n")
        options = self._options
        self._append_text(
            _format_block(1, options.basic_header, options.basic_header_from_doc, document)
            + _format_block(2, options.app_header, options.app_header_from_doc, document)
            + _format_block(3, options.user_header, options.user_header_from_doc, document)
            + "{4:\r\n"
        )
        self._trailer_block = _format_block(5, options.trailer, options.trailer_from_doc, document)

    def write(self, batch: Batch, file: BinaryIO) -> None:
        block_ids, tags, value_texts = (get_column_texts(batch, name) for name in ("block", "tag", "value"))
        raise_on_invalid_rows(
            ~block_ids.is_in(["", "4"]), "`block` must be 4. The sink's options give the other blocks."
        )
        raise_on_invalid_rows(
            tags.str.contains(r"\A\z|[:\r\n]"), "`tag` must not be empty, or contain a colon or a line break."
        )
        raise_on_invalid_rows(
            value_texts.str.contains(r"\n:|[\r\n]-\}"),
            "A line of `value` starts with `:` or `-}`, which would end the field.",
        )
        field_lines, row_index = concat_strings(":", tags, ":", value_texts, "\r\n").to_list(), 0
        for row_count, document_id in get_document_ids(batch).rle().struct.unnest().rows():
            self._switch_to_document(document_id, row_index)
            self._append_text("".join(field_lines[row_index : row_index + row_count]))
            row_index += row_count
        file.write(self._drain_chunks())

    def close_envelopes(self) -> None:
        self._append_text("-}" + self._trailer_block)


def _format_block(block_number: int, literal_body: str | None, section_name: str | None, document: Document) -> str:
    """The service block `block_number`, or an empty string if neither the options nor `document` have its body."""
    body = literal_body
    if body is None and section_name and (section := document.sections.get(section_name)):
        if "body" not in section:
            raise EncodeError(f"The section `{section_name}` has no field `body` for block {block_number}.")
        if section["body"] is not None:
            [body] = convert_to_texts(values.make_constant(section["body"]), section_name)
    if body is None:
        return ""
    brace_depths = list(accumulate((1 if brace == "{" else -1 for brace in re.findall("[{}]", body)), initial=0))
    if brace_depths[-1] or min(brace_depths) < 0:
        raise EncodeError(f"The braces in block {block_number} are unbalanced.")
    return f"{{{block_number}:{body}}}"
