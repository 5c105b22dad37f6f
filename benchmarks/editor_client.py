"""A blocking LSP client with minimal overhead, for timing a server."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

SERVER_COMMAND = (sys.executable, "-m", "clinker_lsp")
IDLE_POLL_SECONDS = 0.4
CLIENT_CAPABILITIES = {
    "textDocument": {
        "completion": {
            "completionItem": {"snippetSupport": True, "documentationFormat": ["markdown"]},
            "completionList": {"itemDefaults": ["editRange"]},
        },
        "hover": {"contentFormat": ["markdown"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "codeAction": {
            "codeActionLiteralSupport": {"codeActionKind": {"valueSet": ["quickfix", "refactor", "source"]}},
            "dataSupport": True,
            "resolveSupport": {"properties": ["edit"]},
        },
        "foldingRange": {"lineFoldingOnly": True},
        "rename": {"prepareSupport": True},
    },
    "workspace": {"configuration": True, "workspaceFolders": True, "workspaceEdit": {"documentChanges": True}},
}


class BenchmarkClient:
    """Starts a server on a directory and edits one ASCII file in it. `settings` maps section names to values."""

    def __init__(self, command: Sequence[str], path: Path, settings: Mapping[str, object]) -> None:
        self.text = path.read_text()
        self.document_identifier = {"uri": path.as_uri()}
        self._settings_by_section = settings
        self._request_count = self._document_version = 0
        self._response_by_id: dict[int, Any] = {}
        start_time = time.perf_counter()
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        workspace_directory_entry = {"uri": path.parent.as_uri(), "name": "benchmark"}
        self.send_request(
            "initialize",
            {
                "processId": None,
                "rootUri": workspace_directory_entry["uri"],
                "workspaceFolders": [workspace_directory_entry],
                "capabilities": CLIENT_CAPABILITIES,
            },
        )
        self._send_message({"method": "initialized", "params": {}})
        document_item = {**self.document_identifier, "languageId": "yaml", "version": 0, "text": self.text}
        self._send_message({"method": "textDocument/didOpen", "params": {"textDocument": document_item}})
        self.wait_for_diagnostics()
        self.startup_seconds = time.perf_counter() - start_time

    def __enter__(self) -> BenchmarkClient:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    @property
    def resident_megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self._process.pid)])) / 1024

    def get_position(self, offset: int) -> dict[str, int]:
        return {"line": self.text.count("\n", 0, offset), "character": offset - self.text.rfind("\n", 0, offset) - 1}

    def send_edit(self, start: int, end: int, text: str) -> float:
        """Send an edit, and return the time at which it was sent."""
        change = {"range": {"start": self.get_position(start), "end": self.get_position(end)}, "text": text}
        self.text = self.text[:start] + text + self.text[end:]
        self._document_version += 1
        params = {
            "textDocument": {**self.document_identifier, "version": self._document_version},
            "contentChanges": [change],
        }
        send_time = time.perf_counter()
        self._send_message({"method": "textDocument/didChange", "params": params})
        return send_time

    def wait_for_diagnostics(self) -> Any:
        return self._wait_for_message(
            lambda message: (
                message.get("method") == "textDocument/publishDiagnostics"
                and message["params"]["uri"] == self.document_identifier["uri"]
                and message["params"].get("version", self._document_version) == self._document_version
            )
        )["params"]["diagnostics"]

    def drain_messages(self) -> None:
        """Discard the replies to earlier messages, so that none is mistaken for the reply to the next."""
        for _ in range(3):
            time.sleep(0.05)
            self.send_request("textDocument/foldingRange", {"textDocument": self.document_identifier})

    def wait_until_idle(self) -> None:
        """Wait for the work that follows start-up, such as indexing, until the server's processes use no CPU time."""
        self.drain_messages()
        previous_ticks = -1
        while previous_ticks != (previous_ticks := _read_cpu_ticks(self._process.pid)):
            time.sleep(IDLE_POLL_SECONDS)

    def send_request(self, method: str, params: object) -> Any:
        return self.wait_for_result(self.start_request(method, params))

    def start_request(self, method: str, params: object) -> int:
        """Send a request without waiting for its response, and return its id."""
        self._request_count += 1
        self._send_message({"id": self._request_count, "method": method, "params": params})
        return self._request_count

    def cancel_request(self, request_id: int) -> None:
        self._send_message({"method": "$/cancelRequest", "params": {"id": request_id}})

    def wait_for_response(self, request_id: int) -> Any:
        if request_id not in self._response_by_id:
            self._wait_for_message(lambda _: request_id in self._response_by_id)
        return self._response_by_id.pop(request_id)

    def wait_for_result(self, request_id: int) -> Any:
        response = self.wait_for_response(request_id)
        if "error" in response:
            raise RuntimeError(f"Request {request_id} failed: {response['error']}")
        return response["result"]

    def _send_message(self, message: Mapping[str, object]) -> None:
        assert self._process.stdin
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self._process.stdin.flush()

    def _wait_for_message(self, is_expected: Callable[[Any], bool]) -> Any:
        while not is_expected(message := self._receive_message()):
            if "method" in message and "id" in message:
                configuration_items = (message.get("params") or {}).get("items")
                result = configuration_items and [
                    self._settings_by_section.get(item["section"], {}) for item in configuration_items
                ]
                self._send_message({"id": message["id"], "result": result})
        return message

    def _receive_message(self) -> Any:
        assert self._process.stdout
        headers = {}
        while line := self._process.stdout.readline().strip():
            name, _, value = line.partition(b":")
            headers[name] = value
        message = json.loads(self._process.stdout.read(int(headers[b"Content-Length"])))
        if "method" not in message:
            self._response_by_id[message["id"]] = message
        return message


def _read_cpu_ticks(process_id: int) -> int:
    """The user and system time of a process and its children, from Linux's `/proc`."""
    directory = Path(f"/proc/{process_id}")
    user_ticks, system_ticks = (directory / "stat").read_text().rpartition(")")[2].split()[11:13]
    child_ids = [*path.read_text().split() for path in directory.glob("task/*/children")]
    return int(user_ticks) + int(system_ticks) + sum(_read_cpu_ticks(int(child_id)) for child_id in child_ids)
