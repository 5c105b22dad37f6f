"""`clinker run --dry-run -n`: what each sink would get from the first rows of each source."""

import click

from clinker_engine.base.text_format import format_count, format_table
from clinker_engine.cli.run_console import RunConsole
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime import values
from clinker_engine.runtime.batch import Batch
from clinker_engine.runtime.error_handling.failures import create_error_from_first_failure
from clinker_engine.runtime.error_handling.handler import find_fatal_error
from clinker_engine.runtime.errors import ExitCode, RunError
from clinker_engine.runtime.execution.operator import RunContext
from clinker_engine.runtime.preview import preview_plan


def print_sample(plan: ExecutionPlan, console: RunConsole, row_limit: int) -> int:
    """Returns the exit code of a run over only these rows."""
    preview = preview_plan(plan, console.log, row_limit, _allow_network)
    console.print_diagnostics(preview.diagnostics)
    for stage_preview in preview.preview_by_stage.values():
        if (
            error := find_fatal_error(plan, stage_preview.metrics.node_type, stage_preview.failures, preview.origins)
            or stage_preview.error
        ):
            console.print_error(error)
            return error.exit_code
    if error := preview.failure_rate_error:
        console.print_error(error)
        return error.exit_code
    for name, stage_preview in preview.preview_by_stage.items():
        if stage_preview.metrics.node_type == "sink":
            batch = preview.get_rows(Port(name))
            heading = (
                f"{name}: {format_count(batch.height if batch else 0, 'row')}"
                + " from a sample" * stage_preview.is_sampled
            )
            click.echo(console.sanitize(heading) + (f"\n{_format_rows(batch, console)}\n" if batch else "\n"))
    failures = [failure for stage_preview in preview.preview_by_stage.values() for failure in stage_preview.failures]
    console.print_dead_letter_errors(
        [
            create_error_from_first_failure([failure], preview.origins, RunError)
            for failure in failures
            if failure.is_trigger
        ]
    )
    console.print_note(
        console.format_metrics([stage_preview.metrics for stage_preview in preview.preview_by_stage.values()])
        + "\n\nNothing was written."
    )
    return ExitCode.DEAD_LETTERS if failures else ExitCode.SUCCESS


def _allow_network(run_context: RunContext) -> None:
    run_context.may_use_network = True


def _format_rows(batch: Batch, console: RunConsole) -> str:
    column_names = batch.visible_names
    columns = (values.to_text(batch.get_column(name), "T").fill_null("").to_list() for name in column_names)
    rows = [[*map(console.sanitize, column_names)], *zip(*columns, strict=True)]
    return format_table(rows, left_aligned_column_count=len(column_names))
