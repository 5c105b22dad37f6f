"""The task that runs the tests of one file."""

from clinker_engine.analysis.test_files.model import CheckedTestFile
from clinker_engine.runtime.testing.result import TestResult
from clinker_engine.runtime.testing.runner import run_test
from clinker_lsp.features.preview.serialized_diagnostics import get_file_range
from clinker_lsp.features.verification_responses import TestFailure, TestOutcome
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.requests import TestRunRequest


def run_tests(context: TaskContext, request: TestRunRequest) -> list[TestOutcome]:
    if not isinstance(test_file := context.analyze_file().value, CheckedTestFile):
        return []
    tests = (test for test in test_file.tests if request.test_names is None or test.record.name in request.test_names)
    outcomes = []
    for test in tests:
        context.raise_if_cancelled()
        outcomes.append(_serialize_result(run_test(test)))
    return outcomes


def _serialize_result(result: TestResult) -> TestOutcome:
    return TestOutcome(
        name=result.name,
        location=get_file_range(result.span),
        status=result.status,
        message=result.message,
        failures=[
            TestFailure(
                location=get_file_range(span),
                message=message,
                diff=row_comparison and (row_comparison.expected_text, row_comparison.actual_text),
            )
            for span, message, row_comparison in result.problems
        ],
        duration_ms=round(result.duration_seconds * 1000, 1),
    )
