"""The shapes of changes to a source."""

from collections.abc import Collection, Iterator
from typing import ClassVar, Never

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.endpoints.columns import RecordDiscriminator, RecordLayout, SchemaColumn
from clinker_engine.pipeline.endpoints.read_options import SECTION_FIELD_TYPES, Hl7FieldSplit, X12Level
from clinker_engine.pipeline.endpoints.source_config import (
    FILE_SELECTOR_KEYS,
    SOURCE_COLUMN_NAME_SHAPE,
    RowSplit,
    SourceConfig,
    ValueSplit,
)
from clinker_engine.shapes import (
    NO_ALTERNATIVE,
    TEXT,
    AnyValue,
    ChoiceShape,
    Either,
    KeyDeclaration,
    MapOf,
    Record,
    RejectedKey,
    SpannedString,
    Struct,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE, MISSING_KEY, UNKNOWN_KEY

INPUT_PATH_HINT = (
    "To give each channel its own input, write `${NAME}` in the source's `path` in the pipeline, and set that "
    "environment variable for each run."
)


class PatchRecord(Record):
    """Inherits the keys of the record `of`, except those in `without`, and makes each optional."""

    def __init_subclass__(cls, of: type[Record] = Record, without: Collection[str] = ()) -> None:
        for name, declaration in of.keys.items():
            if name not in without:
                optional_key = KeyDeclaration(declaration.shape, declaration.doc, None, name)
                optional_key.__set_name__(cls, declaration.attribute_name)
                setattr(cls, declaration.attribute_name, optional_key)
        super().__init_subclass__()

    @property
    def null_valued_keys(self) -> list[str]:
        return [name for name in self.yaml.entries if name in self.keys and not self.has_valid_value(name)]

    def check_exclusive_keys(self, *exclusive_key_names: str) -> Iterator[Diagnostic]:
        """Check that the patch is not empty, and that each of `exclusive_key_names` is its only key if present."""
        if len(self.yaml.entries) == len(self.null_valued_keys):
            yield INVALID_VALUE.create_diagnostic(
                self.diagnostic_span, "This patch changes nothing. Give it a key with a value, or write `remove`."
            )
        for name in (name for name in exclusive_key_names if self.has_valid_value(name) and len(self.yaml.entries) > 1):
            yield INVALID_VALUE.create_diagnostic(
                self.get_key_span(name), f"`{name}` cannot be combined with other keys."
            )


def create_change_or_remove_shape[R: Record](record_type: type[R]) -> Either[SpannedString, Never, R]:
    return Either(
        scalar=ChoiceShape({"remove": "Remove the entry."}), sequence=NO_ALTERNATIVE, mapping=Struct(record_type)
    )


class NewColumn(PatchRecord, of=SchemaColumn, without=["name"]):
    """A column to declare."""

    def check(self) -> Iterator[Diagnostic]:
        if not self.has_valid_value("type"):
            yield MISSING_KEY.create_diagnostic(self.diagnostic_span, "A new column needs a `type`.")


class ColumnChange(PatchRecord, of=SchemaColumn, without=["name"]):
    """New values for some of a column's keys, or else `rename` or `add`. A null keeps a key's value."""

    rename = key(TEXT, "A new name for the column. It still reads the same field of the file.", default=None)
    add = key(Struct(NewColumn), "Declares the column.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        return self.check_exclusive_keys("rename", "add")


COLUMN_CHANGES_SHAPE = MapOf(create_change_or_remove_shape(ColumnChange), SOURCE_COLUMN_NAME_SHAPE)


class NewLayout(PatchRecord, of=RecordLayout, without=["id"]):
    """A layout to declare."""


class LayoutChange(PatchRecord, of=RecordLayout, without=["id", "columns"]):
    """New values for some of a layout's keys, or else `add`."""

    columns = optional(COLUMN_CHANGES_SHAPE, "Changes to the layout's columns, by name.")
    add = key(Struct(NewLayout), "Declares the layout.", default=None)

    def check(self) -> Iterator[Diagnostic]:
        return self.check_exclusive_keys("add")


class RowSplitChange(PatchRecord, of=RowSplit, without=["field"]):
    """Adds or changes an entry of `split_to_rows`. A null restores a key's default."""


class ValueSplitChange(PatchRecord, of=ValueSplit, without=["field"]):
    """Adds or changes an entry of `split_values`. A null restores a key's default."""


class Hl7FieldSplitChange(PatchRecord, of=Hl7FieldSplit, without=["field"]):
    """Adds or changes an entry of `split_fields`."""


class X12LevelChange(PatchRecord, of=X12Level, without=["fields"]):
    """Declares or changes an X12 level."""

    fields = optional(
        MapOf(ChoiceShape((*SECTION_FIELD_TYPES, "remove"))), "A type for each element to add or change, or `remove`."
    )


class SourcePatch(Record):
    """Changes to one source, as if its YAML had been edited."""

    rejected_keys: ClassVar = {
        **dict.fromkeys(FILE_SELECTOR_KEYS, RejectedKey(UNKNOWN_KEY, INPUT_PATH_HINT)),
        **dict.fromkeys(
            ("delimiter", "encoding", "has_header", "quote_char", "record_path"),
            RejectedKey(UNKNOWN_KEY, "Put it under `options`."),
        ),
        "config": RejectedKey(UNKNOWN_KEY, "Put `schema` and `options` directly under the source's name."),
    }

    schema = optional(COLUMN_CHANGES_SHAPE, "Changes to columns, by name.")
    options = optional(MapOf(AnyValue()), "New values for some of the format's options.")
    split_to_rows = optional(
        MapOf(create_change_or_remove_shape(RowSplitChange)), "Changes to `split_to_rows`, by field."
    )
    split_values = optional(
        MapOf(create_change_or_remove_shape(ValueSplitChange), SOURCE_COLUMN_NAME_SHAPE),
        "Changes to `split_values`, by field.",
    )
    max_output_rows_per_input = key(
        SourceConfig.max_output_rows_per_input.shape,
        "A new limit on the rows that `split_to_rows` makes from one record. 0 removes the limit.",
        default=None,
    )
    group_section = key(create_change_or_remove_shape(X12LevelChange), "X12: a change to the `GS` level.", default=None)
    set_section = key(create_change_or_remove_shape(X12LevelChange), "X12: a change to the `ST` level.", default=None)
    split_fields = optional(
        MapOf(create_change_or_remove_shape(Hl7FieldSplitChange)), "HL7: changes to `split_fields`, by field."
    )
    records = optional(
        MapOf(create_change_or_remove_shape(LayoutChange)), "Changes to a multi-record file's layouts, by id."
    )
    discriminator = key(Struct(RecordDiscriminator), "New values for some of the discriminator's keys.", default=None)

    @property
    def changes_schema(self) -> bool:
        return bool(self.schema or self.records or self.discriminator)
