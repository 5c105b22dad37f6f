"""The route node."""

from collections.abc import Iterator
from typing import cast

import polars as pl

from clinker_engine.pipeline.nodes.route import RouteNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.evaluator import Evaluator
from clinker_engine.runtime.execution.operator import Operator, OperatorResult, RoutedBatch, RunContext, get_expression


class RouteOperator(Operator):
    def __init__(self, stage: PlanStage, run: RunContext) -> None:
        config = cast(RouteNode, stage.checked_node.node).config
        self._evaluator = Evaluator(stage, run)
        self._condition_by_branch = {
            str(branch): get_expression(stage, code) for branch, code in config.conditions.items()
        }
        self._is_exclusive = config.mode == "exclusive"
        self._default_branch = str(config.default)

    def push(self, batch: Batch, input_index: int) -> Iterator[OperatorResult]:
        is_valid = is_unmatched = pl.repeat(True, batch.height, eager=True)
        masks_by_branch, failures = {}, []
        for branch, condition in self._condition_by_branch.items():
            active_mask = is_unmatched if self._is_exclusive else is_valid
            result = self._evaluator.evaluate_expression(condition, batch, active_row_mask=active_mask)
            failures += [
                row_errors.to_failure(batch)._replace(stage_label="route_eval") for row_errors in result.errors
            ]
            masks_by_branch[branch] = result.is_true
            is_valid &= result.is_valid | ~active_mask
            is_unmatched &= is_valid & ~masks_by_branch[branch]
        yield failures
        masks_by_branch[self._default_branch] = masks_by_branch.get(self._default_branch, is_unmatched) | is_unmatched
        for branch, mask in masks_by_branch.items():
            yield RoutedBatch(branch, batch.filter(mask & is_valid))
