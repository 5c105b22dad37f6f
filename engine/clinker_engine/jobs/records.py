"""The base records of a job, and the single-key mappings that select the kind of a step."""

import inspect
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import ClassVar, cast

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlEntry, YamlMapping, YamlNode, YamlScalar
from clinker_engine.jobs.effects import FieldEffect, UnknownFieldsEffect
from clinker_engine.jobs.expansion import TextTemplate
from clinker_engine.jobs.lua.code import LuaCode
from clinker_engine.jobs.rules import UNKNOWN_JOB_KEY, UNKNOWN_NAME_IN_JOB
from clinker_engine.shapes import Record, Shape, Struct, key
from clinker_engine.shapes.records import MissingKey, read_record
from clinker_engine.shapes.rules import INVALID_VALUE, MISSING_KEY
from clinker_engine.shapes.scalars import NO_SCALAR


class JobRecord(Record):
    unknown_key_rule = UNKNOWN_JOB_KEY
    shorthand_key: ClassVar[str] = ""
    """The key whose value may be written in place of the whole mapping."""
    accepts_unknown_keys: ClassVar[bool] = False
    """True for unsupported steps, whose full list of options is not known."""
    unsupported_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that are valid, but that this engine cannot run."""

    @cached_property
    def self_and_nested_values(self) -> list[object]:
        """This record and every value nested in it, at any depth."""
        values = [
            getattr(self, declaration.attribute_name)
            for name, declaration in self.keys.items()
            if self.has_valid_value(name)
        ]
        return [self, *iter_nested_values(values)]

    def find_unsupported_options(self) -> Iterator[tuple[Span, str]]:
        """The span and the description of each option of this record that blocks a run."""
        for name in self.unsupported_keys:
            if self.has_valid_value(name) and getattr(self, self.keys[name].attribute_name) is not False:
                yield self.get_key_span(name), f"the option `{name}`"

    def require_any_key(self, *key_names: str) -> Iterator[Diagnostic]:
        if not any(name in self.yaml.entries for name in key_names) and self.yaml.entries.keys() <= self.keys.keys():
            message = f"`{self.diagnostic_span.text}` needs " + " or ".join(f"`{name}`" for name in key_names) + "."
            yield MISSING_KEY.create_diagnostic(
                self.diagnostic_span, message, payload=MissingKey(self.yaml, self.keys[key_names[0]])
            )

    def check_exclusive_keys(self, *key_names: str) -> Iterator[Diagnostic]:
        present_keys = [name for name in key_names if self.has_valid_value(name)]
        for name in present_keys[1:]:
            yield INVALID_VALUE.create_diagnostic(
                self.get_key_span(name), f"Set either `{present_keys[0]}` or `{name}`, not both."
            )


class SingleKeyRecord(JobRecord):
    """A record in which exactly one key must be set."""

    def check(self) -> Iterator[Diagnostic]:
        yield from self.require_any_key(*self.keys)
        yield from self.check_exclusive_keys(*self.keys)


class JobStep(JobRecord):
    """An input, an action or an output."""

    kind: str = ""
    """The key that selected this step, such as `convert`."""
    step_node: YamlNode
    """The mapping that holds that key."""
    is_supported: ClassVar[bool] = True
    has_sequential_templates: ClassVar[bool] = False
    """Whether an expansion can read what the step wrote before it. If so, `get_own_effects` includes those reads."""

    @property
    def guard(self) -> LuaCode | None:
        """The condition that selects the events to act on."""
        return None

    @cached_property
    def effects(self) -> list[FieldEffect]:
        """In execution order."""
        reads_templates_first = self.has_errors or not self.has_sequential_templates
        template_reads = [read for template in self.templates if reads_templates_first for read in template.get_reads()]
        own_effects = [UnknownFieldsEffect()] if self.has_errors else self.get_own_effects()
        return [*(self.guard.get_effects() if self.guard else ()), *template_reads, *own_effects]

    def get_own_effects(self) -> Iterable[FieldEffect]:
        """The step's effects on fields, excluding the reads of its condition and its expansions."""
        return ()

    @cached_property
    def lua_snippets(self) -> list[LuaCode]:
        return [value for value in self.self_and_nested_values if isinstance(value, LuaCode)]

    @cached_property
    def templates(self) -> list[TextTemplate]:
        return [value for value in self.self_and_nested_values if isinstance(value, TextTemplate)]


