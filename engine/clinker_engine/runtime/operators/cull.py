"""The cull node."""

from collections.abc import Iterator
from typing import cast

import polars as pl

from clinker_engine.pipeline.nodes import differences
from clinker_engine.pipeline.nodes.cull import CullNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.cxl.aggregation import Aggregation
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.scope import RowErrors
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RoutedBatch, RunContext, get_expression
from clinker_engine.runtime.operators.group_buffer import GroupBuffer
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.operators.partial_aggregates import ARRIVAL_INDEX_COLUMN, GROUP_ANY_FLAG_COLUMN


class CullOperator(Operator):
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        config = cast(CullNode, stage.checked_node.node).config
        rule_fragments = [rule.drop_group_when for rule in config.rules]
        self._drop_conditions = [get_expression(stage, fragment) for fragment in rule_fragments]
        self._aggregation = Aggregation(
            Evaluator(stage, run), [stage.checked_node.programs[fragment] for fragment in rule_fragments]
        )
        self._state_column_names = list(self._aggregation.create_empty_states())
        self._key_columns = KeyColumns(stage, run.origins, config.partition_by, config.order_by)
        self._key_names = self._key_columns.group_key_names
        self._group_buffer = GroupBuffer(run, self._key_names, self._key_columns.sort_keys, self._aggregation)
        self._removed_port = str(config.removed_to)

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        batch = self._key_columns.add_metadata_keys(batch)
        row_states = self._aggregation.init_row_states(batch)
        for row_errors in row_states.errors:
            report_difference(differences.RESHAPE_OR_CULL_FAILURE, row_errors.span)
        yield [row_errors.to_failure(batch) for row_errors in row_states.errors]
        self._group_buffer.add_input(batch.filter(row_states.is_retained).with_columns(row_states.states))

    def finish(self) -> Iterator[OperatorResult]:
        aggregation_input_names = [
            *self._key_names,
            ORIGIN_COLUMN,
            ROW_NUMBER_COLUMN,
            ARRIVAL_INDEX_COLUMN,
            *self._state_column_names,
        ]
        for group_batch, batches in self._group_buffer.iter_partitions(
            lambda rows: rows.select(aggregation_input_names)
        ):
            is_removed, is_valid, errors = self._evaluate_rules(group_batch)
            self._aggregation.report_differences(group_batch, errors)
            for row_errors in filter(self._aggregation.is_aggregate_function_error, errors):
                report_difference(differences.RESHAPE_OR_CULL_FAILURE, row_errors.span)
            for rows, group_indexes in batches:
                yield [_expand_group_errors(row_errors, rows, group_indexes) for row_errors in errors]
                flagged_rows = rows.drop(*self._state_column_names).with_columns(
                    {GROUP_ANY_FLAG_COLUMN: is_removed.gather(group_indexes)}
                )
                self._group_buffer.add_output(flagged_rows.filter(is_valid.gather(group_indexes)))
        for batch in self._group_buffer.drain():
            is_removed, rows = batch.get_column(GROUP_ANY_FLAG_COLUMN), batch.drop(GROUP_ANY_FLAG_COLUMN)
            yield rows.filter(~is_removed)
            yield RoutedBatch(self._removed_port, rows.filter(is_removed))

    def _evaluate_rules(self, group_batch: Batch) -> tuple[pl.Series, pl.Series, list[RowErrors]]:
        """Return the mask of removed groups, the mask of groups with no error, and the first error of each other
        group.
        """
        is_valid = pl.repeat(True, group_batch.height, eager=True)
        is_removed, errors = ~is_valid, []
        for drop_condition in self._drop_conditions:
            result = self._aggregation.evaluate_group_expression(drop_condition, group_batch)
            errors += [row_errors.filter(is_valid.gather(row_errors.row_indexes)) for row_errors in result.errors]
            is_removed, is_valid = is_removed | result.is_true, is_valid & result.is_valid
        return is_removed, is_valid, errors


def _expand_group_errors(row_errors: RowErrors, rows: Batch, group_indexes: pl.Series) -> Failure:
    """Convert the errors of groups into a failure of each of their rows."""
    is_member = group_indexes.is_in(row_errors.row_indexes.implode())
    messages = row_errors.messages.gather(row_errors.row_indexes.search_sorted(group_indexes.filter(is_member)))
    return Failure(rows.filter(is_member), row_errors.span, messages)
