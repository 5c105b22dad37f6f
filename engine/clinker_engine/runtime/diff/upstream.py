"""Runs a pipeline here and on an upstream binary, each in a scratch copy, and compares the files that they write."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import click

from clinker_engine.analysis.legacy_sink_type import check_legacy_sink_type
from clinker_engine.analysis.revisions import DEFINITION_FILE_SUFFIXES
from clinker_engine.base.directories import walk_directories
from clinker_engine.base.exit_codes import ExitCode
from clinker_engine.base.span import Edit, apply_edits
from clinker_engine.base.workspace import Workspace, to_absolute_path
from clinker_engine.pipeline.edge import Port
from clinker_engine.pipeline.endpoints.source import SourceNode
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.pipeline.secrets import SecretFlow
from clinker_engine.runtime.diff.comparison import ComparisonOptions, compare_tables
from clinker_engine.runtime.diff.model import PipelineDiff
from clinker_engine.runtime.diff.output_reading import read_dead_letter_files, read_sink_files
from clinker_engine.runtime.diff.version_comparison import (
    DiffOptions,
    check_key_option_sinks,
    compare_dead_letters,
    create_capture_memory_budget,
    get_key_names,
    get_sink_configs,
)
from clinker_engine.runtime.error_handling.dead_letters import DEAD_LETTER_COLUMN_PREFIX
from clinker_engine.runtime.errors import RunError
from clinker_engine.runtime.execution.operator import generate_uuid
from clinker_engine.runtime.io.file_selection import find_files
from clinker_engine.runtime.log import RunLog
from clinker_engine.runtime.report import RunReport
from clinker_engine.runtime.runner import RunOptions, run_plan

_MAX_ERROR_LINES = 12

type PlanLoader = Callable[[Workspace, Path, Path | str | None], ExecutionPlan]
"""Takes a workspace, a pipeline's path and a channel. Raises a `RunError` if the pipeline is invalid."""


def diff_engines(
    plan: ExecutionPlan, channel: Path | str | None, binary_path: Path, options: DiffOptions, load_plan: PlanLoader
) -> PipelineDiff:
    """This engine's outputs are the base, so a row that only upstream writes is `added`."""
    check_key_option_sinks(options, set(get_sink_configs(plan)))
    with tempfile.TemporaryDirectory(prefix="clinker-diff-") as scratch_directory:
        local_root = Path(scratch_directory, "local").resolve()
        upstream_root = Path(scratch_directory, "upstream").resolve()
        copied_paths = _copy_workspace(plan, local_root)
        shutil.copytree(local_root, upstream_root)
        pipeline_path = plan.path.relative_to(plan.workspace_root)
        if isinstance(channel, Path):
            channel = _get_relative_path(channel, plan.workspace_root)

        # This run is confined to its copy, so it fails on any path that would lead upstream out of its own.
        workspace_options = plan.workspace.options._replace(base_dir=local_root, allow_absolute_paths=False)
        workspace = Workspace(workspace_options, plan.workspace.environment)
        local_plan = load_plan(
            workspace, local_root / pipeline_path, local_root / channel if isinstance(channel, Path) else channel
        )
        batch_id = generate_uuid()
        report = run_plan(local_plan, RunLog(), RunOptions(batch_id=batch_id, may_use_network=options.may_use_network))
        if report.error:
            raise report.error
        local_output_paths = {
            file.path.relative_to(local_root) for file in (*report.outputs, *report.dead_letter_files)
        }
        for relative_path in local_output_paths:
            (upstream_root / relative_path).parent.mkdir(parents=True, exist_ok=True)

        arguments = ["run", f"./{pipeline_path.as_posix()}", "--base-dir", ".", "--batch-id", batch_id]
        arguments += ["--channel", str(channel)] if channel else []
        arguments += ["--rules-path", str(workspace_options.rules_path)] if workspace_options.rules_path else []
        if failure_message := _run_binary(binary_path, arguments, upstream_root):
            return PipelineDiff(notes=[workspace.environment.redact(failure_message)])
        upstream_written_paths = _list_non_hidden_files(upstream_root) - copied_paths
        return _compare_outputs(local_plan, report, upstream_root, upstream_written_paths, options)


