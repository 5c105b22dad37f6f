"""Decodes JSON numbers without losing their digits."""

import polars as pl

from clinker_engine.base.json_values import create_float_decoder
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.values.layout import merge_present_kinds
from clinker_engine.runtime.values.masks import set_null_unless


class NumberText(bytes):
    """Becomes a `JSON_NUMBER_TEXT_KIND`. An encoder would take plain `bytes` for binary data."""

    __slots__ = ()


decode_number = create_float_decoder(lambda text: NumberText(text.encode()))


def decode_numbers(texts: pl.Series) -> pl.Series:
    """`decode_number` for a column. Integers have at most 18 digits."""
    integers, floats = texts.cast(pl.Int64, strict=False), texts.cast(pl.Float64)
    round_trips_as_float = (floats.cast(pl.String) == texts) & ~texts.str.contains("e", literal=True)
    values_by_kind = {
        Kind.INT: integers,
        Kind.FLOAT: set_null_unless(floats, round_trips_as_float),
        values.JSON_NUMBER_TEXT_KIND: set_null_unless(texts, ~round_trips_as_float & integers.is_null()).cast(
            pl.Binary
        ),
    }
    return merge_present_kinds(values_by_kind, len(texts))
