import pytest

from clinker_engine.base.span import apply_edits
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.preview import preview_plan
from tests.support.runs import combine, load_plan, sink, source, transform, write_pipeline

ORDERS_SOURCE = source("orders", "sku:string", "pen ink cap pen")
STOCK_SOURCE = source("stock", "sku:string", "pen pen ink pad pad")


def get_codes_except_portability(diagnostics):
    return [diagnostic.rule.code for diagnostic in diagnostics if diagnostic.rule.code != "not-portable"]


@pytest.mark.parametrize(
    ("match_mode", "expected"),
    [
        ("first", "3 matched, 1 unmatched; stock: 3 of 5 rows unused, 1 duplicate key"),
        ("all", "3 matched, 1 unmatched; stock: 2 of 5 rows unused"),
    ],
)
def test_a_run_counts_matches_unused_rows_and_duplicate_keys(run, match_mode, expected):
    combine_node = combine("orders stock", "orders.sku == stock.sku", "emit sku = orders.sku", match=match_mode)
    report = run(ORDERS_SOURCE, STOCK_SOURCE, combine_node, sink("joined")).report
    assert [metrics.join_statistics.describe() for metrics in report.metrics if metrics.join_statistics] == [expected]
    assert get_codes_except_portability(report.diagnostics) == []


def test_a_join_that_matches_nothing_is_a_warning(run):
    combine_node = combine("orders stock", "orders.sku.upper() == stock.sku", "emit sku = orders.sku")
    assert get_codes_except_portability(
        run(ORDERS_SOURCE, STOCK_SOURCE, combine_node, sink("joined")).report.diagnostics
    ) == ["empty-join"]


@pytest.mark.parametrize(
    ("cxl", "fixed_cxl"),
    [
        ('filter sku == "Pen"', 'filter sku == "pen"'),
        ('emit kind = match sku { "ink " => 1, _ => 2 }', 'emit kind = match sku { "ink" => 1, _ => 2 }'),
        ('filter sku == "pen"', None),
        ('filter sku == "hat"', None),
    ],
)
def test_a_literal_that_differs_only_in_case_or_spacing_is_a_warning(tmp_path, cxl, fixed_cxl):
    path = write_pipeline(tmp_path, [ORDERS_SOURCE, transform("work", "orders", cxl), sink("work")])
    diagnostics = preview_plan(load_plan(path), RunLog(), 100).diagnostics
    warnings = [diagnostic for diagnostic in diagnostics if diagnostic.rule.code == "near-miss-literal"]
    assert len(warnings) == bool(fixed_cxl)
    for warning in warnings:
        assert fixed_cxl in apply_edits(path.read_text(), warning.fixes[0].edits)
