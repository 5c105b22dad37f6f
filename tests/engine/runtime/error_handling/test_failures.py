"""Strategies, dead letters, limits and rows that fail together."""

import random
import uuid

import pytest

from clinker_engine.analysis.analyze import analyze
from clinker_engine.base.workspace import Workspace
from tests.support.runs import CONTINUE_ON_ERROR, combine, node, sink, source, transform, write_pipeline

PRICE_TRANSFORM = transform("price", "lines", "emit each_one = 12 / qty")


def create_order_lines_source(rows, **config):
    return source("lines", "ref:string qty:int", rows, **config)


def build_error_handling(**dlq_options):
    return CONTINUE_ON_ERROR | {"dlq": CONTINUE_ON_ERROR["dlq"] | dlq_options}


def test_fatal_failures_set_the_exit_code(run):
    assert run(
        create_order_lines_source("a,1 b,0 c,0"), PRICE_TRANSFORM, sink("price")
    ).exit_code_span_text_and_row_number == (3, "12 / qty", 2)
    assert run(create_order_lines_source("a,0 b,x"), PRICE_TRANSFORM, sink("price")).exit_code_and_row_number == (3, 1)
    assert run(create_order_lines_source("a,1 b,x"), PRICE_TRANSFORM, sink("price")).exit_code_and_row_number == (4, 2)
    assert run(
        create_order_lines_source("a,1 b,x"), PRICE_TRANSFORM, sink("price"), error_handling={"strategy": "continue"}
    ).exit_code_and_row_number == (
        4,
        2,
    )


