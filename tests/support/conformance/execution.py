"""Runs the command of a case in a temporary directory, in this process or with a given binary."""

import atexit
import contextlib
import gc
import io
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from clinker_engine.cli import cxl as cxl_cli
from clinker_engine.cli import main as clinker_cli
from tests.support.conformance.case import STDOUT_FILE, Case
from tests.support.conformance.mock_rest_endpoint import serve_case_endpoint

COMMAND_TIMEOUT_SECONDS = 60

_ENTRY_POINT_BY_PROGRAM = {"clinker": clinker_cli.main, "cxl": cxl_cli.main}

type ProcessOutput = tuple[int, bytes, bytes]
"""The exit code, standard output and standard error."""


@dataclass(frozen=True)
class CommandResult:
    """What a command printed and changed. Hidden files are ignored."""

    exit_code: int
    stdout: bytes
    stderr: bytes
    written_files: dict[str, bytes]
    """The files that were created, or whose content changed."""
    removed_files: set[str]

    @property
    def console_text(self) -> str:
        return (self.stdout + self.stderr).decode(errors="replace")

    @property
    def has_traceback(self) -> bool:
        return "Traceback (most recent call last)" in self.console_text


class CommandTimeout(BaseException):
    """Not an `Exception`, so that the command cannot catch it."""


def run_in_process(case: Case, arguments: list[str] | None = None) -> CommandResult:
    """Run `case` on our engine, with `arguments` instead of its `run` header if they are given.

    As in a real process, an uncaught exception gives a traceback and exit code 1. Call this from the main thread.
    """
    return _run_in_temporary_directory(case, lambda cwd: _call_entry_point(arguments or case.arguments, cwd, case))


def run_binary(case: Case, binary: Path, arguments: list[str] | None = None) -> CommandResult:
    """Run `case` in a subprocess. `binary` is the `clinker` executable, and `cxl` is expected beside it.

    Raises `subprocess.TimeoutExpired` after `COMMAND_TIMEOUT_SECONDS`.
    """
    program, *program_arguments = arguments or case.arguments
    executable = binary.absolute() if program == "clinker" else binary.absolute().with_name(program)

    def run_subprocess(cwd: Path) -> ProcessOutput:
        process = subprocess.run(
            [executable, *program_arguments],
            cwd=cwd,
            env=os.environ | case.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
        )
        return process.returncode, process.stdout, process.stderr

    return _run_in_temporary_directory(case, run_subprocess)


def _run_in_temporary_directory(case: Case, run_command: Callable[[Path], ProcessOutput]) -> CommandResult:
    with tempfile.TemporaryDirectory(prefix="conformance-") as parent_directory:
        # A level of its own, so that a case that writes to `..` stays inside the temporary directory.
        directory = Path(parent_directory, "case").resolve()
        case.unpack(directory)
        files_before = _read_visible_files(directory)
        with serve_case_endpoint(directory):
            exit_code, stdout, stderr = run_command(directory / case.working_directory)
        files_after = _read_visible_files(directory)
    written_files = {name: content for name, content in files_after.items() if files_before.get(name) != content}
    if STDOUT_FILE in case.expected_files:
        written_files[STDOUT_FILE] = stdout
    return CommandResult(exit_code, stdout, stderr, written_files, files_before.keys() - files_after.keys())


def _read_visible_files(directory: Path) -> dict[str, bytes]:
    paths = (path.relative_to(directory) for path in sorted(directory.rglob("*")) if path.is_file())
    visible_paths = (path for path in paths if not any(part.startswith(".") for part in path.parts))
    return {path.as_posix(): (directory / path).read_bytes() for path in visible_paths}


def _call_entry_point(arguments: list[str], cwd: Path, case: Case) -> ProcessOutput:
    _initialize_polars_thread_pool()
    stdin, stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(3))
    with (
        contextlib.chdir(cwd),
        mock.patch.dict(os.environ, case.environment),
        mock.patch.multiple(sys, argv=arguments, stdin=stdin, stdout=stdout, stderr=stderr),
        _restore_signal_handlers(),
        _restore_gc_settings(),
        _raise_on_timeout(COMMAND_TIMEOUT_SECONDS),
    ):
        exit_code = 0
        try:
            _ENTRY_POINT_BY_PROGRAM[arguments[0]]()
        except SystemExit as system_exit:
            exit_code = int(system_exit.code or 0)
        except Exception, CommandTimeout:
            exit_code = 1
            traceback.print_exc()
    return exit_code, stdout.buffer.getvalue(), stderr.buffer.getvalue()


def _initialize_polars_thread_pool() -> None:
    """Polars sizes its thread pool once for each process, so the `threads` setting of a case must not reach it."""
    import clinker_engine.runtime  # noqa: F401, I001 (it configures the allocator, which must precede the next import)
    import polars

    polars.thread_pool_size()


@contextlib.contextmanager
def _restore_signal_handlers() -> Iterator[None]:
    handler_by_signal = {
        signal_number: signal.getsignal(signal_number)
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
    }
    try:
        yield
    finally:
        for signal_number, handler in handler_by_signal.items():
            signal.signal(signal_number, handler)


@contextlib.contextmanager
def _restore_gc_settings() -> Iterator[None]:
    was_enabled, thresholds = gc.isenabled(), gc.get_threshold()
    try:
        # Unfreezing would move every object to the oldest generation, where a finished case would stay uncollected.
        with mock.patch.object(gc, "freeze", _skip_freeze):
            yield
    finally:
        atexit.unregister(_skip_freeze)
        gc.set_threshold(*thresholds)
        (gc.enable if was_enabled else gc.disable)()


def _skip_freeze() -> None:
    pass


@contextlib.contextmanager
def _raise_on_timeout(seconds: int) -> Iterator[None]:
    def raise_timeout(*_: object) -> None:
        raise CommandTimeout(f"the command did not finish within {seconds} seconds")

    signal.signal(signal.SIGALRM, raise_timeout)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
