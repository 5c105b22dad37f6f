"""The interface through which operators evaluate checked CXL on batches."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import RECORD_VARIABLE_PREFIX, RECORD_VARIABLE_WRITTEN_PREFIX, Batch
from clinker_engine.runtime.cxl.context import StageContext
from clinker_engine.runtime.cxl.dispatch import get_true_mask
from clinker_engine.runtime.cxl.distinct import SeenKeys
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator
from clinker_engine.runtime.cxl.scope import BatchTooLargeError, RowErrors, RowScope
from clinker_engine.runtime.cxl.statements import EmittedRows, StatementRunner
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.values import broadcast
from clinker_engine.runtime.values.masks import make_mask, set_null_unless

DEFAULT_MAX_EXPANSION = 10_000

CombineInputs = Mapping[str, Batch] | None
"""In a combine: for each qualifier, that input's part of each row."""


class ExpressionResult(NamedTuple):
    """An expression's result. Both columns are as long as the batch."""

    values: pl.Series
    """Null where `is_valid` is false."""
    is_valid: pl.Series
    """False where the row failed, or was not active."""
    errors: list[RowErrors]

    @property
    def is_true(self) -> pl.Series:
        """Where the value is `true`. Never null."""
        return get_true_mask(self.values)


class ProgramResult(NamedTuple):
    """A program's result."""

    input_row_indexes: pl.Series
    """For each output row, the index of its input row. Only `emit each` repeats an index."""
    columns: dict[str, pl.Series]
    """For each output row: the emits in order, then the hidden columns of the written `$record` variables."""
    errors: list[RowErrors]
    dropped_count: int
    """The number of input rows that produced no output and did not fail."""

    def apply_to(self, batch: Batch) -> Batch:
        """The rows of `batch` with the emitted columns applied, as a transform outputs them."""
        if len(self.input_row_indexes) == batch.height and not self.dropped_count and not self.errors:
            return batch.with_columns(self.columns)
        is_retained = make_mask(self.input_row_indexes, batch.height)
        has_repeated_rows = is_retained.sum() < len(self.input_row_indexes)
        # A filter is cheaper than a gather.
        retained_rows = batch.take(self.input_row_indexes) if has_repeated_rows else batch.filter(is_retained)
        return retained_rows.with_columns(self.columns)


