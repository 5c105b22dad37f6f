"""A result does not depend on the other rows or groups of its batch, even if they failed or were filtered out."""

import math
from datetime import date, datetime
from decimal import Decimal
from random import Random

import pytest

from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME, ArgumentForm
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.values import ExtendedDate, ExtendedDateTime
from tests.support.transforms import assert_identical, build_stage_and_run_context, make_batches, run_transform

BATCH_COUNT, ROW_COUNT = 4, 5
COLUMN_NAMES = ("x", "y", "z")
INTS = [0, 1, -1, 2, 3, -7, 30, 2**31, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, 0.1, -2.5, 2.0**53, 1e-320, 1e21, 1e308, math.inf, math.nan]
DECIMALS = [*map(Decimal, ["0", "0.000", "1", "1.50", "-2.5", "0.1", "3", "1e-28", "9007199254740993", 2**96 - 1])]
JSON_NUMBER_TEXTS = [b"1.50", b"1e2", b"0.1", b"-0.0", b"12345678901234567890123", b"1e999"]
STRINGS = [
    ["", "a", "a", "b", "c", "é\u0301x", " a,b ", "\\@a", "\\a", "a.b", "a[0]", "(", "(.)b", "/a/b.c", "$1", '"\r\n'],
    ["1", "-1.50", "1e3", ".5", "+7", "1_0", "yes", "true", "NaN", "9" * 30, "0." + "1" * 30, "x"],
    ["2024-02-29", " 2024-01-31", "24-01-02", "0024-01-02", "2024-03-15T12:30:45", "2024-03-15 12:30:45.5", "20240315"],
]
DATE_FORMATS = ["%Y-%m-%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%S", "%H", "%.f", "%y %C %G", "%s", "%+", "%Q", ""]
DATES = [date(2024, 1, 31), date(2024, 2, 29), date(1, 1, 1), date(1969, 12, 31), ExtendedDate(95_026_236)]
DATE_TIMES = [datetime(2024, 1, 31), datetime(1969, 12, 31, 1, 2, 3, 500_000), ExtendedDateTime(10**20 + 1)]
ARRAYS = [[], [1], [1.0], [1, 2, 0], ["a", "b"], [None, "a"], [b"1.50"], [Decimal("1.5")], [[1], []], [{"a": 1}, 2]]
MAPS = [{}, {"a": 1}, {"a": 1.0}, {"b": "x", "a": None}, {"a": {"b": b"1.50"}}, {"a": [1, 2], "c": b"1.50"}]
NUMBER_POOLS = [INTS, FLOATS, DECIMALS, JSON_NUMBER_TEXTS]
POOLS_BY_KIND = {
    Kind.BOOL: [[True, False]],
    Kind.INT: [INTS, INTS[:7]],
    **dict.fromkeys((Kind.FLOAT, Kind.DECIMAL, Kind.NUMERIC), NUMBER_POOLS),
    Kind.STRING: STRINGS,
    **dict.fromkeys((Kind.DATE, Kind.DATE_TIME), (DATES, DATE_TIMES)),
    Kind.ARRAY: [ARRAYS],
    Kind.MAP: [MAPS],
}
ALL_POOLS = [[True, False], *NUMBER_POOLS, *STRINGS, DATES, DATE_TIMES, ARRAYS, MAPS]
KEY_POOLS = [["a", "a", "b", "\\@a", "@a", "\\a", ""]]
DUPLICATE_KEY_MAP = "{[x]: 1, [y]: z}"


def iter_method_cases():
    for method in METHOD_BY_NAME.values():
        receiver_pools = [pool for kind in method.receiver.kinds for pool in POOLS_BY_KIND[kind]] or ALL_POOLS
        if any(parameter.form is ArgumentForm.CLOSURE for parameter in method.parameters):
            for body in ("it == y", "6 / it > y", "if it == 1 then [y] else it"):
                yield f"x.{method.name}(it => {body})", [[ARRAYS], [INTS[:7], STRINGS[0]]]
            continue
        argument_pools = [
            [DATE_FORMATS]
            if parameter.form is ArgumentForm.DATE_FORMAT
            else POOLS_BY_KIND.get(parameter.type.kind, ALL_POOLS)
            for parameter in method.parameters
        ]
        required_count = sum(not parameter.is_optional for parameter in method.parameters)
        for argument_count in dict.fromkeys((required_count, len(argument_pools))):
            argument_text = ", ".join(COLUMN_NAMES[1 : 1 + argument_count])
            yield f"x.{method.name}({argument_text})", [receiver_pools, *argument_pools[:argument_count]]


POOLS_BY_EXPRESSION = {
    **dict(iter_method_cases()),
    **{f"x {operator} y": [NUMBER_POOLS] * 2 for operator in ("+", "-", "*", "/", "%", "<", "<=", ">", ">=", "==")},
    **{f"x {operator} y": [ALL_POOLS] * 2 for operator in ("!=", "??")},
    **{f"x {operator} 1 / y > 0": [[[True, False]], [INTS[:4]]] for operator in ("and", "or")},
    "[x] == [y]": [[*NUMBER_POOLS, ARRAYS, MAPS]] * 2,
    "-x": [NUMBER_POOLS],
    "not x": [[[True, False]]],
    "x[y]": [[ARRAYS, MAPS], [INTS, *KEY_POOLS]],
    "[x, y]": [ALL_POOLS] * 2,
    "[item / y for item in x if item != z]": [[ARRAYS], [INTS[:4]], [INTS[:4]]],
    "if x then y else 1 / z": [[[True, False]], ALL_POOLS, [INTS[:4]]],
    "match x { 1 => y, 2 => 1 / z, _ => z }": [[INTS[:4], FLOATS], ALL_POOLS, [INTS[:4]]],
    **{
        DUPLICATE_KEY_MAP + suffix: [KEY_POOLS, KEY_POOLS, ALL_POOLS]
        for suffix in ("", '["a"]', '[""]', "[y]", ".keys()", '.unset("a")', '.set("a.b", 1)', ".merge({a: 2})")
    },
    f"{DUPLICATE_KEY_MAP} == {{a: 1, b: z}}": [KEY_POOLS, KEY_POOLS, ALL_POOLS],
    f"if x != y then {DUPLICATE_KEY_MAP}[z] else 0": [KEY_POOLS] * 3,
    "{a: 1, [x]: 2}[y]": [KEY_POOLS] * 2,
}
"""For each expression, the lists of values from which each of its columns is generated."""


