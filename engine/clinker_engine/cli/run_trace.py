"""`clinker run --trace` for a pipeline: what happens to selected rows at each node."""

import json

import click

from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.base.text_format import format_count
from clinker_engine.cli.run_console import RunConsole
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.runner import RunOptions
from clinker_engine.runtime.trace.model import TraceQuery
from clinker_engine.runtime.trace.render import format_trace, to_json
from clinker_engine.runtime.trace.tracer import trace_rows


def print_trace(
    plan: ExecutionPlan, console: RunConsole, query: TraceQuery, output_format: str, options: RunOptions
) -> int:
    """Returns the exit code of the error that would stop a run, or else 0."""
    try:
        with console.show_progress() as on_progress:
            result = trace_rows(plan, console.log, query, options, on_progress)
    except RunError as error:
        console.print_error(error)
        return ExitCode.VALIDATION_ERROR
    if output_format == "json":
        click.echo(json.dumps(to_json(result), indent=2))
    elif result.row_traces:
        click.echo(format_trace(result) + "\n")
    if result.untraced_row_count:
        count_text = format_count(result.untraced_row_count, "more source row")
        console.print_note(f"Not shown: {count_text} that contributed to the selected rows. Increase -n to show more.")
    if result.error:
        console.print_error(result.error)
        return result.error.exit_code
    console.print_note("Nothing was written." if result.row_traces else "No row was selected. Nothing was written.")
    return ExitCode.SUCCESS
