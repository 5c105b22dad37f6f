"""`clinker init`."""

import json
import re
import shlex
from pathlib import Path

import click

from clinker_engine.base.diagnostic_text import escape_control_characters
from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.base.workspace import to_absolute_path
from clinker_engine.cli.init_errors import InitError, check_paths_do_not_exist
lazy from clinker_engine.cli.init_encoding import is_text_encoding
lazy from clinker_engine.cli.init_from_data import generate_project
lazy from clinker_engine.cli.init_nodes import OUTPUT_DIRECTORY

STARTER_DIRECTORY = Path(__file__).with_name("starter")
PIPELINE_PATH = Path("pipeline.yaml")


@click.command("init")
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path), default=".")
@click.option(
    "--from",
    "data_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Write a pipeline and a test for this CSV, JSON or XML file, which must be inside DIRECTORY.",
)
@click.option(
    "--encoding",
    metavar="NAME",
    help="The encoding of the file given to --from. Default: the one that the file declares, or else UTF-8.",
)
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json"]), default="text", help="The output format."
)
def command(directory: Path, data_path: Path | None, encoding: str | None, output_format: str) -> int:
    """Create a small working project. No file is overwritten."""
    if encoding is not None and not is_text_encoding(encoding):
        raise click.BadParameter(f"No encoding is named `{encoding}`.", param_hint="--encoding")
    try:
        created_paths, notices = _create_project(directory, data_path, encoding)
    except InitError as error:
        if output_format == "text":
            raise
        click.echo(json.dumps(error.json_report))
        return error.exit_code
    notices = list(map(escape_control_characters, notices))
    if output_format == "json":
        click.echo(json.dumps({"created_paths": list(map(str, created_paths)), "notes": notices}))
        return ExitCode.SUCCESS
    for line in (*(f"Created {path}" for path in created_paths), *(f"Note: {notice}" for notice in notices)):
        click.echo(line)
    click.echo(f"\nRun it with: clinker run {shlex.quote(str(created_paths[0]))}")
    return ExitCode.SUCCESS


def _create_project(directory: Path, data_path: Path | None, encoding: str | None) -> tuple[list[Path], list[str]]:
    """The created paths, with the pipeline first, and the notices."""
    try:
        if data_path:
            text_by_path, notices = generate_project(to_absolute_path(data_path), to_absolute_path(directory), encoding)
            (directory / OUTPUT_DIRECTORY).mkdir(exist_ok=True)  # Upstream does not create it.
        else:
            text_by_path, notices = {PIPELINE_PATH: ""} | _read_starter_files(directory), []
            check_paths_do_not_exist(directory / relative_path for relative_path in text_by_path)
        for relative_path, text in text_by_path.items():
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (directory / relative_path).write_text(text, "utf-8")
    except OSError as error:
        raise InitError(f"Cannot create {error.filename}: {error.strerror}.") from None
    return [directory / relative_path for relative_path in text_by_path], notices


def _read_starter_files(directory: Path) -> dict[Path, str]:
    text_by_path = {
        path.relative_to(STARTER_DIRECTORY): path.read_text("utf-8") for path in sorted(STARTER_DIRECTORY.rglob("*.*"))
    }
    pipeline_name = re.sub(r"\W+", "_", directory.resolve().name).strip("_")
    if pipeline_name[:1].isalpha():
        text_by_path[PIPELINE_PATH] = text_by_path[PIPELINE_PATH].replace("name: starter", f'name: "{pipeline_name}"')
    return text_by_path
