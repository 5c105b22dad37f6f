"""`+ - * / %` and the unary minus."""

import math
import operator
from collections.abc import Callable

import polars as pl

from clinker_engine.base.limits import MAX_INT, MIN_INT
from clinker_engine.cxl.value_differences import NEGATIVE_ZERO
from clinker_engine.runtime.cxl.dispatch import (
    DECIMAL_PARAMETER,
    FLOAT_PARAMETER,
    INT_PARAMETER,
    STRING_PARAMETER,
    FailureMessage,
    apply_per_row,
    format_messages,
    kernel,
)
from clinker_engine.runtime.values import broadcast, choose, decimal_division, decimals
from clinker_engine.runtime.values.decimals import get_bounds, get_max_magnitude
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.numbers import as_float

BinaryKernel = Callable[[pl.Series, pl.Series], pl.Series]


def _with_overflow_check(operation: BinaryKernel, get_max_result_magnitude: Callable[[int, int], int]) -> BinaryKernel:
    """Polars wraps on int overflow, so compute in 128 bits unless the operands' magnitudes rule out an overflow."""

    def compute_checked(left: pl.Series, right: pl.Series) -> pl.Series:
        if get_max_result_magnitude(get_max_magnitude(left), get_max_magnitude(right)) <= MAX_INT:
            return operation(left, right)
        return operation(left.cast(pl.Int128), right.cast(pl.Int128)).cast(pl.Int64, strict=False)

    return compute_checked


def _can_use_floor_division(left: pl.Series, right: pl.Series) -> bool:
    """Whether Polars' `//` and `%`, which round down, give the results of CXL, which rounds towards zero."""
    return get_bounds(left)[0] >= 0 and get_bounds(right)[0] > 0


def _divide_ints(left: pl.Series, right: pl.Series) -> pl.Series:
    if _can_use_floor_division(left, right):
        return left // right
    quotient = pl.select(pl.lit(left).truncdiv(broadcast(right, len(left)))).to_series()
    return set_null_unless(quotient, (left != MIN_INT) | (right != -1))


def _compute_int_remainder(left: pl.Series, right: pl.Series) -> pl.Series:
    return left % right if _can_use_floor_division(left, right) else left - _divide_ints(left, right) * right


def _with_signed_zeros(operation: BinaryKernel) -> BinaryKernel:
    """Polars skips adding or subtracting a constant zero, but `-0.0 + 0.0` is `0.0`."""
    return lambda left, right: operation(
        left, broadcast(right, len(left)) if len(right) == 1 and right.item() == 0 else right
    )


def divide_floats(left: pl.Series, right: pl.Series) -> pl.Series:
    # Polars would multiply by the inverse of a constant divisor, which rounds twice.
    return set_null_unless(left / broadcast(right, len(left)), right != 0)


@apply_per_row
def _compute_float_remainder(left: float, right: float) -> float:
    return math.fmod(left, right) if right and not math.isinf(left) else math.nan


def _compute_float_remainder_by_int(left: pl.Series, right: pl.Series) -> pl.Series:
    return _compute_float_remainder(left, set_null_unless(right, right != 0))


def _build_error_message(operator_symbol: str, kind_description: str) -> FailureMessage:
    overflow_message = f"{{0}} {operator_symbol} {{1}} overflows: the result is too large for {kind_description}."
    if operator_symbol not in "/%":
        return overflow_message
    zero_divisor_message = f"{{0}} {operator_symbol} {{1}} is a division by zero."
    return lambda *operands: choose(
        as_float(operands[1]) == 0,
        format_messages(zero_divisor_message, *operands),
        format_messages(overflow_message, *operands),
    )


_KERNELS_BY_OPERATOR: dict[str, tuple[BinaryKernel, BinaryKernel, BinaryKernel]] = {
    "+": (_with_overflow_check(operator.add, operator.add), _with_signed_zeros(operator.add), decimals.add),
    "-": (_with_overflow_check(operator.sub, operator.add), _with_signed_zeros(operator.sub), decimals.subtract),
    "*": (_with_overflow_check(operator.mul, operator.mul), operator.mul, decimals.multiply),
    "/": (_divide_ints, divide_floats, decimal_division.divide),
    "%": (_compute_int_remainder, _compute_float_remainder, decimals.remainder),
}

for _operator_symbol, (_int_kernel, _float_kernel, _decimal_kernel) in _KERNELS_BY_OPERATOR.items():
    kernel(
        _operator_symbol, INT_PARAMETER, INT_PARAMETER, error_message=_build_error_message(_operator_symbol, "an int")
    )(_int_kernel)
    if _operator_symbol == "%":  # `%` by a float zero is NaN, but by an int zero it is an error.
        kernel("%", FLOAT_PARAMETER, INT_PARAMETER, error_message=_build_error_message("%", "a float"))(
            _compute_float_remainder_by_int
        )
    kernel(
        _operator_symbol,
        FLOAT_PARAMETER,
        FLOAT_PARAMETER,
        error_message=_build_error_message(_operator_symbol, "a float"),
    )(_float_kernel)
    kernel(
        _operator_symbol,
        DECIMAL_PARAMETER,
        DECIMAL_PARAMETER,
        error_message=_build_error_message(_operator_symbol, "a decimal"),
    )(_decimal_kernel)

kernel("+", STRING_PARAMETER, STRING_PARAMETER)(operator.add)


@kernel("-", INT_PARAMETER, error_message="-({0}) overflows: the result is too large for an int.")
def _negate_ints(numbers: pl.Series) -> pl.Series:
    return set_null_unless(numbers, numbers != MIN_INT) * -1


kernel("-", FLOAT_PARAMETER)(operator.neg)
kernel(
    "-", DECIMAL_PARAMETER, difference=NEGATIVE_ZERO, differs_where=lambda result, _: decimals.get_signs(result) == 0
)(decimals.negate)
