"""The exit codes of a run, for the command line and the editor."""

from enum import IntEnum


class ExitCode(IntEnum):
    SUCCESS = 0
    VALIDATION_ERROR = 1
    DEAD_LETTERS = 2
    EVALUATION_ERROR = 3
    IO_ERROR = 4
    INTERRUPTED = 130
