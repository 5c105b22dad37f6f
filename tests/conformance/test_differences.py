"""Each `Difference` has one example, which triggers its warning. `test_cases.py` checks the example's result."""

import ast
import pkgutil
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import clinker_engine
from clinker_engine.analysis.rule_registry import list_differences
from clinker_engine.base.compatibility import NOT_PORTABLE, Difference
from tests.support.conformance.case import DIFFERENCE_EXAMPLES_DIRECTORY, Case, find_case_paths
from tests.support.conformance.execution import run_in_process

DIFFERENCE_BY_ID = {difference.id: difference for difference in list_differences()}
EXAMPLE_PATH_BY_ID = {path.stem: path for path in find_case_paths(DIFFERENCE_EXAMPLES_DIRECTORY)}


@cache
def find_reported_difference_ids():
    """The ids of the differences that the engine's code refers to, which it does only to report them."""
    ids = set()
    for module_info in pkgutil.walk_packages(clinker_engine.__path__, f"{clinker_engine.__name__}."):
        source_code = Path(module_info.module_finder.find_spec(module_info.name).origin).read_text("utf-8")
        constant_names = {
            ast.unparse(node)
            for node in ast.walk(ast.parse(source_code))
            if isinstance(getattr(node, "ctx", None), ast.Load)
            and getattr(node, "id", getattr(node, "attr", "")).isupper()
        }
        for constant_name in constant_names:
            value = import_module(module_info.name)
            for attribute in constant_name.split("."):
                value = getattr(value, attribute, None)
            if isinstance(value, Difference):
                ids.add(value.id)
    return ids


def test_each_difference_has_exactly_one_example():
    assert set(EXAMPLE_PATH_BY_ID) == set(DIFFERENCE_BY_ID)
    assert len(DIFFERENCE_BY_ID) == len(list_differences()), "two differences have the same id"


def test_differences_with_and_without_a_warning_are_distinguished():
    assert "validations" in find_reported_difference_ids()
    assert "early-cxl-errors" not in find_reported_difference_ids()


@pytest.mark.parametrize("difference_id", sorted(DIFFERENCE_BY_ID.keys() & EXAMPLE_PATH_BY_ID.keys()))
def test_example_warns_if_its_difference_has_a_warning(difference_id):
    case = Case.read(EXAMPLE_PATH_BY_ID[difference_id])
    assert not {"--deny", "--strict"} & set(case.arguments), "the exit code would differ from any upstream's"
    expected_text = DIFFERENCE_BY_ID[difference_id].upstream
    console_text = run_in_process(case).console_text
    if expected_text not in console_text:
        # A run omits diagnostics below the severity `warning`, and stops at the first error in the data.
        console_text += run_in_process(case, ["clinker", "check", "--data"]).console_text
    has_warning = NOT_PORTABLE.code in console_text and expected_text in console_text
    assert has_warning == (difference_id in find_reported_difference_ids()), console_text
