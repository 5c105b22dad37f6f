"""What a test can name in a pipeline or a composition, and the plan that it runs."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.symbols import Symbol, SymbolKind
from clinker_engine.base.workspace import Workspace
from clinker_engine.cxl.schema import Schema
from clinker_engine.pipeline.analysis import CheckedPipeline
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.compositions.file import CompositionFile
from clinker_engine.pipeline.compositions.signature import CompositionSignature
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo, Port
from clinker_engine.pipeline.endpoints.projection import map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.file import PipelineFile
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, build_plan
from clinker_engine.pipeline.settings import ErrorHandlingSettings, PipelineSettings
from clinker_engine.pipeline.variables import VariableValue
from clinker_engine.shapes import SpannedString

_CROSS_ROW_VARIABLE_SCOPES = ("pipeline", "source")


class TargetPort(NamedTuple):
    port: Port
    """The output port of a plan stage."""
    checked_node: CheckedNode
    edge: EdgeInfo
    """For a sink, its schema has the output columns."""


class GraphTarget:
    """A composition's input ports are stages of their own, of the type `port`."""

    def __init__(self, workspace: Workspace, analysis: Analysis, graph: NodeGraph) -> None:
        self._workspace = workspace
        self._analysis = analysis
        self.graph = graph
        self.signature = analysis.value.signature if isinstance(analysis.value, CompositionFile) else None
        self.node_by_stage_name: dict[str, CheckedNode] = {}
        """It includes invalid nodes, which no plan has."""
        self.port_by_name: dict[str, TargetPort] = {}
        """By each name that a test may use."""
        for name, edge in graph.edge_by_input_port.items():
            self._add_node(name, self._create_input_port_node(name, edge))
        self._add_graph(graph, "")
        for name, output in self.signature.outputs.items() if self.signature else ():
            if target_port := self.port_by_name.get(output.ref):
                self.port_by_name[str(name)] = target_port

    def _create_input_port_node(self, name: str, edge: EdgeInfo) -> CheckedNode:
        assert self.signature is not None
        port_name = next(key for key in self.signature.inputs if key == name)  # The debugger stops at its span.
        record = NodeRecord().replace(type=SpannedString("port"), name=port_name)
        checked_node = CheckedNode(self._workspace, self.graph.scope, record, ())
        checked_node.outputs[MAIN_PORT] = edge
        return checked_node

    def _add_graph(self, graph: NodeGraph, stage_prefix: str) -> None:
        for name, checked_node in graph.checked_node_by_name.items():
            if not (body := checked_node.body):
                self._add_node(stage_prefix + name, checked_node)
                continue
            self._add_graph(body.graph, f"{stage_prefix}{name}.")
            for port_name, body_port in body.body_port_by_output.items():
                if target_port := self.port_by_name.get(f"{stage_prefix}{name}.{body_port}"):
                    self.port_by_name[str(Port(stage_prefix + name, port_name))] = target_port

    def _add_node(self, stage_name: str, checked_node: CheckedNode) -> None:
        self.node_by_stage_name[stage_name] = checked_node
        edge_by_port = checked_node.outputs
        if isinstance(node := checked_node.node, SinkNode) and checked_node.inputs:
            edge_by_port = {MAIN_PORT: _build_sink_output_edge(checked_node, node)}
        for port_name, edge in edge_by_port.items():
            self.port_by_name[str(Port(stage_name, port_name))] = TargetPort(
                Port(stage_name, port_name), checked_node, edge
            )

    @cached_property
    def plan(self) -> ExecutionPlan:
        """The whole plan. For a composition, its `$config` is empty."""
        return self._build_composition_plan(self.signature, {}) if self.signature else self._get_pipeline_plan()

    def _get_pipeline_plan(self) -> ExecutionPlan:
        assert self._analysis.plan is not None
        return self._analysis.plan

    def build_plan(self, settings: Mapping[str, VariableValue], *, expects_error: bool) -> ExecutionPlan:
        """A composition has no `error_handling`, so a failed row stops it only if the test expects an error."""
        if not self.signature:
            return self.plan
        plan = self._build_composition_plan(self.signature, settings)
        strategy = SpannedString("fail_fast" if expects_error else "continue")
        return plan._replace(error_handling=ErrorHandlingSettings().replace(strategy=strategy))

    def _build_composition_plan(
        self, signature: CompositionSignature, settings: Mapping[str, VariableValue]
    ) -> ExecutionPlan:
        record = PipelineFile().replace(pipeline=PipelineSettings().replace(name=signature.name))
        port_bindings = {Port(name): Port(name) for name in self.graph.edge_by_input_port}
        plan = build_plan(self._workspace, CheckedPipeline(record, self.graph, []), port_bindings, settings)
        port_stages = (PlanStage(port.node, self.node_by_stage_name[port.node], (), {}) for port in port_bindings)
        return plan._replace(stages=[*port_stages, *plan.stages])


def _build_sink_output_edge(checked_node: CheckedNode, sink: SinkNode) -> EdgeInfo:
    """A renamed column gets a symbol of the sink, so that renaming its input column does not rename it."""
    edge, columns = checked_node.input, []
    for name, input_name in map_output_to_input_columns(sink.config, edge).items():
        if column := edge.schema.get(input_name):
            symbol: Symbol = column.symbol if name == input_name else checked_node.make_symbol(SymbolKind.COLUMN, name)
            columns.append(column._replace(name=name, symbol=symbol))
    return edge._replace(schema=Schema(columns, is_incomplete=edge.schema.is_incomplete))


def select_required_stages(
    plan: ExecutionPlan,
    required_stage_names: Iterable[str],
    given_stage_names: Collection[str],
    given_variables: Collection[tuple[str, str]],
) -> list[PlanStage]:
    """`required_stage_names` with their ancestors, and the writers of the cross-row variables that they read.

    A stage in `given_stage_names` needs nothing, and loses its inputs. `given_variables` need no writer.
    """
    stage_by_name = {stage.name: stage for stage in plan.stages}
    writers_by_variable: dict[tuple[str, str], list[str]] = {}
    for stage in plan.stages:
        for write in (*program.variable_writes for program in stage.checked_node.programs.values()):
            if write.scope in _CROSS_ROW_VARIABLE_SCOPES and (write.scope, write.name) not in given_variables:
                writers_by_variable.setdefault((write.scope, write.name), []).append(stage.name)
    selected_stages: dict[str, PlanStage] = {}
    pending_names = list(required_stage_names)
    while pending_names:
        if (name := pending_names.pop()) in selected_stages:
            continue
        stage = stage_by_name[name]
        if name in given_stage_names:
            selected_stages[name] = stage._replace(inputs=(None,) * len(stage.inputs))
            continue
        selected_stages[name] = stage
        variable_reads = (*program.variable_reads for program in stage.checked_node.programs.values())
        pending_names += [*writers_by_variable.get((read.scope, read.name), ()) for read in variable_reads]
        pending_names += (port.node for port in stage.inputs if port)
    return [selected_stages[name] for name in stage_by_name if name in selected_stages]


def find_runnable_stage_names(plan: ExecutionPlan, given_ports: Collection[Port]) -> list[str]:
    """The names of the stages all of whose inputs come from `given_ports`."""
    runnable_names: dict[str, None] = {}
    given_stage_names = {port.node for port in given_ports}
    for stage in plan.stages:
        inputs = [port for port in stage.inputs if port]
        if (
            stage.name not in given_stage_names
            and inputs
            and all(port in given_ports or port.node in runnable_names for port in inputs)
        ):
            runnable_names[stage.name] = None
    return [*given_stage_names, *runnable_names]
