"""Evaluates a transform's `$window` calls over its whole input, in bounded memory.

Only the keys and the calls' arguments are partitioned and sorted. The rows are buffered in input order, and get the
results as hidden columns.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import combinations

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.types import CONTAINER_KINDS, Kind
from clinker_engine.cxl.value_differences import WINDOW_NULLS_AND_OFFSETS
from clinker_engine.pipeline.nodes import differences
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch, concat_batches
from clinker_engine.runtime.cxl.accumulators import AccumulatorState, collect_state_columns
from clinker_engine.runtime.cxl.context import EvaluationContext
from clinker_engine.runtime.cxl.dispatch import CallSite, select_kind
from clinker_engine.runtime.cxl.expressions import (
    ARRAY_RETURNING_WINDOW_FUNCTIONS,
    ExpressionEvaluator,
    find_local_dependencies,
    get_window_column_name,
    is_precomputed_per_partition,
)
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.cxl.window_functions import (
    CUMULATIVE_FUNCTION_BY_NAME,
    OFFSET_SIGN_BY_FUNCTION,
    PARTITION_ACCUMULATOR_BY_FUNCTION,
    PartitionView,
    gather_at_offsets,
)
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.grouping import find_first_equal_row_indexes
from clinker_engine.runtime.io.threads import prefetch
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.operators.window_collections import CollectionStore
from clinker_engine.runtime.spill import (
    BatchReader,
    ExternalSorter,
    SortKey,
    SpillBuffer,
    partition_by_key,
    sort_batch,
    split_hash_collisions,
)
from clinker_engine.runtime.values import broadcast, decimals
from clinker_engine.runtime.values.keys import get_value_change_mask
from clinker_engine.runtime.values.masks import set_null_unless

_ARRIVAL_INDEX_COLUMN, _GROUP_INDEX_COLUMN = (f"{HIDDEN_PREFIX}{name} in window" for name in ("arrival", "group"))
_MAX_OFFSET = 2**40
_UPSTREAM_UNORDERED_KINDS = CONTAINER_KINDS | {Kind.BOOL}
_UPSTREAM_COMPARABLE_KIND_SETS = ({Kind.INT, Kind.FLOAT, values.JSON_NUMBER_TEXT_KIND}, {Kind.INT, Kind.DECIMAL})

WindowCalls = Sequence[tree.WindowCall]


class WindowEvaluator:
    def __init__(self, key_columns: KeyColumns, program: CxlProgram, context: EvaluationContext) -> None:
        self._context = context
        # Two sorts are active at once, of a partition and of the results, so each gets half of the working memory.
        self._memory = copy(context.memory)
        self._memory.max_working_bytes //= 2
        self._calls_by_pass = _group_calls_into_passes(program.window_calls)
        self._collection_store = CollectionStore(self._memory)
        self._chained_method_by_call_id = {
            id(method.receiver): method for method in _find_precomputed_method_calls(program)
        }
        self._rows, self._argument_rows = SpillBuffer(self._memory), SpillBuffer(self._memory)
        self._key_columns = key_columns
        self._partition_key_names, self._sort_keys = key_columns.group_key_names, key_columns.sort_keys

    def add(self, batch: Batch) -> None:
        batch = self._key_columns.add_metadata_keys(batch)
        for name, span in self._key_columns.span_by_group_key.items():
            if batch.get_column(name).has_nulls():
                report_difference(WINDOW_NULLS_AND_OFFSETS, span, detail="This partition key is null in some rows.")
        self._argument_rows.add(self._evaluate_arguments(batch, self._calls_by_pass[0], self._rows.height))
        self._rows.add(batch)

    def drain(self) -> Iterator[Batch]:
        """The rows in order, with a column for each call."""
        while True:
            batches = self._attach_results(self._rows, self._argument_rows, self._calls_by_pass.pop(0))
            if not self._calls_by_pass:
                return batches
            self._rows, self._argument_rows = SpillBuffer(self._memory), SpillBuffer(self._memory)
            for batch in batches:
                self.add(batch)

    def _attach_results(self, rows: SpillBuffer, argument_rows: SpillBuffer, calls: WindowCalls) -> Iterator[Batch]:
        result_sorter = ExternalSorter(self._memory, [SortKey(_ARRIVAL_INDEX_COLUMN)])
        is_large = rows.added_bytes > self._memory.max_working_bytes

        def prefetch_if_large[T](items: Iterator[T]) -> Iterator[T]:
            return prefetch(items) if is_large else items

        for partition in prefetch_if_large(self._iter_partitions(argument_rows)):
            if isinstance(partition, Batch):
                result_sorter.add(self._evaluate_partitions(partition, calls))
            else:
                for result in self._evaluate_large_partition(partition, calls):
                    result_sorter.add(result)
        result_reader = BatchReader(prefetch_if_large(result_sorter.drain()))
        stored_collection_column_names = [
            get_window_column_name(call) for call in calls if self._uses_collection_store(call)
        ]
        for batch in prefetch_if_large(rows.drain()):
            batch = batch.with_columns(result_reader.take(batch.height).drop(_ARRIVAL_INDEX_COLUMN).get_columns())
            yield from self._collection_store.expand_references(batch, stored_collection_column_names)

    def _uses_collection_store(self, call: tree.WindowCall) -> bool:
        return call.name in ARRAY_RETURNING_WINDOW_FUNCTIONS and id(call) not in self._chained_method_by_call_id

    def _compute_partition_values(self, call: tree.WindowCall, state: AccumulatorState) -> pl.Series:
        """One value for each partition that is small enough to copy to each of its rows."""
        site = CallSite(RowScope(len(state[0])), call.span)
        column = broadcast(PARTITION_ACCUMULATOR_BY_FUNCTION[call.name].finish_states(site, state), len(state[0]))
        if method := self._chained_method_by_call_id.get(id(call)):
            expression_evaluator = ExpressionEvaluator(self._context, Batch.from_columns({}), skips_side_effects=True)
            arguments = (expression_evaluator.evaluate(argument, site.scope) for argument in method.arguments)
            return broadcast(site.apply(method.name, column, *arguments), len(column))
        return self._collection_store.add(column) if self._uses_collection_store(call) else column

    def _evaluate_arguments(self, batch: Batch, calls: WindowCalls, start_index: int) -> Batch:
        columns = batch.get_columns([*self._partition_key_names, *(key.column_name for key in self._sort_keys)])
        columns[_ARRIVAL_INDEX_COLUMN] = pl.int_range(start_index, start_index + batch.height, eager=True)
        expression_evaluator = ExpressionEvaluator(self._context, batch, skips_side_effects=True)
        for call in calls:
            for name, operand in zip(_get_argument_column_names(call), _get_argument_expressions(call), strict=True):
                scope = RowScope(batch.height)
                columns[name] = set_null_unless(
                    broadcast(expression_evaluator.evaluate(operand, scope), batch.height), scope.remaining_row_mask
                )
        arguments = Batch.from_columns(columns)
        for call in calls:
            _report_differences(call, arguments)
        return arguments

    def _iter_partitions(self, argument_rows: SpillBuffer) -> Iterator[Batch | SpillBuffer]:
        """A batch has complete partitions, sorted. A buffer has one partition that does not fit in memory."""
        for hash_partition in partition_by_key(argument_rows, self._partition_key_names):
            for rows in split_hash_collisions(hash_partition, self._partition_key_names):
                if isinstance(rows, Batch):
                    yield self._sort_partitions(rows)
                elif rows.added_bytes <= self._memory.max_working_bytes:
                    yield self._sort_partitions(rows.drain_as_batch())
                else:
                    yield rows

    def _sort_partitions(self, rows: Batch) -> Batch:
        """Sort by `_GROUP_INDEX_COLUMN`, which this adds, and then in the window's order."""
        keys = [rows.get_column(name) for name in self._partition_key_names]
        is_int_key = len(keys) == 1 and keys[0].dtype == pl.Int64
        rows = rows.with_columns(
            {_GROUP_INDEX_COLUMN: keys[0] if is_int_key else find_first_equal_row_indexes(keys, rows.height)}
        )
        return sort_batch(rows, [SortKey(_GROUP_INDEX_COLUMN), *self._sort_keys])

    def _evaluate_partitions(self, rows: Batch, calls: WindowCalls) -> Batch:
        view = self._create_partition_view(
            rows, get_value_change_mask(rows.get_column(_GROUP_INDEX_COLUMN)).cum_sum() - 1
        )
        result_by_column = {}
        for call in calls:
            if call.name in PARTITION_ACCUMULATOR_BY_FUNCTION:
                state = _merge_states(call, _create_row_states(call, rows), view)
                result_by_column[get_window_column_name(call)] = self._compute_partition_values(call, state).gather(
                    view.group_ids
                )
            else:
                result_by_column[get_window_column_name(call)] = _evaluate_offset_or_cumulative_call(
                    call, rows, view, None
                )
        return _build_result_batch(rows, result_by_column)

    def _evaluate_large_partition(self, partition: SpillBuffer, calls: WindowCalls) -> Iterator[Batch]:
        """One pass computes the functions of the whole partition, and a second computes the rest in overlapping
        chunks.
        """
        if self._sort_keys:
            sorter = ExternalSorter(self._memory, self._sort_keys)
            for batch in partition.drain():
                sorter.add(batch)
            partition = SpillBuffer(self._memory, sorter.drain())
        partition_values = {
            get_window_column_name(call): self._compute_partition_values(call, _reduce_large_partition(call, partition))
            for call in calls
            if call.name in PARTITION_ACCUMULATOR_BY_FUNCTION
        }
        offsets = (
            _get_signed_row_offsets(call, batch)
            for call in calls
            if call.name in OFFSET_SIGN_BY_FUNCTION
            for batch in partition
        )
        last_result_by_column: dict[str, pl.Series] = {}
        processed_row_count = 0
        for rows, chunk_start, height in _iter_overlapping_chunks(
            partition, max([1, *map(decimals.get_max_magnitude, offsets)])
        ):
            result_by_column = {name: broadcast(value, height) for name, value in partition_values.items()}
            for call in (call for call in calls if call.name not in PARTITION_ACCUMULATOR_BY_FUNCTION):
                name = get_window_column_name(call)
                overlap_row_count = chunk_start if call.name in OFFSET_SIGN_BY_FUNCTION else min(chunk_start, 1)
                chunk = rows.slice(chunk_start - overlap_row_count)
                view = self._create_partition_view(
                    chunk, _make_single_partition_ids(chunk.height), processed_row_count - overlap_row_count
                )
                result_by_column[name] = _evaluate_offset_or_cumulative_call(
                    call, chunk, view, last_result_by_column.get(name)
                ).slice(overlap_row_count, height)
                last_result_by_column[name] = result_by_column[name].tail(1)
            yield _build_result_batch(rows.slice(chunk_start, height), result_by_column)
            processed_row_count += height

    def _create_partition_view(self, rows: Batch, partition_ids: pl.Series, row_offset: int = 0) -> PartitionView:
        return PartitionView(partition_ids, [rows.get_column(key.column_name) for key in self._sort_keys], row_offset)


