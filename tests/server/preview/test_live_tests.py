"""Listing, running and creating tests through a real server."""

from lsprotocol import types as lsp

from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.preview import PREVIEW_FILES, start_editor_with_preview, wait_until

TEST_FILE = "pipeline.test.yaml"
TEST_FILE_YAML = """\
target: ./pipeline.yaml
tests:
  - name: doubles the price
    given:
      orders:
        rows:
          - { id: 1, status: open, price: 2.5, note: "3" }
    expect:
      shape:
        rows:
          - { id: 1, price: 5 }
"""


async def wait_for_failures(editor, expected_underlined_texts):
    await wait_until(lambda: editor.get_underlined_texts(TEST_FILE), lambda texts: texts == expected_underlined_texts)


async def test_a_failure_follows_edits_to_either_file(tmp_path):
    async with start_editor_with_preview(tmp_path, PREVIEW_FILES | {TEST_FILE: TEST_FILE_YAML}) as editor:
        editor.replace("price * 2", "price * 3")
        await wait_for_failures(editor, ["5"])

        editor.open(TEST_FILE)
        editor.replace("price: 5", "price: 7.5", TEST_FILE)
        await wait_for_failures(editor, [])
        editor.replace("price: 7.5", "price: 8", TEST_FILE)
        await wait_for_failures(editor, ["8"])
        [diagnostic] = editor.client.diagnostics[editor.get_uri(TEST_FILE)]
        assert diagnostic.code == "test-failed" and "7.5" in diagnostic.message


async def test_tests_are_listed_and_run_from_their_lens(tmp_path):
    async with start_editor_with_preview(tmp_path, PREVIEW_FILES | {TEST_FILE: TEST_FILE_YAML}) as editor:
        [listing] = await editor.client.workspace_execute_command_async(lsp.ExecuteCommandParams("clinker.tests", [{}]))
        assert (listing["uri"], listing["target"]) == (editor.get_uri(TEST_FILE), editor.get_uri())
        assert [listing] == await editor.execute_command("clinker.tests")

        [lens] = await editor.client.text_document_code_lens_async(
            lsp.CodeLensParams(editor.get_document_id(TEST_FILE))
        )
        params = lsp.ExecuteCommandParams(lens.command.command, lens.command.arguments)
        [result] = (await editor.client.workspace_execute_command_async(params))["tests"]
        assert (result["name"], result["status"], result["failures"]) == ("doubles the price", "passed", [])


async def test_a_created_test_is_appended_to_the_test_file(tmp_path):
    async with start_editor_with_preview(tmp_path, PREVIEW_FILES | {TEST_FILE: TEST_FILE_YAML}) as editor:
        editor.open(TEST_FILE)

        @editor.client.feature(lsp.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            [edit] = params.edit.changes[editor.get_uri(TEST_FILE)]
            offset = editor.get_offset(edit.range.start, TEST_FILE)
            editor.edit(offset, offset, edit.new_text, TEST_FILE)
            return lsp.ApplyWorkspaceEditResult(applied=True)

        table = await editor.execute_command("clinker.preview", PIPELINE_FILE, node="large")
        creation_response = await editor.execute_command("clinker.createTest", node="large", rowId=table["rowIds"][1])
        assert editor.text_by_name[TEST_FILE] == TEST_FILE_YAML + (
            "  - name: one row of large\n"
            "    given:\n      orders:\n        rows:\n"
            '          - { id: 4, status: open, price: 8.0, note: "30" }\n'
            "    expect:\n      large:\n        rows:\n"
            '          - { id: 4, status: open, price: 16.0, note: "30", units: 30, bulk: "yes" }\n'
        )
        assert creation_response["range"]["start"] == {"line": 11, "character": 4}
        results = await editor.execute_command("clinker.test", TEST_FILE)
        assert [result["status"] for result in results["tests"]] == ["passed", "passed"]
