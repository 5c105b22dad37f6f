import json
import random

import pytest

from clinker_engine.runtime.operators.joins import binary_join, intervals
from tests.support.runs import CONTINUE_ON_ERROR, combine, node, sink, source, transform

COLUMN_SPEC = "id:int k:int? x:float y:int"
ID_PAIR_CXL = "emit a = a.id emit b = b.id"
PREDICATE_BY_CONDITION = {
    "a.k == b.k": lambda a, b: a[1] == b[1] is not None,
    "a.x < b.x": lambda a, b: a[2] < b[2],
    "b.x <= a.x and a.y > b.y": lambda a, b: b[2] <= a[2] and a[3] > b[3],
    "a.x >= b.y and a.x < b.y + 1": lambda a, b: b[3] <= a[2] < b[3] + 1,
    "a.k == b.k and a.x <= b.x and (a.y + b.y) % 7 == 0": lambda a, b: (
        a[1] == b[1] is not None and a[2] <= b[2] and (a[3] + b[3]) % 7 == 0
    ),
    "a.x > b.x and b.y > 3 and a.y != 2": lambda a, b: a[2] > b[2] and b[3] > 3 and a[3] != 2,
    "a.y == b.x": lambda a, b: a[3] == b[2],
}


def make_source_from_tuples(name, rows):
    return source(
        name, COLUMN_SPEC, " ".join(",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    )


@pytest.mark.parametrize("match_mode", ["first", "all"])
@pytest.mark.parametrize("where", PREDICATE_BY_CONDITION)
def test_agrees_with_a_nested_loop(run, monkeypatch, where, match_mode):
    monkeypatch.setattr(intervals, "MAX_PAIRS_PER_CHUNK", 64)
    monkeypatch.setattr(binary_join, "MAX_BATCH_ROWS", 4)
    rng = random.Random(where)
    driver_rows, lookup_rows = (
        [
            (n, rng.choice([0, 0, 0, 1, 2, None]), rng.randrange(-20, 20) / 2, rng.randrange(-9, 9))
            for n in range(row_count)
        ]
        for row_count in (14, 40)
    )
    result = run(
        make_source_from_tuples("a", driver_rows),
        make_source_from_tuples("b", lookup_rows),
        combine("a b", where, ID_PAIR_CXL, match=match_mode),
        sink("joined"),
    )
    lookup_ids_by_driver_id = {
        a[0]: [b[0] for b in lookup_rows if PREDICATE_BY_CONDITION[where](a, b)] or [""] for a in driver_rows
    }
    assert result.get_rows_text().split() == [
        f"{a},{b}"
        for a in lookup_ids_by_driver_id
        for b in lookup_ids_by_driver_id[a][: 1 if match_mode == "first" else None]
    ]


ORDERS_SOURCE = source("a", "id:int k:string", "1,pen 2,ink 3,cap")
STOCK_SOURCE = source("b", "id:int k:string", "7,pen 0,ink 8,pen 5,ink")


def run_combine(run, *extra_input_sources, where="a.k == b.k", cxl=ID_PAIR_CXL, error_handling=None, **config):
    input_names = " ".join(input_source.name for input_source in (ORDERS_SOURCE, STOCK_SOURCE, *extra_input_sources))
    return run(
        ORDERS_SOURCE,
        STOCK_SOURCE,
        *extra_input_sources,
        combine(input_names, where, cxl, **config),
        sink("joined"),
        error_handling=error_handling,
    )


def test_on_miss_skips_or_fails_an_unmatched_row(run):
    assert run_combine(run, on_miss="skip").get_rows_text() == "1,7 2,0"
    assert run_combine(run, on_miss="error", error_handling=CONTINUE_ON_ERROR).exit_code_span_text_and_row_number == (
        3,
        "error",
        3,
    )
    assert run_combine(run, cxl="filter b.id.is_null() emit id = a.id").get_rows_text() == "3"


def test_a_key_column_can_also_be_emitted(run):
    assert run_combine(run, cxl="emit left = a.k emit right = b.k").get_rows_text() == "pen,pen ink,ink cap,"


def test_an_empty_lookup_side_is_all_misses(run):
    result = run(
        ORDERS_SOURCE, source("b", "id:int k:string", ""), combine("a b", "a.k == b.k", ID_PAIR_CXL), sink("joined")
    )
    assert result.get_rows_text() == "1, 2, 3,"


def test_misses_count_towards_max_output_rows(run):
    assert run_combine(run, match="all", max_output_rows=5).report.exit_code == 0
    assert run_combine(run, match="all", max_output_rows=4).exit_code_span_text_and_row_number == (3, "4", 3)


@pytest.mark.parametrize(
    "failing_config", [{"cxl": f"let q = 1 / b.id {ID_PAIR_CXL}"}, {"where": "a.k == b.k and a.id / b.id < 9"}]
)
def test_a_failure_under_match_all_rejects_only_its_pair(run, failing_config):
    result = run_combine(run, match="all", error_handling=CONTINUE_ON_ERROR, **failing_config)
    assert result.get_rows_text() == "1,7 1,8 2,5 3,"
    assert result.get_dead_letters("source_name", "id", "trigger") == [("a", "2", "true"), ("b", "0", "false")]


@pytest.mark.parametrize(
    ("match_mode", "expected", "failed_lookup_ids"),
    [("first", "2,2", [0, 30]), ("all", "1,1 2,2", [0, 20, 21, 30]), ("collect", "", [0, 20, 21, 30])],
)
def test_a_failing_where_is_neither_a_match_nor_a_miss(run, match_mode, expected, failed_lookup_ids):
    filler_rows = " ".join(f"{100 + index},{key},99" for key in ("pen", "ink") for index in range(20))
    lookup_source = source(
        "b", "id:int k:string d:int", f"0,pen,0 2,ink,1 {filler_rows} 1,pen,1 20,ink,0 21,ink,0 30,cap,0"
    )
    cxl = "" if match_mode == "collect" else ID_PAIR_CXL
    combine_node = combine("a b", "a.k == b.k and a.id / b.d > 0", cxl, match=match_mode, on_miss="error")
    result = run(
        ORDERS_SOURCE,
        lookup_source,
        combine_node,
        transform("t", "joined", ""),
        sink("t"),
        error_handling=CONTINUE_ON_ERROR,
    )
    dead_letter_lookup_ids = [
        int(row_id) for name, row_id in result.get_dead_letters("source_name", "id") if name == "b"
    ]
    assert (result.get_rows_text(), sorted(dead_letter_lookup_ids), len(result.get_dead_letters("id"))) == (
        expected,
        failed_lookup_ids,
        2 * len(dead_letter_lookup_ids),
    )


@pytest.mark.parametrize(
    ("match_mode", "expected", "failed_driver_ids"), [("first", "1,7", ["2"]), ("all", "1,7 2,5", ["1", "2"])]
)
def test_a_chain_reports_only_the_failures_that_match_reaches(run, match_mode, expected, failed_driver_ids):
    where = "a.k == b.k and a.id / (b.id % 8) >= 0 and b.id == c.id"
    result = run_combine(
        run,
        source("c", "id:int", "7 8 0 5"),
        where=where,
        match=match_mode,
        on_miss="skip",
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (
        result.get_rows_text(),
        [row_id for name, row_id in result.get_dead_letters("source_name", "id") if name == "a"],
    ) == (expected, failed_driver_ids)


def test_a_failing_key_of_the_lookup_side_rejects_that_row_unless_it_is_guarded(run):
    result = run_combine(run, where="a.id == 8 / b.id", error_handling=CONTINUE_ON_ERROR)
    assert (result.get_rows_text(), result.get_dead_letters("source_name", "id")) == ("1,7 2, 3,", [("b", "0")])
    assert run_combine(run, where="b.id != 0 and a.id == 8 / b.id").get_rows_text() == "1,7 2, 3,"


def test_match_and_on_miss_hold_for_a_whole_chain(run):
    shelves_source = source("c", "id:int shelf:string", "8,top 8,low")
    chain_config = {"where": "a.k == b.k and b.id == c.id", "cxl": f"{ID_PAIR_CXL} emit shelf = c.shelf"}
    assert run_combine(run, shelves_source, **chain_config).get_rows_text() == "1,8,top 2,0, 3,,"
    assert (
        run_combine(run, shelves_source, match="all", on_miss="skip", **chain_config).get_rows_text()
        == "1,8,top 1,8,low"
    )


def test_collect_lists_matches_in_their_order(run):
    json_sink = node("sink", "result", "joined", name="result", type="json", path="out/result.json")
    result = run(ORDERS_SOURCE, STOCK_SOURCE, combine("a b", "a.k == b.k", match="collect"), json_sink)
    assert [[match["id"] for match in row["b"]] for row in json.loads(result.files["result"])] == [[7, 8], [0, 5], []]


def test_a_source_may_be_joined_to_itself(run):
    combine_node = node(
        "combine", "joined", {"a": "b", "b": "b"}, where="a.id < b.id", cxl=ID_PAIR_CXL, propagate_ck="driver"
    )
    assert run(STOCK_SOURCE, combine_node, sink("joined")).get_rows_text() == "7,8 0,7 8, 5,7"


def test_a_body_writes_shared_variables_row_by_row(run):
    variable_declarations = [{"name": "x", "scope": "pipeline", "type": "int", "default": 1}]
    body_cxl = "emit id = a.id\nemit $pipeline.x = $pipeline.x * $pipeline.x + 6 / b.n\nemit x = $pipeline.x"
    result = run(
        ORDERS_SOURCE._replace(name="orders"),
        transform("a", "orders", "emit id = id", declares=variable_declarations),
        source("b", "k:string n:int", "pen,6 ink,0 cap,2"),
        combine("a b", "a.k == b.k", body_cxl),
        transform("later", "joined", "emit last = $pipeline.x"),
        sink("later"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert (result.get_rows_text(), result.get_dead_letters("id", "n")) == ("1,2,7 3,7,7", [("2", ""), ("", "0")])


@pytest.mark.parametrize(
    ("residual_conditions", "expected_failed_ids"),
    [
        ("a.id / b.divisor > 0 and b.id > 7", ["1", "7"]),
        ("9 / b.divisor > 0 and b.id > 7", ["1", "7"]),
        ("a.id / b.divisor > 0 and a.id > 1", ["1", "7"]),
        ("b.limit > 0 and a.id / b.divisor > 0", ["1", "7"]),
        ("b.limit + a.id > 0 and a.id / b.divisor > 0", ["1", "7"]),
        ("b.id > 7 and a.id / b.divisor > 0", []),
    ],
)
def test_only_an_earlier_false_condition_prevents_a_failure(run, residual_conditions, expected_failed_ids):
    result = run(
        source("a", "id:int k:string", "1,pen 2,ink"),
        source("b", "id:int k:string divisor:int limit:int?", "7,pen,0, 8,ink,1,9"),
        combine("a b", f"(a.k == b.k and {residual_conditions}) ?? false", ID_PAIR_CXL, on_miss="skip"),
        sink("joined"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "2,8"
    failed_ids = [row_id for (row_id,) in result.get_dead_letters("id")] if "dead" in result.files else []
    assert failed_ids == expected_failed_ids


def test_a_guard_after_a_fallible_condition_still_protects_a_key(run):
    where = 'a.id + b.id > 0 and b.k == "3" and a.id == b.k.to_int()'
    lookup_source = source("b", "id:int k:string", "7,pen 8,3")
    result = run(ORDERS_SOURCE, lookup_source, combine("a b", where, ID_PAIR_CXL), sink("joined"))
    assert result.get_rows_text() == "1, 2, 3,8"


def test_an_array_key_is_reported_as_a_difference(run):
    result = run_combine(run, where='a.k.split("e") == b.k.split("e")')
    assert result.get_rows_text() == "1,7 2,0 3,"
    assert "container-equality" in [diagnostic.payload.id for diagnostic in result.report.diagnostics]


@pytest.mark.parametrize(
    ("condition", "expected"), [("b.id > $source.row * 2", "1,7 2,5 3,"), ("$source.row == 2", "1, 2,0 3,")]
)
def test_source_metadata_in_where_is_that_of_the_driver_row(run, condition, expected):
    assert run_combine(run, where=f"a.k == b.k and {condition}").get_rows_text() == expected