def _report_differences(call: tree.WindowCall, rows: Batch) -> None:
    if call.name in OFFSET_SIGN_BY_FUNCTION and (select_kind(_get_argument_columns(call, rows)[0], Kind.INT) < 0).any():
        report_difference(WINDOW_NULLS_AND_OFFSETS, call.span, detail="This offset is negative in some rows.")


def _has_values_incomparable_upstream(column: pl.Series, partition_ids: pl.Series) -> bool:
    """Whether `column` has a value that upstream does not order, or two kinds in one partition that it does not
    compare.
    """
    column_by_kind = values.split_by_kind(column)
    if select_kind(column, Kind.FLOAT).is_nan().any() or any(
        column_by_kind[kind].count() for kind in column_by_kind.keys() & _UPSTREAM_UNORDERED_KINDS
    ):
        return True

    def select_partition_ids(kind: Kind) -> pl.Series:
        return partition_ids.filter(column_by_kind[kind].is_not_null())

    return any(
        select_partition_ids(left_kind).is_in(select_partition_ids(right_kind).implode()).any()
        for left_kind, right_kind in combinations(column_by_kind, 2)
        if not any({left_kind, right_kind} <= kinds for kinds in _UPSTREAM_COMPARABLE_KIND_SETS)
    )


def _find_precomputed_method_calls(program: CxlProgram) -> list[tree.MethodCall]:
    statements = tree.flatten_statements(program.statements)
    expressions = (expression for statement in statements for expression in tree.walk_subexpressions(statement))
    return [
        expression
        for expression in expressions
        if isinstance(expression, tree.MethodCall) and is_precomputed_per_partition(expression)
    ]


