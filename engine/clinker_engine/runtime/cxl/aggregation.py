"""Evaluates aggregating CXL in two phases: for each row before grouping, and for each group after it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.nodes.differences import AGGREGATE_ARITHMETIC
from clinker_engine.pipeline.nodes.grouping import find_null_sensitive_expressions
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch
from clinker_engine.runtime.cxl.accumulators import ACCUMULATOR_BY_FUNCTION, collect_state_columns
from clinker_engine.runtime.cxl.dispatch import CallSite
from clinker_engine.runtime.cxl.evaluator import Evaluator, ExpressionResult, ProgramResult
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator
from clinker_engine.runtime.cxl.reductions import LazyColumn
from clinker_engine.runtime.cxl.scope import RowErrors, RowScope
from clinker_engine.runtime.cxl.statements import StatementRunner
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.grouping import RowGroups
from clinker_engine.runtime.values import broadcast
from clinker_engine.runtime.values.masks import set_null_unless

StateColumns = dict[str, pl.Series]
"""Hidden columns by name. They can be filtered, concatenated and spilled like other columns."""


class RowStates(NamedTuple):
    is_retained: pl.Series
    """False for a row that failed or was filtered out."""
    states: StateColumns
    """One for each row that is kept."""
    errors: list[RowErrors]
    dropped_count: int


class Aggregation:
    """An aggregate's program or a cull's rules. Call `init_row_states` on each batch, `merge_states` any number of
    times, and then `evaluate_emits` or `evaluate_group_expression`.
    """

    def __init__(self, evaluator: Evaluator, programs: Sequence[CxlProgram]) -> None:
        self._evaluator = evaluator
        self._null_sensitive_expressions = [
            subexpression
            for program in programs
            for subexpression in find_null_sensitive_expressions(program, is_condition=program.expression is not None)
        ]
        statements = [statement for program in programs for statement in program.statements]
        self._row_statements = [statement for statement in statements if not _is_per_group(statement)]
        calls = (
            subexpression
            for statement in statements
            for subexpression in tree.walk_subexpressions(statement)
            if isinstance(subexpression, tree.AggregateCall)
        )
        self._calls_with_state_names = [
            (
                call,
                [
                    f"{HIDDEN_PREFIX}state {call_index}.{index}"
                    for index in range(ACCUMULATOR_BY_FUNCTION[call.name].state_column_count)
                ],
            )
            for call_index, call in enumerate(calls)
        ]

    def init_row_states(self, batch: Batch) -> RowStates:
        """Run the `let`s, the filters and the functions' arguments. Each row becomes the state of a group of one."""
        scope, expression_evaluator = RowScope(batch.height), ExpressionEvaluator(self._evaluator.context, batch)
        statement_runner = StatementRunner(expression_evaluator, [], {}, 0)
        states: StateColumns = {}
        for statement in self._row_statements:
            statement_runner.execute_statement(statement, scope)
        for call, state_names in self._calls_with_state_names:
            arguments = [expression_evaluator.evaluate(argument, scope) for argument in call.arguments]
            states.update(
                zip(
                    state_names,
                    ACCUMULATOR_BY_FUNCTION[call.name].init_row_states(CallSite(scope, call.span), *arguments),
                    strict=True,
                )
            )
        is_retained, retained_count = scope.remaining_row_mask, int(scope.remaining_row_mask.sum())
        states = {
            name: broadcast(state_column, retained_count)
            if len(state_column) in (1, retained_count)
            else state_column.filter(is_retained)
            for name, state_column in states.items()
        }
        return RowStates(
            is_retained,
            states,
            scope.errors,
            batch.height - retained_count - sum(len(row_errors.row_indexes) for row_errors in scope.errors),
        )

    def merge_states(self, states: Mapping[str, pl.Series], groups: RowGroups) -> StateColumns:
        """Merge `states` into one for each of `groups`. There must be at least one row, and rows must be in arrival
        order.
        """
        lazy_columns: dict[str, LazyColumn] = {}
        for call, state_names in self._calls_with_state_names:
            lazy_columns.update(
                zip(
                    state_names,
                    ACCUMULATOR_BY_FUNCTION[call.name].merge_states([states[name] for name in state_names], groups),
                    strict=True,
                )
            )
        return (
            dict(zip(lazy_columns, collect_state_columns(list(lazy_columns.values()), groups), strict=True))
            if lazy_columns
            else {}
        )

    def is_order_sensitive(self, states: Mapping[str, pl.Series]) -> bool:
        """Whether merging `states` out of arrival order could change a result."""
        return any(
            call.name == "collect"
            or (call.name in ("min", "max") and _has_distinguishable_ties(states[state_names[0]]))
            for call, state_names in self._calls_with_state_names
        )

    def create_empty_states(self) -> StateColumns:
        """The state of one group with no rows."""
        return {name: values.make_nulls(1) for _, state_names in self._calls_with_state_names for name in state_names}

    def evaluate_emits(self, program: CxlProgram, group_batch: Batch) -> ProgramResult:
        """Run the emits. The batch has one row for each group, with its keys, its state, `ORIGIN_COLUMN` and
        `ROW_NUMBER_COLUMN`.
        """
        group_program = program._replace(statements=tuple(filter(_is_per_group, program.statements)))
        return self._evaluator.run(
            group_program,
            ExpressionEvaluator(self._evaluator.context, group_batch),
            self._create_scope_with_aggregate_results(group_batch),
        )

    def evaluate_group_expression(self, expression: tree.Expression, group_batch: Batch) -> ExpressionResult:
        """Evaluate `expression`, such as a cull rule, on a batch that has one row for each group."""
        scope = self._create_scope_with_aggregate_results(group_batch)
        column = ExpressionEvaluator(self._evaluator.context, group_batch).evaluate(expression, scope)
        return ExpressionResult(
            set_null_unless(broadcast(column, group_batch.height), scope.remaining_row_mask),
            scope.remaining_row_mask,
            scope.errors,
        )

    def is_aggregate_function_error(self, row_errors: RowErrors) -> bool:
        """Whether an aggregate function failed, rather than its argument or an expression around it."""
        return any(row_errors.span == call.span for call, _ in self._calls_with_state_names)

    def is_error_before_accumulation(self, row_errors: RowErrors) -> bool:
        """Whether a row failed in a `filter` or in the first function, before any function had taken it."""
        filters = (statement for statement in self._row_statements if isinstance(statement, tree.FilterStatement))
        spans = [
            *(statement.span for statement in filters),
            *(call.span for call, _ in self._calls_with_state_names[:1]),
        ]
        return any(
            span.region is row_errors.span.region and span.contains_offset(row_errors.span.start) for span in spans
        )

    def report_differences(self, group_batch: Batch, errors: Sequence[RowErrors]) -> None:
        """Report where upstream evaluates the expressions around the functions differently for `group_batch`."""
        for row_errors in errors:
            if not self.is_aggregate_function_error(row_errors):
                report_difference(AGGREGATE_ARITHMETIC, row_errors.span)
        for expression in self._null_sensitive_expressions:
            if is_difference_reportable(AGGREGATE_ARITHMETIC, expression.span):
                result = self.evaluate_group_expression(expression, group_batch)
                if (result.values.is_null() & result.is_valid).any():
                    report_difference(AGGREGATE_ARITHMETIC, expression.span, detail="An operand is null for a group.")

    def _create_scope_with_aggregate_results(self, group_batch: Batch) -> RowScope:
        scope = RowScope(group_batch.height)
        for call, state_names in self._calls_with_state_names:
            state = [group_batch.get_column(name) for name in state_names]
            scope.bindings[id(call)] = ACCUMULATOR_BY_FUNCTION[call.name].finish_states(
                CallSite(scope, call.span), state
            )
        return scope


def _is_per_group(statement: tree.Statement) -> bool:
    return isinstance(statement, tree.EmitStatement | tree.EmitVariableStatement | tree.ExpressionStatement)


def _has_distinguishable_ties(column: pl.Series) -> bool:
    """Whether two values may be equal and still be written differently, like `1.5` and `1.50`, or `0` and `-0`."""
    kind = values.get_kind(column)
    if kind is Kind.FLOAT:
        return (1 / column == float("-inf")).any()
    return kind not in (Kind.NULL, Kind.BOOL, Kind.INT, Kind.STRING, Kind.DATE, Kind.DATE_TIME)
