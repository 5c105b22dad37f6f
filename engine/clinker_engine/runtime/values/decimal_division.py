"""Long division of decimals, nine digits at a time, so that no intermediate value exceeds 128 bits."""

import polars as pl

from clinker_engine.runtime.values import decimals
from clinker_engine.runtime.values.decimal_scalars import MAX_COEFFICIENT, MAX_SCALE
from clinker_engine.runtime.values.decimals import get_powers_of_ten, make_int128, round_quotient
from clinker_engine.runtime.values.masks import is_true, set_null_unless

_DIGITS_PER_STEP = 9
_ZERO, _MAX_COEFFICIENT_INT128 = make_int128(0), make_int128(MAX_COEFFICIENT)
_MAX_COEFFICIENT_BY_APPENDED_DIGITS = pl.Series(
    [MAX_COEFFICIENT // 10**digit_count for digit_count in range(_DIGITS_PER_STEP, 0, -1)], dtype=pl.Int128
)
"""The largest coefficients to which 9, 8, ... 1 more digits can be appended."""


def divide(left: pl.Series, right: pl.Series) -> pl.Series:
    """Null where the divisor is zero or the result too large. `right` may be a constant."""
    (dividend, left_scale) = decimals.get_coefficients_and_scales(left)
    (signed_divisor, right_scale) = decimals.get_coefficients_and_scales(right)
    divisor = set_null_unless(signed_divisor.abs(), signed_divisor != _ZERO)
    quotient, remainder = _divmod(dividend.abs(), divisor)
    scale = (left_scale - right_scale) * (dividend != _ZERO).cast(pl.Int32)
    is_inexact = remainder != _ZERO
    while True:
        needed_digit_counts = (MAX_SCALE - scale).zip_with(remainder != _ZERO, (-scale).clip(0))
        available_digit_counts = _DIGITS_PER_STEP - _MAX_COEFFICIENT_BY_APPENDED_DIGITS.search_sorted(quotient).cast(
            pl.Int32
        )
        digit_counts = needed_digit_counts.zip_with(
            needed_digit_counts < available_digit_counts, available_digit_counts
        )
        next_quotient, next_remainder = _append_digits(quotient, remainder, divisor, digit_counts)
        if (is_too_large := is_true(next_quotient > _MAX_COEFFICIENT_INT128)).any():
            digit_counts -= is_too_large.cast(pl.Int32)
            next_quotient, next_remainder = _append_digits(quotient, remainder, divisor, digit_counts)
        if not is_true((digit_counts > 0) & quotient.is_not_null()).any():
            break
        quotient, remainder, scale = next_quotient, next_remainder, scale + digit_counts
    quotient = round_quotient(quotient, remainder, divisor)
    if (has_carry := is_true(quotient > _MAX_COEFFICIENT_INT128)).any():
        quotient = make_int128(MAX_COEFFICIENT // 10 + 1).zip_with(has_carry, quotient)
        scale = scale - has_carry.cast(pl.Int32)
    quotient, scale = _strip_zeros_like_upstream(set_null_unless(quotient, scale >= 0), scale, is_inexact)
    return decimals.make_decimals(quotient * dividend.sign() * signed_divisor.sign(), scale)


def _divmod(dividend: pl.Series, divisor: pl.Series) -> tuple[pl.Series, pl.Series]:
    quotient = dividend // divisor
    return quotient, dividend - quotient * divisor


def _append_digits(
    quotient: pl.Series, remainder: pl.Series, divisor: pl.Series, digit_counts: pl.Series
) -> tuple[pl.Series, pl.Series]:
    factor = get_powers_of_ten(digit_counts)
    next_digits, remainder = _divmod(remainder * factor, divisor)
    return quotient * factor + next_digits, remainder


def _strip_zeros_like_upstream(
    quotient: pl.Series, scale: pl.Series, is_inexact: pl.Series
) -> tuple[pl.Series, pl.Series]:
    """Strip only some trailing zeros, so that `10 / 4` is `2.50` as upstream."""
    for zero_count, exponent_of_two in ((8, 32), (8, 32), (8, 32), (4, 4), (2, 2), (1, 1)):
        is_divisible = is_true(
            is_inexact & (scale >= zero_count) & (quotient % make_int128(2**exponent_of_two * 5**zero_count) == _ZERO)
        )
        if is_divisible.any():
            quotient = (quotient // make_int128(10**zero_count)).zip_with(is_divisible, quotient)
            scale = (scale - zero_count).zip_with(is_divisible, scale)
    return quotient, scale
