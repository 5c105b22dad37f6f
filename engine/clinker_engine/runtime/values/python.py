"""Columns from and to Python values."""

from collections.abc import Callable, Mapping, Sequence, Sized
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain, islice
from types import NoneType
from typing import Any

import polars as pl

from clinker_engine.base.extended_dates import ExtendedDate, ExtendedDateTime
from clinker_engine.base.limits import MAX_INT, MIN_INT
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values import datetimes, decimal_scalars, decimals
from clinker_engine.runtime.values.containers import flatten, flatten_entries, get_item_counts, make_arrays, make_maps
from clinker_engine.runtime.values.layout import DTYPE_BY_KIND, JSON_NUMBER_TEXT_KIND, merge_kinds, split_by_kind
from clinker_engine.runtime.values.masks import make_row_indexes
from clinker_engine.runtime.values.mixed_kinds import coalesce, interleave_columns

_EPOCH = datetime(1970, 1, 1)
_PYTHON_DAY_RANGE = range((datetime.min - _EPOCH).days, (datetime.max - _EPOCH).days + 1)


type Scalar = bool | int | float | Decimal | str | date | datetime | ExtendedDateTime | ExtendedDate | None
type Value = Scalar | Sequence[Value] | Mapping[str, Value]


def from_python(values: Sequence[object]) -> pl.Series:
    """A column of these `Value`s, each of which keeps its own kind. Arrays are lists, and maps are dicts."""
    value_classes = set(map(type, values)) - {NoneType}
    if len(value_classes) == 1:
        return _get_builder(*value_classes)(values)
    column = merge_kinds({}, len(values))
    for value_class in value_classes:
        column = coalesce(
            _get_builder(value_class)([value if type(value) is value_class else None for value in values]), column
        )
    return column


def make_constant(value: object) -> pl.Series:
    return from_python([value])


def to_python(column: pl.Series, *, keeps_number_texts: bool = False) -> list[Value]:
    """With `keeps_number_texts`, the text of a JSON number stays `bytes`, instead of becoming an int or a float."""
    values: list[Value] = [None] * len(column)
    for index, (kind, kind_column) in enumerate(split_by_kind(column).items()):
        kind_values = _convert_kind_to_python(kind, kind_column, keeps_number_texts=keeps_number_texts)
        values = (
            [
                previous_value if kind_value is None else kind_value
                for previous_value, kind_value in zip(values, kind_values, strict=True)
            ]
            if index
            else kind_values
        )
    return values


_ColumnBuilder = Callable[[Sequence[Any]], pl.Series]
"""Builds a column from values of one class and nulls."""


def _get_builder(value_class: type) -> _ColumnBuilder:
    return next(_COLUMN_BUILDER_BY_CLASS[base] for base in value_class.__mro__ if base in _COLUMN_BUILDER_BY_CLASS)


def _make_scalar_builder(kind: Kind) -> _ColumnBuilder:
    return lambda values: pl.Series(values, dtype=DTYPE_BY_KIND[kind])


def _build_integers(values: Sequence[int | None]) -> pl.Series:
    column = pl.Series(values, dtype=pl.Int64, strict=False)
    if not column.has_nulls() or column.null_count() == values.count(None):
        return column
    overflow_texts = [None if value is None or MIN_INT <= value <= MAX_INT else b"%d" % value for value in values]
    return coalesce(column, pl.Series(overflow_texts, dtype=DTYPE_BY_KIND[JSON_NUMBER_TEXT_KIND]))


def _get_lengths(containers: Sequence[Sized | None], non_empty_containers: Sequence[Sized]) -> pl.Series:
    if len(non_empty_containers) == len(containers):
        return pl.Series(list(map(len, non_empty_containers)), dtype=pl.Int64)
    return pl.Series([None if container is None else len(container) for container in containers], dtype=pl.Int64)


def _build_arrays(arrays: Sequence[list[object] | None]) -> pl.Series:
    non_empty_containers = list(filter(None, arrays))
    return make_arrays(
        from_python(list(chain.from_iterable(non_empty_containers))), _get_lengths(arrays, non_empty_containers)
    )


