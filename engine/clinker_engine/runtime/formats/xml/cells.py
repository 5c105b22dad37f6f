"""Converts the cells of XML rows, in document order, to a column for each field."""

import math
import re
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.formats.key_orders import (
    create_key_order_column_from_indexes,
    create_non_null_key_order_column,
)
from clinker_engine.runtime.formats.reading.flattening import MAX_SPARSE_BLOCK_CELLS, scatter_to_rows
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.formats.xml.templates import FieldBlock
from clinker_engine.runtime.formats.xml.tokens import UnsupportedXmlError
from clinker_engine.runtime.values.layout import unwrap_single_kind

_UNESCAPED_DOT_PATTERN = re.compile(r"(?<!\\)\.")


def pivot_cells(
    cells: pl.DataFrame, field_names: Sequence[str], row_count: int, declaration: SourceDeclaration
) -> Iterator[FieldBlock]:
    """`cells` has `row`, `field_id`, `is_array_item` and `value`. Wide rows are divided to limit null cells.

    A repeated field raises `UnsupportedXmlError` at once, and not during the iteration.
    """
    is_repeated = (pl.col("row").diff().min() == 0) & ~pl.col("is_array_item").all()
    is_inconsistent = pl.col("is_array_item").any() != pl.col("is_array_item").all()
    if cells.group_by("field_id").agg(is_invalid=is_repeated | is_inconsistent)["is_invalid"].any():
        raise UnsupportedXmlError
    rows_per_block = max(MAX_SPARSE_BLOCK_CELLS // max(len(field_names), 1), 1)
    return (
        _pivot_rows(
            _slice_rows(cells, first_row_index, rows_per_block),
            field_names,
            min(rows_per_block, row_count - first_row_index),
            declaration,
        )
        for first_row_index in range(0, row_count, rows_per_block)
    )


def _slice_rows(cells: pl.DataFrame, first_row_index: int, row_count: int) -> pl.DataFrame:
    start, end = cells["row"].search_sorted(pl.Series([first_row_index, first_row_index + row_count]), side="left")
    return cells.slice(start, end - start).with_columns(pl.col("row") - first_row_index)


def _pivot_rows(
    cells: pl.DataFrame, field_names: Sequence[str], row_count: int, declaration: SourceDeclaration
) -> FieldBlock:
    fields, is_dense = {}, True
    for field_cells in cells.partition_by("field_id"):
        name = field_names[field_cells["field_id"][0]]
        row_indexes, column = field_cells["row"], unwrap_single_kind(field_cells["value"])
        if field_cells["is_array_item"][0]:
            item_counts, row_indexes = row_indexes.rle().struct.unnest()
            column = values.make_arrays(column, item_counts)
        if len(column) < row_count:
            column, is_dense = scatter_to_rows(column, row_indexes, row_count), False
        fields[name] = column
    undeclared_names = [name for name in fields if name not in declaration.column_by_field]
    if declaration.config.unmapped_mode != "drop" and len(undeclared_names) > 1:
        is_undeclared = pl.Series([name not in declaration.column_by_field for name in field_names])
        shared_order = _find_shared_order(cells.filter(is_undeclared.gather(cells["field_id"])), field_names)
    else:
        shared_order = undeclared_names
    if shared_order is not None:
        fields |= {name: fields.pop(name) for name in shared_order}
        if is_dense:
            return FieldBlock(fields, row_count, None)
        if not cells["value"].has_nulls():
            return FieldBlock(fields, row_count, create_non_null_key_order_column(shared_order, row_count))
    cells = cells.unique(["row", "field_id"], keep="first", maintain_order=True)
    return FieldBlock(
        fields, row_count, create_key_order_column_from_indexes(cells["row"], cells["field_id"], field_names, row_count)
    )


def _find_shared_order(cells: pl.DataFrame, field_names: Sequence[str]) -> list[str] | None:
    """An order of the fields that every row follows, at each nesting level. None if two rows contradict each other."""
    prefixes_by_field_id = {
        field_id: _get_path_prefixes(field_names[field_id])
        for field_id in cells["field_id"].unique(maintain_order=True)
    }
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for path_prefixes in prefixes_by_field_id.values():
        for prefix in path_prefixes:
            sorter.add(prefix)
    field_ids = cells["field_id"].cast(pl.Int64)
    encoded_id_pairs = (field_ids.shift() * len(field_names) + field_ids).filter(cells["row"].diff() == 0)
    for encoded_pair in encoded_id_pairs.unique(maintain_order=True):
        previous_id, field_id = divmod(encoded_pair, len(field_names))
        for previous_prefix, prefix in zip(
            prefixes_by_field_id[previous_id], prefixes_by_field_id[field_id], strict=False
        ):
            if previous_prefix != prefix:
                sorter.add(prefix, previous_prefix)
                break
    try:
        rank_by_prefix = {prefix: rank for rank, prefix in enumerate(sorter.static_order())}
    except CycleError:
        return None
    # An element's own text follows its attributes.
    return [
        path_prefixes[-1]
        for path_prefixes in sorted(
            prefixes_by_field_id.values(), key=lambda path_prefixes: [*map(rank_by_prefix.get, path_prefixes), math.inf]
        )
    ]


def _get_path_prefixes(name: str) -> list[str]:
    """`a`, `a.b` and `a.b.c` for `a.b.c`."""
    return [*(name[: dot.start()] for dot in _UNESCAPED_DOT_PATTERN.finditer(name)), name]
