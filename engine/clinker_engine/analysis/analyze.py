"""The single entry point of the front end. The editor, `clinker check`, a dry run and a run all call it."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

from clinker_engine.analysis.diagnostic_postprocessing import prepare_diagnostics
from clinker_engine.analysis.file_kinds import FileKind, infer_file_kind
from clinker_engine.analysis.legacy_sink_type import check_legacy_sink_type
from clinker_engine.analysis.pipelines import analyze_pipeline
from clinker_engine.analysis.result import NO_OVERLAY_SELECTION, Analysis, OverlaySelection
from clinker_engine.base.cancellation import check_cancelled
from clinker_engine.base.rules import INTERNAL_ERROR, UNREADABLE_FILE
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import UnreadableFileError, Workspace
lazy from clinker_engine.analysis.auxiliary_files import analyze_cxl, analyze_schema, analyze_settings
lazy from clinker_engine.analysis.channels import analyze_channel, analyze_group, analyze_manifest
lazy from clinker_engine.analysis.compositions import analyze_composition
lazy from clinker_engine.analysis.jobs import analyze_job
lazy from clinker_engine.analysis.test_files.analyzer import analyze_test_file

Analyzer = Callable[[Workspace, Analysis, OverlaySelection], None]
"""Populates the `Analysis` of one kind of file."""


# Each analyzer is imported on first use, so checking a pipeline does not import the others.
ANALYZER_LOADER_BY_KIND: dict[FileKind, Callable[[], Analyzer]] = {
    FileKind.PIPELINE: lambda: analyze_pipeline,
    FileKind.JOB: lambda: analyze_job,
    FileKind.COMPOSITION: lambda: analyze_composition,
    FileKind.SCHEMA: lambda: analyze_schema,
    FileKind.CXL: lambda: analyze_cxl,
    FileKind.SETTINGS: lambda: analyze_settings,
    FileKind.CHANNEL: lambda: analyze_channel,
    FileKind.MANIFEST: lambda: analyze_manifest,
    FileKind.GROUP: lambda: analyze_group,
    FileKind.TEST: lambda: partial(analyze_test_file, analyze),
}


def analyze(
    workspace: Workspace, path: Path, selection: OverlaySelection = NO_OVERLAY_SELECTION, kind: FileKind | None = None
) -> Analysis:
    """Analyze `path` as a supported file, even if it has errors. The result is cached until a dependency changes.

    An editor passes the `kind` that it has already detected, which avoids detection on each keystroke.
    """
    return workspace.memoize(path, (analyze, selection, kind), lambda: _analyze_file(workspace, path, selection, kind))


def _analyze_file(workspace: Workspace, path: Path, selection: OverlaySelection, kind: FileKind | None) -> Analysis:
    check_cancelled()
    with workspace.track_dependencies() as dependencies:
        try:
            file = workspace.get_file(path)
        except UnreadableFileError as error:
            analysis = Analysis(kind or infer_file_kind(path, ""), SourceFile(path, ""))
            analysis.diagnostics.append(
                UNREADABLE_FILE.create_diagnostic(Span.from_offsets(analysis.file, 0, 0), str(error))
            )
        else:
            analysis = Analysis(kind or infer_file_kind(path, file.text), file)
            _run_analyzer(ANALYZER_LOADER_BY_KIND[analysis.kind](), workspace, analysis, selection)
    analysis.file_dependencies = dependencies
    return analysis


def _run_analyzer(analyzer: Analyzer, workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    try:
        analyzer(workspace, analysis, selection)
        if analysis.graph and analysis.kind in (FileKind.PIPELINE, FileKind.COMPOSITION):
            analysis.diagnostics += check_legacy_sink_type(analysis.graph)
    except Exception as error:
        logging.getLogger(__name__).debug("The check of a file failed", exc_info=True)
        message = f"This file could not be checked: {error!r}"
        analysis.diagnostics.append(INTERNAL_ERROR.create_diagnostic(Span.from_offsets(analysis.file, 0, 0), message))
    analysis.diagnostics = prepare_diagnostics(workspace, analysis, analysis.diagnostics)
