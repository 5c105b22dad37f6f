"""`match: collect`."""

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.operators.joins.rows import DRIVER_INDEX_COLUMN, LOOKUP_INDEX_COLUMN, JoinSides
from clinker_engine.runtime.values.containers import count_true_by_row
from clinker_engine.runtime.values.mixed_kinds import make_maps_from_columns


def collect_matches(joined_rows: Batch, sides: JoinSides) -> Batch:
    """One row for each driver row, with an array of maps for each lookup input, in that input's order."""
    driver_indexes = joined_rows.get_column(DRIVER_INDEX_COLUMN)
    row_counts_by_driver = driver_indexes.rle().struct.field("len").cast(pl.Int64)
    arrays_by_qualifier = {}
    for qualifier in sides.lookup_qualifiers:
        lookup_rows = sides.get_lookup_rows(joined_rows, qualifier)
        pairs = pl.DataFrame(
            {"driver": driver_indexes, "lookup index": lookup_rows.get_column(LOOKUP_INDEX_COLUMN).cast(pl.Int64)}
        )
        is_distinct_match = pairs.to_struct().is_first_distinct() & pairs["lookup index"].is_not_null()
        sorted_indexes = pairs.with_row_index().filter(is_distinct_match).sort("driver", "lookup index")["index"]
        arrays_by_qualifier[qualifier] = values.make_arrays(
            _convert_rows_to_maps(lookup_rows.take(sorted_indexes)),
            count_true_by_row(is_distinct_match, row_counts_by_driver),
        )
    return joined_rows.filter(driver_indexes.is_first_distinct()).with_columns(arrays_by_qualifier)


def _convert_rows_to_maps(rows: Batch) -> pl.Series:
    column_names, height = rows.visible_names, rows.height
    if not height or not column_names:
        return values.from_python([{}] * height)
    return make_maps_from_columns(rows.get_columns(column_names))
