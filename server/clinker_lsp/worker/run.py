"""The worker's task for `clinker.run`."""

from clinker_engine.analysis.editor_run_rules import ROWS_FAILED, RUN_FAILED
from clinker_engine.jobs.job import CheckedJob
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import RunReport
from clinker_engine.runtime.runner import RunOptions, run_plan
from clinker_lsp.features.preview.serialized_diagnostics import serialize_diagnostic
from clinker_lsp.features.run_results import EditorRunResult, RunOutput, create_failed_run_result, format_check_result
from clinker_lsp.worker import jobs
from clinker_lsp.worker.context import TaskContext
from clinker_lsp.worker.diagnostics import serialize_run_error


def run_file(context: TaskContext) -> EditorRunResult:
    """Analyzes the file again, because an unset environment variable is an error in a run."""
    analysis = context.analyze_file()
    if not analysis.is_valid:
        return create_failed_run_result(format_check_result(analysis))

    if isinstance(analysis.value, CheckedJob):
        return _build_result(context, jobs.run_job_for_editor(analysis.value, context.report_run_progress))
    if analysis.plan is None:
        return create_failed_run_result(
            f"{context.path.name} is a {analysis.kind.value} file. Only pipelines and jobs run."
        )
    options = RunOptions(may_use_network=True)
    return _build_result(context, run_plan(analysis.plan, RunLog(), options, context.report_run_progress))


def _build_result(context: TaskContext, report: RunReport) -> EditorRunResult:
    redact = context.workspace.environment.redact
    rule, errors = (RUN_FAILED, [report.error]) if report.error else (ROWS_FAILED, report.first_error_per_location)
    return EditorRunResult(
        exitCode=int(report.exit_code),
        outputs=[
            RunOutput(node=redact(node_name), path=str(path), rows=row_count)
            for node_name, path, row_count in report.outputs
        ],
        deadLetters=report.dead_letter_count,
        deadLetterPaths=[str(output_file.path) for output_file in report.dead_letter_files],
        message=redact(str(report.error or "")),
        failures=[
            *(serialize_run_error(context, rule, error, error.span) for error in errors if error.span),
            *map(serialize_diagnostic, report.diagnostics),
        ],
    )
