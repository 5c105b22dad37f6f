"""Every time format that passes the check can be written and parsed."""

import string
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinker_engine.base.patterns.strftime import find_date_format_error
from clinker_engine.runtime.jobs.datetimes import create_time_formatter
from clinker_engine.runtime.jobs.time_parsing import create_time_parser

NEW_YORK = ZoneInfo("America/New_York")
SPECIFIER_MODIFIERS = ("", "-", "_", "0", ".", ".3", ".6", ".9", "3", "6", "9", ":", "::", ":::", "#")
CANDIDATE_SPECIFIERS = [
    f"%{modifier}{letter}" for modifier in SPECIFIER_MODIFIERS for letter in f"{string.ascii_letters}+%"
]
VALID_SPECIFIERS = [
    text for text in CANDIDATE_SPECIFIERS if not find_date_format_error(f"%s{text}", is_parsing=True, has_time=True)
]
DATETIME_STRATEGY = st.datetimes(datetime(1975, 1, 1), datetime(2060, 1, 1)).map(lambda time: time.replace(tzinfo=UTC))


@pytest.mark.parametrize(
    "time", [datetime(2026, 1, 4, 3, 4, 5, tzinfo=UTC), datetime(1999, 12, 31, 23, 59, 58, tzinfo=UTC)]
)
def test_every_specifier_round_trips(time):
    for specifier in VALID_SPECIFIERS:
        time_format = f"%F %T {specifier}"
        assert create_time_parser(time_format, UTC)(create_time_formatter(time_format)(time)) == time, specifier


@given(
    DATETIME_STRATEGY,
    st.sampled_from(["%Y-%j", "%G-W%V-%u", "%Y %U %a", "%Y %W %w", "%C%y%m%d", "%A %e %B %Y", "%D", "%v"]),
    st.sampled_from(["%T%.6f %Z", "%I:%M:%S,%6f %p %:z", "%H%M%S%f%z"]),
)
def test_complete_formats_round_trip(time, date_format, time_format):
    full_format = f"{date_format} {time_format}"
    text = create_time_formatter(full_format)(time.astimezone(NEW_YORK))
    assert create_time_parser(full_format, NEW_YORK)(text) - time == timedelta(0)


@pytest.mark.parametrize(
    ("time_format", "text", "expected_message_part"),
    [
        ("default_iso", "1750111200123", "1750111200123"),
        ("%d/%m/%Y", "12/11/24", "12/11/24"),
        ("%F %Z", "2026-07-01 EST", "EST"),
        ("epoch_secs", "nan", "NaN"),
    ],
)
def test_a_text_that_would_be_misread_is_rejected(time_format, text, expected_message_part):
    with pytest.raises(ValueError, match=expected_message_part):
        create_time_parser(time_format, NEW_YORK)(text)
