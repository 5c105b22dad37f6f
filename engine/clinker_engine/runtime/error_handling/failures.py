"""Rows that a node could not process."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import polars as pl

from clinker_engine.base.environment import PremaskedText
from clinker_engine.base.span import Span
from clinker_engine.runtime.batch import HIDDEN_PREFIX, ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.origins import OriginTable, RowLocation
from clinker_engine.runtime.values.decimals import get_bounds

TRIGGER_LINK_KEY_COLUMN = f"{HIDDEN_PREFIX}link"
"""`Int64`, from `Failure.link_to_triggers`."""
DEAD_LETTER_ID_COLUMN = f"{HIDDEN_PREFIX}dead letter id"
"""`Int64`: numbers the dead letters of a run."""
TRIGGER_ID_COLUMN = f"{HIDDEN_PREFIX}trigger id"
"""`Int64`: the `DEAD_LETTER_ID_COLUMN` of the row whose failure caused this dead letter. Null where
`TRIGGER_LINK_KEY_COLUMN` determines it.
"""


class FailureCategory(StrEnum):
    """The values of a dead letter's `_cxl_dlq_error_category`."""

    TYPE_COERCION = "type_coercion_failure"
    VALIDATION = "validation_failure"
    EXPANSION_LIMIT = "expansion_limit_exceeded"
    MULTI_VALUE_JOIN_COLLISION = "multi_value_join_collision"
    AGGREGATE_FINALIZE = "aggregate_finalize"
    LATE_RECORD = "late_record"
    COMBINE_OUTPUT_ROW = "combine_output_row"
    MUTATION_CONFLICT = "mutation_conflict"
    CORRELATED = "correlated"
    GROUP_SIZE_EXCEEDED = "group_size_exceeded"
    STRUCTURAL_VALIDATION = "structural_validation"
    DOCUMENT_REJECTED = "document_rejected"


class Failure(NamedTuple):
    """The rows of one batch that failed at one location in the pipeline. Each series has one value per row."""

    rows: Batch
    """As the node received them. A source gives the cells as raw text."""
    span: Span | None
    message: pl.Series | str
    """Complete sentences, without the row's location."""
    triggering_field: str | None = None
    """The failing `emit`, or the source's first invalid column."""
    triggering_values: pl.Series | None = None
    """The text that did not convert."""
    category: FailureCategory = FailureCategory.TYPE_COERCION
    stage_label: str | None = None
    """By default `KIND:NODE`, or `source` for a source."""
    is_trigger: bool = True
    """False for a row that is rejected only because another row failed."""

    def filter(self, mask: pl.Series) -> Failure:
        message = self.message if isinstance(self.message, str) else self.message.filter(mask)
        triggering_values = None if self.triggering_values is None else self.triggering_values.filter(mask)
        return self._replace(rows=self.rows.filter(mask), message=message, triggering_values=triggering_values)

    def link_to_triggers(self, link_keys: pl.Series) -> Failure:
        """Pair rows with their trigger: within one stage, a row's trigger is the first one that has the same key."""
        return self._replace(rows=self.rows.with_columns({TRIGGER_LINK_KEY_COLUMN: link_keys.cast(pl.Int64)}))

    def get_message(self, row_index: int) -> str:
        message = self.message if isinstance(self.message, str) else str(self.message[row_index])
        return PremaskedText(message) if self.is_premasked else message

    @property
    def is_premasked(self) -> bool:
        """Whether the loop has masked its secrets. It does not see the failures that error handling adds."""
        return self.category not in (
            FailureCategory.CORRELATED,
            FailureCategory.GROUP_SIZE_EXCEEDED,
            FailureCategory.DOCUMENT_REJECTED,
        )


def get_row_location(rows: Batch, row_index: int, origins: OriginTable) -> RowLocation:
    return RowLocation(
        origins[rows.get_column(ORIGIN_COLUMN)[row_index]], rows.get_column(ROW_NUMBER_COLUMN)[row_index]
    )


def create_error_from_first_failure(
    failures: Sequence[Failure], origins: OriginTable, error_class: type[RunError]
) -> RunError:
    """Convert the failure with the lowest source row number to an `error_class`."""
    failure = min(failures, key=lambda failure: get_bounds(failure.rows.get_column(ROW_NUMBER_COLUMN))[0])
    row_index = failure.rows.get_column(ROW_NUMBER_COLUMN).arg_min() or 0
    return error_class(
        failure.get_message(row_index), failure.span, location=get_row_location(failure.rows, row_index, origins)
    )
