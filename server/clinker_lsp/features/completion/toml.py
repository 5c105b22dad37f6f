"""Completion of the tables, keys and choices of `clinker.toml`."""

import re
from collections.abc import Iterator

from clinker_engine.shapes import BOOLEAN, ChoiceShape, KeyDeclaration, MapOf, Struct
from clinker_lsp.features.completion.declared_values import BOOLEAN_SUGGESTIONS
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionGroup, SuggestionKind
from clinker_lsp.features.descriptions import format_key_doc
from clinker_lsp.features.toml_sites import find_toml_site, get_table_shape

_KEY_SUFFIX_PATTERN = re.compile(r"(?P<word>[\w-]*)(?P<separator>[ \t]*[=.])?")


def complete_toml(request: CompletionRequest) -> Iterator[SuggestionGroup]:
    text, offset = request.analysis.file.text, request.offset
    if (site := find_toml_site(text, offset)) is None or (
        suffix_match := _KEY_SUFFIX_PATTERN.match(text, offset)
    ) is None:
        return
    if site.key_before_equals:
        suggestions = (
            _complete_values(site.declaration_by_key[site.key_before_equals], site.is_in_quotes)
            if site.key_before_equals in site.declaration_by_key
            else []
        )
    else:
        omits_assignment = site.is_in_table_header or suffix_match["separator"]
        suggestions = [
            Suggestion(
                name,
                SuggestionKind.KEY,
                "required" * key.is_required,
                format_key_doc(key),
                "" if omits_assignment else f"{name} = ",
            )
            for name, key in site.declaration_by_key.items()
            if isinstance(get_table_shape(key.shape), Struct | MapOf) == site.is_in_table_header
        ]
    yield SuggestionGroup(offset - len(site.prefix), suffix_match.end("word"), suggestions)


def _complete_values(key: KeyDeclaration[object], is_in_quotes: bool) -> list[Suggestion]:
    if key.shape is BOOLEAN and not is_in_quotes:
        return BOOLEAN_SUGGESTIONS
    doc_by_choice = key.shape.choices if isinstance(key.shape, ChoiceShape) else {}
    return [
        Suggestion(choice, SuggestionKind.CHOICE, "", doc, "" if is_in_quotes else f'"{choice}"')
        for choice, doc in doc_by_choice.items()
    ]
