"""Actions that parse text into fields, or expand one event into several."""

import re
from collections.abc import Iterable, Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.jobs.actions.base import JobAction, ParsingAction
from clinker_engine.jobs.actions.restructuring import CONVERSION_SHAPE, JSON_TYPE_BY_CONVERSION
from clinker_engine.jobs.effects import (
    ANY_TYPE,
    FieldEffect,
    RemoveEffect,
    UnknownFieldsEffect,
    WriteEffect,
    create_read_effect,
    create_write_effect,
)
from clinker_engine.jobs.value_shapes import (
    CSV_DELIMITER_SHAPE,
    FIELD_NAME_SHAPE,
    OUTPUT_FIELD_SHAPE,
    REGEX_SHAPE,
    SEPARATOR_SHAPE,
    PairsShape,
    create_choice_shape,
)
from clinker_engine.shapes import BOOLEAN, TEXT, ListOf, SpannedString, key, optional
from clinker_engine.shapes.rules import INVALID_VALUE

GROUP_REFERENCE_PATTERN = re.compile(r"\$(?:\$|(\w+)|\{(\w+)\})")
"""A reference to a capture group in an `output-pattern`."""


class JsonAction(ParsingAction):
    """Parses JSON text, and merges the keys of the object into the event."""

    output_field = key(
        OUTPUT_FIELD_SHAPE,
        "Write the parsed value to this field instead of merging it.",
        default=None,
        name="output-field",
    )

    def get_output_effects(self) -> Iterable[FieldEffect]:
        return [
            create_write_effect(self.output_field, self.diagnostic_span) if self.output_field else UnknownFieldsEffect()
        ]


class XmlAction(JsonAction):
    """Parses XML text. The root element becomes a field; attributes are `@name`, and repeated elements an array."""

    arrays = optional(ListOf(TEXT), "Elements that become an array even if they occur only once.")


class CsvAction(ParsingAction):
    """Parses a row of CSV into fields."""

    delim = key(
        CSV_DELIMITER_SHAPE,
        "The column delimiter. By default it is detected from the header: `,`, `;`, tab or `|`.",
        default=None,
    )
    header = key(
        BOOLEAN,
        ("Whether the first row of each file names the columns. By default true, unless `fields` is given."),
        default=None,
    )
    fields = optional(
        PairsShape(OUTPUT_FIELD_SHAPE, CONVERSION_SHAPE),
        "Columns and their types. Without a header, list every column in order.",
    )
    autoconvert = key(BOOLEAN, "Convert cells that are valid JSON numbers or booleans to those types.", default=False)

    @property
    def has_header(self) -> bool:
        return not self.fields if self.header is None else self.header

    def check(self) -> Iterator[Diagnostic]:
        if not self.has_header and not self.fields:
            yield INVALID_VALUE.create_diagnostic(
                self.get_value_span("header"), "Without a header, `fields` must name the columns."
            )

    def get_output_effects(self) -> Iterator[FieldEffect]:
        if self.has_header:
            yield UnknownFieldsEffect()
        for name, conversion in self.fields:
            yield create_write_effect(name, self.diagnostic_span, JSON_TYPE_BY_CONVERSION.get(conversion, ANY_TYPE))


