"""Analyzers for channel files, manifests and groups. Each is checked by applying it to its pipelines."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.base.paths import find_workspace_root
from clinker_engine.base.workspace import Workspace
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.pipeline.analysis import CheckedPipeline, check_pipeline
from clinker_engine.pipeline.catalog.catalog import Catalog, load_catalog
from clinker_engine.pipeline.compositions.expansion import iter_calls
from clinker_engine.pipeline.file import PIPELINE_FILE_SHAPE
from clinker_engine.pipeline.overlays import channels
from clinker_engine.pipeline.overlays.context import OverlayContext
from clinker_engine.pipeline.overlays.file_shapes import (
    GROUP_SHAPE,
    MANIFEST_SHAPE,
    PathTargetedChannel,
    get_channel_shape,
)
from clinker_engine.pipeline.overlays.overlay import apply_overlays
from clinker_engine.pipeline.overlays.selectors import check_selector, get_labels, matches_channel


def analyze_channel(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    path, overlay_context = analysis.file.path, OverlayContext()
    document = workspace.get_document(path, substitute_variables=False)
    channel_record = analysis.read_yaml(document, get_channel_shape(document.root))
    if isinstance(channel_record, PathTargetedChannel):
        pipeline_path = channels.resolve_target_path(workspace, path, channel_record.channel.target, overlay_context)
    else:
        pipeline_path = channels.resolve_catalog_reference(
            _load_workspace_catalog(workspace, path, overlay_context),
            "pipelines",
            channel_record.channel.target,
            overlay_context,
        )
    base_pipelines = _check_pipelines(workspace, [pipeline_path], overlay_context)
    _apply_overlays(
        workspace,
        analysis,
        overlay_context,
        [(base_pipeline, selection._replace(channel=path)) for base_pipeline in base_pipelines],
    )


def analyze_manifest(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    path, overlay_context = analysis.file.path, OverlayContext()
    manifest = analysis.read_yaml(workspace.get_document(path, substitute_variables=False), MANIFEST_SHAPE)
    catalog = _load_workspace_catalog(workspace, path, overlay_context)
    pipeline_paths = [
        channels.resolve_catalog_reference(catalog, "pipelines", pipeline_id, overlay_context)
        for pipeline_id in manifest.channel.targets
    ]
    base_pipelines = _check_pipelines(workspace, pipeline_paths, overlay_context)
    _apply_overlays(
        workspace,
        analysis,
        overlay_context,
        [(base_pipeline, selection._replace(channel=path.parent)) for base_pipeline in base_pipelines],
    )


def analyze_group(workspace: Workspace, analysis: Analysis, selection: OverlaySelection) -> None:
    """A group may depend on lower-priority groups, so it is applied with a channel that selects it, if any."""
    path, overlay_context = analysis.file.path, OverlayContext()
    group = analysis.read_yaml(workspace.get_document(path, substitute_variables=False), GROUP_SHAPE)
    catalog = _load_workspace_catalog(workspace, path, overlay_context)
    target_paths = channels.resolve_group_targets(catalog, group, overlay_context)
    pipeline_paths = [entry.path for entry in catalog.entries_by_table["pipelines"].values()]
    candidate_paths = (
        pipeline_paths
        if group.group.targets.compositions
        else [pipeline_path for pipeline_path in pipeline_paths if pipeline_path in target_paths]
    )
    selector_node = group.group.yaml.get("match")
    manifests = list(channels.iter_manifests(workspace, catalog)) if selector_node else []
    if isinstance(selector_node, YamlScalar):
        label_sets = [get_labels(manifest) for _, _, manifest in manifests]
        analysis.overlay_group_condition = check_selector(
            selector_node, label_sets, may_have_other_labels=not label_sets
        )
        overlay_context.diagnostics += analysis.overlay_group_condition.diagnostics if group.group.match else ()
    pipeline_selections = []
    for base_pipeline in _check_pipelines(workspace, candidate_paths, overlay_context):
        pipeline_path = base_pipeline.graph.scope.file
        if pipeline_path in target_paths or any(
            call.callee.path in target_paths for call in iter_calls(base_pipeline.graph)
        ):
            pipeline_id = catalog.get_id("pipelines", pipeline_path)
            matching_channel_names = (
                name
                for name, _, manifest in manifests
                if pipeline_id in manifest.channel.targets
                and matches_channel(group, manifest, selection.evaluate_selector, OverlayContext())
            )
            pipeline_selections.append(
                (base_pipeline, selection._replace(channel=next(matching_channel_names, None), groups=(path,)))
            )
    _apply_overlays(workspace, analysis, overlay_context, pipeline_selections)


def _load_workspace_catalog(workspace: Workspace, path: Path, overlay_context: OverlayContext) -> Catalog:
    catalog = load_catalog(workspace, find_workspace_root(workspace, path))
    overlay_context.diagnostics += catalog.diagnostics
    return catalog


def _check_pipelines(
    workspace: Workspace, pipeline_paths: Iterable[Path | None], overlay_context: OverlayContext
) -> list[CheckedPipeline]:
    checked_pipelines = []
    for path in filter(None, pipeline_paths):
        record = channels.read_overlay_file(
            workspace, path, PIPELINE_FILE_SHAPE, overlay_context, substitute_variables=True
        )
        if record.has_valid_value("nodes"):
            checked_pipelines.append(check_pipeline(workspace, path, record))
    return checked_pipelines


def _apply_overlays(
    workspace: Workspace,
    analysis: Analysis,
    overlay_context: OverlayContext,
    pipeline_selections: list[tuple[CheckedPipeline, OverlaySelection]],
) -> None:
    overlay_results = [
        apply_overlays(workspace, base_pipeline, selection) for base_pipeline, selection in pipeline_selections
    ]
    diagnostics = chain(overlay_context.diagnostics, *(result.context.diagnostics for result in overlay_results))
    analysis.diagnostics += (
        diagnostic for diagnostic in diagnostics if diagnostic.is_error or diagnostic.span.file is analysis.file
    )
    analysis.graph = overlay_results[0].effective_pipeline.graph if overlay_results else None
    analysis.find_occurrences = lambda: chain(
        overlay_context.occurrences, *(result.iter_occurrences() for result in overlay_results)
    )
