"""The quick fix that suppresses a warning with a comment."""

from collections.abc import Iterator

from clinker_engine.analysis.diagnostic_postprocessing import find_ignore_comments
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Edit, Span
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal, create_edit_action
from clinker_lsp.features.yaml_sites import find_site_at


def offer_warning_suppression(context: ActionContext, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    # A diagnostic of a run or a preview cannot be suppressed.
    is_from_analysis = any(candidate is diagnostic for candidate in context.analysis.diagnostics)
    if not diagnostic.is_error and is_from_analysis and (edit := _build_ignore_edit(context, diagnostic.rule.code)):
        yield create_edit_action(f"Silence `{diagnostic.rule.code}` on this line", ActionKind.FIX, lambda: [edit])


def _build_ignore_edit(context: ActionContext, rule_code: str) -> Edit | None:
    file, document = context.analysis.file, context.analysis.document
    line_index = file.get_position(context.span.start).line
    line, line_start = file.get_line(line_index), file.line_starts[line_index]

    def create_insertion(offset: int, text: str) -> Edit:
        return Edit(Span.from_offsets(file, offset, offset), text)

    if match := next(find_ignore_comments(file, context.span.start), None):
        return create_insertion(match.end("codes"), f", {rule_code}")
    comment = f"# clinker: ignore[{rule_code}]"
    indentation = line[: len(line) - len(line.lstrip())]
    site = find_site_at(document, None, line_start + len(indentation)) if document else None
    if site is None or site.scalar.span.start >= line_start:
        return create_insertion(line_start, indentation + comment + file.newline)
    # A scalar cannot contain a YAML comment. A `|` block takes a CXL comment, but not before a condition.
    return (
        create_insertion(line_start + len(line), f"  {comment}")
        if site.scalar.style == "|" and context.program
        else None
    )
