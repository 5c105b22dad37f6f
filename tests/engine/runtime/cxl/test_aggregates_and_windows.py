"""Window and aggregate functions."""

import json
import math
import random
from decimal import Decimal as D
from fractions import Fraction

import polars as pl
import pytest

from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, EXAMPLE_ROWS, WINDOW_FUNCTION_BY_NAME
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.float_sums import FloatSum, merge_float_sums, round_float_sums
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.operators.window_collections import CollectionStore
from clinker_engine.runtime.spill import MemoryBudget, buffer, sorting
from tests.support.transforms import (
    FailedRow,
    assert_identical,
    build_stage_and_run_context,
    make_batches,
    run_transform,
)

SORTED_WINDOW_YAML = "analytic_window: {group_by: [key], sort_by: [{field: amount, order: desc}]}"


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("$window.row_number()", [2, 1, 1, 4, 3]),
        ("$window.rank()", [2, 1, 1, 4, 2]),
        ("$window.cumulative_sum(amount)", [4.0, 9.0, 3.0, 5.0, 5.0]),
        ("$window.lag(1).amount", [3, None, None, 1, 1]),
        ("$window.lead(amount).amount", [1, None, None, None, None]),
        ("$window.any(amount > 5)", [None, True, None, None, None]),
    ],
)
def test_window_output_keeps_the_input_order(call, expected):
    columns = {"key": ["a", None, "a", "a", "a"], "amount": [1, 9, 3, None, 1]}
    assert_identical(
        run_transform(f"emit r = {call}", SORTED_WINDOW_YAML, batch_size=2, **columns).get_column(), expected
    )


def test_the_window_sees_rows_that_the_transform_drops():
    cxl = "let twice = amount * 2\nfilter amount > 1\nemit r = $window.sum(twice)"
    assert run_transform(cxl, SORTED_WINDOW_YAML, key=[1, 1], amount=[1, 2]).rows == [{"key": 1, "amount": 2, "r": 6.0}]


def test_one_call_may_use_the_result_of_another():
    cxl = "let least = $window.min(amount)\nemit r = $window.max(amount - least)"
    assert run_transform(cxl, SORTED_WINDOW_YAML, key=[1, 1, 2], amount=[1, 3, 9]).get_column() == [2, 2, 0]


def test_a_running_sum_has_the_kind_of_its_own_partition():
    columns = {"key": [*"aabbbcc"], "qty": [1, 2, 1, D("1.10"), D("2.20"), D("1.10"), 0.5]}
    outcome = run_transform("emit r = $window.cumulative_sum(qty)", "analytic_window: {group_by: [key]}", **columns)
    assert_identical(outcome.get_column(), [1.0, 3.0, 1.0, D("2.10"), D("4.30"), D("1.10"), 1.6])


@pytest.mark.parametrize(
    "quantities", [[0.1, 2, None, 7.5], [D("0.10"), D("2"), None, D("7.125")], [*range(25), D("0.10")]]
)
def test_a_spilled_partition_gives_the_same_result(monkeypatch, quantities):
    for module in (buffer, sorting):
        monkeypatch.setattr(module, "MAX_BATCH_ROWS", 16)
    draw_random_values = random.Random(2).choices
    columns = {
        "key": draw_random_values("aaaaaaab", k=80),
        "amount": draw_random_values([1, 2, 3, None], k=80),
        "qty": draw_random_values(quantities, k=80),
    }
    calls = [
        *(function.example for function in WINDOW_FUNCTION_BY_NAME.values()),
        "$window.lead(20).qty",
        "$window.lag(20).qty",
    ]
    cxl = "\n".join(f"emit r{number} = {call}" for number, call in enumerate(calls))
    assert_identical(
        run_transform(cxl, SORTED_WINDOW_YAML, batch_size=16, memory_bytes=4000, **columns),
        run_transform(cxl, SORTED_WINDOW_YAML, **columns),
    )


