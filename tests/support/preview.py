"""Helpers for tests of an editor session with the live preview enabled."""

import asyncio
from contextlib import asynccontextmanager

from lsprotocol import types as lsp

from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.editor import CLIENT_CAPABILITIES, CODE_ACTION_LITERAL_SUPPORT, start_editor

ORDERS_CSV = """\
id,status,price,note
1,open,2.5,12
2,open,10,n/a
3,closed,4,7
4,open,8,30
5,void,1,<b>
6,open,6.25,9
"""
PIPELINE_YAML = """\
pipeline:
  name: shop
  vars:
    limit: { type: int, default: 10 }
nodes:
  - type: source
    name: orders
    config:
      name: orders
      type: csv
      path: orders.csv
      schema:
        - { name: id, type: int }
        - { name: status, type: string }
        - { name: price, type: float }
        - { name: note, type: string }
  - type: transform
    name: shape
    input: orders
    config:
      cxl: |
        filter status == "open"
        let count = note.to_int()
        emit price = price * 2
        emit units = count
        emit bulk = if count > 20 then "yes" else null
  - type: route
    name: by_size
    input: shape
    config:
      conditions:
        large: units > $vars.limit
      default: small
  - type: sink
    name: large
    input: by_size.large
    config: { name: large, type: csv, path: out/large.csv }
  - type: sink
    name: small
    input: by_size.small
    config: { name: small, type: csv, path: out/small.csv }
error_handling:
  strategy: continue
  dlq: { path: out/errors.csv }
"""
REST_PIPELINE_TEMPLATE = """\
pipeline:
  name: pull
nodes:
  - type: source
    name: api
    config:
      name: api
      type: json
      transport:
        kind: rest
        url: {url}/orders
        max_pages: 9
        pagination: {{ strategy: offset, limit: 2 }}
      schema: [{{ name: id, type: int }}]
  - {{ type: transform, name: double, input: api, config: {{ cxl: emit doubled = id * 2 }} }}
  - {{ type: sink, name: out, input: double, config: {{ name: out, type: csv, path: out.csv }} }}
"""
PREVIEW_FILES = {PIPELINE_FILE: PIPELINE_YAML, "orders.csv": ORDERS_CSV}
WHOLE_DOCUMENT_RANGE = lsp.Range(lsp.Position(0, 0), lsp.Position(1000, 0))


@asynccontextmanager
async def start_editor_with_preview(
    root, files=PREVIEW_FILES, *, initialization_options=None, server_command=None, **preview_settings
):
    """Start an editor session with the main file open."""
    settings = {"preview": {"enabled": True, **preview_settings}}
    capabilities = {"textDocument": CLIENT_CAPABILITIES["textDocument"] | {"codeAction": CODE_ACTION_LITERAL_SUPPORT}}
    initialization_options = settings | (initialization_options or {})
    async with start_editor(
        root,
        files,
        settings=settings,
        initialization_options=initialization_options,
        capabilities=capabilities,
        server_command=server_command,
    ) as session:
        session.open()
        yield session


async def wait_until(read_value, predicate=bool):
    """Poll `read_value` until `predicate` accepts its value. The session's timeout ends the wait."""
    while not predicate(value := await read_value()):
        await asyncio.sleep(0.02)
    return value


async def get_preview_lens_title_by_node(editor):
    """The title of each preview lens, by its node or branch."""
    response = await editor.client.text_document_code_lens_async(lsp.CodeLensParams(editor.get_document_id()))
    commands = (lens.command for lens in response if lens.command.command == "clinker.preview")
    return {command.arguments[0]["node"]: command.title for command in commands}


async def wait_for_preview(editor):
    """Wait for the preview of the current text, and return its lens titles."""
    return await wait_until(
        lambda: get_preview_lens_title_by_node(editor),
        lambda titles: any(title[0].isdigit() for title in titles.values()),
    )


async def get_warnings_keyed_by_text(editor):
    """Return the warnings, keyed by the underlined text."""
    await editor.wait_until_idle()
    diagnostics = editor.client.diagnostics.get(editor.get_uri(), ())
    return {
        editor.get_range_text(diagnostic.range): diagnostic
        for diagnostic in diagnostics
        if diagnostic.severity == lsp.DiagnosticSeverity.Warning
    }


async def get_sample_hints_keyed_by_statement(editor):
    response = await editor.client.text_document_inlay_hint_async(
        lsp.InlayHintParams(editor.get_document_id(), WHOLE_DOCUMENT_RANGE)
    )
    lines = editor.text_by_name[PIPELINE_FILE].splitlines()
    return {
        lines[hint.position.line][: hint.position.character].strip(): hint.label for hint in response if not hint.kind
    }


def find_cursor_position(editor, cursor_text):
    """Return the position of `$0` in `cursor_text`, which is a substring of the main file."""
    return editor.get_position(
        editor.text_by_name[PIPELINE_FILE].index(cursor_text.replace("$0", "")) + cursor_text.index("$0")
    )


async def get_hover_text(editor, cursor_text):
    response = await editor.client.text_document_hover_async(
        lsp.HoverParams(editor.get_document_id(), find_cursor_position(editor, cursor_text))
    )
    return response.contents.value


async def get_insert_texts_keyed_by_label(editor):
    """Return the inserted text of each completion, keyed by label."""
    response = await editor.client.text_document_completion_async(lsp.CompletionParams(**editor.get_cursor_params()))
    return {item.label: item.text_edit.new_text for item in response.items}


async def get_actions_keyed_by_title(editor, cursor_text):
    position = find_cursor_position(editor, cursor_text)
    params = lsp.CodeActionParams(editor.get_document_id(), lsp.Range(position, position), lsp.CodeActionContext([]))
    return {action.title: action for action in await editor.client.text_document_code_action_async(params)}


async def apply_action(editor, cursor_text, title_prefix):
    """Apply the code action at `cursor_text` whose title starts with `title_prefix`."""
    available_actions = await wait_until(
        lambda: get_actions_keyed_by_title(editor, cursor_text),
        lambda actions: any(action_title.startswith(title_prefix) for action_title in actions),
    )
    workspace_edit = next(
        action for action_title, action in available_actions.items() if action_title.startswith(title_prefix)
    ).edit
    edits = (
        workspace_edit.changes[editor.get_uri()] if workspace_edit.changes else workspace_edit.document_changes[0].edits
    )
    for edit in sorted(edits, key=lambda edit: editor.get_offset(edit.range.start))[::-1]:
        editor.edit(editor.get_offset(edit.range.start), editor.get_offset(edit.range.end), edit.new_text)
