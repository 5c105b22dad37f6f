"""Edge cases of operators and methods."""

import math
from datetime import date, datetime
from decimal import Decimal as D

import pytest

from clinker_engine.cxl.builtins import METHOD_BY_NAME, ArgumentForm
from clinker_engine.runtime.values import ExtendedDateTime
from tests.support.transforms import FailedRow, assert_identical, evaluate_expression, run_transform

MAX_INT, MIN_INT = 2**63 - 1, -(2**63)
MAX_DECIMAL = D(2**96 - 1)
ROW_FAILURE = object()

# Each expression has rows of `x`, `y` and the result.
CASES_BY_EXPRESSION = {
    "x + y": [
        (MAX_INT, 1, ROW_FAILURE),
        (MAX_INT, -1, MAX_INT - 1),
        (1, 0.5, 1.5),
        (None, 1, None),
        ("a", "b", "ab"),
        ("a", 1, ROW_FAILURE),
        (D("1.50"), 1, D("2.50")),
        (D("0.000"), D("1.5"), D("1.5")),
        (MAX_DECIMAL, D("0.4"), MAX_DECIMAL),
        (MAX_DECIMAL, 1, ROW_FAILURE),
    ],
    "x * y": [
        (2**32, 2**31, ROW_FAILURE),
        (D("19.99"), D("0.075"), D("1.49925")),
        (D("1.50"), 0, D(0)),
        (1e308, 10, math.inf),
    ],
    "x / y": [
        (-7, 2, -3),
        (MIN_INT, -1, ROW_FAILURE),
        (1, 0, ROW_FAILURE),
        (None, 0, None),
        (1.0, 0, ROW_FAILURE),
        (D(10), 4, D("2.50")),
        (D("7.50"), D("2.50"), D(3)),
        (D(2), 3, D("0.6666666666666666666666666667")),
        (D(1), D("0.0"), ROW_FAILURE),
    ],
    "x / 10.0": [(3, None, 0.3), (7, None, 0.7)],
    "x % y": [
        (-7, 2, -1),
        (MIN_INT, -1, ROW_FAILURE),
        (-7.5, 2, -1.5),
        (1.0, 0.0, math.nan),
        (1.0, 0, ROW_FAILURE),
        (D("7.5"), 2, D("1.5")),
    ],
    "x == y": [
        (None, None, True),
        (1, None, False),
        (1, 1.0, True),
        (1, "1", False),
        (D("1.0"), 1, True),
        (D("19.90"), b"19.90", True),
        (math.nan, math.nan, False),
        ([1, {"a": 2}], [1.0, {"a": 2}], True),
        ([], {}, False),
    ],
    "x < y": [
        (None, 1, None),
        (1, math.nan, False),
        ("Z", "a", True),
        (D("0.10"), D("0.2"), True),
        ("a", 1, ROW_FAILURE),
    ],
    "x and y": [(None, False, False), (None, True, None), (True, True, True)],
    "x.round(y)": [
        (2.5, 0, 3.0),
        (-0.4, 0, -0.0),
        (1250.0, -2, 1300.0),
        (D("2.345"), 2, D("2.34")),
        (D(1), 2, D(1)),
        (7, 1, 7),
    ],
    "x.floor()": [(-1.5, None, -2), (1e19, None, ROW_FAILURE), (D("-1.5"), None, D(-2))],
    "x.max(y)": [(1, 1.0, 1.0), (3, 2.5, 3), (1, None, None)],
    "x.to_int()": [
        ("+7", None, 7),
        (" 7", None, ROW_FAILURE),
        (-1.9, None, -1),
        (math.nan, None, ROW_FAILURE),
        (True, None, 1),
    ],
    "x.to_decimal()": [
        (0.3, None, D("0.2999999999999999888977697536")),
        ("1.50e-2", None, D("0.0150")),
        (True, None, ROW_FAILURE),
    ],
    "x.try_date(y)": [
        ("5 mar 2024", "%d %B %Y", date(2024, 3, 5)),
        ("2024-03", "%Y-%m", None),
        ("24-03-05", None, None),
        ("0024-03-05", None, date(24, 3, 5)),
        ("5.3.24", "%d.%m.%Y", None),
        ("5.3.24", "%d.%m.%y", date(2024, 3, 5)),
        ("240315", "%Y%m%d", None),
        ("2024030517", "%Y%m%d%H", date(2024, 3, 5)),
        ("2024030517 ", "%Y%m%d%H", None),
        ("2024-03-05 05:08", "%F %I:%M", date(2024, 3, 5)),
        ("2024-03-05", None, date(2024, 3, 5)),
    ],
    "x.try_datetime(y)": [
        ("2024-03-05", "%F", None),
        ("2024-03-05 10:08 AM", "%F %H:%M %p", datetime(2024, 3, 5, 10, 8)),
        ("2024-03-05 17:08 PM +0200", "%F %R %p %z", datetime(2024, 3, 5, 15, 8)),
        ("2024-03-05 05:08 PM", "%F %H:%M %p", None),
        ("2024-03-05 05:08", "%F %I:%M", None),
        ("[2024-03-05T05:08:00+02:00]", "[%+]", datetime(2024, 3, 5, 3, 8)),
        ("2024-03-05T05:08:00Z", "%+", datetime(2024, 3, 5, 5, 8)),
        ("1709658489 +0100", "%s %z", datetime(2024, 3, 5, 17, 8, 9)),
        ("1709658489.25", "%s%.f", datetime(2024, 3, 5, 17, 8, 9, 250_000)),
        ("99709658489.123456789", "%s%.f", ExtendedDateTime(99709658489_123456789)),
        ("2024-03-05 14:30 +0200", "%F %R %z", datetime(2024, 3, 5, 12, 30)),
        ("1970-01-01T02:00:00.000000007+02:00", "%+", ExtendedDateTime(7)),
        ("2024-03-05 14:30:00.250", None, datetime(2024, 3, 5, 14, 30, 0, 250_000)),
        ("20240305143000", None, datetime(2024, 3, 5, 14, 30)),
        ("24-03-05T14:30:00", None, None),
        ("1970-01-01T00:00:00.000000007", None, ExtendedDateTime(7)),
    ],
    "x.format_date(y)": [
        (ExtendedDateTime(1_234_567), "%S%.f %f %.3f", "00.001234567 001234567 .001"),
        (date.min, "%H", ROW_FAILURE),
    ],
    "x.add_months(y)": [
        (date(2024, 1, 31), 1, date(2024, 2, 29)),
        (datetime(1900, 3, 31, 5), -1, datetime(1900, 2, 28, 5)),
        (date.min, None, date.min),
        (date.min, MAX_INT, ROW_FAILURE),
    ],
    "x.diff_months(y)": [
        (date(2024, 1, 20), date(2024, 4, 10), -2),
        (datetime(2024, 4, 10), date(2024, 1, 10), 3),
        (date(2024, 4, 30), date(2024, 3, 31), 1),
        (date(2024, 3, 31), date(2024, 4, 30), -1),
        (date(2024, 2, 28), date(2024, 1, 31), 0),
        (date(2024, 1, 5), date(2024, 1, 9), 0),
        (date.min, None, None),
    ],
    "x.diff_years(y)": [(date(2025, 2, 28), date(2024, 2, 29), 1), (date(2022, 6, 1), date(2024, 5, 1), -1)],
    'x.replace("a", y)': [
        ("a" * 11, "b" * 2**20, ROW_FAILURE),
        ("ac", "bb", "bbc"),
        ("a", None, None),
        (None, "b", None),
    ],
    "x.split(y)": [("ab", "", ["", "a", "b", ""]), ("", ",", [""])],
    'x.replace(".", "$0")': [("a.b", None, "a$0b")],
    "x.reverse()": [("e\u0301\r\n", None, "\n\r\u0301e")],
    "x.substring(y)": [("héllo", -1, "héllo"), ("héllo", 2, "llo"), ("a", MAX_INT, "")],
    'x.pad_left(y, "é-")': [("-1", 4, "éé-1"), ("abc", 1, "abc"), ("a", -1, None), ("a", MAX_INT, ROW_FAILURE)],
    "x.repeat(y)": [("ab", 0, ""), ("ab", -0.5, ""), ("ab", -1, None), ("ab", 2**23, ROW_FAILURE)],
    "x.capture(y, 1)": [("a1", r"(\d)", "1"), ("a1", r"\d", None), ("a1", "(", ROW_FAILURE), (None, "(", None)],
    "x.parent()": [("a", None, ""), ("/", None, None), ("/a/", None, "/"), ("a//b/./c/.", None, "a//b")],
    "x[y]": [
        ([1, "b"], 1, "b"),
        ([1], -1, None),
        ([1], 0.0, None),
        ({"a": [1]}, "a", [1]),
        ("ab", 0, None),
        ({}, "a", None),
    ],
    "x.set(y, 9)": [({"a": [1]}, "a[0]", {"a": [9]}), ({"a": 1}, "a.b", None), ({}, "a[0]", None), ({}, "a[x]", None)],
    "x.flat_map(it => it)": [([[1, [2]], None, "c"], None, [1, [2], "c"]), (None, None, None)],
    "{[x]: 1, b: y}": [
        ("a", None, {"a": 1, "b": None}),
        ("b", 2, ROW_FAILURE),
        (1, 2, ROW_FAILURE),
        ("\\q", 2, ROW_FAILURE),
    ],
}


