"""The commands that list, compare, select, create and convert channels."""

from functools import partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from clinker_lsp.features.actions.channels import (
    NEW_CHANNEL_COMMENT_PREFIX,
    ChannelChange,
    build_catalog_conversion_change,
    build_channel_creation_change,
    build_new_channel_comment_change,
)
from clinker_lsp.features.channel_values import collect_channel_values, format_channel_values
from clinker_lsp.features.channels import format_channel_label, list_selectable_channels
from clinker_lsp.protocol.commands import show_message_unless_plugin, show_result_unless_plugin
from clinker_lsp.protocol.editing import apply_change, convert_refactoring_errors
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.state.channel_store import save_channel_selection

NO_CHANNEL_LABEL = "No channel"


async def handle_list_channels(server: ClinkerServer, invocation: CommandInvocation) -> object:
    return [channel._asdict() for channel in list_selectable_channels(server.project, invocation.path)]


async def handle_select_channel(server: ClinkerServer, invocation: CommandInvocation) -> object:
    """Prompts the user if the arguments have no `channel`."""
    channel = invocation.channel if "channel" in invocation.arguments else await _prompt_for_channel(server, invocation)
    _store_channel_selection(server, invocation.path, channel)
    show_message_unless_plugin(
        server,
        f"{invocation.path.name} uses {f'the channel {format_channel_label(channel)}' if channel else 'no channel'}.",
    )
    return {"channel": channel}


def _store_channel_selection(server: ClinkerServer, pipeline_path: Path, channel: str | None) -> None:
    if channel is None:
        server.project.channel_by_pipeline.pop(pipeline_path, None)
    else:
        server.project.channel_by_pipeline[pipeline_path] = channel
    try:
        save_channel_selection(pipeline_path, channel)
    except OSError as error:
        message = f"The channel selection could not be saved, so it lasts only until the server restarts: {error}"
        server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Warning, message))
    server.project.runtime_diagnostics.pop(pipeline_path, None)
    server.notify_changed()
    server.request_client_refresh()


async def _prompt_for_channel(server: ClinkerServer, invocation: CommandInvocation) -> str | None:
    channel_by_label = {label: channel for channel, label in list_selectable_channels(server.project, invocation.path)}
    if not channel_by_label:
        return None
    actions = [lsp.MessageActionItem(label) for label in (*channel_by_label, NO_CHANNEL_LABEL)]
    request = lsp.ShowMessageRequestParams(
        lsp.MessageType.Info, f"Choose a channel for {invocation.path.name}", actions
    )
    response = await server.window_show_message_request_async(request)
    return channel_by_label.get(response.title) if response else invocation.channel


async def handle_create_channel(server: ClinkerServer, invocation: CommandInvocation) -> object:
    """With no `name`, inserts the comment in which the user types one, and returns None."""
    if (name := invocation.get_string_argument("name")) is None:
        await apply_change(server, build_new_channel_comment_change(invocation.analysis.file), "Name a channel")
        show_message_unless_plugin(
            server, "Type the channel's name at the end of line 1, and choose the code action there."
        )
        if server.get_client_capability("window.show_document.support"):
            cursor = lsp.Position(0, len(NEW_CHANNEL_COMMENT_PREFIX))
            uri, selection = server.documents.get_uri(invocation.path), lsp.Range(cursor, cursor)
            server.window_show_document(lsp.ShowDocumentParams(uri, take_focus=True, selection=selection))
        return None
    with convert_refactoring_errors(server):
        channel_change = build_channel_creation_change(server.project, invocation.analysis, name)
    return await _apply_channel_change(server, channel_change, "Create a channel")


async def handle_convert_channel(server: ClinkerServer, invocation: CommandInvocation) -> object:
    """A pipeline that has a converted file selected gets the channel's id, which is all that upstream accepts."""
    with convert_refactoring_errors(server):
        channel_change = build_catalog_conversion_change(server.project, invocation.analysis)
    result = await _apply_channel_change(server, channel_change, "Convert a channel")
    edited_paths = {str(edit.span.path) for edit in channel_change.workspace_change.edits}
    for pipeline_path in [
        path for path, channel in server.project.channel_by_pipeline.items() if channel in edited_paths
    ]:
        _store_channel_selection(server, pipeline_path, channel_change.channel_id)
    return result


async def _apply_channel_change(server: ClinkerServer, channel_change: ChannelChange, undo_label: str) -> object:
    change, get_uri = channel_change.workspace_change, server.documents.get_uri
    await apply_change(server, change, undo_label)
    overlay_uri = get_uri(channel_change.overlay_path)
    if not server.has_editor_plugin and server.get_client_capability("window.show_document.support"):
        server.window_show_document(lsp.ShowDocumentParams(overlay_uri, take_focus=True))
    changed_paths = dict.fromkeys((*change.created_files, *(edit.span.path for edit in change.edits)))
    changed_uris = [get_uri(change.moved_files.get(path, path)) for path in changed_paths]
    return {"channel": channel_change.channel_id, "uri": overlay_uri, "changedUris": changed_uris}


async def handle_channel_values(server: ClinkerServer, invocation: CommandInvocation) -> object:
    """`invocation.path` is a pipeline, or a channel file of one."""
    graph = invocation.analysis.graph
    if graph is None or (table := collect_channel_values(server.project, graph.scope.file)) is None:
        raise JsonRpcException(
            f"{invocation.path.name} is not a pipeline, so it has no channels.", lsp.LSPErrorCodes.RequestFailed
        )
    text = format_channel_values(table)
    show_result_unless_plugin(server, f"{invocation.path.stem}.channels.txt", text)
    serialized_channels = [
        {"label": channel.label, "values": channel.value_text_by_name, "error": channel.error_message}
        for channel in table.channels
    ]
    return {"defaults": table.default_text_by_name, "channels": serialized_channels, "text": text}


def register(server: ClinkerServer) -> None:
    server.add_command("clinker.channels", partial(handle_list_channels, server))
    server.add_command("clinker.channelValues", partial(handle_channel_values, server))
    server.add_command("clinker.selectChannel", partial(handle_select_channel, server))
    server.add_command("clinker.createChannel", partial(handle_create_channel, server))
    server.add_command("clinker.convertChannel", partial(handle_convert_channel, server))
