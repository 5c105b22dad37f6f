"""Converts a block of raw fields to typed rows, and to failures for the rows that do not match the schema."""

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.dead_letter_schema import SOURCE_RECORD_COLUMN
from clinker_engine.pipeline.endpoints.columns import SchemaColumn
from clinker_engine.pipeline.endpoints.data_differences import AMBIGUOUS_DATES, DEAD_LETTER_CELLS
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import CORRELATION_COLUMN_PREFIX, HIDDEN_PREFIX, Batch
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.formats import error_messages
from clinker_engine.runtime.formats.coercion import (
    CoercedColumn,
    coerce_column,
    convert_to_inferred_types,
    get_raw_default_value,
)
from clinker_engine.runtime.formats.key_orders import KEY_ORDER_COLUMN, KeyOrders, create_key_order_column
from clinker_engine.runtime.formats.reading import value_differences
from clinker_engine.runtime.formats.reading.data_file import DataFile, RawBlock, quote_excerpt
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_splitting import ValueSplitError, split_into_arrays


class BlockConverter:
    """Converts one block."""

    def __init__(self, declaration: SourceDeclaration, file: DataFile, block: RawBlock) -> None:
        self._declaration = declaration
        self._rules = declaration.conversion_rules
        self._file = file
        self._block = block
        self._key_orders = KeyOrders(block.key_orders)

    def convert(self, hidden_columns: dict[str, pl.Series]) -> tuple[Batch, list[Failure]]:
        """The valid rows, and one failure for each column that is the first invalid column of some row."""
        undeclared_columns = self._get_undeclared_columns()
        coerced_columns = {column: self._coerce_column(column) for column in self._declaration.columns}
        columns = {str(column.name): coerced_column.values for column, coerced_column in coerced_columns.items()}
        batch = Batch.from_columns(
            columns | undeclared_columns | hidden_columns | self._get_key_order_column(undeclared_columns),
            undeclared_columns,
        )
        rejected_records = self._block.rejected_records
        is_valid = pl.Series([True]) if rejected_records is None else rejected_records.is_null()
        failures = (
            [] if rejected_records is None else [self._create_rejected_record_failure(rejected_records, hidden_columns)]
        )
        # A failed row has the text of its fields, but belongs to the correlation group of its typed key.
        failed_row_hidden_columns = hidden_columns | {
            CORRELATION_COLUMN_PREFIX + name: columns[name]
            for name in self._declaration.config.correlation_key
            if name in columns
        }
        for column, coerced_column in coerced_columns.items():
            if (is_rejected := coerced_column.is_rejected) is not None and (
                is_first_error := is_rejected & is_valid
            ).any():
                failures.append(
                    self._create_column_failure(column, coerced_column, is_first_error, failed_row_hidden_columns)
                )
                is_valid = is_valid & ~is_rejected
        return batch.filter(is_valid), failures

    def _coerce_column(self, column: SchemaColumn) -> CoercedColumn:
        """Raises for an ambiguous date or an unparsable fixed-width field, which stop the run under any strategy."""
        if column.is_repeating_group:  # The reader has typed its fields.
            return CoercedColumn(self._block.fields[column.physical_name])
        raw_values = self._get_raw_values(column)
        prepared_values = (
            convert_to_inferred_types(raw_values)
            if self._rules.infers_types and column.type.kind is Kind.ANY
            else raw_values
        )
        if column.multiple:
            prepared_values = self._split_values(prepared_values, column)
        coerced_column = coerce_column(prepared_values, column, self._declaration)
        self._rules.report_differences(raw_values, column.physical_name, self._declaration)
        if column.multiple:
            self._rules.report_array_differences(prepared_values, column, self._declaration)
        value_differences.report_date_differences(prepared_values, coerced_column.values, column)
        if (row_index := coerced_column.ambiguous_date_row_index) is not None:
            report_difference(AMBIGUOUS_DATES, column.get_value_span("type"))
            raise self._create_error(
                error_messages.describe_ambiguous_date(column, values.to_text(raw_values)[row_index]), row_index, column
            )
        if (
            self._rules.stops_on_type_error
            and coerced_column.has_type_error is not None
            and coerced_column.has_type_error.any()
        ):
            raise self._create_error(
                self._describe_errors(column, coerced_column, coerced_column.has_type_error)[0],
                coerced_column.has_type_error.arg_true()[0],
                column,
            )
        return coerced_column

    def _create_rejected_record_failure(
        self, rejected_records: pl.Series, hidden_columns: dict[str, pl.Series]
    ) -> Failure:
        rows = Batch.from_columns({SOURCE_RECORD_COLUMN: rejected_records} | hidden_columns)
        return self._rules.create_rejected_record_failure(
            rows.filter(rejected_records.is_not_null()), self._declaration
        )

    def _describe_errors(
        self, column: SchemaColumn, coerced_column: CoercedColumn, is_rejected: pl.Series
    ) -> pl.Series:
        """The error message for each row that `is_rejected` marks."""
        fields = self._block.fields
        if column.physical_name not in fields and column.default is None:
            undeclared_names = [name for name in fields if name not in self._declaration.column_by_field]
            missing_message = error_messages.describe_missing_field(
                column, undeclared_names, "file" if self._rules.has_uniform_fields else "record"
            )
            return values.broadcast(values.make_constant(missing_message), int(is_rejected.sum()))
        rejected_texts = values.to_text(self._get_raw_values(column).filter(is_rejected))
        has_type_error = (
            None if coerced_column.has_type_error is None else coerced_column.has_type_error.filter(is_rejected)
        )
        return error_messages.describe_invalid_values(column, rejected_texts, has_type_error)

    def _get_raw_values(self, column: SchemaColumn) -> pl.Series:
        block, name = self._block, column.physical_name
        raw_values = block.fields.get(name)
        if column.default is None:
            return values.make_nulls(block.row_count) if raw_values is None else raw_values
        default = values.make_constant(get_raw_default_value(column.default, column))
        if raw_values is None:
            return values.broadcast(default, block.row_count)
        if block.key_orders is None and not self._rules.treats_null_as_absent:
            return raw_values
        return values.choose(self._key_orders.get_presence_mask(name, raw_values), raw_values, default)

    def _split_values(self, raw_values: pl.Series, column: SchemaColumn) -> pl.Series:
        if self._rules.treats_null_as_absent:
            raw_values = values.coalesce(raw_values, values.make_constant(""))
        split = self._declaration.value_split_by_field.get(column.physical_name)
        try:
            return split_into_arrays(
                raw_values, split, column, reads_empty_text_as_empty_array=self._rules.reads_empty_text_as_empty_array
            )
        except ValueSplitError as error:
            raise self._create_error(str(error), error.row_index, column) from None

    def _get_undeclared_columns(self) -> dict[str, pl.Series]:
        declaration, unmapped_mode = self._declaration, self._declaration.config.unmapped_mode
        undeclared_fields = {
            name: field for name, field in self._block.fields.items() if name not in declaration.column_by_field
        }
        for name, field in undeclared_fields.items():
            if message := self._find_undeclared_field_error(name, unmapped_mode):
                raise self._create_error(message, self._key_orders.get_presence_mask(name, field).arg_max() or 0)
        if unmapped_mode == "drop":
            return {}
        for name, field in undeclared_fields.items():
            self._rules.report_differences(field, name, declaration)
        return (
            {name: convert_to_inferred_types(field) for name, field in undeclared_fields.items()}
            if self._rules.infers_types
            else undeclared_fields
        )

    def _find_undeclared_field_error(self, name: str, unmapped_mode: str) -> str | None:
        if column := self._declaration.column_by_name.get(name):
            return (
                f"The column `{name}` reads `{column.physical_name}`, but the file also has a field `{name}`, which "
                "would be lost. Rename the column, or declare that field under another name. (E236)"
            )
        if unmapped_mode == "reject":
            return f"The schema does not declare {quote_excerpt(name)}, and `on_unmapped` is `reject`."
        return f"The name {name!r} starts with a control character." if name.startswith(HIDDEN_PREFIX) else None

    def _get_key_order_column(self, undeclared_columns: dict[str, pl.Series]) -> dict[str, pl.Series]:
        block = self._block
        if not undeclared_columns or self._rules.has_uniform_fields:
            return {}
        uniform_order = values.broadcast(create_key_order_column([tuple(undeclared_columns)]), block.row_count)
        return {KEY_ORDER_COLUMN: uniform_order if block.key_orders is None else block.key_orders}

    def _create_column_failure(
        self,
        column: SchemaColumn,
        coerced_column: CoercedColumn,
        is_rejected: pl.Series,
        hidden_columns: dict[str, pl.Series],
    ) -> Failure:
        """Its rows have the raw text of each field, under the field's name in the file."""
        declaration = self._declaration
        rejected_rows = Batch.from_columns(self._block.fields | hidden_columns).filter(is_rejected)
        fields = rejected_rows.get_columns(list(self._block.fields))
        batch = rejected_rows.with_columns({name: values.to_text(field) for name, field in fields.items()})
        dead_letter_settings, span = declaration.dead_letter_settings, declaration.config.get_key_span("schema")
        if (
            dead_letter_settings
            and dead_letter_settings.include_source_row
            and is_difference_reportable(DEAD_LETTER_CELLS, span)
        ):
            value_differences.report_dead_letter_differences(declaration, fields, span)
        rejected_values = self._get_raw_values(column).filter(is_rejected)
        if (
            dead_letter_settings
            and is_difference_reportable(DEAD_LETTER_CELLS, span)
            and self._rules.has_dead_letter_text_difference(rejected_values, column)
        ):
            report_difference(DEAD_LETTER_CELLS, span, detail=f"A row is rejected for its value in `{column.name}`.")
        rejected_texts = values.to_text(rejected_values)
        return Failure(
            batch,
            column.name.span,
            self._describe_errors(column, coerced_column, is_rejected),
            str(column.name),
            rejected_texts,
        )

    def _create_error(self, message: str, row_index: int, column: SchemaColumn | None = None) -> Exception:
        return self._file.create_error(
            message, self._block.get_line_numbers()[row_index], column.name.span if column else None
        )
