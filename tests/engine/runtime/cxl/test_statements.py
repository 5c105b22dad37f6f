"""Statements, variables, validations and logs of a transform."""

import random
from decimal import Decimal
from itertools import accumulate

import pytest

from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.value_samples import SampleCollector, ValueSample
from clinker_engine.runtime.error_handling.failures import FailureCategory
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.operators.transform import TransformOperator
from tests.support.transforms import assert_identical, build_stage_and_run_context, make_batches, run_transform


def test_nothing_runs_after_a_filter_drops_the_row():
    outcome = run_transform("filter x > 3\nemit r = 12 / (x - 5)\nemit x = 0", x=[0, 0, 0, 0, 4, 5])
    assert (outcome.rows, outcome.failing_cxl_by_row_number, outcome.dropped_count) == (
        [{"x": 0, "r": -12}],
        {6: "12 / (x - 5)"},
        4,
    )


def test_emit_each_blocks_give_rows_in_order_and_see_only_earlier_emits():
    cxl = "emit a = 1\nemit each n in x { emit r = n }\nemit b = 2\nemit each n in x outer { emit r = [n] }"
    rows = run_transform(cxl, x=[[7, 8], []]).rows
    assert [(row["a"], row["b"], row["r"]) for row in rows] == [
        (1, None, 7), (1, None, 8), (1, 2, [7]), (1, 2, [8]), (1, 2, [None]),
    ]  # fmt: skip


def test_one_failing_item_drops_all_rows_of_its_input():
    outcome = run_transform("emit each n in x { emit r = 6 / n }", x=[[1, 0, 0], [2], None, 5])
    assert (outcome.get_column(), outcome.failing_cxl_by_row_number, outcome.dropped_count) == (
        [3],
        {1: "6 / n", 4: "x"},
        1,
    )


def test_a_let_in_a_block_carries_over_to_the_next_item():
    cxl = "let total = 0\nemit each n in x {\nlet total = total + n\nemit r = total\n}"
    assert run_transform(cxl, x=[[1, 2, 3], [10, 20]]).get_column() == [1, 3, 6, 10, 30]


def test_max_expansion_counts_the_innermost_rows():
    cxl = "emit each a in x { emit each b in a { emit r = b } }"
    outcome = run_transform(cxl, "max_expansion: 3", x=[[[1, 2], [3]], [[4, 5], [6, 7]]])
    assert outcome.get_column() == [1, 2, 3]
    assert [failure.category for failure in outcome.failures] == [FailureCategory.EXPANSION_LIMIT]


@pytest.mark.parametrize("memory_bytes", [1, 2**30], ids=["on disk", "in memory"])
@pytest.mark.parametrize("batch_size", [1, 4, 100])
@pytest.mark.parametrize("cxl", ["distinct", "distinct by x"])
def test_distinct_keeps_the_first_of_equal_values(cxl, batch_size, memory_bytes):
    input_values = [1, "1", None, 1.0, Decimal("1.00"), 10, None, 2**53, 2**53 + 1, "", 0.0, -0.0, "1", True]
    assert_identical(
        run_transform(cxl, batch_size=batch_size, memory_bytes=memory_bytes, x=input_values).get_column("x"),
        [1, "1", None, 10, 2**53, 2**53 + 1, "", 0.0, True],
    )


RANDOM_NUMBERS = random.Random(1).choices(range(-3, 9), k=90)
DECLARES_TEMPLATE = "declares: [{name: v, scope: pipeline, type: %s, default: %s}]"


