"""Tracks which fields of an event are computed from `${dyn|...}`, so that messages can hide them by origin."""

from collections.abc import Iterator
from typing import NamedTuple

from clinker_engine.jobs.actions.enrichment import AddAction, ScriptAction
from clinker_engine.jobs.actions.infer import InferAction
from clinker_engine.jobs.effects import FlattenEffect, MoveEffect, ReadEffect, UnknownFieldsEffect, WriteEffect
from clinker_engine.jobs.expansion import ENVIRONMENT_EXPANSION_SOURCE, FIELD_EXPANSION_SOURCE, TextTemplate
from clinker_engine.jobs.field_names import is_overlapping, normalize_field_name
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.jobs.records import JobStep, iter_nested_values


class SecretFields(NamedTuple):
    """The fields that may hold a secret or a value computed from one."""

    names: frozenset[str] = frozenset()
    includes_all_fields: bool = False
    """Whether a secret may be in fields whose names depend on the data."""

    def __bool__(self) -> bool:
        return self.includes_all_fields or bool(self.names)

    def overlaps_field(self, name: str) -> bool:
        """Whether the field with the dotted `name` is secret, is inside a secret field, or contains one."""
        return self.includes_all_fields or any(is_overlapping(name, secret_name) for secret_name in self.names)


class StepSecrets(NamedTuple):
    input_secret_fields: SecretFields = SecretFields()
    uses_secret: bool = False
    """Whether the step reads a secret field, or puts a `${dyn|...}` into the event."""


def find_step_secrets(job: CheckedJob) -> dict[JobStep, StepSecrets]:
    """For each action and the output of `job`."""
    secret_fields, secrets_by_step = SecretFields(), {}
    for step in job.steps:
        if step is not job.record.input:
            secrets_by_step[step] = StepSecrets(secret_fields, uses_secret := _uses_secret(step, secret_fields, job))
            flattens_with_custom_separator = any(
                isinstance(effect, FlattenEffect) and effect.separator != "." for effect in step.effects
            )
            if secret_fields and flattens_with_custom_separator:
                secret_fields = secret_fields._replace(includes_all_fields=True)
            elif uses_secret:
                has_unknown_fields = any(isinstance(effect, UnknownFieldsEffect) for effect in step.effects)
                secret_names = secret_fields.names.union(_find_secret_writes(step, secret_fields))
                secret_fields = SecretFields(
                    secret_names, secret_fields.includes_all_fields or has_unknown_fields or _runs_loaded_lua(step, job)
                )
    return secrets_by_step


def _uses_secret(step: JobStep, secret_fields: SecretFields, job: CheckedJob) -> bool:
    # The templates of `infer` are its endpoint and its API key, which do not reach the event.
    if not isinstance(step, InferAction) and any(
        _is_secret_template(template, secret_fields) for template in step.templates
    ):
        return True
    reads_whole_event = (
        _runs_loaded_lua(step, job)
        or any(code.reads_whole_event for code in step.lua_snippets)
        or (isinstance(step, InferAction) and step.reads_whole_event)
    )
    read_names = (effect.name for effect in step.effects if isinstance(effect, ReadEffect | MoveEffect))
    return bool(secret_fields) and (reads_whole_event or any(map(secret_fields.overlaps_field, read_names)))


def _runs_loaded_lua(step: JobStep, job: CheckedJob) -> bool:
    """A function of a loaded file can read and write any field."""
    return any(
        name.path_tokens[0].text in job.lua_global_names for code in step.lua_snippets for name in code.free_names
    )


def _find_secret_writes(step: JobStep, secret_fields: SecretFields) -> Iterator[str]:
    if isinstance(step, AddAction):
        for name, value in step.field_value_pairs:
            templates = (part for part in iter_nested_values([value]) if isinstance(part, TextTemplate))
            if any(_is_secret_template(template, secret_fields) for template in templates):
                yield normalize_field_name(name)
                secret_fields = secret_fields._replace(names=secret_fields.names | {normalize_field_name(name)})
        return
    if isinstance(step, ScriptAction) and step.run:
        # A field that is only read may be a table that is mutated, as in `table.insert(tags, key)`.
        yield from (effect.name for effect in step.run.get_effects() if isinstance(effect, ReadEffect))
    for effect in step.effects:
        if isinstance(effect, WriteEffect):
            yield effect.name
        elif isinstance(effect, MoveEffect) and secret_fields.overlaps_field(effect.name):
            yield effect.target_write.name
            secret_fields = secret_fields._replace(names=secret_fields.names | {effect.target_write.name})


def _is_secret_template(template: TextTemplate, secret_fields: SecretFields) -> bool:
    return any(
        expansion.source == ENVIRONMENT_EXPANSION_SOURCE
        or (
            expansion.source == FIELD_EXPANSION_SOURCE
            and secret_fields.overlaps_field(normalize_field_name(expansion.name))
        )
        for expansion in template.expansions
    )
