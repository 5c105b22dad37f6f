"""Splits tagged records into rows, `$doc` sections and trailers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import polars as pl

from clinker_engine.base.diagnostics import format_names
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.dead_letter_schema import SOURCE_RECORD_COLUMN
from clinker_engine.pipeline.endpoints.columns import RECORD_TYPE_COLUMN, RecordLayout, SchemaMapping
from clinker_engine.pipeline.endpoints.data_differences import MULTI_RECORD_VARIATIONS
from clinker_engine.runtime import values
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, Document, Section
from clinker_engine.runtime.formats.coercion import coerce_column
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.data_file import (
    DataError,
    DataFile,
    LayoutRows,
    LineNumberGetter,
    RawBlock,
    StructureError,
    quote_excerpt,
)
from clinker_engine.runtime.formats.reading.sections import SectionError, convert_section
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration


class TaggedRecords(NamedTuple):
    """Consecutive records that are not blank. The dtype of `raw_records` depends on the format."""

    raw_records: pl.Series
    tags: pl.Series
    get_line_numbers: LineNumberGetter

    def filter(self, mask: pl.Series) -> TaggedRecords:
        """The line getter retains `mask`, which has one bit per record, and not the records."""
        get_line_numbers = partial(_filter_line_numbers, self.get_line_numbers, mask)
        return TaggedRecords(self.raw_records.filter(mask), self.tags.filter(mask), get_line_numbers)


class _FileState:
    def __init__(self) -> None:
        self.data_record_count = 0
        self.seen_trailer_tags: set[str] = set()
        self.sections: dict[str, Section] = {}
        self.seen_header_tags: set[str] = set()
        self.document_id: int | None = None


class MultiRecordReader(ABC):
    def __init__(self, declaration: SourceDeclaration, schema: SchemaMapping, rules: ConversionRules) -> None:
        config = declaration.config
        self._declaration = declaration
        self._layout_by_tag = {str(layout.tag): layout for layout in schema.records}
        self._declaration_by_tag = {
            tag: declaration.create_layout_declaration(layout.columns, rules)
            for tag, layout in self._layout_by_tag.items()
        }
        tag_by_layout_id = {layout.id: tag for tag, layout in self._layout_by_tag.items()}
        self._count_column_by_trailer_tag = {
            tag_by_layout_id[check.record]: str(check.count) for check in schema.structure
        }
        sections = config.envelope.sections.values() if config.envelope else ()
        self._header_tags = {str(section.extract.record_type) for section in sections} - set(
            self._count_column_by_trailer_tag
        )
        self._used_sections = declaration.document_usage.get_used_sections(config)
        self._should_dead_letter_unknown_tags = (
            declaration.dead_letter_settings is not None and config.dlq_granularity != "document"
        )

    @abstractmethod
    def _iter_records(self, file: DataFile) -> Iterator[TaggedRecords]:
        """Advances `file.offset` past the records before it yields them."""

    @abstractmethod
    def _read_fields(self, file: DataFile, records: TaggedRecords, tag: str) -> dict[str, pl.Series]:
        """The raw fields of `records`, which all have `tag`."""

    @abstractmethod
    def _format_records(self, raw_records: pl.Series) -> pl.Series:
        """The text of each record, for a dead letter."""

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        file.seek_to_start()
        file_state = _FileState()
        if document_table := self._declaration.document_usage.document_table:
            file_state.document_id = document_table.add(Document())
        for all_records in self._iter_records(file):
            valid_record_count, error = self._check_structure(file, all_records, file_state)
            is_before_error = pl.int_range(len(all_records.tags), eager=True) < valid_record_count
            yield self._create_block(file, all_records.filter(is_before_error) if error else all_records, file_state)
            if error:
                raise error
        for tag in self._count_column_by_trailer_tag.keys() - file_state.seen_trailer_tags:
            message = (
                f"The file has no trailer `{self._layout_by_tag[tag].id}`, whose tag is `{tag}`. It may be truncated."
            )
            raise StructureError(file, None, message, None)

    def _check_structure(
        self, file: DataFile, records: TaggedRecords, file_state: _FileState
    ) -> tuple[int, DataError | None]:
        """The number of records before the first structural error, and that error."""
        tags = records.tags
        is_data_record = tags.is_in(
            list(self._layout_by_tag.keys() - self._header_tags - self._count_column_by_trailer_tag.keys())
        )
        indexes_and_messages: list[tuple[int, str]] = []
        if not self._should_dead_letter_unknown_tags and len(
            unknown_row_indexes := (~tags.is_in(list(self._layout_by_tag))).arg_true()
        ):
            indexes_and_messages.append(
                (unknown_row_indexes[0], self._describe_unknown_tag(tags[unknown_row_indexes[0]]))
            )
        is_trailer = tags.is_in(list(self._count_column_by_trailer_tag))
        if len(
            after_trailer_indexes := (
                is_data_record & (is_trailer.cum_max() | bool(file_state.seen_trailer_tags))
            ).arg_true()
        ):
            indexes_and_messages.append(
                (after_trailer_indexes[0], "This record follows the trailer, which must end the file.")
            )
        for index in is_trailer.arg_true():
            tag, row_count = tags[index], file_state.data_record_count + int(is_data_record.head(index).sum())
            file_state.seen_trailer_tags.add(tag)
            trailer = records.filter(pl.int_range(len(tags), eager=True) == index)
            count_column_name = self._count_column_by_trailer_tag[tag]
            declared_count_text = (self._read_fields(file, trailer, tag)[count_column_name][0] or "").strip()
            if not declared_count_text or (declared_count_text.lstrip("+0") or "0") != str(row_count):
                message = (
                    f"The trailer's `{count_column_name}` is {quote_excerpt(declared_count_text)}, "
                    f"but the file has {row_count} rows."
                )
                indexes_and_messages.append((index, message))
                break
        file_state.data_record_count += int(is_data_record.sum())
        if not indexes_and_messages:
            return len(tags), None
        index, message = min(indexes_and_messages)
        return index, StructureError(file, records.get_line_numbers()[index], message, None)

    def _describe_unknown_tag(self, tag: str) -> str:
        return f"No layout has the tag {quote_excerpt(tag)}. The tags are {format_names(self._layout_by_tag)}. (E345)"

    def _create_block(self, file: DataFile, records: TaggedRecords, file_state: _FileState) -> RawBlock:
        is_header = records.tags.is_in(list(self._header_tags))
        is_data_record = ~is_header & ~records.tags.is_in(list(self._count_column_by_trailer_tag))
        document_ids = self._add_documents(file, records.filter(is_header), file_state)
        hidden_columns = {}
        if file_state.document_id is not None:
            hidden_columns[DOCUMENT_ID_COLUMN] = document_ids.gather(is_header.cum_sum().filter(is_data_record))
        rows = records.filter(is_data_record)
        layout_rows = [
            self._create_layout_rows(file, rows, has_tag, layout)
            for tag, layout in self._layout_by_tag.items()
            if (has_tag := rows.tags == tag).any()
        ]
        if (is_unknown := ~rows.tags.is_in(list(self._layout_by_tag))).any():
            unknown_records = rows.filter(is_unknown)
            fields = {
                RECORD_TYPE_COLUMN: unknown_records.tags,
                SOURCE_RECORD_COLUMN: self._format_records(unknown_records.raw_records),
            }
            block = RawBlock(fields, len(unknown_records.tags), file.offset, unknown_records.get_line_numbers)
            messages = pl.Series(list(map(self._describe_unknown_tag, unknown_records.tags)))
            layout_rows.append(LayoutRows(is_unknown.arg_true(), block, None, messages))
        return RawBlock(
            {},
            len(rows.tags),
            file.offset,
            rows.get_line_numbers,
            hidden_columns=hidden_columns,
            layout_rows=layout_rows,
        )

    def _create_layout_rows(
        self, file: DataFile, rows: TaggedRecords, has_tag: pl.Series, layout: RecordLayout
    ) -> LayoutRows:
        records = rows.filter(has_tag)
        row_count = len(records.tags)
        fields = {RECORD_TYPE_COLUMN: values.broadcast(pl.Series([str(layout.id)]), row_count)}
        fields |= self._read_fields(file, records, layout.tag)
        block = RawBlock(fields, row_count, file.offset, records.get_line_numbers)
        return LayoutRows(has_tag.arg_true(), block, self._declaration_by_tag[layout.tag])

    def _add_documents(self, file: DataFile, headers: TaggedRecords, file_state: _FileState) -> pl.Series:
        """The document id at the start, and after each of `headers`."""
        document_table, document_ids = self._declaration.document_usage.document_table, [file_state.document_id]
        header_fields_by_tag = {tag: self._iter_header_fields(file, headers, tag) for tag in self._header_tags}
        for index, tag in enumerate(headers.tags if document_table else ()):
            if tag in file_state.seen_header_tags:
                file.report_difference(MULTI_RECORD_VARIATIONS, f"has several header records with the tag `{tag}`")
            file_state.seen_header_tags.add(tag)
            sections = {
                name: section for name, section in self._used_sections.items() if section.extract.record_type == tag
            }
            header_fields = next(header_fields_by_tag[tag]) if sections else {}
            try:
                file_state.sections = file_state.sections | {
                    name: convert_section(name, section.fields, header_fields) for name, section in sections.items()
                }
            except SectionError as error:
                raise file.create_error(str(error), headers.get_line_numbers()[index]) from None
            file_state.document_id = document_table.add(Document(file_state.sections)) if document_table else None
            document_ids.append(file_state.document_id)
        return pl.Series(document_ids, dtype=pl.Int64)

    def _iter_header_fields(self, file: DataFile, headers: TaggedRecords, tag: str) -> Iterator[dict[str, object]]:
        """A date or a boolean is parsed by its column, which may have a `format`. Other fields stay text."""
        declaration = self._declaration_by_tag[tag]
        fields = self._read_fields(file, headers.filter(headers.tags == tag), tag)
        for name, column in declaration.column_by_field.items():
            if column.type.kind in (Kind.DATE, Kind.DATE_TIME, Kind.BOOL) and not column.is_repeating_group:
                fields[name] = values.coalesce(coerce_column(fields[name], column, declaration).values, fields[name])
        for row in zip(*map(values.to_python, fields.values()), strict=True):
            yield dict(zip(fields, row, strict=True))


def _filter_line_numbers(get_line_numbers: LineNumberGetter, mask: pl.Series) -> Sequence[int]:
    return pl.Series(get_line_numbers(), dtype=pl.Int64).filter(mask).to_list()
