"""The methods that accept any value, including null."""

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.dispatch import CallSite, general_kernel, get_kind_name, select_kind
from clinker_engine.runtime.values.containers import get_item_counts


@general_kernel("is_null")
def _is_null(site: CallSite, column: pl.Series) -> pl.Series:
    return column.is_null()


@general_kernel("is_empty")
def is_empty(site: CallSite, column: pl.Series) -> pl.Series:
    strings, arrays = select_kind(column, Kind.STRING), select_kind(column, Kind.ARRAY)
    return column.is_null() | strings.eq_missing("") | get_item_counts(arrays).eq_missing(0)


@general_kernel("type_of")
def _type_of(site: CallSite, column: pl.Series) -> pl.Series:
    kind_names = values.make_constant("null")
    for kind, kind_values in values.split_by_kind(column).items():
        kind_names = values.choose(kind_values.is_not_null(), values.make_constant(get_kind_name(kind)), kind_names)
    return kind_names


@general_kernel("catch")
def _catch(site: CallSite, column: pl.Series, fallback: pl.Series) -> pl.Series:
    return values.coalesce(column, fallback)
