"""One binary join of a chain, in bounded memory for a lookup side of any size."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import pairwise

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl.differences import CONTAINER_EQUALITY
from clinker_engine.cxl.tree import Expression
from clinker_engine.cxl.types import CONTAINER_KINDS, Kind
from clinker_engine.pipeline.nodes import differences
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch, RowNumberer, concat_batches
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.scope import RowErrors
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.io.threads import SORTER_QUEUE_LENGTH, BackgroundQueue, prefetch
from clinker_engine.runtime.operators.joins.conditions import (
    JoinConditions,
    QualifiedColumn,
    can_fail,
    find_read_columns,
    get_required_qualifiers,
)
from clinker_engine.runtime.operators.joins.lookup_table import LookupTable, get_key_column_names
from clinker_engine.runtime.operators.joins.rows import (
    JOIN_COLUMN_PREFIX,
    LOOKUP_INDEX_COLUMN,
    JoinSides,
    get_lookup_column_prefix,
    to_combine_failure,
)
from clinker_engine.runtime.spill import (
    BatchReader,
    ExternalSorter,
    HashPartitions,
    MemoryBudget,
    SortKey,
    SpillBuffer,
    merge_to_working_size,
    split_by_hash,
)
from clinker_engine.runtime.spill.buffer import MAX_BATCH_ROWS, merge_small_batches
from clinker_engine.runtime.spill.partitions import MAX_PARTITIONS, choose_partition_count
from clinker_engine.runtime.values import decimals
from clinker_engine.runtime.values.masks import set_null_unless

_ARRIVAL_INDEX_COLUMN = f"{JOIN_COLUMN_PREFIX} arrival"
_IS_MATCHED_COLUMN = f"{JOIN_COLUMN_PREFIX} matched"
_MIN_LOOKUP_ROW_BYTES = 40
"""Indexing takes memory for each lookup row, however narrow it is."""
_UPSTREAM_RANGE_KEY_DECIMAL_SCALE = 18
_UPSTREAM_MAX_RANGE_KEY = decimals.make_int128(2**127 // 10**_UPSTREAM_RANGE_KEY_DECIMAL_SCALE)


class BinaryJoin:
    """A left join to one lookup side that preserves the order of the driver rows."""

    def __init__(
        self,
        conditions: JoinConditions,
        sides: JoinSides,
        evaluator: Evaluator,
        memory: MemoryBudget,
        *,
        first_match_only: bool,
        upstream_joins_in_memory: bool,
        unused_columns: Collection[QualifiedColumn],
    ) -> None:
        """`unused_columns` are dropped once the keys are evaluated."""
        self._unused_columns = unused_columns
        self._upstream_joins_in_memory = upstream_joins_in_memory
        self._conditions = conditions
        self._sides = sides
        self._evaluator = evaluator
        self._first_match_only = first_match_only
        self._key_names = get_key_column_names(conditions)
        self._equality_key_names = self._key_names[: len(conditions.equalities)]
        self._kinds_by_key_index: dict[int, set[Kind]] = {}
        self._lookup_rows = SpillBuffer(memory)
        self._add_lookup_index = RowNumberer(LOOKUP_INDEX_COLUMN)
        self._lookup_column_prefix = get_lookup_column_prefix(conditions.lookup_qualifier)
        self._deferred_driver_rows = SpillBuffer(memory)
        self._add_arrival_index = RowNumberer(_ARRIVAL_INDEX_COLUMN)
        self.lookup_row_count = 0
        self.duplicated_key_row_indexes: list[pl.Series] = []
        """If only equalities decide a first match: the lookup index of each row whose key a later row repeats."""

    @property
    def _lookup_fits_in_memory(self) -> bool:
        rows = self._lookup_rows
        byte_count = max(rows.added_bytes, rows.height * _MIN_LOOKUP_ROW_BYTES)
        return byte_count * len(self._sides.lookup_qualifiers) <= rows.memory.max_lookup_bytes

    def add_lookup_rows(self, batch: Batch) -> list[Failure]:
        """Add rows to the lookup side, and return the failures of their keys."""
        qualifier = self._conditions.lookup_qualifier
        key_expressions = [key.lookup_expression for key in self._conditions.keys]
        key_columns, errors = self._evaluate_keys(key_expressions, batch, {qualifier: batch})
        for row_errors in errors:
            report_difference(differences.FAILING_JOIN_KEY, row_errors.span)
        self.lookup_row_count += batch.height
        rows = self._add_lookup_index(self._drop_unused_columns(batch.with_columns(key_columns), qualifier))
        self._lookup_rows.add(
            rows.filter(reduce(pl.Series.__and__, (key.is_not_null() for key in key_columns.values())))
        )
        return [to_combine_failure(row_errors, batch) for row_errors in errors]

    def join(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """If the lookup side does not fit in memory, yields nothing and leaves the rows to `join_deferred_rows`."""
        for batch in (self._add_key_columns(batch) for batch in batches if batch.height):
            if not self._lookup_fits_in_memory:
                self._defer_rows(batch)
                continue
            for joined_rows in self._probe_table(self._lookup_table, batch) if self._lookup_table else (batch,):
                yield joined_rows.drop(*self._key_names)

    def get_driver_keys(self, rows: Batch) -> dict[Span, pl.Series]:
        """The values that `rows` look up, by the span of each key."""
        inputs, keys = self._sides.get_inputs(rows), (key.driver_expression for key in self._conditions.keys)
        return {key.span: self._evaluator.evaluate_expression(key, rows, inputs).values for key in keys}

    def _add_key_columns(self, batch: Batch) -> Batch:
        key_expressions = [key.driver_expression for key in self._conditions.keys]
        inputs = self._sides.get_inputs(batch)
        del inputs[self._conditions.lookup_qualifier]
        key_columns, errors = self._evaluate_keys(key_expressions, batch, inputs)
        for row_errors in () if self._upstream_joins_in_memory else errors:
            report_difference(differences.FAILING_JOIN_KEY, row_errors.span)
        rows = self._drop_unused_columns(batch.with_columns(key_columns), self._sides.driver_qualifier)
        return self._sides.mark_failed(rows, errors)

    def _drop_unused_columns(self, rows: Batch, qualifier: str) -> Batch:
        return rows.drop(*(name for name in rows.frame.columns if (qualifier, name) in self._unused_columns))

    def _evaluate_keys(
        self, key_expressions: Sequence[Expression], rows: Batch, inputs: dict[str, Batch]
    ) -> tuple[dict[str, pl.Series], list[RowErrors]]:
        """Evaluate one side's keys. They are null for a row whose pairs can neither match nor fail.

        A key's failure is ignored for a row that a condition on `inputs` alone excludes.
        """
        is_failed = self._sides.get_failed_mask(rows)
        is_excluded, may_pair_fail = self._evaluate_single_side_conditions(rows, inputs)
        active_mask = ~is_excluded | may_pair_fail
        active_mask = active_mask if is_failed is None else active_mask & ~is_failed
        key_columns: dict[str, pl.Series] = {}
        errors: list[RowErrors] = []
        has_excluded_rows = is_failed is None and is_excluded.any()
        for index, (name, key_expression) in enumerate(zip(self._key_names, key_expressions, strict=True)):
            if has_excluded_rows and is_difference_reportable(differences.FAILING_JOIN_KEY, key_expression.span):
                for row_errors in self._evaluator.evaluate_expression(
                    key_expression, rows, inputs, active_row_mask=is_excluded
                ).errors[:1]:
                    detail = "" if self._evaluator.context.is_secret(key_expression.span) else row_errors.messages[0]
                    report_difference(differences.FAILING_JOIN_KEY, key_expression.span, detail=detail)
            result = self._evaluator.evaluate_expression(key_expression, rows, inputs, active_row_mask=active_mask)
            self._report_key_differences(index, key_expression, result.values)
            key_columns[name], active_mask = _replace_nan_with_null(result.values), result.is_valid
            errors += (row_errors.filter(~is_excluded.gather(row_errors.row_indexes)) for row_errors in result.errors)
        return key_columns, [row_errors for row_errors in errors if len(row_errors.row_indexes)]

    def _evaluate_single_side_conditions(self, rows: Batch, inputs: dict[str, Batch]) -> tuple[pl.Series, pl.Series]:
        """Two masks: a residual condition on `inputs` alone is false or null, and a pair of the row may fail.

        A pair can fail only in a condition that precedes the first false one.
        """
        is_excluded = has_false_condition = may_pair_fail = pl.repeat(False, rows.height, eager=True)
        for condition in self._conditions.residual_conditions:
            if get_required_qualifiers(condition, self._sides.driver_qualifier) <= inputs.keys():
                result = self._evaluator.evaluate_expression(condition, rows, inputs)
                is_not_true = result.is_valid & ~result.is_true
                is_excluded |= is_not_true
                may_pair_fail |= ~result.is_valid & ~has_false_condition
                has_false_condition |= is_not_true & result.values.is_not_null()
            elif can_fail(condition):
                may_pair_fail |= ~has_false_condition
        return is_excluded, may_pair_fail

    def _report_key_differences(self, key_index: int, key: Expression, column: pl.Series) -> None:
        keys_by_kind = values.split_by_kind(column)
        is_range, float_keys = key_index >= len(self._conditions.equalities), keys_by_kind.get(Kind.FLOAT)
        has_extreme_key = (
            float_keys is not None and (float_keys.is_infinite() if is_range else float_keys.is_nan()).any()
        )
        if is_range and (decimal_keys := keys_by_kind.get(Kind.DECIMAL)) is not None:
            rounded_keys = decimals.round_half_even(decimal_keys, _UPSTREAM_RANGE_KEY_DECIMAL_SCALE)
            is_too_large = (
                decimals.get_coefficients_and_scales(decimals.floor(decimal_keys))[0].abs() > _UPSTREAM_MAX_RANGE_KEY
            ).any()
            has_extreme_key |= is_too_large or not pl.Series.equals(*values.build_join_keys(rounded_keys, decimal_keys))
        if has_extreme_key:
            report_difference(differences.EXTREME_JOIN_KEYS, key.span)
        if not is_range:
            kinds = self._kinds_by_key_index.setdefault(key_index, set())
            kinds.update(kind for kind, keys_of_kind in keys_by_kind.items() if keys_of_kind.count())
            if Kind.INT in kinds and kinds & {Kind.FLOAT, Kind.DECIMAL}:
                report_difference(differences.MIXED_NUMBER_JOIN_KEYS, key.span)
            if kinds & CONTAINER_KINDS:
                report_difference(CONTAINER_EQUALITY, key.span)

    @cached_property
    def _lookup_table(self) -> LookupTable | None:
        return self._build_table(self._lookup_rows.drain_as_batch()) if self._lookup_rows.height else None

    def _build_table(self, rows: Batch) -> LookupTable:
        table = LookupTable(rows, self._conditions, self._sides, self._evaluator)
        if (
            self._first_match_only
            and not self._conditions.range_comparisons
            and not self._conditions.residual_conditions
        ):
            self.duplicated_key_row_indexes.append(
                rows.get_column(LOOKUP_INDEX_COLUMN).gather(table.index.find_duplicated_key_row_indexes())
            )
        return table

    def _probe_table(self, table: LookupTable, batch: Batch) -> Iterator[Batch]:
        return table.join_first(batch) if self._first_match_only else table.join_all(batch)

    @cached_property
    def _deferred_probe_partitions(self) -> HashPartitions:
        return HashPartitions(
            self._lookup_rows.memory, self._equality_key_names, choose_partition_count(self._lookup_rows)
        )

    def _defer_rows(self, batch: Batch) -> None:
        """Whole rows are written once, in order. Only the columns that the conditions read are partitioned."""
        probe_column_names = [*self._key_names, *self._sides.get_error_column_names(batch)]
        if residuals := self._conditions.residual_conditions:
            referenced_column_names = {name for _, name in find_read_columns(residuals)}
            probe_column_names = [
                *batch.get_hidden_names(),
                *filter(referenced_column_names.__contains__, batch.visible_names),
            ]
        self._deferred_driver_rows.add(batch.drop(*self._key_names))
        self._deferred_probe_partitions.add(self._add_arrival_index(batch.select(probe_column_names)))

    def join_deferred_rows(self) -> Iterator[Batch]:
        """Partition both sides by their equality keys, join each pair of partitions, and restore the driver's order."""
        if not self._deferred_driver_rows.height:
            return
        sorter = _ArrivalOrderSorter(self._lookup_rows.memory, self._deferred_driver_rows.height)
        sorter_queue = BackgroundQueue()
        probe_partitions = self._deferred_probe_partitions.buffers
        lookup_partitions = split_by_hash(self._lookup_rows, self._equality_key_names, len(probe_partitions))
        for probe_partition, lookup_partition in zip(probe_partitions, lookup_partitions, strict=True):
            for matches in self._join_partition(probe_partition, lookup_partition):
                match_column_names = [
                    *matches.get_hidden_names(_ARRIVAL_INDEX_COLUMN, self._lookup_column_prefix),
                    *self._sides.get_error_column_names(matches),
                ]
                sorter_queue.wait(max_pending=SORTER_QUEUE_LENGTH)
                sorter_queue.submit(partial(sorter.add, matches.select(match_column_names)))
        sorter_queue.wait()
        yield from _attach_matches(
            prefetch(self._deferred_driver_rows.drain()), prefetch(sorter.drain(), SORTER_QUEUE_LENGTH)
        )

    def _join_partition(self, probe_partition: SpillBuffer, lookup_partition: SpillBuffer) -> Iterator[Batch]:
        """A lookup partition that is still too large, as with a skewed key, is joined one chunk at a time."""
        if 0 < lookup_partition.added_bytes <= lookup_partition.memory.max_working_bytes:
            table = self._build_table(lookup_partition.drain_as_batch())
            for batch in merge_small_batches(probe_partition.drain()):
                yield from self._probe_table(table, batch)
            return
        for table in map(self._build_table, merge_to_working_size(lookup_partition.drain(), lookup_partition.memory)):
            remaining_rows = SpillBuffer(probe_partition.memory)
            for joined_rows in (
                joined_rows
                for batch in merge_small_batches(probe_partition.drain())
                for joined_rows in self._probe_table(table, batch)
            ):
                is_matched = self._sides.get_match_mask(joined_rows, self._conditions.lookup_qualifier)
                yield joined_rows.filter(is_matched)
                was_matched = (
                    is_matched | joined_rows.get_column(_IS_MATCHED_COLUMN)
                    if joined_rows.has_column(_IS_MATCHED_COLUMN)
                    else is_matched
                )
                driver_rows = joined_rows.drop(*joined_rows.get_hidden_names(self._lookup_column_prefix))
                driver_rows = self._sides.clear_errors(
                    driver_rows.with_columns({_IS_MATCHED_COLUMN: was_matched}), is_matched
                )
                remaining_rows.add(
                    driver_rows.filter(
                        ~was_matched
                        if self._first_match_only
                        else joined_rows.get_column(_ARRIVAL_INDEX_COLUMN).is_first_distinct()
                    )
                )
            if not (probe_partition := remaining_rows).height:
                break
        for batch in probe_partition.drain():
            yield batch.filter(~batch.get_column(_IS_MATCHED_COLUMN)) if batch.has_column(_IS_MATCHED_COLUMN) else batch


