"""The columns that a node groups or sorts by, which may be metadata such as `$source.file`."""

from collections.abc import Iterable

import polars as pl

from clinker_engine.cxl.types import Kind
from clinker_engine.pipeline.nodes.differences import CONTAINER_GROUP_BY_KEYS
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.pipeline.sorting import SortField
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import EVENT_TIME_COLUMN, HIDDEN_PREFIX, ORIGIN_COLUMN, Batch
from clinker_engine.runtime.diagnostics import report_difference
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.spill import SortKey
from clinker_engine.shapes import SpannedString


class KeyColumns:
    """Maps the names in `group_by` or `partition_by`, and in `sort_by` or `order_by`, to the columns of a batch."""

    def __init__(
        self,
        stage: PlanStage,
        origins: OriginTable,
        group_by: Iterable[SpannedString],
        sort_fields: Iterable[SortField] = (),
    ) -> None:
        self._schema = stage.checked_node.input.schema
        self._origins = origins
        self.span_by_group_key = {self._get_column_name(name): name.span for name in group_by}
        self.group_key_names = list(self.span_by_group_key)
        self.sort_keys = [
            SortKey(self._get_column_name(key.field), key.order == "desc", key.null_order != "first")
            for key in sort_fields
        ]
        all_names = {*self.group_key_names, *(key.column_name for key in self.sort_keys)}
        self._metadata_column_names = sorted(name for name in all_names if name.startswith(HIDDEN_PREFIX))

    def add_metadata_keys(self, batch: Batch) -> Batch:
        """Add the keys that are metadata as hidden columns, and report keys that upstream cannot group by."""
        batch = batch.with_columns(
            {name: self._get_metadata_column(name, batch) for name in self._metadata_column_names}
        )
        for name, span in self.span_by_group_key.items():
            keys_by_kind = values.split_by_kind(batch.get_column(name))
            if any(keys_by_kind[kind].count() for kind in (Kind.ARRAY, Kind.MAP) if kind in keys_by_kind):
                report_difference(CONTAINER_GROUP_BY_KEYS, span)
        return batch

    def _get_column_name(self, name: str) -> str:
        return str(name) if name in self._schema else HIDDEN_PREFIX + name

    def _get_metadata_column(self, name: str, batch: Batch) -> pl.Series:
        """After a merge, the rows of one input may lack metadata that another has. It is null in those rows."""
        key_name = name.removeprefix(HIDDEN_PREFIX)
        if key_name == "$source.file":
            return self._origins.get_display_paths(batch.get_column(ORIGIN_COLUMN))
        if key_name == "$source.name":
            return self._origins.get_source_names(batch.get_column(ORIGIN_COLUMN))
        column_name = EVENT_TIME_COLUMN if key_name == "$source.event_time" else name
        return batch.get_column(column_name) if batch.has_column(column_name) else values.make_nulls(batch.height)
