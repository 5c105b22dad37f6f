"""Assigns rows to time windows, and detects late rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import EVENT_TIME_COLUMN, HIDDEN_PREFIX, Batch, concat_batches
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.spill.buffer import MAX_BATCH_ROWS
from clinker_engine.runtime.values.decimals import get_bounds, make_int128
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

WINDOW_START_COLUMN = f"{HIDDEN_PREFIX}window"
"""The start time of the row's window."""
LATENESS_CUTOFF_COLUMN = f"{HIDDEN_PREFIX}close time"
"""The watermark minus the allowed lateness, when the row arrived."""
_FIRST_WINDOW_COLUMN, _LAST_WINDOW_COLUMN = f"{HIDDEN_PREFIX}first window", f"{HIDDEN_PREFIX}last window"
_MIN_WINDOWS_FOR_RANGE_MERGE = 8
"""With fewer windows for each row, copying the rows is faster than merging them by range."""
_INITIAL_WATERMARK = -(2**100)
"""The watermark of a source that has produced no row yet."""


class Watermark:
    """The minimum, over all sources, of the latest event time seen."""

    def __init__(self, source_names: Iterable[str], origins: OriginTable) -> None:
        self._source_names = list(source_names)
        self._origins = origins
        self._latest_time_by_source: dict[str, int] = {}

    def advance_over_rows(self, event_times: pl.Series, origin_ids: pl.Series) -> pl.Series:
        """Advance the watermark, and return its value just before each row."""
        if len(self._source_names) == 1:
            return self._advance_source("", event_times)
        source_names = self._origins.get_source_names(origin_ids)
        watermarks = (
            self._advance_source(source_name, set_null_unless(event_times, source_names == source_name))
            for source_name in self._source_names
        )
        return reduce(lambda left, right: left.zip_with(left <= right, right), watermarks)

    def _advance_source(self, source_name: str, event_times: pl.Series) -> pl.Series:
        watermarks = (
            pl.concat([make_int128(self._latest_time_by_source.get(source_name, _INITIAL_WATERMARK)), event_times])
            .cum_max()
            .forward_fill()
        )
        self._latest_time_by_source[source_name] = watermarks[-1]
        return watermarks.head(-1)


