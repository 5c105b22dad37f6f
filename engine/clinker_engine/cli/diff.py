"""`clinker diff`. Polars is imported only once there are rows to read."""

import json
import shutil
from functools import partial
from pathlib import Path

import click

from clinker_engine.analysis.analyze import analyze
from clinker_engine.analysis.file_kinds import FileKind
from clinker_engine.analysis.result import OverlaySelection
from clinker_engine.analysis.revisions import RevisionError, RevisionWorkspace
from clinker_engine.base.diagnostic_text import format_path
from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.base.workspace import Workspace, to_absolute_path
from clinker_engine.cli.options import add_workspace_options, parse_channel
from clinker_engine.cli.run_console import RunConsole
from clinker_engine.cli.run_signals import cancel_on_signals
from clinker_engine.pipeline.overlays.channels import list_channels
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime.diff.model import DEFAULT_EXAMPLE_LIMIT, PipelineDiff, diff_to_json
from clinker_engine.runtime.diff.render import format_markdown, format_text
from clinker_engine.runtime.errors import RunCancelledError, RunError
from clinker_engine.runtime.group_selectors import evaluate_selector
lazy from clinker_engine.runtime.diff.upstream import diff_engines
lazy from clinker_engine.runtime.diff.version_comparison import DiffOptions, diff_plans

EXIT_DIFFERENT, EXIT_NOT_COMPARED = 1, 2
_FORMATTER_BY_NAME = {
    "text": format_text,
    "json": lambda diff: json.dumps(diff_to_json(diff), indent=2),
    "markdown": format_markdown,
}

type _ChannelPathOrId = Path | str | None


@click.command("diff")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--base", metavar="REV|FILE", help="Compare with this git revision or pipeline file. Default: HEAD.")
@click.option("--engine", metavar="BINARY", help="Compare this engine with this upstream `clinker` binary instead.")
@click.option("--channel", metavar="PATH|ID", help="Apply a channel to both sides: its file, or its id in the catalog.")
@click.option("--all-channels", is_flag=True, help="Compare without a channel, and under each channel of the pipeline.")
@click.option(
    "-n", "row_limit", type=click.IntRange(1), metavar="ROWS", help="Read only this many rows of each source."
)
@click.option(
    "--key",
    "key_options",
    multiple=True,
    metavar="SINK=COLUMN,...",
    help="Pair a sink's rows by these columns. May be repeated.",
)
@click.option(
    "--examples",
    "example_limit",
    type=click.IntRange(0),
    default=DEFAULT_EXAMPLE_LIMIT,
    show_default=True,
    help="The number of added, removed and changed rows to show for each sink.",
)
@click.option(
    "--format", "output_format", type=click.Choice(_FORMATTER_BY_NAME), default="text", help="The output format."
)
@add_workspace_options
def command(
    workspace: Workspace,
    file: Path,
    base: str | None,
    engine: str | None,
    channel: str | None,
    all_channels: bool,
    row_limit: int | None,
    key_options: tuple[str, ...],
    example_limit: int,
    output_format: str,
) -> int:
    """Show how a change to a pipeline changes its outputs. No output is written.

    \b
    Exit codes:
      0  the outputs are the same
      1  they differ
      2  they could not be compared
    """
    if channel and all_channels:
        raise click.UsageError("Use either --channel or --all-channels.")
    if engine and (base or row_limit):
        raise click.UsageError("--engine runs one version on its whole input, so it takes neither --base nor -n.")
    options = DiffOptions(row_limit, example_limit, dict(map(_parse_key_option, key_options)), may_use_network=True)
    cancel_on_signals()
    path, console = to_absolute_path(file), RunConsole(workspace.environment.redact, "error", quiet=False)
    channel_by_name = _list_channels(workspace, path) if all_channels else {channel: parse_channel(channel)}
    try:
        if engine:
            diff = _diff_engines(workspace, path, engine, channel_by_name, options, console)
        else:
            diff = _diff_versions(
                workspace, path, base or "HEAD", channel_by_name, options, console, includes_all_channels=all_channels
            )
    except RunCancelledError:
        return ExitCode.INTERRUPTED
    except RunError as error:
        console.print_error(error)
        return EXIT_NOT_COMPARED
    except OSError as error:
        console.print_error(RunError(f"Cannot compare: {error.strerror}."))
        return EXIT_NOT_COMPARED
    click.echo(_FORMATTER_BY_NAME[output_format](diff))
    return EXIT_DIFFERENT if diff.is_different else 0


