"""`clinker test` on a job, and a job's trace with `--where`."""

import json

import click
import pytest
from click.testing import CliRunner

from clinker_engine.cli.test import command
from tests.support.jobs import build_job, run_job_text

INFER_ACTION_YAML = (
    "infer: { on-error: 'dlq:failed', workload: { llm-completion: { llm: { model: m, "
    "endpoint: 'http://127.0.0.1:1/v1', input-field: text, response-field: result, response-format: json } } } }"
)
CSV_JOB_YAML = build_job(
    "csv: { header: true }", "filter: { condition: tonumber(id) ~= 20001 }", "script: { let: [twice: id * 2] }"
)
CSV_LINES = ["id,name", *(f"{number},n{number}" for number in range(1, 30_000))]


def run_test(directory, job_yaml, test_entries_yaml):
    (directory / "job.yaml").write_text(job_yaml, "utf-8")
    (directory / "job.test.yaml").write_text(
        f"target: job.yaml\ntests:\n  - {{ name: t, {test_entries_yaml} }}\n", "utf-8"
    )
    [result] = json.loads(CliRunner().invoke(command, [str(directory), "--format", "json"]).stdout)
    assert sorted(path.name for path in directory.iterdir()) == ["job.test.yaml", "job.yaml"]
    return result["status"], result["message"]


@pytest.mark.parametrize("given_input_yaml", ["rows: ['id,name', '3,a']", 'text: "id,name\\n3,a"'])
def test_lines_are_parsed_by_the_job(tmp_path, given_input_yaml):
    test_template = (
        f"given: {{ input: {{ {given_input_yaml} }} }}, expect: {{ output: {{ rows: [{{ name: a, twice: %d }}] }} }}"
    )
    assert run_test(tmp_path, CSV_JOB_YAML, test_template % 6)[0] == "passed"
    assert run_test(tmp_path, CSV_JOB_YAML, test_template % 7)[0] == "failed"


def test_time_context_and_environment_come_from_the_test(tmp_path):
    job_yaml = build_job(
        "add: { output-fields: { site: '{{site}}', key: '${dyn|KEY}', share: 0.1 } }",
        "script: { let: [at: sec_s()] }",
        suffix="output: { file: { path: out.jsonl } }",
    )
    test_yaml = (
        "now: 1970-01-01T00:01:00, vars: { site: a }, env: { KEY: k }, given: { input: { rows: [{ n: 1.10 }] } }, "
        "expect: { output: { rows: [{ n: 1.1, site: a, key: k, at: 60, share: 0.1 }] } }"
    )
    assert run_test(tmp_path, job_yaml, test_yaml)[0] == "passed"


@pytest.mark.parametrize(
    ("responses_yaml", "expected_status", "expected_message"),
    [
        ("{ kind: defect }, not JSON", "passed", ""),
        ("{ kind: other }, not JSON", "failed", "other"),
        ("{ kind: defect }", "failed", "needs more responses"),
        ("{ kind: defect }, not JSON, extra", "failed", "did not use 1"),
    ],
)
def test_infer_takes_its_responses_from_the_test(tmp_path, responses_yaml, expected_status, expected_message):
    test_yaml = (
        f"given: {{ input: {{ rows: [{{ text: a }}, {{ text: b }}] }} }}, responses: {{ infer: [{responses_yaml}] }}, "
        "expect: { output: { rows: [{ result: { kind: defect } }] } }, "
        "dead_letters: [{ node: infer, row: { text: b } }]"
    )
    actual_status, actual_message = run_test(tmp_path, build_job(INFER_ACTION_YAML), test_yaml)
    assert actual_status == expected_status, actual_message
    assert expected_message in (actual_message or "")


