"""Reads a multi-record fixed-width file."""

from collections.abc import Iterator

import polars as pl

from clinker_engine.pipeline.endpoints.columns import RECORD_TYPE_COLUMN, SchemaMapping
from clinker_engine.pipeline.endpoints.read_options import FixedWidthReadOptions
from clinker_engine.runtime.formats.fixed_width.reader import (
    FixedWidthFieldReader,
    FixedWidthLineReader,
    reject_character_padded_lines,
)
from clinker_engine.runtime.formats.fixed_width.records import FixedWidthRecords
from clinker_engine.runtime.formats.multi_record.reader import MultiRecordReader, TaggedRecords
from clinker_engine.runtime.formats.reading.data_file import DataFile
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.masks import set_null_unless


class MultiRecordFixedWidthReader(MultiRecordReader):
    def __init__(self, options: FixedWidthReadOptions, declaration: SourceDeclaration, schema: SchemaMapping) -> None:
        super().__init__(declaration, schema, declaration.conversion_rules)
        self._tag_start, self._tag_width = schema.discriminator.start or 0, schema.discriminator.width or 1
        self._field_reader_by_tag = {
            tag: FixedWidthFieldReader(
                [column for column in layout_declaration.columns if column.name != RECORD_TYPE_COLUMN],
                layout_declaration,
            )
            for tag, layout_declaration in self._declaration_by_tag.items()
        }
        self._width_by_tag = {
            tag: max([self._tag_start + self._tag_width, *(field.end for field in field_reader.field_ranges)])
            for tag, field_reader in self._field_reader_by_tag.items()
        }
        self._max_record_width = max(self._width_by_tag.values())
        self._line_reader = FixedWidthLineReader(options, self._max_record_width)

    def _iter_records(self, file: DataFile) -> Iterator[TaggedRecords]:
        for raw_records, get_line_numbers in self._line_reader.iter_records(file):
            tags = self._format_records(raw_records.bin.slice(self._tag_start, self._tag_width)).str.strip_chars()
            yield TaggedRecords(raw_records, tags, get_line_numbers)

    def _read_fields(self, file: DataFile, records: TaggedRecords, tag: str) -> dict[str, pl.Series]:
        # A line that is as long as the widest layout is padded in bytes.
        short_lines = set_null_unless(records.raw_records, records.raw_records.bin.size() < self._max_record_width)
        reject_character_padded_lines(file, short_lines, self._width_by_tag[tag], records.get_line_numbers)
        return self._field_reader_by_tag[tag].read(
            FixedWidthRecords(file, records.raw_records, records.get_line_numbers)
        )

    def _format_records(self, raw_records: pl.Series) -> pl.Series:
        try:
            return raw_records.cast(pl.String)
        except pl.exceptions.PolarsError:
            return pl.Series([record.decode(errors="replace") for record in raw_records])