def _diff_versions(
    workspace: Workspace,
    path: Path,
    base_revision_or_file: str,
    channel_by_name: dict[str | None, _ChannelPathOrId],
    options: DiffOptions,
    console: RunConsole,
    *,
    includes_all_channels: bool,
) -> PipelineDiff:
    plan_by_channel = {
        channel_name: _load_plan(console, workspace, path, channel) for channel_name, channel in channel_by_name.items()
    }
    base_workspace, base_path = workspace, to_absolute_path(base_revision_or_file)
    if not base_path.is_file():
        try:
            base_workspace = RevisionWorkspace(path, base_revision_or_file, workspace.options, workspace.environment)
            base_path = path
        except RevisionError as error:
            raise RunError(f"{error} Use `--base` to name a revision or another pipeline file.") from None
    base_channel_by_name = (
        _list_channels(base_workspace, base_path) if any(channel_by_name) or includes_all_channels else {}
    )
    diff = PipelineDiff()
    for channel_name, channel in channel_by_name.items():
        # `--channel` may name a file that no listing has, such as one with another suffix.
        is_in_base = channel in base_channel_by_name.values() or (
            isinstance(channel, Path) and base_path == path and base_workspace.exists(channel)
        )
        base_channel = channel if is_in_base else base_channel_by_name.get(channel_name)
        if channel and not base_channel:
            console.print_note(
                f"The base has no channel `{console.sanitize(str(channel_name))}`, so it runs without one."
            )
        base_plan = _load_plan(console, base_workspace, base_path, base_channel, "The base version")
        diff.extend(diff_plans(base_plan, plan_by_channel[channel_name], options), channel_name)
    if includes_all_channels:
        diff.notes += (
            f"The channel `{channel_name}` is removed."
            for channel_name in base_channel_by_name
            if channel_name not in channel_by_name
        )
    return diff


def _diff_engines(
    workspace: Workspace,
    path: Path,
    binary_name_or_path: str,
    channel_by_name: dict[str | None, _ChannelPathOrId],
    options: DiffOptions,
    console: RunConsole,
) -> PipelineDiff:
    if not (
        binary_path := shutil.which(
            binary_name_or_path if not Path(binary_name_or_path).is_file() else to_absolute_path(binary_name_or_path)
        )
    ):
        raise RunError(f"`{binary_name_or_path}` is not an executable file.")
    diff, load_plan = PipelineDiff(), partial(_load_plan, console)
    for channel_name, channel in channel_by_name.items():
        diff.extend(
            diff_engines(
                load_plan(workspace, path, channel), channel, to_absolute_path(binary_path), options, load_plan
            ),
            channel_name,
        )
    return diff


def _load_plan(
    console: RunConsole,
    workspace: Workspace,
    path: Path,
    channel: _ChannelPathOrId,
    version_label: str = "This version",
) -> ExecutionPlan:
    analysis = analyze(workspace, path, OverlaySelection(channel, evaluate_selector=evaluate_selector))
    console.print_diagnostics(analysis.diagnostics)
    if analysis.is_valid and analysis.kind is not FileKind.PIPELINE:
        raise RunError(f"`{format_path(path)}` is a {analysis.kind.value} file. Only pipelines can be compared.")
    if not analysis.is_valid or not analysis.plan:
        raise RunError(f"{version_label} has errors.")
    return analysis.plan


def _list_channels(workspace: Workspace, path: Path) -> dict[str | None, _ChannelPathOrId]:
    """The selection of each channel by its name, after None for no channel."""
    channel_by_name: dict[str | None, _ChannelPathOrId] = {None: None}
    for choice in list_channels(workspace, path):
        channel_by_name[format_path(choice.file) if choice.name in channel_by_name else choice.name] = (
            choice.option_value
        )
    return channel_by_name


def _parse_key_option(text: str) -> tuple[str, list[str]]:
    sink_name, _, columns_text = text.partition("=")
    if not (sink_name and columns_text):
        raise click.UsageError(f"--key takes SINK=COLUMN,..., but was given `{text}`.")
    return sink_name, [column_name.strip() for column_name in columns_text.split(",")]
