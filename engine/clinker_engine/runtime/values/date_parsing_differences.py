"""Finds the text that upstream parses as another date or datetime than we do."""

from collections.abc import Callable, Iterator

import polars as pl

from clinker_engine.base.compatibility import Difference
from clinker_engine.base.patterns.strftime import get_specifier_letters
from clinker_engine.cxl import value_differences
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime.values import datetimes
from clinker_engine.runtime.values.masks import set_null_unless
from clinker_engine.runtime.values.parsing import get_short_year_mask

SHORT_YEAR_HINT = "Its year has fewer than four digits. To read a two-digit year, use a format with `%y`."


def find_date_parsing_differences(
    texts: pl.Series, parsed_values: pl.Series, kind: Kind, pattern: str | None, *, is_declared_column: bool
) -> Iterator[tuple[Difference, Callable[[], pl.Series]]]:
    """Yield each difference that may apply, with a function that computes the mask of its rows.

    `parsed_values` is `texts` as parsed for a column if `is_declared_column`, else for `to_*` or `try_*`.
    """

    def get_parsed_match_mask(regex: str) -> pl.Series:
        return parsed_values.is_not_null() & texts.str.contains(regex)

    if parsed_values.null_count() > texts.null_count():
        unparsed_texts = set_null_unless(texts, parsed_values.is_null())
        yield (
            value_differences.SHORT_YEAR,
            lambda: get_short_year_mask(unparsed_texts, kind, pattern, is_declared_column=is_declared_column),
        )
    if kind is not Kind.DATE_TIME or parsed_values.null_count() == len(parsed_values):
        return
    yield value_differences.LEAP_SECOND, lambda: get_parsed_match_mask(":60")
    if pattern is None:
        upstream_rejected_regex = r"\.[0-9]+$" if is_declared_column else r"^\s*[^T\s][^T]*$"
        yield value_differences.DATE_TIME_ROUND_TRIP, lambda: get_parsed_match_mask(upstream_rejected_regex)
    elif "z" in get_specifier_letters(pattern):
        yield value_differences.PARSED_UTC_OFFSET, lambda: _get_nonzero_utc_offset_mask(texts, parsed_values, pattern)


def _get_nonzero_utc_offset_mask(texts: pl.Series, parsed_values: pl.Series, pattern: str) -> pl.Series:
    return datetimes.get_time_of_day(parsed_values) != datetimes.parse_times_of_day(texts, pattern)
