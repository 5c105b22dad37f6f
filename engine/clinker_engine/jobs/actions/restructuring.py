"""Actions that rename, copy, remove, flatten and convert fields."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar
from clinker_engine.jobs import effects
from clinker_engine.jobs.actions.base import ActionStage, JobAction
from clinker_engine.jobs.context import slice_scalar
from clinker_engine.jobs.effects import FieldEffect, create_read_effect, create_write_effect
from clinker_engine.jobs.field_names import normalize_field_name
from clinker_engine.jobs.records import JobRecord, JobRecordShape, create_synthetic_mapping
from clinker_engine.jobs.value_shapes import (
    FIELD_NAME_SHAPE,
    OUTPUT_FIELD_SHAPE,
    SEPARATOR_SHAPE,
    PairsShape,
    create_choice_shape,
)
from clinker_engine.shapes import BOOLEAN, ListOf, key, optional
from clinker_engine.shapes.rules import INVALID_VALUE

JSON_TYPE_BY_CONVERSION = {"num": "number", "str": "string", "bool": "boolean", "split": "array"}
CONVERSION_SHAPE = create_choice_shape(
    {
        "num": "A number.",
        "str": "Text.",
        "bool": "`true` or `false`, also from `yes`, `no`, `on`, `off`, 1 and 0.",
        "split": "An array, split at commas or spaces, with numbers converted.",
    },
    {**dict.fromkeys(("int", "integer", "float", "number"), "num"), "string": "str", "boolean": "bool"},
)
BYTES_BY_UNIT = {"B": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("KMGT", 1)
    for suffix, base in (("", 1024), ("iB", 1024), ("B", 1000))
}
NANOSECONDS_BY_UNIT = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
FACTOR_BY_UNIT = BYTES_BY_UNIT | NANOSECONDS_BY_UNIT
PREPROCESSING_STEPS_BY_PRESET = {
    "plain": (),
    "currency": ("remove-currency-literal", "remove-thousands-separator", "trim"),
    "percent": ("remove-percent-literal", "trim"),
    "comma-number": ("remove-thousands-separator", "trim"),
}
DESCRIPTION_BY_PREPROCESSING_STEP = {
    "trim": "Remove leading and trailing whitespace.",
    "strip-whitespace": "Remove all whitespace.",
    "remove-currency-literal": "Remove a currency symbol and, in a field converted to `num`, a code such as `USD`.",
    "remove-percent-literal": "Remove `%`. The number is not divided.",
    "remove-thousands-separator": "Remove the commas between groups of three digits.",
}


class CopyAction(JobAction):
    """Copies fields, and keeps the originals."""

    stage = ActionStage.SHAPE
    shorthand_key = "fields"

    fields = key(PairsShape(FIELD_NAME_SHAPE, OUTPUT_FIELD_SHAPE), "Pairs of `from: to`, applied in order.")
    overwrite = key(BOOLEAN, "Replace an existing field. By default it keeps its value, with a warning.", default=False)

    def get_own_effects(self) -> Iterator[FieldEffect]:
        for source_name, target_name in self.fields:
            yield effects.MoveEffect(
                normalize_field_name(source_name),
                source_name.span,
                create_write_effect(target_name, source_name.span),
                keeps_source=type(self) is CopyAction,
            )


class RenameAction(CopyAction):
    """Renames fields."""


class RemoveAction(JobAction):
    """Removes fields."""

    stage = ActionStage.SHAPE
    shorthand_key = "fields"

    fields = key(ListOf(FIELD_NAME_SHAPE, allows_scalar=True), "The fields to remove.")
    warn_if_missing = key(
        BOOLEAN, "Log a warning for an event that lacks one of the fields.", default=False, name="warn-if-missing"
    )

    def get_own_effects(self) -> Iterator[FieldEffect]:
        for name in self.fields:
            yield create_read_effect(name, self.diagnostic_span)
            yield effects.RemoveEffect(normalize_field_name(name), name.span)


class FlattenScope(JobRecord):
    all_fields = key(BOOLEAN, "Flatten every field.", default=True, name="all-fields")
    subset = optional(ListOf(FIELD_NAME_SHAPE), "Flatten only these fields.")


class FlattenAction(JobAction):
    """Turns nested objects and arrays into fields such as `user.name` and `tags.0`."""

    stage = ActionStage.SHAPE

    fields = optional(JobRecordShape(FlattenScope), "Which fields to flatten. By default, all.")
    separator = key(SEPARATOR_SHAPE, "The text between the parts of a flattened name.", default=".")
    preserve_empty_arrays = key(BOOLEAN, "Keep `[]` as a value.", default=False, name="preserve-empty-arrays")
    preserve_empty_objects = key(BOOLEAN, "Keep `{}` as a value.", default=False, name="preserve-empty-objects")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield from (create_read_effect(name, self.diagnostic_span) for name in self.fields.subset)
        yield effects.FlattenEffect(self.separator, tuple(map(normalize_field_name, self.fields.subset)))


class TypeConversion(JobRecord):
    field = key(FIELD_NAME_SHAPE, "The field to convert.")
    conversion = key(CONVERSION_SHAPE, "The target type.", default="num")


class UnitConversion(JobRecord):
    field = key(FIELD_NAME_SHAPE, "The field to convert.")
    source_unit = key(
        create_choice_shape(list(FACTOR_BY_UNIT)),
        "The unit of the value, unless its text has a unit suffix.",
        name="from",
    )
    target_unit = key(create_choice_shape(list(FACTOR_BY_UNIT)), "The target unit.", name="to")

    def has_same_dimension(self, unit: str) -> bool:
        """Whether `unit` and the target unit are both sizes, or both durations."""
        return (unit in BYTES_BY_UNIT) == (self.target_unit in BYTES_BY_UNIT)

    def check(self) -> Iterator[Diagnostic]:
        if not self.has_same_dimension(self.source_unit):
            yield INVALID_VALUE.create_diagnostic(
                self.target_unit.span,
                (
                    f"`{self.source_unit}` cannot be converted to `{self.target_unit}`: "
                    f"one is a size and the other a duration."
                ),
            )


class _ConversionItemShape(JobRecordShape[TypeConversion | UnitConversion]):
    """Accepts `{field: n, conversion: num}`, and Hotrod's short forms `n: num` and `size: K/M`."""

    def read(
        self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span
    ) -> TypeConversion | UnitConversion | None:
        if (
            not isinstance(node, YamlMapping)
            or len(node.entries) != 1
            or node.entries.keys() <= TypeConversion.keys.keys()
        ):
            return super().read(node, diagnostics, diagnostic_span)
        [(field_node, value_node)] = node.entries.values()
        if isinstance(value_node, YamlScalar) and (slash_index := value_node.text.find("/")) > 0:
            unit_nodes = {
                "from": slice_scalar(value_node, 0, slash_index),
                "to": slice_scalar(value_node, slash_index + 1, len(value_node.text)),
            }
            return _UNIT_CONVERSION_SHAPE.read(
                create_synthetic_mapping(node.span, {"field": field_node, **unit_nodes}, diagnostic_span),
                diagnostics,
                diagnostic_span,
            )
        return super().read(
            create_synthetic_mapping(node.span, {"field": field_node, "conversion": value_node}, diagnostic_span),
            diagnostics,
            diagnostic_span,
        )


