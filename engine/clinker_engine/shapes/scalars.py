"""Scalar shapes. A scalar has the type that its key requires, so `2024` can be a name and `"500"` a number."""

import re
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Self

from clinker_engine.base.diagnostics import Diagnostic, Fix, Rule
from clinker_engine.base.differences import UNQUOTED_NULL_AS_CXL
from clinker_engine.base.limits import MIN_INT
from clinker_engine.base.source import SourceFile
from clinker_engine.base.source_map import SourceMap
from clinker_engine.base.span import Edit, Span
from clinker_engine.base.yaml.tree import ParsedRegion, YamlNode, YamlScalar, parse_plain_scalar
from clinker_engine.shapes.base import DescribedShape, Shape
from clinker_engine.shapes.rules import INVALID_VALUE

_MAX_UNSIGNED_INT = 2**64 - 1
NO_SCALAR = YamlScalar("", "", ParsedRegion(SourceFile(Path(), ""), 0, SourceMap("")), 0, 0, False)


class SpannedString(str):
    """A string with its source location. A default value has no location, and its `scalar` is `NO_SCALAR`."""

    scalar: YamlScalar = NO_SCALAR

    @classmethod
    def from_scalar(cls, scalar: YamlScalar) -> Self:
        string = cls(scalar.text)
        string.scalar = scalar
        return string

    @property
    def span(self) -> Span:
        return self.scalar.inner_span

    @property
    def has_explicit_value(self) -> bool:
        """Whether the value comes from the file. False for a default, a fallback or an unset variable."""
        return self.scalar is not NO_SCALAR and not self.scalar.has_unset_variable

    @property
    def source_text(self) -> str:
        """The text before `${NAME}` is substituted, which plans and hovers display."""
        return self.span.text if self.scalar.region.source_map.has_replacements else str(self)

    def create_replacement(self, text: str) -> Edit:
        return self.scalar.create_edit(0, len(self), text)


class ReferenceKind(Enum):
    """What a string refers to. This selects its completions."""

    INPUT = "a node, or `node.port`"
    NODE = "a node"
    SOURCE = "a source node"
    COLUMN = "a column that reaches this node"
    SOURCE_COLUMN = "a column of this source"
    QUALIFIER = "one of this combine's inputs"
    INPUT_PORT = "an input port of the composition"
    SETTING = "a setting of the composition"
    RESOURCE_SLOT = "a slot of the composition"
    PATCHED_SOURCE = "a source, or `call.source`"
    VARIABLE = "a declared variable"
    FILE = "a path"
    FIELD = "a field that reaches this action"
    PIPELINE_ID = "a pipeline's id"
    COMPOSITION_ID = "a composition's id"
    RESOURCE_ID = "a resource's id"


class TextShape(Shape[SpannedString]):
    def __init__(self, reference_kind: ReferenceKind | None = None) -> None:
        self.reference_kind = reference_kind

    @property
    def fallback(self) -> SpannedString:
        return SpannedString()

    @property
    def description(self) -> str:
        return self.reference_kind.value if self.reference_kind else "text"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        if isinstance(node, YamlScalar) and not node.is_null:
            return SpannedString.from_scalar(node)
        self.report_mismatch(node, diagnostics, diagnostic_span)
        return None


class ChoiceShape(TextShape):
    """`choices` maps each value to its one-line description. `corrections` maps common wrong values to valid ones."""

    def __init__(
        self,
        choices: Mapping[str, str] | Sequence[str],
        *,
        corrections: Mapping[str, str] | None = None,
        rule: Rule = INVALID_VALUE,
    ) -> None:
        super().__init__()
        self.choices = dict(choices) if isinstance(choices, Mapping) else dict.fromkeys(choices, "")
        self.corrections = corrections or {}
        self.rule = rule

    @property
    def description(self) -> str:
        return "one of " + ", ".join(f"`{choice}`" for choice in self.choices)

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> SpannedString | None:
        if isinstance(node, YamlScalar) and node.text in self.choices:
            return SpannedString.from_scalar(node)
        value = super().read(node, diagnostics, diagnostic_span)
        if value is not None and not value.scalar.has_unset_variable:
            suggestion = self.corrections.get(value)
            diagnostics.append(
                self.rule.diagnose_unknown_name(
                    value.span, f"`{value}` is not valid here.", value, self.choices, suggestion=suggestion
                )
            )
        return None


class CodeShape(Shape[YamlScalar]):
    """Source code, such as CXL or Lua. Its scalar is a `Fragment`, which maps offsets to the file.

    `special_values` maps each string that is allowed instead of code to its one-line description.
    """

    def __init__(
        self, language: str, *, has_statements: bool = False, special_values: Mapping[str, str] | None = None
    ) -> None:
        self.special_values = special_values or {}
        self.language = language
        self.has_statements = has_statements

    @property
    def fallback(self) -> YamlScalar:
        return NO_SCALAR

    @property
    def description(self) -> str:
        return f"{self.language} statements" if self.has_statements else f"a {self.language} expression"

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> YamlScalar | None:
        if isinstance(node, YamlScalar) and (node.text or node.style):
            if node.text == "null" and node.is_null:
                diagnostics.append(
                    UNQUOTED_NULL_AS_CXL.create_diagnostic(
                        node.span, Fix("Put it in quotes", (Edit(node.span, '"null"'),))
                    )
                )
            return node
        self.report_mismatch(node, diagnostics, diagnostic_span)
        return None


