"""Assigns preview requests to warm workers, so that none waits long for an outdated request or for another file's."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clinker_lsp.worker.client import WorkerClient, WorkerCrashError, WorkerError
from clinker_lsp.worker.requests import WorkerRequest
from clinker_lsp.worker.snapshot import EditorSnapshot

PREVIEW_TIMEOUT_SECONDS = 20
SLOW_CALL_THRESHOLD_SECONDS = 0.5
"""After this time, a call's worker becomes dedicated to its file if another file needs a worker."""
CANCELLATION_TIMEOUT_SECONDS = 1
"""A worker that takes longer to cancel a call is killed. Starting another takes about as long."""
IDLE_TIMEOUT_SECONDS = 60
MAX_DEDICATED_WORKERS = 2


class OutdatedRequestError(WorkerError):
    def __init__(self) -> None:
        super().__init__("The file changed during the preview.")


@dataclass
class _ActiveCall:
    path: Path
    is_outdated: Callable[[], bool]
    is_started: bool = False
    """False while the worker is starting and importing the engine."""
    is_slow: bool = False
    is_cancelled: bool = False


class WorkerPool:
    """All files share one worker. A file whose call is slow takes that worker over, with its cache."""

    def __init__(self) -> None:
        self._shared_worker = WorkerClient()
        self._dedicated_worker_by_path: dict[Path, WorkerClient] = {}
        self._active_call_by_worker: dict[WorkerClient, _ActiveCall] = {}
        self._idle_timeout_task_by_worker: dict[WorkerClient, asyncio.Task[None]] = {}
        self._availability_event = asyncio.Event()

    async def call[Result](
        self, request: WorkerRequest[Result], snapshot: EditorSnapshot, is_outdated: Callable[[], bool]
    ) -> Result:
        """Raises `WorkerError`, or `OutdatedRequestError` if `is_outdated` returns true before the result arrives."""
        while (worker := self._assign_idle_worker(snapshot.path)) is None:
            await self._availability_event.wait()
        if is_outdated():
            raise OutdatedRequestError
        call = self._active_call_by_worker[worker] = _ActiveCall(snapshot.path, is_outdated)
        if idle_timeout_task := self._idle_timeout_task_by_worker.pop(worker, None):
            idle_timeout_task.cancel()
        try:
            async with asyncio.timeout(PREVIEW_TIMEOUT_SECONDS):
                with suppress(WorkerCrashError):  # An earlier call may have caused the crash, so retry once.
                    return await self._send_request(worker, call, request, snapshot)
                return await self._send_request(worker, call, request, snapshot)
        except TimeoutError:
            raise WorkerError(f"The preview took over {PREVIEW_TIMEOUT_SECONDS} seconds, and was stopped.") from None
        finally:
            del self._active_call_by_worker[worker]
            if worker is not self._shared_worker:
                self._idle_timeout_task_by_worker[worker] = asyncio.create_task(self._stop_when_idle(snapshot.path))
            self._notify_waiters()

    def cancel_outdated_calls(self) -> None:
        for worker, call in self._active_call_by_worker.items():
            if not call.is_cancelled and call.is_outdated():
                call.is_cancelled = True
                if call.is_started:
                    self._cancel_call(worker, call)

    def _assign_idle_worker(self, path: Path) -> WorkerClient | None:
        worker = self._dedicated_worker_by_path.get(path, self._shared_worker)
        if (call := self._active_call_by_worker.get(worker)) is None:
            return worker
        if call.path == path or not call.is_slow or len(self._dedicated_worker_by_path) == MAX_DEDICATED_WORKERS:
            return None
        self._dedicated_worker_by_path[call.path], self._shared_worker = worker, WorkerClient()
        return self._shared_worker

    async def _send_request[Result](
        self, worker: WorkerClient, call: _ActiveCall, request: WorkerRequest[Result], snapshot: EditorSnapshot
    ) -> Result:
        def mark_slow() -> None:
            call.is_slow = True
            self._notify_waiters()

        def on_start() -> None:
            call.is_started = True
            asyncio.get_running_loop().call_later(SLOW_CALL_THRESHOLD_SECONDS, mark_slow)
            if call.is_cancelled:
                self._cancel_call(worker, call)

        try:
            return await worker.call(request, snapshot, on_start=on_start)
        except WorkerError:
            if call.is_cancelled:
                raise OutdatedRequestError from None
            raise

    def _cancel_call(self, worker: WorkerClient, call: _ActiveCall) -> None:
        def kill_if_running() -> None:
            if self._active_call_by_worker.get(worker) is call:
                worker.kill()

        worker.request_cancellation()
        asyncio.get_running_loop().call_later(CANCELLATION_TIMEOUT_SECONDS, kill_if_running)

    async def _stop_when_idle(self, path: Path) -> None:
        await asyncio.sleep(IDLE_TIMEOUT_SECONDS)
        worker = self._dedicated_worker_by_path.pop(path)
        self._notify_waiters()
        await worker.stop()
        del self._idle_timeout_task_by_worker[worker]

    def _notify_waiters(self) -> None:
        self._availability_event.set()
        self._availability_event = asyncio.Event()
