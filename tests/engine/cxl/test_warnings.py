"""Warnings, and similar valid programs that must get none."""

import pytest

from clinker_engine.cxl.environment import CxlContext
from tests.support.cxl import apply_first_fix, check_cxl, list_diagnostics


@pytest.mark.parametrize(
    ("text", "code", "marked_text"),
    [
        ("emit a = match { qty > 0 => 1, qty > 9 => 2, _ => 3 }", "unreachable", "qty > 9"),
        ("emit a = if qty <= 5 then 1 else if qty == 5 and paid then 2", "unreachable", "qty == 5 and paid"),
        ("emit a = if paid or qty > 1 then 1 else if paid then 2", "unreachable", "paid"),
        ("emit a = match name { 'x' => 1, \"x\" => 2, _ => 3 }", "unreachable", '"x"'),
        ("emit a = match name { _ => 1, 'x' => 2 }", "unreachable", "'x' => 2"),
        ("emit a = match name { 1 => 1, _ => 2 }", "unreachable", "1"),
        ("let spare = 1", "unused-let", "spare"),
        ("emit a = 1\nemit a = 2", "overwritten-emit", "emit a = 1"),
        ("emit qty = qty + 1\nemit b = qty", "stale-read", "qty"),
        ("emit a = qty > null", "constant-condition", "qty > null"),
        ("emit a = paid < true", "constant-condition", "paid < true"),
        ("filter qty == 1 and qty == 2", "constant-condition", "and"),
        ("filter name != 'a' or name != 'b'", "constant-condition", "or"),
        ("filter name.upper() == 'abc'", "constant-condition", "'abc'"),
        ("emit a = match raw.type_of() { 'Int' => 1, _ => 0 }", "constant-condition", "'Int'"),
        ("emit a = if qty then 1", "constant-condition", "qty"),
        ("emit a = name.upper", "always-null", "upper"),
        ("emit a = 'a' - 'b'", "always-null", "-"),
        ("emit a = qty + null", "always-null", "+"),
        ("emit a = due.hour()", "always-null", "hour"),
        ("emit a = name[0]", "always-null", "name[0]"),
        ("emit a = tags['k']", "always-null", "'k'"),
        ("emit a = not qty", "always-null", "not"),
        ("emit a = name.to_date('%Y-%M-%d')", "bad-date-format", "'%Y-%M-%d'"),
        ("emit a = name.to_datetime('%F')", "bad-date-format", "'%F'"),
        ("emit a = due.format_date('%Q')", "bad-date-format", "'%Q'"),
        ("emit a = due.format_date('%F %H')", "bad-date-format", "'%F %H'"),
        ("emit a = qty\n- 1", "no-effect", "- 1"),
        ("emit $record.rank = 1", "no-effect", "rank"),
        ("emit $record.score = name", "variable-type", "name"),
        ("emit a = name + '!'", "not-portable", "name"),
        ("emit a = 'café'", "not-portable", "'café'"),
        ("emit a = name.matches(name)", "not-portable", "name"),
        ("emit a = seen.diff_months(due)", "not-portable", "diff_months"),
        ("emit a = seen.add_years(1)", "not-portable", "add_years"),
        ("emit a = $vars.start", "not-portable", "$vars.start"),
        ("emit a = tags == [1]", "not-portable", "=="),
        ("let name = 1\nemit a = name + 1", "not-portable", "name"),
        ("emit a = (price ?? 0).round_to(2)", "not-portable", "round_to"),
        ("let net = fee.max(0)\nemit a = net * 1.5", "not-portable", "*"),
        ("emit a = fee.max(0.5)", "not-portable", "0.5"),
        ("emit a = name.left(fee)", "not-portable", "fee"),
        ("emit a = fee > rebate.abs()", "not-portable", "fee"),
        ("emit a = match tags { [1] => 1, _ => 0 }", "not-portable", "[1]"),
        ("emit a = $pipeline.total_count", "not-portable", "$pipeline.total_count"),
        ("emit each t in tags { emit a = t }\nemit late = 1", "not-portable", "late"),
        ("emit each t in tags {\n let qty = qty + t\n emit a = qty\n}", "not-portable", "qty"),
        pytest.param("emit a = " + "rebate ?? " * 256 + "0", "not-portable", "??", id="long-chain"),
        ("distinct\ndistinct by qty", "not-portable", "distinct"),
    ],
)
def test_suspicious_program_has_one_warning(text, code, marked_text):
    assert list_diagnostics(text) == [(code, marked_text)]


