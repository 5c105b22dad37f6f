"""A preview writes nothing, reads only inside the workspace, hides secrets, and survives a worker crash."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.cursor_fixture import PIPELINE_FILE, build_orders_pipeline
from tests.support.preview import (
    ORDERS_CSV,
    PIPELINE_YAML,
    PREVIEW_FILES,
    get_hover_text,
    get_preview_lens_title_by_node,
    get_sample_hints_keyed_by_statement,
    get_warnings_keyed_by_text,
    start_editor_with_preview,
    wait_for_preview,
)

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="these use links and signals")

# Loaded by the server and its worker, to log each file that they open or change.
AUDIT_HOOK_SCRIPT = """
import json, os, sys
log = open({log!r}, "a", buffering=1)
def record_access(event, arguments):
    if event == "open" and not isinstance(arguments[0], int):
        writes = bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))
        log.write(json.dumps([os.getpid(), os.path.realpath(arguments[0]), writes]) + "\\n")
    elif event in ("os.mkdir", "os.rename", "os.remove"):
        log.write(json.dumps([os.getpid(), os.path.realpath(arguments[0]), True]) + "\\n")
sys.addaudithook(record_access)
sys.dont_write_bytecode = True
"""
SHORT_TIMEOUT_SERVER_SCRIPT = """
from clinker_lsp.protocol.handlers import create_server
from clinker_lsp.worker import client, pool
pool.PREVIEW_TIMEOUT_SECONDS, client.GRACEFUL_EXIT_TIMEOUT_SECONDS = 15, 0.1
create_server().serve()
"""


class FileAccessLog:
    def __init__(self, directory, monkeypatch):
        self.log_path = directory / "audit.log"
        (directory / "sitecustomize.py").write_text(AUDIT_HOOK_SCRIPT.format(log=str(self.log_path)))
        monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)

    def read_events(self):
        return [
            (process_id, Path(path), is_write)
            for process_id, path, is_write in map(json.loads, self.log_path.read_text().splitlines())
        ]

    def find_accessing_process_ids(self, file_name):
        return [process_id for process_id, path, _ in self.read_events() if path.name == file_name]


@pytest.fixture
def file_access_log(tmp_path_factory, monkeypatch):
    return FileAccessLog(tmp_path_factory.mktemp("audit"), monkeypatch)


def build_source_yaml(name, file_selector):
    return f"- {{ type: source, name: {name}, config: {{ name: {name}, type: csv, {file_selector}, schema: [] }} }}\n"


@pytest.mark.parametrize("allows_absolute_paths", [False, True])
async def test_nothing_is_written_and_nothing_outside_is_read(tmp_path, file_access_log, allows_absolute_paths):
    root, outside_path = tmp_path / "project", tmp_path / "private.csv"
    outside_path.write_text(ORDERS_CSV)
    (root / "links").mkdir(parents=True)
    (root / "links/inside.csv").symlink_to(outside_path)
    file_selectors = (
        "path: ../private.csv",
        f"path: {outside_path}",
        "path: links/inside.csv",
        "glob: links/*.csv",
        "glob: ../*.csv",
    )
    outside_sources_yaml = "".join(
        f"  {build_source_yaml(f'stray_{number}', file_selector)}"
        for number, file_selector in enumerate(file_selectors)
    )
    files = PREVIEW_FILES | {
        PIPELINE_FILE: PIPELINE_YAML.replace("error_handling", outside_sources_yaml + "error_handling")
    }

    async with start_editor_with_preview(
        root, files, initialization_options={"allowAbsolutePaths": allows_absolute_paths}
    ) as editor:
        assert (await wait_for_preview(editor))["large"] == "2 to write"
        # With `allowAbsolutePaths`, an explicitly requested preview may read outside the workspace.
        for node in () if allows_absolute_paths else await get_preview_lens_title_by_node(editor):
            await editor.execute_command("clinker.preview", node=node)

    assert file_access_log.find_accessing_process_ids("orders.csv")
    assert not file_access_log.find_accessing_process_ids("private.csv")
    assert [
        path for _, path, is_write in file_access_log.read_events() if is_write and "clinker-lsp" not in path.parts
    ] == []
    assert sorted(path.name for path in root.iterdir()) == ["links", "orders.csv", PIPELINE_FILE]


async def test_one_setting_turns_all_reading_off(tmp_path, file_access_log):
    async with start_editor_with_preview(tmp_path, enabled=False) as editor:
        table = await editor.execute_command("clinker.preview", node="shape")
        assert table["rows"] == [] and "clinker.preview.enabled" in table["summary"]
        assert not (
            await get_preview_lens_title_by_node(editor)
            or await get_sample_hints_keyed_by_statement(editor)
            or await get_warnings_keyed_by_text(editor)
        )
        assert "preview" not in await get_hover_text(editor, "emit b$0ulk")
    assert len({process_id for process_id, _, _ in file_access_log.read_events()}) == 1
    assert not file_access_log.find_accessing_process_ids("orders.csv")


async def test_no_response_has_the_value_of_an_environment_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINKER_TEST_TOKEN", "hunter2" * 20)
    cxl = 'emit token = "${CLINKER_TEST_TOKEN}"\n      emit number = "${CLINKER_TEST_TOKEN}".left(id * 1000).to_int()'
    node_yaml = f"- type: transform\n  name: leak\n  input: orders\n  config:\n    cxl: |\n      {cxl}\n"
    async with start_editor_with_preview(
        tmp_path, PREVIEW_FILES | {PIPELINE_FILE: build_orders_pipeline(node_yaml)}
    ) as editor:
        await wait_for_preview(editor)
        responses = [
            await get_warnings_keyed_by_text(editor),
            await get_sample_hints_keyed_by_statement(editor),
            await editor.execute_command("clinker.preview", node="leak"),
        ]
    for response in map(str, responses):
        assert ("${CLINKER_TEST_TOKEN}" in response or "***" in response) and "hunter2" not in response


async def test_the_worker_is_reused_and_restarts_after_a_crash_or_a_timeout(tmp_path, file_access_log):
    async with start_editor_with_preview(
        tmp_path, server_command=(sys.executable, "-c", SHORT_TIMEOUT_SERVER_SCRIPT)
    ) as editor:

        async def edit_and_get_worker_pid():
            with (tmp_path / "orders.csv").open("a") as data_file:
                data_file.write("\n")  # Otherwise the worker would reuse the rows.
            editor.replace("shop", "shop")
            await wait_for_preview(editor)
            return file_access_log.find_accessing_process_ids("orders.csv")[-1]

        first_worker_pid = await edit_and_get_worker_pid()
        assert await edit_and_get_worker_pid() == first_worker_pid

        os.kill(first_worker_pid, signal.SIGKILL)
        second_worker_pid = await edit_and_get_worker_pid()
        assert second_worker_pid != first_worker_pid

        os.kill(second_worker_pid, signal.SIGSTOP)
        preview_task = asyncio.create_task(editor.execute_command("clinker.preview", node="shape"))
        await editor.wait_until_idle()
        editor.replace('"open"', '"void"')
        editor.replace("units >", "unit >")
        assert await editor.get_underlined_texts() == ["unit"] and not preview_task.done()
        assert (await preview_task)["summary"] == "6 in, 0 out, 1 failed"
        assert await edit_and_get_worker_pid() != second_worker_pid
