"""One pass of sample rows through a pipeline, cached until its text or its data changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import MAIN_PORT, Port
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.cxl.value_samples import SampleCollector
from clinker_engine.runtime.data_diagnostics import exclude_invalid_stages
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext, SourceBlock
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.preview import Preview, StagePreview, preview_plan
from clinker_engine.runtime.preview_cache import PreviewCache
from clinker_engine.runtime.provenance import ROW_ID_COLUMN, Provenance
from clinker_lsp.features.preview.results import RowCounts
from clinker_lsp.worker.context import TaskContext


class PreviewSession(NamedTuple):
    """Nodes and ports are addressed by their names in the pipeline file, which differ from stage names in a call."""

    context: TaskContext
    analysis: Analysis
    graph: NodeGraph
    plan: ExecutionPlan
    preview: Preview
    sample_collector: SampleCollector
    stage_prefix: str = ""
    """Inside a composition, the calls that lead to `graph`, each followed by a dot."""
    stage_port_by_input_port: Mapping[Port, Port | None] = frozendict()
    """Inside a composition, the stage port that is bound to each of its input ports."""

    def create_callee_session(self, call_name: str) -> PreviewSession | None:
        """The same preview, addressed by the names in the composition that the node `call_name` calls."""
        call_node = self.graph.checked_node_by_name.get(call_name)
        if call_node is None or call_node.body is None:
            return None
        stage_port_by_input_port = {
            Port(port_name): self.resolve_stage_port(call_node.node.input_ports[input_index])
            for port_name, input_index in call_node.body.input_index_by_port.items()
        }
        stage_prefix = f"{self.stage_prefix}{call_name}."
        return self._replace(
            graph=call_node.body.graph, stage_prefix=stage_prefix, stage_port_by_input_port=stage_port_by_input_port
        )

    @property
    def input_files_and_directories(self) -> set[Path]:
        """The data files and their directories, in which a new file could match a pattern."""
        return {
            path for origin in self.preview.origins.entries if origin.path for path in (origin.path, origin.path.parent)
        }

    def get_stage_previews(self, checked_node: CheckedNode) -> list[StagePreview]:
        """For the node's stage, or the stages of the composition that it calls. Empty after an invalid node."""
        name, preview_by_stage = self.stage_prefix + checked_node.node.name, self.preview.preview_by_stage
        if checked_node.body:
            return [
                stage_preview
                for stage_name, stage_preview in preview_by_stage.items()
                if stage_name.startswith(f"{name}.")
            ]
        return [preview_by_stage[name]] if name in preview_by_stage else []

    def get_rows(self, port: Port) -> Batch | None:
        stage_port = self.resolve_stage_port(port)
        return stage_port and self.preview.get_rows(stage_port)

    def get_row_counts(self, checked_node: CheckedNode) -> RowCounts | None:
        ports = [Port(checked_node.node.name, port) for port in checked_node.outputs or (MAIN_PORT,)]
        if not (stage_previews := self.get_stage_previews(checked_node)) or not all(
            map(self.resolve_stage_port, ports)
        ):
            return None
        # A composition's one output is also its main port.
        counted_ports = [port for port in ports if port.port] if checked_node.body else ports
        bound_input_ports = (
            (
                checked_node.node.input_ports[input_index]
                for input_index in checked_node.body.input_index_by_port.values()
            )
            if checked_node.body
            else ()
        )
        row_counts = RowCounts(
            input_count=sum(map(self._count_rows, bound_input_ports))
            if checked_node.body
            else stage_previews[0].metrics.input_count,
            output_counts={port.port: self._count_rows(port) for port in counted_ports},
            failed_count=sum(stage_preview.metrics.failed_count for stage_preview in stage_previews),
            is_sampled=any(stage_preview.is_sampled for stage_preview in stage_previews),
        )
        if not checked_node.body and (statistics := stage_previews[0].metrics.join_statistics):
            row_counts["join_summary"] = statistics.describe()
        return row_counts

    def find_input_port_of_failed_row(self, node_name: str, row_id: int) -> Port | None:
        """If the row `row_id` failed at `node_name`, the stage port from which it came."""
        checked_node = self.graph.checked_node_by_name.get(node_name)
        inputs_by_stage = {stage.name: stage.inputs for stage in self.plan.stages}
        for stage_preview in self.get_stage_previews(checked_node) if checked_node else ():
            if any(_has_row(failure.rows, row_id) for failure in stage_preview.failures):
                ports = filter(None, inputs_by_stage[stage_preview.metrics.name])
                return next((port for port in ports if _has_row(self.preview.get_rows(port), row_id)), None)
        return None

    def _count_rows(self, port: Port) -> int:
        stage_port = self.resolve_stage_port(port)
        return (
            self.preview.preview_by_stage[stage_port.node].metrics.output_counts[stage_port.port] if stage_port else 0
        )

    def resolve_stage_port(self, port: Port) -> Port | None:
        stage_port: Port | None
        if not self.stage_prefix:
            stage_port = self.plan.stage_port_by_declared_port.get(port, port)
        elif (callee_session := self.create_callee_session(port.node)) and (
            body := self.graph.checked_node_by_name[port.node].body
        ):
            return (
                callee_session.resolve_stage_port(body.body_port_by_output[port.port])
                if port.port in body.body_port_by_output
                else None
            )
        else:
            stage_port = self.stage_port_by_input_port.get(port, Port(self.stage_prefix + port.node, port.port))
        return stage_port if stage_port and stage_port.node in self.preview.preview_by_stage else None


class _CancellationObserver(RunObserver):
    def __init__(self, context: TaskContext) -> None:
        self._context = context

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        self._context.raise_if_cancelled()

    def on_block(self, source: PlanStage, block: SourceBlock) -> None:
        self._context.raise_if_cancelled()


def _has_row(rows: Batch | None, row_id: int) -> bool:
    return rows is not None and rows.has_column(ROW_ID_COLUMN) and row_id in rows.get_column(ROW_ID_COLUMN)


def get_session(context: TaskContext) -> PreviewSession | None:
    """Return None if the file is not a pipeline."""
    row_limit = context.preview_row_count
    return context.workspace.memoize(
        context.path, (get_session, context.channel, row_limit), lambda: _create_session(context, row_limit)
    )


def _create_session(context: TaskContext, row_limit: int) -> PreviewSession | None:
    analysis, sample_collector = context.analyze_file(), SampleCollector()
    if analysis.plan is None or analysis.graph is None:
        return None

    def enable_value_samples(run: RunContext) -> None:
        run.samples, run.provenance = sample_collector, Provenance()

    plan = exclude_invalid_stages(analysis, analysis.graph, analysis.plan)
    cache = context.workspace.get_or_create(context.path, (PreviewCache, context.channel, row_limit), PreviewCache)
    preview = preview_plan(plan, RunLog(), row_limit, enable_value_samples, [_CancellationObserver(context)], cache)
    session = PreviewSession(context, analysis, analysis.graph, plan, preview, sample_collector)
    for path in session.input_files_and_directories:
        context.workspace.get_version(path)
    return session
