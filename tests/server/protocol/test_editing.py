"""The same features through a real server, for a modern client and for a plain one."""

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from tests.support.cursor_fixture import PIPELINE_FILE, build_transform_pipeline
from tests.support.editor import CODE_ACTION_LITERAL_SUPPORT, start_editor
from tests.support.shop import SHOP_FILES

RESOLVE_CAPABILITIES = {
    "textDocument": {"codeAction": CODE_ACTION_LITERAL_SUPPORT | {"resolveSupport": {"properties": ["edit"]}}},
    "workspace": {"workspaceEdit": {"documentChanges": True, "resourceOperations": ["create", "rename"]}},
}


def apply_text_edits(session, edits):
    text = session.text_by_name[PIPELINE_FILE]
    for edit in reversed(edits):
        text = text[: session.get_offset(edit.range.start)] + edit.new_text + text[session.get_offset(edit.range.end) :]
    return text


async def request_actions_keyed_by_title(session, *action_kinds):
    position = session.get_cursor_params()["position"]
    context = lsp.CodeActionContext([], list(action_kinds) or None)
    params = lsp.CodeActionParams(session.get_document_id(), lsp.Range(position, position), context)
    return {action.title: action for action in await session.client.text_document_code_action_async(params)}


async def test_a_client_with_resolve_support_navigates_renames_and_creates_files(tmp_path):
    async with start_editor(tmp_path, SHOP_FILES, capabilities=RESOLVE_CAPABILITIES) as session:
        client = session.client
        session.open()
        session.replace("big: total", "big: $0total")
        (location,) = await client.text_document_definition_async(lsp.DefinitionParams(**session.get_cursor_params()))
        assert session.get_range_text(location.range) == "total"
        references = await client.text_document_references_async(
            lsp.ReferenceParams(lsp.ReferenceContext(False), **session.get_cursor_params())
        )
        assert [reference.uri for reference in references] == [
            session.get_uri("fee.comp.yaml"),
            session.get_uri(),
            session.get_uri(),
        ]
        assert (
            len(
                await client.text_document_document_highlight_async(
                    lsp.DocumentHighlightParams(**session.get_cursor_params())
                )
            )
            == 3
        )
        links = await client.text_document_document_link_async(lsp.DocumentLinkParams(session.get_document_id()))
        assert session.get_uri("rules/money.cxl") in [link.target for link in links]

        assert (
            session.get_range_text(
                await client.text_document_prepare_rename_async(lsp.PrepareRenameParams(**session.get_cursor_params()))
            )
            == "total"
        )
        change = await client.text_document_rename_async(
            lsp.RenameParams(new_name="gross", **session.get_cursor_params())
        )
        assert [
            document_edit.text_document.version
            for document_edit in change.document_changes
            if document_edit.text_document.uri == session.get_uri()
        ] == [1]
        assert "out/large.csv" in client.messages[-1].message
        with pytest.raises(JsonRpcException, match="already"):
            await client.text_document_rename_async(lsp.RenameParams(new_name="qty", **session.get_cursor_params()))

        session.replace("name: shop", "name: $0shop")
        code_action = (await request_actions_keyed_by_title(session, "refactor"))["Create a channel file"]
        changes = (await client.code_action_resolve_async(code_action)).edit.document_changes
        created_uris = {change.uri for change in changes if isinstance(change, lsp.CreateFile)}
        assert session.get_uri("channels/new/pipeline.channel.yaml") in created_uris
        assert created_uris <= {
            change.text_document.uri for change in changes if isinstance(change, lsp.TextDocumentEdit)
        }


async def test_a_client_with_no_plugin_names_a_channel_in_a_comment(tmp_path):
    capabilities = RESOLVE_CAPABILITIES | {"window": {"showDocument": {"support": True}}}
    capabilities["workspace"] = capabilities["workspace"] | {"applyEdit": True}
    async with start_editor(tmp_path, SHOP_FILES, capabilities=capabilities) as session:
        applied_changes = []

        @session.client.feature(lsp.WORKSPACE_APPLY_EDIT)
        def apply_edit(params):
            applied_changes[:] = params.edit.document_changes
            return lsp.ApplyWorkspaceEditResult(applied=True)

        async def run_create_channel_action(title, **arguments):
            """Returns the edited text of the pipeline."""
            assert title in await request_actions_keyed_by_title(session, "refactor")
            params = lsp.ExecuteCommandParams("clinker.createChannel", [{"uri": session.get_uri(), **arguments}])
            await session.client.workspace_execute_command_async(params)
            document_edits = (change for change in applied_changes if isinstance(change, lsp.TextDocumentEdit))
            [edits] = (change.edits for change in document_edits if change.text_document.uri == session.get_uri())
            return apply_text_edits(session, edits)

        session.open()
        session.replace("name: shop", "name: $0shop")
        original_text = session.text_by_name[PIPELINE_FILE]
        assert await run_create_channel_action("Create a channel file") == f"# new channel: \n{original_text}"
        assert "Type the channel's name" in session.client.messages[-1].message

        session.replace(original_text, f"# new channel: acme$0\n{original_text}")
        assert await run_create_channel_action("Create the channel `acme`", name="acme") == original_text
        assert lsp.CreateFile(session.get_uri("channels/acme/pipeline.channel.yaml")) in applied_changes


async def test_a_client_without_resolve_support_gets_fixes_and_formatting(tmp_path):
    async with start_editor(
        tmp_path, capabilities={"textDocument": {"codeAction": CODE_ACTION_LITERAL_SUPPORT}}
    ) as session:
        client = session.client
        session.open(text=build_transform_pipeline('emit a="😀"+$0stauts\nemit b=1').replace("\n", "\r\n"))
        fix = (await request_actions_keyed_by_title(session, "quickfix"))["Change to `status`"]
        assert (fix.is_preferred, fix.diagnostics[0].code) == (True, "E203")
        assert apply_text_edits(session, fix.edit.changes[session.get_uri()]) == session.text_by_name[
            PIPELINE_FILE
        ].replace("stauts", "status")

        options = lsp.FormattingOptions(2, True)
        document_edits = await client.text_document_formatting_async(
            lsp.DocumentFormattingParams(session.get_document_id(), options)
        )
        assert apply_text_edits(session, document_edits) == build_transform_pipeline(
            'emit a = "😀" + stauts\nemit b = 1'
        ).replace("\n", "\r\n")
        last_line_range = lsp.Range(
            *(session.get_position(session.text_by_name[PIPELINE_FILE].index("emit b") + shift) for shift in (0, 8))
        )
        range_edits = await client.text_document_range_formatting_async(
            lsp.DocumentRangeFormattingParams(session.get_document_id(), last_line_range, options)
        )
        assert apply_text_edits(session, range_edits) == session.text_by_name[PIPELINE_FILE].replace("b=1", "b = 1")
