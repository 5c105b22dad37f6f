"""`python -m clinker_engine` is the `clinker` command."""

from clinker_engine.cli.main import run_process

run_process()
