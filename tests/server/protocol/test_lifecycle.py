"""A real server process, driven as an editor drives it."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams, JsonRpcRequestCancelled

from tests.support.cursor_fixture import PIPELINE_FILE, SOURCE_ONLY_PIPELINE_YAML, build_transform_pipeline
from tests.support.editor import start_editor

SINK_YAML = "  - type: sink\n    name: out\n    input: shape\n    config: { name: out, type: csv, path: out.csv }\n"
DATA_FILES = {"orders.csv": "id,status,price\n1,open,2.5\n"}
PIPELINE_WITH_SCHEMA_FILE_YAML = (
    SOURCE_ONLY_PIPELINE_YAML[: SOURCE_ONLY_PIPELINE_YAML.index("schema:")] + "schema: orders.schema.yaml\n"
)
SCHEMA_YAML = "- { name: id, type: int }\n- { name: price, type: float }\n"
OTHER_TOOL_FILES = {
    "buildkite/pipeline.yaml": "steps:\n  - label: test\n    command: make\n",
    "tekton/pipeline.yaml": "apiVersion: tekton.dev/v1\nkind: Pipeline\nspec:\n  tasks: [\n",
    "kind.yaml": "kind: Cluster\nnodes:\n  - role: control-plane\n  - role: worker\n",
}


def build_pipeline_with_sink(cxl):
    return build_transform_pipeline(cxl) + SINK_YAML


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_positions_after_multibyte_text_follow_the_encoding(tmp_path, encoding):
    async with start_editor(
        tmp_path, DATA_FILES, capabilities={"general": {"positionEncodings": [encoding]}}
    ) as session:
        assert session.server_capabilities.position_encoding == encoding
        session.open(
            text="# \u2028 \x85 ö\r\n" + build_pipeline_with_sink('emit a = "😀é" + missing').replace("\n", "\r\n")
        )
        assert await session.get_underlined_texts() == ["missing"]

        session.replace("missing", "sta$0")
        first_item = (
            await session.client.text_document_completion_async(lsp.CompletionParams(**session.get_cursor_params()))
        ).items[0]
        assert (first_item.label, session.get_range_text(first_item.text_edit.range)) == ("status", "sta")

        session.replace("+ sta", "+ status\r\n        emit b = '\u2028😀'.uper()")
        assert await session.get_underlined_texts() == ["uper"]
        token_data = (
            await session.client.text_document_semantic_tokens_full_async(
                lsp.SemanticTokensParams(session.get_document_id())
            )
        ).data
        assert {'"😀é"', "status", "'\u2028😀'"} <= set(decode_token_texts(session, token_data))


def decode_token_texts(session, token_data):
    line = column = 0
    for index in range(0, len(token_data), 5):
        line_delta, column_delta, length = token_data[index : index + 3]
        line, column = line + line_delta, column_delta + column * (line_delta == 0)
        yield session.get_range_text(lsp.Range(lsp.Position(line, column), lsp.Position(line, column + length)))


async def test_only_recognized_files_get_responses_and_diagnostics(tmp_path):
    async with start_editor(tmp_path, OTHER_TOOL_FILES | DATA_FILES) as session:
        for name in OTHER_TOOL_FILES:
            session.open(name)
            assert (
                await session.client.text_document_completion_async(
                    lsp.CompletionParams(**session.get_cursor_params(name))
                )
                is None
            )
            assert (
                await session.client.text_document_code_lens_async(lsp.CodeLensParams(session.get_document_id(name)))
                is None
            )
            session.close(name)
        await session.wait_until_idle()
        assert session.client.diagnostics == {}

        session.open(text="")
        session.edit(0, 0, build_pipeline_with_sink("emit a = nope"))
        assert await session.get_underlined_texts() == ["nope"]
        session.replace(session.text_by_name[PIPELINE_FILE], "pipeline: [\nnod")
        assert await session.get_underlined_texts() != []
        session.replace(session.text_by_name[PIPELINE_FILE], OTHER_TOOL_FILES["tekton/pipeline.yaml"])
        assert await session.get_underlined_texts() == []

        invalid_document = lsp.TextDocumentItem(
            "file:///C%3A/a%20b/p.yaml", "yaml", 1, build_pipeline_with_sink("emit a = nope")
        )
        session.client.text_document_did_open(lsp.DidOpenTextDocumentParams(invalid_document))
        await session.wait_until_idle()
        assert session.client.diagnostics[invalid_document.uri]
        session.client.text_document_did_close(
            lsp.DidCloseTextDocumentParams(lsp.TextDocumentIdentifier("file:///c:/a%20b/p.yaml"))
        )
        await session.wait_until_idle()
        assert not session.client.diagnostics[invalid_document.uri]


async def test_diagnostics_follow_changes_to_a_dependency(tmp_path):
    schema_file = "orders.schema.yaml"
    text = build_pipeline_with_sink("emit a = price").replace(SOURCE_ONLY_PIPELINE_YAML, PIPELINE_WITH_SCHEMA_FILE_YAML)
    async with start_editor(tmp_path, {PIPELINE_FILE: text, schema_file: SCHEMA_YAML, **DATA_FILES}) as session:
        session.open()
        session.open(schema_file)
        assert await session.get_underlined_texts() == []

        session.replace("price", "cost", schema_file)
        assert await session.get_underlined_texts() == ["price"]
        session.close(schema_file)
        assert await session.get_underlined_texts() == []

        async def notify_file_change(change_type):
            event = lsp.FileEvent(session.get_uri(schema_file), change_type)
            session.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([event]))

        del session.text_by_name[schema_file]
        (tmp_path / schema_file).write_text(SCHEMA_YAML.replace("float", "dollars"))
        await notify_file_change(lsp.FileChangeType.Changed)
        assert await session.get_underlined_texts(schema_file) == ["dollars"]
        (tmp_path / schema_file).unlink()
        await notify_file_change(lsp.FileChangeType.Deleted)
        assert (await session.get_underlined_texts(), await session.get_underlined_texts(schema_file)) == (
            [schema_file],
            [],
        )

        session.close()
        assert await session.get_underlined_texts() == []


async def test_diagnostics_are_not_published_to_a_client_that_pulls_them(tmp_path):
    capabilities = {"textDocument": {"diagnostic": {}}, "workspace": {"diagnostics": {"refreshSupport": True}}}
    files = {
        PIPELINE_FILE: build_pipeline_with_sink("emit a = cost").replace(
            SOURCE_ONLY_PIPELINE_YAML, PIPELINE_WITH_SCHEMA_FILE_YAML
        ),
        "orders.schema.yaml": SCHEMA_YAML,
        **DATA_FILES,
    }
    async with start_editor(tmp_path, files, capabilities=capabilities) as session:

        async def pull_underlined_error_texts():
            report = await session.client.text_document_diagnostic_async(
                lsp.DocumentDiagnosticParams(session.get_document_id())
            )
            errors = [diagnostic for diagnostic in report.items if diagnostic.severity == lsp.DiagnosticSeverity.Error]
            return [session.get_range_text(error.range) for error in errors]

        session.open()
        assert await pull_underlined_error_texts() == ["cost"]
        session.open("orders.schema.yaml")
        session.replace("price", "cost", "orders.schema.yaml")
        await session.wait_until_idle()
        assert session.client.diagnostic_refresh_count > 0
        assert await pull_underlined_error_texts() == []
        session.replace("= cost", "= nope")
        assert (await pull_underlined_error_texts(), await session.get_underlined_texts()) == (["nope"], [])


async def test_pull_diagnostics_are_not_offered_without_refresh_support(tmp_path):
    async with start_editor(
        tmp_path, capabilities={"textDocument": {"diagnostic": {}, "publishDiagnostics": {}}}
    ) as session:
        assert session.server_capabilities.diagnostic_provider is None


async def test_a_client_with_no_capabilities_gets_plain_text_responses(tmp_path):
    async with start_editor(
        tmp_path, DATA_FILES, capabilities={"textDocument": {}, "workspace": {}, "window": {}}
    ) as session:
        session.open(text=build_pipeline_with_sink("emit a = price") + "  - tra$0\n")
        first_item = (
            await session.client.text_document_completion_async(lsp.CompletionParams(**session.get_cursor_params()))
        ).items[0]
        assert first_item.text_edit.new_text.startswith("type: transform\n    name: transform_1\n")
        assert (first_item.insert_text_format, type(first_item.documentation)) == (None, str)

        session.replace("= price", "= pri$0ce")
        contents = (
            await session.client.text_document_hover_async(lsp.HoverParams(**session.get_cursor_params()))
        ).contents
        assert (contents.kind, contents.value.splitlines()[0]) == ("plaintext", "price: float")
        symbols = await session.client.text_document_document_symbol_async(
            lsp.DocumentSymbolParams(session.get_document_id())
        )
        assert ("a", "shape") in [(symbol.name, symbol.container_name) for symbol in symbols]


async def test_a_trigger_character_completes_only_members_inputs_and_paths(tmp_path):
    async with start_editor(tmp_path, DATA_FILES) as session:
        has_completions_by_text = {}
        for old_text, typed_text in [
            ("= 1", "= status."),
            ("= 1", "= 1 "),
            ("= 1", "= 1 /"),
            ("= 1", '= "a"'),
            ("input: orders", "input: "),
            ("path: orders.csv", "path: ./"),
        ]:
            session.open(text=build_pipeline_with_sink("emit a = 1").replace(old_text, typed_text + "$0"))
            context = lsp.CompletionContext(lsp.CompletionTriggerKind.TriggerCharacter, typed_text[-1])
            result = await session.client.text_document_completion_async(
                lsp.CompletionParams(**session.get_cursor_params(), context=context)
            )
            has_completions_by_text[typed_text] = bool(result and result.items)
        assert [typed_text for typed_text in has_completions_by_text if has_completions_by_text[typed_text]] == [
            "= status.",
            "input: ",
            "path: ./",
        ]


async def test_setting_and_workspace_directory_changes_take_effect(tmp_path):
    absolute_sink_pipeline = build_pipeline_with_sink("emit a = 1").replace("out.csv", str(tmp_path / "out.csv"))
    (tmp_path / "second").mkdir()
    (tmp_path / "second" / PIPELINE_FILE).write_text(SOURCE_ONLY_PIPELINE_YAML.replace("orders", "invoices"))
    settings = {"allowAbsolutePaths": True, "baseDir": "/", "env": {"KIND": "dollars"}}
    async with start_editor(tmp_path / "first", DATA_FILES, settings=settings) as session:
        await session.wait_until_idle()
        session.open(text=absolute_sink_pipeline.replace("type: float", "type: ${KIND}"))
        assert await session.get_underlined_texts() == ["${KIND}", str(tmp_path / "out.csv")]
        assert "dollars" in str(session.client.diagnostics)  # A value from the settings is not a secret.

        session.client.workspace_did_change_configuration(
            lsp.DidChangeConfigurationParams({"clinker": {"env": {"KIND": "int"}}})
        )
        assert await session.get_underlined_texts() == [str(tmp_path / "out.csv")]

        symbol_params = lsp.WorkspaceSymbolParams("invoices")
        assert not await session.client.workspace_symbol_async(symbol_params)
        directory_added_event = lsp.WorkspaceFoldersChangeEvent(
            [lsp.WorkspaceFolder((tmp_path / "second").as_uri(), "second")], []
        )
        session.client.workspace_did_change_workspace_folders(
            lsp.DidChangeWorkspaceFoldersParams(directory_added_event)
        )
        assert [symbol.name for symbol in await session.client.workspace_symbol_async(symbol_params)] == ["invoices"]

    async with start_editor(tmp_path / "first", initialization_options={"allowAbsolutePaths": True}) as session:
        session.open(text=absolute_sink_pipeline)
        assert await session.get_underlined_texts() == []


async def test_a_backlog_skips_stale_versions_and_cancelled_requests(tmp_path):
    async with start_editor(tmp_path, DATA_FILES) as session:
        published_versions = []
        session.client.protocol.fm.features[lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = lambda params: (
            published_versions.append(params.version)
        )
        protocol, request_params = session.client.protocol, lsp.DocumentSymbolParams(session.get_document_id())
        session.open(text=build_pipeline_with_sink("emit a = 0" + "\nemit b = price + 1" * 2000))
        slow_request = protocol.send_request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, request_params)
        for number in range(20):
            session.replace(f"a = {number}", f"a = {number + 1}")
        cancelled_request = protocol.send_request(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, request_params, msg_id="dropped")
        session.client.cancel_request(lsp.CancelParams("dropped"))
        _, cancelled_outcome = await asyncio.gather(
            *map(asyncio.wrap_future, (slow_request, cancelled_request)), return_exceptions=True
        )
        await session.wait_until_idle()
        assert isinstance(cancelled_outcome, JsonRpcRequestCancelled)
        assert published_versions[-1] == 20
        assert len(published_versions) < 5


@pytest.mark.skipif(sys.platform == "win32", reason="only the closing of the pipe is noticed there")
async def test_the_server_survives_a_malformed_request_and_ends_with_its_editor(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as fake_editor_process:
        async with start_editor(tmp_path, editor_process_id=fake_editor_process.pid) as session:
            negative_line_params = lsp.HoverParams(session.get_document_id(), SimpleNamespace(line=-1, character=0))
            with pytest.raises(JsonRpcInvalidParams):
                await session.client.text_document_hover_async(negative_line_params)
            await session.wait_until_idle()
            fake_editor_process.communicate(b"\n")
            assert await session.client._server.wait() == 1
