"""Completion inside CXL."""

from collections.abc import Iterator, Sequence

from clinker_engine.cxl.builtins import BuiltinFunction
from clinker_engine.cxl.completion_candidates import CandidateKind, CompletionCandidate
from clinker_engine.cxl.cursor import CxlCursorContext
from clinker_engine.shapes import CodeShape
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionGroup, SuggestionKind
from clinker_lsp.features.cxl_programs import analyze_embedded_cursor, analyze_module_cursor
from clinker_lsp.features.descriptions import format_column_origin, format_function_doc
from clinker_lsp.features.markdown import escape_markdown
from clinker_lsp.features.yaml_sites import EditingSite

_SUGGESTION_KIND_BY_CANDIDATE = {
    CandidateKind.LOCAL: SuggestionKind.LOCAL,
    CandidateKind.COLUMN: SuggestionKind.COLUMN,
    CandidateKind.QUALIFIER: SuggestionKind.PORT,
    CandidateKind.METHOD: SuggestionKind.METHOD,
    CandidateKind.FUNCTION: SuggestionKind.FUNCTION,
    CandidateKind.CONSTANT: SuggestionKind.VARIABLE,
    CandidateKind.MODULE: SuggestionKind.MODULE,
    CandidateKind.SCOPE: SuggestionKind.MODULE,
    CandidateKind.VARIABLE: SuggestionKind.VARIABLE,
    CandidateKind.KEYWORD: SuggestionKind.KEYWORD,
    CandidateKind.CLOSURE: SuggestionKind.SNIPPET,
}


def complete_embedded_cxl(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    if cursor := analyze_embedded_cursor(request.analysis, request.offset, editing_site, request.checked_node):
        group, shape = _create_group(request, cursor, editing_site.scalar_suffix), editing_site.site.shape
        doc_by_keyword = (
            shape.special_values if isinstance(shape, CodeShape) and editing_site.scalar_prefix == cursor.prefix else {}
        )
        yield group._replace(
            suggestions=group.suggestions
            + [Suggestion(keyword, SuggestionKind.CHOICE, doc=doc) for keyword, doc in doc_by_keyword.items()]
        )


def complete_cxl_module(request: CompletionRequest) -> Iterator[SuggestionGroup]:
    if cursor := analyze_module_cursor(request.analysis, request.offset):
        yield _create_group(request, cursor, request.analysis.file.text[request.offset :])


def _create_group(request: CompletionRequest, cursor: CxlCursorContext, text_after: str) -> SuggestionGroup:
    non_word_indexes = (index for index, character in enumerate(text_after) if not f"_{character}".isidentifier())
    word_suffix_length = next(non_word_indexes, len(text_after))
    has_parentheses = text_after.startswith("(", word_suffix_length)
    suggestions = [
        _create_suggestion(candidate, has_parentheses)
        for candidate in _drop_unqualified_columns(cursor.candidates)
        if not _is_alias_of_secret(request, candidate)
    ]
    # The whole name of a call is replaced, up to its parenthesis.
    return SuggestionGroup(
        request.offset - len(cursor.prefix), request.offset + word_suffix_length * has_parentheses, suggestions
    )


def _is_alias_of_secret(request: CompletionRequest, candidate: CompletionCandidate) -> bool:
    """An alias respells its column's name, so redaction would not find a secret in it."""
    name = candidate.symbol.name if candidate.symbol else ""
    return not candidate.name.endswith(name) and request.project.redact(name) != name


def _drop_unqualified_columns(candidates: Sequence[CompletionCandidate]) -> Sequence[CompletionCandidate]:
    """In a combine, upstream reads an unqualified column as null, so columns are offered only as `qualifier.column`."""
    qualifiers = [candidate for candidate in candidates if candidate.kind is CandidateKind.QUALIFIER]
    if not qualifiers:
        return candidates
    prefixes = tuple(f"{qualifier.name}." for qualifier in qualifiers)
    columns = [candidate for candidate in candidates if candidate.kind is CandidateKind.COLUMN]
    other_candidates = [candidate for candidate in candidates if candidate.kind is not CandidateKind.COLUMN]
    return [*(column for column in columns if column.name.startswith(prefixes)), *other_candidates]


def _create_suggestion(candidate: CompletionCandidate, has_parentheses: bool) -> Suggestion:
    name, kind, value_type, doc, symbol, callee = candidate
    detail = str(value_type or "")
    if symbol:
        doc = format_column_origin(symbol) if kind is CandidateKind.COLUMN else escape_markdown(doc)
    if callee is None:
        return Suggestion(
            name,
            _SUGGESTION_KIND_BY_CANDIDATE[kind],
            detail,
            doc,
            f"{name} $0" if kind is CandidateKind.CLOSURE else "",
        )
    if isinstance(callee, BuiltinFunction):
        detail = callee._replace(result_type=value_type or callee.result_type).signature
        doc = format_function_doc(callee)
    else:
        detail = callee.signature
    snippet = "" if has_parentheses else f"{name}($0)" if callee.parameters else f"{name}()"
    return Suggestion(name, _SUGGESTION_KIND_BY_CANDIDATE[kind], detail, doc, snippet)
