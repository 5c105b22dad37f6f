"""A long column of dates is parsed in the format of its first rows, which must change no value."""

import polars as pl
import pytest

from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values.parsing import parse, parse_cells

DATE_TEXTS = ["2026-01-31", " 2026-1-2", "01/31/2026", "2026/01/31", "01-31-2026", "0012-01-02", "12-01-05", "", "x"]
DATETIME_TEXTS = [
    *(
        f"2026-01-31{separator}08:30:{seconds}{zone}"
        for separator in "T "
        for seconds in ("00", "60", "00.123456789")
        for zone in ("", "Z", "-02:30")
    ),
    *("01/31/2026 08:30:00", "01/31/2026 08:30", "20260131083000", " 2026-01-31T08:30:00", "", "x"),
]
LEADING_ROW_COUNT = 5000


@pytest.mark.parametrize("parse_texts", [parse, lambda texts, kind: parse_cells(texts, kind).values])
@pytest.mark.parametrize(("kind", "texts"), [(Kind.DATE, DATE_TEXTS), (Kind.DATE_TIME, DATETIME_TEXTS)])
def test_the_leading_rows_change_no_later_value(parse_texts, kind, texts):
    expected_values = parse_texts(pl.Series(texts), kind).to_list()
    for leading_text in texts:
        parsed_values = parse_texts(pl.Series([leading_text] * LEADING_ROW_COUNT + texts), kind)
        assert parsed_values.slice(LEADING_ROW_COUNT).to_list() == expected_values, leading_text


def test_an_ambiguous_date_is_found_in_a_column_of_month_first_dates():
    texts = pl.Series(["01/31/2026"] * LEADING_ROW_COUNT + ["03/04/2026"])
    assert parse_cells(texts, Kind.DATE).ambiguous_date_row_index == LEADING_ROW_COUNT
