"""Running the statements of a program on one batch."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.cxl import differences, tree, value_differences
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, RECORD_VARIABLE_PREFIX, RECORD_VARIABLE_WRITTEN_PREFIX
from clinker_engine.runtime.cxl.dispatch import CallSite, flatten_items, get_true_mask, select_kind
from clinker_engine.runtime.cxl.distinct import SeenKeys
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator, get_binding_key
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.error_handling.failures import FailureCategory
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.values import broadcast
from clinker_engine.runtime.values.containers import get_indexes_within_array, get_item_counts, get_item_row_indexes
from clinker_engine.runtime.values.masks import make_mask

_ZERO_CONSTANT = values.make_constant(0)
_SINGLE_NULL_ARRAY = values.make_constant([None])


class EmittedRows(NamedTuple):
    """Rows that a program emits. They are discarded if their input rows fail later."""

    input_row_indexes: pl.Series
    columns: dict[str, pl.Series]
    sort_keys: tuple[pl.Series, ...]
    """Orders the rows of one input row across several `EmittedRows`."""


class StatementRunner:
    """An emit is bound in the scope under its column name, and a `$record` variable under its hidden column name."""

    def __init__(
        self,
        evaluator: ExpressionEvaluator,
        output_names: Sequence[str],
        seen_keys_by_statement_id: dict[int, SeenKeys],
        max_expansion: int,
    ) -> None:
        self._evaluator = evaluator
        self._evaluate = evaluator.evaluate
        self._output_names = output_names
        self._seen_keys_by_statement_id = seen_keys_by_statement_id
        self._max_expansion = max_expansion
        self._expanded_row_counts = broadcast(_ZERO_CONSTANT, evaluator.batch.height)
        self.outputs: list[EmittedRows] = []

    def run(self, statements: Sequence[tree.Statement], scope: RowScope, sort_keys: tuple[pl.Series, ...] = ()) -> None:
        """Run a program, or the body of a block. Its rows are the output, unless it has blocks of its own."""
        self._run_statements(statements, scope, sort_keys, emits_rows=not _has_emit_each(statements))

    def _run_statements(
        self,
        statements: Sequence[tree.Statement],
        scope: RowScope,
        sort_keys: tuple[pl.Series, ...],
        *,
        emits_rows: bool,
    ) -> None:
        for index, statement in enumerate(statements):
            live_count = scope.remaining_row_mask.sum()
            if not live_count:
                return
            if live_count * 2 < scope.length and emits_rows and not sort_keys:
                self._run_on_live_rows(statements[index:], scope)
                return
            if isinstance(statement, tree.EmitEachStatement):
                self._execute_emit_each(statement, scope, (*sort_keys, values.make_constant(index)))
            else:
                self.execute_statement(statement, scope)
                if (
                    sort_keys
                    and isinstance(statement, tree.TraceStatement)
                    and scope.remaining_row_mask.sum() < live_count
                ):
                    report_difference(value_differences.TRACE_IN_EMIT_EACH, statement.span)
        if emits_rows:
            self._emit_rows(scope, sort_keys)

    def _run_on_live_rows(self, statements: Sequence[tree.Statement], scope: RowScope) -> None:
        """Most rows have been dropped, so evaluate the remaining statements on the live rows only."""
        live_scope = scope.create_child(scope.remaining_row_mask.arg_true())
        self._run_statements(statements, live_scope, (), emits_rows=True)
        scope.merge_errors(live_scope)
        for binding_key in _find_modified_outer_bindings(statements):
            scope.merge_binding(binding_key, live_scope)
        scope.remaining_row_mask = make_mask(
            live_scope.parent_indexes.filter(live_scope.remaining_row_mask), scope.length
        )

    def _emit_rows(self, scope: RowScope, sort_keys: tuple[pl.Series, ...]) -> None:
        def get_live_values(column: pl.Series) -> pl.Series:
            scope.check_broadcast_size(column)
            column = broadcast(column, scope.length)
            return column if scope.remaining_row_mask.all() else column.filter(scope.remaining_row_mask)

        columns = {
            name: get_live_values(column)
            for name in self._output_names
            if (column := scope.find_binding(name)) is not None
        }
        self.outputs.append(
            EmittedRows(get_live_values(scope.input_row_indexes), columns, tuple(map(get_live_values, sort_keys)))
        )

    def execute_statement(self, statement: tree.Statement, scope: RowScope) -> None:
        if (recorder := self._evaluator.recorder) is None:
            self._execute_without_recording(statement, scope)
        else:
            pending_record = recorder.begin(scope, statement)
            recorder.finish(pending_record, self._execute_without_recording(statement, scope))

    def _execute_without_recording(self, statement: tree.Statement, scope: RowScope) -> pl.Series | None:
        """Return the value that the statement computes, if any."""
        column = None
        match statement:
            case tree.LetStatement():
                column = self._bind_name(statement.local, statement, scope)
                if statement.loop_carried_local:
                    scope.bindings[statement.loop_carried_local] = column
            case tree.EmitStatement():
                column = self._bind_name(statement.column.name, statement, scope, statement.column.name)
            case tree.EmitVariableStatement(target=target) if target.scope == "record":
                storage_name = self._evaluator.context.get_storage_name(target)
                column = self._bind_name(RECORD_VARIABLE_PREFIX + storage_name, statement, scope, target.name)
                scope.bindings[RECORD_VARIABLE_WRITTEN_PREFIX + storage_name] = values.make_constant(True)
            case tree.EmitVariableStatement():
                column = self._write_variable(statement, scope)
            case tree.FilterStatement():
                column = self._evaluate(statement.value, scope)
                scope.drop(~get_true_mask(column))
            case tree.DistinctStatement():
                self._execute_distinct(statement, scope)
            case tree.TraceStatement():
                self._execute_trace(statement, scope)
            case tree.ExpressionStatement():
                column = self._evaluate(statement.value, scope)
        return column

    def _bind_name(
        self,
        binding_key: Hashable,
        statement: tree.LetStatement | tree.EmitStatement | tree.EmitVariableStatement,
        scope: RowScope,
        triggering_field: str | None = None,
    ) -> pl.Series:
        scope.triggering_field = triggering_field
        column = scope.bindings[binding_key] = self._evaluate(statement.value, scope)
        scope.triggering_field = None
        if self._evaluator.samples is not None:
            self._evaluator.samples.add(statement.span, column, scope.active_row_mask)
        return column

    def _write_variable(self, statement: tree.EmitVariableStatement, scope: RowScope) -> pl.Series:
        binding_key = get_binding_key(statement.target)
        old_value, is_written = scope.find_binding(binding_key), scope.find_binding(get_written_flag_key(binding_key))
        if old_value is None or is_written is None:
            raise RunError(f"A `${statement.target.scope}` variable cannot be written here.", statement.target.span)
        new_value = self._bind_name(binding_key, statement, scope, statement.target.name)
        scope.bindings[binding_key] = values.choose(scope.remaining_row_mask, new_value, old_value)
        scope.bindings[get_written_flag_key(binding_key)] = is_written | scope.remaining_row_mask
        return new_value

    def _execute_trace(self, statement: tree.TraceStatement, scope: RowScope) -> None:
        guard_mask = (
            scope.remaining_row_mask
            if statement.guard is None
            else get_true_mask(self._evaluate(statement.guard, scope))
        )
        with scope.restrict_to(guard_mask) as is_reached:
            if is_reached:
                message = self._evaluate(statement.message, scope)
                self._evaluator.log_messages(
                    statement.level, lambda: values.to_text(message), CallSite(scope, statement.span)
                )

    def _execute_distinct(self, statement: tree.DistinctStatement, scope: RowScope) -> None:
        batch = self._evaluator.batch
        if statement.key is None:
            keys = {name: batch.get_column(name).gather(scope.input_row_indexes) for name in batch.visible_names}
        else:
            keys = {"": broadcast(self._evaluate(statement.key, scope), scope.length)}
        for name, key in keys.items():
            if name not in batch.undeclared_names and isinstance(key.dtype, pl.List | pl.Struct):
                is_nested = select_kind(key, Kind.ARRAY).is_not_null() | select_kind(key, Kind.MAP).is_not_null()
                CallSite(scope, statement.span).fail(
                    is_nested, "`distinct` cannot take an array or a map as a key: {0}.", key
                )
        if id(statement) not in self._seen_keys_by_statement_id:
            self._seen_keys_by_statement_id[id(statement)] = SeenKeys(self._evaluator.context.memory.max_working_bytes)
        live_keys = {
            name: key.filter(scope.remaining_row_mask)
            for name, key in (keys or {"": values.make_nulls(scope.length)}).items()
        }
        is_new = self._seen_keys_by_statement_id[id(statement)].get_new_row_mask(
            live_keys, should_record=not self._evaluator.skips_side_effects
        )
        if statement.key is None and is_difference_reportable(value_differences.WHOLE_ROW_DISTINCT, statement.span):
            self._report_distinct_difference(statement, scope, live_keys, is_new)
        scope.remaining_row_mask = make_mask(scope.remaining_row_mask.arg_true().filter(is_new), scope.length)

    def _report_distinct_difference(
        self, statement: tree.DistinctStatement, scope: RowScope, keys: dict[str, pl.Series], is_new: pl.Series
    ) -> None:
        """Report undeclared columns, or a dropped row once this statement has seen rows of several files."""
        batch, seen_keys = self._evaluator.batch, self._seen_keys_by_statement_id[id(statement)]
        if batch.has_column(ORIGIN_COLUMN):
            seen_keys.origin_ids.update(batch.get_column(ORIGIN_COLUMN).unique())
        has_undeclared = any(keys[name].is_not_null().any() for name in batch.undeclared_names if name in keys)
        if has_undeclared or (len(seen_keys.origin_ids) > 1 and not is_new.all()):
            report_difference(value_differences.WHOLE_ROW_DISTINCT, statement.span)

    def _execute_emit_each(
        self, block: tree.EmitEachStatement, scope: RowScope, sort_keys: tuple[pl.Series, ...]
    ) -> None:
        site, recorder = CallSite(scope, block.iterable.span), self._evaluator.recorder
        pending_record = recorder and recorder.begin(
            scope, tree.ExpressionStatement(block.iterable.span, block.iterable)
        )
        arrays = site.expect_kind(
            self._evaluate(block.iterable, scope), Kind.ARRAY, "`emit each` needs an array, not {0}."
        )
        if block.is_outer:
            arrays = values.choose(get_item_counts(arrays) > 0, arrays, _SINGLE_NULL_ARRAY)
        else:
            site.report_difference(differences.EMPTY_EMIT_EACH, lambda: get_item_counts(arrays).fill_null(0) == 0)
        scope.check_broadcast_size(arrays)
        arrays = broadcast(arrays, scope.length)
        if not _has_emit_each(block.body):
            self._enforce_max_expansion(get_item_counts(arrays), site)
        if recorder and pending_record:
            recorder.finish(pending_record, arrays)
        live_indexes = scope.remaining_row_mask.arg_true()
        arrays = arrays if scope.remaining_row_mask.all() else arrays.gather(live_indexes)
        items = flatten_items(arrays)
        parent_indexes = live_indexes.gather(get_item_row_indexes(get_item_counts(arrays)))
        item_indexes = get_indexes_within_array(get_item_counts(arrays))
        modified_binding_keys = _find_modified_outer_bindings(block.body)
        # If a binding carries from one item to the next, evaluate in rounds: all first items, then all second items.
        for is_in_round in (
            [item_indexes == item_index for item_index in item_indexes.unique().sort()]
            if modified_binding_keys
            else [broadcast(pl.Series([True]), len(items))]
        ):
            item_scope = scope.create_child(parent_indexes.filter(is_in_round))
            item_scope.bindings[block.local] = items if is_in_round.all() else items.filter(is_in_round)
            if recorder and pending_record:
                recorder.enter_block(block, pending_record, item_scope, item_indexes.filter(is_in_round))
            outer_sort_keys = (broadcast(key, scope.length).gather(item_scope.parent_indexes) for key in sort_keys)
            self.run(block.body, item_scope, (*outer_sort_keys, item_indexes.filter(is_in_round)))
            scope.merge_errors(item_scope)
            for binding_key in modified_binding_keys:
                scope.merge_binding(binding_key, item_scope)

    def _enforce_max_expansion(self, item_counts: pl.Series, site: CallSite) -> None:
        """Fail the rows that would exceed `max_expansion`, before their items are materialized."""
        scope = site.scope
        frame = pl.DataFrame(
            {
                "input_row": scope.input_row_indexes,
                "count": item_counts.fill_null(0) * scope.remaining_row_mask.cast(pl.Int64),
            }
        )
        if scope.parent is not None:
            frame = frame.with_columns(pl.col("count").sum().over("input_row"))
        totals = self._expanded_row_counts.gather(frame["input_row"]) + frame["count"]
        self._expanded_row_counts = self._expanded_row_counts.clone().scatter(frame["input_row"], totals)
        message = values.make_constant(
            f"This row would expand to more than {self._max_expansion:,} rows, which exceeds `max_expansion`."
        )
        scope.fail(
            totals > self._max_expansion,
            site.span,
            lambda row_indexes: (message, None),
            FailureCategory.EXPANSION_LIMIT,
        )


def get_written_flag_key(binding_key: Hashable) -> Hashable:
    """The binding key of the flag that tells whether each row has written this `$pipeline` or `$source` variable."""
    return "written", binding_key


def _has_emit_each(statements: Sequence[tree.Statement]) -> bool:
    return any(isinstance(statement, tree.EmitEachStatement) for statement in statements)


def _find_modified_outer_bindings(statements: Sequence[tree.Statement]) -> list[Hashable]:
    """The outer bindings that `statements` modify."""
    modified_binding_keys: list[Hashable] = []
    for statement in tree.flatten_statements(statements):
        if isinstance(statement, tree.LetStatement) and statement.loop_carried_local:
            modified_binding_keys.append(statement.loop_carried_local)
        elif isinstance(statement, tree.EmitVariableStatement) and statement.target.scope != "record":
            binding_key = get_binding_key(statement.target)
            modified_binding_keys += [binding_key, get_written_flag_key(binding_key)]
    return list(dict.fromkeys(modified_binding_keys))
