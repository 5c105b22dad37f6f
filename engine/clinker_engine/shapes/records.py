"""Mappings with known keys. A `Record` subclass declares the keys, and is also what reading the mapping gives.

class Memory(Record):
    limit = key(BYTE_SIZE_SHAPE, "The memory limit, above which rows spill to disk.", default=512 * 1024**2)
"""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, cast, overload

from clinker_engine.base.diagnostics import Diagnostic, Rule, find_closest_name
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, get_diagnostic_span, has_syntax_error
from clinker_engine.shapes.base import Shape
from clinker_engine.shapes.rules import MISSING_KEY, UNKNOWN_KEY
from clinker_engine.shapes.scalars import NO_SCALAR, SpannedString

_REQUIRED: Any = sentinel("_REQUIRED")


class KeyDeclaration[T]:
    """A descriptor that returns the key's value on a record, and this declaration on the class."""

    def __init__(self, shape: Shape[Any], doc: str, default: T, name: str) -> None:
        self.shape = shape
        self.doc = doc
        self.name = name
        self.is_required = default is _REQUIRED
        self.default: T = shape.fallback if self.is_required else default

    def format_default(self) -> str:
        """The default as text, or an empty string if it is not a scalar. Control characters are escaped."""
        if isinstance(self.default, bool):
            return str(self.default).lower()
        return repr(str(self.default))[1:-1] if isinstance(self.default, int | float | str) else ""

    def __set_name__(self, owner: type, attribute_name: str) -> None:
        self.attribute_name = attribute_name
        self.name = self.name or attribute_name

    @overload
    def __get__(self, record: None, owner: type) -> Self: ...
    @overload
    def __get__(self, record: Record, owner: type) -> T: ...
    def __get__(self, record: Record | None, owner: type) -> Self | T:
        return self if record is None else self.default


@overload
def key[T](shape: Shape[T], doc: str, *, name: str = "") -> KeyDeclaration[T]: ...
@overload
def key(shape: Shape[SpannedString], doc: str, *, default: str, name: str = "") -> KeyDeclaration[SpannedString]: ...
@overload
def key[T, D](shape: Shape[T], doc: str, *, default: D, name: str = "") -> KeyDeclaration[T | D]: ...
def key(shape: Shape[Any], doc: str, *, default: Any = _REQUIRED, name: str = "") -> KeyDeclaration[Any]:
    """A key that is required unless it has a `default`. `name` is its spelling in YAML, if not the attribute's."""
    return KeyDeclaration(shape, doc, SpannedString(default) if isinstance(default, str) else default, name)


def optional[T](shape: Shape[T], doc: str, *, name: str = "") -> KeyDeclaration[T]:
    """A key that defaults to its shape's fallback: an empty list or mapping, or a record of defaults."""
    return KeyDeclaration(shape, doc, shape.fallback, name)


class RejectedKey(NamedTuple):
    rule: Rule
    hint: str


class MissingKey(NamedTuple):
    """The payload of a `missing-key` diagnostic."""

    mapping: YamlMapping
    declaration: KeyDeclaration[object]


class Record:
    """An absent, null or invalid key reads as its default, or as its shape's fallback if it is required."""

    keys: ClassVar[dict[str, KeyDeclaration[Any]]] = {}
    unknown_key_rule: ClassVar[Rule] = UNKNOWN_KEY
    rejected_keys: ClassVar[Mapping[str, RejectedKey]] = {}

    yaml: YamlMapping = YamlMapping(NO_SCALAR.span)
    diagnostic_span: Span = NO_SCALAR.span
    """The span for diagnostics about the whole record: its parent key, or else its own first key."""
    has_errors: bool = False
    """Whether a reported error may have caused this record or a nested one to lose a value."""

    def __init_subclass__(cls) -> None:
        cls.keys = cls.keys | {
            attribute.name: attribute for attribute in vars(cls).values() if isinstance(attribute, KeyDeclaration)
        }

    def has_valid_value(self, name: str) -> bool:
        """Whether the key has a valid value. `name` is its YAML spelling."""
        return self.keys[name].attribute_name in vars(self)

    def get_key_span(self, name: str) -> Span:
        entry = self.yaml.entries.get(name)
        return entry.key.inner_span if entry else self.diagnostic_span

    def get_value_span(self, name: str) -> Span:
        """The key's value if that is a scalar, else the key."""
        value = self.yaml.get(name)
        return value.inner_span if isinstance(value, YamlScalar) and value.text else self.get_key_span(name)

    def replace(self, **attributes: object) -> Self:
        record_copy = copy.copy(self)
        for name in [
            name for name in vars(record_copy) if isinstance(getattr(type(self), name, None), cached_property)
        ]:
            delattr(record_copy, name)
        vars(record_copy).update(attributes)
        return record_copy

    def check(self) -> Iterable[Diagnostic]:
        """Yield the diagnostics that depend only on this record. Called once after reading, unless it has errors."""
        return ()


type RecordLinter = Callable[[Shape[object], YamlMapping], Iterable[Diagnostic]]


