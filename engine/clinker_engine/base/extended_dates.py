"""The dates and datetimes of CXL that Python's classes cannot hold."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ExtendedDateTime:
    """A datetime that Python's `datetime` cannot hold: finer than a microsecond, or outside the years 1 to 9999."""

    epoch_nanoseconds: int


@dataclass(frozen=True, slots=True)
class ExtendedDate:
    """A date outside the years 1 to 9999."""

    epoch_days: int
