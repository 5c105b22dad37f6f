"""`json`, `xml`, `key-value` and `expand-events`."""

import re
lazy from xml.parsers.expat import ExpatError

lazy import xmltodict

from clinker_engine.jobs.actions.base import ParsingAction
from clinker_engine.jobs.actions.parsing import ExpandEventsAction, JsonAction, KeyValueAction, XmlAction
from clinker_engine.jobs.effects import get_json_type
from clinker_engine.runtime.jobs.events import (
    Disposition,
    Event,
    EventError,
    JsonValue,
    infer_scalar,
    parse_json,
    quote_value,
)
from clinker_engine.runtime.jobs.fields import FieldAccessor, deep_copy
from clinker_engine.runtime.jobs.handler import ActionHandler, ActionResult

_QUOTED_TEXT_PATTERN = r'"(?:[^"\\]|\\.)*+"'


class ParsingHandler[P: ParsingAction](ActionHandler[P]):
    def start(self) -> None:
        self.source_field = FieldAccessor(self.action.input_field)
        self.removes_source_field = self.action.remove

    def merge_fields(self, event: Event, fields: Event) -> None:
        """Removes the source field if `remove` is set, then merges `fields` into `event`, replacing equal names."""
        if self.removes_source_field:
            self.source_field.pop(event)
        event.update(fields)


class JsonHandler[J: JsonAction](ParsingHandler[J]):
    def start(self) -> None:
        super().start()
        self._target_field = FieldAccessor(self.action.output_field) if self.action.output_field else None

    def parse(self, text: str) -> JsonValue:
        return parse_json(text)

    def handle(self, event: Event) -> None:
        value = self.parse(self.source_field.get_text(event))
        if self._target_field:
            self.merge_fields(event, {})
            self._target_field.set(event, value)
        elif type(value) is dict:
            self.merge_fields(event, value)
        else:
            raise EventError(
                f"The JSON is of type {get_json_type(value)}, not an object, so it needs an `output-field`."
            )


class XmlHandler(JsonHandler[XmlAction]):
    def parse(self, text: str) -> JsonValue:
        try:
            return xmltodict.parse(text.lstrip(), force_list=self.action.arrays, disable_entities=True)
        except (ExpatError, ValueError) as error:
            raise EventError(f"The text is not valid XML: {error}.") from None


class KeyValueHandler(ParsingHandler[KeyValueAction]):
    def start(self) -> None:
        super().start()
        self._pair_delimiter = None if self.action.delim == " " else self.action.delim
        self._key_value_separator = str(self.action.key_value_delim)
        self._infers_types = self.action.autoconvert
        delimiter_pattern = re.escape(self._pair_delimiter) if self._pair_delimiter else r"\s"
        escaped_separator = re.escape(self._key_value_separator)
        separator_pattern = escaped_separator + " *" * bool(self._pair_delimiter)
        quoted_key_pattern = f"(?: *{_QUOTED_TEXT_PATTERN})?"
        remaining_text_pattern = f"(?:{separator_pattern}{_QUOTED_TEXT_PATTERN}|(?!{delimiter_pattern}).)*"
        self._pair_pattern = re.compile(
            f"(?:{delimiter_pattern})*+({quoted_key_pattern}{remaining_text_pattern})", re.DOTALL
        )
        self._key_pattern = re.compile(
            rf"\s*({_QUOTED_TEXT_PATTERN}(?=\s*{escaped_separator})|.*?)\s*{escaped_separator}", re.DOTALL
        )

    def handle(self, event: Event) -> None:
        text = self.source_field.get_text(event)
        if '"' not in text:
            pair_texts, separator, fields = text.split(self._pair_delimiter), self._key_value_separator, {}
            for pair_text in pair_texts:
                key, has_separator, value = pair_text.partition(separator)
                if has_separator and (key := key.strip()):
                    fields[key] = infer_scalar(value.strip()) if self._infers_types else value.strip()
            if pair_texts and len(fields) == len(pair_texts):
                self.merge_fields(event, fields)
                return
        self._handle_irregular_text(event, text)

    def _handle_irregular_text(self, event: Event, text: str) -> None:
        """The slow path, for text with quotes, repeated keys or parts without a separator."""
        values_by_key: dict[str, list[JsonValue]] = {}
        unpaired_texts = []
        for pair_text in filter(str.strip, self._pair_pattern.findall(text)):
            match = (
                None
                if re.fullmatch(_QUOTED_TEXT_PATTERN, pair_text.strip(), re.DOTALL)
                else self._key_pattern.match(pair_text)
            )
            if match and match[1]:
                key, value = _remove_quotes(match[1]) or match[1], pair_text[match.end() :].strip()
                values_by_key.setdefault(key, []).append(self._parse_value(value))
            else:
                unpaired_texts.append(pair_text)
        if not values_by_key:
            raise EventError(f"`{self.source_field.name}` contains no key-value pair.")
        retained_value_index = {"first": 0, "last": -1}.get(self.action.multiple)
        fields = {
            key: values_of_key[retained_value_index or 0]
            if retained_value_index is not None or len(values_of_key) == 1
            else values_of_key
            for key, values_of_key in values_by_key.items()
        }
        if unpaired_texts:
            event.update(fields)
            text = quote_value(" ".join(map(str.strip, unpaired_texts)))
            raise EventError(f"{text} is not a key-value pair, so it is only in `{self.source_field.name}`.")
        self.merge_fields(event, fields)

    def _parse_value(self, text: str) -> JsonValue:
        if (unquoted_text := _remove_quotes(text)) is not None:
            return unquoted_text
        return infer_scalar(text) if self._infers_types else text


def _remove_quotes(text: str) -> str | None:
    """The content of a double-quoted `text`, or None if it is not quoted."""
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if re.fullmatch(_QUOTED_TEXT_PATTERN, text, re.DOTALL) else None


class ExpandEventsHandler(ActionHandler[ExpandEventsAction]):
    def start(self) -> None:
        self._source_field = FieldAccessor(self.action.input_field)
        self._target_field = FieldAccessor(self.action.output_field) if self.action.output_field else None

    def handle(self, event: Event) -> ActionResult:
        items = self._source_field.get_required(event)
        if type(items) is not list or not items:
            raise EventError(
                f"`{self._source_field.name}` must be a non-empty array.", Disposition.KEEP if items == [] else None
            )
        self._source_field.pop(event)
        return [self._add_item_to_event(deep_copy(event), item) for item in items]

    def _add_item_to_event(self, event: Event, item: JsonValue) -> Event:
        if self._target_field is None and type(item) is dict:
            return event | item
        (self._target_field or self._source_field).set(event, item)
        return event
