"""The framing of the Debug Adapter Protocol: JSON messages, each after a `Content-Length` header."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any, BinaryIO

type DapMessage = dict[str, Any]


def read_messages(stream: BinaryIO) -> Iterator[DapMessage]:
    """Yield each message until the end of `stream`. Raises `ValueError` for invalid framing or JSON."""
    content_length = None
    while line := stream.readline():
        name, _, value = line.partition(b":")
        if name.lower() == b"content-length":
            content_length = int(value)
        elif line.isspace() and content_length is not None:
            if not isinstance(message := json.loads(stream.read(content_length)), dict):
                raise ValueError("a message must be a JSON object")
            yield message
            content_length = None


class DapWriter:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._sequence_numbers = count(1)

    def send_event(self, event: str, body: DapMessage | None = None) -> None:
        self._send_message({"type": "event", "event": event, "body": body or {}})

    def send_response(self, request: DapMessage, body: DapMessage | None) -> None:
        self._send_message(_build_response_fields(request) | {"success": True, "body": body or {}})

    def send_error(self, request: DapMessage, message: str) -> None:
        # Only a failed launch opens a dialog. A failed watch or hover shows its message in place.
        error = {"id": 1, "format": message, "showUser": request.get("command") == "launch"}
        self._send_message(
            _build_response_fields(request) | {"success": False, "message": message, "body": {"error": error}}
        )

    def _send_message(self, message: DapMessage) -> None:
        content = json.dumps({"seq": next(self._sequence_numbers), **message}).encode()
        self._stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(content), content))
        self._stream.flush()


def _build_response_fields(request: DapMessage) -> DapMessage:
    return {"type": "response", "request_seq": request.get("seq", 0), "command": request.get("command", "")}
