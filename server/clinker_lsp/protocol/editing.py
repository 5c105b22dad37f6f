"""The requests that change text: rename, code actions and formatting."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from clinker_engine.analysis.formatting import compute_format_edits
from clinker_engine.base.span import Span
from clinker_lsp.features.actions.action import ActionKind, CodeActionProposal, EditorCommand
from clinker_lsp.features.actions.registry import get_code_actions
from clinker_lsp.features.edits.change import RefactoringError, WorkspaceChange
from clinker_lsp.features.lenses import iter_lenses_for_code_actions
from clinker_lsp.features.rename import prepare_rename, rename_symbol_at
from clinker_lsp.protocol.diagnostics import convert_diagnostic
from clinker_lsp.protocol.server import ClinkerServer

_WorkspaceOperation = lsp.TextDocumentEdit | lsp.CreateFile | lsp.RenameFile | lsp.DeleteFile
_FILE_START_RANGE = lsp.Range(lsp.Position(0, 0), lsp.Position(0, 0))


def handle_prepare_rename(server: ClinkerServer, params: lsp.PrepareRenameParams) -> lsp.Range | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    with convert_refactoring_errors(server):
        span = cursor and prepare_rename(server.project, *cursor)
    return span and server.documents.to_range(span)


def handle_rename(server: ClinkerServer, params: lsp.RenameParams) -> lsp.WorkspaceEdit | None:
    cursor = server.resolve_cursor(params.text_document, params.position)
    with convert_refactoring_errors(server):
        if (change := cursor and rename_symbol_at(server.project, *cursor, params.new_name)) is None:
            return None
        if change.moved_files and not _supports_operation(server, lsp.ResourceOperationKind.Rename):
            raise RefactoringError("This rename moves a file, which the editor does not support.")
    if change.notice:
        server.window_show_message(lsp.ShowMessageParams(lsp.MessageType.Warning, server.project.redact(change.notice)))
    return build_workspace_edit(server, change)


def handle_code_action(
    server: ClinkerServer, params: lsp.CodeActionParams
) -> list[lsp.CodeAction | lsp.Command] | None:
    analysis, uri = server.get_analysis(params.text_document), params.text_document.uri
    if analysis is None or not server.get_client_capability("text_document.code_action.code_action_literal_support"):
        return None
    span = server.documents.to_span(analysis.file, params.range)
    resolves_lazily = server.client_supports_option("text_document.code_action.resolve_support.properties", "edit")
    actions: list[lsp.CodeAction | lsp.Command] = []
    for action_index, action in enumerate(get_code_actions(server.project, analysis, span)):
        # An action that names a secret would also write it into the file.
        if (
            _is_requested_and_supported(server, action, params.context.only)
            and server.project.redact(action.title) == action.title
        ):
            if action.command and _can_run_command(server, action.command):
                actions.append(_convert_command_action(server, action, action.command, uri))
            elif not (action.command and action.command.requires_plugin):
                with suppress(RefactoringError):
                    edit = None if resolves_lazily else build_workspace_edit(server, action.build_change())
                    actions.append(_convert_action(server, action, edit, [uri, span.start, span.end, action_index]))
    if not params.context.only and not server.get_client_capability("text_document.code_lens"):
        actions += (
            lsp.Command(
                title, lens.command, arguments=[{"uri": server.documents.get_uri(lens.target_path), **lens.arguments}]
            )
            for lens in iter_lenses_for_code_actions(server.project, analysis, span.start)
            if (title := server.project.redact(lens.title))
        )
    return actions


def handle_code_action_resolve(server: ClinkerServer, action: lsp.CodeAction) -> lsp.CodeAction:
    """Recompute the action, since the text may have changed after it was offered."""
    if action.edit is None and action.data:
        uri, start, end, action_index = action.data
        analysis = server.get_analysis(lsp.TextDocumentIdentifier(uri))
        actions = (
            get_code_actions(server.project, analysis, Span.from_offsets(analysis.file, start, end)) if analysis else []
        )
        with convert_refactoring_errors(server):
            if action_index >= len(actions) or server.project.redact(actions[action_index].title) != action.title:
                raise RefactoringError("The text has changed since this action was offered.")
            action.edit = build_workspace_edit(server, actions[action_index].build_change())
    return action


def _is_requested_and_supported(
    server: ClinkerServer, action: CodeActionProposal, requested_kinds: Sequence[lsp.CodeActionKind | str] | None
) -> bool:
    is_requested_kind = not requested_kinds or any(
        f"{action.kind.value}.".startswith(f"{getattr(kind, 'value', kind)}.") for kind in requested_kinds
    )
    return is_requested_kind and (
        not action.creates_files or _supports_operation(server, lsp.ResourceOperationKind.Create)
    )


def _can_run_command(server: ClinkerServer, command: EditorCommand) -> bool:
    capabilities = ("workspace.apply_edit", "window.show_document.support")
    return server.has_editor_plugin or (
        not command.requires_plugin and all(map(server.get_client_capability, capabilities))
    )


def _convert_command_action(
    server: ClinkerServer, action: CodeActionProposal, command: EditorCommand, uri: str
) -> lsp.CodeAction:
    code_action = _convert_action(server, action, None, None)
    code_action.command = lsp.Command(action.title, command.name, arguments=[{"uri": uri, **command.arguments}])
    return code_action


def _convert_action(
    server: ClinkerServer,
    action: CodeActionProposal,
    edit: lsp.WorkspaceEdit | None,
    resolve_data: list[str | int] | None,
) -> lsp.CodeAction:
    return lsp.CodeAction(
        server.project.redact(action.title),
        lsp.CodeActionKind(action.kind.value),
        [convert_diagnostic(server, action.diagnostic)] if action.diagnostic else None,
        action.is_preferred or None,
        edit=edit,
        data=None if edit else resolve_data,
    )


def handle_formatting(server: ClinkerServer, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    analysis = server.get_analysis(params.text_document)
    if analysis is None:
        return None
    return [server.documents.to_text_edit(edit) for edit in compute_format_edits(analysis)]


def handle_range_formatting(
    server: ClinkerServer, params: lsp.DocumentRangeFormattingParams
) -> list[lsp.TextEdit] | None:
    analysis, documents = server.get_analysis(params.text_document), server.documents
    if analysis is None:
        return None
    return [
        documents.to_text_edit(edit)
        for edit in compute_format_edits(analysis, documents.to_span(analysis.file, params.range))
    ]


async def apply_change(server: ClinkerServer, change: WorkspaceChange, undo_label: str) -> None:
    response = await server.workspace_apply_edit_async(
        lsp.ApplyWorkspaceEditParams(build_workspace_edit(server, change), undo_label)
    )
    if not response.applied:
        raise JsonRpcException("The editor did not apply the change.", lsp.LSPErrorCodes.RequestFailed)


def build_workspace_edit(server: ClinkerServer, change: WorkspaceChange) -> lsp.WorkspaceEdit:
    documents = server.documents
    edits_by_path: dict[Path, list[lsp.TextEdit]] = {
        path: [lsp.TextEdit(_FILE_START_RANGE, text)] for path, text in change.created_files.items()
    }
    for edit in sorted(change.edits, key=lambda edit: (edit.span.start, edit.span.end)):
        edits_by_path.setdefault(edit.span.path, []).append(documents.to_text_edit(edit))
    # Neovim supports resource operations without declaring the `documentChanges` capability that they need.
    if not (
        change.created_files
        or change.moved_files
        or server.get_client_capability("workspace.workspace_edit.document_changes")
    ):
        return lsp.WorkspaceEdit({documents.get_uri(path): file_edits for path, file_edits in edits_by_path.items()})
    operations: list[_WorkspaceOperation] = [lsp.CreateFile(documents.get_uri(path)) for path in change.created_files]
    for path, file_edits in edits_by_path.items():
        document = lsp.OptionalVersionedTextDocumentIdentifier(documents.get_uri(path), documents.get_version(path))
        operations.append(lsp.TextDocumentEdit(document, file_edits))
    operations += (
        lsp.RenameFile(documents.get_uri(old_path), documents.get_uri(new_path))
        for old_path, new_path in change.moved_files.items()
    )
    return lsp.WorkspaceEdit(document_changes=operations)


def _supports_operation(server: ClinkerServer, operation: lsp.ResourceOperationKind) -> bool:
    return server.client_supports_option("workspace.workspace_edit.resource_operations", operation)


@contextmanager
def convert_refactoring_errors(server: ClinkerServer) -> Iterator[None]:
    try:
        yield
    except RefactoringError as error:
        raise JsonRpcException(server.project.redact(str(error)), lsp.LSPErrorCodes.RequestFailed) from None


def register(server: ClinkerServer) -> None:
    server.add_feature(lsp.TEXT_DOCUMENT_PREPARE_RENAME, partial(handle_prepare_rename, server))
    server.add_feature(
        lsp.TEXT_DOCUMENT_RENAME, partial(handle_rename, server), lsp.RenameOptions(prepare_provider=True)
    )
    server.add_feature(
        lsp.TEXT_DOCUMENT_CODE_ACTION,
        partial(handle_code_action, server),
        lsp.CodeActionOptions([lsp.CodeActionKind(kind.value) for kind in ActionKind], resolve_provider=True),
    )
    server.add_feature(lsp.CODE_ACTION_RESOLVE, partial(handle_code_action_resolve, server))
    server.add_feature(lsp.TEXT_DOCUMENT_FORMATTING, partial(handle_formatting, server))
    server.add_feature(lsp.TEXT_DOCUMENT_RANGE_FORMATTING, partial(handle_range_formatting, server))
