"""The framing of messages, for input that the event loop watches and for input that a thread reads."""

import asyncio
import os
import sys
from unittest import mock

import pytest

from clinker_lsp.protocol import standard_input

MESSAGE_BODIES = [b"{}", '{"text": "é Content-Length: 1"}'.encode(), b"[" + b"0," * 2000 + b"0]"]
HEADER_TEMPLATES = [
    b"Content-Length: %d\r\n\r\n",
    b"Content-Type: application/vscode-jsonrpc\r\nContent-Length: %d\r\n\r\n",
    b"Content-Length: %d\r\nContent-Type: application/vscode-jsonrpc; charset=utf-8\r\n\r\n",
]
INPUT_BYTES = b"".join(header % len(body) + body for header, body in zip(HEADER_TEMPLATES, MESSAGE_BODIES, strict=True))


@pytest.mark.parametrize("block_size", [1, 7, 1 << 16])
@pytest.mark.parametrize("is_watchable", [True, False])
async def test_bodies_are_read_whole_and_in_order(monkeypatch, block_size, is_watchable):
    loop, bodies, closed_event = asyncio.get_running_loop(), [], asyncio.Event()
    read_descriptor, write_descriptor = os.pipe()
    monkeypatch.setattr(standard_input, "READ_BUFFER_BYTES", block_size)
    if not is_watchable:
        monkeypatch.setattr(loop, "add_reader", mock.Mock(side_effect=NotImplementedError))

    def collect_bodies():
        bodies.extend(reader.read_bodies())

    with open(read_descriptor) as stream, mock.patch.object(sys, "stdin", stream):
        reader = standard_input.MessageReader(collect_bodies, closed_event.set)
        for block in (INPUT_BYTES[:10], INPUT_BYTES[10:60], INPUT_BYTES[60:]):
            os.write(write_descriptor, block)
            collect_bodies()
        os.close(write_descriptor)
        await closed_event.wait()
    assert bodies == MESSAGE_BODIES
