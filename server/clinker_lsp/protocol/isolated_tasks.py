"""Runs a request that reads the whole input in a process of its own, with a progress bar that can cancel it."""

import asyncio

from clinker_lsp.protocol.commands import show_progress
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.preview_scheduler import PREVIEW_DISABLED_MESSAGE
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerClient, WorkerError
from clinker_lsp.worker.requests import RunRequest, WorkerRequest
from clinker_lsp.worker.snapshot import take_snapshot


class TaskCancelledError(WorkerError):
    """The user cancelled the progress bar."""


async def run_isolated_task[Result](
    server: ClinkerServer, invocation: CommandInvocation, title: str, request: WorkerRequest[Result]
) -> Result:
    """Raises `WorkerError`. The process ends with the task, which releases its memory and never delays a preview."""
    if not (server.project.settings.preview_enabled or isinstance(request, RunRequest)):
        raise WorkerError(PREVIEW_DISABLED_MESSAGE)
    worker, snapshot = WorkerClient(), take_snapshot(server.project, invocation.path, invocation.channel)
    async with show_progress(server, title, invocation.progress_token, lambda: task.cancel()) as report_progress:

        def on_progress(progress: dict[str, int]) -> None:
            report_progress(f"{progress['rows']:,} rows read", min(progress["percentage"], 100))

        task: asyncio.Task[Result] = asyncio.create_task(worker.call(request, snapshot, on_progress=on_progress))
        try:
            await asyncio.wait([task])
            if task.cancelled():
                raise TaskCancelledError(f"{title} was cancelled.")
            return task.result()
        finally:
            task.cancel()
            await asyncio.wait([task])
            await worker.stop()
