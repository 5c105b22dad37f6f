"""Each optimization gives the rows of the general algorithm."""

import random
from datetime import datetime, timedelta

import pytest

from clinker_engine.runtime.operators import time_windows
from clinker_engine.runtime.operators.joins import substrings
from tests.support.runs import CONTINUE_ON_ERROR, combine, node, sink, source


@pytest.mark.parametrize(
    ("match_mode", "condition"),
    [
        ("first", "(texts.text.contains(words.word) ?? false)"),
        ("all", "(texts.text.contains(words.word) ?? false) and 6 / (texts.id - words.id) > 0"),
        ("all", "texts.id <= words.id and (texts.text.ends_with(words.word.lower()) ?? false)"),
    ],
)
def test_the_substring_index_finds_the_same_pairs(run, monkeypatch, match_mode, condition):
    rng = random.Random(1)

    def generate_rows_text(row_count, max_length):
        texts = ("".join(rng.choices("abé", k=rng.randrange(max_length))) for _ in range(row_count))
        return " ".join(f"{index},{index % 2},{text}" for index, text in enumerate(texts))

    nodes = (
        source("texts", "id:int k:int text:string?", generate_rows_text(20, 7)),
        source("words", "id:int k:int word:string?", generate_rows_text(30, 4)),
        combine(
            "texts words",
            f"texts.k == words.k and {condition}",
            "emit a = texts.id emit b = words.id",
            match=match_mode,
        ),
        sink("joined"),
    )
    results = []
    for min_distinct_substrings in (2, 1000):
        monkeypatch.setattr(substrings, "MIN_DISTINCT_SUBSTRINGS", min_distinct_substrings)
        result = run(*nodes, error_handling=CONTINUE_ON_ERROR)
        results.append((result.get_rows_text(), result.report.dead_letter_count))
    assert results[0] == results[1]
    assert any(not row.endswith(",") for row in results[0][0].split())


@pytest.mark.parametrize(
    "cxl",
    ["emit n = count(*) emit mean = avg(v) emit top = max(v)", "emit n = min(d)"],
)
def test_hopping_windows_that_share_states_have_the_same_totals(run, monkeypatch, cxl):
    rng, start_time = random.Random(2), datetime(1969, 12, 31, 23, 40)
    times = (start_time + timedelta(seconds=index * 70 + rng.randrange(900)) for index in range(25))
    rows = " ".join(
        f"{rng.choice('ab')},{rng.random()},{rng.choice(['1.5', '1.50', '2'])},{time.isoformat()}" for time in times
    )
    window = {"hopping": {"size": "690s", "slide": "1m"}}
    nodes = (
        source("events", "k:string v:float d:decimal time:date_time", rows, watermark={"column": "time"}),
        node("aggregate", "totals", "events", group_by=["k"], cxl=cxl, time_window=window),
        sink("totals"),
    )
    monkeypatch.setattr(time_windows, "MAX_BATCH_ROWS", 16)
    range_merge_rows_text = run(*nodes, error_handling=CONTINUE_ON_ERROR).get_rows_text()
    monkeypatch.setattr(time_windows, "_MIN_WINDOWS_FOR_RANGE_MERGE", 1000)
    assert range_merge_rows_text == run(*nodes, error_handling=CONTINUE_ON_ERROR).get_rows_text() != ""
