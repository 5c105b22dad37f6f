"""State that outlives a request or a server (the selected channel, a confirmed trace), and the worker's limits."""

import asyncio
import sys

import pytest
from lsprotocol import types as lsp

from tests.support.cursor_fixture import PIPELINE_FILE
from tests.support.editor import start_editor
from tests.support.jobs import create_chat_completion_reply, serve_mock_endpoint
from tests.support.preview import (
    PIPELINE_YAML,
    PREVIEW_FILES,
    get_warnings_keyed_by_text,
    start_editor_with_preview,
    wait_until,
)

CHANNEL_TEMPLATE = "channel: {name: acme, target: ./%s}\nvars:\n  static:\n    limit: {type: int, default: 0}\n"


async def test_the_selected_channel_outlives_the_server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    root = tmp_path / "workspace"
    async with start_editor(root, PREVIEW_FILES | {"acme.channel.yaml": CHANNEL_TEMPLATE % PIPELINE_FILE}) as editor:
        editor.open()
        await editor.execute_command("clinker.selectChannel", channel="acme.channel.yaml")
    async with start_editor(root) as editor:
        editor.open()
        result = await editor.execute_command("clinker.run")
        assert result["channel"] == "workspace/acme.channel.yaml"
        assert {output["node"]: output["rows"] for output in result["outputs"]} == {"large": 3, "small": 0}
        (root / "acme.channel.yaml").unlink()
        result = await editor.execute_command("clinker.run")
        assert (result["exitCode"], result["outputs"]) == (1, [])
        assert "acme.channel.yaml" in result["message"]
        await editor.execute_command("clinker.selectChannel", channel=None)
    async with start_editor(root) as editor:
        assert (await editor.execute_command("clinker.run"))["channel"] is None


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no memory limit for previews")
async def test_a_preview_that_needs_too_much_memory_is_stopped(tmp_path):
    text = PIPELINE_YAML.replace("emit units = count", "emit units = count\n        emit text = status.repeat(2000000)")
    files = {PIPELINE_FILE: text, "orders.csv": "id,status,price,note\n" + "1,open,1,1\n" * 900}
    async with start_editor_with_preview(tmp_path, files) as editor:
        table = await editor.execute_command("clinker.preview", node="shape")
        assert not table["available"] and "of memory" in table["summary"]
        editor.replace("2000000", "2")
        assert (await editor.execute_command("clinker.preview", node="shape"))["available"]


async def test_a_sample_that_stops_the_run_is_reported(tmp_path):
    async with start_editor_with_preview(
        tmp_path, PREVIEW_FILES | {"orders.csv": "id,status,price,note\n1,open\n"}
    ) as editor:
        warning_by_text = await wait_until(lambda: get_warnings_keyed_by_text(editor))
        assert warning_by_text["orders.csv"].code == "preview-stops"


@pytest.mark.parametrize(("strategy", "code"), [("continue", "rows-failed"), ("fail_fast", "run-failed")])
async def test_run_failures_become_diagnostics(tmp_path, strategy, code):
    async with start_editor(
        tmp_path, PREVIEW_FILES | {PIPELINE_FILE: PIPELINE_YAML.replace("continue", strategy)}
    ) as editor:
        editor.open()
        await editor.execute_command("clinker.run")
        await editor.wait_until_idle()
        assert code in {diagnostic.code for diagnostic in editor.client.diagnostics[editor.get_uri()]}


async def test_a_confirmed_trace_calls_the_model_once_for_ten_events(tmp_path):
    with serve_mock_endpoint(lambda _: create_chat_completion_reply("hello")) as endpoint:
        model_yaml = f"{{endpoint: '{endpoint.url}', input-field: id, response-field: reply}}"
        job_yaml = "input: {files: {path: events.jsonl, json: true}}\nactions:\n"
        job_yaml += f"  - infer: {{workload: {{llm-completion: {{llm: {model_yaml}}}}}}}\n"
        files = {PIPELINE_FILE: job_yaml, "events.jsonl": "".join(f'{{"id": "{index}"}}\n' for index in range(30))}
        async with start_editor_with_preview(tmp_path, files, initialization_options={"showsResults": True}) as editor:
            answer_allowed_event, prompts = asyncio.Event(), []

            @editor.client.feature(lsp.WINDOW_SHOW_MESSAGE_REQUEST)
            async def answer_prompt(params):
                prompts.append(params.message)
                await answer_allowed_event.wait()
                return lsp.MessageActionItem("Send")

            table = await editor.execute_command("clinker.preview", limit=200)
            assert (len(table["rows"]), endpoint.requests) == (30, [])
            answer_allowed_event.set()
            table = await wait_until(
                lambda: editor.execute_command("clinker.preview", limit=200, refresh=True),
                lambda table: len(table["rows"]) != 30,
            )
            assert [row[-1] for row in table["rows"]] == ["hello"] * 10
            await editor.execute_command("clinker.preview", limit=200, node="input")
            assert (len(prompts), len(endpoint.requests)) == (1, 10)
