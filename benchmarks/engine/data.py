"""Generates one input file: `python -m benchmarks.engine.data NAME ROWS DIRECTORY`."""

import sys
from collections.abc import Callable
from datetime import date
from pathlib import Path

import polars as pl

from benchmarks.engine.workloads import FIXED_WIDTH_BY_COLUMN, WIDE_COLUMN_TYPES

ROWS_PER_CHUNK = 250_000
REGIONS = ["north", "south", "east", "west", "coast", "inland", "islands", "overseas"]
GIVEN_NAMES = ["Ada", "Bashir", "Carmen", "Dmitri", "Eun-ji", "Farah", "Goran", "Hana", "Ingrid", "Jomo", "Kavya"]
FAMILY_NAMES = ["Okafor", "Lindqvist", "Tanaka", "Moreau", "Silva", "Novak", "Haddad", "Kowalski", "Reyes"]
ID_EXPRESSION = pl.col("id")


def generate_integers(exclusive_maximum: int, salt: int) -> pl.Expr:
    return (ID_EXPRESSION.hash(salt) % max(exclusive_maximum, 1)).cast(pl.Int64)


def generate_choices(choices: list[str], salt: int) -> pl.Expr:
    return pl.lit(pl.Series(choices)).gather(generate_integers(len(choices), salt))


def generate_orders(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    return ids.with_columns(
        customer_id=generate_integers(row_count // 4, 1),
        name=generate_choices(GIVEN_NAMES, 2) + " " + generate_choices(FAMILY_NAMES, 3),
        email=pl.format(
            "{}{}@example.com", generate_choices(GIVEN_NAMES, 2).str.to_lowercase(), generate_integers(10_000, 4)
        ),
        region=generate_choices(REGIONS, 5),
        status=generate_choices(["active", "active", "active", "active", "closed"], 6),
        amount=pl.format("{}.{}", generate_integers(900, 7) + 1, generate_integers(90, 8) + 10),
        points=generate_integers(20_000, 9),
        ordered=pl.lit(date(2019, 1, 1)) + pl.duration(days=generate_integers(2500, 10)),
    )


def generate_customers(ids: pl.DataFrame, order_count: int) -> pl.DataFrame:
    return ids.filter(order_count // 20 > ID_EXPRESSION).select(
        customer_id=ID_EXPRESSION * 5, segment=generate_choices(GIVEN_NAMES, 11), discount=generate_integers(30, 12)
    )


def generate_accounts(ids: pl.DataFrame, order_count: int) -> pl.DataFrame:
    return ids.filter(order_count // 8 > ID_EXPRESSION).select(
        customer_id=ID_EXPRESSION * 2, segment=generate_choices(GIVEN_NAMES, 11)
    )


def generate_patterns(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    patterns = pl.format("^[a-z]+{}[0-9]*@", generate_integers(500, 15))
    return generate_orders(ids, row_count).select("id", "email", pattern=patterns)


def generate_dirty_orders(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    is_bad_row = generate_integers(5, 13) == 0
    return generate_orders(ids, row_count).with_columns(
        points=pl.when(is_bad_row).then(pl.lit("n/a")).otherwise(pl.format("{}", "points"))
    )


def generate_skewed_orders(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    return generate_orders(ids, row_count).with_columns(
        customer_id=pl.when(generate_integers(10, 14) > 0).then(0).otherwise("customer_id")
    )


def generate_bands(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    return ids.filter(ID_EXPRESSION < 2000).select(
        low=ID_EXPRESSION * 10, high=ID_EXPRESSION * 10 + 10, band=pl.format("band {}", ID_EXPRESSION)
    )


def generate_keywords(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    return ids.filter(ID_EXPRESSION < 4000).select(status=pl.lit("active"), word=pl.format("a{}@", ID_EXPRESSION))


def generate_events(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    times = pl.from_epoch(ID_EXPRESSION // 4 + 1_700_000_000).dt.strftime("%Y-%m-%dT%H:%M:%S")
    return generate_orders(ids, row_count).select("region", "amount", "points", time=times)


def generate_wide_rows(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    generator_by_type = {"int": generate_integers, "string": lambda _, salt: generate_choices(REGIONS, salt)}
    return ids.select(
        **{
            column_name: generator_by_type[type_name](1000, salt)
            for salt, (column_name, type_name) in enumerate(WIDE_COLUMN_TYPES.items())
        }
    )


def generate_nested_orders(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    order_items = [
        pl.struct(sku=pl.format("S{}", generate_integers(500, salt)), quantity=generate_integers(5, salt + 3))
        for salt in (20, 21, 22)
    ]
    return generate_orders(ids, row_count).select(
        "id", customer=pl.struct("name", "region"), items=pl.concat_list(order_items)
    )


def generate_orders_with_float_amount(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    return generate_orders(ids, row_count).with_columns(pl.col("amount").cast(pl.Float64))


def generate_fixed_width_lines(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    cells = (pl.col(name).cast(pl.String).str.pad_end(width) for name, width in FIXED_WIDTH_BY_COLUMN.items())
    return generate_orders(ids, row_count).select(pl.concat_str(cells))


def generate_xml_elements(ids: pl.DataFrame, row_count: int) -> pl.DataFrame:
    frame = generate_orders(ids, row_count)
    cells = (pl.format(f"<{name}>{{}}</{name}>", name) for name in frame.columns)
    return frame.select(pl.concat_str(pl.lit("<order>"), *cells, pl.lit("</order>")))


GENERATOR_BY_FILE_NAME: dict[str, Callable[[pl.DataFrame, int], pl.DataFrame]] = {
    "orders.csv": generate_orders,
    "customers.csv": generate_customers,
    "accounts.csv": generate_accounts,
    "patterns.csv": generate_patterns,
    "dirty.csv": generate_dirty_orders,
    "skewed.csv": generate_skewed_orders,
    "bands.csv": generate_bands,
    "keywords.csv": generate_keywords,
    "events.csv": generate_events,
    "wide.csv": generate_wide_rows,
    "orders.ndjson": generate_orders_with_float_amount,
    "nested.ndjson": generate_nested_orders,
    "orders.txt": generate_fixed_width_lines,
    "orders.xml": generate_xml_elements,
}


def write_input_file(path: Path, row_count: int) -> None:
    file_header, file_trailer = (b"<orders>\n", b"</orders>\n") if path.suffix == ".xml" else (b"", b"")
    with path.open("wb", buffering=0) as file:
        file.write(file_header)
        for first_id in range(0, row_count, ROWS_PER_CHUNK):
            frame = GENERATOR_BY_FILE_NAME[path.name](
                pl.select(id=pl.int_range(first_id, min(first_id + ROWS_PER_CHUNK, row_count))), row_count
            )
            if path.suffix == ".ndjson":
                frame.write_ndjson(file)
            else:
                frame.write_csv(file, include_header=path.suffix == ".csv" and not first_id, quote_style="never")
        file.write(file_trailer)


if __name__ == "__main__":
    write_input_file(Path(sys.argv[3], sys.argv[1]), int(sys.argv[2]))
