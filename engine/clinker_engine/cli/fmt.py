"""`clinker fmt`."""

import os
import shutil
from codecs import BOM_UTF8
from pathlib import Path

import click

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.formatting import compute_format_edits
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostic_text import format_path, render_message
from clinker_engine.base.environment import EnvironmentVariables
from clinker_engine.base.rules import UNREADABLE_FILE, YAML_SYNTAX
from clinker_engine.base.span import apply_edits
from clinker_engine.base.workspace import Workspace, to_absolute_path
from clinker_engine.cli.check import find_supported_files, print_diagnostics
from clinker_engine.cxl.rules import SYNTAX_ERROR

_PARSE_FAILURE_RULES = (UNREADABLE_FILE, YAML_SYNTAX, SYNTAX_ERROR)


@click.command("fmt")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if a file would change.")
def command(paths: tuple[Path, ...], check: bool) -> int:
    """Format the CXL in files, or in all supported files under directories. Exits 1 on a syntax error."""
    workspace = Workspace(environment=EnvironmentVariables({}, is_complete=False))
    kind_by_path = dict(
        path_and_kind
        for path in paths or (Path(),)
        for path_and_kind in find_supported_files(workspace, to_absolute_path(path))
    )
    success_flags = [_format_file(analyze(workspace, path, kind=kind), check) for path, kind in kind_by_path.items()]
    return int(not all(success_flags))


def _format_file(analysis: Analysis, is_check_only: bool) -> bool:
    """Whether the file is now in the canonical layout."""
    file = analysis.file
    parse_errors = [
        diagnostic
        for diagnostic in analysis.diagnostics
        if diagnostic.rule in _PARSE_FAILURE_RULES and diagnostic.span.path == file.path
    ]
    print_diagnostics(parse_errors, to_stderr=True)
    if not (edits := compute_format_edits(analysis)):
        return not parse_errors
    if is_check_only:
        click.echo(f"Would format {format_path(file.path)}")
        return False
    try:
        replace_file_text(file.path.resolve(), apply_edits(file.text, edits))
    except OSError as error:
        click.echo(
            render_message("error", f"Cannot write `{format_path(file.path)}`: {error.strerror}.", None), err=True
        )
        return False
    click.echo(f"Formatted {format_path(file.path)}")
    return not parse_errors


def replace_file_text(path: Path, text: str) -> None:
    """Replace the file atomically, preserving its permissions and any byte order mark."""
    byte_order_mark = BOM_UTF8 if path.read_bytes().startswith(BOM_UTF8) else b""
    # A sibling inherits the directory's ACL on Windows, where a file from a temporary directory would be owner-only.
    staged_path = path.with_name(f".clinker-fmt-{os.urandom(8).hex()}")
    try:
        staged_path.touch(0o600, exist_ok=False)
        staged_path.write_bytes(byte_order_mark + text.encode())
        shutil.copymode(path, staged_path)
        staged_path.replace(path)
    finally:
        staged_path.unlink(missing_ok=True)
