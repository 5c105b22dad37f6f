"""Checks one generated pipeline, runs it on both engines, and compares the results."""

import json
import re
import subprocess
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

import yaml

from clinker_engine.analysis.rule_registry import list_differences
from clinker_engine.base.compatibility import NOT_PORTABLE
from scripts.differential.model import YamlConfig
from scripts.differential.pipelines import PIPELINE_PATH, generate_pipeline
from tests.support.conformance.case import Case
from tests.support.conformance.comparison import compare_files
from tests.support.conformance.execution import COMMAND_TIMEOUT_SECONDS, CommandResult, run_binary, run_in_process

PORTABILITY_GATE_ARGUMENTS = [
    "clinker",
    "check",
    PIPELINE_PATH,
    "--deny",
    NOT_PORTABLE.code,
    "--data",
    "--format",
    "json",
]
EMPTY_OUTPUT_DIFFERENCE_ID = "empty-output"
_DIFFERENCES = list_differences()
_EMPTY_DOCUMENT_PATTERN = re.compile(rb"\[\s*\]\s*|<\w+/>\s*|<(\w+)></\1>\s*")
_SINK_NAME_PATTERN = re.compile(r"sink_\d+")


class PortabilityStatus(Enum):
    PASSED = "passed"
    EMPTY_OUTPUT = "empty output"
    """The only warning is for a sink with no rows, where the engines write different bytes but the same rows."""
    WARNED = "warned"
    INVALID = "invalid"


@dataclass(frozen=True)
class PortabilityGateResult:
    errors: list[str]
    difference_ids: set[str]

    @property
    def status(self) -> PortabilityStatus:
        if self.errors:
            return PortabilityStatus.INVALID
        if self.difference_ids == {EMPTY_OUTPUT_DIFFERENCE_ID}:
            return PortabilityStatus.EMPTY_OUTPUT
        return PortabilityStatus.WARNED if self.difference_ids else PortabilityStatus.PASSED


@dataclass(frozen=True)
class Trial:
    """`recorded_case` expects upstream's result. `mismatches` is empty if the engines agree."""

    recorded_case: Case
    gate_result: PortabilityGateResult
    local_exit_code: int
    mismatches: list[str]


def create_case(seed: int, pipeline_index: int) -> Case:
    pipeline = generate_pipeline(seed, pipeline_index)
    headers = {"about": f"Generated pipeline {pipeline_index} of seed {seed}.", "run": f"clinker run {PIPELINE_PATH}"}
    if not pipeline.is_ordered:
        headers["order"] = "any"
    # Upstream does not create an output directory.
    return Case(headers, pipeline.content_by_path | {"out/.keep": b""})


def run_portability_gate(case: Case) -> PortabilityGateResult:
    result = run_in_process(case, PORTABILITY_GATE_ARGUMENTS)
    if result.has_traceback:
        return PortabilityGateResult([result.console_text], set())
    diagnostics = json.loads(result.stdout)
    errors = [
        f"{diagnostic['code']}: {diagnostic['message']}"
        for diagnostic in diagnostics
        if diagnostic["severity"] == "error"
    ]
    messages = [diagnostic["message"] for diagnostic in diagnostics if diagnostic["code"] == NOT_PORTABLE.code]
    return PortabilityGateResult(errors, set(map(_find_difference_id, messages)))


def _find_difference_id(message: str) -> str:
    return next((difference.id for difference in _DIFFERENCES if difference.upstream in message), message)


def run_trial(case: Case, binary_path: Path) -> Trial:
    gate_result, local_result = run_portability_gate(case), run_in_process(case)
    try:
        upstream_result = run_binary(case, binary_path)
    except subprocess.TimeoutExpired:
        return Trial(
            case, gate_result, local_result.exit_code, [f"upstream did not finish in {COMMAND_TIMEOUT_SECONDS} s"]
        )
    headers = case.headers | {"exit": str(upstream_result.exit_code)}
    recorded_case = replace(case, headers=headers, expected_files=upstream_result.written_files)
    return Trial(
        recorded_case, gate_result, local_result.exit_code, compare_results(case, upstream_result, local_result)
    )


def compare_results(case: Case, expected: CommandResult, actual: CommandResult) -> list[str]:
    """Compares the exit code and the rows. A file with no rows equals upstream's file of zero bytes."""
    if actual.exit_code != expected.exit_code or actual.has_traceback:
        return [
            f"exit code {actual.exit_code}, upstream {expected.exit_code}",
            f"here: {actual.console_text[-1500:]}",
            f"upstream: {expected.console_text[-1500:]}",
        ]
    nodes = yaml.safe_load(case.input_files[PIPELINE_PATH])["nodes"]
    sink_config_by_name = {node["name"]: node["config"] for node in nodes if node["type"] == "sink"}
    expected_files, actual_files = (
        {
            name: _normalize_sink_file(content, sink_config_by_name[match[0]])
            if (match := _SINK_NAME_PATTERN.search(name))
            else content
            for name, content in result.written_files.items()
        }
        for result in (expected, actual)
    )
    return compare_files(expected_files, actual_files, is_ordered=case.is_ordered)


def _normalize_sink_file(content: bytes, sink_config: YamlConfig) -> bytes:
    """Empties a file that has no rows. Gives a text file a first line that is not a row, and one line for each row."""
    has_header = sink_config["type"] == "csv" and sink_config.get("include_header", True)
    if sink_config["type"] in ("json", "xml"):
        return b"" if _EMPTY_DOCUMENT_PATTERN.fullmatch(content) else content
    if has_header and "split" not in sink_config:
        return content if content.count(b"\n") > 1 else b""
    if sink_config.get("options", {}).get("line_separator") == "none":
        record_width = sum(column["width"] for column in sink_config["schema"])
        content = b"\n".join(content[start : start + record_width] for start in range(0, len(content), record_width))
    return b"\n" + content
