"""Workloads whose rows all have one shape."""

from benchmarks.engine.workloads import (
    FIXED_WIDTH_BY_COLUMN,
    ORDER_COLUMN_TYPES,
    ORDERS_SOURCE,
    WIDE_COLUMN_TYPES,
    SpeedGoal,
    Workload,
    build_join_pipeline,
    build_node,
    build_single_node_pipeline,
    build_sink,
    build_source,
)


def _build_fixed_width_schema() -> list[dict[str, object]]:
    widths = list(FIXED_WIDTH_BY_COLUMN.values())
    return [
        {"name": name, "type": type_name, "start": sum(widths[:index]), "width": widths[index]}
        for index, (name, type_name) in enumerate(ORDER_COLUMN_TYPES.items())
    ]


SKEWED_SOURCE = build_source("skewed.csv")
_COLUMN_TYPES_WITH_STRING_POINTS = ORDER_COLUMN_TYPES | {"points": "string"}
_TIERS_CXL = 'filter status == "active"\nemit tier = if points.to_int() > 10000 then "gold" else "standard"'
_TOTALS_STATEMENTS = (
    "emit orders = count(*)",
    "emit points = sum(points)",
    "emit mean = avg(points)",
    "emit top = max(amount)",
)
_RANKING_STATEMENTS = ("emit place = $window.row_number()", "emit running = $window.cumulative_sum(points)")
_CUSTOMER_WINDOW = {"group_by": ["customer_id"], "sort_by": [{"field": "ordered"}, {"field": "id"}]}
_NDJSON_OPTIONS = {"format": "ndjson"}

CORE_WORKLOADS = {
    "capstone": Workload(
        [
            build_source("orders.csv", _COLUMN_TYPES_WITH_STRING_POINTS),
            build_node("transform", "classify", "rows", cxl=_TIERS_CXL),
            build_node("route", "by_tier", "classify", conditions={"gold": 'tier == "gold"'}, default="standard"),
            build_node(
                "aggregate",
                "sums",
                "classify",
                group_by=["tier"],
                cxl="emit n = count(*) emit total = sum(points.to_int())",
            ),
            build_sink("by_tier.gold", "gold"),
            build_sink("by_tier.standard", "standard"),
            build_sink("sums", "summary"),
        ],
        SpeedGoal(5),
    ),
    "passthrough": Workload([ORDERS_SOURCE, build_sink("rows")], SpeedGoal(5), compares_row_order=True),
    "strings": Workload(
        build_single_node_pipeline(
            ORDERS_SOURCE,
            "transform",
            "emit shout = name.upper()",
            'emit host = email.replace("example.com", "example.org")',
            'emit code = region.left(3).upper().concat("-", id.to_string().pad_left(9, "0"))',
            'emit long = name.trim().length() > 12 and email.contains("a")',
        ),
        SpeedGoal(5),
        compares_row_order=True,
    ),
    "dates": Workload(
        build_single_node_pipeline(
            ORDERS_SOURCE,
            "transform",
            "emit year = ordered.year()",
            "emit due = ordered.add_days(30)",
            "emit renewal = ordered.add_months(12)",
            "emit age = #2026-01-01#.diff_days(ordered)",
            'emit period = ordered.format_date("%Y/%m")',
        ),
        SpeedGoal(5),
        compares_row_order=True,
    ),
    "50-columns": Workload(
        build_single_node_pipeline(build_source("wide.csv", WIDE_COLUMN_TYPES), "transform", "emit total = c0 + c2"),
        SpeedGoal(5),
        compares_row_order=True,
    ),
    "few-groups": Workload(
        build_single_node_pipeline(ORDERS_SOURCE, "aggregate", *_TOTALS_STATEMENTS, group_by=["region"]), SpeedGoal(5)
    ),
    "many-groups": Workload(
        build_single_node_pipeline(ORDERS_SOURCE, "aggregate", *_TOTALS_STATEMENTS, group_by=["customer_id"]),
        SpeedGoal(5),
    ),
    "join": Workload(
        build_join_pipeline(
            ORDERS_SOURCE,
            build_source("customers.csv", {"customer_id": "int", "segment": "string", "discount": "int"}, "other"),
            "o.customer_id == x.customer_id",
            *("emit id = o.id", "emit name = o.name", "emit segment = x.segment", "emit net = o.points - x.discount"),
        ),
        SpeedGoal(5),
    ),
    "window": Workload(
        build_single_node_pipeline(ORDERS_SOURCE, "transform", *_RANKING_STATEMENTS, analytic_window=_CUSTOMER_WINDOW),
        SpeedGoal(5),
        compares_row_order=True,
    ),
    "sort": Workload(
        [ORDERS_SOURCE, build_sink("rows", sort_order=[{"field": "region"}, {"field": "amount", "order": "desc"}])],
        SpeedGoal(5),
        compares_row_order=True,
    ),
}
"""The workloads whose geometric mean is the headline figure."""

