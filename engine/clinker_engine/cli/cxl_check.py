"""`cxl check`."""

from pathlib import Path

import click

from clinker_engine.base.compatibility import NOT_PORTABLE
from clinker_engine.base.diagnostic_text import render_message
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.cli.check import print_diagnostics
from clinker_engine.cli.options import add_workspace_options
from clinker_engine.cxl.check import check_program
from clinker_engine.cxl.environment import TypeEnvironment
from clinker_engine.cxl.modules import check_module, is_module
from clinker_engine.pipeline.catalog.listing import infer_workspace_root
from clinker_engine.pipeline.modules import create_standalone_finder

EXIT_UNREADABLE_INPUT = 2


@click.command("check")
@click.argument("file", type=click.Path(path_type=Path))
@add_workspace_options
def command(workspace: Workspace, file: Path) -> int:
    """Check a module, or a script that reads no columns. `clinker check` treats unknown names as columns."""
    if (fragment := read_cxl_file(workspace, file)) is None:
        return EXIT_UNREADABLE_INPUT
    path = fragment.span.path
    find_module = create_standalone_finder(workspace, infer_workspace_root(workspace, path), path)
    if is_module(fragment.text):
        program = check_module(fragment, find_module).program
    else:
        program = check_program(fragment, TypeEnvironment(str(path), "", find_module=find_module))
    diagnostics = [*program.diagnostics, *find_module.imported_diagnostics]
    print_diagnostics(
        [
            diagnostic
            for diagnostic in diagnostics
            if workspace.options.checks_portability or diagnostic.rule is not NOT_PORTABLE
        ],
        to_stderr=True,
    )
    if any(diagnostic.is_error for diagnostic in diagnostics):
        return 1
    click.echo(f"ok: {file} is valid")
    return 0


def read_cxl_file(workspace: Workspace, path: Path) -> Fragment | None:
    """Return the CXL in `path`. If the file cannot be read, print the error and return None."""
    try:
        return Fragment.from_file(workspace.get_file(to_absolute_path(path)))
    except UnreadableFileError as error:
        click.echo(render_message("error", str(error), None), err=True)
        return None
