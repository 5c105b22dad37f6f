"""Lints for a whole job: the order of its actions, inline secrets, and its output field."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

from clinker_engine.base.diagnostics import Diagnostic, Fix, Note
from clinker_engine.base.span import Edit
from clinker_engine.base.yaml.tree import (
    YamlMapping,
    YamlNode,
    YamlScalar,
    YamlSequence,
    quote_unless_safe,
)
from clinker_engine.jobs.actions.base import ActionStage, JobAction, ParsingAction
from clinker_engine.jobs.actions.validation import FilterAction
from clinker_engine.jobs.edits import create_item_insertion, create_move_above_edits, is_movable
from clinker_engine.jobs.effects import (
    ALL_FIELDS_WILDCARD,
    FieldEffect,
    FlattenEffect,
    KeepOnlyEffect,
    MoveEffect,
    ReadEffect,
    RemoveEffect,
    RetypeEffect,
    UnknownFieldsEffect,
    WriteEffect,
    create_read_effect,
)
from clinker_engine.jobs.field_flow import EventFields
from clinker_engine.jobs.field_names import is_overlapping, normalize_field_name
from clinker_engine.jobs.file import JobFile
from clinker_engine.jobs.rules import ACTION_ORDER, INLINE_SECRET, OUTPUT_FIELD_MAY_BE_MISSING

_SECRET_KEY_PATTERN = re.compile(
    r"(?:api.?key|secret(?:.?(?:access.?)?key)?|password|token|authorization)$", re.IGNORECASE
)
_AUTHORIZATION_SCHEME_PATTERN = re.compile(r"(?:Bearer|Basic|Splunk) +|")


def check_action_order(job_file: JobFile) -> Iterator[Diagnostic]:
    for index, action in enumerate(job_file.actions):
        target_index = index
        while target_index and _should_precede(action, job_file.actions[target_index - 1]):
            target_index -= 1
        if target_index < index:
            yield _create_order_warning(job_file, action, job_file.actions[target_index])


def _should_precede(action: JobAction, earlier_action: JobAction) -> bool:
    if (
        not action.stage
        or not earlier_action.stage
        or action.stage >= earlier_action.stage
        or action.has_errors
        or earlier_action.has_errors
    ):
        return False
    return not _is_order_required(earlier_action, action)


def _is_order_required(earlier_action: JobAction, action: JobAction) -> bool:
    """Whether one action changes a field that the other reads or changes.

    A field that is read before it is parsed, or compared with a number before it is converted, is the mistake that
    the lint reports, so it does not require the order.
    """
    if any(
        isinstance(effect, UnknownFieldsEffect | FlattenEffect | KeepOnlyEffect) for effect in earlier_action.effects
    ):
        return True
    earlier_changed_names = [*_get_affected_field_names(earlier_action, WriteEffect, RetypeEffect, RemoveEffect)]
    earlier_read_names = [*_get_affected_field_names(earlier_action, ReadEffect)]
    # A filter on a parser's input selects what is parsed, as when it drops the comment lines above a CSV header.
    if (
        isinstance(action, ParsingAction)
        and isinstance(earlier_action, FilterAction)
        and _has_overlap([normalize_field_name(action.input_field)], earlier_read_names)
    ):
        return True
    number_names = {
        effect.name
        for effect in earlier_action.effects
        if isinstance(effect, ReadEffect) and effect.number_comparison_operator
    }
    overwritten_names = (
        *_get_affected_field_names(action, RemoveEffect),
        *(() if action.stage is ActionStage.PARSE else _get_affected_field_names(action, WriteEffect)),
        *(name for name in _get_affected_field_names(action, RetypeEffect) if name not in number_names),
    )
    used_names = _get_affected_field_names(action, ReadEffect, WriteEffect, RetypeEffect, RemoveEffect)
    return (
        _has_overlap(used_names, earlier_changed_names)
        or _has_overlap(overwritten_names, earlier_read_names)
        or any(
            _restructures_field(effect, name)
            for effect, name in product(action.effects, (*earlier_read_names, *earlier_changed_names))
        )
    )


def _restructures_field(effect: FieldEffect, name: str) -> bool:
    """Whether `effect` can rename or remove the field `name` without naming it."""
    if isinstance(effect, KeepOnlyEffect):
        return not _has_overlap([name], effect.names)
    return isinstance(effect, FlattenEffect) and "." in name


def _get_affected_field_names(
    action: JobAction, *effect_types: type[ReadEffect | WriteEffect | RetypeEffect | RemoveEffect]
) -> Iterator[str]:
    for effect in action.effects:
        basic_effects = [effect]
        if isinstance(effect, MoveEffect):
            name_and_span = effect.name, effect.span
            basic_effects = [ReadEffect(*name_and_span), effect.target_write]
            if not effect.keeps_source:
                basic_effects.append(RemoveEffect(*name_and_span))
        yield from (basic_effect.name for basic_effect in basic_effects if isinstance(basic_effect, effect_types))


def _has_overlap(names: Iterable[str], other_names: Iterable[str]) -> bool:
    return any(ALL_FIELDS_WILDCARD in pair or is_overlapping(*pair) for pair in product(names, other_names))


def _create_order_warning(job_file: JobFile, action: JobAction, earlier_action: JobAction) -> Diagnostic:
    message = (
        f"`{action.kind}` should come before `{earlier_action.kind}`. The recommended order is parse, shape, "
        "enrich, validate, signal."
    )
    actions_node = job_file.yaml.get("actions")
    can_move = isinstance(actions_node, YamlSequence) and is_movable(
        actions_node, earlier_action.step_node, action.step_node
    )
    fixes = (
        [
            Fix(
                f"Move above `{earlier_action.kind}`",
                create_move_above_edits(action.step_node, earlier_action.step_node),
            )
        ]
        if can_move
        else []
    )
    note = Note(earlier_action.diagnostic_span, f"`{earlier_action.kind}` is here.")
    return ACTION_ORDER.create_diagnostic(action.diagnostic_span, message, *fixes, notes=(note,))


def check_output_input_field(job_file: JobFile, fields: EventFields) -> Iterator[Diagnostic]:
    if not job_file.output or not (field_name := job_file.output.input_field) or field_name.scalar.has_unset_variable:
        return
    output_read = create_read_effect(field_name, field_name.span)
    if fields.check_read(output_read) and not fields.is_always_present(output_read.name):
        key_text = quote_unless_safe(field_name, in_flow=True)
        edit = _create_action_insertion(job_file, f'add: {{ kv-pairs: {{ {key_text}: "" }} }}')
        message = f"An event may lack `{field_name}`, and no line is written for such an event."
        yield OUTPUT_FIELD_MAY_BE_MISSING.create_diagnostic(
            field_name.span, message, *[Fix("Give it a default", (edit,))] if edit else []
        )


def _create_action_insertion(job_file: JobFile, action_text: str) -> Edit | None:
    """Appends `action_text`, but above any trailing validation actions, so that `action-order` is not triggered."""
    actions_node = job_file.yaml.get("actions")
    if actions_node is None and not job_file.yaml.is_flow:
        output_key_span = job_file.get_key_span("output")
        return Edit(
            output_key_span._replace(relative_end=output_key_span.relative_start),
            f"actions:{output_key_span.file.newline}  - {action_text}{output_key_span.file.newline}",
        )
    if (
        not isinstance(actions_node, YamlSequence)
        or not job_file.actions
        or not is_movable(actions_node, job_file.actions[-1].step_node)
    ):
        return None
    next_action = None
    for action in reversed(job_file.actions):
        if not action.stage or action.stage < ActionStage.VALIDATE:
            break
        next_action = action
    return create_item_insertion(actions_node, action_text, next_action.step_node if next_action else None)


def is_inline_secret(key_name: str, scalar: YamlScalar) -> bool:
    return (
        bool(_SECRET_KEY_PATTERN.search(key_name) and scalar.text)
        and isinstance(scalar.value, str)
        and "${" not in scalar.text
    )


def check_inline_secrets(node: YamlNode | None) -> Iterator[Diagnostic]:
    """Reports inline secrets under `node`. Pass only settings: in most actions the keys are field names, such as
    `token`.
    """
    for item in node.items if isinstance(node, YamlSequence) else ():
        yield from check_inline_secrets(item)
    for name, (_, value) in node.entries.items() if isinstance(node, YamlMapping) else ():
        if not isinstance(value, YamlScalar):
            yield from check_inline_secrets(value)
        elif is_inline_secret(name, value) and "{" not in value.span.text:
            scheme_match = _AUTHORIZATION_SCHEME_PATTERN.match(value.text)
            variable_name = "OPENAI_API_KEY" if name == "api-key" else re.sub(r"\W", "_", name).upper()
            edit = value.create_edit(
                scheme_match.end() if scheme_match else 0, len(value.text), f"${{dyn|{variable_name}}}"
            )
            message = f"`{name}` is a secret. Keep it out of the file, as `${{dyn|{variable_name}}}`."
            yield INLINE_SECRET.create_diagnostic(
                value.inner_span, message, Fix(f"Read it from `{variable_name}`", (edit,))
            )
