"""Routes, merges, and where a node must wait."""

import tempfile

import pytest
import yaml

from clinker_engine.runtime import runner
from tests.support import runs
from tests.support.runs import CONTINUE_ON_ERROR, node, sink, source, transform

NUMBERS_SOURCE = source("numbers", "n:int", " ".join(map(str, range(40))))


def make_route(mode, **conditions):
    return node("route", "split", "numbers", mode=mode, conditions=conditions, default="rest")


def test_exclusive_route_stops_at_the_first_true_condition(run):
    route = make_route("exclusive", low="n < 2", whole="36 / n == 12")
    result = run(NUMBERS_SOURCE, route, sink("split.low", "low"), sink("split.whole", "whole"))
    assert (result.get_rows_text("low"), result.get_rows_text("whole")) == ("0 1", "3")
    assert result.report.metrics[1].unconsumed_row_count == 37


def test_a_failing_inclusive_condition_keeps_the_row_from_every_branch(run):
    route = make_route("inclusive", low="n < 4", whole="36 / n == 12")
    result = run(
        NUMBERS_SOURCE, route, sink("split.low", "low"), sink("split.whole", "whole"), error_handling=CONTINUE_ON_ERROR
    )
    assert (result.get_rows_text("low"), result.get_rows_text("whole")) == ("1 2 3", "3")
    assert result.get_dead_letters("stage", "n") == [("route_eval", "0")]


def test_a_concat_merge_of_two_route_branches_keeps_its_input_order(run):
    merge = node("merge", "all", ["split.rest", "split.even"])
    result = run(NUMBERS_SOURCE, make_route("exclusive", even="n % 2 == 0"), merge, sink("all"))
    assert result.get_rows_text().split() == [*map(str, range(1, 40, 2)), *map(str, range(0, 40, 2))]


def test_interleave_passes_every_row(run):
    result = run(NUMBERS_SOURCE, node("merge", "all", ["numbers", "numbers"], mode="interleave"), sink("all"))
    assert sorted(map(int, result.get_rows_text().split())) == sorted([*range(40)] * 2)


def test_a_reader_sees_the_final_value_of_a_shared_variable(run):
    declares = [{"name": "total", "scope": "pipeline", "type": "int", "default": 0}]
    variable_writer = transform("adding", "numbers", "emit $pipeline.total = $pipeline.total + n", declares=declares)
    result = run(
        NUMBERS_SOURCE, variable_writer, transform("reading", "adding", "emit n = $pipeline.total"), sink("reading")
    )
    assert result.get_rows_text().split() == ["780"] * 40


def test_the_init_phase_may_share_its_source(run):
    declares = [{"name": "last", "scope": "pipeline", "type": "int"}]
    variable_writer = transform("setting", "numbers", "emit $pipeline.last = n", declares=declares, phase="init")
    result = run(
        NUMBERS_SOURCE, transform("reading", "numbers", "filter n == $pipeline.last"), sink("reading"), variable_writer
    )
    assert result.get_rows_text() == "39"


def test_a_long_chain_needs_no_recursion(run):
    chain = [node("merge", f"n{index + 1}", [f"n{index}"]) for index in range(1100)]
    assert run(source("n0", "n:int", "7"), *chain, sink("n1100")).get_rows_text() == "7"


def test_node_metrics_add_up(run):
    result = run(
        NUMBERS_SOURCE,
        transform("some", "numbers", "filter 30 / n > 2"),
        sink("some"),
        error_handling=CONTINUE_ON_ERROR,
    )
    counts = [
        (metrics.input_count, metrics.output_counts.total(), metrics.filtered_count, metrics.failed_count)
        for metrics in result.report.metrics[:2]
    ]
    assert counts == [(40, 40, 0, 0), (40, 10, 29, 1)]
    assert [output.row_count for output in result.report.outputs] == [10]


def test_a_sorted_sink_is_stable_and_keeps_extreme_years(run):
    rows = [(f"{year}-01-01T00:00:00", n) for n, year in enumerate([9999, 1500, 2026] * 30)]
    events_source = source("events", "at:date_time n:int", " ".join(f"{timestamp},{n}" for timestamp, n in rows))
    result = run(events_source, sink("events", sort_order=[{"field": "at"}]))
    assert result.get_rows_text().split() == [f"{timestamp},{n}" for timestamp, n in sorted(rows)]


