"""The set of rows that CXL evaluates together, with their bindings and errors."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.runtime.batch import Batch, estimate_column_size
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.values import broadcast, choose, is_true, scatter_by_mask
from clinker_engine.runtime.values.masks import make_mask, make_row_indexes

MAX_RESULT_BYTES = 16 * 1024**2


class RowErrors(NamedTuple):
    """The rows that failed at one span. `messages` and `triggering_values` are aligned with `row_indexes`."""

    row_indexes: pl.Series
    """In ascending order."""
    span: Span
    messages: pl.Series
    triggering_field: str | None = None
    triggering_values: pl.Series | None = None
    category: FailureCategory = FailureCategory.TYPE_COERCION

    def to_failure(self, batch: Batch) -> Failure:
        """Convert to a `Failure` of `batch`, the batch that was evaluated."""
        return Failure(
            batch.take(self.row_indexes),
            self.span,
            self.messages,
            self.triggering_field,
            self.triggering_values,
            self.category,
        )

    def shift_row_indexes(self, row_offset: int) -> RowErrors:
        """The same errors in a batch that has `row_offset` more rows at its start."""
        return self._replace(row_indexes=self.row_indexes + row_offset)

    def filter(self, mask: pl.Series) -> RowErrors:
        triggering_values = None if self.triggering_values is None else self.triggering_values.filter(mask)
        return self._replace(
            row_indexes=self.row_indexes.filter(mask),
            messages=self.messages.filter(mask),
            triggering_values=triggering_values,
        )


class BatchTooLargeError(Exception):
    """A kernel's result would need too much memory. The program must run on `part_count` parts of the batch."""

    def __init__(self, part_count: int) -> None:
        super().__init__(f"the batch must be split into {part_count} parts")
        self.part_count = part_count


class RowScope:
    """Kernels compute every row and never raise on data. Skipping a row only masks its failures.

    A column in a scope has the scope's length, or is a constant of length 1.
    """

    def __init__(self, length: int, parent: RowScope | None = None, parent_indexes: pl.Series | None = None) -> None:
        self.length = length
        self.parent = parent
        self.parent_indexes = make_row_indexes(length) if parent_indexes is None else parent_indexes
        """For each row, the index of its row in the parent scope. Non-decreasing."""
        self.remaining_row_mask = broadcast(pl.Series([True]), length)
        """False for a row that has failed or been filtered out."""
        self.branch_mask: pl.Series | None = None
        """The rows that take the branch being evaluated, if not all do."""
        self.triggering_field: str | None = parent.triggering_field if parent else None
        self.is_splittable = False
        """Set on a root scope whose caller handles `BatchTooLargeError`."""
        self.errors: list[RowErrors] = []
        self.bindings: dict[Hashable, pl.Series] = {}

    @property
    def active_row_mask(self) -> pl.Series:
        return self.remaining_row_mask if self.branch_mask is None else self.remaining_row_mask & self.branch_mask

    @property
    def input_row_indexes(self) -> pl.Series:
        """For each row, the index of its row in the input batch."""
        return self.parent_indexes if self.parent is None else self.parent.input_row_indexes.gather(self.parent_indexes)

    def find_binding(self, binding_key: Hashable) -> pl.Series | None:
        """The binding of `binding_key` in this scope or an enclosing one."""
        column = self.bindings.get(binding_key)
        if column is None and self.parent and (parent_column := self.parent.find_binding(binding_key)) is not None:
            column = self.bindings[binding_key] = (
                parent_column if len(parent_column) == 1 else parent_column.gather(self.parent_indexes)
            )
        return column

    @property
    def root(self) -> RowScope:
        return self.parent.root if self.parent else self

    @contextmanager
    def restrict_to(self, mask: pl.Series) -> Iterator[bool]:
        """Restrict the active rows to `mask`, which has no nulls. Yields whether any remain."""
        outer_branch_mask = self.branch_mask
        self.branch_mask = mask if outer_branch_mask is None else outer_branch_mask & mask
        try:
            yield self.active_row_mask.any()
        finally:
            self.branch_mask = outer_branch_mask

    def check_result_size(self, byte_count: float) -> None:
        """Raise `BatchTooLargeError` if a result of `byte_count` bytes is too large, and the batch can be split."""
        if byte_count > MAX_RESULT_BYTES and self.root.is_splittable:
            raise BatchTooLargeError(math.ceil(byte_count / MAX_RESULT_BYTES))

    def check_broadcast_size(self, *columns: pl.Series) -> None:
        """Call this before the constant arrays and maps among `columns` are copied to each row."""
        for column in columns:
            if len(column) == 1 < self.length and column.dtype.is_nested():
                self.check_result_size(estimate_column_size(column) * self.length)

    def drop(self, mask: pl.Series) -> None:
        self.remaining_row_mask = self.remaining_row_mask & ~mask

    def fail(
        self,
        mask: pl.Series,
        span: Span,
        get_messages_and_values: Callable[[pl.Series], tuple[pl.Series, pl.Series | None]],
        category: FailureCategory = FailureCategory.TYPE_COERCION,
    ) -> None:
        """Fail the active rows of `mask`. `get_messages_and_values` is called with their indexes."""
        mask = is_true(mask) & self.active_row_mask
        if mask.any():
            row_indexes = mask.arg_true()
            messages, triggering_values = get_messages_and_values(row_indexes)
            triggering_values = None if triggering_values is None else broadcast(triggering_values, len(row_indexes))
            self.errors.append(
                RowErrors(
                    row_indexes,
                    span,
                    broadcast(messages, len(row_indexes)),
                    self.triggering_field,
                    triggering_values,
                    category,
                )
            )
            self.drop(mask)

    def create_child(self, parent_indexes: pl.Series) -> RowScope:
        """A nested scope with one row for each of `parent_indexes`."""
        child = RowScope(len(parent_indexes), self, parent_indexes)
        if not (active_row_mask := self.active_row_mask).all():
            child.remaining_row_mask = active_row_mask.gather(parent_indexes)
        return child

    def merge_errors(self, child: RowScope, is_reached: pl.Series | None = None) -> None:
        """Fail each row with the error of its first failed child row, among those where `is_reached` is true."""
        if not child.errors:
            return
        is_failed = make_mask(pl.concat(errors.row_indexes for errors in child.errors), child.length)
        row_indexes = (is_failed if is_reached is None else is_failed & is_reached).arg_true()
        is_first_failure = make_mask(
            row_indexes.filter(child.parent_indexes.gather(row_indexes).is_first_distinct()), child.length
        )
        for errors in child.errors:
            if len((first_errors := errors.filter(is_first_failure.gather(errors.row_indexes))).row_indexes):
                self.errors.append(
                    first_errors._replace(row_indexes=child.parent_indexes.gather(first_errors.row_indexes))
                )
        self.drop(make_mask(child.parent_indexes.filter(is_first_failure), self.length))

    def merge_binding(self, binding_key: Hashable, child: RowScope) -> None:
        """Copy the binding of `binding_key` from `child` for the rows that it has, each at most once."""
        child_value, parent_value = child.find_binding(binding_key), self.find_binding(binding_key)
        if child_value is not None and parent_value is not None:
            mask = make_mask(child.parent_indexes, self.length)
            self.bindings[binding_key] = choose(mask, scatter_by_mask(child_value, mask), parent_value)
