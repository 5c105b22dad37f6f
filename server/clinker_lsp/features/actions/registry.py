"""Collects the code actions for a range: the quick fixes of its diagnostics, then refactorings."""

from collections.abc import Iterator
from functools import partial

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_lsp.features.actions import (
    channels,
    dead_letters,
    declarations,
    lets,
    nodes,
    plugin_prompts,
    suppression,
    variable_overrides,
    variables,
)
from clinker_lsp.features.actions.action import ActionContext, ActionKind, CodeActionProposal
from clinker_lsp.features.edits.change import WorkspaceChange
from clinker_lsp.features.preview.cleaning_transform import offer_cleaning_transform
from clinker_lsp.features.preview.inferred_schema import offer_inferred_schema
from clinker_lsp.features.preview.proposed_schema import offer_proposed_schema
from clinker_lsp.state.project import Project

_FIX_PROVIDERS = (
    variables.offer_variable_declaration,
    declarations.offer_column_declaration,
    declarations.offer_column_alias,
    declarations.offer_missing_key,
    nodes.offer_new_sink,
    dead_letters.offer_dead_letter_file_fix,
    channels.offer_channel_conversion_fix,
    variable_overrides.offer_variable_override_fix,
    plugin_prompts.offer_environment_variable_prompt,
    lets.offer_statement_removal,
    suppression.offer_warning_suppression,
)
_REFACTORING_PROVIDERS = (
    variables.offer_variable_extraction,
    lets.offer_let_extraction,
    lets.offer_let_inlining,
    nodes.offer_header_preservation,
    nodes.offer_transform_insertion,
    dead_letters.offer_dead_letter_queue,
    channels.offer_channel_creation,
    channels.offer_channel_conversion,
    plugin_prompts.offer_engine_installation,
    nodes.offer_sink_type_conversion,
    offer_proposed_schema,
    offer_inferred_schema,
    offer_cleaning_transform,
)


def get_code_actions(project: Project, analysis: Analysis, span: Span) -> list[CodeActionProposal]:
    diagnostics = (
        file_diagnostic
        for file_diagnostic in project.get_file_diagnostics(analysis.file.path)
        if file_diagnostic.span.overlaps(span)
    )
    fixes = [action for diagnostic in diagnostics for action in _iter_fixes(project, analysis, diagnostic)]
    context = ActionContext(project, analysis, span)
    fix_titles = {action.title for action in fixes}
    return [
        *fixes,
        *(
            action
            for provider in _REFACTORING_PROVIDERS
            for action in provider(context)
            if action.title not in fix_titles
        ),
    ]


def _iter_fixes(project: Project, analysis: Analysis, diagnostic: Diagnostic) -> Iterator[CodeActionProposal]:
    for index, fix in enumerate(diagnostic.fixes):
        yield CodeActionProposal(
            fix.title, ActionKind.FIX, partial(WorkspaceChange, fix.edits), diagnostic, is_preferred=index == 0
        )
    context = ActionContext(project, analysis, diagnostic.span)
    yield from (
        action._replace(kind=ActionKind.FIX, diagnostic=diagnostic)
        for provider in _FIX_PROVIDERS
        for action in provider(context, diagnostic)
    )
