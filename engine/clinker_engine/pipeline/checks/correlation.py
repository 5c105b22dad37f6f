"""Warns where upstream loses the correlation key of an aggregate's rows."""

from collections.abc import Iterator

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.pipeline.checked_node import CheckedNode
from clinker_engine.pipeline.error_differences import CORRELATION_KEY_AFTER_AGGREGATE


def check_correlation_keys(checked_node: CheckedNode) -> Iterator[Diagnostic]:
    if (
        checked_node.node.type in ("combine", "aggregate")
        and checked_node.scope.error_strategy == "continue"
        and any(edge.producer_type == "aggregate" and edge.correlation_keys for edge in checked_node.inputs)
        and any(edge.correlation_keys for edge in checked_node.outputs.values())
    ):
        yield CORRELATION_KEY_AFTER_AGGREGATE.create_diagnostic(checked_node.node.type.span)
