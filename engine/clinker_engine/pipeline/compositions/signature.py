"""The `_compose` block: a composition's ports, settings, resource slots and variables."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic, format_names
from clinker_engine.base.yaml.tree import YamlNode, YamlScalar, get_diagnostic_span, to_plain_value
from clinker_engine.cxl.types import STRING, UNKNOWN, Type
from clinker_engine.pipeline.catalog.settings import RESOURCE_KIND_SHAPE
from clinker_engine.pipeline.endpoints.columns import COLUMNS_SHAPE
from clinker_engine.pipeline.endpoints.value_shapes import ShorthandShape
from clinker_engine.pipeline.node import INPUT_NAME_SHAPE
from clinker_engine.pipeline.scalar_styles import check_string_quoting
from clinker_engine.pipeline.variables import (
    CXL_TYPE_BY_VARIABLE_TYPE,
    VariableSpec,
    VariableValue,
    parse_variable_value,
)
from clinker_engine.shapes import (
    BOOLEAN,
    TEXT,
    AnyValue,
    ChoiceShape,
    ListOf,
    MapOf,
    NumberShape,
    Record,
    SpannedString,
    Struct,
    key,
    optional,
)
from clinker_engine.shapes.rules import INVALID_VALUE

_VARIABLE_TYPE_BY_SETTING_TYPE = {"string": "string", "int": "int", "float": "float", "bool": "bool", "path": "string"}
_DESCRIPTION_DOC = "A description. It has no effect."


class InputPort(Record):
    """An input port, which receives rows from the caller."""

    schema = optional(
        COLUMNS_SHAPE, "The columns that the body may read. The caller's node has them, and may have more."
    )
    required = key(BOOLEAN, "Whether every call must bind it, even if the body does not read it.", default=False)
    description = key(TEXT, _DESCRIPTION_DOC, default=None)


class OutputPort(Record):
    """An output port, whose rows the caller can read."""

    ref = key(INPUT_NAME_SHAPE, "The node of the body, or `route.branch`.")
    description = key(TEXT, _DESCRIPTION_DOC, default=None)


class CompositionSetting(Record):
    """A value that the body reads as `$config.name`."""

    type = key(ChoiceShape(tuple(_VARIABLE_TYPE_BY_SETTING_TYPE)), "The setting's type.")
    default = key(
        AnyValue(), "The value if a call does not set one. Without either, the setting is null.", default=None
    )
    required = key(BOOLEAN, "Whether a call must give a value, where there is no default.", default=False)
    enum = key(ListOf(AnyValue()), "The allowed values.", default=None)
    range = key(ListOf(NumberShape()), "The minimum and the maximum allowed value.", default=None)
    description = key(TEXT, _DESCRIPTION_DOC, default=None)

    @property
    def value_type(self) -> Type:
        return CXL_TYPE_BY_VARIABLE_TYPE.get(_VARIABLE_TYPE_BY_SETTING_TYPE.get(self.type, ""), UNKNOWN)

    def parse_value(self, node: YamlNode | None) -> VariableValue:
        """Convert `node` to this setting's type. Raises ValueError with the error message if it is invalid."""
        if (
            node is None
            or self.has_errors
            or (isinstance(node, YamlScalar) and (node.is_null or node.has_unset_variable))
        ):
            return None
        type_name = _VARIABLE_TYPE_BY_SETTING_TYPE[self.type]
        is_string_scalar = type_name == "string" and isinstance(node, YamlScalar) and isinstance(node.value, str)
        value = (
            node.text if is_string_scalar and isinstance(node, YamlScalar) else parse_variable_value(type_name, node)
        )
        if self.enum and value not in [to_plain_value(choice) for choice in self.enum]:
            raise ValueError(
                f"`{value}` is not one of {format_names(str(to_plain_value(choice)) for choice in self.enum)}."
            )
        if self.range and isinstance(value, int | float) and not self.range[0] <= value <= self.range[-1]:
            raise ValueError(f"`{value}` is outside the range {self.range[0]:g} to {self.range[-1]:g}.")
        return value

    def check_quoting(self, node: YamlNode | None) -> Iterator[Diagnostic]:
        """Warn if `node`, a valid value, is a string here and has another type upstream."""
        if self.value_type == STRING and isinstance(node, YamlScalar):
            yield from check_string_quoting(node)

    def check(self) -> Iterator[Diagnostic]:
        if self.range is not None and len(self.range) != 2:
            yield INVALID_VALUE.create_diagnostic(
                self.get_key_span("range"), "`range` takes two numbers: `[minimum, maximum]`."
            )
        elif self.default is not None:
            try:
                self.parse_value(self.default)
                yield from self.check_quoting(self.default)
            except ValueError as error:
                yield INVALID_VALUE.create_diagnostic(get_diagnostic_span(self.default), str(error))


class ResourceSlot(Record):
    """A placeholder for a file that a source in the body reads. Each call binds it to a catalog resource."""

    kind = key(RESOURCE_KIND_SHAPE, "The type of resource.")
    required = key(BOOLEAN, "Whether every call must bind it.", default=False)
    description = key(TEXT, _DESCRIPTION_DOC, default=None)


class CallerVariable(Record):
    """A variable of the caller."""

    type = key(VariableSpec.type.shape, "The type that the caller declares.")


_CALLER_VARIABLES_SHAPE = MapOf(Struct(CallerVariable))


class CallerVariables(Record):
    """The caller's variables that the body may read."""

    pipeline = optional(_CALLER_VARIABLES_SHAPE, "Read as `$pipeline.name`.")
    source = optional(_CALLER_VARIABLES_SHAPE, "Read as `$source.name`.")
    record = optional(_CALLER_VARIABLES_SHAPE, "Read as `$record.name`.")

    def group_by_scope(self) -> dict[str, dict[SpannedString, CallerVariable]]:
        return {"pipeline": self.pipeline, "source": self.source, "record": self.record}


class CompositionSignature(Record):
    """The composition's interface."""

    name = key(TEXT, "The composition's name.")
    inputs = optional(MapOf(Struct(InputPort)), "Ports for the caller's rows. Nodes of the body read them by name.")
    outputs = optional(
        MapOf(ShorthandShape(OutputPort, "ref")), "Ports that the caller reads, each a node of the body."
    )
    config_schema = optional(MapOf(Struct(CompositionSetting)), "Settings, which the body reads as `$config.name`.")
    resources_schema = optional(
        MapOf(Struct(ResourceSlot)), "Resource slots for the files that sources in the body read."
    )
    scoped_vars = optional(Struct(CallerVariables), "The caller's variables that the body may read.")
