"""Names, types, and what each context allows."""

import pytest

from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.join_conditions import split_where
from clinker_engine.cxl.schema import UNKNOWN_SCHEMA, Schema
from tests.support.cxl import INPUT_SCHEMA, apply_first_fix, check_cxl, list_diagnostics

TRANSFORM_CONTEXT = CxlContext.TRANSFORM
WINDOW_CONTEXT = CxlContext.WINDOWED_TRANSFORM
AGGREGATE_CONTEXT = CxlContext.AGGREGATE
COMBINE_BODY_CONTEXT = CxlContext.COMBINE_BODY


@pytest.mark.parametrize(
    ("context", "expression", "expected_type"),
    [
        (TRANSFORM_CONTEXT, "qty / 2", "int"),
        (TRANSFORM_CONTEXT, "qty * price", "float"),
        (TRANSFORM_CONTEXT, "fee * rebate", "decimal?"),
        (TRANSFORM_CONTEXT, "fee * qty.abs()", "any"),
        (TRANSFORM_CONTEXT, "rebate > 1", "bool?"),
        (TRANSFORM_CONTEXT, "rebate == 1", "bool"),
        (TRANSFORM_CONTEXT, "rebate ?? 0.5", "float"),
        (TRANSFORM_CONTEXT, 'rebate ?? "none"', "string"),
        (TRANSFORM_CONTEXT, "if paid then 1", "int?"),
        (TRANSFORM_CONTEXT, 'if paid then 1 else "a"', "any"),
        (TRANSFORM_CONTEXT, 'match qty { 1 => "a", 2 => 2, _ => 1.5 }', "float"),
        (TRANSFORM_CONTEXT, "rebate.to_string()", "string?"),
        (TRANSFORM_CONTEXT, "rebate.is_null()", "bool"),
        (TRANSFORM_CONTEXT, "name.try_int()", "int"),
        (TRANSFORM_CONTEXT, "fee.round(2)", "decimal"),
        (TRANSFORM_CONTEXT, "qty.round()", "float"),
        (TRANSFORM_CONTEXT, "seen.add_days(1)", "date_time"),
        (TRANSFORM_CONTEXT, "tags.find(it => it > 1)", "any"),
        (TRANSFORM_CONTEXT, "ship.city", "string"),
        (TRANSFORM_CONTEXT, "$source.web.code.length()", "int"),
        (TRANSFORM_CONTEXT, "$doc.head.batch", "any"),
        (AGGREGATE_CONTEXT, "sum(rebate)", "int"),
        (AGGREGATE_CONTEXT, "max(rebate)", "int?"),
        (AGGREGATE_CONTEXT, "avg(fee)", "decimal"),
        (AGGREGATE_CONTEXT, "weighted_avg(qty, qty) / count(*)", "float"),
        (WINDOW_CONTEXT, "$window.lag(1).name", "string?"),
        (WINDOW_CONTEXT, "$window.lead().name", "string?"),
        (WINDOW_CONTEXT, "$window.sum(qty)", "numeric"),
        (COMBINE_BODY_CONTEXT, "b.due.diff_days(a.due) + qty", "int"),
    ],
)
def test_expression_type_is_inferred(context, expression, expected_type):
    program = check_cxl(f"emit out = {expression}", context)
    assert [diagnostic.message for diagnostic in program.diagnostics if diagnostic.is_error] == []
    assert str(program.emitted_columns[0].type) == expected_type


