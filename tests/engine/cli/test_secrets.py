"""No value of an environment variable, or computed from one, is printed or dead-lettered."""

import csv
import re

import pytest

from tests.support.conformance.case import Case
from tests.support.conformance.execution import run_in_process
from tests.support.secrets import LEAK_PATTERN, PIPELINE_YAML, SECRET_ENVIRONMENT, WORKSPACE_FILES

RUN_COMMAND = "run pipeline.yaml --log-level trace"


def run_command(command, pipeline_yaml=PIPELINE_YAML, text_by_path=WORKSPACE_FILES, environment=SECRET_ENVIRONMENT):
    headers = {"run": f"clinker {command}", "env": " ".join(f"{name}={value}" for name, value in environment.items())}
    content_by_path = {name: text.encode() for name, text in (text_by_path | {"pipeline.yaml": pipeline_yaml}).items()}
    result = run_in_process(Case(headers, content_by_path, {}))
    assert not result.has_traceback, result.console_text
    return result


def find_lines_with_secrets(text):
    return [
        line
        for line in text.splitlines()
        if LEAK_PATTERN.search(re.sub(r"conformance-\w+|[0-9a-f-]{36}|T[\d:.]+", "", line))
    ]


def read_rows(result, file_name):
    return list(csv.DictReader(result.written_files[file_name].decode().splitlines()))


@pytest.mark.parametrize(
    "command",
    [
        RUN_COMMAND,
        f"{RUN_COMMAND} --dry-run",
        f"{RUN_COMMAND} --dry-run -n 9",
        *(f"{RUN_COMMAND} --explain {name}" for name in ("text", "json", "dot", "mermaid")),
        *(f"check --data --format {name}" for name in ("text", "json", "github", "sarif")),
        "fmt --check",
    ],
)
def test_no_command_prints_a_secret(command):
    result = run_command(command)
    assert result.exit_code in (0, 2) or command.startswith("fmt"), result.console_text
    assert find_lines_with_secrets(result.console_text) == []


def test_sinks_get_the_real_values_and_dead_letters_get_masks():
    result = run_command(RUN_COMMAND)
    assert read_rows(result, "out_zq.csv") == [{"renamed": "adazq-Token", "rows": "1", "token": "zq-Token"}]
    assert find_lines_with_secrets(result.written_files["rejects_zq.csv"].decode()) == []
    dead_letter_by_user = {row["user"]: row for row in read_rows(result, "rejects_zq.csv")}
    assert dead_letter_by_user.keys() == {"bo", "cy", "di", "ed", "fay"}
    assert [dead_letter_by_user["bo"][name] for name in ("${COLUMN}", "token", "auth", "label")] == [
        "0",
        "${TOKEN}",
        "***",
        "${SETTING}",
    ]
    assert dead_letter_by_user["fay"]["_cxl_dlq_triggering_value"] == "many"


@pytest.mark.parametrize("row_csv", ["bo,0", "cy,1", "di,1", "ed,1", "fay,many"])
def test_the_error_that_stops_a_run_has_no_secret(row_csv):
    pipeline_yaml = re.sub(r"error_handling:\n(  .*\n)+", "", PIPELINE_YAML)
    result = run_command(
        RUN_COMMAND, pipeline_yaml, WORKSPACE_FILES | {"in/zqfile.csv": f"user,count,note\n{row_csv},\n"}
    )
    assert result.exit_code in (3, 4)
    assert find_lines_with_secrets(result.console_text) == []


@pytest.mark.parametrize(
    ("old_text", "new_text"),
    [
        ("where: total.auth == row.auth", "where: total.users == row.auth\n      on_miss: error"),
        (
            "type: csv\n      path: out",
            "type: fixed_width\n      schema: [{ name: renamed, type: int, width: 2 }]\n      path: out",
        ),
        ("emit rows = count(*)", "emit rows = sum(auth.to_int())"),
        ("emit rows = count(*)", "emit rows = max(auth).to_int()"),
        ("total.auth == row.auth", "total.auth.to_int() == row.next"),
        ("user: 'user.concat(\"${TOKEN}\")'", "user: auth.to_date()"),
    ],
)
def test_an_error_in_any_node_has_no_secret(old_text, new_text):
    assert old_text in PIPELINE_YAML
    result = run_command(RUN_COMMAND, PIPELINE_YAML.replace(old_text, new_text))
    assert result.exit_code != 1, result.console_text
    assert find_lines_with_secrets(result.console_text + result.written_files.get("rejects_zq.csv", b"").decode()) == []


