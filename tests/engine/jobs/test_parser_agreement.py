"""The checker's Lua and regex parsers agree with the engines that run the code."""

import re
from datetime import datetime
from pathlib import Path

import pytest
import re2
from hypothesis import given, settings
from hypothesis import strategies as st
from lupa import lua53

from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.jobs.lua.code import parse_lua
from clinker_engine.jobs.patterns import parse_pattern
from clinker_engine.jobs.re2_unicode_classes import RE2_UNICODE_CLASSES
from clinker_engine.runtime.jobs.lua import sandbox
from clinker_engine.runtime.jobs.lua.sandbox import LuaSandbox
from clinker_engine.runtime.jobs.regex import PatternMatcher

is_valid_lua = lua53.LuaRuntime().eval("function(text) return load(text) ~= nil end")
LUA_STATEMENTS = [
    "local a , b = 1 , 0x1p4 ; a = - b ^ 2 // 3",
    "if a then f ( ) elseif not b then g 'x\\n' else h { 1 , x = 2 ; [ 3 ] = 4 , } end",
    "for i = 1 , 3 , 2 do break end for k , v in pairs ( t ) do t . x [ k ] = v end",
    "while a ~= 1.5e3 do a = a .. [[x]] end repeat local z until z",
    "function a . b : c ( x , y ) return x : d ( # y ) , function ( ) end end",
    "local function f ( ) do return ; end end ( f ) ( ) --[==[ x ]==] a = ~ 1 << 2",
]
LUA_TOKENS = sorted(
    {word for text in LUA_STATEMENTS for word in text.split()} | {"'", "1x", "'\\q'", "'\\300'", "--", "é"}
)
PATTERN_PARTS = (
    r"a é . \d \w \S \b \. \x41 \u00e9 \pL ( (?: (?P<n> (?i) ) [ [^ ] a-z [:digit:] - * + ? {2} {1,} {600} | ^ $"
)


def create_fragment(text):
    return Fragment.from_file(SourceFile(Path("text"), text))


@settings(max_examples=600)
@given(
    st.sampled_from(LUA_STATEMENTS),
    st.integers(0, 30),
    st.integers(0, 2),
    st.lists(st.sampled_from(LUA_TOKENS), max_size=1),
)
def test_the_lua_parser_agrees_with_the_lua_runtime(statement, edit_index, deleted_token_count, inserted_tokens):
    tokens = statement.split()
    text = " ".join(tokens[:edit_index] + inserted_tokens + tokens[edit_index + deleted_token_count :])
    assert (parse_lua(create_fragment(text), [], is_block=True) is not None) == is_valid_lua(text)


@pytest.mark.parametrize("text", ["(a) = 1", "a, (b) = 1", "(a).b = 1", "(a)[1], b = 1", "f() = 1", "a, f() = 1"])
def test_assignment_targets_agree_with_the_lua_runtime(text):
    assert (parse_lua(create_fragment(text), [], is_block=True) is not None) == is_valid_lua(text)


def test_a_real_lua_file_is_accepted():
    assert parse_lua(create_fragment(Path(sandbox.__file__).with_name("sandbox.lua").read_text()), [], is_block=True)


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PATTERN_PARTS.split()), max_size=6).map("".join))
def test_a_valid_pattern_has_the_same_group_count_at_runtime(text):
    if pattern := parse_pattern(create_fragment(text), []):
        groups = PatternMatcher(pattern).search_groups("aaé1")
        assert groups is None or len(groups) == len(pattern.capture_groups) + 1


@given(st.sampled_from([r"(\w+) (\d*)", r"(\S+)\s([^\W]?)", r"([\w.]+)|(\D)"]), st.text("aé.٣1 \u00a0", max_size=6))
def test_regex_character_classes_match_unicode(pattern, text):
    expected = re.search(pattern, text)
    groups = PatternMatcher(parse_pattern(create_fragment(pattern), [])).search_groups(text)
    assert groups == (expected and [expected[0], *expected.groups()])


OPERAND_STRATEGY = st.sampled_from(["2", "3.5", "-7", "a", "- a", "(#'ab')", "(1 + a)", "math.abs(a * 2)", "a --x\n"])
OPERATOR_STRATEGY = st.sampled_from(["+", "-", "*", "/", "//", "%", "^", "and", "or"])


@settings(max_examples=300)
@given(OPERAND_STRATEGY, st.lists(st.tuples(OPERATOR_STRATEGY, OPERAND_STRATEGY).map(" ".join), max_size=5))
def test_sandboxed_lua_arithmetic_keeps_operator_precedence(first_operand, operations):
    text = f"tostring({first_operand} {' '.join(operations)})"
    expected = lua53.LuaRuntime().execute(f"a = 5; return {text}")
    assert (
        LuaSandbox([], datetime.now).compile_expression(parse_lua(create_fragment(text), [], is_block=False), None)(
            {"a": 5}
        )
        == expected
    )


def test_re2_has_every_listed_unicode_class():
    assert all(re2.compile(rf"\p{{{name}}}") for name in RE2_UNICODE_CLASSES)


@pytest.mark.parametrize("text", [r"\p{Cn}", r"\p{Grek}", r"\pl", "(?:a{100}b){20}", "((a{10}){10}){11}"])
def test_a_pattern_that_re2_rejects_fails_the_check(text):
    with pytest.raises(re2.error):
        re2.compile(text)
    assert parse_pattern(create_fragment(text), []) is None


def test_the_private_re2_layer_agrees_with_the_public_api():
    """`PatternMatcher` calls `re2._re2` for speed, so an upgrade of the binding must not change that layer."""
    match = re2.search("(é+)(x)?(b)", "aééb")
    matcher = PatternMatcher(parse_pattern(create_fragment("(é+)(x)?(b)"), []))
    assert matcher.search_groups("aééb") == [match[0], *match.groups()]
