"""The response to `clinker.graph` for an action job."""

from collections.abc import Callable

from clinker_engine.analysis.job_outline import build_job_outline
from clinker_engine.base.span import Span
from clinker_engine.jobs.job import CheckedJob
from clinker_lsp.protocol.invocation import CommandInvocation


def build_job_graph(
    invocation: CommandInvocation, job: CheckedJob, serialize_span: Callable[[Span], dict[str, object]]
) -> dict[str, object]:
    outline = build_job_outline(job)
    error_offsets = [
        diagnostic.span.start
        for diagnostic in invocation.analysis.diagnostics
        if diagnostic.is_error and diagnostic.span.path == invocation.path
    ]
    nodes = [
        serialize_span(step.diagnostic_span)
        | {
            "name": graph_node.name,
            "type": graph_node.kind,
            "columns": [{"name": name, "type": type_name} for name, type_name in graph_node.type_by_column.items()],
            "errors": sum(map(step.step_node.span.contains_offset, error_offsets)),
            "flow": None,
            "failed": 0,
        }
        for step, graph_node in zip(job.steps, outline.nodes, strict=True)
    ]
    edges = [{"from": edge.source, "to": edge.target, "port": None, "rows": None} for edge in outline.edges]
    return {"nodes": nodes, "edges": edges, "note": ""}
