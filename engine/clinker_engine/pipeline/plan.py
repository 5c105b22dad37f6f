"""The input of the runtime: a checked pipeline with its compositions inlined and its variables initialized."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.analysis import CheckedPipeline
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.settings import ErrorHandlingSettings, PipelineSettings
from clinker_engine.pipeline.variable_declarations import find_declaring_transforms
from clinker_engine.pipeline.variables import VARIABLE_SCOPES, VariableSpec, VariableValue

ScopedValues = Mapping[str, Mapping[str, VariableValue]]


class PlanStage(NamedTuple):
    name: str
    """A node inside a composition is named `call.node`."""
    checked_node: CheckedNode
    inputs: tuple[Port | None, ...]
    """One for each of the node's `input_names`. None is an unbound optional port, which has no rows."""
    config_values: Mapping[str, VariableValue]
    """The values of `$config`."""
    private_variable_names: Mapping[tuple[str, str], str] = frozendict()
    """By scope and name, `call.name` for each variable that an enclosing composition declares and its caller lacks."""

    def get_variable_storage_name(self, scope: str, name: str) -> str:
        """The name under which a run stores `$scope.name`. Each call has its own private variables."""
        return self.private_variable_names.get((scope, name), name)


class ExecutionPlan(NamedTuple):
    """If the pipeline has errors, `stages` has only the nodes that they do not affect."""

    workspace: Workspace
    path: Path
    workspace_root: Path
    settings: PipelineSettings
    error_handling: ErrorHandlingSettings
    stages: list[PlanStage]
    """In dependency order."""
    stage_port_by_declared_port: Mapping[Port, Port | None]
    """Maps each port as the file names it, including those of compositions, to the port of a stage."""
    variables: ScopedValues
    """The initial values, by scope and name."""
    graph: NodeGraph
    """The nodes as listed, with each call and its body."""
    source_variables: ScopedValues = frozendict()
    """A channel's initial values for `$source` variables, by source and name."""
    channel_name: str = ""

    @property
    def output_base_directory(self) -> Path:
        """The base directory of sink and dead-letter paths."""
        return self.workspace.options.base_dir or self.path.parent


def get_source_configs(plan: ExecutionPlan) -> dict[str, SourceConfig]:
    return {stage.name: node.config for stage in plan.stages if isinstance(node := stage.checked_node.node, SourceNode)}


def build_plan(
    workspace: Workspace,
    pipeline: CheckedPipeline,
    stage_port_by_input_port: Mapping[Port, Port | None] = frozendict(),
    config_values: Mapping[str, VariableValue] = frozendict(),
) -> ExecutionPlan:
    """`stage_port_by_input_port` and `config_values` bind a composition body that runs on its own, as in a test."""
    record, scope = pipeline.record, pipeline.graph.scope
    stages: list[PlanStage] = []
    stage_port_by_declared_port = _flatten_graph(pipeline.graph, "", stage_port_by_input_port, config_values, stages)
    variables = {"vars": {str(name): _get_default_value(spec) for name, spec in record.pipeline.vars.items()}}
    # If a composition redeclares a variable of its caller, the caller's default applies.
    for stage in sorted(stages, key=lambda stage: stage.name.count(".")):
        for node in find_declaring_transforms([stage.checked_node.node]):
            for declaration in node.config.declares:
                name = stage.get_variable_storage_name(declaration.scope, str(declaration.name))
                variables.setdefault(str(declaration.scope), {}).setdefault(name, _get_default_value(declaration))
    return ExecutionPlan(
        workspace,
        scope.file,
        scope.workspace_root,
        record.pipeline,
        record.error_handling,
        stages,
        stage_port_by_declared_port,
        variables,
        pipeline.graph,
    )


def _flatten_graph(
    graph: NodeGraph,
    stage_name_prefix: str,
    stage_port_by_input_port: Mapping[Port, Port | None],
    config_values: Mapping[str, VariableValue],
    stages: list[PlanStage],
    private_variable_names: Mapping[tuple[str, str], str] = frozendict(),
) -> dict[Port, Port | None]:
    """Append the graph's stages to `stages`, and return the stage port for each of its ports."""
    stage_port_by_declared_port = dict(stage_port_by_input_port)
    for checked_node in graph.checked_node_by_name.values():
        node = checked_node.node
        if not _is_valid_node(checked_node) or not all(
            port in stage_port_by_declared_port for port in node.input_ports
        ):
            continue
        stage_name = stage_name_prefix + node.name
        inputs = tuple(stage_port_by_declared_port[port] for port in node.input_ports)
        if body := checked_node.body:
            bound_ports = {
                Port(port_name): inputs[body.input_index_by_port[port_name]]
                if port_name in body.input_index_by_port
                else None
                for port_name in body.graph.edge_by_input_port
            }
            body_variable_names = {
                (scope, name): f"{stage_name}.{name}"
                for scope in VARIABLE_SCOPES
                for name in body.graph.scope.variables.get(scope, {}).keys() - graph.scope.variables.get(scope, {})
            }
            stage_port_by_body_port = _flatten_graph(
                body.graph,
                f"{stage_name}.",
                bound_ports,
                body.setting_value_by_name,
                stages,
                {**private_variable_names, **body_variable_names},
            )
            stage_port_by_declared_port |= {
                Port(node.name, port): stage_port_by_body_port[body_port]
                for port, body_port in body.body_port_by_output.items()
                if body_port in stage_port_by_body_port
            }
        else:
            stages.append(PlanStage(stage_name, checked_node, inputs, config_values, private_variable_names))
            stage_port_by_declared_port |= {
                Port(node.name, port): Port(stage_name, port) for port in checked_node.outputs
            }
    return stage_port_by_declared_port


def _is_valid_node(checked_node: CheckedNode) -> bool:
    return not checked_node.node.has_errors and not any(diagnostic.is_error for diagnostic in checked_node.diagnostics)


def _get_default_value(spec: VariableSpec) -> VariableValue:
    try:
        return spec.parsed_default
    except ValueError, KeyError:
        return None  # The checker has reported it. A preview continues with null.
