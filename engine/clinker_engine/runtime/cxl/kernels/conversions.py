"""`to_*` and `try_*`. The two share their conversions: `to_*` fails the row where `try_*` gives null."""

from collections.abc import Callable, Iterator
from functools import partial

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_DIGITS
from clinker_engine.cxl import differences, value_differences
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.dispatch import (
    CallSite,
    format_messages,
    general_kernel,
    get_kind_name,
    select_kind,
)
from clinker_engine.runtime.values import JSON_NUMBER_TEXT_KIND, decimals
from clinker_engine.runtime.values.date_parsing_differences import SHORT_YEAR_HINT, find_date_parsing_differences
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.numbers import as_decimal, as_float
from clinker_engine.runtime.values.parsing import get_short_year_mask

Conversion = Callable[[pl.Series], pl.Series]

_TEMPORAL_KINDS = (Kind.DATE, Kind.DATE_TIME)
_NO_FORMAT = values.make_nulls(1, Kind.STRING)


def _cast_to_int(column: pl.Series) -> pl.Series:
    return column.cast(pl.Int64, strict=False)


def _json_numbers_to_decimals(numbers: pl.Series) -> pl.Series:
    """A long integer keeps its digits. Any other number converts as the float that it stands for."""
    text = numbers.cast(pl.String)
    return values.choose(text.str.contains("[.eE]"), decimals.from_floats(as_float(numbers)), decimals.parse(text))


_CONVERSIONS_BY_TARGET_KIND: dict[Kind, dict[Kind, Conversion]] = {
    Kind.INT: {
        Kind.BOOL: _cast_to_int,
        Kind.FLOAT: _cast_to_int,
        Kind.DECIMAL: decimals.to_int,
        JSON_NUMBER_TEXT_KIND: lambda numbers: _cast_to_int(as_float(numbers)),
    },
    Kind.FLOAT: dict.fromkeys((Kind.INT, Kind.DECIMAL, JSON_NUMBER_TEXT_KIND), as_float),
    Kind.DECIMAL: {
        Kind.INT: as_decimal,
        Kind.FLOAT: decimals.from_floats,
        JSON_NUMBER_TEXT_KIND: _json_numbers_to_decimals,
    },
    Kind.BOOL: {Kind.INT: lambda numbers: numbers != 0},
    Kind.DATE: {},
    Kind.DATE_TIME: {},
}


def _convert_column(
    site: CallSite, target_kind: Kind, column: pl.Series, format_argument: pl.Series | None = None
) -> pl.Series:
    result = values.make_nulls(1)
    for kind, kind_column in values.split_by_kind(column).items():
        if kind is Kind.STRING:
            result = values.coalesce(_parse_text(site, kind_column, target_kind, format_argument), result)
        elif kind is target_kind and kind not in _TEMPORAL_KINDS:
            result = values.coalesce(kind_column, result)
        elif conversion := _CONVERSIONS_BY_TARGET_KIND[target_kind].get(kind):
            result = values.coalesce(conversion(kind_column), result)
    if target_kind is Kind.INT and (floats := values.split_by_kind(column).get(Kind.FLOAT)) is not None:
        site.report_difference(differences.INT_OVERFLOW, lambda: floats.is_not_null() & result.is_null())
    elif target_kind is Kind.FLOAT and (decimal_values := values.split_by_kind(column).get(Kind.DECIMAL)) is not None:
        site.report_difference(
            value_differences.FLOAT_LAST_DIGIT,
            lambda: decimals.exceeds_precision(decimal_values, MAX_EXACT_FLOAT_DIGITS),
        )
    return result


def _parse_text(site: CallSite, text: pl.Series, target_kind: Kind, format_argument: pl.Series | None) -> pl.Series:
    if target_kind not in _TEMPORAL_KINDS:
        return values.parse(text, target_kind)
    formats = _NO_FORMAT if format_argument is None else select_kind(format_argument, Kind.STRING)
    result = values.make_nulls(1)
    for date_format, masked_text in _split_by_format(text, formats):
        parsed_values = values.parse(masked_text, target_kind, date_format)
        for difference, get_mask in find_date_parsing_differences(
            masked_text, parsed_values, target_kind, date_format, is_declared_column=False
        ):
            site.report_difference(difference, get_mask)
        result = values.coalesce(parsed_values, result)
    return result


def _split_by_format(text: pl.Series, formats: pl.Series) -> Iterator[tuple[str | None, pl.Series]]:
    """Yield each distinct format, with `text` masked to the rows that have it."""
    for date_format in formats.unique():
        yield date_format, set_null_unless(text, formats.eq_missing(date_format))


def _build_failure_messages(
    template: str, target_kind: Kind, column: pl.Series, *format_argument: pl.Series
) -> pl.Series:
    messages = format_messages(template, column, *format_argument)
    formats = select_kind(format_argument[0], Kind.STRING) if format_argument else _NO_FORMAT
    for date_format, text in _split_by_format(select_kind(column, Kind.STRING), formats):
        has_short_year = get_short_year_mask(text, target_kind, date_format, is_declared_column=False)
        messages = values.choose(has_short_year, messages + f" {SHORT_YEAR_HINT}", messages)
    return messages


def _register_conversions(target_kind: Kind) -> None:
    kind_name = get_kind_name(target_kind)
    message_prefix = f"{{0}} does not convert to {'an' if target_kind is Kind.INT else 'a'} {kind_name}"

    @general_kernel(f"try_{kind_name}")
    def try_convert(site: CallSite, column: pl.Series, format_argument: pl.Series | None = None) -> pl.Series:
        if (
            target_kind in (Kind.INT, Kind.FLOAT)
            and (decimal_values := values.split_by_kind(column).get(Kind.DECIMAL)) is not None
        ):
            site.report_difference(differences.TRY_CONVERSION_OF_DECIMAL, decimal_values.is_not_null)
        return _convert_column(site, target_kind, column, format_argument)

    @general_kernel(f"to_{kind_name}")
    def convert_or_fail(site: CallSite, column: pl.Series, *format_argument: pl.Series) -> pl.Series:
        result = _convert_column(site, target_kind, column, *format_argument)
        if result.has_nulls():
            template = message_prefix + (" in the format {1}." if format_argument else ".")
            message = (
                partial(_build_failure_messages, template, target_kind) if target_kind in _TEMPORAL_KINDS else template
            )
            site.fail(
                result.is_null() & column.is_not_null(), message, column, *format_argument, triggering_argument_index=0
            )
        return result


for _target_kind in _CONVERSIONS_BY_TARGET_KIND:
    _register_conversions(_target_kind)


@general_kernel("to_string")
@general_kernel("format")
def _to_string(site: CallSite, column: pl.Series, *unused_arguments: pl.Series) -> pl.Series:
    return values.to_text(column)
