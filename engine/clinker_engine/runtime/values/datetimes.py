"""Columns of datetimes: nanoseconds since 1970, with no zone."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import polars as pl

from clinker_engine.base.patterns.strftime import find_date_format_error, get_specifier_letters
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values.decimals import get_bounds, make_int128
from clinker_engine.runtime.values.layout import make_nulls
from clinker_engine.runtime.values.masks import set_null_unless

warnings.filterwarnings("ignore", category=pl.exceptions.ChronoFormatWarning)  # The checker reports `%f` itself.

NANOSECONDS_PER_DAY = make_int128(86_400 * 10**9)
_NANOSECONDS_PER_MICROSECOND, _NANOSECONDS_PER_SECOND = make_int128(1000), make_int128(10**9)

MIN_EPOCH_DAY, MAX_EPOCH_DAY = -96_465_292, 95_026_236
"""The supported date range, from the year -262143 to 262142, as days since 1970."""

_FRACTION_SPECIFIER_PATTERN = re.compile(r"%(?:%|(\.?)([369]?)f)")
"""Matches the fractional-second specifiers of a format, and `%%` so that it can be skipped."""
_FIRST_DAY_OF_YEAR_1000 = -354_285


def from_polars_temporal(column: pl.Series) -> pl.Series:
    """From a Polars `Datetime` or `Date` column. A date is its midnight."""
    if column.dtype == pl.Date:
        return column.to_physical().cast(pl.Int128) * NANOSECONDS_PER_DAY
    return column.dt.epoch("us").cast(pl.Int128) * _NANOSECONDS_PER_MICROSECOND


def to_polars_datetime(column: pl.Series) -> pl.Series:
    """Convert to a Polars `Datetime`, truncated to microseconds."""
    return (column // _NANOSECONDS_PER_MICROSECOND).cast(pl.Int64).cast(pl.Datetime("us"))


def get_date(column: pl.Series) -> pl.Series:
    return (column // NANOSECONDS_PER_DAY).cast(pl.Int32).cast(pl.Date)


def get_time_of_day(column: pl.Series) -> pl.Series:
    """Nanoseconds since midnight."""
    return column % NANOSECONDS_PER_DAY


def format_fractional_seconds(column: pl.Series, digit_count: int | None = None) -> pl.Series:
    """The first `digit_count` fractional digits. By default: a point and 3, 6 or 9 digits, or "" if zero."""
    nine_digits = (
        (column % _NANOSECONDS_PER_SECOND + _NANOSECONDS_PER_SECOND).cast(pl.Int64).cast(pl.String).str.slice(1)
    )
    if digit_count is not None:
        return nine_digits.str.head(digit_count)
    return ("." + nine_digits).str.strip_suffix("000").str.strip_suffix("000").str.strip_suffix(".000")


def to_text(column: pl.Series, date_time_separator: str) -> pl.Series:
    texts = to_polars_datetime(column).dt.to_string(f"%Y-%m-%d{date_time_separator}%H:%M:%S")
    return texts + format_fractional_seconds(column) if (column % _NANOSECONDS_PER_SECOND).max() else texts


def map_unique_days(dates: pl.Series, convert_dates: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Apply `convert_dates` once per calendar day if `dates` spans few days for its length, else once per row."""
    day_numbers = dates.to_physical()
    first_day, last_day = get_bounds(day_numbers)
    if last_day - first_day >= len(dates) // 4:
        return convert_dates(dates)
    return convert_dates(pl.int_range(first_day, last_day + 1, dtype=pl.Int32, eager=True).cast(pl.Date)).gather(
        day_numbers - first_day
    )


def format_iso_dates(dates: pl.Series) -> pl.Series:
    return map_unique_days(dates, lambda unique_dates: unique_dates.cast(pl.String))


def format_dates_or_datetimes(column: pl.Series, pattern: str) -> pl.Series:
    """Format dates or datetimes with a chrono `pattern`. All null if it is invalid or needs a field that they lack."""
    try:
        if column.dtype == pl.Date:
            return map_unique_days(column, lambda unique_dates: unique_dates.dt.to_string(pattern))
        return _format_datetimes(column, pattern)
    except pl.exceptions.PolarsError:
        return make_nulls(len(column), Kind.STRING)


def _format_datetimes(column: pl.Series, pattern: str) -> pl.Series:
    polars_datetimes = to_polars_datetime(column)
    fraction_match = next((match for match in _FRACTION_SPECIFIER_PATTERN.finditer(pattern) if match[0] != "%%"), None)
    if fraction_match is None:
        return polars_datetimes.dt.to_string(pattern)
    decimal_point, digit_count_text = fraction_match.groups()
    fraction_texts = (
        format_fractional_seconds(column)
        if decimal_point and not digit_count_text
        else decimal_point + format_fractional_seconds(column, int(digit_count_text or 9))
    )
    return (
        polars_datetimes.dt.to_string(pattern[: fraction_match.start()])
        + fraction_texts
        + _format_datetimes(column, pattern[fraction_match.end() :])
    )


def parse_dates(texts: pl.Series, pattern: str) -> pl.Series:
    """Null where the text does not match the chrono `pattern`, or has a year of fewer than four digits under `%Y`."""
    dates = parse_dates_with_any_year(texts, pattern)
    return _nullify_short_years(texts, pattern, dates, dates)