@pytest.mark.parametrize(
    ("context", "text", "code", "marked_text"),
    [
        (TRANSFORM_CONTEXT, "emit a = qty and paid", "E200", "qty"),
        (TRANSFORM_CONTEXT, "emit a = tags.contains('x')", "E200", "contains"),
        (TRANSFORM_CONTEXT, "emit a = name.replace('x')", "E200", "replace"),
        (TRANSFORM_CONTEXT, "emit a = name.trim(' ')", "E200", "' '"),
        (TRANSFORM_CONTEXT, "emit a = tags.map('x')", "E200", "'x'"),
        (TRANSFORM_CONTEXT, "emit a = name.matches('(?=x)')", "E200", "'(?=x)'"),
        (TRANSFORM_CONTEXT, "emit a = name.qty", "E200", "qty"),
        (TRANSFORM_CONTEXT, "emit a = [t for t in name]", "E200", "name"),
        (TRANSFORM_CONTEXT, "emit a = {[qty]: 1}", "E200", "qty"),
        (TRANSFORM_CONTEXT, "filter qty", "E200", "qty"),
        (TRANSFORM_CONTEXT, "emit a = sum(qty)", "E200", "sum"),
        (TRANSFORM_CONTEXT, "emit a = raw.shout()", "unknown-method", "shout"),
        (TRANSFORM_CONTEXT, "emit a = it", "E203", "it"),
        (TRANSFORM_CONTEXT, "emit a = [qty for qty in tags]", "E203", "qty"),
        (TRANSFORM_CONTEXT, "emit each t in tags { emit a = 1 }\nemit b = t", "E203", "t"),
        (TRANSFORM_CONTEXT, "distinct by nothing", "E203", "nothing"),
        (TRANSFORM_CONTEXT, "emit a = $doc.head.batch[qty]", "E340", "qty"),
        (TRANSFORM_CONTEXT, "emit a = $window.count()", "misplaced-cxl", "$window"),
        (TRANSFORM_CONTEXT, "emit each t in tags { filter paid }", "misplaced-cxl", "filter"),
        (AGGREGATE_CONTEXT, "emit a = qty", "E200", "qty"),
        (AGGREGATE_CONTEXT, "let twice = qty * 2\nemit a = twice", "E200", "twice"),
        (AGGREGATE_CONTEXT, "emit a = $source.row", "E200", "$source.row"),
        (AGGREGATE_CONTEXT, "emit a = max(sum(qty))", "E200", "sum"),
        (AGGREGATE_CONTEXT, "emit a = sum()", "E200", "sum"),
        (AGGREGATE_CONTEXT, "emit a = weighted_avg(fee, price)", "E200", "weighted_avg"),
        (AGGREGATE_CONTEXT, "filter count(*) > 1", "E200", "count"),
        (AGGREGATE_CONTEXT, "let n = count(*)\nemit a = n", "misplaced-cxl", "count"),
        (AGGREGATE_CONTEXT, "distinct", "misplaced-cxl", "distinct"),
        (AGGREGATE_CONTEXT, "emit $record.score = 1", "misplaced-cxl", "$record.score"),
        (WINDOW_CONTEXT, "emit a = $window.sum(null)", "E200", "null"),
        (WINDOW_CONTEXT, "emit a = $window.sum(name)", "E200", "name"),
        (WINDOW_CONTEXT, "emit a = $window.any($window.count() > 1)", "E200", "$window"),
        (WINDOW_CONTEXT, "emit a = $window.lag(1).weight", "E203", "weight"),
        (COMBINE_BODY_CONTEXT, "emit x = name", "ambiguous-column", "name"),
        (COMBINE_BODY_CONTEXT, "emit x = b.qty", "E308", "qty"),
        (COMBINE_BODY_CONTEXT, "emit x = orders.qty", "E308", "orders"),
        (CxlContext.COMBINE_WHERE, "a.qty == b.qty", "E304", "qty"),
        (CxlContext.COMBINE_WHERE, "a.rebate > 1", "E303", "a.rebate > 1"),
        (CxlContext.COMBINE_WHERE, "a.name == b.name and a.qty", "E200", "a.qty"),
        (CxlContext.ENVELOPE_HEADER, "emit a = qty", "E353", "qty"),
        (CxlContext.ENVELOPE_FOOTER, "emit a = sum(qty * 2)", "E354", "qty * 2"),
        (CxlContext.LABEL_SELECTOR, "$vars.limit > 1", "misplaced-cxl", "$vars"),
    ],
)
def test_invalid_program_has_one_error_at_its_cause(context, text, code, marked_text):
    assert list_diagnostics(text, context) == [(code, marked_text)]


@pytest.mark.parametrize(
    ("text", "fixed_text"),
    [
        ("emit a = prcie", "emit a = price"),
        ("emit a = ship.cty", "emit a = ship.city"),
        ("emit a = $vars.limt", "emit a = $vars.limit"),
        ("emit a = name.uppercase()", "emit a = name.upper()"),
        ("emit a = name.startswith('x')", "emit a = name.starts_with('x')"),
        ("emit a = round(qty * price, 2)", "emit a = (qty * price).round(2)"),
        ("filter paid AND paid", "filter paid and paid"),
        ("filter name > 100", "filter name.to_int() > 100"),
        ('filter qty == "7"', "filter qty == 7"),
        ('filter due > "2024-01-31"', "filter due > #2024-01-31#"),
        ("filter seen > due", 'filter seen.format_date("%F").to_date() > due'),
        ('emit a = "n" + qty', 'emit a = "n" + qty.to_string()'),
        ("emit a = fee * 1.2", 'emit a = fee * "1.2".to_decimal()'),
        ("emit a = due - due", "emit a = due.diff_days(due)"),
        ("emit a = (qty + 1).pad_left(3)", "emit a = (qty + 1).to_string().pad_left(3)"),
        ("filter rebate > 0", "filter rebate > 0 ?? false"),
        ("emit a = match qty { 1 => 2 }", "emit a = match qty { 1 => 2, _ => null }"),
        ("emit a = match qty {\n  1 => 2,\n}", "emit a = match qty {\n  1 => 2,\n  _ => null\n}"),
        ("emit a = qty * 2\nemit b = a", "let a = qty * 2\nemit a = a\nemit b = a"),
    ],
)
def test_error_has_a_fix(text, fixed_text):
    assert len([diagnostic for diagnostic in check_cxl(text).diagnostics if diagnostic.is_error]) == 1
    assert apply_first_fix(text) == fixed_text
    assert not any(diagnostic.is_error for diagnostic in check_cxl(fixed_text).diagnostics)


