"""Times action jobs beside hand-written Python loops that give the same events.

    python -m benchmarks.jobs [--events 1000000] [log] [json]

Each figure is the best of three runs of a whole process.
"""

import json
import random
import sys
import tempfile
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import compile_packages
from benchmarks.engine.measure import Measurement, measure_command
from benchmarks.table import print_header, print_row

RUN_COUNT = 3

_LOG_ACTIONS_YAML = r"""
  - extract:
      pattern: '^(?P<time>\S+) (?P<level>[A-Z]+) (?P<service>[\w-]+): (?P<details>.*)$'
      remove: true
  - key-value: { input-field: details, remove: true }
  - convert:
      conversions: [{ field: status, conversion: num }, { field: ms, conversion: num }]
"""
_LOG_BASELINE_CODE = r"""
import json, re
pattern = re.compile(r"^(?P<time>\S+) (?P<level>[A-Z]+) (?P<service>[\w-]+): (?P<details>.*)$")
with open("events.txt", encoding="utf-8") as lines, open("out/events.jsonl", "w", encoding="utf-8") as out:
    for line in lines:
        event = pattern.search(line).groupdict()
        for pair in event.pop("details").split():
            key, _, value = pair.partition("=")
            event[key] = value
        event["status"] = int(event["status"])
        event["ms"] = float(event["ms"])
        out.write(json.dumps(event) + "\n")
"""
_JSON_ACTIONS_YAML = """
  - json: { input-field: _raw }
  - flatten: { fields: { all-fields: true } }
  - rename: { fields: [customer.name: name, customer.address.city: city] }
  - remove: { fields: [_raw, customer.card] }
"""
_JSON_BASELINE_CODE = r"""
import json
def flatten(prefix, items, flat):
    for key, value in items:
        if isinstance(value, dict):
            flatten(f"{prefix}{key}.", value.items(), flat)
        elif isinstance(value, list):
            flatten(f"{prefix}{key}.", enumerate(value), flat)
        else:
            flat[f"{prefix}{key}"] = value
    return flat
with open("events.txt", encoding="utf-8") as lines, open("out/events.jsonl", "w", encoding="utf-8") as out:
    for line in lines:
        event = flatten("", json.loads(line).items(), {})
        event["name"] = event.pop("customer.name")
        event["city"] = event.pop("customer.address.city")
        del event["customer.card"]
        out.write(json.dumps(event) + "\n")
"""


def generate_log_line(event_index: int, random_source: random.Random) -> str:
    level = random_source.choice(["INFO", "WARN", "ERROR"])
    service = random_source.choice(["checkout", "search", "stock-sync"])
    user = random_source.choices(["ida", "omar", "josé"], [10, 10, 1])[0]
    status, duration_ms = random_source.choice([200, 404, 503]), random_source.random() * 900
    details = f"status={status} ms={duration_ms:.1f} path=/items/{event_index} user={user}"
    return f"2026-03-02T08:{event_index // 60 % 60:02}:{event_index % 60:02}Z {level} {service}: {details}"


def generate_json_line(event_index: int, random_source: random.Random) -> str:
    address = {"city": random_source.choice(["Oslo", "Leeds", "Tromsø"]), "zip": f"{random_source.randrange(9999):04}"}
    customer = {"name": f"Customer {random_source.randrange(5000)}", "card": "0000-1111", "address": address}
    product_names = random_source.sample(["tent", "stove", "map", "rope"], random_source.randint(1, 3))
    return json.dumps(
        {
            "id": event_index,
            "total": round(random_source.random() * 500, 2),
            "customer": customer,
            "items": product_names,
        }
    )


class JobWorkload(NamedTuple):
    title: str
    generate_line: Callable[[int, random.Random], str]
    actions_yaml: str
    baseline_python_code: str


JOB_WORKLOADS = {
    "log": JobWorkload("`extract`, `key-value`, `convert`", generate_log_line, _LOG_ACTIONS_YAML, _LOG_BASELINE_CODE),
    "json": JobWorkload(
        "`json`, `flatten`, `rename`, `remove`", generate_json_line, _JSON_ACTIONS_YAML, _JSON_BASELINE_CODE
    ),
}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(JOB_WORKLOADS))
@click.option("--events", "event_count", default=1_000_000)
def main(names: tuple[str, ...], event_count: int) -> None:
    compile_packages()
    print_header(f"{event_count:,} events", "job", "Python loop", "ratio", "job's memory")
    for workload in (JOB_WORKLOADS[name] for name in names or JOB_WORKLOADS):
        with tempfile.TemporaryDirectory() as scratch_directory:
            job_measurement, loop_measurement = compare_with_python_baseline(
                workload, event_count, Path(scratch_directory)
            )
        job_seconds, loop_seconds = job_measurement.elapsed_seconds, loop_measurement.elapsed_seconds
        time_cells = f"{job_seconds:.2f} s", f"{loop_seconds:.2f} s", f"{job_seconds / loop_seconds:.2f}x"
        print_row(workload.title, *time_cells, f"{job_measurement.peak_megabytes:.0f} MB")


def compare_with_python_baseline(
    workload: JobWorkload, event_count: int, directory: Path
) -> tuple[Measurement, Measurement]:
    random_source = random.Random(0)
    with (directory / "events.txt").open("w", encoding="utf-8") as file:
        file.writelines(workload.generate_line(number, random_source) + "\n" for number in range(event_count))
    endpoints_yaml = "input: { files: { path: events.txt } }\noutput: { file: { path: out/events.jsonl } }\n"
    (directory / "job.yaml").write_text(f"{endpoints_yaml}actions:{workload.actions_yaml}")
    (directory / "loop.py").write_text(
        "def main():" + workload.baseline_python_code.replace("\n", "\n    ") + "\nmain()\n"
    )
    job_measurement = measure_best_run([sys.executable, "-m", "clinker_engine", "run", "job.yaml"], directory)
    job_output_path = (directory / "out/events.jsonl").rename(directory / "ours.jsonl")
    loop_measurement = measure_best_run([sys.executable, "loop.py"], directory)
    with job_output_path.open("rb") as job_output, (directory / "out/events.jsonl").open("rb") as loop_output:
        if any(
            json.loads(job_line) != json.loads(loop_line)
            for job_line, loop_line in zip_longest(job_output, loop_output, fillvalue="null")
        ):
            raise click.ClickException("The job and the loop give different events.")
    return job_measurement, loop_measurement


def measure_best_run(command: list[str], directory: Path) -> Measurement:
    measurements = [measure_command(command, directory) for _ in range(RUN_COUNT)]
    if not measurements[0].succeeded:
        raise click.ClickException(measurements[0].console_text)
    return min(measurements)


if __name__ == "__main__":
    main()
