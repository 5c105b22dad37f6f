"""Events, batches of events, and conversions between their values and text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple, Self

import msgspec

from clinker_engine.base.json_values import create_float_decoder
from clinker_engine.base.limits import MAX_EXACT_FLOAT_DIGITS
from clinker_engine.base.text_format import truncate_text
from clinker_engine.jobs.field_names import RAW_FIELD
from clinker_engine.runtime.errors import EvaluationError

MAX_DISPLAY_CHARACTERS = 80

type JsonValue = Any
"""A JSON value. Each action checks the types that it accepts."""
type Event = dict[str, JsonValue]


class VerbatimFloat(float):
    """A number that was read from JSON, and that is written back with the digits of `text`."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self.text,)


json_encoder = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(number.text))
decode_json = msgspec.json.Decoder(float_hook=create_float_decoder(VerbatimFloat)).decode
NUMBER_TYPES = frozenset((int, float, VerbatimFloat))

_JSON_NUMBER_PATTERN = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+(?:[eE][-+]?[0-9]{1,3})?|[eE][-+][0-9]{1,3})?")
_BOOLEAN_BY_TEXT = {"true": True, "false": False}


@dataclass
class InputBlock:
    """Consecutive records of one input file, as they were read."""

    source_name: str
    record_texts: Sequence[str]
    line_numbers: Sequence[int]
    is_json: bool
    """Whether each text is the JSON of an event, rather than its `_raw`."""
    dead_lettered_indexes: set[int] = field(default_factory=set)
    """The records that already have a dead letter."""
    parse_error_by_record_index: dict[int, str] = field(default_factory=dict)
    """Why a record could not be parsed."""
    first_record_number: int = 1
    """The number of the first record in the whole input."""

    def get_original_event(self, record_index: int) -> Event | msgspec.Raw:
        text = self.record_texts[record_index]
        return msgspec.Raw(msgspec.json.format(text, indent=-1)) if self.is_json else {RAW_FIELD: text}


class EventBatch(NamedTuple):
    """Events that come from one block, each with the index of its record there."""

    block: InputBlock
    events: list[Event]
    record_indexes: Sequence[int]

    def get_location(self, index: int) -> str:
        return f"{self.block.source_name}:{self.block.line_numbers[self.record_indexes[index]]}"

    def get_record_number(self, index: int) -> int:
        return self.block.first_record_number + self.record_indexes[index]

    def select(self, indexes: Sequence[int]) -> EventBatch:
        return EventBatch(
            self.block, [self.events[index] for index in indexes], [self.record_indexes[index] for index in indexes]
        )


class Disposition(Enum):
    """What happens to an event that an action cannot handle, in addition to a warning."""

    KEEP = auto()
    KEEP_AND_DEAD_LETTER = auto()
    """The event is passed on, and its input record becomes a dead letter."""
    DEAD_LETTER = auto()
    """The event goes no further, and its input record becomes a dead letter."""
    DROP = auto()


class EventError(Exception):
    """An action cannot handle an event. `disposition` overrides the handler's default.

    With a `dead_letter_queue`, the event in its current state is moved to that dead-letter file.
    """

    def __init__(self, message: str, disposition: Disposition | None = None, *, dead_letter_queue: str = "") -> None:
        super().__init__(message)
        self.disposition = disposition
        self.dead_letter_queue = dead_letter_queue


class JobStopError(Exception):
    """An event stops the job."""


class LuaTimeoutError(EvaluationError):
    """A thread is stuck in Lua, and runs until the process exits."""


def parse_json(text: str | bytes) -> JsonValue:
    try:
        return decode_json(text)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise EventError(f"The text is not valid JSON: {str(error).removeprefix('JSON is malformed: ')}.") from None
    except RecursionError:
        raise EventError("The JSON is nested too deeply.") from None


def to_text(value: JsonValue) -> str:
    """A string unchanged, and any other value as JSON."""
    return value if type(value) is str else json_encoder.encode(value).decode()


def infer_scalar(text: str) -> JsonValue:
    """The number or boolean that `text` denotes in JSON, else `text`.

    Codes such as `007`, `+47` and `32E0134` stay strings, and so does a number that a float cannot represent.
    """
    if not (match := _JSON_NUMBER_PATTERN.fullmatch(text)):
        return _BOOLEAN_BY_TEXT.get(text, text)
    if not match.lastindex:
        return int(text)
    number = float(text)
    is_exact = len(text) <= MAX_EXACT_FLOAT_DIGITS and "e" not in text and "E" not in text
    return number if is_exact or Decimal(repr(number)) == Decimal(text) else text


def quote_value(value: JsonValue) -> str:
    """`value` for a message."""
    return f"`{truncate_text(to_text(value), MAX_DISPLAY_CHARACTERS)}`"
