"""CXL's static types."""

from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    NULL = "null"
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    DECIMAL = "decimal"
    NUMERIC = "numeric"
    STRING = "string"
    DATE = "date"
    DATE_TIME = "date_time"
    ARRAY = "array"
    MAP = "map"
    ANY = "any"
    UNKNOWN = "unknown"  # The type after a reported error. It unifies with every type and never reaches a run.

    __hash__ = object.__hash__


class Type(NamedTuple):
    kind: Kind
    nullable: bool = False

    def __str__(self) -> str:
        return f"{self.kind.value}?" if self.nullable else self.kind.value


NULL = Type(Kind.NULL)
BOOL = Type(Kind.BOOL)
INT = Type(Kind.INT)
FLOAT = Type(Kind.FLOAT)
DECIMAL = Type(Kind.DECIMAL)
NUMERIC = Type(Kind.NUMERIC)
STRING = Type(Kind.STRING)
DATE = Type(Kind.DATE)
DATE_TIME = Type(Kind.DATE_TIME)
ARRAY = Type(Kind.ARRAY)
MAP = Type(Kind.MAP)
ANY = Type(Kind.ANY)
UNKNOWN = Type(Kind.UNKNOWN)

NUMBER_KINDS = frozenset({Kind.INT, Kind.FLOAT, Kind.DECIMAL, Kind.NUMERIC})
UNTYPED_KINDS = frozenset({Kind.ANY, Kind.UNKNOWN})
CONTAINER_KINDS = frozenset({Kind.ARRAY, Kind.MAP})
ARITHMETIC_OPERAND_KINDS = NUMBER_KINDS | UNTYPED_KINDS
LOGICAL_OPERAND_KINDS = UNTYPED_KINDS | {Kind.BOOL, Kind.NULL}
UNORDERED_KINDS = CONTAINER_KINDS | {Kind.BOOL}

_COMMON_KIND_BY_PAIR = {
    (Kind.INT, Kind.FLOAT): Kind.FLOAT,
    (Kind.INT, Kind.DECIMAL): Kind.DECIMAL,
    (Kind.INT, Kind.NUMERIC): Kind.INT,
    (Kind.FLOAT, Kind.NUMERIC): Kind.FLOAT,
}


def unify_types(left: Type, right: Type) -> Type | None:
    """Return the common type of `left` and `right`, or None if they are incompatible."""
    if left == right:
        return left
    left_kind, right_kind = left.kind, right.kind
    if left_kind is Kind.UNKNOWN or right_kind is Kind.UNKNOWN:
        return UNKNOWN
    kind: Kind | None
    if left_kind is right_kind or right_kind is Kind.ANY:
        kind = left_kind
    elif left_kind is Kind.ANY:
        kind = right_kind
    elif left_kind is Kind.NULL or right_kind is Kind.NULL:
        return make_nullable(right if left_kind is Kind.NULL else left)
    else:
        kind = _COMMON_KIND_BY_PAIR.get((left_kind, right_kind)) or _COMMON_KIND_BY_PAIR.get((right_kind, left_kind))
    return None if kind is None else make_nullable(Type(kind), left.nullable or right.nullable)


def make_nullable(type: Type, is_nullable: bool = True) -> Type:
    """Return `type`, made nullable if `is_nullable` is true."""
    return Type(type.kind, True) if is_nullable and type.kind not in (Kind.NULL, Kind.UNKNOWN) else type


def may_be_null(type: Type) -> bool:
    return type.nullable or type.kind is Kind.NULL
