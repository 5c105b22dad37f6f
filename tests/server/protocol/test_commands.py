import asyncio
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from lsprotocol import types as lsp
from packaging.requirements import Requirement
from pygls.exceptions import JsonRpcInvalidParams

from tests.support.cursor_fixture import PIPELINE_FILE, build_transform_pipeline
from tests.support.editor import start_editor

SINK_YAML = (
    "  - type: sink\n    name: out\n    input: shape\n    config: { name: out, type: csv, path: out/rows.csv }\n"
)
PIPELINE_YAML = build_transform_pipeline("filter price > $vars.limit") + SINK_YAML
WORKSPACE_FILES = {
    PIPELINE_FILE: PIPELINE_YAML,
    "orders.csv": "id,status,price\n1,7,50\n2,8,500\n3,n/a,5000\n",
    "acme/low.channel.yaml": (
        "channel:\n  name: acme\n  target: ./pipeline.yaml\nvars:\n  static:\n    limit: { type: int, default: 1 }\n"
    ),
}
SLOW_PIPELINE_FILES = {
    PIPELINE_FILE: build_transform_pipeline(
        "\n".join(f'emit c{n} = status.upper().replace("O", "{n}").reverse()' for n in range(12))
    )
    + SINK_YAML,
    "orders.csv": "id,status,price\n" + "1,open,2.5\n" * 4_000_000,
    "out/rows.csv": "as it was",
}


async def get_lens_commands(session, file_name=PIPELINE_FILE):
    lenses = await session.client.text_document_code_lens_async(lsp.CodeLensParams(session.get_document_id(file_name)))
    return {lens.command.command: lens.command for lens in lenses}


async def execute_lens(session, command):
    return await session.client.workspace_execute_command_async(
        lsp.ExecuteCommandParams(command.command, command.arguments)
    )


async def test_check_explain_and_run_the_unsaved_text(tmp_path):
    async with start_editor(tmp_path, WORKSPACE_FILES) as session:
        session.open()
        session.replace("price >", "cost >")
        check_result = await session.execute_command("clinker.dryRun")
        assert (check_result["ok"], [diagnostic["code"] for diagnostic in check_result["diagnostics"]]) == (
            False,
            ["E203"],
        )
        assert "1 error" in session.client.messages[-1].message
        assert (await session.execute_command("clinker.run"))["exitCode"] == 1

        session.replace("cost > $vars.limit", "price > 1000")
        assert "flowchart" in (await session.execute_command("clinker.explain", format="mermaid"))["text"]
        with pytest.raises(JsonRpcInvalidParams, match="one of text"):
            await session.execute_command("clinker.explain", format="pdf")
        assert not (tmp_path / "out").exists()

        result = await execute_lens(session, (await get_lens_commands(session))["clinker.run"])
        assert (result["exitCode"], result["deadLetters"]) == (0, 0)
        assert result["outputs"] == [{"node": "out", "path": str(tmp_path / "out/rows.csv"), "rows": 1}]
        assert session.client.messages[-1].message == "Wrote 1 row to out/rows.csv."
        assert (tmp_path / PIPELINE_FILE).read_text() == PIPELINE_YAML

        session.replace("filter price > 1000", "emit code = status.to_int()")
        result = await session.execute_command("clinker.run")
        assert (result["exitCode"], "orders.csv:4" in result["message"]) == (3, True)
        assert ["to_int" in text for text in await session.get_underlined_texts()] == [True]
        session.replace("to_int", "try_int")
        assert await session.get_underlined_texts() == []


async def test_the_selected_channel_applies_to_the_lens_the_run_and_the_status(tmp_path):
    async with start_editor(tmp_path, WORKSPACE_FILES, initialization_options={"showsResults": True}) as session:
        statuses = []
        session.client.feature("clinker/status")(lambda params: statuses.append((params.kind, params.channel)))
        session.open()
        (channel,) = await session.execute_command("clinker.channels")
        await session.execute_command("clinker.selectChannel", channel=channel["channel"])
        run_command = (await get_lens_commands(session))["clinker.run"]
        assert channel["label"] in run_command.title
        assert (await execute_lens(session, run_command))["outputs"][0]["rows"] == 3

        await session.execute_command("clinker.selectChannel", channel=None)
        assert (await get_lens_commands(session))["clinker.run"].title == "▶ Run"
        assert statuses == [("pipeline", None), ("pipeline", channel["channel"]), ("pipeline", None)]
        assert session.client.messages == []