@pytest.mark.parametrize("batch_size", [1, 1000], ids=["alone", "together"])
@pytest.mark.parametrize("expression", CASES_BY_EXPRESSION)
def test_edge_values_give_the_expected_result_or_fail_their_row(expression, batch_size):
    x_values, y_values, expected = map(list, zip(*CASES_BY_EXPRESSION[expression], strict=True))
    assert_identical(
        evaluate_expression(expression, batch_size, x=x_values, y=y_values),
        [FailedRow(expression) if value is ROW_FAILURE else value for value in expected],
    )


SAMPLE_VALUES = [
    None,
    True,
    2,
    -1.5,
    D("0.50"),
    "a",
    "",
    date.max,
    ExtendedDateTime(5),
    [],
    [1, "a", None],
    {"a": [1]},
    10**30,
]


@pytest.mark.parametrize("method", METHOD_BY_NAME.values(), ids=METHOD_BY_NAME)
def test_any_values_give_a_result_or_fail_their_own_row(method):
    arguments = ["it => it == y" if parameter.form is ArgumentForm.CLOSURE else "y" for parameter in method.parameters]
    expression = f"x.{method.name}({', '.join(arguments)})"
    argument_values = [None, 2, "a", date.min, {"a": 1}] if arguments else [None]
    x_values = SAMPLE_VALUES * len(argument_values)
    y_values = [argument_value for argument_value in argument_values for _ in SAMPLE_VALUES]
    assert_identical(
        evaluate_expression(expression, x=x_values, y=y_values),
        evaluate_expression(expression, len(SAMPLE_VALUES), x=x_values, y=y_values),
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("if x == 0 then 0.5 else 6 / x", [0.5, 3]),
        ("x != 0 and 6 / x > 1", [False, True]),
        ("x == 0 or 6 / x > 9", [True, False]),
        ("x ?? 1 / 0", [0, 2]),
        ("(if x == 2 then [7, 8])[2 / x]", [None, 8]),
        ("match x { 0 => 1, 4 / x => 2, _ => 1 / 0 }", [1, 2]),
        ("[2, x].any(it => 2 / it == 1)", [True, True]),
        ("[6 / n for n in [x, 3] if n != 0]", [[2], [3, 2]]),
        ("x.catch(6 / x)", [FailedRow("6 / x"), 2]),
        ("6 / x + 7 / x", [FailedRow("6 / x"), 6]),
        ("[1, x].map(it => 6 / it + 7 / (it - 1))", [FailedRow("7 / (it - 1)")] * 2),
    ],
)
def test_a_row_fails_at_its_first_error(expression, expected):
    assert_identical(evaluate_expression(expression, x=[0, 2]), expected)


