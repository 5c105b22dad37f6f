"""Finds the stages whose rows change if a row of the same correlation group or document fails in another stage."""

from collections.abc import Collection

from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.nodes.aggregate import AggregateNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs


def has_failure_groups(config: SourceConfig) -> bool:
    return bool(config.correlation_key) or config.dlq_granularity == "document"


def find_retracting_aggregates(plan: ExecutionPlan) -> list[str]:
    """The aggregates that mix correlation groups or rejectable files. Under `fail_fast` a failure ends the run."""
    if plan.error_handling.strategy != "continue":
        return []
    source_configs = get_source_configs(plan)
    document_dlq_source_names = {
        name for name, config in source_configs.items() if config.dlq_granularity == "document"
    }

    def is_retracting(stage: PlanStage) -> bool:
        if not isinstance(node := stage.checked_node.node, AggregateNode) or not stage.inputs:
            return False
        edge = stage.checked_node.input
        mixes_documents = edge.spans_files_or_sources and any(
            source.name in document_dlq_source_names for source in edge.sources
        )
        return mixes_documents or not node.groups_by_all_correlation_keys(edge)

    return [stage.name for stage in plan.stages if is_retracting(stage)]


def depends_on_all_stages(plan: ExecutionPlan, stage_names: Collection[str]) -> bool:
    """Whether `stage_names` includes a retracting aggregate, or a sink whose rows are rejected in groups."""
    if plan.error_handling.strategy != "continue":
        return False
    grouped_source_names = {name for name, config in get_source_configs(plan).items() if has_failure_groups(config)}
    return any(name in stage_names for name in find_retracting_aggregates(plan)) or any(
        source.name in grouped_source_names
        for stage in plan.stages
        if stage.name in stage_names and stage.checked_node.node.is_sink
        for source in stage.checked_node.input.sources
    )
