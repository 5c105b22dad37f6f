"""Determines what is being typed, then collects and ranks the suggestions."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_lsp.features.completion.cxl import complete_cxl_module, complete_embedded_cxl
from clinker_lsp.features.completion.date_formats import complete_date_formats
from clinker_lsp.features.completion.items import (
    CompletionRequest,
    Suggestion,
    SuggestionGroup,
    SuggestionKind,
    escape_snippet_text,
)
from clinker_lsp.features.completion.sample_data import complete_column_values, complete_schema_fields
from clinker_lsp.features.completion.test_files import complete_row_columns
from clinker_lsp.features.completion.toml import complete_toml
from clinker_lsp.features.completion.yaml_structure import complete_yaml
from clinker_lsp.features.fuzzy_matching import UNMATCHED_RANK, create_name_ranker
from clinker_lsp.features.jobs.completion import complete_job
from clinker_lsp.features.yaml_sites import EditingSite, find_enclosing_or_overlaid_node, iter_editing_sites
from clinker_lsp.state.project import Project

YAML_PROVIDERS: tuple[Callable[[CompletionRequest, EditingSite], Iterable[SuggestionGroup]], ...] = (
    complete_job,
    complete_column_values,
    complete_schema_fields,
    complete_date_formats,
    complete_embedded_cxl,
    complete_row_columns,
    complete_yaml,
)

MAX_UNFILTERED_SUGGESTIONS = 100
MAX_SUGGESTIONS = 1000


class CompletionResult(NamedTuple):
    groups: list[SuggestionGroup]
    is_incomplete: bool
    """Whether items were omitted, so that the editor must request again as the user types."""


def compute_completions(project: Project, analysis: Analysis, offset: int) -> CompletionResult:
    groups, is_incomplete = [], False
    for group in _iter_completion_groups(CompletionRequest(project, analysis, offset)):
        suggestions = _rank_suggestions(group.suggestions, analysis.file.text[group.start : offset])
        is_incomplete |= len(suggestions) < len(group.suggestions)
        visible_text = "\n".join([suggestion.label + suggestion.doc for suggestion in suggestions])
        if project.redact(visible_text) != visible_text:
            suggestions = list(_redact_suggestions(project, suggestions))
        groups.append(group._replace(suggestions=suggestions))
    return CompletionResult(groups, is_incomplete)


def _iter_completion_groups(request: CompletionRequest) -> Iterator[SuggestionGroup]:
    analysis = request.analysis
    if analysis.kind is FileKind.CXL:
        yield from complete_cxl_module(request)
    elif analysis.kind is FileKind.SETTINGS:
        yield from complete_toml(request)
    elif analysis.document and analysis.shape:
        for editing_site in iter_editing_sites(analysis.document, analysis.shape, request.offset):
            request = request._replace(
                checked_node=find_enclosing_or_overlaid_node(analysis, request.offset, editing_site.site)
            )
            for provider in YAML_PROVIDERS:
                yield from provider(request, editing_site)


def _rank_suggestions(suggestions: list[Suggestion], prefix: str) -> list[Suggestion]:
    """A short list retains the items that do not match, so that a backspace needs no new request."""
    if prefix:
        rank_name = create_name_ranker(prefix)

        def rank_suggestion(suggestion: Suggestion) -> int:
            """A qualified column also matches by its name alone."""
            if suggestion.kind is SuggestionKind.COLUMN and "." in suggestion.label:
                return min(rank_name(suggestion.label), rank_name(suggestion.label.partition(".")[2]))
            return rank_name(suggestion.label)

        matching_suggestions = (
            [suggestion for suggestion in suggestions if rank_suggestion(suggestion) < UNMATCHED_RANK]
            if len(suggestions) > MAX_UNFILTERED_SUGGESTIONS
            else suggestions
        )
        suggestions = sorted(matching_suggestions, key=rank_suggestion)
    return suggestions[:MAX_SUGGESTIONS]


def _redact_suggestions(project: Project, suggestions: list[Suggestion]) -> Iterator[Suggestion]:
    """A name that came from `${NAME}` is offered as that placeholder."""
    redact = project.redact
    for label, kind, detail, doc, snippet in suggestions:
        redacted_label = redact(label)
        yield Suggestion(
            redacted_label,
            kind,
            redact(detail),
            redact(doc),
            snippet if redacted_label == label else escape_snippet_text(redacted_label),
        )
