"""Shapes of lists, of maps with free keys, and of values that can be written in several ways."""

from typing import Never

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, has_syntax_error
from clinker_engine.shapes.base import Shape
from clinker_engine.shapes.rules import INVALID_VALUE
from clinker_engine.shapes.scalars import NO_SCALAR, TEXT, SpannedString, TextShape


class ListOf[T](Shape[tuple[T, ...]]):
    """Invalid items are omitted. With `allows_scalar`, a scalar is read as a one-item list."""

    def __init__(self, item_shape: Shape[T], *, allows_scalar: bool = False, non_empty: bool = False) -> None:
        self.item_shape = item_shape
        self.allows_scalar = allows_scalar
        self.non_empty = non_empty

    @property
    def fallback(self) -> tuple[T, ...]:
        return ()

    @property
    def description(self) -> str:
        return f"{self.item_shape.description}, or a list of them" if self.allows_scalar else "a list"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> tuple[T, ...] | None:
        if isinstance(node, YamlSequence):
            items = node.items
        elif isinstance(node, YamlScalar) and (node.is_null or self.allows_scalar):
            items = [] if node.is_null else [node]
        else:
            self.report_mismatch(node, diagnostics, diagnostic_span)
            return None
        if self.non_empty and not items:
            _report_empty(node, diagnostics, diagnostic_span)
            return None
        read_item = self.item_shape.read
        values = [read_item(item, diagnostics, item.diagnostic_span or item.span) for item in items]
        return tuple([value for value in values if value is not None])

    def resolve_alternative(self, node: YamlNode) -> Shape[object]:
        return (
            self.item_shape.resolve_alternative(node) if self.allows_scalar and isinstance(node, YamlScalar) else self
        )

    def get_child_shape(self, key: str | None) -> Shape[object] | None:
        return self.item_shape if key is None else None


class MapOf[T](Shape[dict[SpannedString, T]]):
    """A mapping with user-defined keys. An invalid value reads as its shape's fallback, so its key stays declared."""

    def __init__(self, value_shape: Shape[T], key_shape: TextShape = TEXT, *, non_empty: bool = False) -> None:
        self.value_shape = value_shape
        self.key_shape = key_shape
        self.non_empty = non_empty

    @property
    def fallback(self) -> dict[SpannedString, T]:
        return {}

    @property
    def description(self) -> str:
        return "a mapping"

    def read(
        self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span
    ) -> dict[SpannedString, T] | None:
        if not isinstance(node, YamlMapping) and not (isinstance(node, YamlScalar) and node.is_null):
            self.report_mismatch(node, diagnostics, diagnostic_span)
            return None
        entries = node.entries.values() if isinstance(node, YamlMapping) else ()
        if self.non_empty and not entries:
            _report_empty(node, diagnostics, diagnostic_span)
            return None
        value_by_key = {}
        for key, value_node in entries:
            if (name := self.key_shape.read(key, diagnostics, diagnostic_span)) is not None:
                parsed_value = self.value_shape.read(value_node, diagnostics, name.span)
                value_by_key[name] = self.value_shape.fallback if parsed_value is None else parsed_value
        return value_by_key

    def get_child_shape(self, key: str | None) -> Shape[object] | None:
        return None if key is None else self.value_shape


class Either[A, B, C](Shape[A | B | C]):
    """Alternatives that are selected by the node's type. Pass `NO_ALTERNATIVE` for a node type that is not allowed."""

    def __init__(self, *, scalar: Shape[A], sequence: Shape[B], mapping: Shape[C]) -> None:
        self._shape_by_node_type: dict[type, Shape[A | B | C]] = {
            YamlScalar: scalar,
            YamlSequence: sequence,
            YamlMapping: mapping,
        }
        self.alternatives = [
            shape for shape in self._shape_by_node_type.values() if not isinstance(shape, _NoAlternative)
        ]

    @property
    def fallback(self) -> A | B | C:
        return self.alternatives[0].fallback

    @property
    def description(self) -> str:
        return ", or ".join(shape.description for shape in self.alternatives)

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> A | B | C | None:
        shape = self._shape_by_node_type[type(node)]
        if shape in self.alternatives:
            return shape.read(node, diagnostics, diagnostic_span)
        self.report_mismatch(node, diagnostics, diagnostic_span)
        return None

    def resolve_alternative(self, node: YamlNode) -> Shape[object]:
        shape = self._shape_by_node_type[type(node)]
        return shape.resolve_alternative(node) if shape in self.alternatives else self


class _NoAlternative(Shape[Never]):
    @property
    def fallback(self) -> Never:
        raise TypeError("no value has this shape")

    @property
    def description(self) -> str:
        return "nothing"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> None:
        self.report_mismatch(node, diagnostics, diagnostic_span)


NO_ALTERNATIVE = _NoAlternative()


class AnyValue(Shape[YamlNode]):
    """Any value, left as YAML."""

    @property
    def fallback(self) -> YamlNode:
        return NO_SCALAR

    @property
    def description(self) -> str:
        return "any value"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> YamlNode:
        return node


def _report_empty(node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> None:
    if not has_syntax_error(node):
        diagnostics.append(
            INVALID_VALUE.create_diagnostic(diagnostic_span, f"`{diagnostic_span.text}` needs at least one entry.")
        )
