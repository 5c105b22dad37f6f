"""Runs a program that writes `$pipeline` or `$source` variables, where each row reads the previous row's values.

This recurrence cannot be vectorized directly, so it is evaluated speculatively: predict each row's start values,
evaluate all rows, and keep the prefix in which each row starts with the previous row's end values. The prediction is
correct for forward-filled values, and for counters and running totals with or without resets. Other programs get the
same exact result, but slowly.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import VariableRead
from clinker_engine.cxl.types import Kind
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, Batch
from clinker_engine.runtime.cxl.evaluator import CombineInputs, Evaluator, ProgramResult
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator, get_binding_key
from clinker_engine.runtime.cxl.reductions import compute_running_sums
from clinker_engine.runtime.cxl.scope import BatchTooLargeError, RowScope
from clinker_engine.runtime.cxl.statements import get_written_flag_key
from clinker_engine.runtime.values import broadcast, make_constant
from clinker_engine.runtime.values.masks import make_row_indexes, set_null_unless

VariableColumns = Mapping[Hashable, pl.Series]
EvaluatedPart = tuple[Batch, ProgramResult]

_MIN_MERGED_PART_ROWS = 512
_MAX_MERGED_PART_BYTES = 1024**2
_ZERO_BY_KIND = {Kind.INT: 0, Kind.FLOAT: 0.0, Kind.DECIMAL: Decimal(0)}
_NONZERO_PROBE_BY_KIND = {
    Kind.INT: 1_000_003,
    Kind.FLOAT: 1e9 + 0.5,
    Kind.DECIMAL: Decimal(1_000_003),
    Kind.STRING: "\0",
}
_MAX_SMALL_RESULT_LENGTH = 256
"""In characters: the width of a pad, the count of a `repeat` or the source text of a literal."""
_PREDICTION_ROUNDS = 2
_MIN_LOOKAHEAD_ROWS = 2048
_PREDICTION_COST_ROWS = 8
"""One prediction costs about as much as evaluating this many rows individually."""


class SharedVariableRunner:
    """Runs a program, whether or not it writes variables. `get_combine_inputs` splits joined rows by input."""

    def __init__(
        self,
        evaluator: Evaluator,
        program: CxlProgram,
        get_combine_inputs: Callable[[Batch], CombineInputs] = lambda _: None,
    ) -> None:
        self._get_combine_inputs = get_combine_inputs
        self._evaluator = evaluator
        self._program = program
        self._written_variable_by_key: dict[Hashable, VariableRead] = {
            get_binding_key(write): write for write in program.variable_writes if write.scope != "record"
        }
        read_keys = set(map(get_binding_key, program.variable_reads))
        self._read_and_written_keys = [
            binding_key for binding_key in self._written_variable_by_key if binding_key in read_keys
        ]
        statements = list(tree.flatten_statements(program.statements))
        self._has_side_effects = any(
            isinstance(statement, tree.DistinctStatement | tree.TraceStatement) for statement in statements
        )
        # A program with side effects cannot be abandoned halfway, so a quiet pass checks its size first.
        self._needs_size_check = self._has_side_effects and any(
            _may_have_large_result(subexpression)
            for statement in statements
            for subexpression in tree.walk_subexpressions(statement)
        )

    def run(self, batch: Batch) -> Iterator[EvaluatedPart]:
        """The batch in consecutive parts, each with its result."""
        writes_source_variables = any(write.scope == "source" for write in self._written_variable_by_key.values())
        start = 0
        for length in (
            batch.get_column(ORIGIN_COLUMN).rle().struct.field("len") if writes_source_variables else [batch.height]
        ):
            rows = batch.slice(start, length)
            yield from _merge_small_parts(rows, self._run_in_parts(rows))
            start += length

    def _run_in_parts(self, batch: Batch) -> Iterator[EvaluatedPart]:
        """Split the remaining rows whenever a kernel finds that their results would be too large together."""
        processed_row_count = 0
        try:
            for part, result in self._run_sequentially(batch):
                processed_row_count += part.height
                yield part, result
        except BatchTooLargeError as error:
            remaining_rows = batch.slice(processed_row_count)
            for rows in remaining_rows.iter_slices(max(remaining_rows.height // error.part_count, 1)):
                yield from self._run_in_parts(rows)

    def run_and_concat(self, batch: Batch) -> ProgramResult:
        """Like `run`, with the results of all parts concatenated."""
        return _concat_results(list(self.run(batch)))

    def _run_sequentially(self, batch: Batch) -> Iterator[EvaluatedPart]:
        lookahead_row_count, serial_row_count, backoff_row_count = batch.height, 0, 1
        while batch.height:
            start_values = self._get_current_values(batch)
            if not self._read_and_written_keys:
                verified_count = batch.height
            elif serial_row_count:
                verified_count, serial_row_count = 1, serial_row_count - 1
            else:
                verified_count, start_values = self._find_verified_prediction(
                    batch.slice(0, lookahead_row_count), start_values
                )
                lookahead_row_count = max(_MIN_LOOKAHEAD_ROWS, verified_count * 16)
                serial_row_count, backoff_row_count = (
                    (backoff_row_count, backoff_row_count * 2) if verified_count < _PREDICTION_COST_ROWS else (0, 1)
                )
            part, batch = batch.slice(0, verified_count), batch.slice(verified_count)
            if self._needs_size_check:
                self._evaluate_batch(part, start_values, skips_side_effects=True)
            result, scope = self._evaluate_batch(part, start_values, skips_side_effects=False)
            self._store_written_variables(part, scope)
            yield part, result

    def _get_origin_id(self, variable: VariableRead, batch: Batch) -> int | None:
        return int(batch.get_column(ORIGIN_COLUMN)[0]) if variable.scope == "source" else None

    def _get_current_values(self, batch: Batch) -> VariableColumns:
        get_current_value = self._evaluator.context.get_current_value
        return {
            binding_key: make_constant(get_current_value(write, self._get_origin_id(write, batch)))
            for binding_key, write in self._written_variable_by_key.items()
        }

    def _evaluate_batch(
        self, batch: Batch, start_values: VariableColumns, *, skips_side_effects: bool
    ) -> tuple[ProgramResult, RowScope]:
        scope = RowScope(batch.height)
        scope.is_splittable = batch.height > 1 and (skips_side_effects or not self._has_side_effects)
        scope.bindings = {
            **start_values,
            **{get_written_flag_key(binding_key): make_constant(False) for binding_key in start_values},
        }
        expression_evaluator = ExpressionEvaluator(
            self._evaluator.context, batch, self._get_combine_inputs(batch), skips_side_effects=skips_side_effects
        )
        return self._evaluator.run(self._program, expression_evaluator, scope), scope

    def _store_written_variables(self, batch: Batch, scope: RowScope) -> None:
        for binding_key, variable in self._written_variable_by_key.items():
            if (is_written := scope.bindings[get_written_flag_key(binding_key)]).any():
                last_index = -1 if is_written[-1] else is_written.arg_true()[-1]
                column = scope.bindings[binding_key]
                value = values.to_python(column if len(column) == 1 else column.slice(last_index, 1))[0]
                context = self._evaluator.context
                context.run.variable_values[
                    variable.scope, context.get_storage_name(variable), self._get_origin_id(variable, batch)
                ] = value

    def _compute_end_values(self, batch: Batch, start_values: VariableColumns) -> VariableColumns:
        scope = self._evaluate_batch(batch, start_values, skips_side_effects=True)[1]
        return {
            binding_key: broadcast(scope.bindings[binding_key], batch.height)
            for binding_key in self._read_and_written_keys
        }

    def _find_verified_prediction(self, batch: Batch, current_values: VariableColumns) -> tuple[int, VariableColumns]:
        """The number of rows for which a prediction is verified, at least 1, and the start values of those rows."""
        best_attempt, prediction = (1, current_values), dict(current_values)
        for round_index in range(_PREDICTION_ROUNDS + 1):
            for binding_key in self._read_and_written_keys if round_index else ():
                prediction[binding_key] = self._predict_start_values(
                    batch, prediction, binding_key, current_values[binding_key]
                )
            end_values = self._compute_end_values(batch, prediction)
            verified_count = min(
                _count_verified_rows(current_values[binding_key], prediction[binding_key], end_values[binding_key])
                for binding_key in self._read_and_written_keys
            )
            if verified_count > best_attempt[0]:
                best_attempt = (
                    verified_count,
                    {binding_key: column.head(verified_count) for binding_key, column in prediction.items()},
                )
            if verified_count == batch.height:
                break
        return best_attempt

    def _predict_start_values(
        self, batch: Batch, prediction: VariableColumns, binding_key: Hashable, initial_value: pl.Series
    ) -> pl.Series:
        """A row with the same end value for two different start values resets the variable. Other rows add to it or
        keep it.
        """
        kind = values.get_kind(initial_value)
        probe_start_values = (
            _ZERO_BY_KIND.get(kind),
            _NONZERO_PROBE_BY_KIND.get(kind, values.to_python(initial_value)[0]),
        )
        end_values_from_zero, end_values_from_nonzero = (
            self._compute_end_values(batch, {**prediction, binding_key: make_constant(probe)})[binding_key]
            for probe in probe_start_values
        )
        increments = values.concat([initial_value, end_values_from_zero.head(-1)])
        is_reset = values.concat(
            [make_constant(True), _get_identity_mask(end_values_from_zero, end_values_from_nonzero).head(-1)]
        )
        if kind in _ZERO_BY_KIND and values.get_kind(increments) is kind:
            return compute_running_sums(increments, is_reset.cum_sum() - 1)
        return increments.gather(set_null_unless(make_row_indexes(len(increments)), is_reset).forward_fill())


def _merge_small_parts(batch: Batch, parts: Iterable[EvaluatedPart]) -> Iterator[EvaluatedPart]:
    """Concatenate consecutive parts of `batch`, because each has a fixed cost in time and memory."""
    pending_parts: list[EvaluatedPart] = []
    pending_row_count = byte_count = 0
    for rows, result in parts:
        pending_parts.append((rows, result))
        pending_row_count += rows.height
        byte_count += int(sum(column.estimated_size() for column in result.columns.values()))
        if (
            pending_row_count >= _MIN_MERGED_PART_ROWS
            or pending_row_count == batch.height
            or byte_count > _MAX_MERGED_PART_BYTES
        ):
            yield batch.slice(0, pending_row_count), _concat_results(pending_parts)
            batch, pending_parts, pending_row_count, byte_count = batch.slice(pending_row_count), [], 0, 0


def _concat_results(parts: Sequence[EvaluatedPart]) -> ProgramResult:
    """The result for the concatenated rows of one or more `parts`."""
    results = [result for _, result in parts]
    if len(results) == 1:
        return results[0]
    row_offsets = list(accumulate((rows.height for rows, _ in parts[:-1]), initial=0))
    return ProgramResult(
        pl.concat(
            (result.input_row_indexes + start for result, start in zip(results, row_offsets, strict=True)), rechunk=True
        ),
        {name: values.concat([result.columns[name] for result in results]).rechunk() for name in results[0].columns},
        [
            errors.shift_row_indexes(start)
            for result, start in zip(results, row_offsets, strict=True)
            for errors in result.errors
        ],
        sum(result.dropped_count for result in results),
    )


def _may_have_large_result(expression: tree.Expression) -> bool:
    if isinstance(expression, tree.MethodCall) and expression.name in ("repeat", "pad_left", "pad_right"):
        count = expression.arguments[0]
        return not (
            isinstance(count, tree.CxlLiteral)
            and isinstance(count.value, int)
            and count.value <= _MAX_SMALL_RESULT_LENGTH
        )
    return (
        isinstance(expression, tree.ArrayLiteral | tree.MapLiteral)
        and len(expression.span.text) > _MAX_SMALL_RESULT_LENGTH
    )


def _get_identity_mask(left: pl.Series, right: pl.Series) -> pl.Series:
    """Stricter than `==`: the kind and the decimal scale must match too."""
    left, right = values.unify_dtypes([left, right])
    return left.is_null() if values.get_kind(left) is Kind.NULL else left.eq_missing(right)


def _count_verified_rows(initial_value: pl.Series, start_values: pl.Series, end_values: pl.Series) -> int:
    mismatch_indexes = (
        ~_get_identity_mask(
            broadcast(start_values, len(end_values)), values.concat([initial_value, end_values.head(-1)])
        )
    ).arg_true()
    return int(mismatch_indexes[0]) if len(mismatch_indexes) else len(end_values)
