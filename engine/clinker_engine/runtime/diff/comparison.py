"""Compares two captured tables."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.diff.model import ColumnChange, RowExample, TableDiff
from clinker_engine.runtime.diff.pairing import (
    BASE_COLUMN_SUFFIX,
    CONTENT_HASH_COLUMN,
    PAIRING_KEY_COLUMN,
    ROW_INDEX_COLUMN,
    PairingResult,
    pair_aligned_rows,
    pair_rows,
)
from clinker_engine.runtime.diff.table import CapturedTable
from clinker_engine.runtime.provenance import ROW_ID_COLUMN
from clinker_engine.runtime.spill.buffer import MAX_BATCH_ROWS, BatchReader

_DIRECTLY_HASHED_DTYPES = (pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.Date, pl.Datetime, pl.Decimal)


class ComparisonOptions(NamedTuple):
    key_column_names: Sequence[str] | None
    """The columns to pair rows by. None pairs by `ROW_ID_COLUMN`, and an empty list compares the rows as multisets."""
    example_limit: int
    """For each of added, removed and changed rows."""
    compares_as_text: bool = False
    """Whether the file has only text, so that null equals the empty string and `1` equals `"1"`."""


def compare_tables(
    node_name: str, base_table: CapturedTable, new_table: CapturedTable, options: ComparisonOptions
) -> TableDiff:
    return _TableComparison(base_table, new_table, options).compute_diff(node_name)


def _select_lowest_row_indexes(row_indexes: list[int], digests: pl.DataFrame, limit: int) -> list[int]:
    """The `limit` lowest among `row_indexes` and the row indexes of `digests`, in ascending order."""
    return sorted([*row_indexes, *digests[ROW_INDEX_COLUMN].bottom_k(limit)])[:limit]


class _TableComparison:
    def __init__(self, base_table: CapturedTable, new_table: CapturedTable, options: ComparisonOptions) -> None:
        self._base_table, self._new_table, self._options = base_table, new_table, options
        self._shared_column_names = [name for name in new_table.dtypes_by_column if name in base_table.dtypes_by_column]
        self._retyped_column_names = {
            name
            for name in self._shared_column_names
            if name in base_table.type_by_column
            and base_table.type_by_column[name] != new_table.type_by_column.get(name, base_table.type_by_column[name])
        }

    def compute_diff(self, node_name: str) -> TableDiff:
        diff, example_limit = TableDiff(node_name), self._options.example_limit
        changed_value_counts = [0] * len(self._shared_column_names)
        changed_examples: list[tuple[int, int, list[str]]] = []
        removed_row_indexes: list[int] = []
        added_row_indexes: list[int] = []
        for unchanged_count, changed_digests, removed_digests, added_digests in self._pair_rows():
            diff.unchanged_count += unchanged_count
            diff.changed_count += changed_digests.height
            diff.removed_count += removed_digests.height
            diff.added_count += added_digests.height
            removed_row_indexes = _select_lowest_row_indexes(removed_row_indexes, removed_digests, example_limit)
            added_row_indexes = _select_lowest_row_indexes(added_row_indexes, added_digests, example_limit)
            if changed_digests.height:
                change_flags = changed_digests.select(
                    ROW_INDEX_COLUMN,
                    ROW_INDEX_COLUMN + BASE_COLUMN_SUFFIX,
                    *(
                        pl.col(str(index)) != pl.col(f"{index}{BASE_COLUMN_SUFFIX}")
                        for index in range(len(self._shared_column_names))
                    ),
                )
                changed_value_counts = list(
                    map(add, changed_value_counts, change_flags[:, 2:].sum().row(0), strict=True)
                )
                for row_index, base_row_index, *column_flags in change_flags.bottom_k(
                    example_limit, by=ROW_INDEX_COLUMN
                ).iter_rows():
                    changed_names = [
                        name
                        for name, is_changed in zip(self._shared_column_names, column_flags, strict=True)
                        if is_changed
                    ]
                    changed_examples.append((row_index, base_row_index, changed_names))
                changed_examples = sorted(changed_examples)[:example_limit]
        diff.column_changes = list(self._compare_columns(changed_value_counts))
        diff.examples = list(self._build_examples(changed_examples, removed_row_indexes, added_row_indexes))
        return diff

    def _pair_rows(self) -> Iterator[PairingResult]:
        base_table, new_table = self._base_table, self._new_table
        empty_digests = self._compute_row_digests(0, Batch.from_columns({ROW_ID_COLUMN: pl.Series([], dtype=pl.Int64)}))
        if self._options.key_column_names is None and self._have_same_row_ids():
            digest_pairs = (
                (self._compute_row_digests(row_index, base_rows), self._compute_row_digests(row_index, new_rows))
                for row_index, base_rows, new_rows in self._iter_aligned_batches()
            )
            return pair_aligned_rows(digest_pairs, empty_digests, new_table.rows.memory)
        base_digests, new_digests = (
            (self._compute_row_digests(*indexed_batch) for indexed_batch in table.iter_indexed_batches())
            for table in (base_table, new_table)
        )
        return pair_rows(
            base_digests,
            new_digests,
            empty_digests,
            new_table.rows.memory,
            is_keyed_by_row_id=self._options.key_column_names is None,
        )

    def _have_same_row_ids(self) -> bool:
        return (
            self._base_table.rows.height == self._new_table.rows.height
            and self._base_table.row_id_checksum == self._new_table.row_id_checksum
        )

    def _iter_aligned_batches(self) -> Iterator[tuple[int, Batch, Batch]]:
        base_reader = BatchReader(self._base_table.rows)
        new_reader = BatchReader(self._new_table.rows)
        height = self._new_table.rows.height
        for row_index in range(0, height, MAX_BATCH_ROWS):
            row_count = min(MAX_BATCH_ROWS, height - row_index)
            yield row_index, base_reader.take(row_count), new_reader.take(row_count)

    def _compute_row_digests(self, first_row_index: int, rows: Batch) -> pl.DataFrame:
        zeros = pl.repeat(0, rows.height, dtype=pl.UInt64, eager=True)
        hash_by_column = {
            name: self._hash_column(rows, name, seed) for seed, name in enumerate(self._shared_column_names)
        }
        content_hashes = reduce(add, hash_by_column.values(), zeros)
        if (key_names := self._options.key_column_names) is None:
            pairing_keys = rows.get_column(ROW_ID_COLUMN)
        else:
            pairing_keys = (
                reduce(add, (hash_by_column[name] for name in key_names if name in hash_by_column), zeros)
                if key_names
                else content_hashes
            )
        columns = {
            PAIRING_KEY_COLUMN: pairing_keys.reinterpret(signed=True),
            ROW_INDEX_COLUMN: pl.int_range(first_row_index, first_row_index + rows.height, eager=True),
            CONTENT_HASH_COLUMN: content_hashes.reinterpret(signed=True),
        }
        return pl.DataFrame(columns | {str(index): column for index, column in enumerate(hash_by_column.values())})

    def _hash_column(self, rows: Batch, name: str, seed: int) -> pl.Series:
        """Equal for values that are written alike, whatever dtype each batch has for them. Null is 0."""
        if not rows.has_column(name):
            return pl.repeat(0, rows.height, dtype=pl.UInt64, eager=True)
        column = rows.get_column(name)
        is_present = column.is_not_null()
        dtypes = (self._base_table.dtypes_by_column[name] | self._new_table.dtypes_by_column[name]) - {pl.Null()}
        if len(dtypes) != 1 or not isinstance(next(iter(dtypes)), _DIRECTLY_HASHED_DTYPES):
            compares_as_text = self._options.compares_as_text or name in self._retyped_column_names
            column = values.to_text(column, "T") if compares_as_text else values.to_json(column)
        if self._options.compares_as_text and column.dtype == pl.String:
            is_present &= column != ""
        return column.hash(seed).hash(seed) * is_present.fill_null(False).cast(pl.UInt64)

    def _compare_columns(self, changed_value_counts: list[int]) -> Iterator[ColumnChange]:
        base_table, new_table = self._base_table, self._new_table
        # A side without rows does not show its undeclared columns.
        for name in new_table.dtypes_by_column:
            if name not in base_table.dtypes_by_column and (name in new_table.type_by_column or base_table.rows.height):
                yield ColumnChange(name, "added", new_table.rows.height)
        for name in base_table.dtypes_by_column:
            if name not in new_table.dtypes_by_column and (name in base_table.type_by_column or new_table.rows.height):
                yield ColumnChange(name, "removed", base_table.rows.height)
        for name, changed_count in zip(self._shared_column_names, changed_value_counts, strict=True):
            if name in self._retyped_column_names:
                yield ColumnChange(
                    name,
                    "retyped",
                    new_table.rows.height,
                    f"{base_table.type_by_column[name]} -> {new_table.type_by_column[name]}",
                )
            if changed_count:
                yield ColumnChange(name, "values", changed_count)

    def _build_examples(
        self,
        changed_examples: list[tuple[int, int, list[str]]],
        removed_row_indexes: list[int],
        added_row_indexes: list[int],
    ) -> Iterator[RowExample]:
        mask_by_column = {**self._base_table.mask_by_column, **self._new_table.mask_by_column}
        base_row_by_index = self._base_table.fetch_rows(
            [*removed_row_indexes, *(row_index for _, row_index, _ in changed_examples)], mask_by_column
        )
        new_row_by_index = self._new_table.fetch_rows(
            [*added_row_indexes, *(row_index for row_index, _, _ in changed_examples)], mask_by_column
        )
        for row_index, base_row_index, changed_names in changed_examples:
            row_id, source_label, new_row = new_row_by_index[row_index]
            _, _, base_row = base_row_by_index[base_row_index]
            yield RowExample("changed", row_id, row_index, source_label, base_row, new_row, changed_names)
        for row_index in removed_row_indexes:
            row_id, source_label, base_row = base_row_by_index[row_index]
            yield RowExample("removed", row_id, row_index, source_label, base_row, None, [])
        for row_index in added_row_indexes:
            row_id, source_label, new_row = new_row_by_index[row_index]
            yield RowExample("added", row_id, row_index, source_label, None, new_row, [])
