"""No reply of the server has the value of an environment variable, or a value that is computed from one."""

import json
import re

from lsprotocol import types as lsp
from lsprotocol.converters import get_converter

from tests.support.preview import WHOLE_DOCUMENT_RANGE, start_editor_with_preview, wait_for_preview
from tests.support.secrets import LEAK_PATTERN, PIPELINE_YAML, SECRET_ENVIRONMENT, WORKSPACE_FILES

NODE_NAMES = ("zqsource", "sign", "tag", "zqnode", "split", "mark", "totals", "joined", "out")
UNMASKABLE_KEYS = frozenset(("uri", "targetUri", "target", "node", "arguments", "choices", "path", "deadLetterPaths"))
"""Clients send these values back to the server, or open them, so they cannot be placeholders."""


def find_leaks(value, key=""):
    if isinstance(value, dict):
        return [
            leak
            for name, item in value.items()
            if name not in UNMASKABLE_KEYS
            for leak in find_leaks([name, item], name)
        ]
    if isinstance(value, list):
        return [leak for item in value for leak in find_leaks(item, key)]
    return [(key, value)] if LEAK_PATTERN.search(str(value)) else []


async def collect_replies(editor):
    client, document_id = editor.client, editor.get_document_id()
    replies = [
        await client.text_document_inlay_hint_async(lsp.InlayHintParams(document_id, WHOLE_DOCUMENT_RANGE)),
        await client.text_document_code_lens_async(lsp.CodeLensParams(document_id)),
        await client.text_document_document_symbol_async(lsp.DocumentSymbolParams(document_id)),
        await client.workspace_symbol_async(lsp.WorkspaceSymbolParams("")),
        await editor.execute_command("clinker.graph"),
        await editor.execute_command("clinker.dryRun"),
        await editor.execute_command("clinker.explain", format="json"),
        await editor.execute_command("clinker.lineage", node="out", column="renamed"),
        *[await editor.execute_command("clinker.preview", node=node, limit=9) for node in NODE_NAMES],
    ]
    for match in re.finditer(r"(?<=\$\{)|(?<=emit )|(?<=let )|(?<=[.(])(?=[a-z])", PIPELINE_YAML):
        position = editor.get_position(match.start())
        context = lsp.CodeActionContext([])
        replies += [
            await client.text_document_hover_async(lsp.HoverParams(document_id, position)),
            await client.text_document_completion_async(lsp.CompletionParams(document_id, position)),
            await client.text_document_code_action_async(
                lsp.CodeActionParams(document_id, lsp.Range(position, position), context)
            ),
        ]
    replies.append(await editor.execute_command("clinker.run"))
    await editor.wait_until_idle()
    replies += [list(client.diagnostics.values()), client.messages, client.log_messages]
    return json.loads(json.dumps(get_converter().unstructure(replies), default=vars))


async def test_no_reply_has_a_secret(tmp_path, monkeypatch):
    for name, value in SECRET_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    async with start_editor_with_preview(tmp_path, WORKSPACE_FILES) as editor:
        await wait_for_preview(editor)
        replies = await collect_replies(editor)
    assert "***" in json.dumps(replies)
    assert sorted(set(find_leaks(replies))) == []


async def test_the_values_of_the_env_setting_are_not_secret(tmp_path):
    async with start_editor_with_preview(
        tmp_path, WORKSPACE_FILES, initialization_options={"env": SECRET_ENVIRONMENT}
    ) as editor:
        table = await editor.execute_command("clinker.preview", node="sign", limit=1)
    assert "ZQ-TOKENada" in table["rows"][0]
