"""Row counts above the nodes, sample values after statements, and the sample in a hover."""

from collections.abc import Iterator

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.base.text_format import format_count, truncate_text
from clinker_engine.base.yaml.tree import get_diagnostic_span
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import Port
from clinker_lsp.features.markdown import format_code_span, join_paragraphs
from clinker_lsp.features.preview.results import (
    HoverSample,
    PreviewRevision,
    PreviewSummary,
    RowCounts,
    append_sample_marker,
    create_empty_summary,
    format_row_counts,
)
from clinker_lsp.state.project import Project

MAX_HINT_VALUES = 3
MAX_HINT_VALUE_LENGTH = 24


def get_current_preview_summary(project: Project, analysis: Analysis) -> PreviewSummary:
    """Empty unless the summary was computed from the current text."""
    preview = project.preview_by_path.get(analysis.file.path)
    return (
        preview.summary
        if preview and preview.revision == PreviewRevision.from_analysis(project.workspace, analysis)
        else create_empty_summary()
    )


def get_possibly_stale_summary(project: Project, analysis: Analysis) -> PreviewSummary:
    """The summary may be stale, so only its information about data files is reliable."""
    preview = project.preview_by_path.get(analysis.file.path)
    return preview.summary if preview else create_empty_summary()


def iter_row_count_lens_titles(project: Project, analysis: Analysis) -> Iterator[tuple[Span, str, str]]:
    """The span, title and port of each lens. Each has a title before the counts arrive, so lines do not shift."""
    can_preview = analysis.kind in (FileKind.PIPELINE, FileKind.COMPOSITION) and project.settings.preview_enabled
    if not can_preview or not analysis.graph:
        return
    row_counts_by_node = get_current_preview_summary(project, analysis)["row_counts_by_node"]
    for name, checked_node in analysis.graph.checked_node_by_name.items():
        if checked_node.node.yaml.span.file is analysis.file:
            yield from _iter_node_lens_titles(checked_node, row_counts_by_node.get(name))


def _iter_node_lens_titles(checked_node: CheckedNode, row_counts: RowCounts | None) -> Iterator[tuple[Span, str, str]]:
    node = checked_node.node
    anchor_span = get_diagnostic_span(node.yaml)
    yield (
        anchor_span,
        append_sample_marker(format_row_counts(row_counts, node.type), row_counts) if row_counts else "Preview",
        str(node.name),
    )
    if row_counts and "join_summary" in row_counts:
        yield anchor_span, append_sample_marker(row_counts["join_summary"], row_counts), str(node.name)
    for port in filter(None, checked_node.outputs) if len(checked_node.outputs) > 1 else ():
        yield (
            anchor_span,
            f"{port}: {row_counts['output_counts'].get(port, 0):,}" if row_counts else port,
            str(Port(node.name, port)),
        )


def iter_diff_lens_titles(project: Project, analysis: Analysis) -> Iterator[tuple[Span, str]]:
    """The span and title of each sink's lens while a diff is on."""
    checked_by_name = (
        analysis.graph.checked_node_by_name
        if analysis.graph and analysis.file.path in project.diff_base_by_path
        else {}
    )
    for name, row_counts in get_current_preview_summary(project, analysis)["row_counts_by_node"].items():
        if (
            "diff_summary" in row_counts
            and name in checked_by_name
            and checked_by_name[name].node.yaml.span.file is analysis.file
        ):
            yield get_diagnostic_span(checked_by_name[name].node.yaml), row_counts["diff_summary"]


def iter_sample_hint_labels(project: Project, analysis: Analysis, visible_span: Span) -> Iterator[tuple[int, str]]:
    start, end = visible_span.start, visible_span.end
    for offset, values in get_current_preview_summary(project, analysis)["sample_hints"]:
        if start <= offset <= end:
            labels = [truncate_text(value, MAX_HINT_VALUE_LENGTH) for value in values[:MAX_HINT_VALUES]]
            yield offset, "→ " + ", ".join(labels + ["…"] * (len(values) > MAX_HINT_VALUES))


def describe_sample(sample: HoverSample) -> str:
    row_count, null_count = sample["row_count"], sample["null_count"]
    null_text = f"{null_count:,} null ({100 * null_count / row_count:.3g}%)" if null_count else "no nulls"
    return join_paragraphs(
        ", ".join(map(format_code_span, sample["values"])),
        f"In the preview: {format_count(row_count, 'value')}, {null_text}.",
    )
