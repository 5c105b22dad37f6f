"""Columns of decimals. Arithmetic is vectorized if it provably fits in 128 bits, else per row by `decimal_scalars`.

An operation gives null where the result overflows or the divisor is zero. Either operand may be a constant.
"""

from collections.abc import Callable, Iterable

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_INTEGER
from clinker_engine.runtime.values import decimal_scalars
from clinker_engine.runtime.values.decimal_scalars import MAX_COEFFICIENT, MAX_SCALE, ScaledInteger
from clinker_engine.runtime.values.masks import broadcast, get_common_length, is_true, scatter_by_mask, set_null_unless

_MAX_SAFE_INT128_MAGNITUDE = 2**126
_POWERS_OF_TEN = pl.Series([10**exponent for exponent in range(39)], dtype=pl.Int128)


def make_int128(number: int) -> pl.Series:
    """A 128-bit constant. Polars has no arithmetic between such a column and a Python int."""
    return pl.Series([number], dtype=pl.Int128)


_ZERO, _TWO = make_int128(0), make_int128(2)


def get_bounds(integers: pl.Series) -> tuple[int, int]:
    """Return the minimum and the maximum of `integers`, or zeros if it has no values."""
    minimum, maximum = integers.min(), integers.max()
    return (minimum, maximum) if isinstance(minimum, int) and isinstance(maximum, int) else (0, 0)


def get_max_magnitude(integers: pl.Series) -> int:
    minimum, maximum = get_bounds(integers)
    return max(-minimum, maximum)


def get_powers_of_ten(exponents: pl.Series) -> pl.Series:
    minimum, maximum = get_bounds(exponents)
    return _POWERS_OF_TEN.slice(minimum, 1) if minimum == maximum else _POWERS_OF_TEN.gather(exponents)


def make_decimals(coefficients: pl.Series, scales: pl.Series | int) -> pl.Series:
    """Decimals from coefficients that are known to fit. Null where either part is."""
    scales = pl.Series([scales], dtype=pl.Int32) if isinstance(scales, int) else scales.cast(pl.Int32)
    length = get_common_length(coefficients, scales)
    fields = {"coefficient": broadcast(coefficients.cast(pl.Int128), length), "scale": broadcast(scales, length)}
    column = pl.DataFrame(fields).to_struct()
    if coefficients.has_nulls() or scales.has_nulls():
        return set_null_unless(column, coefficients.is_not_null() & scales.is_not_null())
    return column


