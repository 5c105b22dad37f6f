"""Properties of the checker and the formatter for any text, valid or not."""

import re
from itertools import pairwise
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clinker_engine.cxl.cursor import analyze_cursor
from clinker_engine.cxl.environment import CxlContext
from clinker_engine.cxl.formatter import format_text
from clinker_engine.cxl.highlight import iter_highlights
from clinker_engine.cxl.modules import check_file
from clinker_engine.cxl.syntax.parser import parse_chunk, split_chunks
from clinker_engine.cxl.syntax.tokens import get_token_type_by_text, scan_tokens, unescape_string
from tests.support.cxl import check_cxl, find_module, make_environment, make_fragment

hypothesis_settings = settings(max_examples=200, derandomize=True, deadline=None)

LEAF_EXPRESSIONS = [
    "qty",
    "name",
    "tags",
    "1",
    "1.5",
    "'a'",
    "#2024-01-02#",
    "null",
    "$vars.limit",
    "a.due",
    "$window.lag(1).qty",
]
EXPRESSION_TEMPLATES = [
    "{} + {}",
    "{}*-{}",
    "({} < {})",
    "{} and not {}",
    "{}??{}",
    "(if {} then 1\n\n else {})",
    "{}.left( {} )",
    "{}[{}]",
    "match {{\n{} => 1 # why\n_=>{},}}",
    "[{} for t in {}]",
    "{{k:{},\n[{}]:2}}",
    "{}.map(it=>{})",
    "sum({})+money.tax({})",
]
STATEMENT_TEMPLATES = [
    "emit a={}",
    "let q = {}",
    "filter {} # kept",
    "trace if paid ({})",
    "emit each t in tags{{ emit b = {} }}",
]
INSERTED_TOKENS = [
    *get_token_type_by_text(),
    "\n",
    "\r\n",
    "each",
    "x",
    "$",
    "$doc",
    "&&",
    "==",
    '"',
    "#",
    "#1",
    "?",
    "é",
    "f(",
    "use lib.money\n",
]


def fill_templates(templates, *operand_strategies):
    return st.builds(str.format, st.sampled_from(templates), *operand_strategies)


EXPRESSION_STRATEGY = st.recursive(
    st.sampled_from(LEAF_EXPRESSIONS), lambda inner: fill_templates(EXPRESSION_TEMPLATES, inner, inner), max_leaves=6
)
PROGRAM_STRATEGY = st.lists(fill_templates(STATEMENT_TEMPLATES, EXPRESSION_STRATEGY), max_size=3).map("\n".join)


@st.composite
def draw_mutated_program(draw):
    text = draw(PROGRAM_STRATEGY)
    for inserted_token in draw(st.lists(st.sampled_from(INSERTED_TOKENS), max_size=4)):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + inserted_token + " " + text[start + draw(st.integers(0, 6)) :]
    return text


def get_tree_shape(text):
    text = re.sub(r"\$[ \t]+", "$", text)
    nodes = (
        node
        for _, chunk_text in split_chunks(text)
        for statement in parse_chunk(chunk_text).statements
        for node in statement.iter_subtree()
    )
    return [
        (node.type, len(node.children), unescape_string(node.text) if node.type == "STRING" else node.text)
        for node in nodes
    ]


def get_comments(text):
    return [token.text.rstrip() for token in scan_tokens(text) if token.type == "COMMENT"]


@hypothesis_settings
@given(draw_mutated_program(), st.sampled_from(CxlContext), st.data())
def test_incomplete_text_raises_no_exception(text, context, data):
    program = check_cxl(text, context)
    for diagnostic in (*program.diagnostics, *check_file(make_fragment(text), find_module).diagnostics):
        assert 0 <= diagnostic.span.start <= diagnostic.span.end <= len(text)
    spans = [token.span for token in iter_highlights(program)]
    assert all(previous_span.end <= next_span.start for previous_span, next_span in pairwise(spans))
    offset = data.draw(st.integers(0, len(text)))
    assert text[:offset].endswith(analyze_cursor(text[:offset], text[offset:], make_environment(context)).prefix)


@hypothesis_settings
@given(PROGRAM_STRATEGY | draw_mutated_program())
def test_formatting_keeps_the_tree_and_the_comments(text):
    if (formatted_text := format_text(text)) is None:
        assert any(diagnostic.rule.code == "E202" for diagnostic in check_cxl(text).diagnostics)
        return
    assert (get_tree_shape(formatted_text), get_comments(formatted_text)) == (get_tree_shape(text), get_comments(text))
    assert format_text(formatted_text) == formatted_text


@pytest.mark.parametrize("context", [CxlContext.TRANSFORM, CxlContext.AGGREGATE, CxlContext.MODULE])
def test_a_cursor_has_the_same_context_whether_or_not_its_statement_is_parsed(context):
    text = 'let a = 1\nlet b = a + sum(a) * 2\nfilter not a > 1 and b\nemit c = if a then "x y".upper() else $vars.v'
    texts_before_and_after_cursor = [
        (text[:offset], suffix) for offset in range(len(text) + 1) for suffix in ("", text[offset:])
    ]
    environment = make_environment(context)
    cursor_contexts = [analyze_cursor(*texts, environment) for texts in texts_before_and_after_cursor]
    with mock.patch("clinker_engine.cxl.cursor._is_outside_brackets_of_first_statement", return_value=False):
        assert repr(cursor_contexts) == repr(
            [analyze_cursor(*texts, environment) for texts in texts_before_and_after_cursor]
        )
