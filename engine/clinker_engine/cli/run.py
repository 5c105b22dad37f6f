"""`clinker run`. Polars is imported only once there are rows to read."""

import gc
import os
from pathlib import Path

import click

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import OverlaySelection
from clinker_engine.base.diagnostic_text import format_path
from clinker_engine.base.diagnostics import Severity
from clinker_engine.base.workspace import Workspace, to_absolute_path
from clinker_engine.cli.options import add_workspace_options, parse_channel
from clinker_engine.cli.run_console import RunConsole
from clinker_engine.cli.run_signals import cancel_on_signals, ignore_cancellation_signals
from clinker_engine.pipeline.explain import OUTLINE_RENDERERS, explain_plan
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime.errors import ExitCode
from clinker_engine.runtime.group_selectors import evaluate_selector
from clinker_engine.runtime.log import LOG_LEVELS
from clinker_engine.shapes import BYTE_SIZE_SHAPE
lazy from clinker_engine.cli.run_job import run_job
lazy from clinker_engine.cli.run_sample import print_sample
lazy from clinker_engine.cli.run_trace import print_trace
lazy from clinker_engine.runtime.metrics_file import MetricsFileWriter
lazy from clinker_engine.runtime.runner import RunOptions, run_plan
lazy from clinker_engine.runtime.trace.model import DEFAULT_ROW_LIMIT, TraceQuery

_JOB_ONLY_OPTIONS = ("input_path", "context_assignments")
_PIPELINE_ONLY_OPTIONS = ("channel", "groups", "no_auto_groups", "memory_limit", "threads", "batch_id", "force")


