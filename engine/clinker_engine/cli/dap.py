"""`clinker-dap`, a debug adapter on standard input and output."""

import os
import sys
from queue import SimpleQueue
from threading import Event, Thread
from typing import BinaryIO

import click

from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.cli.dap_transport import DapMessage, DapWriter, read_messages
lazy from clinker_engine.cli.dap_adapter import DebugAdapter

_INTERRUPTING_COMMANDS = ("pause", "disconnect", "terminate")


@click.command("clinker-dap", context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="clinker-lsp")
def main() -> None:
    """Debug a pipeline or a test from an editor, over the Debug Adapter Protocol on standard input and output."""
    # A thread that blocks on `sys.stdin` would hold its lock at exit, and a stray `print` would corrupt the protocol.
    input_stream, writer = os.fdopen(os.dup(0), "rb"), DapWriter(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    request_queue: SimpleQueue[DapMessage | None] = SimpleQueue()
    interrupt_event = Event()
    Thread(target=_read_requests, args=(input_stream, request_queue, interrupt_event), daemon=True).start()
    adapter = DebugAdapter(writer, interrupt_event)
    try:
        while (request := request_queue.get()) is not None:
            adapter.handle_request(request)
            if request.get("command") == "disconnect":
                break
    except BrokenPipeError:
        pass
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)


def _read_requests(stream: BinaryIO, request_queue: SimpleQueue[DapMessage | None], interrupt_event: Event) -> None:
    """Runs on its own thread, so that a request can interrupt a pass over the input."""
    try:
        for message in read_messages(stream):
            if message.get("type") == "request":
                if message.get("command") in _INTERRUPTING_COMMANDS:
                    interrupt_event.set()
                request_queue.put(message)
    except ValueError as error:
        click.echo(f"clinker-dap: invalid message: {error}", err=True)
    interrupt_event.set()
    request_queue.put(None)


if __name__ == "__main__":
    main()
