"""How XML text is converted to the declared types, and where upstream differs."""

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_DIGITS
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints import data_differences
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.runtime import values
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_differences import (
    find_inexact_decimal,
    get_first_non_null,
    report_dotted_key,
    report_value_difference,
)
from clinker_engine.runtime.formats.xml.record_parser import RECORD_TEXT_FIELD

_INTEGER_PATTERN = r"^[-+]?[0-9]+$"
_FLOAT_PATTERN = r"^[-+]?(?:(?:[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)$"
_CHARACTER_AFTER_DIGITS = ":"
"""The text of every number sorts before it."""


class XmlConversionRules(ConversionRules):
    infers_types = True

    def report_differences(self, raw_values: pl.Series, name: str, declaration: SourceDeclaration) -> None:
        """Upstream converts text that looks like a number or a boolean before it applies the declared type."""
        column, span = declaration.column_by_field.get(name), declaration.get_field_span(name)
        kind = column.type.kind if column else Kind.ANY
        if column is None:
            report_dotted_key(name, declaration)
        if name == RECORD_TEXT_FIELD and raw_values.null_count() < len(raw_values):
            report_difference(data_differences.XML_RECORD_TEXT, span)
        if kind in (Kind.INT, Kind.BOOL) or not is_difference_reportable(
            data_differences.XML_TEXT_TYPE_INFERENCE, span
        ):
            return
        for value_kind, kind_values in values.split_by_kind(raw_values).items():
            if value_kind is Kind.ARRAY:
                self.report_differences(values.flatten(kind_values), name, declaration)
            elif value_kind is Kind.STRING:
                report_value_difference(
                    data_differences.XML_TEXT_TYPE_INFERENCE,
                    span,
                    name,
                    _find_text_retyped_by_upstream(kind_values, kind, column),
                )

    def has_dead_letter_text_difference(self, raw_values: pl.Series, column: ScalarColumn) -> bool:
        return raw_values.dtype == pl.String and _find_text_retyped_by_upstream(raw_values, Kind.ANY, None) is not None


def _find_text_retyped_by_upstream(texts: pl.Series, kind: Kind, column: ScalarColumn | None) -> str | None:
    if kind is Kind.FLOAT:
        integers = texts.filter(texts.str.len_bytes() > MAX_EXACT_FLOAT_DIGITS).cast(pl.Int64, strict=False)
        return get_first_non_null(
            integers.filter(integers.cast(pl.Float64).cast(pl.Int128) != integers).cast(pl.String)
        )
    boolean_text = (
        get_first_non_null(texts.filter((texts == "true") | (texts == "false"))) if kind is Kind.STRING else None
    )
    texts = texts.filter(texts < _CHARACTER_AFTER_DIGITS)
    if kind is Kind.ANY:
        texts = texts.filter(~values.is_true(_is_canonical_integer(texts)))
    if (texts := texts.filter(texts.cast(pl.Float64, strict=False).is_not_null())).is_empty():
        return boolean_text
    is_float = texts.str.contains(_FLOAT_PATTERN)
    if column and kind is Kind.DECIMAL:
        float_texts = texts.filter(is_float).unique(maintain_order=True)
        return find_inexact_decimal(float_texts.filter(~values.parse_cells(float_texts, kind).is_rejected), column)
    number_texts = texts.filter(is_float | texts.cast(pl.Int64, strict=False).is_not_null())
    if kind is Kind.ANY:
        is_round_trip_exact = values.to_text(values.parse_cells(number_texts, Kind.FLOAT).values) == number_texts
        return get_first_non_null(
            number_texts.filter(~values.is_true(is_round_trip_exact) | number_texts.str.contains(_INTEGER_PATTERN))
        )
    if column and kind in (Kind.DATE, Kind.DATE_TIME):
        date_format = column.format and str(column.format)
        return get_first_non_null(
            number_texts.filter(~values.parse_cells(number_texts, kind, chrono_format=date_format).is_rejected)
        )
    if kind is Kind.STRING:
        return get_first_non_null(number_texts) or boolean_text
    return None


def _is_canonical_integer(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Int64, strict=False).cast(pl.String) == texts