def test_malformed_line_is_a_dead_letter_of_the_input(tmp_path):
    job_yaml, given_yaml = build_job("remove: { fields: [a] }"), "given: { input: { rows: ['{oops'] } }"
    assert run_test(tmp_path, job_yaml, f"{given_yaml}, expect: {{ output: {{ count: 1 }} }}")[0] == "failed"
    assert (
        run_test(tmp_path, job_yaml, f"{given_yaml}, dead_letters: [{{ node: input, row: '{{oops' }}]")[0] == "passed"
    )


def trace_records(directory, *arguments):
    result = run_job_text(directory, CSV_JOB_YAML, "--trace", "--format", "json", *arguments, events=CSV_LINES)
    return json.loads(result.stdout)


def test_where_follows_records_from_late_in_the_input(tmp_path):
    first_record, second_record = trace_records(tmp_path, "--where", "tonumber(id) >= 20000", "-n", "2")
    assert (first_record["row"], first_record["fileLine"]) == (20001, 20001)
    assert [step["outcome"] for step in first_record["steps"]] == ["read", "passed", "passed", "passed", "written"]
    assert first_record["steps"][-1]["values"] == {
        "_raw": "20000,n20000",
        "id": "20000",
        "name": "n20000",
        "twice": 40000,
    }
    assert [second_record["steps"][-1][name] for name in ("node", "outcome", "line")] == ["filter", "filtered", 4]


def test_where_is_not_tested_before_its_fields_exist(tmp_path):
    assert [record["row"] for record in trace_records(tmp_path, "--where", "twice ~= 2")] == list(range(3, 13))


def test_node_restricts_where_to_one_step(tmp_path):
    assert trace_records(tmp_path, "--where", "tonumber(id) == 20001", "--node", "script") == []


def test_where_must_be_lua(tmp_path):
    with pytest.raises(click.UsageError, match="Lua condition"):
        trace_records(tmp_path, "--where", "id != 1")


@pytest.mark.parametrize(
    ("condition", "expected_status", "expected_message"),
    [
        ("code >= 200", "passed", ""),
        ('(user["name"] ?? "none") != "Omar"', "passed", ""),
        ("code < 500", "failed", "not true for 1 of 2 rows"),
        ("cdoe < 500", "failed", "`code`"),
        ("code <", "error", ""),
    ],
)
def test_an_assertion_reads_the_fields_of_each_event(tmp_path, condition, expected_status, expected_message):
    test_yaml = (
        "given: { input: { rows: [{ code: 200, user: { name: Ida } }, { code: 503 }] } }, "
        f"expect: {{ output: {{ assert: ['{condition}'] }} }}"
    )
    status, message = run_test(tmp_path, build_job("remove: { fields: [a] }"), test_yaml)
    assert status == expected_status, message
    assert expected_message in (message or "")


@pytest.mark.parametrize(
    ("time_format", "text", "expected_time"),
    [("%b %d", "Mar 03", "2020-03-02T15:00:00.000Z"), ("%H:%M", "08:00", "2020-06-01T23:00:00.000Z")],
)
def test_a_missing_year_or_date_comes_from_now_in_the_input_time_zone(tmp_path, time_format, text, expected_time):
    job_yaml = build_job(
        f"time: {{ input-field: _raw, input-format: '{time_format}', input-timezone: Asia/Tokyo, output-field: at }}"
    )
    test_entries_yaml = (
        f"now: '2020-06-01T22:00:00', given: {{ input: {{ rows: ['{text}'] }} }}, "
        f"expect: {{ output: {{ rows: [{{ at: '{expected_time}' }}] }} }}"
    )
    assert run_test(tmp_path, job_yaml, test_entries_yaml)[0] == "passed"


def test_given_text_is_not_decoded_with_the_encoding_of_the_input(tmp_path):
    job_yaml = "input: { files: { path: a.log, encoding: windows-1252 } }\nactions: [copy: { fields: [_raw: name] }]"
    test_entries_yaml = "given: { input: { text: é } }, expect: { output: { rows: [{ name: é }] } }"
    assert run_test(tmp_path, job_yaml, test_entries_yaml)[0] == "passed"
