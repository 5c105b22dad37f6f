"""Serves the replies of a case's `endpoint.json` on a loopback port, for the examples of REST sources."""

import gzip
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.support.jobs import MockReply, serve_mock_endpoint


@contextmanager
def serve_case_endpoint(directory: Path) -> Iterator[None]:
    """The file maps each request target to its replies in order, of which the last repeats. Sets `ENDPOINT`."""
    if not (path := directory / "endpoint.json").exists():
        yield
        return
    replies_by_target = json.loads(path.read_text("utf-8"))

    def create_reply(request):
        replies = replies_by_target.get(request.path.removeprefix("/v1"), [{"status": 404}])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply.get("gzip"):
            return MockReply(gzip.compress(json.dumps(reply["body"]).encode()), headers=[("Content-Encoding", "gzip")])
        return MockReply(**reply)

    with serve_mock_endpoint(create_reply) as server, mock.patch.dict(os.environ, ENDPOINT=server.url):
        yield
