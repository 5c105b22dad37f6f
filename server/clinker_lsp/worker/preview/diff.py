"""Compares the unsaved pipeline with its saved file or a git revision, on the preview's sample."""

from collections import Counter, defaultdict

import click

from clinker_engine.analysis.revisions import RevisionError, RevisionWorkspace
from clinker_engine.base.text_format import format_count
from clinker_engine.base.workspace import Workspace
from clinker_engine.pipeline.plan import ExecutionPlan
from clinker_engine.runtime.diff.model import PipelineDiff, RowExample, TableDiff, diff_to_json
from clinker_engine.runtime.diff.render import format_text
from clinker_engine.runtime.diff.version_comparison import DiffOptions, diff_plans
from clinker_engine.runtime.errors import RunError
from clinker_lsp.features.preview.results import PreviewDiff, PreviewTable, RowChange
from clinker_lsp.features.run_results import format_check_result
from clinker_lsp.features.verification_responses import SAVED_FILE_DIFF_BASE, DiffResponse, create_failed_diff
from clinker_lsp.worker.context import TaskContext


class DiffError(Exception):
    """The message is a sentence that says why the versions cannot be compared."""


def diff_pipeline(context: TaskContext, base: str) -> DiffResponse:
    try:
        diff = _compute_diff(context, base, DiffOptions())
    except DiffError as error:
        return create_failed_diff(base, str(error))
    return DiffResponse(base=base, sinks=diff_to_json(diff)["sinks"], text=click.unstyle(format_text(diff)), error=None)


def summarize_sink_changes(context: TaskContext, base: str) -> dict[str, str]:
    """By sink: its lens title. Empty if the versions cannot be compared."""
    try:
        diff = _compute_diff(context, base, DiffOptions(example_limit=0))
    except DiffError:
        return {}
    return {table_diff.node: _describe_changes(table_diff) for table_diff in diff.sinks}


def compute_row_changes(context: TaskContext, base: str, table: PreviewTable, all_row_ids: list[str]) -> PreviewDiff:
    """Describes how each displayed row of `table` differs from the base. `all_row_ids` includes the other rows."""
    node_name, row_ids = table["node"], table.get("rowIds", [])
    options = DiffOptions(example_limit=max(len(all_row_ids), context.preview_row_count), extra_node_names=[node_name])
    try:
        table_diff = next(
            (sink_diff for sink_diff in _compute_diff(context, base, options).sinks if sink_diff.node == node_name),
            None,
        )
    except DiffError as error:
        return PreviewDiff(base=base, summary=str(error), rows=[], removed=[])
    if table_diff is None:
        return PreviewDiff(base=base, summary="Choose a branch to see its changes.", rows=[], removed=[])
    column_names = [column["name"] for column in table["columns"]]
    examples_by_id: defaultdict[str, list[RowExample]] = defaultdict(list)
    for example in table_diff.examples:
        if example.change != "removed":
            examples_by_id[str(example.row_id)].append(example)
    row_count_by_id = Counter(all_row_ids)

    def match_row_change(row_id: str, cells: list[str | None]) -> RowChange:
        """The copies that `emit each` or a reshape makes share an id, so they are told apart by their cells."""
        row = dict(zip(column_names, cells, strict=True))
        for example in examples_by_id[row_id]:
            if row_count_by_id[row_id] == 1 or (example.after or {}).items() <= row.items():
                examples_by_id[row_id].remove(example)
                previous_cells = {name: (example.before or {}).get(name) for name in example.changed_column_names}
                return RowChange(status=example.change, previous=previous_cells)
        return RowChange(status="unchanged", previous={})

    return PreviewDiff(
        base=base,
        summary=_describe_changes(table_diff),
        rows=list(map(match_row_change, row_ids, table["cells"], strict=True)),
        removed=[
            [example.before.get(name) for name in column_names]
            for example in table_diff.examples
            if example.change == "removed" and example.before
        ],
    )


def _describe_changes(table_diff: TableDiff) -> str:
    """Such as `12 rows change, 1 column added`."""
    changed_row_count = table_diff.added_count + table_diff.removed_count + table_diff.changed_count
    phrases = (
        [f"{format_count(changed_row_count, 'row')} change{'s' * (changed_row_count == 1)}"]
        if changed_row_count
        else []
    )
    column_count_by_change = Counter(column.change for column in table_diff.column_changes if column.change != "values")
    phrases += (f"{format_count(count, 'column')} {change}" for change, count in column_count_by_change.items())
    return ", ".join(phrases) or ("The file changes" if table_diff.is_different else "No change")


def _compute_diff(context: TaskContext, base: str, options: DiffOptions) -> PipelineDiff:
    workspace = context.workspace
    try:
        if base == SAVED_FILE_DIFF_BASE:
            base_workspace = workspace.get_or_create(
                context.path, SAVED_FILE_DIFF_BASE, lambda: Workspace(workspace.options, workspace.environment)
            )
        else:
            base_workspace = RevisionWorkspace(context.path, base, workspace.options, workspace.environment)
        base_plan = _require_plan(context._replace(workspace=base_workspace), "The base version cannot run. ")
        return diff_plans(base_plan, _require_plan(context, ""), options._replace(row_limit=context.preview_row_count))
    except (RevisionError, RunError) as error:
        raise DiffError(workspace.environment.redact(str(error))) from None


def _require_plan(context: TaskContext, message_prefix: str) -> ExecutionPlan:
    analysis = context.analyze_file()
    if not analysis.is_valid or analysis.plan is None:
        raise DiffError(message_prefix + format_check_result(analysis))
    return analysis.plan
