"""A client of the debug adapter, which runs it in this process or as a subprocess."""

import io
import json
import subprocess
import sys
from itertools import count
from threading import Event

from clinker_engine.cli.dap_adapter import DebugAdapter
from clinker_engine.cli.dap_transport import DapWriter, read_messages


class DapClient:
    """Calls the adapter directly. `events` has every event so far."""

    def __init__(self):
        self._output = io.BytesIO()
        self.interrupt_event = Event()
        self._adapter = DebugAdapter(DapWriter(self._output), self.interrupt_event)
        self.events = []
        self._sequence_numbers = count(1)

    def send_request(self, command, **arguments):
        """Return the response, after the request and any stepping that it starts have finished."""
        request = {"seq": next(self._sequence_numbers), "type": "request", "command": command, "arguments": arguments}
        self._adapter.handle_request(request)
        messages = list(read_messages(io.BytesIO(self._output.getvalue())))
        self._output.seek(0)
        self._output.truncate()
        self.events += [message for message in messages if message["type"] == "event"]
        [response] = [message for message in messages if message["type"] == "response"]
        assert (response["request_seq"], response["command"]) == (request["seq"], command)
        return response

    def get_response_body(self, command, **arguments):
        response = self.send_request(command, **arguments)
        assert response["success"], response["message"]
        return response["body"]

    def set_breakpoints(self, path, *breakpoint_specs):
        """Each breakpoint is some text of its line, or that text and a condition."""
        lines = path.read_text().splitlines()
        text_condition_pairs = [
            (specification, "") if isinstance(specification, str) else specification
            for specification in breakpoint_specs
        ]
        requested_breakpoints = [
            {"line": next(number for number, line in enumerate(lines, 1) if text in line), "condition": condition}
            for text, condition in text_condition_pairs
        ]
        body = self.get_response_body("setBreakpoints", source={"path": str(path)}, breakpoints=requested_breakpoints)
        return body["breakpoints"]

    def run_until_stop(self, command):
        """Send `command`. Return the reason and source text of the next stop, or None if the session has ended."""
        self.get_response_body(command, threadId=1)
        if self.events[-1]["event"] == "terminated":
            return None
        frame = self.get_stack()[0]
        with open(frame["source"]["path"]) as file:
            line = file.read().splitlines()[frame["line"] - 1]
        end = frame["endColumn"] - 1 if frame["endLine"] == frame["line"] else None
        return self.events[-1]["body"]["reason"], line[frame["column"] - 1 : end]

    def get_stack(self):
        return self.get_response_body("stackTrace", threadId=1)["stackFrames"]

    def get_variables_by_scope(self, frame_id=1):
        scopes = self.get_response_body("scopes", frameId=frame_id)["scopes"]
        return {scope["name"]: self.get_variables(scope["variablesReference"]) for scope in scopes}

    def get_variables(self, variables_reference):
        variables = self.get_response_body("variables", variablesReference=variables_reference)["variables"]
        return {variable["name"]: variable["value"] for variable in variables}

    def evaluate(self, expression):
        return self.get_response_body("evaluate", expression=expression, frameId=1)["result"]


def run_adapter_process(requests):
    """Send `requests`, which are pairs of a command and its arguments, and return the exit code and all messages."""
    bodies = [
        json.dumps({"seq": number, "type": "request", "command": command, "arguments": arguments}).encode()
        for number, (command, arguments) in enumerate(requests, 1)
    ]
    input_bytes = b"".join(b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies)
    process = subprocess.run(
        [sys.executable, "-m", "clinker_engine.cli.dap"], input=input_bytes, capture_output=True, timeout=120
    )
    assert process.stderr == b""
    return process.returncode, list(read_messages(io.BytesIO(process.stdout)))
