"""The analysis of a pipeline file."""

from functools import partial

from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.analysis import check_pipeline
from clinker_engine.pipeline.catalog.catalog import load_catalog
from clinker_engine.pipeline.file import PIPELINE_FILE_SHAPE
from clinker_engine.pipeline.plan import build_plan
lazy from clinker_engine.pipeline.overlays.overlay import apply_overlays


def analyze_pipeline(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    path = analysis.file.path
    record = analysis.read_yaml(workspace.get_document(path), PIPELINE_FILE_SHAPE)
    checked_pipeline = check_pipeline(workspace, path, record)
    analysis.diagnostics += load_catalog(workspace, checked_pipeline.graph.scope.workspace_root).diagnostics
    if selection.channel or selection.groups:
        overlay_result = apply_overlays(workspace, checked_pipeline, selection)
        analysis.diagnostics += overlay_result.context.diagnostics
        analysis.graph = overlay_result.effective_pipeline.graph
        analysis.find_occurrences = overlay_result.iter_occurrences
        analysis.make_plan = overlay_result.make_plan
    else:
        analysis.diagnostics += checked_pipeline.diagnostics
        analysis.graph = checked_pipeline.graph
        analysis.find_occurrences = checked_pipeline.iter_occurrences
        analysis.make_plan = partial(build_plan, workspace, checked_pipeline)
