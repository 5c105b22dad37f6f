"""The command that fetches the first pages of a REST source for the preview, once the user has confirmed the host."""

from base64 import b64decode
from functools import partial

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.base.text_format import format_count
from clinker_engine.pipeline.endpoints.rest_samples import (
    RestSample,
    format_redacted_host,
    get_sample_key,
    iter_rest_sources,
)
from clinker_engine.pipeline.endpoints.transport import RestTransport
from clinker_lsp.protocol.confirmation import escape_links, request_confirmation
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.isolated_tasks import run_isolated_task
from clinker_lsp.protocol.preview_scheduler import PREVIEW_DISABLED_MESSAGE, PreviewScheduler
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.requests import SampleFetchRequest


async def handle_fetch_sample(
    server: ClinkerServer, scheduler: PreviewScheduler, invocation: CommandInvocation
) -> object:
    """The result is also shown as a message, so a client needs no code for this command."""
    project, transport = server.project, _find_transport(invocation)
    host, sample_key = format_redacted_host(transport, project.workspace.environment), get_sample_key(transport)
    if not project.settings.preview_enabled:
        return _report_result(server, 0, PREVIEW_DISABLED_MESSAGE)
    credential_notice = " The requests carry the source's credential." if transport.auth else ""
    question = f"Fetch a sample of {project.settings.preview_row_count:,} rows from `{host}`?{credential_notice}"
    if not await request_confirmation(server, question, "Fetch", "Cancel"):
        return {"rows": 0, "error": "No request was made."}
    try:
        fetch_result = await run_isolated_task(
            server, invocation, f"Fetching from {host}", SampleFetchRequest(sample_key)
        )
    except WorkerError as error:
        return _report_result(server, 0, str(error))
    if page_bodies := tuple(map(b64decode, fetch_result["encoded_pages"])):
        project.rest_samples_by_path.setdefault(invocation.path, {})[sample_key] = RestSample(
            page_bodies, fetch_result["is_complete"]
        )
        scheduler.invalidate_preview(invocation.path)
    return _report_result(server, fetch_result["row_count"], fetch_result["error_message"])


def _find_transport(invocation: CommandInvocation) -> RestTransport:
    """Without `node`, the first REST source that has no sample, or else the first one."""
    node_name, graph = invocation.get_string_argument("node"), invocation.analysis.graph
    transports = [
        transport
        for checked_node, transport in (iter_rest_sources(graph) if graph else ())
        if node_name in (None, checked_node.node.name)
    ]
    if not transports:
        raise JsonRpcInvalidParams(
            f"`{node_name}` is not a REST source." if node_name else "This file has no REST source."
        )
    samples = invocation.project.rest_samples_by_path.get(invocation.path, {})
    return min(transports, key=lambda transport: get_sample_key(transport) in samples)


def _report_result(server: ClinkerServer, row_count: int, error_message: str) -> dict[str, object]:
    message = error_message or f"Fetched {format_count(row_count, 'row')} for the preview."
    level = lsp.MessageType.Error if error_message else lsp.MessageType.Info
    server.window_show_message(lsp.ShowMessageParams(level, escape_links(message)))
    return {"rows": row_count, "error": error_message or None}


def register(server: ClinkerServer, scheduler: PreviewScheduler) -> None:
    server.add_command("clinker.fetchSample", partial(handle_fetch_sample, server, scheduler))
