"""Code lenses: run, preview and trace commands."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.analysis.test_files.model import CheckedTestFile
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import get_diagnostic_span
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.overlays.file_shapes import TargetOverlay
from clinker_lsp.features.channels import format_channel_label
from clinker_lsp.features.preview.annotations import iter_diff_lens_titles, iter_row_count_lens_titles
from clinker_lsp.features.preview.rest_sources import iter_rest_source_states
from clinker_lsp.features.test_files import find_test_at
from clinker_lsp.features.yaml_sites import find_checked_node_at
from clinker_lsp.state.project import Project

DEBUG_TEST_COMMAND = "clinker.debugTest"
"""Implemented by the editor plugins, since only a client can start a debug session."""
_RUN_COMMAND_BY_TITLE = {"▶ Run": "clinker.run", "Dry run": "clinker.dryRun", "Explain": "clinker.explain"}


class CommandLens(NamedTuple):
    """The command is given the URI of `target_path`, with `arguments`."""

    span: Span
    title: str
    command: str
    target_path: Path
    arguments: Mapping[str, object] = frozendict()


def get_code_lenses(project: Project, analysis: Analysis) -> list[CommandLens]:
    return [lens for provider in _LENS_PROVIDERS for lens in provider(project, analysis)]


def iter_lenses_for_code_actions(project: Project, analysis: Analysis, offset: int) -> Iterator[CommandLens]:
    """For an editor without code lenses: the file's commands, and the preview or the test at `offset`."""
    yield from _iter_run_lenses(project, analysis)
    path, span = analysis.file.path, Span.from_offsets(analysis.file, offset, offset)
    if analysis.kind is FileKind.PIPELINE and (checked_node := find_checked_node_at(analysis, offset)):
        node_name = str(checked_node.node.name)
        yield CommandLens(span, f"Preview `{node_name}`", "clinker.preview", path, {"node": node_name})
        yield from (lens for lens in _iter_rest_sample_lenses(project, analysis) if lens.arguments["node"] == node_name)
    elif test := find_test_at(analysis, offset):
        yield CommandLens(span, "▶ Run test", "clinker.test", path, {"names": [str(test.record.name)]})


def _iter_run_lenses(project: Project, analysis: Analysis) -> Iterator[CommandLens]:
    """The lenses of a channel file run its target pipeline with that channel."""
    root, path = analysis.document and analysis.document.root, analysis.file.path
    anchor_span = get_diagnostic_span(root) if root else Span.from_offsets(analysis.file, 0, 0)
    if analysis.kind in (FileKind.PIPELINE, FileKind.JOB):
        pipeline_path, channel = path, project.channel_by_pipeline.get(path)
    elif analysis.kind is FileKind.CHANNEL and analysis.graph:
        pipeline_path, channel = analysis.graph.scope.file, str(path)
        if isinstance(analysis.value, TargetOverlay):
            catalog = load_catalog(project.get_workspace(path), analysis.graph.scope.workspace_root)
            channel = str(catalog.get_id("channels", path.parent) or path)
    else:
        return
    channel_label = channel and format_channel_label(channel)
    for title, command in _RUN_COMMAND_BY_TITLE.items():
        yield CommandLens(
            anchor_span,
            f"{title} ({channel_label})" if channel_label else title,
            command,
            pipeline_path,
            {"channel": channel} if channel else {},
        )
    if analysis.kind is FileKind.PIPELINE:
        yield CommandLens(anchor_span, f"Channel: {channel_label or 'none'}", "clinker.selectChannel", path)
    if analysis.graph and (analysis.kind is FileKind.CHANNEL or analysis.graph.scope.variables.get("vars")):
        yield CommandLens(anchor_span, "Values by channel", "clinker.channelValues", pipeline_path)


def _iter_row_count_lenses(project: Project, analysis: Analysis) -> Iterator[CommandLens]:
    for span, title, port_name in iter_row_count_lens_titles(project, analysis):
        yield CommandLens(span, title, "clinker.preview", analysis.file.path, {"node": port_name})


def _iter_rest_sample_lenses(project: Project, analysis: Analysis) -> Iterator[CommandLens]:
    for source_state in iter_rest_source_states(project, analysis):
        if (span := get_diagnostic_span(source_state.checked_node.node.yaml)).file is analysis.file:
            arguments = {"node": str(source_state.checked_node.node.name)}
            yield CommandLens(span, source_state.lens_title, "clinker.fetchSample", analysis.file.path, arguments)


def _iter_diff_lenses(project: Project, analysis: Analysis) -> Iterator[CommandLens]:
    path = analysis.file.path
    for span, title in iter_diff_lens_titles(project, analysis):
        yield CommandLens(span, title, "clinker.diff", path, {"base": project.diff_base_by_path[path]})


def _iter_trace_lenses(project: Project, analysis: Analysis) -> Iterator[CommandLens]:
    """A job with no runnable input has no events to trace."""
    if isinstance(job := analysis.value, CheckedJob) and job.record.input and job.record.input.is_supported:
        for step, label in zip(job.steps, job.step_labels, strict=True):
            yield CommandLens(step.diagnostic_span, "Trace", "clinker.preview", analysis.file.path, {"node": label})


def _iter_test_lenses(project: Project, analysis: Analysis) -> Iterator[CommandLens]:
    if isinstance(test_file := analysis.value, CheckedTestFile):
        for test_name in (test.record.name for test in test_file.tests if test.record.name):
            yield CommandLens(
                test_name.span, "▶ Run test", "clinker.test", analysis.file.path, {"names": [str(test_name)]}
            )
            yield CommandLens(test_name.span, "Debug", DEBUG_TEST_COMMAND, analysis.file.path, {"name": str(test_name)})


_LENS_PROVIDERS: tuple[Callable[[Project, Analysis], Iterable[CommandLens]], ...] = (
    _iter_run_lenses,
    _iter_trace_lenses,
    _iter_test_lenses,
    _iter_row_count_lenses,
    _iter_rest_sample_lenses,
    _iter_diff_lenses,
)
