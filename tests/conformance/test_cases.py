"""Runs every `.case` file under this directory in-process. See `docs/conformance.md`."""

import pytest

from tests.support.conformance.case import CASES_DIRECTORY, Case, find_case_paths, get_case_id
from tests.support.conformance.execution import run_in_process
from tests.support.conformance.verification import find_mismatches


@pytest.mark.parametrize("path", find_case_paths(CASES_DIRECTORY), ids=get_case_id)
def test_case_gives_its_expected_result(path):
    case = Case.read(path)
    if mismatches := find_mismatches(case, run_in_process(case)):
        pytest.fail("\n".join((case.headers["about"], *mismatches)), pytrace=False)
