"""The commands that list, run and create tests."""

from functools import partial
from pathlib import Path

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException, JsonRpcInvalidParams

from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.test_files.model import CheckedTestFile
from clinker_engine.base.source import SourceFile
from clinker_engine.base.span import Edit, Span
from clinker_lsp.features.edits.change import WorkspaceChange
from clinker_lsp.features.verification_responses import TestInsertionEdit
from clinker_lsp.protocol.commands import show_message_unless_plugin, show_result_unless_plugin
from clinker_lsp.protocol.editing import apply_change
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.isolated_tasks import run_isolated_task
from clinker_lsp.protocol.live_tests import LiveTestRunner
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerError
from clinker_lsp.worker.requests import TestCreationRequest


async def handle_list_tests(server: ClinkerServer, invocation: CommandInvocation | None) -> object:
    """Lists the tests of the whole workspace, of one test file, or of the file that they target."""
    project, documents = server.project, server.documents
    if invocation is None:
        open_paths = (path for path in project.open_files if project.get_file_kind(path) is FileKind.TEST)
        paths = sorted({*project.index.iter_paths(FileKind.TEST), *open_paths})
    elif invocation.analysis.kind is FileKind.TEST:
        paths = [invocation.path]
    else:
        paths = project.find_dependents(invocation.path, FileKind.TEST)
    return [
        {
            "uri": documents.get_uri(path),
            "target": test_file.target_path and documents.get_uri(test_file.target_path),
            "tests": [
                {"name": str(test.record.name), "range": documents.to_range(test.record.name.span)}
                for test in test_file.tests
                if test.record.name
            ],
        }
        for path in paths
        if (analysis := project.get_analysis(path)) and isinstance(test_file := analysis.value, CheckedTestFile)
    ]


async def handle_run_tests(server: ClinkerServer, runner: LiveTestRunner, invocation: CommandInvocation) -> object:
    if invocation.analysis.kind is not FileKind.TEST:
        raise JsonRpcInvalidParams(f"{invocation.path.name} is not a test file.")
    test_names = invocation.arguments.get("names")
    if test_names is not None and not (
        isinstance(test_names, list) and all(isinstance(name, str) for name in test_names)
    ):
        raise JsonRpcInvalidParams("`names` must be a list of test names.")
    try:
        results = await runner.run_file(invocation.path, test_names)
    except WorkerError as error:
        raise _create_request_error(str(error)) from None
    show_result_unless_plugin(server, f"{invocation.path.stem}.txt", str(results["text"]))
    return results


async def handle_create_test(server: ClinkerServer, invocation: CommandInvocation) -> object:
    node_name, row_id = invocation.get_string_argument("node"), invocation.get_row_id()
    if invocation.analysis.kind is not FileKind.PIPELINE or not node_name or row_id is None:
        raise JsonRpcInvalidParams(
            "`clinker.createTest` needs a pipeline, and the `node` and `rowId` of a previewed row."
        )
    request = TestCreationRequest(node_name, row_id, invocation.get_string_argument("name"))
    try:
        insertion = await run_isolated_task(server, invocation, "Creating a test", request)
    except WorkerError as error:
        raise _create_request_error(str(error)) from None
    path, (change, name_span) = Path(insertion["path"]), _build_change(server, insertion)
    name_range = server.documents.to_range(name_span)
    await apply_change(server, change, "Create a test")
    show_message_unless_plugin(server, f"Added the test `{insertion['name']}` to {path.name}.")
    return {"uri": server.documents.get_uri(path), "name": insertion["name"], "range": name_range}


def _build_change(server: ClinkerServer, insertion: TestInsertionEdit) -> tuple[WorkspaceChange, Span]:
    """Also returns the span that the new test's `name` key will have."""
    path, workspace, text = Path(insertion["path"]), server.project.workspace, insertion["text"]
    file = workspace.get_file(path) if workspace.exists(path) else None
    if (file and file.text) != insertion["previous_text"]:
        raise _create_request_error(f"{path.name} changed while the test was being created. Try again.")
    name_offset = insertion["start"] + text.index("name:")
    updated_file = SourceFile(path, (insertion["previous_text"] or "")[: insertion["start"]] + text)
    name_span = Span.from_offsets(updated_file, name_offset, name_offset + len("name"))
    if file is None:
        return WorkspaceChange(created_files={path: text}), name_span
    return WorkspaceChange([Edit(Span.from_offsets(file, insertion["start"], insertion["end"]), text)]), name_span


def _create_request_error(message: str) -> JsonRpcException:
    return JsonRpcException(message, lsp.LSPErrorCodes.RequestFailed)


def register(server: ClinkerServer, runner: LiveTestRunner) -> None:
    server.add_command("clinker.tests", partial(handle_list_tests, server))
    server.command_handlers_without_uri["clinker.tests"] = partial(handle_list_tests, server, None)
    server.add_command("clinker.test", partial(handle_run_tests, server, runner))
    server.add_command("clinker.createTest", partial(handle_create_test, server))
