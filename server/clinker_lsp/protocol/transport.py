"""A pygls protocol that handles messages in batches, and interrupts a request that delays an edit."""

import asyncio
import json
import logging
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from enum import Enum
from types import NoneType
from typing import Any, TypeIs, Union, get_args, get_origin

from cattrs import Converter
from lsprotocol import types as lsp
from pygls import io_
from pygls.exceptions import JsonRpcException, JsonRpcInvalidRequest, JsonRpcRequestCancelled
from pygls.lsp.server import LanguageServer
from pygls.protocol import JsonRPCResponseMessage, LanguageServerProtocol
from pygls.protocol.json_rpc import RPCMessage, RPCRequest

from clinker_engine.base.cancellation import OperationCancelled, cancel_when, check_cancelled
from clinker_lsp.protocol.standard_input import MessageReader

POLL_INTERVAL_SECONDS = 0.001
"""How often a running request checks for new messages."""
MAX_EDIT_DELAY_SECONDS = 0.008
"""How long an edit waits for earlier requests to finish before they are interrupted."""

# Their handlers are synchronous and change no state, and their cost grows with the file or the workspace.
_INTERRUPTIBLE_METHODS = frozenset(
    {
        lsp.TEXT_DOCUMENT_CODE_ACTION,
        lsp.CODE_ACTION_RESOLVE,
        lsp.TEXT_DOCUMENT_CODE_LENS,
        lsp.TEXT_DOCUMENT_DEFINITION,
        lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT,
        lsp.TEXT_DOCUMENT_DOCUMENT_LINK,
        lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL,
        lsp.TEXT_DOCUMENT_FOLDING_RANGE,
        lsp.TEXT_DOCUMENT_FORMATTING,
        lsp.TEXT_DOCUMENT_INLAY_HINT,
        lsp.TEXT_DOCUMENT_PREPARE_RENAME,
        lsp.TEXT_DOCUMENT_RANGE_FORMATTING,
        lsp.TEXT_DOCUMENT_REFERENCES,
        lsp.TEXT_DOCUMENT_RENAME,
        lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL,
        lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE,
        lsp.WORKSPACE_SYMBOL,
    }
)

# pygls' copy of the text diverges from the editor's, and pygls does not forward cancellation to a command. Its `exit`
# closes the output immediately, and then reports each failed write with another write, endlessly.
_OVERRIDDEN_METHODS = (
    lsp.EXIT,
    lsp.TEXT_DOCUMENT_DID_OPEN,
    lsp.TEXT_DOCUMENT_DID_CHANGE,
    lsp.TEXT_DOCUMENT_DID_CLOSE,
    lsp.WORKSPACE_EXECUTE_COMMAND,
)


def _is_unexpected_error(record: logging.LogRecord) -> bool:
    """Editors show log records as errors, so drop warnings about late cancellations and errors already returned."""
    return record.levelno >= logging.ERROR and not (
        record.exc_info and isinstance(record.exc_info[1], JsonRpcException)
    )


logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_unexpected_error)
logger = logging.getLogger(__name__)


def _is_request(message: RPCMessage) -> TypeIs[RPCRequest]:
    return hasattr(message, "id") and hasattr(message, "method")


def _is_edit_of_request_document(message: object, request: RPCRequest) -> bool:
    document = getattr(request.params, "text_document", None)
    return (
        isinstance(message, lsp.DidChangeTextDocumentNotification)
        and document is not None
        and message.params.text_document.uri == document.uri
    )


def _unstructure_range(lsp_range: lsp.Range) -> dict[str, dict[str, int]]:
    """Every long response has many ranges, so its serialization can be interrupted here."""
    check_cancelled()
    start, end = lsp_range.start, lsp_range.end
    return {
        "start": {"line": start.line, "character": start.character},
        "end": {"line": end.line, "character": end.character},
    }


def _is_optional_lsp_class(annotation: object) -> bool:
    match get_args(annotation):
        case (type() as member_type, second_type) if get_origin(annotation) is Union and second_type is NoneType:
            return member_type.__module__ == lsp.__name__
    return False


def _structure_enum_or_raw_value(value: object, enum_type: type[Enum]) -> object:
    """A client of a later protocol version may send values that this one lacks, which LSP says to ignore."""
    try:
        return enum_type(value)
    except ValueError:
        return value


