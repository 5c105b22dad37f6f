import random
import sys
import time
from datetime import datetime, timedelta

import pytest

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.trace import recorder, source_cache
from clinker_engine.runtime.trace.model import TraceQuery
from clinker_engine.runtime.trace.render import format_trace, to_json
from clinker_engine.runtime.trace.tracer import find_required_source_rows, trace_rows
from tests.support.runs import CONTINUE_ON_ERROR, combine, load_plan, node, sink, source, transform, write_pipeline

ORDERS_SOURCE = source("orders", "id:int sku:string qty:int?", "1,pen,2 2,ink,0 3,cap,5 4,pen,3 5,ink,x 6,ink,9")
PRICES_SOURCE = source("prices", "sku:string price:int", "pen,10 ink,4 pad,7")
CLEANING_TRANSFORM = transform("cleaned", "orders", "let share = 6 / qty\nfilter id != 6\nemit twice = share * 2\n")
COMBINE_NODE = combine("cleaned prices", "cleaned.sku == prices.sku", "emit sku = cleaned.sku emit cost = prices.price")
TOTALS_AGGREGATE = node("aggregate", "totals", "joined", group_by=["sku"], cxl="emit total = sum(cost)")
PIPELINE_NODES = ORDERS_SOURCE, PRICES_SOURCE, CLEANING_TRANSFORM, COMBINE_NODE, TOTALS_AGGREGATE, sink("totals")


@pytest.fixture
def run_trace(tmp_path):
    def trace_nodes(where="", nodes=PIPELINE_NODES, error_handling=CONTINUE_ON_ERROR, **query_options):
        result = trace_rows(
            load_plan(write_pipeline(tmp_path, nodes, error_handling)), RunLog(), TraceQuery(where, **query_options)
        )
        assert not (tmp_path / "out").exists()
        return result

    return trace_nodes


def format_step_outcomes(row_trace):
    return " ".join(f"{step.stage_name}:{step.outcome}" for step in row_trace.steps)


def test_a_row_is_followed_from_its_line_to_its_row_in_the_sink(run_trace):
    [row_trace] = to_json(run_trace("id == 4"))
    assert (row_trace["source"], row_trace["row"], row_trace["file"], row_trace["fileLine"]) == (
        "orders",
        4,
        "orders.csv",
        5,
    )
    assert [(step["node"], step["outcome"], step["values"]) for step in row_trace["steps"]] == [
        ("orders", "read", {"id": 4, "sku": "pen", "qty": 3}),
        ("cleaned", "passed", {"share": 2, "twice": 4}),
        ("joined", "matched", {"sku": "pen", "cost": 10}),
        ("totals", "grouped", {"total": 20}),
        ("result", "written", {"sku": "pen", "total": 20}),
    ]
    _, _, combine_step, aggregate_step, sink_step = row_trace["steps"]
    assert (combine_step["matches"][0]["row"], aggregate_step["key"], sink_step["sinkRow"]) == (1, {"sku": "pen"}, 2)


@pytest.mark.parametrize(
    ("where", "expected_last_step", "expected_span_text"),
    [
        ("id == 2", "cleaned:failed", "6 / qty"),
        ("id == 6", "cleaned:filtered", "filter id != 6"),
        ("price == 7", "joined:missed", "cleaned.sku == prices.sku"),
        ("id == 5", "orders:failed", "qty"),
    ],
)
def test_the_last_step_of_a_lost_row_names_the_cause(run_trace, where, expected_last_step, expected_span_text):
    [row_trace] = run_trace(where).row_traces
    assert (format_step_outcomes(row_trace).split()[-1], row_trace.steps[-1].span.text) == (
        expected_last_step,
        expected_span_text,
    )


def test_a_miss_shows_its_key(run_trace):
    assert 'missed on cleaned.sku = "cap"' in format_trace(run_trace("id == 3"))


def test_the_condition_applies_to_each_source_that_has_its_columns_up_to_the_limit(run_trace):
    assert [(row_trace.source, row_trace.row_number) for row_trace in run_trace('sku == "pen"').row_traces] == [
        ("orders", 1),
        ("orders", 4),
        ("prices", 1),
    ]
    assert [row_trace.row_number for row_trace in run_trace("qty > 0", row_limit=2).row_traces] == [1, 3]