def evaluate_aggregate(call, batch_size, **columns):
    """The value for one group of all rows. Each batch is merged into the state of those before it."""
    stage, run = build_stage_and_run_context(f"emit r = {call}", columns, "group_by: []", "aggregate")
    [program] = stage.checked_node.programs.values()
    aggregation = Aggregation(Evaluator(stage, run), [program])

    merged_states = []
    for batch in make_batches(columns, batch_size):
        states = concat_batches([*merged_states, Batch.from_columns(aggregation.init_row_states(batch).states)])
        merged_states = [
            Batch.from_columns(aggregation.merge_states(states.get_columns(), RowGroups([], states.height)))
        ]
    result = aggregation.evaluate_emits(program, *merged_states)
    return FailedRow(result.errors[0].span.text) if result.errors else values.to_python(result.columns["r"])[0]


@pytest.mark.parametrize("function", AGGREGATE_BY_NAME.values(), ids=AGGREGATE_BY_NAME)
def test_aggregate_example_gives_its_documented_result(function):
    columns = {name: [row[name] for row in EXAMPLE_ROWS] for name in EXAMPLE_ROWS[0]}
    assert_identical(evaluate_aggregate(function.example, 2, **columns), json.loads(function.example_result))


@pytest.mark.parametrize("batch_size", [1, 2, 100])
@pytest.mark.parametrize(
    ("call", "input_values", "expected"),
    [
        ("sum(x)", [2**63 - 1, 1, -2], 2**63 - 2),
        ("sum(x)", [2**63 - 1, 1], FailedRow("sum(x)")),
        ("sum(x)", [0.1, 0.2, 0.3], 0.6),
        ("sum(x)", [1e16, 1.0, 1.0, 1.0, 1.0], 1e16 + 4),
        ("sum(x)", [math.inf, 1.0], math.inf),
        ("sum(x)", [1, None, 0.5], 1.5),
        ("sum(x)", [None, None], None),
        ("sum(x)", [D("1.5"), 2, D("0.250")], D("3.750")),
        ("sum(x)", [D(2**95), D(2**95), D(1)], FailedRow("sum(x)")),
        ("avg(x)", [D("1.00"), D("2.00")], D("1.50")),
        ("min(x)", [D("2.0"), None, D("1.50"), D("1.5")], D("1.5")),
        ("max(x)", [1, 2.5, None, 3], 3),
        ("collect(x)", [1, None, "a"], [1, None, "a"]),
        ("[item * 2 for item in collect(x) if item > 0]", [0, 2], [4]),
        ("count(x)", [None, 0], 1),
        ("weighted_avg(x, 2)", [D("1.0"), None, D("2.0")], D("1.5")),
        ("weighted_avg(1, x)", [1, -1], FailedRow("weighted_avg(1, x)")),
        ("weighted_avg(1, x)", [None], None),
        ("weighted_avg(x, 1)", [2**53 + 1, -(2**53)], 0.5),
        ("weighted_avg(x, 4)", [2**62 + 1, -(2**62)], 0.5),
        ("weighted_avg(x, x)", [2**62, 2**62], 2.0**62),
        ("sum(x)", [1e40, 1e20, 3.0, -1e40, -1e20], 3.0),
        ("sum(x)", [1e308, 1e308, 5e-324, -1e308, -1e308], 5e-324),
        ("sum(x)", [1e308, 1e308], math.inf),
        ("sum(x)", [1.0, 2.0**-53, 2.0**-200], 1 + 2.0**-52),
        ("sum(x)", [math.inf, 1.0, -math.inf], math.nan),
        ("sum(x)", [2**53 + 1, 0.5, -(2**53)], 1.5),
        ("sum(x)", [2**53 + 1, 2.0**-80], 2.0**53 + 2),
        ("sum(x)", [-0.0, None, -0.0], -0.0),
        ("sum(x)", [-0.0, 0], 0.0),
        ("sum(x)", [-0.0, 1.0, -1.0], 0.0),
        ("min(x)", [math.nan, 2.0, None], 2.0),
        ("min(x)", [math.nan, None], math.nan),
        ("max(x)", [2.0, math.nan, 3.0], math.nan),
        ("max(x)", [2, math.nan, 3], math.nan),
        ("min(x)", [0.0, -0.0, 0.0], -0.0),
        ("max(x)", [-0.0, 0.0, -0.0], 0.0),
        ("min(x)", [4.0, D("4"), 4, 4.0], 4),
        ("max(x)", [4, 4.0, D("4.00")], 4.0),
        ("max(x)", [D("4.0"), D("4.00"), 4], D("4.00")),
    ],
)
def test_aggregates_are_exact_for_any_batch_size(call, input_values, expected, batch_size):
    assert_identical(evaluate_aggregate(call, batch_size, x=input_values), expected)


