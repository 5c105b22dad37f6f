"""The command that follows rows through a pipeline."""

from functools import partial

from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.analysis.file_kinds import FileKind
from clinker_lsp.features.verification_responses import create_failed_trace
from clinker_lsp.protocol.commands import show_result_unless_plugin
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.isolated_tasks import run_isolated_task
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.requests import TraceRequest

DEFAULT_ROW_LIMIT = 10


async def handle_trace(server: ClinkerServer, invocation: CommandInvocation) -> object:
    if invocation.analysis.kind is not FileKind.PIPELINE:
        raise JsonRpcInvalidParams("`clinker.trace` needs a pipeline. For a job, `clinker.preview` shows the trace.")
    node_name, row_id = invocation.get_string_argument("node"), invocation.get_row_id()
    if row_id is not None and not node_name:
        raise JsonRpcInvalidParams("`rowId` needs the `node` whose preview has that row.")
    request = TraceRequest(
        node_name, invocation.get_string_argument("where") or "", row_id, invocation.get_row_limit(DEFAULT_ROW_LIMIT)
    )
    try:
        response = await run_isolated_task(server, invocation, f"Tracing {invocation.path.name}", request)
    except WorkerError as error:
        response = create_failed_trace(str(error))
    show_result_unless_plugin(server, f"{invocation.path.stem}.trace.txt", response["text"])
    return response


def register(server: ClinkerServer) -> None:
    server.add_command("clinker.trace", partial(handle_trace, server))
