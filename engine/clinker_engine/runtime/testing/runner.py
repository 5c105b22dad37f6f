"""Runs one test, and checks its expectations."""

import time
from collections import defaultdict
from collections.abc import Sequence

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.test_files.model import CheckedTest, Expectation
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.errors import RunCancelledError
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.runner import run_plan
from clinker_engine.runtime.testing.expectations import ActualDeadLetter, ExpectationChecker
from clinker_engine.runtime.testing.given_inputs import create_run_options
from clinker_engine.runtime.testing.matching import Row
from clinker_engine.runtime.testing.result import TestResult
lazy from clinker_engine.jobs.job import CheckedJob
lazy from clinker_engine.runtime.testing.jobs import run_job_test


def run_test(test: CheckedTest, observers: Sequence[RunObserver] = ()) -> TestResult:
    """Run a test of a pipeline, a composition or an action job. It writes no file."""
    if test.is_valid and test.target_analysis and test.target_analysis.kind is FileKind.JOB:
        assert isinstance(test.target_analysis.value, CheckedJob)
        return run_job_test(test, test.target_analysis.value)
    start_time, checker = time.perf_counter(), ExpectationChecker(test)
    if not test.is_valid or test.plan is None:
        return checker.create_error_result()
    recorder = _TestRunRecorder({expectation.port for expectation in test.expectations})
    report = run_plan(test.plan, RunLog(), create_run_options(test)._replace(observers=[recorder, *observers]))
    if isinstance(report.error, RunCancelledError):
        raise KeyboardInterrupt
    if report.error and report.error.code in ("unsupported", "internal-error"):
        return checker.create_error_result(report.error)
    checker.check_error(report.error)
    if not report.error:
        for expectation in test.expectations:
            _check_expectation(checker, expectation, recorder)
        checker.check_dead_letters(recorder.dead_letters)
    return checker.create_result(time.perf_counter() - start_time)


class _TestRunRecorder(RunObserver):
    run: RunContext

    def __init__(self, ports: set[Port]) -> None:
        self._ports = ports
        self.batches_by_port: defaultdict[Port, list[Batch]] = defaultdict(list)
        self.dead_letters: list[ActualDeadLetter] = []

    def on_start(self, run: RunContext) -> None:
        self.run = run

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        if (key := Port(stage.name, port)) in self._ports:
            self.batches_by_port[key].append(batch)

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        mask_by_column = self.run.secrets.get_input_masks(stage.name)
        for index, row in enumerate(batch_to_rows(failure.rows, failure.rows.declared_names)):
            self.dead_letters.append(ActualDeadLetter(stage.name, row, failure.get_message(index), mask_by_column))


def batch_to_rows(batch: Batch, column_names: Sequence[str]) -> list[Row]:
    columns = {name: values.to_python(column) for name, column in batch.get_columns(column_names).items()}
    return [{name: column[index] for name, column in columns.items()} for index in range(batch.height)]


def _check_expectation(checker: ExpectationChecker, expectation: Expectation, recorder: _TestRunRecorder) -> None:
    batches = recorder.batches_by_port[expectation.port]
    mask_by_column = recorder.run.secrets.get_output_masks(expectation.port)
    batch = concat_batches(batches) if batches else None
    rows = batch_to_rows(batch, batch.visible_names) if batch else []
    checker.check_rows(expectation, rows, mask_by_column)
    if batch and expectation.assertions:
        stage = next(stage for stage in recorder.run.plan.stages if stage.name == expectation.port.node)
        for assertion in expectation.assertions:
            assert assertion.expression is not None
            is_true = Evaluator(stage, recorder.run).evaluate_expression(assertion.expression, batch).is_true
            checker.check_assertion(assertion.expression.span, is_true, rows, mask_by_column)
