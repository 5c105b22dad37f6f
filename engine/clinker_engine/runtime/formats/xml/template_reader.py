"""Reads consecutive XML records with the fastest kind of template that applies to them."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

import polars as pl

from clinker_engine.runtime.formats.reading.data_file import RawBlock
from clinker_engine.runtime.formats.reading.small_files import MergedFiles
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.xml.irregular_records import IrregularRecordReader
from clinker_engine.runtime.formats.xml.references import escape_cdata_sections, has_illegal_reference
from clinker_engine.runtime.formats.xml.regular_records import RegularRecordReader
from clinker_engine.runtime.formats.xml.templates import TemplateRows, XmlTemplateCache
from clinker_engine.runtime.formats.xml.tokens import UnsupportedXmlError


class XmlTemplateReader:
    def __init__(self, declaration: SourceDeclaration, template_cache: XmlTemplateCache) -> None:
        self._declaration = declaration
        self._template_cache = template_cache
        self._regular_reader: RegularRecordReader | None = RegularRecordReader(template_cache)
        """None once the records have shown too many skeletons."""
        self._irregular_reader = IrregularRecordReader(declaration, template_cache)

    def read(self, text: bytes, terminator: bytes) -> TemplateRows | None:
        """None if a record needs the parser. `text` is UTF-8 with LF line ends, and ends with a record."""
        if has_illegal_reference(text := escape_cdata_sections(text)):
            return None
        if self._regular_reader and text.endswith(terminator):
            with suppress(UnsupportedXmlError, pl.exceptions.PolarsError):
                return self._regular_reader.read(text, terminator)
        try:
            rows = self._irregular_reader.read(text)
        except UnsupportedXmlError, pl.exceptions.PolarsError:
            return None
        self._regular_reader = None
        return rows

    def find_line_offsets(self, text: bytes, terminator: bytes) -> list[int]:
        """Reads `text` again, for the line offset of each row. It may be called while another thread reads."""
        rows = XmlTemplateReader(self._declaration, self._template_cache).read(text, terminator)
        return rows.get_line_offsets().to_list() if rows else []

    def read_files(self, texts: Sequence[bytes]) -> MergedFiles | None:
        """Each text is empty, or the part of one file from its first record to the closing tag of its last."""
        text = b"\n".join(texts).rstrip()
        if not text or not (rows := self.read(text, text[text.rindex(b"<") :])):
            return None
        first_line_offsets = accumulate((file_text.count(b"\n") + 1 for file_text in texts), initial=0)
        first_row_indexes = (
            rows.get_line_offsets().cast(pl.Int64).search_sorted(pl.Series(first_line_offsets), side="left")
        )
        blocks = [RawBlock(fields, row_count, 0, list, key_orders) for fields, row_count, key_orders in rows.blocks]
        return MergedFiles(blocks, first_row_indexes.diff().drop_nulls().to_list())
