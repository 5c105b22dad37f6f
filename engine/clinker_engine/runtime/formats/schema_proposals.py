"""Proposes a schema for a source that has none, from a message, fixed-width or multi-record file."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clinker_engine.base.csv_detection import CANDIDATE_DELIMITERS, CsvDialect, parse_records, split_lines
from clinker_engine.base.patterns.glob import GlobError
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.columns import SchemaMapping
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.file_types import is_gzip_path
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig, SourceConfig
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.formats.layout_inference import (
    infer_csv_layouts,
    infer_fixed_width_columns,
    infer_fixed_width_layouts,
)
from clinker_engine.runtime.formats.reading.data_file import DataFile, take_complete_lines
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.registry import CODEC_LOADER_BY_FORMAT, get_codec
from clinker_engine.runtime.io.file_selection import InputFile, find_files

_HEAD_BYTES = 128 * 1024
_TAIL_BYTES = 16 * 1024
_CANDIDATE_DISCRIMINATOR_INDEXES = range(3)
_NEVER_NULL_FIELDS = ("seg_id", "block", "tag")


class ProposedSchema(NamedTuple):
    data_path: Path
    schema: YamlValue
    options: Mapping[str, YamlValue] = frozendict()
    """The read options that `schema` needs."""


def propose_source_schemas(checked_node: CheckedNode) -> list[ProposedSchema]:
    """The most likely one comes first. Empty if the source has columns, or if its first file cannot be read."""
    assert isinstance(checked_node.node, SourceNode)
    config, schema = checked_node.node.config, get_endpoint(checked_node).schema
    has_columns = (
        schema.is_generated
        or bool(schema.column_declarations)
        or (isinstance(config.schema, str) and bool(config.schema))
    )
    if (
        has_columns
        or config.is_rest
        or config.type not in CODEC_LOADER_BY_FORMAT
        or config.format_spec.has_nested_records
    ):
        return []
    with suppress(RunError, GlobError, pl.exceptions.PolarsError):
        for input_file in find_files(checked_node)[:1]:
            with DataFile(input_file.path, input_file.display_path, block_bytes=_HEAD_BYTES) as file:
                if config.format_spec.is_segmented:
                    return list(_propose_segment_schema(file, config))
                if isinstance(config, CsvSourceConfig):
                    return list(
                        _propose_multi_record_csv_schema(file.path, _read_head_and_tail(file, input_file), config)
                    )
                return list(_propose_fixed_width_schemas(file.path, _read_head_and_tail(file, input_file), config))
    return []


def _propose_segment_schema(file: DataFile, config: SourceConfig) -> Iterator[ProposedSchema]:
    """The fields up to the last one that has a value. An element is text, since its meaning depends on its segment."""
    codec = get_codec(config.type)
    for block in codec.create_reader(SourceDeclaration(config, (), codec.conversion_rules)).read(file):
        if block.row_count:
            names = list(block.fields)
            last_used_index = max(index for index, name in enumerate(names) if block.fields[name].count())
            column_declarations: list[YamlValue] = [
                FlowMapping(name=name, type="string" if name in _NEVER_NULL_FIELDS else {"nullable": "string"})
                for name in names[: last_used_index + 1]
            ]
            yield ProposedSchema(file.path, column_declarations)
            return


def _read_head_and_tail(file: DataFile, input_file: InputFile) -> bytes:
    """Complete lines from the start of the file, and from its end, where a trailer has a layout of its own."""
    file.seek_to_start()
    head = file.read(file.offset, _HEAD_BYTES + _TAIL_BYTES)
    if len(head) < _HEAD_BYTES + _TAIL_BYTES:
        return head
    tail = (
        b"" if is_gzip_path(file.display_path) else file.read(input_file.stat_result.st_size - _TAIL_BYTES, _TAIL_BYTES)
    )
    return take_complete_lines(head[:_HEAD_BYTES], False) + b"".join(tail.splitlines(keepends=True)[1:])


def _propose_multi_record_csv_schema(
    path: Path, sample_bytes: bytes, config: CsvSourceConfig
) -> Iterator[ProposedSchema]:
    options, text = config.options, sample_bytes.decode(str(config.options.encoding), "replace")
    delimiter = str(options.delimiter or max(CANDIDATE_DELIMITERS, key=text.count))
    parsed_records = parse_records(split_lines(text), CsvDialect(delimiter, str(options.quote_char)), is_strict=False)
    records = [record.cells for record in parsed_records if any(map(str.strip, record.cells))]
    # An ordinary file has a header that names every cell.
    if len(records) < 2 or (all(records[0]) and all(len(cells) == len(records[0]) for cells in records)):
        return
    for discriminator_index in _CANDIDATE_DISCRIMINATOR_INDEXES[: min(map(len, records))]:
        has_header = (
            len(records[0][discriminator_index]) > max(len(cells[discriminator_index]) for cells in records[1:]) + 2
        )
        if schema := infer_csv_layouts(records[has_header:], discriminator_index):
            needed_options: dict[str, YamlValue] = {} if has_header else {"has_header": False}
            yield ProposedSchema(path, schema, needed_options | ({} if delimiter == "," else {"delimiter": delimiter}))
            return


def _propose_fixed_width_schemas(path: Path, sample_bytes: bytes, config: SourceConfig) -> Iterator[ProposedSchema]:
    lines = [line for line in sample_bytes.splitlines() if line.strip(b" \t\x1a")]
    if len(lines) < 2:
        return
    discriminator = config.schema.discriminator if isinstance(config.schema, SchemaMapping) else None
    discriminator_start, discriminator_width = (
        (discriminator.start or 0, discriminator.width or 1) if discriminator else (0, 1)
    )
    if schema := infer_fixed_width_layouts(
        lines,
        range(discriminator_start, discriminator_start + discriminator_width),
        is_tag_range_declared=bool(discriminator),
    ):
        yield ProposedSchema(path, schema)
    if not discriminator:
        yield ProposedSchema(path, infer_fixed_width_columns(lines, "field"))
