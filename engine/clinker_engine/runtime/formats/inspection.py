"""Profiles a source's first file, for the editor and `clinker init`. The schema may be missing or incomplete."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clinker_engine.base.csv_detection import (
    apply_declared_spelling,
    choose_header_by_declared_names,
    guess_header_without_schema,
)
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.patterns.glob import GlobError
from clinker_engine.cxl.types import ANY
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.columns import SchemaColumn
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.read_options import CsvReadOptions
from clinker_engine.pipeline.endpoints.rest_samples import find_active_sample
from clinker_engine.pipeline.endpoints.source import SourceNode, format_source_label
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig, SourceConfig, XmlSourceConfig
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.formats.coercion import allows_null
from clinker_engine.runtime.formats.csv.header import CsvHeader, read_header, read_header_candidates
from clinker_engine.runtime.formats.csv.header_differences import diagnose_header_differences
from clinker_engine.runtime.formats.csv.reader import read_rows
from clinker_engine.runtime.formats.inference import FileProfile
from clinker_engine.runtime.formats.reading.byte_sources import MemoryByteSource
from clinker_engine.runtime.formats.reading.data_file import DataFile, RawBlock
from clinker_engine.runtime.formats.reading.flattening import RepeatedFieldError
from clinker_engine.runtime.formats.reading.missing_fields import check_missing_columns
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.registry import CODEC_LOADER_BY_FORMAT, get_codec
from clinker_engine.runtime.io.file_selection import find_files
from clinker_engine.shapes import SpannedString


class SourceInspection(NamedTuple):
    path: Path
    profile: FileProfile
    diagnostics: list[Diagnostic]


def try_inspect_first_file(checked_node: CheckedNode, row_limit: int) -> SourceInspection | None:
    """None if the source has no readable CSV, JSON or XML file inside the workspace. A run reports the cause."""
    with suppress(RunError, GlobError, pl.exceptions.PolarsError):
        return inspect_first_file(checked_node, row_limit)
    return None


def inspect_first_file(checked_node: CheckedNode, row_limit: int | None) -> SourceInspection | None:
    """With no `row_limit` the whole file is read, and an invalid row raises a `RunError`."""
    assert isinstance(checked_node.node, SourceNode)
    config, schema = checked_node.node.config, get_endpoint(checked_node).schema
    format_spec = config.format_spec
    if (
        config.type not in CODEC_LOADER_BY_FORMAT
        or format_spec.is_fixed_width
        or format_spec.is_segmented
        or schema.multi_record_schema
    ):
        return None
    codec = get_codec(config.type)
    if (file := _open_first_input(checked_node, config, codec.get_block_bytes(row_limit))) is None:
        return None
    declaration = SourceDeclaration(config, schema.columns, codec.conversion_rules)
    with file:
        if isinstance(config, CsvSourceConfig):
            inspection = _inspect_csv(file, config, declaration, row_limit)
        else:
            inspection = _inspect_json_or_xml(file, declaration, row_limit)
    if checked_node.workspace.options.checks_portability:
        return inspection
    return inspection._replace(
        diagnostics=[
            diagnostic for diagnostic in inspection.diagnostics if diagnostic.rule is data_differences.FILE_MISMATCH
        ]
    )


def _open_first_input(checked_node: CheckedNode, config: SourceConfig, block_bytes: int) -> DataFile | None:
    """The first file, or for a REST source the first page of its sample."""
    if not config.is_rest:
        input_file = next(iter(find_files(checked_node)), None)
        return input_file and DataFile(input_file.path, input_file.display_path, block_bytes=block_bytes)
    sample, name = find_active_sample(config.transport), format_source_label(checked_node.node.name)
    return sample and DataFile(Path(name), name, None, block_bytes, MemoryByteSource(sample.page_bodies[0]))


def _add_blocks(profile: FileProfile, blocks: Iterable[RawBlock], row_limit: int | None) -> None:
    for block in blocks:
        profile.add_block(block if row_limit is None else block.head(row_limit - profile.row_count))
        if profile.row_count == row_limit:
            break


def _inspect_json_or_xml(file: DataFile, declaration: SourceDeclaration, row_limit: int | None) -> SourceInspection:
    """A repeated field is read as if it were declared `multiple`, so that its inferred entry is `multiple`."""
    config, columns = declaration.config, list(declaration.columns)
    while True:
        profile = FileProfile(config.format_spec)
        try:
            reader = get_codec(config.type).create_reader(
                SourceDeclaration(config, columns, declaration.conversion_rules)
            )
            _add_blocks(profile, reader.read(file), row_limit)
            break
        except RunError as error:
            if not isinstance(repeat_error := error.__context__, RepeatedFieldError):
                raise
            columns.append(SchemaColumn().replace(name=SpannedString(repeat_error.name), type=ANY, multiple=True))
    diagnostics: list[Diagnostic] = []
    if profile.field_profiles:
        # A key that the sample lacks may appear later, so only columns that reject null are reported.
        required_columns = [column for column in declaration.columns if not allows_null(column) or column.required]
        diagnostics += check_missing_columns(required_columns, profile.field_profiles, declaration)
    elif isinstance(config, XmlSourceConfig) and (record_path := config.options.record_path):
        diagnostics.append(data_differences.diagnose_unmatched_record_path(file.display_path, record_path.span))
    return SourceInspection(file.path, profile, diagnostics)


def _inspect_csv(
    file: DataFile, config: CsvSourceConfig, declaration: SourceDeclaration, row_limit: int | None
) -> SourceInspection:
    profile = FileProfile(config.format_spec)
    if (header := _find_header(file, config.options, list(declaration.column_by_field))) is None:
        return SourceInspection(file.path, profile, [])
    profile.delimiter = header.dialect.delimiter
    for name in header.field_names:
        profile.get_or_add_field(name)
    with suppress(RunError) if row_limit else nullcontext():  # The preview reports an invalid row.
        _add_blocks(profile, read_rows(file, header), row_limit)
    diagnostics = [
        *diagnose_header_differences(file, header, config, declaration),
        *check_missing_columns(declaration.columns, profile.field_profiles, declaration),
    ]
    return SourceInspection(file.path, profile, diagnostics)


def _find_header(file: DataFile, options: CsvReadOptions, declared_names: list[str]) -> CsvHeader | None:
    """The row that has a declared name, under any delimiter if necessary. Otherwise the most likely row."""
    if not options.has_header:
        return read_header(file, options, declared_names)
    for trial_options in (options, options.replace(delimiter=None)):
        _, candidates = read_header_candidates(file, trial_options)
        cells = choose_header_by_declared_names(candidates, declared_names).cells if candidates else []
        if not candidates or not set(declared_names).isdisjoint(apply_declared_spelling(cells, declared_names)):
            return read_header(file, trial_options, declared_names)
    return read_header(file, options, guess_header_without_schema(read_header_candidates(file, options)[1]).cells)
