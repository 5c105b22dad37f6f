"""The rows of one side of a comparison."""

from collections.abc import Iterable, Iterator, Mapping
from typing import cast

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.diff.model import CellTextByColumn
from clinker_engine.runtime.origins import MERGED_ORIGIN_LABEL, OriginTable
from clinker_engine.runtime.provenance import ROW_ID_COLUMN
from clinker_engine.runtime.secrets import mask_batch
from clinker_engine.runtime.spill.buffer import MemoryBudget, SpillBuffer


class CapturedTable:
    """The output of a sink, held within a memory budget."""

    def __init__(self, memory: MemoryBudget, type_by_column: Mapping[str, str] = frozendict()) -> None:
        self.rows = SpillBuffer(memory)
        self.type_by_column = dict(type_by_column)
        """The type of each declared column."""
        self.dtypes_by_column: dict[str, set[pl.DataType]] = {name: set() for name in type_by_column}
        """Every column, in output order, with the dtypes that its batches have."""
        self.mask_by_column: Mapping[str, str] = {}
        self.origins: OriginTable | None = None
        self.row_id_checksum = 0
        """Depends on the `ROW_ID_COLUMN` of each row and on its index."""

    def add(self, batch: Batch) -> None:
        if not batch.height:
            return
        schema, visible_names = batch.frame.schema, batch.visible_names
        for name in visible_names:
            self.dtypes_by_column.setdefault(name, set()).add(schema[name])
        if batch.has_column(ROW_ID_COLUMN):
            row_indexes = pl.int_range(self.rows.height, self.rows.height + batch.height, eager=True)
            self.row_id_checksum ^= cast(int, (batch.get_column(ROW_ID_COLUMN) ^ row_indexes).hash().bitwise_xor())
        self.rows.add(
            batch.select([*visible_names, *filter(batch.has_column, (ROW_ID_COLUMN, ORIGIN_COLUMN, ROW_NUMBER_COLUMN))])
        )

    def iter_indexed_batches(self) -> Iterator[tuple[int, Batch]]:
        """Each batch, with the index of its first row."""
        first_row_index = 0
        for batch in self.rows:
            yield first_row_index, batch
            first_row_index += batch.height

    def fetch_rows(
        self, row_indexes: Iterable[int], mask_by_column: Mapping[str, str]
    ) -> dict[int, tuple[int | None, str, CellTextByColumn]]:
        """The id, the source and the cells of the row at each of `row_indexes`."""
        pending_indexes, row_by_index = sorted(row_indexes, reverse=True), {}
        for batch_start, batch in self.iter_indexed_batches() if pending_indexes else ():
            indexes_in_batch = []
            while pending_indexes and pending_indexes[-1] < batch_start + batch.height:
                indexes_in_batch.append(pending_indexes.pop() - batch_start)
            if indexes_in_batch:
                rows = mask_batch(batch.take(pl.Series(indexes_in_batch)), mask_by_column)
                texts_by_column = {
                    name: values.to_text(rows.get_column(name), "T").to_list() for name in rows.visible_names
                }
                for selection_index, index_in_batch in enumerate(indexes_in_batch):
                    row_id = rows.get_column(ROW_ID_COLUMN)[selection_index] if rows.has_column(ROW_ID_COLUMN) else None
                    row = {name: texts[selection_index] for name, texts in texts_by_column.items()}
                    row_by_index[batch_start + index_in_batch] = (
                        row_id,
                        self._format_source_row_label(rows, selection_index),
                        row,
                    )
            if not pending_indexes:
                break
        return row_by_index

    def _format_source_row_label(self, rows: Batch, row_index: int) -> str:
        if self.origins is None:
            return ""
        source_name = self.origins[rows.get_column(ORIGIN_COLUMN)[row_index]].source_name
        return (
            ""
            if source_name == MERGED_ORIGIN_LABEL
            else f"{source_name} row {rows.get_column(ROW_NUMBER_COLUMN)[row_index]}"
        )
