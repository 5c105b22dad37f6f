"""Times the live preview over stdio: from an edit to fresh rows, and what it costs a keystroke.

    python -m benchmarks.preview [--megabytes 1 1000] [--lines 1000] [--scratch DIR]

The pipeline is examples/customers. One row in 250 of its source fails, so each preview also makes a data diagnostic.
"""

import argparse
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import compile_packages, editor_inputs
from benchmarks.editor_client import SERVER_COMMAND, BenchmarkClient
from benchmarks.table import print_header, print_row

EXAMPLE_PATH = Path(__file__).parents[1] / "examples/customers/pipeline.yaml"
ROUND_COUNT = 5
TYPING_PAUSE_SECONDS = (0.03, 0.05, 0.08, 0.12)
"""Seconds between keys. The short ones make a key arrive while the worker is busy with the one before."""


class PreviewClient(BenchmarkClient):
    """Each method waits for one of the things that follow an edit."""

    def wait_for_static_diagnostics(self) -> None:
        self._wait_for_current_diagnostics(lambda codes: True)

    def wait_for_data_diagnostics(self) -> None:
        self._wait_for_current_diagnostics(lambda codes: "sample-rows-fail" in codes)

    def wait_for_rows(self) -> None:
        last_node_name = self.text.rpartition("\n    name: ")[2].partition("\n")[0]
        arguments = [{**self.document_identifier, "node": last_node_name, "limit": 200}]
        table = self.send_request("workspace/executeCommand", {"command": "clinker.preview", "arguments": arguments})
        if not table["rows"]:
            raise RuntimeError(f"the preview has no rows: {table['summary']}")

    def _wait_for_current_diagnostics(self, is_expected: Callable[[list[str]], bool]) -> None:
        """The data diagnostics of the edit before may still be waiting to be read."""
        self._wait_for_message(
            lambda message: (
                message.get("method") == "textDocument/publishDiagnostics"
                and message["params"].get("version") == self._document_version
                and is_expected([diagnostic["code"] for diagnostic in message["params"]["diagnostics"]])
            )
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, nargs="*", default=[1, 1000], help="sizes of the example's source")
    parser.add_argument("--lines", type=int, nargs="*", default=[1000], help="sizes of a generated pipeline")
    parser.add_argument("--scratch", type=Path, help="where the source is written")
    arguments = parser.parse_args()
    compile_packages()
    print_header("Pipeline", "Measure", "Median, ms", "95th percentile, ms")
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as directory:
        for megabytes in arguments.megabytes:
            path = _write_example_pipeline(Path(directory), megabytes)
            offset_by_edit_label = {"an edit": _find_operand_offsets(path, "if value > ")[0]}
            _print_measurements(f"example, {megabytes:,} MB source", path, offset_by_edit_label)
        for line_count in arguments.lines:
            path = _write_generated_pipeline(Path(directory), line_count)
            formula_offsets = _find_operand_offsets(path, editor_inputs.TRANSFORM_FORMULA_PREFIX)
            offset_by_edit_label = {
                "an edit of the last transform": formula_offsets[-1],
                "an edit of the first transform": formula_offsets[0],
                "an edit that changes the rows of every node": _find_operand_offsets(path, "id > ")[0],
            }
            _print_measurements(f"{line_count:,} lines", path, offset_by_edit_label)


def _find_operand_offsets(path: Path, preceding_text: str) -> list[int]:
    return [match.end() for match in re.finditer(re.escape(preceding_text), path.read_text("utf-8"))]


def _print_measurements(pipeline_label: str, path: Path, offset_by_edit_label: dict[str, int]) -> None:
    for metric_name, latencies_seconds in _measure_preview(path, offset_by_edit_label):
        median = statistics.median(latencies_seconds)
        percentile_95 = statistics.quantiles(latencies_seconds, n=20, method="inclusive")[-1]
        print_row(pipeline_label, metric_name, f"{median * 1000:.1f}", f"{percentile_95 * 1000:.1f}")


def _measure_preview(path: Path, offset_by_edit_label: dict[str, int]) -> Iterator[tuple[str, list[float]]]:
    first_edit_label, first_offset = next(iter(offset_by_edit_label.items()))
    client = PreviewClient(SERVER_COMMAND, path, {"clinker": {"preview": {"enabled": False}}})
    with client:
        latencies_seconds = _time_edits(client, first_offset, client.wait_for_static_diagnostics)
        yield "keystroke to diagnostics, preview off", latencies_seconds
    client = PreviewClient(SERVER_COMMAND, path, {})
    with client:
        client.wait_for_rows()
        latencies_seconds = _time_edits(client, first_offset, client.wait_for_static_diagnostics)
        yield "keystroke to diagnostics, preview on", latencies_seconds
        for edit_label, offset in offset_by_edit_label.items():
            latencies_seconds = _time_edits(client, offset, client.wait_for_data_diagnostics)
            yield f"{edit_label}, to counts, samples and data diagnostics", latencies_seconds
        yield (
            f"{first_edit_label}, to the rows of `clinker.preview`",
            _time_edits(client, first_offset, client.wait_for_rows),
        )


def _time_edits(client: PreviewClient, offset: int, wait_for_result: Callable[[], None]) -> list[float]:
    """Each edit adds another number to the operand at `offset`. The text is restored afterwards."""
    latencies_seconds = []
    client.send_edit(offset, offset, "100 + ")
    wait_for_result()
    for edit_index, pause_seconds in enumerate(TYPING_PAUSE_SECONDS * ROUND_COUNT):
        time.sleep(pause_seconds)
        send_time = client.send_edit(offset, offset + 3, str(101 + edit_index))
        wait_for_result()
        latencies_seconds.append(time.perf_counter() - send_time)
    client.send_edit(offset, offset + len("100 + "), "")
    wait_for_result()
    return latencies_seconds


def _write_example_pipeline(directory: Path, megabytes: int) -> Path:
    def generate_line(number: int) -> str:
        return f"Customer {number},{'active' if number % 5 else 'inactive'},{_generate_number_cell(number)}"

    _write_csv(directory / "data/customers.csv", "name,status,lifetime_value", generate_line, megabytes)
    return Path(shutil.copy(EXAMPLE_PATH, directory))


def _write_generated_pipeline(directory: Path, line_count: int) -> Path:
    def generate_line(number: int) -> str:
        region = ("north", "south", "west")[number % 3]
        return f"{number},open,{region},{_generate_number_cell(number)},{number % 9 + 1},2026-01-05"

    text = editor_inputs.build_pipeline(line_count).replace("filter ", "filter id > 0 and ", 1)
    path = editor_inputs.write_pipeline(directory, text)
    _write_csv(directory / "orders.csv", editor_inputs.CSV_TEXT.partition("\n")[0], generate_line, 1)
    return path


def _generate_number_cell(row_index: int) -> str:
    return "n/a" if row_index % 250 == 1 else str(row_index * 7919 % 20000)


def _write_csv(path: Path, header: str, generate_line: Callable[[int], str], megabytes: int) -> None:
    csv_block = "".join(f"{generate_line(number)}\n" for number in range(40_000))
    path.parent.mkdir(exist_ok=True)
    with path.open("w") as file:
        file.write(f"{header}\n")
        file.writelines([csv_block] * max(megabytes * 10**6 // len(csv_block), 1))


if __name__ == "__main__":
    main()