def _parse_size(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is not None and not BYTE_SIZE_SHAPE.parse(text):
        raise click.BadParameter(f"`{text}` is not {BYTE_SIZE_SHAPE.description}.")
    return None if text is None else BYTE_SIZE_SHAPE.parse(text)


@click.command("run")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Only check. Nothing is written.")
@click.option(
    "-n",
    "row_limit",
    type=click.IntRange(1),
    metavar="ROWS",
    help="With --dry-run, run this many rows of each source and print the result. With --trace, trace this many.",
)
@click.option(
    "--explain", type=click.Choice(OUTLINE_RENDERERS), is_flag=False, flag_value="text", help="Only print the plan."
)
@click.option("--channel", metavar="PATH|ID", help="Apply a channel: its file, or its id in the catalog.")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Apply a group. May be repeated.")
@click.option("--no-auto-groups", is_flag=True, help="Do not apply the groups that match the channel's labels.")
@click.option(
    "--memory-limit", callback=_parse_size, metavar="SIZE", help="Spill rows to disk above this size. Default: 512M."
)
@click.option("--threads", type=click.IntRange(1), help="The number of compute threads. Default: one per core.")
@click.option("--batch-id", help="The value of $pipeline.batch_id and {batch_id}. Default: random.")
@click.option(
    "--metrics-spool-dir",
    type=click.Path(path_type=Path),
    envvar="CLINKER_METRICS_SPOOL_DIR",
    metavar="DIR",
    help="Write a pipeline run's metrics to a JSON file here. Overrides `pipeline.metrics.spool_dir`.",
)
@click.option("--force", is_flag=True, help="Replace outputs even under `if_exists: error`.")
@click.option("--log-level", type=click.Choice(LOG_LEVELS), default="info", help="The lowest log level to print.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress and no summary.")
@click.option(
    "--input", "input_path", metavar="FILE|-", help="For a job: read events from this file, or from standard input."
)
@click.option(
    "--set", "context_assignments", multiple=True, metavar="KEY=VALUE", help="For a job: set a context value."
)
@click.option("--trace", is_flag=True, help="Print what each node or action does to some rows, and write nothing.")
@click.option("--where", metavar="CXL", help="With --trace, select rows: CXL for a pipeline, Lua for a job.")
@click.option("--node", metavar="NAME", help="With --trace, select among this node's output rows, not a source's.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), help="The format of --trace.")
@add_workspace_options
def command(
    workspace: Workspace,
    file: Path,
    dry_run: bool,
    row_limit: int | None,
    explain: str | None,
    channel: str | None,
    groups: tuple[str, ...],
    no_auto_groups: bool,
    memory_limit: int | None,
    threads: int | None,
    batch_id: str | None,
    metrics_spool_dir: Path | None,
    force: bool,
    log_level: str,
    quiet: bool,
    input_path: str | None,
    context_assignments: tuple[str, ...],
    trace: bool,
    where: str | None,
    node: str | None,
    output_format: str | None,
) -> int:
    """Run a pipeline or an action job.

    \b
    Exit codes:
      0    done
      1    invalid pipeline or arguments
      2    done, with dead letters
      3    stopped by an error in CXL, or by a limit that the pipeline sets
      4    stopped by input that cannot be read, or output that cannot be written
      130  interrupted
    """
    if row_limit and not (dry_run or trace):
        raise click.UsageError("-n needs --dry-run or --trace.")
    if not trace:
        _reject_options(("where", "node", "output_format"), "--trace")
    cancel_on_signals()
    path = to_absolute_path(file)
    selection = OverlaySelection(
        parse_channel(channel), groups, applies_matching_groups=not no_auto_groups, evaluate_selector=evaluate_selector
    )
    analysis = analyze(workspace, path, selection)
    if analysis.kind is FileKind.JOB:
        _reject_options(_PIPELINE_ONLY_OPTIONS, "a pipeline")
        return run_job(
            workspace,
            path,
            input_path=input_path,
            context_assignments=context_assignments,
            is_trace=trace,
            where_condition=where,
            step_label=node,
            output_format=output_format,
            dry_run=dry_run,
            requested_row_limit=row_limit,
            explain_format=explain,
            quiet=quiet,
            log_level=log_level,
        )
    _reject_options(_JOB_ONLY_OPTIONS, "an action job")
    if analysis.kind is not FileKind.PIPELINE:
        raise click.UsageError(f"`{format_path(path)}` is a {analysis.kind.value} file. Only pipelines and jobs run.")
    console = RunConsole(workspace.environment.redact, log_level, quiet=quiet)
    console.print_diagnostics(analysis.diagnostics, Severity.INFORMATION if dry_run else Severity.WARNING)
    if not analysis.is_valid or not (plan := analysis.plan):
        return ExitCode.VALIDATION_ERROR
    if threads := threads or plan.settings.concurrency.threads:
        os.environ["POLARS_MAX_THREADS"] = str(threads)
    if explain:
        click.echo(explain_plan(plan, explain))
        return ExitCode.SUCCESS
    if trace:
        query = TraceQuery(where or "", node, row_limit or DEFAULT_ROW_LIMIT)
        return print_trace(
            plan, console, query, output_format or "text", RunOptions(memory_limit, batch_id, may_use_network=True)
        )
    if dry_run:
        return _execute_dry_run(plan, console, row_limit)

    options = RunOptions(
        memory_limit, batch_id, force_overwrite=force, on_commit=ignore_cancellation_signals, may_use_network=True
    )
    if metrics_spool_dir or (plan.settings.metrics and plan.settings.metrics.spool_dir):
        options = options._replace(observers=[MetricsFileWriter(metrics_spool_dir)])
    gc.freeze()
    with console.show_progress() as on_progress:
        report = run_plan(plan, console.log, options, on_progress)
    console.print_report(report)
    return report.exit_code


def _execute_dry_run(plan: ExecutionPlan, console: RunConsole, row_limit: int | None) -> int:
    if row_limit:
        return print_sample(plan, console, row_limit)
    console.print_dry_run_result(plan)
    return ExitCode.SUCCESS


def _reject_options(option_names: tuple[str, ...], intended_use: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in option_names and context.params[option.name]:
            raise click.UsageError(f"{option.opts[0]} is only for {intended_use}.")
