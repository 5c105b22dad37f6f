from lsprotocol import types as lsp

from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.preview import ORDERS_CSV, PIPELINE_YAML, start_editor_with_preview, wait_for_preview

DATED_ORDERS_CSV = ORDERS_CSV.partition("\n")[0] + "\n1,open,2.5,03/04/2026\n"
EXPECTED_LABELS_AND_DETAILS = [("%d/%m/%Y", "03/04/2026 is 3 April 2026"), ("%m/%d/%Y", "03/04/2026 is 4 March 2026")]


async def test_formats_that_read_a_sample_value_come_first(tmp_path):
    files = {PIPELINE_FILE: PIPELINE_YAML.replace("note.to_int()", "note.length()"), "orders.csv": DATED_ORDERS_CSV}
    async with start_editor_with_preview(tmp_path, files) as editor:
        await wait_for_preview(editor)
        for old_text, new_text in (
            ("note.length()", 'note.to_date("$0")'),
            ("note, type: string", "note, type: date, format: $0"),
        ):
            editor.replace(old_text, new_text)
            result = await editor.client.text_document_completion_async(
                lsp.CompletionParams(**editor.get_cursor_params())
            )
            assert [(item.label, item.detail) for item in result.items[:3]] == [
                *EXPECTED_LABELS_AND_DETAILS,
                ("%Y-%m-%d", "such as 2026-03-25"),
            ]
