"""The methods of dates and datetimes."""

from collections.abc import Callable

import polars as pl

from clinker_engine.cxl.differences import DATE_TIME_CALENDAR_ARITHMETIC
from clinker_engine.cxl.value_differences import RESULT_OUT_OF_RANGE
from clinker_engine.runtime.cxl.dispatch import (
    COUNT_PARAMETER,
    DATE_PARAMETER,
    DATE_TIME_PARAMETER,
    STRING_PARAMETER,
    TRUNCATED_TO_DATE_PARAMETER,
    apply_per_distinct_arguments,
    declare_argument_defaults,
    kernel,
)
from clinker_engine.runtime.values import broadcast, datetimes, decimals, make_nulls
from clinker_engine.runtime.values.masks import set_null_unless

DateShift = Callable[[pl.Series, pl.Series], pl.Series]

_DAYS_FROM_MARCH_OF_YEAR_ZERO_TO_EPOCH = 719_468

kernel("year", TRUNCATED_TO_DATE_PARAMETER)(lambda dates: dates.dt.year().cast(pl.Int64))
kernel("month", TRUNCATED_TO_DATE_PARAMETER)(lambda dates: dates.dt.month().cast(pl.Int64))
kernel("day", TRUNCATED_TO_DATE_PARAMETER)(lambda dates: dates.dt.day().cast(pl.Int64))


def _register_time_part(name: str, seconds_per_unit: int, modulus: int) -> None:
    kernel(name, DATE_PARAMETER)(lambda dates: make_nulls(1))
    kernel(name, DATE_TIME_PARAMETER)(
        lambda timestamps: datetimes.get_time_of_day(timestamps).cast(pl.Int64) // (seconds_per_unit * 10**9) % modulus
    )


_register_time_part("hour", 3600, 24)
_register_time_part("minute", 60, 60)
_register_time_part("second", 1, 60)


def _to_epoch_days(dates: pl.Series) -> pl.Series:
    return dates.to_physical().cast(pl.Int64)


def _to_absolute_months(dates: pl.Series) -> pl.Series:
    return dates.dt.year().cast(pl.Int64) * 12 + dates.dt.month() - 1


def _from_epoch_days(epoch_days: pl.Series) -> pl.Series:
    return (
        set_null_unless(epoch_days, (epoch_days >= datetimes.MIN_EPOCH_DAY) & (epoch_days <= datetimes.MAX_EPOCH_DAY))
        .cast(pl.Int32)
        .cast(pl.Date)
    )


def _compute_month_start_epoch_days(absolute_months: pl.Series) -> pl.Series:
    """Return the epoch day on which each month starts. Years start in March here, so that a leap day comes last."""
    min_month, max_month = decimals.get_bounds(absolute_months)
    if max_month - min_month + 1 < len(absolute_months) // 2:
        return _compute_month_start_epoch_days(pl.int_range(min_month, max_month + 1, eager=True)).gather(
            absolute_months - min_month
        )
    year, month = (absolute_months - 2) // 12, (absolute_months - 2) % 12
    return (
        year * 365
        + year // 4
        - year // 100
        + year // 400
        + (month * 153 + 2) // 5
        - _DAYS_FROM_MARCH_OF_YEAR_ZERO_TO_EPOCH
    )


def _add_days(dates: pl.Series, day_count: pl.Series) -> pl.Series:
    return _from_epoch_days(_to_epoch_days(dates) + day_count)


def _add_months(dates: pl.Series, month_count: pl.Series) -> pl.Series:
    absolute_months = _to_absolute_months(dates) + month_count
    unclamped_epoch_day = _compute_month_start_epoch_days(absolute_months) + dates.dt.day() - 1
    month_end_epoch_day = _compute_month_start_epoch_days(absolute_months + 1) - 1
    return _from_epoch_days(
        unclamped_epoch_day.zip_with(unclamped_epoch_day < month_end_epoch_day, month_end_epoch_day)
    )


def _register_date_addition(unit: str, shift_dates: DateShift) -> None:
    message = f"{{0}} plus {{1}} {unit} is outside the supported date range."
    declare_argument_defaults(f"add_{unit}", 0)
    kernel(
        f"add_{unit}", DATE_PARAMETER, COUNT_PARAMETER, error_message=message, failure_difference=RESULT_OUT_OF_RANGE
    )(shift_dates)
    difference = None if unit == "days" else DATE_TIME_CALENDAR_ARITHMETIC
    kernel(
        f"add_{unit}",
        DATE_TIME_PARAMETER,
        COUNT_PARAMETER,
        error_message=message,
        difference=difference,
        failure_difference=RESULT_OUT_OF_RANGE,
    )(
        lambda timestamps, count: (
            datetimes.from_polars_temporal(shift_dates(datetimes.get_date(timestamps), count))
            + datetimes.get_time_of_day(timestamps)
        )
    )


_register_date_addition("days", _add_days)
_register_date_addition("months", _add_months)
_register_date_addition("years", lambda dates, count: _add_months(dates, count * 12))


def _diff_days(dates: pl.Series, other_dates: pl.Series) -> pl.Series:
    return _to_epoch_days(dates) - _to_epoch_days(other_dates)


def _diff_months(dates: pl.Series, other_dates: pl.Series) -> pl.Series:
    """Return the most months that `add_months` can add to the earlier date without passing the later one."""
    is_forward = dates >= other_dates
    other_dates = broadcast(other_dates, len(dates))
    later_dates, earlier_dates = dates.zip_with(is_forward, other_dates), other_dates.zip_with(is_forward, dates)
    month_counts = _to_absolute_months(later_dates) - _to_absolute_months(earlier_dates)
    is_partial_month = (later_dates.dt.day() < earlier_dates.dt.day()) & (
        later_dates.dt.day() < later_dates.dt.days_in_month()
    )
    return (month_counts - is_partial_month.cast(pl.Int64)) * (is_forward.cast(pl.Int64) * 2 - 1)


def _diff_years(dates: pl.Series, other_dates: pl.Series) -> pl.Series:
    month_counts = _diff_months(dates, other_dates)
    return month_counts.abs() // 12 * month_counts.sign()


for _unit, _diff_kernel in {"days": _diff_days, "months": _diff_months, "years": _diff_years}.items():
    kernel(f"diff_{_unit}", DATE_PARAMETER, DATE_PARAMETER)(_diff_kernel)
    kernel(
        f"diff_{_unit}",
        TRUNCATED_TO_DATE_PARAMETER,
        TRUNCATED_TO_DATE_PARAMETER,
        difference=DATE_TIME_CALENDAR_ARITHMETIC,
    )(_diff_kernel)

for _parameter_kinds in (DATE_PARAMETER, DATE_TIME_PARAMETER):
    kernel(
        "format_date",
        _parameter_kinds,
        STRING_PARAMETER,
        error_message="{0} cannot be written in the format {1}.",
        triggering_argument_index=1,
    )(apply_per_distinct_arguments(datetimes.format_dates_or_datetimes))
