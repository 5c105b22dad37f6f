"""`$doc` in the evaluator."""

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.documents import DOCUMENT_ID_COLUMN, Document
from tests.support.cxl import check_cxl
from tests.support.transforms import build_stage_and_run_context, make_batches


def evaluate_document_field_per_row(document_ids):
    stage, run = build_stage_and_run_context("emit r = 1", ["x"])
    for sections in ({"head": {"batch": "A"}}, {"head": {"batch": "B"}}, {"head": {}}, {}):
        run.documents.add(Document(sections))
    [batch] = make_batches({"x": [0] * 6}, 6)
    if document_ids:
        batch = batch.with_columns({DOCUMENT_ID_COLUMN: pl.Series(document_ids, dtype=pl.Int64)})
    [statement] = check_cxl("emit r = $doc.head.batch").statements
    result = Evaluator(stage, run).evaluate_expression(statement.value, batch)
    return values.to_python(result.values)


def test_each_row_reads_its_own_document():
    assert evaluate_document_field_per_row([1, 0, None, 2, 3, 1]) == ["B", "A", None, None, None, "B"]


def test_rows_without_documents_read_null():
    assert evaluate_document_field_per_row(None) == [None] * 6
