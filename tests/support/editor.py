"""An editor that drives a real `clinker-lsp` process. Startup takes about a second, so test whole scenarios."""

import asyncio
import sys
from contextlib import asynccontextmanager

from lsprotocol import types as lsp
from lsprotocol.converters import get_converter
from pytest_lsp import make_test_lsp_client

from clinker_engine.base.source import SourceFile
from tests.support.cursor_fixture import CURSOR_MARKER, PIPELINE_FILE, write_files

CODE_ACTION_LITERAL_SUPPORT = {"codeActionLiteralSupport": {"codeActionKind": {"valueSet": []}}}
CLIENT_CAPABILITIES = {
    "textDocument": {
        "completion": {"completionItem": {"snippetSupport": True, "documentationFormat": ["markdown"]}},
        "hover": {"contentFormat": ["markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"relatedInformation": True, "tagSupport": {"valueSet": [1, 2]}},
        "rename": {"prepareSupport": True},
    },
    "window": {"workDoneProgress": True},
    "workspace": {"configuration": True, "workspaceFolders": True},
}
CODEC_AND_UNIT_SIZE_BY_ENCODING = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
SESSION_TIMEOUT_SECONDS = 60


@asynccontextmanager
async def start_editor(
    root,
    files=None,
    *,
    capabilities=None,
    initialization_options=None,
    settings=None,
    server_command=None,
    editor_process_id=None,
):
    """Write `files` into `root`, and start a server there. `capabilities` is JSON that overrides the default.

    The preview, which starts a second process, is off unless `settings` has a `preview`.
    """
    write_files(root, files or {})
    client = make_test_lsp_client()
    client.set_configuration({"preview": {"enabled": False}} | (settings or {}), section="clinker")
    await client.start_io(*(server_command or (sys.executable, "-m", "clinker_lsp", "--stdio")))
    try:
        async with asyncio.timeout(SESSION_TIMEOUT_SECONDS):
            result = await client.initialize_session(
                lsp.InitializeParams(
                    get_converter().structure(CLIENT_CAPABILITIES | (capabilities or {}), lsp.ClientCapabilities),
                    process_id=editor_process_id,
                    initialization_options=initialization_options,
                    workspace_folders=[lsp.WorkspaceFolder(root.as_uri(), root.name)],
                )
            )
            yield EditorSession(client, root, result.capabilities)
    finally:
        client._server.stdin.close()
        await client.stop()


class EditorSession:
    """File names are relative to `root`. `client` is the pytest-lsp client, for any other request."""

    def __init__(self, client, root, server_capabilities):
        self.client, self.root, self.server_capabilities = client, root, server_capabilities
        self.text_by_name, self.cursor_offset_by_name, self.version = {}, {}, 0

    def get_uri(self, name=PIPELINE_FILE):
        return (self.root / name).as_uri()

    def get_document_id(self, name=PIPELINE_FILE):
        return lsp.TextDocumentIdentifier(self.get_uri(name))

    def open(self, name=PIPELINE_FILE, text=None):
        """Open a file with its text on disk, or with this text, which may hold a cursor."""
        text = (self.root / name).read_bytes().decode() if text is None else text
        self.text_by_name[name], self.cursor_offset_by_name[name] = (
            text.replace(CURSOR_MARKER, ""),
            max(text.find(CURSOR_MARKER), 0),
        )
        item = lsp.TextDocumentItem(self.get_uri(name), "yaml", self.version, self.text_by_name[name])
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))

    def close(self, name=PIPELINE_FILE):
        self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.get_document_id(name)))

    def replace(self, old_text, new_text, name=PIPELINE_FILE):
        """Replace the first `old_text` with `new_text`, which may contain a cursor marker."""
        start = self.text_by_name[name].index(old_text)
        self.edit(start, start + len(old_text), new_text.replace(CURSOR_MARKER, ""), name)
        self.cursor_offset_by_name[name] = start + (new_text + CURSOR_MARKER).index(CURSOR_MARKER)

    def edit(self, start, end, text, name=PIPELINE_FILE):
        lsp_range = lsp.Range(self.get_position(start, name), self.get_position(end, name))
        self.text_by_name[name] = self.text_by_name[name][:start] + text + self.text_by_name[name][end:]
        self.version += 1
        self.client.text_document_did_change(
            lsp.DidChangeTextDocumentParams(
                lsp.VersionedTextDocumentIdentifier(self.version, self.get_uri(name)),
                [lsp.TextDocumentContentChangePartial(lsp_range, text)],
            )
        )

    def get_cursor_params(self, name=PIPELINE_FILE):
        """The cursor, as keyword arguments for a request's parameters."""
        return {
            "text_document": self.get_document_id(name),
            "position": self.get_position(self.cursor_offset_by_name[name], name),
        }

    def get_position(self, offset, name=PIPELINE_FILE):
        codec, unit_size = CODEC_AND_UNIT_SIZE_BY_ENCODING[self.server_capabilities.position_encoding]
        line, column = SourceFile(None, self.text_by_name[name]).get_position(offset)
        return lsp.Position(line, len(self.text_by_name[name][offset - column : offset].encode(codec)) // unit_size)

    def get_offset(self, position, name=PIPELINE_FILE):
        codec, unit_size = CODEC_AND_UNIT_SIZE_BY_ENCODING[self.server_capabilities.position_encoding]
        file = SourceFile(None, self._read_text(name))
        column = len(file.get_line(position.line).encode(codec)[: position.character * unit_size].decode(codec))
        return file.get_offset(position.line, column)

    def get_range_text(self, lsp_range, name=PIPELINE_FILE):
        return self._read_text(name)[self.get_offset(lsp_range.start, name) : self.get_offset(lsp_range.end, name)]

    async def wait_until_idle(self):
        """Wait until the server has sent all that follows from the messages so far."""
        for _ in range(2):
            await self.client.text_document_folding_range_async(lsp.FoldingRangeParams(self.get_document_id("none")))
        # A busy server may answer both first. A pull makes it publish, but would end pushing to a client that pulls.
        if not self.client.capabilities.text_document.diagnostic:
            await self.client.text_document_diagnostic_async(lsp.DocumentDiagnosticParams(self.get_document_id("none")))

    async def get_underlined_texts(self, name=PIPELINE_FILE, severity=lsp.DiagnosticSeverity.Error):
        """The text under each pushed diagnostic of a severity."""
        await self.wait_until_idle()
        diagnostics = self.client.diagnostics.get(self.get_uri(name), ())
        return [
            self.get_range_text(diagnostic.range, name) for diagnostic in diagnostics if diagnostic.severity == severity
        ]

    async def execute_command(self, command, name=PIPELINE_FILE, **arguments):
        params = lsp.ExecuteCommandParams(command, [{"uri": self.get_uri(name), **arguments}])
        return await self.client.workspace_execute_command_async(params)

    def _read_text(self, name):
        return self.text_by_name[name] if name in self.text_by_name else (self.root / name).read_bytes().decode()
