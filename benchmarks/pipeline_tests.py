"""Times `clinker test` as a whole process, on copies of the example's tests with different data.

python -m benchmarks.pipeline_tests [--tests 200]
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks import compile_packages
from benchmarks.engine.measure import measure_command
from benchmarks.table import print_header, print_row

RUN_COUNT = 5
EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "examples/customers"
TEST_ENTRY_PREFIX = "  - name: "


def write_tests(directory: Path, test_count: int) -> None:
    shutil.copytree(EXAMPLE_DIRECTORY, directory, dirs_exist_ok=True)
    path = directory / "pipeline.test.yaml"
    header, *example_test_texts = path.read_text("utf-8").split(TEST_ENTRY_PREFIX)
    numbered_test_texts = enumerate(islice(cycle(example_test_texts), test_count))
    path.write_text(
        header
        + "".join(
            f"{TEST_ENTRY_PREFIX}{index} {text.replace('Ida', f'Ida {index}')}" for index, text in numbered_test_texts
        ),
        "utf-8",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tests", type=int, nargs="+", default=[1, 200])
    arguments = parser.parse_args()
    compile_packages()
    print_header("Tests", f"Median of {RUN_COUNT} runs, s")
    for test_count in arguments.tests:
        with tempfile.TemporaryDirectory() as root:
            write_tests(Path(root), test_count)
            command = [sys.executable, "-m", "clinker_engine", "test"]
            median_seconds = statistics.median(
                measure_command(command, Path(root)).elapsed_seconds for _ in range(RUN_COUNT)
            )
            print_row(f"{test_count:,}", f"{median_seconds:.2f}")


if __name__ == "__main__":
    main()
