import random
from collections import defaultdict

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.edge import Port
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.preview import preview_plan
from clinker_engine.runtime.runner import run_plan
from clinker_engine.runtime.trace.model import TraceQuery
from clinker_engine.runtime.trace.tracer import trace_rows
from tests.support.runs import CONTINUE_ON_ERROR, combine, load_plan, node, sink, source, transform, write_pipeline


def build_aggregate_node(name, input_name, space_separated_group_by, cxl="emit units = sum(qty)", **config):
    return node("aggregate", name, input_name, group_by=space_separated_group_by.split(), cxl=cxl, **config)


ORDERS_SOURCE = source(
    "orders", "order:string region:string qty:int", "A,e,0 A,n,2 B,s,0 B,n,5 C,s,1 D,w,9", correlation_key="order"
)
FAILING_DETAIL_BRANCH_NODES = transform("checked", "orders", "emit inverse = 10 / qty"), sink("checked", "details")
TOTALS_AGGREGATE = build_aggregate_node("totals", "orders", "region")
RATIOS_TRANSFORM = transform("ratios", "totals", "emit ratio = 6 / (units - 7)")


def test_a_row_that_fails_on_another_branch_leaves_the_totals_and_its_group_keeps_its_index(run):
    result = run(
        ORDERS_SOURCE,
        *FAILING_DETAIL_BRANCH_NODES,
        TOTALS_AGGREGATE,
        sink("totals", include_correlation_keys=True),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "n,7,1 s,1,2 w,9,3"
    assert result.get_rows_text("details") == "C,s,1,10 D,w,9,1"
    [metrics] = (node_metrics for node_metrics in result.report.metrics if node_metrics.name == "totals")
    assert (metrics.input_count, metrics.filtered_count, metrics.failed_count) == (6, 2, 0)


def test_the_rows_of_a_failed_total_leave_every_aggregate_and_still_reach_a_detail_sink(run):
    other_nodes = build_aggregate_node("overall", "orders", ""), sink("overall", "all"), sink("orders", "details")
    result = run(
        ORDERS_SOURCE,
        TOTALS_AGGREGATE,
        RATIOS_TRANSFORM,
        sink("ratios"),
        *other_nodes,
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_rows_text("all")) == ("e,0,0 s,1,-1 w,9,3", "10")
    assert result.get_rows_text("details") == ORDERS_SOURCE.rows_text
    assert result.get_dead_letters("source_row", "stage", "units") == [("2", "transform:ratios", "7")]
    [metrics] = (node_metrics for node_metrics in result.report.metrics if node_metrics.name == "ratios")
    assert (metrics.input_count, metrics.failed_count) == (4, 1)


def test_a_failed_total_of_totals_retracts_the_source_rows(run):
    sizes_aggregate = build_aggregate_node("sizes", "flagged", "is_large", "emit units = sum(units)")
    nodes = TOTALS_AGGREGATE, transform("flagged", "totals", "emit is_large = units > 5"), sizes_aggregate
    failing_nodes = transform("ratios", "sizes", "emit ratio = 15 / (units - 16)"), sink("ratios")
    result = run(
        ORDERS_SOURCE,
        *nodes,
        *failing_nodes,
        build_aggregate_node("all", "orders", ""),
        sink("all", "overall"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_rows_text("overall")) == ("false,1,-1", "1")


def test_a_total_that_fails_only_with_a_failed_row_is_not_a_dead_letter(run):
    inverse_nodes = (
        build_aggregate_node("inverses", "orders", "", "emit total = sum(10 / qty)"),
        sink("inverses", "sums"),
    )
    count_aggregate = build_aggregate_node("totals", "orders", "", "emit units = count(*) + 1")
    result = run(
        ORDERS_SOURCE,
        *inverse_nodes,
        count_aggregate,
        RATIOS_TRANSFORM,
        sink("ratios"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "5,-3"
    assert result.get_dead_letters("source_row", "stage") == [("1", "aggregate:inverses"), ("3", "aggregate:inverses")]


def test_a_failed_total_without_keys_is_not_written_as_empty(run):
    ratios_transform = transform("ratios", "totals", "emit ratio = 1 / (units - 17)")
    result = run(
        ORDERS_SOURCE,
        build_aggregate_node("totals", "orders", ""),
        ratios_transform,
        sink("ratios"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_dead_letters("units")) == ("", [("17",)])


def test_a_detail_row_that_fails_after_a_join_with_its_total_is_one_dead_letter(run):
    combine_node = combine("orders totals", "orders.region == totals.region", "emit share = totals.units / orders.qty")
    result = run(
        ORDERS_SOURCE,
        TOTALS_AGGREGATE,
        combine_node,
        sink("joined"),
        sink("totals", "sums"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_rows_text("sums")) == ("1 1", "n,7 s,1 w,9")
    assert [row for row, trigger in result.get_dead_letters("source_row", "trigger") if trigger == "true"] == ["1", "3"]


@pytest.mark.parametrize("window", [{"tumbling": {"size": "2d"}}, {"session": {"gap": "36h"}}])
def test_a_time_window_excludes_failed_rows(run, window):
    rows = "A,2024-01-02,3 B,2024-01-03,0 C,2024-01-04,4"
    orders_source = source(
        "orders", "order:string day:date qty:int", rows, correlation_key="order", watermark={"column": "day"}
    )
    aggregate_node = build_aggregate_node("totals", "orders", "", "emit count = count(*)", time_window=window)
    assert (
        run(
            orders_source,
            *FAILING_DETAIL_BRANCH_NODES,
            aggregate_node,
            sink("totals"),
            error_handling=CONTINUE_ON_ERROR,
        ).get_rows_text()
        == "1 1"
    )


@pytest.mark.parametrize(("group_by", "expected_rows_text"), [("region", "n,5 s,1"), ("$source.file", "6")])
def test_a_rejected_file_adds_nothing(run, tmp_path, group_by, expected_rows_text):
    (tmp_path / "in-a.csv").write_text("region,qty\nn,2\ns,0\nw,9\n")
    (tmp_path / "in-b.csv").write_text("region,qty\nn,5\ns,1\n")
    orders_source = source(
        "orders", "region:string qty:int", "", path=None, glob="in-*.csv", dlq_granularity="document"
    )
    aggregate_node = build_aggregate_node("totals", "orders", group_by, "emit units = sum(qty + 0 / qty)")
    result = run(orders_source, aggregate_node, sink("totals"), error_handling=CONTINUE_ON_ERROR)
    assert result.get_rows_text() == expected_rows_text
    assert sorted(result.get_dead_letters("source_row", "error_category")) == [
        ("1", "document_rejected"),
        ("2", "aggregate_finalize"),
        ("3", "document_rejected"),
    ]


def sum_quantity_by_key(rows, key_index):
    total_by_key = defaultdict(int)
    for row in rows:
        total_by_key[row[key_index]] += row[3]
    return total_by_key


@pytest.mark.parametrize("seed", range(4))
def test_cascading_failures_reach_the_fixed_point(run, seed):
    rng = random.Random(seed)
    rows = [(index, *(rng.randrange(limit) for limit in (15, 15, 9))) for index in range(60)]
    text = " ".join(",".join(map(str, row)) for row in rows)
    nodes = [
        source("orders", "order:int a:int b:int qty:int", text, correlation_key="order"),
        *FAILING_DETAIL_BRANCH_NODES,
    ]
    for key in "ab":
        nodes += build_aggregate_node(f"by_{key}", "orders", key), sink(f"checked_{key}", f"result_{key}")
        nodes.append(transform(f"checked_{key}", f"by_{key}", "let inverse = 1 / (units % 7)"))
    rows, previous_rows = [row for row in rows if row[3]], None
    while rows != previous_rows:
        totals_a, totals_b, previous_rows = sum_quantity_by_key(rows, 1), sum_quantity_by_key(rows, 2), rows
        rows = [row for row in rows if totals_a[row[1]] % 7 and totals_b[row[2]] % 7]
    result = run(*nodes, error_handling=CONTINUE_ON_ERROR)
    for name, totals in (("result_a", totals_a), ("result_b", totals_b)):
        assert set(result.get_rows_text(name).split()) == {f"{key},{total}" for key, total in totals.items()}


def test_retraction_trial_runs_log_nothing(tmp_path):
    messages, logging_transform = [], transform("logged", "totals", 'trace info "seen"')
    plan = load_plan(
        write_pipeline(
            tmp_path, [ORDERS_SOURCE, TOTALS_AGGREGATE, logging_transform, sink("logged")], CONTINUE_ON_ERROR
        )
    )
    run_plan(plan, RunLog("info", lambda _, message, __: messages.append(message)))
    assert sum("seen" in message for message in messages) == 4


def test_a_preview_and_a_trace_show_the_retraction(tmp_path):
    plan = load_plan(
        write_pipeline(
            tmp_path,
            [ORDERS_SOURCE, *FAILING_DETAIL_BRANCH_NODES, TOTALS_AGGREGATE, RATIOS_TRANSFORM, sink("ratios")],
            CONTINUE_ON_ERROR,
        )
    )
    preview = preview_plan(plan, RunLog(), 100)
    assert preview.get_rows(Port("totals")).get_column("region").to_list() == ["s", "w"]
    assert [failure.rows.height for failure in preview.preview_by_stage["ratios"].failures] == [1]
    [row_trace] = trace_rows(plan, RunLog(), TraceQuery("qty == 5")).row_traces
    assert ["retracted" in step.message for step in row_trace.steps if step.stage_name == "totals"] == [True]
    row_traces = trace_rows(plan, RunLog(), TraceQuery("region == 's'", node="totals")).row_traces
    assert [row_trace.row_number for row_trace in row_traces] == [5]


@pytest.mark.parametrize(("policy", "expected_codes"), [("any", []), ("all", ["ignored-key"])])
def test_a_fanout_policy_other_than_any_gets_a_warning(tmp_path, policy, expected_codes):
    path = write_pipeline(
        tmp_path, [ORDERS_SOURCE, sink("orders")], CONTINUE_ON_ERROR | {"correlation_fanout_policy": policy}
    )
    assert [diagnostic.rule.code for diagnostic in analyze(Workspace(), path).diagnostics] == expected_codes
