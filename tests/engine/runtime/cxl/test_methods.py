"""The table of methods and the kernels agree."""

import json

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.cli.cxl_eval import command
from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, EXAMPLE_ROWS, METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME
from clinker_engine.runtime.cxl import closures, dispatch, window_functions
from clinker_engine.runtime.cxl.accumulators import ACCUMULATOR_BY_FUNCTION
from tests.support.transforms import FailedRow, assert_identical, evaluate_expression, run_transform

EXAMPLE_COLUMNS = {name: [row[name] for row in EXAMPLE_ROWS] for name in EXAMPLE_ROWS[0]}


def run_eval(*arguments):
    result = CliRunner().invoke(command, arguments, standalone_mode=False, catch_exceptions=False)
    return result.return_value, json.loads(result.stdout) if result.stdout else result.stderr


def test_each_function_has_a_kernel_and_each_kernel_a_function():
    kernel_names = {
        *dispatch.OVERLOADS_BY_NAME,
        *dispatch.GENERAL_KERNELS,
        *closures.RESULT_BUILDER_BY_CLOSURE_METHOD,
        "debug",
    }
    assert set(filter(str.isidentifier, kernel_names)) == set(METHOD_BY_NAME)
    assert set(ACCUMULATOR_BY_FUNCTION) == set(AGGREGATE_BY_NAME)
    window_function_names = [
        *window_functions.PARTITION_ACCUMULATOR_BY_FUNCTION,
        *window_functions.CUMULATIVE_FUNCTION_BY_NAME,
        *window_functions.OFFSET_SIGN_BY_FUNCTION,
    ]
    assert sorted(window_function_names) == sorted(WINDOW_FUNCTION_BY_NAME)


@pytest.mark.parametrize("method", METHOD_BY_NAME.values(), ids=METHOD_BY_NAME)
def test_method_example_matches_its_documented_result(method):
    assert_identical(run_eval("-e", f"emit r = {method.example}"), (0, {"r": json.loads(method.example_result)}))


@pytest.mark.parametrize("function", WINDOW_FUNCTION_BY_NAME.values(), ids=WINDOW_FUNCTION_BY_NAME)
def test_window_example_matches_its_documented_result(function):
    window_yaml = "analytic_window: {group_by: [], sort_by: [{field: amount}]}"
    assert_identical(
        run_transform(f"emit r = {function.example}", window_yaml, **EXAMPLE_COLUMNS).get_column(),
        json.loads(function.example_result),
    )


def test_eval_infers_the_types_of_field_arguments():
    field_arguments = [
        argument for field in ("a=7", "b=7.0", "c=null", "d=true", "e=x=y") for argument in ("--field", field)
    ]
    assert_identical(
        run_eval("-e", "emit r = [a, b, c, d, e]", *field_arguments), (0, {"r": [7, 7.0, None, True, "x=y"]})
    )


def test_eval_prints_as_many_objects_as_there_are_rows():
    assert run_eval("-e", "filter false") == (0, {})
    cxl = "emit each n in all { emit r = n }"
    assert run_eval("-e", cxl, "--record", '{"all": [1, {"a": 2}]}') == (0, [{"r": 1}, {"r": {"a": 2}}])


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "expected_message"),
    [
        (["-e", 'emit r = "x".to_int()'], 1, '"x" does not convert to an int.'),
        (["-e", "emit r = nothing"], 1, "E203"),
        (["-e", "emit r = 1", "--record", "[]"], 2, "JSON object"),
        (["-e", "emit r = 1", "--field", "a"], 2, "no `=`"),
        (["no-such-file.cxl"], 2, "no-such-file.cxl"),
    ],
)
def test_eval_reports_errors(arguments, expected_exit_code, expected_message):
    exit_code, stderr = run_eval(*arguments)
    assert exit_code == expected_exit_code
    assert expected_message in stderr


@pytest.mark.parametrize("batch_size", [1, 1000])
def test_a_pattern_from_a_column_applies_to_its_own_row(batch_size):
    columns = {"text": ["b1", "a2", "a3", None, "a5", "a6"], "pattern": ["b(.)", "x(.)", "(", "a", None, "a(.)"]}
    for call, first_result, second_result, last_result in [
        ("matches(pattern)", True, False, True),
        ("capture(pattern, 1)", "1", None, "6"),
    ]:
        results = evaluate_expression(f"text.{call}", batch_size, **columns)
        assert isinstance(results.pop(2), FailedRow)
        assert results == [first_result, second_result, None, None, last_result]


MAP_STRATEGY = st.none() | st.dictionaries(
    st.sampled_from("abc"), st.sampled_from([None, 1, "x", [2], {"a": 1.5}]), max_size=3
)


@settings(max_examples=50)
@given(st.lists(st.tuples(MAP_STRATEGY, MAP_STRATEGY, st.sampled_from("abd")), min_size=1, max_size=4))
def test_map_edits_keep_the_values_and_key_order_of_a_dict(rows):
    base_maps, override_maps, keys = map(list, zip(*rows, strict=True))
    columns = {"base": base_maps, "other": override_maps, "key": keys}
    assert_identical(
        evaluate_expression("base.merge(other)", **columns),
        [None if None in (base, other) else base | other for base, other, _ in rows],
    )
    assert_identical(
        evaluate_expression("base.set(key, other)", **columns),
        [None if base is None else base | {key: other} for base, other, key in rows],
    )
    assert_identical(
        evaluate_expression("base.unset(key)", **columns),
        [base and {name: value for name, value in base.items() if name != key} for base, _, key in rows],
    )