class BatchingProtocol(LanguageServerProtocol):
    """A callback passed to `loop.call_soon` runs after all pending messages."""

    def __init__(self, server: LanguageServer, converter: Converter) -> None:
        super().__init__(server, converter)
        self.exit_event = asyncio.Event()
        self.before_interruptible_request: Callable[[], None] = lambda: None
        self._pending_messages: deque[RPCMessage] = deque()
        self._pending_edit_deadlines: deque[float] = deque()
        """For each pending edit, the time at which it interrupts a running request."""
        self._cancelled_request_ids: set[int | str] = set()
        """The request ids that pending cancellations name."""
        self._is_initialized = False
        self._reader: MessageReader | None = None
        self._last_read_time = 0.0
        for value_type in vars(lsp).values():
            if isinstance(value_type, type) and issubclass(value_type, Enum):
                converter.register_structure_hook(value_type, _structure_enum_or_raw_value)
        converter.register_unstructure_hook(lsp.Range, _unstructure_range)
        # By default cattrs generates a function for each optional class, although most are absent from any message.
        converter.register_unstructure_hook_func(_is_optional_lsp_class, converter.unstructure)
        for method in _OVERRIDDEN_METHODS:
            del self.fm.builtin_features[method]

    @property
    def was_shut_down(self) -> bool:
        return self._shutdown

    async def listen(self) -> None:
        """Serve standard input until it closes or the client sends `exit`."""
        self.set_writer(io_.StdoutWriter(os.fdopen(sys.stdout.fileno(), "wb", closefd=False)))
        self._reader = MessageReader(self._handle_input, on_close=self.exit_event.set)
        await self.exit_event.wait()

    def _handle_input(self) -> None:
        self._read_messages(time.monotonic())
        self._dispatch_pending()

    def _poll_input(self) -> None:
        """Queue the messages that have arrived while the event loop was blocked."""
        if time.monotonic() > self._last_read_time + POLL_INTERVAL_SECONDS:
            pending_count = len(self._pending_messages)
            self._read_messages(self._last_read_time)
            if len(self._pending_messages) > pending_count:
                asyncio.get_running_loop().call_soon(self._dispatch_pending)

    def _read_messages(self, earliest_arrival_time: float) -> None:
        self._last_read_time = time.monotonic()
        for body in self._reader.read_bodies() if self._reader else ():
            try:
                self.handle_message(self.structure_message(json.loads(body)), earliest_arrival_time)
            except Exception:
                logger.exception("A message could not be read")

    def structure_message(self, data: dict[str, Any]) -> Any:
        """Respond to a request with malformed parameters, which pygls would leave unanswered."""
        try:
            if "jsonrpc" not in data:
                raise JsonRpcInvalidRequest("The message has no `jsonrpc` member.")
            return super().structure_message(data)
        except JsonRpcException as error:
            if "id" in data and "method" in data:
                self._send_response(data["id"], None, error.to_response_error())
            raise

    def handle_message(self, message: RPCMessage, arrival_time: float = 0) -> None:
        """Queue `message` for `_dispatch_pending`."""
        if isinstance(message, lsp.DidChangeTextDocumentNotification):
            self._pending_edit_deadlines.append((arrival_time or time.monotonic()) + MAX_EDIT_DELAY_SECONDS)
        elif isinstance(message, lsp.CancelNotification):
            self._cancelled_request_ids.add(message.params.id)
        self._pending_messages.append(message)

    def _dispatch_pending(self) -> None:
        while self._pending_messages:
            message = self._pending_messages.popleft()
            if isinstance(message, lsp.DidChangeTextDocumentNotification):
                self._pending_edit_deadlines.popleft()
            elif isinstance(message, lsp.CancelNotification):
                self._cancelled_request_ids.discard(message.params.id)
            error = self._check_lifecycle(message)
            if _is_request(message):
                self._dispatch_request(message, error)
            elif error is None:
                self._dispatch_notification(message)

    def _dispatch_notification(self, message: RPCMessage) -> None:
        """An edit bypasses pygls' futures and contexts, which would take a twentieth of a keystroke."""
        if not isinstance(message, lsp.DidChangeTextDocumentNotification):
            super().handle_message(message)
            return
        try:
            self.fm.features[message.method](message.params)
        except Exception:
            logger.exception("An edit could not be applied")

    def _dispatch_request(self, request: RPCRequest, error: JsonRpcException | None) -> None:
        self._poll_input()
        if error or request.id in self._cancelled_request_ids:
            self._send_response(request.id, error=(error or JsonRpcRequestCancelled()).to_response_error())
        elif request.method in _INTERRUPTIBLE_METHODS:
            self._run_interruptible_request(request)
        else:
            super().handle_message(request)

    def _run_interruptible_request(self, request: RPCRequest) -> None:
        if not self._pending_edit_deadlines:
            self.before_interruptible_request()
        try:
            with cancel_when(lambda: self.is_edit_overdue() or request.id in self._cancelled_request_ids):
                super().handle_message(request)
        except OperationCancelled:
            later_messages = tuple(self._pending_messages)
            if request.id in self._cancelled_request_ids:
                self._dispatch_request(request, JsonRpcRequestCancelled())
            elif any(_is_edit_of_request_document(message, request) for message in later_messages):
                message = "The document changed during the request."
                self._dispatch_request(request, JsonRpcException(message, lsp.LSPErrorCodes.ContentModified))
            else:
                self._pending_messages.insert(len(later_messages), request)  # Repeated after the edits.

    def is_edit_overdue(self) -> bool:
        """Whether a pending edit has waited longer than `MAX_EDIT_DELAY_SECONDS`."""
        self._poll_input()
        return bool(self._pending_edit_deadlines) and time.monotonic() > self._pending_edit_deadlines[0]

    def _check_lifecycle(self, message: RPCMessage) -> JsonRpcException | None:
        """Only `initialize` may come first and only `exit` may follow `shutdown`, apart from responses."""
        method = getattr(message, "method", None)
        self._is_initialized |= method == lsp.INITIALIZE
        if method in (None, lsp.EXIT):
            return None
        if not self._is_initialized:
            return JsonRpcException("The server is not initialized.", lsp.ErrorCodes.ServerNotInitialized)
        return (
            JsonRpcException("The server has shut down.", lsp.ErrorCodes.InvalidRequest) if self.was_shut_down else None
        )

    def _send_data(self, data: Any) -> None:
        if not self.exit_event.is_set():
            super()._send_data(data)

    def _serialize_message(self, data: Any) -> dict[str, Any]:
        # cattrs would walk a result that is plain JSON already, which is slower than encoding it.
        if isinstance(data, JsonRPCResponseMessage):
            return {"jsonrpc": data.jsonrpc, "id": data.id, "result": data.result}
        return super()._serialize_message(data)
