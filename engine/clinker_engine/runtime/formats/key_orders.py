"""The keys of each JSON or XML record, in their original order.

An undeclared column is null both for a null value and for a missing key, and a frame has one column order for all rows.
A sink needs both distinctions to write each record as it was read, so they are stored in a hidden column.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import count

import msgspec
import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch
from clinker_engine.runtime.values.containers import count_items_by_row

KEY_ORDER_COLUMN = f"{HIDDEN_PREFIX}layout"
"""A JSON array of field names. If it starts with null, a row has only those of them that are not null in it.

If it is null or absent, a row's keys are its non-null columns, in the frame's order.
"""

KeyOrder = tuple[str, ...]


def create_key_order_column(key_orders: Sequence[KeyOrder]) -> pl.Series:
    index_by_order = {key_order: index for index, key_order in enumerate(dict.fromkeys(key_orders))}
    order_indexes = pl.Series(list(map(index_by_order.__getitem__, key_orders)), dtype=pl.UInt32)
    return _encode_items_as_json(list(index_by_order)).gather(order_indexes)


def create_non_null_key_order_column(names: Sequence[str], row_count: int) -> pl.Series:
    """For rows that have no null value, and whose keys are any subsequence of `names`."""
    return values.broadcast(_encode_items_as_json([(None, *names)]), row_count)


def create_key_order_column_from_indexes(
    row_indexes: pl.Series, name_indexes: pl.Series, names: Sequence[str], row_count: int
) -> pl.Series:
    """The key orders of `row_count` rows, from the row and the name of each key in order."""
    key_counts = count_items_by_row(row_indexes, row_count)
    return "[" + values.make_arrays(_encode_items_as_json(names).gather(name_indexes), key_counts).list.join(",") + "]"


def _encode_items_as_json(items: Sequence[object]) -> pl.Series:
    return pl.Series(list(map(msgspec.json.encode, items)), dtype=pl.Binary).cast(pl.String)


class KeyOrders:
    """Queries on a key-order column, computed once for each distinct order."""

    def __init__(self, column: pl.Series | None) -> None:
        self._column = None if column is None else column.fill_null("[]")

    @cached_property
    def distinct_orders(self) -> list[dict[str | None, int]]:
        """For each distinct order, the index of each name."""
        return [dict(zip(names, count())) for names in map(msgspec.json.decode, self._distinct_texts)]

    @cached_property
    def _distinct_texts(self) -> pl.Series:
        return pl.Series(dtype=pl.String) if self._column is None else self._column.unique()

    @cached_property
    def _order_index_by_row(self) -> pl.Series:
        assert self._column is not None
        return self._column.cast(pl.Enum(self._distinct_texts)).to_physical()

    @classmethod
    def from_batch(cls, batch: Batch) -> KeyOrders:
        return cls(batch.get_column(KEY_ORDER_COLUMN) if batch.has_column(KEY_ORDER_COLUMN) else None)

    def expand_to_rows(self, values_by_order: pl.Series) -> pl.Series:
        """Expands one value per item of `distinct_orders` to one value per row."""
        return values_by_order.gather(self._order_index_by_row)

    def get_presence_mask(self, name: str, column: pl.Series) -> pl.Series:
        """Whether each row has the field, even with a null value."""
        if self._column is None or not column.has_nulls():
            return column.is_not_null()
        is_listed = pl.Series([name in key_order and None not in key_order for key_order in self.distinct_orders])
        return column.is_not_null() | self.expand_to_rows(is_listed)

    def get_key_index(self, name: str, row_index: int) -> int:
        """The index of `name` among the keys of a row."""
        names = [] if self._column is None else msgspec.json.decode(self._column[row_index])
        return names.index(name) if name in names else 0