def _group_calls_into_passes(calls: WindowCalls) -> list[WindowCalls]:
    """Group the calls into passes. A call that reads another's result through a `let` is in a later pass."""
    depth_by_call_id: dict[int, int] = {}
    for call in calls:
        let_values = [local.value for local in find_local_dependencies(call) if local.value]
        dependency_depths = (
            depth_by_call_id.get(id(subexpression), -1)
            for value in let_values
            for subexpression in (value, *tree.walk_subexpressions(value))
        )
        depth_by_call_id[id(call)] = 1 + max(dependency_depths, default=-1)
    return [
        [call for call in calls if depth_by_call_id[id(call)] == depth]
        for depth in sorted(set(depth_by_call_id.values()))
    ]


def _get_argument_expressions(call: tree.WindowCall) -> list[tree.Expression]:
    return [operand for operand in tree.get_children(call) if operand is not None]


def _get_argument_column_names(call: tree.WindowCall) -> list[str]:
    """Calls that take the same column share it."""
    return [
        operand.column.name if isinstance(operand, tree.ColumnRead) else f"{get_window_column_name(call)} {index}"
        for index, operand in enumerate(_get_argument_expressions(call))
    ]


def _get_argument_columns(call: tree.WindowCall, rows: Batch) -> list[pl.Series]:
    return [rows.get_column(name) for name in _get_argument_column_names(call)]


