"""Completion. The response is built as plain JSON, because cattrs is too slow for long lists."""

from collections.abc import Container, Iterator
from functools import partial

from lsprotocol import types as lsp

from clinker_engine.base.source import SourceFile
from clinker_lsp.features.completion.complete import compute_completions
from clinker_lsp.features.completion.items import SuggestionGroup, SuggestionKind, expand_snippet
from clinker_lsp.features.completion.skeletons import complete_unrecognized_file
from clinker_lsp.features.markdown import strip_markdown
from clinker_lsp.protocol.server import ClinkerServer

TRIGGER_CHARACTERS = (".", "$", " ", "/", '"')
# `"` also closes a string and `/` also divides, so these triggers open only lists of certain kinds.
_ALLOWED_KINDS_BY_TRIGGER_CHARACTER: dict[str, Container[SuggestionKind]] = {
    '"': {SuggestionKind.VALUE},
    "/": {SuggestionKind.FILE, SuggestionKind.DIRECTORY},
}
_YAML_VALUE_PREFIXES = (": ", "  - ", "\n- ")
_LSP_KIND_BY_SUGGESTION_KIND = {kind: lsp.CompletionItemKind[kind.value].value for kind in SuggestionKind}
_RETRIGGER_COMPLETION_COMMAND = {"title": "List the directory", "command": "editor.action.triggerSuggest"}
"""VS Code's command, which the Neovim plugin implements too."""

JsonObject = dict[str, object]


def handle_completion(server: ClinkerServer, params: lsp.CompletionParams) -> JsonObject | None:
    project, analysis = server.project, server.get_analysis(params.text_document)
    file = analysis.file if analysis else project.open_files.get(server.documents.get_path(params.text_document.uri))
    if file is None:
        return None
    offset = server.documents.to_offset(file, params.position)
    trigger_character = params.context and params.context.trigger_character
    if trigger_character == " " and not file.text.endswith(_YAML_VALUE_PREFIXES, 0, offset):
        return None
    completions = (
        compute_completions(project, analysis, offset)
        if analysis
        else complete_unrecognized_file(project, file, offset)
    )
    if completions is None:
        return None
    groups, is_incomplete = completions
    allowed_kinds = _ALLOWED_KINDS_BY_TRIGGER_CHARACTER.get(trigger_character or "", SuggestionKind)
    groups = [group for group in groups if group.suggestions and group.suggestions[0].kind in allowed_kinds]
    uses_default_range = len(groups) == 1 and server.client_supports_option(
        "text_document.completion.completion_list.item_defaults", "editRange"
    )
    lsp_items = [
        lsp_item
        for group in groups
        for lsp_item in _convert_suggestions(server, file, group, uses_default_range=uses_default_range)
    ]
    for index, lsp_item in enumerate(lsp_items):
        lsp_item["sortText"] = f"{index:04}"
    result: JsonObject = {"isIncomplete": is_incomplete, "items": lsp_items}
    return (
        result | {"itemDefaults": {"editRange": _convert_range(server, file, groups[0])}}
        if uses_default_range
        else result
    )


def _convert_suggestions(
    server: ClinkerServer, file: SourceFile, group: SuggestionGroup, *, uses_default_range: bool
) -> Iterator[JsonObject]:
    edit_range = _convert_range(server, file, group)
    supports_snippets = server.get_client_capability("text_document.completion.completion_item.snippet_support")
    supports_markdown = server.client_supports_option(
        "text_document.completion.completion_item.documentation_format", "markdown"
    )
    # Editors indent a snippet's later lines like the cursor's line, and leave plain text as it is.
    line_index, column_index = file.get_position(group.start)
    line_prefix = file.get_line(line_index)[:column_index]
    newline_and_indent = file.newline + " " * len(line_prefix.lstrip(" ") if supports_snippets else line_prefix)
    for label, kind, detail, doc, snippet in group.suggestions:
        lsp_item: JsonObject = {"label": label, "kind": _LSP_KIND_BY_SUGGESTION_KIND[kind]}
        inserted_text = label
        if snippet:
            inserted_text = (snippet if supports_snippets else expand_snippet(snippet)).replace(
                "\n", newline_and_indent
            )
            if supports_snippets:
                lsp_item["insertTextFormat"] = lsp.InsertTextFormat.Snippet.value
            if "\n" in snippet:
                insert_mode = lsp.InsertTextMode.AdjustIndentation if supports_snippets else lsp.InsertTextMode.AsIs
                lsp_item["insertTextMode"] = insert_mode.value
        if not uses_default_range:
            lsp_item["textEdit"] = {"range": edit_range, "newText": inserted_text}
        elif snippet:
            lsp_item["textEditText"] = inserted_text
        if kind is SuggestionKind.DIRECTORY and server.has_editor_plugin:
            lsp_item["command"] = _RETRIGGER_COMPLETION_COMMAND
        if detail:
            lsp_item["detail"] = detail
        if doc:
            lsp_item["documentation"] = {"kind": "markdown", "value": doc} if supports_markdown else strip_markdown(doc)
        yield lsp_item


def _convert_range(server: ClinkerServer, file: SourceFile, group: SuggestionGroup) -> JsonObject:
    positions = (server.documents.to_line_and_column(file, offset) for offset in (group.start, group.end))
    return {
        name: {"line": line, "character": column}
        for name, (line, column) in zip(("start", "end"), positions, strict=True)
    }


def register(server: ClinkerServer) -> None:
    server.add_feature(
        lsp.TEXT_DOCUMENT_COMPLETION,
        partial(handle_completion, server),
        lsp.CompletionOptions(trigger_characters=TRIGGER_CHARACTERS),
    )
