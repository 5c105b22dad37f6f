"""Checks a run's rows, dead letters and error against one test. Pipelines and jobs share it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.analysis.test_files.model import CheckedTest, Expectation
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.text_format import format_count
from clinker_engine.base.yaml.tree import YamlSequence, get_diagnostic_span
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.testing.comparison import (
    MAX_PROBLEMS_PER_CHECK,
    compare_rows,
    describe_mismatches,
    format_row,
)
from clinker_engine.runtime.testing.matching import Row, pair_rows
from clinker_engine.runtime.testing.result import TestProblem, TestResult, TestStatus
from clinker_engine.runtime.testing.update_edits import create_row_edits

_NODE_COLUMN = "\0node"
"""A dead letter's node, as one more column to match."""


class ActualDeadLetter(NamedTuple):
    node_name: str
    row: Row
    reason: str
    mask_by_column: Mapping[str, str] = frozendict()


class ExpectationChecker:
    def __init__(self, test: CheckedTest) -> None:
        self.problems: list[TestProblem] = []
        self._test = test
        self._test_record = test.record
        self._update_edits: list[Edit] = []

    def create_result(self, duration_seconds: float) -> TestResult:
        return self._build_result("failed" if self.problems else "passed", self.problems, duration_seconds)

    def create_error_result(self, error: RunError | None = None) -> TestResult:
        """For a test that cannot run, because of `error` or else of its diagnostics."""
        if error:
            return self._build_result(
                "error", [TestProblem(error.span or self._test_record.name.span, self._describe_error(error))]
            )
        problems = [TestProblem(diagnostic.span, diagnostic.message) for diagnostic in self._test.errors]
        return self._build_result("error", problems[:MAX_PROBLEMS_PER_CHECK])

    def _build_result(
        self, status: TestStatus, problems: list[TestProblem], duration_seconds: float = 0.0
    ) -> TestResult:
        name = self._test_record.name
        return TestResult(str(name), name.span, status, problems, duration_seconds, tuple(self._update_edits))

    def _describe_error(self, error: RunError) -> str:
        return self._test.workspace.environment.redact(str(error))

    def check_error(self, error: RunError | None) -> None:
        expected_message = self._test_record.error
        if expected_message is None:
            if error:
                self.problems.append(
                    TestProblem(self._test_record.name.span, f"The run stopped: {self._describe_error(error)}")
                )
        elif error is None:
            self.problems.append(TestProblem(expected_message.span, "Expected the run to stop, but it completed."))
        elif expected_message not in f"{error.code or ''} {self._describe_error(error)}":
            self.problems.append(
                TestProblem(expected_message.span, f"The run stopped with another error: {self._describe_error(error)}")
            )

    def check_rows(self, expectation: Expectation, rows: Sequence[Row], mask_by_column: Mapping[str, str]) -> None:
        """Check `rows` and `count`. `mask_by_column` has the text to show instead of values derived from secrets."""
        record, node_label = expectation.record, str(expectation.name)
        if expectation.rows is not None:
            key, sequence = record.yaml.entries["rows"]
            row_yaml_nodes = sequence.items if isinstance(sequence, YamlSequence) else []
            comparison = compare_rows(
                node_label, key.span, row_yaml_nodes, expectation.rows, rows, mask_by_column, is_ordered=record.ordered
            )
            self.problems += describe_mismatches(comparison)
            if key not in self._test.shared_yaml_nodes:
                self._update_edits += create_row_edits(record.yaml, comparison)
        if record.count is not None and record.count != len(rows):
            span = record.get_value_span("count")
            message = f"Expected {format_count(record.count, 'row')} at `{node_label}`, but got {len(rows):,}."
            self.problems.append(TestProblem(span, message))
            if record.yaml.get("count") not in self._test.shared_yaml_nodes:
                self._update_edits.append(Edit(span, str(len(rows))))

    def check_assertion(
        self, span: Span, is_true: pl.Series, rows: Sequence[Row], mask_by_column: Mapping[str, str]
    ) -> None:
        """`is_true` is false for a row on which the condition at `span` is null, or fails to evaluate."""
        if len(failing_indexes := (~is_true).arg_true()):
            message = f"The condition is not true for {len(failing_indexes):,} of {len(rows):,} rows."
            first_row_text = format_row(rows[failing_indexes[0]], mask_by_column)
            self.problems.append(TestProblem(span, f"{message} The first is {first_row_text}."))

    def check_dead_letters(self, actual_dead_letters: Sequence[ActualDeadLetter]) -> None:
        expected_dead_letters = self._test.dead_letters or []
        expected_rows = [
            {_NODE_COLUMN: expected_entry.stage_name, **expected_entry.row} for expected_entry in expected_dead_letters
        ]
        actual_rows = [{_NODE_COLUMN: dead_letter.node_name, **dead_letter.row} for dead_letter in actual_dead_letters]
        mismatches = [pair for pair in pair_rows(expected_rows, actual_rows) if not pair.is_match]
        default_span = (
            self._test_record.get_key_span("dead_letters")
            if self._test.dead_letters is not None
            else self._test_record.name.span
        )
        for expected_index, actual_index, _ in mismatches[:MAX_PROBLEMS_PER_CHECK]:
            actual_text = "" if actual_index is None else _format_dead_letter(actual_dead_letters[actual_index])
            if expected_index is None:
                self.problems.append(TestProblem(default_span, f"Unexpected dead letter {actual_text}"))
            else:
                message = "No dead letter matches this entry." + (actual_text and f" The closest is {actual_text}")
                self.problems.append(
                    TestProblem(get_diagnostic_span(expected_dead_letters[expected_index].record.yaml), message)
                )


def _format_dead_letter(dead_letter: ActualDeadLetter) -> str:
    return (
        f"at `{dead_letter.node_name}`: {format_row(dead_letter.row, dead_letter.mask_by_column)}. {dead_letter.reason}"
    )
