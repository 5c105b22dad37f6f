"""`clinker test`."""

from collections.abc import Iterator
from pathlib import Path

import click

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import OverlaySelection
from clinker_engine.analysis.test_files.model import CheckedTest, CheckedTestFile
from clinker_engine.base.diagnostic_text import format_path
from clinker_engine.base.span import Span, apply_edits
from clinker_engine.base.workspace import Workspace, to_absolute_path
from clinker_engine.cli.check import find_supported_files
from clinker_engine.cli.fmt import replace_file_text
from clinker_engine.cli.options import add_workspace_options
from clinker_engine.cli.test_report import format_coverage, format_json, format_junit, format_text
from clinker_engine.runtime.group_selectors import evaluate_selector
from clinker_engine.runtime.testing.result import TestProblem, TestResult
lazy from clinker_engine.runtime.testing.coverage import CoverageCollector
lazy from clinker_engine.runtime.testing.runner import run_test

FORMATTER_BY_NAME = {"text": format_text, "json": format_json, "junit": format_junit}


@click.command("test")
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("-k", "name_filter", metavar="TEXT", default="", help="Run only the tests whose name contains this text.")
@click.option(
    "--format", "output_format", type=click.Choice(list(FORMATTER_BY_NAME)), default="text", help="The output format."
)
@click.option("--update", is_flag=True, help="Rewrite `rows` and `count` from the actual results.")
@click.option("--coverage", "shows_coverage", is_flag=True, help="List the outcomes that no test reaches.")
@add_workspace_options
def command(
    workspace: Workspace,
    paths: tuple[Path, ...],
    name_filter: str,
    output_format: str,
    update: bool,
    shows_coverage: bool,
) -> int:
    """Run the tests in test files, or in all test files under directories. Exits 1 unless all pass."""
    test_paths = dict.fromkeys([*_find_test_files(workspace, to_absolute_path(path)) for path in paths or (Path(),)])
    results: list[TestResult] = []
    coverage = CoverageCollector() if shows_coverage else None
    for path in test_paths:
        file_results = _run_test_file(workspace, path, name_filter, coverage)
        if update and _update_expectations(workspace, path, file_results):
            file_results = _run_test_file(workspace, path, name_filter, coverage)
        results += file_results
    click.echo(FORMATTER_BY_NAME[output_format](results))
    if coverage and results:
        click.echo(f"\n{format_coverage(coverage)}", err=output_format != "text")
    if not results:
        click.echo(
            f"No test name contains `{name_filter}`." if test_paths and name_filter else "No tests were found.",
            err=True,
        )
    return int(not results or any(result.status != "passed" for result in results))


def _find_test_files(workspace: Workspace, path: Path) -> Iterator[Path]:
    for file_path, kind in find_supported_files(workspace, path):
        if kind is FileKind.TEST:
            yield file_path
        elif file_path == path:
            raise click.UsageError(
                f"`{format_path(path)}` is not a test file, which has the keys `target` and `tests`."
            )


def _run_test_file(
    workspace: Workspace, path: Path, name_filter: str, coverage: CoverageCollector | None
) -> list[TestResult]:
    """An error outside any test, such as a missing target, is reported as a test that is named after the file."""
    analysis = analyze(workspace, path, OverlaySelection(evaluate_selector=evaluate_selector), FileKind.TEST)
    tests = analysis.value.tests if isinstance(analysis.value, CheckedTestFile) else []
    results = [_run_test(test, coverage) for test in tests if name_filter.casefold() in test.record.name.casefold()]
    test_error_locations = {(error.span.path, error.span.start) for test in tests for error in test.errors}
    file_errors = [
        TestProblem(diagnostic.span, diagnostic.message)
        for diagnostic in analysis.diagnostics
        if diagnostic.is_error and (diagnostic.span.path, diagnostic.span.start) not in test_error_locations
    ]
    if file_errors:
        results.insert(0, TestResult(path.name, Span.from_offsets(analysis.file, 0, 0), "error", file_errors))
    return results


def _run_test(test: CheckedTest, coverage: CoverageCollector | None) -> TestResult:
    if coverage and test.is_valid and test.target_analysis and test.target_analysis.graph:
        coverage.add_graph(test.target_analysis.graph)
        return run_test(test, [coverage])
    return run_test(test)


def _update_expectations(workspace: Workspace, path: Path, results: list[TestResult]) -> bool:
    """Returns whether the file changed."""
    if not (edits := [*result.update_edits for result in results]):
        return False
    try:
        replace_file_text(path.resolve(), apply_edits(workspace.get_file(path).text, list(dict.fromkeys(edits))))
    except OSError as error:
        raise click.ClickException(f"Cannot write `{format_path(path)}`: {error.strerror}.") from None
    click.echo(f"Updated {format_path(path)}", err=True)
    return True
