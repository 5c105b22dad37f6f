"""Workloads on few rows that stress one operation each: large constants, slow joins, and every node and CXL family."""

import json

from benchmarks.engine.workloads import (
    IRREGULAR_INPUT_GOAL,
    ORDER_COLUMN_TYPES,
    ORDERS_SOURCE,
    NodeDefinition,
    Workload,
    build_join_pipeline,
    build_node,
    build_single_node_pipeline,
    build_sink,
    build_source,
)

_EVENTS_SOURCE = build_source(
    "events.csv",
    {"region": "string", "amount": "float", "points": "int", "time": "date_time"},
    watermark={"column": "time"},
)
_CUSTOMERS_SOURCE = build_source(
    "customers.csv", {"customer_id": "int", "segment": "string", "discount": "int"}, "other"
)
_DECIMAL_ORDERS_SOURCE = build_source("orders.csv", ORDER_COLUMN_TYPES | {"amount": "decimal"})
_TOTALS_STATEMENTS = ("emit orders = count(*)", "emit points = sum(points)", "emit top = max(amount)")
_CUSTOMER_WINDOW = {"group_by": ["customer_id"], "sort_by": [{"field": "id"}]}
_ADA_EMAILS_LITERAL, _JOMO_EMAILS_LITERAL = (
    json.dumps([f"{name}{number}@example.com" for number in range(1000)]) for name in ("ada", "jomo")
)
_LABEL_MAP_LITERAL, _CODE_MAP_LITERAL = (
    json.dumps({str(number): f"{value_prefix} {number}" for number in range(300)}) for value_prefix in ("label", "code")
)
_BALANCE_DECLARATION = {"name": "balance", "scope": "pipeline", "type": "int", "default": 0}


def _build_workload(nodes: list[NodeDefinition], row_count: int = 200_000) -> Workload:
    return Workload(nodes, IRREGULAR_INPUT_GOAL, row_count=row_count)


def _build_transform_workload(*statements: str, source: NodeDefinition = ORDERS_SOURCE, **config: object) -> Workload:
    return _build_workload(build_single_node_pipeline(source, "transform", *statements, **config))


def _build_time_window_workload(**time_window: object) -> Workload:
    nodes = build_single_node_pipeline(
        _EVENTS_SOURCE, "aggregate", *_TOTALS_STATEMENTS, group_by=["region"], time_window=time_window
    )
    return _build_workload(nodes)


def _build_partitioned_node_workload(node_type: str, **config: object) -> Workload:
    node = build_node(node_type, "work", "rows", partition_by=["customer_id"], **config)
    return _build_workload([ORDERS_SOURCE, node, build_sink("work")])


IRREGULAR_OPERATION_WORKLOADS = {
    "any-of-1000": _build_transform_workload(f"emit listed = {_ADA_EMAILS_LITERAL}.any(it => it == email)"),
    "map-of-300": _build_transform_workload(f"emit label = {_LABEL_MAP_LITERAL}[(points % 400).to_string()]"),
    "constant-per-row": _build_transform_workload(
        f'let emails = if region == "north" then {_ADA_EMAILS_LITERAL} else {_JOMO_EMAILS_LITERAL}',
        f'let labels = if status == "active" then {_LABEL_MAP_LITERAL} else {_CODE_MAP_LITERAL}',
        "emit listed = emails.any(it => it == email)",
        "emit label = labels[(points % 400).to_string()]",
    )._replace(row_count=20_000),
    "regex-column": _build_transform_workload(
        "emit found = email.matches(pattern)",
        source=build_source("patterns.csv", {"id": "int", "email": "string", "pattern": "string"}),
    )._replace(compares_outputs=False),  # Upstream gives null for a pattern that is not a literal.
    "substring-join": _build_workload(
        build_join_pipeline(
            ORDERS_SOURCE,
            build_source("keywords.csv", {"status": "string", "word": "string"}, "other"),
            "o.status == x.status and o.email.contains(x.word)",
            *("emit id = o.id", "emit word = x.word"),
        )
    ),
    "hopping-window": _build_time_window_workload(hopping={"size": "24h", "slide": "1m"}),
}

