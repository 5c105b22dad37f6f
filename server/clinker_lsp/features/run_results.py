"""The result of `clinker.run`, and the messages that summarize a check or a run."""

from pathlib import Path
from typing import NotRequired, TypedDict

from clinker_engine.analysis.result import Analysis
from clinker_engine.base.diagnostics import Diagnostic, Severity
from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.base.text_format import format_count
from clinker_lsp.features.preview.serialized_diagnostics import SerializedDiagnostic
from clinker_lsp.state.project import Project


class RunOutput(TypedDict):
    node: str
    path: str
    rows: int


class EditorRunResult(TypedDict):
    exitCode: int
    outputs: list[RunOutput]
    deadLetters: int
    deadLetterPaths: list[str]
    message: str
    """Why the run stopped, if it did."""
    failures: list[SerializedDiagnostic]
    engineMissing: NotRequired[bool]


def create_failed_run_result(message: str, exit_code: int = ExitCode.VALIDATION_ERROR) -> EditorRunResult:
    return EditorRunResult(
        exitCode=exit_code, outputs=[], deadLetters=0, deadLetterPaths=[], message=message, failures=[]
    )


def format_check_result(analysis: Analysis) -> str:
    return format_diagnostic_summary(analysis.file.path.name, analysis.diagnostics)


def format_diagnostic_summary(file_name: str, diagnostics: list[Diagnostic]) -> str:
    """The result of checking the file `file_name`, in a sentence or two."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.is_error]
    if not errors:
        warning_count = sum(diagnostic.rule.severity is Severity.WARNING for diagnostic in diagnostics)
        return (
            f"{file_name} is valid, with {format_count(warning_count, 'warning')}."
            if warning_count
            else f"{file_name} is valid."
        )
    span = errors[0].span
    location = f"{span.path.name}:{span.file.get_position(span.start).line + 1}"
    return f"{file_name} has {format_count(len(errors), 'error')}. {location}: {errors[0].message}"


def format_run_summary(project: Project, result: EditorRunResult) -> str:
    if result["message"]:
        return result["message"]
    output_summaries = [
        f"{format_count(output['rows'], 'row')} to {project.format_path(Path(output['path']))}"
        for output in result["outputs"]
    ]
    text = f"Wrote {', '.join(output_summaries) or 'no file'}."
    if result["deadLetters"]:
        paths_text = ", ".join(project.format_path(Path(path)) for path in result["deadLetterPaths"])
        text += f" {format_count(result['deadLetters'], 'dead letter')}{paths_text and f', in {paths_text}'}."
    return text
