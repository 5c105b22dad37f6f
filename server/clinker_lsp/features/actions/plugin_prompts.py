"""Actions that ask an editor plugin for something that a file needs: a variable's value, or the engine."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, EditorCommand
from clinker_lsp.features.edits.change import WorkspaceChange
from clinker_lsp.features.preconditions import get_unset_variable_name, is_engine_installed


def offer_environment_variable_prompt(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    if variable_name := get_unset_variable_name(diagnostic):
        command = EditorCommand("clinker.setVariables", {"names": [variable_name]}, requires_plugin=True)
        yield CodeActionProposal(f"Set a value for `{variable_name}`", ActionKind.FIX, WorkspaceChange, command=command)


def offer_engine_installation(context: ActionContext) -> Iterator[CodeActionProposal]:
    """Offered instead of the actions that read a source's file, which need the engine."""
    if context.checked_node and isinstance(context.checked_node.node, SourceNode) and not is_engine_installed():
        command = EditorCommand("clinker.installEngine", requires_plugin=True)
        title = "Install the engine, to write the schema from the file"
        yield CodeActionProposal(title, ActionKind.REWRITE, WorkspaceChange, command=command)
