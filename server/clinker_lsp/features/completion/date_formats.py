"""Completion of date formats: a column's `format`, and the argument of a CXL method such as `to_date`."""

from collections.abc import Iterator
from datetime import datetime

from clinker_engine.base.yaml.tree import YamlMapping, to_double_quoted
from clinker_engine.cxl.builtins import METHOD_BY_NAME, ArgumentForm
from clinker_engine.cxl.syntax.tokens import scan_tokens
from clinker_engine.shapes import CodeShape
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionGroup, SuggestionKind
from clinker_lsp.features.completion.sample_data import escape_for_yaml, get_frequent_value_counts
from clinker_lsp.features.preview.annotations import get_possibly_stale_summary
from clinker_lsp.features.yaml_sites import EditingSite

_COMMON_DATE_FORMATS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")
_DATE_FORMATS = (
    *_COMMON_DATE_FORMATS,
    *("%d-%m-%Y", "%m-%d-%Y", "%Y/%m/%d", "%Y%m%d"),
    *("%d/%m/%y", "%m/%d/%y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_DATETIME_FORMATS = (
    *("%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%m/%d/%Y %I:%M %p", "%m/%d/%Y %I:%M:%S %p"),
    *(f"{date_format} {time_format}" for date_format in _COMMON_DATE_FORMATS for time_format in ("%H:%M:%S", "%H:%M")),
)
_EXAMPLE_DATETIME = datetime.fromisoformat("2026-03-25T14:30:45+01:00")


def complete_date_formats(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    site = editing_site.site
    if isinstance(site.shape, CodeShape):
        yield from _complete_method_argument(request, editing_site)
    elif (
        site.key_path[-1:] == ("format",)
        and not site.is_on_key
        and request.line_prefix.endswith(editing_site.scalar_prefix)
    ):
        yield from _complete_column_format(request, editing_site)


def _complete_column_format(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    column_node = editing_site.site.entries_from_root[-2].node
    type_node = column_node.get("type") if isinstance(column_node, YamlMapping) else None
    if not isinstance(column_node, YamlMapping) or type_node is None:
        return
    type_name = type_node.get_text("nullable") if isinstance(type_node, YamlMapping) else column_node.get_text("type")
    if type_name not in ("date", "datetime", "date_time"):
        return
    file_summary_by_source = get_possibly_stale_summary(request.project, request.analysis)["files_by_source"]
    file_summary = file_summary_by_source.get(request.checked_node.node.name) if request.checked_node else None
    field_name = column_node.get_text("source_name") or column_node.get_text("name") or ""
    sample_value = file_summary and file_summary["first_value_by_field"].get(field_name)
    suggestions = [
        suggestion._replace(
            snippet=escape_for_yaml(editing_site, suggestion.label) or to_double_quoted(suggestion.label)
        )
        for suggestion in _create_suggestions(sample_value or None, has_time=type_name != "date")
    ]
    yield SuggestionGroup(request.offset - len(editing_site.scalar_prefix), request.offset, suggestions)


def _complete_method_argument(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    line = editing_site.scalar_prefix.rpartition("\n")[2]
    tokens = scan_tokens(line) if "date" in line else []
    if len(tokens) < 5 or tokens[-1].type != "UNCLOSED_STRING" or tokens[-2].text != "(":
        return
    receiver, _, method_name, _, string_literal = (token.text for token in tokens[-5:])
    method, quote, prefix = METHOD_BY_NAME.get(method_name), string_literal[0], string_literal[1:]
    takes_format = method and any(parameter.form is ArgumentForm.DATE_FORMAT for parameter in method.parameters)
    if not takes_format or not request.line_prefix.endswith(prefix):
        return
    if method_name == "format_date":
        suggestions = [*_create_suggestions(None, has_time=False), *_create_suggestions(None, has_time=True)]
    else:
        value_counts = get_frequent_value_counts(request, None, receiver) if request.checked_node else []
        sample_value = next((value for value, _ in value_counts if value.strip()), None)
        suggestions = _create_suggestions(sample_value, has_time=method_name.endswith("datetime"))
    closing_quote = "" if quote in editing_site.scalar_suffix.partition("\n")[0] else quote
    suggestions = [
        suggestion._replace(snippet=escaped_text)
        for suggestion in suggestions
        if (escaped_text := escape_for_yaml(editing_site, suggestion.label + closing_quote))
    ]
    yield SuggestionGroup(request.offset - len(prefix), request.offset, suggestions)


def _create_suggestions(sample_value: str | None, *, has_time: bool) -> list[Suggestion]:
    """The formats that parse `sample_value` come first, each with the parsed date. The others show an example."""
    matching_suggestions, other_suggestions = [], []
    for date_format in _DATETIME_FORMATS if has_time else _DATE_FORMATS:
        try:
            value = datetime.strptime((sample_value or "").strip(), date_format)
        except ValueError:
            example = _EXAMPLE_DATETIME.strftime(date_format)
            other_suggestions.append(Suggestion(date_format, SuggestionKind.VALUE, f"such as {example}"))
        else:
            parsed_date_text = f"{value.day} {value:%B %Y}" + f", {value:%H:%M:%S}" * has_time
            matching_suggestions.append(
                Suggestion(date_format, SuggestionKind.VALUE, f"{sample_value} is {parsed_date_text}")
            )
    return matching_suggestions + other_suggestions
