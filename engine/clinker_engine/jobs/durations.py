"""Parses the durations of a job, such as `90s`, `1h30m` and `2 days`."""

import re

_SECONDS_PER_UNIT = {
    name: seconds
    for names, seconds in (
        ("ms msec millisecond milliseconds", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
        ("w week weeks", 7 * 86400),
    )
    for name in names.split()
}
_AMOUNT_AND_UNIT_PATTERN = re.compile(r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*([a-z]+)\s*")


def parse_duration(text: str) -> float | None:
    """The duration in seconds, or None if `text` is invalid."""
    terms = _AMOUNT_AND_UNIT_PATTERN.findall(text)
    if not terms or _AMOUNT_AND_UNIT_PATTERN.sub("", text) or any(unit not in _SECONDS_PER_UNIT for _, unit in terms):
        return None
    return sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in terms)
