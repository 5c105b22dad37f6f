import random

import pytest

from tests.support.runs import CONTINUE_ON_ERROR, node, sink, source, transform


def make_aggregate_and_sink(input_name, cxl, *split_at_schema_changes, **config):
    return node("aggregate", "sums", input_name, group_by=list(split_at_schema_changes), cxl=cxl, **config), sink(
        "sums"
    )


def make_event_source(name, rows_text):
    """Each row is `key,minute`, and gets its number as `n`."""
    row_cells = (row.split(",") for row in rows_text.split())
    text = " ".join(f"{key},2026-03-01T10:{int(minute):02}:00,{n}" for n, (key, minute) in enumerate(row_cells, 1))
    return source(name, "k:string at:date_time n:int", text, watermark={"column": "at"})


@pytest.mark.parametrize("key_count", [2, 50])
def test_groups_come_in_ascending_key_order(run, key_count):
    rng, numbers_by_key = random.Random(key_count), {}
    rows = [(rng.choice([0, rng.randrange(key_count)]), n) for n in range(120)]
    for key, n in rows:
        numbers_by_key.setdefault(key, []).append(n)
    rows_source = source("rows", "k:int n:int", " ".join(f"{key},{n}" for key, n in rows))
    result = run(rows_source, *make_aggregate_and_sink("rows", "emit total = sum(n) emit all = collect(n)", "k"))
    assert result.get_rows_text().split() == [
        f"{key},{sum(numbers)},{';'.join(map(str, numbers))}" for key, numbers in sorted(numbers_by_key.items())
    ]


def test_int_keys_that_are_equal_as_floats_are_distinct_groups(run):
    keys = [2**62 + n % 3 for n in range(30)]
    result = run(
        source("rows", "k:int", " ".join(map(str, keys))), *make_aggregate_and_sink("rows", "emit n = count(*)", "k")
    )
    assert result.get_rows_text().split() == [f"{key},10" for key in keys[:3]]


def test_a_key_is_normalized(run):
    rows_source = source("rows", "d:decimal x:float", "100.00,-0.0 100,0 1.50,1 0.0,1")
    assert (
        run(rows_source, *make_aggregate_and_sink("rows", "emit n = count(*)", "d", "x")).get_rows_text()
        == "0,1,1 1.5,1,1 100,0,2"
    )


def test_null_keys_come_first_and_an_emit_does_not_change_the_order(run):
    rows_source = source("rows", "k:int? n:int", "10,1 ,2 9,3")
    assert run(rows_source, *make_aggregate_and_sink("rows", "emit k = sum(n)", "k")).get_rows_text() == "2 3 1"


@pytest.mark.parametrize(("strategy", "expected"), [("auto", "3,2 1,1"), ("hash", "1,1 3,2")])
def test_groups_keep_a_declared_sort_order_unless_hashed(run, strategy, expected):
    rows_source = source("rows", "k:int", "3 3 1", sort_order=[{"field": "k", "order": "desc"}])
    assert (
        run(rows_source, *make_aggregate_and_sink("rows", "emit n = count(*)", "k", strategy=strategy)).get_rows_text()
        == expected
    )


def test_no_rows_give_one_row_only_without_keys(run):
    empty_source, cxl = source("rows", "k:int", ""), "emit n = count(*) emit top = max(k)"
    assert run(empty_source, *make_aggregate_and_sink("rows", cxl)).get_rows_text() == "0,"
    assert run(empty_source, *make_aggregate_and_sink("rows", cxl, "k")).files["result"] == "k,n,top\n"


