"""Differences between our CXL and upstream's that depend on the data, and so are reported by a run."""

from clinker_engine.base.compatibility import Difference

WRONG_OPERAND_KIND = Difference(
    "wrong-kind",
    "Untyped values of the wrong type",
    local="Arithmetic, ordering or a method on a value of an unsupported type fails the row.",
    upstream="Upstream gives null for an operand of the wrong type, or false for `<`, `<=`, `>` and `>=`.",
)
RESULT_OUT_OF_RANGE = Difference(
    "out-of-range",
    "Results out of range",
    local=(
        "`ceil` or `floor` of a float outside the int range, and a date moved past the year 262142, fail the "
        "row. So does an invalid pattern that comes from the data. Rounding a float that is too large to scale "
        "returns it unchanged."
    ),
    upstream="Upstream gives the nearest int, null or infinity for a result that is out of range.",
)
LEAP_SECOND = Difference(
    "leap-second",
    "Leap seconds",
    local="`23:59:60` is read as the next midnight.",
    upstream="Upstream keeps the leap second in `23:59:60`.",
)
NEGATIVE_ZERO = Difference(
    "negative-zero",
    "Negative zero as a decimal",
    local="A decimal zero has no sign.",
    upstream="Upstream gives `-0` for a negated decimal zero, and for the `ceil` of a decimal between -1 and 0.",
)
FLOAT_LAST_DIGIT = Difference(
    "last-digit",
    "The last digit of a float",
    local=(
        "Where two shortest representations are equally close to a float, we write the even one. `to_float` of "
        "a decimal is the nearest float."
    ),
    upstream=(
        "Upstream's `to_float` of a long decimal can differ in the last digit, and it writes the larger of "
        "two equally close representations."
    ),
)
WINDOW_NULLS_AND_OFFSETS = Difference(
    "window-gaps",
    "Nulls and negative offsets in a window",
    local="""A null partition key is a key like any other. A negative `lag` is a `lead`, and the other way round. A null
    offset gives null, and a float is truncated.""",
    upstream="""Upstream fails a row with a null partition key. It takes a negative offset as 0, and a null or a
    float as 1.""",
)
TRACE_IN_EMIT_EACH = Difference(
    "trace-in-block",
    "`trace` in `emit each`",
    local="It logs once per element, and an error in its message fails the row.",
    upstream="Upstream skips a `trace` inside `emit each`, so an error in its message fails no row.",
)
WHOLE_ROW_DISTINCT = Difference(
    "distinct-rows",
    "Bare `distinct`",
    local="It compares whole rows, undeclared columns included, whatever file they come from.",
    upstream="""Upstream fails a row that has undeclared columns at a bare `distinct`, and keeps equal rows that
    come from different files.""",
    rewrite="Use `distinct by` with a column or a `let`.",
)
SHORT_YEAR = Difference(
    "short-year",
    "A year of fewer than four digits",
    local="With no format or under `%Y`, it is not a valid date.",
    upstream="Upstream accepts a short year with no format or under `%Y`, and reads `24` as the year 24.",
    rewrite="Use a format with `%y`.",
)
PARSED_UTC_OFFSET = Difference(
    "utc-offset",
    "An offset that `%z` reads",
    local="The time is converted to UTC.",
    upstream="Upstream discards an offset that `%z` reads, and keeps the local time.",
    rewrite="For RFC 3339 text, declare a `date_time` column with no `format`.",
)
DATE_TIME_ROUND_TRIP = Difference(
    "date-time-forms",
    "Reading back a datetime",
    local="Every form that we write is read with no format: with a fraction, and with a space instead of the `T`.",
    upstream="""With no format, upstream requires the `T` in `to_datetime()`, and accepts a fraction in a column only
    with a time zone.""",
    rewrite="Specify the format, such as `%Y-%m-%d %H:%M:%S%.f`.",
)
