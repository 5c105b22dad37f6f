"""The end of a session, with an editor that does not wait for answers."""

import json
import re
import subprocess
import sys

from tests.support.cursor_fixture import PIPELINE_FILE, SOURCE_ONLY_PIPELINE_YAML


def encode_lsp_message(method, params=None, **fields):
    body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **fields}).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def test_the_server_exits_cleanly_with_pending_diagnostics(tmp_path):
    document = {
        "uri": (tmp_path / PIPELINE_FILE).as_uri(),
        "languageId": "yaml",
        "version": 0,
        "text": SOURCE_ONLY_PIPELINE_YAML,
    }
    messages = (
        encode_lsp_message("initialize", {"processId": None, "rootUri": tmp_path.as_uri(), "capabilities": {}}, id=1),
        encode_lsp_message("textDocument/didOpen", {"textDocument": document}),
        encode_lsp_message("shutdown", id=2),
        encode_lsp_message("exit"),
    )
    command = (sys.executable, "-m", "clinker_lsp")
    process = subprocess.run(command, input=b"".join(messages), capture_output=True, timeout=30, check=False)
    assert (process.returncode, process.stderr) == (0, b"")
    assert b'"id": 2' in process.stdout


def test_requests_outside_the_session_are_refused_and_unknown_enum_values_ignored():
    capabilities = {
        "textDocument": {
            "completion": {"completionItemKind": {"valueSet": [1, 99]}},
            "hover": {"contentFormat": ["html"]},
        }
    }
    messages = [
        encode_lsp_message("workspace/symbol", {"query": ""}, id=1),
        encode_lsp_message("initialize", {"capabilities": capabilities}, id=2),
        encode_lsp_message("shutdown", None, id=3),
        encode_lsp_message("workspace/symbol", {"query": ""}, id=4),
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "clinker_lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(b"".join(messages))
        process.stdin.flush()
        error_codes = []
        while len(error_codes) < len(messages):
            headers = b"".join(iter(process.stdout.readline, b"\r\n"))
            response = json.loads(process.stdout.read(int(re.search(rb"Length: (\d+)", headers)[1])))
            error_codes.append(response.get("error", {}).get("code"))
    assert error_codes == [-32002, None, None, -32600]
