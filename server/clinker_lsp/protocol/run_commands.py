"""The commands that check, explain and run the unsaved text of a file."""

from functools import partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from clinker_engine.analysis.job_outline import explain_job
from clinker_engine.base.diagnostic_export import to_json_object
from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.pipeline.explain import OUTLINE_RENDERERS, explain_plan
from clinker_lsp.features.channels import format_channel_label
from clinker_lsp.features.preconditions import check_with_run_preconditions, list_missing_preconditions
from clinker_lsp.features.preview.serialized_diagnostics import deserialize_diagnostic, serialize_diagnostic
from clinker_lsp.features.run_results import (
    EditorRunResult,
    create_failed_run_result,
    format_check_result,
    format_diagnostic_summary,
    format_run_summary,
)
from clinker_lsp.protocol.commands import show_message_unless_plugin, show_result_unless_plugin
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.isolated_tasks import TaskCancelledError, run_isolated_task
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import ENGINE_MISSING_MESSAGE, WorkerError
from clinker_lsp.worker.requests import RunRequest

_EXTENSION_BY_PLAN_FORMAT = {"text": "txt", "mermaid": "mmd"}
_running_paths: set[Path] = set()


async def handle_dry_run(server: ClinkerServer, invocation: CommandInvocation) -> object:
    diagnostics = _check_and_publish_errors(server, invocation)
    is_valid = not any(diagnostic.is_error for diagnostic in diagnostics)
    summary = format_diagnostic_summary(invocation.path.name, diagnostics)
    show_message_unless_plugin(server, summary, lsp.MessageType.Info if is_valid else lsp.MessageType.Error)
    json_diagnostics = [to_json_object(diagnostic) | {"path": str(diagnostic.span.path)} for diagnostic in diagnostics]
    return {"ok": is_valid, "diagnostics": json_diagnostics, **list_missing_preconditions(diagnostics)}


def _check_and_publish_errors(server: ClinkerServer, invocation: CommandInvocation) -> list[Diagnostic]:
    """Checks as a run does, and underlines the errors that the editor's own check does not report."""
    project = server.project
    diagnostics = check_with_run_preconditions(project, invocation.path, invocation.channel)
    if invocation.path in project.open_files and invocation.channel == project.channel_by_pipeline.get(invocation.path):
        project.runtime_diagnostics.setdefault(invocation.path, {})["preconditions"] = [
            deserialize_diagnostic(project.workspace, serialize_diagnostic(diagnostic))
            for diagnostic in diagnostics
            if diagnostic.is_error and invocation.analysis.is_valid
        ]
        server.notify_changed()
    return diagnostics


async def handle_explain(server: ClinkerServer, invocation: CommandInvocation) -> object:
    analysis, format_name = invocation.analysis, str(invocation.arguments.get("format") or "text")
    if format_name not in OUTLINE_RENDERERS:
        raise JsonRpcInvalidParams(f"`format` must be one of {', '.join(OUTLINE_RENDERERS)}.")
    if analysis.is_valid and isinstance(analysis.value, CheckedJob):
        text = explain_job(analysis.value, format_name)
    elif analysis.is_valid and analysis.plan:
        text = explain_plan(analysis.plan, format_name)
    else:
        show_message_unless_plugin(
            server, text := f"There is no plan to show. {format_check_result(analysis)}", lsp.MessageType.Error
        )
        return {"ok": False, "text": text}
    show_result_unless_plugin(
        server, f"{invocation.path.stem}.plan.{_EXTENSION_BY_PLAN_FORMAT.get(format_name, format_name)}", text
    )
    return {"ok": True, "text": text}


async def handle_run(server: ClinkerServer, invocation: CommandInvocation) -> object:
    if not invocation.analysis.is_valid:
        result = create_failed_run_result(format_check_result(invocation.analysis))
    elif invocation.path in _running_paths:
        result = create_failed_run_result(f"{invocation.path.name} is already running.")
    else:
        _running_paths.add(invocation.path)
        try:
            result = await _run_and_publish_failures(server, invocation)
        finally:
            _running_paths.discard(invocation.path)
    message_type_by_exit_code: dict[int, lsp.MessageType] = {
        ExitCode.SUCCESS: lsp.MessageType.Info,
        ExitCode.DEAD_LETTERS: lsp.MessageType.Warning,
        ExitCode.INTERRUPTED: lsp.MessageType.Warning,
    }
    channel_label = invocation.channel and format_channel_label(invocation.channel)
    summary = format_run_summary(server.project, result) + (f" Channel: {channel_label}." if channel_label else "")
    show_message_unless_plugin(
        server, summary, message_type_by_exit_code.get(result["exitCode"], lsp.MessageType.Error)
    )
    has_failed = result["exitCode"] not in message_type_by_exit_code
    diagnostics = _check_and_publish_errors(server, invocation) if has_failed else []
    return {**result, "channel": channel_label, **list_missing_preconditions(diagnostics)}


async def _run_and_publish_failures(server: ClinkerServer, invocation: CommandInvocation) -> EditorRunResult:
    project = server.project
    project.runtime_diagnostics.get(invocation.path, {}).pop("preconditions", None)
    texts_before_run = {path: file.text for path, file in project.open_files.items()}
    result = await _run_in_worker(server, invocation)
    affected_paths = {invocation.path, *(Path(failure["file_range"][0]) for failure in result["failures"])}
    if invocation.path in texts_before_run and all(
        project.workspace.get_buffer_text_by_path().get(path) == texts_before_run.get(path) for path in affected_paths
    ):
        diagnostics = [deserialize_diagnostic(project.workspace, failure) for failure in result["failures"]]
        project.runtime_diagnostics.setdefault(invocation.path, {})["run"] = diagnostics
        for data_path in {note.span.path for diagnostic in diagnostics for note in diagnostic.notes}:
            on_change = partial(_clear_run_diagnostics, server, data_path)
            server.data_file_poller.watch_paths(invocation.path, ("run", data_path), [data_path], on_change)
        server.notify_changed()
    return result


def _clear_run_diagnostics(server: ClinkerServer, data_path: Path) -> None:
    server.project.clear_run_failures_for_data_files({data_path})
    server.notify_changed()


async def _run_in_worker(server: ClinkerServer, invocation: CommandInvocation) -> EditorRunResult:
    try:
        return await run_isolated_task(server, invocation, f"Running {invocation.path.name}", RunRequest())
    except TaskCancelledError:
        return create_failed_run_result("The run was cancelled.", ExitCode.INTERRUPTED)
    except WorkerError as error:
        result = create_failed_run_result(str(error))
        result["engineMissing"] = str(error) == ENGINE_MISSING_MESSAGE
        return result


def register(server: ClinkerServer) -> None:
    server.add_command("clinker.dryRun", partial(handle_dry_run, server))
    server.add_command("clinker.explain", partial(handle_explain, server))
    server.add_command("clinker.run", partial(handle_run, server))
