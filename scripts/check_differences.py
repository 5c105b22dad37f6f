"""Lists the declared differences that an upstream binary no longer shows. See `docs/conformance.md`."""

import subprocess
import textwrap
from pathlib import Path

import click

from clinker_engine.analysis.rule_registry import list_differences
from tests.support.conformance.case import DIFFERENCE_EXAMPLES_DIRECTORY, Case
from tests.support.conformance.comparison import compare_files
from tests.support.conformance.execution import run_in_process
from tests.support.conformance.upstream import run_upstream
from tests.support.conformance.verification import find_mismatches

_MAX_CONSOLE_LINES = 12


@click.command()
@click.argument("binary", type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path))
@click.argument("ids", nargs=-1)
@click.option("--verbose", "-v", is_flag=True, help="Show how upstream's result differs for each example.")
def main(binary: Path, ids: tuple[str, ...], verbose: bool) -> None:
    """Run the examples of the differences IDS (default: all) here and on BINARY, upstream's `clinker`.

    Exits 1 if a difference is stale, or if its example is missing or fails here.
    """
    difference_ids = ids or sorted(difference.id for difference in list_differences())
    confirmed_count = 0
    for difference_id in difference_ids:
        status, mismatches = check_example(DIFFERENCE_EXAMPLES_DIRECTORY / f"{difference_id}.case", binary)
        confirmed_count += status == "holds"
        if verbose or status != "holds":
            click.echo(
                "\n".join((f"{difference_id}: {status}", *(textwrap.indent(text, "    ") for text in mismatches)))
            )
    click.echo(f"{confirmed_count} of {len(difference_ids)} differences hold")
    raise SystemExit(int(confirmed_count < len(difference_ids)))


def check_example(path: Path, binary_path: Path) -> tuple[str, list[str]]:
    """The status of the example at `path`, and the mismatches that explain it."""
    if not path.exists():
        return "no example", []
    case = Case.read(path)
    result = run_in_process(case)
    if mismatches := find_mismatches(case, result):
        return "example fails here", mismatches
    try:
        upstream_result = run_upstream(case, binary_path)
    except subprocess.TimeoutExpired as error:
        return "holds", [str(error)]
    if upstream_result.exit_code != result.exit_code:
        console_lines = upstream_result.console_text.strip().splitlines()[-_MAX_CONSOLE_LINES:]
        return "holds", [f"upstream exits {upstream_result.exit_code}, not {result.exit_code}", *console_lines]
    mismatches = compare_files(result.written_files, upstream_result.written_files, is_ordered=case.is_ordered)
    if upstream_result.removed_files != result.removed_files:
        mismatches.append(f"upstream removes {sorted(upstream_result.removed_files)}")
    return "holds" if mismatches else "stale", mismatches


if __name__ == "__main__":
    main()
