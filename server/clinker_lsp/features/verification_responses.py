"""The results of traces, diffs and tests, as the worker sends them."""

from typing import Literal, TypedDict

from clinker_lsp.features.preview.serialized_diagnostics import FileRange

SAVED_FILE_DIFF_BASE = "saved"
"""The base of a diff that stands for the files on disk. Any other base is a git revision."""


class TraceResponse(TypedDict):
    rows: list[dict[str, object]]
    """As `clinker run --trace --format json` prints them."""
    text: str
    error: str | None


class DiffResponse(TypedDict):
    base: str | None
    sinks: object
    """As `clinker diff --format json` prints them."""
    text: str
    error: str | None


class TestFailure(TypedDict):
    location: FileRange
    message: str
    diff: tuple[str, str] | None
    """The expected and the actual rows as text."""


class TestOutcome(TypedDict):
    name: str
    location: FileRange
    status: Literal["passed", "failed", "error"]
    message: str
    failures: list[TestFailure]
    duration_ms: float


class TestInsertionEdit(TypedDict):
    """An insertion into a test file, or the text of a new one."""

    name: str
    path: str
    previous_text: str | None
    """The text that `start` and `end` refer to, or None if the file does not exist."""
    start: int
    end: int
    text: str


def create_failed_trace(message: str) -> TraceResponse:
    return TraceResponse(rows=[], text=message, error=message)


def create_failed_diff(base: str, message: str) -> DiffResponse:
    return DiffResponse(base=base, sinks=[], text=message, error=message)


def format_test_outcomes(outcomes: list[TestOutcome]) -> str:
    lines = [f"{outcome['status']}: {outcome['name']}\n{outcome['message']}".rstrip() for outcome in outcomes]
    passed_count = sum(outcome["status"] == "passed" for outcome in outcomes)
    return "\n".join([*lines, f"{passed_count:,} of {len(outcomes):,} passed."])
