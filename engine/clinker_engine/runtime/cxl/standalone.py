"""Running a program on one record, outside any pipeline."""

from collections.abc import Mapping
from datetime import datetime
from uuid import UUID

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl.program import CxlProgram
from clinker_engine.cxl.tree import DocumentFieldRead, VariableRead
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.cxl.evaluator import DEFAULT_MAX_EXPANSION, run_program
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.spill import MemoryBudget
from clinker_engine.runtime.values import Value


class StandaloneContext:
    """The context of CXL that runs outside a pipeline."""

    def __init__(self, file_name: str, log: RunLog) -> None:
        self.log = log
        self.memory = MemoryBudget(0, may_spill=False)
        self.samples: SampleCollector | None = None
        self._builtin_variables: dict[str, Value] = {
            **dict.fromkeys(("name", "file", "path"), file_name),
            **dict.fromkeys(("execution_id", "batch_id", "batch"), str(UUID(int=0))),
            **dict.fromkeys(("start_time", "ingestion_timestamp"), datetime.now()),
            **dict.fromkeys(("row", "count", "total_count"), 1),
        }

    def get_current_time(self) -> datetime:
        return datetime.now()

    def start_recording(self, batch: Batch, inputs: Mapping[str, Batch]) -> None:
        return None

    def is_secret(self, span: Span) -> bool:
        return False

    def get_storage_name(self, variable: VariableRead) -> str:
        return variable.name

    def read_document(self, document_read: DocumentFieldRead, batch: Batch) -> pl.Series:
        return values.make_nulls(1)

    def read_variable(self, variable_read: VariableRead, batch: Batch) -> pl.Series:
        is_pipeline_name = (variable_read.scope, variable_read.name) == ("pipeline", "name")
        return values.make_constant(
            "cxl-eval" if is_pipeline_name else self._builtin_variables.get(variable_read.name, 0)
        )


def run_standalone_program(program: CxlProgram, record: Mapping[str, Value], log: RunLog) -> list[dict[str, Value]]:
    """The emitted fields of each output row for `record`."""
    batch = Batch.from_columns(
        {name: values.make_constant(value) for name, value in {**record, ROW_NUMBER_COLUMN: 1}.items()}
    )
    evaluator = ExpressionEvaluator(StandaloneContext(program.fragment.span.path.name, log), batch)
    result = run_program(program, evaluator, RowScope(1), {}, DEFAULT_MAX_EXPANSION)
    for errors in result.errors:
        raise EvaluationError(errors.messages.item(), errors.span)
    values_by_column = {name: values.to_python(column) for name, column in result.columns.items()}
    return [
        {name: column[row_index] for name, column in values_by_column.items()}
        for row_index in range(len(result.input_row_indexes))
    ]
