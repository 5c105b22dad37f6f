"""Completion inside a job's Lua, expansions and time formats, and of whole chains."""

import re
from collections.abc import Iterator

from clinker_engine.jobs import value_shapes
from clinker_engine.jobs.actions.enrichment import ScriptAction
from clinker_engine.jobs.expansion import DESCRIPTION_BY_EXPANSION_SOURCE, STAT_EXPANSION_NAMES, TIME_EXPANSION_NAMES
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.lua.library import (
    EVENT_GLOBAL_NAME,
    LUA_HELPERS,
    MEMBERS_BY_LIBRARY,
    NULL_GLOBAL_NAME,
    STANDARD_FUNCTIONS,
)
from clinker_engine.jobs.lua.tokens import KEYWORDS, NAME_KIND, LuaSyntaxError, tokenize
from clinker_engine.jobs.time_formats import NAMED_FORMATS
from clinker_lsp.features.completion.items import CompletionRequest, Suggestion, SuggestionGroup, SuggestionKind
from clinker_lsp.features.completion.yaml_structure import detect_indent_unit
from clinker_lsp.features.jobs.fields import complete_job_fields, count_preceding_steps
from clinker_lsp.features.jobs.snippets import create_chain_snippets
from clinker_lsp.features.yaml_sites import EditingSite

_UNCLOSED_CONTEXT_KEY_PATTERN = re.compile(r"\{\{\s*([\w.-]*)$")
_UNCLOSED_EXPANSION_PATTERN = re.compile(r"\$\{(?:(\w+)\|)?([^{}|]*)$")
_LUA_DOTTED_NAME_PATTERN = re.compile(r"(?<![\w.:])((?:[A-Za-z_]\w*\.)*)(\w*)$|(?<=\.\.)()(\w*)$")
_LIST_ITEM_START_PATTERN = re.compile(r" *(- +)?([\w -]*)")
_WORD_SUFFIX_PATTERN = re.compile(r"\w*")
_MAX_LOOKBEHIND_LENGTH = 200
_CURSOR_SENTINEL = "_"
_LUA_BUILTIN_SUGGESTIONS = [
    *(
        Suggestion(name, SuggestionKind.FUNCTION, f"({helper.parameters_text})", helper.doc, f"{name}($0)")
        for name, helper in LUA_HELPERS.items()
    ),
    *(Suggestion(name, SuggestionKind.FUNCTION, snippet=f"{name}($0)") for name in STANDARD_FUNCTIONS),
    *(Suggestion(name, SuggestionKind.MODULE) for name in MEMBERS_BY_LIBRARY),
    Suggestion(EVENT_GLOBAL_NAME, SuggestionKind.VARIABLE, doc="The whole event."),
    Suggestion(NULL_GLOBAL_NAME, SuggestionKind.VARIABLE, doc="JSON's null. A missing field is `nil`."),
    *(Suggestion(word, SuggestionKind.KEYWORD) for word in sorted(KEYWORDS)),
]


