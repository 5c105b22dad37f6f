"""Infers a schema entry for each field of a file. The type is `string` if another type could change a value."""

import re

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.endpoints.formats import FormatSpec
from clinker_engine.pipeline.endpoints.inferred_column_names import SchemaEntry
from clinker_engine.pipeline.endpoints.text_conversion import TextConversion
from clinker_engine.runtime import values
from clinker_engine.runtime.formats.coercion import convert_to_inferred_types
from clinker_engine.runtime.formats.reading.data_file import RawBlock
from clinker_engine.runtime.formats.text_inference import DATE_KINDS, TextProfile, keeps_digits_as_float
from clinker_engine.runtime.values.numbers import JSON_NUMBER_KINDS

_ALWAYS_STRING_FIELD_NAME_PATTERN = re.compile(
    r"(?:^|[\W_])(?:zip(?:code)?|post(?:al)?_?code|postal|plz|(?:tele)?phone|mobile|fax|version)(?:$|[\W_\d])"
)
_XML_NUMBER_OR_BOOL_PATTERN = r"^(?:true|false|[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)$"
_EXAMPLE_SEARCH_ROW_LIMIT = 1000


class FieldProfile:
    """What the values of one field have in common. Its size does not depend on the number of rows."""

    def __init__(self, name: str, format_spec: FormatSpec, delimiter: str | None = None) -> None:
        self.name = name
        self.example_text = ""
        """The first value that is not empty."""
        self._format_spec = format_spec
        self._non_null_count = 0
        self._kinds: set[Kind] = set()
        self._item_profile: FieldProfile | None = None
        self._all_numbers_fit_float = True
        self._has_xml_number_or_bool = self._has_non_canonical_xml_number = False
        candidate_kinds = DATE_KINDS if format_spec.has_native_types else frozenset(Kind)
        if _ALWAYS_STRING_FIELD_NAME_PATTERN.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()):
            candidate_kinds = frozenset()
        # Upstream reads a number of a nested format as a float first, which a `decimal` column shows.
        self._text_profile = TextProfile(
            candidate_kinds - {Kind.DECIMAL} if format_spec.has_nested_records else candidate_kinds,
            may_group_with_points=delimiter == ";",  # The delimiter of the locales that write a thousand as `1.000`.
        )
        self._item_count = 0

    def add(self, field_values: pl.Series) -> None:
        if not len(field_values := field_values.drop_nulls()):
            return
        self._non_null_count += len(field_values)
        for kind, kind_values in values.split_by_kind(field_values).items():
            if len(kind_values := kind_values.drop_nulls()):
                self._kinds.add(kind)
                self._add_kind_values(kind, kind_values)
        self.example_text = self.example_text or next(
            (text for text in values.to_text(field_values.head(_EXAMPLE_SEARCH_ROW_LIMIT)) if text), ""
        )

    def _add_kind_values(self, kind: Kind, kind_values: pl.Series) -> None:
        if kind is Kind.STRING:
            self._text_profile.add(kind_values)
            if self._format_spec.has_nested_records and not self._format_spec.has_native_types:
                self._add_xml_numbers_and_bools(
                    kind_values.filter(kind_values.str.contains(_XML_NUMBER_OR_BOOL_PATTERN)).unique()
                )
        elif kind is Kind.ARRAY:
            self._item_profile = self._item_profile or FieldProfile(self.name, self._format_spec)
            self._item_profile.add(items := values.flatten(kind_values))
            self._item_count += len(items)
        elif kind in (Kind.INT, values.JSON_NUMBER_TEXT_KIND):
            self._all_numbers_fit_float &= pl.select(
                keeps_digits_as_float(pl.lit(kind_values).cast(pl.String)).all()
            ).item()

    def _add_xml_numbers_and_bools(self, texts: pl.Series) -> None:
        if len(texts) and not self._has_non_canonical_xml_number:
            non_canonical_texts = values.split_by_kind(convert_to_inferred_types(texts)).get(Kind.STRING, texts.clear())
            self._has_xml_number_or_bool = True
            self._has_non_canonical_xml_number = non_canonical_texts.is_not_null().any()

    @property
    def is_declarable(self) -> bool:
        """False for the empty field of a trailing delimiter, and for `{}`, which upstream rejects in a column."""
        return bool(self.name or self.example_text) and Kind.MAP not in self._kinds

    def get_text_conversion(self) -> TextConversion | None:
        """Only a flat format has one, since upstream does not read the numbers of an XML file as text."""
        return None if self._format_spec.has_nested_records else self._text_profile.get_text_conversion()

    def get_schema_entry(self, row_count: int) -> SchemaEntry:
        is_nullable, item_profile = self._non_null_count < row_count, self._item_profile
        if (
            item_profile
            and self._kinds == {Kind.ARRAY}
            and item_profile._kinds
            and item_profile._kinds.isdisjoint((Kind.ARRAY, Kind.MAP))
        ):
            return item_profile.get_schema_entry(self._item_count + is_nullable) | {"multiple": True}
        kind, date_format = self._get_common_kind(), None
        if kind is Kind.STRING and (text_format := self._text_profile.get_directly_readable_format()):
            kind, date_format = text_format.kind, text_format.date_format
            is_nullable |= self._text_profile.has_empty_text
        elif kind is Kind.STRING and self._has_xml_number_or_bool and not self._has_non_canonical_xml_number:
            # Upstream rejects XML text such as `12` in a `string` column. No type there preserves `007`.
            kind = Kind.ANY
        return {
            "name": self.name,
            "type": {"nullable": kind.value} if is_nullable and kind is not Kind.ANY else kind.value,
            **({"format": date_format} if date_format else {}),
        }

    def _get_common_kind(self) -> Kind:
        if self._kinds <= JSON_NUMBER_KINDS and self._kinds - {Kind.INT}:
            return Kind.FLOAT if self._all_numbers_fit_float else Kind.ANY
        return Kind.ANY if len(self._kinds) > 1 else next(iter(self._kinds), Kind.STRING)


