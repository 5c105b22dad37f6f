"""An edit or a cancellation interrupts a running request. Tests send them from its handler, to avoid timing."""

import asyncio
import json
from itertools import chain, repeat
from unittest import mock

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidRequest

from clinker_lsp.protocol import graph, navigation, transport
from clinker_lsp.protocol.handlers import create_server
from tests.support.cursor_fixture import build_transform_pipeline

PIPELINE_YAML = build_transform_pipeline("emit doubled = price * 2")
REQUEST_ID = 7


class InProcessSession:
    def __init__(self, root):
        self.protocol, self.server_messages = create_server().protocol, []
        self.response_future = asyncio.get_running_loop().create_future()
        self.protocol.set_writer(self, include_headers=False)
        self.uris = [(root / name).as_uri() for name in ("first.yaml", "second.yaml")]
        options = {"preview": {"enabled": False}}
        self.send(lsp.INITIALIZE, {"capabilities": {}, "initializationOptions": options}, id=1)
        for uri in self.uris:
            document = {"uri": uri, "languageId": "yaml", "version": 0, "text": PIPELINE_YAML}
            self.send(lsp.TEXT_DOCUMENT_DID_OPEN, {"textDocument": document})

    def write(self, data):
        self.server_messages.append(message := json.loads(data))
        if message.get("id") == REQUEST_ID:
            self.response_future.set_result(message)

    def send(self, method, params, **fields):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **fields}
        self.protocol.handle_message(self.protocol.structure_message(message))

    def send_edit(self, uri, text=f"{PIPELINE_YAML}\n"):
        params = {"textDocument": {"uri": uri, "version": 1}, "contentChanges": [{"text": text}]}
        self.send(lsp.TEXT_DOCUMENT_DID_CHANGE, params)

    def request_references(self, monkeypatch, interrupt):
        """Calls `interrupt` once, when the handler has started. Returns the response."""
        pending_interrupts, original_find_references = [interrupt], navigation.find_references

        def interrupt_and_find_references(*arguments):
            while pending_interrupts:
                pending_interrupts.pop()()
            return original_find_references(*arguments)

        monkeypatch.setattr(navigation, "find_references", interrupt_and_find_references)
        last_line = PIPELINE_YAML.splitlines()[-1]
        position = {"line": PIPELINE_YAML.count("\n") - 1, "character": last_line.index("price")}
        params = {"textDocument": {"uri": self.uris[0]}, "position": position, "context": {"includeDeclaration": True}}
        self.send(lsp.TEXT_DOCUMENT_REFERENCES, params, id=REQUEST_ID)
        self.protocol._dispatch_pending()
        return self.response_future.result()


@pytest.fixture
async def session(tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "MAX_EDIT_DELAY_SECONDS", -1)
    return InProcessSession(tmp_path)


async def test_a_running_request_can_be_cancelled(session, monkeypatch):
    response = session.request_references(monkeypatch, lambda: session.send(lsp.CANCEL_REQUEST, {"id": REQUEST_ID}))
    assert response["error"]["code"] == lsp.LSPErrorCodes.RequestCancelled


async def test_an_edit_ends_a_request_about_its_document(session, monkeypatch):
    response = session.request_references(monkeypatch, lambda: session.send_edit(session.uris[0]))
    assert response["error"]["code"] == lsp.LSPErrorCodes.ContentModified


async def test_a_request_is_repeated_after_the_diagnostics_of_another_document(session, monkeypatch):
    response = session.request_references(monkeypatch, lambda: session.send_edit(session.uris[1]))
    assert len(response["result"]) == 2
    diagnostics_params, last_message = session.server_messages[-2]["params"], session.server_messages[-1]
    assert (diagnostics_params["uri"], diagnostics_params["version"], last_message) == (session.uris[1], 1, response)


async def test_a_command_is_repeated_on_the_edited_text(session, monkeypatch):
    uris_to_edit, original_get_node_views = [session.uris[0]], graph.get_node_views

    def edit_and_get_node_views(*arguments):
        while uris_to_edit:
            session.send_edit(uris_to_edit.pop(), PIPELINE_YAML.replace("shape", "renamed"))
            asyncio.get_running_loop().call_soon(session.protocol._dispatch_pending)
        return original_get_node_views(*arguments)

    monkeypatch.setattr(graph, "get_node_views", edit_and_get_node_views)
    params = {"command": "clinker.graph", "arguments": [{"uri": session.uris[0]}]}
    session.send(lsp.WORKSPACE_EXECUTE_COMMAND, params, id=REQUEST_ID)
    session.protocol._dispatch_pending()
    response = await session.response_future
    assert [node["name"] for node in response["result"]["nodes"]] == ["orders", "renamed"]


async def test_a_request_that_finishes_within_the_delay_is_answered(session, monkeypatch):
    monkeypatch.setattr(transport, "MAX_EDIT_DELAY_SECONDS", 3600)
    response = session.request_references(monkeypatch, lambda: session.send_edit(session.uris[0]))
    assert len(response["result"]) == 2


async def test_a_request_without_a_protocol_version_gets_an_error(session):
    with pytest.raises(JsonRpcInvalidRequest):
        session.protocol.structure_message({"id": REQUEST_ID, "method": lsp.SHUTDOWN})
    assert session.server_messages[-1]["error"]["code"] == lsp.ErrorCodes.InvalidRequest


async def test_a_running_request_polls_the_input_for_its_cancellation(session, monkeypatch):
    cancellation = {"jsonrpc": "2.0", "method": lsp.CANCEL_REQUEST, "params": {"id": REQUEST_ID}}
    reader = mock.Mock(**{"read_bodies.side_effect": chain([[json.dumps(cancellation)]], repeat([]))})
    monkeypatch.setattr(transport, "POLL_INTERVAL_SECONDS", -1)
    response = session.request_references(monkeypatch, lambda: setattr(session.protocol, "_reader", reader))
    assert response["error"]["code"] == lsp.LSPErrorCodes.RequestCancelled
