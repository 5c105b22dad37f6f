"""Reads the YAML values of a test as CXL values."""

import re
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal

from clinker_engine.analysis.test_files.records import parse_datetime
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.extended_dates import ExtendedDateTime
from clinker_engine.base.limits import MAX_INT
from clinker_engine.base.yaml.tree import YamlMapping, YamlNode, YamlScalar, YamlSequence, get_diagnostic_span
from clinker_engine.cxl.types import Kind, Type
from clinker_engine.shapes import BOOLEAN, IntegerShape
from clinker_engine.shapes.rules import INVALID_VALUE

_DECIMAL_PATTERN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)")
_NANOSECOND_DIGITS_PATTERN = re.compile(r"[.,][0-9]{6}([0-9]{1,3})")
_EPOCH = datetime(1970, 1, 1)
_MAX_DECIMAL_SCALE = 28
_INTEGER_SHAPE = IntegerShape(None, MAX_INT)
_DEFAULT_VALUE_BY_KIND: dict[Kind, object] = {
    Kind.BOOL: False,
    Kind.INT: 0,
    Kind.NUMERIC: 0,
    Kind.FLOAT: 0.0,
    Kind.DECIMAL: Decimal(0),
    Kind.STRING: "",
    Kind.DATE: date(1970, 1, 1),
    Kind.DATE_TIME: _EPOCH,
    Kind.ARRAY: [],
    Kind.MAP: {},
}
_EXAMPLE_CLAUSE_BY_KIND = {Kind.DATE: " such as `2026-01-31`", Kind.DATE_TIME: " such as `2026-01-31T08:30:00`"}


def get_default_value(value_type: Type) -> object:
    """The value of a column that a given row omits."""
    return None if value_type.nullable else _DEFAULT_VALUE_BY_KIND.get(value_type.kind)


def read_value(node: YamlNode, kind: Kind, diagnostics: list[Diagnostic]) -> object:
    """Returns None after adding an error to `diagnostics` if `node` is not of that kind."""
    if isinstance(node, YamlScalar) and node.is_null:
        return None
    value = None
    if kind in _PARSER_BY_KIND:
        try:
            value = _PARSER_BY_KIND[kind](node.text) if isinstance(node, YamlScalar) else None
        except ValueError:
            value = None
    elif isinstance(node, _NODE_CLASS_BY_KIND.get(kind, object)):
        value = read_untyped_value(node)
    if value is None:
        value_label = f"`{node.text}`" if isinstance(node, YamlScalar) else "This"
        message = f"{value_label} is not of type `{kind.value}`{_EXAMPLE_CLAUSE_BY_KIND.get(kind, '')}."
        diagnostics.append(INVALID_VALUE.create_diagnostic(get_diagnostic_span(node), message))
    return value


def read_untyped_value(node: YamlNode) -> object:
    """The value with YAML's own types. A number is a decimal if a float would lose some of its digits."""
    if isinstance(node, YamlMapping):
        return {name: read_untyped_value(entry.value) for name, entry in node.entries.items()}
    if isinstance(node, YamlSequence):
        return list(map(read_untyped_value, node.items))
    value = node.value
    decimal_value = _parse_decimal(node.text) if isinstance(value, float) else None
    return value if decimal_value is None or decimal_value == Decimal(repr(value)) else decimal_value


def _parse_integer(text: str) -> int | None:
    value = _INTEGER_SHAPE.parse(text)
    return value if value is not None and _INTEGER_SHAPE.is_in_range(value) else None


def _parse_float(text: str) -> float:
    return float(re.sub(r"(?i)\.(?=inf|nan)", "", text))


def _parse_decimal(text: str) -> Decimal | None:
    if not _DECIMAL_PATTERN.fullmatch(text):
        return None
    _, digits, exponent = (value := Decimal(text)).as_tuple()
    return value if len(digits) <= _MAX_DECIMAL_SCALE + 1 and -int(exponent) <= _MAX_DECIMAL_SCALE else None


def _parse_number(text: str) -> int | float:
    return _parse_float(text) if (value := _parse_integer(text)) is None else value


def _parse_nanosecond_datetime(text: str) -> datetime | ExtendedDateTime | None:
    value, match = parse_datetime(text), _NANOSECOND_DIGITS_PATTERN.search(text)
    if value and match and (nanoseconds := int(match[1].ljust(3, "0"))):
        return ExtendedDateTime((value - _EPOCH) // timedelta(microseconds=1) * 1000 + nanoseconds)
    return value


_NODE_CLASS_BY_KIND: dict[Kind, type] = {Kind.ARRAY: YamlSequence, Kind.MAP: YamlMapping}
_PARSER_BY_KIND: dict[Kind, Callable[[str], object]] = {
    Kind.STRING: str,
    Kind.BOOL: BOOLEAN.parse,
    Kind.INT: _parse_integer,
    Kind.FLOAT: _parse_float,
    Kind.DECIMAL: _parse_decimal,
    Kind.NUMERIC: _parse_number,
    Kind.DATE: date.fromisoformat,
    Kind.DATE_TIME: _parse_nanosecond_datetime,
}
