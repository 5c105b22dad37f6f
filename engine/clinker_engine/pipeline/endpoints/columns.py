"""The forms of `schema:`: a list of columns, the layouts of a multi-record file, or the path of a file with either."""

import re
from collections.abc import Iterator
from typing import ClassVar, Never, cast

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar
from clinker_engine.cxl.types import UNKNOWN, Kind, Type, unify_types
from clinker_engine.pipeline.endpoints import rules
from clinker_engine.pipeline.endpoints.value_shapes import find_duplicates
from clinker_engine.pipeline.node import COLUMN_ROLE_SHAPE
from clinker_engine.shapes import (
    BOOLEAN,
    NO_ALTERNATIVE,
    TEXT,
    AnyValue,
    ChoiceShape,
    Either,
    IntegerShape,
    ListOf,
    Record,
    ReferenceKind,
    RejectedKey,
    Shape,
    SpannedString,
    Struct,
    TextShape,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE, MISSING_KEY

MAX_DIGIT_COUNT = 255
RECORD_TYPE_COLUMN = "record_type"
MAX_GROUP_OCCURRENCES = 10_000_000
REPEATING_GROUP_KEYS = ("fields", "occurs", "count_field")

TYPE_NAME_SHAPE = ChoiceShape(
    {
        "string": "Text.",
        "int": "A 64-bit integer.",
        "float": "A 64-bit floating-point number.",
        "decimal": "An exact number, such as an amount of money.",
        "bool": "True or false.",
        "date": "A calendar date.",
        "date_time": "A date and a time, with no time zone.",
        "array": "A list of values.",
        "map": "Values keyed by name.",
        "any": "A value of any type, as the file has it.",
        "null": "Always null.",
        "numeric": "An int or a float. A source must declare which.",
    },
    corrections={
        **dict.fromkeys(("str", "text", "varchar", "char"), "string"),
        **dict.fromkeys(("integer", "long", "bigint", "int64", "i64"), "int"),
        **dict.fromkeys(("double", "real", "number", "float64", "f64"), "float"),
        **dict.fromkeys(("timestamp", "datetime"), "date_time"),
        "boolean": "bool",
        "money": "decimal",
        "list": "array",
        "object": "map",
    },
)


class NullableType(Record):
    nullable = key(TYPE_NAME_SHAPE, "The type of the values that are not null.")


class ColumnTypeShape(Either[Type, Never, Type]):
    """`int`, or `{ nullable: int }`."""

    def __init__(self) -> None:
        name_shape, nullable_shape = cast(Shape[Type], TYPE_NAME_SHAPE), cast(Shape[Type], Struct(NullableType))
        super().__init__(scalar=name_shape, sequence=NO_ALTERNATIVE, mapping=nullable_shape)

    @property
    def fallback(self) -> Type:
        return UNKNOWN

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> Type | None:
        if isinstance(node, YamlScalar) and (
            match := re.fullmatch(r"nullable\s*[(<]\s*(\w+)\s*[)>]|(\w+)\?", node.text)
        ):
            replacement = f"{{ nullable: {match[1] or match[2]} }}"
            fix = Fix(f"Change to `{replacement}`", (Edit(node.span, replacement),))
            diagnostics.append(
                INVALID_VALUE.create_diagnostic(node.inner_span, f"A nullable type is written `{replacement}`.", fix)
            )
            return None
        while isinstance(node, YamlMapping) and isinstance(inner_mapping := node.get("nullable"), YamlMapping):
            node = inner_mapping
        value = cast(SpannedString | NullableType | None, super().read(node, diagnostics, diagnostic_span))
        if isinstance(value, NullableType):
            return None if value.has_errors else Type(Kind(value.nullable), value.nullable != "null")
        return None if value is None else Type(Kind(value))


class ScalarColumn(Record):
    """A column that is not a repeating group."""

    rejected_keys: ClassVar = dict.fromkeys(
        REPEATING_GROUP_KEYS, RejectedKey(rules.INVALID_SPLIT_OR_GROUP, "Repeating groups cannot be nested.")
    )

    name = key(TEXT, "The column's name in CXL and in the outputs.")
    type = key(ColumnTypeShape(), "The type of its values. `{ nullable: int }` also allows null.")
    source_name = key(TEXT, "The column's name in the file, if that differs.", default=None)
    format = key(TEXT, "The format of a date or a datetime, such as `%d/%m/%Y`.", default=None)
    precision = key(IntegerShape(), "The maximum number of digits in a decimal.", default=None)
    scale = key(
        IntegerShape(), "The number of digits after a decimal's point. A sink rounds to it, half to even.", default=None
    )
    multiple = key(BOOLEAN, "Whether the column holds a list of values of its type.", default=False)
    required = key(BOOLEAN, "Whether a null fails the row, even if the type is nullable.", default=False)
    default = key(AnyValue(), "The value to use when a record lacks this field.", default=None)
    enum = key(ListOf(TEXT), "The allowed values. Any other value fails the row.", default=None)
    trim = key(BOOLEAN, "Whether to strip whitespace around the text. True by default for fixed width.", default=None)
    start = key(IntegerShape(), "Fixed width: the field's first byte, counted from 0.", default=None)
    width = key(IntegerShape(), "Fixed width: the field's length in bytes.", default=None)
    end = key(IntegerShape(), "Fixed width: the first byte after the field. An alternative to `width`.", default=None)
    justify = key(
        ChoiceShape({"left": "Padding follows the value.", "right": "Padding comes first."}),
        "Fixed width: the alignment of the value in its field.",
        default=None,
    )
    pad = key(TEXT, "Fixed width: the character that fills the field. A space by default.", default=None)
    truncation = key(
        ChoiceShape(
            {
                "error": "Stop the run.",
                "warn": "Truncate it, with a warning.",
                "silent": "Truncate it, with no warning.",
            }
        ),
        "Fixed width: what a sink does with a value that is too long.",
        default=None,
    )
    path = key(
        TEXT, "Documents where the value is in a nested record. It has no effect: use `source_name`.", default=None
    )
    coerce = key(BOOLEAN, "Has no effect: values are always converted to the column's type.", default=None)
    long_unique = key(BOOLEAN, "A storage hint for long text that never repeats. It changes no value.", default=False)
    role = key(COLUMN_ROLE_SHAPE, "What the values represent. It is metadata, and changes no value.", default=None)

    @property
    def physical_name(self) -> SpannedString:
        """The name of the field in the file."""
        return self.name if self.source_name is None else self.source_name

    def check(self) -> Iterator[Diagnostic]:
        for key_name, digit_count in (("precision", self.precision), ("scale", self.scale)):
            if digit_count is not None and digit_count > MAX_DIGIT_COUNT:
                yield INVALID_VALUE.create_diagnostic(
                    self.get_value_span(key_name), f"`{key_name}` must be at most {MAX_DIGIT_COUNT}."
                )


class GroupOccurs(Record):
    """How often a repeating group occurs in one line."""

    max = key(
        IntegerShape(1, MAX_GROUP_OCCURRENCES, rule=rules.INVALID_SPLIT_OR_GROUP), "The maximum number of occurrences."
    )
    min = key(IntegerShape(), "The minimum number of occurrences.", default=0)
    fill = key(
        ChoiceShape(
            {
                "pad": "The group always has `max` slots, and the unused ones are blank.",
                "shift": "The group has no unused slots, and later columns move left.",
            }
        ),
        "How a line with fewer than `max` occurrences is laid out.",
        default="pad",
    )
    on_overflow = key(
        ChoiceShape({"error": "Stop the run.", "truncate": "Write only `max` occurrences, chosen by `keep`."}),
        "What a sink does with more than `max` occurrences.",
        default="error",
    )
    keep = key(ChoiceShape(("first", "last")), "Which occurrences `on_overflow: truncate` writes.", default=None)


class GroupCountField(Record):
    """The digits at the start of a repeating group that give its number of occurrences."""

    name = key(TEXT, "A name for messages. It is not a column, so CXL cannot read it.")
    width = key(IntegerShape(1, MAX_DIGIT_COUNT, rule=rules.INVALID_SPLIT_OR_GROUP), "The number of digits.")


class SchemaColumn(ScalarColumn):
    """A column of a source, a sink or a port. In a fixed-width file it may be a repeating group: an array of maps."""

    rejected_keys: ClassVar = {}

    fields = key(
        ListOf(Struct(ScalarColumn)),
        "Repeating group: the columns of one occurrence. Each `start` counts from the occurrence's first byte.",
        default=None,
    )
    occurs = key(Struct(GroupOccurs), "Repeating group: how many occurrences a line has.", default=None)
    count_field = key(Struct(GroupCountField), "Repeating group: a count that precedes the occurrences.", default=None)

    @property
    def is_repeating_group(self) -> bool:
        """Whether the column has any key of a repeating group."""
        return self.fields is not None or self.occurs is not None or self.count_field is not None


COLUMNS_SHAPE = ListOf(Struct(SchemaColumn))


class RecordDiscriminator(Record):
    field = key(TextShape(ReferenceKind.SOURCE_COLUMN), "CSV: the column that holds the tag.", default=None)
    start = key(IntegerShape(), "Fixed width: the tag's first byte, counted from 0.", default=None)
    width = key(IntegerShape(), "Fixed width: the tag's length in bytes. 1 by default.", default=None)


class RecordLayout(Record):
    id = key(TEXT, "This layout's name, which its rows have as `record_type`.")
    tag = key(TEXT, "The discriminator value that selects this layout.")
    columns = key(COLUMNS_SHAPE, "The columns of a line with this layout.")
    description = key(TEXT, "A description, for documentation only.", default=None)
    parent = key(TEXT, "The `id` of the parent layout.", default=None)
    join_key = key(TextShape(ReferenceKind.SOURCE_COLUMN), "The column that links a line to its parent.", default=None)


class TrailerCountCheck(Record):
    record = key(TEXT, "The `id` of the trailer's layout.")
    count = key(
        TextShape(ReferenceKind.SOURCE_COLUMN), "The trailer's column that must equal the number of body lines."
    )


class GeneratedSchema(Record):
    """The empty mapping under `generated`."""


class SchemaMapping(Record):
    """Either `generated`, or a multi-record schema."""

    discriminator = optional(Struct(RecordDiscriminator), "The position of the tag that selects each line's layout.")
    records = optional(ListOf(Struct(RecordLayout)), "The layouts that a line can have.")
    structure = optional(ListOf(Struct(TrailerCountCheck)), "Trailers whose counts are checked against the file.")
    generated = key(
        Struct(GeneratedSchema), "`{}` generates the positional columns of X12, EDIFACT, HL7 or SWIFT.", default=None
    )

    def check(self) -> Iterator[Diagnostic]:
        if self.generated is not None:
            for key_name in ("discriminator", "records", "structure"):
                if self.has_valid_value(key_name):
                    yield INVALID_VALUE.create_diagnostic(
                        self.get_key_span(key_name), f"A `generated` schema cannot have `{key_name}`."
                    )
            return
        for key_name in ("discriminator", "records"):
            if not self.has_valid_value(key_name):
                yield MISSING_KEY.create_diagnostic(
                    self.diagnostic_span, f"The key `{key_name}` is missing. {self.keys[key_name].doc}"
                )
        for key_name in ("id", "tag"):
            for duplicate in find_duplicates(getattr(layout, key_name) for layout in self.records):
                yield rules.INVALID_LAYOUT.create_diagnostic(
                    duplicate.span, f"Another layout has the {key_name} `{duplicate}`."
                )
        yield from self._check_shared_columns()

    def _check_shared_columns(self) -> Iterator[Diagnostic]:
        type_by_column: dict[str, Type] = {}
        for column in (column for layout in self.records for column in layout.columns):
            if column.name == RECORD_TYPE_COLUMN:
                yield rules.INVALID_LAYOUT.create_diagnostic(
                    column.name.span,
                    f"The name `{RECORD_TYPE_COLUMN}` is reserved for the `id` of each row's layout. "
                    "Rename the column.",
                )
            elif unify_types(first_type := type_by_column.setdefault(column.name, column.type), column.type) is None:
                message = (
                    f"Layouts must agree on the type of `{column.name}`, and another declares it as `{first_type}`."
                )
                yield rules.INVALID_LAYOUT.create_diagnostic(column.get_value_span("type"), message)


SCHEMA_FILE_SHAPE = Either(scalar=NO_ALTERNATIVE, sequence=COLUMNS_SHAPE, mapping=Struct(SchemaMapping))
SCHEMA_SHAPE = Either(scalar=TextShape(ReferenceKind.FILE), sequence=COLUMNS_SHAPE, mapping=Struct(SchemaMapping))