class Struct[R: Record](Shape[R]):
    """`lint` gives further warnings about the YAML of a valid record. They are cached with the record."""

    def __init__(self, record_type: type[R], *, lint: RecordLinter | None = None) -> None:
        self.record_type = record_type
        self._lint = lint

    @property
    def fallback(self) -> R:
        record = self.record_type()
        record.has_errors = any(declaration.is_required for declaration in record.keys.values())
        return record

    @property
    def description(self) -> str:
        required_names = [name for name, declaration in self.record_type.keys.items() if declaration.is_required]
        names = required_names or list(self.record_type.keys)[:3]
        return "a mapping" + (" with " + ", ".join(f"`{name}`" for name in names) if names else "")

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> R | None:
        if not isinstance(node, YamlMapping):
            # A key with no value is an empty mapping, but an empty list item is an error.
            if not (isinstance(node, YamlScalar) and node.is_null) or diagnostic_span == node.span:
                self.report_mismatch(node, diagnostics, diagnostic_span)
                return None
            node = YamlMapping(node.span)
        # An unchanged chunk keeps its node objects, so the record is cached on the node.
        cache_entry = cast("tuple[object, Span, R, list[Diagnostic]] | None", node.cached_record)
        if cache_entry is None or cache_entry[0] is not self or cache_entry[1] != diagnostic_span:
            record_diagnostics: list[Diagnostic] = []
            record = self._read_mapping(node, record_diagnostics, diagnostic_span)
            if self._lint and not record.has_errors:
                record_diagnostics += self._lint(self, node)
            cache_entry = node.cached_record = self, diagnostic_span, record, record_diagnostics
        _, _, record, record_diagnostics = cache_entry
        diagnostics += record_diagnostics
        return record

    def get_child_shape(self, key: str | None) -> Shape[object] | None:
        declaration = self.record_type.keys.get(key or "")
        return declaration.shape if declaration else None

    def _read_mapping(self, node: YamlMapping, diagnostics: list[Diagnostic], diagnostic_span: Span) -> R:
        return read_record(self.record_type, node, diagnostics, diagnostic_span)


class Variant[R: Record](Struct[R]):
    """One of several subclasses of a record, selected by the value of the key `tag_key`."""

    def __init__(
        self,
        record_type: type[R],
        tag_key: str,
        record_type_by_tag: Mapping[str, type[R]],
        *,
        lint: RecordLinter | None = None,
    ) -> None:
        super().__init__(record_type, lint=lint)
        self.tag_key = tag_key
        self.variant_by_tag = {tag_value: Struct(variant) for tag_value, variant in record_type_by_tag.items()}

    def resolve_alternative(self, node: YamlNode) -> Shape[object]:
        return (
            self.variant_by_tag.get(node.get_text(self.tag_key) or "", self) if isinstance(node, YamlMapping) else self
        )

    def _read_mapping(self, node: YamlMapping, diagnostics: list[Diagnostic], diagnostic_span: Span) -> R:
        if variant := self.variant_by_tag.get(node.get_text(self.tag_key) or ""):
            return read_record(variant.record_type, node, diagnostics, diagnostic_span)
        variant_keys = {name for variant in self.variant_by_tag.values() for name in variant.record_type.keys}
        record = read_record(self.record_type, node, diagnostics, diagnostic_span, ignored_keys=variant_keys)
        record.has_errors = True
        return record


def read_record[R: Record](
    record_type: type[R],
    node: YamlMapping,
    diagnostics: list[Diagnostic],
    diagnostic_span: Span,
    ignored_keys: Iterable[str] = (),
) -> R:
    record = record_type()
    attribute_values = vars(record)
    record.yaml, record.diagnostic_span = node, diagnostic_span
    initial_diagnostic_count, unknown_keys, is_incomplete = len(diagnostics), [], has_syntax_error(node)
    for name, (key_scalar, value) in node.entries.items():
        declaration = record_type.keys.get(name)
        is_null = isinstance(value, YamlScalar) and value.is_null
        if declaration is None:
            if not (is_null and name in record_type.rejected_keys):
                unknown_keys.append(key_scalar)
        elif declaration.is_required or not is_null:
            if (parsed_value := declaration.shape.read(value, diagnostics, key_scalar.inner_span)) is None:
                is_incomplete = True
            else:
                attribute_values[declaration.attribute_name] = parsed_value
    suggested_names = _report_unknown_keys(
        record_type,
        node,
        [unknown_key for unknown_key in unknown_keys if unknown_key.text not in ignored_keys],
        diagnostics,
    )
    for name, declaration in record_type.keys.items():
        if declaration.is_required and name not in node.entries:
            is_incomplete = True
            if name not in suggested_names and not has_syntax_error(node):
                message = f"The key `{name}` is missing. {declaration.doc}"
                diagnostics.append(
                    MISSING_KEY.create_diagnostic(diagnostic_span, message, payload=MissingKey(node, declaration))
                )
    record.has_errors = is_incomplete or any(
        diagnostic.is_error for diagnostic in diagnostics[initial_diagnostic_count:]
    )
    if not record.has_errors:
        diagnostics += record.check()
    return record


def _report_unknown_keys(
    record_type: type[Record], node: YamlMapping, unknown_keys: list[YamlScalar], diagnostics: list[Diagnostic]
) -> set[str | None]:
    """Report the keys that `record_type` does not declare, and return the closest declared name for each."""
    suggested_names = set()
    for unknown_key in unknown_keys:
        if rejected_key := record_type.rejected_keys.get(unknown_key.text):
            diagnostics.append(
                rejected_key.rule.create_diagnostic(
                    unknown_key.inner_span, f"`{unknown_key.text}` is not accepted here. {rejected_key.hint}"
                )
            )
        elif not unknown_key.has_unset_variable:
            absent_key_names = [name for name in record_type.keys if name not in node.entries]
            diagnostics.append(
                record_type.unknown_key_rule.diagnose_unknown_name(
                    get_diagnostic_span(unknown_key),
                    f"Unknown key `{unknown_key.text}`.",
                    unknown_key.text,
                    absent_key_names,
                )
            )
            if diagnostics[-1].is_error:
                suggested_names.add(find_closest_name(unknown_key.text, absent_key_names))
    return suggested_names
