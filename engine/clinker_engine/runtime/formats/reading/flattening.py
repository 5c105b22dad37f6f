"""Flattens nested JSON and XML records into columns with dotted names."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, repeat
from typing import cast

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX
from clinker_engine.runtime.formats.key_orders import KeyOrder, create_key_order_column
from clinker_engine.runtime.formats.reading.data_file import MAX_BLOCK_CELLS, LineNumberGetter, RawBlock
from clinker_engine.runtime.formats.reading.source_declaration import SourceDeclaration
from clinker_engine.runtime.values.layout import MAX_NESTING_DEPTH
from clinker_engine.runtime.values.masks import NULL_INDEX, make_row_indexes

Fields = dict[str, object]
ValuesByColumnName = Mapping[str, Sequence[object]]

OVER_LIMIT_RECORD_FIELD = f"{HIDDEN_PREFIX}rejected record"
"""The only field of a row that stands for a record past `max_output_rows_per_input`."""
TOO_DEEP_MESSAGE = f"The record is nested too deeply. The limit is {MAX_NESTING_DEPTH}."
MAX_SPARSE_BLOCK_CELLS = 2 * MAX_BLOCK_CELLS
_SPARSE_CELL_COST = 5
"""The time to add a cell to a sparse column, relative to a dense one."""


class FlatteningError(Exception):
    """A record cannot be flattened. The caller adds the file and the line."""


class RepeatedFieldError(FlatteningError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The record has `{name}` more than once. To keep every value, declare the column with `multiple: true`, "
            "or output one row per value with `split_to_rows`."
        )
        self.name = name


class RepeatedValues(list[object]):
    """The values of a `multiple` field that a record has more than once."""


def add_field(fields: Fields, name: str, value: object, repeatable_names: Collection[str]) -> None:
    if name not in fields:
        fields[name] = value
    elif name not in repeatable_names:
        raise RepeatedFieldError(name)
    elif isinstance(previous_value := fields[name], RepeatedValues):
        previous_value.append(value)
    else:
        fields[name] = RepeatedValues((previous_value, value))


def flatten_record(record: Fields, prefix: str, output_fields: Fields, declaration: SourceDeclaration) -> Fields:
    """Adds the values of `record` to `output_fields`. An object is flattened if its dotted names can reproduce it."""
    for key, value in record.items():
        name = declaration.get_flattened_name(prefix, key) if "." in key or "\\" in key else prefix + key
        if type(value) is dict:
            if _should_flatten(value, name, declaration):
                flatten_record(value, name + ".", output_fields, declaration)
                continue
            if name in declaration.field_name_prefixes and name in declaration.column_by_field:
                descendant_fields = flatten_record(value, name + ".", {}, declaration)
                output_fields |= {
                    path: descendant_value
                    for path, descendant_value in descendant_fields.items()
                    if path in declaration.column_by_field
                }
        if name in output_fields:
            add_field(output_fields, name, value, declaration.multi_valued_field_names)
        else:
            output_fields[name] = value
    return output_fields


def has_flattenable_keys(value: Fields) -> bool:
    """Whether dotted names can reproduce the object `value`."""
    return bool(value) and "" not in value


def _should_flatten(value: Fields, name: str, declaration: SourceDeclaration) -> bool:
    if name in declaration.unflattened_field_names:
        return False
    is_reproducible = bool(name) and has_flattenable_keys(value)
    return is_reproducible or name in declaration.field_name_prefixes or name in declaration.column_by_field


def flatten_uniform_records(
    records: Sequence[object], declaration: SourceDeclaration, prefix: str = ""
) -> ValuesByColumnName | None:
    """Flattens without a Python loop over the records. None unless all have the same keys at every level."""
    if set(map(type, records)) != {dict}:
        return None
    objects = cast(Sequence[Fields], records)
    keys = list(objects[0])
    if not keys or "" in keys or list(chain.from_iterable(objects)) != keys * len(objects):
        return None
    cells = list(chain.from_iterable(map(dict.values, objects)))
    columns: dict[str, Sequence[object]] = {}
    for index, key in enumerate(keys):
        name, column = declaration.get_flattened_name(prefix, key), cells[index :: len(keys)]
        if name in declaration.unflattened_field_names and name in declaration.field_name_prefixes:
            return None
        is_nested = name not in declaration.unflattened_field_names and dict in set(map(type, column))
        new_columns = flatten_uniform_records(column, declaration, name + ".") if is_nested else {name: column}
        if new_columns is None or not columns.keys().isdisjoint(new_columns):
            return None
        columns |= new_columns
    return columns


def convert_to_series(columns: ValuesByColumnName) -> dict[str, pl.Series]:
    return {name: values.from_python(column) for name, column in columns.items()}


def convert_rows_to_blocks(
    rows: list[Fields], declaration: SourceDeclaration, end_offset: int, get_line_numbers: LineNumberGetter
) -> Iterator[RawBlock]:
    """Converts flat rows to blocks. Rows with few keys in common are divided among several, to limit null cells."""
    key_orders = list(map(tuple, rows))
    for start, end in _find_block_ranges(key_orders, 0, len(rows)):
        block_rows, distinct_orders = rows[start:end], dict.fromkeys(key_orders[start:end])
        fields = _create_columns(block_rows, dict.fromkeys(chain.from_iterable(distinct_orders)))
        rejected_records = (
            fields.pop(OVER_LIMIT_RECORD_FIELD, None) if declaration.config.max_output_rows_per_input else None
        )
        yield RawBlock(
            fields,
            len(block_rows),
            end_offset,
            partial(slice_line_numbers, get_line_numbers, start, end),
            create_key_order_column(key_orders[start:end]) if len(distinct_orders) > 1 else None,
            rejected_records,
        )


def slice_line_numbers(get_line_numbers: LineNumberGetter, start: int, end: int) -> Sequence[int]:
    return get_line_numbers()[start:end]


def _find_block_ranges(key_orders: list[KeyOrder], start: int, end: int) -> Iterator[tuple[int, int]]:
    distinct_orders = set(key_orders[start:end])
    cell_count = len(set(chain.from_iterable(distinct_orders))) * (end - start)
    if len(distinct_orders) > 1 and cell_count > MAX_SPARSE_BLOCK_CELLS:
        midpoint = (start + end) // 2
        yield from _find_block_ranges(key_orders, start, midpoint)
        yield from _find_block_ranges(key_orders, midpoint, end)
    elif distinct_orders:
        yield start, end


def _create_columns(rows: list[Fields], names: Collection[str]) -> dict[str, pl.Series]:
    """If most cells are absent, Python visits only those that exist."""
    if sum(map(len, rows)) * _SPARSE_CELL_COST > len(names) * len(rows):
        return convert_to_series({name: list(map(dict.get, rows, repeat(name))) for name in names})
    cells_by_name: dict[str, dict[int, object]] = {name: {} for name in names}
    for row_index, row in enumerate(rows):
        for name, value in row.items():
            cells_by_name[name][row_index] = value
    return {
        name: scatter_to_rows(values.from_python(list(value_by_row.values())), pl.Series(list(value_by_row)), len(rows))
        for name, value_by_row in cells_by_name.items()
    }


def scatter_to_rows(column: pl.Series, row_indexes: pl.Series, row_count: int) -> pl.Series:
    """A column of `row_count` rows that has the values of `column` at `row_indexes`, and is null elsewhere."""
    # Subscripting has a fifth of the fixed cost of `gather`, which matters for hundreds of sparse columns.
    return column[NULL_INDEX.new_from_index(0, row_count).scatter(row_indexes, make_row_indexes(len(column)))]
