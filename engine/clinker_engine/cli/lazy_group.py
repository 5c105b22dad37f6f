"""A command group that imports only the command being run, and keeps exit code 2 for dead letters."""

import atexit
import gc
import sys
from importlib import import_module
from typing import NoReturn

import click

from clinker_engine.base.compatibility import UPSTREAM_COMMIT
from clinker_engine.base.exit_codes import ExitCode


class LazyGroup(click.Group):
    """`module_by_command` names, for each command, the module under `clinker_engine.cli` that defines it."""

    def __init__(self, name: str, summary: str, module_by_command: dict[str, str]) -> None:
        super().__init__(name, help=summary, context_settings={"help_option_names": ["-h", "--help"]})
        self.module_by_command = module_by_command
        version_message = f"%(prog)s %(version)s (upstream rustpunk/clinker {UPSTREAM_COMMIT})"
        click.version_option(package_name="clinker-lsp", message=version_message)(self)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.module_by_command)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.module_by_command:
            return None
        command: click.Command = import_module(f"clinker_engine.cli.{self.module_by_command[cmd_name]}").command
        return command

    def run(self) -> NoReturn:
        """Run the command line. A command returns its exit code, or None for success."""
        atexit.register(gc.freeze)  # Skips the final garbage collection, which would traverse every object.
        try:
            sys.exit(self.main(prog_name=self.name, standalone_mode=False))
        except click.ClickException as error:
            error.show()
            sys.exit(ExitCode.VALIDATION_ERROR)
        except click.Abort:
            sys.exit(ExitCode.INTERRUPTED)
