"""The errors that stop a run, each with its exit code."""

from clinker_engine.base.exit_codes import ExitCode as ExitCode
from clinker_engine.base.span import Span
from clinker_engine.runtime.origins import RowLocation


class RunError(Exception):
    """`message` consists of complete sentences, and `span` is the relevant part of the pipeline.

    The source row in `location` is printed with the message, so the message need not repeat it.
    """

    exit_code = ExitCode.VALIDATION_ERROR

    def __init__(
        self, message: str, span: Span | None = None, *, location: RowLocation | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.span = span
        self.location = location
        self.code = code

    def __str__(self) -> str:
        return f"{self.location}: {self.message}" if self.location else self.message


class EvaluationError(RunError):
    """CXL evaluation failed, or a limit that the pipeline sets was exceeded."""

    exit_code = ExitCode.EVALUATION_ERROR


class InputOutputError(RunError):
    """Input cannot be read as declared, or output cannot be written."""

    exit_code = ExitCode.IO_ERROR


class RunCancelledError(RunError):
    exit_code = ExitCode.INTERRUPTED

    def __init__(self) -> None:
        super().__init__("The run was interrupted. Nothing was written.")
