"""The methods of numbers."""

import polars as pl

from clinker_engine.base.limits import MIN_INT
from clinker_engine.cxl import differences, value_differences
from clinker_engine.runtime.cxl.dispatch import (
    COUNT_PARAMETER,
    DECIMAL_PARAMETER,
    FLOAT_PARAMETER,
    INT_PARAMETER,
    CallSite,
    declare_argument_defaults,
    general_kernel,
    get_all_non_null_mask,
    kernel,
)
from clinker_engine.runtime.values import broadcast, choose, decimals
from clinker_engine.runtime.values.masks import set_null_unless

_MAX_FLOAT_EXPONENT = 308
_POWERS_OF_TEN = pl.Series(
    [
        1 / 10.0**-exponent if exponent < 0 else 10.0**exponent
        for exponent in range(-_MAX_FLOAT_EXPONENT, _MAX_FLOAT_EXPONENT + 1)
    ]
)


@kernel(
    "abs",
    INT_PARAMETER,
    error_message="The absolute value of {0} overflows: it is too large for an int.",
    failure_difference=differences.INT_OVERFLOW,
)
def _abs_ints(numbers: pl.Series) -> pl.Series:
    return set_null_unless(numbers, numbers != MIN_INT).abs()


kernel("abs", FLOAT_PARAMETER)(pl.Series.abs)
kernel("abs", DECIMAL_PARAMETER)(decimals.absolute)

for _method_name in ("ceil", "floor"):
    kernel(_method_name, INT_PARAMETER)(lambda numbers: numbers)

_INT_RANGE_MESSAGE = "{0} is outside the range of an int."
kernel(
    "ceil", FLOAT_PARAMETER, error_message=_INT_RANGE_MESSAGE, failure_difference=value_differences.RESULT_OUT_OF_RANGE
)(lambda numbers: numbers.ceil().cast(pl.Int64, strict=False))
kernel(
    "floor", FLOAT_PARAMETER, error_message=_INT_RANGE_MESSAGE, failure_difference=value_differences.RESULT_OUT_OF_RANGE
)(lambda numbers: numbers.floor().cast(pl.Int64, strict=False))
kernel(
    "ceil",
    DECIMAL_PARAMETER,
    difference=value_differences.NEGATIVE_ZERO,
    differs_where=lambda result, numbers: (decimals.get_signs(result) == 0) & (decimals.get_signs(numbers) < 0),
)(decimals.ceil)
kernel("floor", DECIMAL_PARAMETER)(decimals.floor)


def _get_powers_of_ten(exponents: pl.Series) -> pl.Series:
    return _POWERS_OF_TEN.gather(exponents.clip(-_MAX_FLOAT_EXPONENT, _MAX_FLOAT_EXPONENT) + _MAX_FLOAT_EXPONENT)


def _round_floats(numbers: pl.Series, decimal_places: pl.Series) -> pl.Series:
    factor = broadcast(_get_powers_of_ten(decimal_places), len(numbers))
    scaled_numbers = numbers * factor
    # A number that overflows when scaled has no digits at that precision, so it is unchanged.
    return (scaled_numbers.round(mode="half_away_from_zero") / factor).zip_with(scaled_numbers.is_finite(), numbers)


def _overflows_when_scaled(result: pl.Series, numbers: pl.Series, decimal_places: pl.Series) -> pl.Series:
    factor = _get_powers_of_ten(decimal_places)
    return numbers.is_finite() & ((numbers * factor).is_infinite() | (decimal_places.abs() > _MAX_FLOAT_EXPONENT))


for _method_name in ("round", "round_to"):
    declare_argument_defaults(_method_name, 0)
    kernel(
        _method_name,
        INT_PARAMETER,
        COUNT_PARAMETER,
        difference=differences.ROUND_TO_ON_INT if _method_name == "round_to" else None,
    )(lambda numbers, decimal_places: numbers)
    kernel(
        _method_name,
        FLOAT_PARAMETER,
        COUNT_PARAMETER,
        difference=value_differences.RESULT_OUT_OF_RANGE,
        differs_where=_overflows_when_scaled,
    )(_round_floats)
    kernel(_method_name, DECIMAL_PARAMETER, COUNT_PARAMETER)(
        lambda numbers, decimal_places: decimals.round_half_even(numbers, decimal_places.clip(0))
    )


@general_kernel("min")
def _min(site: CallSite, number: pl.Series, other_number: pl.Series) -> pl.Series:
    return set_null_unless(
        choose(site.apply("<", number, other_number).cast(pl.Boolean), number, other_number),
        get_all_non_null_mask([number, other_number]),
    )


@general_kernel("max")
def _max(site: CallSite, number: pl.Series, other_number: pl.Series) -> pl.Series:
    return set_null_unless(
        choose(site.apply(">", number, other_number).cast(pl.Boolean), number, other_number),
        get_all_non_null_mask([number, other_number]),
    )


@general_kernel("clamp")
def _clamp(site: CallSite, number: pl.Series, lower_bound: pl.Series, upper_bound: pl.Series) -> pl.Series:
    is_below, is_above = site.apply("<", number, lower_bound), site.apply(">", number, upper_bound)
    return choose(is_below.cast(pl.Boolean), lower_bound, choose(is_above.cast(pl.Boolean), upper_bound, number))
