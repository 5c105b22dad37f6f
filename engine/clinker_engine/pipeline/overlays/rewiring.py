"""Changes the inputs of a node of any type."""

from collections.abc import Collection

from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.shapes import ReferenceKind, Shape, SpannedString, TextShape


def rewire_node[N: NodeRecord](node: N, old_references: Collection[str], new_reference: SpannedString) -> N:
    """Return a copy of `node` that reads `new_reference` instead of each of `old_references`."""
    if not any(input_reference in old_references for input_reference in node.input_names):
        return node

    def replace_references(value: object) -> object:
        if isinstance(value, tuple):
            return tuple(map(replace_references, value))
        if isinstance(value, dict):
            return {name: replace_references(input_reference) for name, input_reference in value.items()}
        return new_reference if value in old_references else value

    input_attributes = (
        declaration.attribute_name
        for name, declaration in node.keys.items()
        if node.has_valid_value(name) and _has_input_references(declaration.shape)
    )
    return node.replace(**{attribute: replace_references(getattr(node, attribute)) for attribute in input_attributes})


def _has_input_references(shape: Shape[object]) -> bool:
    value_shape = shape.get_child_shape(None) or shape.get_child_shape("") or shape
    return isinstance(value_shape, TextShape) and value_shape.reference_kind is ReferenceKind.INPUT
