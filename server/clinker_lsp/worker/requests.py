"""The requests that the server sends to a worker. The type argument of each is the JSON type of its result."""

from dataclasses import dataclass

from clinker_lsp.features.preview.results import (
    FetchedRestSample,
    HoverSample,
    JobTrace,
    PreviewSummary,
    PreviewTable,
    SortOrder,
)
from clinker_lsp.features.run_results import EditorRunResult
from clinker_lsp.features.verification_responses import DiffResponse, TestInsertionEdit, TestOutcome, TraceResponse

CANCELLATION_MESSAGE = "cancel"
"""Sent instead of a request, to cancel the latest one."""


class WorkerRequest[Result]:
    """`worker.child` has the handler of each subclass."""

    @property
    def reads_whole_input(self) -> bool:
        """If so, the pipeline's memory limit applies instead of the preview's, and rows spill to disk."""
        return False


class WholeInputRequest[Result](WorkerRequest[Result]):
    @property
    def reads_whole_input(self) -> bool:
        return True


@dataclass(frozen=True)
class RunRequest(WholeInputRequest[EditorRunResult]):
    """Run the pipeline or job."""


@dataclass(frozen=True)
class PreviewSummaryRequest(WorkerRequest[PreviewSummary]):
    """Compute the row counts, sample values and data diagnostics that follow an edit."""

    diff_base: str | None = None


@dataclass(frozen=True)
class HoverSampleRequest(WorkerRequest[HoverSample | None]):
    offset: int


@dataclass(frozen=True)
class PreviewTableRequest(WorkerRequest[PreviewTable]):
    node_name: str
    """One of `node_choices`."""
    node_choices: list[str]
    row_limit: int
    filter_condition: str = ""
    """If given, the whole input is searched for the rows that meet this CXL condition."""
    diff_base: str | None = None
    sort_order: SortOrder | None = None
    enclosing_call_names: tuple[str, ...] = ()
    """If `node_name` is inside a composition, the calls that lead to it, outermost first."""

    @property
    def reads_whole_input(self) -> bool:
        return bool(self.filter_condition)


@dataclass(frozen=True)
class JobTraceRequest(WorkerRequest[JobTrace]):
    """Trace a job once, and return a table for each of `requested_step_labels`."""

    requested_step_labels: list[str]
    all_step_labels: list[str]
    event_limit: int
    may_call_models: bool = False


@dataclass(frozen=True)
class TraceRequest(WholeInputRequest[TraceResponse]):
    node_name: str | None
    condition: str
    row_id: int | None
    row_limit: int


@dataclass(frozen=True)
class TestRunRequest(WorkerRequest[list[TestOutcome]]):
    test_names: list[str] | None = None
    """By default, all tests of the file."""


@dataclass(frozen=True)
class TestCreationRequest(WholeInputRequest[TestInsertionEdit]):
    node_name: str
    row_id: int
    test_name: str | None = None


@dataclass(frozen=True)
class DiffRequest(WorkerRequest[DiffResponse]):
    base: str


@dataclass(frozen=True)
class SampleFetchRequest(WholeInputRequest[FetchedRestSample]):
    """Request the first pages of the REST source whose transport has `sample_key`."""

    sample_key: str