@pytest.mark.parametrize("node_name", ["totals", "result"])
def test_a_total_leads_back_to_its_source_rows(run_trace, node_name):
    result = run_trace("total == 20", node=node_name)
    assert [(row_trace.source, row_trace.row_number) for row_trace in result.row_traces] == [
        ("orders", 1),
        ("orders", 4),
        ("prices", 1),
    ]
    assert {row_trace.steps[-1].sink_row_number for row_trace in result.row_traces} == {2}
    assert run_trace("total == 20", node=node_name, row_limit=1, source_row_limit=1).untraced_row_count == 2


@pytest.mark.parametrize("limit_name", ["MAX_CACHED_SOURCE_BYTES", "MAX_CACHED_FAILED_ROWS"])
def test_cached_sources_give_the_trace_of_sources_that_are_read_twice(run_trace, monkeypatch, limit_name):
    # The unrelated first source gives the other sources different origin ids in each pass.
    nodes = source("other", "code:int", "1"), sink("other", "copy"), *PIPELINE_NODES
    cached_trace = to_json(run_trace(nodes=nodes, node="totals"))
    assert [(row_trace["file"], row_trace["fileLine"]) for row_trace in cached_trace[:2]] == [
        ("orders.csv", 2),
        ("orders.csv", 4),
    ]
    monkeypatch.setattr(source_cache, limit_name, 0)
    assert to_json(run_trace(nodes=nodes, node="totals")) == cached_trace


def test_a_fatal_failure_ends_the_trace_with_the_error(run_trace):
    result = run_trace("id <= 2", error_handling=None)
    assert (result.error.exit_code, format_step_outcomes(result.row_traces[1])) == (3, "orders:read cleaned:failed")


@pytest.mark.parametrize(
    ("where", "node_name", "message"),
    [
        ("idd == 1", None, "idd"),
        ("id", None, "must be a bool"),
        ("", "total", "Choose from"),
        ("id ==", None, "Expected a value after `==`"),
    ],
)
def test_an_invalid_query_is_an_error(run_trace, where, node_name, message):
    with pytest.raises(RunError, match=message):
        run_trace(where, node=node_name)


def test_the_matches_of_a_lookup_row_are_only_counted_beyond_a_limit(run_trace):
    many_orders_source = source("cleaned", "sku:string", "pen " * 50)
    [row_trace] = run_trace("price == 10", (many_orders_source, PRICES_SOURCE, COMBINE_NODE, sink("joined"))).row_traces
    matched_steps = [step for step in row_trace.steps if step.outcome == "matched"]
    assert (len(matched_steps), matched_steps[-1].untraced_row_count) == (
        recorder.MAX_DERIVED_ROWS_PER_ROW,
        50 - recorder.MAX_DERIVED_ROWS_PER_ROW,
    )


def test_a_backward_trace_follows_only_the_pairs_behind_the_selected_row(run_trace):
    _, price_row_trace = run_trace(
        "id == 4",
        (
            ORDERS_SOURCE,
            PRICES_SOURCE,
            CLEANING_TRANSFORM,
            COMBINE_NODE | {"config": COMBINE_NODE["config"] | {"cxl": "emit id = cleaned.id"}},
        ),
        node="joined",
    ).row_traces
    assert [(step.shown_values, step.untraced_row_count) for step in price_row_trace.steps[1:]] == [({"id": 4}, 1)]


def generate_nodes(rng):
    """A chain of random nodes whose rows always have the int columns `k` and `n`."""

    def generate_source(name, **config):
        row_texts = (f"{rng.randrange(3)},{rng.choice('0122345x')}" for _ in range(rng.randint(3, 7)))
        return source(name, "k:int n:int", " ".join(row_texts), **config)

    nodes, input_name = [generate_source("rows"), generate_source("lookup")], "rows"
    for index in range(3):
        name, threshold = f"node{index}", rng.randrange(4)
        rule = {"name": "copy", "when": f"n > {threshold}", "synthesize": {"copy_from": "trigger"}}
        combine_config = {"where": "a.k == b.k", "cxl": "emit k = a.k emit n = a.n + 6 / b.n", "propagate_ck": "driver"}
        candidate_node_lists = [
            [transform(name, input_name, f"filter n != {threshold} emit n = 12 / n")],
            [transform(name, input_name, "distinct by n")],
            [transform(name, input_name, "emit n = n + $window.count()", analytic_window={"group_by": ["k"]})],
            [transform(name, input_name, "emit each item in [1, 2] { emit n = n + item }")],
            [node("aggregate", name, input_name, group_by=["k"], cxl="filter n != 4 emit n = sum(n)")],
            [node("reshape", name, input_name, partition_by=["k"], rules=[rule])],
            [
                node(
                    "combine",
                    name,
                    {"a": input_name, "b": "lookup"},
                    match=rng.choice(["first", "all"]),
                    on_miss="skip",
                    **combine_config,
                )
            ],
            [
                node(
                    "cull",
                    name,
                    input_name,
                    partition_by=["k"],
                    removed_to="held",
                    rules=[{"name": "r", "drop_group_when": "count(*) == 2"}],
                ),
                sink(f"{name}.held", f"held{index}"),
            ],
        ]
        nodes, input_name = nodes + rng.choice(candidate_node_lists), name
    route = node("route", "split", input_name, conditions={"large": "n > 3"}, default="small")
    return [*nodes, route, sink("split.large", "large", sort_order=["n"]), sink("split.small", "small")], input_name


