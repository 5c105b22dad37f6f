"""`clinker test --coverage`: the arms, filter outcomes, route branches and join outcomes that no test reached."""

from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from clinker_engine.base.span import Span
from clinker_engine.cxl import tree
from clinker_engine.cxl.program import CxlProgram, walk_reachable_expressions
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.nodes.route import RouteNode
from clinker_engine.pipeline.plan import PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.dispatch import get_true_mask
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.debug.breakpoints import SpanKey, get_span_key
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.report import RunReport

_REACHED_OUTCOME, _TRUE_OUTCOME, _NOT_TRUE_OUTCOME = "reached", "true", "not true"
_MATCHED_OUTCOME, _UNMATCHED_OUTCOME = "matched", "unmatched"


class CoveragePoint(NamedTuple):
    span: Span
    outcome: str
    """With `span`, identifies the point in every analysis of its file."""
    missed_message: str
    """A sentence that says that no test reached it."""


class CoverageCollector(RunObserver):
    """Pass one collector to all tests, and call `add_graph` with each test's target."""

    def __init__(self) -> None:
        self._point_by_key: dict[tuple[SpanKey, str], CoveragePoint] = {}
        self._reached_point_keys: set[tuple[SpanKey, str]] = set()
        self._point_span_keys: set[SpanKey] = set()

    @property
    def point_count(self) -> int:
        return len(self._point_by_key)

    @property
    def missed_points(self) -> list[CoveragePoint]:
        """Sorted by file and offset."""
        return [self._point_by_key[key] for key in sorted(self._point_by_key.keys() - self._reached_point_keys)]

    def add_graph(self, graph: NodeGraph) -> None:
        for point in _iter_graph_points(graph):
            self._point_by_key[get_span_key(point.span), point.outcome] = point
            self._point_span_keys.add(get_span_key(point.span))

    def on_start(self, run: RunContext) -> None:
        self._node_by_stage = {stage.name: stage.checked_node.node for stage in run.plan.stages}
        run.samples = _OutcomeRecorder(self._point_span_keys, self._reached_point_keys)

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        node = stage.checked_node.node
        # Rows that a test gives in place of a route's output have not passed its conditions.
        if batch.height and isinstance(node, RouteNode) and any(stage.inputs):
            self._reached_point_keys.add((get_span_key(_get_branch_spans(node)[port]), _REACHED_OUTCOME))

    def on_finish(self, report: RunReport) -> None:
        for metrics in report.metrics:
            if metrics.join_statistics and isinstance(node := self._node_by_stage[metrics.name], CombineNode):
                count_by_outcome = {
                    _MATCHED_OUTCOME: metrics.join_statistics.matched_count,
                    _UNMATCHED_OUTCOME: metrics.join_statistics.unmatched_count,
                }
                key = get_span_key(node.config.where.inner_span)
                self._reached_point_keys.update((key, outcome) for outcome, count in count_by_outcome.items() if count)


class _OutcomeRecorder(SampleCollector):
    """Adds the outcomes of the expressions at `span_keys` to `reached_point_keys`, and retains no values."""

    def __init__(self, span_keys: set[SpanKey], reached_point_keys: set[tuple[SpanKey, str]]) -> None:
        super().__init__()
        self._span_keys = span_keys
        self._reached_point_keys = reached_point_keys

    def add(self, span: Span, column: pl.Series, active_row_mask: pl.Series) -> None:
        if (key := get_span_key(span)) in self._span_keys:
            is_true = get_true_mask(column)
            mask_by_outcome = {
                _REACHED_OUTCOME: active_row_mask,
                _TRUE_OUTCOME: active_row_mask & is_true,
                _NOT_TRUE_OUTCOME: active_row_mask & ~is_true,
            }
            self._reached_point_keys.update((key, outcome) for outcome, mask in mask_by_outcome.items() if mask.any())


def _get_branch_spans(node: RouteNode) -> dict[str, Span]:
    return {str(branch): branch.span for branch in (node.config.default, *node.config.conditions)}


def _iter_graph_points(graph: NodeGraph) -> Iterator[CoveragePoint]:
    for checked_node in graph.checked_node_by_name.values():
        yield from _iter_graph_points(checked_node.body.graph) if checked_node.body else _iter_node_points(checked_node)


def _iter_node_points(checked_node: CheckedNode) -> Iterator[CoveragePoint]:
    node = checked_node.node
    if isinstance(node, RouteNode):
        for span in _get_branch_spans(node).values():
            yield CoveragePoint(span, _REACHED_OUTCOME, f"No test sends a row to the branch `{span.text}`.")
    elif isinstance(node, CombineNode):
        yield CoveragePoint(node.config.where.inner_span, _MATCHED_OUTCOME, "No test has a driver row with a match.")
        yield CoveragePoint(
            node.config.where.inner_span, _UNMATCHED_OUTCOME, "No test has a driver row without a match."
        )
    for program in checked_node.programs.values():
        yield from _iter_program_points(program)


def _iter_program_points(program: CxlProgram) -> Iterator[CoveragePoint]:
    for statement in tree.flatten_statements(program.statements):
        if isinstance(statement, tree.FilterStatement):
            yield CoveragePoint(statement.value.span, _TRUE_OUTCOME, "No test has a row that this filter keeps.")
            yield CoveragePoint(statement.value.span, _NOT_TRUE_OUTCOME, "No test has a row that this filter drops.")
    for expression in walk_reachable_expressions(program):
        if isinstance(expression, tree.Conditional):
            yield from _iter_arm_points(expression)


def _iter_arm_points(conditional: tree.Conditional) -> Iterator[CoveragePoint]:
    for arm_expression in (*(branch.value for branch in conditional.branches), conditional.otherwise):
        if arm_expression is not None:
            yield CoveragePoint(arm_expression.span, _REACHED_OUTCOME, "No test reaches this arm.")
    if conditional.otherwise is None:
        missed_message = "No test has a row for which this condition is not true, which gives null."
        yield CoveragePoint(conditional.branches[-1].test.span, _NOT_TRUE_OUTCOME, missed_message)
