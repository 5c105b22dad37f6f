"""Actions that add fields."""

from collections.abc import Iterable, Iterator, Sequence

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.jobs.actions.base import ActionStage, JobAction
from clinker_engine.jobs.effects import (
    ANY_TYPE,
    FieldEffect,
    UnknownFieldsEffect,
    WriteEffect,
    create_read_effect,
    create_write_effect,
    get_json_type,
)
from clinker_engine.jobs.expansion import FIELD_EXPANSION_SOURCE, TextTemplate
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.jobs.records import iter_nested_values
from clinker_engine.jobs.time_formats import ISO_FORMAT_NAME, UNITS_PER_SECOND_BY_EPOCH_FORMAT
from clinker_engine.jobs.value_shapes import (
    ANY_VALUE_SHAPE,
    CSV_DELIMITER_SHAPE,
    FIELD_NAME_SHAPE,
    FILE_PATH_SHAPE,
    JOB_DURATION_SHAPE,
    LITERAL_SHAPE,
    LUA_EXPRESSION_SHAPE,
    LUA_STATEMENTS_SHAPE,
    OUTPUT_FIELD_SHAPE,
    TIME_FORMAT_SHAPE,
    TIME_ZONE_SHAPE,
    JobLiteral,
    PairsShape,
    create_choice_shape,
)
from clinker_engine.shapes import BOOLEAN, TEXT, ListOf, SpannedString, key, optional

_FIELD_VALUES_SHAPE = PairsShape(OUTPUT_FIELD_SHAPE, LITERAL_SHAPE)
_OVERWRITE_DOC = "Replace existing fields. By default they keep their value."


class AddAction(JobAction):
    """Adds fields to the event."""

    stage = ActionStage.ENRICH
    has_sequential_templates = True

    kv_pairs = optional(
        _FIELD_VALUES_SHAPE, "The fields to add, and their values. A string may contain `${...}`.", name="kv-pairs"
    )
    output_fields = optional(_FIELD_VALUES_SHAPE, "An alias of `kv-pairs`.", name="output-fields")
    fields = optional(_FIELD_VALUES_SHAPE, "A legacy alias of `kv-pairs`.")
    overwrite = key(BOOLEAN, _OVERWRITE_DOC, default=False)

    @property
    def field_value_pairs(self) -> list[tuple[SpannedString, JobLiteral]]:
        return [*self.kv_pairs, *self.output_fields, *self.fields]

    def check(self) -> Iterator[Diagnostic]:
        return self.require_any_key("kv-pairs", "output-fields", "fields")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        return _iter_literal_effects(self.field_value_pairs)


class EnrichAction(JobAction):
    """Adds columns from the matching row of a CSV table."""

    stage = ActionStage.ENRICH

    lookup_file = key(FILE_PATH_SHAPE, "A CSV file with a header, relative to the job's directory.", name="lookup-file")
    match = key(
        PairsShape(FIELD_NAME_SHAPE, TEXT), "Pairs of `field: column`. A row matches if all pairs are equal as text."
    )
    add = optional(
        PairsShape(OUTPUT_FIELD_SHAPE, TEXT),
        "Pairs of `field: column` to add. By default, every column that is not in `match`.",
    )
    delim = key(
        CSV_DELIMITER_SHAPE,
        "The column delimiter. By default it is detected from the header: `,`, `;`, tab or `|`.",
        default=None,
    )
    autoconvert = key(BOOLEAN, "Convert cells that are valid JSON numbers or booleans to those types.", default=False)
    overwrite = key(BOOLEAN, _OVERWRITE_DOC, default=False)
    on_miss = key(
        create_choice_shape(
            {"warn": "Keep the event, with a warning.", "keep": "Keep the event.", "drop": "Drop the event."}
        ),
        "What to do when no row matches.",
        default="warn",
        name="on-miss",
    )

    @property
    def used_lookup_columns(self) -> list[SpannedString]:
        return [column for _, column in (*self.match, *self.add)]

    def get_effects_for_header(self, column_names: Sequence[str]) -> Iterator[FieldEffect]:
        """`effects`, given that the lookup table has `column_names`."""
        key_columns = {column for _, column in self.match}
        for effect in self.effects:
            if isinstance(effect, UnknownFieldsEffect):
                field_names = (normalize_field_name(name) for name in column_names if name and name not in key_columns)
                field_type = ANY_TYPE if self.autoconvert else "string"
                yield from (
                    WriteEffect(name, self.lookup_file.span, field_type, self.on_miss == "drop") for name in field_names
                )
            else:
                yield effect

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield from (create_read_effect(name, self.diagnostic_span) for name, _ in self.match)
        field_type, is_always_present = ANY_TYPE if self.autoconvert else "string", self.on_miss == "drop"
        yield from (
            create_write_effect(name, name.span, field_type, is_always_present=is_always_present)
            for name, _ in self.add
        )
        if not self.add:
            yield UnknownFieldsEffect()


