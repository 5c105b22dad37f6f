"""Runs tests in the preview worker after each edit, and publishes their failures as diagnostics."""

from contextlib import suppress
from pathlib import Path

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.preview_rules import TEST_FAILED
from clinker_engine.analysis.result import Analysis
from clinker_lsp.features.preview.serialized_diagnostics import FileRange, resolve_file_range
from clinker_lsp.features.verification_responses import TestOutcome, format_test_outcomes
from clinker_lsp.protocol.diagnostics import DiagnosticPublisher
from clinker_lsp.protocol.indexing import wait_for_workspace_scan
from clinker_lsp.protocol.preview_scheduler import PreviewScheduler
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.requests import TestRunRequest

TEST_RESULTS_NOTIFICATION = "clinker/testResults"


class LiveTestRunner:
    """Runs each test file that is open, or that depends on an open file."""

    def __init__(self, server: ClinkerServer, scheduler: PreviewScheduler, publisher: DiagnosticPublisher) -> None:
        self._server = server
        self._scheduler = scheduler
        self._publisher = publisher
        self._tested_analysis_by_path: dict[Path, Analysis] = {}
        """An analysis is replaced when any file that it reads changes, so its identity marks a finished run."""

    async def rerun_outdated_tests(self) -> None:
        project = self._server.project
        await wait_for_workspace_scan(self._server)
        open_file_by_test_path = self._find_test_files()
        self._tested_analysis_by_path = {
            path: analysis for path, analysis in self._tested_analysis_by_path.items() if path in open_file_by_test_path
        }
        for path, open_file_path in open_file_by_test_path.items():
            is_published = _get_runtime_diagnostics_key(path) in project.runtime_diagnostics.get(open_file_path, {})
            is_current = is_published and self._tested_analysis_by_path.get(path) is project.get_analysis(path)
            if not is_current:
                with suppress(WorkerError):
                    await self._run_and_publish(path, open_file_path)

    async def run_file(self, path: Path, test_names: list[str] | None) -> dict[str, object]:
        """Raises `WorkerError`."""
        while True:
            analysis = self._server.project.get_analysis(path)
            outcomes = await self._scheduler.run_task(
                TestRunRequest(test_names), path, None, requires_preview_enabled=False
            )
            # The ranges are valid only for the text that was run.
            if analysis is self._server.project.get_analysis(path):
                return self._serialize_results(path, outcomes)

    def _find_test_files(self) -> dict[Path, Path]:
        """Each test file to run, with the open file under which its diagnostics are stored."""
        project = self._server.project
        kind_by_path = {path: kind for path in project.open_files if (kind := project.get_file_kind(path))}
        open_file_by_test_path = {path: path for path, kind in kind_by_path.items() if kind is FileKind.TEST}
        for path in kind_by_path.keys() - open_file_by_test_path.keys():
            for test_path in project.find_dependents(path, FileKind.TEST):
                open_file_by_test_path.setdefault(test_path, path)
        return open_file_by_test_path

    async def _run_and_publish(self, test_path: Path, open_file_path: Path) -> None:
        project = self._server.project
        if (analysis := project.get_analysis(test_path)) is None:
            return
        outcomes = await self._scheduler.run_task(TestRunRequest(), test_path, None, is_background=True)
        if analysis is not project.get_analysis(test_path) or open_file_path not in project.open_files:
            return
        self._tested_analysis_by_path[test_path] = analysis
        for diagnostics_by_producer in project.runtime_diagnostics.values():
            diagnostics_by_producer.pop(_get_runtime_diagnostics_key(test_path), None)
        # A test with the status `error` cannot run, and the checker has already said why.
        project.runtime_diagnostics.setdefault(open_file_path, {})[_get_runtime_diagnostics_key(test_path)] = [
            TEST_FAILED.create_diagnostic(
                resolve_file_range(project.workspace, failure["location"]), failure["message"]
            )
            for outcome in outcomes
            if outcome["status"] == "failed"
            for failure in outcome["failures"]
        ]
        self._publisher.publish(set())
        if self._server.has_editor_plugin:
            self._server.protocol.notify(TEST_RESULTS_NOTIFICATION, self._serialize_results(test_path, outcomes))

    def _serialize_results(self, path: Path, outcomes: list[TestOutcome]) -> dict[str, object]:
        documents = self._server.documents

        def serialize_location(location: FileRange) -> dict[str, object]:
            span = resolve_file_range(self._server.project.workspace, location)
            return {"uri": documents.get_uri(span.path), "range": documents.to_range(span)}

        serialized_tests = [
            {
                "name": outcome["name"],
                "range": serialize_location(outcome["location"])["range"],
                "status": outcome["status"],
                "message": outcome["message"],
                "failures": [
                    serialize_location(failure["location"]) | {"message": failure["message"], "diff": failure["diff"]}
                    for failure in outcome["failures"]
                ],
                "durationMs": outcome["duration_ms"],
            }
            for outcome in outcomes
        ]
        return {"uri": documents.get_uri(path), "tests": serialized_tests, "text": format_test_outcomes(outcomes)}


def _get_runtime_diagnostics_key(test_path: Path) -> str:
    """The key of a test file's diagnostics in `Project.runtime_diagnostics`."""
    return f"test:{test_path}"