async def test_a_dry_run_reports_an_unset_variable_as_a_run_does(tmp_path):
    files = WORKSPACE_FILES | {PIPELINE_FILE: PIPELINE_YAML.replace("out/rows.csv", '"out/${REPORT_MONTH}.csv"')}
    async with start_editor(tmp_path, files) as session:
        session.open()
        assert await session.get_underlined_texts() == []
        for command in ("clinker.dryRun", "clinker.run"):
            assert (await session.execute_command(command))["missingVariables"] == ["REPORT_MONTH"]
            assert "`REPORT_MONTH` is not set" in session.client.messages[-1].message
            assert await session.get_underlined_texts() == ["${REPORT_MONTH}"]

        settings = {"clinker": {"env": {"REPORT_MONTH": "may"}, "preview": {"enabled": False}}}
        session.client.workspace_did_change_configuration(lsp.DidChangeConfigurationParams(settings))
        assert (await session.execute_command("clinker.dryRun"))["ok"]
        assert await session.get_underlined_texts() == []


async def test_a_dry_run_lists_what_a_job_lacks(tmp_path):
    job_yaml = """\
input:
  echo: { json: true, event: '{"text": "One. Two."}' }
actions:
  - add: { output-fields: { region: "${dyn|JOB_REGION}" } }
  - docx-to-text: { input-field: text }
output:
  print: { output: stdout }
"""
    python_code = "import sys; sys.modules['docx'] = None; from clinker_lsp.main import main; main()"
    async with start_editor(
        tmp_path, {"job.yaml": job_yaml}, server_command=(sys.executable, "-c", python_code)
    ) as session:
        session.open("job.yaml")
        await session.wait_until_idle()  # Receiving the settings would clear the dry run's errors.
        result = await session.execute_command("clinker.dryRun", "job.yaml")
        assert (result["ok"], result["missingVariables"], result["missingExtras"]) == (
            False,
            ["JOB_REGION"],
            ["documents"],
        )
        assert any(argument.startswith("python-docx") for argument in result["installCommand"])
        requirements = [Requirement(argument) for argument in result["installCommand"] if "sentencex" in argument]
        assert sum(requirement.marker.evaluate() for requirement in requirements) == 1
        assert "docx-to-text" in await session.get_underlined_texts("job.yaml")

        settings = {"clinker": {"env": {"JOB_REGION": "north"}, "preview": {"enabled": False}}}
        session.client.workspace_did_change_configuration(lsp.DidChangeConfigurationParams(settings))
        session.replace("  - docx-to-text: { input-field: text }\n", "", "job.yaml")
        assert (await session.execute_command("clinker.dryRun", "job.yaml"))["ok"]
        [output] = (await session.execute_command("clinker.run", "job.yaml"))["outputs"]
        assert "north" in Path(output["path"]).read_text()


async def start_run_and_wait_for_progress(session):
    """Start a run, and wait for its first report of rows."""
    session.open()
    run_task = asyncio.ensure_future(session.execute_command("clinker.run"))
    while not (tokens := [token for token, reports in session.client.progress_reports.items() if len(reports) > 1]):
        assert not run_task.done(), run_task.result()
        await asyncio.sleep(0.02)
    return run_task, tokens[0]


async def test_edits_are_checked_during_a_run_and_cancelling_keeps_the_old_outputs(tmp_path):
    async with start_editor(tmp_path, SLOW_PIPELINE_FILES) as session:
        run_task, token = await start_run_and_wait_for_progress(session)
        session.replace("status.upper", "nope.upper")
        assert await session.get_underlined_texts() == ["nope"]
        assert not run_task.done()
        session.client.window_work_done_progress_cancel(lsp.WorkDoneProgressCancelParams(token))
        assert (await run_task)["exitCode"] == 130
        assert [(path.name, path.read_text()) for path in (tmp_path / "out").iterdir()] == [("rows.csv", "as it was")]


def is_process_alive(process_id):
    with suppress(OSError):
        return "(zombie)" not in Path(f"/proc/{process_id}/status").read_text()
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("exiting_process", ["editor", "server"])
async def test_no_process_is_left_behind(tmp_path, exiting_process):
    async with start_editor(tmp_path, SLOW_PIPELINE_FILES) as session:
        run_task, _ = await start_run_and_wait_for_progress(session)
        server_process = session.client._server
        with open(f"/proc/{server_process.pid}/task/{server_process.pid}/children") as children_file:
            worker_pids = children_file.read().split()
        run_task.cancel()
        server_process.stdin.close() if exiting_process == "editor" else server_process.kill()
        while any(map(is_process_alive, worker_pids)):
            await asyncio.sleep(0.02)
        await server_process.wait()
        assert worker_pids
        assert [path.name for path in (tmp_path / "out").iterdir()] == ["rows.csv"]


async def test_without_polars_everything_but_a_run_works(tmp_path):
    python_code = "import sys; sys.modules['polars'] = None; from clinker_lsp.main import main; main()"
    async with start_editor(tmp_path, WORKSPACE_FILES, server_command=(sys.executable, "-c", python_code)) as session:
        session.open()
        assert "shape" in (await session.execute_command("clinker.explain"))["text"]
        result = await session.execute_command("clinker.run")
        assert (result["exitCode"], result["engineMissing"]) == (1, True)