def get_coefficients_and_scales(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    coefficients, scales = column.struct.unnest()
    return coefficients, scales


def from_scaled_integers(values: Iterable[ScaledInteger | None]) -> pl.Series:
    scaled_integers = [value or (None, None) for value in values]
    return make_decimals(
        pl.Series([scaled_integer[0] for scaled_integer in scaled_integers], dtype=pl.Int128),
        pl.Series([scaled_integer[1] for scaled_integer in scaled_integers]),
    )


def from_floats(numbers: pl.Series) -> pl.Series:
    return from_scaled_integers(None if number is None else decimal_scalars.from_float(number) for number in numbers)


def to_scaled_integers(column: pl.Series) -> list[ScaledInteger | None]:
    coefficients, scales = get_coefficients_and_scales(column)
    return [
        None if scaled_integer[0] is None else scaled_integer
        for scaled_integer in zip(coefficients.to_list(), scales.to_list(), strict=True)
    ]


def rescale_coefficients(
    column: pl.Series, scale: pl.Series | int, max_magnitude: int = _MAX_SAFE_INT128_MAGNITUDE
) -> pl.Series | None:
    """Return the coefficients at `scale`, which is at least their own, or None if one might exceed
    `max_magnitude`.
    """
    coefficients, scales = get_coefficients_and_scales(column)
    scale_increases = scale - scales
    max_scale_increase = get_bounds(scale_increases)[1]
    if get_max_magnitude(coefficients) * 10**max_scale_increase > max_magnitude:
        return None
    return coefficients * get_powers_of_ten(scale_increases) if max_scale_increase else coefficients


def get_max_scale(column: pl.Series) -> int:
    return get_bounds(get_coefficients_and_scales(column)[1])[1]


def _apply_row_by_row(
    operation: Callable[[ScaledInteger, ScaledInteger], ScaledInteger | None], left: pl.Series, right: pl.Series
) -> pl.Series:
    length = get_common_length(left, right)
    operand_pairs = zip(
        to_scaled_integers(broadcast(left, length)), to_scaled_integers(broadcast(right, length)), strict=True
    )
    return from_scaled_integers(
        [left_value and right_value and operation(left_value, right_value) for left_value, right_value in operand_pairs]
    )


def add(left: pl.Series, right: pl.Series) -> pl.Series:
    (left_coefficients, left_scale) = get_coefficients_and_scales(left)
    (right_coefficients, right_scale) = get_coefficients_and_scales(right)
    # Adding a zero returns the other operand unchanged, so the zero must not increase the scale.
    uses_right_scale = (right_scale > left_scale) & (right_coefficients != _ZERO) | (left_coefficients == _ZERO)
    scale = right_scale.zip_with(uses_right_scale, left_scale)
    aligned_coefficients = [
        rescale_coefficients(
            make_decimals(coefficients, scale.zip_with(operand_scale > scale, operand_scale)),
            scale,
            MAX_COEFFICIENT // 2,
        )
        for coefficients, operand_scale in ((left_coefficients, left_scale), (right_coefficients, right_scale))
    ]
    if aligned_coefficients[0] is None or aligned_coefficients[1] is None:
        return _apply_row_by_row(decimal_scalars.add, left, right)
    return make_decimals(aligned_coefficients[0] + aligned_coefficients[1], scale)


def negate(column: pl.Series) -> pl.Series:
    coefficients, scales = get_coefficients_and_scales(column)
    return make_decimals(_ZERO - coefficients, scales)


def get_signs(column: pl.Series) -> pl.Series:
    return get_coefficients_and_scales(column)[0].sign().cast(pl.Int8)


def absolute(column: pl.Series) -> pl.Series:
    coefficients, scales = get_coefficients_and_scales(column)
    return make_decimals(coefficients.abs(), scales)


def subtract(left: pl.Series, right: pl.Series) -> pl.Series:
    return add(left, negate(right))


def multiply(left: pl.Series, right: pl.Series) -> pl.Series:
    (left_coefficients, left_scale) = get_coefficients_and_scales(left)
    (right_coefficients, right_scale) = get_coefficients_and_scales(right)
    scales = left_scale + right_scale
    if (
        get_max_magnitude(left_coefficients) * get_max_magnitude(right_coefficients) > MAX_COEFFICIENT
        or get_bounds(scales)[1] > MAX_SCALE
    ):
        return _apply_row_by_row(decimal_scalars.multiply, left, right)
    product = left_coefficients * right_coefficients
    return make_decimals(product, scales * (product != _ZERO).cast(pl.Int32))


def remainder(left: pl.Series, right: pl.Series) -> pl.Series:
    return _apply_row_by_row(decimal_scalars.remainder, left, right)


def round_half_even(column: pl.Series, decimal_places: pl.Series | int) -> pl.Series:
    """Round to at most `decimal_places`, which is not negative. The scale never increases."""
    coefficients, scales = get_coefficients_and_scales(column)
    dropped_digit_counts = (scales - decimal_places).clip(0)
    divisor = get_powers_of_ten(dropped_digit_counts)
    quotient = coefficients // divisor
    return make_decimals(
        round_quotient(quotient, coefficients - quotient * divisor, divisor), scales - dropped_digit_counts
    )


def round_quotient(quotient: pl.Series, remainder: pl.Series, divisor: pl.Series) -> pl.Series:
    """A floored quotient, rounded half to even."""
    return quotient + (remainder * _TWO + quotient % _TWO > divisor).cast(pl.Int128)


def floor(column: pl.Series) -> pl.Series:
    coefficients, scales = get_coefficients_and_scales(column)
    return make_decimals(coefficients // get_powers_of_ten(scales), 0)


def ceil(column: pl.Series) -> pl.Series:
    return negate(floor(negate(column)))


def to_int(column: pl.Series) -> pl.Series:
    """Truncate toward zero. Null where the result overflows 64 bits."""
    coefficients, scales = get_coefficients_and_scales(column)
    return (coefficients.abs() // get_powers_of_ten(scales) * coefficients.sign()).cast(pl.Int64, strict=False)


def to_float(column: pl.Series) -> pl.Series:
    """The nearest float, so that equal decimals give equal floats whatever their scale."""
    coefficients, scales = get_coefficients_and_scales(column)
    are_operands_exact = get_max_magnitude(coefficients) <= MAX_EXACT_FLOAT_INTEGER and get_bounds(scales)[1] <= 22
    if are_operands_exact:
        return coefficients.cast(pl.Float64) / _POWERS_OF_TEN.cast(pl.Float64).gather(scales)
    return to_text(column).cast(pl.Float64)


def to_text(column: pl.Series) -> pl.Series:
    coefficients, scales = get_coefficients_and_scales(column)
    min_scale, max_scale = get_bounds(scales)
    if min_scale == max_scale:
        return coefficients.reinterpret(dtype=pl.Decimal(38, min_scale)).cast(pl.String)
    texts = pl.Series([None], dtype=pl.String)
    for scale in scales.drop_nulls().unique():
        has_scale = is_true(scales == scale)
        texts = scatter_by_mask(to_text(column.filter(has_scale)), has_scale).zip_with(has_scale, texts)
    return texts


def parse(texts: pl.Series) -> pl.Series:
    """Null where the text is not a valid decimal."""
    text_lengths = texts.str.len_bytes().cast(pl.Int32)
    point_indexes = texts.str.find(".", literal=True).cast(pl.Int32)
    coefficients = texts.str.replace(".", "", literal=True).cast(pl.Int128, strict=False)
    is_plain_notation = coefficients.is_not_null() & (text_lengths <= MAX_SCALE) & point_indexes.ne_missing(0)
    column = make_decimals(
        set_null_unless(coefficients, is_plain_notation), (text_lengths - point_indexes - 1).fill_null(0)
    )
    needs_fallback = is_true(~is_plain_notation & (text_lengths > 0))
    if not needs_fallback.any():
        return column
    return scatter_by_mask(
        from_scaled_integers(map(decimal_scalars.parse, texts.filter(needs_fallback))), needs_fallback
    ).zip_with(needs_fallback, column)


def rescale_exactly(column: pl.Series, scale: int) -> pl.Series:
    """The same values at exactly this scale. Null where that would round, or not fit."""
    coefficients, scales = get_coefficients_and_scales(column)
    if get_bounds(scales) == (scale, scale):
        return column
    divisor, factor = get_powers_of_ten((scales - scale).clip(0)), get_powers_of_ten((scale - scales).clip(0))
    truncated_coefficients = coefficients // divisor
    return make_decimals(
        set_null_unless(
            truncated_coefficients * factor,
            (truncated_coefficients * divisor == coefficients)
            & (truncated_coefficients.abs() <= make_int128(MAX_COEFFICIENT) // factor),
        ),
        scale,
    )


def keep_within_precision(column: pl.Series, digit_count: int) -> pl.Series:
    """Null where the coefficient has more than `digit_count` digits."""
    return set_null_unless(column, ~exceeds_precision(column, min(digit_count, 38)))


def exceeds_precision(column: pl.Series, digit_count: int) -> pl.Series:
    return get_coefficients_and_scales(column)[0].abs() >= make_int128(10**digit_count)
