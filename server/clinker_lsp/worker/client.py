"""The server's client for a worker process. Requests are pickled, and each response is one line of JSON."""

import asyncio
import json
import pickle
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, cast

from clinker_lsp.worker.requests import CANCELLATION_MESSAGE, WorkerRequest
from clinker_lsp.worker.snapshot import EditorSnapshot

ENGINE_MISSING_MESSAGE = "The Clinker engine is not installed. Install clinker-lsp to run and preview pipelines."
MAX_RESPONSE_BYTES = 2**30
GRACEFUL_EXIT_TIMEOUT_SECONDS = 8


class WorkerError(Exception):
    """The message is a sentence for the user."""


class WorkerCrashError(WorkerError):
    """The process exited without a response."""


class WorkerClient:
    """Manages one child process, started on demand and again after a crash, timeout or cancellation.

    The child exits when its standard input closes, so it cannot outlive the server. Calls are serialized.
    """

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._lock = asyncio.Lock()

    async def call[Result](
        self,
        request: WorkerRequest[Result],
        snapshot: EditorSnapshot,
        *,
        on_start: Callable[[], None] = lambda: None,
        on_progress: Callable[[Any], None] = lambda progress: None,
    ) -> Result:
        """Cancelling the call stops the worker. `on_start` is called once it has imported the request's handler."""
        async with self._lock:
            process = await self._ensure_started()
            assert process.stdin and process.stdout
            try:
                process.stdin.write(pickle.dumps((request, snapshot)))
                while (line := await process.stdout.readline()).endswith(b"\n"):
                    ((response_kind, value),) = json.loads(line).items()
                    match response_kind:
                        case "result":
                            return cast(Result, value)
                        case "error":
                            raise WorkerError(value)
                        case "started":
                            on_start()
                        case "progress":
                            on_progress(value)
            except asyncio.CancelledError:
                await self.stop()
                raise
            await self.stop()
            raise WorkerCrashError(f"The engine stopped unexpectedly, with exit code {process.returncode}.")

    def request_cancellation(self) -> None:
        """The running call raises `WorkerError` at its task's next cancellation point, and the child stays warm."""
        if self._process and self._process.stdin:
            self._process.stdin.write(pickle.dumps(CANCELLATION_MESSAGE))

    def kill(self) -> None:
        """Only for a request that writes no file. The running call raises `WorkerCrashError`."""
        if self._process and self._process.returncode is None:
            self._process.kill()

    async def stop(self) -> None:
        """Interrupt the child, and wait until it has removed its unfinished files."""
        process, self._process = self._process, None
        if process and process.stdin:
            process.stdin.close()
            await _wait_for_exit(process)

    async def _ensure_started(self) -> asyncio.subprocess.Process:
        if self._process is None or self._process.returncode is not None:
            if find_spec("polars") is None:
                raise WorkerError(ENGINE_MISSING_MESSAGE)
            # -P keeps the working directory, which may be the user's workspace, off the import path.
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "clinker_lsp.worker.child"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                limit=MAX_RESPONSE_BYTES,
            )
        return self._process


async def _wait_for_exit(process: asyncio.subprocess.Process) -> None:
    try:
        async with asyncio.timeout(GRACEFUL_EXIT_TIMEOUT_SECONDS):
            await process.communicate()
    except TimeoutError:  # The child is blocked and cannot exit by itself.
        process.kill()
        await process.wait()
    except asyncio.CancelledError:  # The server is exiting, and would otherwise kill the child during its cleanup.
        await _wait_for_exit(process)
        raise
