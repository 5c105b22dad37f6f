"""The fields that generated sources draw from, each with ordinary values, edge values and bad cells."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from scripts.differential.model import DataType, GeneratorRandom

type CellValue = str | list[str] | None
"""A scalar is held as its canonical text."""

EVENT_TIME_FIELD_NAME = "created_at"


class Field(NamedTuple):
    """`draw_value` takes the row's index."""

    name: str
    type: DataType
    draw_value: Callable[[GeneratorRandom, int], CellValue]
    is_low_cardinality: bool = False


def _make_choice_generator(*values: str) -> Callable[[GeneratorRandom, int], str]:
    return lambda rng, _: rng.choice(values)


def _draw_date(rng: GeneratorRandom, _: int) -> str:
    return (date(2023, 11, 1) + timedelta(days=rng.randrange(500))).isoformat()


def _draw_event_time(rng: GeneratorRandom, row_index: int) -> str:
    """Ascending, except for an occasional late event."""
    lateness_seconds = rng.randrange(5400) if rng.draw_boolean(0.08) else 0
    return (
        datetime(2024, 2, 29, 22) + timedelta(seconds=row_index * 600 + rng.randrange(600) - lateness_seconds)
    ).isoformat()


SOURCE_FIELDS = (
    Field("region", DataType.STRING, _make_choice_generator("north", "south", "east", "West"), is_low_cardinality=True),
    Field("status", DataType.STRING, _make_choice_generator("open", "paid", "void"), is_low_cardinality=True),
    Field("customer", DataType.INT, lambda rng, _: str(rng.randint(1, 6)), is_low_cardinality=True),
    Field(
        "period",
        DataType.DATE,
        _make_choice_generator("2024-01-31", "2024-02-29", "2024-03-31"),
        is_low_cardinality=True,
    ),
    Field("tier", DataType.DECIMAL, _make_choice_generator("0.50", "1.00", "2.50"), is_low_cardinality=True),
    Field("active", DataType.BOOL, _make_choice_generator("true", "false"), is_low_cardinality=True),
    Field("id", DataType.INT, lambda _, row_index: str(row_index + 1)),
    Field("quantity", DataType.INT, lambda rng, _: str(rng.randint(-2, 40))),
    Field("score", DataType.FLOAT, lambda rng, _: str(round(rng.uniform(-20, 100), rng.randint(0, 3)))),
    Field("weight", DataType.FLOAT, lambda rng, _: str(rng.randint(1, 80) / 8)),
    Field("price", DataType.DECIMAL, lambda rng, _: f"{rng.randint(-500, 50_000) / 100:.2f}"),
    Field(
        "label",
        DataType.STRING,
        _make_choice_generator("Ada Lovelace", "bolt M8", "INV-42", "a-b-c", "Zoe", "x", "ink, blue"),
    ),
    Field("code", DataType.STRING, _make_choice_generator("12", "7", "-3", "450", "1", "0")),
    Field(
        "location",
        DataType.STRING,
        _make_choice_generator("/data/in/a.csv", "b.tar.gz", "logs/2024/", "README", "a/.env"),
    ),
    Field("due", DataType.DATE, _draw_date),
    Field(EVENT_TIME_FIELD_NAME, DataType.DATE_TIME, _draw_event_time),
    Field("tags", DataType.STRING_ARRAY, lambda rng, _: rng.choices(["red", "new", "sale", "B2"], k=rng.randint(0, 3))),
    Field("sizes", DataType.INT_ARRAY, lambda rng, _: [str(rng.randint(0, 12)) for _ in range(rng.randint(0, 3))]),
)
FIELDS_BY_NAME = {field.name: field for field in SOURCE_FIELDS}

UNDECLARED_FIELDS = (
    Field("comment", DataType.STRING, _make_choice_generator("ok", "call back", "", "n/a")),
    Field("revision", DataType.INT, lambda rng, _: str(rng.randint(1, 9))),
)

EDGE_VALUES_BY_TYPE: dict[DataType, tuple[CellValue, ...]] = {
    DataType.STRING: (
        *("", " padded ", "Müller", "東京", "straße", "😀", 'say "hi"', "a;b|c", "line\nbreak", "tab\there"),
        *("<b>&amp;", "007", "1.50", "true", "NULL", "back\\slash", "O'Neil", "2024-03-15"),
    ),
    DataType.INT: ("0", "-1", "2147483648", "9007199254740993", "9223372036854775807", "-9223372036854775808"),
    DataType.FLOAT: ("0", "-0.0", "0.1", "2.5", "1e-7", "1e15", "1e21", "123456789.123456789", "1.7e308"),
    DataType.DECIMAL: ("0", "0.00", "-0.50", "2.5", "100", "0.005", "99999999999999.99"),
    DataType.BOOL: ("true", "false"),
    DataType.DATE: ("2024-02-29", "1970-01-01", "1999-12-31", "9999-12-31", "1900-03-01"),
    DataType.DATE_TIME: ("2024-03-01T00:00:00", "2024-02-29T23:59:59", "1969-12-31T23:59:59"),
    DataType.STRING_ARRAY: (["a;b", "c"], [""], ["é", "x y"]),
    DataType.INT_ARRAY: (["-1"], ["0", "0"]),
}

ALTERNATIVE_SPELLINGS_BY_TYPE: dict[DataType, tuple[str, ...]] = {
    DataType.INT: ("+5", "007", " 12"),
    DataType.FLOAT: (".5", "5.", "1E3"),
    DataType.DECIMAL: ("1e2", ".5"),
    DataType.BOOL: ("TRUE", "yes", "No", "1", "0"),
    DataType.DATE: ("2024/03/15", "03/15/2024", "2024-3-5"),
    DataType.DATE_TIME: ("2024-03-01 08:00:00", "2024-03-01T08:00:00Z", "2024-03-01T08:00:00.250+02:00"),
}
"""Other valid spellings of a cell."""

INVALID_CELLS_BY_TYPE: dict[DataType, tuple[str, ...]] = {
    DataType.INT: ("n/a", "1.5", "", "1,000", "99999999999999999999"),
    DataType.FLOAT: ("n/a", "1,5", "", "NaN"),
    DataType.DECIMAL: ("$5", "", "1.2.3"),
    DataType.BOOL: ("maybe", "", "2"),
    DataType.DATE: ("2024-02-30", "soon", "", "25/03/2024"),
    DataType.DATE_TIME: ("2024-03-01T25:00:00", "", "noon"),
}
