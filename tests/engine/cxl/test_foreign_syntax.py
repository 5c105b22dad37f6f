"""SQL and the syntax of other languages get one error, whose fix is valid CXL."""

import pytest

from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.cxl import types
from clinker_engine.cxl.checker.columns import NonIdentifierColumn
from clinker_engine.cxl.cursor import analyze_cursor
from clinker_engine.cxl.schema import Column, Schema
from clinker_engine.cxl.syntax.tokens import to_cxl_name
from tests.support.cxl import apply_first_fix, check_cxl, list_diagnostics, make_environment
from tests.support.transforms import evaluate_expression


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('name in ["a"]', 'name == "a"'),
        ('name in ["a"] and paid', 'name == "a" and paid'),
        ("paid and qty + 1 IN (1, 2)", "paid and (qty + 1 == 1 or qty + 1 == 2)"),
        ("name.trim() not in ('a', 'b')", "name.trim() != 'a' and name.trim() != 'b'"),
        ("rebate is not null", "rebate != null"),
        ("rebate IS NULL or paid", "rebate == null or paid"),
        ("qty between 1 and 5", "qty >= 1 and qty <= 5"),
        ("qty not between 1 and 5 and paid", "(qty < 1 or qty > 5) and paid"),
        ("name like 'a%'", "name.starts_with('a')"),
        ("name not like '%a%'", "not name.contains('a')"),
        ("name like 'a_.%'", r'name.matches("^a.\\..*$")'),
        ("cast(qty + 1 as varchar(10))", "(qty + 1).to_string()"),
        ("case when qty = 1 AND paid then 1 when paid then 2 else NULL end",
         "if qty == 1 and paid then 1 else if paid then 2 else null"),
        ('CASE qty\n  WHEN 1 THEN "a"\n  ELSE "b"\nEND', 'if qty == 1 then "a" else "b"'),
        ("case when paid then 1 else 2 end * 3", "(if paid then 1 else 2) * 3"),
        ("COALESCE(rebate, 1)", "rebate ?? 1"),
        ("coalesce(rebate, 1) + 1", "(rebate ?? 1) + 1"),
        ("iif(paid, 1, 2)", "if paid then 1 else 2"),
        ("nullif(qty, 0)", "if qty == 0 then null else qty"),
        ("nullif(qty + 1, -1)", "if qty + 1 == -1 then null else qty + 1"),
        ("nullif(not paid, qty > 1)", "if (not paid) == (qty > 1) then null else not paid"),
        ("nullif(paid or false, true)", "if (paid or false) == true then null else paid or false"),
        ("coalesce(1 + if paid then 1 else rebate, 2)", "(1 + if paid then 1 else rebate) ?? 2"),
        ("iif(paid, 1 + if paid then 1, 2)", "if paid then (1 + if paid then 1) else 2"),
        ("case not paid when qty > 1 then 1 else 2 end", "if (not paid) == (qty > 1) then 1 else 2"),
        ("qty in (rebate ?? 1, -2)", "qty == (rebate ?? 1) or qty == -2"),
        ("qty in (1, 2) == paid", "(qty == 1 or qty == 2) == paid"),
        ("SUBSTRING(name, 1, 3)", "name.substring(0, 3)"),
        ("substr(name, qty + 1)", "name.substring(qty + 1 - 1)"),
        ("substr(name, rebate ?? 1)", "name.substring((rebate ?? 1) - 1)"),
        ("qty // the number sold", "qty # the number sold"),
        ("qty;emit b = 1", "qty emit b = 1"),
        ('name.trim() || "x"', 'name.trim() + "x"'),
        ('paid || name == "x"', 'paid or name == "x"'),
        ('match name { "a" -> 1\n _ => 2 }', 'match name { "a" => 1\n _ => 2 }'),
        ('match name { "a": 1\n _ => 2 }', 'match name { "a" => 1\n _ => 2 }'),
        ("match { qty = 1 => 1\n _ => 2 }", "match { qty == 1 => 1\n _ => 2 }"),
        ("match { paid => 1\n else => 2 }", "match { paid => 1\n _ => 2 }"),
        ("match { paid => 1\n default => 2 }", "match { paid => 1\n _ => 2 }"),
    ],
)  # fmt: skip
def test_fix_is_the_cxl_spelling(text, expected):
    assert len(list_diagnostics(f"emit a = {text}")) == 1
    assert apply_first_fix(f"emit a = {text}") == f"emit a = {expected}"
    assert list_diagnostics(f"emit a = {expected}") == []