class JobRecordShape[J: JobRecord](Struct[J]):
    """Reads a `JobRecord`. If it has an unknown key, missing keys are not reported: the unknown key may be LyftData's
    name for one.
    """

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> J | None:
        if self._is_shorthand(node):
            node = create_synthetic_mapping(node.span, {self.record_type.shorthand_key: node}, diagnostic_span)
        elif self.record_type.accepts_unknown_keys and not isinstance(node, YamlMapping):
            node = YamlMapping(node.span)
        return super().read(node, diagnostics, diagnostic_span)

    def resolve_alternative(self, node: YamlNode) -> Shape[object]:
        return (
            self.record_type.keys[self.record_type.shorthand_key].shape.resolve_alternative(node)
            if self._is_shorthand(node)
            else self
        )

    def _is_shorthand(self, node: YamlNode) -> bool:
        is_empty = isinstance(node, YamlScalar) and node.is_null
        return bool(self.record_type.shorthand_key) and not isinstance(node, YamlMapping) and not is_empty

    def _read_mapping(self, node: YamlMapping, diagnostics: list[Diagnostic], diagnostic_span: Span) -> J:
        record_diagnostics: list[Diagnostic] = []
        record = read_record(
            self.record_type,
            node,
            record_diagnostics,
            diagnostic_span,
            node.entries if self.record_type.accepts_unknown_keys else (),
        )
        has_unknown_keys = not node.entries.keys() <= self.record_type.keys.keys()
        diagnostics += [
            diagnostic
            for diagnostic in record_diagnostics
            if not (has_unknown_keys and diagnostic.rule is MISSING_KEY and diagnostic.span == diagnostic_span)
        ]
        return record


class StepShape[P: JobStep](Struct[P]):
    """A mapping whose single key names the kind of step. An unknown name is read as `fallback_type`."""

    def __init__(self, step_category: str, class_by_kind: dict[str, type[P]], fallback_type: type[P]) -> None:
        self.step_category = step_category
        self.shape_by_kind = {name: JobRecordShape(step_class) for name, step_class in sorted(class_by_kind.items())}
        self._fallback_shape = JobRecordShape(fallback_type)
        key_declarations = {
            name: key(shape, inspect.cleandoc(shape.record_type.__doc__ or "").replace("\n", " "), default=None)
            for name, shape in self.shape_by_kind.items()
        }
        super().__init__(
            cast(
                type[P],
                type(
                    f"{step_category.title()}Kinds",
                    (JobRecord,),
                    {"__doc__": "Exactly one of these.", **key_declarations},
                ),
            )
        )

    @property
    def fallback(self) -> P:
        return self._fallback_shape.fallback

    @property
    def description(self) -> str:
        return f"the name of an {self.step_category}, with its options under it"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> P | None:
        if not isinstance(node, YamlMapping) or not node.entries:
            return self._read_step(node, diagnostics, diagnostic_span)
        # An unchanged item is the same node object, so after a keystroke only the edited item is read again.
        cache_entry = cast(tuple[object, P | None, list[Diagnostic]] | None, node.cached_record)
        if cache_entry is None or cache_entry[0] is not self:
            step_diagnostics: list[Diagnostic] = []
            cache_entry = node.cached_record = (
                self,
                self._read_step(node, step_diagnostics, diagnostic_span),
                step_diagnostics,
            )
        _, step, cached_diagnostics = cache_entry
        diagnostics += cached_diagnostics
        return step

    def _read_step(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> P | None:
        if isinstance(node, YamlScalar) and not node.is_null:
            entries = [YamlEntry(node, YamlMapping(node.span))]
        elif isinstance(node, YamlMapping) and node.entries:
            entries = list(node.entries.values())
        else:
            self.report_mismatch(node, diagnostics, diagnostic_span)
            return None
        (kind_node, options_node), *extra_entries = entries
        step = self._read_step_options(kind_node, options_node, diagnostics if not extra_entries else [])
        for extra_key, _ in extra_entries:
            hint = f"Indent `{extra_key.text}` under `{kind_node.text}`" + ", or start it with `- `" * (
                self.step_category == "action"
            )
            diagnostics.append(
                INVALID_VALUE.create_diagnostic(
                    extra_key.inner_span, f"An {self.step_category} must have exactly one key, its name. {hint}."
                )
            )
        step.kind, step.step_node = kind_node.text, node
        return step

    def _read_step_options(self, kind_node: YamlScalar, options_node: YamlNode, diagnostics: list[Diagnostic]) -> P:
        span = kind_node.inner_span
        if (shape := self.shape_by_kind.get(kind_node.text)) is None:
            diagnostics.append(
                UNKNOWN_NAME_IN_JOB.diagnose_unknown_name(
                    span, f"Unknown {self.step_category} `{kind_node.text}`.", kind_node.text, self.shape_by_kind
                )
            )
        elif step := shape.read(options_node, diagnostics, span):
            return step
        step = self.fallback
        step.diagnostic_span, step.has_errors = span, True
        return step


def create_synthetic_mapping(span: Span, node_by_key: dict[str, YamlNode], diagnostic_span: Span) -> YamlMapping:
    """Expands a shorthand to a mapping. Its keys are not in the source text, so they get `diagnostic_span`."""
    mapping = YamlMapping(span)
    for name, value in node_by_key.items():
        key_node = YamlScalar(name, "", NO_SCALAR.region, 0, 0, False)
        key_node.span = diagnostic_span
        mapping.entries[name] = YamlEntry(key_node, value)
    return mapping


def iter_nested_values(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if isinstance(value, JobRecord):
            yield from value.self_and_nested_values
        elif type(value) is tuple or isinstance(value, list):
            yield from iter_nested_values(value)
        elif isinstance(value, dict):
            yield from iter_nested_values(value.values())
        else:
            yield value
