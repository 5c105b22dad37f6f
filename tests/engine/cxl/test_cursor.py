"""Completions and signatures at a cursor, which `|` marks."""

import pytest

from clinker_engine.cxl.cursor import analyze_cursor, find_expression_at
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.highlight import iter_highlights
from tests.support.cxl import check_cxl, make_environment


def analyze_at_cursor_marker(text, context=CxlContext.TRANSFORM):
    return analyze_cursor(*text.split("|"), make_environment(context))


def get_candidate_names(text, context=CxlContext.TRANSFORM):
    return [candidate.name for candidate in analyze_at_cursor_marker(text, context).candidates]


@pytest.mark.parametrize(
    ("text", "expected_name", "excluded_name"),
    [
        ("em|", "emit", "qty"),
        ("emit a = |", "qty", "emit"),
        ("let net = 1\nemit a = (|\nlet late = 2", "net", "late"),
        ("emit a = [| for t in tags]", "t", "it"),
        ("emit each t in tags { emit a = 1 }\nemit b = |", "qty", "t"),
        ("emit a = tags.map(it => |", "it", "then"),
        ("emit a = if paid |", "then", "qty"),
        ("emit a = if paid then 1\n|", "else", "qty"),
        ("emit a = match {\n  paid => 1\n  |\n}", "paid", "emit"),
        ("emit a = (name.length() + 1).|", "abs", "upper"),
        ("filter paid && name.up|", "upper", "abs"),
        ("emit a = $|", "$vars", "$window"),
        ("emit a = $vars.|", "limit", "upper"),
        ("emit a = $source.web.|", "code", "row"),
        ("emit a = $doc.head.|", "batch", "upper"),
        ("emit a = ship.|", "city", "upper"),
        ("emit $record.|", "score", "upper"),
        ("use lib.money as m\nemit a = m.|", "tax", "upper"),
    ],
)
def test_candidates_depend_on_the_cursor_position(text, expected_name, excluded_name):
    assert expected_name in get_candidate_names(text)
    assert excluded_name not in get_candidate_names(text)


def test_candidates_follow_the_context():
    assert get_candidate_names("emit x = b.|", CxlContext.COMBINE_BODY) == ["name", "due"]
    assert "sum" in get_candidate_names("emit a = |", CxlContext.AGGREGATE)
    assert "sum" not in get_candidate_names("emit a = max(|", CxlContext.AGGREGATE)
    assert "lag" in get_candidate_names("emit a = $window.|", CxlContext.WINDOWED_TRANSFORM)
    assert "qty" in get_candidate_names("emit a = $window.lag(1).|", CxlContext.WINDOWED_TRANSFORM)
    assert {"amount", "rate"} <= set(get_candidate_names("let rate = 1\nfn f(amount) = |", CxlContext.MODULE))


@pytest.mark.parametrize("text", ["emit a = 'na|'", "# na|", "emit a = 1|", "let |"])
def test_literals_comments_and_new_names_have_no_candidates(text):
    assert get_candidate_names(text) == []


def test_cursor_has_the_typed_prefix_and_module_path():
    assert analyze_at_cursor_marker("emit a = $va|rs").prefix == "$va"
    assert analyze_at_cursor_marker("use lib.mo|").module_id_parts == ("lib",)


def test_cursor_has_the_enclosing_call_and_argument_index():
    call = analyze_at_cursor_marker("emit a = name.replace([1, 2].join(','), '|").call
    assert (call.callee.name, call.argument_index) == ("replace", 1)
    assert analyze_at_cursor_marker("emit a = name.trim() + |").call is None


def test_the_innermost_expression_at_an_offset_is_found():
    text = "emit a = name.length() * price"
    program = check_cxl(text)
    type_by_word = {
        word: str(find_expression_at(program, text.index(word) + 1).type) for word in ("name", "length", "* ")
    }
    assert type_by_word == {"name": "string", "length": "int", "* ": "float"}


def test_each_token_is_highlighted_with_its_category():
    tokens = [
        (token.span.text, token.category, bool(token.occurrence))
        for token in iter_highlights(check_cxl("filter qty.abs() > 1 #x"))
    ]
    assert tokens == [
        ("filter", "keyword", False),
        ("qty", "variable", True),
        ("abs", "method", False),
        (">", "operator", False),
        ("1", "number", False),
        ("#x", "comment", False),
    ]
