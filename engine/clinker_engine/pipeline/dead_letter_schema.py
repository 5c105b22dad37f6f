"""The record columns of each dead-letter file. They depend on the pipeline's text, not on which rows fail."""

from collections.abc import Iterator, Mapping

from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.edge import MAIN_PORT, EdgeInfo
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.projection import get_multi_value_column_names
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.nodes.aggregate import AggregateNode
from clinker_engine.pipeline.nodes.combine import CombineNode
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage, get_source_configs
from clinker_engine.pipeline.upstream_plan import sort_stages_in_upstream_order

SOURCE_RECORD_COLUMN = "_cxl_dlq_source_record"
"""Holds a record that could not be read into columns."""

type SourceNames = frozenset[str | None]
"""The sources of the rows on an edge. None stands for rows that an aggregate or a combine derived."""

DERIVED_ROW_SOURCES: SourceNames = frozenset({None})


def trace_input_sources(plan: ExecutionPlan) -> dict[str, list[SourceNames]]:
    """By stage, the sources of each input. A source has one entry: itself."""
    input_sources_by_stage: dict[str, list[SourceNames]] = {}
    output_sources_by_stage: dict[str, SourceNames] = {}
    for stage in plan.stages:
        node = stage.checked_node.node
        input_sources = [output_sources_by_stage[port.node] if port else frozenset() for port in stage.inputs] or [
            frozenset({stage.name})
        ]
        input_sources_by_stage[stage.name] = input_sources
        if isinstance(node, CombineNode) and node.config.match == "collect":
            output_sources_by_stage[stage.name] = input_sources[list(node.input).index(node.driver_qualifier)]
        else:
            output_sources_by_stage[stage.name] = (
                DERIVED_ROW_SOURCES if node.type in ("aggregate", "combine") else frozenset().union(*input_sources)
            )
    return input_sources_by_stage


def get_dead_letter_columns_by_source(plan: ExecutionPlan) -> dict[str | None, list[str]]:
    """By the name of each source that has its own file, and by None for the main file."""
    dlq = plan.error_handling.dlq
    sources_with_own_dlq = [str(name) for name, settings in dlq.per_source.items() if settings.path] if dlq else []
    columns_by_dlq_source: dict[str | None, dict[str, None]] = {name: {} for name in (None, *sources_with_own_dlq)}
    if dlq and dlq.include_source_row:
        input_sources_by_stage = trace_input_sources(plan)
        config_by_source = get_source_configs(plan)
        for stage in sort_stages_in_upstream_order(plan):
            for column_names, source_names in _iter_rejected_row_schemas(
                plan, stage, input_sources_by_stage[stage.name], config_by_source
            ):
                for source_name in source_names:
                    columns_by_dlq_source[source_name if source_name in columns_by_dlq_source else None] |= (
                        dict.fromkeys(column_names)
                    )
    return {name: list(column_names) for name, column_names in columns_by_dlq_source.items()}


def _iter_rejected_row_schemas(
    plan: ExecutionPlan,
    stage: PlanStage,
    input_sources: list[SourceNames],
    config_by_source: Mapping[str, SourceConfig],
) -> Iterator[tuple[list[str], SourceNames]]:
    """The column names and the sources of each kind of row that `stage` can reject."""
    checked_node, is_continue_strategy = stage.checked_node, plan.error_handling.strategy == "continue"
    match node := checked_node.node:
        case SourceNode():
            if is_continue_strategy:
                yield [*checked_node.outputs[MAIN_PORT].schema.columns, SOURCE_RECORD_COLUMN], input_sources[0]
            return
        case AggregateNode():
            can_fail = is_continue_strategy or bool(node.config.time_window)
        case SinkNode():
            can_fail = _can_reject_rows_in_groups(checked_node.input, config_by_source) or (
                is_continue_strategy and _can_fail_on_join_delimiter(node, checked_node)
            )
        case _:
            can_fail = node.type == "reshape" or (
                is_continue_strategy and node.type in ("transform", "route", "combine")
            )
    if can_fail:
        yield from zip(map(_list_dead_letter_column_names, checked_node.inputs), input_sources, strict=True)
    if is_continue_strategy and isinstance(node, AggregateNode) and not node.config.group_by:
        yield _list_dead_letter_column_names(checked_node.outputs[MAIN_PORT]), DERIVED_ROW_SOURCES


def _can_reject_rows_in_groups(edge: EdgeInfo, config_by_source: Mapping[str, SourceConfig]) -> bool:
    """Whether a sink's rows can be rejected together with other rows."""
    ancestor_configs = (
        config_by_source[source_info.name] for source_info in edge.sources if source_info.name in config_by_source
    )
    return any(config.correlation_key for config in config_by_source.values()) or any(
        config.dlq_granularity == "document" for config in ancestor_configs
    )


def _can_fail_on_join_delimiter(node: SinkNode, checked_node: CheckedNode) -> bool:
    """Whether a value of a `multiple` column fails its row by containing the join delimiter."""
    conflict_tolerant_names = {join.field for join in node.config.join_values if join.on_conflict != "error"}
    multi_value_names = get_multi_value_column_names(node.config, get_endpoint(checked_node).schema, checked_node.input)
    return node.config.format_spec.supports_escaped_values and not multi_value_names <= conflict_tolerant_names


def _list_dead_letter_column_names(edge: EdgeInfo) -> list[str]:
    names = list(edge.schema.columns)
    names[edge.metadata_insertion_index : edge.metadata_insertion_index] = [
        f"$ck.{key}" for key in edge.correlation_keys
    ]
    return names
