"""Renames a top-level field that a job creates."""

import re
from collections.abc import Iterator

from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import parse_plain_scalar
from clinker_engine.jobs.actions.enrichment import AddAction, EnrichAction, ScriptAction
from clinker_engine.jobs.actions.parsing import CsvAction, ExtractAction
from clinker_engine.jobs.actions.validation import AssertAction
from clinker_engine.jobs.connectors import EchoInput
from clinker_engine.jobs.effects import FlattenEffect
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.lua.library import MEMBERS_BY_LIBRARY, RESERVED_GLOBAL_NAMES
from clinker_engine.jobs.lua.tokens import KEYWORDS
from clinker_lsp.features.edits.change import RefactoringError, WorkspaceChange
from clinker_lsp.features.jobs.references import FieldReference, JobFieldIndex, SelectedField


def prepare_field_rename(job: CheckedJob, offset: int) -> Span | None:
    field_index = JobFieldIndex(job)
    if (field := field_index.find_field_at(offset)) is None:
        return None
    for reason in _iter_rename_errors(field_index, field):
        raise RefactoringError(reason)
    return field.reference.get_last_segment_span(field.name)


def rename_field(job: CheckedJob, offset: int, new_name: str) -> WorkspaceChange | None:
    field_index = JobFieldIndex(job)
    if (field := field_index.find_field_at(offset)) is None:
        return None
    if new_name == field.name:
        return WorkspaceChange()
    for reason in (*_iter_rename_errors(field_index, field), *_iter_new_name_errors(field_index, new_name)):
        raise RefactoringError(reason)
    spans = dict.fromkeys(
        reference.get_last_segment_span(field.name) for reference in field_index.get_references(field)
    )
    writes_whole_events = not (job.record.output and job.record.output.input_field)
    reaches_output = (
        writes_whole_events and field_index.removal_count_by_name[field.name] == field.reference.prior_removal_count
    )
    notice = f"The output's events now have `{new_name}` instead of `{field.name}`." if reaches_output else ""
    return WorkspaceChange([Edit(span, new_name) for span in spans], notice=notice)


def _iter_rename_errors(field_index: JobFieldIndex, field: SelectedField) -> Iterator[str]:
    job, name, references = field_index.job, field.name, field_index.get_references(field)
    first_reference = references[0]
    if any(diagnostic.is_error for diagnostic in job.diagnostics):
        yield "Correct the job's errors first."
    if "." in name:
        yield "Only a top-level field can be renamed."
    is_from_data = isinstance(first_reference.step, EchoInput) or (
        isinstance(first_reference.step, CsvAction) and first_reference.step.has_header
    )
    if (
        not (first_reference.is_write and first_reference.name == name and first_reference.segment_spans)
        or is_from_data
    ):
        yield f"`{name}` comes from the data, or is a default name. Add a `rename` action instead."
    if _can_keep_data_value(job, first_reference):
        yield (
            f"If the data has a field `{name}`, `{first_reference.step.kind}` can keep its value, which the new name "
            "would not have. Add a `rename` action instead, or first make this action always overwrite the field."
        )
    for reference in references:
        if not reference.segment_spans:
            yield f"`{reference.step.kind}` uses `{name}` without spelling it in this file, so it cannot be renamed."
    name_pattern = re.compile(rf"\b{re.escape(name)}\b")
    if any(name_pattern.search(text) for text in _iter_unindexed_texts(job)):
        yield f"`{name}` appears in a schema, an `output-pattern` or Lua code whose fields cannot be resolved."
    flatten_effects = (effect for step in job.steps for effect in step.effects if isinstance(effect, FlattenEffect))
    flattened_prefixes = tuple(name + effect.separator for effect in flatten_effects if effect.separator != ".")
    if any(reference.top_level_name.startswith(flattened_prefixes) for reference in field_index.references):
        yield f"`flatten` derives other field names from `{name}`, so it cannot be renamed."


def _can_keep_data_value(job: CheckedJob, write: FieldReference) -> bool:
    """Whether `write`, the first reference to a field, can leave a value from the data in that field."""
    if isinstance(input_step := job.steps[0], EchoInput) and write.name not in input_step.step_node.span.text:
        return False
    match step := write.step:
        case AddAction() | EnrichAction():
            is_default_value = not step.overwrite
        case ScriptAction():
            assigned_names = [name for name, _ in (*step.let, *step.literal_assignments)]
            is_default_value = write.name in assigned_names and not step.overwrite and step.merge != "overwrite"
        case _:
            is_default_value = False
    step_index = next(index for index, other_step in enumerate(job.steps) if other_step is step)
    return (
        (is_default_value or step.guard is not None)
        and not write.prior_removal_count
        and job.get_fields_after_first_steps(step_index).has_unknown_fields
    )


def _iter_unindexed_texts(job: CheckedJob) -> Iterator[str]:
    """The texts that can name a field without a `FieldReference`."""
    yield from (code.fragment.text for code in job.lua_code_by_path_text.values())
    yield from (job.workspace.get_file(job.directory / name).text for name in job.json_schema_by_path_text)
    for step in job.steps:
        yield from (code.fragment.text for code in step.lua_snippets if code.reads_whole_event)
        if isinstance(step, AssertAction) and step.schema:
            yield step.step_node.span.text
        elif isinstance(step, ExtractAction) and step.output_pattern:
            yield step.output_pattern


def _iter_new_name_errors(field_index: JobFieldIndex, new_name: str) -> Iterator[str]:
    reserved_names = {
        RAW_FIELD,
        *KEYWORDS,
        *RESERVED_GLOBAL_NAMES,
        *MEMBERS_BY_LIBRARY,
        *field_index.job.lua_global_names,
    }
    if not (new_name.isascii() and new_name.isidentifier()) or parse_plain_scalar(new_name) != new_name:
        yield f"`{new_name}` is not a valid field name here. Use ASCII letters, digits and `_`."
    if new_name in reserved_names:
        yield f"`{new_name}` is reserved."
    known_names = {
        name.partition(".")[0]
        for _, fields in field_index.job.iter_step_output_fields()
        for name in fields.field_by_name
    }
    if new_name in field_index.removal_count_by_name or new_name in known_names:
        yield f"This job already has a field named `{new_name}`."
