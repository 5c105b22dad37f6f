"""`clinker check`."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.diagnostic_postprocessing import get_deduplication_key
from clinker_engine.analysis.file_kinds import FileKind, detect_file_kind, infer_file_kind
from clinker_engine.analysis.parallel import diagnose_files
from clinker_engine.base.diagnostic_export import format_github_annotations, format_json, format_sarif
from clinker_engine.base.diagnostic_text import render_diagnostic
from clinker_engine.base.diagnostics import Diagnostic, Severity
from clinker_engine.base.text_format import escape_to_single_line, format_count
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.cli.options import add_workspace_options
from clinker_engine.cli.rule_codes import resolve_rule
lazy from clinker_engine.analysis.discovery import walk_candidate_files
lazy from clinker_engine.runtime.data_diagnostics import check_data

FORMATTER_BY_NAME = {"json": format_json, "github": format_github_annotations, "sarif": format_sarif}
DEFAULT_SAMPLE_ROW_LIMIT = 1000


def _parse_diagnostic_codes(
    context: click.Context, option: click.Parameter, arguments: tuple[str, ...]
) -> frozenset[str]:
    return frozenset(resolve_rule(argument).code for argument in arguments)


@click.command("check")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", *FORMATTER_BY_NAME]),
    default="text",
    help="The output format.",
)
@click.option(
    "--skip-foreign",
    is_flag=True,
    help="Skip named files whose content is not a supported kind, as a commit hook needs.",
)
@click.option("--strict", is_flag=True, help="Exit 1 on any warning too.")
@click.option(
    "--deny",
    "denied_codes",
    multiple=True,
    callback=_parse_diagnostic_codes,
    metavar="CODE",
    help="Exit 1 on this code at any severity. May be repeated.",
)
@click.option("--data", "checks_data", is_flag=True, help="Also run a sample of each source. Nothing is written.")
@click.option(
    "--sample-rows",
    type=click.IntRange(1),
    metavar="ROWS",
    help=f"With --data, the number of rows to read from each source. Default: {DEFAULT_SAMPLE_ROW_LIMIT}.",
)
@add_workspace_options
def command(
    workspace: Workspace,
    paths: tuple[Path, ...],
    output_format: str,
    skip_foreign: bool,
    strict: bool,
    denied_codes: frozenset[str],
    checks_data: bool,
    sample_rows: int | None,
) -> int:
    """Check files, or all supported files under directories. Exits 1 on any error."""
    if sample_rows and not checks_data:
        raise click.UsageError("--sample-rows needs --data.")
    gc.disable()  # Almost all allocations stay in use, so garbage collection would only cost time.
    kind_by_path = dict(
        path_and_kind
        for path in paths or (Path(),)
        for path_and_kind in find_supported_files(workspace, to_absolute_path(path), skip_foreign)
    )
    diagnostics = diagnose_files(workspace, list(kind_by_path.items()))
    if checks_data:
        gc.enable()
        diagnostics = _add_data_diagnostics(
            workspace, kind_by_path, diagnostics, sample_rows or DEFAULT_SAMPLE_ROW_LIMIT
        )
    denied_diagnostics = [diagnostic for diagnostic in diagnostics if diagnostic.rule.code in denied_codes]
    if output_format == "text":
        print_diagnostics(diagnostics)
        click.echo(
            _format_summary(len(kind_by_path), diagnostics)
            + (f" {len(denied_diagnostics):,} denied by --deny." if denied_diagnostics else "")
        )
    elif text := FORMATTER_BY_NAME[output_format](diagnostics):
        click.echo(text)
    failing_severity = Severity.WARNING if strict else Severity.ERROR
    return int(
        bool(denied_diagnostics) or any(diagnostic.rule.severity <= failing_severity for diagnostic in diagnostics)
    )


def _add_data_diagnostics(
    workspace: Workspace, kind_by_path: dict[Path, FileKind], diagnostics: list[Diagnostic], row_limit: int
) -> list[Diagnostic]:
    """Pipelines that share a composition may report the same diagnostic, which is retained once."""
    analyses = (analyze(workspace, path, kind=kind) for path, kind in kind_by_path.items() if kind is FileKind.PIPELINE)
    data_diagnostics = [*check_data(analysis, row_limit) for analysis in analyses]
    return list(
        {get_deduplication_key(diagnostic): diagnostic for diagnostic in (*diagnostics, *data_diagnostics)}.values()
    )


def print_diagnostics(diagnostics: Sequence[Diagnostic], *, to_stderr: bool = False) -> None:
    for diagnostic in diagnostics:
        click.echo(
            render_diagnostic(diagnostic._replace(message=escape_to_single_line(diagnostic.message))) + "\n",
            err=to_stderr,
        )


def find_supported_files(
    workspace: Workspace, path: Path, skip_unsupported: bool = False
) -> Iterator[tuple[Path, FileKind]]:
    """A named file is always checked, unless `skip_unsupported`. Files in a directory are selected by content."""
    if path.is_dir():
        candidate_paths, skip_unsupported = [file for files in walk_candidate_files(path) for file in files], True
    else:
        candidate_paths = [path]
    for candidate_path in candidate_paths:
        try:
            text = workspace.get_file(candidate_path).text
        except UnreadableFileError as error:  # The file's analysis reports the cause.
            if not isinstance(decode_error := error.__context__, UnicodeDecodeError):
                yield candidate_path, infer_file_kind(candidate_path, "")
                continue
            text = decode_error.object.replace(b"\0", b"").decode("ascii", "ignore")  # Its ASCII shows its kind.
        kind = detect_file_kind(candidate_path, text) if skip_unsupported else infer_file_kind(candidate_path, text)
        if kind:
            yield candidate_path, kind


def _format_summary(file_count: int, diagnostics: Sequence[Diagnostic]) -> str:
    count_by_severity = Counter(diagnostic.rule.severity for diagnostic in diagnostics)
    count_texts = [
        format_count(count_by_severity[severity], severity.name.lower())
        for severity in (Severity.ERROR, Severity.WARNING)
    ]
    return f"Checked {format_count(file_count, 'file')}: {', '.join(count_texts)}."
