"""Completion of YAML keys, values and list items, from the declared shapes."""

import re
from collections.abc import Iterator

from clinker_engine.base.yaml.tree import YamlMapping, YamlSequence, is_safe_plain_scalar, to_double_quoted
from clinker_engine.jobs.file import ACTION_SHAPE
from clinker_engine.pipeline.endpoints.encodings import ENCODING_SHAPE, ISO_8859_1, UTF_8, WINDOWS_1252
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.overlays.file_shapes import SettingOverrideShape
from clinker_engine.shapes import (
    BOOLEAN,
    AnyValue,
    ChoiceShape,
    CodeShape,
    KeyDeclaration,
    ListOf,
    MapOf,
    Shape,
    Struct,
    TextShape,
)
from clinker_engine.shapes.scalars import NO_SCALAR
from clinker_lsp.features.completion.declared_values import BOOLEAN_SUGGESTIONS, complete_declared_values
from clinker_lsp.features.completion.items import (
    CompletionRequest,
    Suggestion,
    SuggestionGroup,
    SuggestionKind,
    escape_snippet_text,
)
from clinker_lsp.features.completion.names import complete_referenced_names
from clinker_lsp.features.completion.node_snippets import create_node_snippets
from clinker_lsp.features.completion.paths import complete_paths
from clinker_lsp.features.descriptions import format_key_doc
from clinker_lsp.features.jobs.snippets import create_action_snippets
from clinker_lsp.features.yaml_sites import EditingSite

_MAX_INDENT_SEARCH_LENGTH = 5000
_WORD_SUFFIX_PATTERN = re.compile(r"[\w.-]*")
_KEY_COLON_PATTERN = re.compile(r"""["']?[ \t]*:""")
_INDENT_UNIT_PATTERN = re.compile(r"(?m)^\w+:[ \t]*\r?\n( +)\w")
_NULLABLE_SUGGESTION = Suggestion(
    "nullable", SuggestionKind.SNIPPET, doc="A type that also allows null.", snippet="{ nullable: ${1:string} }"
)
_EMPTY_MAPPING, _EMPTY_SEQUENCE = YamlMapping(NO_SCALAR.span), YamlSequence(NO_SCALAR.span)


