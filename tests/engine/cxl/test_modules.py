"""Modules, and calls into them."""

import pytest

from clinker_engine.cxl.modules import check_file, check_module
from tests.support.cxl import check_cxl, find_module, list_diagnostics, make_fragment


def list_module_diagnostics(text, check=check_module):
    return [
        (diagnostic.rule.code, diagnostic.span.text)
        for diagnostic in check(make_fragment(text), find_module).diagnostics
    ]


def test_a_function_is_typed_for_its_arguments():
    program = check_cxl(
        "use lib.text as t\nuse lib.money\nemit a = t.shout(name)\nemit b = t.shout(null)\nemit c = money.rate"
    )
    assert [str(column.type) for column in program.emitted_columns] == ["string", "string?", "any"]
    assert program.statements[2].value.body.value == 0.2


def test_an_ill_typed_call_is_marked_at_the_call():
    (error,) = check_cxl("use lib.text\nemit a = text.shout(qty)").diagnostics
    assert (error.rule.code, error.span.text, error.notes[0].span.text) == ("E200", "shout", "upper")


@pytest.mark.parametrize(
    ("expression", "code", "marked_text"),
    [
        ("money.levy(1)", "E203", "levy"),
        ("money.rate()", "E203", "rate"),
        ("money.tax", "E203", "tax"),
        ("money.tax(1, 2)", "E200", "tax"),
        ("money", "E203", "money"),
    ],
)
def test_a_misused_module_member_is_an_error(expression, code, marked_text):
    assert list_diagnostics(f"use lib.money\nemit a = {expression}") == [(code, marked_text)]


def test_a_missing_module_is_reported_once():
    assert list_diagnostics("use lib.gone\nemit a = gone.f(1).upper() + gone.k") == [("module-error", "lib.gone")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("let a = b + 1\nlet b = 2\nfn f(x) = x + a + $vars.any", []),
        ("use lib.text\nfn f(x) = text.shout(x)", []),
        ("let a = b\nlet b = a", [("module-error", "a")]),
        ("let a = 1\nfn a() = 2", [("module-error", "a")]),
        ("fn f(x, x) = x", [("module-error", "x")]),
        ("fn f(x) = x + qty", [("E203", "qty")]),
        ("fn f(x) = x\nfn g(x) = f(x)", [("E203", "f")]),
        ("fn f(x) = x +\nfn g(x) = x", [("E202", "+")]),
        ("fn f(x) = x\nemit a = 1", [("misplaced-cxl", "emit a = 1")]),
    ],
)
def test_module_declarations_are_checked(text, expected):
    assert list_module_diagnostics(text) == expected


def test_a_script_reads_unknown_columns():
    assert list_module_diagnostics("emit a = anything.upper()\nemit b = 1 + 'x'", check_file) == [("E200", "+")]


def test_a_member_is_documented_by_the_comment_above():
    member = find_module("lib.money").members["tax"]
    assert (member.signature, member.doc) == ("tax(amount)", "The tax on an amount.")


def test_imports_come_first():
    assert list_module_diagnostics("let a = 1\nuse lib.text") == [("E202", "use")]