class FileProfile:
    """The profile of each field, in order of first occurrence."""

    def __init__(self, format_spec: FormatSpec) -> None:
        self.field_profiles: dict[str, FieldProfile] = {}
        self.row_count = 0
        self.rejected_row_count = 0
        """The rows of `row_count` that could not be split into fields."""
        self.delimiter: str | None = None
        """The delimiter that a CSV file was read with."""
        self._format_spec = format_spec

    def get_or_add_field(self, name: str) -> FieldProfile:
        if name not in self.field_profiles:
            # The reader escapes the dots of an undeclared key, and a schema spells the key as the file does.
            unescaped_name = re.sub(r"\\([.\\])", r"\1", name) if self._format_spec.has_nested_records else name
            self.field_profiles[name] = FieldProfile(unescaped_name, self._format_spec, self.delimiter)
        return self.field_profiles[name]

    def add_block(self, block: RawBlock) -> None:
        self.row_count += block.row_count
        self.rejected_row_count += 0 if block.rejected_records is None else block.rejected_records.count()
        for name, field_values in block.fields.items():
            self.get_or_add_field(name).add(field_values)

    def get_schema(self) -> list[SchemaEntry]:
        return [
            field_profile.get_schema_entry(self.row_count - self.rejected_row_count)
            for field_profile in self.field_profiles.values()
            if field_profile.is_declarable
        ]

    def get_text_conversions(self) -> dict[str, TextConversion]:
        """Where commas separate the cells, `1,2` is as likely a list as a number with a decimal comma."""
        conversions = {
            field_profile.name: field_profile.get_text_conversion() for field_profile in self.field_profiles.values()
        }
        return {
            name: conversion
            for name, conversion in conversions.items()
            if conversion and not (self.delimiter == "," and conversion.replacements.get(",") == ".")
        }
