"""A Lua runtime with no access to files, processes or Python, and with limits on time and memory."""

import hashlib
import ipaddress
import re
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from datetime import datetime
from importlib.resources import files
from threading import Thread
from typing import NoReturn

from lupa import lua53

from clinker_engine.base.span import Span
from clinker_engine.jobs.lua.code import LuaCode
from clinker_engine.jobs.lua.library import MEMBERS_BY_LIBRARY, STANDARD_FUNCTIONS
from clinker_engine.runtime.errors import EvaluationError, RunError
from clinker_engine.runtime.jobs.events import Event, EventError, JobStopError, JsonValue, LuaTimeoutError
from clinker_engine.runtime.jobs.lua.field_selection import LuaFieldSelector
from clinker_engine.runtime.jobs.lua.source import build_chunk_source
from clinker_engine.runtime.jobs.lua.values import INVALID_UTF8_MESSAGE, LuaValueConverter

EVENT_TIMEOUT_SECONDS = 2.0
"""The CPU time limit for one event."""
MAX_MEMORY_BYTES = 256 * 1024**2


_TIMEOUT_MESSAGE = f"Lua ran for more than the limit of {EVENT_TIMEOUT_SECONDS:g} s on one event."


class LuaSandbox:
    def __init__(self, script_files: Iterable[LuaCode], get_time: Callable[[], datetime]) -> None:
        self._runtime = runtime = lua53.LuaRuntime(
            register_eval=False,
            register_builtins=False,
            attribute_filter=_reject_attribute,
            overflow_handler=float,
            max_memory=0,
        )
        host_functions = _HOST_FUNCTIONS | {"get_unix_time_ms": lambda: int(get_time().timestamp() * 1000)}
        exposed_tables = (
            runtime.table_from(members, recursive=True)
            for members in (STANDARD_FUNCTIONS, MEMBERS_BY_LIBRARY, host_functions)
        )
        sandbox_api = runtime.execute(
            files(__package__).joinpath("sandbox.lua").read_text("utf-8"), *exposed_tables, EVENT_TIMEOUT_SECONDS
        )
        self._call_in_sandbox, self._compile_in_sandbox = sandbox_api.call, sandbox_api.compile
        self._value_converter = LuaValueConverter(runtime, sandbox_api)
        self._call_count = 0
        self._is_in_lua_call = False
        self._state_table_by_key: dict[object, JsonValue] = {}
        self._has_script_files = False
        for code in script_files:
            self._load_script_file(code)

    def compile_expression(self, code: LuaCode, state_key: object) -> Callable[[Event], JsonValue]:
        """The returned function gives None for null and `LUA_NIL` for nil.

        Code with the same `state_key` shares a counter.
        """
        chunk, state_table, selector = self._compile_chunk(code, state_key)
        return lambda event: self._value_converter.from_lua(
            self._call_chunk(chunk, self._value_converter.to_lua(selector.select_fields(event)), state_table)
        )

    def compile_condition(self, code: LuaCode, state_key: object) -> Callable[[Event], bool]:
        chunk, state_table, selector = self._compile_chunk(code, state_key)
        return lambda event: self._value_converter.is_truthy(
            self._call_chunk(chunk, self._value_converter.to_lua(selector.select_fields(event)), state_table)
        )

    def compile_statements(self, code: LuaCode, state_key: object) -> Callable[[Event], None]:
        """The returned function mutates the event."""
        chunk, state_table, selector = self._compile_chunk(code, state_key)

        def run_statements(event: Event) -> None:
            fields_before = selector.select_fields(event)
            self._call_chunk(chunk, event_table := self._value_converter.to_lua(fields_before), state_table)
            if type(fields_after := self._value_converter.from_lua(event_table)) is not dict:
                raise EventError("Lua gave the event a field whose name is not text.")
            selector.write_changes(event, fields_before, fields_after)

        return run_statements

    def run_with_watchdog[T](self, function: Callable[[], T], span: Span) -> T:
        """Calls `function`, which runs Lua, on a separate thread, and abandons the thread if one Lua call times out.

        Lua's own timeout hook cannot interrupt a built-in function, such as a pattern match.
        """
        future: Future[T] = Future()

        def run_in_thread() -> None:
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)

        Thread(target=run_in_thread, daemon=True).start()
        call_count, start_time = self._call_count, time.process_time()
        while not wait([future], timeout=0.1).done:
            if call_count != self._call_count or not self._is_in_lua_call:
                call_count, start_time = self._call_count, time.process_time()
            elif time.process_time() - start_time > 2 * EVENT_TIMEOUT_SECONDS:
                raise LuaTimeoutError(_TIMEOUT_MESSAGE, span)
        return future.result()

    def _load_script_file(self, code: LuaCode) -> None:
        chunk, state_table, _ = self._compile_chunk(code, code.span)
        self._has_script_files = True
        try:
            self.run_with_watchdog(
                lambda: self._call_chunk(chunk, self._runtime.table(), state_table, is_script_file=True), code.span
            )
        except (EventError, JobStopError) as error:
            raise EvaluationError(str(error), code.span) from None

    def _compile_chunk(self, code: LuaCode, state_key: object) -> tuple[JsonValue, JsonValue, LuaFieldSelector]:
        try:
            chunk = self._compile_in_sandbox(build_chunk_source(code))
        except lua53.LuaError as error:
            raise RunError(_format_lua_error(str(error)), code.span) from None
        return (
            chunk,
            self._state_table_by_key.setdefault(state_key, self._runtime.table()),
            LuaFieldSelector(code, self._has_script_files),
        )

    def _call_chunk(
        self, chunk: JsonValue, event_table: JsonValue, state_table: JsonValue, *, is_script_file: bool = False
    ) -> JsonValue:
        # The memory limit is lifted between calls, because Lua aborts the process if it runs out of memory outside one.
        self._call_count += 1
        self._is_in_lua_call = True
        self._runtime.set_max_memory(MAX_MEMORY_BYTES)
        try:
            status, result = self._call_in_sandbox(chunk, event_table, state_table, is_script_file)
        except UnicodeDecodeError:
            raise EventError(INVALID_UTF8_MESSAGE) from None
        except lua53.LuaError as error:
            status, result = "failed", "not enough memory" if isinstance(error, MemoryError) else error
        finally:
            self._runtime.set_max_memory(0)
            self._is_in_lua_call = False
        if status == "done":
            return result
        if status == "expired":
            raise JobStopError(_TIMEOUT_MESSAGE)
        if "not enough memory" in str(result):
            raise JobStopError(f"Lua needed more than the limit of {MAX_MEMORY_BYTES // 1024**2} MB.")
        raise EventError(_format_lua_error(str(result)))


def _format_lua_error(message: str) -> str:
    reason = re.sub(r"^(?:.*?:\d+: )+", "", message.partition("\n")[0]).replace("(global '", "(field '")
    return f"Lua failed: {reason.rstrip('.')}."


def _reject_attribute(_object: object, name: object, _is_setting: bool) -> NoReturn:
    raise AttributeError(name)


_HOST_FUNCTIONS = {
    "md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
    "uuid": lambda: str(uuid.uuid4()),
    "in_network": lambda address, network: ipaddress.ip_address(address) in ipaddress.ip_network(network, strict=False),
}
