"""Reads the bodies of JSON-RPC messages from standard input without blocking, which pygls' readers cannot."""

import asyncio
import os
import re
import select
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

READ_BUFFER_BYTES = 1 << 16
_HEADERS_PATTERN = re.compile(rb"Content-Length: (\d+)\r\n(?:[^\r\n]+\r\n)*\r\n")


class MessageReader:
    """The event loop calls `on_readable` when input arrives, and `on_close` after its end has been read.

    A thread reads only what the loop cannot watch, such as a file or a pipe on Windows, because passing each message
    between threads adds a tenth to a keystroke.
    """

    def __init__(self, on_readable: Callable[[], None], on_close: Callable[[], None]) -> None:
        self._on_close = on_close
        self._is_closed = False
        self._descriptor = sys.stdin.fileno()
        self._buffer = bytearray()
        self._blocks_from_thread: deque[bytes] | None = None
        loop = asyncio.get_running_loop()
        try:
            loop.add_reader(self._descriptor, on_readable)
        except NotImplementedError, OSError:
            self._blocks_from_thread = deque()
            arguments = self._blocks_from_thread, loop, on_readable
            threading.Thread(target=self._queue_blocks, args=arguments, daemon=True).start()

    def read_bodies(self) -> Iterator[bytearray]:
        """Yield the body of each message that has arrived whole."""
        while not self._is_closed and (block := self._read_block()) is not None:
            self._buffer += block
            if not block:
                self._close()
        buffer = self._buffer
        while headers_match := _HEADERS_PATTERN.search(buffer):
            body_end = headers_match.end() + int(headers_match[1])
            if body_end > len(buffer):
                return
            body = buffer[headers_match.end() : body_end]
            del buffer[:body_end]
            yield body

    def _close(self) -> None:
        self._is_closed, loop = True, asyncio.get_running_loop()
        if self._blocks_from_thread is None:
            loop.remove_reader(self._descriptor)
        loop.call_soon(self._on_close)

    def _read_block(self) -> bytes | None:
        """None if no input is available, and empty at its end."""
        if self._blocks_from_thread is not None:
            return self._blocks_from_thread.popleft() if self._blocks_from_thread else None
        return self._wait_for_block() if select.select([self._descriptor], [], [], 0)[0] else None

    def _wait_for_block(self) -> bytes:
        try:
            return os.read(self._descriptor, READ_BUFFER_BYTES)
        except ConnectionResetError:  # Node.js connects a child by a socket.
            return b""

    def _queue_blocks(
        self, blocks: deque[bytes], loop: asyncio.AbstractEventLoop, on_readable: Callable[[], None]
    ) -> None:
        is_open = True
        with suppress(RuntimeError):  # The loop has ended already if the editor said `exit`.
            while is_open:
                blocks.append(block := self._wait_for_block())
                loop.call_soon_threadsafe(on_readable)
                is_open = bool(block)
