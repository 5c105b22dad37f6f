"""`python -m benchmarks.engine [--upstream BINARY] [--scaling] [GROUP | WORKLOAD]...` prints Markdown tables."""

import statistics
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from benchmarks import compile_packages
from benchmarks.engine.measure import (
    Measurement,
    build_module_command,
    compute_output_checksums,
    measure_command,
    prepare_workload,
)
from benchmarks.engine.workload_groups import WORKLOAD_GROUPS
from benchmarks.engine.workloads import IRREGULAR_INPUT_GOAL, Workload
from benchmarks.table import print_header, print_row

RUN_COMMAND = [sys.executable, "-m", "clinker_engine", "run", "pipeline.yaml", "--quiet"]
EMPTY_CELL = "-"
MAX_IRREGULAR_CPU_SECONDS = 20
"""Upstream takes minutes on some irregular workloads. A lower bound is enough to check their goal."""
WORKLOAD_SELECTORS = [*WORKLOAD_GROUPS, *(name for workloads in WORKLOAD_GROUPS.values() for name in workloads)]


@click.command()
@click.argument("selectors", nargs=-1, type=click.Choice(WORKLOAD_SELECTORS), metavar="[GROUP | WORKLOAD]...")
@click.option("--upstream", type=click.Path(exists=True, resolve_path=True), help="Upstream's `clinker` binary.")
@click.option("--rows", "row_count", type=int, help="Use this many rows instead of each workload's own count.")
@click.option("--runs", "run_count", default=1, help="Report the fastest of this many runs of each command.")
@click.option("--scaling", is_flag=True, help="Run only ours, on the rows and on ten times as many.")
@click.option("--cpu-time", is_flag=True, help="Report user plus system time instead of elapsed time.")
@click.option("--scratch", type=click.Path(path_type=Path), help="Keep the generated data here for the next time.")
def main(
    selectors: tuple[str, ...],
    upstream: str | None,
    row_count: int | None,
    run_count: int,
    scaling: bool,
    cpu_time: bool,
    scratch: Path | None,
) -> None:
    """Time whole runs: by default, of each workload that has a goal.

    This engine has its default memory limit, and upstream has 16 GB.
    """
    compile_packages()
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark = Benchmark(scratch or Path(temporary_directory), upstream, run_count, uses_cpu_time=cpu_time)
        for group_name, group in WORKLOAD_GROUPS.items():
            workloads = {
                name: workload._replace(row_count=row_count or workload.row_count)
                for name, workload in group.items()
                if name in selectors or group_name in selectors or (not selectors and workload.goal)
            }
            if workloads:
                (benchmark.print_scaling if scaling else benchmark.print_comparison)(group_name, workloads)


