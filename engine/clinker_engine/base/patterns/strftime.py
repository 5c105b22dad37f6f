"""The specifiers of strftime formats and their validation, in the dialect of Rust's chrono."""

import re
from functools import lru_cache
from typing import NamedTuple

SPECIFIER_PATTERN = re.compile(r"%(?:[-_0]?[A-Za-z%+]|\.?[369]f|\.f|:{1,3}z|#z|.?)", re.DOTALL)
"""Matches each specifier, valid or not. Its last character is its letter, and any others are modifiers."""
_PADDABLE_SPECIFIERS = "YCyGgmqdewuUWVjHkIlMSfs"
_SPECIFIERS_BY_COMPONENT = {
    "year": "YyGgDxFvcs+",
    "month": "mbBhjUWVDxFvcs+",
    "day": "dejaAwuDxFvcs+",
    "hour": "HkIlRTXrcs+",
    "minute": "MRTXrcs+",
}
_TIME_SPECIFIERS = "HkIlPpMSfRTXrcs+"
_ZONE_SPECIFIERS = "zZ+"
_VALID_SPECIFIERS = frozenset(
    "".join(_SPECIFIERS_BY_COMPONENT.values()) + _PADDABLE_SPECIFIERS + _TIME_SPECIFIERS + _ZONE_SPECIFIERS + "tn%"
)
_SPECIFIER_BY_PLACEHOLDER = {
    "YYYY": "%Y", "yyyy": "%Y", "YY": "%y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "mm": "%m",
    "DD": "%d", "dd": "%d", "HH": "%H", "hh": "%H", "ss": "%S", "SS": "%S",
}  # fmt: skip
_MINUTE_WRITTEN_AS_MONTH_PATTERN = re.compile(r"(%H[:.-]?)%m|%m(?=:%S)")
_UNCONVERTED_FORMAT_PATTERN = re.compile(r"(?<!%)[0-9A-SU-Ya-z]")
"""Any letter or digit that is not in a specifier, apart from the `T` and the `Z` of ISO 8601."""
_EXPANSION_BY_SPECIFIER = {
    "%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%x": "%m/%d/%y", "%v": "%e-%b-%Y", "%T": "%H:%M:%S", "%X": "%H:%M:%S",
    "%R": "%H:%M", "%r": "%I:%M:%S %p", "%c": "%a %b %e %H:%M:%S %Y", "%+": "%Y-%m-%dT%H:%M:%S%.f%:z", "%h": "%b",
    "%n": "\n", "%t": "\t",
}  # fmt: skip


class DateFormatError(NamedTuple):
    message: str
    corrected_format: str | None = None


def expand_shorthands(format: str) -> str:
    """Replace each shorthand, such as `%F`, with the specifiers or the text that it stands for."""
    return SPECIFIER_PATTERN.sub(lambda match: _EXPANSION_BY_SPECIFIER.get(match[0], match[0]), format)


@lru_cache(maxsize=256)
def get_specifier_letters(format: str) -> frozenset[str]:
    """Return the letters of the specifiers in `format`, with shorthands expanded."""
    return frozenset(specifier[-1] for specifier in SPECIFIER_PATTERN.findall(expand_shorthands(format)))


def find_date_format_error(format: str, *, is_parsing: bool, has_time: bool) -> DateFormatError | None:
    """Return the first error in `format`, or None. `has_time` is whether the value is a date_time."""
    specifiers = SPECIFIER_PATTERN.findall(format)
    for specifier in specifiers:
        if (
            len(specifier) == 1
            or specifier[-1] not in _VALID_SPECIFIERS
            or (specifier[1] in "-_0" and specifier[-1] not in _PADDABLE_SPECIFIERS)
        ):
            return DateFormatError(f"`{specifier}` is not a valid date format specifier.")
        if not is_parsing and specifier[-1] in _ZONE_SPECIFIERS:
            return DateFormatError(f"`{specifier}` writes a time zone, which CXL values do not have.")
        if not is_parsing and not has_time and specifier[-1] in _TIME_SPECIFIERS:
            return DateFormatError(f"`{specifier}` writes a time of day, which a date does not have.")
    if not specifiers:
        return DateFormatError(
            "This format has no `%` specifier, such as `%Y`, `%m` or `%d`.", _convert_placeholders(format)
        )
    if not is_parsing:
        return None
    letters = {specifier[-1] for specifier in specifiers}
    required_components = list(_SPECIFIERS_BY_COMPONENT) if has_time else ["year", "month", "day"]
    missing_components = [
        component for component in required_components if letters.isdisjoint(_SPECIFIERS_BY_COMPONENT[component])
    ]
    hour_letters = letters.intersection(_SPECIFIERS_BY_COMPONENT["hour"])
    if has_time and hour_letters and hour_letters <= {"I", "l"} and letters.isdisjoint("pP"):
        missing_components.append("`%p` for its 12-hour clock")
    return (
        DateFormatError(f"This format cannot parse any value: it has no {' or '.join(missing_components)}.")
        if missing_components
        else None
    )


def find_fraction_specifier_error(format: str) -> DateFormatError | None:
    """Return an error if the parse format `format` has `%f`, which is valid but does not read a decimal fraction."""
    if "%f" not in SPECIFIER_PATTERN.findall(format):
        return None
    corrected_format = re.sub(r"%%|\.%f", lambda match: "%.f" if match[0] == ".%f" else match[0], format)
    return DateFormatError(
        "`%f` reads a number of nanoseconds, so `.5` is 5 nanoseconds, not half a second. "
        "Use `%.f` for a point and a fraction, or `%3f`, `%6f` or `%9f` for a fixed number of digits.",
        corrected_format if corrected_format != format else None,
    )


def _convert_placeholders(format: str) -> str | None:
    """Convert a format such as `YYYY-MM-DD` to strftime specifiers. Return None unless all of it can be converted."""
    corrected_format = re.sub(
        "|".join(_SPECIFIER_BY_PLACEHOLDER), lambda match: _SPECIFIER_BY_PLACEHOLDER[match[0]], format
    )
    corrected_format = _MINUTE_WRITTEN_AS_MONTH_PATTERN.sub(r"\1%M", corrected_format)
    is_complete = corrected_format != format and not _UNCONVERTED_FORMAT_PATTERN.search(corrected_format)
    return corrected_format if is_complete and corrected_format.count("%S") < 2 else None