def test_a_failure_names_its_emit_and_its_value():
    [failure] = run_transform("emit count = x.to_int()", x=["1", "n/a"]).failures
    assert (failure.triggering_field, failure.triggering_values.to_list()) == ("count", ["n/a"])
    assert failure.message.to_list() == ['"n/a" does not convert to an int.']


def test_a_time_format_applied_to_a_date_is_the_triggering_value():
    [failure] = run_transform('emit r = x.format_date("%H")', x=[date.min]).failures
    assert failure.triggering_values.to_list() == ["%H"]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [("'a' - 'b'", None), ("not 1", None), ("-'a'", None), ("'a'.join(',')", None), ("true > false", False)],
)
def test_a_type_mismatch_gives_the_value_stated_in_the_checker_warning(expression, expected):
    assert evaluate_expression(expression, x=[1]) == [expected]


def test_a_json_number_kept_as_text_computes_as_its_float():
    expression = "[x == 1.5, x.to_string(), x.to_int(), x.to_decimal(), x * 2, x.round()]"
    assert_identical(evaluate_expression(expression, x=[b"1.50"]), [[True, "1.5", 1, D("1.5"), 3.0, 2.0]])
    assert evaluate_expression("x.to_string()", x=[b"1e3", b"0.12345678901234567890"]) == [
        "1000",
        "0.12345678901234567890",
    ]


