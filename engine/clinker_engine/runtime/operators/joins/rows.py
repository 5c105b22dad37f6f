"""The layout of a joined row: the driver row, plus each lookup input's columns as hidden columns."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch, concat_batches
from clinker_engine.runtime.cxl.scope import RowErrors
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.values.masks import set_null_unless

JOIN_COLUMN_PREFIX = f"{HIDDEN_PREFIX}join."
"""The prefix of the columns that are internal to a combine."""
DRIVER_INDEX_COLUMN = f"{JOIN_COLUMN_PREFIX} driver"
"""The sequence number of the driver row."""
LOOKUP_INDEX_COLUMN = f"{HIDDEN_PREFIX}lookup index"
"""The sequence number of a row within its lookup side."""
_ERROR_COLUMN_PREFIX = f"{JOIN_COLUMN_PREFIX} error "
_ERROR_SITE_COLUMN, _ERROR_MESSAGE_COLUMN, _ERROR_VALUE_COLUMN = (
    _ERROR_COLUMN_PREFIX + name for name in ("site", "message", "value")
)


def get_lookup_column_prefix(qualifier: str) -> str:
    return f"{JOIN_COLUMN_PREFIX}{qualifier}."


class JoinSides:
    """The inputs of one combine, by qualifier."""

    def __init__(self, driver_qualifier: str, lookup_qualifiers: Sequence[str]) -> None:
        self.driver_qualifier = driver_qualifier
        self.lookup_qualifiers = lookup_qualifiers
        self._failed_pair_count = 0
        self._id_by_error_site: dict[tuple[Span, str | None], int] = {}

    @staticmethod
    def prefix_columns(qualifier: str, rows: Batch) -> dict[str, pl.Series]:
        """A lookup side's columns, renamed for a joined row. The names are unique because a qualifier has no dot."""
        prefix = get_lookup_column_prefix(qualifier)
        return {prefix + name: column for name, column in rows.get_columns().items()}

    @staticmethod
    def get_lookup_rows(joined_rows: Batch, qualifier: str) -> Batch:
        """The columns of one lookup side. If no row matched, only `LOOKUP_INDEX_COLUMN` may be present."""
        prefix = get_lookup_column_prefix(qualifier)
        columns = {
            name.removeprefix(prefix): joined_rows.get_column(name) for name in joined_rows.get_hidden_names(prefix)
        }
        return Batch.from_columns(columns or {LOOKUP_INDEX_COLUMN: values.make_nulls(joined_rows.height)})

    @staticmethod
    def get_lookup_indexes(joined_rows: Batch, qualifier: str) -> pl.Series:
        """The `LOOKUP_INDEX_COLUMN` of each row's match, or null."""
        name = get_lookup_column_prefix(qualifier) + LOOKUP_INDEX_COLUMN
        return joined_rows.get_column(name) if joined_rows.has_column(name) else values.make_nulls(joined_rows.height)

    @classmethod
    def get_match_mask(cls, joined_rows: Batch, qualifier: str) -> pl.Series:
        return cls.get_lookup_indexes(joined_rows, qualifier).is_not_null()

    def get_inputs(self, joined_rows: Batch) -> dict[str, Batch]:
        return {
            self.driver_qualifier: joined_rows,
            **{qualifier: self.get_lookup_rows(joined_rows, qualifier) for qualifier in self.lookup_qualifiers},
        }

    def mark_failed(self, joined_rows: Batch, errors: Sequence[RowErrors]) -> Batch:
        """Record each error of `where` on its row.

        The row stays in the join, so that its driver does not count as a miss. `match` then decides whether it is
        reported.
        """
        if not errors:
            return joined_rows
        error_dtypes = {
            _ERROR_SITE_COLUMN: pl.Int64(),
            _ERROR_MESSAGE_COLUMN: pl.String(),
            _ERROR_VALUE_COLUMN: pl.String(),
        }
        columns = {
            name: (
                joined_rows.get_column(name) if joined_rows.has_column(name) else values.make_nulls(joined_rows.height)
            )
            .cast(dtype)
            .clone()
            for name, dtype in error_dtypes.items()
        }
        for row_errors in errors:
            site_id = self._id_by_error_site.setdefault(
                (row_errors.span, row_errors.triggering_field), len(self._id_by_error_site)
            )
            columns[_ERROR_SITE_COLUMN].scatter(row_errors.row_indexes, site_id)
            columns[_ERROR_MESSAGE_COLUMN].scatter(row_errors.row_indexes, row_errors.messages)
            if row_errors.triggering_values is not None:
                columns[_ERROR_VALUE_COLUMN].scatter(
                    row_errors.row_indexes, row_errors.triggering_values.cast(pl.String)
                )
        return joined_rows.with_columns(columns)

    @staticmethod
    def get_error_column_names(joined_rows: Batch) -> list[str]:
        """The columns that `mark_failed` has added."""
        return joined_rows.get_hidden_names(_ERROR_COLUMN_PREFIX)

    @staticmethod
    def clear_errors(joined_rows: Batch, mask: pl.Series) -> Batch:
        return joined_rows.with_columns(
            {
                name: set_null_unless(joined_rows.get_column(name), ~mask)
                for name in joined_rows.get_hidden_names(_ERROR_COLUMN_PREFIX)
            }
        )

    @staticmethod
    def get_failed_mask(joined_rows: Batch) -> pl.Series | None:
        """The rows that `mark_failed` marked, or None if there are none."""
        is_failed = (
            joined_rows.get_column(_ERROR_SITE_COLUMN).is_not_null()
            if joined_rows.has_column(_ERROR_SITE_COLUMN)
            else None
        )
        return is_failed if is_failed is not None and is_failed.any() else None

    def get_errors(self, joined_rows: Batch) -> Iterator[RowErrors]:
        """The inverse of `mark_failed`."""
        for (span, triggering_field), site_id in self._id_by_error_site.items():
            row_indexes = (joined_rows.get_column(_ERROR_SITE_COLUMN) == site_id).arg_true()
            messages, triggering_values = (
                joined_rows.get_column(name).gather(row_indexes).cast(str)
                for name in (_ERROR_MESSAGE_COLUMN, _ERROR_VALUE_COLUMN)
            )
            yield RowErrors(row_indexes, span, messages, triggering_field, triggering_values)

    def build_failures(self, joined_rows: Batch, errors: Iterable[RowErrors]) -> list[Failure]:
        """For each failed pair: a failure of the driver row, and one of each row that it matched."""
        failures = []
        for row_errors in errors:
            pair_ids = pl.int_range(
                self._failed_pair_count, self._failed_pair_count + len(row_errors.row_indexes), eager=True
            )
            self._failed_pair_count += len(row_errors.row_indexes)
            failure = to_combine_failure(row_errors, joined_rows).link_to_triggers(pair_ids)
            failures.append(failure)
            for qualifier in self.lookup_qualifiers:
                message = "The driver row that matched this row failed."
                lookup_failure = Failure(
                    self.get_lookup_rows(failure.rows, qualifier),
                    row_errors.span,
                    message,
                    category=FailureCategory.COMBINE_OUTPUT_ROW,
                    is_trigger=False,
                )
                failures.append(
                    lookup_failure.link_to_triggers(pair_ids).filter(self.get_match_mask(failure.rows, qualifier))
                )
        return failures


def to_combine_failure(row_errors: RowErrors, rows: Batch) -> Failure:
    return row_errors.to_failure(rows)._replace(category=FailureCategory.COMBINE_OUTPUT_ROW)


def rebatch_by_driver(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Rebatch rows that are in driver order, so that the rows of one driver row are in one batch."""
    pending_batches: list[Batch] = []
    for batch in batches:
        if batch.height:
            driver_indexes = batch.get_column(DRIVER_INDEX_COLUMN)
            last_driver_start = driver_indexes.search_sorted(driver_indexes[-1], "left")
            if last_driver_start or (
                pending_batches and pending_batches[0].get_column(DRIVER_INDEX_COLUMN)[0] != driver_indexes[0]
            ):
                yield concat_batches([*pending_batches, batch.slice(0, last_driver_start)])
                pending_batches = []
            pending_batches.append(batch.slice(last_driver_start))
    if pending_batches:
        yield concat_batches(pending_batches)