@pytest.mark.parametrize("seed", range(12))
def test_traces_agree_with_a_real_run(run, tmp_path, seed):
    nodes, _ = generate_nodes(random.Random(seed))
    run_result = run(*nodes, error_handling=CONTINUE_ON_ERROR)
    result = trace_rows(load_plan(tmp_path / "pipeline.yaml"), RunLog(), TraceQuery(row_limit=100))
    trace_step_pairs = [(row_trace, step) for row_trace in result.row_traces for step in row_trace.steps]
    sink_names = run_result.files.keys() - {"dead"}
    assert {
        (step.stage_name, step.sink_row_number, "{k},{n}".format(**step.shown_values))
        for _, step in trace_step_pairs
        if step.sink_row_number
    } == {
        (name, number, line)
        for name in sink_names
        for number, line in enumerate(run_result.get_rows_text(name).split(), 1)
    }
    dead_letters = run_result.get_dead_letters("source_name", "source_row") if "dead" in run_result.files else []
    failed_row_locations = {
        (row_trace.source, str(row_trace.row_number))
        for row_trace, step in trace_step_pairs
        if step.outcome == "failed"
    }
    assert failed_row_locations >= {dead_letter for dead_letter in dead_letters if dead_letter[0] != "<merged>"}
    assert bool(failed_row_locations) == bool(dead_letters)
    for row_trace in result.row_traces:
        assert row_trace.source == "lookup" or row_trace.steps[-1].outcome in (
            "written",
            "filtered",
            "failed",
            "missed",
        )


@pytest.mark.parametrize("seed", range(12))
def test_the_required_rows_reproduce_the_selected_row(tmp_path, seed):
    nodes, last_node_name = generate_nodes(random.Random(seed))

    def get_route_output_rows(nodes):
        result = trace_rows(
            load_plan(write_pipeline(tmp_path, nodes, CONTINUE_ON_ERROR)), RunLog(), TraceQuery(row_limit=100)
        )
        steps = (step for row_trace in result.row_traces for step in row_trace.steps)
        return [step.output_row for step in steps if step.stage_name == "split"]

    all_rows = get_route_output_rows(nodes)
    selected_row = all_rows[-1] if all_rows else {"k": 9, "n": 9}
    query = TraceQuery("k == {k} and n == {n}".format(**selected_row), last_node_name, row_limit=1)
    required_rows = find_required_source_rows(load_plan(tmp_path / "pipeline.yaml"), RunLog(), query)
    for index, inline_source in enumerate(nodes[:2]):
        row_numbers = (
            values.to_python(required_rows[inline_source.name].get_column(ROW_NUMBER_COLUMN))
            if inline_source.name in required_rows
            else []
        )
        nodes[index] = inline_source._replace(
            rows_text=" ".join(inline_source.rows_text.split()[row_number - 1] for row_number in row_numbers)
        )
    assert (selected_row in get_route_output_rows(nodes)) == bool(all_rows)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no `time.tzset`.")
def test_a_trace_has_local_now_and_a_utc_start_time_as_a_run_does(run_trace, monkeypatch):
    clock_transform = transform("clock", "prices", "emit local = now\nemit universal = $pipeline.start_time")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "TEST-5")
        time.tzset()
        [row_trace] = to_json(run_trace("price == 7", nodes=(PRICES_SOURCE, clock_transform, sink("clock"))))
    time.tzset()
    emitted_values = row_trace["steps"][1]["values"]
    local_time, utc_time = (datetime.fromisoformat(emitted_values[name]) for name in ("local", "universal"))
    assert local_time - utc_time == timedelta(hours=5)
