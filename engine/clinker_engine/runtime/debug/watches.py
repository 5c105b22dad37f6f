"""Evaluates the CXL of a watch, of the debug console or of a breakpoint's condition."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from clinker_engine.base.diagnostics import find_first_error
from clinker_engine.base.fragment import Fragment
from clinker_engine.base.source import SourceFile
from clinker_engine.cxl.check import check_program
from clinker_engine.cxl.environment import CxlContext, TypeEnvironment
from clinker_engine.cxl.schema import create_untyped_schema
from clinker_engine.cxl.tree import DocumentFieldRead, Expression, ExpressionStatement, VariableRead
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.cxl.context import EvaluationContext
from clinker_engine.runtime.cxl.dispatch import get_true_mask
from clinker_engine.runtime.cxl.expressions import ExpressionEvaluator
from clinker_engine.runtime.cxl.scope import RowScope
from clinker_engine.runtime.cxl.standalone import StandaloneContext
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.values import Value


class UnrecordedValueError(EvaluationError):
    """An expression reads a `$` variable whose value the trace does not have."""


def check_watch(text: str, stage: PlanStage, column_names: Iterable[str]) -> Expression:
    """Check `text` with `column_names` as untyped columns, and the stage's variables and modules.

    A combine's columns are named `QUALIFIER.column`. Raises `EvaluationError`.
    """
    checked_node = stage.checked_node
    module_by_alias = {
        alias: module for program in checked_node.programs.values() for alias, module in program.modules.items()
    }
    environment = TypeEnvironment(
        str(checked_node.scope.file),
        stage.name,
        CxlContext.TRANSFORM,
        create_untyped_schema(column_names),
        variables=checked_node.scope.variables,
        find_module=lambda alias: module_by_alias.get(alias, f"This node does not import `{alias}`."),
    )
    source_text = "".join(f"use {alias}\n" for alias in module_by_alias) + text
    program = check_program(Fragment.from_file(SourceFile(Path("<watch>").absolute(), source_text)), environment)
    if error := find_first_error(program.diagnostics):
        raise EvaluationError(error.message)
    match program.statements:
        case (ExpressionStatement(value=expression),):
            return expression
    raise EvaluationError("Enter one CXL expression, such as `amount * 2`.")


def evaluate_on_columns(
    expression: Expression, context: EvaluationContext, columns: Mapping[str, pl.Series], row_count: int
) -> tuple[pl.Series, RowScope]:
    """Return the value on each row, and the scope, which has the errors. Nothing is logged or recorded."""
    batch = Batch.from_columns({name: values.broadcast(column, row_count) for name, column in columns.items()})
    scope = RowScope(row_count)
    column = ExpressionEvaluator(context, batch, skips_side_effects=True).evaluate(expression, scope)
    return values.broadcast(column, row_count), scope


def evaluate_condition(
    condition: Expression, context: EvaluationContext, columns: Mapping[str, pl.Series], row_count: int
) -> pl.Series:
    """A mask of the rows on which `condition` is true, and so neither null nor an error."""
    column, scope = evaluate_on_columns(condition, context, columns, row_count)
    return get_true_mask(column) & scope.remaining_row_mask


def evaluate_watch(text: str, stage: PlanStage, row: Mapping[str, Value], variables: Mapping[str, Value]) -> Value:
    """`variables` are keyed like `$vars.limit`. Raises `EvaluationError`."""
    expression = check_watch(text, stage, row)
    columns = {name: values.make_constant(value) for name, value in {**row, ROW_NUMBER_COLUMN: 1}.items()}
    column, scope = evaluate_on_columns(expression, _RecordedVariableContext(variables), columns, 1)
    if scope.errors:
        raise EvaluationError(scope.errors[0].messages.item())
    return values.to_python(column)[0]


class _RecordedVariableContext(StandaloneContext):
    def __init__(self, variables: Mapping[str, Value]) -> None:
        super().__init__("", RunLog())
        self._variables = variables

    def read_document(self, document_read: DocumentFieldRead, batch: Batch) -> pl.Series:
        raise UnrecordedValueError("`$doc` is not recorded. Bind the field in a `let` to watch it.")

    def read_variable(self, variable_read: VariableRead, batch: Batch) -> pl.Series:
        if (name := f"${variable_read.scope}.{variable_read.name}") not in self._variables:
            raise UnrecordedValueError(f"`{name}` was not recorded, because this node does not use it.")
        return values.make_constant(self._variables[name])