TYPE_AND_FORMAT_WORKLOADS = {
    "ndjson": Workload(
        [
            build_source("orders.ndjson", options=_NDJSON_OPTIONS),
            build_sink("rows", suffix="ndjson", options=_NDJSON_OPTIONS),
        ],
        SpeedGoal(5),
        compares_row_order=True,
    ),
    "fixed-width": Workload(
        [build_source("orders.txt", schema=_build_fixed_width_schema()), build_sink("rows")],
        SpeedGoal(5),
        compares_row_order=True,
    ),
    "dead-letters": Workload(
        build_single_node_pipeline(
            build_source("dirty.csv", _COLUMN_TYPES_WITH_STRING_POINTS), "transform", "emit bonus = points.to_int() * 2"
        ),
        SpeedGoal(5),
        compares_row_order=True,
        has_dead_letters=True,
    ),
    "nested-json": Workload(
        [
            build_source(
                "nested.ndjson", {"id": "int", "customer.name": "string", "items": "any"}, options=_NDJSON_OPTIONS
            ),
            build_node(
                "transform",
                "work",
                "rows",
                cxl='emit each item in items {\nemit sku = item["sku"]\nemit units = item["quantity"] * 2\n}',
            ),
            build_sink("work", exclude=["items"]),
        ],
        SpeedGoal(4),
        compares_row_order=True,
    ),
    "xml": Workload(
        [build_source("orders.xml", options={"record_path": "orders/order"}), build_sink("rows")],
        SpeedGoal(4),
        compares_row_order=True,
    ),
    "decimals": Workload(
        build_single_node_pipeline(
            build_source("orders.csv", ORDER_COLUMN_TYPES | {"amount": "decimal"}),
            "aggregate",
            *("emit total = sum(amount)", "emit weighted = sum(amount * points)"),
            group_by=["region"],
        ),
        SpeedGoal(5),
    ),
}

SCALING_WORKLOADS = {
    "range-join": Workload(
        build_join_pipeline(
            ORDERS_SOURCE,
            build_source("bands.csv", {"low": "int", "high": "int", "band": "string"}, "other"),
            "o.points >= x.low and o.points < x.high",
            *("emit id = o.id", "emit band = x.band"),
        ),
    ),
    "spilled-join": Workload(
        build_join_pipeline(
            ORDERS_SOURCE,
            build_source("accounts.csv", {"customer_id": "int", "segment": "string"}, "other"),
            "o.customer_id == x.customer_id",
            *("emit id = o.id", "emit name = o.name", "emit segment = x.segment"),
        )
    ),
    "skewed-join": Workload(
        build_join_pipeline(
            SKEWED_SOURCE,
            build_source("skewed.csv", name="other"),
            "o.customer_id == x.customer_id",
            "emit id = o.id",
            "emit earliest = x.id",
        ),
    ),
    "skewed-window": Workload(
        build_single_node_pipeline(SKEWED_SOURCE, "transform", *_RANKING_STATEMENTS, analytic_window=_CUSTOMER_WINDOW)
    ),
    "skewed-cull": Workload(
        [
            SKEWED_SOURCE,
            build_node(
                "cull",
                "work",
                "rows",
                partition_by=["customer_id"],
                removed_to="rare",
                rules=[{"name": "rare", "drop_group_when": "count(*) < 2"}],
            ),
            build_sink("work"),
        ],
    ),
}