class Evaluator:
    """Create one per operator. `RowErrors.to_failure` converts an error to the `Failure` to yield."""

    def __init__(self, stage: PlanStage, run: RunContext, *, max_expansion: int = DEFAULT_MAX_EXPANSION) -> None:
        self.context = StageContext(stage, run)
        self._max_expansion = max_expansion
        self._seen_keys_by_statement: dict[int, SeenKeys] = {}

    def evaluate_expression(
        self,
        expression: tree.Expression,
        batch: Batch,
        inputs: CombineInputs = None,
        *,
        active_row_mask: pl.Series | None = None,
        triggering_field: str | None = None,
    ) -> ExpressionResult:
        """Only rows where `active_row_mask` is true can fail. Their errors name `triggering_field`."""
        scope = RowScope(batch.height)
        scope.triggering_field, scope.is_splittable = triggering_field, batch.height > 1
        if active_row_mask is not None:
            scope.remaining_row_mask = active_row_mask
        try:
            column = ExpressionEvaluator(self.context, batch, inputs).evaluate_standalone(expression, scope)
            scope.check_broadcast_size(column)
        except BatchTooLargeError as error:
            part_height = max(batch.height // error.part_count, 1)
            return _concat_results(
                self.evaluate_expression(
                    expression,
                    batch.slice(start, part_height),
                    inputs and {name: rows.slice(start, part_height) for name, rows in inputs.items()},
                    active_row_mask=None if active_row_mask is None else active_row_mask.slice(start, part_height),
                    triggering_field=triggering_field,
                )
                for start in range(0, batch.height, part_height)
            )
        return ExpressionResult(
            set_null_unless(broadcast(column, batch.height), scope.remaining_row_mask),
            scope.remaining_row_mask,
            scope.errors,
        )

    def run(self, program: CxlProgram, expression_evaluator: ExpressionEvaluator, scope: RowScope) -> ProgramResult:
        """Run a program in a scope that the caller has prepared."""
        return run_program(program, expression_evaluator, scope, self._seen_keys_by_statement, self._max_expansion)


def _concat_results(results: Iterable[ExpressionResult]) -> ExpressionResult:
    """The result for the concatenated batches of `results`."""
    columns, validity_masks, errors, row_offset = [], [], list[RowErrors](), 0
    for result in results:
        columns.append(result.values)
        validity_masks.append(result.is_valid)
        errors += (row_errors.shift_row_indexes(row_offset) for row_errors in result.errors)
        row_offset += len(result.values)
    return ExpressionResult(values.concat(columns), pl.concat(validity_masks), errors)


def run_program(
    program: CxlProgram,
    expression_evaluator: ExpressionEvaluator,
    scope: RowScope,
    seen_keys_by_statement: dict[int, SeenKeys],
    max_expansion: int,
) -> ProgramResult:
    """`seen_keys_by_statement` is keyed by the `id` of each `distinct` statement, and persists across batches."""
    record_variables = dict.fromkeys(
        expression_evaluator.context.get_storage_name(write)
        for write in program.variable_writes
        if write.scope == "record"
    )
    output_names = [column.name for column in program.emitted_columns]
    output_names += (
        prefix + name
        for name in record_variables
        for prefix in (RECORD_VARIABLE_PREFIX, RECORD_VARIABLE_WRITTEN_PREFIX)
    )
    statement_runner = StatementRunner(expression_evaluator, output_names, seen_keys_by_statement, max_expansion)
    input_count = int(scope.remaining_row_mask.sum())
    statement_runner.run(program.statements, scope)
    row_indexes, columns = _merge_outputs(statement_runner.outputs, output_names, expression_evaluator.batch)
    if (
        not scope.remaining_row_mask.all()
        and not (remaining_row_mask := scope.remaining_row_mask.gather(row_indexes)).all()
    ):
        row_indexes = row_indexes.filter(remaining_row_mask)
        columns = {name: column.filter(remaining_row_mask) for name, column in columns.items()}
    has_fan_out = any(output.sort_keys for output in statement_runner.outputs)
    emitting_row_count = row_indexes.n_unique() if has_fan_out else len(row_indexes)
    failed_count = sum(len(row_errors.row_indexes) for row_errors in scope.errors)
    return ProgramResult(row_indexes, columns, scope.errors, input_count - emitting_row_count - failed_count)


def _merge_outputs(
    outputs: list[EmittedRows], output_names: list[str], batch: Batch
) -> tuple[pl.Series, dict[str, pl.Series]]:
    """Concatenate `outputs` in row order. A name that an output did not emit has the value of the input column."""
    if not outputs:
        return pl.Series(dtype=pl.UInt32), {name: values.make_nulls(0) for name in output_names}

    def get_output_column(output: EmittedRows, name: str) -> pl.Series:
        if name in output.columns:
            return output.columns[name]
        return (
            batch.get_column(name).gather(output.input_row_indexes)
            if batch.has_column(name)
            else values.make_nulls(len(output.input_row_indexes))
        )

    if len(outputs) == 1:
        return outputs[0].input_row_indexes, {name: get_output_column(outputs[0], name) for name in output_names}
    sort_keys = values.concat_frames(
        pl.DataFrame({str(index): key for index, key in enumerate((output.input_row_indexes, *output.sort_keys))})
        for output in outputs
    )
    sorted_indexes = sort_keys.select(pl.arg_sort_by(sort_keys.columns)).to_series()
    columns = {
        name: values.concat([get_output_column(output, name) for output in outputs]).gather(sorted_indexes)
        for name in output_names
    }
    return sort_keys["0"].gather(sorted_indexes), columns