def parse_dates_with_any_year(texts: pl.Series, pattern: str) -> pl.Series:
    """Like `parse_dates`, but as chrono does it: `%Y` reads `24` as the year 24."""
    with suppress(pl.exceptions.PolarsError):
        if _is_complete_parse_format(pattern, has_time=False):
            return _parse_with_polars(texts, pattern, pl.Date())
    return make_nulls(len(texts), Kind.DATE)


def parse_datetimes(texts: pl.Series, pattern: str) -> pl.Series:
    """Null where `parse_dates` would be, or the time does not match. A time with an offset is converted to UTC."""
    with suppress(pl.exceptions.PolarsError):
        if _is_complete_parse_format(pattern, has_time=True):
            if "s" in get_specifier_letters(pattern):
                return _parse_unix_timestamps(texts, pattern)
            if get_specifier_letters(pattern).isdisjoint("fzZ"):
                polars_datetimes = _parse_with_polars(texts, pattern, pl.Datetime("us"))
                return _nullify_short_years(texts, pattern, polars_datetimes, from_polars_temporal(polars_datetimes))
            # Polars' datetime would lose the nanoseconds. Its date and its time do not, and ignore the offset.
            local_datetimes = from_polars_temporal(parse_dates(texts, pattern)) + parse_times_of_day(texts, pattern)
            return (
                _convert_to_utc(texts, pattern, local_datetimes)
                if "z" in get_specifier_letters(pattern)
                else local_datetimes
            )
    return make_nulls(len(texts), Kind.DATE_TIME)


def parse_times_of_day(texts: pl.Series, pattern: str) -> pl.Series:
    """Nanoseconds since midnight. The date and the offset are ignored."""
    return _parse_with_polars(texts, pattern, pl.Time()).to_physical().cast(pl.Int128)


def _parse_with_polars(texts: pl.Series, pattern: str, dtype: pl.Date | pl.Datetime | pl.Time) -> pl.Series:
    """Parse `texts` with any `pattern` that chrono accepts.

    Polars rejects a pattern that has an hour but no minute, or only one of `%I` and `%p`. It searches the pattern's
    text for them, so a literal suffix that spells them makes it accept the pattern.
    """
    try:
        return texts.str.strptime(dtype, pattern, strict=False, cache=False)
    except pl.exceptions.ComputeError:
        return (texts + "%I%M%p").str.strptime(dtype, pattern + "%%I%%M%%p", strict=False, cache=False)


def _parse_unix_timestamps(texts: pl.Series, pattern: str) -> pl.Series:
    """Parse with a `pattern` that has `%s`, for which `parse_times_of_day` gives null."""
    polars_datetimes = _parse_with_polars(texts, pattern, pl.Datetime("us"))
    if "f" not in get_specifier_letters(pattern):
        return from_polars_temporal(polars_datetimes)
    # After the year 2262 both terms wrap at 64 bits, which leaves their difference exact.
    extra_nanoseconds = (
        _parse_with_polars(texts, pattern, pl.Datetime("ns")).to_physical() - polars_datetimes.to_physical() * 1000
    )
    return from_polars_temporal(polars_datetimes) + extra_nanoseconds.cast(pl.Int128)


def _convert_to_utc(texts: pl.Series, pattern: str, local_datetimes: pl.Series) -> pl.Series:
    if "%+" in pattern:  # Polars applies the offset of `%+` in a longer pattern only if the pattern's text has `%z`.
        texts, pattern = texts + "%z", pattern + "%%z"
    utc_datetimes = _parse_with_polars(texts, pattern, pl.Datetime("us"))
    return from_polars_temporal(utc_datetimes) + local_datetimes % _NANOSECONDS_PER_MICROSECOND


def _nullify_short_years(
    texts: pl.Series, pattern: str, polars_temporal_values: pl.Series, parsed_values: pl.Series
) -> pl.Series:
    """Return `parsed_values` with null for a short year. `polars_temporal_values` has the same values as a Polars
    `Date` or `Datetime`.
    """
    if get_specifier_letters(pattern).isdisjoint("YG"):
        return parsed_values
    if "%Y%m%d" in pattern:  # `240315` would be 5 January 2403.
        parsed_values = set_null_unless(parsed_values, texts.str.contains("[0-9]{8}"))
    units_per_day = 1 if polars_temporal_values.dtype == pl.Date else 86_400 * 10**6
    if get_bounds(polars_temporal_values.to_physical())[0] >= _FIRST_DAY_OF_YEAR_1000 * units_per_day:
        return parsed_values
    years = polars_temporal_values.dt.year().abs()
    contains_padded_year = pl.lit(texts).str.contains(pl.lit(years.cast(pl.String).str.zfill(4)), literal=True)
    return set_null_unless(parsed_values, pl.select(contains_padded_year).to_series() | (years >= 1000))


@lru_cache
def _is_complete_parse_format(pattern: str, *, has_time: bool) -> bool:
    """Whether `pattern` has all required fields. Polars would fill missing fields with defaults."""
    return find_date_format_error(pattern, is_parsing=True, has_time=has_time) is None
