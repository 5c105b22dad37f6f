"""The pipeline generator, and the comparison of two engines' results."""

import re

import pytest
import yaml

from clinker_engine.cxl.builtins import AGGREGATE_BY_NAME, METHOD_BY_NAME, WINDOW_FUNCTION_BY_NAME
from scripts.differential.pipelines import PIPELINE_PATH, generate_pipeline
from scripts.differential.trial import compare_results, create_case, run_portability_gate
from tests.support.conformance.case import Case
from tests.support.conformance.execution import CommandResult, run_in_process

SEED = 0


@pytest.mark.parametrize("index", range(25))
def test_generated_pipeline_has_no_errors_and_runs(index):
    case = create_case(SEED, index)
    assert run_portability_gate(case).errors == []
    result = run_in_process(case)
    assert result.exit_code != 1 and not result.has_traceback, result.console_text


def test_equal_seeds_give_equal_pipelines():
    assert generate_pipeline(SEED, 1) == generate_pipeline(SEED, 1) != generate_pipeline(SEED + 1, 1)


def test_pipelines_cover_every_function_and_runnable_node():
    node_types = "source transform route merge aggregate combine reshape cull composition sink"
    uncovered_names_by_pattern = {
        r"\.(\w+)\(": set(METHOD_BY_NAME),
        r"= (\w+)\(": set(AGGREGATE_BY_NAME),
        r"\$window\.(\w+)\(": set(WINDOW_FUNCTION_BY_NAME),
        r"(?m)^- type: (\w+)": set(node_types.split()),
    }
    for index in range(5000):
        text = generate_pipeline(SEED, index).content_by_path[PIPELINE_PATH].decode()
        for pattern, names in uncovered_names_by_pattern.items():
            names.difference_update(re.findall(pattern, text))
        if not any(uncovered_names_by_pattern.values()):
            break
    assert set().union(*uncovered_names_by_pattern.values()) == set()


@pytest.mark.parametrize(
    ("sink_config", "order", "upstream_content", "our_content", "is_equal"),
    [
        ({"type": "csv"}, "", b"", b"id\n", True),
        ({"type": "csv"}, "", b"", b"id\n1\n", False),
        ({"type": "csv"}, "", b"id\n1\n2\n", b"id\n2\n1\n", False),
        ({"type": "csv"}, "any", b"id\n1\n2\n", b"id\n2\n1\n", True),
        ({"type": "csv", "include_header": False}, "", b"", b"1\n", False),
        ({"type": "csv", "include_header": False}, "any", b"1\n2\n", b"2\n1\n", True),
        ({"type": "json"}, "", b"", b"[]\n", True),
        ({"type": "xml"}, "", b"", b"<Root></Root>", True),
    ],
)
def test_only_rows_are_compared(sink_config, order, upstream_content, our_content, is_equal):
    pipeline_yaml = yaml.safe_dump({"nodes": [{"type": "sink", "name": "sink_1", "config": sink_config}]})
    expected, actual = (
        CommandResult(0, b"", b"", {f"sink_1.{sink_config['type']}": file_content}, set())
        for file_content in (upstream_content, our_content)
    )
    assert (
        not compare_results(Case({"order": order}, {PIPELINE_PATH: pipeline_yaml.encode()}), expected, actual)
    ) == is_equal
