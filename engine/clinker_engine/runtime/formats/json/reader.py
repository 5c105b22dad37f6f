"""Reads a JSON file: an array, NDJSON, or an array inside an object."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, chain

import msgspec

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.read_options import JsonReadOptions
from clinker_engine.pipeline.endpoints.source_config import RowSplit
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.coercion import allows_null
from clinker_engine.runtime.formats.json.conversion import find_difference_candidate_rows
from clinker_engine.runtime.formats.json.map_keys import escape_map_keys
from clinker_engine.runtime.formats.json.nesting import is_nested_too_deeply
from clinker_engine.runtime.formats.json.packed_members import (
    PACKED_MEMBERS_COLUMN,
    pack_members,
    partition_referenced_members,
)
from clinker_engine.runtime.formats.json.record_shape import infer_record_shape
from clinker_engine.runtime.formats.json.scanner import JsonChunk, JsonScanner, LocatedJsonRecord
from clinker_engine.runtime.formats.reading import flattening
from clinker_engine.runtime.formats.reading.data_file import DataFile, LineNumberGetter, RawBlock
from clinker_engine.runtime.formats.reading.fan_out import (
    build_row_per_occurrence,
    get_scalar_name_and_field_prefix,
    split_record,
)
from clinker_engine.runtime.formats.reading.flattening import Fields
from clinker_engine.runtime.formats.reading.small_files import MergedFiles
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.undeclared_usage import UndeclaredFieldUsage
from clinker_engine.runtime.formats.reading.value_differences import CrossFileFieldNameCheck

_SAMPLE_RECORD_COUNT = 200


class JsonReader:
    def __init__(self, options: JsonReadOptions, declaration: SourceDeclaration) -> None:
        self._options = options
        self._declaration = declaration
        self._row_splits = declaration.config.split_to_rows
        self._first_record_check = CrossFileFieldNameCheck(declaration.config)
        self._preserves_number_text = declaration.config.unmapped_mode == "auto_widen" or any(
            column.type.kind in (Kind.DECIMAL, Kind.ANY, Kind.ARRAY, Kind.MAP) for column in declaration.columns
        )

    def read(self, file: DataFile) -> Iterator[RawBlock]:
        scanner = JsonScanner(file, preserves_number_text=self._preserves_number_text)
        for chunk in self._read_chunks(file, scanner):
            get_line_numbers = partial(self._get_line_numbers, chunk.locate_records)
            if chunk.fields:
                blocks = iter(
                    [RawBlock(chunk.fields, len(next(iter(chunk.fields.values()))), chunk.end_offset, get_line_numbers)]
                )
            else:
                blocks = self._convert_records(chunk.records, chunk.end_offset, get_line_numbers)
            try:
                for block in blocks:
                    yield block
                    if chunk.records and not self._row_splits:
                        scanner.expected_record_shape = infer_record_shape(
                            chunk.records[:_SAMPLE_RECORD_COUNT], block, self._declaration
                        )
            except flattening.FlatteningError:
                self._raise_located_error(file, chunk)
                raise

    def read_small_files(self, files: Sequence[DataFile]) -> MergedFiles | None:
        records: list[object] = []
        row_counts = []
        try:
            for file in files:
                chunks = self._read_chunks(file, JsonScanner(file, preserves_number_text=self._preserves_number_text))
                file_records = [record for chunk in chunks for record in chunk.records]
                records += file_records
                row_counts.append(
                    sum(map(len, map(self._convert_record_to_rows, file_records)))
                    if self._row_splits
                    else len(file_records)
                )
            return MergedFiles(list(self._convert_records(records, 0, list)), row_counts)
        except flattening.FlatteningError:
            return None

    def _read_chunks(self, file: DataFile, scanner: JsonScanner) -> Iterator[JsonChunk]:
        first_row = None
        for chunk in scanner.read_chunks(self._options.format, self._options.record_path):
            if is_nested_too_deeply(chunk.text):
                line_number = next(
                    record_line_number
                    for record_line_number, text in chunk.locate_records()
                    if is_nested_too_deeply(text)
                )
                raise file.create_error(flattening.TOO_DEEP_MESSAGE, line_number)
            if first_row is None:
                with suppress(flattening.FlatteningError):  # Converting the chunk reports it.
                    first_row = next(chain.from_iterable(map(self._convert_record_to_rows, chunk.records)), None)
                if first_row is not None:
                    self._first_record_check.add_file(file, list(first_row))
            yield chunk
        if first_row is None:
            self._first_record_check.add_file(file, [])

    def _raise_located_error(self, file: DataFile, chunk: JsonChunk) -> None:
        for index, record in enumerate(chunk.records):
            try:
                self._convert_record_to_rows(record)
            except flattening.FlatteningError as error:
                raise file.create_error(str(error), chunk.locate_records()[index].line_number) from None

    def _convert_records(
        self, records: list[object], end_offset: int, get_line_numbers: LineNumberGetter
    ) -> Iterator[RawBlock]:
        create_blocks = partial(self._create_blocks, end_offset=end_offset, get_line_numbers=get_line_numbers)
        yield from self._create_packed_blocks(records, create_blocks) or create_blocks(records)

    def _create_blocks(
        self, records: Sequence[object], end_offset: int, get_line_numbers: LineNumberGetter
    ) -> Iterator[RawBlock]:
        declaration = self._declaration
        if not self._row_splits and (columns := flattening.flatten_uniform_records(records, declaration)):
            blocks = iter([RawBlock(flattening.convert_to_series(columns), len(records), end_offset, get_line_numbers)])
        else:
            rows = list(chain.from_iterable(map(self._convert_record_to_rows, records)))
            blocks = flattening.convert_rows_to_blocks(rows, declaration, end_offset, get_line_numbers)
        for block in blocks:
            yield block._replace(fields={name: escape_map_keys(field) for name, field in block.fields.items()})

    def _create_packed_blocks(
        self, records: list[object], create_blocks: Callable[[Sequence[object]], Iterator[RawBlock]]
    ) -> list[RawBlock] | None:
        """Blocks with columns for only the members that the pipeline names. None if all fields need columns."""
        usage = self._declaration.undeclared_usage
        if usage is None or self._row_splits or self._has_uniform_shape(records[:_SAMPLE_RECORD_COUNT]):
            return None
        if not (separated_members := partition_referenced_members(records, usage)):
            return None
        referenced_members, unreferenced_members = separated_members
        blocks = list(create_blocks(referenced_members))
        if any(self._needs_all_fields(block, usage) for block in blocks):
            return None
        if not usage.passthrough_sinks:
            return blocks
        packed_members, number_texts = pack_members(unreferenced_members)
        declaration = self._declaration
        for index in find_difference_candidate_rows(
            packed_members, number_texts, declaration.config.get_key_span("schema")
        ):
            for name, value in self._flatten_value(unreferenced_members[index], "", "").items():
                declaration.conversion_rules.report_differences(values.make_constant(value), name, declaration)
        return [
            block._replace(hidden_columns={PACKED_MEMBERS_COLUMN: packed_members.slice(start, block.row_count)})
            for block, start in zip(blocks, accumulate((block.row_count for block in blocks), initial=0), strict=False)
        ]

    def _has_uniform_shape(self, records: list[object]) -> bool:
        """Whether columns are faster than packing, since a `JsonRecordShape` can read records like these."""
        columns = (
            flattening.flatten_uniform_records(records, self._declaration)
            if len(records) == _SAMPLE_RECORD_COUNT
            else None
        )
        return columns is not None and not any(
            isinstance(value, list | dict)
            for name, column in columns.items()
            if name not in self._declaration.column_by_field
            for value in column
        )

    def _needs_all_fields(self, block: RawBlock, usage: UndeclaredFieldUsage) -> bool:
        """The message about a missing field names the others, and packed members follow all columns in the output."""
        declared_fields = self._declaration.column_by_field
        return any(
            name not in block.fields and column.default is None and (column.required or not allows_null(column))
            for name, column in declared_fields.items()
        ) or any(usage.is_written_in_record_order(name) for name in block.fields if name not in declared_fields)

    def _get_line_numbers(self, locate_records: Callable[[], list[LocatedJsonRecord]]) -> list[int]:
        if not self._row_splits:
            return [line_number for line_number, _ in locate_records()]
        return [
            line_number
            for line_number, text in locate_records()
            for _ in self._convert_record_to_rows(msgspec.json.decode(text))
        ]

    def _convert_record_to_rows(self, record: object) -> list[Fields]:
        fields = self._flatten_value(record, "", "")
        return split_record(fields, self._declaration.config, self._split_row, record) if self._row_splits else [fields]

    def _split_row(self, row: Fields, split: RowSplit) -> Iterable[Fields]:
        value = row.pop(split.field, None)
        occurrences = value if isinstance(value, list) else [] if value is None else [value]
        scalar_name, name_prefix = get_scalar_name_and_field_prefix(split)
        return build_row_per_occurrence(
            row, [self._flatten_value(occurrence, scalar_name, name_prefix) for occurrence in occurrences], {}, split
        )

    def _flatten_value(self, value: object, scalar_name: str, name_prefix: str) -> Fields:
        return (
            flattening.flatten_record(value, name_prefix, {}, self._declaration)
            if isinstance(value, dict)
            else {scalar_name: value}
        )
