"""The worker process. It handles requests sequentially, and is interrupted when its standard input closes."""

import _thread
import json
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, BinaryIO, TextIO

from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.pipeline.endpoints.rest_samples import active_samples
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.worker.context import RequestCancelledError, TaskContext, WorkspaceReplica
from clinker_lsp.worker.memory_limit import MAX_PREVIEW_MEMORY_BYTES, watch_memory
from clinker_lsp.worker.requests import (
    CANCELLATION_MESSAGE,
    DiffRequest,
    HoverSampleRequest,
    JobTraceRequest,
    PreviewSummaryRequest,
    PreviewTableRequest,
    RunRequest,
    SampleFetchRequest,
    TestCreationRequest,
    TestRunRequest,
    TraceRequest,
    WorkerRequest,
)
from clinker_lsp.worker.snapshot import EditorSnapshot
lazy from clinker_lsp.worker.jobs import trace_job
lazy from clinker_lsp.worker.preview.diff import diff_pipeline
lazy from clinker_lsp.worker.preview.rest_samples import fetch_sample
lazy from clinker_lsp.worker.preview.summary import summarize_preview
lazy from clinker_lsp.worker.preview.table import build_table
lazy from clinker_lsp.worker.preview.value_samples import get_hover_sample
lazy from clinker_lsp.worker.run import run_file
lazy from clinker_lsp.worker.testing.creation import create_test
lazy from clinker_lsp.worker.testing.running import run_tests
lazy from clinker_lsp.worker.trace import trace_pipeline

type RequestMessage = tuple[WorkerRequest[Any], EditorSnapshot, threading.Event]
"""The event is set when the server cancels the request."""

EXIT_TIMEOUT_SECONDS = 5
PROCESS_NICE_INCREMENT = 5


def main() -> None:
    # Redirect standard output, so that nothing a task prints is mistaken for a response.
    response_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # On Windows, importing numpy hangs while a thread is blocked on standard input, so requests use a duplicate.
    request_stream = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    with open(os.devnull, "rb") as null_device:
        os.dup2(null_device.fileno(), sys.stdin.fileno())
    if sys.platform != "win32":
        os.nice(PROCESS_NICE_INCREMENT)  # The server has priority.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    request_queue: SimpleQueue[RequestMessage | None] = SimpleQueue()
    replica = WorkspaceReplica()
    with suppress(KeyboardInterrupt):
        threading.Thread(target=_read_requests, args=(request_stream, request_queue), daemon=True).start()
        while message := request_queue.get():
            _handle_request(message, replica, response_stream)
        os._exit(ExitCode.INTERRUPTED)  # Inside the block, since the interrupt may arrive only now.
    os._exit(ExitCode.INTERRUPTED)


def _read_requests(stream: BinaryIO, request_queue: SimpleQueue[RequestMessage | None]) -> None:
    with stream:
        with suppress(EOFError, pickle.UnpicklingError):  # A killed server may leave a partial message.
            cancellation_event = threading.Event()
            while True:
                if (message := pickle.load(stream)) == CANCELLATION_MESSAGE:
                    cancellation_event.set()
                else:
                    request, snapshot = message
                    request_queue.put((request, snapshot, cancellation_event := threading.Event()))
        request_queue.put(None)
    # A real signal would also reach Polars, whose own interrupt of each running query can preempt the cleanup.
    _thread.interrupt_main()
    time.sleep(EXIT_TIMEOUT_SECONDS)
    os._exit(ExitCode.INTERRUPTED)


def _handle_request(message: RequestMessage, replica: WorkspaceReplica, response_stream: TextIO) -> None:
    def send_response(response_kind: str, value: object) -> None:
        with suppress(BrokenPipeError):  # The server has exited, so an interrupt follows.
            response_stream.write(json.dumps({response_kind: value}) + "\n")
            response_stream.flush()

    def exit_on_memory_limit() -> None:
        memory_limit_text = f"{MAX_PREVIEW_MEMORY_BYTES // 1024**2:,} MB"
        send_response(
            "error",
            f"The preview needed over {memory_limit_text} of memory, and was stopped. Lower `clinker.preview.rows`.",
        )
        os._exit(1)

    request, snapshot, cancellation_event = message
    try:
        task_handler = _import_task_handler(request)
        send_response("started", None)
        context = replica.create_context(snapshot, partial(send_response, "progress"), cancellation_event)
        with (
            nullcontext() if request.reads_whole_input else watch_memory(exit_on_memory_limit),
            active_samples.set(snapshot.rest_samples),
        ):
            result = task_handler(context)
        send_response("result", result)
    except RequestCancelledError:
        send_response("error", "The task was cancelled.")
    except RefactoringError as error:
        send_response("error", replica.redact(str(error)))
    except Exception as error:
        print(replica.redact(traceback.format_exc()), file=sys.stderr)
        send_response("error", replica.redact(f"The engine failed: {type(error).__name__}: {error}"))


def _import_task_handler(request: WorkerRequest[Any]) -> Callable[[TaskContext], object]:
    """Imports the handler of `request`."""
    match request:
        case RunRequest():
            return run_file
        case PreviewSummaryRequest():
            return partial(summarize_preview, diff_base=request.diff_base)
        case HoverSampleRequest():
            return partial(get_hover_sample, offset=request.offset)
        case PreviewTableRequest():
            return partial(build_table, request=request)
        case JobTraceRequest():
            return partial(trace_job, request=request)
        case DiffRequest():
            return partial(diff_pipeline, base=request.base)
        case TraceRequest():
            return partial(trace_pipeline, request=request)
        case TestRunRequest():
            return partial(run_tests, request=request)
        case TestCreationRequest():
            return partial(create_test, request=request)
        case SampleFetchRequest():
            return partial(fetch_sample, sample_key=request.sample_key)
    raise TypeError(f"There is no handler for {request!r}.")


if __name__ == "__main__":
    main()