class Benchmark:
    def __init__(
        self, scratch_directory: Path, upstream_binary: str | None, run_count: int, *, uses_cpu_time: bool
    ) -> None:
        self._scratch_directory = scratch_directory
        self._upstream_binary = upstream_binary
        self._run_count = run_count
        self._uses_cpu_time = uses_cpu_time

    def print_comparison(self, group_name: str, workloads: Mapping[str, Workload]) -> None:
        upstream_titles = ["Upstream", "Peak", "Speed-up", "Goal", "Met", "Same rows"]
        print_header(group_name, "Rows", "Ours", "Peak", *upstream_titles, "Polars", "Ours / Polars")
        speed_ups = []
        for workload_name, workload in workloads.items():
            directory = prepare_workload(workload, workload.row_count, self._scratch_directory)
            own_run = self._measure_successful_run(RUN_COMMAND, directory)
            upstream_cells = [EMPTY_CELL] * len(upstream_titles)
            if self._upstream_binary:
                upstream_run, has_same_rows = self._run_upstream(self._upstream_binary, workload, directory)
                speed_ups.append(upstream_run.elapsed_seconds / own_run.elapsed_seconds)
                goal, lower_bound_prefix = workload.goal, "" if upstream_run.succeeded else "over "
                upstream_cells = [
                    *(
                        lower_bound_prefix + cell
                        for cell in (*format_measurement(upstream_run), f"{speed_ups[-1]:.1f}x")
                    ),
                    str(goal or EMPTY_CELL),
                    format_yes_no(goal.is_met(own_run.elapsed_seconds, upstream_run.elapsed_seconds))
                    if goal
                    else EMPTY_CELL,
                    format_yes_no(has_same_rows) if workload.compares_outputs else EMPTY_CELL,
                ]
            polars_run = self._measure_fastest_run(build_module_command("polars_baseline", workload_name), directory)
            polars_cells = [
                format_measurement(polars_run)[0],
                f"{own_run.elapsed_seconds / polars_run.elapsed_seconds:.1f}x",
            ]
            print_row(
                workload_name,
                f"{workload.row_count:,}",
                *format_measurement(own_run),
                *upstream_cells,
                *(polars_cells if polars_run.succeeded else [EMPTY_CELL] * 2),
            )
        if speed_ups:
            click.echo(f"\nGeometric mean: {statistics.geometric_mean(speed_ups):.1f}x")

    def print_scaling(self, group_name: str, workloads: Mapping[str, Workload]) -> None:
        print_header(group_name, "Rows", "Time", "Peak", "Time at ten times the rows", "Peak", "Growth")
        for name, workload in workloads.items():
            small_run, large_run = (
                self._measure_successful_run(
                    RUN_COMMAND, prepare_workload(workload, row_count, self._scratch_directory)
                )
                for row_count in (workload.row_count, workload.row_count * 10)
            )
            print_row(
                name,
                f"{workload.row_count:,}",
                *format_measurement(small_run),
                *format_measurement(large_run),
                f"{large_run.elapsed_seconds / small_run.elapsed_seconds:.1f}x",
            )

    def _run_upstream(self, binary: str, workload: Workload, directory: Path) -> tuple[Measurement, bool]:
        """Its measurement, and whether it writes the rows that are in `directory`.

        If it is stopped at its time limit, the outputs are compared on fewer rows.
        """
        command = [binary, "run", "pipeline.yaml", "--memory-limit", "16G"]
        own_checksums = compute_output_checksums(directory, workload.compares_row_order)
        max_cpu_seconds = MAX_IRREGULAR_CPU_SECONDS if workload.goal == IRREGULAR_INPUT_GOAL else None
        measurement = self._measure_fastest_run(command, directory, max_cpu_seconds)
        if measurement.succeeded:
            return measurement, own_checksums == compute_output_checksums(directory, workload.compares_row_order)
        if not max_cpu_seconds or measurement.cpu_seconds < max_cpu_seconds - 1:
            raise click.ClickException(f"{binary} failed:\n{measurement.console_text}")
        workload = workload._replace(row_count=workload.row_count // 100)
        directory = prepare_workload(workload, workload.row_count, self._scratch_directory)
        self._measure_successful_run(RUN_COMMAND, directory)
        return measurement, self._run_upstream(binary, workload, directory)[1]

    def _measure_fastest_run(
        self, command: list[str], directory: Path, max_cpu_seconds: int | None = None
    ) -> Measurement:
        measurements = [measure_command(command, directory, max_cpu_seconds) for _ in range(self._run_count)]
        if self._uses_cpu_time:
            measurements = [
                measurement._replace(elapsed_seconds=measurement.cpu_seconds) for measurement in measurements
            ]
        return min(measurements, key=lambda measurement: (measurement.succeeded, measurement.elapsed_seconds))

    def _measure_successful_run(self, command: list[str], directory: Path) -> Measurement:
        measurement = self._measure_fastest_run(command, directory)
        if not measurement.succeeded:
            raise click.ClickException(f"{' '.join(command)} failed:\n{measurement.console_text}")
        return measurement


def format_measurement(measurement: Measurement) -> tuple[str, str]:
    return f"{measurement.elapsed_seconds:.2f} s", f"{measurement.peak_megabytes:,.0f} MB"


def format_yes_no(condition: bool) -> str:
    return "yes" if condition else "NO"


if __name__ == "__main__":
    main()
