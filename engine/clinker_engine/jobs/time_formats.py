"""The time formats and time zones of `time` and `${time|...}`. Formats use chrono's syntax, as in CXL."""

lazy import zoneinfo

from clinker_engine.base.diagnostics import Diagnostic, Fix, find_closest_name
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.patterns.strftime import SPECIFIER_PATTERN, find_date_format_error
from clinker_engine.shapes.rules import INVALID_VALUE

ISO_FORMAT_NAME = "default_iso"
UNITS_PER_SECOND_BY_EPOCH_FORMAT = {"epoch_secs": 1, "epoch_msecs": 1000}
NAMED_FORMATS = (ISO_FORMAT_NAME, *UNITS_PER_SECOND_BY_EPOCH_FORMAT)


def parse_time_format(fragment: Fragment, diagnostics: list[Diagnostic]) -> str | None:
    if fragment.text not in NAMED_FORMATS and (diagnostic := check_time_format(fragment, 0, len(fragment.text))):
        diagnostics.append(diagnostic)
        return None
    return fragment.text


def check_time_format(fragment: Fragment, start: int, end: int) -> Diagnostic | None:
    text = fragment.text[start:end]
    if "%" not in text and (error := find_date_format_error(text, is_parsing=False, has_time=True)):
        suggestion = find_closest_name(text, NAMED_FORMATS) or error.corrected_format
        fixes = (
            [Fix(f"Change to `{suggestion}`", (fragment.create_edit(start, end, suggestion),))] if suggestion else []
        )
        return INVALID_VALUE.create_diagnostic(fragment.get_span(start, end), error.message, *fixes)
    for match in SPECIFIER_PATTERN.finditer(fragment.text, start, end):
        # `%s` alone is a complete time, so any error is caused by the specifier after it.
        if error := find_date_format_error("%s" + match.group(), is_parsing=True, has_time=True):
            return INVALID_VALUE.create_diagnostic(fragment.get_span(*match.span()), error.message)
    return None


def parse_time_zone(fragment: Fragment, diagnostics: list[Diagnostic]) -> str | None:
    try:
        zoneinfo.ZoneInfo(fragment.text)
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        message = f"`{fragment.text}` is not a time zone such as `UTC` or `Europe/Oslo`."
        suggestion = find_closest_name(fragment.text, zoneinfo.available_timezones())
        diagnostics.append(
            INVALID_VALUE.diagnose_unknown_name(
                fragment.get_span(0, len(fragment.text)), message, "", (), suggestion=suggestion
            )
        )
        return None
    return fragment.text
