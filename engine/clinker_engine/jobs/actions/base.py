"""Base classes of actions."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import ClassVar

from clinker_engine.jobs.effects import FieldEffect, RemoveEffect, UnknownFieldsEffect, create_read_effect
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.jobs.lua.code import LuaCode
from clinker_engine.jobs.optional_libraries import OptionalLibrary
from clinker_engine.jobs.records import JobStep
from clinker_engine.jobs.value_shapes import FIELD_NAME_SHAPE, LUA_EXPRESSION_SHAPE
from clinker_engine.shapes import BOOLEAN, TEXT, key


class ActionStage(IntEnum):
    """The stages of a job, in their recommended order."""

    PARSE = 1
    SHAPE = 2
    ENRICH = 3
    VALIDATE = 4
    SIGNAL = 5


class JobAction(JobStep):
    stage: ClassVar[ActionStage | None] = None

    description = key(TEXT, "A note for the reader.", default=None)
    condition = key(
        LUA_EXPRESSION_SHAPE, "A Lua expression. The action applies only to events for which it is true.", default=None
    )
    suppress_warnings = key(
        BOOLEAN,
        "Do not log a warning for an event that this action cannot handle. It is still counted.",
        default=False,
        name="suppress-warnings",
    )

    @property
    def guard(self) -> LuaCode | None:
        return self.condition

    @property
    def required_library(self) -> OptionalLibrary | None:
        return None


class ParsingAction(JobAction):
    """An action that parses the text of one field into fields."""

    stage: ClassVar[ActionStage | None] = ActionStage.PARSE

    input_field = key(FIELD_NAME_SHAPE, "The field that holds the text.", default=RAW_FIELD, name="input-field")
    remove = key(BOOLEAN, "Remove the input field once it is parsed.", default=False)

    def get_own_effects(self) -> Iterator[FieldEffect]:
        yield (input_read := create_read_effect(self.input_field, self.diagnostic_span))
        if self.remove:
            yield RemoveEffect(input_read.name, self.get_value_span("remove"))
        yield from self.get_output_effects()

    def get_output_effects(self) -> Iterable[FieldEffect]:
        """The writes of the parsed fields."""
        return [UnknownFieldsEffect()]


class UnsupportedAction(JobAction):
    """A LyftData or Hotrod action that this engine checks but cannot run."""

    is_supported = False
    accepts_unknown_keys = True

    def get_own_effects(self) -> Iterable[FieldEffect]:
        return [UnknownFieldsEffect()]
