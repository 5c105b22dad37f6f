"""One syntax error gives one diagnostic, at its token, with a fix if the intent is unambiguous."""

import pytest

from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.tree import Arithmetic, Coalesce, Conditional, UnaryOperation
from tests.support.cxl import apply_first_fix, check_cxl, list_diagnostics


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "emit a = 1 emit b = 2",
        "emit a = if paid then 1\n  # why\n\n  else 2",
        'emit a = match name {\n  "x" => 1\n  "y" => 2, _ => 3,\n}',
        "emit a = [\n  1,\n  2,\n]\nemit b = {\n  k: 1,\n  [name]:\n 2\n}",
        "emit a = [t\n  for t in tags\n  if t > 1]",
        "emit each t in tags outer { emit a = t }",
        "emit a = #2024-3-5# # a comment\nemit b = '#'",
        "emit letter = 1\nemit emitted = 007",
        'trace warn if paid ("a" + "b")',
        "emit a = 1 + if paid then 2 else 3",
        "emit a = tags.filter(it => it > 1).length",
        "let outer = tags\nemit each t in outer { emit a = t }",
        "emit a = 1\r\nemit b = 2\remit c = 3",
    ],
)
def test_valid_syntax_has_no_diagnostics(text):
    assert list_diagnostics(text) == []


@pytest.mark.parametrize(
    ("text", "marked_text", "fixed_text"),
    [
        ("filter paid && paid", "&&", "filter paid and paid"),
        ("filter paid||paid", "||", "filter paid or paid"),
        ("filter !paid", "!", "filter not paid"),
        ("filter qty = 1", "=", "filter qty == 1"),
        ("filter qty <> 1", "<>", "filter qty != 1"),
        ("emit a == 1", "==", "emit a = 1"),
        ("emit a = 1;", ";", "emit a = 1"),
        ("total = 1", "total", "emit total = 1"),
        ("emti total = 1", "emti", "emit total = 1"),
        ("emit a =\n  1", "=", "emit a = 1"),
        ("emit a = qty\n  + 1\n  + 2", "+", "emit a = qty + 1 + 2"),
        ("emit a = name\n  .upper()", ".", "emit a = name.upper()"),
        ('emit a = name.replace(\n  "a",\n  "b"\n)', "(", 'emit a = name.replace("a", "b")'),
        ("emit a = (1 + 2", "(", "emit a = (1 + 2)"),
        ("emit a = if paid 1 else 2", "1", "emit a = if paid then 1 else 2"),
        ("emit a = [1 2]", "2", "emit a = [1, 2]"),
        ('emit a = "open', '"open', 'emit a = "open"'),
        ("emit a = “x”", "“x”", 'emit a = "x"'),
        ("emit a = #2024-01-02", "#2024-01-02", "emit a = #2024-01-02#"),
        ("#1 first", "#1 first", "# 1 first"),
        ("// note\nemit a = 1", "// note", "# note\nemit a = 1"),
        ("emit a =\u00a01", "\u00a0", "emit a = 1"),
        ("emit a = now()", "()", "emit a = now"),
        ('trace if paid then "x"', "then", 'trace if paid  "x"'),
        ("emit a = tags.map(t => {t: t})", "t", "emit a = tags.map(it => {t: it})"),
        ("emit a = 1 < qty < 9", "<", "emit a = 1 < qty and qty < 9"),
        ("emit a = if paid ?? false then 1", "??", "emit a = if (paid ?? false) then 1"),
        ("emit a = $var.limit", "$var", "emit a = $vars.limit"),
        ("emit a = $limit", "$limit", "emit a = $vars.limit"),
        ("use lib.text\nemit a = text::shout(name)", "::", "use lib.text\nemit a = text.shout(name)"),
    ],
)
def test_token_error_has_a_fix(text, marked_text, fixed_text):
    assert list_diagnostics(text) == [("E202", marked_text)]
    assert apply_first_fix(text) == fixed_text
    assert list_diagnostics(fixed_text) == []


