"""Running one command on one workload. Nothing here imports Polars, as a child's peak memory starts at its parent's."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks.engine.workloads import ORDER_COLUMN_TYPES, Workload

REPOSITORY_ROOT = Path(__file__).parents[2]
_BYTES_PER_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_COMPLETED_EXIT_CODES = (0, 2)  # A run that writes dead letters exits with 2.
_ORDERS_FILE_COLUMN_COUNT = len(ORDER_COLUMN_TYPES)


class Measurement(NamedTuple):
    elapsed_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    succeeded: bool
    console_text: str


def prepare_workload(workload: Workload, row_count: int, scratch_directory: Path) -> Path:
    """Create a directory with the workload's pipeline and data."""
    directory = scratch_directory / str(row_count)
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "pipeline.yaml").write_text(yaml.safe_dump(workload.build_pipeline(), sort_keys=False))
    for input_path in workload.input_paths:
        if not (directory / input_path).exists():
            subprocess.run(
                build_module_command(workload.generator_module, input_path, str(row_count), str(directory.resolve())),
                cwd=REPOSITORY_ROOT,
                check=True,
            )
        _load_into_page_cache(directory / input_path)
    return directory


def _load_into_page_cache(file_or_directory: Path) -> None:
    """Otherwise the first command alone could pay for reading the disk."""
    for path in filter(Path.is_file, [file_or_directory, *file_or_directory.glob("*")]):
        with path.open("rb") as input_file, open(os.devnull, "wb") as null_file:
            shutil.copyfileobj(input_file, null_file)


def build_module_command(module_name: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.engine.{module_name}", *arguments]


def measure_command(command: list[str], directory: Path, max_cpu_seconds: int | None = None) -> Measurement:
    """Measure the whole process, starting from an empty output directory. It is killed after `max_cpu_seconds`."""
    for stale_path in (directory / "out", *directory.glob(".clinker*")):
        shutil.rmtree(stale_path, ignore_errors=True)
    (directory / "out").mkdir()
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY_ROOT)}
    limit_cpu_time = partial(resource.setrlimit, resource.RLIMIT_CPU, (max_cpu_seconds, max_cpu_seconds))
    with tempfile.TemporaryFile("w+") as console_file:
        start_time = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=directory,
            env=environment,
            stdout=console_file,
            stderr=console_file,
            preexec_fn=limit_cpu_time if max_cpu_seconds else None,
        )
        _, wait_status, resource_usage = os.wait4(process.pid, 0)
        elapsed_seconds = time.perf_counter() - start_time
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        console_file.seek(0)
        return Measurement(
            elapsed_seconds,
            resource_usage.ru_utime + resource_usage.ru_stime,
            resource_usage.ru_maxrss * _BYTES_PER_MAXRSS_UNIT / 2**20,
            process.returncode in _COMPLETED_EXIT_CODES,
            console_file.read(4000),
        )


def compute_output_checksums(directory: Path, compares_row_order: bool) -> dict[str, tuple[int, int]]:
    """The number of lines of each output, and a checksum of them. Dead letters count without their own columns."""
    checksum_by_path = {}
    for path in filter(Path.is_file, (directory / "out").rglob("[!.]*")):
        line_count = checksum = 0
        with path.open("rb") as output_file:
            for line_count, line in enumerate(output_file, 1):
                compared_bytes = (
                    b"".join(line.rsplit(b",", _ORDERS_FILE_COLUMN_COUNT)[1:]) if path.stem == "dead" else line
                )
                checksum += zlib.crc32(compared_bytes.rstrip(b"\n"), line_count if compares_row_order else 0)
        checksum_by_path[str(path.relative_to(directory))] = line_count, checksum
    return checksum_by_path
