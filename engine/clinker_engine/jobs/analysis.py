"""Checks a job and the files that it refers to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from clinker_engine.base.diagnostics import Diagnostic
from clinker_engine.base.fragment import UNSET_VARIABLE_MARKER, Fragment
from clinker_engine.base.patterns.glob import GlobError, compile_glob
from clinker_engine.base.rules import UNREADABLE_FILE
from clinker_engine.base.span import Span
from clinker_engine.base.workspace import UnreadableFileError, Workspace, to_absolute_path
from clinker_engine.base.yaml.document import YamlDocument
from clinker_engine.base.yaml.tree import YamlMapping, get_diagnostic_span
from clinker_engine.jobs import lints, rules
from clinker_engine.jobs.actions.documents import TokenizeAction
from clinker_engine.jobs.actions.enrichment import CsvStringifyAction, EnrichAction, ScriptAction
from clinker_engine.jobs.actions.validation import AssertAction, AssertSchema
from clinker_engine.jobs.connectors import FileOutput, FilesInput
from clinker_engine.jobs.context import JobContext
from clinker_engine.jobs.file import JOB_FILE_SHAPE
from clinker_engine.jobs.job import ENDPOINT_CONTEXT_KEY, LUA_INIT_FILE_NAME, CheckedJob
from clinker_engine.jobs.json_schema import parse_json_schema
from clinker_engine.jobs.lookup_tables import read_lookup_columns
from clinker_engine.jobs.lua.code import parse_lua
from clinker_engine.shapes import SpannedString
from clinker_engine.shapes.rules import INVALID_VALUE

_parse_lua_statements = partial(parse_lua, is_block=True)


def check_job(workspace: Workspace, document: YamlDocument, context_overrides: Mapping[str, str]) -> CheckedJob:
    diagnostics: list[Diagnostic] = []
    root, path = document.root, document.file.path
    name = root.get_text("name") if isinstance(root, YamlMapping) else None
    context = JobContext(root, name or path.stem, context_overrides, diagnostics)
    if root and ("{{" in document.file.text or "@{" in document.file.text):
        diagnostics += document.diagnostics
        record = (
            JOB_FILE_SHAPE.read(context.substitute(root), diagnostics, get_diagnostic_span(root))
            or JOB_FILE_SHAPE.fallback
        )
    else:
        record = JOB_FILE_SHAPE.read_document(document, diagnostics)
    job = CheckedJob(workspace, path, record, context)
    _ReferencedFileChecker(job, diagnostics).check()
    final_event_fields = job.get_fields_after_first_steps(len(job.steps))
    diagnostics += lints.check_output_input_field(record, final_event_fields)
    diagnostics += final_event_fields.diagnostics
    diagnostics += lints.check_action_order(record)
    diagnostics += _check_lua_functions(job)
    diagnostics += _check_model_settings(job)
    diagnostics += _check_csv_headers(job)
    if isinstance(root, YamlMapping):
        diagnostics += (
            diagnostic
            for name in ("context", "input", "output")
            for diagnostic in lints.check_inline_secrets(root.get(name))
        )
    job.diagnostics = diagnostics
    return job


def _check_lua_functions(job: CheckedJob) -> Iterator[Diagnostic]:
    script_actions = [action for action in job.record.actions if isinstance(action, ScriptAction)]
    if not all(action.load in job.lua_code_by_path_text for action in script_actions if action.load):
        return  # A file that could not be read may define any function.
    defined_names = job.lua_global_names
    for code in job.lua_code_by_path_text.values():
        yield from code.check_function_calls(defined_names)
    defined_names |= {name for action in script_actions if action.run for name in action.run.assigned_names}
    for code in (code for action in job.record.actions for code in action.lua_snippets):
        yield from code.check_function_calls(defined_names)


def _check_model_settings(job: CheckedJob) -> Iterator[Diagnostic]:
    for model_settings in job.all_model_settings:
        yield from lints.check_inline_secrets(model_settings.yaml)
        if not model_settings.has_errors and job.get_model_endpoint(model_settings) is None:
            message = (
                f"To run this job locally, set `endpoint` to a URL, or run with `--set {ENDPOINT_CONTEXT_KEY}=URL`."
            )
            yield rules.INFER_WITHOUT_ENDPOINT.create_diagnostic(
                model_settings.diagnostic_span, f"There is no default host. {message}"
            )


def _check_csv_headers(job: CheckedJob) -> Iterator[Diagnostic]:
    for action in job.record.actions:
        if isinstance(action, CsvStringifyAction) and action.header and action is not job.get_csv_header_action():
            message = f"The header is written only if the output has `input-field: {action.output_field}`."
            yield rules.UNUSED_CSV_HEADER.create_diagnostic(action.get_key_span("header"), message)


class _ReferencedFileChecker:
    """Checks the paths of a job, and loads its Lua and schema files. It reads nothing outside the workspace."""

    def __init__(self, job: CheckedJob, diagnostics: list[Diagnostic]) -> None:
        self._job = job
        self._diagnostics = diagnostics

    def check(self) -> None:
        job = self._job
        for step in job.steps:
            match step:
                case FilesInput():
                    for pattern in (step.path, *step.include):
                        self._check_path_is_usable(job.directory, pattern, pattern.span)
                    for pattern in (step.path, *step.include, *step.exclude):
                        self._check_glob(pattern)
                case FileOutput():
                    self._check_path_is_usable(
                        job.output_directory, step.path.literal_prefix, step.get_value_span("path")
                    )
                case ScriptAction(load=SpannedString() as path_text):
                    self._load_file(path_text, path_text.span, _parse_lua_statements, job.lua_code_by_path_text)
                case AssertAction(schema=AssertSchema(schema_file=SpannedString() as path_text)):
                    self._load_file(path_text, path_text.span, parse_json_schema, job.json_schema_by_path_text)
                case EnrichAction():
                    self._check_lookup_table(step)
                case TokenizeAction(tokenizer_file=SpannedString() as path_text):
                    self._resolve_existing_file(path_text)
        first_lua_action = next((action for action in job.record.actions if action.lua_snippets), None)
        if first_lua_action and job.workspace.exists(job.directory / LUA_INIT_FILE_NAME):
            self._load_file(
                LUA_INIT_FILE_NAME, first_lua_action.diagnostic_span, _parse_lua_statements, job.lua_code_by_path_text
            )

    def _check_path_is_usable(self, directory: Path, path_text: str, span: Span) -> bool:
        if message := self._job.find_path_error(directory, path_text):
            self._diagnostics.append(rules.JOB_PATH_OUTSIDE_WORKSPACE.create_diagnostic(span, message))
        return not message and UNSET_VARIABLE_MARKER not in path_text

    def _check_glob(self, pattern: SpannedString) -> None:
        try:
            compile_glob(pattern)
        except GlobError as error:
            if not self._job.workspace.exists(to_absolute_path(self._job.directory / pattern)):
                self._diagnostics.append(INVALID_VALUE.create_diagnostic(pattern.span, str(error)))

    def _resolve_existing_file(self, path_text: SpannedString) -> Path | None:
        """The absolute path for `path_text`, if it exists and may be read."""
        if not path_text or not self._check_path_is_usable(self._job.directory, path_text, path_text.span):
            return None
        if self._job.workspace.exists(path := to_absolute_path(self._job.directory / path_text)):
            return path
        self._diagnostics.append(
            rules.MISSING_REFERENCED_FILE.create_diagnostic(path_text.span, f"The file `{path_text}` does not exist.")
        )
        return None

    def _check_lookup_table(self, action: EnrichAction) -> None:
        if not (path := self._resolve_existing_file(action.lookup_file)) or action.has_errors or not path.is_file():
            return
        workspace = self._job.workspace

        def read_columns() -> Sequence[str] | None:
            workspace.get_version(path)
            return read_lookup_columns(path, action)

        column_names = workspace.memoize(
            path, (read_lookup_columns, action.delim, *map(str, action.used_lookup_columns)), read_columns
        )
        if column_names is None:
            return
        missing_columns = [column for column in action.used_lookup_columns if column not in column_names]
        for column in missing_columns:
            message = f"`{action.lookup_file}` has no column `{column}`."
            self._diagnostics.append(
                rules.MISSING_LOOKUP_COLUMN.diagnose_unknown_name(column.span, message, column, column_names)
            )
        if not missing_columns:
            self._job.lookup_header_by_action[action] = column_names

    def _load_file[T](
        self,
        path_text: str,
        span: Span,
        parse: Callable[[Fragment, list[Diagnostic]], T | None],
        value_by_path: dict[str, T],
    ) -> None:
        workspace, path = self._job.workspace, to_absolute_path(self._job.directory / path_text)

        def read_and_parse() -> tuple[T | None, list[Diagnostic]]:
            file_diagnostics: list[Diagnostic] = []
            return parse(Fragment.from_file(workspace.get_file(path)), file_diagnostics), file_diagnostics

        if not self._check_path_is_usable(self._job.directory, path_text, span):
            return
        try:
            value, file_diagnostics = workspace.memoize(path, parse, read_and_parse)
        except UnreadableFileError as error:
            value, file_diagnostics = None, [UNREADABLE_FILE.create_diagnostic(span, str(error))]
        self._diagnostics += file_diagnostics
        if value is not None:
            value_by_path[path_text] = value