@pytest.mark.parametrize("name", ["*", "^.*$", "group", "0"])
def test_a_column_may_have_any_name(run, name):
    rows_source = source("rows", f"{name}:int n:int", " ".join(f"{n % 2},{n}" for n in range(40)))
    cull = node(
        "cull",
        "kept",
        "rows",
        partition_by=[name],
        removed_to="gone",
        rules=[{"name": "r", "drop_group_when": "count(*) > 99"}],
    )
    aggregate_node = node("aggregate", "sums", "kept", group_by=[name], cxl="emit n = sum(n)")
    assert (
        run(
            rows_source, cull, aggregate_node, sink("sums", sort_order=[{"field": name, "order": "desc"}])
        ).get_rows_text()
        == "1,400 0,380"
    )


def test_a_failed_spill_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "MIN_MEMORY_LIMIT", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    result = runs.run_pipeline(
        tmp_path, NUMBERS_SOURCE, sink("numbers", sort_order=[{"field": "n"}]), memory={"limit": "100"}
    )
    assert (result.report.exit_code, result.files) == (4, {})
    assert "TMPDIR" in result.report.error.message


def test_a_record_variable_that_is_set_to_null_does_not_fall_back_to_its_default(run):
    declares = [{"name": "x", "scope": "record", "type": "int", "default": 9}]
    result = run(
        source("rows", "id:int n:int?", "1,5 2,"),
        transform("write", "rows", "emit $record.x = n", declares=declares),
        transform("read", "write", "emit x = $record.x"),
        sink("read"),
    )
    assert result.get_rows_text() == "1,5,5 2,,"


IDENTITY_TRANSFORM = transform("work", "rows", "emit n = n")
WINDOWED_TRANSFORM = transform("work", "rows", "emit n = $window.row_number()", analytic_window={"group_by": []})


@pytest.mark.parametrize(
    "nodes",
    [
        [IDENTITY_TRANSFORM, sink("work")],
        [IDENTITY_TRANSFORM, transform("more", "work", "emit n = n"), sink("more")],
        [IDENTITY_TRANSFORM, sink("work"), sink("work", "copy")],
        [IDENTITY_TRANSFORM, sink("work"), sink("rows", "copy")],
        [WINDOWED_TRANSFORM, sink("work")],
    ],
)
def test_a_late_undeclared_key_widens_the_header(run, tmp_path, nodes):
    (tmp_path / "rows.json").write_text('{"n":1}\n{"n":2,"late":3}')
    result = run(source("rows", "n:int", "", type="json", path="rows.json"), *nodes)
    assert result.files["result"] == "n,late\n1,\n2,3\n"


def declare_total(scope, default):
    return [{"name": "total", "scope": scope, "type": "int", "default": default}]


def write_composition(directory, *nodes):
    ports = {"inputs": {"rows": {"schema": [{"name": "n", "type": "int"}]}}, "outputs": {"out": nodes[-1]["name"]}}
    (directory / "step.comp.yaml").write_text(yaml.safe_dump({"_compose": {"name": "step", **ports}, "nodes": nodes}))


def call_composition(name, input_name):
    return {"type": "composition", "name": name, "use": "step.comp.yaml", "inputs": {"rows": input_name}}


@pytest.mark.parametrize(("scope", "expected"), [("pipeline", "16 16"), ("source", "16 16"), ("record", "21 22")])
def test_each_call_has_its_own_variables(run, tmp_path, scope, expected):
    add_to_total = f"emit ${scope}.total = ${scope}.total + {'n' if scope == 'record' else 3}"
    write_composition(
        tmp_path,
        transform("add", "rows", add_to_total, declares=declare_total(scope, 10)),
        transform("read", "add", f"emit n = ${scope}.total"),
    )
    calls = call_composition("first", "numbers"), call_composition("second", "first")
    assert run(source("numbers", "n:int", "1 2"), *calls, sink("second")).get_rows_text() == expected


@pytest.mark.parametrize(("body_cxl", "expected"), [("emit n = n", "7"), ("emit $pipeline.total = 9", "9")])
def test_a_variable_that_a_body_redeclares_is_the_callers(run, tmp_path, body_cxl, expected):
    write_composition(tmp_path, transform("inner", "rows", body_cxl, declares=declare_total("pipeline", 5)))
    result = run(
        source("numbers", "n:int", "1"),
        transform("declare", "numbers", "emit n = n", declares=declare_total("pipeline", 7)),
        call_composition("call", "declare"),
        transform("read", "call", "emit n = $pipeline.total"),
        sink("read"),
    )
    assert result.get_rows_text() == expected
