"""Shapes of values that sources and sinks share."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import Never, cast

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import YamlNode
from clinker_engine.shapes import NO_ALTERNATIVE, ChoiceShape, Either, ParsedScalarShape, Record, SpannedString, Struct

_BYTES_PER_UNIT = {"": 1, "B": 1, "KB": 1000, "MB": 1000**2, "GB": 1000**3}
_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class ShorthandShape[R: Record](Either[R, Never, R]):
    """A mapping, or a scalar that is shorthand for a mapping with only `main_key`."""

    def __init__(self, record_type: type[R], main_key: str = "field") -> None:
        self.record_type = record_type
        self.main_key = main_key
        super().__init__(scalar=record_type.keys[main_key].shape, sequence=NO_ALTERNATIVE, mapping=Struct(record_type))

    @property
    def fallback(self) -> R:
        return self.record_type()

    def read(self, node: YamlNode, diagnostics: list[Diagnostic], diagnostic_span: Span) -> R | None:
        value = cast(object, super().read(node, diagnostics, diagnostic_span))
        if isinstance(value, SpannedString):
            return self.record_type().replace(diagnostic_span=value.span, **{self.main_key: value})
        return cast(R | None, value)


def _parse_file_size(text: str) -> int | None:
    match = re.fullmatch(r"\s*([0-9]{1,20})\s*([KMG]?B|)\s*", text)
    return int(match[1]) * _BYTES_PER_UNIT[match[2]] if match else None


def _parse_time_or_age(text: str) -> datetime | timedelta | None:
    if age_match := re.fullmatch(r"\s*([0-9]{1,5}(?=d)|[0-9]{1,9}(?!d))\s*([smhd])\s*", text):
        return timedelta(seconds=int(age_match[1]) * _SECONDS_PER_UNIT[age_match[2]])
    if not re.fullmatch(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", text := text.strip().upper()):
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None


FILE_SIZE_SHAPE = ParsedScalarShape(
    "a size such as `100`, `1KB`, `5MB` or `2GB`", _parse_file_size, 0, ("string", "integer")
)
TIME_OR_AGE_SHAPE: ParsedScalarShape[datetime | timedelta] = ParsedScalarShape(
    "an age such as `5m`, `2h` or `3d`, or a time such as `2026-01-31T08:00:00Z`", _parse_time_or_age, timedelta()
)
ASCII_CHARACTER_SHAPE = ParsedScalarShape(
    'one ASCII character, such as `";"` or `"\\t"`',
    lambda text: text if len(text) == 1 and text.isascii() else None,
    "",
)
LINE_SEPARATOR_SHAPE = ChoiceShape(
    {
        "lf": "A line feed.",
        "cr_lf": "A carriage return and a line feed.",
        "none": "Records follow each other directly.",
    },
    corrections={"crlf": "cr_lf"},
)


def find_duplicates(names: Iterable[SpannedString]) -> Iterator[SpannedString]:
    """Each name that equals an earlier one."""
    seen_names: set[str] = set()
    for name in names:
        if name and name in seen_names:
            yield name
        seen_names.add(name)


def iter_strings(value: object) -> Iterator[SpannedString]:
    """Each string that was read from the YAML into `value`, at any depth."""
    if isinstance(value, SpannedString):
        yield value
    elif isinstance(value, Record):
        yield from iter_strings(
            [
                getattr(value, key_spec.attribute_name)
                for name, key_spec in value.keys.items()
                if value.has_valid_value(name)
            ]
        )
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iter_strings(item)
