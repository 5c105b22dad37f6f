import pytest

from clinker_engine.base.patterns.strftime import find_date_format_error


@pytest.mark.parametrize(
    ("placeholder_format", "expected_format"),
    [
        ("dd/mm/yyyy", "%d/%m/%Y"),
        ("yyyy-mm-dd HH:mm", "%Y-%m-%d %H:%M"),
        ("YYYY-MM-DD hh:mm:ss", "%Y-%m-%d %H:%M:%S"),
        ("YYYY-MM-DDTHH:MM:SSZ", "%Y-%m-%dT%H:%M:%SZ"),
        ("YYYYMMDDHHMMSS", "%Y%m%d%H%M%S"),
        ("mm:ss", "%M:%S"),
        ("YYYY-MM-DD HH24:MI:SS", None),
        ("HH:mm:ss.SSS", None),
        ("HH:mm:ss.SS", None),
        ("hh:mm a", None),
        ("D/M/YYYY", None),
    ],
)
def test_a_placeholder_format_is_corrected_only_as_a_whole(placeholder_format, expected_format):
    error = find_date_format_error(placeholder_format, is_parsing=False, has_time=True)
    assert error.corrected_format == expected_format