def test_a_failed_row_is_not_aggregated_and_an_overflow_fails_one_group(run):
    rows_source = source("rows", "k:string n:int d:int", f"a,4,2 b,{2**63 - 1},1 a,5,0 b,1,1")
    result = run(
        rows_source,
        *make_aggregate_and_sink("rows", "emit rows = count(*) emit total = sum(n / d)", "k"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "a,1,2"
    assert result.get_dead_letters("source_row", "error_category", "k") == [
        ("3", "aggregate_finalize", "a"),
        ("2", "aggregate_finalize", "b"),
    ]


def test_a_group_has_a_source_only_if_all_its_rows_share_one(run):
    sources_and_merge = [
        source("one", "k:int n:int", "1,0 2,0"),
        source("two", "k:int n:int", "2,0"),
        node("merge", "all", ["one", "two"]),
    ]
    result = run(
        *sources_and_merge,
        *make_aggregate_and_sink("all", "emit q = 1 / sum(n)", "k"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert sorted(result.get_dead_letters("k", "source_name", "source_file")) == [
        ("1", "one", "one.csv"),
        ("2", "<merged>", "<merged>"),
    ]


@pytest.mark.parametrize(
    ("window", "rows_text", "expected", "late_row_number"),
    [
        ({"tumbling": {"size": "10m"}}, "b,1 a,9 a,10 b,9 b,19", "a,2 b,1 a,3 b,5", "4"),
        ({"hopping": {"size": "10m", "slide": "5m"}}, "a,7 a,11 a,8 a,1", "a,1 a,1;2;3 a,2", "4"),
        ({"hopping": {"size": "2m", "slide": "5m"}}, "a,1 a,3 a,5 a,4 a,0", "a,1 a,3", "5"),
        ({"hopping": {"size": "2m", "slide": "5m"}}, "a,4 a,1 a,5 a,0", "a,2 a,3", "4"),
        ({"session": {"gap": "5m"}}, "a,10 a,14 a,18 a,6 a,2 b,3", "a,1;2;3;4;5", "6"),
        ({"session": {"gap": "5m"}}, "a,0 a,4 a,8 b,12 a,1 b,13 a,2", "a,1;2;3;5 b,4;6", "7"),
        ({"session": {"gap": "5m"}}, "a,0 b,1 a,5 a,13 b,8 a,9 b,14", "a,1;3;4;6 b,2 b,7", "5"),
    ],
)
def test_time_windows_group_rows_and_reject_late_ones(run, window, rows_text, expected, late_row_number):
    result = run(
        make_event_source("rows", rows_text),
        *make_aggregate_and_sink("rows", "emit all = collect(n)", "k", time_window=window),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_dead_letters("n", "stage")) == (
        expected,
        [(late_row_number, "time_window:sums")],
    )


def test_lateness_is_allowed_and_never_stops_a_run(run):
    aggregate_nodes = make_aggregate_and_sink(
        "rows", "emit n = count(*)", time_window={"tumbling": {"size": "10m"}}, allowed_lateness="5m"
    )
    result = run(make_event_source("rows", "a,1 a,14 a,2 a,15 a,3"), *aggregate_nodes)
    assert (result.get_rows_text(), result.report.exit_code) == ("2 2", 2)


def test_the_slowest_source_holds_windows_open(run):
    sources_and_merge = [
        make_event_source("one", "a,1 a,30 a,2"),
        make_event_source("two", "a,3 a,15 a,4"),
        node("merge", "all", ["one", "two"]),
    ]
    result = run(
        *sources_and_merge,
        *make_aggregate_and_sink("all", "emit n = count(*)", time_window={"tumbling": {"size": "10m"}}),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_dead_letters("source_name", "n")) == ("3 1 1", [("two", "3")])


def test_metadata_may_be_a_key(run):
    sources_and_merge = [
        source("one", "k:int", "1 2"),
        source("two", "k:int", "3"),
        node("merge", "all", ["one", "two"]),
    ]
    assert (
        run(*sources_and_merge, *make_aggregate_and_sink("all", "emit total = sum(k)", "$source.name")).get_rows_text()
        == "3 3"
    )


def test_groups_that_omit_the_correlation_key_are_numbered_as_first_seen(run):
    rows_source = source("rows", "id:int k:string", "1,b 2,a 3,b", correlation_key="id")
    window = {"group_by": [], "sort_by": [{"field": "$ck.aggregate.sums", "order": "desc"}]}
    ranking_transform = transform("ranked", "sums", "emit rank = $window.rank()", analytic_window=window)
    result = run(
        rows_source,
        make_aggregate_and_sink("rows", "emit n = count(*)", "k")[0],
        ranking_transform,
        sink("ranked", include_correlation_keys=True),
    )
    assert result.files["result"].split() == ["k,n,$ck.aggregate.sums,rank", "b,2,0,2", "a,1,1,1"]


@pytest.mark.parametrize(
    ("cxl", "expected"),
    [
        ("emit a = sum(6 / n) emit b = count(*)", []),
        ("emit b = count(*) emit a = sum(6 / n)", ["failures-in-aggregates"]),
        ("emit a = weighted_avg(n, n - 1)", ["failures-in-aggregates"]),
        ("emit a = 1 / min(n)", ["aggregate-arithmetic"]),
        ("emit a = max(missing) > 0", ["aggregate-arithmetic"]),
        ("emit a = if max(missing) > 0 then 1 else 2", []),
    ],
)
def test_a_run_reports_the_differences_that_its_data_shows(run, cxl, expected):
    result = run(
        source("rows", "n:int missing:int?", "2, 0,"),
        *make_aggregate_and_sink("rows", cxl),
        error_handling=CONTINUE_ON_ERROR,
    )
    difference_ids = [diagnostic.payload.id for diagnostic in result.report.diagnostics]
    assert [difference_id for difference_id in difference_ids if "aggregate" in difference_id] == expected


def test_a_group_has_the_lowest_source_row_number_of_its_rows(run):
    rules = [{"name": "none", "when": "false", "mutate": {"set": {"v": "0"}}}]
    order = [{"field": "v", "order": "desc"}]
    result = run(
        source("rows", "k:string v:int", "a,1 b,2 a,3 b,4"),
        node("reshape", "reversed", "rows", partition_by=["k"], order_by=order, rules=rules),
        node("aggregate", "totals", "reversed", group_by=["k"], cxl="emit total = sum(v)"),
        node("transform", "numbered", "totals", cxl="emit row = $source.row"),
        sink("numbered"),
    )
    assert result.get_rows_text() == "a,4,1 b,6,2"


def test_a_metadata_key_is_null_in_the_rows_of_a_merged_input_that_lacks_it(run):
    result = run(
        source("keyed", "k:int", "1 1", correlation_key="k"),
        source("plain", "k:int", "1 2 3"),
        node("merge", "all", ["keyed", "plain"]),
        node("aggregate", "sums", "all", group_by=["$ck.k"], cxl="emit n = count(*)"),
        sink("sums"),
    )
    assert result.get_rows_text() == "2 3"


@pytest.mark.parametrize("key_count", [1, 2, 7, 150])
@pytest.mark.parametrize(("key_type", "first_key"), [("int", 9 * 10**18), ("decimal", 10**24)])
def test_a_window_separates_keys_that_round_to_the_same_float(run, key_count, key_type, first_key):
    row_count = 300
    keys = [first_key + -index % key_count for index in range(row_count)]
    cxl = "emit size = $window.count()\nemit number = $window.row_number()"
    result = run(
        source("rows", f"k:{key_type}", " ".join(map(str, keys))),
        transform("numbered", "rows", cxl, analytic_window={"group_by": ["k"]}),
        sink("numbered"),
    )
    assert result.get_rows_text().split() == [
        f"{key},{keys.count(key)},{index // key_count + 1}" for index, key in enumerate(keys)
    ]


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ({"tumbling": {"size": "5m"}}, "0, 1,4 0,"),
        ({"hopping": {"size": "10m", "slide": "5m"}}, "0, 0, 1,4 1,4 0, 0,"),
        ({"session": {"gap": "2m"}}, "0, 1,4 0,"),
    ],
)
def test_without_keys_a_window_whose_rows_are_filtered_out_has_a_row(run, window, expected):
    amounts_and_minutes = [(0, 30), (0, 40), (4, 41), (0, 50), (9, 10)]
    rows_text = " ".join(f"{amount},2024-01-01T00:{minute}:00" for amount, minute in amounts_and_minutes)
    cxl = "filter amount > 0 emit row_count = count(*) emit total = sum(amount)"
    result = run(
        source("events", "amount:int time:date_time", rows_text, watermark={"column": "time"}),
        node("aggregate", "totals", "events", group_by=[], cxl=cxl, time_window=window),
        sink("totals"),
    )
    assert result.get_rows_text() == expected


def test_a_failure_in_a_time_window_is_reported_as_a_difference(run):
    rows_text = "0,2024-01-01T00:00:00 1,2024-01-01T00:10:00"
    window = {"hopping": {"size": "10m", "slide": "5m"}}
    result = run(
        source("events", "amount:int time:date_time", rows_text, watermark={"column": "time"}),
        node("aggregate", "totals", "events", group_by=[], cxl="emit total = sum(4 / amount)", time_window=window),
        sink("totals"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "4 4"
    assert "failures-in-aggregates" in [diagnostic.payload.id for diagnostic in result.report.diagnostics]
