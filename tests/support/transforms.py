"""One transform, run on Python rows with no files."""

import json
from typing import NamedTuple

import polars as pl

from clinker_engine.runtime import values
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.operators.transform import TransformOperator
from clinker_engine.runtime.origins import RowOrigin
from clinker_engine.runtime.runner import create_confined_outputs
from clinker_engine.runtime.spill import MemoryBudget
from tests.support.pipelines import analyze_text, node, pipeline, source


class FailedRow(NamedTuple):
    """The result of a row that failed at `failing_cxl`."""

    failing_cxl: str


class TransformOutcome(NamedTuple):
    rows: list
    failures: list
    log_messages: list
    dropped_count: int

    def get_column(self, name="r"):
        return [row[name] for row in self.rows]

    @property
    def failing_cxl_by_row_number(self):
        """The text that each row failed at, by the row's number."""
        return {
            row_number: json.loads(f'"{failure.span.text}"')
            for failure in self.failures
            for row_number in failure.rows.get_column(ROW_NUMBER_COLUMN)
        }


def build_stage_and_run_context(cxl, column_names, config_yaml="", node_type="transform", memory_bytes=2**30, log=None):
    """Build a node over columns of type `any`, and a run context with two source files."""
    columns_yaml = ", ".join(f"{{name: {name}, type: any}}" for name in column_names)
    text = pipeline(
        source(columns_yaml=columns_yaml), node(node_type, "shape", "orders", f"cxl: {json.dumps(cxl)}, {config_yaml}")
    )
    analysis = analyze_text(text)
    assert not [diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.is_error]
    plan = analysis.plan
    run_context = RunContext(plan, log or RunLog(), MemoryBudget(memory_bytes), create_confined_outputs(plan))
    for file_name in ("a.csv", "b.csv"):
        run_context.origins.add(RowOrigin("orders", file_name))
    return plan.stages[-1], run_context


def make_batches(values_by_column, batch_size, origin_ids=None):
    """Each batch gets the dtypes of its own values, as a source's would."""
    row_count = len(next(iter(values_by_column.values())))
    for start in range(0, row_count, batch_size):
        batch_columns = {
            name: values.from_python(column[start : start + batch_size]) for name, column in values_by_column.items()
        }
        batch_origin_ids = pl.Series((origin_ids or [1] * row_count)[start : start + batch_size], dtype=pl.UInt32)
        yield Batch.from_columns(
            {
                **batch_columns,
                ORIGIN_COLUMN: batch_origin_ids,
                ROW_NUMBER_COLUMN: pl.Series(range(start + 1, start + len(batch_origin_ids) + 1)),
            }
        )


def run_transform(
    cxl,
    config_yaml="",
    *,
    batch_size=1000,
    memory_bytes=2**30,
    origin_ids=None,
    sample_collector=None,
    provenance=None,
    **values_by_column,
):
    values_by_column, log_messages = values_by_column or {"x": [None]}, []
    stage, run_context = build_stage_and_run_context(
        cxl,
        values_by_column,
        config_yaml,
        memory_bytes=memory_bytes,
        log=RunLog("trace", lambda _, text, span: log_messages.append(text)),
    )
    run_context.samples, run_context.provenance = sample_collector, provenance
    operator, rows, failures = TransformOperator(stage, run_context), [], []
    results = [
        result for batch in make_batches(values_by_column, batch_size, origin_ids) for result in operator.push(batch, 0)
    ]
    for result in [*results, *operator.finish()]:
        if isinstance(result, Batch):
            column_values = [values.to_python(result.get_column(name)) for name in result.visible_names]
            rows += [dict(zip(result.visible_names, row, strict=True)) for row in zip(*column_values, strict=True)]
        else:
            failures += result
    return TransformOutcome(rows, failures, log_messages, operator.dropped_count)


def evaluate_expression(expression, batch_size=1000, **values_by_column):
    """The expression's value on each row, or where that row failed."""
    outcome = run_transform(f"emit r = {expression}", batch_size=batch_size, **values_by_column)
    row_values = outcome.get_column()
    for row_number, failing_cxl in sorted(outcome.failing_cxl_by_row_number.items()):
        row_values.insert(row_number - 1, FailedRow(failing_cxl))
    return row_values


def assert_identical(actual, expected):
    """Assert equal values, kinds and decimal scales."""
    assert repr(actual) == repr(expected)
