"""Each workload as one lazy Polars query that checks nothing: `python -m benchmarks.engine.polars_baseline NAME`.

It runs in the data's directory, and gives a lower bound on the time of an engine built on Polars.
"""

import sys
from collections.abc import Callable
from datetime import date

import polars as pl
from polars import col

from benchmarks.engine.workloads import FIXED_WIDTH_BY_COLUMN, ORDER_COLUMN_TYPES, WIDE_COLUMN_TYPES

DTYPE_BY_TYPE_NAME = {"int": pl.Int64, "float": pl.Float64, "string": pl.String, "date": pl.Date}
ORDER_SCHEMA = {name: DTYPE_BY_TYPE_NAME[type_name] for name, type_name in ORDER_COLUMN_TYPES.items()}
QueryOutputs = dict[str, pl.LazyFrame]


def scan_orders(path: str = "orders.csv", **dtype_overrides: pl.DataType) -> pl.LazyFrame:
    return pl.scan_csv(path, schema=ORDER_SCHEMA | dtype_overrides)


def query_capstone() -> QueryOutputs:
    tier = pl.when(col("points") > 10000).then(pl.lit("gold")).otherwise(pl.lit("standard"))
    rows = scan_orders().filter(status="active").with_columns(tier=tier)
    summary = rows.group_by("tier").agg(n=pl.len(), total=col("points").sum())
    return {"gold": rows.filter(tier="gold"), "standard": rows.filter(tier="standard"), "summary": summary}


def query_strings() -> pl.LazyFrame:
    return scan_orders().with_columns(
        shout=col("name").str.to_uppercase(),
        host=col("email").str.replace_all("example.com", "example.org", literal=True),
        code=col("region").str.head(3).str.to_uppercase() + "-" + col("id").cast(pl.String).str.zfill(9),
        long=(col("name").str.strip_chars().str.len_chars() > 12) & col("email").str.contains("a", literal=True),
    )


def query_dates() -> pl.LazyFrame:
    ordered = col("ordered")
    return scan_orders().with_columns(
        year=ordered.dt.year(),
        due=ordered + pl.duration(days=30),
        renewal=ordered.dt.offset_by("12mo"),
        age=(date(2026, 1, 1) - ordered).dt.total_days(),
        period=ordered.dt.to_string("%Y/%m"),
    )


def query_wide_rows() -> pl.LazyFrame:
    rows = pl.scan_csv(
        "wide.csv", schema={name: DTYPE_BY_TYPE_NAME[type_name] for name, type_name in WIDE_COLUMN_TYPES.items()}
    )
    return rows.with_columns(total=col("c0") + col("c2"))


def query_totals(group_column: str) -> pl.LazyFrame:
    points = col("points")
    return (
        scan_orders()
        .group_by(group_column)
        .agg(orders=pl.len(), points=points.sum(), mean=points.mean(), top=pl.max("amount"))
    )


def query_join() -> pl.LazyFrame:
    joined_rows = scan_orders().join(pl.scan_csv("customers.csv"), on="customer_id", how="left")
    return joined_rows.select("id", "name", "segment", net=col("points") - col("discount"))


def query_window() -> pl.LazyFrame:
    window_by_column = {"place": col("id").cum_count(), "running": col("points").cum_sum()}
    return scan_orders().with_columns(
        **{
            name: window_expression.over("customer_id", order_by=["ordered", "id"])
            for name, window_expression in window_by_column.items()
        }
    )


def query_fixed_width() -> pl.LazyFrame:
    expression_by_column, field_offset = {}, 0
    for name, width in FIXED_WIDTH_BY_COLUMN.items():
        text = col("line").str.slice(field_offset, width).str.strip_chars()
        expression_by_column[name] = (
            text.str.to_date("%Y-%m-%d") if name == "ordered" else text.cast(ORDER_SCHEMA[name])
        )
        field_offset += width
    return pl.scan_csv("orders.txt", has_header=False, schema={"line": pl.String}).select(**expression_by_column)


def query_dead_letters() -> QueryOutputs:
    rows = scan_orders("dirty.csv", points=pl.String()).with_columns(
        bonus=col("points").cast(pl.Int64, strict=False) * 2
    )
    return {"result": rows.drop_nulls("bonus"), "dead": rows.filter(col("bonus").is_null())}


def query_nested() -> pl.LazyFrame:
    rows = pl.scan_ndjson("nested.ndjson").explode("items").unnest("customer", "items")
    return rows.select("id", "name", "sku", col("quantity") * 2, "region")


def query_decimals() -> pl.LazyFrame:
    rows = scan_orders(amount=pl.Decimal(38, 2))
    return rows.group_by("region").agg(total=pl.sum("amount"), weighted=(col("amount") * col("points")).sum())


QUERY_BY_WORKLOAD: dict[str, Callable[[], pl.LazyFrame | QueryOutputs]] = {
    "capstone": query_capstone,
    "passthrough": scan_orders,
    "strings": query_strings,
    "dates": query_dates,
    "50-columns": query_wide_rows,
    "few-groups": lambda: query_totals("region"),
    "many-groups": lambda: query_totals("customer_id"),
    "join": query_join,
    "window": query_window,
    "sort": lambda: scan_orders().sort("region", "amount", descending=[False, True], maintain_order=True),
    "ndjson": lambda: pl.scan_ndjson("orders.ndjson", schema=ORDER_SCHEMA),
    "fixed-width": query_fixed_width,
    "dead-letters": query_dead_letters,
    "nested-json": query_nested,
    "decimals": query_decimals,
}


def main(workload_name: str) -> int:
    """Exits 1 for a workload that has no such query, as Polars reads no XML."""
    if workload_name not in QUERY_BY_WORKLOAD:
        return 1
    query = QUERY_BY_WORKLOAD[workload_name]()
    frame_by_output = query if isinstance(query, dict) else {"result": query}
    write_frame = pl.LazyFrame.sink_ndjson if workload_name == "ndjson" else pl.LazyFrame.sink_csv
    pl.collect_all(
        [write_frame(rows, f"out/{output_name}", lazy=True) for output_name, rows in frame_by_output.items()],
        engine="streaming",
    )
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
