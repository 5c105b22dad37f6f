"""Size and number limits that several packages or modules share."""

MIN_INT, MAX_INT = -(2**63), 2**63 - 1
MAX_EXACT_FLOAT_INTEGER = 2**53
"""A float represents every integer up to this magnitude exactly."""
MAX_EXACT_FLOAT_DIGITS = 15
"""A decimal number of up to this many significant digits is unchanged by a round trip through a normal float."""

MAX_RECORD_BYTES = 64 * 1024**2
MAX_DIRECTORY_ENTRIES_PER_CHECK = 500
"""The number of directory entries that one check may list, so that a large directory does not slow the editor."""
