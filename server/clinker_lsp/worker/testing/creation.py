"""The task for `clinker.createTest`: a test that asserts one previewed row, with only the source rows that it needs."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import YAML_SUFFIXES, FileKind
from clinker_engine.analysis.result import Analysis
from clinker_engine.analysis.test_files.model import CheckedTestFile
from clinker_engine.base.diagnostics import format_names
from clinker_engine.base.yaml.edits import FlowMapping, YamlValue, append_to_list, format_yaml_value
from clinker_engine.cxl.program import walk_reachable_expressions
from clinker_engine.cxl.tree import DocumentFieldRead, Expression, Now, VariableRead
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import ExecutionPlan, PlanStage
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.error_handling.failures import Failure
from clinker_engine.runtime.execution.executor import RunObserver
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.runner import run_plan
from clinker_engine.runtime.testing.given_inputs import create_run_options
from clinker_engine.runtime.testing.matching import Row, pair_rows
from clinker_engine.runtime.testing.runner import batch_to_rows
from clinker_engine.runtime.testing.update_edits import to_yaml_value
from clinker_lsp.features.actions.action import find_unused_name, get_root_mapping
from clinker_lsp.features.edits.change import RefactoringError
from clinker_lsp.features.run_results import format_check_result
from clinker_lsp.features.verification_responses import TestInsertionEdit
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.requests import TestCreationRequest
from clinker_lsp.worker.testing.previewed_row import (
    MAX_INLINE_FILE_KIB,
    PreviewedRow,
    find_previewed_row,
    get_unmasked_rows,
)

_CLOCK_VARIABLE_NAMES = ("start_time", "ingestion_timestamp")
_FILE_DEPENDENT_VARIABLES = frozenset(
    ("$doc", "$source.row", "$source.count", "$source.file", "$source.path", "$source.batch", "$pipeline.total_count")
)


def create_test(context: TaskContext, request: TestCreationRequest) -> TestInsertionEdit:
    """Raises `RefactoringError`. The expected rows come from running the new test, so it passes as written."""
    analysis = context.analyze_file()
    if not analysis.is_valid or (plan := analysis.plan) is None:
        raise RefactoringError(format_check_result(analysis))
    test_path, test_file_analysis = _choose_test_file(context)
    used_test_names = (
        [existing_test.record.name for existing_test in test_file_analysis.value.tests]
        if test_file_analysis and isinstance(test_file_analysis.value, CheckedTestFile)
        else []
    )
    test_mapping: dict[str, YamlValue] = {
        "name": find_unused_name(request.test_name or f"one row of {request.node_name}", used_test_names)
    }
    if context.channel:
        is_channel_path = context.channel.endswith(YAML_SUFFIXES)
        test_mapping["channel"] = (
            _format_relative_path(Path(context.channel), test_path) if is_channel_path else context.channel
        )
    fixed_time = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
    if _reads_clock(plan):
        test_mapping["now"] = fixed_time.isoformat()
    previewed_row = find_previewed_row(context, plan, request, fixed_time.replace(tzinfo=UTC))
    for given_section in previewed_row.iter_given_sections():
        test_mapping["given"] = given_section
        if expectations := _record_expectations(context, test_path, test_mapping, request.node_name, previewed_row):
            break
    else:
        raise RefactoringError(_format_unreproducible_row_message(previewed_row))
    test_mapping |= expectations

    root = get_root_mapping(test_file_analysis)
    if test_file_analysis is None or root is None:
        text = _format_test_file(context, test_path, test_mapping)
        return TestInsertionEdit(
            name=str(test_mapping["name"]), path=str(test_path), previous_text=None, start=0, end=0, text=text
        )
    span, text = append_to_list(root, ["tests"], [test_mapping])
    return TestInsertionEdit(
        name=str(test_mapping["name"]),
        path=str(test_path),
        previous_text=test_file_analysis.file.text,
        start=span.start,
        end=span.end,
        text=text,
    )


def _choose_test_file(context: TaskContext) -> tuple[Path, Analysis | None]:
    """`NAME.test.yaml` beside the pipeline, or a numbered name if that file tests something else."""
    for number in count(1):
        path = context.path.with_name(f"{context.path.stem}{'' if number == 1 else f'_{number}'}.test.yaml")
        if not context.workspace.exists(path):
            break
        analysis = analyze(context.workspace, path, kind=FileKind.TEST)
        if isinstance(analysis.value, CheckedTestFile) and analysis.value.target_path == context.path:
            return path, analysis
    return path, None


def _iter_expressions(plan: ExecutionPlan) -> Iterator[Expression]:
    programs = (program for stage in plan.stages for program in stage.checked_node.programs.values())
    return (*walk_reachable_expressions(program) for program in programs)


def _reads_clock(plan: ExecutionPlan) -> bool:
    return any(
        isinstance(expression, Now)
        or (isinstance(expression, VariableRead) and expression.name in _CLOCK_VARIABLE_NAMES)
        for expression in _iter_expressions(plan)
    )


def _format_unreproducible_row_message(previewed_row: PreviewedRow) -> str:
    variable_names = {
        "$doc" if isinstance(expression, DocumentFieldRead) else f"${expression.scope}.{expression.name}"
        for expression in _iter_expressions(previewed_row.node_plan)
        if isinstance(expression, DocumentFieldRead | VariableRead)
    }
    cause = format_names(sorted(variable_names & _FILE_DEPENDENT_VARIABLES)) or "other rows or undeclared columns"
    source_names = [name for name, rows in previewed_row.required_rows_by_source.items() if rows]
    source_name = min(source_names, key=previewed_row.file_text_by_source.__contains__)
    return (
        f"A test would not reproduce this row, because it depends on {cause}. A created test can include the text of "
        f"only one file for each source, of at most {MAX_INLINE_FILE_KIB} KiB, and not its path. "
        f"Write the test with a small sample file in `given.{source_name}.file`."
    )


def _record_expectations(
    context: TaskContext,
    test_path: Path,
    test_mapping: dict[str, YamlValue],
    node_name: str,
    previewed_row: PreviewedRow,
) -> dict[str, YamlValue] | None:
    """Runs `test_mapping` from an unsaved buffer beside `test_path`, and returns the keys that describe its result.

    Returns None if the result lacks `previewed_row`.
    """
    draft_path = test_path.with_name(f".draft.{test_path.name}")
    context.workspace.set_buffer(
        draft_path, _format_test_file(context, test_path, test_mapping | {"expect": {node_name: {"count": 0}}})
    )
    try:
        analysis = analyze(context.workspace, draft_path, kind=FileKind.TEST)
        assert isinstance(analysis.value, CheckedTestFile)
        [draft_test] = analysis.value.tests
        if not draft_test.is_valid or draft_test.plan is None:
            message = next(diagnostic.message for diagnostic in analysis.diagnostics if diagnostic.is_error)
            raise RefactoringError(f"A test cannot be written for this row. {message}")
        recorder = _ResultRecorder(draft_test.expectations[0].port, previewed_row.port)
        report = run_plan(draft_test.plan, RunLog(), create_run_options(draft_test)._replace(observers=[recorder]))
    finally:
        context.workspace.drop_buffer(draft_path)
    if previewed_row.has_failed:
        is_reproduced = any(pair.is_match for pair in pair_rows(previewed_row.copies, recorder.failed_rows))
    else:
        pairs = pair_rows(previewed_row.copies, recorder.previewed_port_rows)
        is_reproduced = all(pair.is_match for pair in pairs if pair.expected_index is not None)
    if not is_reproduced:
        return None
    if report.error:
        message = draft_test.workspace.environment.redact(report.error.message)
        return {"error": message, "expect": {node_name: {"count": 0}}}
    dead_letter_section: dict[str, YamlValue] = {"dead_letters": recorder.dead_letters} if recorder.dead_letters else {}
    return {"expect": {node_name: {"rows": recorder.rows}}, **dead_letter_section}


class _ResultRecorder(RunObserver):
    _run_context: RunContext

    def __init__(self, expectation_port: Port, previewed_port: Port) -> None:
        self._expectation_port = expectation_port
        self._previewed_port = previewed_port
        self.rows: list[YamlValue] = []
        self.dead_letters: list[YamlValue] = []
        self.previewed_port_rows: list[Row] = []
        self.failed_rows: list[Row] = []

    def on_start(self, run: RunContext) -> None:
        self._run_context = run

    def on_output(self, stage: PlanStage, port: str, batch: Batch) -> None:
        output_port = Port(stage.name, port)
        if output_port == self._expectation_port:
            masks = self._run_context.secrets.get_output_masks(output_port)
            self.rows += map(to_yaml_value, get_unmasked_rows(batch, masks))
        if output_port == self._previewed_port:
            self.previewed_port_rows += batch_to_rows(batch, batch.declared_names)

    def on_failures(self, stage: PlanStage, failures: Sequence[Failure]) -> None:
        for failure in failures:
            self.failed_rows += batch_to_rows(failure.rows, failure.rows.declared_names)

    def on_dead_letters(self, stage: PlanStage, failure: Failure) -> None:
        self.on_failures(stage, [failure])
        rows = get_unmasked_rows(failure.rows, self._run_context.secrets.get_input_masks(stage.name))
        self.dead_letters += (FlowMapping(node=stage.name, row=to_yaml_value(row)) for row in rows)


def _format_test_file(context: TaskContext, test_path: Path, test_mapping: dict[str, YamlValue]) -> str:
    pipeline_file = context.workspace.get_file(context.path)
    document: YamlValue = {"target": _format_relative_path(context.path, test_path), "tests": [test_mapping]}
    return f"{format_yaml_value(document, pipeline_file)}\n".replace("\n", pipeline_file.newline)


def _format_relative_path(target_path: Path, test_path: Path) -> str:
    return f"./{Path(os.path.relpath(target_path, test_path.parent)).as_posix()}"
