"""`clinker.preview` for an action job. A trace calls a model only after the user confirms it."""

import asyncio
from functools import partial
from pathlib import Path

from clinker_engine.base.diagnostics import format_names
from clinker_engine.jobs.job import CheckedJob
from clinker_lsp.features.jobs.fields import count_preceding_steps
from clinker_lsp.features.preview.results import PreviewRevision, PreviewTable, SortOrder, create_unavailable_table
from clinker_lsp.protocol.confirmation import request_confirmation
from clinker_lsp.protocol.invocation import CommandInvocation
from clinker_lsp.protocol.preview_scheduler import PreviewScheduler, notify_preview_changed
from clinker_lsp.protocol.server import ClinkerServer
from clinker_lsp.worker.client import WorkerClient, WorkerError
from clinker_lsp.worker.requests import JobTraceRequest
from clinker_lsp.worker.snapshot import take_snapshot

MAX_EVENTS_SENT_TO_MODEL = 10
"""The events that a trace sends to a model, since each request may cost money."""
MODEL_TRACE_TIMEOUT_SECONDS = 600


class JobTracer:
    """Retains a confirmed trace until the job changes, so that showing it again calls no model."""

    def __init__(self, server: ClinkerServer, scheduler: PreviewScheduler) -> None:
        self._server = server
        self._scheduler = scheduler
        self._confirmed_trace_by_path: dict[Path, tuple[PreviewRevision, dict[str, PreviewTable]]] = {}
        self._pending_task_by_path: dict[Path, tuple[PreviewRevision, asyncio.Task[None]]] = {}

    async def build_table(
        self, invocation: CommandInvocation, cursor_offset: int | None, event_limit: int
    ) -> PreviewTable:
        analysis, path = invocation.analysis, invocation.path
        if not isinstance(job := analysis.value, CheckedJob) or not job.steps:
            return create_unavailable_table("", [], "This job has nothing to trace yet.")
        step_labels = job.step_labels
        step_index = (
            count_preceding_steps(analysis, job, cursor_offset) if cursor_offset is not None else len(step_labels)
        )
        step_label = str(invocation.arguments.get("node") or step_labels[min(step_index, len(step_labels) - 1)])
        if step_label not in step_labels:
            message = f"This job has no `{step_label}`. Choose from {format_names(step_labels)}."
            return create_unavailable_table(step_label, step_labels, message)
        if self._needs_confirmation(invocation, job):
            task = self._start_trace_with_models(invocation, job, min(event_limit, MAX_EVENTS_SENT_TO_MODEL))
            # A plugin shows the trace without the model meanwhile, and reloads it when it is notified.
            if not self._server.has_editor_plugin:
                await asyncio.shield(task)
        if table := self._get_confirmed_trace(invocation).get(step_label):
            return table
        try:
            trace = await self._scheduler.run_task(JobTraceRequest([step_label], step_labels, event_limit), path, None)
        except WorkerError as error:
            return create_unavailable_table(step_label, step_labels, str(error))
        on_change = partial(notify_preview_changed, self._server, path)
        self._server.data_file_poller.watch_paths(path, "job trace", map(Path, trace["input_paths"]), on_change)
        return trace["tables_by_node"][step_label]

    def _get_revision(self, invocation: CommandInvocation) -> PreviewRevision:
        return PreviewRevision.from_analysis(self._server.project.workspace, invocation.analysis)

    def _get_confirmed_trace(self, invocation: CommandInvocation) -> dict[str, PreviewTable]:
        revision, table_by_step = self._confirmed_trace_by_path.get(invocation.path, (None, {}))
        return table_by_step if revision == self._get_revision(invocation) else {}

    def _needs_confirmation(self, invocation: CommandInvocation, job: CheckedJob) -> bool:
        has_confirmed_trace = any(table["available"] for table in self._get_confirmed_trace(invocation).values())
        return (
            self._server.project.settings.preview_enabled
            and invocation.analysis.is_valid
            and bool(job.record.input and job.get_model_hosts())
            and not invocation.arguments.get("refresh")
            and not has_confirmed_trace
        )

    def _start_trace_with_models(
        self, invocation: CommandInvocation, job: CheckedJob, event_limit: int
    ) -> asyncio.Task[None]:
        revision = self._get_revision(invocation)
        pending_revision, task = self._pending_task_by_path.get(invocation.path, (None, None))
        if task is None or task.done() or pending_revision != revision:
            task = asyncio.create_task(self._trace_with_models(invocation, job, event_limit, revision))
            self._pending_task_by_path[invocation.path] = revision, task
        return task

    async def _trace_with_models(
        self, invocation: CommandInvocation, job: CheckedJob, event_limit: int, revision: PreviewRevision
    ) -> None:
        # An edit during the prompt could change the host, so it invalidates the confirmation.
        if not await self._confirm_model_calls(job, event_limit) or self._get_revision(invocation) != revision:
            return
        request = JobTraceRequest(job.step_labels, job.step_labels, event_limit, may_call_models=True)
        # A worker of its own, so that a slow model does not delay other previews.
        worker = WorkerClient()
        try:
            async with asyncio.timeout(MODEL_TRACE_TIMEOUT_SECONDS):
                trace = await worker.call(request, take_snapshot(self._server.project, invocation.path, None))
            table_by_step = trace["tables_by_node"]
        except (WorkerError, TimeoutError) as error:
            message = str(error) or f"The trace took over {MODEL_TRACE_TIMEOUT_SECONDS} seconds, and was stopped."
            table_by_step = {
                step_label: create_unavailable_table(step_label, job.step_labels, message)
                for step_label in job.step_labels
            }
        finally:
            await worker.stop()
        self._confirmed_trace_by_path[invocation.path] = revision, table_by_step
        notify_preview_changed(self._server, invocation.path)

    async def _confirm_model_calls(self, job: CheckedJob, event_count: int) -> bool:
        question = f"To trace `infer`, send up to {event_count:,} events to {format_names(job.get_model_hosts())}?"
        return await request_confirmation(self._server, question, "Send", "Trace without it")


def sort_job_table(table: PreviewTable, sort_order: SortOrder | None) -> PreviewTable:
    """A job's table has all traced events. Numbers come before other values, and nulls come last."""
    column_names = [column["name"] for column in table["columns"]]
    if sort_order is None or sort_order.column not in column_names:
        return table
    column_index, rows, cell_rows = column_names.index(sort_order.column), table["rows"], table["cells"]

    def get_sort_key(row_index: int) -> tuple[bool, float, str]:
        value = rows[row_index][column_index]
        return (
            (False, value, "")
            if isinstance(value, int | float)
            else (True, 0, cell_rows[row_index][column_index] or "")
        )

    row_indexes = sorted(range(len(rows)), key=get_sort_key, reverse=sort_order.is_descending)
    row_indexes.sort(key=lambda row_index: rows[row_index][column_index] is None)
    return table | {
        "rows": [rows[index] for index in row_indexes],
        "cells": [cell_rows[index] for index in row_indexes],
    }
