"""The one declaration of each YAML key. It drives validation, completion, hover, the JSON Schema and the manual."""

from clinker_engine.shapes.base import DescribedShape, Shape
from clinker_engine.shapes.containers import NO_ALTERNATIVE, AnyValue, Either, ListOf, MapOf
from clinker_engine.shapes.records import KeyDeclaration, Record, RejectedKey, Struct, Variant, key, optional
from clinker_engine.shapes.scalars import (
    BOOLEAN,
    BYTE_SIZE_SHAPE,
    DURATION_SHAPE,
    TEXT,
    ChoiceShape,
    CodeShape,
    IntegerShape,
    NumberShape,
    ParsedScalarShape,
    ReferenceKind,
    SpannedString,
    TextShape,
)

__all__ = [
    "BOOLEAN",
    "BYTE_SIZE_SHAPE",
    "DURATION_SHAPE",
    "NO_ALTERNATIVE",
    "TEXT",
    "AnyValue",
    "ChoiceShape",
    "CodeShape",
    "DescribedShape",
    "Either",
    "IntegerShape",
    "KeyDeclaration",
    "ListOf",
    "MapOf",
    "NumberShape",
    "ParsedScalarShape",
    "Record",
    "ReferenceKind",
    "RejectedKey",
    "Shape",
    "SpannedString",
    "Struct",
    "TextShape",
    "Variant",
    "key",
    "optional",
]
