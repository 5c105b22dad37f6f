"""Document synchronization: applies the client's edits and file events to the project."""

from functools import partial

from lsprotocol import types as lsp

from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.state.channel_store import restore_channel_selection


def handle_did_open(server: ClinkerServer, params: lsp.DidOpenTextDocumentParams) -> None:
    document = params.text_document
    path = server.documents.get_path(document.uri)
    server.documents.open_documents[path] = lsp.VersionedTextDocumentIdentifier(document.version, document.uri)
    restore_channel_selection(server.project, path)
    server.project.open_file(path, document.text)
    server.notify_changed(path)


def handle_did_change(server: ClinkerServer, params: lsp.DidChangeTextDocumentParams) -> None:
    path = server.documents.get_path(params.text_document.uri)
    if (file := server.project.open_files.get(path)) is None:
        return
    server.documents.open_documents[path].version = params.text_document.version
    for change in params.content_changes:
        if isinstance(change, lsp.TextDocumentContentChangePartial):
            span = server.documents.to_span(file, change.range)
            server.project.edit_file(path, span.start, span.end, change.text)
        else:
            server.project.edit_file(path, 0, len(file.text), change.text)
    server.notify_changed(path)


def handle_did_save(server: ClinkerServer, params: lsp.DidSaveTextDocumentParams) -> None:
    """Rescan the disk on save if the client does not watch files."""
    if not server.get_client_capability("workspace.did_change_watched_files.dynamic_registration"):
        server.project.index.invalidate_listing()
    server.notify_changed()


def handle_did_close(server: ClinkerServer, params: lsp.DidCloseTextDocumentParams) -> None:
    path = server.documents.get_path(params.text_document.uri)
    if server.documents.open_documents.pop(path, None):
        server.project.close_file(path)
        server.notify_changed(path)


def handle_watched_files_change(server: ClinkerServer, params: lsp.DidChangeWatchedFilesParams) -> None:
    paths = [server.documents.get_path(change.uri) for change in params.changes]
    if any(change.type != lsp.FileChangeType.Changed or change.uri.endswith(".gitignore") for change in params.changes):
        server.project.index.invalidate_listing()
    else:
        for path in paths:
            server.project.index.refresh_file(path)
    server.project.clear_run_failures_for_data_files(paths)
    server.notify_changed(*(path for path in paths if path not in server.documents.open_documents))


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.TEXT_DOCUMENT_DID_OPEN, partial(handle_did_open, server))
    server.add_feature(lsp.TEXT_DOCUMENT_DID_CHANGE, partial(handle_did_change, server))
    server.add_feature(lsp.TEXT_DOCUMENT_DID_SAVE, partial(handle_did_save, server))
    server.add_feature(lsp.TEXT_DOCUMENT_DID_CLOSE, partial(handle_did_close, server))
    server.add_feature(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES, partial(handle_watched_files_change, server))