class FixedWindows:
    """Windows of one size that start at each multiple of `slide_nanoseconds`, for the rows of one batch.

    `advance_watermark` takes event times, and returns the watermark minus the allowed lateness for each row. A window
    that ends at or before that is closed. A row between windows does not advance the watermark.
    """

    def __init__(
        self,
        event_times: pl.Series,
        advance_watermark: Callable[[pl.Series], pl.Series],
        size_nanoseconds: int,
        slide_nanoseconds: int,
    ) -> None:
        self._slide = make_int128(slide_nanoseconds)
        self._last_window_indexes = event_times // self._slide
        first_window_indexes = (event_times - make_int128(size_nanoseconds)) // self._slide + make_int128(1)
        self.is_between_windows = values.is_true(first_window_indexes > self._last_window_indexes)
        lateness_cutoffs = advance_watermark(set_null_unless(event_times, ~self.is_between_windows))
        first_open_indexes = (lateness_cutoffs - make_int128(size_nanoseconds)) // self._slide + make_int128(1)
        self.is_late = (first_open_indexes > self._last_window_indexes).fill_null(True) & ~self.is_between_windows
        first_window_indexes = first_window_indexes.zip_with(
            first_window_indexes >= first_open_indexes, first_open_indexes
        )
        self._window_counts = (self._last_window_indexes - first_window_indexes + make_int128(1)).cast(pl.Int64)

    def expand_rows(self, rows: Batch, row_indexes: pl.Series) -> Iterator[Batch]:
        """Repeat each row once for each of its open windows, with `WINDOW_START_COLUMN`.

        `row_indexes` has the index of each of `rows` in `event_times`.
        """
        window_counts = self._window_counts.gather(row_indexes)
        last_window_indexes = self._last_window_indexes.gather(row_indexes)
        max_window_count = get_bounds(window_counts)[1]
        if max_window_count == 1:
            yield rows.with_columns({WINDOW_START_COLUMN: last_window_indexes * self._slide})
            return
        slice_length = max(MAX_BATCH_ROWS * 2 // max(max_window_count, 1), 1)
        count_frame = pl.DataFrame({"row": make_row_indexes(rows.height), "count": window_counts})
        for count_slice in count_frame.iter_slices(slice_length):
            repeated_row_indexes, window_offset = count_slice.select(
                "row", window_offset=pl.int_ranges("count")
            ).explode("window_offset")
            yield rows.take(repeated_row_indexes).with_columns(
                {
                    WINDOW_START_COLUMN: (
                        last_window_indexes.gather(repeated_row_indexes) - window_offset.cast(pl.Int128)
                    )
                    * self._slide
                }
            )

    @property
    def has_many_windows_per_row(self) -> bool:
        return get_bounds(self._window_counts)[1] >= _MIN_WINDOWS_FOR_RANGE_MERGE

    def expand_and_merge_rows(
        self, rows: Batch, row_indexes: pl.Series, merge_groups: Callable[[Batch, Sequence[str]], Batch]
    ) -> Iterator[Batch]:
        """As `expand_rows`, but the cost does not grow with the product of rows and windows.

        Each row has a range of windows. `merge_groups` combines the rows that have equal ranges. Each range is then
        split at a power of two, as in a segment tree, until it is a single window.
        """
        if not rows.height:
            return
        window_counts = self._window_counts.gather(row_indexes)
        last_window_indexes = self._last_window_indexes.gather(row_indexes)
        last_window_indexes = last_window_indexes.cast(pl.Int64)
        rows = rows.with_columns(
            {_FIRST_WINDOW_COLUMN: last_window_indexes - window_counts + 1, _LAST_WINDOW_COLUMN: last_window_indexes}
        )
        stack = [(rows, 1 << get_bounds(window_counts)[1].bit_length())]
        while stack:
            rows, block_size = stack.pop()
            rows = merge_groups(rows, (_FIRST_WINDOW_COLUMN, _LAST_WINDOW_COLUMN))
            if block_size:
                parts = list(_split_ranges(rows, block_size).iter_slices(2 * MAX_BATCH_ROWS))
                stack += ((part, block_size // 2) for part in reversed(parts))
            else:
                window_starts = rows.get_column(_FIRST_WINDOW_COLUMN).cast(pl.Int128) * self._slide
                yield rows.drop(_FIRST_WINDOW_COLUMN, _LAST_WINDOW_COLUMN).with_columns(
                    {WINDOW_START_COLUMN: window_starts}
                )


def _split_ranges(rows: Batch, block_size: int) -> Batch:
    """Split each range at the one multiple of `block_size` that it may contain, and keep the order of the rows."""
    boundaries = rows.get_column(_LAST_WINDOW_COLUMN) // block_size * block_size
    is_split = rows.get_column(_FIRST_WINDOW_COLUMN) < boundaries
    indexes = pl.concat([make_row_indexes(rows.height), is_split.arg_true()]).sort()
    rows, boundaries = rows.take(indexes), boundaries.gather(indexes)
    is_lower_half, is_upper_half = (values.is_true(indexes == indexes.shift(offset)) for offset in (-1, 1))
    return rows.with_columns(
        {
            _FIRST_WINDOW_COLUMN: boundaries.zip_with(is_upper_half, rows.get_column(_FIRST_WINDOW_COLUMN)),
            _LAST_WINDOW_COLUMN: (boundaries - 1).zip_with(is_lower_half, rows.get_column(_LAST_WINDOW_COLUMN)),
        }
    )


def assign_sessions(batches: Iterable[Batch], key_names: Sequence[str], gap_nanoseconds: int) -> Iterator[Batch]:
    """Add `WINDOW_START_COLUMN` to rows that are sorted by key and event time.

    If the times are descending, the column has the time of the session's last row instead.
    """
    previous_row: Batch | None = None
    for batch in batches:
        rows = concat_batches([previous_row, batch.select([*key_names, EVENT_TIME_COLUMN])]) if previous_row else batch
        event_times = rows.get_column(EVENT_TIME_COLUMN)
        group_ids = RowGroups(list(rows.get_columns(key_names).values()), rows.height).group_ids
        continues_session = values.is_true(
            (group_ids == group_ids.shift())
            & ((event_times - event_times.shift()).abs() <= make_int128(gap_nanoseconds))
        )
        session_starts = rows.get_column(WINDOW_START_COLUMN).fill_null(event_times) if previous_row else event_times
        batch = batch.with_columns(
            {WINDOW_START_COLUMN: set_null_unless(session_starts, ~continues_session).forward_fill().tail(batch.height)}
        )
        previous_row = batch.select([*key_names, EVENT_TIME_COLUMN, WINDOW_START_COLUMN]).slice(-1)
        yield batch
