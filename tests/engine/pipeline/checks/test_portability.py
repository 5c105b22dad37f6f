"""Which graphs get `not-portable`. Each expectation was observed on upstream's binary."""

import pytest

from clinker_engine.base.compatibility import Difference
from tests.support.pipelines import analyze_text, get_errors, node, pipeline, sink, source, transform

ORDERS_SOURCE = source()
OTHER_SOURCE = source("other")
CORRELATED_SOURCE = source(extra_entries_yaml="correlation_key: id")
PRESORTED_SOURCE = source(extra_entries_yaml="correlation_key: id, sort_order: [id]")
WATERMARKED_SOURCE = source(extra_entries_yaml="watermark: {column: day}")
SESSION_WINDOW_YAML = "time_window: {session: {gap: 5m}}"
RECORD_VARIABLE_WRITER = transform(
    "w", "orders", "emit $record.v = qty", "declares: [{name: v, scope: record, type: int}]"
)


def make_aggregate(input_name, group_by="id", cxl="emit total = count(*)", name="x", extra_entries_yaml=""):
    return node("aggregate", name, input_name, f"group_by: [{group_by}], cxl: '{cxl}', {extra_entries_yaml}")


def make_window_transform(input_name, group_by, function="count"):
    return transform("x", input_name, f"emit r = $window.{function}()", f"analytic_window: {{group_by: [{group_by}]}}")


def make_combine(where, match="first"):
    config = f"where: {where}, match: {match}, cxl: emit r = b.qty, propagate_ck: driver"
    return node("combine", "x", "{a: other, b: orders}", config)


def make_merge(inputs, name="x"):
    return node("merge", name, f"[{inputs}]", "")


def get_difference_ids(*nodes):
    diagnostics = analyze_text(pipeline(*nodes)).diagnostics
    assert [diagnostic.message for diagnostic in diagnostics if diagnostic.is_error] == []
    return [diagnostic.payload.id for diagnostic in diagnostics if isinstance(diagnostic.payload, Difference)]


@pytest.mark.parametrize(
    ("expected_id", "non_portable_nodes", "portable_nodes"),
    [
        (
            "window-on-correlated-source",
            [CORRELATED_SOURCE, make_window_transform("orders", "qty")],
            [CORRELATED_SOURCE, make_window_transform("orders", "qty"), make_aggregate("orders", "qty", name="g")],
        ),
        (
            "order-under-correlation",
            [CORRELATED_SOURCE, transform("t", "orders"), make_window_transform("t", "qty", "row_number")],
            [CORRELATED_SOURCE, transform("t", "orders"), make_window_transform("t", "id", "row_number")],
        ),
        (
            "order-under-correlation",
            [CORRELATED_SOURCE, make_aggregate("orders", "qty", "emit ids = collect(id) emit ids = 1")],
            [PRESORTED_SOURCE, make_aggregate("orders", "qty", "emit ids = collect(id) emit ids = 1")],
        ),
        (
            "match-under-correlation",
            [CORRELATED_SOURCE, OTHER_SOURCE, make_combine("a.qty == b.qty")],
            [CORRELATED_SOURCE, OTHER_SOURCE, make_combine("a.id == b.id")],
        ),
        (
            "after-correlated-aggregate",
            [CORRELATED_SOURCE, make_aggregate("orders", name="g"), transform("x", "g")],
            [CORRELATED_SOURCE, make_aggregate("orders", "id, $ck.id", name="g"), transform("x", "g")],
        ),
        (
            "aggregate-over-files",
            [ORDERS_SOURCE, OTHER_SOURCE, make_merge("orders, other", "m"), make_aggregate("m")],
            [
                ORDERS_SOURCE,
                OTHER_SOURCE,
                make_aggregate("orders", name="a"),
                make_aggregate("other", name="b"),
                make_merge("a, b", "m"),
                make_aggregate("m"),
            ],
        ),
        (
            "extra-total-row",
            [ORDERS_SOURCE, make_aggregate("orders", name="g"), make_aggregate("g", "")],
            [ORDERS_SOURCE, transform("t", "orders"), make_aggregate("t", "")],
        ),
        (
            "merge-hidden-columns",
            [ORDERS_SOURCE, node("reshape", "r", "orders", "partition_by: [], rules: []"), make_merge("orders, r")],
            [ORDERS_SOURCE, transform("t", "orders", "emit qty = 1"), make_merge("orders, t")],
        ),
        (
            "lost-record-variable",
            [
                ORDERS_SOURCE,
                RECORD_VARIABLE_WRITER,
                transform("t", "w", "emit new = 1"),
                transform("x", "t", "emit r = $record.v"),
            ],
            [
                ORDERS_SOURCE,
                RECORD_VARIABLE_WRITER,
                transform("t", "w", "emit qty = 1"),
                transform("x", "t", "emit r = $record.v"),
            ],
        ),
        (
            "lost-source",
            [ORDERS_SOURCE, make_aggregate("orders", name="g"), transform("x", "g", "emit r = $source.file")],
            [ORDERS_SOURCE, make_aggregate("orders", name="g"), transform("x", "g", "emit r = $source.row")],
        ),
        (
            "row-order",
            [WATERMARKED_SOURCE, make_aggregate("orders", "qty", extra_entries_yaml=SESSION_WINDOW_YAML)],
            [WATERMARKED_SOURCE, make_aggregate("orders", "id", extra_entries_yaml=SESSION_WINDOW_YAML)],
        ),
        (
            "expressions-over-aggregates",
            [ORDERS_SOURCE, make_aggregate("orders", cxl="let code = id.upper() emit r = code")],
            [ORDERS_SOURCE, make_aggregate("orders", cxl="let code = id.upper() emit r = max(code)")],
        ),
    ],
)
def test_only_the_graph_that_upstream_runs_differently_gets_a_warning(expected_id, non_portable_nodes, portable_nodes):
    assert get_difference_ids(*non_portable_nodes, sink("x")) == [expected_id]
    assert get_difference_ids(*portable_nodes, sink("x")) == []