class _ArrivalOrderSorter:
    """Sorts each range of `_ARRIVAL_INDEX_COLUMN` separately. A range usually fits in memory, and needs no merge."""

    def __init__(self, memory: MemoryBudget, driver_row_count: int) -> None:
        range_size = max(math.ceil(driver_row_count / MAX_PARTITIONS), MAX_BATCH_ROWS)
        self._range_bounds = pl.int_range(0, driver_row_count + range_size, range_size, eager=True)
        self._sorters = [ExternalSorter(memory, [SortKey(_ARRIVAL_INDEX_COLUMN)]) for _ in self._range_bounds[1:]]

    def add(self, batch: Batch) -> None:
        """`batch` must be sorted by `_ARRIVAL_INDEX_COLUMN`."""
        row_bounds = batch.get_column(_ARRIVAL_INDEX_COLUMN).search_sorted(self._range_bounds, "left")
        for sorter, (start, end) in zip(self._sorters, pairwise(row_bounds), strict=True):
            if start < end:
                sorter.add(batch.slice(start, end - start))

    def drain(self) -> Iterator[Batch]:
        for sorter in self._sorters:
            yield from sorter.drain()


def _attach_matches(driver_batches: Iterable[Batch], match_batches: Iterable[Batch]) -> Iterator[Batch]:
    """`match_batches` is sorted by `_ARRIVAL_INDEX_COLUMN`, and has at least one row for each driver row."""
    reader, read_count = BatchReader(driver_batches), 0
    last_row: list[Batch] = []
    for matches in filter(lambda batch: batch.height, match_batches):
        arrival_indexes = matches.get_column(_ARRIVAL_INDEX_COLUMN)
        driver_parts = last_row if arrival_indexes[0] < read_count else []
        if unread_row_count := arrival_indexes[-1] + 1 - read_count:
            driver_parts.append(reader.take(unread_row_count))
        rows, read_count = concat_batches(driver_parts), read_count + unread_row_count
        last_row = [rows.slice(-1)]
        rows = rows if rows.height == matches.height else rows.take(arrival_indexes - arrival_indexes[0])
        yield rows.with_columns(matches.drop(_ARRIVAL_INDEX_COLUMN).get_columns())


def _replace_nan_with_null(key: pl.Series) -> pl.Series:
    """NaN is not equal to any value and is in no range."""
    floats = values.split_by_kind(key).get(Kind.FLOAT)
    return key if floats is None else set_null_unless(key, floats.is_not_nan().fill_null(True))
