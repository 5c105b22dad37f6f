import json

import pytest
from click.testing import CliRunner

from clinker_engine.cli.run import command
from tests.support.runs import CONTINUE_ON_ERROR, combine, node, sink, source, transform, write_pipeline

LINES_SOURCE = source("lines", "ref:string qty:int", "a,2 b,0")


def run_trace(directory, nodes, *arguments, **pipeline_settings):
    path = write_pipeline(directory, nodes, CONTINUE_ON_ERROR, **pipeline_settings)
    return CliRunner().invoke(command, [str(path), "--trace", *arguments], standalone_mode=False)


def test_json_has_the_pipeline_line_of_each_step(tmp_path):
    nodes = LINES_SOURCE, transform("large", "lines", "filter qty > 1"), sink("large")
    result = run_trace(tmp_path, nodes, "--where", 'ref == "b"', "--format", "json")
    [row_trace] = json.loads(result.stdout)
    assert (result.return_value, row_trace["row"], [step["outcome"] for step in row_trace["steps"]]) == (
        0,
        2,
        ["read", "filtered"],
    )
    assert "filter qty > 1" in (tmp_path / "pipeline.yaml").read_text().splitlines()[row_trace["steps"][1]["line"] - 1]


def test_an_unknown_column_in_the_condition_exits_1_with_a_suggestion(tmp_path):
    result = run_trace(tmp_path, (LINES_SOURCE, sink("lines")), "--where", "qtty > 1")
    assert (result.return_value, "Did you mean `qty`" in result.stderr) == (1, True)


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_no_secret_is_printed(tmp_path, monkeypatch, output_format):
    monkeypatch.setenv("TOKEN", "hunter2")
    cxl = """let loud = $vars.token.upper()
    emit tag = loud.lower()
    emit n = if qty == 0 then loud.to_int() else 1"""
    nodes = (
        LINES_SOURCE,
        source("known", "tag:string", "other"),
        transform("tagged", "lines", cxl),
        combine("tagged known", "tagged.tag == known.tag", "emit tag = tagged.tag"),
        node("aggregate", "totals", "joined", group_by=["tag"], cxl="emit last = max(tag)"),
        sink("totals"),
    )
    result = run_trace(
        tmp_path, nodes, "--format", output_format, vars={"token": {"type": "string", "default": "${TOKEN}"}}
    )
    assert all(word in result.output for word in ("***", "failed", "missed", "grouped", "written"))
    assert "hunter2" not in result.output.lower()
