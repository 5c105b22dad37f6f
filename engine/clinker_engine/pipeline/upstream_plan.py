"""The parts of upstream's execution plan that affect results: its stage order, and the transforms that it fuses."""

from collections import Counter
from collections.abc import Iterator

from clinker_engine.base.graph_traversal import find_reachable
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.nodes.transform import TransformNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs


def sort_stages_in_upstream_order(plan: ExecutionPlan) -> list[PlanStage]:
    """The stages in upstream's plan order, with a composition's body at the position of its call."""
    stage_by_name = {stage.name: stage for stage in plan.stages}
    return [stage_by_name[name] for name in _iter_stage_names(plan.graph, "") if name in stage_by_name]


def _iter_stage_names(graph: NodeGraph, prefix: str) -> Iterator[str]:
    """Reverse postorder of a depth-first search that visits the nodes, and each node's readers, as listed."""
    consumer_names_by_node: dict[str, list[str]] = {}
    for node in graph.nodes:
        for port in node.input_ports:
            consumer_names_by_node.setdefault(port.node, []).append(node.name)
    for node in graph.nodes:
        if isinstance(node, SourceNode) and has_upstream_correlation_sort(node.config):
            consumer_names_by_node.get(node.name, []).reverse()
    start_names = [*graph.edge_by_input_port, *(node.name for node in graph.nodes)]
    postorder_names = find_reachable(start_names, lambda name: consumer_names_by_node.get(name, ()))
    for name in reversed(postorder_names):
        if checked_node := graph.checked_node_by_name.get(name):
            yield from (
                _iter_stage_names(checked_node.body.graph, f"{prefix}{name}.") if checked_node.body else [prefix + name]
            )


def has_upstream_correlation_sort(config: SourceConfig) -> bool:
    """Whether upstream inserts a sort by the correlation key after the source, which reverses its readers."""
    correlation_keys = config.correlation_key
    return bool(correlation_keys) and [
        sort_key.field for sort_key in config.sort_order[: len(correlation_keys)]
    ] != list(correlation_keys)


def get_fused_source_by_transform(plan: ExecutionPlan) -> dict[str, str]:
    """For each transform that upstream runs row by row while it reads a source, the name of that source."""
    consumer_counts = Counter(port.node for stage in plan.stages for port in stage.inputs if port)
    config_by_source = get_source_configs(plan)
    return {
        stage.name: port.node
        for stage in plan.stages
        if isinstance(node := stage.checked_node.node, TransformNode)
        and not node.config.analytic_window
        and (port := stage.inputs[0])
        and port.node in config_by_source
        and consumer_counts[port.node] == 1
    }
