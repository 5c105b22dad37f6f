"""Refreshes the preview of each open pipeline in the background, on long-lived workers."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from pathlib import Path

from clinker_engine.analysis.diagnostic_postprocessing import prepare_diagnostics
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_lsp.features.preview.annotations import get_current_preview_summary
from clinker_lsp.features.preview.results import CachedPreview, HoverSample, PreviewRevision, create_empty_summary
from clinker_lsp.features.preview.serialized_diagnostics import deserialize_diagnostic
from clinker_lsp.protocol.diagnostics import DiagnosticPublisher
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.pool import OutdatedRequestError, WorkerPool
from clinker_lsp.worker.requests import HoverSampleRequest, PreviewSummaryRequest, WorkerRequest
from clinker_lsp.worker.snapshot import take_snapshot

PREVIEW_CHANGED_NOTIFICATION = "clinker/previewChanged"
PREVIEW_DISABLED_MESSAGE = "Previews are disabled. Enable them with the setting `clinker.preview.enabled`."
DEBOUNCE_SECONDS = 0.002
"""Lets the requests that follow a keystroke finish before the text is sent to the worker."""
_PREVIEWED_KINDS = (FileKind.PIPELINE, FileKind.COMPOSITION, FileKind.JOB)
HOVER_SAMPLE_TIMEOUT_SECONDS = 0.5


class PreviewScheduler:
    def __init__(self, server: ClinkerServer, publisher: DiagnosticPublisher) -> None:
        self._server = server
        self._publisher = publisher
        self._pool = WorkerPool()
        self._changed_paths: set[Path] = set()
        self._invalidated_paths: set[Path] = set()
        self._debounce_timer: asyncio.TimerHandle | None = None
        self._refresh_task_by_key: dict[Hashable, asyncio.Task[None]] = {}
        self._pending_refresh_keys: set[Hashable] = set()
        self.refresh_callbacks: list[Callable[[], Awaitable[None]]] = []
        """Started after each change, after the previews."""

    async def run_task[Result](
        self,
        request: WorkerRequest[Result],
        path: Path,
        channel: str | None,
        *,
        is_background: bool = False,
        requires_preview_enabled: bool = True,
    ) -> Result:
        """Run `request` on the current text. Raises `WorkerError`. Cancelling the caller does not stop the worker.

        An edit cancels the request. A background one then raises `OutdatedRequestError`, and any other starts again.
        """
        project = self._server.project
        while True:
            if requires_preview_enabled and not project.settings.preview_enabled:
                raise WorkerError(PREVIEW_DISABLED_MESSAGE)
            analysis = project.get_channel_analysis(path, channel)
            revision = PreviewRevision.from_analysis(project.workspace, analysis) if analysis else None
            snapshot = take_snapshot(project, path, channel, forbids_absolute_paths=is_background)
            try:
                return await asyncio.shield(
                    self._pool.call(request, snapshot, partial(_is_revision_outdated, revision))
                )
            except OutdatedRequestError:
                if is_background:
                    raise

    async def get_hover_sample(self, analysis: Analysis, offset: int) -> HoverSample | None:
        """Return the sample values at `offset`, or None if the worker does not respond in time."""
        if not get_current_preview_summary(self._server.project, analysis)["row_counts_by_node"]:
            return None
        path = analysis.file.path
        task = self.run_task(
            HoverSampleRequest(offset), path, self._server.project.channel_by_pipeline.get(path), is_background=True
        )
        try:
            return await asyncio.wait_for(task, HOVER_SAMPLE_TIMEOUT_SECONDS)
        except WorkerError, TimeoutError:
            return None

    def on_change(self, changed_paths: set[Path]) -> None:
        self._pool.cancel_outdated_calls()
        self._changed_paths |= changed_paths
        if self._debounce_timer:
            self._debounce_timer.cancel()
        self._debounce_timer = asyncio.get_running_loop().call_later(DEBOUNCE_SECONDS, self._start_refreshes)

    def invalidate_preview(self, path: Path) -> None:
        """Refresh the preview of `path`, although its text is unchanged."""
        self._invalidated_paths.add(path)
        self._server.notify_changed()

    def _start_refreshes(self) -> None:
        project = self._server.project
        open_paths = list(project.open_files) if project.settings.preview_enabled else []
        project.preview_by_path = {
            path: preview for path, preview in project.preview_by_path.items() if path in open_paths
        }
        # The pool serves calls in order, so the edited files come first.
        for path in sorted(open_paths, key=lambda path: path not in self._changed_paths):
            self._start_refresh(path, partial(self._refresh_preview, path))
        for callback in self.refresh_callbacks if open_paths else ():
            self._start_refresh(callback, callback)
        self._changed_paths = set()

    def _start_refresh(self, key: Hashable, refresh: Callable[[], Awaitable[None]]) -> None:
        """If the refresh of `key` is running, it runs once more afterwards."""

        async def refresh_while_pending() -> None:
            try:
                while key in self._pending_refresh_keys:
                    self._pending_refresh_keys.remove(key)
                    await refresh()
            finally:
                del self._refresh_task_by_key[key]

        self._pending_refresh_keys.add(key)
        if key not in self._refresh_task_by_key:
            self._refresh_task_by_key[key] = asyncio.create_task(refresh_while_pending())

    async def _refresh_preview(self, path: Path) -> None:
        project, analysis = self._server.project, _get_previewable_analysis(self._server, path)
        if analysis is None or not (path in self._invalidated_paths or _is_preview_outdated(self._server, analysis)):
            return
        self._invalidated_paths.discard(path)
        revision = PreviewRevision.from_analysis(project.workspace, analysis)
        summary, error_message = create_empty_summary(), ""
        if (
            analysis.plan
            and analysis.graph
            and (path in project.rest_samples_by_path or _may_have_input_data(analysis.graph))
        ):
            try:
                request = PreviewSummaryRequest(project.diff_base_by_path.get(path))
                summary = await self.run_task(request, path, project.channel_by_pipeline.get(path), is_background=True)
            except WorkerError as error:
                error_message = str(error)
        current_analysis = _get_previewable_analysis(self._server, path)
        if current_analysis and PreviewRevision.from_analysis(project.workspace, current_analysis) == revision:
            data_paths = list(map(Path, summary["input_paths"]))
            data_versions = {data_path: project.workspace.get_version(data_path) for data_path in data_paths}
            cached_preview = CachedPreview(revision, data_versions | analysis.file_dependencies, summary, error_message)
            self._server.data_file_poller.watch_paths(path, "preview", data_paths, self._server.notify_changed)
            _publish_preview(self._server, self._publisher, current_analysis, cached_preview)


def _is_revision_outdated(revision: PreviewRevision | None) -> bool:
    return revision is not None and not revision.workspace.is_unchanged(revision.file_versions)


def _get_previewable_analysis(server: ClinkerServer, path: Path) -> Analysis | None:
    """A job or a composition has no summary, but its table is notified of changes."""
    project = server.project
    is_previewed = path in project.open_files and project.get_file_kind(path) in _PREVIEWED_KINDS
    return project.get_analysis(path) if is_previewed and project.settings.preview_enabled else None


def _is_preview_outdated(server: ClinkerServer, analysis: Analysis) -> bool:
    project, path = server.project, analysis.file.path
    cached_preview = project.preview_by_path.get(path)
    # A diff's base changes with a save or a commit, which leaves the buffer as it is. A composition's rows
    # change with its caller.
    if path in project.diff_base_by_path or analysis.kind is FileKind.COMPOSITION:
        return True
    if cached_preview is None or "preview" not in project.runtime_diagnostics.get(path, {}):
        return True
    has_new_revision = cached_preview.revision != PreviewRevision.from_analysis(project.workspace, analysis)
    return has_new_revision or not project.workspace.is_unchanged(cached_preview.all_file_versions)


def _may_have_input_data(graph: NodeGraph) -> bool:
    """Whether any source may have an input file. The worker is not started until one does."""
    return any(
        _may_have_input_data(checked_node.body.graph) if checked_node.body else _may_have_input_file(checked_node)
        for checked_node in graph.checked_nodes
    )


def _may_have_input_file(checked_node: CheckedNode) -> bool:
    if not isinstance(node := checked_node.node, SourceNode) or not checked_node.endpoint_or_callee:
        return False
    return bool(node.config.glob or node.config.regex) or any(
        os.path.exists(path) for path, _ in get_endpoint(checked_node).declared_paths
    )


def _publish_preview(
    server: ClinkerServer, publisher: DiagnosticPublisher, analysis: Analysis, cached_preview: CachedPreview
) -> None:
    project, path, summary = server.project, analysis.file.path, cached_preview.summary
    had_row_counts = bool(get_current_preview_summary(project, analysis)["row_counts_by_node"])
    project.preview_by_path[path] = cached_preview
    diagnostics_by_producer = project.runtime_diagnostics.setdefault(path, {})
    had_diagnostics = bool(diagnostics_by_producer.get("preview"))
    diagnostics = (
        deserialize_diagnostic(project.workspace, serialized_diagnostic)
        for serialized_diagnostic in summary["diagnostics"]
    )
    diagnostics_by_producer["preview"] = prepare_diagnostics(project.workspace, analysis, diagnostics)
    if had_diagnostics or diagnostics_by_producer["preview"]:
        publisher.publish(set())
    if had_row_counts or summary["row_counts_by_node"]:
        server.request_client_refresh("code_lens", "inlay_hint")
    notify_preview_changed(server, path)


def notify_preview_changed(server: ClinkerServer, path: Path) -> None:
    if server.has_editor_plugin:
        server.protocol.notify(PREVIEW_CHANGED_NOTIFICATION, {"uri": server.documents.get_uri(path)})
