"""Which dtype holds which kind of value.

| Kind                           | Dtype                                                                        |
|--------------------------------|------------------------------------------------------------------------------|
| null, bool, int, float, string | `Null`, `Boolean`, `Int64`, `Float64`, `String`                              |
| date                           | `Date`                                                                       |
| datetime                       | `Int128` nanoseconds since 1970, as 64 bits cover only 584 years             |
| decimal                        | `Struct{coefficient, scale}`, as Polars' own has one scale per column        |
| array                          | `List` of any of these                                                       |
| map                            | `List(Struct{key, value})`, in the map's order                               |
| several kinds in one column    | `Struct` with a field for each kind, of which one is set in each row         |

The dtype follows the values and not the static type, which only says what to expect: `if c then 1 else 0.5` is typed
float and holds ints too. A null is always a null of the outermost dtype.
"""

from collections.abc import Mapping
from functools import reduce
from operator import or_

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values.masks import broadcast, set_null_unless

JSON_NUMBER_TEXT_KIND = Kind.NUMERIC
"""A JSON number as its text, such as `1.50` or a long id. JSON output keeps the text, but it computes as a float."""

MAX_NESTING_DEPTH = 64
"""How deep arrays and maps may nest. Polars slows down and then crashes on much deeper dtypes."""

_DTYPE_BY_SCALAR_KIND: dict[Kind, pl.DataType] = {
    Kind.NULL: pl.Null(),
    Kind.BOOL: pl.Boolean(),
    Kind.INT: pl.Int64(),
    Kind.FLOAT: pl.Float64(),
    Kind.STRING: pl.String(),
    Kind.DATE: pl.Date(),
    Kind.DATE_TIME: pl.Int128(),
    JSON_NUMBER_TEXT_KIND: pl.Binary(),
}
# The runtime's own row and group numbers are unsigned, and are sorted and grouped like ints.
_KIND_BY_DTYPE = {type(dtype): kind for kind, dtype in _DTYPE_BY_SCALAR_KIND.items()} | {pl.UInt32: Kind.INT}
_INDEX_BY_KIND = {kind: index for index, kind in enumerate(Kind)}

DTYPE_BY_KIND: dict[Kind, pl.DataType] = {
    **_DTYPE_BY_SCALAR_KIND,
    Kind.DECIMAL: pl.Struct({"coefficient": pl.Int128, "scale": pl.Int32}),
    Kind.ARRAY: pl.List(pl.Null),
    Kind.MAP: pl.List(pl.Struct({"key": pl.String, "value": pl.Null})),
    Kind.ANY: pl.Null(),
}


def get_kind(column: pl.Series) -> Kind:
    """The kind of all of the column's values, or `Kind.ANY` if it can hold several."""
    return get_dtype_kind(column.dtype)


def get_dtype_kind(dtype: pl.DataType) -> Kind:
    if isinstance(dtype, pl.Struct):
        return Kind.DECIMAL if dtype.fields[0].name == "coefficient" else Kind.ANY
    if isinstance(dtype, pl.List):
        item_dtype = dtype.inner
        return Kind.MAP if isinstance(item_dtype, pl.Struct) and item_dtype.fields[0].name == "key" else Kind.ARRAY
    return _KIND_BY_DTYPE[type(dtype)]


def get_nesting_depth(dtype: object) -> int:
    """How deep the arrays and maps of a column nest."""
    if isinstance(dtype, pl.Struct):
        return max(get_nesting_depth(field.dtype) for field in dtype.fields)
    return 1 + get_nesting_depth(dtype.inner) if isinstance(dtype, pl.List) else 0


def make_nulls(length: int, kind: Kind = Kind.NULL) -> pl.Series:
    return broadcast(_NULL_SERIES_BY_KIND[kind], length)


_NULL_SERIES_BY_KIND = {kind: pl.Series([None], dtype=dtype) for kind, dtype in DTYPE_BY_KIND.items()}


def split_by_kind(column: pl.Series) -> dict[Kind, pl.Series]:
    """Return one full-length column for each kind in `column`, null in the rows of other kinds."""
    kind = get_kind(column)
    if kind is not Kind.ANY:
        return {} if kind is Kind.NULL else {kind: column}
    return {Kind(field.name): field for field in column.struct.unnest() if field.null_count() < len(field)}


def merge_kinds(columns_by_kind: Mapping[Kind, pl.Series], length: int) -> pl.Series:
    """The inverse of `split_by_kind`."""
    if len(columns_by_kind) < 2:
        return next(iter(columns_by_kind.values())) if columns_by_kind else make_nulls(length)
    fields = {
        kind.value: broadcast(columns_by_kind[kind], length)
        for kind in sorted(columns_by_kind, key=_INDEX_BY_KIND.__getitem__)
    }
    return set_null_unless(
        pl.DataFrame(fields).to_struct(), reduce(or_, (field.is_not_null() for field in fields.values()))
    )


def merge_present_kinds(columns_by_kind: Mapping[Kind, pl.Series], length: int) -> pl.Series:
    """`merge_kinds` without the columns that have only nulls."""
    return merge_kinds(
        {
            kind: kind_column
            for kind, kind_column in columns_by_kind.items()
            if kind_column.null_count() < len(kind_column)
        },
        length,
    )


def unwrap_single_kind(column: pl.Series) -> pl.Series:
    """Convert a mixed-kind column that holds at most one kind to that kind's dtype. Others are unchanged."""
    columns_by_kind = split_by_kind(column)
    return column if len(columns_by_kind) > 1 else merge_kinds(columns_by_kind, len(column))