@pytest.mark.parametrize(
    ("text", "marked_text"),
    [
        ("emit", "emit"),
        ("emit a =", "="),
        ("emit a = qty *", "*"),
        ("emit a = name.", "."),
        ("emit a = qty * / 2", "/"),
        ("emit a = 1)", ")"),
        ("emit by = 1", "by"),
        ("emit a = größe", "größe"),
        ("emit a = paid ? 1 : 2", "?"),
        ("emit a = #2023-02-29#", "#2023-02-29#"),
        ("emit a = 9223372036854775808", "9223372036854775808"),
        ("emit a = {k: 1, k: 2}", "k"),
        ("emit a = (qty == 1) == paid", "=="),
        ("emit a = match qty {\n 1 =>\n _ => 2\n}", "=>"),
        ("emit each t in tags {\n emit a = t", "emit each t in tags {"),
        ("emit a = 1\n}", "}"),
        ("emit a = 1\nuse lib.text", "use"),
        ("emit $vars.limit = 1", "$vars"),
        ("emit a = $doc.head", "$doc.head"),
    ],
)
def test_invalid_syntax_has_one_error_at_its_token(text, marked_text):
    assert list_diagnostics(text) == [("E202", marked_text)]


def test_a_syntax_error_neither_hides_nor_causes_other_errors():
    text = "let net = price *\nemit a = net.upper() + nmae\nemit b = (\nemit c = 1"
    assert list_diagnostics(text) == [("E202", "*"), ("E203", "nmae"), ("E202", "(")]
    assert [column.name for column in check_cxl(text).emitted_columns] == ["a", "b", "c"]


def test_a_condition_is_one_expression():
    assert list_diagnostics("filter paid", CxlContext.CONDITION) == [("E202", "filter")]
    assert apply_first_fix('name = "x"', CxlContext.CONDITION) == 'name == "x"'
    assert list_diagnostics("count(*) > 1 3", CxlContext.CULL_RULE) == [("E202", "3")]
    assert list_diagnostics("# nothing", CxlContext.CONDITION) == [("E202", "# nothing")]


def test_operators_are_grouped_by_precedence():
    assert isinstance(check_cxl("rebate > 0 ?? false", CxlContext.CONDITION).expression, Coalesce)
    assert isinstance(check_cxl("not qty == 1", CxlContext.CONDITION).expression, UnaryOperation)
    arithmetic = check_cxl("emit a = 1 - 2 * 3 + 4").statements[0].value
    assert [(step.operator, step.operand.span.text) for step in arithmetic.steps] == [("-", "2 * 3"), ("+", "4")]


def test_long_chains_are_flat():
    arithmetic = check_cxl("emit a = " + " + ".join(["qty"] * 3000)).statements[0].value
    assert isinstance(arithmetic, Arithmetic) and len(arithmetic.steps) == 2999
    conditional_program = check_cxl("emit a = " + "\n else ".join(f"if qty == {n} then {n}" for n in range(3000)))
    assert isinstance(conditional_program.statements[0].value, Conditional)
    assert {diagnostic.payload.id for diagnostic in conditional_program.diagnostics} == {"cxl-limits"}


@pytest.mark.parametrize("template", ["({})", "[{}]", "-{}", "{}.abs()", "(1 + {})", "raw.map(it => {})", "{}[0]"])
def test_nesting_beyond_the_depth_limit_is_an_error(template):
    def build_nested_text(depth):
        prefix, suffix = template.split("{}")
        return f"emit a = {prefix * depth}raw{suffix * depth}"

    assert list_diagnostics(build_nested_text(200)) == []
    assert [code for code, _ in list_diagnostics(build_nested_text(5000))] == ["limit"]


def test_an_unset_environment_variable_is_valid_anywhere():
    assert (
        list_diagnostics("filter qty > _unset_\nfilter qty _unset_ 1\nemit a = #_unset_#\nemit b = $vars._unset_") == []
    )


def test_a_chain_of_methods_is_not_deep_but_has_a_limit():
    assert list_diagnostics("emit a = 'x'" + ".upper()" * 1000) == []
    assert [code for code, _ in list_diagnostics("emit a = 'x'" + ".upper()" * 3000)] == ["limit"]