def test_the_header_has_the_columns_of_every_stage_that_can_fail(run):
    share_transform = transform("share", "price", "emit part = 1 / (each_one - 4)")
    result = run(
        create_order_lines_source("a,1 b,0 c,3 d,x"),
        PRICE_TRANSFORM,
        share_transform,
        sink("share"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.files["dead"].splitlines()[0].endswith("_cxl_dlq_trigger,ref,qty,_cxl_dlq_source_record,each_one")
    assert sorted(
        result.get_dead_letters("source_file", "source_row", "stage", "triggering_field", "triggering_value")
    ) == [
        ("lines.csv", "2", "transform:price", "each_one", ""),
        ("lines.csv", "3", "transform:share", "part", ""),
        ("lines.csv", "4", "source", "qty", "x"),
    ]
    dead_letter_ids = {uuid.UUID(text) for (text,) in result.get_dead_letters("id")}
    assert [identifier.version for identifier in dead_letter_ids] == [7, 7, 7]


def test_reasons_and_rows_can_be_left_out(run):
    result = run(
        create_order_lines_source("b,0"),
        PRICE_TRANSFORM,
        sink("price"),
        error_handling=build_error_handling(include_reason=False, include_source_row=False),
    )
    assert result.get_dead_letters("error_category", "ref", "source_row") == [(None, None, "1")]


def test_a_source_may_have_its_own_dead_letter_file(run):
    nodes = [
        create_order_lines_source("a,x"),
        source("more", "ref:string qty:int", "b,y"),
        node("merge", "all", ["lines", "more"]),
    ]
    result = run(
        *nodes, sink("all"), error_handling=build_error_handling(per_source={"more": {"path": "out/more.csv"}})
    )
    assert (result.get_dead_letters("ref"), result.get_dead_letters("ref", name="more")) == ([("a",)], [("b",)])


@pytest.mark.parametrize(
    ("quantities", "error_handling", "expected_stop_row_number"),
    [
        ("1 0 1 1", build_error_handling(max_rate=0.5, min_records=2), 2),
        ("0 1 1 1", build_error_handling(max_rate=0.5, min_records=2), None),
        ("1 1 0 1 1 1 1 1 x", build_error_handling(max_rate=0.4, min_records=1), None),
        ("0 0 0", build_error_handling(max_rate=0.1), None),
        ("1 " * 30 + "0 " * 20, build_error_handling(per_source={"lines": {"max_rate": 0.25, "min_records": 1}}), 40),
        ("1 x 0 0", CONTINUE_ON_ERROR | {"type_error_threshold": 0.5}, None),
        ("1 x x 1", CONTINUE_ON_ERROR | {"type_error_threshold": 0.5}, 3),
    ],
)
def test_error_rate_limits_apply_to_the_rows_read_so_far(run, quantities, error_handling, expected_stop_row_number):
    result = run(
        create_order_lines_source(" ".join(f"r,{qty}" for qty in quantities.split())),
        PRICE_TRANSFORM,
        sink("price"),
        error_handling=error_handling,
    )
    assert (
        result.exit_code_and_row_number == (3, expected_stop_row_number)
        if expected_stop_row_number
        else result.report.exit_code == 2
    )


def test_a_correlation_group_fails_together_and_each_row_is_dead_lettered_once(run):
    lines_source = create_order_lines_source("a,1 b,2 ,0 ,3 b,0 a,4 b,6", correlation_key="ref")
    result = run(lines_source, PRICE_TRANSFORM, sink("price"), sink("lines", "copy"), error_handling=CONTINUE_ON_ERROR)
    assert (result.get_rows_text(), result.get_rows_text("copy")) == ("a,1,12 ,3,4 a,4,3", "a,1 ,3 a,4")
    assert sorted(result.get_dead_letters("source_row", "trigger")) == [
        ("2", "false"),
        ("3", "true"),
        ("5", "true"),
        ("7", "false"),
    ]


def test_a_bad_cell_rejects_its_group_by_the_typed_key(run):
    lines_source = source("lines", "ref:int qty:int", "7,1 007,x 8,2", correlation_key="ref")
    assert run(lines_source, sink("lines"), error_handling=CONTINUE_ON_ERROR).get_rows_text() == "8,2"


def test_a_group_that_is_too_large_is_rejected(run):
    lines_source = create_order_lines_source("a,1 b,1 a,2 b,2 a,3", correlation_key="ref")
    result = run(
        lines_source, sink("lines"), sink("lines", "copy"), error_handling=CONTINUE_ON_ERROR | {"max_group_buffer": 4}
    )
    assert result.get_rows_text() == result.get_rows_text("copy") == "b,1 b,2"
    assert sorted(result.get_dead_letters("qty", "error_category")) == [
        ("1", "group_size_exceeded"),
        ("2", "correlated"),
        ("3", "correlated"),
    ]


@pytest.mark.parametrize(("propagate_ck", "expected_rows_text"), [("driver", "b,1,12"), ("all", "a,2,6 b,1,12")])
def test_joined_rows_fail_together_only_if_they_agree_in_every_key(run, propagate_ck, expected_rows_text):
    shops_source = source("shops", "qty:int town:string", "0,ely 1,ely 2,rye", correlation_key="town")
    cxl = "emit ref = lines.ref\nemit qty = lines.qty"
    combine_node = combine("lines shops", "lines.qty == shops.qty", cxl, propagate_ck=propagate_ck)
    nodes = (
        create_order_lines_source("a,0 a,1 a,2 b,1", correlation_key="ref"),
        shops_source,
        combine_node,
        PRICE_TRANSFORM | {"input": "joined"},
        sink("price"),
    )
    assert run(*nodes, error_handling=CONTINUE_ON_ERROR).get_rows_text() == expected_rows_text


def get_trigger_rows_keyed_by_source_row(result):
    """For each dead letter's source row, the source row of its trigger."""
    source_row_by_id = dict(result.get_dead_letters("id", "source_row"))
    return {
        int(source_row): int(source_row_by_id[trigger_id])
        for source_row, trigger_id in result.get_dead_letters("source_row", "trigger_id")
    }


def test_a_collateral_row_names_the_first_trigger_of_its_group(run):
    result = run(
        create_order_lines_source("a,1 b,0 a,0 a,0 b,1 c,1", correlation_key="ref"),
        PRICE_TRANSFORM,
        sink("price"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert get_trigger_rows_keyed_by_source_row(result) == {1: 3, 2: 2, 3: 3, 4: 4, 5: 2}


def test_a_rejected_document_has_one_trigger(run):
    result = run(
        create_order_lines_source("a,1 b,0 c,0 d,x", dlq_granularity="document"),
        PRICE_TRANSFORM,
        sink("price"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert get_trigger_rows_keyed_by_source_row(result) == {1: 2, 2: 2, 3: 2, 4: 2}


def test_an_invalid_cell_is_the_trigger_of_its_document_if_the_source_has_two_consumers(run):
    lines_source = create_order_lines_source("a,1 b,0 d,x", dlq_granularity="document")
    assert get_trigger_rows_keyed_by_source_row(
        run(lines_source, PRICE_TRANSFORM, sink("price"), sink("lines", "copy"), error_handling=CONTINUE_ON_ERROR)
    ) == {
        1: 3,
        2: 3,
        3: 3,
    }


def test_a_rejected_record_has_its_declared_columns_by_their_names(run):
    schema = [{"name": "quantity", "source_name": "qty", "type": "int"}]
    result = run(create_order_lines_source("a,x", schema=schema), sink("lines"), error_handling=CONTINUE_ON_ERROR)
    assert result.files["dead"].splitlines()[0].endswith("trigger,quantity,_cxl_dlq_source_record")
    assert result.get_dead_letters("quantity") == [("x",)]


@pytest.mark.parametrize(("key_type", "keys"), [("decimal", ("1.0", "1.00", "10")), ("float", ("0.0", "-0.0", "10"))])
def test_equal_numbers_are_one_correlation_key(run, key_type, keys):
    lines_source = source("lines", f"ref:{key_type} qty:int", "{},0 {},1 {},1".format(*keys), correlation_key="ref")
    assert (
        run(lines_source, PRICE_TRANSFORM, sink("price"), error_handling=CONTINUE_ON_ERROR).get_rows_text() == "10,1,12"
    )


@pytest.mark.parametrize(
    ("rows", "sink_config", "is_reported"),
    [("a,1 b,1 b,2", {}, False), ("b,1 " * 40 + "a,1", {}, True), ("b,1 a,1", {"sort_order": ["qty"]}, False)],
)
def test_unsorted_correlation_keys_are_reported_if_a_sink_shows_their_order(run, rows, sink_config, is_reported):
    report = run(create_order_lines_source(rows, correlation_key="ref"), sink("lines", **sink_config)).report
    assert ("correlation_key" in [diagnostic.span.text for diagnostic in report.diagnostics]) == is_reported


def test_a_failed_aggregate_row_goes_to_the_default_dead_letter_file(run):
    aggregate_node = node("aggregate", "totals", "lines", group_by=["ref"], cxl="emit qty = sum(qty)")
    error_handling = build_error_handling(per_source={"lines": {"path": "out/own.csv"}})
    result = run(
        create_order_lines_source("a,0 b,x"),
        aggregate_node,
        PRICE_TRANSFORM | {"input": "totals"},
        sink("price"),
        error_handling=error_handling,
    )
    assert (result.get_dead_letters("ref"), result.get_dead_letters("ref", name="own")) == ([("a",)], [("b",)])


def test_failures_count_toward_the_group_limit_and_remain_triggers(run):
    lines_source = create_order_lines_source("a,0 a,1 a,2 b,0 b,0 b,0", correlation_key="ref")
    result = run(
        lines_source, PRICE_TRANSFORM, sink("price"), error_handling=CONTINUE_ON_ERROR | {"max_group_buffer": 2}
    )
    assert get_trigger_rows_keyed_by_source_row(result) == {1: 1, 2: 2, 3: 2, 4: 4, 5: 5, 6: 6}
    assert result.get_dead_letters("source_row", "error_category").count(("2", "group_size_exceeded")) == 1


def test_a_document_fails_as_a_whole(run, tmp_path):
    (tmp_path / "more.csv").write_text("ref,qty\nc,3\n")
    lines_source = create_order_lines_source(
        "a,1 b,0 d,x", path=None, paths=["lines.csv", "more.csv"], dlq_granularity="document"
    )
    result = run(lines_source, PRICE_TRANSFORM, sink("price"), error_handling=CONTINUE_ON_ERROR)
    assert result.get_rows_text() == "c,3,4"
    assert result.get_dead_letters("ref", "error_category") == [
        ("b", "type_coercion_failure"),
        *((ref, "document_rejected") for ref in "da"),
    ]


@pytest.mark.parametrize(
    ("nodes", "expected_span_text"),
    [
        ([transform("late", "lines", "emit n = $pipeline.ok_count"), sink("late")], "$pipeline.ok_count"),
    ],
)
def test_unsupported_features_are_rejected_before_any_row_is_read(run, nodes, expected_span_text):
    assert run(
        create_order_lines_source("a,1,extra", correlation_key="ref"), *nodes, error_handling=CONTINUE_ON_ERROR
    ).exit_code_span_text_and_row_number == (
        1,
        expected_span_text,
        None,
    )


@pytest.mark.parametrize("lines_source_rows", ["a,1 b,0 b,2", "a,1 b,0"])
def test_a_failed_lookup_row_rejects_the_joined_rows_with_its_correlation_key(run, lines_source_rows):
    orders_source = source("orders", "ref:string", "a b", correlation_key="ref")
    combine_node = combine("orders price", "orders.ref == price.ref", "emit ref = orders.ref", match="all")
    result = run(
        orders_source,
        create_order_lines_source(lines_source_rows, correlation_key="ref"),
        PRICE_TRANSFORM,
        combine_node,
        sink("joined"),
        error_handling=CONTINUE_ON_ERROR,
    )
    assert result.get_rows_text() == "a"
    assert result.get_dead_letters("source_name", "error_category") == [
        ("lines", "type_coercion_failure"),
        ("orders", "correlated"),
    ]


@pytest.mark.parametrize(("threshold", "expected_exit_code"), [(0.25, 2), (0.2, 3)])
def test_a_sorted_source_counts_its_failures_against_all_of_its_rows(run, threshold, expected_exit_code):
    lines_source = create_order_lines_source("a,x b,1 c,1 d,1", sort_order=["ref"])
    result = run(lines_source, sink("lines"), error_handling=CONTINUE_ON_ERROR | {"type_error_threshold": threshold})
    assert result.report.exit_code == expected_exit_code


def test_e368_rejects_a_type_error_threshold_above_one(tmp_path):
    path = write_pipeline(
        tmp_path, [create_order_lines_source("a,1"), sink("lines")], CONTINUE_ON_ERROR | {"type_error_threshold": 1.5}
    )
    assert [(diagnostic.rule.code, diagnostic.span.text) for diagnostic in analyze(Workspace(), path).diagnostics] == [
        ("E368", "1.5")
    ]


@pytest.mark.parametrize("source_config", [{}, {"correlation_key": "ref"}, {"dlq_granularity": "document"}])
def test_the_summary_accounts_for_every_source_row(run, source_config):
    rng = random.Random(0)
    rows = " ".join(f"{rng.choice('abcdefghijk')},{rng.choice([*range(30), 'x'])}" for _ in range(90))
    route = node("route", "split", "price", conditions={"one": "1 / (qty - 2) > 0", "two": "qty > 20"}, default="rest")
    price_transform = transform("price", "lines", "filter qty != 7\nemit each_one = 12 / qty")
    nodes = (
        create_order_lines_source(rows, **source_config),
        price_transform,
        route,
        sink("split.one"),
        sink("split.rest", "rest"),
    )
    report = run(*nodes, error_handling=CONTINUE_ON_ERROR).report
    written_count = sum(output.row_count for output in report.outputs)
    discarded_count = sum(metrics.filtered_count + metrics.unconsumed_row_count for metrics in report.metrics)
    assert written_count + discarded_count + report.dead_letter_count == 90
    assert sum(metrics.failed_count for metrics in report.metrics) == report.dead_letter_count


@pytest.mark.parametrize(
    ("key_column", "key_text"),
    [
        ({"name": "ref", "type": "string", "trim": True}, "a "),
        ({"name": "ref", "type": "int"}, " 7"),
        ({"name": "ref", "type": "date"}, "01.02.2026"),
        ({"name": "absent", "type": "string", "default": "a"}, "a"),
    ],
)
def test_a_bad_cell_rejects_its_group_however_the_key_is_converted(run, tmp_path, key_column, key_text):
    (tmp_path / "padded.csv").write_text(f"ref,qty\n{key_text},1\n{key_text},x\n")
    schema = [key_column, {"name": "qty", "type": "int"}]
    lines_source = create_order_lines_source("", path="padded.csv", schema=schema, correlation_key=key_column["name"])
    result = run(lines_source, sink("lines"), error_handling=CONTINUE_ON_ERROR, date_formats=["%d.%m.%Y"])
    assert result.get_dead_letters("qty", "trigger") == [("x", "true"), ("1", "false")]


@pytest.mark.parametrize("is_multi_record", [False, True])
def test_a_fixed_width_dead_letter_has_the_column_with_a_source_name(run, tmp_path, is_multi_record):
    (tmp_path / "lines.txt").write_text("Daa 1\nDaa  \n")
    schema = columns = [
        {"name": "ref", "type": "string", "start": 1, "width": 2, "source_name": "REF"},
        {"name": "qty", "type": "int", "start": 3, "width": 2},
    ]
    if is_multi_record:
        schema = {
            "discriminator": {"start": 0, "width": 1},
            "records": [{"id": "line", "tag": "D", "columns": columns}],
        }
    lines_source = create_order_lines_source(
        "", type="fixed_width", path="lines.txt", schema=schema, correlation_key="ref"
    )
    result = run(lines_source, sink("lines"), error_handling=CONTINUE_ON_ERROR)
    assert result.get_dead_letters("ref", "trigger") == [("aa", "true"), ("aa", "false")]
