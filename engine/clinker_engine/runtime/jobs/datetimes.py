"""Formats times with chrono's specifiers, a superset of Python's."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from clinker_engine.base.patterns.strftime import SPECIFIER_PATTERN, expand_shorthands
from clinker_engine.jobs.time_formats import ISO_FORMAT_NAME, UNITS_PER_SECOND_BY_EPOCH_FORMAT
from clinker_engine.runtime.jobs.events import JsonValue

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_STRFTIME_COMPATIBLE_SPECIFIERS = frozenset(f"%{letter}" for letter in "YymdjHIMSpaAbBzZ%")
"""Those that mean the same in chrono and in `strftime`."""
_ZERO_PADDED_BY_SPACE_PADDED_LETTER = {"e": "d", "k": "H", "l": "I"}
_FORMATTER_BY_LETTER: dict[str, Callable[[datetime], object]] = {
    "s": lambda time: (time - EPOCH) // timedelta(seconds=1),
    "P": lambda time: "am" if time.hour < 12 else "pm",
    "q": lambda time: (time.month + 2) // 3,
    "%": lambda _: "%",
    "Y": lambda time: f"{time.year:04}",
}


def create_time_formatter(time_format: str) -> Callable[[datetime], JsonValue]:
    if units_per_second := UNITS_PER_SECOND_BY_EPOCH_FORMAT.get(time_format):
        return lambda time: (time - EPOCH) // timedelta(seconds=1 / units_per_second)
    if time_format == ISO_FORMAT_NAME:
        return lambda time: time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    expanded_format = expand_shorthands(time_format)

    def format_each_specifier(time: datetime) -> str:
        return SPECIFIER_PATTERN.sub(
            lambda match: _format_specifier(time, match[0][1:-1], match[0][-1]), expanded_format
        )

    if not (
        expanded_format.isascii()
        and _STRFTIME_COMPATIBLE_SPECIFIERS.issuperset(SPECIFIER_PATTERN.findall(expanded_format))
    ):
        return format_each_specifier
    return lambda time: time.strftime(expanded_format)


def _format_specifier(time: datetime, modifier: str, letter: str) -> str:
    if letter == "f":
        nanosecond_digits = f"{time.microsecond:06}000"
        if modifier == ".":
            return re.sub(r"\.?(?:000)+$", "", "." + nanosecond_digits)
        return "." * modifier.startswith(".") + nanosecond_digits[: int(modifier.lstrip(".-_0") or 9)]
    if letter == "z" and ":" in modifier:
        utc_offset_text = time.strftime("%z")
        return (
            utc_offset_text[:3]
            + {":": f":{utc_offset_text[3:5]}", "::": f":{utc_offset_text[3:5]}:00", ":::": ""}[modifier]
        )
    formatter = _FORMATTER_BY_LETTER.get(letter)
    text = (
        str(formatter(time))
        if formatter
        else time.strftime("%" + _ZERO_PADDED_BY_SPACE_PADDED_LETTER.get(letter, letter))
    )
    padding_modifier = modifier or "_" * (letter in _ZERO_PADDED_BY_SPACE_PADDED_LETTER)
    unpadded_text = text.lstrip("0") or "0"
    return {"-": unpadded_text, "_": unpadded_text.rjust(len(text))}.get(padding_modifier, text)