def complete_yaml(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    text, offset, site = request.analysis.file.text, request.offset, editing_site.site
    if isinstance(site.shape, CodeShape) or not text.endswith(editing_site.scalar_prefix, 0, offset):
        return
    start = offset - len(editing_site.scalar_prefix)
    end = suffix_match.end() if (suffix_match := _WORD_SUFFIX_PATTERN.match(text, offset)) else offset
    builder = _YamlSuggestionBuilder(request, editing_site)
    if site.is_on_key:
        suggestions = builder.complete_keys(site.shape, has_colon=bool(_KEY_COLON_PATTERN.match(text, end)))
    else:
        line_text_before_value = request.line_prefix[: len(request.line_prefix) - len(editing_site.scalar_prefix)]
        suggestions = builder.complete_value(site.entries_from_root[-1].declared_shape, line_text_before_value.strip())
        if not suggestions and (group := complete_paths(request, editing_site)):
            yield group._replace(end=end)
    yield SuggestionGroup(start, end, _prepend_dash(suggestions) if editing_site.needs_dash else suggestions)


def detect_indent_unit(text: str) -> str:
    match = _INDENT_UNIT_PATTERN.search(text, 0, _MAX_INDENT_SEARCH_LENGTH)
    return match[1] if match else "  "


class _YamlSuggestionBuilder:
    """Builds the suggestions for one cursor position, in the file's indentation style."""

    def __init__(self, request: CompletionRequest, editing_site: EditingSite) -> None:
        self._request = request
        self._editing_site = editing_site
        self._scalar = editing_site.site.scalar
        self._indent_unit = detect_indent_unit(request.analysis.file.text)

    def complete_value(self, declared_shape: Shape[object] | None, line_text_before_value: str) -> list[Suggestion]:
        """`leading_text` precedes the value on its line. If it is empty, the word may also start a key or an item."""
        if declared_shape is None:
            return []
        scalar_suggestions = self._complete_scalars(declared_shape.resolve_alternative(self._scalar))
        mapping_shape = declared_shape.resolve_alternative(_EMPTY_MAPPING)
        if (
            not self._scalar.style
            and isinstance(mapping_shape, Struct)
            and [*mapping_shape.record_type.keys] == ["nullable"]
        ):
            scalar_suggestions = (
                [_NULLABLE_SUGGESTION, *scalar_suggestions]
                if self._editing_site.scalar_prefix
                else [*scalar_suggestions, _NULLABLE_SUGGESTION]
            )
        if self._scalar.style or self._scalar.in_flow:
            return scalar_suggestions
        list_shape = declared_shape.resolve_alternative(_EMPTY_SEQUENCE)
        item_shape = list_shape.item_shape if isinstance(list_shape, ListOf) else None
        if self._editing_site.needs_dash or (line_text_before_value and not line_text_before_value.strip("- ")):
            return self._complete_list_item(declared_shape)
        if not line_text_before_value:
            block_item_suggestions = _prepend_dash(self._complete_list_item(item_shape)) if item_shape else []
            return (block_item_suggestions + self.complete_keys(mapping_shape)) or scalar_suggestions
        flow_item_suggestions = (
            self._complete_scalars(item_shape.resolve_alternative(self._scalar)) if item_shape else []
        )
        return scalar_suggestions or [
            suggestion._replace(snippet=f"[{suggestion.effective_snippet}$0]") for suggestion in flow_item_suggestions
        ]

    def complete_keys(self, shape: Shape[object] | None, *, has_colon: bool = False) -> list[Suggestion]:
        existing_keys = self._get_existing_keys()
        if isinstance(shape, MapOf):
            suggestion_shape_pairs = [
                (suggestion, shape.value_shape)
                for suggestion in self._complete_scalars(shape.key_shape)
                if suggestion.label not in existing_keys
            ]
        elif isinstance(shape, Struct):
            unused_keys = [key for key in shape.record_type.keys.values() if key.name not in existing_keys]
            suggestion_shape_pairs = [
                (_create_key_suggestion(key), key.shape)
                for key in sorted(unused_keys, key=lambda key: not key.is_required)
            ]
        else:
            return []
        return [
            suggestion
            if has_colon
            else suggestion._replace(
                snippet=suggestion.effective_snippet + self._format_key_value_separator(value_shape)
            )
            for suggestion, value_shape in suggestion_shape_pairs
        ]

    def _complete_list_item(self, declared_shape: Shape[object]) -> list[Suggestion]:
        mapping_shape = declared_shape.resolve_alternative(_EMPTY_MAPPING)
        if mapping_shape is ACTION_SHAPE:
            return create_action_snippets(self._indent_unit)
        if isinstance(mapping_shape, Struct) and mapping_shape.record_type is NodeRecord:
            return create_node_snippets(self._request, self._indent_unit) + self.complete_keys(mapping_shape)
        scalar_suggestions = self._complete_scalars(declared_shape.resolve_alternative(self._scalar))
        scalar_labels = {suggestion.label for suggestion in scalar_suggestions}
        return scalar_suggestions + [
            suggestion for suggestion in self.complete_keys(mapping_shape) if suggestion.label not in scalar_labels
        ]

    def _complete_scalars(self, shape: Shape[object]) -> list[Suggestion]:
        if shape is BOOLEAN:
            return BOOLEAN_SUGGESTIONS
        if shape is ENCODING_SHAPE:
            return [Suggestion(name, SuggestionKind.CHOICE) for name in (UTF_8, ISO_8859_1, WINDOWS_1252)]
        if isinstance(shape, ChoiceShape):
            excluded_choices = (
                {"sink", "output"} - {self._sink_type_name} if {"sink", "output"} <= shape.choices.keys() else ()
            )
            suggestions = [
                Suggestion(choice, SuggestionKind.CHOICE, doc=doc)
                for choice, doc in shape.choices.items()
                if choice not in excluded_choices
            ]
        elif isinstance(shape, TextShape) and shape.reference_kind:
            suggestions = complete_referenced_names(self._request, self._editing_site.site, shape.reference_kind)
        elif isinstance(shape, AnyValue) or (isinstance(shape, SettingOverrideShape) and shape.allows_scalar):
            suggestions = complete_declared_values(self._request, self._editing_site.site)
        else:
            return []
        return suggestions if self._scalar.style else [self._quote_suggestion(suggestion) for suggestion in suggestions]

    @property
    def _sink_type_name(self) -> str:
        return "output" if self._request.analysis.has_legacy_sink_type else "sink"

    def _quote_suggestion(self, suggestion: Suggestion) -> Suggestion:
        if is_safe_plain_scalar(suggestion.label, in_flow=self._scalar.in_flow):
            return suggestion
        return suggestion._replace(snippet=escape_snippet_text(to_double_quoted(suggestion.label)))

    def _get_existing_keys(self) -> set[str]:
        site, document = self._editing_site.site, self._request.analysis.document
        node = document.root if document and len(site.entries_from_root) == 1 else site.entries_from_root[-1].node
        current_key = self._editing_site.scalar_prefix + self._editing_site.scalar_suffix
        return node.entries.keys() - {current_key} if isinstance(node, YamlMapping) else set()

    def _format_key_value_separator(self, shape: Shape[object]) -> str:
        """The text between a new key and its value."""
        default_shape = shape.resolve_alternative(NO_SCALAR)
        if self._scalar.in_flow or self._scalar.style:
            return ": " * (not self._scalar.style)
        if isinstance(default_shape, CodeShape) and default_shape.has_statements:
            return f": |\n{self._indent_unit}"
        if isinstance(default_shape, ListOf):
            return ": [$0]" if isinstance(default_shape.item_shape, TextShape) else f":\n{self._indent_unit}- "
        return f":\n{self._indent_unit}" if isinstance(default_shape, Struct | MapOf) else ": "


def _create_key_suggestion(key: KeyDeclaration[object]) -> Suggestion:
    return Suggestion(key.name, SuggestionKind.KEY, "required" * key.is_required, format_key_doc(key))


def _prepend_dash(suggestions: list[Suggestion]) -> list[Suggestion]:
    return [
        suggestion._replace(snippet="- " + suggestion.effective_snippet.replace("\n", "\n  "))
        for suggestion in suggestions
    ]
