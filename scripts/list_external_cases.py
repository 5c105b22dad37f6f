"""Lists the cases of another directory that the project's tests do not already run. See `docs/conformance.md`."""

from pathlib import Path

import click

from tests.support.conformance.case import CASES_DIRECTORY, find_case_paths


@click.command()
@click.argument("directories", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(directories: tuple[Path, ...]) -> None:
    """Print the path of each case under DIRECTORIES that has no byte-identical copy in tests/conformance."""
    project_case_contents = {path.read_bytes() for path in find_case_paths(CASES_DIRECTORY)}
    for path in find_case_paths(*directories):
        if path.read_bytes() not in project_case_contents:
            click.echo(path)


if __name__ == "__main__":
    main()
