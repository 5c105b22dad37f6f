"""The table of documents."""

import polars as pl
import pytest

from clinker_engine.runtime import values
from clinker_engine.runtime.documents import Document, DocumentRange, DocumentTable
from clinker_engine.runtime.spill import MemoryBudget


@pytest.mark.parametrize("memory_limit", [1, 2**30], ids=["spilled", "resident"])
def test_each_id_resolves_to_its_own_document(memory_limit):
    table = DocumentTable(MemoryBudget(memory_limit))
    root_id = table.add(Document({"head": {"n": 0}}))
    section_rows = pl.DataFrame({"n": ["a", None, "c"]})
    range_start_id = table.add_range(
        DocumentRange(Document({"file": {"n": 7}}, canonical_id=root_id), 3, "head", section_rows)
    )
    *_, last_id = (table.add(Document({"head": {"n": number}})) for number in range(3000))
    document_ids = pl.Series(
        [last_id, range_start_id + 2, -1, root_id, range_start_id + 1, range_start_id, -2, last_id]
    )

    assert values.to_python(table.get_field_values(document_ids, "head", "n")) == [
        2999,
        "c",
        None,
        0,
        None,
        "a",
        None,
        2999,
    ]
    assert values.to_python(table.get_field_values(document_ids, "file", "n")) == [
        None,
        7,
        None,
        None,
        7,
        7,
        None,
        None,
    ]
    assert table.get_canonical_ids(document_ids).to_list() == [
        last_id,
        root_id,
        -1,
        root_id,
        root_id,
        root_id,
        -2,
        last_id,
    ]
    assert table[range_start_id + 2].sections == {"head": {"n": "c"}, "file": {"n": 7}}