class TimeAction(JobAction):
    """Parses a timestamp, or takes the current time, and writes it in another format."""

    stage = ActionStage.ENRICH
    unsupported_keys = (
        "when",
        "output-tag",
        "output-fields",
        "time-range-start-field",
        "time-range-length-field",
        "local",
    )

    input_field = key(
        FIELD_NAME_SHAPE,
        "The field that holds the timestamp. By default, the current time is used.",
        default=None,
        name="input-field",
    )
    input_format = key(
        TIME_FORMAT_SHAPE,
        "A format such as `%d.%m.%Y`, or one of `default_iso`, `epoch_secs` and `epoch_msecs`.",
        default=ISO_FORMAT_NAME,
        name="input-format",
    )
    input_formats = optional(ListOf(TIME_FORMAT_SHAPE), "Formats to try in order.", name="input-formats")
    input_timezone = key(
        TIME_ZONE_SHAPE, "The time zone of a timestamp that has no offset.", default="UTC", name="input-timezone"
    )
    output_field = key(
        OUTPUT_FIELD_SHAPE, "The field to write the timestamp to.", default="@timestamp", name="output-field"
    )
    output_format = key(
        TIME_FORMAT_SHAPE,
        "The format of the result, as for `input-format`. `default_iso` includes milliseconds.",
        default=ISO_FORMAT_NAME,
        name="output-format",
    )
    output_timezone = key(TIME_ZONE_SHAPE, "The time zone of the result.", default="UTC", name="output-timezone")
    add_time = key(JOB_DURATION_SHAPE, "A duration to add.", default=0.0, name="add-time")
    subtract_time = key(JOB_DURATION_SHAPE, "A duration to subtract.", default=0.0, name="subtract-time")
    zero_time = key(BOOLEAN, "Truncate the time to midnight.", default=False, name="zero-time")
    when = key(ANY_VALUE_SHAPE, "Time ranges to match. Not supported by this engine.", default=None)
    output_tag = key(
        ANY_VALUE_SHAPE,
        "A tag to add when `when` matches. Not supported by this engine.",
        default=None,
        name="output-tag",
    )
    output_fields = key(
        ANY_VALUE_SHAPE,
        "Fields to add when `when` matches. Not supported by this engine.",
        default=None,
        name="output-fields",
    )
    time_range_start_field = key(
        ANY_VALUE_SHAPE,
        "The field for the start of a range. Not supported by this engine.",
        default=None,
        name="time-range-start-field",
    )
    time_range_length_field = key(
        ANY_VALUE_SHAPE,
        "The field for the length of a range. Not supported by this engine.",
        default=None,
        name="time-range-length-field",
    )
    local = key(
        ANY_VALUE_SHAPE,
        "Use the machine's time zone. Not supported by this engine: use `input-timezone`.",
        default=None,
    )

    def check(self) -> Iterator[Diagnostic]:
        return self.check_exclusive_keys("input-format", "input-formats")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        if self.input_field:
            yield create_read_effect(self.input_field, self.diagnostic_span)
        field_type = "number" if self.output_format in UNITS_PER_SECOND_BY_EPOCH_FORMAT else "string"
        yield create_write_effect(
            self.output_field, self.diagnostic_span, field_type, is_always_present=not self.input_field
        )
        if self.has_valid_value("when"):
            yield UnknownFieldsEffect()


