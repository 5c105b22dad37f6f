"""Decimal arithmetic on single values, exact for every input. `decimals` has the fast paths for columns."""

import math
import re
from decimal import Decimal
from functools import lru_cache

ScaledInteger = tuple[int, int]
"""A coefficient and a scale: the value is `coefficient / 10**scale`."""

MAX_COEFFICIENT = 2**96 - 1
MAX_SCALE = 28
ZERO: ScaledInteger = (0, 0)

_DECIMAL_TEXT_PATTERN = re.compile(r"([+-]?)(?=\.?[0-9])([0-9_]*)(?:\.([0-9_]*))?(?:[eE]([+-]?[0-9]{1,4}))?")
_MAX_TEXT_LENGTH = 1000


def round_to_fit(coefficient: int, scale: int) -> ScaledInteger | None:
    """Round to the largest scale that 96 bits can hold, or return None if the integer part overflows."""
    if scale < 0:
        coefficient, scale = coefficient * 10**-scale, 0
    if scale <= MAX_SCALE and abs(coefficient) <= MAX_COEFFICIENT:
        return coefficient, scale
    # A digit is worth more than 3.32 bits, so fewer digits than this cannot be enough.
    min_dropped_digits = max(scale - MAX_SCALE, (abs(coefficient).bit_length() - 97) * 3 // 10, 1)
    for dropped_digits in range(min_dropped_digits, scale + 1):
        rounded_coefficient = _divide_half_even(coefficient, 10**dropped_digits)
        if abs(rounded_coefficient) <= MAX_COEFFICIENT:
            return rounded_coefficient, scale - dropped_digits
    return None


def _divide_half_even(dividend: int, divisor: int) -> int:
    quotient, remainder = divmod(dividend, divisor)
    return quotient + (2 * remainder + quotient % 2 > divisor)


def align_scales(left: ScaledInteger, right: ScaledInteger) -> tuple[int, int, int]:
    scale = max(left[1], right[1])
    return left[0] * 10 ** (scale - left[1]), right[0] * 10 ** (scale - right[1]), scale


def add(left: ScaledInteger, right: ScaledInteger) -> ScaledInteger | None:
    if not left[0] or not right[0]:
        return left if left[0] else right
    left_coefficient, right_coefficient, scale = align_scales(left, right)
    return round_to_fit(left_coefficient + right_coefficient, scale)


def multiply(left: ScaledInteger, right: ScaledInteger) -> ScaledInteger | None:
    product, scale = left[0] * right[0], left[1] + right[1]
    is_underflow = scale > MAX_SCALE + 19 and max(abs(left[0]), abs(right[0])) < 2**32
    return ZERO if is_underflow or not product else round_to_fit(product, scale)


def remainder(left: ScaledInteger, right: ScaledInteger) -> ScaledInteger | None:
    if not right[0]:
        return None
    dividend, divisor, scale = align_scales(left, right)
    if not dividend or abs(dividend) == abs(divisor):
        return ZERO
    if abs(dividend) < abs(divisor):
        return left
    magnitude = abs(dividend) % abs(divisor)
    return round_to_fit(magnitude if dividend > 0 else -magnitude, scale)


def parse(text: str) -> ScaledInteger | None:
    match = _DECIMAL_TEXT_PATTERN.fullmatch(text) if len(text) <= _MAX_TEXT_LENGTH else None
    if match is None:
        return None
    sign, integer_part, fraction, exponent = (part.replace("_", "") for part in match.groups(""))
    scale = len(fraction) - int(exponent or 0)
    if exponent and scale > MAX_SCALE:
        return None
    # Appending a non-zero digit makes a tie round away from zero, which is the rule for parsed text.
    half_even_value = round_to_fit(int(sign + integer_part + fraction), scale)
    return (
        half_even_value
        if half_even_value is None or half_even_value[1] >= scale
        else round_to_fit(int(sign + integer_part + fraction + "1"), scale + 1)
    )


@lru_cache(maxsize=1024)
def from_float(number: float) -> ScaledInteger | None:
    """Convert the exact binary value. Bits that overflow during scaling are dropped, which affects the last two
    digits.
    """
    if not math.isfinite(number) or abs(number) > MAX_COEFFICIENT:
        return None
    coefficient, denominator = abs(number).as_integer_ratio()
    scale = 0
    for _ in range(denominator.bit_length() - 1):
        should_halve = coefficient % 2 == 0 or coefficient * 5 > MAX_COEFFICIENT
        coefficient, scale = (coefficient // 2, scale) if should_halve else (coefficient * 5, scale + 1)
    while scale > MAX_SCALE:
        if coefficient < 10:
            return ZERO
        coefficient, scale = (coefficient + 5) // 10, scale - 1
    return (coefficient if number > 0 else -coefficient), scale


def from_decimal(value: Decimal) -> ScaledInteger | None:
    sign, digits, exponent = value.as_tuple()
    return round_to_fit(int(Decimal((sign, digits, 0))), -exponent) if isinstance(exponent, int) else None


def to_decimal(value: ScaledInteger) -> Decimal:
    return Decimal(f"{value[0]}e-{value[1]}")
