"""Runs one test of an action job, as a trace of all its given events."""

import sys
import time
from collections.abc import Iterator, Sequence
from datetime import UTC

import polars as pl

from clinker_engine.analysis.test_files.job_checks import JOB_INPUT_NAME, JOB_OUTPUT_NAME, check_event_condition
from clinker_engine.analysis.test_files.model import CheckedTest, GivenInput
from clinker_engine.base.diagnostics import find_first_error
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.yaml.tree import YamlScalar, to_plain_value
from clinker_engine.cxl.schema import create_untyped_schema
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.edge import Port
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN
from clinker_engine.runtime.cxl.standalone import StandaloneContext
from clinker_engine.runtime.debug.watches import evaluate_condition
from clinker_engine.runtime.errors import RunCancelledError, RunError
from clinker_engine.runtime.jobs.events import Event
from clinker_engine.runtime.jobs.runner import JobReport, run_job
from clinker_engine.runtime.jobs.session import JobRunOptions
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.testing.expectations import ActualDeadLetter, ExpectationChecker
from clinker_engine.runtime.testing.result import TestProblem, TestResult


def run_job_test(test: CheckedTest, job: CheckedJob) -> TestResult:
    """It writes no file and calls no model."""
    start_time, checker, record = time.perf_counter(), ExpectationChecker(test), test.record
    if blockers := job.get_run_blockers(uses_declared_input=False, uses_declared_output=False):
        return checker.create_error_result(RunError(blockers[0].message, blockers[0].span))
    given_input = test.input_by_port[Port(JOB_INPUT_NAME)]
    responses_by_label = {label: iter(list(map(to_plain_value, nodes))) for label, nodes in record.responses.items()}
    options = JobRunOptions(
        input_path=str(given_input.path) if given_input.path else None,
        trace_limit=sys.maxsize,
        input_records=_get_input_records(given_input),
        fixed_time=test.now.replace(tzinfo=UTC) if test.now else None,
        trace_dyn_values={str(name): str(value) for name, value in record.env.items()},
        model_responses={str(label): responses for label, responses in responses_by_label.items()},
    )
    report = run_job(job, RunLog(), options)
    if isinstance(report.error, RunCancelledError):
        raise KeyboardInterrupt
    checker.check_error(report.error)
    if not report.error:
        events = [
            event
            for trace_entry in report.trace_entries_by_label[JOB_OUTPUT_NAME]
            for event in trace_entry.output_events
        ]
        for expectation in test.expectations:
            checker.check_rows(expectation, events, {})
            for assertion in expectation.assertions if events else ():
                _check_assertion(checker, assertion.fragment, events)
        checker.check_dead_letters(list(_get_dead_letters(report)))
        for label, responses in responses_by_label.items():
            if unused_count := len(list(responses)):
                message = f"`{label}` did not use {unused_count:,} of the responses that the test lists for it."
                checker.problems.append(TestProblem(label.span, message))
    return checker.create_result(time.perf_counter() - start_time)


def _check_assertion(checker: ExpectationChecker, code: Fragment, events: Sequence[Event]) -> None:
    """A field that an event lacks is null. A field that every event lacks is reported as an unknown column."""
    field_names = dict.fromkeys(name for event in events for name in event)
    assertion = check_event_condition(code, create_untyped_schema(field_names))
    if error := find_first_error(assertion.diagnostics):
        checker.problems.append(TestProblem(error.span, error.message))
        return
    assert assertion.expression is not None
    columns = {name: values.from_python([event.get(name) for event in events]) for name in field_names}
    columns[ROW_NUMBER_COLUMN] = pl.int_range(1, len(events) + 1, eager=True)
    context = StandaloneContext(code.span.path.name, RunLog())
    is_true = evaluate_condition(assertion.expression, context, columns, len(events))
    checker.check_assertion(assertion.expression.span, is_true, events, {})


def _get_input_records(given_input: GivenInput) -> str | list[str | Event] | None:
    if given_input.rows is None:
        return given_input.text
    rows = zip(given_input.record.rows or (), given_input.rows, strict=True)
    return [node.text if isinstance(node, YamlScalar) else dict(row) for node, row in rows]


def _get_dead_letters(report: JobReport) -> Iterator[ActualDeadLetter]:
    for label, trace_entries in report.trace_entries_by_label.items():
        for trace_entry in trace_entries:
            if trace_entry.is_dead_letter:
                event = trace_entry.output_events[0] if label == JOB_INPUT_NAME else trace_entry.input_event
                yield ActualDeadLetter(label, event, trace_entry.error_message or "")
