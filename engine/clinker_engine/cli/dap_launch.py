"""The arguments of the debug adapter's `launch` request, and the plan that they select."""

import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import OverlaySelection
from clinker_engine.analysis.test_files.model import CheckedTest, CheckedTestFile
from clinker_engine.base.diagnostic_text import format_location
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.workspace import Workspace, WorkspaceOptions, to_absolute_path
from clinker_engine.cli.options import parse_channel
from clinker_engine.runtime.debug.session import DEFAULT_ROWS_PER_TRACE_PASS, DebugTarget
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.group_selectors import evaluate_selector
from clinker_engine.runtime.testing.given_inputs import create_run_options
from clinker_engine.runtime.trace.model import TraceQuery
from clinker_engine.runtime.trace.selection import resolve_selection_points


class LaunchArguments(msgspec.Struct, rename="camel"):
    program: str
    where: str | None = None
    node: str | None = None
    channel: str | None = None
    test: str | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] = DEFAULT_ROWS_PER_TRACE_PASS
    stop_on_entry: bool | None = None
    no_debug: bool = False
    env: dict[str, str] = {}
    base_dir: str | None = None
    rules_path: str | None = None
    allow_absolute_paths: bool = False


def load_target(arguments: LaunchArguments) -> DebugTarget:
    """Raises `RunError` if the program has an error or is not a pipeline or a test, or if the query is invalid."""
    options = WorkspaceOptions(
        to_absolute_path(arguments.base_dir) if arguments.base_dir else None,
        Path(arguments.rules_path) if arguments.rules_path else None,
        arguments.allow_absolute_paths,
    )
    workspace = Workspace(options, EnvironmentVariables({**os.environ, **arguments.env}, public_names=arguments.env))
    path = to_absolute_path(arguments.program)
    channel_path_or_id = parse_channel(arguments.channel or None, path.parent)
    analysis = analyze(workspace, path, OverlaySelection(channel_path_or_id, evaluate_selector=evaluate_selector))
    query = TraceQuery(arguments.where or "", arguments.node or None, arguments.limit)
    if isinstance(analysis.value, CheckedTestFile) and analysis.value.tests:
        test = _select_test(analysis.value.tests, arguments.test)
        _raise_first_error(test.errors or (() if test.is_valid else analysis.diagnostics))
        if test.plan is None:
            raise RunError("The debugger runs the tests of pipelines and compositions, not of jobs.")
        # A trace starts at the stages without inputs, so a node whose rows are given must have none.
        stages = [stage if any(stage.inputs) else stage._replace(inputs=()) for stage in test.plan.stages]
        plan = test.plan._replace(stages=stages)
        resolve_selection_points(plan, query)
        return DebugTarget(plan, query, partial(create_run_options, test))
    _raise_first_error(analysis.diagnostics)
    if analysis.kind is not FileKind.PIPELINE or not analysis.plan:
        raise RunError(f"`{path.name}` is a {analysis.kind.value} file. The debugger runs pipelines and their tests.")
    resolve_selection_points(analysis.plan, query)
    return DebugTarget(analysis.plan, query)


def _select_test(tests: Sequence[CheckedTest], name: str | None) -> CheckedTest:
    matching_tests = [test for test in tests if not name or test.record.name == name]
    if len(matching_tests) == 1 or (name and matching_tests):
        return matching_tests[0]
    raise RunError(f"Set `test` to one of: {', '.join(f'`{test.record.name}`' for test in tests)}.")


def _raise_first_error(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        if diagnostic.is_error:
            raise RunError(f"{format_location(diagnostic.span)}: {diagnostic.message}")