@pytest.mark.parametrize(
    "text",
    [
        "emit a = match { qty > 9 => 1, qty >= 9 => 2, price > 10 => 3, qty < 0 => 4, _ => 5 }",
        "emit a = if qty > 0 and paid then 1 else if qty > 5 then 2 else if qty < 0 or qty > 9 then 3",
        "let _spare = 1",
        "trace info 'café'",
        "emit a = (price ?? 0.0).round_to(2)\nemit b = (price * 2).round_to(1)\nemit c = fee > qty.abs()",
        "emit a = [t + 1 for t in tags if t == 'a']",
        "emit early = 1\nemit each t in tags { emit a = t }\nemit each t in tags { emit a = t }",
        "let all = tags.map(it => it)\nemit a = all",
        "emit a = due.diff_months(due)",
        "let sum = 0\nemit each t in tags {\n emit a = sum\n let sum = sum + t\n}",
        "emit a = 1\nemit each t in tags { emit a = t }",
        "emit qty = qty\nemit b = qty",
        "filter rebate == null or qty == 1 and price == 2",
        "filter 'prod' == 'test'",
        "emit a = name.to_date('%d %B %y')\nemit b = name.to_datetime('%s')\nemit c = seen.format_date('%-d %T%.3f')",
        "emit a = name.to_string() + '!'",
        "emit a = ($source.file).file_stem()",
    ],
)
def test_similar_valid_program_has_no_warning(text):
    assert list_diagnostics(text) == []


def test_an_aggregate_may_reuse_a_column_name():
    assert list_diagnostics("emit qty = sum(qty)\nemit most = max(qty)", CxlContext.AGGREGATE) == []


@pytest.mark.parametrize(
    ("expression", "code", "marked_text"),
    [
        ("$window.lag(1)", "always-null", "$window.lag(1)"),
        ("$window.count(qty)", "no-effect", "qty"),
        ("$window.sum(qty).round()", "not-portable", "round"),
        ("$window.sum(qty * 2)", "not-portable", "qty * 2"),
        ("$window.lag(-1).qty", "not-portable", "-1"),
        ("$window.distinct(qty)", "not-portable", "distinct"),
    ],
)
def test_suspicious_window_call_has_one_warning(expression, code, marked_text):
    assert list_diagnostics(f"emit a = {expression}", CxlContext.WINDOWED_TRANSFORM) == [(code, marked_text)]


@pytest.mark.parametrize(
    ("text", "fixed_text"),
    [
        ("emit a = name.upper", "emit a = name.upper()"),
        ("emit a = name + '!'", "emit a = name.to_string() + '!'"),
        ("emit a = extra.city", 'emit a = extra["city"]'),
        ("emit a = fee.max(0.5)", 'emit a = fee.max("0.5".to_decimal())'),
        ("emit a = name.left(fee)", "emit a = name.left(fee.to_int())"),
        ("emit a = qty.round_to(2)", "emit a = qty.round(2)"),
        ("emit a = $source.file.file_stem()", "emit a = ($source.file).file_stem()"),
        ("filter raw.type_of() == 'DateTime'", 'filter raw.type_of() == "datetime"'),
        ("emit a = name.to_datetime('%F %T.%f')", "emit a = name.to_datetime('%F %T%.f')"),
        ("emit a = name.to_date('DD/MM/YYYY')", "emit a = name.to_date('%d/%m/%Y')"),
        ("emit qty = qty + 1\nemit b = qty", "let qty = qty + 1\nemit qty = qty\nemit b = qty"),
    ],
)
def test_fix_removes_the_warning(text, fixed_text):
    assert apply_first_fix(text) == fixed_text
    assert list_diagnostics(fixed_text) == []


@pytest.mark.parametrize(
    ("text", "context"),
    [
        ("filter paid and qty == 1 and qty == 2", CxlContext.TRANSFORM),
        ("emit qty = qty * 2\nemit a = qty\nemit b = $window.sum(qty)", CxlContext.WINDOWED_TRANSFORM),
        ("emit a = name.slice(1, 3)", CxlContext.TRANSFORM),
    ],
)
def test_no_fix_changes_the_meaning_of_other_code(text, context):
    [diagnostic] = check_cxl(text, context).diagnostics
    assert not diagnostic.fixes


def test_a_12_hour_format_needs_am_or_pm_to_parse_a_datetime():
    assert list_diagnostics('emit a = name.to_datetime("%F %I:%M")') == [("bad-date-format", '"%F %I:%M"')]
    assert list_diagnostics('emit a = name.to_datetime("%F %I:%M %p")\nemit b = name.to_date("%F %I:%M")') == []


@pytest.mark.parametrize(
    ("call", "has_warning"),
    [
        ('name.try_datetime("%F %T.%f")', True),
        ('name.to_datetime("%F %T,%f")', True),
        ('name.to_datetime("%F %T.%6f")', False),
        ('name.to_datetime("%F %T.%%f")', False),
        ('name.to_date("%F %T.%f")', False),
        ('name.to_datetime().format_date("%T.%f")', False),
    ],
)
def test_parsing_a_fraction_as_nanoseconds_has_a_warning(call, has_warning):
    diagnostics = check_cxl(f"emit a = {call}").diagnostics
    assert ["`%.f`" in diagnostic.message for diagnostic in diagnostics] == [True] * has_warning
