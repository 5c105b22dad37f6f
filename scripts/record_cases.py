"""Re-records the expected results of conformance cases from an upstream binary. See `docs/conformance.md`."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from tests.support.conformance.case import (
    CASES_DIRECTORY,
    DIFFERENCE_EXAMPLES_DIRECTORY,
    Case,
    find_case_paths,
    get_case_id,
)
from tests.support.conformance.upstream import adapt_to_upstream, run_upstream, update_expectations

_RUST_PANIC_EXIT_CODE = 101


@click.command()
@click.argument("binary", type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path))
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--check", "is_dry_run", is_flag=True, help="Write nothing, and exit 1 if a case would change.")
def main(binary: Path, paths: tuple[Path, ...], is_dry_run: bool) -> None:
    """Record the cases under PATHS (default: all) from BINARY, upstream's `clinker`. Its `cxl` must be beside it."""
    case_by_path = {path: Case.read(path) for path in find_case_paths(*paths or [CASES_DIRECTORY])}
    upstream_case_paths = [path for path, case in case_by_path.items() if _expects_upstream_result(path, case)]

    def record_case(path: Path) -> str:
        case = case_by_path[path]
        try:
            result = run_upstream(adapt_to_upstream(case), binary)
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            return f"failed ({error})"
        if result.exit_code < 0 or result.exit_code == _RUST_PANIC_EXIT_CODE:
            return f"failed (upstream crashed with exit code {result.exit_code})"
        if (updated_case := update_expectations(case, result)) == case:
            return "unchanged"
        if not is_dry_run:
            updated_case.write(path)
        return "changed"

    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        status_by_path = dict(zip(upstream_case_paths, pool.map(record_case, upstream_case_paths), strict=True))
    for path, status in status_by_path.items():
        if status != "unchanged":
            click.echo(f"{get_case_id(path)}: {status}")
    changed_count, unchanged_count = map(list(status_by_path.values()).count, ("changed", "unchanged"))
    failed_count = len(status_by_path) - changed_count - unchanged_count
    skipped_count = len(case_by_path) - len(status_by_path)
    click.echo(f"{changed_count} changed, {unchanged_count} unchanged, {failed_count} failed, {skipped_count} skipped")
    raise SystemExit(int(bool(failed_count or (is_dry_run and changed_count))))


def _expects_upstream_result(path: Path, case: Case) -> bool:
    """False for the cases that hold our result instead of upstream's."""
    return "differs" not in case.headers and path.resolve().parent != DIFFERENCE_EXAMPLES_DIRECTORY


if __name__ == "__main__":
    main()
