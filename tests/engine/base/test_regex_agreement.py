"""The regex checker and tokenizer, fuzzed against the engine that runs the patterns."""

import random

import polars as pl
import pytest

from clinker_engine.base.patterns.regex import RegexSyntaxError, find_regex_error, tokenize_regex

REGEX_FRAGMENTS = [
    *"az09é()[]{}|*+?^$.-,&~: #\\", "\\d", "\\b", "\\B", "\\1", "\\p{L}", "\\pL", "\\P{Greek}", "\\p{Nope}", "\\x41",
    "\\x{110000}", "\\u00e9", "\\<", "\\Z", "\\z", "\\b{start}", "\\-", "(?i)", "(?-i)", "(?s:", "(?:", "(?=", "(?P<n>",
    "(?<m>", "(a)", "[a-z]", "{2}", "{3,1}", "{1,}", "{,2}", "[[:alpha:]]", "[:digit:]", "[^", "&&", "--",
]  # fmt: skip


def generate_patterns(seed, count):
    generator = random.Random(seed)
    return ["".join(generator.choices(REGEX_FRAGMENTS, k=generator.randint(1, 6))) for _ in range(count)]


def compiles_at_run_time(pattern):
    return not pl.Series([""]).str.contains(pattern, strict=False).has_nulls()


@pytest.mark.parametrize("prefix", ["", "(?x)"], ids=["plain", "verbose"])
def test_checker_agrees_with_the_runtime(prefix):
    patterns = [prefix + pattern for pattern in generate_patterns(1, 2000)]
    assert [pattern for pattern in patterns if compiles_at_run_time(pattern) == bool(find_regex_error(pattern))] == []


def test_tokens_cover_the_pattern_and_count_its_groups():
    for pattern in generate_patterns(2, 1500):
        if not isinstance(tokens := tokenize_regex(pattern), RegexSyntaxError):
            assert "".join(token.text for token in tokens) == pattern
            if group_count := sum(token.is_capture_group for token in tokens):
                assert len(pl.Series([""]).str.extract_groups(pattern).struct.fields) == group_count
