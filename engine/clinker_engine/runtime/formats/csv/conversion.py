"""How CSV cells are converted to the declared types, and where upstream differs."""

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.source_config import CsvSourceConfig
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_differences import report_inexact_decimals


class CsvConversionRules(ConversionRules):
    has_uniform_fields = True
    reads_empty_text_as_empty_array = True
    trims_non_string_values = True

    def create_rejected_record_failure(self, rows: Batch, declaration: SourceDeclaration) -> Failure:
        assert isinstance(declaration.config, CsvSourceConfig)
        span = declaration.config.options.get_key_span("ragged_rows")
        return Failure(
            rows, span, "The row has too few or too many cells.", category=FailureCategory.STRUCTURAL_VALIDATION
        )

    def report_array_differences(self, arrays: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> None:
        if column.type.kind is Kind.DECIMAL:  # A cell can hold a JSON array.
            report_inexact_decimals(arrays, column)
