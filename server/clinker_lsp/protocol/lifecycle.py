"""Start-up, settings, workspace folders, and the background work that follows a change."""

import asyncio
import os
import sys
from functools import partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from clinker_lsp.protocol.diagnostics import requires_push_diagnostics
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.state.settings import ServerSettings, get_nested_value

SETTINGS_SECTION = "clinker"
PROCESS_POLL_INTERVAL_SECONDS = 1
WATCHED_FILES_GLOB = "**/*.{yaml,yml,cxl,toml,csv,tsv,json,ndjson,jsonl,xml,txt,dat,gitignore}"


def handle_initialize(server: ClinkerServer, params: lsp.InitializeParams) -> None:
    options = params.initialization_options
    _update_workspace_folders(server)
    encoding = server.workspace.position_encoding or lsp.PositionEncodingKind.Utf16
    server.documents.configure(encoding, next(iter(server.project.editor_workspace_directories), Path.cwd()))
    if requires_push_diagnostics(server):
        server.protocol.fm.feature_options[lsp.TEXT_DOCUMENT_DIAGNOSTIC] = None  # Leaves it out of the capabilities.
    server.has_editor_plugin = get_nested_value(options, "showsResults") is True
    server.project.configure(
        ServerSettings.from_initialization_options(get_nested_value(options, SETTINGS_SECTION) or options)
    )
    # In a container the editor's process id means nothing, and on Windows the probe would kill it.
    if params.process_id and sys.platform != "win32" and _is_process_alive(params.process_id):
        _watch_editor_process(server, params.process_id)


def handle_exit(server: ClinkerServer, params: None) -> None:
    server.protocol.exit_event.set()


def _watch_editor_process(server: ClinkerServer, process_id: int) -> None:
    """Exit when the editor's process does. Standard input stays open if another child of the editor holds the pipe."""
    if _is_process_alive(process_id):
        asyncio.get_running_loop().call_later(
            PROCESS_POLL_INTERVAL_SECONDS, partial(_watch_editor_process, server), process_id
        )
    else:
        server.protocol.exit_event.set()


def _is_process_alive(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except OSError:
        return False
    return True


async def handle_initialized(server: ClinkerServer, params: lsp.InitializedParams) -> None:
    registration_by_capability = {
        "did_change_watched_files": lsp.Registration(
            "files",
            lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES,
            lsp.DidChangeWatchedFilesRegistrationOptions([lsp.FileSystemWatcher(WATCHED_FILES_GLOB)]),
        ),
        "did_change_configuration": lsp.Registration(
            "settings",
            lsp.WORKSPACE_DID_CHANGE_CONFIGURATION,
            lsp.DidChangeConfigurationRegistrationOptions(SETTINGS_SECTION),
        ),
    }
    supported_registrations = [
        registration
        for capability_name, registration in registration_by_capability.items()
        if server.get_client_capability(f"workspace.{capability_name}.dynamic_registration")
    ]
    if supported_registrations:
        server.client_register_capability(lsp.RegistrationParams(supported_registrations))
    server.notify_changed()
    _apply_settings(server, await _pull_settings(server))


def handle_configuration_change(server: ClinkerServer, params: lsp.DidChangeConfigurationParams) -> None:
    if (pushed_settings := get_nested_value(params.settings, SETTINGS_SECTION)) is not None:
        _apply_settings(server, pushed_settings)
    else:
        asyncio.ensure_future(_pull_settings(server)).add_done_callback(
            lambda task: _apply_settings(server, task.result())
        )


def handle_workspace_folders_change(server: ClinkerServer, params: lsp.DidChangeWorkspaceFoldersParams) -> None:
    _update_workspace_folders(server, {workspace_folder.uri for workspace_folder in params.event.removed})
    server.notify_changed()


def _update_workspace_folders(server: ClinkerServer, removed_uris: set[str] | None = None) -> None:
    uris = list(server.workspace.folders)
    if not uris and removed_uris is None and server.workspace.root_uri:
        uris = [server.workspace.root_uri]
    server.project.set_editor_workspace_directories([server.documents.get_path(uri) for uri in uris])


async def _pull_settings(server: ClinkerServer) -> object:
    if not server.get_client_capability("workspace.configuration"):
        return None
    try:
        response = await server.workspace_configuration_async(
            lsp.ConfigurationParams([lsp.ConfigurationItem(section=SETTINGS_SECTION)])
        )
    except JsonRpcException:
        return None
    return response[0] if response else None


def _apply_settings(server: ClinkerServer, settings_json: object) -> None:
    if settings_json is not None and server.project.configure(server.project.settings.merge_values(settings_json)):
        server.notify_changed()
        server.request_client_refresh()


def request_refresh_for_dependents(server: ClinkerServer, changed_paths: set[Path]) -> None:
    if server.project.has_open_dependents(changed_paths):
        server.request_client_refresh()


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.INITIALIZE, partial(handle_initialize, server))
    server.add_feature(lsp.EXIT, partial(handle_exit, server))
    server.add_feature(lsp.INITIALIZED, partial(handle_initialized, server))
    server.add_feature(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION, partial(handle_configuration_change, server))
    server.add_feature(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, partial(handle_workspace_folders_change, server))
