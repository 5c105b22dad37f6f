"""Times the language server over stdio, beside yaml-language-server with its 200 ms delay removed.

    python -m benchmarks.editor [--sections compare requests extremes channels memory] [--lines 100 1000]

Without `--sections`, all but `memory` run. Without `--yaml-server`, npm installs it into `.tools/`.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import compile_packages
from benchmarks import editor_actions as actions
from benchmarks import editor_inputs as inputs
from benchmarks.editor_actions import MillisecondSamples
from benchmarks.editor_client import SERVER_COMMAND, BenchmarkClient
from benchmarks.table import print_header, print_row

YAML_SERVER_PACKAGE = "yaml-language-server@2.0.0"
SESSION_COUNT = 5
MAX_TOTAL_EDITED_FILE_LINES = 2000
"""Typing is timed in a further session while the files that were typed in have fewer lines than this in total."""
CHANNEL_COUNT = 2000
MEMORY_EDIT_COUNT = 20_000

# Validates at once instead of on a timer, and never looks for schemas on the network.
_YAML_LAUNCHER_SCRIPT = """
const source = process.argv[1] + "/out/src/";
const { ValidationHandler } = require(source + "languageserver/handlers/validationHandlers.js");
ValidationHandler.prototype.validate = ValidationHandler.prototype.validateTextDocument;
const { SettingsState } = require(source + "yamlSettings.js");
for (const store of ["schemaStoreEnabled", "kubernetesCRDStoreEnabled"]) {
  Object.defineProperty(SettingsState.prototype, store, { get: () => false, set() {} });
}
require(source + "server.js");
"""


class _ServerSamples(NamedTuple):
    startup: MillisecondSamples
    diagnostics: MillisecondSamples
    completion: MillisecondSamples
    resident_megabytes: list[float]


def main() -> None:
    runner_by_section: dict[str, Callable[[], None]] = {
        "compare": lambda: compare_servers(arguments.yaml_server or _install_yaml_server(), arguments.lines),
        "requests": time_requests,
        "extremes": time_extreme_cases,
        "channels": time_channels,
        "memory": measure_memory_growth,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--yaml-server", type=Path, help="the directory of the npm package")
    parser.add_argument("--lines", type=int, nargs="+", default=[100, 1000, 10000], help="the sizes to compare")
    parser.add_argument(
        "--sections",
        nargs="+",
        choices=runner_by_section,
        default=[name for name in runner_by_section if name != "memory"],
    )
    arguments = parser.parse_args()
    compile_packages()
    for name in arguments.sections:
        runner_by_section[name]()


def compare_servers(yaml_server_directory: Path, line_counts: Sequence[int]) -> None:
    """Both servers get the same keystrokes in the middle of one file. yaml-language-server gets our JSON Schema."""
    yaml_server_command = ("node", "-e", _YAML_LAUNCHER_SCRIPT, "--", str(yaml_server_directory.resolve()), "--stdio")
    print_header("Lines", "Measure", "clinker-lsp", "yaml-language-server", "Ratio")
    for line_count in line_counts:
        text = inputs.build_pipeline(line_count)
        clinker_samples, yaml_server_samples = _ServerSamples([], [], [], []), _ServerSamples([], [], [], [])
        # The servers alternate, so that a change in the machine's speed affects both.
        for session_index in range(SESSION_COUNT):
            should_type = session_index * line_count < MAX_TOTAL_EDITED_FILE_LINES
            _sample_session(SERVER_COMMAND, text, clinker_samples, should_type=should_type)
            _sample_session(yaml_server_command, text, yaml_server_samples, should_type=should_type)
        clinker_metrics, yaml_server_metrics = _compute_metrics(clinker_samples), _compute_metrics(yaml_server_samples)
        for metric_name, clinker_value in clinker_metrics.items():
            yaml_server_value = yaml_server_metrics[metric_name]
            print_row(
                f"{line_count:,}",
                metric_name,
                f"{clinker_value:.1f}",
                f"{yaml_server_value:.1f}",
                f"{yaml_server_value / clinker_value:.1f}x",
            )


def _sample_session(command: Sequence[str], text: str, samples: _ServerSamples, *, should_type: bool) -> None:
    with _start_client(text, command) as client:
        samples.startup.append(client.startup_seconds * 1000)
        if should_type:
            client.wait_until_idle()
            diagnostics_samples, completion_samples = actions.time_typing_in_middle(client)
            samples.diagnostics.extend(diagnostics_samples)
            samples.completion.extend(completion_samples)
            samples.resident_megabytes.append(client.resident_megabytes)


def _compute_metrics(samples: _ServerSamples) -> dict[str, float]:
    return {
        "keystroke to diagnostics, median ms": statistics.median(samples.diagnostics),
        "keystroke to diagnostics, 95th percentile ms": _compute_95th_percentile(samples.diagnostics),
        "keystroke to completion, median ms": statistics.median(samples.completion),
        "keystroke to completion, 95th percentile ms": _compute_95th_percentile(samples.completion),
        "start to first diagnostics, ms": statistics.median(samples.startup),
        "memory, MB": statistics.median(samples.resident_megabytes),
    }


def time_requests() -> None:
    print_header("Request on 1,000 lines", "Median, ms", "95th percentile, ms")
    with _start_client(inputs.build_pipeline(1000)) as client:
        client.wait_until_idle()
        for request_name, params in actions.build_request_params(client).items():
            _print_percentiles(request_name, actions.time_request(client, request_name, params))


def time_extreme_cases() -> None:
    print_header("Case", "Median, ms", "95th percentile, ms")
    with _start_client(inputs.build_transform_chain(500)) as client:
        client.wait_until_idle()
        _print_percentiles("schema edit that retypes a chain of 500 nodes", actions.time_schema_edits(client))
    for name, text in (
        ("one node of 1,000 lines", inputs.build_huge_node_pipeline(1000)),
        ("500 columns", inputs.build_wide_pipeline(500)),
    ):
        with _start_client(text) as client:
            client.wait_until_idle()
            _print_typing_latency(name, client)
            _print_percentiles(f"{name}: schema edit", actions.time_schema_edits(client))
    with _start_client(inputs.build_pipeline(10_000)) as client:
        client.wait_until_idle()
        _print_worst_keystroke_delay("10,000 lines", client)
    with _start_client(
        inputs.build_pipeline(1000), write_extra_files=partial(inputs.write_workspace, file_count=1000)
    ) as client:
        samples = actions.time_schema_edits(client, round_count=3, pause_seconds=0.3)
        _print_percentiles("1,000 files, during indexing: schema edit", samples)
        client.send_request("workspace/symbol", {"query": "step"})
        _print_typing_latency("1,000 files, indexed", client)
        params_by_request = actions.build_request_params(client)
        for name in ("references", "rename", "workspace/symbol"):
            _print_percentiles(
                f"1,000 files, indexed: {name}", actions.time_request(client, name, params_by_request[name])
            )
        print(f"\nWith 1,000 files indexed, the server holds {client.resident_megabytes:.0f} MB.")


def time_channels() -> None:
    print_header(f"{CHANNEL_COUNT:,} channels that override a variable", "Median, ms", "95th percentile, ms")
    write_channel_files = partial(inputs.write_channels, channel_count=CHANNEL_COUNT)
    with _start_client(inputs.build_pipeline(100), write_extra_files=write_channel_files) as client:
        client.wait_until_idle()
        _print_typing_latency("keystroke", client)
        variable_params = actions.build_request_params(client, "limit ")
        column_params = actions.build_request_params(client)
        for request_name in ("references", "rename", "hover"):
            _print_percentiles(
                f"the variable: {request_name}",
                actions.time_request(client, request_name, variable_params[request_name], 10),
            )
        _print_percentiles(
            "a column: references", actions.time_request(client, "references", column_params["references"], 3)
        )
        _print_percentiles(
            "cancellation of references", actions.time_cancellation(client, "references", column_params["references"])
        )
        _print_worst_keystroke_delay("the variable", client, "limit ")
        print(f"\nWith {CHANNEL_COUNT:,} channels, the server holds {client.resident_megabytes:.0f} MB.")


def measure_memory_growth() -> None:
    """Each edit gives a statement that the server has not seen, and one in ten changes the columns of later nodes."""
    print_header("Edits in 1,000 lines", "Memory, MB")
    with _start_client(inputs.build_pipeline(1000)) as client:
        edit_offset = client.text.index("emit amount_", len(client.text) // 2)
        for edit_index in range(MEMORY_EDIT_COUNT + 1):
            client.send_edit(
                edit_offset,
                client.text.index("\n", edit_offset),
                f"emit amount_{edit_index // 10} = total * {edit_index}",
            )
            client.wait_for_diagnostics()
            if edit_index % (MEMORY_EDIT_COUNT // 8) == 0:
                print_row(f"{edit_index:,}", f"{client.resident_megabytes:.0f}")


def _print_typing_latency(label: str, client: BenchmarkClient) -> None:
    diagnostics_samples, completion_samples = actions.time_typing_in_middle(client)
    _print_percentiles(f"{label}: diagnostics", diagnostics_samples)
    _print_percentiles(f"{label}: completion", completion_samples)


def _print_worst_keystroke_delay(
    label: str, client: BenchmarkClient, text_at_cursor: str = inputs.TRANSFORM_FORMULA_PREFIX
) -> None:
    samples_by_request = {
        name: actions.time_keystroke_during_request(client, name, params)
        for name, params in actions.build_request_params(client, text_at_cursor).items()
    }
    worst_request_name = max(samples_by_request, key=lambda name: statistics.median(samples_by_request[name]))
    _print_percentiles(f"{label}: keystroke behind any request", [*samples for samples in samples_by_request.values()])
    _print_percentiles(
        f"{label}: keystroke behind the worst one, {worst_request_name}", samples_by_request[worst_request_name]
    )


@contextmanager
def _start_client(
    pipeline_text: str, command: Sequence[str] = SERVER_COMMAND, write_extra_files: Callable[[Path], None] | None = None
) -> Iterator[BenchmarkClient]:
    with tempfile.TemporaryDirectory() as directory_name:
        root = Path(directory_name)
        path = inputs.write_pipeline(root, pipeline_text)
        if write_extra_files:
            write_extra_files(root)
        settings: dict[str, object] = {}
        if command is not SERVER_COMMAND:
            (root / "schema.json").write_bytes(_generate_json_schema())
            disabled_setting = {"enable": False}
            file_name_by_schema_uri = {(root / "schema.json").as_uri(): path.name}
            settings["yaml"] = {
                "schemaStore": disabled_setting,
                "kubernetesCRDStore": disabled_setting,
                "schemas": file_name_by_schema_uri,
            }
        with BenchmarkClient(command, path, settings) as client:
            yield client


@cache
def _generate_json_schema() -> bytes:
    return subprocess.check_output([sys.executable, "-m", "clinker_engine", "schema"])


def _install_yaml_server() -> Path:
    directory = Path(__file__).parent.parent / ".tools" / "yaml-server"
    if not directory.exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", str(directory), YAML_SERVER_PACKAGE], check=True)
    return directory / "node_modules" / "yaml-language-server"


def _print_percentiles(label: str, samples: MillisecondSamples) -> None:
    print_row(label, f"{statistics.median(samples):.1f}", f"{_compute_95th_percentile(samples):.1f}")


def _compute_95th_percentile(samples: MillisecondSamples) -> float:
    return statistics.quantiles(samples, n=20, method="inclusive")[-1]


if __name__ == "__main__":
    main()