def _build_maps(maps: Sequence[dict[str, object] | None]) -> pl.Series:
    non_empty_containers = list(filter(None, maps))
    keys = list(chain.from_iterable(non_empty_containers))
    entry_values = list(chain.from_iterable(map(dict.values, non_empty_containers)))
    key_count = len(non_empty_containers[0]) if non_empty_containers else 0
    entry_counts = _get_lengths(maps, non_empty_containers)
    if len(non_empty_containers) <= key_count or keys != keys[:key_count] * len(non_empty_containers):
        return make_maps(pl.Series(keys, dtype=pl.String), from_python(entry_values), entry_counts)
    # All maps have the same keys, and one key usually holds one kind, so a column per key avoids splitting by kind.
    value_columns = [from_python(entry_values[index::key_count]) for index in range(key_count)]
    key_column = pl.Series(keys[:key_count], dtype=pl.String).gather(make_row_indexes(len(keys)) % key_count)
    return make_maps(key_column, interleave_columns(value_columns, len(non_empty_containers)), entry_counts)


_COLUMN_BUILDER_BY_CLASS: dict[type, _ColumnBuilder] = {
    bool: _make_scalar_builder(Kind.BOOL),
    int: _build_integers,
    float: _make_scalar_builder(Kind.FLOAT),
    bytes: _make_scalar_builder(JSON_NUMBER_TEXT_KIND),
    str: _make_scalar_builder(Kind.STRING),
    date: _make_scalar_builder(Kind.DATE),
    ExtendedDate: lambda values: pl.Series([value and value.epoch_days for value in values], dtype=pl.Int32).cast(
        pl.Date
    ),
    datetime: lambda values: datetimes.from_polars_temporal(pl.Series(values, dtype=pl.Datetime("us"))),
    ExtendedDateTime: lambda values: pl.Series(
        [value and value.epoch_nanoseconds for value in values], dtype=pl.Int128
    ),
    Decimal: lambda values: decimals.from_scaled_integers(
        None if value is None else decimal_scalars.from_decimal(value) for value in values
    ),
    list: _build_arrays,
    tuple: _build_arrays,
    dict: _build_maps,
}


def _to_date(epoch_days: int) -> date | ExtendedDate:
    return (_EPOCH + timedelta(epoch_days)).date() if epoch_days in _PYTHON_DAY_RANGE else ExtendedDate(epoch_days)


def _to_datetime(nanoseconds: int) -> datetime | ExtendedDateTime:
    microseconds, extra_nanoseconds = divmod(nanoseconds, 1000)
    if extra_nanoseconds or microseconds // (86_400 * 10**6) not in _PYTHON_DAY_RANGE:
        return ExtendedDateTime(nanoseconds)
    return _EPOCH + timedelta(microseconds=microseconds)


def _parse_json_number_text(text: bytes) -> int | float:
    return int(text) if text.removeprefix(b"-").isdigit() else float(text)


def _map_non_null(convert: Callable[[Any], Value], values: Sequence[object]) -> list[Value]:
    return [None if value is None else convert(value) for value in values]


def _convert_kind_to_python(kind: Kind, column: pl.Series, *, keeps_number_texts: bool) -> list[Value]:
    if kind is Kind.ARRAY:
        items = iter(to_python(flatten(column), keeps_number_texts=keeps_number_texts))
        return _map_non_null(lambda item_count: list(islice(items, item_count)), get_item_counts(column).to_list())
    if kind is Kind.MAP:
        keys, values = flatten_entries(column)
        entries = zip(keys.to_list(), to_python(values, keeps_number_texts=keeps_number_texts), strict=True)
        return _map_non_null(lambda entry_count: dict(islice(entries, entry_count)), get_item_counts(column).to_list())
    if kind is JSON_NUMBER_TEXT_KIND and keeps_number_texts:
        return column.to_list()
    return _PYTHON_CONVERTER_BY_SCALAR_KIND.get(kind, pl.Series.to_list)(column)


_PYTHON_CONVERTER_BY_SCALAR_KIND: dict[Kind, Callable[[pl.Series], list[Value]]] = {
    JSON_NUMBER_TEXT_KIND: lambda column: _map_non_null(_parse_json_number_text, column.to_list()),
    Kind.DECIMAL: lambda column: _map_non_null(decimal_scalars.to_decimal, decimals.to_scaled_integers(column)),
    Kind.DATE: lambda column: _map_non_null(_to_date, column.to_physical().to_list()),
    Kind.DATE_TIME: lambda column: _map_non_null(_to_datetime, column.to_list()),
}
