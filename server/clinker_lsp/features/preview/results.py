"""The preview results that the worker sends as JSON. Locations are offsets into the text that it was sent."""

from typing import NamedTuple, NotRequired, TypedDict

from clinker_engine.analysis.file_kinds import has_supported_name
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.workspace import FileVersions, Workspace
from clinker_engine.base.yaml.edits import YamlValue
from clinker_engine.base.yaml.tree import PlainValue
from clinker_engine.pipeline.endpoints.text_conversion import TextConversion
from clinker_lsp.features.preview.serialized_diagnostics import SerializedDiagnostic

type ValueCounts = list[tuple[str, int]]
"""Values with their row counts, the most frequent first."""


class RowCounts(TypedDict):
    """One node's row counts."""

    input_count: int
    output_counts: dict[str, int]
    """By port."""
    failed_count: int
    is_sampled: bool
    """Whether a full run would give the node more rows."""
    join_summary: NotRequired[str]
    """For a combine, its match statistics."""
    diff_summary: NotRequired[str]
    """For a sink, how it differs from the diff's base."""


class HoverSample(TypedDict):
    """`values` are the first few distinct values, as JSON."""

    values: list[str]
    row_count: int
    null_count: int


class DataFileSummary(TypedDict):
    """A source's first file, with a schema entry and a first value for each of its fields."""

    name: str
    schema_entries: list[dict[str, YamlValue]]
    first_value_by_field: dict[str, str]
    conversions: dict[str, TextConversion]
    """By field. After JSON each is a plain list."""
    delimiter: str | None


class SchemaProposal(TypedDict):
    """A whole `schema` for a message, fixed-width or multi-record file, with the `options` that it needs."""

    file_name: str
    schema: YamlValue
    options: dict[str, YamlValue]


class PreviewSummary(TypedDict):
    """Everything that the editor shows without a request from the user."""

    row_counts_by_node: dict[str, RowCounts]
    sample_hints: list[tuple[int, list[str]]]
    """The end of each `emit` and `let` in the pipeline's own file, with sample values."""
    diagnostics: list[SerializedDiagnostic]
    frequent_values: dict[str, dict[str, ValueCounts]]
    """The most frequent strings of a column with their counts, by the `owner` and the `name` of its symbol."""
    files_by_source: dict[str, DataFileSummary]
    schema_proposals: dict[str, list[SchemaProposal]]
    """For each source that has no columns."""
    input_paths: list[str]


class PreviewRevision(NamedTuple):
    """Identifies a version of a pipeline's text and settings. Data files are excluded, since one that is being written
    would invalidate every preview before it could be shown.
    """

    workspace: Workspace
    file_versions: FileVersions

    @classmethod
    def from_analysis(cls, workspace: Workspace, analysis: Analysis) -> PreviewRevision:
        return cls(
            workspace,
            {path: version for path, version in analysis.file_dependencies.items() if has_supported_name(path)},
        )


class CachedPreview(NamedTuple):
    """A summary and the revision that it was computed from. `error_message` says why it is empty."""

    revision: PreviewRevision
    all_file_versions: FileVersions
    summary: PreviewSummary
    error_message: str = ""


class HistogramBin(TypedDict):
    label: str
    count: int


class ColumnProfile(TypedDict):
    nulls: int
    distinct: int
    min: str | None
    max: str | None
    histogram: list[HistogramBin]


class PreviewColumn(TypedDict):
    name: str
    type: str
    change: str | None
    """`new` or `changed`, compared with the node's input."""
    profile: NotRequired[ColumnProfile]


class PreviewFailure(TypedDict):
    """If `row_number` is None, this is an error that stopped the preview."""

    row_number: int | None
    diagnostic: SerializedDiagnostic
    cells: dict[str, str | None]
    row_id: NotRequired[str]


class RowChange(TypedDict):
    status: str
    """`added`, `changed` or `unchanged`."""
    previous: dict[str, str | None]
    """The base's text of each changed cell."""


class PreviewDiff(TypedDict):
    base: str
    summary: str
    rows: list[RowChange]
    """One for each row of the table, or none if the versions cannot be compared."""
    removed: list[list[str | None]]


class SortOrder(NamedTuple):
    column: str
    is_descending: bool


class RestSampleOffer(TypedDict):
    """A REST source that has no rows until the user fetches a sample."""

    node: str
    host: str


class PreviewTable(TypedDict):
    node: str
    choices: list[str]
    summary: str
    available: bool
    """If false, `summary` says why there are no rows."""
    columns: list[PreviewColumn]
    rows: list[list[PlainValue]]
    cells: list[list[str | None]]
    """The same rows as text."""
    failures: list[PreviewFailure]
    sampled: bool
    rowIds: NotRequired[list[str]]
    diff: NotRequired[PreviewDiff]
    filterError: NotRequired[str]
    sampleOffers: NotRequired[list[RestSampleOffer]]
    trace: NotRequired[str]
    """For a job, what each action does."""


class JobTrace(TypedDict):
    tables_by_node: dict[str, PreviewTable]
    input_paths: list[str]


class FetchedRestSample(TypedDict):
    encoded_pages: list[str]
    """Each response body in Base64."""
    row_count: int
    is_complete: bool
    error_message: str


def create_empty_summary() -> PreviewSummary:
    return PreviewSummary(
        row_counts_by_node={},
        sample_hints=[],
        diagnostics=[],
        frequent_values={},
        files_by_source={},
        schema_proposals={},
        input_paths=[],
    )


def create_unavailable_table(node_name: str, node_choices: list[str], reason: str) -> PreviewTable:
    return PreviewTable(
        node=node_name,
        choices=node_choices,
        summary=reason,
        available=False,
        columns=[],
        rows=[],
        cells=[],
        failures=[],
        sampled=False,
    )


def format_row_counts(row_counts: RowCounts, node_type: str) -> str:
    """Such as `1,000 in, 812 out, 3 failed`."""
    input_count, output_count = row_counts["input_count"], sum(row_counts["output_counts"].values())
    if node_type in ("sink", "output"):
        text = f"{output_count:,} to write"
    else:
        text = f"{input_count:,} read" if node_type == "source" else f"{input_count:,} in, {output_count:,} out"
    return text + (f", {row_counts['failed_count']:,} failed" if row_counts["failed_count"] else "")


def append_sample_marker(text: str, row_counts: RowCounts) -> str:
    return f"{text} (sample)" if row_counts["is_sampled"] else text
