"""A set of source rows."""

import polars as pl

from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.values.decimals import get_bounds


class SourceRowSet:
    """Source rows, at one bit each."""

    def __init__(self, origins: OriginTable) -> None:
        self._origins = origins
        self._bitmap = pl.Series([False])

    def contains(self, rows: Batch) -> pl.Series:
        bit_indexes = self._allocate_bit_indexes(rows)
        return self._bitmap.gather(bit_indexes)

    def add(self, rows: Batch) -> pl.Series:
        """Returns a mask of the rows that are new."""
        if not rows.height:
            return pl.Series(dtype=pl.Boolean)
        bit_indexes = self._allocate_bit_indexes(rows)
        is_new = ~self._bitmap.gather(bit_indexes) & bit_indexes.is_first_distinct()
        self._bitmap = self._bitmap.scatter(bit_indexes.unique().sort(), True)
        return is_new

    def _allocate_bit_indexes(self, rows: Batch) -> pl.Series:
        """Also grows the bitmap to cover them."""
        source_names = self._origins.source_names
        source_indexes = (
            self._origins.get_source_names(rows.get_column(ORIGIN_COLUMN)).cast(pl.Enum(source_names)).to_physical()
        )
        bit_indexes = rows.get_column(ROW_NUMBER_COLUMN) * len(source_names) + source_indexes
        self._bitmap = self._bitmap.extend_constant(False, max(get_bounds(bit_indexes)[1] + 1 - len(self._bitmap), 0))
        return bit_indexes