class ExtractAction(ParsingAction):
    """Matches a regular expression, and writes each capture group to a field."""

    pattern = key(
        REGEX_SHAPE,
        ("A regular expression, searched anywhere in the text. A named group, `(?P<name>...)`, becomes a field."),
    )
    output_fields = optional(
        ListOf(OUTPUT_FIELD_SHAPE), "Names for the unnamed groups, in order.", name="output-fields"
    )
    output_pattern = key(
        TEXT, "A template that refers to the groups as `$1` or `${name}`.", default=None, name="output-pattern"
    )
    output_field = key(
        OUTPUT_FIELD_SHAPE,
        "The field to write `output-pattern` to. By default, the input field.",
        default=None,
        name="output-field",
    )
    drop = key(BOOLEAN, "Drop events that do not match.", default=False)
    warnings = key(BOOLEAN, "Log a warning for events that do not match.", default=True)
    warning = key(BOOLEAN, "A legacy alias of `warnings`.", default=True)

    @property
    def capture_group_writes(self) -> list[tuple[int, WriteEffect]]:
        """Each capture group that becomes a field, as its number and the write of that field."""
        output_names = iter(self.output_fields)
        group_writes = []
        for group_number, group in enumerate(self.pattern.capture_groups, 1):
            if group.name:
                group_writes.append((group_number, WriteEffect(group.name, group.span, "string", self.drop)))
            elif name := next(output_names, None):
                group_writes.append(
                    (group_number, create_write_effect(name, group.span, "string", is_always_present=self.drop))
                )
        return group_writes

    @property
    def group_number_by_reference(self) -> dict[str, int]:
        """The group number for each name or number that `output-pattern` may refer to."""
        group_number_by_digits = {
            str(group_number): group_number for group_number in range(len(self.pattern.capture_groups) + 1)
        }
        return group_number_by_digits | {write.name: group_number for group_number, write in self.capture_group_writes}

    def check(self) -> Iterator[Diagnostic]:
        unnamed_group_count = sum(not group.name for group in self.pattern.capture_groups)
        for name in self.output_fields[unnamed_group_count:]:
            yield INVALID_VALUE.create_diagnostic(
                name.span,
                f"`{name}` has no capture group. The number of unnamed groups in the pattern is {unnamed_group_count}.",
            )
        if self.output_pattern:
            yield from self._check_group_references(self.output_pattern)

    def _check_group_references(self, output_pattern: SpannedString) -> Iterator[Diagnostic]:
        for match in GROUP_REFERENCE_PATTERN.finditer(output_pattern):
            if match.lastindex and (name := match[match.lastindex]) not in self.group_number_by_reference:
                span = output_pattern.scalar.get_span(*match.span(match.lastindex))
                yield INVALID_VALUE.diagnose_unknown_name(
                    span, f"The pattern has no group `{name}`.", name, self.group_number_by_reference
                )

    def get_output_effects(self) -> Iterator[FieldEffect]:
        yield from (write for _, write in self.capture_group_writes)
        if self.output_pattern:
            yield create_write_effect(
                self.output_field or self.input_field, self.diagnostic_span, "string", is_always_present=self.drop
            )


class KeyValueAction(ParsingAction):
    """Parses pairs such as `status=200 user="Ida B"` into fields."""

    delim = key(SEPARATOR_SHAPE, "The delimiter between pairs. By default, any whitespace.", default=None)
    key_value_delim = key(
        SEPARATOR_SHAPE, "The delimiter between a key and its value.", default="=", name="key-value-delim"
    )
    autoconvert = key(BOOLEAN, "Convert values that are valid JSON numbers or booleans to those types.", default=False)
    multiple = key(
        create_choice_shape(
            {
                "array": "Collect its values in an array.",
                "first": "Keep the first value.",
                "last": "Keep the last value.",
            }
        ),
        "What to do when a key is repeated.",
        default="array",
    )


class ExpandEventsAction(JobAction):
    """Emits one event for each item of an array. Each event keeps the other fields."""

    input_field = key(FIELD_NAME_SHAPE, "The field that holds the array.", name="input-field")
    output_field = key(
        OUTPUT_FIELD_SHAPE,
        "The field to write the item to. By default, an object's keys are merged into the event.",
        default=None,
        name="output-field",
    )

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield (input_read := create_read_effect(self.input_field, self.diagnostic_span))
        yield RemoveEffect(input_read.name, input_read.span)
        yield (
            create_write_effect(self.output_field, self.diagnostic_span) if self.output_field else UnknownFieldsEffect()
        )
