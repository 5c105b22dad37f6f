"""Times `clinker check` as a whole process, beside an interpreter that does nothing.

python -m benchmarks.check [--lines 100 10000] [--files 1000]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import compile_packages
from benchmarks import editor_inputs as inputs
from benchmarks.table import print_header, print_row

RUN_COUNT = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--lines", type=int, nargs="+", default=[100, 1000, 10000])
    parser.add_argument("--files", type=int, default=1000)
    arguments = parser.parse_args()
    compile_packages()
    print_header("Input", f"Median of {RUN_COUNT} runs, s")
    print_row("nothing: Python's own start-up", f"{_measure_median_seconds('-c', ''):.2f}")
    for line_count in arguments.lines:
        with tempfile.TemporaryDirectory() as root:
            path = inputs.write_pipeline(Path(root), inputs.build_pipeline(line_count))
            median_seconds = _measure_median_seconds("-m", "clinker_engine", "check", str(path))
            print_row(f"one pipeline of {line_count:,} lines", f"{median_seconds:.2f}")
    with tempfile.TemporaryDirectory() as root:
        inputs.write_workspace(Path(root), arguments.files)
        median_seconds = _measure_median_seconds("-m", "clinker_engine", "check", root)
        print_row(f"{arguments.files:,} pipelines of 100 lines", f"{median_seconds:.2f}")


def _measure_median_seconds(*arguments: str) -> float:
    samples = []
    for _ in range(RUN_COUNT):
        start_time = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        samples.append(time.perf_counter() - start_time)
    return statistics.median(samples)


if __name__ == "__main__":
    main()
