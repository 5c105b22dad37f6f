"""Hover for a job's fields and Lua helpers, and for an action's name, which lists its output fields."""

from collections.abc import Iterator

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.span import Span
from clinker_engine.jobs.effects import MoveEffect, ReadEffect, WriteEffect
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.lua.code import is_built_in
from clinker_engine.jobs.lua.library import LUA_HELPERS
from clinker_engine.jobs.records import JobStep
from clinker_lsp.features.descriptions import MAX_LISTED_COLUMNS
from clinker_lsp.features.jobs.fields import count_preceding_steps, format_field_origin
from clinker_lsp.features.markdown import format_code_block, join_paragraphs


def iter_job_hovers(analysis: Analysis, offset: int) -> Iterator[tuple[Span, str]]:
    if not isinstance(job := analysis.value, CheckedJob):
        return
    step_index = count_preceding_steps(analysis, job, offset)
    for step in job.steps[step_index : step_index + 1]:
        if step.diagnostic_span.contains_offset(offset):
            yield from _iter_output_field_hovers(job, step_index)
        else:
            yield from _iter_lua_helper_hovers(step, offset)
            yield from _iter_field_hovers(job, step_index, offset)


def _iter_output_field_hovers(job: CheckedJob, step_index: int) -> Iterator[tuple[Span, str]]:
    fields = job.get_fields_after_first_steps(step_index + 1)
    lines = [f"{name}: {field.type}" for name, field in fields.field_by_name.items()]
    if lines:
        truncation_note = ["# and others"] * (fields.has_unknown_fields or len(lines) > MAX_LISTED_COLUMNS)
        yield (
            job.steps[step_index].diagnostic_span,
            join_paragraphs(
                "Fields after it:", format_code_block(lines[:MAX_LISTED_COLUMNS] + truncation_note, "yaml")
            ),
        )


def _iter_lua_helper_hovers(step: JobStep, offset: int) -> Iterator[tuple[Span, str]]:
    for code in step.lua_snippets:
        for token in (name.path_tokens[0] for name in code.free_names if is_built_in(name)):
            span = code.fragment.get_span(token.start, token.end)
            if span.contains_offset(offset) and (helper := LUA_HELPERS.get(token.text)):
                yield (
                    span,
                    join_paragraphs(format_code_block([f"{token.text}({helper.parameters_text})"], "lua"), helper.doc),
                )


def _iter_field_hovers(job: CheckedJob, step_index: int, offset: int) -> Iterator[tuple[Span, str]]:
    step = job.steps[step_index]
    move_reads_and_writes = [
        read_or_write
        for effect in step.effects
        if isinstance(effect, MoveEffect)
        for read_or_write in (ReadEffect(effect.name, effect.span), effect.target_write)
    ]
    for effect in (*step.effects, *move_reads_and_writes):
        if (
            isinstance(effect, ReadEffect | WriteEffect)
            and effect.span.contains_offset(offset)
            and effect.span.text.endswith(effect.name[-1:])
        ):
            input_fields = job.get_fields_after_first_steps(step_index).field_by_name
            output_fields = job.get_fields_after_first_steps(step_index + 1).field_by_name
            input_field = input_fields.get(effect.name) if isinstance(effect, ReadEffect) else None
            if field := input_field or output_fields.get(effect.name):
                yield (
                    effect.span,
                    join_paragraphs(
                        format_code_block([f"{effect.name}: {field.type}"], "yaml"), format_field_origin(field)
                    ),
                )
                return
