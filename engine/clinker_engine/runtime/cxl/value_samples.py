"""Records the values of each expression during a preview."""

from collections.abc import Callable, KeysView
from typing import NamedTuple

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.runtime import values
from clinker_engine.runtime.secrets import mask_column


class ValueSample(NamedTuple):
    values: list[str]
    """The first few distinct values, as JSON, with `null` for a null."""
    row_count: int
    """The number of rows, or array elements, for which the expression produced a value."""
    null_count: int


class SampleCollector:
    """Assign one to `RunContext.samples`. It retains whole columns, so it is suitable only for a preview's few rows."""

    def __init__(self) -> None:
        self._columns_and_masks_by_span: dict[Span, tuple[tuple[pl.Series, pl.Series], ...]] = {}
        self.get_secret_mask_text: Callable[[Span], str | None] = lambda _: None
        """Returns the text to display instead of a secret value."""

    def add(self, span: Span, column: pl.Series, active_row_mask: pl.Series) -> None:
        self._columns_and_masks_by_span[span] = (
            *self._columns_and_masks_by_span.get(span, ()),
            (column, active_row_mask),
        )

    def merge(self, other: SampleCollector) -> None:
        """Append the values of `other`, which is not modified."""
        entries_by_span, other_entries_by_span = self._columns_and_masks_by_span, other._columns_and_masks_by_span
        entries_by_span |= other_entries_by_span | {
            span: entries_by_span[span] + other_entries_by_span[span]
            for span in other_entries_by_span
            if span in entries_by_span
        }

    @property
    def spans(self) -> KeysView[Span]:
        """The span of every evaluated expression, and of every `emit` and `let` statement."""
        return self._columns_and_masks_by_span.keys()

    def move_to_new_collector(self) -> SampleCollector:
        """Move the values that were added so far to a new collector."""
        detached_collector = SampleCollector()
        detached_collector._columns_and_masks_by_span = self._columns_and_masks_by_span
        self._columns_and_masks_by_span = {}
        return detached_collector

    def get_sample(self, span: Span, max_value_count: int = 5) -> ValueSample:
        active_columns = [
            _select_active_rows(column, active_row_mask)
            for column, active_row_mask in self._columns_and_masks_by_span[span]
        ]
        column, mask_text = values.concat(active_columns), self.get_secret_mask_text(span)
        return sample_column(mask_column(column, mask_text) if mask_text else column, max_value_count)


def _select_active_rows(column: pl.Series, active_row_mask: pl.Series) -> pl.Series:
    column = values.broadcast(column, len(active_row_mask))
    return column if active_row_mask.all() else column.filter(active_row_mask)


def sample_column(column: pl.Series, max_value_count: int = 5) -> ValueSample:
    distinct_values = column[values.build_key(column).arg_unique()[:max_value_count]]
    return ValueSample(values.to_json(distinct_values).fill_null("null").to_list(), len(column), column.null_count())
