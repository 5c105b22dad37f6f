"""Applies a sink's `mapping`, `exclude`, `include_unmapped` and decimal scales to batches."""

from collections.abc import Iterable, Iterator
from functools import cache

import polars as pl

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.edge import EdgeInfo
from clinker_engine.pipeline.endpoints import sink_rules
from clinker_engine.pipeline.endpoints.columns import ScalarColumn, SchemaColumn
from clinker_engine.pipeline.endpoints.projection import is_nested_name, map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink_config import SinkConfig
from clinker_engine.pipeline.endpoints.sink_differences import EXCLUDE_OF_NESTED_COLUMNS
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import CORRELATION_COLUMN_PREFIX, HIDDEN_PREFIX, Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.formats.writing.column_names import unescape_name
from clinker_engine.runtime.values import decimals
from clinker_engine.shapes import SpannedString


class SinkProjection:
    def __init__(self, config: SinkConfig, edge: EdgeInfo, columns: Iterable[SchemaColumn]) -> None:
        self._config = config
        self.input_name_by_output_name = map_output_to_input_columns(config, edge)
        self._mapped_or_excluded_names = {
            *config.exclude,
            *self.input_name_by_output_name,
            *self.input_name_by_output_name.values(),
        }
        self._scaled_column_by_name = {str(column.name): column for column in columns if column.scale is not None}
        self._always_null_input_names = {
            input_name for _, input_name in config.mapping or () if input_name not in edge.schema
        }
        self._overwritten_undeclared_names: set[str] = set()
        self._unused_excludes = {
            entry: None
            for entry in config.exclude
            if edge.keeps_undeclared
            and not entry.startswith("$")
            and not any(name == entry or is_nested_name(name, entry) for name in edge.schema.columns)
        }
        self._is_excluded = cache(self._match_exclude)
        self._has_seen_rows = False

    def apply(self, batch: Batch) -> Batch:
        """Return the output columns of `batch`, together with its hidden columns."""
        input_columns = batch.get_columns() | {
            name.removeprefix(HIDDEN_PREFIX): batch.get_column(name)
            for name in batch.get_hidden_names(CORRELATION_COLUMN_PREFIX)
        }
        # A `mapping` item may name an undeclared key that contains a dot without escaping it.
        name_by_unescaped_name = {
            unescaped_name: name
            for name in batch.undeclared_names
            if "\\" in name
            and (unescaped_name := unescape_name(name)) not in input_columns
            and unescaped_name in self.input_name_by_output_name.values()
        }
        input_columns |= {
            unescaped_name: input_columns[name] for unescaped_name, name in name_by_unescaped_name.items()
        }
        columns = {
            name: input_columns[input_name] if input_name in input_columns else values.make_nulls(batch.height)
            for name, input_name in self.input_name_by_output_name.items()
        }
        retained_names = [
            name
            for name in batch.undeclared_names
            if not self._is_excluded(name) and name not in name_by_unescaped_name.values()
        ]
        passthrough_names = retained_names if self._config.include_unmapped else []
        undeclared_columns = {
            name: input_columns[name] for name in passthrough_names if name not in self._mapped_or_excluded_names
        }
        self._has_seen_rows = True
        self._always_null_input_names -= {
            name
            for name in self._always_null_input_names
            if name in input_columns and input_columns[name].is_not_null().any()
        }
        self._overwritten_undeclared_names.update(
            name for name in passthrough_names if name in self.input_name_by_output_name
        )
        columns |= undeclared_columns
        columns |= {
            name: round_to_scale(columns[name], schema_column)
            for name, schema_column in self._scaled_column_by_name.items()
            if name in columns
        }
        return Batch.from_columns(columns | batch.get_columns(batch.get_hidden_names()), undeclared_columns)

    def _match_exclude(self, name: str) -> bool:
        """Whether `exclude` removes the undeclared column `name`. Records the entries that match it."""
        unescaped_name = unescape_name(name)
        exclude_entries = find_exclude_entries(self._config, name)
        for entry in exclude_entries:
            self._unused_excludes.pop(entry, None)
        is_passed_through = self._config.include_unmapped and name not in self._mapped_or_excluded_names
        if exclude_entries and is_passed_through and unescaped_name not in exclude_entries:
            report_difference(
                EXCLUDE_OF_NESTED_COLUMNS, exclude_entries[0].span, detail=f"This also removes `{unescaped_name}`."
            )
        return bool(exclude_entries)

    def iter_warnings(self) -> Iterator[Diagnostic]:
        """Yield the `mapping` and `exclude` warnings that depend on the data. Call this after the last batch."""
        for entry in self._unused_excludes if self._has_seen_rows else ():
            yield sink_rules.UNUSED_EXCLUDE.create_diagnostic(entry.span, f"No row had a column `{entry}` to remove.")
        for output_name, input_name in self._config.mapping or ():
            if self._has_seen_rows and input_name in self._always_null_input_names:
                message = f"No row had a value in `{input_name}`, so the column `{output_name}` is empty."
                yield sink_rules.EMPTY_MAPPED_COLUMN.create_diagnostic(input_name.span, message)
            if output_name in self._overwritten_undeclared_names and output_name not in (
                *self.input_name_by_output_name.values(),
                *self._config.exclude,
            ):
                message = f"The data has an undeclared column `{output_name}`, which this `mapping` item replaces."
                yield sink_rules.MAPPING_REPLACES_UNDECLARED_COLUMN.create_diagnostic(output_name.span, message)


def find_exclude_entries(config: SinkConfig, name: str) -> list[SpannedString]:
    """The entries of `exclude` that remove the undeclared column `name`."""
    folded_name = unescape_name(name).casefold()
    return [
        entry
        for entry in config.exclude
        if entry == name or folded_name == entry.casefold() or is_nested_name(folded_name, entry.casefold())
    ]


def round_to_scale(column_values: pl.Series, column: ScalarColumn) -> pl.Series:
    """Round the decimals in `column_values` half to even, if `column` is a decimal with a `scale`."""
    decimal_values = values.split_by_kind(column_values).get(Kind.DECIMAL)
    if decimal_values is None or column.scale is None or column.type.kind is not Kind.DECIMAL:
        return column_values
    return values.coalesce(decimals.round_half_even(decimal_values, column.scale), column_values)
