"""The Polars parser gives the cells that the standard library's reader does, or declines the text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.base.csv_detection import CsvDialect, parse_records, split_lines
from clinker_engine.runtime.formats.csv.parser import parse_regular_records

DIALECT = CsvDialect(",", '"', "utf-8")
CELL_TEXTS = ["", "a", "é", " ", '5" disk', 'a""', '""', '"a,b"', '"a\nb"', '"a\r\nb"', '"a""b"', ' "a"']


def parse_rows(text, column_count):
    """The rows, and the text that they were parsed from."""
    if parsed_records := parse_regular_records(text.encode(), DIALECT, column_count):
        columns, byte_count = parsed_records
        return [list(row) for row in zip(*columns, strict=True)], text.encode()[:byte_count].decode()
    return None


@settings(max_examples=400)
@given(st.data(), st.integers(1, 3))
def test_parsed_rows_equal_those_of_the_standard_library(data, column_count):
    cell_strategy = st.sampled_from(data.draw(st.lists(st.sampled_from(CELL_TEXTS), min_size=1, max_size=4)))
    cell_counts = data.draw(st.lists(st.sampled_from([*[column_count] * 12, 0, 1, 4]), min_size=1, max_size=6))
    line_end_strategy = st.sampled_from(["\n", "\n", "\n", "\r\n", "\r\n", "\r"])
    text = "".join(
        ",".join(data.draw(cell_strategy) for _ in range(cell_count)) + data.draw(line_end_strategy)
        for cell_count in cell_counts
    )
    if parsed_rows := parse_rows(text, column_count):
        rows, parsed_text = parsed_rows
        assert rows == [record.cells for record in parse_records(split_lines(parsed_text), DIALECT) if record.cells]


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ('1,5" disk\n2,x\n', [["1", '5" disk'], ["2", "x"]]),
        ('"a,b",\r\n"c",\r\n', [["a,b", ""], ["c", ""]]),
        ("1,\r\n\r\n2,\r\n", [["1", ""], ["2", ""]]),
    ],
)
def test_common_irregularities_do_not_need_the_standard_library(text, expected_rows):
    assert parse_rows(text, 2) == (expected_rows, text)
