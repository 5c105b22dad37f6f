"""`clinker test --coverage`."""

import json
import sys
from pathlib import Path

import pytest

from clinker_engine.cli.main import main

PIPELINE_YAML = """\
pipeline: { name: shop, rules_path: rules }
nodes:
  - type: source
    name: orders
    config: { name: orders, type: csv, path: orders.csv, schema: [{ name: id, type: int }] }
  - type: source
    name: labels
    config: { name: labels, type: csv, path: labels.csv, schema: [{ name: key, type: int }] }
  - type: transform
    name: graded
    input: orders
    config:
      cxl: |
        use grades
        filter id > 0
        emit grade = grades.get(id)
        emit kind = match id {
          1 => "first"
          _ => "later"
        }
  - type: combine
    name: joined
    input: { o: graded, l: labels }
    config:
      where: o.id == l.key
      propagate_ck: driver
      cxl: emit id = o.id
  - type: route
    name: split
    input: joined
    config:
      conditions: { small: id < 5 }
      default: large
  - type: sink
    name: out
    input: split.small
    config: { name: out, type: csv, path: out.csv }
"""
MATCHED_ORDER_TEST_YAML = (
    "given: { orders: { rows: [{ id: 1 }] }, labels: { rows: [{ key: 1 }] } }, expect: { out: { count: 1 } }"
)
UNMATCHED_ORDERS_TEST_YAML = (
    "given: { orders: { rows: [{ id: 0 }, { id: 9 }] }, labels: { rows: [] } }, expect: { out: { count: 0 } }"
)
ROWS_GIVEN_AT_BRANCH_TEST_YAML = "given: { split.small: { rows: [{ id: 1 }] } }, expect: { out: { count: 1 } }"


@pytest.fixture
def run_coverage(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("pipeline.yaml").write_text(PIPELINE_YAML)
    Path("rules").mkdir()
    Path("rules/grades.cxl").write_text('fn get(id) = if id < 5 then "low"\n')

    def run_command(tests, *arguments):
        tests_yaml = "".join(f"  - {{ name: test {index}, {test} }}\n" for index, test in enumerate(tests))
        Path("pipeline.test.yaml").write_text(f"target: pipeline.yaml\ntests:\n{tests_yaml}")
        monkeypatch.setattr(sys, "argv", ["clinker", "test", "--coverage", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == 0, output.out
        return output

    return run_command


def test_lists_the_outcomes_that_no_test_reaches(run_coverage):
    assert run_coverage([MATCHED_ORDER_TEST_YAML]).out.splitlines()[2:] == [
        "pipeline.yaml:15:16: No test has a row that this filter drops.",
        "pipeline.yaml:19:16: No test reaches this arm.",
        "pipeline.yaml:25:14: No test has a driver row without a match.",
        "pipeline.yaml:33:16: No test sends a row to the branch `large`.",
        "rules/grades.cxl:1:17: No test has a row for which this condition is not true, which gives null.",
        "The tests reach 5 of 10 outcomes.",
    ]


def test_adds_up_the_outcomes_of_all_tests(run_coverage):
    assert run_coverage([MATCHED_ORDER_TEST_YAML, UNMATCHED_ORDERS_TEST_YAML]).out.endswith(
        "\n\nThe tests reach 10 of 10 outcomes.\n"
    )


def test_given_rows_reach_nothing_and_json_stays_valid(run_coverage):
    output = run_coverage([ROWS_GIVEN_AT_BRANCH_TEST_YAML], "--format", "json")
    assert json.loads(output.out)[0]["status"] == "passed"
    assert output.err.endswith("The tests reach 0 of 10 outcomes.\n")
