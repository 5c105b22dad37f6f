"""Conversions between number kinds."""

import polars as pl

from clinker_engine.base.limits import MAX_EXACT_FLOAT_DIGITS, MAX_EXACT_FLOAT_INTEGER
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values import decimals
from clinker_engine.runtime.values.layout import JSON_NUMBER_TEXT_KIND, get_kind

JSON_NUMBER_KINDS = frozenset({Kind.INT, Kind.FLOAT, JSON_NUMBER_TEXT_KIND})
RUNTIME_NUMBER_KINDS = JSON_NUMBER_KINDS | {Kind.DECIMAL}


def as_float(numbers: pl.Series) -> pl.Series:
    """A column of one kind of number, as the nearest floats."""
    kind = get_kind(numbers)
    if kind is Kind.DECIMAL:
        return decimals.to_float(numbers)
    return (numbers.cast(pl.String) if kind is JSON_NUMBER_TEXT_KIND else numbers).cast(pl.Float64)


def as_decimal(numbers: pl.Series) -> pl.Series:
    """A column of ints or of decimals, as decimals."""
    return decimals.make_decimals(numbers, 0) if get_kind(numbers) is Kind.INT else numbers


def get_exact_integer_part_mask(floats: pl.Series) -> pl.Series:
    """False for a float that may have lost integer digits: from 2^53 on, with more than 15 significant digits."""
    return (floats.abs() < MAX_EXACT_FLOAT_INTEGER) | (floats.round_sig_figs(MAX_EXACT_FLOAT_DIGITS) == floats)
