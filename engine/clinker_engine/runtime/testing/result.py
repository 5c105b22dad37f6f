"""The result of a test, as plain data."""

from typing import Literal, NamedTuple

from clinker_engine.base.span import Edit, Span

type TestStatus = Literal["passed", "failed", "error"]


class MismatchedRowsText(NamedTuple):
    side_by_side_text: str
    expected_text: str
    """With one cell on each line, for an editor's diff view, which may be narrow."""
    actual_text: str


class TestProblem(NamedTuple):
    span: Span
    """The expected value if one cell differs, else the row, the condition or the key."""
    message: str
    mismatched_rows: MismatchedRowsText | None = None
    """Only the last problem of an expectation has it."""


class TestResult(NamedTuple):
    name: str
    span: Span
    status: TestStatus
    """`error` means that the test could not run."""
    problems: list[TestProblem]
    duration_seconds: float = 0.0
    update_edits: tuple[Edit, ...] = ()
    """The edits to the test file that make its `rows` and `count` agree with the actual result."""

    @property
    def message(self) -> str:
        texts = (text for _, message, rows in self.problems for text in (message, rows and rows.side_by_side_text))
        return "\n".join(filter(None, texts))