_UNIT_CONVERSION_SHAPE = JobRecordShape(UnitConversion)
_CONVERSIONS_SHAPE = ListOf(_ConversionItemShape(TypeConversion))


class ConvertAction(JobAction):
    """Changes the type or the unit of fields."""

    stage = ActionStage.SHAPE
    shorthand_key = "conversions"

    conversions = optional(_CONVERSIONS_SHAPE, "Fields and their target types.")
    fields = optional(_CONVERSIONS_SHAPE, "A legacy alias of `conversions`.")
    units = optional(ListOf(_UNIT_CONVERSION_SHAPE), "Sizes and durations to convert to another unit.")
    auto = key(BOOLEAN, "Also convert every field whose text is a JSON number, `true` or `false`.", default=False)
    null_behaviour = key(
        create_choice_shape({"keep": "Leave it unchanged.", "default": 'Use `0`, `""`, `false` or `[]`.'}),
        "What to do with a null or empty value.",
        default="keep",
        name="null-behaviour",
    )
    format = key(create_choice_shape(list(PREPROCESSING_STEPS_BY_PRESET)), "A preset of `preprocess`.", default="plain")
    preprocess = optional(
        ListOf(create_choice_shape(DESCRIPTION_BY_PREPROCESSING_STEP)),
        "Cleanup steps to apply to text before it is converted.",
    )
    on_error = key(
        create_choice_shape(
            {
                "warn": "Leave it unchanged, with a warning.",
                "default": 'Use `0`, `""` or `false`.',
                "drop": "Drop the event.",
            }
        ),
        "What to do with a value that cannot be converted.",
        default="warn",
        name="on-error",
    )
    no_warning = key(BOOLEAN, "A legacy alias of `suppress-warnings`.", default=False, name="no-warning")

    @property
    def all_conversions(self) -> list[TypeConversion | UnitConversion]:
        return [*self.conversions, *self.fields, *self.units]

    def check(self) -> Iterator[Diagnostic]:
        return self.require_any_key("conversions", "units", "auto", "fields")

    def get_own_effects(self) -> Iterator[FieldEffect]:
        for field_conversion in self.all_conversions:
            yield create_read_effect(field_conversion.field, field_conversion.diagnostic_span)
            conversion_name = field_conversion.conversion if isinstance(field_conversion, TypeConversion) else "num"
            yield effects.RetypeEffect(
                normalize_field_name(field_conversion.field), JSON_TYPE_BY_CONVERSION[conversion_name]
            )
        if self.auto:
            yield effects.RetypeEffect(effects.ALL_FIELDS_WILDCARD, effects.ANY_TYPE)
