"""The base class of shapes, which validate YAML nodes and convert them to Python values."""

from abc import abstractmethod

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.base.yaml.tree import (
    YamlMapping,
    YamlNode,
    YamlScalar,
    YamlSequence,
    get_diagnostic_span,
    has_syntax_error,
)
from clinker_engine.shapes.rules import INVALID_VALUE


class Shape[T]:
    """The expected structure of a YAML value, and its conversion to a Python value.

    It is not an `ABC`, which would make `isinstance` five times slower. mypy enforces the abstract methods.
    """

    @property
    @abstractmethod
    def fallback(self) -> T:
        """The value that replaces a missing or invalid one, so that checking can continue."""

    @property
    @abstractmethod
    def description(self) -> str:
        """Completes "Expected ...", as in "a whole number"."""

    @abstractmethod
    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> T | None:
        """The value, or None after adding an error to `diagnostics`. `diagnostic_span` is usually its key."""

    def read_document(self, document: YamlDocument, diagnostics: list[Diagnostic]) -> T:
        """Read the root of `document`. Its YAML errors are added to `diagnostics` too."""
        diagnostics += document.diagnostics
        root = document.root
        if root is None and not document.diagnostics:
            diagnostics.append(
                INVALID_VALUE.create_diagnostic(
                    Span.from_offsets(document.file, 0, 0), f"The file is empty. Expected {self.description}."
                )
            )
        value = None if root is None else self.read(root, diagnostics, get_diagnostic_span(root))
        return self.fallback if value is None else value

    def resolve_alternative(self, node: YamlNode) -> Shape[object]:
        """The alternative of this shape that applies to a node."""
        return self

    def get_child_shape(self, key: str | None) -> Shape[object] | None:
        """The shape of the value under a key, or of a list's items for None."""
        return None

    def report_mismatch(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> None:
        """Report that `node` does not match this shape, unless an unset variable or a syntax error may be the cause."""
        if isinstance(node, YamlScalar):
            if node.has_unset_variable or (node.is_null and has_syntax_error(node)):
                return
            actual_description = f"`{node.text.strip().partition(chr(10))[0]}`" if node.text.strip() else "nothing"
            span = get_diagnostic_span(node) if node.span.relative_end > node.span.relative_start else diagnostic_span
        else:
            actual_description = {YamlMapping: "a mapping", YamlSequence: "a list"}[type(node)]
            span = node.span if node.is_flow else diagnostic_span
        diagnostics.append(
            INVALID_VALUE.create_diagnostic(span, f"Expected {self.description}, but found {actual_description}.")
        )


class DescribedShape[T](Shape[T]):
    """A shape whose description and fallback are constructor arguments."""

    def __init__(self, description: str, fallback: T) -> None:
        self._description = description
        self._fallback = fallback

    @property
    def fallback(self) -> T:
        return self._fallback

    @property
    def description(self) -> str:
        return self._description