NODE_AND_METHOD_WORKLOADS = {
    "text-methods": _build_transform_workload(
        'emit a = name.split(" ").join("_").reverse()',
        'emit b = region.repeat(2).substring(1, 5).pad_right(9, ".")',
        'emit c = email.capture("([a-z]+)([0-9]+)", 2)',
        'emit d = email.replace(region.left(1), status).ends_with("com")',
    ),
    "path-methods": _build_transform_workload(
        'let path = "/data/".concat(region, "/", email)',
        *(f"emit {name} = path.{name}()" for name in ("file_name", "file_stem", "extension", "parent", "parent_name")),
    ),
    "number-methods": _build_transform_workload(
        "emit a = (amount / 7.0).round_to(2).clamp(10.0, 90.0)",
        "emit b = amount % 3.0",
        "emit c = (points / 7 - 900).abs().max(amount.ceil())",
    ),
    "decimal-methods": _build_transform_workload(
        "emit a = (amount / 7).round_to(2)", "emit b = (amount * amount - 5) % 3", source=_DECIMAL_ORDERS_SOURCE
    ),
    "datetime-methods": _build_transform_workload(
        "emit a = time.hour() * 60 + time.minute()",
        'emit b = time.add_days(points).format_date("%d %b %Y %H:%M")',
        source=_EVENTS_SOURCE,
    ),
    "array-methods": _build_transform_workload(
        "let numbers = [id, points, customer_id]",
        'emit a = numbers.filter(it => it > 5000).map(it => it * 2).join("|")',
        "emit b = numbers.flat_map(it => [it, 1]).remove(0).find(it => it > 1)",
    ),
    "map-methods": _build_transform_workload(
        'let entries = {"name": name, "region": region}',
        'emit a = entries.merge({"status": status}).values().join("|")',
        'emit b = entries.set("email", email).unset("name").remove_field("region").keys().length()',
    ),
    "conversions": _build_transform_workload(
        "emit a = amount.to_string().to_decimal()",
        'emit b = ordered.format_date("%d.%m.%Y").to_date("%d.%m.%Y")',
        "emit c = name.try_int().catch(points).type_of()",
        'emit d = match region { "north" => 1, "south" => 2, _ => 0 }',
    ),
    "distinct": _build_transform_workload("distinct by id"),
    "emit-each": _build_transform_workload('emit each word in name.split(" ") {\nemit part = word\n}'),
    "running-total": _build_transform_workload(
        "emit $pipeline.balance = $pipeline.balance + points",
        "emit balance = $pipeline.balance",
        declares=[_BALANCE_DECLARATION],
    ),
    "window-functions": _build_transform_workload(
        "emit a = $window.lag(1).points",
        "emit b = $window.avg(amount)",
        "emit c = $window.cumulative_sum(amount)",
        "emit d = $window.rank()",
        analytic_window=_CUSTOMER_WINDOW,
    ),
    "collect": _build_workload(
        [
            ORDERS_SOURCE,
            build_node("aggregate", "work", "rows", cxl="emit ids = collect(id)", group_by=["customer_id"]),
            build_sink("work", suffix="ndjson", options={"format": "ndjson"}),
        ]
    ),
    "tumbling-window": _build_time_window_workload(tumbling={"size": "1m"}),
    "session-window": _build_time_window_workload(session={"gap": "3s"}),
    "all-matches": _build_workload(
        build_join_pipeline(
            ORDERS_SOURCE,
            _CUSTOMERS_SOURCE,
            "o.customer_id == x.customer_id and o.points > x.discount",
            *("emit id = o.id", "emit segment = x.segment"),
            match="all",
        )
    ),
    "merge": _build_workload(
        [
            ORDERS_SOURCE,
            build_source("orders.csv", name="other"),
            {"type": "merge", "name": "work", "inputs": ["rows", "other"]},
            build_sink("work"),
        ]
    ),
    "reshape": _build_partitioned_node_workload(
        "reshape", rules=[{"name": "cap", "when": "points > 15000", "mutate": {"set": {"points": "15000"}}}]
    ),
    "cull": _build_partitioned_node_workload(
        "cull", removed_to="rare", rules=[{"name": "rare", "drop_group_when": "count(*) < 2"}]
    ),
    "recurrence": _build_transform_workload(
        "emit $pipeline.balance = ($pipeline.balance * 31 + points) % 1000003",
        "emit balance = $pipeline.balance",
        declares=[_BALANCE_DECLARATION],
    )._replace(row_count=10_000),
}
