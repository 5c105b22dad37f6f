"""Completion from the data: a column's sample values after `== "`, and a file's field names in a `schema`.

Both use the latest preview summary even if it is stale, since the text is always invalid while they are typed.
"""

from collections.abc import Iterator

from clinker_engine.base.yaml.edits import format_yaml_value
from clinker_engine.base.yaml.tree import is_safe_plain_scalar, to_double_quoted
from clinker_engine.cxl.syntax.tokens import CHARACTER_BY_ESCAPE, scan_tokens
from clinker_engine.pipeline.endpoints.inferred_column_names import escape_substitutions
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.shapes import CodeShape
from clinker_lsp.features.completion.items import (
    CompletionRequest,
    Suggestion,
    SuggestionGroup,
    SuggestionKind,
    escape_snippet_text,
)
from clinker_lsp.features.markdown import format_code_span
from clinker_lsp.features.preview.annotations import get_possibly_stale_summary
from clinker_lsp.features.preview.inferred_schema import build_missing_schema_entries
from clinker_lsp.features.yaml_sites import EditingSite

_ENTRY_NAME_KEY_PATHS = ((None, "name"), (None, "source_name"))


def complete_column_values(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    if not isinstance(editing_site.site.shape, CodeShape) or request.checked_node is None:
        return
    line_before_cursor = editing_site.scalar_prefix.rpartition("\n")[2]
    tokens = scan_tokens(line_before_cursor) if "==" in line_before_cursor or "!=" in line_before_cursor else []
    if len(tokens) < 3 or tokens[-1].type != "UNCLOSED_STRING" or tokens[-2].text not in ("==", "!="):
        return
    *preceding_tokens, string_token = tokens
    quote, prefix = string_token.text[0], string_token.text[1:]
    qualifier = (
        preceding_tokens[-4].text if preceding_tokens[-2].type == "MEMBER" and len(preceding_tokens) > 3 else None
    )
    closing_quote = "" if quote in editing_site.scalar_suffix.partition("\n")[0] else quote
    suggestions = [
        Suggestion(
            value, SuggestionKind.VALUE, f"{row_count:,} in the preview", snippet=escape_snippet_text(escaped_text)
        )
        for value, row_count in get_frequent_value_counts(request, qualifier, preceding_tokens[-2].text)
        if (escaped_text := escape_for_yaml(editing_site, _escape_for_cxl(value, quote) + closing_quote))
    ]
    if request.analysis.file.text.endswith(prefix, 0, request.offset):
        yield SuggestionGroup(request.offset - len(prefix), request.offset, suggestions)


def complete_schema_fields(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    """Completes a name after `name:` or `source_name:`, and a whole schema entry where one may begin."""
    checked_node, site = request.checked_node, editing_site.site
    if (
        checked_node is None
        or not isinstance(checked_node.node, SourceNode)
        or site.is_on_key
        or "schema" not in site.key_path
    ):
        return
    key_path = site.key_path[site.key_path.index("schema") + 1 :]
    file_summary = get_possibly_stale_summary(request.project, request.analysis)["files_by_source"].get(
        checked_node.node.name
    )
    is_at_name = key_path in _ENTRY_NAME_KEY_PATHS
    leading_text = request.line_prefix.removesuffix(editing_site.scalar_prefix)
    is_at_entry = key_path == (None,) or (not key_path and not leading_text.strip())
    if (
        not file_summary
        or not (is_at_name or is_at_entry)
        or not request.line_prefix.endswith(editing_site.scalar_prefix)
    ):
        return
    suggestions = []
    for field_name, schema_entry in build_missing_schema_entries(
        file_summary, site.entries_from_root[-1 - len(key_path)].node
    ).items():
        if is_at_name:
            inserted_text = escape_for_yaml(editing_site, field_name) or to_double_quoted(
                escape_substitutions(field_name)
            )
        else:
            inserted_text = "- " * (editing_site.needs_dash or not key_path) + format_yaml_value(
                schema_entry, request.analysis.file
            )
        first_value = file_summary["first_value_by_field"].get(field_name)
        first_value_markdown = f"First value: {format_code_span(first_value)}" if first_value else ""
        suggestions.append(
            Suggestion(
                field_name,
                SuggestionKind.COLUMN,
                f"in {file_summary['name']}",
                first_value_markdown,
                escape_snippet_text(inserted_text),
            )
        )
    yield SuggestionGroup(request.offset - len(editing_site.scalar_prefix), request.offset, suggestions)


def get_frequent_value_counts(
    request: CompletionRequest, qualifier: str | None, column_name: str
) -> list[tuple[str, int]]:
    assert request.checked_node
    node, edges = request.checked_node.node, request.checked_node.inputs
    if qualifier is not None:
        qualifiers = node.input if isinstance(node, CombineNode) else ()
        edges = tuple(
            edge for input_qualifier, edge in zip(qualifiers, edges, strict=False) if input_qualifier == qualifier
        )
    column = next(filter(None, (edge.schema.get(column_name) for edge in edges)), None)
    frequent_values = get_possibly_stale_summary(request.project, request.analysis)["frequent_values"]
    return frequent_values.get(column.symbol.owner, {}).get(column_name, []) if column else []


def _escape_for_cxl(value: str, quote: str) -> str:
    escape_by_code_point = {
        ord(character): f"\\{letter}"
        for letter, character in CHARACTER_BY_ESCAPE.items()
        if letter not in "\"'" or letter == quote
    }
    return value.translate(escape_by_code_point)


def escape_for_yaml(editing_site: EditingSite, text: str) -> str | None:
    """Escapes `text` for the style of the current scalar. None if a plain scalar cannot contain it."""
    scalar, text = editing_site.site.scalar, escape_substitutions(text)
    if not scalar.style:
        leading_text = editing_site.scalar_prefix if isinstance(editing_site.site.shape, CodeShape) else ""
        return text if is_safe_plain_scalar(leading_text + text, in_flow=scalar.in_flow) else None
    return {'"': to_double_quoted(text)[1:-1], "'": text.replace("'", "''")}.get(scalar.style, text)