def _copy_workspace(plan: ExecutionPlan, target_root: Path) -> set[Path]:
    """Copies the definitions, with `output` spelt `sink`, and the plan's input files. Returns their relative paths."""
    paths = {path for path in plan.workspace.get_loaded_paths() if path.is_file()}
    paths.update(
        path
        for _, file_paths in walk_directories(
            plan.workspace_root, lambda relative_path: relative_path.endswith(DEFINITION_FILE_SUFFIXES)
        )
        for path in file_paths
    )
    for stage in plan.stages:
        if isinstance(node := stage.checked_node.node, SourceNode) and not node.config.is_rest:
            paths.update(file.path for file in find_files(stage.checked_node))
    relative_paths = {_get_relative_path(path, plan.workspace_root) for path in paths}
    for relative_path in relative_paths:
        (target_root / relative_path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(plan.workspace_root / relative_path, target_root / relative_path)

    edits_by_path: dict[Path, set[Edit]] = {}
    for diagnostic in check_legacy_sink_type(plan.graph):
        edits_by_path.setdefault(diagnostic.span.path, set()).update(diagnostic.fixes[0].edits)
    for path, edits in edits_by_path.items():
        target_path = target_root / _get_relative_path(path, plan.workspace_root)
        target_path.unlink()  # The copy may be read-only.
        target_path.write_text(apply_edits(plan.workspace.get_file(path).text, list(edits)), "utf-8", newline="")
    return relative_paths


def _get_relative_path(path: Path, root: Path) -> Path:
    if not (absolute_path := to_absolute_path(path)).is_relative_to(root):
        raise RunError(f"--engine runs in a copy of the workspace, but `{path.name}` is outside it.")
    return absolute_path.relative_to(root)


def _run_binary(binary_path: Path, arguments: list[str], directory: Path) -> str | None:
    """Returns a description of the failure, or None if the run completed."""
    try:
        process = subprocess.run(
            [binary_path, *arguments], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, check=False
        )
    except OSError as error:
        raise RunError(f"Cannot run `{binary_path}`: {error.strerror}.") from None
    if process.returncode in (ExitCode.SUCCESS, ExitCode.DEAD_LETTERS) and not process.stderr.startswith(b"error:"):
        return None
    lines = click.unstyle((process.stderr or process.stdout).decode(errors="replace")).strip().splitlines()
    return "\n".join([f"Upstream stops with exit code {process.returncode}:", *lines[-_MAX_ERROR_LINES:]])


def _list_non_hidden_files(root: Path) -> set[Path]:
    directories = walk_directories(root, lambda name: not name.startswith("."))
    return {path.relative_to(root) for _, file_paths in directories for path in file_paths}


def _compare_outputs(
    plan: ExecutionPlan,
    local_report: RunReport,
    upstream_root: Path,
    upstream_written_paths: set[Path],
    options: DiffOptions,
) -> PipelineDiff:
    diff, memory, secrets = PipelineDiff(), create_capture_memory_budget(), SecretFlow(plan)
    unmatched_paths = set(upstream_written_paths)
    for stage in plan.stages:
        if stage.name not in get_sink_configs(plan):
            continue
        relative_paths = [
            file.path.relative_to(plan.workspace_root) for file in local_report.outputs if file.sink_name == stage.name
        ]
        unmatched_paths.difference_update(relative_paths)
        local_table, upstream_table = (
            read_sink_files(stage, root, relative_paths, memory) for root in (plan.workspace_root, upstream_root)
        )
        local_table.mask_by_column = secrets.get_output_masks(Port(stage.name))
        key_names = get_key_names(options, stage.name, local_table, upstream_table) or ()
        table_diff = compare_tables(
            stage.name, local_table, upstream_table, ComparisonOptions(key_names, options.example_limit)
        )
        table_diff.notes += (
            f"Upstream does not write `{relative_path.as_posix()}`."
            for relative_path in relative_paths
            if relative_path not in upstream_written_paths
        )
        diff.sinks.append(table_diff)

    local_dead_letter_paths = [file.path.relative_to(plan.workspace_root) for file in local_report.dead_letter_files]
    upstream_dead_letter_paths = [
        relative_path
        for relative_path in sorted(unmatched_paths)
        if _is_dead_letter_file(upstream_root / relative_path)
    ]
    local_table, upstream_table = (
        read_dead_letter_files(root, relative_paths, memory)
        for root, relative_paths in (
            (plan.workspace_root, local_dead_letter_paths),
            (upstream_root, upstream_dead_letter_paths),
        )
    )
    diff.dead_letters += compare_dead_letters(local_table, upstream_table, ComparisonOptions((), options.example_limit))
    upstream_only_paths = sorted(unmatched_paths.difference(upstream_dead_letter_paths))
    diff.notes += (f"Only upstream writes `{relative_path.as_posix()}`." for relative_path in upstream_only_paths)
    for notes in (diff.notes, *(table_diff.notes for table_diff in diff.sinks)):
        notes[:] = map(plan.workspace.environment.redact, notes)
    return diff


def _is_dead_letter_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(DEAD_LETTER_COLUMN_PREFIX)) == DEAD_LETTER_COLUMN_PREFIX.encode()
