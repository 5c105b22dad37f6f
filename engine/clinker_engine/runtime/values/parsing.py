"""Parses text into typed values, for the `to_*` methods and for declared columns."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values import datetimes, decimals
from clinker_engine.runtime.values.decimal_scalars import MAX_SCALE
from clinker_engine.runtime.values.masks import is_true, scatter_by_mask, set_null_unless

_ISO_DATE_FORMAT, _ISO_DATE_TIME_FORMAT = "%Y-%m-%d", "%Y-%m-%dT%H:%M:%S"
_SPACED_DATE_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
_DECLARED_COLUMN_DATE_FORMATS = (_ISO_DATE_FORMAT, "%m/%d/%Y", "%Y/%m/%d", "%m-%d-%Y")
_MONTH_FIRST_DATE_TIME_FORMATS = ("%m/%d/%Y %H:%M:%S", "%m/%d/%Y %H:%M")
_TRUE_WORDS, _FALSE_WORDS = ["true", "yes", "1"], ["false", "no", "0"]
_RFC_3339_PATTERN = (
    r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[Tt ]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:\.([0-9]+))?"
    r"(?:[Zz]|([+-])([01][0-9]|2[0-3]):([0-5][0-9]))$"
)
_MONTH_AND_DAY_PATTERN = r"^\s*([0-9]{1,2})[/-]\s*([0-9]{1,2})[/-]\s*[0-9]{3}"
_MIN_ROWS_FOR_SAMPLING = 4096
_SAMPLE_ROW_COUNT = 64

TextParser = Callable[[pl.Series], pl.Series]


class ParsedCells(NamedTuple):
    values: pl.Series
    """Null for a null, empty or rejected cell. A string column is unchanged."""
    is_rejected: pl.Series
    """True for a non-empty cell that is not a valid value of the type. Never null."""
    ambiguous_date_row_index: int | None = None
    """The index of the first row whose date differs when read day first, such as `03/04/2026`."""


def parse(texts: pl.Series, kind: Kind, chrono_format: str | None = None) -> pl.Series:
    """Parse as the `try_*` methods do. `chrono_format` applies to a date or datetime."""
    if chrono_format is not None:
        return (datetimes.parse_dates if kind is Kind.DATE else datetimes.parse_datetimes)(texts, chrono_format)
    primary_parser, *fallback_parsers = _order_parsers(texts, kind, _CXL_METHOD_PARSERS_BY_KIND[kind])
    return _parse_remaining_rows(texts, primary_parser(texts), fallback_parsers)


def parse_cells(
    texts: pl.Series,
    kind: Kind,
    *,
    chrono_format: str | None = None,
    scale: int | None = None,
    precision: int | None = None,
) -> ParsedCells:
    """Parse the cells of a declared scalar column. The caller checks nullability."""
    if kind not in _DECLARED_COLUMN_PARSERS_BY_KIND:
        return ParsedCells(texts, pl.Series([False]).new_from_index(0, len(texts)))
    is_temporal = kind in (Kind.DATE, Kind.DATE_TIME)
    parsers: Sequence[TextParser] = (
        [partial(parse, kind=kind, chrono_format=chrono_format)]
        if is_temporal and chrono_format is not None
        else _DECLARED_COLUMN_PARSERS_BY_KIND[kind]
    )
    primary_parser, *fallback_parsers = _order_parsers(texts, kind, parsers)
    values, ambiguous_date_row_index = primary_parser(texts), None
    if fallback_parsers and (primary_parser is not parsers[0] or _get_unparsed_row_mask(texts, values).any()):
        values = _parse_remaining_rows(texts, values, fallback_parsers)
        ambiguous_date_row_index = _find_first_ambiguous_date(texts, values) if is_temporal else None
    if kind is Kind.DECIMAL and scale is not None:
        values = decimals.rescale_exactly(values, min(scale, MAX_SCALE))
    if kind is Kind.DECIMAL and precision is not None:
        values = decimals.keep_within_precision(values, precision)
    return ParsedCells(values, _get_unparsed_row_mask(texts, values), ambiguous_date_row_index)


def get_short_year_mask(
    texts: pl.Series, kind: Kind, chrono_format: str | None, *, is_declared_column: bool
) -> pl.Series:
    """True for a text that is invalid only for its short year. `is_declared_column` selects the default formats."""
    formats: Sequence[str]
    if chrono_format is not None:
        formats = [chrono_format]
    elif kind is Kind.DATE:
        formats = _DECLARED_COLUMN_DATE_FORMATS if is_declared_column else [_ISO_DATE_FORMAT]
    else:
        formats = [
            _ISO_DATE_TIME_FORMAT + "%.f",
            *([_SPACED_DATE_TIME_FORMAT, *_MONTH_FIRST_DATE_TIME_FORMATS] if is_declared_column else []),
        ]
    masks = (
        datetimes.parse_dates_with_any_year(texts, date_format).is_not_null()
        & datetimes.parse_dates(texts, date_format).is_null()
        for date_format in formats
    )
    return reduce(or_, masks)


def _order_parsers(texts: pl.Series, kind: Kind, parsers: Sequence[TextParser]) -> Sequence[TextParser]:
    """Start with the date format of the first rows, because a mismatch takes several times as long as a match.

    The order changes no value, since two formats that accept a text agree on it.
    """
    if kind not in (Kind.DATE, Kind.DATE_TIME) or len(parsers) == 1 or len(texts) < _MIN_ROWS_FOR_SAMPLING:
        return parsers
    sample = texts.head(_SAMPLE_ROW_COUNT)
    matching_parser = next((parser for parser in parsers if parser(sample).count()), parsers[0])
    return sorted(parsers, key=lambda parser: parser is not matching_parser)


def _get_unparsed_row_mask(texts: pl.Series, values: pl.Series) -> pl.Series:
    if values.null_count() == texts.null_count():
        return pl.Series([False]).new_from_index(0, len(texts))
    return is_true(values.is_null() & (texts != ""))


def _parse_remaining_rows(texts: pl.Series, values: pl.Series, parsers: Sequence[TextParser]) -> pl.Series:
    """Apply each of `parsers` to the rows that are still unparsed."""
    for parser in parsers:
        is_unparsed = _get_unparsed_row_mask(texts, values)
        if not is_unparsed.any():
            break
        values = scatter_by_mask(parser(texts.filter(is_unparsed)), is_unparsed).zip_with(is_unparsed, values)
    return values


def _find_first_ambiguous_date(texts: pl.Series, values: pl.Series) -> int | None:
    if not texts.str.contains(_MONTH_AND_DAY_PATTERN).any():
        return None
    months, days = (part.cast(pl.Int8) for part in texts.str.extract_groups(_MONTH_AND_DAY_PATTERN).struct.unnest())
    row_indexes = ((days <= 12) & (days != months) & values.is_not_null()).arg_true()
    return int(row_indexes[0]) if len(row_indexes) else None


def _parse_integers(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Int64, strict=False)


def _parse_floats(texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Float64, strict=False)


def _parse_finite_floats(texts: pl.Series) -> pl.Series:
    values = _parse_floats(texts)
    return values if math.isfinite(values.sum()) else set_null_unless(values, values.is_finite())


def _make_bool_parser(true_words: list[str], false_words: list[str]) -> TextParser:
    def parse_bools(texts: pl.Series) -> pl.Series:
        lowercase_text = texts.str.to_lowercase()
        is_true_word = lowercase_text.is_in(true_words)
        return set_null_unless(is_true_word, is_true_word | lowercase_text.is_in(false_words))

    return parse_bools


def _parse_true_or_false(texts: pl.Series) -> pl.Series:
    is_true_word = texts == "true"
    return set_null_unless(is_true_word, is_true_word | (texts == "false"))


def _make_date_parser(chrono_format: str) -> TextParser:
    return lambda texts: datetimes.parse_dates(texts, chrono_format)


def _make_datetime_parser(chrono_format: str) -> TextParser:
    return lambda texts: datetimes.parse_datetimes(texts, chrono_format)


def _make_no_leading_space_datetime_parser(chrono_format: str) -> TextParser:
    """Chrono skips spaces before a number, but a declared datetime must not start with one."""
    return lambda texts: set_null_unless(datetimes.parse_datetimes(texts, chrono_format), texts >= "!")


def _make_trimming_parser(parser: TextParser) -> TextParser:
    return lambda texts: parser(texts.str.strip_chars())


def _parse_whole_second_utc_datetimes(texts: pl.Series) -> pl.Series:
    """The fast path for the most common form of RFC 3339, without a regular expression."""
    return _make_no_leading_space_datetime_parser(_ISO_DATE_TIME_FORMAT + "Z")(
        set_null_unless(texts, texts.str.len_bytes() == len("2026-01-31T08:30:00Z"))
    )


def _parse_compact_datetimes(texts: pl.Series) -> pl.Series:
    """The form that a fixed-width sink writes."""
    return datetimes.parse_datetimes(set_null_unless(texts, texts.str.contains(r"^[0-9]{14}(\.|$)")), "%Y%m%d%H%M%S%.f")


def _parse_rfc_3339(texts: pl.Series) -> pl.Series:
    date_texts, time_texts, fraction, sign, hours, minutes = texts.str.extract_groups(_RFC_3339_PATTERN).struct.unnest()
    offset_nanoseconds = (
        ((sign + hours).cast(pl.Int64) * 60 + (sign + minutes).cast(pl.Int64)).fill_null(0) * 60 * 10**9
    )
    nanoseconds = fraction.fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int64)
    return datetimes.parse_datetimes(date_texts + "T" + time_texts, _ISO_DATE_TIME_FORMAT) + (
        nanoseconds - offset_nanoseconds
    ).cast(pl.Int128)


_CXL_METHOD_PARSERS_BY_KIND: dict[Kind, list[TextParser]] = {
    Kind.INT: [_parse_integers],
    Kind.FLOAT: [_parse_floats],
    Kind.DECIMAL: [decimals.parse],
    Kind.BOOL: [_parse_true_or_false, _make_bool_parser(_TRUE_WORDS, _FALSE_WORDS)],
    Kind.DATE: [_make_date_parser(_ISO_DATE_FORMAT), _make_trimming_parser(_make_date_parser(_ISO_DATE_FORMAT))],
    Kind.DATE_TIME: [
        _make_datetime_parser(_ISO_DATE_TIME_FORMAT),
        _make_trimming_parser(_make_datetime_parser(_ISO_DATE_TIME_FORMAT + "%.f")),
        _make_trimming_parser(_make_datetime_parser(_SPACED_DATE_TIME_FORMAT + "%.f")),
        _parse_compact_datetimes,
    ],
}

_DECLARED_COLUMN_PARSERS_BY_KIND: dict[Kind, list[TextParser]] = {
    **_CXL_METHOD_PARSERS_BY_KIND,
    Kind.FLOAT: [_parse_finite_floats],
    Kind.BOOL: [_parse_true_or_false, _make_bool_parser([*_TRUE_WORDS, "on"], [*_FALSE_WORDS, "off"])],
    Kind.DATE: [*map(_make_date_parser, _DECLARED_COLUMN_DATE_FORMATS)],
    Kind.DATE_TIME: [
        *map(_make_no_leading_space_datetime_parser, (_ISO_DATE_TIME_FORMAT, _SPACED_DATE_TIME_FORMAT)),
        _parse_whole_second_utc_datetimes,
        _parse_rfc_3339,
        *map(
            _make_no_leading_space_datetime_parser,
            (_ISO_DATE_TIME_FORMAT + "%.f", _SPACED_DATE_TIME_FORMAT + "%.f", *_MONTH_FIRST_DATE_TIME_FORMATS),
        ),
    ],
}
