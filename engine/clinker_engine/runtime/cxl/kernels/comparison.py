"""`== != < <= > >=`."""

import operator
from collections.abc import Callable
from itertools import product

import polars as pl

from clinker_engine.cxl import differences
from clinker_engine.cxl.types import CONTAINER_KINDS, Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.dispatch import (
    DATE_PARAMETER,
    DATE_TIME_PARAMETER,
    DECIMAL_PARAMETER,
    FLOAT_PARAMETER,
    INT_PARAMETER,
    STRING_PARAMETER,
    CallSite,
    general_kernel,
    kernel,
)
from clinker_engine.runtime.values.numbers import RUNTIME_NUMBER_KINDS, as_float

Comparator = Callable[[pl.Series, pl.Series], pl.Series]


def _make_float_comparator(comparator: Comparator) -> Comparator:
    """Polars orders NaN like a number, but in CXL every comparison with NaN is false."""

    def compare_floats(left: pl.Series, right: pl.Series) -> pl.Series:
        result, has_nan = comparator(left, right), left.is_nan() | right.is_nan()
        return result & ~(has_nan & result.is_not_null()) if has_nan.any() else result

    return compare_floats


def _make_normalizing_comparator(comparator: Comparator) -> Comparator:
    return lambda left, right: comparator(*values.build_join_keys(left, right))


for _operator_symbol, _comparator in {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}.items():
    for _parameter_kinds in (INT_PARAMETER, STRING_PARAMETER, DATE_PARAMETER, DATE_TIME_PARAMETER):
        kernel(_operator_symbol, _parameter_kinds, _parameter_kinds)(_comparator)
    kernel(_operator_symbol, FLOAT_PARAMETER, FLOAT_PARAMETER)(_make_float_comparator(_comparator))
    kernel(_operator_symbol, DECIMAL_PARAMETER, DECIMAL_PARAMETER)(_make_normalizing_comparator(_comparator))


@general_kernel("==")
def get_equality_mask(site: CallSite, left: pl.Series, right: pl.Series) -> pl.Series:
    result = left.is_null() & right.is_null() if left.has_nulls() and right.has_nulls() else pl.Series([False])
    for (left_kind, left_values), (right_kind, right_values) in product(
        values.split_by_kind(left).items(), values.split_by_kind(right).items()
    ):
        kinds = {left_kind, right_kind}
        is_decimal_with_float = kinds in ({Kind.DECIMAL, Kind.FLOAT}, {Kind.DECIMAL, values.JSON_NUMBER_TEXT_KIND})
        if is_decimal_with_float or (kinds <= RUNTIME_NUMBER_KINDS and Kind.FLOAT in kinds):
            is_equal = values.is_true(
                _make_float_comparator(operator.eq)(as_float(left_values), as_float(right_values))
            )
        elif kinds <= RUNTIME_NUMBER_KINDS or len(kinds) == 1:
            is_equal = values.is_true(_make_normalizing_comparator(operator.eq)(left_values, right_values))
        else:
            continue
        if kinds <= CONTAINER_KINDS:
            site.report_difference(differences.CONTAINER_EQUALITY, is_equal.clone)
        elif is_decimal_with_float:
            site.report_difference(differences.DECIMAL_WITH_FLOAT, is_equal.clone)
        result = result | is_equal
    return result


@general_kernel("!=")
def _get_inequality_mask(site: CallSite, left: pl.Series, right: pl.Series) -> pl.Series:
    return ~get_equality_mask(site, left, right)
