"""The source operator, which finds a source's files and reads them as typed rows."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import polars as pl

from clinker_engine.analysis.preview_rules import REST_SOURCE_NOT_SAMPLED
from clinker_engine.pipeline.endpoints.data_differences import IO_ERROR_EXIT_CODE
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.file_types import GZIP_PATH, is_gzip_path
from clinker_engine.pipeline.endpoints.rest_samples import find_active_sample
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode, format_source_label
from clinker_engine.pipeline.endpoints.source_config import FILE_SELECTOR_KEYS, JsonSourceConfig, XmlSourceConfig
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, Document
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.errors import InputOutputError, RunError
from clinker_engine.runtime.execution.operator import RunContext, SourceBlock
from clinker_engine.runtime.formats.codec import FormatReader
from clinker_engine.runtime.formats.reading.block_converter import BlockConverter
from clinker_engine.runtime.formats.reading.byte_sources import MemoryByteSource
from clinker_engine.runtime.formats.reading.data_file import DataFile, LineNumberGetter, RawBlock, StructureError
from clinker_engine.runtime.formats.reading.multi_record_converter import convert_multi_record_block
from clinker_engine.runtime.formats.reading.sections import (
    SectionError,
    check_total_section_size,
    convert_section,
    find_document_usage,
)
from clinker_engine.runtime.formats.reading.small_files import SmallFileReader, group_small_files, load_small_file
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.registry import get_codec
from clinker_engine.runtime.formats.sort_order import SortOrderEnforcer, get_sort_keys
from clinker_engine.runtime.io.file_selection import EMPTY_STAT_RESULT, InputFile, find_files
from clinker_engine.runtime.io.threads import prefetch
from clinker_engine.runtime.origins import RowOrigin
from clinker_engine.runtime.values.containers import get_item_row_indexes
lazy from clinker_engine.runtime.formats.reading.undeclared_usage import find_undeclared_usage
lazy from clinker_engine.runtime.network.rest_reader import PREVIEW_WITHOUT_SAMPLE_MESSAGE, RestReader

_SCALED_BLOCK_BYTES_PER_STAGE = 64 * 1024**2
_MIN_INPUT_BYTES_FOR_LARGE_BLOCKS = 48 * 1024**2


class SourceOperator:
    """A test passes a `fixture` to read instead of the source's files, and `inline_content` if it has no file."""

    def __init__(
        self, stage: PlanStage, run: RunContext, fixture: InputFile | None = None, inline_content: bytes | None = None
    ) -> None:
        self._run = run
        self._inline_content = inline_content
        dead_letter_settings = run.plan.error_handling.dlq if run.plan.error_handling.strategy == "continue" else None
        node = stage.checked_node.node
        assert isinstance(node, SourceNode)
        nodes = (other_stage.checked_node.node for other_stage in run.plan.stages)
        sink_formats = {sink.config.format_spec for sink in nodes if isinstance(sink, SinkNode)}
        self._codec = get_codec(node.config.type)
        schema = get_endpoint(stage.checked_node).schema
        self._declaration = SourceDeclaration(
            node.config,
            schema.runtime_columns,
            self._codec.conversion_rules,
            run.plan.settings.date_formats,
            dead_letter_settings,
            sink_formats,
            find_document_usage(run.plan, run.documents),
            schema.multi_record_schema,
            find_undeclared_usage(run.plan, stage, node.config, has_column_observer=run.observers_read_columns)
            if node.config.format_spec.has_native_types
            else None,
        )
        self._config = self._declaration.config
        self._is_rest = self._config.is_rest and not fixture
        self._rest_sample = None if run.may_use_network else find_active_sample(self._config.transport)
        self._files = [fixture] if fixture else self._find_files(stage)
        self._origin_ids = [
            run.origins.add(RowOrigin(stage.name, file.display_path, file.path, self._get_line_number))
            for file in self._files
        ]
        self._read_row_count = 0
        self._block_first_row_numbers: list[int] = []
        self._line_number_getters: list[LineNumberGetter] = []
        self._get_block_line_numbers = lru_cache(maxsize=1)(
            lambda block_index: self._line_number_getters[block_index]()
        )

    @property
    def total_bytes(self) -> int:
        return sum(file.stat_result.st_size for file in self._files)

    def read(self, row_limit: int | None) -> Iterator[SourceBlock]:
        return self._prefetch_blocks(self._read_files(row_limit), row_limit)

    def _prefetch_blocks[T](self, blocks: Iterator[T], row_limit: int | None) -> Iterator[T]:
        """Requests stay on the main thread, where a signal interrupts them."""
        return prefetch(blocks) if row_limit is None and not self._is_rest else blocks

    def _create_rest_placeholder_file(self, stage: PlanStage) -> InputFile:
        """An empty placeholder for the pages that `RestReader` requests."""
        if not self._run.may_use_network and not self._rest_sample:
            raise RunError(
                PREVIEW_WITHOUT_SAMPLE_MESSAGE,
                self._config.get_key_span("transport"),
                code=REST_SOURCE_NOT_SAMPLED.code,
            )
        self._inline_content, name = b"", format_source_label(stage.checked_node.node.name)
        return InputFile(name, Path(name), EMPTY_STAT_RESULT, self._config.name)

    def _find_files(self, stage: PlanStage) -> list[InputFile]:
        if self._is_rest:
            return [self._create_rest_placeholder_file(stage)]
        config, files = self._config, find_files(stage.checked_node)
        self._run.outputs.protect_inputs(file.path for file in files)
        if not files and config.files.on_no_match != "skip":
            span = config.get_value_span(next(filter(config.has_valid_value, FILE_SELECTOR_KEYS)))
            message = f"No file matches the source `{stage.name}`."
            if config.files.on_no_match == "error":
                raise InputOutputError(f"{message} To allow that, set `files: {{ on_no_match: skip }}`.", span)
            self._run.log.write("warn", message, span)
        return files

    def _read_files(self, row_limit: int | None) -> Iterator[SourceBlock]:
        reader: FormatReader = (
            RestReader(self._declaration, self._run.log, self._rest_sample)
            if self._is_rest
            else self._codec.create_reader(self._declaration)
        )
        block_bytes = self._codec.get_block_bytes(row_limit, self._may_use_large_blocks())
        merging_reader = reader if row_limit is None and self._can_merge_files() else None
        for group_file_indexes in group_small_files(self._files, block_bytes):
            files_with_origins = [(self._files[index], self._origin_ids[index]) for index in group_file_indexes]
            blocks = None
            if len(files_with_origins) > 1 and isinstance(merging_reader, SmallFileReader):
                blocks = self._read_merged_files(merging_reader, files_with_origins)
            yield from (
                self._read_files_separately(reader, files_with_origins, block_bytes, row_limit)
                if blocks is None
                else blocks
            )

    def _may_use_large_blocks(self) -> bool:
        """Each stage may hold a batch, and a short input needs small blocks to keep all threads busy."""
        max_stage_count = self._run.memory.max_bytes // _SCALED_BLOCK_BYTES_PER_STAGE
        return len(self._run.plan.stages) <= max_stage_count and self.total_bytes >= _MIN_INPUT_BYTES_FOR_LARGE_BLOCKS

    def _can_merge_files(self) -> bool:
        config = self._config
        needs_file_boundaries = config.has_valid_value("envelope") or config.sort_order or config.watermark
        return not needs_file_boundaries and config.dlq_granularity != "document"

    def _read_merged_files(
        self, reader: SmallFileReader, files_with_origins: Sequence[tuple[InputFile, int]]
    ) -> list[SourceBlock] | None:
        """None, with no row consumed, after an error. Reading the files separately then locates it."""
        blocks: list[SourceBlock] = []
        try:
            data_files = [load_small_file(input_file) for input_file, _ in files_with_origins]
            if (merged_files := reader.read_small_files(data_files)) is None:
                return None
            file_indexes = get_item_row_indexes(pl.Series(merged_files.file_row_counts))
            origin_ids = pl.Series([origin_id for _, origin_id in files_with_origins], dtype=pl.UInt32).gather(
                file_indexes
            )
            row_offset = 0
            for block in merged_files.blocks:
                hidden_columns = _create_location_columns(0, self._read_row_count + row_offset + 1, block.row_count)
                hidden_columns |= {ORIGIN_COLUMN: origin_ids.slice(row_offset, block.row_count), **block.hidden_columns}
                block_with_placeholder_lines = block._replace(get_line_numbers=partial(range, block.row_count))
                batch, failures = BlockConverter(
                    self._declaration, data_files[0], block_with_placeholder_lines
                ).convert(hidden_columns)
                blocks += _split_after_failed_files(SourceBlock(batch, failures, 0, block.empty_row_count))
                row_offset += block.row_count
        except RunError, OSError:
            return None
        for (input_file, _), row_count in zip(files_with_origins, merged_files.file_row_counts, strict=True):
            self._register_block_rows(row_count, partial(self._read_line_numbers, input_file))
        byte_count = sum(input_file.stat_result.st_size for input_file, _ in files_with_origins)
        return [*blocks[:-1], *(block._replace(byte_count=byte_count) for block in blocks[-1:])]

    def _read_line_numbers(self, input_file: InputFile) -> list[int]:
        with DataFile(input_file.path, input_file.display_path) as file:
            blocks = self._codec.create_reader(self._declaration).read(file)
            return [line_number for block in blocks for line_number in block.get_line_numbers()]

    def _register_block_rows(self, row_count: int, get_line_numbers: LineNumberGetter) -> None:
        self._line_number_getters.append(get_line_numbers)
        self._block_first_row_numbers.append(self._read_row_count + 1)
        self._read_row_count += row_count

    def _read_files_separately(
        self,
        reader: FormatReader,
        files_with_origins: Sequence[tuple[InputFile, int]],
        block_bytes: int,
        row_limit: int | None,
    ) -> Iterator[SourceBlock]:
        for input_file, origin_id in files_with_origins:
            if self._read_row_count == row_limit:
                return
            byte_source = None if self._inline_content is None else MemoryByteSource(self._inline_content)
            with DataFile(
                input_file.path, input_file.display_path, input_file.declared_path.span, block_bytes, byte_source
            ) as file:
                if is_gzip_path(file.display_path):
                    report_difference(GZIP_PATH, input_file.declared_path.span)
                blocks = self._read_file(reader, file, origin_id, row_limit)
                yield from self._enforce_sort_order(blocks, file) if self._config.sort_order else blocks

    def _read_file(
        self, reader: FormatReader, file: DataFile, origin_id: int, row_limit: int | None
    ) -> Iterator[SourceBlock]:
        """Under `dlq_granularity: document`, a structural error fails the file's first row, and so its document."""
        blocks = self._prefetch_blocks(reader.read(file), row_limit)
        if self._config.dlq_granularity != "document" or self._declaration.dead_letter_settings is None:
            yield from self._convert_blocks(blocks, file, origin_id, row_limit)
            return
        first_row_number = self._read_row_count + 1
        first_record: dict[str, pl.Series] = {}

        def capture_first_record(block: RawBlock) -> RawBlock:
            if block.row_count and not first_record:
                first_row_block = block.head(1)
                first_record.update(
                    first_row_block.layout_rows[0].block.fields
                    if first_row_block.layout_rows
                    else first_row_block.fields
                )
            return block

        try:
            yield from self._convert_blocks(map(capture_first_record, blocks), file, origin_id, row_limit)
        except StructureError as error:
            fields = {name: values.to_text(field) for name, field in first_record.items()}
            rows = Batch.from_columns(fields | _create_location_columns(origin_id, first_row_number, 1))
            category = FailureCategory.STRUCTURAL_VALIDATION
            failure = Failure(rows, error.span, str(error.message), category=category, stage_label=category.value)
            yield SourceBlock(rows.slice(0, 0), [failure], 0)

    def _add_file_document(self, file: DataFile) -> dict[str, pl.Series]:
        """`DOCUMENT_ID_COLUMN` as a constant, for a format whose file is one document."""
        document_usage, extract_sections = self._declaration.document_usage, self._codec.extract_envelope_sections
        if not (
            extract_sections
            and document_usage.document_table
            and (declared_sections := document_usage.get_used_sections(self._config))
        ):
            return {}
        section_file = DataFile(file.path, file.display_path, file.span, file.block_bytes, file.byte_source)
        try:
            found_sections = {
                name: convert_section(name, declared_sections[name].fields, fields)
                for name, fields in extract_sections(section_file, declared_sections, self._declaration).items()
            }
            assert isinstance(self._config, JsonSourceConfig | XmlSourceConfig)
            check_total_section_size(found_sections, self._config.options.max_index_bytes)
        except SectionError as error:
            raise file.create_error(str(error), span=self._config.get_key_span("envelope")) from None
        return {
            DOCUMENT_ID_COLUMN: pl.Series([document_usage.document_table.add(Document(found_sections))], dtype=pl.Int64)
        }

    def _convert_blocks(
        self, blocks: Iterator[RawBlock], file: DataFile, origin_id: int, row_limit: int | None
    ) -> Iterator[SourceBlock]:
        previous_on_disk_offset, document_columns = 0, self._add_file_document(file)
        for full_block in blocks:
            block = full_block if row_limit is None else full_block.head(row_limit - self._read_row_count)
            if not block.row_count and not block.empty_row_count:
                continue
            first_row_number = self._read_row_count + 1
            self._register_block_rows(block.row_count, block.get_line_numbers)
            hidden_columns = _create_location_columns(origin_id, first_row_number, block.row_count) | dict(
                block.hidden_columns
            )
            hidden_columns |= {
                name: values.broadcast(constant, block.row_count) for name, constant in document_columns.items()
            }
            batch, failures = (
                convert_multi_record_block(self._declaration, file, block, hidden_columns)
                if self._declaration.multi_record_schema
                else BlockConverter(self._declaration, file, block).convert(hidden_columns)
            )
            on_disk_offset = max(file.byte_source.get_on_disk_offset(block.end_offset), previous_on_disk_offset)
            yield SourceBlock(batch, failures, on_disk_offset - previous_on_disk_offset, block.empty_row_count)
            previous_on_disk_offset = on_disk_offset
            if self._read_row_count == row_limit:
                return

    def _enforce_sort_order(self, blocks: Iterator[SourceBlock], file: DataFile) -> Iterator[SourceBlock]:
        config = self._config
        order_enforcer = SortOrderEnforcer(self._run.memory, get_sort_keys(config.sort_order))
        for block in blocks:
            order_enforcer.add(block.batch)
            if order_enforcer.first_unsorted_row_number is not None and config.on_unsorted == "error":
                break
            yield block._replace(batch=block.batch.slice(0, 0))
        if (row_number := order_enforcer.first_unsorted_row_number) is not None:
            message = "This row sorts before the previous one, so the file is not in its `sort_order`."
            error = file.create_error(message, self._get_line_number(row_number), config.get_key_span("sort_order"))
            if config.on_unsorted == "error":
                file.report_difference(IO_ERROR_EXIT_CODE, "is not in its `sort_order`")
                raise error
            self._run.log.write("warn", f"{error.message} It is sorted before use. (W307)", error.span)
        yield from (SourceBlock(batch, (), 0) for batch in order_enforcer.drain())

    def _get_line_number(self, row_number: int) -> int | None:
        block_index = bisect_right(self._block_first_row_numbers, row_number) - 1
        try:
            return (
                self._get_block_line_numbers(block_index)[row_number - self._block_first_row_numbers[block_index]]
                or None
            )
        except RunError, IndexError:  # The file has changed since it was read.
            return None


def _split_after_failed_files(block: SourceBlock) -> Iterator[SourceBlock]:
    """Splits a block of several files, so that each part's failures are those of its last file."""
    batch = block.batch
    for origin_id in sorted(
        {origin_id for failure in block.failures for origin_id in failure.rows.get_column(ORIGIN_COLUMN)}
    ):
        row_count = int((batch.get_column(ORIGIN_COLUMN) <= origin_id).sum())
        failures = [failure.filter(failure.rows.get_column(ORIGIN_COLUMN) == origin_id) for failure in block.failures]
        yield SourceBlock(batch.slice(0, row_count), [failure for failure in failures if failure.rows.height], 0)
        batch = batch.slice(row_count)
    yield block._replace(batch=batch, failures=())


def _create_location_columns(origin_id: int, first_row_number: int, height: int) -> dict[str, pl.Series]:
    return {
        ORIGIN_COLUMN: values.broadcast(pl.Series([origin_id], dtype=pl.UInt32), height),
        ROW_NUMBER_COLUMN: pl.int_range(first_row_number, first_row_number + height, eager=True),
    }
