"""Parses times in chrono's formats. `strptime` lacks several specifiers, such as `%s`, and cannot resolve `%Z`."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from clinker_engine.base.patterns.strftime import SPECIFIER_PATTERN, expand_shorthands
from clinker_engine.jobs.time_formats import ISO_FORMAT_NAME, UNITS_PER_SECOND_BY_EPOCH_FORMAT
from clinker_engine.runtime.jobs.datetimes import EPOCH

_ISO_DATE_PATTERN = re.compile(r"\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d?)(?:[T ]|$)")
_MONTH_NAMES = [month.name.lower() for month in calendar.Month]
_WEEKDAY_NAMES = [day.name.lower() for day in calendar.Day]
_UTC_NAMES = ("UTC", "GMT", "UT", "Z")
_OFFSET_PATTERN = r"[-+]\d\d(?::?\d\d(?::?\d\d)?)?"
_SPECIFIER_ALIASES = {"e": "d", "k": "H", "l": "I", "P": "p", "B": "b", "A": "a"}
_PATTERN_BY_SPECIFIER = {
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("CygmdUWVHIMS", r" ?\d{1,2}"),
    **dict.fromkeys("qwu", r"\d"),
    "j": r" {0,2}\d{1,3}",
    "f": r"\d{1,9}",
    "s": r"-?\d{1,12}",
    "p": "[ap]m",
    "b": "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTH_NAMES),
    "a": "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _WEEKDAY_NAMES),
    "z": f"z|utc|gmt|{_OFFSET_PATTERN}",
    "Z": f"[a-z]+(?:/[a-z_/-]+)?(?:[-+]\\d\\d?(?::?\\d\\d)?)??|{_OFFSET_PATTERN}",
}

type _Clock = Callable[[], datetime]
type _TimeFields = dict[str, str]
"""The text that each specifier matched, by its letter."""


def create_time_parser(
    time_format: str, default_zone: tzinfo, get_current_time: _Clock = datetime.now
) -> Callable[[str], datetime]:
    """The parser raises `ValueError` or `ArithmeticError`.

    A text without an offset is in `default_zone`. One without a year or a date takes it from `get_current_time`.
    """
    if units_per_second := UNITS_PER_SECOND_BY_EPOCH_FORMAT.get(time_format, 1 if time_format == "%s" else 0):
        return lambda text: EPOCH + timedelta(microseconds=int(Decimal(text) * 10**6 / units_per_second))
    if time_format in (ISO_FORMAT_NAME, "%+"):
        return lambda text: _parse_iso(text.strip().upper(), default_zone)
    pattern, specifier_letters = _compile_format(expand_shorthands(time_format))

    def parse_time(text: str) -> datetime:
        if not (match := pattern.fullmatch(text.strip())):
            raise ValueError(text)
        return _build_datetime(
            {
                letter: matched_text
                for letter, matched_text in zip(specifier_letters, match.groups(), strict=True)
                if matched_text
            },
            default_zone,
            get_current_time,
        )

    return parse_time


def _parse_iso(text: str, default_zone: tzinfo) -> datetime:
    # `fromisoformat` takes any character after the date, so it would read a Unix time.
    if not _ISO_DATE_PATTERN.match(text):
        raise ValueError(text)
    result = datetime.fromisoformat(text)
    return result if result.tzinfo else result.replace(tzinfo=default_zone)


def _compile_format(format_text: str) -> tuple[re.Pattern[str], list[str]]:
    """A pattern with one group for each specifier, and the letter of each."""
    pattern_parts, specifier_letters = [], []
    for token in re.findall(rf"{SPECIFIER_PATTERN.pattern}|\s+|.", format_text, re.DOTALL):
        if token[0] != "%" or token == "%%":
            pattern_parts.append(r"\s*" if token.isspace() else re.escape(token[0]))
            continue
        specifier_letters.append(letter := _SPECIFIER_ALIASES.get(token[-1], token[-1]))
        group_pattern = rf"(\d{{{token[-2]}}})" if token[-2] in "369" else f"({_PATTERN_BY_SPECIFIER[letter]})"
        pattern_parts.append(rf"(?:\.{group_pattern})?" if token[1] == "." else group_pattern)
    return re.compile("".join(pattern_parts), re.IGNORECASE | re.ASCII), specifier_letters


def _build_datetime(fields: _TimeFields, default_zone: tzinfo, get_current_time: _Clock) -> datetime:
    fraction = timedelta(microseconds=int(fields.get("f", "")[:6].ljust(6, "0")))
    if "s" in fields:
        return EPOCH + timedelta(seconds=int(fields["s"])) + fraction
    hour = int(fields.get("H", 0))
    if "I" in fields and "H" not in fields:
        if not 1 <= (hour := int(fields["I"])) <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (fields.get("p", "").lower() == "pm")
    second = int(fields.get("S", 0))
    time_of_day = time(hour, int(fields.get("M", 0)), 59 if second == 60 else second)
    local_time = (
        datetime.combine(_build_date(fields, time_of_day, default_zone, get_current_time), time_of_day) + fraction
    )
    local_time += timedelta(seconds=second == 60)
    zone_text = fields.get("z") or fields.get("Z")
    return _apply_zone(local_time, zone_text, default_zone) if zone_text else local_time.replace(tzinfo=default_zone)


def _build_date(fields: _TimeFields, time_of_day: time, default_zone: tzinfo, get_current_time: _Clock) -> date:
    if (year := _get_year(fields, "Y", "y") or _get_year(fields, "G", "g")) is not None:
        return _build_date_in_year(fields, year)
    now = get_current_time().astimezone(default_zone).replace(tzinfo=None)
    if fields.keys().isdisjoint("mbdjUWV"):
        return now.date()
    # A date without a year, as in a syslog, gets the latest year that puts it at most one day in the future.
    for year in range(now.year + 1, now.year - 8, -1):
        with suppress(ValueError):
            candidate_date = _build_date_in_year(fields, year)
            if datetime.combine(candidate_date, time_of_day) <= now + timedelta(days=1):
                return candidate_date
    raise ValueError(fields)


def _get_year(fields: _TimeFields, full_year_specifier: str, short_year_specifier: str) -> int | None:
    if full_year_specifier in fields:
        return int(fields[full_year_specifier]) or -1
    if short_year_specifier not in fields:
        return None
    short_year = int(fields[short_year_specifier])
    return short_year + 100 * int(fields.get("C", 19 if short_year >= 70 else 20))


def _build_date_in_year(fields: _TimeFields, year: int) -> date:
    if "j" in fields:
        if (ordinal_date := date(year, 1, 1) + timedelta(days=int(fields["j"]) - 1)).year != year:
            raise ValueError(fields)
        return ordinal_date
    if "d" not in fields and (week_letter := next((letter for letter in "VUW" if letter in fields), None)):
        week, weekday = int(fields[week_letter]), _get_iso_weekday(fields)
        if week_letter == "V":
            return date.fromisocalendar(_get_year(fields, "G", "g") or year, week, weekday)
        return date.strptime(f"{year:04} {week} {weekday}", f"%Y %{week_letter} %u")
    month = (
        _get_position_by_prefix(fields["b"], _MONTH_NAMES)
        if "b" in fields
        else int(fields.get("m", int(fields.get("q", 1)) * 3 - 2))
    )
    return date(year, month, int(fields.get("d", 1)))


def _get_iso_weekday(fields: _TimeFields) -> int:
    return (
        _get_position_by_prefix(fields["a"], _WEEKDAY_NAMES)
        if "a" in fields
        else int(fields.get("u") or fields.get("w", "1")) or 7
    )


def _get_position_by_prefix(prefix: str, names: list[str]) -> int:
    """The position, from 1, of the name that starts with `prefix`."""
    return next(index for index, name in enumerate(names, 1) if name.startswith(prefix.lower()))


def _apply_zone(local_time: datetime, zone_text: str, default_zone: tzinfo) -> datetime:
    """`zone_text` is an offset, a name such as `Europe/Oslo`, or the abbreviation of `default_zone` at that time."""
    zone_name = zone_text.upper()
    if zone_name in _UTC_NAMES:
        return local_time.replace(tzinfo=UTC)
    if match := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?):?([0-5]\d)?:?([0-5]\d)?", zone_name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0), seconds=int(match[4] or 0))
        return local_time.replace(tzinfo=timezone(-offset if match[1] == "-" else offset))
    if "/" in zone_text:
        with suppress(ZoneInfoNotFoundError, OSError):
            return local_time.replace(tzinfo=ZoneInfo(zone_text))
    for fold in (0, 1):
        if (candidate := local_time.replace(tzinfo=default_zone, fold=fold)).tzname() == zone_name:
            return candidate
    raise UnknownZoneError(zone_text)


class UnknownZoneError(ValueError):
    """The text matches the format, but its zone abbreviation is not that of the input time zone."""
