"""The transform node: validations on the incoming rows, then the program."""

from collections.abc import Iterator

import polars as pl

from clinker_engine.cxl import tree
from clinker_engine.pipeline.nodes.transform import TransformNode, Validation
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.cxl.dispatch import CallSite
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.cxl.expressions import get_window_column_name
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.cxl.shared_variables import SharedVariableRunner
from clinker_engine.runtime.error_handling.failures import Failure, FailureCategory
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RunContext
from clinker_engine.runtime.operators.keys import KeyColumns
from clinker_engine.runtime.operators.transform_log import EventLogger
from clinker_engine.runtime.operators.transform_window import WindowEvaluator

_MAX_OUTPUT_BATCH_BYTES = 32 * 1024**2
"""The parts of a batch are concatenated up to this size."""
_EMIT_EACH_SLICE_ROWS = 8192
"""The number of input rows that `emit each` processes at once, because each may produce many."""


class TransformOperator(Operator):
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        node = stage.checked_node.node
        assert isinstance(node, TransformNode)
        self._run, self._checked_node, self._config = run, stage.checked_node, node.config
        program, window = stage.checked_node.programs[node.config.cxl], node.config.analytic_window
        self._evaluator = Evaluator(stage, run, max_expansion=node.config.max_expansion)
        self._program_runner = SharedVariableRunner(self._evaluator, program)
        self._has_emit_each = any(isinstance(statement, tree.EmitEachStatement) for statement in program.statements)
        window_calls = program.window_calls
        self._window_evaluator = None
        if window and window_calls:
            key_columns = KeyColumns(stage, run.origins, window.group_by, window.sort_by)
            self._window_evaluator = WindowEvaluator(key_columns, program, self._evaluator.context)
        self._window_column_names = list(map(get_window_column_name, window_calls))
        self._event_logger = EventLogger(node.config.log, stage.checked_node, self._evaluator)
        self._event_logger.log_lifecycle("before_transform")

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        if self._window_evaluator:
            self._window_evaluator.add(batch)
        else:
            yield from self._process_batch(batch)

    def finish(self) -> Iterator[OperatorResult]:
        for batch in self._window_evaluator.drain() if self._window_evaluator else ():
            yield from self._process_batch(batch)
        self._event_logger.log_lifecycle("after_transform")

    def _process_batch(self, batch: Batch) -> Iterator[OperatorResult]:
        self._event_logger.log_rows(batch)
        for rows in batch.iter_slices(_EMIT_EACH_SLICE_ROWS) if self._has_emit_each else [batch]:
            failures: list[Failure] = []
            for validation in self._config.validations:
                rows = self._apply_validation(validation, rows, failures)
            outputs: list[Batch] = []
            output_bytes = 0
            for input_part, result in self._program_runner.run(rows):
                if output_bytes > _MAX_OUTPUT_BATCH_BYTES:
                    yield from self._flush_outputs(failures, outputs)
                    failures, outputs, output_bytes = [], [], 0
                input_part = self._drop_window_columns(input_part)
                failures += [row_errors.to_failure(input_part) for row_errors in result.errors]
                outputs.append(result.apply_to(input_part))
                output_bytes += outputs[-1].estimated_size if input_part.height < rows.height else 0
                self.dropped_count += result.dropped_count
            yield from self._flush_outputs(failures, outputs)

    def _flush_outputs(self, failures: list[Failure], outputs: list[Batch]) -> Iterator[OperatorResult]:
        for failure in failures:
            self._event_logger.log_failures(failure.rows)
        yield failures
        if outputs:
            yield concat_batches(outputs)

    def _drop_window_columns(self, batch: Batch) -> Batch:
        return batch.drop(*self._window_column_names) if self._window_evaluator else batch

    def _apply_validation(self, validation: Validation, batch: Batch, failures: list[Failure]) -> Batch:
        """Return the rows that continue. A check that fails to evaluate counts as not passed."""
        is_valid, span = self._evaluate_validation(validation, batch), validation.condition.span
        if is_valid.all():
            return batch
        failed_rows = self._drop_window_columns(batch.filter(~is_valid))
        field_name = validation.field and str(validation.field)
        check_name = validation.name or (
            f"{field_name} is not empty" if validation.is_not_empty_check else validation.condition.text.strip()
        )
        message = str(validation.message or f"The row does not pass the validation `{check_name}`.")
        if validation.severity == "warn":
            self._run.log.write("warn", f"{message} ({failed_rows.height:,} of {batch.height:,} rows)", span)
            return batch
        triggering_values = values.to_text(failed_rows.get_column(field_name)) if field_name else None
        failures.append(Failure(failed_rows, span, message, field_name, triggering_values, FailureCategory.VALIDATION))
        return batch.filter(is_valid)

    def _evaluate_validation(self, validation: Validation, batch: Batch) -> pl.Series:
        if validation.is_not_empty_check:
            site = CallSite(RowScope(batch.height), validation.condition.span)
            return ~site.apply("is_empty", batch.get_column(str(validation.field)))
        condition = self._checked_node.programs[validation.condition].expression
        assert condition is not None
        return self._evaluator.evaluate_expression(condition, batch).is_true
