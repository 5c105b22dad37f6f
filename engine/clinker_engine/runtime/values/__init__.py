"""CXL values in Polars columns. Only this package depends on their representation, which `layout` describes.

A column is a self-describing `pl.Series`, so it may be filtered, gathered, joined as a payload and written to an IPC
file like any other, and `is_null` is correct for it. Two batches may hold one column in different dtypes, so
concatenate them with `concat` or `concat_frames`, and group, join or sort by `build_key(column)`. Results have
arbitrary names.
"""

from clinker_engine.base.extended_dates import ExtendedDate, ExtendedDateTime
from clinker_engine.runtime.values.containers import flatten, flatten_entries, make_arrays, make_maps
from clinker_engine.runtime.values.keys import build_join_keys, build_key, compute_stable_hash
from clinker_engine.runtime.values.layout import JSON_NUMBER_TEXT_KIND, get_kind, make_nulls, split_by_kind
from clinker_engine.runtime.values.masks import broadcast, is_true, scatter_by_mask
from clinker_engine.runtime.values.mixed_kinds import choose, coalesce, concat, concat_frames, unify_dtypes
from clinker_engine.runtime.values.parsing import ParsedCells, parse, parse_cells
from clinker_engine.runtime.values.python import (
    Value,
    from_python,
    make_constant,
    to_python,
)
from clinker_engine.runtime.values.text import to_json, to_text

__all__ = [
    "JSON_NUMBER_TEXT_KIND",
    "ExtendedDate",
    "ExtendedDateTime",
    "ParsedCells",
    "Value",
    "broadcast",
    "build_join_keys",
    "build_key",
    "choose",
    "coalesce",
    "compute_stable_hash",
    "concat",
    "concat_frames",
    "flatten",
    "flatten_entries",
    "from_python",
    "get_kind",
    "is_true",
    "make_arrays",
    "make_constant",
    "make_maps",
    "make_nulls",
    "parse",
    "parse_cells",
    "scatter_by_mask",
    "split_by_kind",
    "to_json",
    "to_python",
    "to_text",
    "unify_dtypes",
]