def test_the_message_for_a_two_digit_year_names_the_specifier():
    [failure] = run_transform("emit r = x.to_date()", x=["24-03-05", "March"]).failures
    assert ["%y" in message for message in failure.message] == [True, False]


def test_a_map_with_a_duplicate_key_gives_no_value_to_another_row():
    results = evaluate_expression('{[x]: 1, [y]: 2}["a"]', x=["a", "b"], y=["a", "c"])
    assert results == [FailedRow("{[x]: 1, [y]: 2}"), None]


@pytest.mark.parametrize("call", ['set("b.c", 1)', 'unset("b.c")'])
def test_an_edit_at_a_path_keeps_the_text_of_json_numbers(call):
    results = evaluate_expression(f"x.{call}.a.to_string()", x=[{"a": b"0.12345678901234567890"}])
    assert results == ["0.12345678901234567890"]


def test_the_path_of_a_filtered_row_is_not_too_deep():
    outcome = run_transform("filter path.length() < 9\nemit r = {a: 1}.set(path, 2)", path=["b", "b." * 70])
    assert outcome.get_column() == [{"a": 1, "b": 2}]


def test_the_size_limit_of_padding_counts_bytes():
    assert evaluate_expression("x.pad_left(3000000, x).length()", x=["😀"]) == [FailedRow("x.pad_left(3000000, x)")]


def test_a_json_number_that_underflows_keeps_its_digits_as_text():
    results = evaluate_expression("x.to_string()", x=[b"1e-400", b"1.23456789e-320", b"1e999", b"1.50", b"-0.0"])
    assert results == ["1e-400", "1.23456789e-320", "1e999", "1.5", "-0"]


@pytest.mark.parametrize("expression", ["x + 0", "0 + x", "x - -0.0", "0 - x", "0 - -x"])
def test_a_constant_zero_removes_the_sign_of_a_negative_zero(expression):
    assert_identical(evaluate_expression(expression, x=[-0.0, -0.0]), [0.0, 0.0])


def test_each_row_uses_the_overload_for_its_own_argument_kinds():
    assert evaluate_expression("x.substring(0, y)", x=["abc", "abc"], y=[1, 2.0]) == ["a", "ab"]
