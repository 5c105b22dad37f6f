"""How JSON values are converted to the declared types, and where upstream differs."""

from collections.abc import Iterator
from itertools import chain

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_DIGITS
from clinker_engine.base.span import Span
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.columns import ScalarColumn
from clinker_engine.pipeline.endpoints.data_differences import (
    DOTTED_KEYS,
    JSON_MAPS,
    JSON_NUMBER_PRECISION,
    UNDECLARED_JSON_LITERALS,
)
from clinker_engine.runtime import values
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.formats.reading import value_differences
from clinker_engine.runtime.formats.reading.conversion_rules import ConversionRules
from clinker_engine.runtime.formats.reading.data_file import quote_excerpt
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.reading.value_differences import get_first_non_null, report_value_difference
from clinker_engine.runtime.values.numbers import as_float, get_exact_integer_part_mask

_CANDIDATE_ROWS_PER_PATTERN = 4


class JsonConversionRules(ConversionRules):
    def report_differences(self, raw_values: pl.Series, name: str, declaration: SourceDeclaration) -> None:
        column, span = declaration.column_by_field.get(name), declaration.get_field_span(name)
        kind = column.type.kind if column else Kind.ANY
        if kind is Kind.INT:
            _report_inexact_integers(raw_values, name, span)
        elif column and kind is Kind.DECIMAL:
            value_differences.report_inexact_decimals(raw_values, column)
        elif kind in (Kind.ANY, Kind.ARRAY, Kind.MAP):
            _report_reformatted_numbers(raw_values, name, span, declaration)
        if kind is Kind.ANY and _has_objects(raw_values):
            if column:
                report_difference(JSON_MAPS, span, detail=f"{quote_excerpt(name)} is an object.")
            else:
                report_difference(UNDECLARED_JSON_LITERALS, span, detail=f"{quote_excerpt(name)} is an empty object.")
        if column is None:
            value_differences.report_dotted_key(name, declaration)

    def has_dead_letter_text_difference(self, raw_values: pl.Series, column: ScalarColumn) -> bool:
        return any(map(_find_inexact_number, _iter_number_texts(raw_values)))


def find_difference_candidate_rows(packed_members: pl.Series, number_texts: pl.Series, span: Span) -> list[int]:
    """The indexes of a few rows in which `report_differences` may find a difference that is not yet reported.

    The arguments are the results of `pack_members`.
    """
    patterns = [r'[.\\][^"]*":'] if is_difference_reportable(DOTTED_KEYS, span) else []
    for difference, pattern, find_number in (
        (JSON_NUMBER_PRECISION, r"[:,\[]-?[0-9]{19}", _find_inexact_number),
        (UNDECLARED_JSON_LITERALS, r':\{\}|"":', _find_reformatted_number),
    ):
        if is_difference_reportable(difference, span):
            patterns.append(pattern)
            if number_text := find_number(number_texts):
                patterns.append(rf"[:,\[]{pl.escape_regex(number_text)}[,\]}}]")
    if not patterns:
        return []
    matching_indexes = packed_members.str.contains("|".join(patterns)).arg_true()  # Usually few rows match any.
    matching_members = packed_members.gather(matching_indexes)
    row_indexes = (
        matching_indexes.filter(matching_members.str.contains(pattern)).head(_CANDIDATE_ROWS_PER_PATTERN)
        for pattern in patterns
    )
    return sorted(set(chain.from_iterable(row_indexes)))


def _has_objects(raw_values: pl.Series) -> bool:
    maps = values.split_by_kind(raw_values).get(Kind.MAP)
    return maps is not None and maps.null_count() < len(maps)


def _report_inexact_integers(raw_values: pl.Series, name: str, span: Span) -> None:
    """Upstream accepts a float past 2^53 in an `int` column, although it may have lost digits."""
    for kind, kind_values in values.split_by_kind(raw_values).items():
        if kind in (Kind.FLOAT, values.JSON_NUMBER_TEXT_KIND):
            floats = as_float(kind_values)
            is_in_int_range = floats.cast(pl.Int64, strict=False).is_not_null()
            inexact_integers = kind_values.filter(is_in_int_range & ~get_exact_integer_part_mask(floats))
            report_value_difference(
                JSON_NUMBER_PRECISION, span, name, get_first_non_null(inexact_integers.cast(pl.String))
            )


def _report_reformatted_numbers(raw_values: pl.Series, name: str, span: Span, declaration: SourceDeclaration) -> None:
    """Only a JSON sink shows the spelling of a number that a float can hold."""
    has_json_sink = any(spec.has_native_types for spec in declaration.sink_formats)
    for texts in _iter_number_texts(raw_values):
        if is_difference_reportable(JSON_NUMBER_PRECISION, span):
            report_value_difference(JSON_NUMBER_PRECISION, span, name, _find_inexact_number(texts))
        if has_json_sink and is_difference_reportable(UNDECLARED_JSON_LITERALS, span):
            report_value_difference(UNDECLARED_JSON_LITERALS, span, name, _find_reformatted_number(texts))


def _may_lose_digits(texts: pl.Series) -> pl.Series:
    digits = texts.str.replace("[eE].*", "").str.replace(".", "", literal=True).str.strip_chars("-0")
    return (digits.str.len_bytes() > MAX_EXACT_FLOAT_DIGITS) | ~texts.str.contains("[.eE]")


def _find_inexact_number(texts: pl.Series) -> str | None:
    return get_first_non_null(texts.filter(_may_lose_digits(texts) & (texts.cast(pl.Float64).cast(pl.String) != texts)))


def _find_reformatted_number(texts: pl.Series) -> str | None:
    return get_first_non_null(
        texts.filter((texts.cast(pl.Float64).cast(pl.String) != texts) & ~_may_lose_digits(texts))
    )


def _iter_number_texts(raw_values: pl.Series) -> Iterator[pl.Series]:
    """The text of the numbers in `raw_values`, at any depth, that are not stored as ints or floats."""
    if _contains_number_text(raw_values.dtype):
        for kind, kind_values in values.split_by_kind(raw_values).items():
            if kind is values.JSON_NUMBER_TEXT_KIND:
                yield kind_values.drop_nulls().cast(pl.String)
            elif kind is Kind.ARRAY:
                yield from _iter_number_texts(values.flatten(kind_values))
            elif kind is Kind.MAP:
                yield from _iter_number_texts(values.flatten_entries(kind_values)[1])


def _contains_number_text(dtype: object) -> bool:
    if isinstance(dtype, pl.Struct):
        return any(_contains_number_text(field.dtype) for field in dtype.fields)
    return _contains_number_text(dtype.inner) if isinstance(dtype, pl.List) else dtype == pl.Binary
