"""A slow preview is pre-empted, and a change to a data file is noticed without a file watcher."""

import asyncio
import os
import sys
import threading

import pytest

from clinker_engine.base.workspace import Workspace
from clinker_lsp.worker.context import RequestCancelledError, TaskContext
from clinker_lsp.worker.preview.summary import summarize_preview
from tests.support.cursor_fixture import PIPELINE_FILE, write_files
from tests.support.editor import start_editor
from tests.support.preview import (
    ORDERS_CSV,
    PIPELINE_YAML,
    PREVIEW_FILES,
    get_preview_lens_title_by_node,
    start_editor_with_preview,
    wait_for_preview,
    wait_until,
)

# A transform that contains `stall` never returns, like one long call into Polars.
STALLING_WORKER_SCRIPT = """
import sys, threading
if "clinker_lsp.worker.child" in sys.orig_argv:
    from clinker_engine.runtime.operators.transform import TransformOperator
    push = TransformOperator.push
    def push_or_stall(self, batch, input_index):
        if batch.has_column("stall"):
            open({marker!r}, "w").close()
            threading.Event().wait()
        return push(self, batch, input_index)
    TransformOperator.push = push_or_stall
"""
NO_TIMEOUT_SERVER_SCRIPT = """
from clinker_lsp.protocol.handlers import create_server
from clinker_lsp.worker import pool
pool.PREVIEW_TIMEOUT_SECONDS = None
create_server().serve()
"""
STALLING_COLUMN_YAML = "        - { name: stall, type: int, default: 0 }\n"


async def test_a_stalled_preview_blocks_neither_another_file_nor_a_newer_edit(tmp_path, monkeypatch):
    marker_path = tmp_path / "stalled"
    write_files(tmp_path, {"hook/sitecustomize.py": STALLING_WORKER_SCRIPT.format(marker=str(marker_path))})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "hook"), prepend=os.pathsep)
    stalling_text = PIPELINE_YAML.replace("      schema:\n", "      schema:\n" + STALLING_COLUMN_YAML)
    files = PREVIEW_FILES | {PIPELINE_FILE: stalling_text, "other.yaml": PIPELINE_YAML}
    command = (sys.executable, "-c", NO_TIMEOUT_SERVER_SCRIPT)
    async with start_editor_with_preview(tmp_path / "project", files, server_command=command) as editor:
        await wait_until(lambda: asyncio.to_thread(marker_path.exists))
        stalled_request = asyncio.create_task(editor.execute_command("clinker.preview", node="shape"))
        editor.open("other.yaml")
        assert len((await editor.execute_command("clinker.preview", "other.yaml", node="shape"))["rows"]) == 3
        assert not stalled_request.done()
        editor.replace(STALLING_COLUMN_YAML, "")
        assert len((await stalled_request)["rows"]) == 3
        assert (await wait_for_preview(editor))["shape"] == "6 in, 3 out, 1 failed"


def test_a_cancelled_preview_leaves_the_cache_usable(tmp_path):
    write_files(tmp_path, PREVIEW_FILES)
    context = TaskContext(Workspace(), tmp_path / PIPELINE_FILE, None, 1000, print, threading.Event())
    summarize_preview(context, None)
    context.workspace.set_buffer(context.path, text := PIPELINE_YAML.replace('"open"', '"closed"'))
    context.cancellation_event.set()
    with pytest.raises(RequestCancelledError):
        summarize_preview(context, None)
    context.cancellation_event.clear()
    (fresh_workspace := Workspace()).set_buffer(context.path, text)
    assert summarize_preview(context, None) == summarize_preview(context._replace(workspace=fresh_workspace), None)


async def test_the_preview_follows_its_data_file(tmp_path):
    async with start_editor_with_preview(tmp_path) as editor:
        assert (await wait_for_preview(editor))["orders"] == "6 read"
        (tmp_path / "orders.csv").write_text(ORDERS_CSV + "7,open,1,1\n")
        await wait_until(lambda: get_preview_lens_title_by_node(editor), lambda titles: titles["orders"] == "7 read")


async def test_the_error_of_a_run_is_cleared_when_its_cell_is_fixed(tmp_path):
    async with start_editor(
        tmp_path, PREVIEW_FILES | {PIPELINE_FILE: PIPELINE_YAML.replace("continue", "fail_fast")}
    ) as editor:
        editor.open()
        await editor.execute_command("clinker.run")
        assert await editor.get_underlined_texts() == ["note.to_int()"]
        (tmp_path / "orders.csv").write_text(ORDERS_CSV.replace("n/a", "5"))
        await wait_until(editor.get_underlined_texts, lambda texts: texts == [])


async def test_the_trace_of_a_job_follows_its_log_file(tmp_path):
    job_yaml = "input: {files: {path: app.log}}\nactions:\n  - add: {output-fields: {seen: true}}\n"
    files = {PIPELINE_FILE: job_yaml, "app.log": "started\n"}
    async with start_editor_with_preview(tmp_path, files, initialization_options={"showsResults": True}) as editor:
        notification_queue = asyncio.Queue()
        editor.client.feature("clinker/previewChanged")(lambda params: notification_queue.put_nowait(params))
        await notification_queue.get()
        assert len((await editor.execute_command("clinker.preview"))["rows"]) == 1
        (tmp_path / "app.log").write_text("started\nstopped\n")
        await notification_queue.get()
        assert len((await editor.execute_command("clinker.preview"))["rows"]) == 2
