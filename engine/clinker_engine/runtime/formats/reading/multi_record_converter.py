"""Converts a block of a multi-record file, in which each row has the columns of its own layout."""

import polars as pl

from clinker_engine.pipeline.endpoints.columns import RECORD_TYPE_COLUMN
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch, concat_batches
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.formats.reading.block_converter import BlockConverter
from clinker_engine.runtime.formats.reading.data_file import DataFile, RawBlock
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration


def convert_multi_record_block(
    declaration: SourceDeclaration, file: DataFile, block: RawBlock, hidden_columns: dict[str, pl.Series]
) -> tuple[Batch, list[Failure]]:
    batches, failures = [], []
    for row_indexes, layout_block, layout_declaration, error_messages in block.layout_rows:
        layout_hidden_columns = {name: column.gather(row_indexes) for name, column in hidden_columns.items()}
        if layout_declaration:
            batch, layout_failures = BlockConverter(layout_declaration, file, layout_block).convert(
                layout_hidden_columns
            )
            batches.append(_add_missing_columns(batch, declaration))
            failures += layout_failures
        else:
            unmatched_rows = Batch.from_columns(layout_block.fields | layout_hidden_columns)
            span, record_types = declaration.config.get_key_span("schema"), layout_block.fields[RECORD_TYPE_COLUMN]
            failures.append(
                Failure(
                    unmatched_rows,
                    span,
                    error_messages,
                    RECORD_TYPE_COLUMN,
                    record_types,
                    FailureCategory.STRUCTURAL_VALIDATION,
                )
            )
    if not batches:
        return _add_missing_columns(Batch.from_columns(hidden_columns).slice(0, 0), declaration), failures
    batch = concat_batches(batches)
    return batch if len(batches) == 1 else batch.take(batch.get_column(ROW_NUMBER_COLUMN).arg_sort()), failures


def _add_missing_columns(batch: Batch, declaration: SourceDeclaration) -> Batch:
    columns = {
        name: batch.get_column(name) if batch.has_column(name) else values.make_nulls(batch.height)
        for name in declaration.column_by_name
    }
    return Batch.from_columns(columns | batch.get_columns(batch.get_hidden_names()))
