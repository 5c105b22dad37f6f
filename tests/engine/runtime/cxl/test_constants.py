"""Constant arrays and maps are held once, and give the same results as per-row ones."""

import polars as pl
import pytest

from clinker_engine.runtime.cxl import closures, scope
from clinker_engine.runtime.cxl.kernels import strings
from clinker_engine.runtime.cxl.statements import StatementRunner
from tests.support.runs import CONTINUE_ON_ERROR, node, sink, source
from tests.support.transforms import assert_identical, evaluate_expression, run_transform

INPUT_COLUMNS = {
    "ints": [2, None, 0, 7, 3, 2],
    "strings": ["b", None, "", "zz", "b", "a"],
    "mixed": [2, 2.0, "b", None, 0, [1]],
}


@pytest.mark.parametrize("min_scan_rows", [1, 1000], ids=["per-item", "sliced"])
@pytest.mark.parametrize("input_values", INPUT_COLUMNS.values(), ids=INPUT_COLUMNS)
@pytest.mark.parametrize(
    "expression",
    [
        "[1, 2, 2, -3].any(it => it == x)",
        "['a', null, 'b'].any(it => x == it)",
        "['a', null, 'b'].find(it => it == x)",
        "[6, 'b', 0].find(it => it / x == 3)",
        "[].any(it => it == 1 / x)",
        "[1, 2, 3].filter(it => it > x)",
        "[1, 2].map(it => it * 2)[x]",
        "if x == 2 then [1, 0].map(it => 1 / it)",
        "[n + x for n in [1, 2, 3] if n != 2]",
        "{a: 1, b: [2, {c: null}]}[x]",
        "{}[x]",
    ],
)
def test_many_rows_give_the_same_as_one_at_a_time(monkeypatch, expression, input_values, min_scan_rows):
    monkeypatch.setattr(closures, "_MAX_SLICE_ITEMS", 7)
    monkeypatch.setattr(closures, "_MIN_SCAN_ROWS", min_scan_rows)
    assert_identical(
        evaluate_expression(expression, x=input_values), evaluate_expression(expression, 1, x=input_values)
    )


def test_a_constant_is_not_repeated_for_each_row(monkeypatch):
    original_new_from_index = pl.Series.new_from_index

    def broadcast_asserting_not_list(column, index, length):
        assert not isinstance(column.dtype, pl.List), "a container was broadcast"
        return original_new_from_index(column, index, length)

    monkeypatch.setattr(pl.Series, "new_from_index", broadcast_asserting_not_list)
    expression = "[[1, 2].map(it => it * 2).any(it => it == x), {a: 5}[x.to_string()], [7, 8, 9][x]]"
    assert evaluate_expression(expression, x=[1, 2]) == [[False, None, 8], [True, None, 9]]


@pytest.mark.parametrize("first_statement", ["", "distinct by x"])
def test_a_batch_is_split_if_repeat_would_exceed_max_result_bytes(monkeypatch, first_statement):
    monkeypatch.setattr(scope, "MAX_RESULT_BYTES", 2500)
    row_counts, apply_per_row = [], strings.apply_per_row
    monkeypatch.setattr(
        strings,
        "apply_per_row",
        lambda function: lambda *columns: row_counts.append(len(columns[0])) or apply_per_row(function)(*columns),
    )
    outcome = run_transform(f"{first_statement}\nemit r = x.repeat(1000).length()", x=list("abcdefg"))
    assert outcome.get_column() == [1000] * 7
    assert max(row_counts) == 2


@pytest.mark.parametrize("first_statement", ["", "distinct by x"])
@pytest.mark.parametrize(
    "expression",
    [
        "(if x > 2 then LIST else [1])[x]",
        "((if x > 2 then [x]) ?? LIST)[x]",
        "{a: LIST, b: [1]}[if x > 2 then 'a' else 'b'][x]",
        "[LIST, [x]][0][x]",
        "LIST.remove(x)[3]",
    ],
)
def test_a_batch_is_split_if_copies_of_a_constant_would_exceed_max_result_bytes(
    monkeypatch, first_statement, expression
):
    cxl = f"{first_statement}\nemit r = {expression.replace('LIST', str(list(range(100))))}"
    expected = run_transform(cxl, x=list(range(7))).get_column()
    monkeypatch.setattr(scope, "MAX_RESULT_BYTES", 2000)
    row_counts, original_emit_rows = [], StatementRunner._emit_rows
    monkeypatch.setattr(
        StatementRunner,
        "_emit_rows",
        lambda runner, rows, order: row_counts.append(rows.length) or original_emit_rows(runner, rows, order),
    )
    assert run_transform(cxl, x=list(range(7))).get_column() == expected
    assert max(row_counts) == 2


def test_a_route_condition_on_a_split_batch_keeps_its_rows_and_failures(run, monkeypatch):
    monkeypatch.setattr(scope, "MAX_RESULT_BYTES", 50)
    conditions = {"listed": "(if x > 2 then [3, 2, 9] else [12]).any(it => it == 12 / x)"}
    route = node("route", "by_list", "numbers", conditions=conditions, default="other")
    result = run(
        source("numbers", "x:int", "1 2 3 4 0 5 7"), route, sink("by_list.listed"), error_handling=CONTINUE_ON_ERROR
    )
    assert (result.get_rows_text(), result.report.dead_letter_count) == ("1 4 5", 1)