@pytest.mark.parametrize(
    ("type_name", "initial_value", "update_cxl", "compute_next_value"),
    [
        ("int", 5, "$pipeline.v + x", lambda v, x: v + x),
        ("int", 5, "if x == 0 then 0 else $pipeline.v + 1", lambda v, x: v + 1 if x else 0),
        ("float", 0.5, "$pipeline.v + x * 0.1", lambda v, x: v + x * 0.1),
        ("string", "a", "if x < 0 then x.to_string() else $pipeline.v", lambda v, x: str(x) if x < 0 else v),
        ("int", 1, "($pipeline.v * 3 + x + 9) % 101", lambda v, x: (v * 3 + x + 9) % 101),
    ],
)
def test_each_row_reads_the_variable_written_by_the_previous_row(
    type_name, initial_value, update_cxl, compute_next_value
):
    cxl = f"emit $pipeline.v = {update_cxl}\nemit r = $pipeline.v\ntrace x"
    outcome = run_transform(cxl, DECLARES_TEMPLATE % (type_name, initial_value), batch_size=40, x=RANDOM_NUMBERS)
    assert_identical(
        outcome.get_column(), list(accumulate(RANDOM_NUMBERS, compute_next_value, initial=initial_value))[1:]
    )
    assert outcome.log_messages == list(map(str, RANDOM_NUMBERS))


def test_a_variable_can_control_which_rows_reach_distinct():
    cxl = "filter $pipeline.v < 3\ndistinct by x\nemit $pipeline.v = $pipeline.v + 1"
    assert run_transform(cxl, DECLARES_TEMPLATE % ("int", 0), x=[7, 7, 8, 7, 9, 10, 11]).get_column("x") == [7, 8, 9]


def test_a_source_variable_is_kept_separately_for_each_file():
    cxl = "emit each n in x {\nemit $source.v = $source.v + n\nemit r = $source.v\n}"
    config = "declares: [{name: v, scope: source, type: int, default: 0}]"
    assert run_transform(cxl, config, origin_ids=[1, 1, 2, 1], x=[[1, 2], [3], [4], [5]]).get_column() == [
        1,
        3,
        6,
        4,
        11,
    ]


def test_a_value_that_nests_too_deeply_stops_the_run():
    with pytest.raises(EvaluationError, match="The limit is 64"):
        run_transform('emit r = {}.set("a.".repeat(99), 1)')


def test_validations_fail_or_warn():
    config = "validations: [{check: not_empty, field: x}, {check: 'y > 0', severity: warn, message: Low.}]"
    outcome = run_transform("", config, x=["a", "", "c"], y=[1, 1, 0])
    assert (outcome.get_column("x"), outcome.failing_cxl_by_row_number) == (["a", "c"], {2: "not_empty"})
    assert outcome.log_messages == ["Low. (1 of 2 rows)"]


def test_log_directives_log_at_their_events():
    config = """log: [{name: start, level: info, when: before_transform, message: Go},
        {name: seen, level: info, when: per_record, every: 2, condition: '6 / x > 1', message: Row, fields: [x]},
        {name: bad, level: warn, when: on_error, message: Failed, fields: [x]}]"""
    outcome = run_transform("emit r = 1 / x", config, batch_size=3, x=[1, 2, 0, 2, 3, 2, 9])
    assert outcome.log_messages == ["start: Go", "seen: Row x=1", "bad: Failed x=0", "seen: Row x=3"]


def test_a_preview_samples_the_rows_that_reach_each_expression():
    collector = SampleCollector()
    run_transform(
        "emit r = if x != 5 then x.try_int() else 0", sample_collector=collector, batch_size=2, x=["1", "?", 5, "1"]
    )
    sample_by_span_text = {span.text: collector.get_sample(span) for span in collector.spans}
    assert sample_by_span_text["x.try_int()"] == ValueSample(["1", "null"], row_count=3, null_count=1)
    assert sample_by_span_text["emit r = if x != 5 then x.try_int() else 0"] == ValueSample(
        ["1", "null", "0"], row_count=4, null_count=1
    )


def test_source_batch_generates_one_id_for_each_file():
    stage, run_context = build_stage_and_run_context("emit r = $source.batch", ["x"])
    run_context.generate_id = iter(["first", "second", "third"]).__next__
    operator = TransformOperator(stage, run_context)
    batches = make_batches({"x": [0, 0, 0]}, 1, origin_ids=[1, 1, 2])
    results = [result for batch in batches for result in operator.push(batch, 0) if isinstance(result, Batch)]
    assert [result.get_column("r").item() for result in results] == ["first", "first", "second"]
