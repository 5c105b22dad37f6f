"""Completion in a test file: the target's nodes, columns, variables and settings."""

import re
from collections.abc import Iterator

from clinker_engine.analysis.test_files.model import CheckedTest
from clinker_engine.base.yaml.tree import YamlMapping, quote_unless_safe
from clinker_engine.shapes import ReferenceKind
from clinker_lsp.features.completion.items import (
    CompletionRequest,
    Suggestion,
    SuggestionGroup,
    SuggestionKind,
    create_column_suggestion,
    escape_snippet_text,
)
from clinker_lsp.features.test_files import find_site_schema, find_test_at
from clinker_lsp.features.yaml_sites import EditingSite

_KEY_SUFFIX_PATTERN = re.compile(r"""(?P<word>[\w.-]*)(?P<colon>["']?[ \t]*:)?""")


def complete_names_in_test_target(test: CheckedTest, reference_kind: ReferenceKind) -> list[Suggestion]:
    graph = test.target_analysis and test.target_analysis.graph
    if reference_kind is ReferenceKind.NODE:
        checked_by_name = graph.checked_node_by_name if graph else {}
        return [
            Suggestion(name, SuggestionKind.NODE, str(checked_by_name[name].node.type))
            if name in checked_by_name
            else Suggestion(name, SuggestionKind.PORT)
            for name in test.schema_by_port_name
        ]
    is_setting = reference_kind is ReferenceKind.SETTING
    scopes = graph.scope.variables.items() if graph and (is_setting or reference_kind is ReferenceKind.VARIABLE) else ()
    return [
        Suggestion(name, SuggestionKind.VARIABLE, str(variable.type))
        for scope, variables in scopes
        if (scope == "config") == is_setting
        for name, variable in variables.items()
    ]


def complete_row_columns(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    """Completes the keys of a given, expected or dead-lettered row."""
    site, text = editing_site.site, request.analysis.file.text
    is_row = site.key_path[4:] in (("rows", None), ("row",))
    test = find_test_at(request.analysis, request.offset) if is_row else None
    schema = test and find_site_schema(test, site)
    if not schema or not (suffix_match := _KEY_SUFFIX_PATTERN.match(text, request.offset)):
        return
    row, current_key = site.entries_from_root[-1].node, editing_site.scalar_prefix + editing_site.scalar_suffix
    existing_names = row.entries.keys() - {current_key} if isinstance(row, YamlMapping) else set()
    dash, colon = "- " * editing_site.needs_dash, "" if suffix_match["colon"] or site.scalar.style else ": "

    def format_key(name: str) -> str:
        return name if site.scalar.style else quote_unless_safe(name, in_flow=site.scalar.in_flow)

    suggestions = [
        create_column_suggestion(column)._replace(snippet=dash + escape_snippet_text(format_key(column.name)) + colon)
        for column in schema
        if column.name not in existing_names
    ]
    yield SuggestionGroup(request.offset - len(editing_site.scalar_prefix), suffix_match.end("word"), suggestions)
