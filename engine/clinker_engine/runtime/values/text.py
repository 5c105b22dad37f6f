"""Values to text. Each function gives null for a null."""

from collections.abc import Callable

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values import datetimes, decimals
from clinker_engine.runtime.values.containers import flatten, flatten_entries, get_item_counts, make_arrays
from clinker_engine.runtime.values.layout import JSON_NUMBER_TEXT_KIND, make_nulls, split_by_kind
from clinker_engine.runtime.values.masks import is_true, scatter_by_mask, set_null_unless

_TextFormatter = Callable[[pl.Series], pl.Series]


def to_text(column: pl.Series, date_time_separator: str = " ") -> pl.Series:
    """Format as `to_string` does, as in `2`, `[1, b]` and `{k: v}`."""
    return _format_by_kind(
        column,
        {
            **_TEXT_FORMATTER_BY_KIND,
            Kind.DATE_TIME: lambda datetime_column: datetimes.to_text(datetime_column, date_time_separator),
        },
    )


def to_json(column: pl.Series) -> pl.Series:
    """Each value as compact JSON. Decimals, dates and datetimes are strings. JSON has no NaN or infinity: null."""
    return _format_by_kind(column, _JSON_FORMATTER_BY_KIND)


def join_array_items(arrays: pl.Series, item_separator: pl.Series | str) -> pl.Series:
    """Join the items of each array as text. A null item is the empty string."""
    if arrays.dtype != pl.List(pl.String) or flatten(arrays).has_nulls():
        arrays = make_arrays(to_text(flatten(arrays)).fill_null(""), get_item_counts(arrays))
    return arrays.list.join(item_separator)


def _format_by_kind(column: pl.Series, formatter_by_kind: dict[Kind, _TextFormatter]) -> pl.Series:
    texts = None
    for kind, kind_column in split_by_kind(column).items():
        kind_texts = formatter_by_kind[kind](kind_column)
        texts = kind_texts if texts is None else kind_texts.zip_with(kind_column.is_not_null(), texts)
    return make_nulls(len(column), Kind.STRING) if texts is None else texts


def _cast_to_string(column: pl.Series) -> pl.Series:
    return column.cast(pl.String)


def _format_floats(column: pl.Series) -> pl.Series:
    texts = column.cast(pl.String).str.strip_suffix(".0")
    is_scientific = is_true(texts.str.contains("e", literal=True))
    if not is_scientific.any():
        return texts
    non_scientific_csv_text = (
        column.filter(is_scientific).to_frame().write_csv(include_header=False, float_scientific=False)
    )
    return scatter_by_mask(pl.Series(non_scientific_csv_text.split()), is_scientific).zip_with(is_scientific, texts)


def _format_json_number_texts(column: pl.Series) -> pl.Series:
    """Format as a float if that loses no digit, so that `1.50` is `1.5`. Other numbers keep their text."""
    texts = column.cast(pl.String)
    floats = texts.cast(pl.Float64, strict=False)
    is_exact = texts.str.contains("[.eE]") & (
        get_significant_digits(floats.cast(pl.String)) == get_significant_digits(texts)
    )
    return _format_floats(floats).zip_with(is_exact, texts)


def get_significant_digits[Texts: (pl.Series, pl.Expr)](number_texts: Texts) -> Texts:
    """The digits of each number without its sign, point, exponent, and leading and trailing zeros."""
    return number_texts.str.replace_all(r"[eE].*|\.", "").str.strip_chars("-0")


def _format_containers(item_texts: pl.Series, containers: pl.Series, item_separator: str, brackets: str) -> pl.Series:
    return _enclose_text(make_arrays(item_texts, get_item_counts(containers)).list.join(item_separator), brackets)


def _format_maps(column: pl.Series) -> pl.Series:
    keys, values = flatten_entries(column)
    return _format_containers(concat_strings(keys, ": ", to_text(values).fill_null("")), column, ", ", "{}")


def _enclose_text(texts: pl.Series, delimiters: str) -> pl.Series:
    return concat_strings(delimiters[0], texts, delimiters[1])


def concat_strings(*parts: pl.Series | str) -> pl.Series:
    """Concatenate `parts` row by row. The result is null where any part is null."""
    return pl.select(pl.format("{}" * len(parts), *map(pl.lit, parts))).to_series()


def _encode_json_strings(column: pl.Series) -> pl.Series:
    if not column.str.contains(r'["\\\x00-\x1f]').any():
        return _enclose_text(column, '""')
    wrapped_json = column.to_frame("_").to_struct().struct.json_encode()
    return set_null_unless(wrapped_json.str.strip_prefix('{"_":').str.strip_suffix("}"), column.is_not_null())


def _encode_json_floats(column: pl.Series) -> pl.Series:
    return pl.Series(["null"]).zip_with(~column.is_finite(), column.cast(pl.String))


def _encode_json_maps(column: pl.Series) -> pl.Series:
    keys, values = flatten_entries(column)
    # A backslash keeps `@` and `#` from having their XML meaning, and is not part of the key.
    keys = keys.str.replace(r"^\\([@#\\])", "$1") if keys.str.starts_with("\\").any() else keys
    return _format_containers(
        concat_strings(_encode_json_strings(keys), ":", to_json(values).fill_null("null")), column, ",", "{}"
    )


_TEXT_FORMATTER_BY_KIND: dict[Kind, _TextFormatter] = {
    **dict.fromkeys((Kind.BOOL, Kind.INT, Kind.STRING), _cast_to_string),
    JSON_NUMBER_TEXT_KIND: _format_json_number_texts,
    Kind.DATE: datetimes.format_iso_dates,
    Kind.FLOAT: _format_floats,
    Kind.DECIMAL: decimals.to_text,
    Kind.ARRAY: lambda column: _enclose_text(join_array_items(column, ", "), "[]"),
    Kind.MAP: _format_maps,
}

_JSON_FORMATTER_BY_KIND: dict[Kind, _TextFormatter] = {
    **dict.fromkeys((Kind.BOOL, Kind.INT, JSON_NUMBER_TEXT_KIND), _cast_to_string),
    **dict.fromkeys((Kind.DECIMAL, Kind.DATE, Kind.DATE_TIME), lambda column: _enclose_text(to_text(column), '""')),
    Kind.FLOAT: _encode_json_floats,
    Kind.STRING: _encode_json_strings,
    Kind.ARRAY: lambda column: _format_containers(to_json(flatten(column)).fill_null("null"), column, ",", "[]"),
    Kind.MAP: _encode_json_maps,
}


def to_text_without_trailing_zeros(numbers: pl.Series) -> pl.Series:
    """`1.50` is `1.5`, and `2.00` is `2`."""
    return to_text(numbers).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")