def generate_column(random, pools):
    """A constant, values of one kind, or values of several kinds."""
    pool = random.choice(pools)
    extra_values = random.choice([[], [], [None], [None, *random.choice(pools)], random.choice(ALL_POOLS)])
    return random.choices([*pool, *extra_values], k=random.choice([1, ROW_COUNT, ROW_COUNT, ROW_COUNT]))


def evaluate_rows(evaluator, program, values_by_column, row_count):
    """A list of one value is bound as a constant."""
    full_columns = {name: column * (row_count // len(column)) for name, column in values_by_column.items()}
    (batch,) = make_batches(full_columns, row_count)
    scope = RowScope(row_count)
    for name, column in values_by_column.items():
        scope.bindings[None, name] = values.from_python(column)
    result = evaluator.run(program, ExpressionEvaluator(evaluator.context, batch), scope)
    return get_row_outcomes(result, row_count)


def get_row_outcomes(result, row_count):
    """Each row's value with its JSON text, or its error message, or None if it was filtered out."""
    column = result.columns["r"]
    value_texts = map(repr, zip(values.to_python(column), values.to_json(column), strict=True))
    outcome_by_row = dict(zip(result.input_row_indexes, value_texts, strict=True))
    for errors in result.errors:
        outcome_by_row.update(zip(errors.row_indexes, errors.messages, strict=True))
    return [outcome_by_row.get(row_index) for row_index in range(row_count)]


@pytest.mark.parametrize("expression", POOLS_BY_EXPRESSION)
def test_a_batch_gives_each_row_the_result_that_it_has_alone(expression):
    stage, run_context = build_stage_and_run_context(
        f"filter 1 / guard > 0\nemit r = {expression}", [*COLUMN_NAMES, "guard"]
    )
    evaluator, (program,) = Evaluator(stage, run_context), stage.checked_node.programs.values()
    random = Random(expression)
    for _ in range(BATCH_COUNT):
        columns = {
            name: generate_column(random, pools)
            for name, pools in zip(COLUMN_NAMES, POOLS_BY_EXPRESSION[expression], strict=False)
        }
        columns["guard"] = random.choices([1, 0, -1], weights=[8, 1, 1], k=ROW_COUNT)  # Keeps, fails or filters a row.
        rows = [
            {name: [column[row_index % len(column)]] for name, column in columns.items()}
            for row_index in range(ROW_COUNT)
        ]
        expected = [evaluate_rows(evaluator, program, row, 1)[0] for row in rows]
        assert evaluate_rows(evaluator, program, columns, ROW_COUNT) == expected, columns


def generate_groups(random):
    """The `amount` and `qty` columns of three groups, each of which has its own kinds of values."""
    pools = [*NUMBER_POOLS, INTS[:7], DECIMALS[:7], [None, *INTS[:7], *DECIMALS[:7]], random.choice(ALL_POOLS)]
    return [
        {name: random.choices(random.choice(pools), k=3) for name in ("amount", "qty")} | {"key": [key] * 3}
        for key in range(3)
    ]


def concat_groups(groups):
    return {name: [value for group in groups for value in group[name]] for name in groups[0]}


@pytest.mark.parametrize("function", WINDOW_FUNCTION_BY_NAME.values(), ids=WINDOW_FUNCTION_BY_NAME)
def test_a_window_gives_each_partition_the_result_that_it_has_alone(function):
    def evaluate_window(columns):
        window_yaml = "analytic_window: {group_by: [key], sort_by: [{field: amount}]}"
        return run_transform(f"emit r = {function.example}", window_yaml, **columns).rows

    random = Random(function.name)
    for _ in range(BATCH_COUNT):
        groups = generate_groups(random)
        expected = [row for group in groups for row in evaluate_window(group)]
        assert_identical(evaluate_window(concat_groups(groups)), expected)


@pytest.mark.parametrize("function", AGGREGATE_BY_NAME.values(), ids=AGGREGATE_BY_NAME)
def test_an_aggregate_gives_each_group_the_result_that_it_has_alone(function):
    stage, run_context = build_stage_and_run_context(
        f"emit r = {function.example}", ["amount", "qty"], "group_by: []", "aggregate"
    )
    (program,) = stage.checked_node.programs.values()
    aggregation = Aggregation(Evaluator(stage, run_context), [program])

    def evaluate_aggregate(columns):
        (batch,) = make_batches(columns, len(columns["key"]))
        row_states = aggregation.init_row_states(batch)
        if (keys := batch.get_column("key").filter(row_states.is_retained)).is_empty():
            return []
        groups = RowGroups([keys], len(keys))
        states = aggregation.merge_states(row_states.states, groups)
        return get_row_outcomes(aggregation.evaluate_emits(program, Batch.from_columns(states)), len(groups))

    random = Random(function.name)
    for _ in range(BATCH_COUNT):
        groups = generate_groups(random)
        expected = [outcome for group in groups for outcome in evaluate_aggregate(group)]
        assert evaluate_aggregate(concat_groups(groups)) == expected, groups
