"""The analyzer for a test file. Each test is checked against the target under its own channel and `env`."""

from collections.abc import Callable
from pathlib import Path

from clinker_engine.analysis.file_kinds import YAML_SUFFIXES, FileKind, infer_file_kind
from clinker_engine.analysis.result import Analysis, OverlaySelection
from clinker_engine.analysis.test_files.environment import EnvironmentOverrideWorkspace
from clinker_engine.analysis.test_files.graph_checks import GraphTestChecker
from clinker_engine.analysis.test_files.model import CheckedTest, CheckedTestFile
from clinker_engine.analysis.test_files.records import TEST_FILE_SHAPE, TestDefinition, TestFile
from clinker_engine.analysis.test_files.rules import INVALID_TEST_TARGET
from clinker_engine.analysis.test_files.target import GraphTarget
from clinker_engine.base.diagnostics import Diagnostic, Note, find_first_error
from clinker_engine.base.paths import OUTSIDE_WORKSPACE, find_path_error
from clinker_engine.base.rules import UNREADABLE_FILE
from clinker_engine.base.symbols import Occurrence
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.pipeline.catalog.listing import infer_workspace_root
from clinker_engine.pipeline.file_references import make_file_occurrence
from clinker_engine.shapes import SpannedString
lazy from clinker_engine.analysis.test_files.job_checks import check_job_test
lazy from clinker_engine.jobs.job import CheckedJob

type AnalyzeFile = Callable[[Workspace, Path, OverlaySelection, FileKind], Analysis]
type _EnvironmentKey = tuple[tuple[str, str], ...]

_TARGET_KINDS = (FileKind.PIPELINE, FileKind.COMPOSITION, FileKind.JOB)


def analyze_test_file(
    analyze: AnalyzeFile, workspace: Workspace, analysis: Analysis, selection: OverlaySelection
) -> None:
    record = analysis.read_yaml(workspace.get_document(analysis.file.path, substitute_variables=False), TEST_FILE_SHAPE)
    checker = _TestFileChecker(analyze, workspace, analysis, record, selection)
    analysis.value = checker.check()
    analysis.find_occurrences = lambda: checker.occurrences