@pytest.mark.parametrize("value", ['zq"zqword"zq', "zq'zqword", "zq.zqword(", "[zqword", "*zqword", "zq\\zqword"])
@pytest.mark.parametrize("name", sorted(SECRET_ENVIRONMENT))
def test_an_invalid_value_is_not_in_the_diagnostics(name, value):
    result = run_command("check", environment=SECRET_ENVIRONMENT | {name: value})
    assert [line for line in result.console_text.splitlines() if "zqword" in line] == []


def test_data_that_equals_a_secret_is_not_masked():
    text_by_path = WORKSPACE_FILES | {"in/zqfile.csv": "user,count,note\nada,zq-Token,\nzq-Token,0,\n"}
    result = run_command(RUN_COMMAND, text_by_path=text_by_path)
    dead_letters = read_rows(result, "rejects_zq.csv")
    assert [(row["user"], row["_cxl_dlq_triggering_value"]) for row in dead_letters] == [
        ("ada", "zq-Token"),
        ("zq-Token", ""),
    ]
    assert "zq-Token" in dead_letters[0]["_cxl_dlq_error_detail"]
    assert 'user="zq-Token" auth="***"' in result.console_text


def test_a_secret_in_an_envelope_section_stays_masked_where_a_later_node_reads_it():
    pipeline_yaml = """\
pipeline: { name: framing }
error_handling: { strategy: continue, dlq: { path: rejects.csv } }
nodes:
  - { type: source, name: rows, config: { name: rows, type: csv, path: in.csv, schema: [{ name: n, type: int }] } }
  - { type: envelope, name: framed, body: rows, config: { header: { head: { key: '"${TOKEN}".upper()' } } } }
  - { type: transform, name: read, input: framed, config: { cxl: emit key = $doc.head.key } }
  - { type: transform, name: fail, input: read, config: { cxl: emit m = 1 / n } }
  - { type: sink, name: out, input: fail, config: { name: out, type: csv, path: out.csv } }
"""
    result = run_command(RUN_COMMAND, pipeline_yaml, {"in.csv": "n\n0\n1\n"})
    assert [row["key"] for row in read_rows(result, "out.csv")] == ["ZQ-TOKEN"]
    assert [row["key"] for row in read_rows(result, "rejects.csv")] == ["***"]
    assert find_lines_with_secrets(result.console_text) == []


SECRET_CORRELATION_KEY_YAML = """\
pipeline: {name: keys}
error_handling: {strategy: continue, dlq: {path: dead.csv}}
nodes:
- type: source
  name: rows
  config:
    {name: rows, type: csv, path: rows.csv, correlation_key: [id, tenant],
     schema: [{name: id, type: int}, {name: tenant, type: string, default: "${API_TOKEN}"}]}
- {type: transform, name: step, input: rows, config: {cxl: "emit tenant = 'other'\\nemit share = 1 / id"}}
- {type: aggregate, name: totals, input: step, config: {group_by: [id, tenant, $ck.tenant], cxl: emit n = count(*)}}
- {type: sink, name: out, input: totals, config: {name: out, type: csv, path: out.csv, include_correlation_keys: true}}
"""


@pytest.mark.parametrize("arguments", ["", "--trace", "--trace --format json", "--dry-run -n 5"])
def test_the_hidden_copy_of_a_secret_correlation_key_is_masked(arguments):
    files, environment = {"rows.csv": "id\n0\n1\n"}, {"API_TOKEN": "made-up-token"}
    result = run_command(f"run pipeline.yaml {arguments}", SECRET_CORRELATION_KEY_YAML, files, environment)
    assert result.exit_code in (0, 2), result.console_text
    assert "made-up-token" not in result.console_text
    if not arguments:
        assert [row["$ck.tenant"] for row in read_rows(result, "dead.csv")] == ["***"]
        assert [row["$ck.tenant"] for row in read_rows(result, "out.csv")] == ["made-up-token"]