@pytest.mark.parametrize(("value", "expected"), [("ab.c", True), ("abxc", False), ("a.c", False)])
def test_like_pattern_keeps_its_meaning(value, expected):
    fixed_text = apply_first_fix(f"emit a = '{value}' like 'a_.%'")
    assert evaluate_expression(fixed_text.removeprefix("emit a = ")) == [expected]


@pytest.mark.parametrize(("text", "expected"), [("lag(qty, 2)", "$window.lag(2).qty"), ("RANK()", "$window.rank()")])
def test_window_function_is_moved_to_its_scope(text, expected):
    assert apply_first_fix(f"emit a = {text}") == f"emit a = {expected}"


@pytest.mark.parametrize(
    "text",
    [
        "name in tags",
        "qty in (1,",
        "qty // 2",
        "qty // qty",
        "(qty // 2) + 1",
        r"name like 'a\_%'",
        "case when paid then",
        "case # Why.\nwhen paid then 1 end",
    ],
)
def test_form_without_an_equivalent_has_no_fix(text):
    [diagnostic] = check_cxl(f"emit a = {text}").diagnostics
    assert diagnostic.message.startswith("CXL has no")
    assert not diagnostic.fixes


@pytest.mark.parametrize("prefix_length", range(1, len('qty > 1 => name.trim() + "x"')))
@pytest.mark.parametrize("template", ['paid => "a"\n  %s\n  _ => "b"\n', 'paid => "a"\n  %s\n', '%s, _ => "b" '])
def test_incomplete_arm_has_at_most_one_error(template, prefix_length):
    arms = template % 'qty > 1 => name.trim() + "x"'[:prefix_length]
    diagnostics = check_cxl(f"emit a = match {{ {arms}}}").diagnostics
    assert sum(diagnostic.is_error for diagnostic in diagnostics) <= 1


@pytest.mark.parametrize(
    ("column_name", "reference_text"),
    [("unit price", "unit price"), ("Unit-Price", "Unit-Price"), ("Unit Price", "unit_price")],
)
def test_non_identifier_column_has_one_error(column_name, reference_text):
    symbol = Symbol(SymbolKind.COLUMN, column_name, "p", "in")
    [diagnostic] = check_cxl(
        f"emit a = {reference_text} * 2", schema=Schema([Column(column_name, types.INT, symbol)])
    ).diagnostics
    assert (diagnostic.span.text, diagnostic.payload) == (reference_text, NonIdentifierColumn(symbol, "unit_price"))
    assert not diagnostic.fixes


def test_to_cxl_name_converts_text_to_an_identifier():
    assert list(map(to_cxl_name, ["Prix (€) été", "2024 total", "if", "€"])) == ["prix_ete", "_2024_total", "if_", ""]


def test_completion_offers_the_alias_of_a_non_identifier_column():
    names = ("Unit Price", "a.b", "€")
    schema = Schema(Column(name, types.INT, Symbol(SymbolKind.COLUMN, name, "p", "in")) for name in names)
    candidates = analyze_cursor("emit a = ", "", make_environment(schema=schema)).candidates
    assert [candidate.name for candidate in candidates if candidate.type == types.INT] == ["unit_price", "a.b"]


@pytest.mark.parametrize(
    ("closure", "is_renamed"),
    [
        ("[1].map(x => x + [2].map(it => it).length())", True),
        ("[1].map(x => [2].map(it => it + x))", False),
        ("[1].map(it => [2].map(x => it + x))", False),
        ("[1].map(x => [x for x in [2]])", False),
    ],
)
def test_a_closure_parameter_is_renamed_only_if_no_name_is_captured(closure, is_renamed):
    diagnostics = check_cxl(f"emit a = {closure}").diagnostics
    [diagnostic] = [diagnostic for diagnostic in diagnostics if "must be named `it`" in diagnostic.message]
    assert bool(diagnostic.fixes) == is_renamed
