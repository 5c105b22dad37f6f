"""The fast paths for large batches or special values give the results of the general algorithms."""

import io
import math
from itertools import accumulate, groupby

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.runtime import grouping, values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.reductions import compute_running_sums
from clinker_engine.runtime.formats.csv.writer import write_rows
from clinker_engine.runtime.operators.joins.lookup_index import JoinKeyColumns, LookupIndex
from clinker_engine.runtime.spill import SortKey, compute_sort_order, sort_order

QUICK_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None)
ROW_COUNT = 12
INT64_STRATEGY = st.integers(-(2**63), 2**63 - 1)
SPECIAL_FLOAT_STRATEGY = st.sampled_from([0.0, -0.0, math.nan, -math.nan, math.inf, -math.inf, -1.5, 2.0])
WHOLE_FLOAT_STRATEGY = st.integers(-(2**54), 2**54).map(float) | st.sampled_from([0.0, -0.0, 3.0])
KEY_DTYPES_AND_STRATEGIES = [
    (pl.Int64, st.integers(-2, 2)),
    (pl.Int64, INT64_STRATEGY),
    (pl.Int128, st.integers(2**80, 2**80 + 3)),
    (pl.Date, st.dates()),
    (pl.Boolean, st.booleans()),
    (pl.Float64, SPECIAL_FLOAT_STRATEGY | st.floats()),
    (pl.String, st.sampled_from(["", "a", "B", "é"])),
]
KEY_COLUMN_STRATEGY = st.one_of(
    st.lists(st.none() | strategy, min_size=ROW_COUNT, max_size=ROW_COUNT).map(
        lambda items, dtype=dtype: pl.Series(items, dtype=dtype)
    )
    for dtype, strategy in KEY_DTYPES_AND_STRATEGIES
)


@settings(QUICK_SETTINGS, max_examples=200)
@given(st.lists(st.tuples(KEY_COLUMN_STRATEGY, st.booleans(), st.booleans()), min_size=1, max_size=3))
def test_packed_keys_sort_like_separate_keys(columns_with_sort_flags):
    batch = Batch.from_columns({str(index): column for index, (column, _, _) in enumerate(columns_with_sort_flags)})
    keys = [SortKey(str(index), *flags) for index, (_, *flags) in enumerate(columns_with_sort_flags)]
    expected = compute_sort_order(batch, keys).to_list()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(sort_order, "_MIN_ROWS_FOR_PACKING", 0)
        assert compute_sort_order(batch, keys).to_list() == expected


@QUICK_SETTINGS
@given(st.lists(KEY_COLUMN_STRATEGY, min_size=1, max_size=2))
def test_streamed_groups_keep_the_order_of_groups_and_rows(key_columns):
    def reduce_groups():
        groups, row_indexes = grouping.RowGroups(key_columns, ROW_COUNT), pl.Series(range(ROW_COUNT))
        reductions = (pl.Expr.first, pl.Expr.last, pl.Expr.sum, lambda rows: rows)
        return [
            get_column().to_list()
            for get_column in [groups.defer_reduction(row_indexes, reduction) for reduction in reductions]
        ]

    expected = reduce_groups()
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(grouping, "_STREAMING_ENGINE_MIN_ROWS", 0)
        assert reduce_groups() == expected


@settings(QUICK_SETTINGS, max_examples=200)
@given(st.lists(st.none() | st.floats() | st.floats(-1, 1), max_size=3) | st.lists(st.none() | WHOLE_FLOAT_STRATEGY))
def test_csv_floats_are_written_as_to_string_shows_them(numbers):
    column = pl.Series(numbers, dtype=pl.Float64)
    write_rows([column, column], buffer := io.BytesIO())
    assert buffer.getvalue().decode() == "".join(f"{text},{text}\n" for text in values.to_text(column).fill_null(""))


@QUICK_SETTINGS
@given(st.lists(st.tuples(st.integers(0, 2), WHOLE_FLOAT_STRATEGY | st.integers(-9, 9).map(float)), min_size=1))
def test_running_sums_of_whole_numbers_are_sequential(rows):
    rows.sort(key=lambda row: row[0])
    group_ids, numbers = (pl.Series(column) for column in zip(*rows, strict=True))
    groups = groupby(rows, key=lambda row: row[0])
    expected = [total for _, group in groups for total in accumulate(number for _, number in group)]
    assert compute_running_sums(numbers, group_ids).to_list() == expected


@QUICK_SETTINGS
@given(
    st.sampled_from([-(2**63), 0, 2**63 - 9]),
    st.lists(st.integers(0, 8), min_size=1),
    st.lists(st.none() | INT64_STRATEGY),
)
def test_dense_integer_keys_find_their_first_row(min_key, offsets, extra_driver_keys):
    lookup_keys = [min_key + offset for offset in offsets]
    driver_keys = [*range(min_key, min_key + 9), *extra_driver_keys]
    lookup_key_columns, driver_key_columns = (
        JoinKeyColumns(len(keys), [pl.Series(keys)], []) for keys in (lookup_keys, driver_keys)
    )
    expected = [lookup_keys.index(key) if key in lookup_keys else None for key in driver_keys]
    assert LookupIndex(lookup_key_columns, []).find_first_row_indexes(driver_key_columns).to_list() == expected
