"""Retraction: finds the rows that aggregates must leave out, before those aggregates run.

The retracting aggregates and all stages after them are deferred, and their inputs are buffered. When the other stages
have finished, the deferred ones run without sinks and without observers, in trials, until a trial retracts no new row.
Then they run once more, like any other stage.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import copy

from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.error_handling.rejection import RejectionPolicy
from clinker_engine.runtime.errors import EvaluationError, RunError
from clinker_engine.runtime.execution.loop import BatchLoop
from clinker_engine.runtime.execution.operator import Operator, RunContext, SourceBlock
from clinker_engine.runtime.execution.schedule import find_descendants
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.provenance import Provenance
from clinker_engine.runtime.report import NodeMetrics
from clinker_engine.runtime.retraction import RetractionState, RowIdentitySet, get_aggregate_row_ids


class RetractionTrials:
    """Supervises the trials. `report_failures` turns failures into dead letters, and `report_error` stops a stage."""

    def __init__(
        self,
        run: RunContext,
        retraction: RetractionState,
        policy: RejectionPolicy,
        report_failures: Callable[[PlanStage, Sequence[Failure]], None],
        report_error: Callable[[PlanStage, RunError], None],
    ) -> None:
        self._run = run
        self._retraction = retraction
        self._policy = policy
        self._report_failures = report_failures
        self._report_error = report_error
        self.deferred_stage_names = find_descendants(run.plan, retraction.aggregate_names)
        self._reported_rows: defaultdict[tuple[str, bool], RowIdentitySet] = defaultdict(
            lambda: RowIdentitySet(run.origins, run.memory)
        )
        """By stage and `is_trigger`: the rows whose failure a trial has reported."""
        self._aggregate_row_failures: list[tuple[PlanStage, Sequence[Failure]]] = []
        self._trial_only_failure_count_by_stage = Counter[str]()
        """By stage: the rows that failed in a trial and have not failed again after the trials."""

    def record_and_deduplicate_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> Sequence[Failure]:
        """Take failures from outside a trial. Returns those that no trial has reported."""
        if stage.name not in self.deferred_stage_names:
            self._retract_trigger_rows(failures)
            return failures
        new_failures = self._exclude_reported(stage, failures)
        self._trial_only_failure_count_by_stage[stage.name] -= _count_rows(failures) - _count_rows(new_failures)
        return new_failures

    def run_trials(self, loop: BatchLoop, create_operator: Callable[[PlanStage, RunContext], Operator]) -> None:
        """Call it when `loop` has finished all stages that are not deferred."""
        stages = [stage for stage in self._run.plan.stages if stage.name in self.deferred_stage_names]
        self._commit_retractions()
        self._retraction.is_trial = True
        while True:
            run = self._create_trial_context()
            loop.replay_deferred_nodes(run, {stage.name: create_operator(stage, run) for stage in stages}, self)
            # An aggregate row with a member that has just failed is not final, so its own failure does not count.
            has_changed = self._commit_retractions() or self._retract_failed_aggregate_rows(stages)
            self._aggregate_row_failures.clear()
            self._retraction.clear_group_members()
            for rows in self._reported_rows.values():
                rows.commit()
            if not has_changed:
                break
        self._retraction.is_trial = False

    def add_failures_to_metrics(self, metrics: Iterable[NodeMetrics]) -> None:
        """Count the aggregate rows that failed in a trial. Their members are retracted, so they are not recomputed."""
        for node_metrics in metrics:
            trial_only_failure_count = max(self._trial_only_failure_count_by_stage[node_metrics.name], 0)
            node_metrics.failed_count += trial_only_failure_count
            node_metrics.input_count += 0 if node_metrics.node_type == "aggregate" else trial_only_failure_count

    def _create_trial_context(self) -> RunContext:
        run = copy(self._run)
        run.log, run.samples, run.provenance = RunLog(), None, run.provenance and Provenance()
        run.variable_values, run.truncated_stages = dict(run.variable_values), set(run.truncated_stages)
        return run

    def _commit_retractions(self) -> bool:
        """Returns whether a new row or file is retracted."""
        previous_document_count = len(self._retraction.rejected_document_keys)
        self._retraction.rejected_document_keys = self._policy.get_rejected_document_keys()
        return (
            self._retraction.retracted_rows.commit()
            or len(self._retraction.rejected_document_keys) > previous_document_count
        )

    def _retract_failed_aggregate_rows(self, stages: Sequence[PlanStage]) -> bool:
        for stage, failures in self._aggregate_row_failures:
            self._report_trial_failures(stage, failures)
        has_changed = self._commit_retractions()
        if has_changed:
            self._retraction.retract_group_members(stages)
        return has_changed

    def _exclude_reported(self, stage: PlanStage, failures: Sequence[Failure]) -> list[Failure]:
        remaining_failures = (
            failure.filter(~self._reported_rows[stage.name, failure.is_trigger].contains(failure.rows))
            for failure in failures
        )
        return [failure for failure in remaining_failures if failure.rows.height]

    def _retract_trigger_rows(self, failures: Sequence[Failure]) -> None:
        for failure in failures:
            if failure.is_trigger:
                self._retraction.retracted_rows.add(failure.rows)

    def _report_trial_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        self._retract_trigger_rows(failures)
        for failure in failures:
            self._reported_rows[stage.name, failure.is_trigger].add(failure.rows)
        self._trial_only_failure_count_by_stage[stage.name] += _count_rows(failures)
        self._report_failures(stage, failures)

    def read_blocks(self, source: PlanStage) -> Iterable[SourceBlock]:
        return ()

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        """Observers see only the rows that are computed after the trials."""

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        if not (failures := self._exclude_reported(stage, failures)):
            return
        if any(failure.is_trigger and get_aggregate_row_ids(failure.rows).has_nulls() for failure in failures):
            self._report_trial_failures(stage, failures)
        else:
            self._aggregate_row_failures.append((stage, failures))

    def on_error(self, stage: PlanStage, error: RunError) -> None:
        """An `EvaluationError` depends on the rows, so it counts only if it recurs after the trials."""
        if not isinstance(error, EvaluationError):
            self._report_error(stage, error)


def _count_rows(failures: Sequence[Failure]) -> int:
    return sum(failure.rows.height for failure in failures)
