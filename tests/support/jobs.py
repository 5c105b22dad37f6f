"""Checks and runs small jobs, and serves a mock model endpoint on localhost."""

import json
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple

from click.testing import CliRunner

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.base.diagnostics import Severity
from clinker_engine.base.workspace import Workspace
from clinker_engine.cli.run import command

JOB_PATH = Path("/project/job.yaml").absolute()


def build_job(*actions, prefix="", suffix=""):
    """The text of a job. Each action is one line of flow YAML."""
    return f"{prefix}\nactions:\n" + "".join(f"  - {action}\n" for action in actions) + suffix


def get_job_diagnostics(text, **sibling_files):
    workspace = Workspace()
    workspace.set_buffer(JOB_PATH, dedent(text))
    for name, content in sibling_files.items():
        workspace.set_buffer(JOB_PATH.with_name(name.replace("_", ".")), content)
    return analyze(workspace, JOB_PATH, kind=FileKind.JOB).diagnostics


def get_codes_and_marked_texts(text, **sibling_files):
    """The code and the marked text of each error and warning."""
    return [
        (diagnostic.rule.code, diagnostic.span.text)
        for diagnostic in get_job_diagnostics(text, **sibling_files)
        if diagnostic.rule.severity <= Severity.WARNING
    ]


class JobResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    @property
    def events(self):
        assert self.exit_code in (0, 2), self.stderr
        return [json.loads(line) for line in self.stdout.splitlines()]


def invoke_run_command(path, *arguments, stdin=None, env=None):
    result = CliRunner().invoke(command, [str(path), *arguments], stdin, env, False, standalone_mode=False)
    return JobResult(result.return_value, result.stdout, result.stderr)


def run_job_text(directory, text, *arguments, events=None, env=None):
    """`events` are objects or lines of text, and replace the job's input."""
    (directory / "job.yaml").write_text(dedent(text), "utf-8")
    if events is None:
        return invoke_run_command(directory / "job.yaml", *arguments, env=env)
    stdin_text = "".join((event if isinstance(event, str) else json.dumps(event)) + "\n" for event in events)
    return invoke_run_command(directory / "job.yaml", "--input", "-", *arguments, stdin=stdin_text.encode(), env=env)


class MockReply(NamedTuple):
    body: object = None
    status: int = 200
    headers: tuple = ()
    delay_seconds: float = 0


def create_chat_completion_reply(content, finish_reason="stop", **options):
    choice = {"message": {"content": content}, "finish_reason": finish_reason}
    return MockReply({"choices": [choice], "usage": {"total_tokens": 3}}, **options)


def create_embedding_reply(request, embed_text):
    """`embed_text` returns the vector of one text. The items are reversed, so a client must order them by `index`."""
    items = [{"index": index, "embedding": embed_text(text)} for index, text in enumerate(request.body["input"])]
    return MockReply({"data": items[::-1], "usage": {"total_tokens": len(items)}})


class MockRequest(NamedTuple):
    path: str
    headers: dict
    body: dict
    arrival_time: float

    @property
    def prompt_text(self):
        return self.body["messages"][-1]["content"]


class _MockEndpointHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        with server.lock:
            server.requests.append(request := MockRequest(self.path, dict(self.headers), body, time.monotonic()))
            reply = server.create_reply(request)
            server.in_flight += 1
            server.max_in_flight = max(server.max_in_flight, server.in_flight)
        server.shutdown_event.wait(reply.delay_seconds)
        with server.lock:
            server.in_flight -= 1
        response_body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for header in (*reply.headers, ("Content-Length", str(len(response_body)))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(response_body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def serve_mock_endpoint(create_reply):
    """`create_reply` maps a `MockRequest` to a `MockReply`. The server has `url`, `requests` and `max_in_flight`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _MockEndpointHandler) as server:
        server.create_reply, server.requests, server.in_flight, server.max_in_flight = create_reply, [], 0, 0
        server.lock, server.shutdown_event = threading.Lock(), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.handle_error = lambda *_: None  # Raised when a client has timed out.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown_event.set()
            server.shutdown()
