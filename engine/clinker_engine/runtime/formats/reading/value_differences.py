"""Detects the values of a source that upstream would read differently."""

from collections.abc import Iterable, Sequence
from decimal import Decimal

import polars as pl

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.span import Span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.runtime import values
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.formats.reading.data_file import DataFile, quote_excerpt
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.date_parsing_differences import find_date_parsing_differences


class CrossFileFieldNameCheck:
    """Upstream requires the first row of each file of a JSON or XML source to have the same fields, in order."""

    def __init__(self, config: SourceConfig) -> None:
        self._span = config.get_key_span("schema")
        self._first_path_and_fields: tuple[str, Sequence[str]] | None = None

    def add_file(self, file: DataFile, field_names: list[str]) -> None:
        """`field_names` are those of the file's first row."""
        self._first_path_and_fields = self._first_path_and_fields or (file.display_path, field_names)
        first_file_path, expected_field_names = self._first_path_and_fields
        if field_names != expected_field_names:
            detail = f"The first records of `{first_file_path}` and `{file.display_path}` have different fields."
            report_difference(data_differences.DIFFERING_FIELDS_ACROSS_FILES, self._span, detail=detail)


def report_value_difference(difference: Difference, span: Span, field_name: str, value_text: str | None) -> None:
    """Does nothing if `value_text`, the first affected value of `field_name`, is None."""
    if value_text is not None:
        report_difference(
            difference, span, detail=f"{quote_excerpt(field_name)} has the value {quote_excerpt(value_text)}."
        )


def find_inexact_decimal(texts: Iterable[str], column: ScalarColumn) -> str | None:
    """The first number whose value, or whose scale if `column` declares none, is lost in a float."""
    for text in texts:
        exact_value, rounded_value = Decimal(text), Decimal(float(text))
        if exact_value != rounded_value or (
            column.scale is None and _get_scale(exact_value) != _get_scale(rounded_value)
        ):
            return text
    return None


def report_inexact_decimals(raw_values: pl.Series, column: ScalarColumn) -> None:
    """Upstream converts the JSON numbers of a `decimal` column through a float."""
    span = column.name.span
    for kind, kind_values in values.split_by_kind(raw_values).items():
        if kind is Kind.ARRAY:
            report_inexact_decimals(values.flatten(kind_values), column)
        elif kind in (Kind.FLOAT, values.JSON_NUMBER_TEXT_KIND) and is_difference_reportable(
            data_differences.JSON_NUMBER_PRECISION, span
        ):
            texts = kind_values.drop_nulls().unique(maintain_order=True).cast(pl.String)
            is_fraction = texts.str.contains("[.eE]") & ~values.parse_cells(texts, Kind.DECIMAL).is_rejected
            inexact_text = find_inexact_decimal(texts.filter(is_fraction), column)
            report_value_difference(data_differences.JSON_NUMBER_PRECISION, span, column.name, inexact_text)


def report_dotted_key(name: str, declaration: SourceDeclaration) -> None:
    if "\\" in name and any(spec.has_nested_records for spec in declaration.sink_formats):
        detail = f"The field {quote_excerpt(name)} has a dot or a backslash in a key."
        report_difference(data_differences.DOTTED_KEYS, declaration.get_field_span(name), detail=detail)


def _get_scale(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0)


def report_date_differences(raw_values: pl.Series, parsed_values: pl.Series, column: ScalarColumn) -> None:
    if column.type.kind not in (Kind.DATE, Kind.DATE_TIME):
        return
    if values.get_kind(raw_values) is Kind.ARRAY and values.get_kind(parsed_values) is Kind.ARRAY:
        raw_values, parsed_values = values.flatten(raw_values), values.flatten(parsed_values)
    if raw_values.dtype == pl.String:
        date_format, span = column.format and str(column.format), column.name.span
        for difference, get_mask in find_date_parsing_differences(
            raw_values, parsed_values, column.type.kind, date_format, is_declared_column=True
        ):
            if is_difference_reportable(difference, span):
                report_value_difference(
                    difference, span, column.name, get_first_non_null(raw_values.filter(get_mask()))
                )


def report_dead_letter_differences(declaration: SourceDeclaration, fields: dict[str, pl.Series], span: Span) -> None:
    """`fields` are the raw values of the rejected rows."""
    for name, column in declaration.column_by_name.items():
        raw_values = fields.get(column.physical_name, values.make_nulls(0))
        kinds = values.split_by_kind(raw_values.drop_nulls()).keys()
        if raw_values.null_count() < len(raw_values) and (
            column.multiple
            or not kinds.isdisjoint((Kind.ARRAY, Kind.MAP))
            or (declaration.config.format_spec.has_nested_records and column.physical_name != name)
            or declaration.conversion_rules.has_dead_letter_text_difference(raw_values, column)
        ):
            report_difference(
                data_differences.DEAD_LETTER_CELLS, span, detail=f"A rejected row has a value in `{name}`."
            )


def get_first_non_null(texts: pl.Series) -> str | None:
    return next(iter(texts.drop_nulls().head(1)), None)
