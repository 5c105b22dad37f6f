"""The portability note on `type: output`."""

from collections.abc import Iterator

from clinker_engine.base.compatibility import INFORMATIONAL_NOT_PORTABLE_RULE
from clinker_engine.base.diagnostics import Diagnostic, Fix
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.differences import OUTPUT_NODE_TYPE_ALIAS
from clinker_engine.pipeline.graph import NodeGraph
from clinker_engine.pipeline.node_filters import has_composition_body


def has_legacy_sink_type(checked_node: CheckedNode) -> bool:
    return checked_node.node.type == "output"


def check_legacy_sink_type(graph: NodeGraph) -> Iterator[Diagnostic]:
    """Reports `type: output` once per file, with a fix that converts all of the file's sinks."""
    type_values = [checked_node.node.type for checked_node in graph.filter_nodes(has_legacy_sink_type)]
    type_value_by_scalar = {
        type_value.scalar: type_value
        for type_value in sorted(type_values, key=lambda type_value: type_value.span.start)
    }
    for path in dict.fromkeys(type_value.span.path for type_value in type_value_by_scalar.values()):
        file_type_values = [type_value for type_value in type_value_by_scalar.values() if type_value.span.path == path]
        fix = Fix(
            "Change every `type: output` to `type: sink`",
            tuple(type_value.create_replacement("sink") for type_value in file_type_values),
        )
        yield OUTPUT_NODE_TYPE_ALIAS.create_diagnostic(file_type_values[0].span, fix)._replace(
            rule=INFORMATIONAL_NOT_PORTABLE_RULE
        )
    for checked_node in graph.filter_nodes(has_composition_body):
        if checked_node.body:
            yield from check_legacy_sink_type(checked_node.body.graph)
