"""Declared variables: `pipeline.vars`, and the scoped ones that a transform `declares`."""

import math
from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.base.limits import MAX_INT, MIN_INT
from clinker_engine.base.span import Edit
from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.base.yaml.tree import YamlNode, YamlScalar, get_diagnostic_span, to_double_quoted
from clinker_engine.cxl import types
from clinker_engine.cxl.builtins import BUILTIN_VARIABLES
from clinker_engine.cxl.environment import DeclaredVariable
from clinker_engine.pipeline import rules
from clinker_engine.shapes import TEXT, AnyValue, ChoiceShape, Record, key
from clinker_engine.shapes.rules import INVALID_VALUE
from clinker_engine.shapes.scalars import infer_value

type VariableValue = bool | int | float | str | date | datetime | None

CXL_TYPE_BY_VARIABLE_TYPE = {
    "string": types.STRING,
    "int": types.INT,
    "float": types.FLOAT,
    "bool": types.BOOL,
    "date": types.DATE,
    "datetime": types.DATE_TIME,
}
VARIABLE_SCOPES = {
    "pipeline": "One value for the whole run.",
    "source": "One value for each input file.",
    "record": "One value for each row.",
}


def _parse_int64(text: str) -> int:
    if not MIN_INT <= int(text) <= MAX_INT:
        raise ValueError
    return int(text)


def _parse_finite_float(text: str) -> float:
    if not math.isfinite(float(text)):
        raise ValueError
    return float(text)


def _parse_datetime_as_utc(text: str) -> datetime:
    parsed_datetime = datetime.fromisoformat(text)
    return (parsed_datetime - (parsed_datetime.utcoffset() or timedelta())).replace(tzinfo=None)


_YAML_TYPES_AND_PARSER_BY_TYPE: dict[str, tuple[tuple[type, ...], Callable[[str], VariableValue] | None]] = {
    "string": ((str,), None),
    "int": ((int,), _parse_int64),
    "float": ((int, float), _parse_finite_float),
    "bool": ((bool,), None),
    "date": ((str,), date.fromisoformat),
    "datetime": ((str,), _parse_datetime_as_utc),
}
_EXAMPLE_HINT_BY_TYPE = {"date": " such as `2026-01-31`", "datetime": " such as `2026-01-31T08:30:00`"}


def parse_variable_value(type_name: str, node: YamlNode) -> VariableValue:
    """Convert a YAML value to the variable type `type_name`. Raises `ValueError` with a user-facing message."""
    accepted_types, convert = _YAML_TYPES_AND_PARSER_BY_TYPE[type_name]
    value = infer_value(node) if isinstance(node, YamlScalar) else None
    try:
        if type(value) in accepted_types:
            return convert(str(value)) if convert else value
    except ValueError, OverflowError:
        pass
    value_description = f"`{node.text}`" if isinstance(node, YamlScalar) else "This"
    raise ValueError(f"{value_description} is not of type `{type_name}`{_EXAMPLE_HINT_BY_TYPE.get(type_name, '')}.")


class VariableSpec(Record):
    """A variable's type and its default, which a channel may override."""

    type = key(
        ChoiceShape(list(CXL_TYPE_BY_VARIABLE_TYPE), corrections={"date_time": "datetime"}), "The variable's type."
    )
    default = key(AnyValue(), "The default value. Without one, the variable is null.", default=None)

    @property
    def parsed_default(self) -> VariableValue:
        """The default. Raises `ValueError` or `KeyError` if the record has errors."""
        return None if self.default is None else parse_variable_value(self.type, self.default)

    def to_variable(self, file: Path, scope: str, name: str) -> DeclaredVariable:
        symbol = Symbol(SymbolKind.VARIABLE, str(name), str(file), str(scope))
        return DeclaredVariable(CXL_TYPE_BY_VARIABLE_TYPE.get(self.type, types.UNKNOWN), symbol)

    def check(self) -> Iterable[Diagnostic]:
        default = self.default
        if default is None or (isinstance(default, YamlScalar) and default.has_unset_variable):
            return
        try:
            parse_variable_value(self.type, default)
        except ValueError as error:
            is_fixed_by_quoting = isinstance(default, YamlScalar) and self.type == "string"
            fixes = [
                Fix("Put it in quotes", (Edit(default.span, to_double_quoted(default.span.text)),))
            ] * is_fixed_by_quoting
            yield INVALID_VALUE.create_diagnostic(get_diagnostic_span(default), str(error), *fixes)


class ScopedVariableDeclaration(VariableSpec):
    """A variable that this transform writes with `emit $scope.name = ...`."""

    name = key(TEXT, "The variable's name.")
    scope = key(ChoiceShape(VARIABLE_SCOPES), "The lifetime of a value.")

    def check(self) -> Iterable[Diagnostic]:
        yield from super().check()
        if self.name in BUILTIN_VARIABLES.get(self.scope, ()):
            yield rules.DUPLICATE_VARIABLE_DECLARATION.create_diagnostic(
                self.name.span, f"`${self.scope}.{self.name}` is built in."
            )
