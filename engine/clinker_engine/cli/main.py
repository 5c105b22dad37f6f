"""The `clinker` command."""

import sys

lazy from clinker_engine.base.exit_codes import ExitCode
lazy from clinker_engine.cli.lazy_group import LazyGroup
lazy from clinker_engine.cli.startup import configure_interpreter

MODULE_BY_COMMAND = {name: name for name in ("run", "check", "test", "diff", "fmt", "explain", "schema", "init")}


def run_process() -> None:
    """The entry point of the executable. `main` is for a caller that shares its process."""
    configure_interpreter()
    main()


def main() -> None:
    try:
        LazyGroup("clinker", "Check, format and run Clinker pipelines and action jobs.", MODULE_BY_COMMAND).run()
    except KeyboardInterrupt:  # The imports are lazy, so that this also covers Ctrl-C during start-up.
        sys.exit(ExitCode.INTERRUPTED)
