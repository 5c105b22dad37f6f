"""The handling of events that a step fails on, and the masking of secrets in messages and dead letters."""

import gzip
import json

import pytest

from tests.support.jobs import build_job, run_job_text

SECRET = "made-up-secret"
ADD_SECRET_ACTION = "add: {kv-pairs: {key: '${dyn|KEY}', public: visible}}"


def read_dead_letters(directory, queue_name="job"):
    path = directory / "dlq" / f"{queue_name}.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.mark.parametrize(
    "action",
    [
        "script: {run: 'password = nil; n = n + 1'}",
        "script: {let: {m: n + 1}, suppress-warnings: true}",
        "filter: {condition: n > 1}",
        "filter: {condition: n > 1, how: {empty: true}}",
        "remove: {fields: [password], condition: n > 1}",
        "abort: {condition: n > 1}",
        "cluster: {condition: n > 1}",
    ],
)
def test_a_failed_script_or_condition_stops_the_event(tmp_path, action):
    result = run_job_text(tmp_path, build_job("rename: [a: b]", action), events=[{"a": 1, "password": "p"}])
    assert (result.exit_code, result.stdout) == (2, "")
    [dead_letter] = read_dead_letters(tmp_path)
    assert (dead_letter["source"], dead_letter["event"]) == ("<stdin>:1", {"a": 1, "password": "p"})
    assert "Wrote 1 dead letter" in result.stderr


@pytest.mark.parametrize(
    ("action", "is_kept", "is_dead_letter"),
    [
        ("json: {input-field: p}", True, True),
        ("json: {input-field: p, suppress-warnings: true}", True, False),
        ("extract: {input-field: p, pattern: '[0-9]'}", True, True),
        ("extract: {input-field: p, pattern: '[0-9]', warnings: false}", True, False),
        ("extract: {input-field: p, pattern: '[0-9]', drop: true}", False, False),
        ("convert: [p: num]", True, True),
        ("time: {input-field: p}", True, True),
        ("time: {input-field: p, suppress-warnings: true}", True, False),
        ("add: {kv-pairs: {q: '${absent}'}}", True, True),
        ("remove: {fields: [q], warn-if-missing: true}", True, False),
        ("convert: {fields: [p: num], on-error: warn}", True, False),
        ("convert: {fields: [p: num], on-error: drop}", False, False),
    ],
)
def test_a_failed_action_is_a_dead_letter_unless_the_job_handles_it(tmp_path, action, is_kept, is_dead_letter):
    result = run_job_text(tmp_path, build_job(action), events=[{"p": "text"}])
    assert (result.exit_code, result.stdout) == (2 * is_dead_letter, '{"p":"text"}\n' * is_kept)
    assert len(read_dead_letters(tmp_path)) == is_dead_letter


def test_an_input_record_is_one_dead_letter_with_its_digits(tmp_path):
    text = build_job("expand-events: {input-field: items}", "filter: {condition: items > 1}")
    run_job_text(tmp_path, text, events=['{\n"price": 1.10,\n"items": ["a", "b"]\n}'])
    [line] = (tmp_path / "dlq/job.jsonl").read_text().splitlines()
    assert line.endswith('"event":{"price":1.10,"items":["a","b"]}}')


def test_an_input_line_that_is_not_json_is_a_dead_letter(tmp_path):
    result = run_job_text(tmp_path, build_job("remove: [b]"), events=[{"a": 1}, "oops"])
    assert (result.exit_code, result.stdout) == (2, '{"a":1}\n{"_raw":"oops"}\n')
    assert [dead_letter["event"] for dead_letter in read_dead_letters(tmp_path)] == [{"_raw": "oops"}]