class ScriptAction(JobAction):
    """Computes fields in Lua. Prefer another action where one fits."""

    stage = ActionStage.ENRICH
    has_sequential_templates = True

    let = optional(
        PairsShape(OUTPUT_FIELD_SHAPE, LUA_EXPRESSION_SHAPE),
        "Fields and their Lua expressions, evaluated in order. Each can read the earlier ones.",
    )
    run = key(
        LUA_STATEMENTS_SHAPE, "Lua statements, run before `let`. Assigning to a name sets that field.", default=None
    )
    load = key(
        FILE_PATH_SHAPE, "A file of Lua functions. An `init.lua` in the job's directory is always loaded.", default=None
    )
    literal_assignments = optional(
        _FIELD_VALUES_SHAPE, "Fields and their literal values, set before `let`.", name="set"
    )
    overwrite = key(BOOLEAN, _OVERWRITE_DOC, default=False)
    merge = key(
        create_choice_shape(
            {
                "unless-exists": "Keep the field's value.",
                "overwrite": "Replace it.",
                "error": "Leave the event unchanged, and describe the conflict in `_error`.",
            }
        ),
        "What `let` and `set` do if the field already exists.",
        default="unless-exists",
    )

    def check(self) -> Iterator[Diagnostic]:
        yield from self.require_any_key("let", "run", "set", "load")
        yield from self.check_exclusive_keys("overwrite", "merge")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield from self.run.get_effects() if self.run else ()
        yield from _iter_literal_effects(self.literal_assignments)
        for name, code in self.let:
            yield from code.get_effects()
            yield create_write_effect(name, name.span, is_always_present=True)
        if self.merge == "error":
            yield WriteEffect("_error", self.merge.span, "string")


class CsvStringifyAction(JobAction):
    """Formats fields as one CSV row. A missing or null field gives an empty cell."""

    fields = key(ListOf(FIELD_NAME_SHAPE, non_empty=True), "The fields, in column order.")
    output_field = key(OUTPUT_FIELD_SHAPE, "The field to write the row to.", name="output-field")
    delim = key(CSV_DELIMITER_SHAPE, "The column delimiter.", default=",")
    header = key(
        BOOLEAN,
        "Start each output file with the names of `fields`. The output's `input-field` must be `output-field`.",
        default=False,
    )

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield from (create_read_effect(name, self.diagnostic_span) for name in self.fields)
        yield create_write_effect(self.output_field, self.diagnostic_span, "string", is_always_present=True)


def _iter_literal_effects(assignments: Iterable[tuple[SpannedString, JobLiteral]]) -> Iterator[FieldEffect]:
    for name, value in assignments:
        for nested_value in iter_nested_values([value]):
            yield from nested_value.get_reads() if isinstance(nested_value, TextTemplate) else ()
        yield _create_literal_write(name, value)


def _create_literal_write(name: SpannedString, value: JobLiteral) -> WriteEffect:
    if not isinstance(value, TextTemplate):
        return create_write_effect(name, name.span, get_json_type(value), is_always_present=value is not None)
    field_expansions = [expansion for expansion in value.expansions if expansion.source == FIELD_EXPANSION_SOURCE]
    has_typed_expansion = any(expansion.source in (FIELD_EXPANSION_SOURCE, "stat") for expansion in value.expansions)
    field_type = ANY_TYPE if has_typed_expansion and len(value.parts) == 1 else "string"
    return create_write_effect(
        name,
        name.span,
        field_type,
        is_always_present=all(expansion.fallback is not None for expansion in field_expansions),
    )
