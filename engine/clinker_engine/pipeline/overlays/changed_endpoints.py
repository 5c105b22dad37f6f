"""Warns about sources and sinks that overlays change. Upstream opens the files of the base pipeline regardless."""

from collections.abc import Iterator, Mapping, Sequence

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.span import Span
from clinker_engine.base.yaml.tree import PlainValue, to_plain_value
from clinker_engine.pipeline.endpoints.sink import SinkNode
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.endpoints.source_config import FILE_SELECTOR_KEYS
from clinker_engine.pipeline.node import NodeRecord
from clinker_engine.pipeline.overlays import differences
from clinker_engine.shapes import Record

_FILE_FILTER_KEYS = ("exclude", "files", "modified_after", "modified_before", "min_size", "max_size")


def check_changed_endpoints(
    base_nodes: Sequence[NodeRecord],
    overlaid_nodes: Sequence[NodeRecord],
    removal_span_by_node_name: Mapping[str, Span],
) -> Iterator[Diagnostic]:
    """`removal_span_by_node_name` has the operation that removed or replaced each node."""
    base_endpoints, overlaid_endpoints = _index_endpoints(base_nodes), _index_endpoints(overlaid_nodes)
    for endpoint_key, node in overlaid_endpoints.items():
        if (base_node := base_endpoints.get(endpoint_key)) is None:
            yield differences.ADDED_ENDPOINT.create_diagnostic(node.type.span)
        elif node.name in removal_span_by_node_name:
            compared_keys = FILE_SELECTOR_KEYS if node.is_sink else FILE_SELECTOR_KEYS + _FILE_FILTER_KEYS
            changed_keys = [
                key
                for key in compared_keys
                if _get_config_value(node.config, key) != _get_config_value(base_node.config, key)
            ]
            if changed_keys:
                key = next((key for key in changed_keys if key in node.config.yaml.entries), changed_keys[0])
                yield differences.REPLACED_ENDPOINT_PATH.create_diagnostic(node.config.get_value_span(key))
    for endpoint_key, base_node in base_endpoints.items():
        if base_node.is_sink and endpoint_key not in overlaid_endpoints:
            yield differences.REMOVED_SINK.create_diagnostic(removal_span_by_node_name[base_node.name])


def _index_endpoints(nodes: Sequence[NodeRecord]) -> dict[tuple[str, bool], SourceNode | SinkNode]:
    return {(node.name, node.is_sink): node for node in nodes if isinstance(node, SourceNode | SinkNode)}


def _get_config_value(config: Record, key: str) -> PlainValue:
    value = config.yaml.get(key)
    return None if value is None else to_plain_value(value)