def complete_job(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    job = request.analysis.value
    shape = editing_site.site.shape
    text_before = editing_site.scalar_prefix[-_MAX_LOOKBEHIND_LENGTH:]
    if not isinstance(job, CheckedJob):
        return
    if editing_site.site.key_path in (("actions",), ("actions", None)):
        yield from _complete_action_chains(request, editing_site)
    elif match := _UNCLOSED_CONTEXT_KEY_PATTERN.search(text_before):
        yield _create_suggestion_group(
            request,
            match[1],
            [Suggestion(key, SuggestionKind.VARIABLE) for key in dict.fromkeys(job.context.known_keys)],
        )
    elif shape in (value_shapes.LUA_EXPRESSION_SHAPE, value_shapes.LUA_STATEMENTS_SHAPE) and _ends_in_code(
        editing_site.scalar_prefix
    ):
        if match := _LUA_DOTTED_NAME_PATTERN.search(text_before):
            yield _create_suggestion_group(
                request, match[2] or match[4] or "", _complete_lua_names(request, job, match[1] or "")
            )
    elif shape in (value_shapes.TEMPLATE_SHAPE, value_shapes.LITERAL_SHAPE) and (
        match := _UNCLOSED_EXPANSION_PATTERN.search(text_before)
    ):
        yield _create_suggestion_group(request, match[2], _complete_expansion(request, job, match[1]))
    elif shape is value_shapes.TIME_FORMAT_SHAPE and "%" not in text_before:
        yield _create_suggestion_group(
            request, text_before, [Suggestion(name, SuggestionKind.CHOICE) for name in NAMED_FORMATS]
        )


def _create_suggestion_group(request: CompletionRequest, prefix: str, suggestions: list[Suggestion]) -> SuggestionGroup:
    suffix_match = _WORD_SUFFIX_PATTERN.match(request.analysis.file.text, request.offset)
    return SuggestionGroup(
        request.offset - len(prefix), suffix_match.end() if suffix_match else request.offset, suggestions
    )


def _complete_action_chains(request: CompletionRequest, editing_site: EditingSite) -> Iterator[SuggestionGroup]:
    if (match := _LIST_ITEM_START_PATTERN.fullmatch(request.line_prefix)) and not editing_site.site.is_on_key:
        dash = match[1] or ""
        suggestions = create_chain_snippets(detect_indent_unit(request.analysis.file.text), dash)
        yield _create_suggestion_group(request, dash + match[2], suggestions)


def _ends_in_code(text_before: str) -> bool:
    """Whether the text ends in code, rather than in a string or a comment."""
    try:
        tokens = tokenize(text_before + _CURSOR_SENTINEL)
    except LuaSyntaxError:
        return False
    return len(tokens) > 1 and tokens[-2].kind == NAME_KIND and tokens[-2].end > len(text_before)


def _complete_lua_names(request: CompletionRequest, job: CheckedJob, qualifier: str) -> list[Suggestion]:
    """`qualifier` is the dotted prefix of the name at the cursor, including its last dot."""
    field_path_prefix = qualifier.removeprefix(EVENT_GLOBAL_NAME + ".")
    matching_suggestions = (
        suggestion
        for suggestion in (
            *_complete_earlier_script_fields(request, job),
            *complete_job_fields(request.analysis, job, request.offset),
        )
        if suggestion.label.startswith(field_path_prefix)
    )
    suggestion_by_field: dict[str, Suggestion] = {}
    for suggestion in matching_suggestions:
        name, dot, _ = suggestion.label.removeprefix(field_path_prefix).partition(".")
        if (
            name.isidentifier()
            and name.isascii()
            and name not in KEYWORDS
            and not (dot and name in suggestion_by_field)
        ):
            suggestion_by_field[name] = (
                Suggestion(name, SuggestionKind.COLUMN, "object") if dot else suggestion._replace(label=name)
            )
    if qualifier:
        return [
            *suggestion_by_field.values(),
            *(Suggestion(name, SuggestionKind.FUNCTION) for name in MEMBERS_BY_LIBRARY.get(qualifier[:-1], ())),
        ]
    global_names = sorted(job.lua_global_names)
    return [
        *suggestion_by_field.values(),
        *(Suggestion(name, SuggestionKind.FUNCTION) for name in global_names),
        *_LUA_BUILTIN_SUGGESTIONS,
    ]


def _complete_earlier_script_fields(request: CompletionRequest, job: CheckedJob) -> Iterator[Suggestion]:
    """The fields that the script at the cursor sets on earlier lines."""
    step_index = count_preceding_steps(request.analysis, job, request.offset)
    line_start = request.offset - len(request.line_prefix)
    for step in job.steps[step_index : step_index + 1]:
        for name, _ in (*step.literal_assignments, *step.let) if isinstance(step, ScriptAction) else ():
            if name.span.end < line_start:
                yield Suggestion(str(name), SuggestionKind.COLUMN, "any")


def _complete_expansion(request: CompletionRequest, job: CheckedJob, expansion_source: str | None) -> list[Suggestion]:
    if expansion_source:
        return [
            Suggestion(name, SuggestionKind.VARIABLE)
            for name in {"time": TIME_EXPANSION_NAMES, "stat": STAT_EXPANSION_NAMES}.get(expansion_source, ())
        ]
    source_suggestions = [
        Suggestion(f"{name}|", SuggestionKind.MODULE, doc=doc) for name, doc in DESCRIPTION_BY_EXPANSION_SOURCE.items()
    ]
    return complete_job_fields(request.analysis, job, request.offset) + source_suggestions
