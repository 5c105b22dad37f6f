"""`max_rate` and `type_error_threshold`: limits on the share of rows that may fail."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.pipeline.error_differences import ERROR_RATE_ROW_ORDER
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs
from clinker_engine.pipeline.settings import ErrorHandlingSettings, SourceDeadLetterSettings
from clinker_engine.pipeline.upstream_plan import get_fused_source_by_transform, sort_stages_in_upstream_order
from clinker_engine.runtime.batch import ORIGIN_COLUMN, ROW_NUMBER_COLUMN, Batch
from clinker_engine.runtime.diagnostics import is_difference_reportable, report_difference
from clinker_engine.runtime.errors import EvaluationError
from clinker_engine.runtime.execution.schedule import get_lookup_input_indexes
from clinker_engine.runtime.origins import OriginTable, RowLocation

DEFAULT_MIN_RECORDS = 100


@dataclass
class _FailureRateLimit:
    setting_name: str
    span: Span
    max_rate: float
    min_records: int = 0
    source_name: str | None = None
    failure_count: int = 0

    def select_failures(self, failures: pl.DataFrame) -> pl.DataFrame:
        failures = failures.filter(pl.col("is_bad_cell") == self.counts_bad_cells)
        return failures.filter(pl.col("source") == self.source_name) if self.source_name else failures

    @property
    def counts_bad_cells(self) -> bool:
        return self.setting_name == "type_error_threshold"

    def find_first_exceeding_index(self, read_counts: pl.Series, earlier_failure_count: int = 0) -> int | None:
        """The index of the first failure that exceeds the limit, given the number of rows read at each failure."""
        rates = (pl.int_range(1, len(read_counts) + 1, eager=True) + earlier_failure_count) / read_counts
        is_exceeded = rates > self.max_rate if self.counts_bad_cells else rates >= self.max_rate
        return next(iter((is_exceeded & (read_counts >= self.min_records)).arg_true()), None)


class FailureRateLimits:
    """Each limit is a running rate, tested at each failure against the number of rows read up to that row.

    A block's failures are checked together and in row order, so the block size does not affect the result.
    """

    def __init__(self, plan: ExecutionPlan, origins: OriginTable) -> None:
        self.error: EvaluationError | None = None
        """The first limit that was exceeded."""
        self._limits = list(_list_limits(plan.error_handling))
        self._origins = origins
        self._stage_names = [stage.name for stage in sort_stages_in_upstream_order(plan)] if self._limits else []
        self._source_by_fused_stage = get_fused_source_by_transform(plan)
        source_configs = get_source_configs(plan)
        self._joins_multiple_sources = len(source_configs) > 1 and any(map(get_lookup_input_indexes, plan.stages))
        self._sorted_sources = {name for name, config in source_configs.items() if config.sort_order}
        """Their rows are all read before any is processed, so their failures count against all of them."""
        self._read_count_by_source: Counter[str] = Counter()
        self._pending_failures: list[pl.DataFrame] = []
        self._checked_failures: list[pl.DataFrame] = []

    def record_failures(self, stage: PlanStage | None, rows: Batch, *, is_bad_cell: bool = False) -> None:
        """`stage` is None for dead letters that upstream counts only after all stages have run."""
        if any(limit.counts_bad_cells == is_bad_cell for limit in self._limits):
            stage_name = stage and self._source_by_fused_stage.get(stage.name, stage.name)
            stage_index = self._stage_names.index(stage_name) if stage_name else len(self._stage_names)
            source_names = self._origins.get_source_names(rows.get_column(ORIGIN_COLUMN))
            failures = pl.DataFrame(
                {
                    "origin": rows.get_column(ORIGIN_COLUMN),
                    "row": rows.get_column(ROW_NUMBER_COLUMN),
                    "source": source_names,
                }
            )
            self._pending_failures.append(failures.with_columns(is_bad_cell=is_bad_cell, stage_index=stage_index))

    def check_pending_failures(self, source_name: str = "", block_row_count: int = 0) -> None:
        """Check the failures since the last call, after `block_row_count` more rows of `source_name` were read."""
        if self._pending_failures and source_name not in self._sorted_sources:
            offset = (pl.col("row") - self._read_count_by_source[source_name]).clip(0, block_row_count) * (
                pl.col("source") == source_name
            )
            failures = pl.concat(self._pending_failures).with_columns(offset=offset).sort("offset", maintain_order=True)
            self._pending_failures = []
            self._checked_failures.append(
                failures.with_columns(pl.col("source").cast(pl.Categorical)).drop("origin", "offset")
            )
            for limit in self._limits:
                self.error = self.error or self._check_limit(limit, limit.select_failures(failures))
        self._read_count_by_source[source_name] += block_row_count

    def check_after_last_row(self) -> None:
        """Check the last failures, and report if upstream would decide otherwise. Call it after all rows."""
        self.check_pending_failures()
        if not self._checked_failures or not any(
            is_difference_reportable(ERROR_RATE_ROW_ORDER, limit.span) for limit in self._limits
        ):
            return
        exceeded_limit = next(filter(self._is_exceeded_upstream, self._limits), None)
        if exceeded_limit and not self.error:
            report_difference(ERROR_RATE_ROW_ORDER, exceeded_limit.span, detail="This limit stops the run upstream.")
        elif self.error and self.error.span and not exceeded_limit:
            report_difference(
                ERROR_RATE_ROW_ORDER, self.error.span, detail="This limit does not stop the run upstream."
            )
        elif not self.error and (limit := next(filter(self._is_exceeded_by_single_source, self._limits), None)):
            report_difference(ERROR_RATE_ROW_ORDER, limit.span, detail="This limit may stop the run upstream.")

    def report_early_stop_difference(self) -> None:
        """Call it when `error` stops the run. Rows that were not read could keep upstream's rate under the limit."""
        if not self.error or not (span := self.error.span):
            return
        limit = next(limit for limit in self._limits if limit.span == span)
        if self._depends_on_source_order(limit) or not self._is_exceeded_upstream(limit):
            report_difference(ERROR_RATE_ROW_ORDER, span, detail="This limit may not stop the run upstream.")

    def _depends_on_source_order(self, limit: _FailureRateLimit) -> bool:
        """Upstream may read either input of a combine first, depending on the nodes before it."""
        return self._joins_multiple_sources and limit.source_name is None

    def _is_exceeded_by_single_source(self, limit: _FailureRateLimit) -> bool:
        """Whether some source's own failures would exceed the limit if upstream read it first."""
        failures = limit.select_failures(pl.concat(self._checked_failures)).sort("row")
        return self._depends_on_source_order(limit) and any(
            limit.find_first_exceeding_index(source_failures["row"]) is not None
            for source_failures in failures.partition_by("source")
        )

    def _is_exceeded_upstream(self, limit: _FailureRateLimit) -> bool:
        """Upstream runs one stage after another in plan order, and reads each source when it is reached."""
        failures = limit.select_failures(pl.concat(self._checked_failures)).sort("stage_index", "row")
        source_row_counts = [
            self._read_count_by_source[name] * (limit.source_name in (None, name)) for name in self._stage_names
        ]
        earlier_read_count = pl.Series(accumulate(source_row_counts, initial=0)).gather(failures["stage_index"])
        stage_row_counts = pl.Series([*source_row_counts, 0]).gather(failures["stage_index"])
        is_from_sorted_source = failures["source"].cast(pl.String).is_in(list(self._sorted_sources))
        read_counts = earlier_read_count + stage_row_counts.zip_with(
            is_from_sorted_source | (stage_row_counts == 0), failures["row"]
        )
        return limit.find_first_exceeding_index(read_counts) is not None

    def _check_limit(self, limit: _FailureRateLimit, failures: pl.DataFrame) -> EvaluationError | None:
        earlier_read_count = (
            self._read_count_by_source[limit.source_name] if limit.source_name else self._read_count_by_source.total()
        )
        read_counts, earlier_failure_count = failures["offset"] + earlier_read_count, limit.failure_count
        limit.failure_count += failures.height
        if (index := limit.find_first_exceeding_index(read_counts, earlier_failure_count)) is None:
            return None
        source_text = f" of `{limit.source_name}`" if limit.source_name else ""
        count_text = f"{earlier_failure_count + index + 1:,} of the first {read_counts[index]:,} rows{source_text}"
        failure_text = "have a bad cell" if limit.counts_bad_cells else "are dead letters"
        message = f"{count_text} {failure_text}, which reaches the limit `{limit.setting_name}: {limit.max_rate}`."
        location = RowLocation(self._origins[failures["origin"][index]], failures["row"][index])
        return EvaluationError(message, limit.span, location=location)


def _list_limits(error_handling: ErrorHandlingSettings) -> Iterator[_FailureRateLimit]:
    if error_handling.type_error_threshold is not None:
        setting_name = "type_error_threshold"
        yield _FailureRateLimit(
            setting_name, error_handling.get_value_span(setting_name), error_handling.type_error_threshold
        )
    if not (dead_letter_settings := error_handling.dlq):
        return
    settings_by_source: list[tuple[str | None, SourceDeadLetterSettings]] = [
        *dead_letter_settings.per_source.items(),
        (None, dead_letter_settings),
    ]
    for source_name, settings in settings_by_source:
        if settings.max_rate is not None:
            min_records_candidates = (settings.min_records, dead_letter_settings.min_records, DEFAULT_MIN_RECORDS)
            min_records = next(count for count in min_records_candidates if count is not None)
            yield _FailureRateLimit(
                "max_rate",
                settings.get_value_span("max_rate"),
                settings.max_rate,
                min_records,
                source_name and str(source_name),
            )
