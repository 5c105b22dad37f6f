"""Comparing the unsaved pipeline with its saved file or a git revision."""

import subprocess

import pytest
from lsprotocol import types as lsp

from clinker_engine.base.workspace import Workspace
from clinker_lsp.features.preview.results import SortOrder
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.preview.table import build_table
from clinker_lsp.worker.requests import PreviewTableRequest
from tests.support.cursor_fixture import PIPELINE_FILE, build_transform_pipeline, write_files
from tests.support.preview import PREVIEW_FILES, start_editor_with_preview, wait_until


async def wait_for_diff_lens_titles(editor, expected_titles):
    async def get_titles():
        lenses = await editor.client.text_document_code_lens_async(lsp.CodeLensParams(editor.get_document_id()))
        return [lens.command.title for lens in lenses if lens.command.command == "clinker.diff"]

    await wait_until(get_titles, lambda titles: titles == expected_titles)


async def test_lenses_and_cells_follow_edits_and_saves(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        editor.replace("price * 2", "if id == 4 then 0.0 else price * 2")
        response = await editor.execute_command("clinker.diff", base="saved")
        assert [(sink["node"], sink["changed"]) for sink in response["sinks"]] == [("large", 1), ("small", 0)]
        await wait_for_diff_lens_titles(editor, ["1 row changes", "No change"])

        editor.replace('filter status == "open"', "filter id != 1 and id != 5")
        await wait_for_diff_lens_titles(editor, ["2 rows change", "1 row changes"])
        table = await editor.execute_command("clinker.preview", node="shape")
        assert [
            (row[0], change["status"], change["previous"])
            for row, change in zip(table["rows"], table["diff"]["rows"], strict=True)
        ] == [
            (3, "added", {}),
            (4, "changed", {"price": "16"}),
            (6, "unchanged", {}),
        ]
        assert [cells[0] for cells in table["diff"]["removed"]] == ["1"]
        assert "16 → 0" in table["text"]

        (tmp_path / PIPELINE_FILE).write_text(editor.text_by_name[PIPELINE_FILE])
        editor.client.text_document_did_save(lsp.DidSaveTextDocumentParams(editor.get_document_id()))
        await wait_for_diff_lens_titles(editor, ["No change", "No change"])
        await editor.execute_command("clinker.diff", base=None)
        await wait_for_diff_lens_titles(editor, [])


async def test_a_git_revision_is_the_base_and_copies_of_a_row_are_told_apart(tmp_path):
    files = PREVIEW_FILES | {
        PIPELINE_FILE: build_transform_pipeline("filter id == 1\nemit each n in [1, 2] { emit size = n }")
    }
    async with start_editor_with_preview(tmp_path, files) as editor:
        assert "not in a git repository" in (await editor.execute_command("clinker.diff"))["error"]
        identity_options = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        for arguments in (("init", "-q"), ("add", "."), (*identity_options, "commit", "-qm", "Add the pipeline")):
            subprocess.run(["git", *arguments], cwd=tmp_path, check=True)
        editor.replace("[1, 2]", "[1, 3]")
        assert (await editor.execute_command("clinker.diff"))["error"] is None
        table = await editor.execute_command("clinker.preview", node="shape")
        assert [change["previous"] for change in table["diff"]["rows"]] == [{}, {"size": "2"}]


@pytest.mark.parametrize(
    ("edited_array", "expected_statuses"), [("[4, 5, 6]", ["changed"] * 2), ("[0, 2, 3]", ["unchanged"] * 2)]
)
def test_a_sorted_table_marks_its_rows_when_a_node_has_more_than_are_shown(tmp_path, edited_array, expected_statuses):
    text = build_transform_pipeline("emit each n in [1, 2, 3] { emit size = id * 10 + n }")
    write_files(tmp_path, PREVIEW_FILES | {PIPELINE_FILE: text})
    context = TaskContext(Workspace(), tmp_path / PIPELINE_FILE, None, 2, lambda progress: None)
    context.workspace.set_buffer(context.path, text.replace("[1, 2, 3]", edited_array))
    request = PreviewTableRequest("shape", ["shape"], 2, diff_base="saved", sort_order=SortOrder("size", True))
    assert [change["status"] for change in build_table(context, request)["diff"]["rows"]] == expected_statuses