@pytest.mark.parametrize(
    ("key", "is_valid"),
    [("$ck.aggregate.g", True), ("$ck.aggregate.h", False), ("$ck.id", False), ("$source.file", False)],
)
def test_an_aggregate_that_omits_the_correlation_key_replaces_the_metadata_keys(key, is_valid):
    text = pipeline(CORRELATED_SOURCE, make_aggregate("orders", "qty", name="g"), make_window_transform("g", key))
    assert get_errors(text) == ([] if is_valid else [("E150b", key)])


@pytest.mark.parametrize(
    ("consumer", "is_order_dependent"),
    [
        (make_aggregate("t", extra_entries_yaml="time_window: {tumbling: {size: 1h}}"), True),
        (make_aggregate("t", cxl="emit all = collect(qty)"), True),
        (make_window_transform("t", "id", "row_number"), True),
        (transform("x", "t", "distinct by id"), True),
        (make_window_transform("t", "id"), False),
        (make_aggregate("t"), False),
    ],
)
@pytest.mark.parametrize("mode", ["interleave", "concat"])
def test_a_result_that_depends_on_the_order_of_an_interleave_is_reported(mode, consumer, is_order_dependent):
    route = node("route", "r", "orders", "conditions: {large: qty > 1}, default: small")
    merge = node("merge", "m", "[r.large, r.small]", f"mode: {mode}")
    difference_ids = get_difference_ids(
        WATERMARKED_SOURCE, route, merge, transform("t", "m", "emit qty = qty"), consumer, sink("x")
    )
    assert ("order-after-merge" in difference_ids) == (is_order_dependent and mode == "interleave")


@pytest.mark.parametrize(("dots", "is_reported"), [("%2e%2e", True), ("%2E%2E", True), ("%2e%2E", False)])
def test_encoded_dots_are_reported_in_every_kind_of_path(dots, is_reported):
    text = pipeline(ORDERS_SOURCE, sink("orders")) + "error_handling: {strategy: continue, dlq: {path: dead.csv}}\n"
    diagnostics = analyze_text(text.replace(".csv", f"{dots}.csv")).diagnostics
    difference_ids = [getattr(diagnostic.payload, "id", None) for diagnostic in diagnostics]
    assert difference_ids.count("encoded-dots") == 3 * is_reported
