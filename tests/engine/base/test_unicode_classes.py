import polars as pl
import pytest

from clinker_engine.base.patterns.regex import find_regex_error
from clinker_engine.base.patterns.unicode_classes import BINARY_PROPERTIES, GENERAL_CATEGORIES, UNICODE_SCRIPT_NAMES


def compiles_in_polars(pattern):
    try:
        pl.Series(["a"]).str.contains(pattern)
    except pl.exceptions.ComputeError:
        return False
    return True


def test_every_listed_class_compiles_in_the_runtime():
    names = GENERAL_CATEGORIES | UNICODE_SCRIPT_NAMES | BINARY_PROPERTIES
    assert [name for name in names if not compiles_in_polars(rf"\p{{{name}}}")] == []


@pytest.mark.parametrize(
    "name",
    ["Lu", "IsGreek", "Lowercase Letter", "sc=Grek", "gc!=L", "age=3.0", "White_Space", "Foo", "sc=Lu", "Foo=L", "^L"],
)
def test_the_checker_agrees_with_the_runtime(name):
    pattern = rf"[a\p{{{name}}}]"
    assert (find_regex_error(pattern) is None) == compiles_in_polars(pattern)
