"""Finds what a pipeline does with the undeclared fields of a source, so that a reader can avoid a column for each."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from clinker_engine.cxl.tree import DistinctStatement, flatten_statements
from clinker_engine.pipeline.endpoints.endpoint import get_endpoint
from clinker_engine.pipeline.endpoints.projection import map_output_to_input_columns
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.sink_config import JsonSinkConfig, SinkConfig
from clinker_engine.pipeline.endpoints.source_config import SourceConfig
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import HIDDEN_PREFIX
from clinker_engine.runtime.execution.schedule import get_lookup_input_indexes, get_node_type
from clinker_engine.runtime.formats.writing.column_names import split_dotted_name
from clinker_engine.runtime.formats.writing.encoder import EncodeError
from clinker_engine.runtime.formats.writing.projection import find_exclude_entries

_FORWARDING_NODE_TYPES = ("transform", "route", "merge", "cull", "combine")
"""They treat a hidden column as they treat an undeclared one."""
_NAME_SEPARATOR_PATTERN = re.compile(r"[.\\\[]")


class _PassthroughSink(NamedTuple):
    config: SinkConfig
    declared_keys: frozenset[str]
    """The top-level keys of its declared output columns."""


class UndeclaredFieldUsage(NamedTuple):
    referenced_first_segments: frozenset[str]
    """The result of `_get_casefolded_first_segment` for each name that the pipeline uses at or after the source."""
    passthrough_sinks: Sequence[_PassthroughSink] = ()
    """The JSON sinks that write the source's undeclared fields."""

    def is_referenced_key(self, key: str) -> bool:
        """Whether a node may refer to the top-level `key` or to a field inside it, or the key needs validation."""
        return (
            not key
            or key.startswith(HIDDEN_PREFIX)
            or _get_casefolded_first_segment(key) in self.referenced_first_segments
        )

    def is_written_in_record_order(self, name: str) -> bool:
        """Whether a sink writes the undeclared field `name` at a position that depends on its record's key order."""
        return any(
            _get_top_level_key(name) not in sink.declared_keys and not find_exclude_entries(sink.config, name)
            for sink in self.passthrough_sinks
        )


def find_undeclared_usage(
    plan: ExecutionPlan, source_stage: PlanStage, config: SourceConfig, *, has_column_observer: bool
) -> UndeclaredFieldUsage | None:
    """None if each undeclared field needs a column. Each does if `has_column_observer`, unless it is dropped."""
    columns = get_endpoint(source_stage.checked_node).schema.runtime_columns
    referenced_names = [str(name) for column in columns for name in (column.name, column.physical_name)]
    if config.unmapped_mode == "drop":
        return UndeclaredFieldUsage(frozenset(map(_get_casefolded_first_segment, referenced_names)))
    if config.unmapped_mode == "reject" or has_column_observer:
        return None
    passthrough_sinks = []
    for stage in _iter_receiving_stages(plan, source_stage):
        checked_node = stage.checked_node
        if isinstance(checked_node.node, SinkNode):
            sink_config = checked_node.node.config
            referenced_names += _iter_referenced_column_names(sink_config)
            if sink_config.include_unmapped:
                if not isinstance(sink_config, JsonSinkConfig):
                    return None
                output_names = map_output_to_input_columns(sink_config, checked_node.input)
                passthrough_sinks.append(
                    _PassthroughSink(sink_config, frozenset(map(_get_top_level_key, output_names)))
                )
        elif get_node_type(stage) not in (*_FORWARDING_NODE_TYPES, "aggregate") or _compares_whole_rows(stage):
            return None
        referenced_names += (
            name for edge in (*checked_node.inputs, *checked_node.outputs.values()) for name in edge.schema.columns
        )
    return UndeclaredFieldUsage(frozenset(map(_get_casefolded_first_segment, referenced_names)), passthrough_sinks)


def _iter_receiving_stages(plan: ExecutionPlan, source_stage: PlanStage) -> Iterator[PlanStage]:
    """The stages that get undeclared fields of `source_stage`. An aggregate and a combine's lookup input drop them."""
    forwarding_stage_names = {source_stage.name}
    for stage in plan.stages:
        lookup_indexes = get_lookup_input_indexes(stage)
        ports = (port for index, port in enumerate(stage.inputs) if index not in lookup_indexes)
        if any(port and port.node in forwarding_stage_names for port in ports):
            yield stage
            if get_node_type(stage) != "aggregate":
                forwarding_stage_names.add(stage.name)


def _iter_referenced_column_names(config: SinkConfig) -> Iterable[str]:
    yield from config.exclude
    yield from (name for mapping_item in config.mapping or () for name in mapping_item)
    yield from (key.field for key in config.sort_order)
    if config.split and config.split.group_key is not None:
        yield config.split.group_key


def _compares_whole_rows(stage: PlanStage) -> bool:
    return any(
        isinstance(statement, DistinctStatement) and statement.key is None
        for program in stage.checked_node.programs.values()
        for statement in flatten_statements(program.statements)
    )


def _get_casefolded_first_segment(name: str) -> str:
    """Equal for a key and each name that can refer to it, with any escapes, nesting and letter case."""
    return _NAME_SEPARATOR_PATTERN.split(name, maxsplit=1)[0].casefold()


def _get_top_level_key(name: str) -> str:
    with suppress(EncodeError):  # The sink reports it.
        return split_dotted_name(name)[0]
    return name
