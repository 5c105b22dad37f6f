"""Command dispatch, progress reporting, and the display of results in clients without a Clinker plugin."""

import asyncio
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import cache, partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams

from clinker_engine.base.cancellation import OperationCancelled, cancel_when
from clinker_lsp.features.channels import resolve_channel
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.protocol.transport import MAX_EDIT_DELAY_SECONDS
from clinker_lsp.state.channel_store import restore_channel_selection

# Their handlers change no state and never suspend, and their cost grows with the file or the workspace.
_INTERRUPTIBLE_COMMANDS = ("clinker.channels", "clinker.graph", "clinker.tests")


async def execute_command(server: ClinkerServer, params: lsp.ExecuteCommandParams) -> object:
    """An interruptible command that delays an edit is repeated after it."""
    while params.command in _INTERRUPTIBLE_COMMANDS:
        with suppress(OperationCancelled), cancel_when(server.protocol.is_edit_overdue):
            return await _call_handler(server, params)
        await asyncio.sleep(MAX_EDIT_DELAY_SECONDS)
    return await _call_handler(server, params)


async def _call_handler(server: ClinkerServer, params: lsp.ExecuteCommandParams) -> object:
    if (handler := server.command_handlers.get(params.command)) is None:
        raise JsonRpcInvalidParams(f"There is no command `{params.command}`.")
    arguments = params.arguments[0] if params.arguments else None
    has_uri = isinstance(arguments, dict) and arguments.get("uri") is not None
    if not has_uri and (workspace_handler := server.command_handlers_without_uri.get(params.command)):
        return await workspace_handler()
    if not isinstance(arguments, dict) or not isinstance(uri := arguments.get("uri"), str):
        raise JsonRpcInvalidParams(f"`{params.command}` takes one object with the `uri` of a file.")
    path = server.documents.get_path(uri)
    if path not in server.project.open_files:
        restore_channel_selection(server.project, path)
    channel = arguments.get("channel", server.project.channel_by_pipeline.get(path))
    if not isinstance(channel, str | None):
        raise JsonRpcInvalidParams("`channel` must be a path, a URI, a catalog id or null.")
    if channel and channel.startswith("file:"):
        channel = str(server.documents.get_path(channel))
    channel = resolve_channel(server.project, path, channel) if channel else None
    return await handler(CommandInvocation(server.project, path, channel, arguments, params.work_done_token))


def show_message_unless_plugin(
    server: ClinkerServer, message: str, level: lsp.MessageType = lsp.MessageType.Info
) -> None:
    if not server.has_editor_plugin:
        server.window_show_message(lsp.ShowMessageParams(level, server.project.redact(message)))


def show_result_unless_plugin(server: ClinkerServer, file_name: str, text: str) -> None:
    """Show a long result in the temporary file `file_name`, or as a message if the client cannot open one."""
    if server.has_editor_plugin or not server.get_client_capability("window.show_document.support"):
        show_message_unless_plugin(server, text)
    else:
        path = Path(_get_temporary_directory().name, file_name)
        path.write_text(server.project.redact(text), "utf-8", "replace")
        server.window_show_document(lsp.ShowDocumentParams(path.as_uri(), take_focus=True))


@cache
def _get_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="clinker-")


@asynccontextmanager
async def show_progress(
    server: ClinkerServer, title: str, token: lsp.ProgressToken | None, on_cancel: Callable[[], object]
) -> AsyncIterator[Callable[[str, int | None], None]]:
    """Show a progress bar if the client supports it. Yields a function that takes a message and a percentage."""
    progress_api = server.work_done_progress
    if token is None and server.get_client_capability("window.work_done_progress"):
        with suppress(JsonRpcException, TimeoutError):
            await asyncio.wait_for(progress_api.create_async(new_token := str(uuid.uuid4())), timeout=2)
            token = new_token
    if token is None:
        yield lambda message, percentage: None
        return
    progress_api.begin(token, lsp.WorkDoneProgressBegin(title, cancellable=True, percentage=0))
    progress_api.tokens[token].add_done_callback(lambda _: on_cancel())
    try:
        yield lambda message, percentage: progress_api.report(
            token, lsp.WorkDoneProgressReport(message=message, percentage=percentage)
        )
    finally:
        progress_api.end(token, lsp.WorkDoneProgressEnd())


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.WORKSPACE_EXECUTE_COMMAND, partial(execute_command, server))