def _create_row_states(call: tree.WindowCall, rows: Batch) -> AccumulatorState:
    state = PARTITION_ACCUMULATOR_BY_FUNCTION[call.name].init_row_states(
        CallSite(RowScope(rows.height), call.span), *_get_argument_columns(call, rows)
    )
    return [broadcast(state_column, rows.height) for state_column in state]


def _merge_states(call: tree.WindowCall, state: AccumulatorState, view: PartitionView) -> AccumulatorState:
    if (
        call.name in ("min", "max")
        and is_difference_reportable(differences.WINDOW_MIN_MAX_ORDERING, call.span)
        and _has_values_incomparable_upstream(state[0], view.group_ids)
    ):
        report_difference(differences.WINDOW_MIN_MAX_ORDERING, call.span)
    return collect_state_columns(PARTITION_ACCUMULATOR_BY_FUNCTION[call.name].merge_states(state, view), view)


def _make_single_partition_ids(height: int) -> pl.Series:
    return pl.zeros(height, pl.UInt32, eager=True)


def _reduce_large_partition(call: tree.WindowCall, partition: SpillBuffer) -> AccumulatorState:
    state: AccumulatorState = [values.make_nulls(0)] * PARTITION_ACCUMULATOR_BY_FUNCTION[call.name].state_column_count
    for batch in partition:
        state = [values.concat(column_pair) for column_pair in zip(state, _create_row_states(call, batch), strict=True)]
        state = _merge_states(call, state, PartitionView(_make_single_partition_ids(len(state[0]))))
    return state


def _get_signed_row_offsets(call: tree.WindowCall, rows: Batch) -> pl.Series:
    return (
        select_kind(_get_argument_columns(call, rows)[0], Kind.INT).clip(-_MAX_OFFSET, _MAX_OFFSET)
        * OFFSET_SIGN_BY_FUNCTION[call.name]
    )


def _evaluate_offset_or_cumulative_call(
    call: tree.WindowCall, rows: Batch, view: PartitionView, previous_chunk_result: pl.Series | None
) -> pl.Series:
    if call.name in OFFSET_SIGN_BY_FUNCTION:
        return gather_at_offsets(view, _get_signed_row_offsets(call, rows), _get_argument_columns(call, rows)[1])
    return CUMULATIVE_FUNCTION_BY_NAME[call.name](view, previous_chunk_result, *_get_argument_columns(call, rows))


def _build_result_batch(rows: Batch, result_by_column: dict[str, pl.Series]) -> Batch:
    return Batch.from_columns({**result_by_column, _ARRIVAL_INDEX_COLUMN: rows.get_column(_ARRIVAL_INDEX_COLUMN)})


def _iter_overlapping_chunks(partition: SpillBuffer, overlap_row_count: int) -> Iterator[tuple[Batch, int, int]]:
    """Chunks with up to `overlap_row_count` extra rows at each end: the rows, the chunk's start index, and its
    height.
    """
    pending_batches: list[Batch] = []
    start, unread_count = 0, partition.height
    for batch in partition.drain():
        rows, unread_count = concat_batches([*pending_batches, batch]), unread_count - batch.height
        end = rows.height - overlap_row_count if unread_count else rows.height
        if end > start:
            yield rows, start, end - start
            rows, start = rows.slice(max(end - overlap_row_count, 0)), min(end, overlap_row_count)
        pending_batches = [rows]
