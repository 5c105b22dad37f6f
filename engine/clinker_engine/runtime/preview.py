"""Runs the first rows of each source through a plan with the real operators, without writing files."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.endpoints.rest_samples import find_active_sample
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs
from clinker_engine.pipeline.secrets import SecretFlow
from clinker_engine.runtime.batch import Batch, concat_batches
from clinker_engine.runtime.diagnostics import collect_diagnostics, report_warning
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.errors import EvaluationError, RunError
from clinker_engine.runtime.execution.executor import PlanExecutor, RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.execution.schedule import get_node_type
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.near_miss_literals import check_near_miss_literals
from clinker_engine.runtime.operators.source import SourceOperator
from clinker_engine.runtime.origins import OriginTable
from clinker_engine.runtime.preview_cache import PreviewCache, create_preview_operator
from clinker_engine.runtime.report import NodeMetrics
from clinker_engine.runtime.runner import create_confined_outputs
from clinker_engine.runtime.secrets import mask_batch, mask_secrets_in_failed_rows
from clinker_engine.runtime.spill import MemoryBudget

MAX_STAGE_ROWS = 1_000_000
"""A stage that emits more rows is stopped, since a preview holds all rows in memory."""


@dataclass
class StagePreview:
    metrics: NodeMetrics
    batches_by_port: dict[str, list[Batch]] = field(default_factory=dict)
    """A sink's main port has what it would write."""
    failures: list[Failure] = field(default_factory=list)
    error: RunError | None = None
    """An error, other than a failed row, that would stop a run here. The stage emitted nothing after it."""
    is_sampled: bool = False
    """Whether a run would give this stage rows that the preview did not."""
    memoized_values: dict[Hashable, object] = field(default_factory=dict, compare=False)

    def memoize[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute` may use only this stage's node, rows and samples. A `PreviewCache` retains the value with them."""
        if key not in self.memoized_values:
            self.memoized_values[key] = compute()
        return cast(T, self.memoized_values[key])


@dataclass
class Preview:
    preview_by_stage: dict[str, StagePreview]
    origins: OriginTable
    """For `get_row_location`."""
    diagnostics: list[Diagnostic]
    """The warnings that a run over the same rows would report."""
    failure_rate_error: RunError | None
    """The failure rate limit that these rows exceed. A whole run can differ if a source is sampled."""

    def get_rows(self, port: Port) -> Batch | None:
        """The rows emitted on `port`, or None if there were none."""
        batches = self.preview_by_stage[port.node].batches_by_port.get(port.port)
        return concat_batches(batches) if batches else None


def preview_plan(
    plan: ExecutionPlan,
    log: RunLog,
    row_limit: int,
    configure_run: Callable[[RunContext], None] | None = None,
    observers: Sequence[RunObserver] = (),
    cache: PreviewCache | None = None,
) -> Preview:
    """`plan` may lack stages that have errors. Failures and rate limits do not stop a preview.

    `configure_run` may configure the `RunContext` before any operator is created.
    """
    run = RunContext(plan, log, MemoryBudget(0, may_spill=False), create_confined_outputs(plan))
    if configure_run:
        configure_run(run)
    if run.samples:
        run.samples.get_secret_mask_text = run.secrets.get_span_mask
    for name, config in get_source_configs(plan).items():
        if not run.may_use_network and (sample := find_active_sample(config.transport)) and not sample.is_complete:
            run.truncated_stages.add(name)
    recorder = _PreviewRecorder(plan, run.secrets)
    if cache:
        cache.start_preview(run)
    with collect_diagnostics(plan) as collector:
        executor = PlanExecutor(
            run,
            cache.create_reader if cache else SourceOperator,
            cache.create_operator if cache else create_preview_operator,
            [recorder, *observers],
            row_limit=row_limit,
            continues_on_error=True,
        )
        for metrics in executor.execute():
            recorder.preview_by_stage[metrics.name].metrics = metrics
            recorder.preview_by_stage[metrics.name].is_sampled = metrics.name in run.truncated_stages
        for name, memoized_values in cache.finish_preview().items() if cache else ():
            recorder.preview_by_stage[name].memoized_values = memoized_values
        preview = Preview(
            recorder.preview_by_stage, run.origins, [], executor.failure_handler.failure_rate_limits.error
        )
        for stage in plan.stages:
            for warning in preview.preview_by_stage[stage.name].memoize(
                check_near_miss_literals, partial(_list_literal_warnings, stage, preview)
            ):
                report_warning(warning)
    preview.diagnostics = collector.diagnostics
    return preview


def _list_literal_warnings(stage: PlanStage, preview: Preview) -> list[Diagnostic]:
    return list(check_near_miss_literals(stage, preview.get_rows))


class _PreviewRecorder(RunObserver):
    """Retains the rows and failures of each stage, with their secrets masked."""

    def __init__(self, plan: ExecutionPlan, secrets: SecretFlow) -> None:
        self._secrets = secrets
        self.preview_by_stage = {
            stage.name: StagePreview(NodeMetrics(stage.name, get_node_type(stage))) for stage in plan.stages
        }

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        batches = self.preview_by_stage[stage.name].batches_by_port.setdefault(port, [])
        batches.append(mask_batch(batch, self._secrets.get_output_masks(Port(stage.name, port))))
        if sum(batch.height for batch in batches) > MAX_STAGE_ROWS:
            raise EvaluationError(
                f"This node produces more than {MAX_STAGE_ROWS:,} rows, which is too many to preview.",
                stage.checked_node.node.name.span,
            )

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        self.preview_by_stage[stage.name].failures += (
            failure._replace(rows=mask_secrets_in_failed_rows(self._secrets, stage, failure.rows))
            for failure in failures
        )

    def on_error(self, stage: PlanStage, error: RunError) -> None:
        self.preview_by_stage[stage.name].error = error
