"""Translates the requests of the Debug Adapter Protocol to a `DebugSession`, and its state to responses."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Event

import msgspec

from clinker_engine.base.span import Span
from clinker_engine.base.text_format import escape_to_single_line, truncate_text
from clinker_engine.cli.dap_launch import LaunchArguments, load_target
from clinker_engine.cli.dap_transport import DapMessage, DapWriter
from clinker_engine.runtime import values
from clinker_engine.runtime.cxl.dispatch import get_kind_name
from clinker_engine.runtime.debug.breakpoints import (
    Breakpoint,
    BreakpointLocation,
    get_span_key,
    list_breakpoint_locations,
    resolve_breakpoint,
)
from clinker_engine.runtime.debug.frames import DebugFrame
from clinker_engine.runtime.debug.session import DebugSession, StopReason
from clinker_engine.runtime.debug.watches import evaluate_watch
from clinker_engine.runtime.errors import RunCancelledError, RunError
from clinker_engine.runtime.report import RunProgress
from clinker_engine.runtime.values import Value

THREAD_ID = 1
_FAILURE_FILTER_ID = "failed"
_MAX_CONTAINER_TEXT_LENGTH = 200
_ADAPTER_CAPABILITIES = {
    "supportsConfigurationDoneRequest": True,
    "supportsConditionalBreakpoints": True,
    "supportsEvaluateForHovers": True,
    "supportsExceptionInfoRequest": True,
    "supportsStepBack": True,
    "supportsTerminateRequest": True,
    "exceptionBreakpointFilters": [{"filter": _FAILURE_FILTER_ID, "label": "Failed rows", "default": True}],
}

type _ResumeAction = Callable[[DebugSession], StopReason | None]
_RESUME_ACTION_BY_COMMAND: dict[str, _ResumeAction] = {
    "continue": DebugSession.resume,
    "next": DebugSession.step_over,
    "stepIn": DebugSession.step_in,
    "stepOut": DebugSession.step_out,
    "stepBack": DebugSession.step_back,
    "reverseContinue": DebugSession.resume_backward,
}


class DebugAdapter:
    """`interrupt_event` is set, by another thread, when a request should stop a pass over the input."""

    def __init__(self, writer: DapWriter, interrupt_event: Event) -> None:
        self._writer = writer
        self._interrupt_event = interrupt_event
        self._session_and_arguments: tuple[DebugSession, LaunchArguments] | None = None
        self._breakpoint_locations: list[BreakpointLocation] = []
        self._breakpoints_by_path: dict[str, list[Breakpoint]] = {}
        self._line_number_base = self._column_number_base = 1
        self._expandable_values: list[Mapping[str, Value] | Sequence[Value]] = []
        """What each `variablesReference` of the current stop refers to, from 1."""
        self._post_response_callback: Callable[[], None] | None = None
        self._handler_by_command: dict[str, Callable[[DapMessage], DapMessage | None]] = {
            "initialize": self._initialize_adapter,
            "launch": self._launch_target,
            "setBreakpoints": self._set_breakpoints,
            "setExceptionBreakpoints": self._set_exception_breakpoints,
            "configurationDone": self._start_session,
            "threads": lambda _: {"threads": [{"id": THREAD_ID, "name": "Rows"}]},
            "stackTrace": self._get_stack_trace,
            "scopes": self._get_scopes,
            "variables": self._get_variables,
            "evaluate": self._evaluate_expression,
            "exceptionInfo": self._get_exception_info,
            "pause": lambda _: self._interrupt_event.clear(),
            "terminate": self._terminate_session,
            "disconnect": lambda _: None,
        }

    def handle_request(self, request: DapMessage) -> None:
        command, self._post_response_callback = request.get("command", ""), None
        try:
            if command in _RESUME_ACTION_BY_COMMAND:
                body = self._schedule_resume(_RESUME_ACTION_BY_COMMAND[command])
            elif command in self._handler_by_command:
                body = self._handler_by_command[command](request.get("arguments") or {})
            else:
                raise RunError(f"The request `{command}` is not supported.")
        except RunError as error:
            self._writer.send_error(request, error.message)
        except (msgspec.ValidationError, LookupError, TypeError, AttributeError) as error:
            self._writer.send_error(request, f"Invalid arguments for `{command}`: {error}.")
        else:
            self._writer.send_response(request, body)
            if self._post_response_callback:
                self._post_response_callback()

    @property
    def _session(self) -> DebugSession:
        if self._session_and_arguments is None:
            raise RunError("Nothing has been launched.")
        return self._session_and_arguments[0]

    def _initialize_adapter(self, arguments: DapMessage) -> DapMessage:
        self._line_number_base = int(arguments.get("linesStartAt1", True))
        self._column_number_base = int(arguments.get("columnsStartAt1", True))
        return _ADAPTER_CAPABILITIES

    def _launch_target(self, arguments: DapMessage) -> None:
        launch_arguments = msgspec.convert(arguments, LaunchArguments)
        target = load_target(launch_arguments)
        self._session_and_arguments = (
            DebugSession(target, self._send_console_note, self._raise_if_interrupted),
            launch_arguments,
        )
        self._breakpoint_locations = list_breakpoint_locations(target.plan)
        # Breakpoints can be verified only against a plan, so the client is asked for them now.
        self._post_response_callback = lambda: self._writer.send_event("initialized")

    def _set_breakpoints(self, arguments: DapMessage) -> DapMessage:
        session, path = self._session, arguments["source"].get("path", "")
        breakpoints = self._breakpoints_by_path[path] = []
        breakpoint_responses: list[DapMessage] = []
        for requested_breakpoint in arguments.get("breakpoints", ()):
            line_index = requested_breakpoint["line"] - self._line_number_base
            condition = (requested_breakpoint.get("condition") or "").strip()
            try:
                breakpoints.append(resolve_breakpoint(self._breakpoint_locations, Path(path), line_index, condition))
                breakpoint_responses.append(
                    {"verified": True, "line": self._to_dap_range(breakpoints[-1].span)["line"]}
                )
            except RunError as error:
                breakpoint_responses.append(
                    {"verified": False, "message": error.message, "line": requested_breakpoint["line"]}
                )
        session.breakpoints = {
            get_span_key(breakpoint.span): breakpoint
            for file_breakpoints in self._breakpoints_by_path.values()
            for breakpoint in file_breakpoints
        }
        return {"breakpoints": breakpoint_responses}

    def _set_exception_breakpoints(self, arguments: DapMessage) -> None:
        self._session.breaks_on_failure = _FAILURE_FILTER_ID in arguments.get("filters", ())

    def _start_session(self, _: DapMessage) -> None:
        session = self._session
        assert self._session_and_arguments is not None
        arguments = self._session_and_arguments[1]
        if arguments.no_debug:
            self._send_console_note("The debugger writes no output. To run the pipeline, use `clinker run`.")
            self._terminate_session({})
        elif arguments.stop_on_entry or (arguments.stop_on_entry is None and not session.breakpoints):
            self._schedule_resume(lambda session: session.step_in() and StopReason.ENTRY)
        else:
            self._schedule_resume(DebugSession.resume)

    def _terminate_session(self, _: DapMessage) -> None:
        self._post_response_callback = lambda: self._writer.send_event("terminated")

    def _schedule_resume(self, resume_action: _ResumeAction) -> DapMessage | None:
        session = self._session
        self._post_response_callback = lambda: self._resume_execution(session, resume_action)
        return {"allThreadsContinued": True}

    def _resume_execution(self, session: DebugSession, resume_action: _ResumeAction) -> None:
        self._expandable_values.clear()
        try:
            reason: str | None = resume_action(session)
        except RunCancelledError:
            reason = "pause"
        except RunError as error:
            self._send_console_note(error.message)
            reason = None
        if reason is None:
            self._send_console_note("No more rows. Nothing was written.")
            self._writer.send_event("terminated")
            return
        body = {"reason": reason, "threadId": THREAD_ID, "allThreadsStopped": True}
        if reason is StopReason.FAILURE and session.current_frame:
            body |= {
                "reason": "exception",
                "description": "Paused on a failed row",
                "text": session.current_frame.message,
            }
        self._writer.send_event("stopped", body)

    def _raise_if_interrupted(self, _: RunProgress) -> None:
        if self._interrupt_event.is_set():
            raise RunCancelledError()

    def _send_console_note(self, text: str) -> None:
        self._writer.send_event("output", {"category": "console", "output": escape_to_single_line(text) + "\n"})

    def _get_stack(self) -> list[DebugFrame]:
        return self._session.current_frame.stack if self._session.current_frame else []

    def _get_frame(self, arguments: DapMessage) -> DebugFrame:
        """A frame's id is its position in the stack, from 1. The default is the innermost frame."""
        if not (stack := self._get_stack()):
            raise RunError("The debugger is not stopped at a row.")
        return stack[(arguments.get("frameId") or 1) - 1]

    def _get_stack_trace(self, arguments: DapMessage) -> DapMessage:
        frames = [
            {
                "id": frame_id,
                "name": _format_frame_name(frame, self._session.redact),
                "source": {"name": frame.span.path.name, "path": str(frame.span.path)},
                **self._to_dap_range(frame.span),
            }
            for frame_id, frame in enumerate(self._get_stack(), 1)
        ]
        selected_frames = frames[arguments.get("startFrame") or 0 :][: arguments.get("levels") or None]
        return {"stackFrames": selected_frames, "totalFrames": len(frames)}

    def _to_dap_range(self, span: Span) -> DapMessage:
        def get_client_position(offset: int) -> tuple[int, int]:
            line, column = span.file.get_position(offset)
            utf16_column = len(span.file.get_line(line)[:column].encode("utf-16-le", "replace")) // 2
            return line + self._line_number_base, utf16_column + self._column_number_base

        return dict(
            zip(
                ("line", "column", "endLine", "endColumn"),
                (*get_client_position(span.start), *get_client_position(span.end)),
                strict=True,
            )
        )

    def _get_scopes(self, arguments: DapMessage) -> DapMessage:
        frame = self._get_frame(arguments)
        values_by_scope = {
            "Locals": frame.locals,
            "Row": frame.input_row,
            "Emitted": frame.emitted_values,
            "Variables": frame.variables,
            "Outcome": frame.outcome_details,
        }
        return {
            "scopes": [
                {"name": name, "variablesReference": self._register_expandable_value(scope_values), "expensive": False}
                for name, scope_values in values_by_scope.items()
                if scope_values
            ]
        }

    def _get_variables(self, arguments: DapMessage) -> DapMessage:
        container = self._expandable_values[arguments["variablesReference"] - 1]
        entries = container.items() if isinstance(container, Mapping) else enumerate(container)
        return {"variables": [{"name": str(name), **self._to_dap_value(value, "value")} for name, value in entries]}

    def _evaluate_expression(self, arguments: DapMessage) -> DapMessage:
        frame = self._get_frame(arguments)
        value = evaluate_watch(arguments["expression"], frame.stage, frame.values_in_scope, frame.variables)
        return self._to_dap_value(value, "result")

    def _get_exception_info(self, arguments: DapMessage) -> DapMessage:
        return {"exceptionId": "Failed row", "description": self._get_frame({}).message, "breakMode": "always"}

    def _to_dap_value(self, value: Value, text_key: str) -> DapMessage:
        column = values.make_constant(value)
        text = (values.to_json(column) if isinstance(value, str | list | dict) else values.to_text(column)).item()
        variables_reference = 0
        if isinstance(value, list | dict) and value:
            variables_reference = self._register_expandable_value(value)
            text = truncate_text(text, _MAX_CONTAINER_TEXT_LENGTH)
        return {
            text_key: text or "null",
            "type": get_kind_name(values.get_kind(column)),
            "variablesReference": variables_reference,
        }

    def _register_expandable_value(self, container: Mapping[str, Value] | Sequence[Value]) -> int:
        self._expandable_values.append(container)
        return len(self._expandable_values)


def _format_frame_name(frame: DebugFrame, redact: Callable[[str], str]) -> str:
    if frame.kind == "call":
        return f"{frame.name}()"
    status = f": {frame.kind}" if frame.kind in ("filtered", "failed") else ""
    return f"{redact(frame.name)}{status} ({redact(frame.trace.source)} row {frame.trace.row_number:,})"
