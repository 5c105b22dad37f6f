"""The hidden `$meta.` columns, which say what a reshape did to each row. Only a key to group or sort by reads them."""

from collections.abc import Mapping

import polars as pl

from clinker_engine.pipeline.edge import RESHAPE_AUDIT_COLUMN_NAMES
from clinker_engine.pipeline.endpoints.value_shapes import iter_strings
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import HIDDEN_PREFIX, Batch
from clinker_engine.runtime.values.masks import set_null_unless


def uses_audit_columns(plan: ExecutionPlan) -> bool:
    configs = (
        getattr(stage.checked_node.node, "config", None)
        for stage in plan.stages
        if any(edge.upstream_state.audit_column_index is not None for edge in stage.checked_node.inputs)
    )
    return any(text in RESHAPE_AUDIT_COLUMN_NAMES for config in configs for text in iter_strings(config))


def mark_original_rows(rows: Batch, mutation_mask_by_label: Mapping[str, pl.Series]) -> Batch:
    """`mutation_mask_by_label` has the rows that each rule mutated. A label is `NODE:RULE`."""
    label_expressions = [
        pl.lit(set_null_unless(pl.Series([label]), mask)) for label, mask in mutation_mask_by_label.items()
    ]
    mutated_by = pl.select(pl.concat_str(label_expressions or pl.lit(""), separator=",", ignore_nulls=True)).to_series()
    return _set_audit_columns(rows, pl.Series([False]), pl.Series([""]), mutated_by)


def mark_synthesized_rows(rows: Batch, label: str) -> Batch:
    return _set_audit_columns(rows, pl.Series([True]), pl.Series([label]), pl.Series([""]))


def _set_audit_columns(rows: Batch, *columns: pl.Series) -> Batch:
    named_columns = zip(RESHAPE_AUDIT_COLUMN_NAMES, columns, strict=True)
    return rows.with_columns(
        {HIDDEN_PREFIX + name: values.broadcast(column, rows.height) for name, column in named_columns}
    )
