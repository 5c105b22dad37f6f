import polars as pl

from clinker_engine.runtime.batch import Batch


def test_a_string_takes_as_much_memory_in_an_array_or_a_map_as_in_a_column():
    def estimate_size(column):
        return Batch.from_columns({"*": column}).estimated_size

    texts = pl.Series(["a"] * 1000)
    assert estimate_size(texts) >= 16 * len(texts)
    assert estimate_size(texts.implode()) >= estimate_size(texts)
    assert estimate_size(texts.to_frame("key").to_struct().implode()) >= estimate_size(texts)
