"""Times traces and diffs as whole processes, relative to a run of the same pipeline, and live tests in the editor.

python -m benchmarks.trace_diff_and_live_tests [--rows 2000000] [--runs 3] [--scratch DIR]
"""

import argparse
import shutil
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks import compile_packages
from benchmarks.editor_client import SERVER_COMMAND, BenchmarkClient
from benchmarks.engine.measure import Measurement, measure_command, prepare_workload
from benchmarks.engine.workloads import ORDERS_SOURCE, Workload, build_node, build_single_node_pipeline, build_sink
from benchmarks.pipeline_tests import EXAMPLE_DIRECTORY
from benchmarks.table import print_header, print_row

CLINKER_COMMAND = [sys.executable, "-m", "clinker_engine"]
OUTPUTS_DIFFER_MESSAGE = "The outputs differ."
EDITOR_SESSION_TIMEOUT_SECONDS = 120
EXPECTED_COUNT_PREFIX = "by_tier.gold: { count: "


def build_workload(filter_condition: str = "points > 1000", discount_factor: float = 0.9) -> Workload:
    nodes = build_single_node_pipeline(
        ORDERS_SOURCE,
        "transform",
        f"filter {filter_condition}",
        f"emit net = if points > 16000 then amount * {discount_factor} else amount",
    )
    totals_node = build_node("aggregate", "totals", "work", group_by=["region"], cxl="emit order_count = count(*)")
    return Workload([*nodes, totals_node, build_sink("totals", "summary")])


def measure_clinker_command(arguments: list[str], directory: Path) -> Measurement:
    measurement = measure_command([*CLINKER_COMMAND, *arguments], directory)
    if not (OUTPUTS_DIFFER_MESSAGE in measurement.console_text if arguments[0] == "diff" else measurement.succeeded):
        raise RuntimeError(f"`clinker {' '.join(arguments)}` failed:\n{measurement.console_text}")
    return measurement


def print_trace_and_diff_timings(directory: Path, row_count: int, run_count: int) -> None:
    workload_by_file_name = {
        "values.yaml": build_workload(discount_factor=0.8),
        "rows.yaml": build_workload("points > 2000"),
    }
    for name, workload in workload_by_file_name.items():
        (directory / name).write_text(yaml.safe_dump(workload.build_pipeline(), sort_keys=False))
    trace_arguments = ["run", "pipeline.yaml", "--trace"]
    diff_arguments = ["diff", "--base", "pipeline.yaml", "--examples", "1"]
    arguments_by_label = {
        "run": ["run", "pipeline.yaml", "--quiet"],
        "forward trace of the last row": [*trace_arguments, "--where", f"id == {row_count - 1}"],
        "backward trace of a total": [*trace_arguments, "--node", "totals", "--where", 'region == "north"'],
        "diff, 20% of the values changed": [*diff_arguments, "values.yaml"],
        "diff, 5% of the rows removed": [*diff_arguments, "rows.yaml"],
    }
    print_header(f"{row_count:,} rows", f"Fastest of {run_count}, s", "Ratio to a run", "Peak, MB")
    baseline_seconds = 0.0
    # The commands alternate, so that a change in the machine's speed affects all of them.
    measurements_by_round = [
        [measure_clinker_command(arguments, directory) for arguments in arguments_by_label.values()]
        for _ in range(run_count)
    ]
    for name, measurement in zip(arguments_by_label, map(min, zip(*measurements_by_round, strict=True)), strict=True):
        seconds, megabytes = measurement.elapsed_seconds, measurement.peak_megabytes
        baseline_seconds = baseline_seconds or seconds
        print_row(name, f"{seconds:.2f}", f"{seconds / baseline_seconds:.1f}x", f"{megabytes:,.0f}")


def time_test_edits(directory: Path, edit_count: int) -> list[float]:
    """Each edit expects another wrong count, so that an earlier failure is not mistaken for its result."""
    shutil.copytree(EXAMPLE_DIRECTORY, directory, dirs_exist_ok=True)
    latencies_seconds = []
    with BenchmarkClient(SERVER_COMMAND, directory / "pipeline.test.yaml", {}) as client:
        count_offset = client.text.index(EXPECTED_COUNT_PREFIX) + len(EXPECTED_COUNT_PREFIX)
        for expected_count in range(2, edit_count + 3):
            send_time = client.send_edit(count_offset, count_offset + len(str(expected_count - 1)), str(expected_count))
            while not any(
                f"Expected {expected_count} rows" in diagnostic["message"]
                for diagnostic in client.wait_for_diagnostics()
            ):
                pass
            latencies_seconds.append(time.perf_counter() - send_time)
    return latencies_seconds[1:]  # The first edit also waits for the worker to start.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="keeps the generated data for the next time")
    arguments = parser.parse_args()
    compile_packages()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = prepare_workload(build_workload(), arguments.rows, arguments.scratch or Path(temporary_directory))
        print_trace_and_diff_timings(directory, arguments.rows, arguments.runs)
        signal.alarm(EDITOR_SESSION_TIMEOUT_SECONDS)  # The client has no timeout of its own.
        latencies_seconds = time_test_edits(Path(temporary_directory, "example"), 10 * arguments.runs)
    print_header("In the editor", "Median, ms", "Maximum, ms")
    print_row(
        "edit to a test's result",
        f"{statistics.median(latencies_seconds) * 1000:.0f}",
        f"{max(latencies_seconds) * 1000:.0f}",
    )


if __name__ == "__main__":
    main()
