"""How fixed-width text is converted to the declared types, and where upstream differs."""

from types import MappingProxyType

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.data_differences import COMPACT_DATES
from clinker_engine.runtime import values
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_differences import get_first_non_null, report_value_difference

_NON_STRING_SCALAR_KINDS = (Kind.INT, Kind.FLOAT, Kind.DECIMAL, Kind.BOOL, Kind.DATE, Kind.DATE_TIME)


class FixedWidthConversionRules(ConversionRules):
    has_uniform_fields = True
    treats_null_as_absent = True
    reads_empty_text_as_empty_array = True
    stops_on_type_error = True
    boolean_aliases = MappingProxyType({"y": "true", "Y": "true", "n": "false", "N": "false"})
    default_date_formats_by_kind = MappingProxyType(
        {Kind.DATE: ("%Y-%m-%d", "%Y%m%d"), Kind.DATE_TIME: (None, "%Y%m%d%H%M%S%.f")}
    )

    def report_differences(self, raw_values: pl.Series, name: str, declaration: SourceDeclaration) -> None:
        column = declaration.column_by_field.get(name)
        if column is None or raw_values.dtype != pl.String:
            return
        kind, span = column.type.kind, column.name.span
        if kind is Kind.BOOL and is_difference_reportable(data_differences.LENIENT_FIXED_WIDTH_PARSING, span):
            on_off_values = raw_values.filter(raw_values.str.contains("(?i)^(?:on|off)$"))
            report_value_difference(
                data_differences.LENIENT_FIXED_WIDTH_PARSING, span, name, get_first_non_null(on_off_values)
            )
        elif (
            kind in self.default_date_formats_by_kind
            and not column.format
            and is_difference_reportable(COMPACT_DATES, span)
        ):
            report_value_difference(
                COMPACT_DATES, span, name, get_first_non_null(raw_values.filter(raw_values.str.contains("^[0-9]{8}")))
            )

    def report_array_differences(self, arrays: pl.Series, column: ScalarColumn, declaration: SourceDeclaration) -> None:
        items, span = values.flatten(arrays), column.name.span
        self.report_differences(items, column.name, declaration)
        has_non_string_type = column.type.kind not in (Kind.STRING, Kind.ANY)
        if has_non_string_type and column.type.nullable and items.dtype == pl.String and (items == "").any():
            report_difference(
                data_differences.LENIENT_FIXED_WIDTH_PARSING, span, detail=f"`{column.name}` has an empty element."
            )

    def has_dead_letter_text_difference(self, raw_values: pl.Series, column: ScalarColumn) -> bool:
        """Upstream writes the typed value of each field."""
        if column.type.kind not in _NON_STRING_SCALAR_KINDS or raw_values.dtype != pl.String:
            return False
        parsed_values = values.parse_cells(
            raw_values, column.type.kind, chrono_format=column.format, scale=column.scale
        ).values
        return values.to_text(parsed_values).ne_missing(raw_values).any()