def test_a_window_function_cannot_read_a_loop_name():
    assert ("misplaced-cxl", "t") in list_diagnostics(
        "emit each t in tags { emit a = $window.any(qty > t) }", WINDOW_CONTEXT
    )


def test_unknown_columns_cause_no_errors():
    assert list_diagnostics("filter anything.upper() > other + 1", schema=UNKNOWN_SCHEMA) == []


def test_emits_keep_their_first_position_and_last_type():
    program = check_cxl("emit a = 1\nemit each t in tags { emit b = t }\nemit a = name")
    assert [(column.name, str(column.type)) for column in program.emitted_columns] == [("a", "string"), ("b", "any")]


def test_lineage_follows_lets_and_loops():
    lineage = check_cxl("let net = qty * price\nemit each t in tags { emit a = net + t }\nemit b = 1").compute_lineage()
    assert {name: {symbol.name for symbol in input_symbols} for name, input_symbols in lineage.items()} == {
        "a": {"qty", "price", "tags"},
        "b": set(),
    }


def test_program_lists_its_variable_reads_and_writes():
    program = check_cxl("use lib.money\nemit $record.score = $source.row + money.cap()")
    assert [(read.name, read.span.text) for read in program.variable_reads] == [
        ("row", "$source.row"),
        ("limit", "cap"),
    ]
    assert [write.span.text for write in program.variable_writes] == ["$record.score"]


def test_where_is_split_into_equalities_ranges_and_filters():
    text = "b.name == a.name.lower() and (a.due < b.due and a.qty > 1) and (a.name == b.name or a.paid)"
    conjuncts = split_where(check_cxl(text, CxlContext.COMBINE_WHERE).expression)
    assert [
        (comparison.left_qualifier, comparison.right_qualifier)
        for comparison in conjuncts.equalities + conjuncts.range_comparisons
    ] == [
        ("b", "a"),
        ("a", "b"),
    ]
    assert [conjunct.span.text for conjunct in conjuncts.residual_predicates] == [
        "a.qty > 1",
        "a.name == b.name or a.paid",
    ]


def test_every_builtin_example_passes_the_check():
    schema = INPUT_SCHEMA.with_columns([INPUT_SCHEMA.get("qty")._replace(name="amount")])
    for context, functions_by_name in (
        (TRANSFORM_CONTEXT, METHOD_BY_NAME),
        (AGGREGATE_CONTEXT, AGGREGATE_BY_NAME),
        (WINDOW_CONTEXT, WINDOW_FUNCTION_BY_NAME),
    ):
        for function in functions_by_name.values():
            diagnostics = list_diagnostics(f"emit out = {function.example}", context, schema=schema)
            assert [code for code, _ in diagnostics if code != "not-portable"] == [], function.name


@pytest.mark.parametrize(
    "expression",
    [
        "if paid then fee else 1.5",
        "if paid then 1.5 else if qty > 1 then 2 else fee",
        "match qty { 1 => fee, 2 => name, _ => 1.5 }",
        "(if paid then fee) ?? null ?? 1.5",
    ],
)
def test_decimal_and_float_alternatives_are_a_type_error(expression):
    assert list_diagnostics(f"emit a = {expression}") == [("E200", "1.5")]
    assert apply_first_fix(f"emit a = {expression}") == f"emit a = {expression}".replace("1.5", '"1.5".to_decimal()')


def test_an_aggregate_may_iterate_over_a_group_value():
    assert (
        list_diagnostics(
            "emit a = [n * 2 for n in collect(qty)]\nemit b = collect(qty).map(it => it)", AGGREGATE_CONTEXT
        )
        == []
    )
    assert list_diagnostics("emit a = [n for n in tags]", AGGREGATE_CONTEXT) == [("E200", "tags")]
    assert list_diagnostics("emit a = [sum(n) for n in [1]]", AGGREGATE_CONTEXT) == [("misplaced-cxl", "n")]


def test_a_copy_through_a_let_stays_multiple():
    schema = Schema([INPUT_SCHEMA.get("tags")._replace(multiple=True)])
    program = check_cxl("let copy = tags\nemit a = copy\nemit b = copy.remove(0)", schema=schema)
    assert [column.multiple for column in program.emitted_columns] == [True, False]
