"""Prepares diagnostics for display: filters, deduplicates, sorts and redacts them, and expands empty spans."""

import re
from collections.abc import Hashable, Iterable, Iterator

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.base.compatibility import INFORMATIONAL_NOT_PORTABLE_RULE, NOT_PORTABLE, Difference
from clinker_engine.base.diagnostics import Diagnostic, Note, Rule, format_names
from clinker_engine.base.environment import PLACEHOLDER_PATTERN, PremaskedText
from clinker_engine.base.rules import UNSET_VARIABLE
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.workspace import Workspace

_IGNORE_COMMENT_PATTERN = re.compile(r"#\s*clinker:\s*ignore\[(?P<codes>[^\]]*)\]")
_QUOTED_TEXT_PATTERN = re.compile(r"`([^`]{2,})`")
_WORD_OR_SYMBOL_PATTERN = re.compile(r"\w+|\S")
_LAST_TOKEN_PATTERN = re.compile(r"(\w+|\S)\s*\Z")
_MAX_LOOKBEHIND_CHARACTERS = 400


def prepare_diagnostics(
    workspace: Workspace, analysis: Analysis, diagnostics: Iterable[Diagnostic]
) -> list[Diagnostic]:
    unique_diagnostics: dict[tuple[object, ...], Diagnostic] = {}
    diagnostics = list(diagnostics)
    unset_spans = {diagnostic.span for diagnostic in diagnostics if diagnostic.rule is UNSET_VARIABLE}
    for diagnostic in diagnostics:
        if diagnostic.is_error and diagnostic.rule is not UNSET_VARIABLE and diagnostic.span in unset_spans:
            continue  # The value is not known yet.
        if not (_is_caused_by_syntax_error(analysis, diagnostic) or _should_hide(workspace, analysis, diagnostic)):
            span = _expand_empty_span(diagnostic.span)
            sort_key = (
                span.file is not analysis.file,
                str(span.path),
                span.start,
                span.end,
                diagnostic.rule.code,
                diagnostic.message,
            )
            rule = (
                INFORMATIONAL_NOT_PORTABLE_RULE
                if _is_legacy_syntax_in_legacy_pipeline(analysis, diagnostic)
                else diagnostic.rule
            )
            fixes = tuple(fix for fix in diagnostic.fixes if not any(map(_overwrites_placeholder, fix.edits)))
            unique_diagnostics.setdefault(
                sort_key, redact_diagnostic(workspace, diagnostic._replace(rule=rule, span=span, fixes=fixes))
            )
    return [unique_diagnostics[sort_key] for sort_key in sorted(unique_diagnostics)]


def _overwrites_placeholder(edit: Edit) -> bool:
    """Whether `edit` replaces a `${NAME}` with text that suits only its current value."""
    placeholders = PLACEHOLDER_PATTERN.finditer(edit.span.text)
    return bool(edit.text) and any(
        placeholder["name"] and placeholder[0] not in edit.text for placeholder in placeholders
    )


def get_deduplication_key(diagnostic: Diagnostic) -> Hashable:
    """A key that is equal for diagnostics that a user could not tell apart."""
    span = diagnostic.span
    return span.path, span.start, span.end, diagnostic.rule.code, diagnostic.message


def _is_caused_by_syntax_error(analysis: Analysis, diagnostic: Diagnostic) -> bool:
    document = analysis.document
    return (
        document is not None
        and diagnostic.span.file is analysis.file
        and document.is_caused_by_syntax_error(diagnostic)
    )


def _should_hide(workspace: Workspace, analysis: Analysis, diagnostic: Diagnostic) -> bool:
    if diagnostic.rule is NOT_PORTABLE and analysis.kind is FileKind.JOB:
        return True
    return not diagnostic.is_error and is_suppressed(workspace, diagnostic.rule, diagnostic.span)


def _is_legacy_syntax_in_legacy_pipeline(analysis: Analysis, diagnostic: Diagnostic) -> bool:
    return (
        isinstance(diagnostic.payload, Difference)
        and diagnostic.payload.is_legacy_syntax
        and analysis.has_legacy_sink_type
    )


def is_suppressed(workspace: Workspace, rule: Rule, span: Span) -> bool:
    """Whether the portability setting, or a `# clinker: ignore` comment on or above `span`, disables a warning."""
    if rule.code == NOT_PORTABLE.code and not workspace.options.checks_portability:
        return True
    comment_matches = find_ignore_comments(span.file, span.start)
    return any(rule.code in map(str.strip, match["codes"].split(",")) for match in comment_matches)


def find_ignore_comments(file: SourceFile, offset: int) -> Iterator[re.Match[str]]:
    """The `# clinker: ignore` comments on the line of `offset`, then those on a comment line directly above it."""
    line_index = file.get_position(offset).line
    follows_comment = line_index > 0 and file.get_line(line_index - 1).lstrip().startswith("#")
    for index in (line_index, line_index - 1) if follows_comment else (line_index,):
        line_start = file.line_starts[index]
        yield from _IGNORE_COMMENT_PATTERN.finditer(file.text, line_start, line_start + len(file.get_line(index)))


def _expand_empty_span(span: Span) -> Span:
    """Replaces a blank span with the previous token, or else with the next one."""
    if span.text.strip():
        return span
    text = span.file.text
    if previous_token_match := _LAST_TOKEN_PATTERN.search(
        text, max(span.start - _MAX_LOOKBEHIND_CHARACTERS, 0), span.start
    ):
        return Span.from_offsets(span.file, *previous_token_match.span(1))
    next_token_match = _WORD_OR_SYMBOL_PATTERN.search(text, span.start)
    return Span.from_offsets(span.file, *next_token_match.span()) if next_token_match else span


def redact_diagnostic(workspace: Workspace, diagnostic: Diagnostic) -> Diagnostic:
    environment, redact = workspace.environment, workspace.environment.redact
    if not environment.has_substituted_secrets:
        return diagnostic
    if not isinstance(diagnostic.message, PremaskedText) and (
        secret_names := environment.find_secret_names(diagnostic.span)
    ):
        # A parser splits a value into tokens, so the message may quote a part that `redact` does not recognize.
        quoted_texts = _QUOTED_TEXT_PATTERN.findall(redact(diagnostic.message))
        if any(text in environment.values[name] for name in secret_names for text in quoted_texts):
            message = (
                f"{diagnostic.rule.title}. It involves the value of "
                f"{format_names(sorted(secret_names))}, which is secret."
            )
            return diagnostic._replace(message=message, notes=(), fixes=())
    return diagnostic._replace(
        message=redact(diagnostic.message),
        notes=tuple(Note(note.span, redact(note.message)) for note in diagnostic.notes),
        fixes=tuple(fix for fix in diagnostic.fixes if redact(fix.title) == fix.title),
    )
