"""The records of CXL statements for traced rows."""

from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN
from clinker_engine.runtime.cxl.recorder import StatementRecorder
from clinker_engine.runtime.provenance import Provenance
from tests.support.transforms import run_transform


def get_statement_records(cxl, row_numbers, **columns):
    def find_traced_rows(batch):
        indexes = batch.get_column(ROW_NUMBER_COLUMN).is_in(row_numbers).arg_true()
        return indexes, batch.get_column(ROW_NUMBER_COLUMN).gather(indexes)

    provenance = Provenance()
    recorder = provenance.statement_recorder = StatementRecorder(find_traced_rows)
    run_transform(cxl, provenance=provenance, **columns)
    return [
        [
            (record.kind, record.name, record.value, record.outcome)
            for record in recorder.get_records("shape", row_number)
        ]
        for row_number in row_numbers
    ]


def test_records_end_at_the_statement_that_drops_or_fails_the_row():
    passed_records, filtered_records, failed_records = get_statement_records(
        "let n = x\nfilter n != 1\nemit r = 6 / n", [1, 2, 7], x=[2, *[1] * 5, 0]
    )
    assert passed_records == [("let", "n", 2, "passed"), ("filter", "", True, "passed"), ("emit", "r", 3, "passed")]
    assert filtered_records[1:] == [("filter", "", False, "filtered")]
    assert failed_records[2:] == [("emit", "r", None, "failed")]


def test_elements_are_recorded_one_after_another():
    [records] = get_statement_records("emit each n in x {\nlet m = n * 2\nemit r = m\n}", [2], x=[[9], [1, 2]])
    assert [(name, value) for _, name, value, _ in records] == [
        ("", [1, 2]), ("n", 1), ("m", 2), ("r", 2), ("n", 2), ("m", 4), ("r", 4),
    ]  # fmt: skip
