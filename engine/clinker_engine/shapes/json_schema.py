"""The JSON Schema of a shape, for tools that know YAML but not Clinker."""

import inspect

from clinker_engine.shapes.base import Shape
from clinker_engine.shapes.containers import Either, ListOf, MapOf
from clinker_engine.shapes.records import KeyDeclaration, Record, Struct, Variant
from clinker_engine.shapes.rules import UNKNOWN_KEY
from clinker_engine.shapes.scalars import ChoiceShape, CodeShape, IntegerShape, ParsedScalarShape, TextShape

type JsonObject = dict[str, object]

# A scalar has the type that its key requires, so `name: 2024` is a string, and `batch_size: ${SIZE}` a number.
_SCALAR_JSON_TYPES = ["string", "number", "boolean"]
_PLACEHOLDER_SCHEMA: JsonObject = {"type": "string", "pattern": r"\$\{"}


def build_json_schema(shape: Shape[object]) -> JsonObject:
    builder = _JsonSchemaBuilder()
    root_schema = builder.build_schema(shape)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root_schema, "definitions": builder.definitions}


class _JsonSchemaBuilder:
    def __init__(self) -> None:
        self.definitions: dict[str, JsonObject] = {}
        self._definition_name_by_record: dict[type[Record], str] = {}

    def build_schema(self, shape: Shape[object]) -> JsonObject:
        match shape:
            case ChoiceShape():
                return {"anyOf": [{"enum": list(shape.choices)}, _PLACEHOLDER_SCHEMA]}
            case TextShape() | CodeShape():
                return {"type": _SCALAR_JSON_TYPES}
            case ParsedScalarShape():
                bounds = (
                    {"minimum": shape.minimum} if isinstance(shape, IntegerShape) and shape.minimum is not None else {}
                )
                return {"type": sorted({*shape.json_types, "string"}), **bounds}
            case ListOf():
                array_schema: JsonObject = {"type": "array", "items": self.build_schema(shape.item_shape)}
                return (
                    {"anyOf": [array_schema, self.build_schema(shape.item_shape)]}
                    if shape.allows_scalar
                    else array_schema
                )
            case MapOf():
                return {"type": "object", "additionalProperties": self.build_schema(shape.value_shape)}
            case Either():
                return {"anyOf": [self.build_schema(alternative) for alternative in shape.alternatives]}
            case Variant():
                return self._build_variant(shape)
            case Struct():
                return {"allOf": [self._build_reference(shape.record_type)]}
        return {}

    def _build_variant(self, shape: Variant[Record]) -> JsonObject:
        conditional_schemas = [
            {
                "if": {"properties": {shape.tag_key: {"const": tag_value}}, "required": [shape.tag_key]},
                "then": self.build_schema(variant),
            }
            for tag_value, variant in shape.variant_by_tag.items()
        ]
        return {**self._build_object(shape.record_type), "additionalProperties": True, "allOf": conditional_schemas}

    def _build_reference(self, record_type: type[Record]) -> JsonObject:
        if record_type not in self._definition_name_by_record:
            name = record_type.__name__
            if name in self._definition_name_by_record.values():
                name += str(len(self._definition_name_by_record))
            self._definition_name_by_record[record_type] = name
            self.definitions[name] = self._build_object(record_type)
        return {"$ref": f"#/definitions/{self._definition_name_by_record[record_type]}"}

    def _build_object(self, record_type: type[Record]) -> JsonObject:
        return {
            "type": "object",
            "description": inspect.cleandoc(record_type.__doc__ or ""),
            "properties": {name: self._build_property(declaration) for name, declaration in record_type.keys.items()},
            "required": [name for name, declaration in record_type.keys.items() if declaration.is_required],
            "additionalProperties": record_type.unknown_key_rule is not UNKNOWN_KEY,
        }

    def _build_property(self, declaration: KeyDeclaration[object]) -> JsonObject:
        schema = self.build_schema(declaration.shape)
        if not declaration.is_required and schema:
            schema = {"anyOf": [schema, {"type": "null"}]}
        return {"description": declaration.doc, **schema}
