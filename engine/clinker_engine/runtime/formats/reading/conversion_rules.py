"""How the raw fields of one format are converted to the declared types."""

from collections.abc import Mapping
from types import MappingProxyType

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.data_differences import FAN_OUT_EXIT_CODE
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.values import broadcast
lazy from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration


class ConversionRules:
    """The defaults suit a format whose fields are text. A format overrides what differs."""

    has_uniform_fields = False
    """Every record of a file has the same fields, in the same order."""
    treats_null_as_absent = False
    """A null field counts as a missing one, so it gets the column's `default`."""
    reads_empty_text_as_empty_array = False
    """Empty text in a `multiple` column is an empty array."""
    stops_on_type_error = False
    """A value that cannot be converted stops the run under any strategy."""
    trims_non_string_values = False
    """Whitespace around a number, a date or a boolean is ignored."""
    infers_types = False
    """Untyped text that spells a number or a boolean becomes one."""
    boolean_aliases: Mapping[str, str] = MappingProxyType({})
    """Additional spellings of `true` and `false`."""
    default_date_formats_by_kind: Mapping[Kind, tuple[str | None, ...]] = MappingProxyType({})
    """The formats to try in a column that has no `format`. None stands for the standard ones."""

    def create_rejected_record_failure(self, rows: Batch, declaration: SourceDeclaration) -> Failure:
        """The failure for a block's `rejected_records`. By default, they exceed `max_output_rows_per_input`."""
        config = declaration.config
        row_limit, span = config.max_output_rows_per_input, config.get_value_span("max_output_rows_per_input")
        if declaration.dead_letter_settings is None and rows.height:
            report_difference(FAN_OUT_EXIT_CODE, span)
        message = (
            f"`split_to_rows` makes more than {row_limit} rows of this record, which is `max_output_rows_per_input`."
        )
        row_count_texts = broadcast(pl.Series([str(row_limit + 1)]), rows.height)
        return Failure(
            rows, span, message, str(config.split_to_rows[-1].field), row_count_texts, FailureCategory.EXPANSION_LIMIT
        )

    def report_differences(self, raw_values: pl.Series, name: str, declaration: SourceDeclaration) -> None:
        """Reports the values of the field `name` that upstream reads differently."""

    def report_array_differences(self, arrays: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> None:
        """The same for the elements of a `multiple` column, after `split_values`."""

    def has_dead_letter_text_difference(self, raw_values: pl.Series, column: ScalarColumn) -> bool:
        """Whether upstream writes other text than that of the scalars `raw_values` to the dead letter of a rejected
        row.
        """
        return False
