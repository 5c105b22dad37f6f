"""Diffs and traces of the examples of message formats, multi-record files, envelopes and retraction."""

import json
import shutil
from pathlib import Path

import pytest

from tests.engine.cli.test_diff import create_upstream_mock

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "examples/documents"


@pytest.fixture(autouse=True)
def copy_examples(tmp_path):
    shutil.copytree(EXAMPLE_DIRECTORY, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("output"))


def run_json_command(clinker, *arguments):
    exit_code, output = clinker(*arguments, "--format", "json")
    return exit_code, json.JSONDecoder().raw_decode(output)[0]


@pytest.mark.parametrize(
    ("example_name", "old_text", "new_text", "expected_counts"),
    [
        ("x12", "e02.to_int()", "e02.to_int() % 10", (0, 0, 1, 2)),
        ("edifact", '"FTX"', '"QTY"', (1, 2, 0, 4)),
        ("hl7", '!= "N"', '!= "L"', (1, 1, 0, 1)),
        ("swift", "substring(6, 3)", "substring(6, 2)", (0, 0, 2, 0)),
        ("multi-record", "start: 11, width: 7", "start: 11, width: 5", (0, 0, 3, 0)),
        ("retraction", "amount / quantity", "amount / (quantity + 1)", (0, 0, 1, 1)),
    ],
)
def test_a_diff_counts_the_rows_that_an_edit_changes(clinker, example_name, old_text, new_text, expected_counts):
    Path("edited.yaml").write_text(Path(f"{example_name}.yaml").read_text().replace(old_text, new_text))
    exit_code, diff = run_json_command(clinker, "diff", "edited.yaml", "--base", f"{example_name}.yaml")
    counts = tuple(diff["sinks"][-1][change] for change in ("added", "removed", "changed", "unchanged"))
    assert (exit_code, counts) == (1, expected_counts)


def test_an_engine_is_compared_on_the_segments_of_a_message_file(clinker, tmp_path):
    shutil.copy("edifact.yaml", "pipeline.yaml")
    binary = create_upstream_mock(tmp_path, "sed -i s/12:40/12:41/ output/dispatch.edi")
    exit_code, diff = run_json_command(clinker, "diff", "pipeline.yaml", "--engine", str(binary))
    assert (exit_code, [(sink["added"], sink["removed"], sink["unchanged"]) for sink in diff["sinks"]]) == (
        1,
        [(1, 1, 5)],
    )


@pytest.mark.parametrize(
    ("example_name", "node", "condition", "expected_line_number", "expected_outcomes"),
    [
        ("x12", "report", 'item == "SHELF-40"', 11, "read passed written"),
        ("edifact", "segments", 'seg_id == "FTX"', 6, "read filtered"),
        ("hl7", "report", 'observation == "Potassium"', 4, "read passed written"),
        ("swift", "report", "amount < 400", 4, "read passed written"),
        ("multi-record", "report", 'employee == "Omar"', 3, "read passed written"),
        ("retraction", "sales", "quantity == 0", 3, "read failed filtered"),
        ("retraction", "totals", 'region == "south"', 4, "read passed grouped written written"),
    ],
)
def test_a_trace_follows_a_row_from_its_line(
    clinker, example_name, node, condition, expected_line_number, expected_outcomes
):
    exit_code, [row_trace] = run_json_command(
        clinker, "run", f"{example_name}.yaml", "--trace", "--node", node, "--where", condition
    )
    outcomes = " ".join(step["outcome"] for step in row_trace["steps"])
    assert (exit_code, row_trace["fileLine"], outcomes) == (0, expected_line_number, expected_outcomes)
