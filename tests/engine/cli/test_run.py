"""`clinker run` as a user calls it."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from clinker_engine.cli.run import command
from clinker_engine.runtime.io.outputs import StagedOutputs
from tests.support.runs import CONTINUE_ON_ERROR, node, sink, source, transform, write_pipeline

PIPELINE_NODES = [
    source("lines", "ref:string qty:string", "a,2 b,many c,9"),
    transform("count", "lines", "emit n = qty.to_int()"),
    node("route", "size", "count", conditions={'bi"g]': "n > 5"}, default="small"),
    sink("size.small"),
]
RUN_COMMAND = [sys.executable, "-X", "importtime", "-m", "clinker_engine", "run"]


@pytest.fixture
def invoke_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, nodes=PIPELINE_NODES, error_handling=CONTINUE_ON_ERROR, **pipeline_settings):
        path = write_pipeline(tmp_path, nodes, error_handling, **pipeline_settings)
        result = CliRunner().invoke(command, [str(path), "--log-level", "error", *arguments], standalone_mode=False)
        assert result.exception is None
        return result.return_value, result.output

    return run_command


def test_an_error_shows_the_pipeline_line_and_the_source_row(invoke_run):
    exit_code, output = invoke_run(error_handling=None)
    assert exit_code == 3
    assert all(part in output for part in ("many", "pipeline.yaml:", "emit n = qty.to_int()", "lines.csv:3"))


def test_the_summary_accounts_for_every_row(invoke_run):
    exit_code, output = invoke_run()
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert exit_code == 2
    assert {"count transform 3 2 1", "size route 2 2 1", "Wrote 1 dead letter to out/dead.csv"} <= set(lines)
    assert invoke_run("--quiet") == (2, "")


def test_a_dry_run_with_rows_prints_what_sinks_would_get(invoke_run, tmp_path):
    exit_code, output = invoke_run("--dry-run", "-n", "1")
    assert (exit_code, output.splitlines()[:3]) == (0, ["result: 1 row from a sample", "ref  qty  n", "a    2    2"])
    assert not (tmp_path / "out").exists()


def test_explain_escapes_names_in_each_format(invoke_run):
    plan = json.loads(invoke_run("--explain", "json")[1])
    assert plan["edges"][-1] == {"from": "size", "to": "result", "port": "small"}
    nodes = [*PIPELINE_NODES, sink('size.bi"g]', "big")]
    assert 'n3 -> n5 [label="bi\\"g]"];' in invoke_run("--explain", "dot", nodes=nodes)[1]
    assert 'n3 -->|"bi#34;g#93;"| n5' in invoke_run("--explain", "mermaid", nodes=nodes)[1]


@pytest.mark.parametrize("arguments", [["--explain"], ["--explain", "json"], [], ["--log-level", "trace"]])
def test_values_from_the_environment_are_never_printed(invoke_run, monkeypatch, tmp_path, arguments):
    monkeypatch.setenv("SECRET", "hunter2")
    nodes = [
        PIPELINE_NODES[0],
        transform("count", "lines", 'trace $vars.key\nemit n = "${SECRET}".to_int()'),
        sink("count", "${SECRET}"),
    ]
    output = invoke_run(*arguments, nodes=nodes, vars={"key": {"type": "string", "default": "${SECRET}"}})[1]
    assert "${SECRET}" in output
    assert "hunter2" not in output + "".join(path.read_text() for path in tmp_path.glob("out/dead.csv"))


@pytest.mark.parametrize("flag", ["--dry-run", "--explain"])
def test_checking_and_explaining_do_not_load_polars(tmp_path, flag):
    process = subprocess.run(
        [*RUN_COMMAND, write_pipeline(tmp_path, PIPELINE_NODES), flag], capture_output=True, text=True, check=True
    )
    assert "polars" not in process.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None)])
def test_an_interrupted_run_leaves_no_files(tmp_path, signal_number):
    nodes = [source("lines", "n:int", "1 " * 50_000), transform("slow", "lines", 'trace warn "row"'), sink("slow")]
    with subprocess.Popen(
        [*RUN_COMMAND, write_pipeline(tmp_path, nodes)], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("warn: "))
        process.send_signal(signal_number)
        assert "interrupted" in process.stderr.read()
    assert (process.returncode, sorted(os.listdir(tmp_path))) == (130, ["lines.csv", "pipeline.yaml"])


def test_an_interrupt_after_the_commit_lets_the_run_finish(invoke_run, monkeypatch, tmp_path):
    original_discard, original_handler = StagedOutputs.discard, signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(
        StagedOutputs, "discard", lambda outputs: (signal.raise_signal(signal.SIGINT), original_discard(outputs))
    )
    assert invoke_run("--quiet", nodes=[PIPELINE_NODES[0], sink("lines")]) == (0, "")
    assert (os.listdir(tmp_path / "out"), signal.getsignal(signal.SIGINT)) == (["result.csv"], original_handler)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sighup_during_the_commit_is_ignored(invoke_run, monkeypatch, tmp_path):
    original_replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGHUP), original_replace(*paths))[1]
    )
    assert invoke_run("--quiet", nodes=[PIPELINE_NODES[0], sink("lines"), sink("lines", "copy")]) == (0, "")
    assert sorted(os.listdir(tmp_path / "out")) == ["copy.csv", "result.csv"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX descriptors")
@pytest.mark.parametrize("is_broken_pipe", [True, False])
def test_a_closed_stderr_does_not_change_the_exit_code(tmp_path, is_broken_pipe):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [
        sys.executable,
        "-m",
        "clinker_engine",
        "run",
        write_pipeline(tmp_path, PIPELINE_NODES, CONTINUE_ON_ERROR),
    ]
    process = subprocess.run(command, stderr=write_end, preexec_fn=None if is_broken_pipe else lambda: os.close(2))
    os.close(write_end)
    assert (process.returncode, (tmp_path / "out/result.csv").read_text()) == (2, "ref,qty,n\na,2,2\n")


def test_an_interrupt_during_start_up_exits_130():
    script = """
import sys
from clinker_engine.cli.main import main
class InterruptingFinder:
    def find_spec(self, name, *_):
        if name == "click":
            raise KeyboardInterrupt
sys.meta_path.insert(0, InterruptingFinder())
main()
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "")


def test_a_line_break_in_a_value_does_not_start_a_line_of_the_log(invoke_run):
    nodes = [PIPELINE_NODES[0], transform("count", "lines", 'trace error "a\\n::error::b"'), sink("count")]
    assert "error: a\\n::error::b" in invoke_run(nodes=nodes)[1]