class ParsedScalarShape[T](DescribedShape[T]):
    """A scalar with its own syntax. `parse` returns None for invalid text."""

    def __init__(
        self, description: str, parse: Callable[[str], T | None], fallback: T, json_types: tuple[str, ...] = ("string",)
    ) -> None:
        super().__init__(description, fallback)
        self.parse = parse
        self.json_types = json_types

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> T | None:
        value = self.parse(node.text) if isinstance(node, YamlScalar) and not node.is_null else None
        if value is None:
            self.report_mismatch(node, diagnostics, diagnostic_span)
        return value


class _BoundedNumberShape[N: float](ParsedScalarShape[N]):
    """A number for which `is_in_range` is true. Any other number is reported under `rule`."""

    is_in_range: Callable[[N], bool]
    rule: Rule

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> N | None:
        value = super().read(node, diagnostics, diagnostic_span)
        if value is None or self.is_in_range(value):
            return value
        assert isinstance(node, YamlScalar)
        diagnostics.append(
            self.rule.create_diagnostic(node.inner_span, f"Expected {self.description}, but found `{node.text}`.")
        )
        return None


class IntegerShape(_BoundedNumberShape[int]):
    def __init__(self, minimum: int | None = 0, maximum: int | None = None, *, rule: Rule = INVALID_VALUE) -> None:
        if minimum is None:
            bounds_description = ""
        else:
            bounds_description = f", at least {minimum}" if maximum is None else f" from {minimum} to {maximum:,}"
        super().__init__(f"an integer{bounds_description}", _parse_integer, minimum or 0, ("integer",))
        self.minimum = minimum
        lower_bound = MIN_INT if minimum is None else minimum
        upper_bound = _MAX_UNSIGNED_INT if maximum is None else maximum
        self.is_in_range = lambda value: lower_bound <= value <= upper_bound
        self.rule = rule


class NumberShape(_BoundedNumberShape[float]):
    def __init__(
        self,
        bounds_description: str = "",
        is_in_range: Callable[[float], bool] = lambda _: True,
        *,
        rule: Rule = INVALID_VALUE,
    ) -> None:
        super().__init__(f"a number {bounds_description}".rstrip(), _parse_number, 0.0, ("number",))
        self.is_in_range = is_in_range
        self.rule = rule


def infer_value(scalar: YamlScalar) -> bool | int | float | str | None:
    """The value of a scalar whose key has no fixed type. Unlike in YAML 1.2, `yes` is a bool and `1_000` an int."""
    if not scalar.has_implicit_type:
        return scalar.text
    if re.match(r"[-+]?[0-9]", scalar.text) and (integer := _parse_integer(scalar.text)) is not None:
        return integer
    return BOOLEAN_BY_WORD.get(scalar.text.lower(), scalar.value)


def _parse_integer(text: str) -> int | None:
    digits = text.strip().replace("_", "")
    value = int(digits, 2) if re.fullmatch(r"0b[01]{1,400}", digits) else parse_plain_scalar(digits)
    return value if type(value) is int else None


def _parse_number(text: str) -> float | None:
    value = parse_plain_scalar(text.strip())
    return float(str(value)) if type(value) in (int, float) else None


def _create_quantity_parser(
    factor_by_unit: Mapping[str, int], number_pattern: str, flags: int = 0
) -> Callable[[str], int | None]:
    pattern = re.compile(rf"\s*({number_pattern})\s*({'|'.join(factor_by_unit)})\s*", flags)

    def parse_quantity(text: str) -> int | None:
        match = pattern.fullmatch(text)
        if not match:
            return None
        integer_digits, _, fraction_digits = match[1].partition(".")
        scale: int = 10 ** len(fraction_digits)
        return int(integer_digits + fraction_digits) * factor_by_unit[match[2].lower()] // scale

    return parse_quantity


BOOLEAN_BY_WORD = dict.fromkeys(("true", "yes", "on", "y"), True) | dict.fromkeys(("false", "no", "off", "n"), False)
_NANOSECONDS_BY_UNIT = {"ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9, "d": 86400 * 10**9}
_BYTES_BY_UNIT = {"": 1, "b": 1} | {
    prefix + unit: 1024**power for power, prefix in enumerate("kmgt", 1) for unit in ("", "b", "ib")
}

TEXT = TextShape()
BOOLEAN = ParsedScalarShape("`true` or `false`", lambda text: BOOLEAN_BY_WORD.get(text.lower()), False, ("boolean",))
DURATION_SHAPE = ParsedScalarShape(
    "a duration such as `500ms`, `30s`, `5m`, `1h` or `7d`",
    _create_quantity_parser(_NANOSECONDS_BY_UNIT, "[0-9]{1,20}"),
    0,
)
"""Its values are in nanoseconds."""
BYTE_SIZE_SHAPE = ParsedScalarShape(
    "a size in bytes, such as `4096`, `512M` or `2G`",
    _create_quantity_parser(_BYTES_BY_UNIT, r"[0-9]{1,20}(?:\.[0-9]{1,9})?", re.IGNORECASE | re.ASCII),
    0,
    ("string", "integer"),
)