@pytest.mark.parametrize(
    "actions",
    [
        ["script: {run: error(key:upper())}"],
        ["script: {run: 'error(_E[\"key\"])'}"],
        ["script: {run: fail()}"],
        ["script: {let: {copy: key:upper()}}", "convert: [copy: num]"],
        ["rename: [key: a.b]", "flatten: {separator: _}", "time: {input-field: a_b}"],
        ["add: {kv-pairs: {pair: 'name=${key}'}}", "key-value: {input-field: pair}", "convert: [name: bool]"],
        ["copy: [key: a.b]", "message: {message-content: '${a} ${dyn|KEY}', log-event: true}"],
        ["abort: {condition: 'true', message: '${key} ${dyn|KEY}'}"],
    ],
)
def test_a_secret_is_in_no_message_or_dead_letter(tmp_path, actions):
    (tmp_path / "init.lua").write_text("function fail() error(key) end")
    text = build_job(ADD_SECRET_ACTION, *actions, suffix="output: {discard: {}}")
    result = run_job_text(tmp_path, text, events=[{"n": 1}], env={"KEY": SECRET})
    assert "${dyn|" in result.stderr
    assert SECRET not in (result.stderr + json.dumps(read_dead_letters(tmp_path))).lower()


def test_data_that_equals_a_secret_is_shown(tmp_path):
    actions = ADD_SECRET_ACTION, "convert: [n: num]", "message: {message-content: '${public} ${key}', log-event: true}"
    result = run_job_text(tmp_path, build_job(*actions), events=[{"n": SECRET}], env={"KEY": SECRET})
    assert f"`n` is `{SECRET}`" in result.stderr
    assert f'visible *** {{"n":"{SECRET}","key":"***","public":"visible"}}' in result.stderr


@pytest.mark.parametrize("stem_template", ["${dyn|KEY}", "${upper}"])
def test_a_secret_in_an_output_path_is_hidden(tmp_path, stem_template):
    output_yaml = f"output: {{file: {{path: 'out/{stem_template}.jsonl'}}}}"
    text = build_job(ADD_SECRET_ACTION, "script: {let: {upper: key:upper()}}", suffix=output_yaml)
    result = run_job_text(tmp_path, text, events=[{"n": 1}], env={"KEY": SECRET})
    assert [path.stem.lower() for path in (tmp_path / "out").iterdir()] == [SECRET]
    assert "Wrote 1 line" in result.stderr and SECRET not in result.stderr.lower()


def test_gzip_is_read_and_appended_to(tmp_path):
    (tmp_path / "in.log.gz").write_bytes(gzip.compress(b"a\n"))
    text = "input: {files: {path: in.log.gz}}\noutput: {file: {path: out.gz, input-field: _raw}}"
    assert [run_job_text(tmp_path, text).exit_code for _ in range(2)] == [0, 0]
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()) == b"a\na\n"
    (tmp_path / "in.log.gz").write_bytes(gzip.compress(b"a\n")[:-4])
    assert "not valid gzip" in run_job_text(tmp_path, text).stderr


def test_windows_1252_declared_as_latin_1_stops_the_run(tmp_path):
    (tmp_path / "in.log").write_bytes(b"a\n\x80 5\n")
    result = run_job_text(tmp_path, "input: {files: {path: in.log, encoding: iso-8859-1}}")
    assert result.exit_code == 4 and "in.log:2" in result.stderr and "windows-1252" in result.stderr


@pytest.mark.parametrize(
    "action",
    [
        "script: {run: 'a = a; b[2] = b[2]'}",
        "filter: {condition: a > 1}",
        "convert: [a: num]",
        """assert: {behaviour: abort-on-failure, schema: {schema-string: '{"properties": {"a": {"minimum": 1}}}'}}""",
        "cluster: {input-field: b, output-field: id}",
    ],
)
def test_json_numbers_keep_their_digits(tmp_path, action):
    line = '{"a":1.10,"b":[0.12345678901234567890123,1E+2,-0.0,1e+16]}'
    result = run_job_text(tmp_path, build_job(action, "remove: [id]"), events=[line])
    assert (result.exit_code, result.stdout) == (0, line + "\n")


@pytest.mark.parametrize(
    "lua_code", ['headers["X-Key"] = key', "table.insert(tags, key)", "local t = headers; t.k = key"]
)
def test_a_table_that_lua_puts_a_secret_into_is_masked(tmp_path, lua_code):
    job_yaml = build_job(
        ADD_SECRET_ACTION, f"script: {{run: '{lua_code}'}}", "message: {message-content: sent, log-event: true}"
    )
    result = run_job_text(tmp_path, job_yaml, events=[{"headers": {}, "tags": []}], env={"KEY": SECRET})
    assert result.stdout.count(SECRET) == 2
    assert "visible" in result.stderr and SECRET not in result.stderr
