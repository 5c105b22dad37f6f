"""Column profiles, filtering over the whole input, join statistics and row traces."""

import asyncio
from datetime import date
from decimal import Decimal

import pytest
from lsprotocol import types as lsp

from clinker_engine.runtime import values
from clinker_lsp.worker.preview.column_profiles import compute_profile
from tests.support.cursor_fixture import PIPELINE_FILE, build_orders_pipeline, build_transform_pipeline
from tests.support.preview import PREVIEW_FILES, get_actions_keyed_by_title, start_editor_with_preview, wait_for_preview


@pytest.mark.parametrize(
    ("column_values", "expected_statistics", "expected_histogram"),
    [
        ([None, None], (2, 0, None, None), []),
        (["b", None, "a", "b"], (1, 2, "a", "b"), [("a", 1), ("b", 2)]),
        ([Decimal("10.0"), Decimal("9.5"), Decimal("10.00")], (0, 2, "9.5", "10.0"), [("9.5", 1), ("10.0", 2)]),
        ([*range(9), 80], (0, 10, "0", "80"), [("0 to 8", 9), *[("", 0)] * 6, ("80", 1)]),
        ([*"abcdefghi", "i"], (0, 9, "a", "i"), [("i", 2), *((letter, 1) for letter in "abcdefg")]),
        ([*map(float, range(8)), float("inf")], (0, 9, "0", "inf"), [(str(number), 1) for number in range(8)]),
        ([[1], "x", 2], (0, 3, "2", "[1]"), [("2", 1), ("x", 1), ("[1]", 1)]),
    ],
)
def test_a_profile_has_statistics_and_a_histogram(column_values, expected_statistics, expected_histogram):
    profile = compute_profile(values.from_python(column_values))
    assert (profile["nulls"], profile["distinct"], profile["min"], profile["max"]) == expected_statistics
    assert [
        (histogram_bin["label"], histogram_bin["count"]) for histogram_bin in profile["histogram"]
    ] == expected_histogram


def test_dates_are_binned_by_range():
    profile = compute_profile(values.from_python([date(2026, 1, day) for day in range(1, 17)]))
    assert profile["histogram"][0] == {"label": "2026-01-01 to 2026-01-02", "count": 2}


async def test_a_filter_searches_past_the_sample(tmp_path):
    async with start_editor_with_preview(tmp_path, rows=2) as editor:
        table = await editor.execute_command("clinker.preview", node="shape", filter="price > 10", limit=1)
        assert [row[0] for row in table["rows"]] == [4]
        assert table["summary"] == "2 of 3 rows match. The first 1 are shown."
        assert (table["filterError"], table["sampled"]) == (None, False)

        trace = await editor.execute_command("clinker.trace", node="shape", rowId=table["rowIds"][0])
        [row] = trace["rows"]
        assert (row["source"], row["row"]) == ("orders", 4)
        assert [step["outcome"] for step in row["steps"]] == ["read", "passed", "routed", "written"]

        table = await editor.execute_command("clinker.preview", node="shape", filter="prize > 10")
        assert "`price`" in table["filterError"] and table["rows"] == []
        assert not (tmp_path / "out").exists()


async def test_a_filter_cannot_read_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2")
    files = PREVIEW_FILES | {PIPELINE_FILE: build_transform_pipeline('emit token = "${API_TOKEN}".upper()')}
    async with start_editor_with_preview(tmp_path, files) as editor:
        table = await editor.execute_command("clinker.preview", node="shape", filter='token.starts_with("H")')
        assert "environment variable" in table["filterError"]
        table = await editor.execute_command("clinker.preview", node="shape", filter="id == 6")
        assert len(table["rows"]) == 1 and "hunter2" not in str(table).lower()


async def test_a_filter_can_be_cancelled(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        task = asyncio.create_task(editor.execute_command("clinker.preview", node="orders", filter="id > 1"))
        while not editor.client.progress_reports or not any(editor.client.progress_reports.values()):
            await asyncio.sleep(0.005)
        [token] = editor.client.progress_reports
        editor.client.window_work_done_progress_cancel(lsp.WorkDoneProgressCancelParams(token))
        assert (await task)["summary"] == "Filtering orders was cancelled."


async def test_a_failed_row_can_be_traced(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        [failure] = (await editor.execute_command("clinker.preview", node="shape"))["errors"]
        trace = await editor.execute_command("clinker.trace", node="shape", rowId=failure["rowId"])
        assert [(row["row"], row["steps"][-1]["outcome"]) for row in trace["rows"]] == [(2, "failed")]

        trace = await editor.execute_command("clinker.trace", where="id == 3")
        assert 'filter status == "open"' in trace["text"] and trace["error"] is None


async def test_a_combine_has_a_lens_with_its_join_statistics(tmp_path):
    text = build_orders_pipeline("""
        - type: source
          name: labels
          config: { name: labels, type: csv, path: labels.csv, schema: [{ name: key, type: int }] }
        - type: combine
          name: labelled
          input: { order: orders, known: labels }
          config: { where: order.id == known.key, propagate_ck: driver, cxl: emit id = order.id }
    """)
    async with start_editor_with_preview(
        tmp_path, PREVIEW_FILES | {PIPELINE_FILE: text, "labels.csv": "key\n1\n2\n9\n"}
    ) as editor:
        assert (await wait_for_preview(editor))["labelled"] == "2 matched, 4 unmatched; known: 1 of 3 rows unused"


async def test_an_editor_without_lenses_gets_them_as_code_actions(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        actions = await get_actions_keyed_by_title(editor, "name: sh$0ape")
        assert actions["▶ Run"].command == "clinker.run"
        assert list(actions["Preview `shape`"].arguments) == [{"uri": editor.get_uri(), "node": "shape"}]


async def test_the_error_of_a_run_is_cleared_when_its_data_file_changes(tmp_path):
    files = PREVIEW_FILES | {PIPELINE_FILE: build_transform_pipeline("emit count = status.to_int()")}
    async with start_editor_with_preview(tmp_path, files, enabled=False) as editor:
        await editor.execute_command("clinker.run")
        assert await editor.get_underlined_texts() == ["status.to_int()"]
        event = lsp.FileEvent(editor.get_uri("orders.csv"), lsp.FileChangeType.Changed)
        editor.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([event]))
        assert await editor.get_underlined_texts() == []
