"""The command that compares a pipeline with an earlier version, and keeps comparing as it is edited."""

from functools import partial

from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.analysis.file_kinds import FileKind
from clinker_lsp.features.verification_responses import DiffResponse, create_failed_diff
from clinker_lsp.protocol.commands import show_result_unless_plugin
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.preview_scheduler import PreviewScheduler
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.requests import DiffRequest

DEFAULT_DIFF_BASE = "HEAD"


async def handle_diff(server: ClinkerServer, scheduler: PreviewScheduler, invocation: CommandInvocation) -> object:
    """A null `base` stops the live comparison, and so does a base that cannot be compared."""
    project, path = server.project, invocation.path
    if invocation.analysis.kind is not FileKind.PIPELINE:
        raise JsonRpcInvalidParams("`clinker.diff` needs a pipeline.")
    base = invocation.get_string_argument("base") if "base" in invocation.arguments else DEFAULT_DIFF_BASE
    response = DiffResponse(base=None, sinks=[], text="", error=None)
    if base:
        try:
            response = await scheduler.run_task(DiffRequest(base), path, invocation.channel)
        except WorkerError as error:
            response = create_failed_diff(base, str(error))
        show_result_unless_plugin(server, f"{path.stem}.diff.txt", response["text"])
    if base and not response["error"]:
        project.diff_base_by_path[path] = base
    else:
        project.diff_base_by_path.pop(path, None)
    scheduler.invalidate_preview(path)
    return response


def register(server: ClinkerServer, scheduler: PreviewScheduler) -> None:
    server.add_command("clinker.diff", partial(handle_diff, server, scheduler))