@pytest.mark.parametrize("max_exponent", [0, 40, 1000])
@pytest.mark.parametrize("group_count", [3, 300])
def test_float_sums_equal_the_rounded_rational_total(max_exponent, group_count):
    rng = random.Random(max_exponent)
    exact_total_by_key, merged_sums = {}, pl.DataFrame()
    for _ in range(3):
        numbers = [math.ldexp(rng.uniform(-9, 9), rng.randint(-max_exponent, max_exponent)) for _ in range(400)]
        rows = [(rng.randrange(group_count), number) for number in numbers]
        rows += [(key, -number) for key, number in rows[::2]]
        for key, number in rows:
            exact_total_by_key[key] = exact_total_by_key.get(key, 0) + Fraction(number)
        frame = pl.concat([merged_sums, pl.DataFrame(rows, ["key", "high"], orient="row")], how="diagonal_relaxed")
        groups = RowGroups([frame["key"]], frame.height)
        columns = (frame.get_column(name, default=values.make_nulls(frame.height)) for name in FloatSum._fields)
        sums = FloatSum(*(get_column() for get_column in merge_float_sums(FloatSum(*columns), groups)))
        columns = {name: values.broadcast(column, len(groups)) for name, column in sums._asdict().items()}
        merged_sums = pl.DataFrame({"key": frame["key"].gather(groups.first_row_indexes), **columns})
    totals = round_float_sums(sums, values.make_nulls(1))
    assert dict(zip(merged_sums["key"], totals, strict=True)) == {
        key: float(total) for key, total in exact_total_by_key.items()
    }


@pytest.mark.parametrize("memory_bytes", [4000, 2**30])
def test_collections_are_correct_whether_stored_or_reduced_once(memory_bytes):
    keys, amounts = [index % 7 for index in range(60)], [index % 4 for index in range(60)]
    cxl = """let amounts = $window.collect(amount)
    emit r = [amounts, $window.distinct(amount).length(), $window.collect(amount).join("-")]"""
    partition_amounts_per_row = [
        [amount for key, amount in zip(keys, amounts, strict=True) if key == row_key] for row_key in keys
    ]
    expected = [
        [partition_amounts, len(set(partition_amounts)), "-".join(map(str, partition_amounts))]
        for partition_amounts in partition_amounts_per_row
    ]
    window_yaml = "analytic_window: {group_by: [key]}"
    assert (
        run_transform(cxl, window_yaml, batch_size=16, memory_bytes=memory_bytes, key=keys, amount=amounts).get_column()
        == expected
    )


def test_a_collection_is_expanded_for_a_bounded_number_of_rows():
    store = CollectionStore(MemoryBudget(48 * 1024**2))
    references = store.add(pl.Series([list(range(1000)), [7]])).gather([0, 1] * 1000)
    batches = list(store.expand_references(Batch.from_columns({"items": references}), ["items"]))
    assert max(batch.estimated_size for batch in batches) < 2 * 1024**2
    assert [size for batch in batches for size in batch.get_column("items").list.len()] == [1000, 1] * 1000


def test_a_window_average_does_not_count_the_values_that_its_sum_skips():
    outcome = run_transform(
        "emit r = $window.avg(amount)",
        "analytic_window: {group_by: [key]}",
        key=[1, 1, 1, 1, 2],
        amount=[1, "N/A", 3, True, "N/A"],
    )
    assert_identical(outcome.get_column(), [2.0, 2.0, 2.0, 2.0, None])
