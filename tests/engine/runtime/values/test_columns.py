"""Any value survives everything that the runtime does to a column."""

import io
import json
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.values import ExtendedDate, ExtendedDateTime, from_python, to_python

DECIMAL_STRATEGY = st.builds(
    lambda digits, scale: Decimal(f"{digits}e-{scale}"), st.integers(1 - 2**96, 2**96 - 1), st.integers(0, 28)
)
JSON_SCALAR_STRATEGY = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3)
)
EXTENDED_DATE_STRATEGY = st.sampled_from(
    [ExtendedDateTime(1), ExtendedDateTime(-(10**20) - 7), ExtendedDate(4_000_000)]
)


def make_nested_strategy(scalar_strategy):
    key_strategy = st.sampled_from(["a", "b", "key", 'q"'])
    return st.recursive(
        scalar_strategy, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(key_strategy, inner), max_leaves=6
    )


COLUMN_VALUES_STRATEGY = st.lists(
    make_nested_strategy(
        JSON_SCALAR_STRATEGY
        | DECIMAL_STRATEGY
        | st.dates()
        | st.datetimes().map(lambda timestamp: timestamp.replace(fold=0))
        | EXTENDED_DATE_STRATEGY
    ),
    max_size=5,
)
QUICK_SETTINGS = settings(max_examples=120, derandomize=True, deadline=None)


@QUICK_SETTINGS
@given(COLUMN_VALUES_STRATEGY, COLUMN_VALUES_STRATEGY)
def test_values_survive_concat_spill_and_gather(first_values, second_values):
    frame = values.concat_frames(
        pl.DataFrame({"v": from_python(batch_values)}) for batch_values in (first_values, second_values)
    )
    file = io.BytesIO()
    frame.write_ipc(file)
    column = pl.read_ipc(file.getvalue())["v"].reverse()
    expected = (first_values + second_values)[::-1]
    assert repr(to_python(column)) == repr(expected)
    assert column.is_null().to_list() == [value is None for value in expected]
    assert values.to_text(column).is_null().to_list() == [value is None for value in expected]


@QUICK_SETTINGS
@given(COLUMN_VALUES_STRATEGY, COLUMN_VALUES_STRATEGY)
def test_the_key_and_hash_of_a_value_do_not_depend_on_the_rest_of_its_column(shared_values, other_values):
    shared_column, extended_column = from_python(shared_values), from_python(shared_values + other_values)
    shared_keys, extended_keys = values.build_join_keys(shared_column, extended_column)
    assert shared_keys.to_list() == extended_keys.to_list()[: len(shared_values)]
    assert (
        values.compute_stable_hash([shared_column]).to_list()
        == values.compute_stable_hash([extended_column]).to_list()[: len(shared_values)]
    )


@QUICK_SETTINGS
@given(st.lists(make_nested_strategy(JSON_SCALAR_STRATEGY), max_size=5))
def test_json_round_trips(python_values):
    assert repr([json.loads(text or "null") for text in values.to_json(from_python(python_values))]) == repr(
        python_values
    )


@pytest.mark.parametrize(
    "equal_values",
    [[1, 1.0, Decimal("1.00")], [0.0, -0.0, 0], [[1, "a"], [1.0, "a"]], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]],
)
def test_equal_values_share_a_key(equal_values):
    assert values.build_key(from_python(equal_values)).n_unique() == 1
    assert values.compute_stable_hash([from_python(equal_values)]).n_unique() == 1


@pytest.mark.parametrize(
    "ascending_values",
    [
        [Decimal("-1.5"), Decimal("0.25"), 1, Decimal("1.001")],
        [Decimal("1e-28"), Decimal(2**95)],
        [-0.5, 2**53, 2**53 + 1, 1e30],
        [datetime(1500, 1, 1), ExtendedDateTime(1), datetime(9999, 1, 1)],
        [False, 1, "1", date(2020, 1, 1), [1], [1, 2]],
    ],
)
def test_keys_keep_the_order(ascending_values):
    keys = values.build_key(from_python(ascending_values)).to_list()
    assert keys == sorted(set(keys))


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1e23, "1" + "0" * 23),
        (1.5e-9, "0.0000000015"),
        (-0.0, "-0"),
        (Decimal("-0.050"), "-0.050"),
        (datetime(1500, 1, 2, 3, 4, 5, 120000), "1500-01-02 03:04:05.120"),
        (ExtendedDateTime(-1), "1969-12-31 23:59:59.999999999"),
        ([1, None, {"k": 2.0}], "[1, , {k: 2}]"),
    ],
)
def test_to_text_formats_each_kind_of_value(value, text):
    assert values.to_text(from_python([value, Decimal(1), None])).to_list() == [text, "1", None]


@pytest.mark.parametrize(
    ("kind", "options", "expected_text_by_cell", "rejected_cells"),
    [
        (Kind.INT, {}, {"+07": "7"}, ["1.0", " 1", "-", "9223372036854775808"]),
        (Kind.FLOAT, {}, {".5": "0.5", "1e3": "1000"}, ["inf", "NaN", "1,5"]),
        (Kind.BOOL, {}, {"true": "true", "OFF": "false"}, ["y"]),
        (Kind.DECIMAL, {}, {"1.50e-2": "0.0150", "1_0": "10", "-.5": "-0.5", "2.": "2"}, [".-5", "1.2.3", "."]),
        (Kind.DECIMAL, {"scale": 2, "precision": 4}, {"1": "1.00", "-1.500": "-1.50"}, ["1.005", "100"]),
        (Kind.DECIMAL, {"scale": 200}, {"1": "1." + "0" * 28}, ["9"]),
        (Kind.DATE, {}, {"2024-3-5": "2024-03-05", "03/25/2024": "2024-03-25"}, ["25/03/2024", "2023-02-29"]),
        (
            Kind.DATE,
            {"chrono_format": "%d.%m.%y"},
            {"05.03.69": "2069-03-05", "05.03.70": "1970-03-05"},
            ["2024-03-05"],
        ),
        (
            Kind.DATE_TIME,
            {},
            {
                "9999-01-01T01:00:00.000000001+01:00": "9999-01-01 00:00:00.000000001",
                "3/25/2024 1:02": "2024-03-25 01:02:00",
                "2024-01-01T00:00:00.5": "2024-01-01 00:00:00.500",
            },
            ["24-01-01T00:00:00", "2024-01-01"],
        ),
    ],
)
def test_cells_are_read_as_their_declared_type_or_rejected(kind, options, expected_text_by_cell, rejected_cells):
    cells = values.parse_cells(pl.Series([*expected_text_by_cell, "", None, *rejected_cells]), kind, **options)
    assert values.to_text(cells.values).to_list() == [
        *expected_text_by_cell.values(),
        *[None] * (2 + len(rejected_cells)),
    ]
    assert cells.is_rejected.to_list() == [False] * (len(expected_text_by_cell) + 2) + [True] * len(rejected_cells)
    assert cells.ambiguous_date_row_index is None


def test_an_ambiguous_date_is_detected():
    assert (
        values.parse_cells(pl.Series(["04/04/2026", "03/25/2026", "3-4-2026"]), Kind.DATE).ambiguous_date_row_index == 2
    )
