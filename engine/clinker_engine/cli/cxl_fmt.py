"""`cxl fmt`."""

from pathlib import Path

import click

from clinker_engine.base.workspace import Workspace
from clinker_engine.cli.check import print_diagnostics
from clinker_engine.cli.cxl_check import EXIT_UNREADABLE_INPUT, read_cxl_file
from clinker_engine.cxl.environment import reject_import
from clinker_engine.cxl.formatter import format_text
from clinker_engine.cxl.modules import check_file
from clinker_engine.cxl.rules import SYNTAX_ERROR


@click.command("fmt")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> int:
    """Print a .cxl file in the canonical layout. `clinker fmt` rewrites files in place."""
    if (script := read_cxl_file(Workspace(), file)) is None:
        return EXIT_UNREADABLE_INPUT
    if (formatted_text := format_text(script.text)) is None:
        print_diagnostics(
            [
                diagnostic
                for diagnostic in check_file(script, reject_import).diagnostics
                if diagnostic.rule is SYNTAX_ERROR
            ],
            to_stderr=True,
        )
        return 1
    click.echo(formatted_text.replace("\n", script.span.file.newline).encode(), nl=False)
    return 0
