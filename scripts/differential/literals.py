"""CXL literals, and the literal arguments that make a method call meaningful."""

from scripts.differential.model import DataType

# fmt: off
LITERALS_BY_TYPE: dict[DataType, tuple[str, ...]] = {
    DataType.STRING: ('"north"', '"paid"', '"a"', '"-"', '""', '" x "', '"12"', '"INV-7"', '"a,b"', "'it\\'s'"),
    DataType.INT: ("1", "2", "3", "5", "7", "10", "100", "0", "(-4)"),
    DataType.FLOAT: ("0.5", "1.0", "2.5", "0.1", "19.99", "100.0", "(-1.25)"),
    DataType.DECIMAL: ('"1.50".to_decimal()', '"0.075".to_decimal()', '"100".to_decimal()', "3.to_decimal()"),
    DataType.BOOL: ("true", "false"),
    DataType.DATE: ("#2024-01-31#", "#2024-02-29#", "#2024-06-15#", "#2023-12-31#"),
    DataType.DATE_TIME: ('"2024-02-29T23:30:00".to_datetime()', '"2024-03-01T00:15:45".to_datetime()'),
    DataType.STRING_ARRAY: ('["a", "b"]', '["red"]'),
    DataType.INT_ARRAY: ("[1, 2, 3]", "[5]"),
    DataType.MAP: ('{a: 1, b: "x"}', "{a: 2, c: {d: 3}}"),
}

ARGUMENTS_BY_PARAMETER: dict[str, tuple[str, ...]] = {
    "count": ("0", "1", "2", "3", "5"),
    "start": ("0", "1", "2", "20"),
    "length": ("0", "1", "3"),
    "width": ("0", "4", "8", "12"),
    "filler": ('"0"', '"*"', '"ab"'),
    "separator": ('"-"', '" "', '","', '"/"'),
    "old": ('"a"', '"-"', '"th"'),
    "pattern": ('"^[a-n]"', '"([0-9]+)"', '"(\\w+) (\\w+)"', '"(?i)(E)"', '"(th|id)$"'),
    "group": ("0", "1", "2"),
    "places": ("0", "1", "2", "3"),
    "days": ("1", "30", "365", "-1", "-45"),
    "months": ("1", "12", "-1", "13"),
    "years": ("1", "4", "-1"),
    "position": ("0", "1", "5"),
    "path": ('"a"', '"b"', '"c.d"', '"z"'),
    "key": ('"a"', '"b"', '"z"'),
    "label": ('"probe"',),
    "format": ('""',),
}
"""By the parameter's name in the table of methods."""

CONDITION_SUFFIXES_BY_FIELD: dict[str, tuple[str, ...]] = {
    "region": (' < "o"', '.ends_with("th")', ' != "east"'),
    "status": (' != "paid"', ' == "open"'),
    "customer": (" > 3", " % 2 == 0", " <= 2"),
    "period": (" >= #2024-02-29#", ".month() == 1"),
    "tier": (" >= 1",),
    "active": (" == true",),
    "id": (" % 3 == 1", " > 2"),
    "quantity": (" > 18",),
    "score": (" < 40.0",),
    "weight": (" >= 5",),
    "price": (" > 250",),
    "label": (".length() > 5",),
    "due": (" < #2024-07-01#",),
    "created_at": (".minute() < 30",),
}
"""By field, what follows its name in a condition that some of its values meet."""

LOSSLESS_DATE_FORMATS_BY_TYPE: dict[DataType, tuple[str, ...]] = {
    DataType.DATE: ("%Y-%m-%d", "%d.%m.%Y", "%Y%m%d", "%d %b %Y", "%m/%d/%Y"),
    DataType.DATE_TIME: ("%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%Y%m%d%H%M%S"),
}
"""Lossless formats, so that a value can be read back."""

DISPLAY_DATE_FORMATS = ("%Y-%m", "%A %-d %B", "%G-W%V", "%j", "%F", "%y%m", "%e %b", "%u")
# fmt: on
