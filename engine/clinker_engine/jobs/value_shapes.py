"""The shapes of a job's values: field names, and text in embedded languages."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence
from clinker_engine.jobs.durations import parse_duration
from clinker_engine.jobs.expansion import TextTemplate, parse_template
from clinker_engine.jobs.json_schema import JsonSchema, parse_json_schema
from clinker_engine.jobs.lua.code import LuaCode, parse_lua
from clinker_engine.jobs.patterns import JobPattern, parse_pattern
from clinker_engine.jobs.rules import UNKNOWN_NAME_IN_JOB
from clinker_engine.jobs.time_formats import parse_time_format, parse_time_zone
from clinker_engine.shapes import (
    AnyValue,
    ChoiceShape,
    DescribedShape,
    ListOf,
    MapOf,
    ParsedScalarShape,
    ReferenceKind,
    Shape,
    SpannedString,
    TextShape,
)
from clinker_engine.shapes.rules import INVALID_VALUE
from clinker_engine.shapes.scalars import NO_SCALAR

type JobLiteral = TextTemplate | bool | int | float | list[JobLiteral] | dict[str, JobLiteral] | None
"""A JSON value whose strings may hold expansions."""


class FieldNameShape(TextShape):
    @property
    def description(self) -> str:
        return "the name of a field"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        if isinstance(node, YamlScalar) and not node.text:
            self.report_mismatch(node, diagnostics, diagnostic_span)
            return None
        return super().read(node, diagnostics, diagnostic_span)


class EmbeddedTextShape[T](DescribedShape[T]):
    """Text in an embedded language. Its errors have spans inside the text."""

    def __init__(
        self, description: str, parse: Callable[[YamlScalar, list[Diagnostic]], T | None], fallback_value: T
    ) -> None:
        super().__init__(description, fallback_value)
        self._parse = parse

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> T | None:
        if isinstance(node, YamlScalar) and (node.text or node.style) and not node.has_unset_variable:
            return self._parse(node, diagnostics)
        self.report_mismatch(node, diagnostics, diagnostic_span)
        return None


class PairsShape[T](Shape[tuple[tuple[SpannedString, T], ...]]):
    """A mapping, or a list of mappings in which a key may repeat."""

    def __init__(self, key_shape: TextShape, value_shape: Shape[T]) -> None:
        self._mapping_shape = MapOf(value_shape, key_shape)
        self._list_shape = ListOf(self._mapping_shape)

    @property
    def fallback(self) -> tuple[tuple[SpannedString, T], ...]:
        return ()

    @property
    def description(self) -> str:
        return "a mapping, or a list of pairs"

    def read(
        self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span
    ) -> tuple[tuple[SpannedString, T], ...] | None:
        if isinstance(node, YamlSequence):
            return tuple(
                pair
                for item in self._list_shape.read(node, diagnostics, diagnostic_span) or ()
                for pair in item.items()
            )
        mapping = self._mapping_shape.read(node, diagnostics, diagnostic_span)
        return None if mapping is None else tuple(mapping.items())

    def resolve_alternative(self, node: YamlNode) -> Shape[object]:
        return self._list_shape if isinstance(node, YamlSequence) else self._mapping_shape


class _LiteralShape(Shape[JobLiteral]):
    @property
    def fallback(self) -> JobLiteral:
        return None

    @property
    def description(self) -> str:
        return "any value; a string may contain `${...}`"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> JobLiteral:
        if isinstance(node, YamlMapping):
            return {name: self.read(entry.value, diagnostics, diagnostic_span) for name, entry in node.entries.items()}
        if isinstance(node, YamlSequence):
            return [self.read(item, diagnostics, diagnostic_span) for item in node.items]
        value = node.value
        if isinstance(value, float) and not math.isfinite(value):
            diagnostics.append(INVALID_VALUE.create_diagnostic(node.span, f"`{node.text}` is not a valid JSON number."))
        return parse_template(node, diagnostics) if isinstance(value, str) else value

    def get_child_shape(self, key: str | None) -> Shape[object]:
        return self


def create_choice_shape(
    choices: Mapping[str, str] | list[str] | tuple[str, ...], corrections: Mapping[str, str] | None = None
) -> ChoiceShape:
    return ChoiceShape(choices, corrections=corrections, rule=UNKNOWN_NAME_IN_JOB)


FIELD_NAME_SHAPE = FieldNameShape(ReferenceKind.FIELD)
OUTPUT_FIELD_SHAPE = FieldNameShape()
FILE_PATH_SHAPE = TextShape(ReferenceKind.FILE)
ANY_VALUE_SHAPE = AnyValue()
LITERAL_SHAPE = _LiteralShape()
JOB_DURATION_SHAPE = ParsedScalarShape("a duration such as `500ms`, `90s` or `1h30m`", parse_duration, 0.0)
"""In seconds."""
SEPARATOR_SHAPE = ParsedScalarShape("text that is not empty", lambda text: text or None, "")
CSV_DELIMITER_SHAPE = ParsedScalarShape(
    "one character", lambda text: text if len(text) == 1 and text not in '"\r\n' else None, ""
)
TEMPLATE_SHAPE = EmbeddedTextShape("text, which may contain `${...}`", parse_template, TextTemplate((), NO_SCALAR))
LUA_EXPRESSION_SHAPE = EmbeddedTextShape("a Lua expression", partial(parse_lua, is_block=False), LuaCode(NO_SCALAR))
LUA_STATEMENTS_SHAPE = EmbeddedTextShape("Lua statements", partial(parse_lua, is_block=True), LuaCode(NO_SCALAR))
REGEX_SHAPE = EmbeddedTextShape("a regular expression", parse_pattern, JobPattern(NO_SCALAR, (), ()))
JSON_SCHEMA_SHAPE = EmbeddedTextShape("a JSON Schema, as a string", parse_json_schema, JsonSchema(True, NO_SCALAR))
TIME_FORMAT_SHAPE = EmbeddedTextShape("a time format", parse_time_format, "")
TIME_ZONE_SHAPE = EmbeddedTextShape("a time zone, such as `Europe/Oslo`", parse_time_zone, "")
