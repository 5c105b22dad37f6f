"""Differences that come from the order in which upstream reads sources and writes correlation groups."""

import pytest

from tests.support.runs import combine, execute_pipeline, node, sink, source, write_pipeline


@pytest.mark.parametrize(("failing_source", "is_reported"), [("lookup", True), ("driver", True), (None, False)])
def test_a_threshold_that_depends_on_the_read_order_of_combine_inputs_is_reported(
    tmp_path, failing_source, is_reported
):
    sources = [source(name, "n:int", "x 1 2" if name == failing_source else "1 2 3") for name in ("driver", "lookup")]
    nodes = [*sources, combine("driver lookup", "driver.n == lookup.n", "emit n = driver.n"), sink("joined")]
    error_handling = {"strategy": "continue", "type_error_threshold": 0.5, "dlq": {"path": "out/dead.csv"}}
    report, _, _ = execute_pipeline(write_pipeline(tmp_path, nodes, error_handling))
    assert any("the run upstream" in diagnostic.message for diagnostic in report.diagnostics) == is_reported


@pytest.mark.parametrize(("sort_order", "is_reported"), [([], True), (["n"], False)])
def test_a_merge_reorders_correlation_groups_before_a_split(tmp_path, sort_order, is_reported):
    nodes = [
        source("numbers", "n:int", "1 2 3", correlation_key="n"),
        node("route", "parts", "numbers", conditions={"small": "n < 2"}, default="rest"),
        node("merge", "merged", ["parts.rest", "parts.small"]),
        sink("merged", split={"max_records": 2}, sort_order=sort_order),
    ]
    report, _, _ = execute_pipeline(write_pipeline(tmp_path, nodes))
    assert any("by its correlation key" in diagnostic.message for diagnostic in report.diagnostics) == is_reported


@pytest.mark.parametrize(("second_file_text", "is_reported"), [("n\n1\n", True), ("n\n2\n3\n", False)])
def test_a_cull_that_mixes_the_rows_of_documents_is_reported(tmp_path, second_file_text, is_reported):
    rules = [{"name": "large", "drop_group_when": "count(*) > 9"}]
    nodes = [
        source("numbers", "n:int", "", path=None, glob="in-*.csv", dlq_granularity="document"),
        node("cull", "groups", "numbers", partition_by=["n"], removed_to="removed", rules=rules),
        sink("groups"),
    ]
    pipeline_path = write_pipeline(tmp_path, nodes, {"strategy": "continue", "dlq": {"path": "out/dead.csv"}})
    (tmp_path / "in-1.csv").write_text("n\n1\n2\n")
    (tmp_path / "in-2.csv").write_text(second_file_text)
    report, _, _ = execute_pipeline(pipeline_path)
    assert any("one document at a time" in diagnostic.message for diagnostic in report.diagnostics) == is_reported
