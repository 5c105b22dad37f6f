"""Escapes the keys of maps that were read from JSON, so that a JSON sink writes them unchanged."""

from functools import reduce

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.values.containers import get_item_counts

_LEADING_ESCAPE_PATTERN = r"^(\\[@#\\])"
"""A sink removes the backslash from a key that starts with one of these."""


def escape_map_keys(column: pl.Series) -> pl.Series:
    """Returns `column` itself if no key at any depth needs an escape."""
    values_by_kind = values.split_by_kind(column)
    escaped_columns = [_escape_kind_values(kind, kind_values) for kind, kind_values in values_by_kind.items()]
    is_unchanged = all(
        escaped_values is kind_values
        for escaped_values, kind_values in zip(escaped_columns, values_by_kind.values(), strict=True)
    )
    return column if is_unchanged else reduce(values.coalesce, escaped_columns)


def _escape_kind_values(kind: Kind, kind_values: pl.Series) -> pl.Series:
    if kind is Kind.ARRAY and (escaped_items := escape_map_keys(items := values.flatten(kind_values))) is not items:
        return values.make_arrays(escaped_items, get_item_counts(kind_values))
    if kind is Kind.MAP:
        keys, items = values.flatten_entries(kind_values)
        if (escaped_items := escape_map_keys(items)) is not items or keys.str.contains(_LEADING_ESCAPE_PATTERN).any():
            return values.make_maps(
                keys.str.replace(_LEADING_ESCAPE_PATTERN, r"\${1}"), escaped_items, get_item_counts(kind_values)
            )
    return kind_values