class _TestFileChecker:
    def __init__(
        self,
        analyze: AnalyzeFile,
        workspace: Workspace,
        analysis: Analysis,
        record: TestFile,
        selection: OverlaySelection,
    ) -> None:
        self.occurrences: list[Occurrence] = []
        self._analyze = analyze
        self._workspace = workspace
        self._analysis = analysis
        self._record = record
        self._base_selection = OverlaySelection(evaluate_selector=selection.evaluate_selector)
        self._path = analysis.file.path
        self._workspace_root = infer_workspace_root(workspace, self._path)
        self._workspace_by_environment: dict[_EnvironmentKey, Workspace] = workspace.get_or_create(
            self._path, EnvironmentOverrideWorkspace, dict
        )
        self._target_cache: dict[tuple[Workspace, OverlaySelection], tuple[Analysis, GraphTarget | None]] = {}

    def check(self) -> CheckedTestFile:
        yaml_errors = [diagnostic for diagnostic in self._analysis.diagnostics if diagnostic.is_error]
        target_errors: list[Diagnostic] = []
        target_path_and_kind = self._find_target(target_errors)
        self._analysis.diagnostics += target_errors
        shared_nodes = self._analysis.document.find_shared_nodes() if self._analysis.document else ()
        tests = [CheckedTest(record, self._get_workspace(record), shared_nodes) for record in self._record.tests]
        for test in tests:
            span = test.record.yaml.span
            test.errors = [error for error in yaml_errors if span.contains_offset(error.span.start)]
            if test.record.has_errors and not test.errors:
                test.errors = list(yaml_errors)
            test.errors += (
                self._check_test(test, *target_path_and_kind) if target_path_and_kind else target_errors or yaml_errors
            )
        used_workspaces = {test.workspace for test in tests}
        for key in [
            key for key, workspace in self._workspace_by_environment.items() if workspace not in used_workspaces
        ]:
            del self._workspace_by_environment[key]
        target_path, target_kind = target_path_and_kind or (None, None)
        return CheckedTestFile(target_path, target_kind, tests)

    def _resolve_file(self, path_text: SpannedString, diagnostics: list[Diagnostic]) -> Path | None:
        path = to_absolute_path(self._path.parent / path_text.replace("\0", ""))
        if message := find_path_error(
            self._workspace, self._workspace_root, self._path.parent, path_text, allow_parent_segments=True
        ):
            diagnostics.append(OUTSIDE_WORKSPACE.create_diagnostic(path_text.span, message))
            return None
        self.occurrences.append(make_file_occurrence(path_text.span, path))
        if not self._workspace.exists(path):
            diagnostics.append(UNREADABLE_FILE.create_diagnostic(path_text.span, f"`{path_text}` does not exist."))
            return None
        return path

    def _find_target(self, diagnostics: list[Diagnostic]) -> tuple[Path, FileKind] | None:
        path_text = self._record.target
        if not path_text.has_explicit_value or not (path := self._resolve_file(path_text, diagnostics)):
            return None
        try:
            kind = infer_file_kind(path, self._workspace.get_file(path).text)
        except UnreadableFileError as error:
            diagnostics.append(UNREADABLE_FILE.create_diagnostic(path_text.span, str(error)))
            return None
        if kind not in _TARGET_KINDS:
            message = f"`{path_text}` is a {kind.value} file, not a pipeline, a composition or an action job."
            diagnostics.append(INVALID_TEST_TARGET.create_diagnostic(path_text.span, message))
            return None
        return path, kind

    def _get_workspace(self, record: TestDefinition) -> Workspace:
        if not (environment_key := tuple((str(name), str(value)) for name, value in record.env.items())):
            return self._workspace
        if environment_key not in self._workspace_by_environment:
            self._workspace_by_environment[environment_key] = EnvironmentOverrideWorkspace(
                self._workspace, dict(environment_key)
            )
        return self._workspace_by_environment[environment_key]

    def _build_overlay_selection(
        self, record: TestDefinition, kind: FileKind, diagnostics: list[Diagnostic]
    ) -> OverlaySelection:
        """A job's `vars` are its context values, as with `--set`."""
        if (channel := record.channel) and kind is FileKind.PIPELINE:
            is_path = channel.endswith(YAML_SUFFIXES)
            return self._base_selection._replace(
                channel=self._resolve_file(channel, diagnostics) if is_path else str(channel)
            )
        if channel:
            diagnostics.append(INVALID_TEST_TARGET.create_diagnostic(channel.span, "Only a pipeline has channels."))
        variable_items = record.vars.items() if kind is FileKind.JOB else ()
        context_values = tuple((str(name), node.text) for name, node in variable_items if isinstance(node, YamlScalar))
        return self._base_selection._replace(job_context_values=context_values)

    def _check_test(self, test: CheckedTest, target_path: Path, target_kind: FileKind) -> list[Diagnostic]:
        """Returns the test's errors."""
        diagnostics: list[Diagnostic] = []
        selection = self._build_overlay_selection(test.record, target_kind, diagnostics)
        if (cache_key := (test.workspace, selection)) not in self._target_cache:
            target_analysis = self._analyze(test.workspace, target_path, selection, target_kind)
            self._target_cache[cache_key] = (
                target_analysis,
                GraphTarget(test.workspace, target_analysis, target_analysis.graph) if target_analysis.graph else None,
            )
        test.target_analysis, graph_target = self._target_cache[cache_key]
        if graph_target:
            if test.record.responses:
                span = test.record.get_key_span("responses")
                diagnostics.append(INVALID_TEST_TARGET.create_diagnostic(span, "Only a job calls a model."))
            checker = GraphTestChecker(test, graph_target, self._resolve_file)
            checker.check()
            diagnostics += checker.diagnostics
            self.occurrences += checker.occurrences
        elif isinstance(job := test.target_analysis.value, CheckedJob):
            diagnostics += check_job_test(test, job, self._resolve_file)
        if error := find_first_error(test.target_analysis.diagnostics):
            span = test.record.channel.span if selection.channel and test.record.channel else self._record.target.span
            message = f"`{error.span.path.name}` has an error: {error.message}"
            note = Note(error.span, "The error is here.")
            diagnostics.append(INVALID_TEST_TARGET.create_diagnostic(span, message, notes=(note,)))
        self._analysis.diagnostics += diagnostics
        return [diagnostic for diagnostic in diagnostics if diagnostic.is_error]
