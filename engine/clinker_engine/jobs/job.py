"""A checked job, which the editor features query and the runtime executes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.paths import find_path_error, find_workspace_root, is_inside
from clinker_engine.base.workspace import Workspace
from clinker_engine.base.yaml.tree import YamlScalar
from clinker_engine.jobs.actions.base import JobAction
from clinker_engine.jobs.actions.enrichment import CsvStringifyAction, EnrichAction
from clinker_engine.jobs.actions.infer import InferAction, ModelSettings
from clinker_engine.jobs.actions.validation import AbortAction, MessageAction
from clinker_engine.jobs.context import JobContext
from clinker_engine.jobs.effects import FieldEffect
from clinker_engine.jobs.expansion import ENVIRONMENT_EXPANSION_SOURCE, TextTemplate, parse_template
from clinker_engine.jobs.field_flow import EventFields
from clinker_engine.jobs.file import JobFile
from clinker_engine.jobs.json_schema import JsonSchema
from clinker_engine.jobs.lua.code import LuaCode
from clinker_engine.jobs.records import JobRecord, JobStep
from clinker_engine.jobs.rules import RUN_BLOCKING_RULES, UNSET_JOB_VARIABLE, UNSUPPORTED_JOB_FEATURE

LUA_INIT_FILE_NAME = "init.lua"
ENDPOINT_CONTEXT_KEY = "endpoint"
"""The context key that is used when `infer` has no `endpoint`."""

_URL_HOST_PATTERN = re.compile(r"^\w+://(?:[^/?#$]*@)?([^/?#$]+)(?:[/?#].*)?$", re.DOTALL)


class CheckedJob:
    def __init__(self, workspace: Workspace, path: Path, record: JobFile, context: JobContext) -> None:
        self.workspace = workspace
        self.record = record
        self.context = context
        self.path = path
        self.directory = path.parent
        self.workspace_root = find_workspace_root(workspace, path)
        self.output_directory = workspace.options.base_dir or self.directory
        self.diagnostics: list[Diagnostic] = []
        self.lua_code_by_path_text: dict[str, LuaCode] = {}
        """Keyed by the path in the job's text. Includes `LUA_INIT_FILE_NAME` if it exists."""
        self.json_schema_by_path_text: dict[str, JsonSchema] = {}
        self.lookup_header_by_action: dict[EnrichAction, Sequence[str]] = {}
        """The header of each lookup table that could be read."""

    @property
    def name(self) -> str:
        return self.context.job_name

    @cached_property
    def steps(self) -> list[JobStep]:
        return [step for step in (self.record.input, *self.record.actions, self.record.output) if step]

    @property
    def all_model_settings(self) -> list[ModelSettings]:
        return [
            action.model_settings
            for action in self.record.actions
            if isinstance(action, InferAction) and action.model_settings
        ]

    @cached_property
    def step_labels(self) -> list[str]:
        """A unique label for each step: `input`, `convert`, `convert 2`, `output`."""
        kind_counts = Counter(["output"])
        action_labels = []
        for kind in (action.kind for action in self.record.actions):
            kind_counts[kind] += 1
            action_labels.append(f"{kind} {kind_counts[kind]}" if kind_counts[kind] > 1 else kind)
        return ["input"] * bool(self.record.input) + action_labels + ["output"] * bool(self.record.output)

    @property
    def lua_global_names(self) -> set[str]:
        """The globals that the loaded files define."""
        return {name for code in self.lua_code_by_path_text.values() for name in code.assigned_names}

    def iter_step_output_fields(self) -> Iterator[tuple[JobStep, EventFields]]:
        """Each step with its output fields. The same `EventFields` object is yielded each time, and mutated in
        between.
        """
        fields = EventFields(has_unknown_fields=not self.record.input, lua_global_names=self.lua_global_names)
        for step in self.steps:
            effects: Iterable[FieldEffect] = step.effects
            if isinstance(step, EnrichAction) and step in self.lookup_header_by_action:
                effects = step.get_effects_for_header(self.lookup_header_by_action[step])
            fields.apply_effects(effects, is_unconditional=step.guard is None)
            yield step, fields

    def get_fields_after_first_steps(self, step_count: int) -> EventFields:
        """The output fields of the first `step_count` steps."""
        step_fields = islice(self.iter_step_output_fields(), step_count - 1, None) if step_count else ()
        return next((fields for _, fields in step_fields), EventFields(has_unknown_fields=True))

    def get_model_endpoint(self, model_settings: ModelSettings) -> TextTemplate | None:
        if model_settings.endpoint or not isinstance(
            value := self.context.get_value(ENDPOINT_CONTEXT_KEY), str | YamlScalar
        ):
            return model_settings.endpoint
        return parse_template(Fragment(value, model_settings.diagnostic_span) if isinstance(value, str) else value, [])

    def find_path_error(self, directory: Path, path_text: str) -> str | None:
        """An error message if `path_text` may not be used, else None."""
        if "\0" not in path_text and is_inside(directory / path_text, self.workspace_root):
            return None
        return find_path_error(self.workspace, self.workspace_root, directory, path_text, allow_parent_segments=True)

    def get_run_blockers(self, *, uses_declared_input: bool, uses_declared_output: bool) -> list[Diagnostic]:
        """The diagnostics that block the run of a job without errors, even if a comment silences them.

        The input's are omitted unless `uses_declared_input`, and the output's unless `uses_declared_output`.
        """
        connector_usages = ((self.record.input, uses_declared_input), (self.record.output, uses_declared_output))
        unused_connector_spans = [step.step_node.span for step, is_used in connector_usages if step and not is_used]
        missing_library_diagnostics = (
            action.required_library.check_installed(action.diagnostic_span)
            for action in self.record.actions
            if action.required_library
        )
        return [
            diagnostic
            for diagnostic in (
                *self.diagnostics,
                *self.find_unsupported_features(),
                *filter(None, missing_library_diagnostics),
            )
            if diagnostic.rule in RUN_BLOCKING_RULES
            and not any(span.contains_start_of(diagnostic.span) for span in unused_connector_spans)
        ]

    def find_unset_variables(self) -> Iterator[Diagnostic]:
        """Each diagnostic's `payload` is the variable's name. A message shows placeholders, so it needs no value."""
        templates = [*step.templates for step in self.steps if not isinstance(step, MessageAction | AbortAction)]
        templates += filter(
            None,
            (
                self.get_model_endpoint(model_settings)
                for model_settings in self.all_model_settings
                if not model_settings.endpoint
            ),
        )
        for source, name, fallback, span in (*template.expansions for template in templates):
            if (
                source == ENVIRONMENT_EXPANSION_SOURCE
                and fallback is None
                and name not in self.workspace.environment.values
            ):
                message = f"The environment variable `{name}` is not set."
                yield UNSET_JOB_VARIABLE.create_diagnostic(span, message, payload=name)

    def get_csv_header_action(self) -> CsvStringifyAction | None:
        """The `csv-stringify` with `header: true` whose rows the output writes."""
        written_field_name = self.record.output and self.record.output.input_field
        actions = (action for action in reversed(self.record.actions) if isinstance(action, CsvStringifyAction))
        action = next((action for action in actions if action.output_field == written_field_name), None)
        return action if action and action.header else None

    def get_model_hosts(self) -> list[str]:
        """The hosts that `infer` would send events to. A host from a variable is shown as its placeholder."""
        templates = filter(None, map(self.get_model_endpoint, self.all_model_settings))
        return list(
            dict.fromkeys(_URL_HOST_PATTERN.sub(r"\1", template.fragment.text.strip()) for template in templates)
        )

    def find_unsupported_features(self) -> Iterator[Diagnostic]:
        for step in self.steps:
            if step.has_errors:
                continue
            is_input = step is self.record.input
            step_category = "action" if isinstance(step, JobAction) else "input" if is_input else "output"
            hint = " To test the actions, run with `--input FILE`." * is_input
            unsupported_options = [
                option
                for record in step.self_and_nested_values
                if isinstance(record, JobRecord)
                for option in record.find_unsupported_options()
            ]
            for span, feature_description in (
                unsupported_options
                if step.is_supported
                else [(step.diagnostic_span, f"the {step_category} `{step.kind}`")]
            ):
                yield UNSUPPORTED_JOB_FEATURE.create_diagnostic(
                    span, f"This engine cannot run {feature_description}.{hint}"
                )
