"""`convert`. A converter raises `ValueError` with a description of the expected value, such as "a number"."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from clinker_engine.jobs.actions.restructuring import (
    FACTOR_BY_UNIT,
    PREPROCESSING_STEPS_BY_PRESET,
    ConvertAction,
    TypeConversion,
    UnitConversion,
)
from clinker_engine.runtime.jobs.events import (
    NUMBER_TYPES,
    Disposition,
    Event,
    EventError,
    JsonValue,
    infer_scalar,
    quote_value,
    to_text,
)
from clinker_engine.runtime.jobs.fields import MISSING_FIELD, FieldAccessor, deep_copy
from clinker_engine.runtime.jobs.handler import ActionHandler
from clinker_engine.shapes.scalars import BOOLEAN_BY_WORD

type Converter = Callable[[JsonValue], JsonValue]

_BOOLEAN_BY_TEXT = BOOLEAN_BY_WORD | {"1": True, "0": False}
_DEFAULT_BY_CONVERSION: dict[str, JsonValue] = {"num": 0, "str": "", "bool": False, "split": []}
_CURRENCY_SYMBOL_PATTERN = r"(?:\b[A-Z]{1,2})?[$¢-¥\u20a0-\u20c0] ?"
_CURRENCY_CODE_PATTERN = r"(?<![A-Za-z])[A-Z]{3}(?![A-Za-z]) ?"
_PREPROCESSOR_BY_NAME: dict[str, Callable[[str], str]] = {
    "trim": str.strip,
    "strip-whitespace": partial(re.compile(r"\s+").sub, ""),
    "remove-currency-literal": partial(re.compile(_CURRENCY_SYMBOL_PATTERN).sub, ""),
    "remove-percent-literal": lambda text: text.replace("%", ""),
    "remove-thousands-separator": partial(
        re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])").sub, lambda match: match[0].replace(",", "")
    ),
}
_NUMBER_PREPROCESSOR_BY_NAME = _PREPROCESSOR_BY_NAME | {
    "remove-currency-literal": partial(re.compile(f"{_CURRENCY_SYMBOL_PATTERN}|{_CURRENCY_CODE_PATTERN}").sub, "")
}
"""For a field that is declared to be a number. In any other, three capitals may start an id such as `ORD-123`."""
_UNIT_SUFFIX_PATTERN = re.compile(r"(?<![A-Za-z])[A-Za-z]+$")


def _to_number(value: JsonValue) -> int | float:
    value_type = type(value)
    if value_type in NUMBER_TYPES or value_type is bool:
        return int(value) if value_type is bool else value
    try:
        if value_type is str and "_" not in value:
            if value.strip().lstrip("+-").isdecimal():
                return int(value)
            if math.isfinite(number := float(value)):
                return number
    except ValueError:
        pass
    raise ValueError("a number")


def _to_bool(value: JsonValue) -> bool:
    if (result := _BOOLEAN_BY_TEXT.get(to_text(value).strip().lower())) is None:
        raise ValueError("true or false")
    return result


def _split_to_array(value: JsonValue) -> list[JsonValue]:
    if type(value) is dict:
        raise ValueError("text")
    if type(value) is list:
        return value
    text = to_text(value)
    return [infer_scalar(item.strip()) for item in text.split("," if "," in text else None)]


CONVERTER_BY_NAME: dict[str, Converter] = {
    "num": _to_number,
    "str": to_text,
    "bool": _to_bool,
    "split": _split_to_array,
}


def _convert_unit(conversion: UnitConversion, value: JsonValue) -> int | float:
    source_unit: str = conversion.source_unit
    if type(value) is str and (match := _UNIT_SUFFIX_PATTERN.search(value := value.strip())):
        source_unit, value = match[0], value[: match.start()]
        if source_unit not in FACTOR_BY_UNIT or not conversion.has_same_dimension(source_unit):
            raise ValueError(f"convertible to `{conversion.target_unit}`")
    exact_value = (
        Fraction(str(_to_number(value))) * FACTOR_BY_UNIT[source_unit] / FACTOR_BY_UNIT[conversion.target_unit]
    )
    return int(exact_value) if exact_value.denominator == 1 else float(exact_value)


class ConvertHandler(ActionHandler[ConvertAction]):
    def start(self) -> None:
        action = self.action
        self.suppresses_warnings = self.suppresses_warnings or action.no_warning
        self.set_failure_disposition(has_explicit_error_handling=action.has_valid_value("on-error"))
        self._preprocessor_names = (*action.preprocess, *PREPROCESSING_STEPS_BY_PRESET[action.format])
        self._conversions = [
            (
                FieldAccessor(conversion.field),
                CONVERTER_BY_NAME[conversion.conversion],
                _DEFAULT_BY_CONVERSION[conversion.conversion],
            )
            if isinstance(conversion, TypeConversion)
            else (FieldAccessor(conversion.field), partial(_convert_unit, conversion), 0)
            for conversion in action.all_conversions
        ]
        self._infers_types = action.auto
        self._explicitly_converted_names = {field.name for field, _, _ in self._conversions}

    def handle(self, event: Event) -> None:
        messages_and_drop_flags = []
        for field, convert, default_value in self._conversions:
            value = field.get(event)
            if self._preprocessor_names and type(value) is str:
                value = self._preprocess_text(value, is_number=type(default_value) is int)
            if value is MISSING_FIELD:
                messages_and_drop_flags.append((f"`{field.name}` is missing.", False))
            elif value is None or value == "":
                if self.action.null_behaviour == "default":
                    field.set(event, deep_copy(default_value))
            else:
                try:
                    field.set(event, convert(value))
                except ValueError as error:
                    messages_and_drop_flags.append(
                        (self._handle_failure(event, field, str(error), default_value), self.action.on_error == "drop")
                    )
        if self._infers_types:
            self._infer_types(event)
        if messages_and_drop_flags:
            disposition = Disposition.DROP if any(should_drop for _, should_drop in messages_and_drop_flags) else None
            raise EventError(" ".join(message for message, _ in messages_and_drop_flags), disposition)

    def _preprocess_text(self, text: str, *, is_number: bool = False) -> str:
        """Text that would be removed entirely, such as `TBD`, is kept, so that it is not taken for an empty value."""
        preprocessor_by_name = _NUMBER_PREPROCESSOR_BY_NAME if is_number else _PREPROCESSOR_BY_NAME
        cleaned_text = text
        for name in self._preprocessor_names:
            cleaned_text = preprocessor_by_name[name](cleaned_text)
        return cleaned_text or text.strip()

    def _handle_failure(
        self, event: Event, field: FieldAccessor, expected_description: str, default_value: JsonValue
    ) -> str:
        message = f"`{field.name}` is {quote_value(field.get(event))}, which is not {expected_description}."
        if self.action.on_error != "default":
            return message
        field.set(event, deep_copy(default_value))
        return f"{message} The default value is used."

    def _infer_types(self, event: Event) -> None:
        for name, value in event.items():
            if (
                type(value) is str
                and name not in self._explicitly_converted_names
                and type(inferred_value := infer_scalar(self._preprocess_text(value))) is not str
            ):
                event[name] = inferred_value
