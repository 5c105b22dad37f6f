"""The worker's workspace, built from the server's snapshots."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Event
from typing import NamedTuple

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.endpoints.rest_samples import RestSample
from clinker_lsp.state.project import create_overlay_selection
from clinker_lsp.worker.snapshot import EditorSnapshot
lazy from clinker_engine.runtime.group_selectors import evaluate_selector
lazy from clinker_engine.runtime.report import RunProgress


class RequestCancelledError(Exception):
    """The server no longer needs the result."""


class TaskContext(NamedTuple):
    """The argument of a worker task. A task returns JSON, and may pass JSON to `report_progress`."""

    workspace: Workspace
    path: Path
    channel: str | None
    preview_row_count: int
    report_progress: Callable[[object], None]
    cancellation_event: Event | None = None

    def raise_if_cancelled(self) -> None:
        if self.cancellation_event and self.cancellation_event.is_set():
            raise RequestCancelledError

    def analyze_file(self) -> Analysis:
        return analyze(
            self.workspace,
            self.path,
            create_overlay_selection(self.channel)._replace(evaluate_selector=evaluate_selector),
        )

    def report_run_progress(self, progress: RunProgress) -> None:
        percentage = 100 * progress.bytes_read // max(progress.total_bytes, 1)
        self.report_progress({"rows": progress.row_count, "percentage": percentage})


class WorkspaceReplica:
    """Retains one workspace across requests, so that the worker analyzes only what changed."""

    def __init__(self) -> None:
        self._workspace = Workspace()
        self._rest_samples_by_path: dict[Path, Mapping[str, RestSample]] = {}

    def redact(self, text: str) -> str:
        return self._workspace.environment.redact(text)

    def create_context(
        self, snapshot: EditorSnapshot, report_progress: Callable[[object], None], cancellation_event: Event
    ) -> TaskContext:
        environment_values = os.environ | snapshot.env
        public_names = set(snapshot.env)
        environment = self._workspace.environment
        current_configuration = self._workspace.options, environment.values, environment.public_names
        if (snapshot.options, environment_values, public_names) != current_configuration:
            self._workspace = Workspace(
                snapshot.options, EnvironmentVariables(environment_values, public_names=public_names)
            )
        current_buffers = self._workspace.get_buffer_text_by_path()
        for path in current_buffers.keys() - snapshot.buffer_text_by_path.keys():
            self._workspace.drop_buffer(path)
        for path, text in snapshot.buffer_text_by_path.items() - current_buffers.items():
            self._workspace.set_buffer(path, text)
        if self._rest_samples_by_path.get(snapshot.path, {}) != snapshot.rest_samples:
            self._rest_samples_by_path[snapshot.path] = snapshot.rest_samples
            self._workspace.clear_cache(snapshot.path)
        return TaskContext(
            self._workspace,
            snapshot.path,
            snapshot.channel,
            snapshot.preview_row_count,
            report_progress,
            cancellation_event,
        )
