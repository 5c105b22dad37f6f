"""The worker's task for `clinker.trace`."""

from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.trace.model import TraceQuery
from clinker_engine.runtime.trace.render import format_trace, to_json
from clinker_engine.runtime.trace.tracer import trace_rows
from clinker_lsp.features.run_results import format_check_result
from clinker_lsp.features.verification_responses import TraceResponse, create_failed_trace
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.preview.session import get_session
from clinker_lsp.worker.requests import TraceRequest


def trace_pipeline(context: TaskContext, request: TraceRequest) -> TraceResponse:
    analysis, redact = context.analyze_file(), context.workspace.environment.redact
    if not analysis.is_valid or analysis.plan is None:
        return create_failed_trace(format_check_result(analysis))
    query = TraceQuery(request.condition, request.node_name, request.row_limit)
    if request.node_name and request.row_id is not None:
        query = build_previewed_row_query(context, request.node_name, request.row_id)._replace(where=request.condition)
    try:
        result = trace_rows(analysis.plan, RunLog(), query, on_progress=context.report_run_progress)
    except RunError as error:
        return create_failed_trace(redact(error.message))
    error_message = redact(f"A run would stop here. {result.error}") if result.error else None
    text = format_trace(result) or "No row matches."
    return TraceResponse(
        rows=to_json(result), text="\n\n".join(filter(None, (text, error_message))), error=error_message
    )


def build_previewed_row_query(context: TaskContext, node_name: str, row_id: int) -> TraceQuery:
    """A row that failed at `node_name` is not among its output rows, so it is selected at the input port."""
    session = get_session(context)
    port = session and session.find_input_port_of_failed_row(node_name.partition(".")[0], row_id)
    return TraceQuery(node=str(port or node_name), row_limit=1, row_ids=(row_id,))
