"""The runner must fail a wrong result and isolate its cases, or the passing cases prove nothing."""

import gc
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from scripts import check_differences, list_external_cases, record_cases
from tests.support.conformance.case import CASES_DIRECTORY, DIFFERENCE_EXAMPLES_DIRECTORY, Case
from tests.support.conformance.comparison import is_same_content
from tests.support.conformance.execution import run_in_process
from tests.support.conformance.verification import find_mismatches

RUN_CASE_PATH = DIFFERENCE_EXAMPLES_DIRECTORY / "after-a-failed-run.case"
CHECK_CASE_PATH = DIFFERENCE_EXAMPLES_DIRECTORY / "early-cxl-errors.case"
DEAD_LETTER_HEADER = b"_cxl_dlq_id,_cxl_dlq_source_file,id\n"


@pytest.fixture
def create_upstream_mock(tmp_path):
    """A mock of upstream's `clinker` that runs a shell script."""

    def write_executable(script):
        binary = tmp_path / "clinker"
        binary.write_text(f"#!/bin/sh\n{script}\n")
        binary.chmod(0o755)
        return str(binary)

    return write_executable


@given(st.lists(st.sampled_from([b"a", b"\n", b"\r", b"\xff", b"-- a --", b"== b =="])).map(b"".join))
def test_any_content_round_trips(content):
    case = Case({"exit": "0"}, {"in/a b.csv": content}, {"out.csv": content})
    assert Case.parse(case.serialize()) == case


@pytest.mark.parametrize(
    ("name", "expected", "actual", "is_same"),
    [
        ("a.csv", b"id\n1\n2\n", b"id\n2\n1\n", False),
        ("a.json", b'[{"a": 1.0}]', b'[\n{"a":1.0}\n]\n', True),
        ("a.json", b'[{"a": 1.0}]', b'[{"a": 1.00}]', False),
        ("a.json", b'[{"a": 1, "b": 2}]', b'[{"b": 2, "a": 1}]', False),
        ("a.json", b"[]", b"", False),
        ("a.xml", b"<a><b>1</b></a>", b"<a>\n  <b>1</b>\n</a>", True),
        ("dlq.csv", DEAD_LETTER_HEADER + b"*,a.csv,1\n", DEAD_LETTER_HEADER + b"0193,/data/a.csv,1\n", True),
        ("dlq.csv", DEAD_LETTER_HEADER + b"*,<merged>,1\n", DEAD_LETTER_HEADER + b"0193,a.csv,1\n", True),
        ("dlq.csv", DEAD_LETTER_HEADER + b"*,a.csv,1\n", DEAD_LETTER_HEADER + b"0193,<merged>,1\n", False),
        ("dlq/job.jsonl", b'{"error": "a"}\n', b'{"error": "b"}\n', True),
        ("dlq/job.jsonl", b'{"error": "a"}\n', b'{"error": ""}\n', False),
    ],
)
def test_comparison_ignores_only_insignificant_differences(name, expected, actual, is_same):
    assert is_same_content(name, expected, actual) == is_same


@pytest.mark.parametrize(
    ("path", "headers", "expected_files", "message"),
    [
        (RUN_CASE_PATH, {"exit": "2 3"}, None, "exit code 0, expected 2 3"),
        (RUN_CASE_PATH, {"says": "absent"}, None, "lacks 'absent'"),
        (RUN_CASE_PATH, {"never-says": "result.csv"}, None, "contains 'result.csv'"),
        (RUN_CASE_PATH, {"removes": "rows.csv"}, None, "removed [], expected ['rows.csv']"),
        (RUN_CASE_PATH, {}, {}, "wrote output/result.csv, which is not expected"),
        (RUN_CASE_PATH, {}, {"output/result.csv": b"id\n1\n3\n"}, "-3\n+2"),
        (CHECK_CASE_PATH, {}, {"result.csv": b""}, "did not write result.csv"),
        (CHECK_CASE_PATH, {"code": "E001"}, None, "no error has the code E001"),
        (CHECK_CASE_PATH, {"marks": "id.to_texts()"}, None, "no error marks"),
    ],
)
def test_unmet_expectation_is_reported(path, headers, expected_files, message):
    case = Case.read(path)
    case.headers |= headers
    case = case if expected_files is None else replace(case, expected_files=expected_files)
    [mismatch] = find_mismatches(case, run_in_process(case))
    assert message in mismatch


@pytest.mark.parametrize("command", ["clinker run pipeline.yaml --threads 1", "clinker check pipeline.yaml"])
def test_process_state_is_restored(command):
    def get_process_state():
        handlers = [
            signal.getsignal(signal_number) for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
        ]
        streams = sys.stdin, sys.stdout, sys.stderr
        return Path.cwd(), dict(os.environ), handlers, streams, sys.argv, gc.isenabled(), gc.get_threshold()

    case = Case.read(RUN_CASE_PATH)
    run_in_process(case)  # The first import of the runtime configures the allocator through the environment.
    original_state = get_process_state()
    case.headers |= {"run": command, "env": "EXAMPLE_NAME=value"}
    assert run_in_process(case).exit_code == 0
    assert get_process_state() == original_state


def test_recording_updates_only_changed_cases_without_a_differs_header(tmp_path, create_upstream_mock):
    header_text = "run: clinker run pipeline.yaml\nexit: 0\norder: any\n"
    case_text_by_name = {
        "same": f"{header_text}== out/a.csv ==\nid\n2\n1\n",
        "changed": f"{header_text}== out/a.csv ==\nid\n3\n== out/b.csv ==\n",
        "differs": f"{header_text}differs: Upstream writes a file.\n",
    }
    for name, case_text in case_text_by_name.items():
        (tmp_path / f"{name}.case").write_text(case_text)
    arguments = [create_upstream_mock(r"printf 'id\n1\n2\n' > out/a.csv"), str(tmp_path)]

    assert CliRunner().invoke(record_cases.main, [*arguments, "--check"]).exit_code == 1
    result = CliRunner().invoke(record_cases.main, arguments)
    assert result.output.endswith("1 changed, 1 unchanged, 0 failed, 1 skipped\n")
    case_text_by_name["changed"] = f"{header_text}== out/a.csv ==\nid\n1\n2\n"
    assert {path.stem: path.read_text() for path in tmp_path.glob("*.case")} == case_text_by_name


@pytest.mark.parametrize(
    ("upstream_script", "is_stale"),
    [("exit 1", False), ("exit 0", False), ("mkdir output; cp rows.csv output/result.csv", True)],
)
def test_difference_is_stale_if_upstream_gives_our_result(create_upstream_mock, upstream_script, is_stale):
    result = CliRunner().invoke(check_differences.main, [create_upstream_mock(upstream_script), RUN_CASE_PATH.stem])
    assert (result.exit_code, f"{RUN_CASE_PATH.stem}: stale" in result.output) == (is_stale, is_stale)


def test_only_cases_without_an_identical_copy_are_external(tmp_path):
    content = next(CASES_DIRECTORY.rglob("*.case")).read_bytes()
    (tmp_path / "copy.case").write_bytes(content)
    (tmp_path / "edited.case").write_bytes(b"env: A=1\n" + content)
    assert CliRunner().invoke(list_external_cases.main, [str(tmp_path)]).output == f"{tmp_path / 'edited.case'}\n"
